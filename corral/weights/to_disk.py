"""Copying files from a store to a disk over many connections, checking each against its hash.

A disk takes bytes in any order, so this needs none of the buffers of `transfer`. Each connection
hashes and writes a small chunk while that is still in the CPU's cache, which nearly halves the
cost. A file without hashes of its parts must be hashed in order, so a span of it that arrives ahead
of its turn is read back.
"""

import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import chain
from operator import call

from corral.basics.clock import Deadline
from corral.basics.errors import CorralError
from corral.basics.progress import MIB
from corral.basics.threads import in_parallel
from corral.spec.part_hashes import HASHED_PART_BYTES, PartHasher
from corral.spec.weight_sets import WeightFile, total_bytes
from corral.weights.stores.folder import FolderStore
from corral.weights.stores.store import Store
from corral.weights.transfer import until_intact

CONNECTIONS = 16
LONGEST_SPAN_BYTES = 512 * MIB  # At the end, the others wait for one connection to finish it.


def copy_to_disk(
    files: Sequence[WeightFile],
    store: Store,
    target: FolderStore,
    connections: int,
    deadline: Deadline,
    on_bytes: Callable[[int], None],
) -> None:
    """Copy and check every file. On failure, finished files stay and no unfinished one is left."""

    def one_pass(files: Sequence[WeightFile]) -> list[WeightFile]:
        share_bytes = min(total_bytes(files) // connections, LONGEST_SPAN_BYTES)
        span_bytes = max(1, share_bytes // HASHED_PART_BYTES) * HASHED_PART_BYTES
        arrivals: list[_Arrival] = []
        try:
            arrivals.extend(_Arrival(file, store, target, on_bytes) for file in files)
            copies = [partial(it.copy, span) for it in arrivals for span in it.spans(span_bytes)]
            list(in_parallel(call, copies, connections, deadline, "the weights to be copied"))
        finally:
            for arrival in arrivals:
                arrival.drop_if_unfinished()
        return [arrival.file for arrival in arrivals if not arrival.is_intact]

    until_intact(files, one_pass)


@dataclass
class _Arrival:
    """One file on its way."""

    file: WeightFile
    store: Store
    target: FolderStore
    on_bytes: Callable[[int], None]
    is_intact: bool = False

    def __post_init__(self) -> None:
        self._upload = self.target.begin(self.file.name, self.file)
        self._hashed_bytes = 0
        self._parts: dict[int, tuple[str, ...]] = {}
        """The hashes of each span's parts, by its start."""
        self._digest = self.file.hasher()
        self._ahead: dict[int, range] = {}
        """Spans that are written and not yet hashed, by their starts."""
        self._lock = threading.Lock()

    def spans(self, span_bytes: int) -> list[range]:
        size = self.file.size
        return [range(at, min(at + span_bytes, size)) for at in range(0, size or 1, span_bytes)]

    def copy(self, span: range) -> None:
        if self.file.blake3_parts:
            self._copy_hashing_parts(span)
        else:
            self._copy_hashing_in_order(span)

    def drop_if_unfinished(self) -> None:
        """Remove the partial file. A connection still writing to it then fails, and so ends."""
        with suppress(CorralError):  # The first cause matters, and the next run drops it too.
            self._upload.abort()

    def _copy_hashing_parts(self, span: range) -> None:
        parts = PartHasher()
        self.store.stream(self.file.name, span, partial(self._write, parts.update))
        with self._lock:
            self._parts[span.start] = parts.hexdigests()
            self._hashed_bytes += len(span)
            if self._hashed_bytes == self.file.size:
                found = chain.from_iterable(self._parts[start] for start in sorted(self._parts))
                self._finish(tuple(found) == self.file.blake3_parts)

    def _copy_hashing_in_order(self, span: range) -> None:
        is_its_turn = span.start == self._hashed_bytes
        hash_now = self._digest.update if is_its_turn else lambda _: None
        self.store.stream(self.file.name, span, partial(self._write, hash_now))
        with self._lock:
            if is_its_turn:
                self._hashed_bytes = span.stop
            else:
                self._ahead[span.start] = span
            written = self._upload.partial_key
            while following := self._ahead.pop(self._hashed_bytes, None):
                self.target.stream(written, following, lambda _, chunk: self._digest.update(chunk))
                self._hashed_bytes = following.stop
            if self._hashed_bytes == self.file.size:
                self._finish(self._digest.hexdigest() == self.file.hash)

    def _write(self, hash_now: Callable[[memoryview], None], start: int, chunk: memoryview) -> None:
        hash_now(chunk)
        self._upload.write(0, start, chunk)
        self.on_bytes(len(chunk))

    def _finish(self, is_intact: bool) -> None:
        self.is_intact = is_intact
        if is_intact:
            self._upload.complete()
        else:
            self.on_bytes(-self.file.size)
