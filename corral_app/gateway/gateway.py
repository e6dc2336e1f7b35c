"""From a model's name to its reply. Nothing on this path waits for the registry or for Prefect."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass

from corral.basics.errors import (
    CorralError,
    NotFoundError,
    RefusedError,
    TransientError,
    UnavailableError,
    UnsupportedError,
)
from corral.chat.conversation import Conversation
from corral.chat.replies import Reply
from corral.chat.requests import ApiRequest
from corral.chat.responder import Responder
from corral.engines.engine import OnDocuments
from corral.registry.attempt import AddSecrets
from corral.registry.registry import Registry
from corral.registry.routes import OnRouteChange, Route
from corral.routing.service import RouteService
from corral.routing.snapshot import fallback_order
from corral_app.gateway.backend import Backend
from corral_app.gateway.balancer import Balancer
from corral_app.gateway.fallback import Fallback
from corral_app.gateway.in_flight import BusyError, InFlight
from corral_app.gateway.meter import Meter, Reading
from corral_app.gateway.pacing import LongChatPacer
from corral_app.gateway.route_cache import RouteCache
from corral_app.gateway.waiting_room import WaitingRoom

_LAST_REPORT_SECONDS = 5


def unknown_model(name: str) -> NotFoundError:
    return NotFoundError(
        f"There is no route or deployed model {name[:100]}.", "GET /v1/models lists them."
    )


@dataclass
class Exchange:
    """One request's progress."""

    request: ApiRequest
    on_documents: OnDocuments
    submission_id: str = ""
    """Who is answering, or has."""
    in_place_of: str = ""
    """Who should have, but failed."""
    is_truncated: bool = False
    has_begun: bool = False
    """Whether the client has been sent any of it."""
    is_waiting_for_client: bool = False

    def note_truncation(self) -> None:
        self.is_truncated = True


