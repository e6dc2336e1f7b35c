"""Moving files from a source to a store in one stream, checking each against its hash.

A fixed pool of buffers is the memory budget. The calling thread hands them out to a few files at
a time, so that files are finished one after another and can be fetched meanwhile. Readers fill the
buffers, two threads for each of those files hash them in order, and writers empty them. Threads
that both read and write would fall into step and leave each link idle half of the time.
"""

import hashlib
import logging
import mmap
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain, zip_longest
from queue import SimpleQueue
from typing import TypeVar

from corral.basics.clock import Deadline
from corral.basics.errors import CorralError, PermanentError, TransientError
from corral.basics.progress import MIB
from corral.basics.threads import Pool
from corral.sources.source import Reader
from corral.spec.part_hashes import PartHasher
from corral.spec.weight_sets import WeightFile
from corral.weights.stores.store import Store, Upload

PART_BYTES = 8 * MIB
MAX_PARTS = 10_000
MAX_THREADS_EACH_WAY = 64
BUFFERS_A_FILE = 16  # With more files in flight, more are left to fetch when the upload ends.
PASSES = 3
GRACE_SECONDS = 2
_NO_DEADLINE = Deadline()

logger = logging.getLogger(__name__)
Item = TypeVar("Item")


OpenFile = Callable[[WeightFile], Reader]


@dataclass
class StoredReader:
    store: Store
    key: str
    in_order: bool = False

    def read_into(self, buffer: memoryview, start: int) -> None:
        def keep(at: int, chunk: memoryview) -> None:
            buffer[at - start : at - start + len(chunk)] = chunk

        self.store.stream(self.key, range(start, start + len(buffer)), keep)


def source_in(store: Store, prefix: str) -> OpenFile:
    return lambda file: StoredReader(store, prefix + file.name)


