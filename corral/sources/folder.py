"""A model in a folder of this machine."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from corral.basics.errors import NotFoundError, RefusedError
from corral.sources.bounds import Bounds, real
from corral.sources.source import MAX_FILES
from corral.sources.stamps import changed, snapshot_of, stamped, too_many_files
from corral.spec.weight_sets import Snapshot, WeightFile


@dataclass
class FolderSource:
    bounds: Bounds | None = None
    title = "the folder"
    is_local = True

    def pin(self, repo: str, revision: str) -> Snapshot:
        with _translating(repo), os.scandir(repo) as listing:
            entries = list(islice(listing, MAX_FILES + 1))
            if len(entries) > MAX_FILES:
                raise too_many_files(repo)
            entries = [entry for entry in entries if entry.name.isprintable()]
            folders = {entry.name for entry in entries if entry.is_dir()}
            files = [self._pin_file(entry) for entry in entries if entry.name not in folders]
        visible = [name for name in folders if not name.startswith(".")]
        return snapshot_of(repo, revision, list(filter(None, files)), visible)

    def open(self, repo: str, commit: str, file: WeightFile) -> "_File":
        return _File(Path(repo, file.name), file)

    def _pin_file(self, entry: os.DirEntry[str]) -> WeightFile | None:
        """The stamp is of the very file that was admitted, so a link cannot be turned later."""
        path = Path(real(entry.path))
        if self.bounds:
            self.bounds.require(str(path), named=entry.path)
        return _stamped(entry.name, path, path.lstat()) if path.is_file() else None


@dataclass
class _File:
    path: Path
    pinned: WeightFile
    in_order: bool = False

    def read_into(self, buffer: memoryview, start: int) -> None:
        if not self.path.is_file():  # Opening a pipe would wait for ever.
            raise changed(str(self.path))
        with _translating(self.path), self.path.open("rb") as content:
            content.seek(start)
            count = content.readinto(buffer)
            found = _stamped(self.pinned.name, self.path.resolve(), os.fstat(content.fileno()))
        if found != self.pinned or count < len(buffer):
            raise changed(str(self.path))


def _stamped(name: str, path: Path, status: os.stat_result) -> WeightFile:
    """Copying and unpacking can set the time of modification back, but not that of change."""
    return stamped(name, status.st_size, str(path), status.st_mtime_ns, status.st_ctime_ns)


@contextmanager
def _translating(path: object) -> Iterator[None]:
    try:
        yield
    except (FileNotFoundError, NotADirectoryError) as error:
        raise NotFoundError(
            f"There is no folder {path} on the machine that is to read it.",
            "Check the path. A form or the HTTP API needs a folder that the workers have.",
        ) from error
    except OSError as error:
        raise RefusedError(
            f"Cannot read {path}: {error.strerror}.", "Check the path and its permissions."
        ) from error
