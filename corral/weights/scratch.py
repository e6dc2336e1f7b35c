"""Disk space for merging and quantizing. The next process removes what a killed one leaves."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from corral.basics.home import home
from corral.weights.stored import StoredSet
from corral.weights.stores.folder import FolderStore, locked


@contextmanager
def scratch_set(stored: StoredSet, bytes_needed: int) -> Iterator[StoredSet]:
    """For what `stored` is made from. It keeps the store's keys, which a source may need."""
    root = home() / "scratch"
    sweep_scratch()
    FolderStore(root).prepare(bytes_needed)
    with ExitStack() as stack:
        with locked(root):  # Or a sweep could find our folder before we have locked it.
            folder = Path(tempfile.mkdtemp(dir=root))
            stack.enter_context(locked(folder))
        stack.callback(shutil.rmtree, folder, ignore_errors=True)
        yield StoredSet(stored.settings.replace(url=str(folder)), "original", stored.digest)


def sweep_scratch() -> None:
    """A lock ends with its process, so a folder that nobody has locked is abandoned."""
    root = home() / "scratch"
    with suppress(OSError), locked(root):
        for folder in root.iterdir():
            with suppress(OSError), locked(folder, waits=False):
                shutil.rmtree(folder)
