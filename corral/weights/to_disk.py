"""Copying files from a store to a disk over many connections, checking each against its hash.

A disk takes bytes in any order, so this needs none of the buffers of `transfer`. Each connection
hashes and writes a small chunk while that is still in the CPU's cache, which nearly halves the
cost. Only a span that arrives ahead of its turn is read back to be hashed.
"""

import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from operator import call

from corral.basics.clock import Deadline
from corral.basics.errors import CorralError
from corral.basics.progress import MIB
from corral.basics.threads import in_parallel
from corral.spec.weight_sets import WeightFile, total_bytes
from corral.weights.stores.folder import FolderStore
from corral.weights.stores.store import Store
from corral.weights.transfer import until_intact

CONNECTIONS = 16
SHORTEST_SPAN_BYTES = 16 * MIB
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
        share_bytes = -(-total_bytes(files) // connections)
        span_bytes = min(max(share_bytes, SHORTEST_SPAN_BYTES), LONGEST_SPAN_BYTES)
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
        self._digest = self.file.hasher()
        self._hashed_bytes = 0
        self._ahead: dict[int, range] = {}
        """Spans that are written and not yet hashed, by their starts."""
        self._lock = threading.Lock()

    def spans(self, span_bytes: int) -> list[range]:
        size = self.file.size
        return [range(at, min(at + span_bytes, size)) for at in range(0, size or 1, span_bytes)]

    def copy(self, span: range) -> None:
        is_its_turn = span.start == self._hashed_bytes
        self.store.stream(self.file.name, span, partial(self._write, is_its_turn))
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
                self._finish()

    def drop_if_unfinished(self) -> None:
        """Remove the partial file. A connection still writing to it then fails, and so ends."""
        with suppress(CorralError):  # The first cause matters, and the next run drops it too.
            self._upload.abort()

    def _write(self, is_its_turn: bool, start: int, chunk: memoryview) -> None:
        if is_its_turn:
            self._digest.update(chunk)
        self._upload.write(0, start, chunk)
        self.on_bytes(len(chunk))

    def _finish(self) -> None:
        self.is_intact = self._digest.hexdigest() == self.file.hash
        if self.is_intact:
            self._upload.complete()
        else:
            self.on_bytes(-self.file.size)
