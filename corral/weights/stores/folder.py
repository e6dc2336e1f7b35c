"""A store in a folder. A file is written under a temporary name, and renamed when it is whole."""

import errno
import fcntl
import hashlib
import os
import secrets
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from corral.basics.errors import PermanentError, TransientError
from corral.basics.progress import format_bytes
from corral.spec.part_hashes import PartHasher
from corral.spec.weight_sets import PARTIAL_PREFIX, WeightFile
from corral.weights.stores.store import CHUNK_BYTES, Entry, OnChunk

_MAKE_ROOM = "Free some space, or use a folder on a larger disk."


@dataclass
class FolderStore:
    """Unless it `is_durable`, a power cut may spoil its files, so hash them before each use."""

    root: Path
    is_durable: bool = True

    def prepare(self, bytes_needed: int) -> None:
        with _translating(self.root):
            self.root.mkdir(parents=True, exist_ok=True)
            free_bytes = shutil.disk_usage(self.root).free
        if bytes_needed > free_bytes:
            raise PermanentError(
                f"The disk of {self.root} is too full: the weights need "
                f"{format_bytes(bytes_needed)}, and {format_bytes(free_bytes)} is free.",
                _MAKE_ROOM,
            )

    def entries(self, prefix: str) -> list[Entry]:
        return self._walk(prefix, is_partial=False)

    def unfinished(self, prefix: str) -> list[Entry]:
        return self._walk(prefix, is_partial=True)

    def holds(self, key: str, file: WeightFile) -> bool:
        with _translating(self.root), suppress(FileNotFoundError):
            return _matches(self.root / key, file)
        return False

    def describe(self, key: str) -> WeightFile | None:
        with _translating(self.root), suppress(FileNotFoundError):
            return WeightFile.at(self.root, key)
        return None

    def read(self, key: str) -> bytes | None:
        with _translating(self.root), suppress(FileNotFoundError):
            return (self.root / key).read_bytes()
        return None

    def stream(self, key: str, span: range, on_chunk: OnChunk) -> None:
        buffer = memoryview(bytearray(min(len(span), CHUNK_BYTES)))
        with _translating(self.root), (self.root / key).open("rb") as content:
            content.seek(span.start)
            for position in span[::CHUNK_BYTES]:
                if content.readinto(chunk := buffer[: span.stop - position]) < len(chunk):
                    raise PermanentError(f"{self.root / key} is cut short.", "Stage it again.")
                on_chunk(position, chunk)

    def put(self, key: str, content: memoryview, file: WeightFile | None = None) -> None:
        upload = _Upload(self, key)
        try:
            upload.write(1, 0, content)
            upload.complete()
        finally:
            upload.abort()

    def begin(self, key: str, file: WeightFile) -> "_Upload":
        return _Upload(self, key)

    def copy(self, source_key: str, key: str, file: WeightFile) -> bool:
        """A hard link where the disk has them, so that shared files take their space once."""
        upload = _Upload(self, key)
        try:
            upload.partial.unlink()
            try:
                os.link(self.root / source_key, upload.partial)
            except OSError:
                shutil.copyfile(self.root / source_key, upload.partial)
            if not _matches(upload.partial, file):
                return False
            upload.complete()
        except (OSError, TransientError):
            return False
        finally:
            upload.abort()
        return True

    def delete(self, keys: Sequence[str]) -> None:
        with _translating(self.root):
            for key in keys:
                (self.root / key).unlink(missing_ok=True)
                _prune(self.root, (self.root / key).parent)

    def abort_unfinished(self, prefix: str) -> None:
        self.delete([entry.key for entry in self.unfinished(prefix)])
        # A killed writer may have made a folder and no file.
        for folder, _, _ in os.walk(self.root / prefix, topdown=False):
            _prune(self.root, Path(folder))

    def _walk(self, prefix: str, *, is_partial: bool) -> list[Entry]:
        def raise_unless_gone(error: OSError) -> None:
            if not isinstance(error, FileNotFoundError):
                raise error

        entries = []
        with _translating(self.root):
            for folder, _, names in os.walk(self.root / prefix, onerror=raise_unless_gone):
                wanted = (name for name in names if name.startswith(PARTIAL_PREFIX) == is_partial)
                for path in (Path(folder, name) for name in wanted):
                    with suppress(FileNotFoundError):
                        status = path.lstat()
                        written_at = datetime.fromtimestamp(status.st_ctime, UTC)
                        key = path.relative_to(self.root).as_posix()
                        entries.append(Entry(key, status.st_size, written_at))
        return sorted(entries)


class _Upload:
    def __init__(self, store: FolderStore, key: str) -> None:
        self._store = store
        self._path = store.root / key
        self.partial = self._path.with_name(PARTIAL_PREFIX + secrets.token_hex(8))
        self.partial_key = self.partial.relative_to(store.root).as_posix()
        with _translating(store.root):
            for _ in range(3):  # Another process may prune the empty folder under us.
                with suppress(FileNotFoundError):
                    self._path.parent.mkdir(parents=True, exist_ok=True)
                    self.partial.touch(exist_ok=False)
                    break

    def write(self, number: int, start: int, part: memoryview) -> None:
        with _translating(self._store.root), self.partial.open("r+b") as content:
            content.seek(start)
            content.write(part)

    def complete(self) -> None:
        with _translating(self._store.root), self.partial.open("rb") as content:
            if self._store.is_durable:  # Or a power cut could leave a manifest over empty files.
                os.fsync(content.fileno())
            self.partial.replace(self._path)

    def abort(self) -> None:
        self._store.delete([self.partial_key])


@contextmanager
def locked(folder: Path, *, waits: bool = True) -> Iterator[None]:
    """A lock that ends with its process. Unless it `waits`, it may raise BlockingIOError."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if waits else fcntl.LOCK_NB))
        yield
    finally:
        os.close(descriptor)


def _matches(path: Path, file: WeightFile) -> bool:
    if not path.is_file() or path.stat().st_size != file.size:
        return False
    with path.open("rb") as content:
        if not file.blake3_parts:
            return hashlib.file_digest(content, file.hasher).hexdigest() == file.hash
        parts = PartHasher()
        while chunk := content.read(CHUNK_BYTES):
            parts.update(memoryview(chunk))
        return parts.hexdigests() == file.blake3_parts


def _prune(root: Path, folder: Path) -> None:
    with suppress(OSError):  # The first folder that is not empty ends it.
        while folder != root:
            folder.rmdir()
            folder = folder.parent


@contextmanager
def _translating(root: Path) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError as error:
        raise TransientError(
            f"Something removed a file from {root} while it was in use.", "Try again."
        ) from error
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise PermanentError(
                f"The disk of {root} is full: {error.strerror}.", _MAKE_ROOM
            ) from error
        raise PermanentError(
            f"Cannot keep weights in {root}: {error.strerror}.",
            "Check the path and its permissions.",
        ) from error
