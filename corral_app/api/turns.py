"""Keeping one token's costly requests from taking the process from everyone else."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from fastapi import Depends, Request

from corral.basics.errors import QuotaError, RefusedError
from corral_app.api.callers import Calling

MOST_WAITING = 64
_LONGEST_REST_SECONDS = 2
_REST_AFTER_THREAD = 4


class Queue:
    """Of one token's requests. After one is refused, the next waits in proportion to its cost."""

    def __init__(self) -> None:
        self._lock = asyncio.Lock()
        self._waiting = 0
        self._rested_at = 0.0

    @asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        if self._waiting >= MOST_WAITING:
            error = QuotaError(f"This token has {MOST_WAITING} requests waiting.", "Try again.")
            error.retry_after_seconds = 1
            raise error
        self._waiting += 1
        try:
            async with self._lock:
                while (seconds := self._rested_at - time.monotonic()) > 0:
                    await asyncio.sleep(seconds)
                yield
        finally:
            self._waiting -= 1

    def rest(self, seconds: float) -> None:
        self._rested_at = time.monotonic() + min(seconds, _LONGEST_REST_SECONDS)


async def _in_turn(request: Request, caller: Calling) -> AsyncIterator[None]:
    queue: Queue = request.app.state.queues[f"{caller.actor} {request.method}"]
    async with queue.turn():
        began_at = time.monotonic()
        try:
            yield
        except RefusedError:
            queue.rest(_REST_AFTER_THREAD * (time.monotonic() - began_at))
            raise


IN_TURN = Depends(_in_turn, scope="function")
"""For a route that does much in a thread. A token then has one thread, however many it asks for."""
