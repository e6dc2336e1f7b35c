"""Running blocking calls side by side without ever being stuck behind one."""

import contextvars
import queue
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from corral.basics.clock import Deadline

Item = TypeVar("Item")
Result = TypeVar("Result")

_CHECK_EVERY_SECONDS = 0.2


def in_parallel(
    work: Callable[[Item], Result],
    items: Sequence[Item],
    workers: int,
    deadline: Deadline,
    waiting_for: str,
) -> Iterator[Result]:
    """Yields results as they come. Once the caller stops reading, no further item is begun.

    The threads are daemons, unlike an executor's, so that the deadline or Ctrl-C ends the
    process even while a server hangs.
    """
    waiting = iter(items)
    results: queue.SimpleQueue[tuple[Result] | Exception] = queue.SimpleQueue()
    abandoned = threading.Event()

    def run() -> None:
        for item in waiting:
            if abandoned.is_set():
                return
            try:
                results.put((work(item),))
            except Exception as error:
                results.put(error)

    try:
        for _ in range(min(workers, len(items))):
            threading.Thread(target=contextvars.copy_context().run, args=[run], daemon=True).start()
        remaining = len(items)
        while remaining:
            deadline.check(waiting_for)
            try:
                result = results.get(timeout=_CHECK_EVERY_SECONDS)
            except queue.Empty:
                continue
            if isinstance(result, Exception):
                raise result
            remaining -= 1
            yield result[0]
    finally:
        abandoned.set()
