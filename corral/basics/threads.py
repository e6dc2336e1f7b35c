"""Threads for requests to the Hub and the store."""

import contextvars
import threading
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from queue import SimpleQueue
from typing import TypeVar

_SHORT_REQUESTS_AT_ONCE = 16

Item = TypeVar("Item")
Result = TypeVar("Result")


def in_parallel(work: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """The results in order. After an error, no further item is begun."""
    context = contextvars.copy_context()
    with ThreadPoolExecutor(_SHORT_REQUESTS_AT_ONCE) as pool:
        return list(pool.map(lambda item: context.copy().run(work, item), items))


class Threads:
    """Starts jobs in order. Once `errors` has an entry, it drops those that have not started.

    Unlike a ThreadPoolExecutor, it does not wait for a stalled read before the process exits.
    """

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
