"""Threads for the transfer. A ThreadPoolExecutor would wait for a stalled read before exiting."""

import contextvars
import threading
import time
from collections.abc import Callable
from queue import SimpleQueue


class Crew:
    """Starts jobs in order. Once `errors` has an entry, it drops those that have not started."""

    def __init__(self, threads: int, errors: list[BaseException]) -> None:
        self._errors = errors
        self._jobs: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
        self._threads = [
            threading.Thread(target=contextvars.copy_context().run, args=[self._work], daemon=True)
            for _ in range(threads)
        ]
        for thread in self._threads:
            thread.start()

    def submit(self, job: Callable[[], None]) -> None:
        self._jobs.put(job)

    def dismiss(self) -> None:
        for _ in self._threads:
            self._jobs.put(None)

    def join(self, timeout_seconds: float) -> None:
        ends_at = time.monotonic() + timeout_seconds
        for thread in self._threads:
            thread.join(max(0, ends_at - time.monotonic()))

    def _work(self) -> None:
        while job := self._jobs.get():
            try:
                if not self._errors:
                    job()
            except BaseException as error:
                self._errors.append(error)
