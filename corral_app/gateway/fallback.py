"""Finding out whether a route's model has stopped answering, and falling back if it has."""

import asyncio
import logging
import time
from contextlib import suppress

from corral.basics.errors import CorralError
from corral.basics.loop import in_thread
from corral.chat.conversation import Conversation, Message
from corral.chat.replies import Reply
from corral.chat.responder import Responder
from corral.registry.routes import Route
from corral.routing.service import RouteService
from corral_app.gateway.backend import Backend
from corral_app.gateway.balancer import Balancer
from corral_app.gateway.route_cache import RouteCache

ACTOR = "gateway"
PROBES = 3
PAUSE_SECONDS = 1

_HELLO = Conversation(chat_history=(Message(sender="user", message="Hello"),))

log = logging.getLogger("corral.gateway")


class Fallback:
    """Users' requests only raise the suspicion. Probes decide, so no user can move a route."""

    def __init__(self, cache: RouteCache, balancer: Balancer, route_service: RouteService) -> None:
        self._cache, self._balancer, self._route_service = cache, balancer, route_service
        self._examinations: dict[str, asyncio.Task[None]] = {}
        self._fallen: dict[str, Route] = {}

    def applied_to(self, route: Route) -> Route:
        """A fallback holds in this process at once, even if the registry cannot be told yet."""
        has_fallen = route.has_models_of(self._fallen.get(route.name))
        return route.without(route.stable) if has_fallen else route

    def suspect(self, route: Route, stable: Backend) -> None:
        if route.previous and route.name not in self._examinations:
            self._examinations[route.name] = asyncio.create_task(self._examine(route, stable))

    def close(self) -> None:
        for task in self._examinations.values():
            task.cancel()

    async def _examine(self, route: Route, stable: Backend) -> None:
        try:
            is_silent = await self._is_silent(route.stable, stable.timeout_seconds)
            if is_silent and await self._answers(route.previous):
                reason = f"{route.stable} stopped answering"
                log.warning(
                    "The route %s falls back to %s: %s.", route.name, route.previous, reason
                )
                self._fallen[route.name] = route
                await self._record(route, reason)
        finally:
            self._fallen.pop(route.name, None)
            del self._examinations[route.name]

    async def _is_silent(self, name: str | None, timeout_seconds: float) -> bool:
        """Three probes fail, or none is answered in the time that a request may take. A server
        that sleeps, wakes or is being restarted keeps its route."""
        ends_at = time.monotonic() + timeout_seconds
        for _ in range(PROBES):
            await asyncio.sleep(PAUSE_SECONDS)
            if not self._is_ready(name) or await self._answers(name):
                return False
            if time.monotonic() > ends_at:
                break
        return self._is_ready(name)

    def _is_ready(self, name: str | None) -> bool:
        backend = self._cache.backends.get(name or "")
        return bool(backend and self._cache.snapshot.servers[backend.server_id].state == "ready")

    async def _answers(self, name: str | None) -> bool:
        with suppress(CorralError):
            if backend := self._cache.backends.get(name or ""):
                return bool(await self._balancer.send(backend, _say_a_word))
        return False

    async def _record(self, route: Route, reason: str) -> None:
        """Until the snapshot shows it, so that the failed model gets no request in between."""
        while route.has_models_of(self._cache.snapshot.routes.get(route.name)):
            with suppress(CorralError):
                await in_thread(self._route_service.fall_back, route, ACTOR, reason)
            await asyncio.sleep(PAUSE_SECONDS)


async def _say_a_word(responder: Responder) -> Reply:
    prompt = await responder.model.in_thread(responder.prompter.build, _HELLO)
    return await responder.answer(prompt, max_tokens=1)
