"""Between blocking code and coroutines. Requests to models are coroutines; little else is."""

import asyncio
import contextvars
import os
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from functools import cache
from typing import Any, TypeVar

Result = TypeVar("Result")

_starting = threading.Lock()


def blocking(work: Coroutine[Any, Any, Result]) -> Result:
    """Run it on the process's background loop. If the wait is interrupted, so is the work."""
    with _starting:
        future = asyncio.run_coroutine_threadsafe(work, _background_loop())
    try:
        return future.result()
    finally:
        future.cancel()


def in_thread(work: Callable[..., Result], *arguments: object) -> asyncio.Future[Result]:
    """A daemon of its own, so that a call which hangs uses up no pool and holds up no exit."""
    future: Future[Result] = Future()

    def run() -> None:
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(work(*arguments))
            except BaseException as error:
                future.set_exception(error)

    threading.Thread(target=contextvars.copy_context().run, args=[run], daemon=True).start()
    return asyncio.wrap_future(future)


@cache
def _background_loop() -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="requests", daemon=True).start()
    return loop


os.register_at_fork(after_in_child=_background_loop.cache_clear)  # Its thread stays behind.
