"""Sending a request to one of its server's replicas, and on to another if that one fails."""

import time
from collections.abc import Awaitable, Callable, Collection
from typing import TypeVar

from corral.basics.errors import TransientError, UnreachableError
from corral.chat.responder import Responder
from corral.engines.engine import Endpoint
from corral.routing.affinity import choose_replica
from corral_app.gateway.backend import Backend
from corral_app.gateway.in_flight import InFlight
from corral_app.gateway.route_cache import RouteCache

Result = TypeVar("Result")

_SHUNNED_SECONDS = 5
_UNREACHABLE_SHUNNED_SECONDS = 30  # Finding out again can take a connection's whole timeout.


class Balancer:
    def __init__(self, cache: RouteCache, in_flight: InFlight) -> None:
        self._cache, self._in_flight = cache, in_flight
        self._shunned_until: dict[Endpoint, float] = {}

    async def send(
        self,
        backend: Backend,
        work: Callable[[Responder], Awaitable[Result]],
        conversation: Callable[[], str] = str,
        has_begun: Callable[[], bool] = bool,
    ) -> Result:
        """A request that a replica took and failed goes to only one more, lest it kill them all."""
        failures: dict[Endpoint, TransientError] = {}
        while replica := self._choose(backend, conversation, failures):
            try:
                with self._in_flight.slot(backend, replica):
                    return await backend.ask(replica, work)
            except TransientError as error:
                failures[replica] = error
                self._shun(replica, error)
                taken = sum(not isinstance(it, UnreachableError) for it in failures.values())
                if has_begun() or taken > 1:
                    raise
        raise next(iter(failures.values()), TransientError("The model's server is not ready."))

    def _choose(
        self,
        backend: Backend,
        conversation: Callable[[], str],
        failures: dict[Endpoint, TransientError],
    ) -> Endpoint | None:
        server = self._cache.snapshot.servers.get(backend.server_id)
        if not (server and server.can_answer):
            return None
        untried = [it for it in server.replicas if it not in failures]
        candidates = self._unshunned(untried)
        # Kubernetes replaces pods while no controller runs, and its service finds the new ones.
        is_another_way = all(it.url != server.address.url for it in server.replicas)
        is_promising = all(isinstance(it, UnreachableError) for it in failures.values())
        if not candidates and is_another_way and is_promising and server.address not in failures:
            return server.address
        if len(candidates := candidates or untried) < 2:
            return next(iter(candidates), None)
        named = {it.replica: it for it in candidates}
        loads = {name: self._in_flight.at(backend.server_id, name) for name in named}
        return named[choose_replica(conversation(), loads, backend.easy_load)]

    def _unshunned(self, replicas: Collection[Endpoint]) -> list[Endpoint]:
        if shunned := self._shunned_until:
            now = time.monotonic()
            self._shunned_until = shunned = {it: at for it, at in shunned.items() if at > now}
        return [it for it in replicas if it not in shunned]

    def _shun(self, replica: Endpoint, error: TransientError) -> None:
        is_unreachable = isinstance(error, UnreachableError)
        seconds = _UNREACHABLE_SHUNNED_SECONDS if is_unreachable else _SHUNNED_SECONDS
        self._shunned_until[replica] = time.monotonic() + seconds
