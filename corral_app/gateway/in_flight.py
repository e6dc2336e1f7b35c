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
from corral.engines.engine import Endpoint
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
        self._by_server: Counter[str] = Counter()
        self._by_replica: Counter[tuple[str, str]] = Counter()
        self._by_target: Counter[Target] = Counter()
        self._is_urgent = asyncio.Event()

    def at(self, server_id: str, replica: str | None = None) -> int:
        """This gateway's requests at a server, or at one of its replicas."""
        if replica is None:
            return self._by_server[server_id]
        return self._by_replica[server_id, replica]

    def require_room(self, backend: Backend) -> None:
        if self._by_server[backend.server_id] >= backend.max_in_flight:
            raise BusyError(
                f"The model's server has {backend.max_in_flight} requests in flight.",
                "Try again shortly. If the server has room, raise policy.gateway.max_in_flight.",
            )

    @contextmanager
    def slot(self, backend: Backend, replica: Endpoint) -> Iterator[None]:
        """Await nothing between choosing the replica and this, or a drain could miss it."""
        server_id = backend.server_id
        with (
            _counted(self._by_server, server_id),
            _counted(self._by_replica, (server_id, replica.replica)),
            _counted(self._by_target, Target(server_id, backend.name, replica.replica)),
        ):
            yield

    @contextmanager
    def held(self, backend: Backend) -> Iterator[None]:
        """The first is reported at once, since the wake waits for that."""
        if (target := Target(backend.server_id, backend.name, None)) not in self._by_target:
            self._is_urgent.set()
        with _counted(self._by_target, target):
            yield

    async def keep_reporting(self) -> None:
        reported, due_at = None, 0.0
        while True:
            self._is_urgent.clear()
            roll_call = self._cache.snapshot.roll_calls.get(self._id)  # None if it is not listed.
            state = dict(self._by_target), roll_call
            if state != reported or time.monotonic() >= due_at:
                with suppress(CorralError):
                    await in_thread(self._gateways.report, self._id, state[0], roll_call or 0)
                    reported, due_at = state, time.monotonic() + HEARTBEAT_SECONDS
            with suppress(TimeoutError):
                await asyncio.wait_for(self._is_urgent.wait(), REPORT_SECONDS)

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
