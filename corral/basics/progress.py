"""How far a copy of weights has come, and sizes in words."""

import threading
import time
from collections.abc import Callable
from typing import NamedTuple

from pydantic import ByteSize

MIB = 2**20


class Progress(NamedTuple):
    bytes_done: int
    bytes_total: int
    bytes_per_second: float
    verb: str = "Staged"

    @property
    def percent(self) -> int:
        return 100 * self.bytes_done // max(self.bytes_total, 1)

    def __str__(self) -> str:
        done = f"{self.verb} {format_bytes(self.bytes_done)} of {format_bytes(self.bytes_total)}"
        if self.bytes_per_second < 1:
            return f"{done} ({self.percent}%)."
        seconds = round((self.bytes_total - self.bytes_done) / self.bytes_per_second)
        left = f"{seconds} s" if seconds < 120 else f"{round(seconds / 60)} min"
        return f"{done} ({self.percent}%) at {format_bytes(self.bytes_per_second)}/s, {left} left."


OnProgress = Callable[[Progress], None]


class ProgressMeter:
    """Adds up the bytes that many threads report."""

    def __init__(self, bytes_total: int, on_progress: OnProgress, verb: str = "Staged") -> None:
        self.bytes_total = bytes_total
        self._verb = verb
        self._on_progress = on_progress
        self._bytes_done = 0
        self._started_at = time.monotonic()
        self._lock = threading.Lock()

    def add(self, byte_count: int) -> None:
        with self._lock:
            self._bytes_done += byte_count
            seconds = time.monotonic() - self._started_at
            rate = self._bytes_done / seconds if seconds > 1 else 0  # Sooner, it misleads.
            self._on_progress(Progress(self._bytes_done, self.bytes_total, rate, self._verb))


def format_files(count: int, byte_count: int) -> str:
    return f"{count} {'file' if count == 1 else 'files'} ({format_bytes(byte_count)})"


def format_bytes(count: float) -> str:
    return ByteSize(int(count)).human_readable(separator=" ")
