"""The seam between a model and the place that it comes from."""

from typing import Protocol

from corral.spec.weight_sets import Snapshot, WeightFile

MAX_FILES = 20_000


class Reader(Protocol):
    """Reads ranges of one file. Many threads may read at once."""

    @property
    def in_order(self) -> bool:
        """Whether each read should wait for the one before it."""

    def read_into(self, buffer: memoryview, start: int) -> None: ...


class Source(Protocol):
    """It only reads. A `repo` is a repository's name, a folder's path or an s3:// URL."""

    title: str
    """As in "10 MiB from the Hub"."""
    is_local: bool
    """Whether only this machine can read it."""

    def pin(self, repo: str, revision: str) -> Snapshot:
        """List what `revision` names now. Its commit, as a revision, gives that again or fails."""

    def open(self, repo: str, commit: str, file: WeightFile) -> Reader:
        """Open a file. A read gives the bytes that were pinned, or fails."""
