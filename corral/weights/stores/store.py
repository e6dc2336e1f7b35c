"""The seam between weights and the place that keeps them."""

from collections.abc import Callable, Sequence
from datetime import datetime
from typing import NamedTuple, Protocol

from corral.spec.weight_sets import WeightFile

CHUNK_BYTES = 2**18  # It stays in a core's cache. Fetching in chunks of 1 MiB costs far more CPU.
OnChunk = Callable[[int, memoryview], None]
"""Takes a chunk's position and its bytes, which are overwritten afterwards."""


class Entry(NamedTuple):
    key: str
    size: int
    written_at: datetime


class Upload(Protocol):
    """A file that arrives in parts, in any order, and is not visible before it is complete."""

    def write(self, number: int, start: int, part: memoryview) -> None:
        """Parts are numbered from 1. Many threads may call this at once."""

    def complete(self) -> None: ...

    def abort(self) -> None: ...


class Store(Protocol):
    """Keeps files by key. Keys are relative to the store's URL, and a prefix ends with a slash.

    Only a bucket lists by part of a name too. Whoever passes a `file` to `put` or completes its
    upload has checked its hash.
    """

    def prepare(self, bytes_needed: int) -> None:
        """Create the store if it is missing, and fail now if it is known to be too small."""

    def entries(self, prefix: str) -> list[Entry]: ...

    def unfinished(self, prefix: str) -> list[Entry]:
        """Uploads that were begun, and neither completed nor aborted."""

    def holds(self, key: str, file: WeightFile) -> bool:
        """Whether `key` is known to be `file`. The size alone is never enough."""

    def describe(self, key: str) -> WeightFile | None:
        """The size and hash that `key` was checked against when it was stored, if known."""

    def read(self, key: str) -> bytes | None:
        """The whole content, or None if there is no such key."""

    def stream(self, key: str, span: range, on_chunk: OnChunk) -> None:
        """Pass on each byte of `span` once, in order."""

    def put(self, key: str, content: memoryview, file: WeightFile | None = None) -> None: ...

    def begin(self, key: str, file: WeightFile) -> Upload: ...

    def copy(self, source_key: str, key: str, file: WeightFile) -> bool:
        """Copy inside the store. False if the source is not `file`, or the store will not."""

    def delete(self, keys: Sequence[str]) -> None:
        """Deleting what is gone succeeds."""

    def abort_unfinished(self, prefix: str) -> None: ...