class Gateway:
    def __init__(
        self, registry: Registry, add_secrets: AddSecrets, announce: OnRouteChange
    ) -> None:
        self.meter = Meter(registry)
        self.pacer = LongChatPacer()
        self.cache = RouteCache(registry, add_secrets, on_gone=self.meter.forget)
        self._in_flight = InFlight(registry.gateways, self.cache)
        self._waiting_room = WaitingRoom(self.cache, self._in_flight)
        self._balancer = Balancer(self.cache, self._in_flight)
        self._fallback = Fallback(self.cache, self._balancer, RouteService(registry, announce))
        self._waking_ahead: asyncio.Task[None] | None = None

    @asynccontextmanager
    async def running(self, _app: object = None) -> AsyncIterator[None]:
        reports = self.meter.keep_reporting(), self._in_flight.keep_reporting()
        jobs = (
            *reports,
            self.cache.follow(),
            self.cache.open_ahead(),
            self._waiting_room.keep_admitting(),
        )
        tasks = list(map(asyncio.create_task, jobs))
        await self.cache.look_again()
        try:
            yield
        finally:
            for task in filter(None, (*tasks, self._waking_ahead)):
                task.cancel()
            self._fallback.close()
            last = map(asyncio.create_task, (self.meter.report(), self._in_flight.leave()))
            await asyncio.wait(list(last), timeout=_LAST_REPORT_SECONDS)
            await self.cache.aclose()

    async def answer(self, exchange: Exchange) -> None:
        """Answer an app, which has named a route or a submission."""
        cache, model = self.cache, exchange.request.model
        if model not in cache.snapshot.routes and model not in cache.backends:
            await cache.look_again()
        if route := cache.snapshot.routes.get(model):
            await self._answer_on(self._fallback.applied_to(route), exchange)
        else:
            await self._serve(self._backend(model), exchange)

    async def chat(self, submission_id: str, conversation: Conversation) -> Reply:
        backend = self._backend(submission_id)
        return await self._reply(backend, conversation, lambda it: it.chat(conversation))

    async def battle_reply(self, submission_id: str, conversation: Conversation) -> Reply:
        backend = self._backend(submission_id)
        arena = self.cache.snapshot.models[submission_id].current_settings.settings.policy.arena
        tokens = arena.standard_output_tokens
        return await self._reply(
            backend, conversation, lambda it: it.brief_reply(conversation, tokens)
        )

    def wake_ahead(self, submission_id: str) -> None:
        """Wake it as a request would, unless this is still waking another."""

        async def wake(backend: Backend) -> None:
            with suppress(CorralError):
                await self._waiting_room.wait(backend)

        backend = self.cache.backends.get(submission_id)
        if backend and (self._waking_ahead is None or self._waking_ahead.done()):
            self._waking_ahead = asyncio.create_task(wake(backend))

    def _backend(self, name: str) -> Backend:
        if backend := self.cache.backends.get(name):
            return backend
        if not self.cache.is_read:
            raise TransientError("The gateway has not yet read the registry.", "Try again.")
        raise unknown_model(name)

    async def _answer_on(self, route: Route, exchange: Exchange) -> None:
        """Until it has begun to speak, a model that fails is stood in for by the next in line."""
        error: CorralError | None = None
        step, speaker = route.canary_step, exchange.request.speaker if route.canary else ""
        for name in fallback_order(route, speaker):
            if not (backend := self.cache.backends.get(name)):
                continue
            try:
                await self._serve(backend, exchange, route.name, step, speaker)
            except (CorralError, asyncio.CancelledError) as failure:
                is_refusal = isinstance(failure, RefusedError)
                if name == route.stable and not is_refusal:
                    # A client may give up on a hung model before we do.
                    self._fallback.suspect(route, backend)
                if not isinstance(failure, CorralError) or exchange.has_begun:
                    raise
                if is_refusal and error and name == route.previous:
                    raise error from failure  # The one that would have taken it is what failed.
                if not _may_be_stood_in_for(failure, is_canary=name == route.canary):
                    raise
                # Standing in is no evidence, or a failing canary would add to its rival's share.
                error, step = failure, None
                exchange.in_place_of = exchange.in_place_of or name
            else:
                if isinstance(error, UnsupportedError) and route.canary and route.canary_step:
                    self.meter.note_failure(route.canary, route.canary_step, speaker)
                return
        raise error or TransientError(
            f"The route {route.name} has no model.",
            f"POST /routes/{route.name}/promote gives it one.",
        )

    async def _serve(
        self,
        backend: Backend,
        exchange: Exchange,
        route: str = "",
        step: str | None = None,
        speaker: str = "",
    ) -> None:
        request = exchange.request
        exchange.submission_id = backend.name
        exchange.is_truncated = False
        async with self._admitted(backend, route, step, speaker) as (backend, reading):
            try:
                reading.summary = await self._balancer.send(
                    backend,
                    lambda it: it.serve(request, exchange.on_documents, exchange.note_truncation),
                    lambda: speaker or request.speaker,
                    lambda: exchange.has_begun,
                )
            finally:
                reading.is_waiting_for_client = exchange.is_waiting_for_client

    async def _reply(
        self,
        backend: Backend,
        conversation: Conversation,
        work: Callable[[Responder], Awaitable[Reply]],
    ) -> Reply:
        def opening() -> str:
            return f"{conversation.memory} {conversation.chat_history[:2]}"

        async with self._admitted(backend) as (backend, reading):
            reply = await self._balancer.send(backend, work, opening)
            reading.summary = reply.summary
        return reply

    @asynccontextmanager
    async def _admitted(
        self, backend: Backend, route: str = "", step: str | None = None, speaker: str = ""
    ) -> AsyncIterator[tuple[Backend, Reading]]:
        """Hold a request until its server can answer, and measure it only from then."""
        owner, was_held = backend.attempt.owner, False
        while not self.cache.snapshot.servers[backend.server_id].can_answer:
            try:
                with self.meter.holding(backend.name):
                    await self._waiting_room.wait(backend)
            except UnavailableError:
                # A want of room is no evidence against a canary. A failure to start is.
                server = self.cache.snapshot.servers.get(backend.server_id)
                step = step if server and server.refusal() else None
                with self.meter.measuring(owner, route, step, speaker):
                    raise
            backend, was_held = self._backend(backend.name), True
        with self.meter.measuring(owner, route, step, speaker) as reading:
            if not was_held:  # The waiting room has seen to that.
                self._in_flight.require_room(backend)
            yield backend, reading


def _may_be_stood_in_for(failure: CorralError, *, is_canary: bool) -> bool:
    """A bad request is bad for all. But a canary may lack what apps use, or room for them."""
    if isinstance(failure, UnsupportedError | BusyError):
        return is_canary
    return not isinstance(failure, RefusedError)
