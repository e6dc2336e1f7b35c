"""A gateway's requests in flight: the limit on them, and its reports of them to the registry."""

import asyncio
import secrets
import time
from collections import Counter
from collections.abc import Hashable, Iterator
from contextlib import contextmanager, suppress
from typing import TypeVar

from corral.basics.errors import CorralError, TransientError
from corral.basics.loop import in_thread
from corral.registry.gateways import HEARTBEAT_SECONDS, Gateways, Target
from corral_app.gateway.backend import Backend
from corral_app.gateway.route_cache import RouteCache

REPORT_SECONDS = 0.5

Key = TypeVar("Key", bound=Hashable)


class BusyError(TransientError):
    """A model server has all the requests that it may have."""


class InFlight:
    def __init__(self, gateways: Gateways, cache: RouteCache) -> None:
        self._gateways = gateways
        self._cache = cache
        self._id = secrets.token_hex(8)
        self._by_address: Counter[Hashable] = Counter()
        self._by_target: Counter[Target] = Counter()

    @contextmanager
    def slot(self, backend: Backend) -> Iterator[None]:
        """Await nothing between finding the backend and this, or a drain could miss the request."""
        if self._by_address[backend.server] >= backend.max_in_flight:
            raise BusyError(
                f"The model's server has {backend.max_in_flight} requests in flight.",
                "Try again shortly. If the server has room, raise policy.gateway.max_in_flight.",
            )
        with _counted(self._by_address, backend.server), _counted(self._by_target, backend.target):
            yield

    async def keep_reporting(self) -> None:
        reported, due_at = None, 0.0
        while True:
            roll_call = self._cache.snapshot.roll_calls.get(self._id)  # None if it is not listed.
            state = dict(self._by_target), roll_call
            if state != reported or time.monotonic() >= due_at:
                with suppress(CorralError):
                    await in_thread(self._gateways.report, self._id, state[0], roll_call or 0)
                    reported, due_at = state, time.monotonic() + HEARTBEAT_SECONDS
            await asyncio.sleep(REPORT_SECONDS)

    async def leave(self) -> None:
        with suppress(CorralError):  # Then its silence tells.
            await in_thread(self._gateways.leave, self._id)


@contextmanager
def _counted(counts: Counter[Key], key: Key) -> Iterator[None]:
    counts[key] += 1
    try:
        yield
    finally:
        counts[key] -= 1
        if not counts[key]:
            del counts[key]
