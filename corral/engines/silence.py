"""A timeout on a server's silence, and not on the length of its answer."""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable
from typing import Any

Progress = Callable[[float], Awaitable[float | None]]
"""A count that changes while a server works, or None if it gives none within these seconds."""

_PROGRESS_SECONDS = 5


class SilenceTimeout:
    """Like `asyncio.timeout`, but `heard` starts the time again, and so does any `progress`.

    A server says nothing to a request that waits in its queue, or that is not streamed. Its
    progress may be on other requests, so that counts only for the first `patience_seconds`.
    """

    def __init__(
        self, seconds: float, progress: Progress | None = None, patience_seconds: float = math.inf
    ) -> None:
        self.seconds = seconds
        self._progress = progress
        self._patient_until = time.monotonic() + patience_seconds
        self._watching: asyncio.Task[None] | None = None

    def heard(self) -> None:
        self._heard_at = time.monotonic()

    async def __aenter__(self) -> None:
        self.heard()
        self._timeout = await asyncio.timeout(None).__aenter__()
        # Most requests end before this, and so cost no task.
        self._timer = asyncio.get_running_loop().call_later(self.seconds / 2, self._begin_watching)

    async def __aexit__(self, *exception: Any) -> None:
        self._timer.cancel()
        if self._watching:
            self._watching.cancel()
        await self._timeout.__aexit__(*exception)

    def _begin_watching(self) -> None:
        self._watching = asyncio.create_task(self._watch())

    async def _watch(self) -> None:
        while True:
            if not await self._stays_silent(self.seconds / 2):
                continue
            heard_at, before = self._heard_at, await self._read_progress()
            if heard_at != self._heard_at or not await self._stays_silent(self.seconds):
                continue
            if await self._read_progress() not in (None, before):
                self.heard()
            elif heard_at == self._heard_at:
                return self._timeout.reschedule(0)

    async def _stays_silent(self, seconds: float) -> bool:
        """Until this long after the last that was heard."""
        heard_at = self._heard_at
        await asyncio.sleep(heard_at + seconds - time.monotonic())
        return heard_at == self._heard_at

    async def _read_progress(self) -> float | None:
        if not self._progress or time.monotonic() > self._patient_until:
            return None
        return await self._progress(min(_PROGRESS_SECONDS, self.seconds / 2))
