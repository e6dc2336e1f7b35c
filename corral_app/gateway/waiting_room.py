"""Holding requests while their server wakes. The controller sees them in the gateway's counts."""

import asyncio
import time
from dataclasses import dataclass, field
from itertools import islice

from corral.basics.errors import UnavailableError
from corral_app.gateway.backend import Backend
from corral_app.gateway.in_flight import InFlight
from corral_app.gateway.route_cache import RouteCache

LOOK_SECONDS = 0.1
UNCONTROLLED_SECONDS = 30
"""How long requests wait for a controller to appear, as while a worker restarts."""


@dataclass
class _Line:
    """Of one server."""

    max_in_flight: int
    turns: dict[asyncio.Future[None], None] = field(default_factory=dict)
    controlled_at: float = field(default_factory=time.monotonic)


class WaitingRoom:
    def __init__(self, cache: RouteCache, in_flight: InFlight) -> None:
        self._cache, self._in_flight = cache, in_flight
        self._lines: dict[str, _Line] = {}
        self._is_occupied = asyncio.Event()

    async def wait(self, backend: Backend) -> None:
        """Until its server has room for the request, or is gone. Cancelling gives up the place."""
        server, policy = self._cache.snapshot.servers[backend.server_id], backend.scaling
        if refusal := server.refusal():
            raise refusal
        line = self._lines.setdefault(backend.server_id, _Line(backend.max_in_flight))
        if len(line.turns) >= policy.max_held_requests:
            message = f"The model is waking, and {len(line.turns)} requests already wait for it."
            raise UnavailableError.for_about(server.start_seconds, message)
        turn = asyncio.get_running_loop().create_future()
        line.turns[turn] = None
        self._is_occupied.set()
        try:
            with self._in_flight.held(backend):
                async with asyncio.timeout(policy.wake_timeout_seconds):
                    await turn
        except TimeoutError as error:
            raise self._too_slow(backend) from error
        finally:
            del line.turns[turn]
            if not line.turns:
                del self._lines[backend.server_id]

    async def keep_admitting(self) -> None:
        while True:
            if not self._lines:
                self._is_occupied.clear()
                await self._is_occupied.wait()
            await self._cache.look_again()
            for server_id, line in self._lines.items():
                self._admit(server_id, line)
            await asyncio.sleep(LOOK_SECONDS)

    def _admit(self, server_id: str, line: _Line) -> None:
        """First come, first served, and no more at once than the server may have."""
        snapshot = self._cache.snapshot
        server = snapshot.servers.get(server_id)
        waiting = (turn for turn in line.turns if not turn.done())
        if server is None or server.can_answer:
            room = line.max_in_flight - self._in_flight.at(server_id)
            for turn in islice(waiting, max(0, room) if server else None):
                turn.set_result(None)
            return
        if server.controller in snapshot.controllers:
            line.controlled_at = time.monotonic()
        is_abandoned = time.monotonic() - line.controlled_at > UNCONTROLLED_SECONDS
        for turn in waiting if is_abandoned or server.refusal() else ():
            turn.set_exception(server.refusal() or _uncontrolled())

    def _too_slow(self, backend: Backend) -> UnavailableError:
        server = self._cache.snapshot.servers.get(backend.server_id)
        doing = "waiting for room" if server and server.state == "wanted" else "waking"
        seconds = backend.scaling.wake_timeout_seconds
        message = f"The model's server is still {doing} after {seconds:g} s."
        return UnavailableError.for_about(server.start_seconds if server else 1, message)


def _uncontrolled() -> UnavailableError:
    message = "The model is asleep, and neither `corral up` nor a worker is running to wake it."
    return UnavailableError.for_about(UNCONTROLLED_SECONDS, message)