def part_bytes_for(largest_file_bytes: int) -> int:
    return max(PART_BYTES, -(-largest_file_bytes // (MAX_PARTS * MIB)) * MIB)


def transfer(
    files: Sequence[WeightFile],
    source: OpenFile,
    store: Store,
    prefix: str,
    buffer_mib: int,
    deadline: Deadline = _NO_DEADLINE,
    on_bytes: Callable[[int], None] = lambda count: None,
) -> list[WeightFile]:
    """Store every file under `prefix`, and return them with the hashes of their parts.

    On failure, finished files stay and no upload is left.
    """
    stored: list[WeightFile] = []

    def one_pass(files: Sequence[WeightFile]) -> list[WeightFile]:
        moved = _Pass(files, store, prefix, buffer_mib, deadline, on_bytes).run(source)
        stored.extend(each.as_stored() for each in moved if each.is_intact())
        return [each.file for each in moved if not each.is_intact()]

    until_intact(files, one_pass)
    return stored


def until_intact(
    files: Sequence[WeightFile], one_pass: Callable[[Sequence[WeightFile]], list[WeightFile]]
) -> None:
    """A pass returns the files that arrived damaged, which the next one reads again."""
    for _ in range(PASSES):
        if files:
            files = one_pass(files)
        for file in files:
            logger.warning("%s arrived damaged, and was discarded.", file.name)
    if files:
        raise PermanentError(
            f"{files[0].name} does not match its hash, after reading it {PASSES} times.",
            "Its source, or a mirror or proxy on the way, holds a damaged copy. Replace that.",
        )


def _new_buffer(size: int) -> memoryview:
    """Mapped, so that it costs nothing until it is used, and is returned whole afterwards."""
    memory = mmap.mmap(-1, size, mmap.MAP_PRIVATE)
    with suppress(AttributeError, OSError):  # Only Linux has it, and not every build.
        memory.madvise(mmap.MADV_HUGEPAGE)
    return memoryview(memory)


@dataclass(eq=False)
class _File:
    file: WeightFile
    reader: Reader
    upload: Upload | None
    """None for a file of one part, which is put whole."""
    parts_left: int
    digest: "hashlib._Hash"
    """Unused if the file comes with the hashes of its parts, which are quicker to check."""
    part_hasher: PartHasher = field(default_factory=PartHasher)
    taken_over: bool = False
    """Another process finished this file, and aborted our upload."""

    def is_intact(self) -> bool:
        if self.taken_over:
            return True
        if self.file.blake3_parts:
            return self.part_hasher.hexdigests() == self.file.blake3_parts
        return self.digest.hexdigest() == self.file.hash

    def as_stored(self) -> WeightFile:
        if self.taken_over:  # Not all of it was read.
            return self.file
        return self.file.replace(blake3_parts=self.part_hasher.hexdigests())


@dataclass(eq=False)
class _Part:
    of: _File
    number: int
    start: int
    buffer: memoryview
    data: memoryview
    is_read: threading.Event = field(default_factory=threading.Event)
    users: int = 3
    """Two hashers and a writer. The last of them frees the buffer."""


@dataclass
class _Pass:
    """One attempt at each file."""

    files: Sequence[WeightFile]
    store: Store
    prefix: str
    buffer_mib: int
    deadline: Deadline
    on_bytes: Callable[[int], None]

    def __post_init__(self) -> None:
        self._part_bytes = part_bytes_for(max(file.size for file in self.files))
        parts = sum(len(self._starts(file)) for file in self.files)
        buffers = max(2, self.buffer_mib * MIB // self._part_bytes)
        self._free: SimpleQueue[memoryview] = SimpleQueue()
        for _ in range(min(buffers, parts)):
            self._free.put(_new_buffer(self._part_bytes))
        self._lock = threading.Lock()
        self._unfinished: set[_File] = set()
        self._finished: SimpleQueue[_File] = SimpleQueue()
        self._errors: list[BaseException] = []
        threads = min(buffers // 2, parts, MAX_THREADS_EACH_WAY)
        self._readers = Pool(threads, self._errors)
        self._writers = Pool(threads, self._errors)
        at_once = min(max(1, buffers // BUFFERS_A_FILE), len(self.files), MAX_THREADS_EACH_WAY)
        self._hashers = [(Pool(1, self._errors), Pool(1, self._errors)) for _ in range(at_once)]

    def run(self, source: OpenFile) -> list[_File]:
        waiting = deque(sorted(self.files, key=lambda f: (f.size > self._part_bytes, f.name)))

        def lane(hashers: tuple[Pool, Pool]) -> Iterator[None]:
            while waiting:
                file = waiting.popleft()
                yield from self._schedule(file, source(file), *hashers)

        try:
            for _ in zip_longest(*map(lane, self._hashers)):  # The lanes take turns.
                pass
            return [self._take(self._finished) for _ in self.files]
        except BaseException as error:
            self._errors.append(error)
            raise
        finally:
            self._clean_up()

    def _starts(self, file: WeightFile) -> range:
        return range(0, max(file.size, 1), self._part_bytes)

    def _schedule(
        self, file: WeightFile, reader: Reader, whole: Pool, by_parts: Pool
    ) -> Iterator[None]:
        """Yields after each part."""
        starts = self._starts(file)
        upload = self.store.begin(self.prefix + file.name, file) if len(starts) > 1 else None
        moving = _File(file, reader, upload, parts_left=len(starts), digest=file.hasher())
        self._unfinished.add(moving)
        hash_whole = (lambda _: None) if file.blake3_parts else moving.digest.update
        previous = None
        for number, start in enumerate(starts, 1):
            buffer = self._take(self._free)
            part = _Part(moving, number, start, buffer, buffer[: file.size - start])
            self._readers.submit(self._read, part, previous)
            whole.submit(self._hash, part, hash_whole)
            by_parts.submit(self._hash, part, moving.part_hasher.update)
            previous = part
            yield

    def _take(self, queue: SimpleQueue[Item]) -> Item:
        return self._writers.take(queue, self.deadline, "the weights to be copied")

    def _read(self, part: _Part, previous: _Part | None) -> None:
        if previous and part.of.reader.in_order:
            self._wait_until_read(previous)
        if not part.of.taken_over:
            part.of.reader.read_into(part.data, part.start)
        part.is_read.set()
        self._writers.submit(self._write, part)

    def _wait_until_read(self, part: _Part) -> None:
        while not part.is_read.wait(0.1):
            if self._errors:
                raise self._errors[0]

    def _hash(self, part: _Part, update: Callable[[memoryview], None]) -> None:
        self._wait_until_read(part)
        update(part.data)
        self._release(part)

    def _write(self, part: _Part) -> None:
        if upload := part.of.upload:
            self._unless_taken_over(part.of, upload.write, part.number, part.start, part.data)
        self.on_bytes(len(part.data))
        self._release(part)

    def _release(self, part: _Part) -> None:
        with self._lock:
            part.users -= 1
            if part.users:
                return
            part.of.parts_left -= 1
            is_last = not part.of.parts_left
        if is_last:
            self._writers.submit(self._finish, part)
        else:
            self._free.put(part.buffer)

    def _finish(self, last: _Part) -> None:
        moving, key = last.of, self.prefix + last.of.file.name
        if not moving.is_intact():
            self.on_bytes(-moving.file.size)
            if moving.upload:
                moving.upload.abort()
        elif moving.upload:
            self._unless_taken_over(moving, moving.upload.complete)
        else:
            self._unless_taken_over(moving, self.store.put, key, last.data, moving.file)
        self._unfinished.discard(moving)
        self._free.put(last.buffer)
        self._finished.put(moving)

    def _unless_taken_over(self, moving: _File, write: Callable[..., None], *what: object) -> None:
        """Whoever publishes a set first aborts the other uploads to it. That is no failure."""
        try:
            if not moving.taken_over:
                write(*what)
        except TransientError:
            if not self.store.holds(self.prefix + moving.file.name, moving.file):
                raise
            moving.taken_over = True

    def _clean_up(self) -> None:
        for pool in chain([self._readers], *self._hashers):
            pool.close()
        self._writers.close(GRACE_SECONDS)  # A part in flight during the abort could outlive it.
        with suppress(CorralError):  # The first cause matters, and deletion aborts uploads too.
            for moving in list(self._unfinished):
                if moving.upload:
                    moving.upload.abort()
