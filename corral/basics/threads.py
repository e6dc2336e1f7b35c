"""Running blocking calls side by side."""

import contextvars
import math
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from queue import Empty, SimpleQueue
from typing import TypeVar

from corral.basics.clock import Deadline

Item = TypeVar("Item")
Result = TypeVar("Result")


class Pool:
    """Starts jobs in order, in its maker's context, until `errors` has an entry.

    Pools that share that list stop together. The threads are daemons, unlike an executor's, so
    that a deadline or Ctrl-C ends the process even while a server hangs.
    """

    def __init__(self, threads: int, errors: list[BaseException]) -> None:
        self._errors = errors
        self._is_closed = False
        self._jobs: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
        self._threads = [
            threading.Thread(target=contextvars.copy_context().run, args=[self._work], daemon=True)
            for _ in range(threads)
        ]
        for thread in self._threads:
            thread.start()

    def submit(self, job: Callable[..., None], *arguments: object) -> None:
        self._jobs.put(partial(job, *arguments))

    def take(self, queue: SimpleQueue[Item], deadline: Deadline, waiting_for: str) -> Item:
        """Wait for a job to put something in `queue`, or raise the first error of any job."""
        while not self._errors:
            deadline.check(waiting_for)
            with suppress(Empty):
                return queue.get(timeout=0.1)
        raise self._errors[0]

    def close(self, wait_seconds: float = 0) -> None:
        """Begin no further job, and give those that are running this long to end."""
        self._is_closed = True
        for _ in self._threads:
            self._jobs.put(None)
        ends_at = time.monotonic() + wait_seconds
        for thread in self._threads:
            thread.join(None if math.isinf(ends_at) else max(0, ends_at - time.monotonic()))

    def _work(self) -> None:
        while (job := self._jobs.get()) and not self._errors and not self._is_closed:
            try:
                job()
            except BaseException as error:
                self._errors.append(error)


def in_parallel(
    work: Callable[[Item], Result],
    items: Sequence[Item],
    threads: int = 16,
    deadline: Deadline | None = None,
    waiting_for: str = "",
) -> Iterator[Result]:
    """Yields the results in order. No item is begun after an error, or once the caller stops.

    With a deadline, calls that are then running are left behind. Without, none outlives this one.
    """
    results = [SimpleQueue[Result]() for _ in items]
    failures: dict[int, Exception] = {}

    def run(number: int) -> None:
        try:
            results[number].put(work(items[number]))
        except Exception as error:
            failures[number] = error
            raise

    pool = Pool(min(threads, len(items)), errors=[])
    try:
        for number in range(len(items)):
            pool.submit(run, number)
        for result in results:
            yield pool.take(result, deadline or Deadline(), waiting_for)
    except Exception as error:
        if error not in list(failures.values()):
            raise
    finally:
        pool.close(0 if deadline else math.inf)
    if failures:  # The earliest item's and not the quickest, so that a repeat says the same.
        raise failures[min(failures)]


def call_within(deadline: Deadline, waiting_for: str, work: Callable[[], Result]) -> Result:
    """Wait for one blocking call, and leave it behind if the deadline passes."""
    [result] = in_parallel(lambda call: call(), [work], 1, deadline, waiting_for)
    return result


def split_by(test: Callable[[Item], bool], items: Sequence[Item]) -> tuple[list[Item], list[Item]]:
    """The items that pass a slow test, and those that do not."""
    results = list(zip(items, in_parallel(test, items), strict=True))
    return [item for item, ok in results if ok], [item for item, ok in results if not ok]
