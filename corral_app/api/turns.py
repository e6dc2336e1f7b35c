"""Keeping one token's costly requests from taking the process from everyone else."""

import asyncio
import math
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, nullcontext

from fastapi import Depends, Request

from corral.basics.errors import QuotaError, RefusedError

MOST_WAITING = 64
_LONGEST_REST_SECONDS = 2
_REST_AFTER_THREAD = 4


class Queue:
    """Of one token's requests. After one is refused, the next waits in proportion to its cost."""

    def __init__(self) -> None:
        self._lock = asyncio.Lock()
        self._waiting = 0
        self._rested_at = -math.inf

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

    @property
    def was_just_refused(self) -> bool:
        return time.monotonic() < self._rested_at + _LONGEST_REST_SECONDS

    def rest(self, seconds: float) -> None:
        now = time.monotonic()
        self._rested_at = min(max(now, self._rested_at) + seconds, now + _LONGEST_REST_SECONDS)

    @contextmanager
    def resting_if_refused(self) -> Iterator[None]:
        began_at = time.monotonic()
        try:
            yield
        except RefusedError:
            self.rest(_REST_AFTER_THREAD * (time.monotonic() - began_at))
            raise


def _queue_of(request: Request) -> Queue:
    """That of its token at its route."""
    key = request.scope["caller"].actor, request.scope["route"].path
    queue: Queue = request.app.state.queues[key]
    return queue


async def _in_turn(request: Request) -> AsyncIterator[None]:
    async with (queue := _queue_of(request)).turn():
        with queue.resting_if_refused():
            yield


@asynccontextmanager
async def in_turn_once_refused(request: Request) -> AsyncIterator[None]:
    """For a route where many users share a token, and may all ask at once."""
    queue = _queue_of(request)
    async with queue.turn() if queue.was_just_refused else nullcontext():
        with queue.resting_if_refused():
            yield


in_turn = asynccontextmanager(_in_turn)
IN_TURN = Depends(_in_turn, scope="function")
"""For a route that works in a thread. A token then has one thread there at a time."""
