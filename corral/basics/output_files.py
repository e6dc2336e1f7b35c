"""Writing files that a user has named."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from corral.basics.errors import RefusedError


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a draft, which takes the place of `path` only if all goes well."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=".corral-") as scratch:
            yield (draft := Path(scratch, "draft"))
            draft.replace(path)
    except OSError as error:
        raise RefusedError(
            f"Cannot write to {path}: {error.strerror}.", "Name a place that you can write to."
        ) from error
