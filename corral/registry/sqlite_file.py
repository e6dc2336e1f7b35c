"""The registry as a SQLite file: noticing its loss, and keeping it usable on a full disk."""

import os
import shutil
import sqlite3
from contextlib import closing, suppress
from pathlib import Path

from filelock import FileLock

from corral.basics.errors import PermanentError
from corral.basics.remedies import Command, Remedy

RESERVE_BYTES = 8 * 2**20
_STEP_BYTES = 2**20


class SqliteFile:
    """A reserve lies beside it, since SQLite needs space even to read, or to note a deletion."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._reserve = path.with_name(f"{path.name}.reserve")
        self.lock = FileLock(f"{path}.lock")
        path.parent.mkdir(parents=True, exist_ok=True)
        if _is_blank(self._path):
            with self.lock:  # Another process may be creating it just now.
                self._create_unless_lost()
        if shutil.disk_usage(path).free > 2 * RESERVE_BYTES:
            with suppress(OSError), self._reserve.open("ab") as reserve:
                reserve.write(bytes(max(0, RESERVE_BYTES - reserve.tell())))

    def make_room(self, *, for_freeing: bool = False) -> None:
        """Half of the reserve is only for the work that frees space."""
        kept_bytes = 0 if for_freeing else RESERVE_BYTES // 2
        with suppress(OSError):
            size = self._reserve.stat().st_size
            if size > kept_bytes and shutil.disk_usage(self._path).free < _STEP_BYTES:
                os.truncate(self._reserve, max(kept_bytes, size - _STEP_BYTES))

    def _create_unless_lost(self) -> None:
        if _is_blank(self._path) and (self._path.exists() or self._reserve.exists()):
            raise PermanentError(
                f"The registry {self._path} is missing or empty, though it has been in use. Its "
                "models may still be serving, and a new registry would not see them.",
                Remedy(
                    "Run ",
                    Command("restore"),
                    f" with a backup. To start anew, stop those and delete {self._path}*.",
                ),
            )
        with suppress(sqlite3.Error), closing(sqlite3.connect(self._path)) as connection:
            connection.execute("PRAGMA journal_mode=WAL")


def forget_if_lost(path: Path) -> None:
    if _is_blank(path):
        for suffix in ("", "-wal", "-shm", ".reserve"):
            Path(f"{path}{suffix}").unlink(missing_ok=True)


def _is_blank(path: Path) -> bool:
    return not (path.exists() and path.stat().st_size)
