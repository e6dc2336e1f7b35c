"""From a model's name to its reply. Nothing on this path waits for the registry or for Prefect."""

import asyncio
import time
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Hashable, Iterator
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass

from corral.basics.errors import CorralError, NotFoundError, RefusedError, TransientError
from corral.chat.conversation import Conversation
from corral.chat.responder import Reply
from corral.registry.attempt import AddSecrets
from corral.registry.registry import Registry
from corral.registry.routes import OnRouteChange, Route
from corral.routing.switchboard import Switchboard
from corral.routing.table import line_up
from corral_app.gateway.backend import Backend, Question
from corral_app.gateway.directory import Directory
from corral_app.gateway.fallback import Fallback
from corral_app.gateway.meter import Meter

_LAST_REPORT_SECONDS = 5


class BusyError(TransientError):
    """A model server has all the requests that it may have."""


def unknown_model(name: str) -> NotFoundError:
    return NotFoundError(
        f"There is no route or deployed model {name[:100]}.", "GET /v1/models lists them."
    )


@dataclass
class Exchange:
    """One request's progress."""

    question: Question
    on_text: Callable[[str], Awaitable[None]] | None = None
    """Told each new piece of the reply."""
    submission_id: str = ""
    """Who is answering, or has."""
    in_place_of: str = ""
    """Who should have, but failed."""
    characters_sent: int = 0


class Gateway:
    def __init__(
        self, registry: Registry, add_secrets: AddSecrets, announce: OnRouteChange
    ) -> None:
        self.meter = Meter(registry)
        self.directory = Directory(registry, add_secrets, on_gone=self.meter.forget)
        self._fallback = Fallback(self.directory, Switchboard(registry, announce))
        self._in_flight: Counter[Hashable] = Counter()

    @asynccontextmanager
    async def running(self, _app: object = None) -> AsyncIterator[None]:
        jobs = self.directory.follow(), self.directory.open_ahead(), self.meter.keep_reporting()
        tasks = list(map(asyncio.create_task, jobs))
        await self.directory.look_again()
        try:
            yield
        finally:
            for task in tasks:
                task.cancel()
            self._fallback.close()
            await asyncio.wait(
                [asyncio.create_task(self.meter.report())], timeout=_LAST_REPORT_SECONDS
            )
            await self.directory.aclose()

    async def answer(self, model: str, exchange: Exchange) -> Reply:
        """`model` is a route or a submission id."""
        directory = self.directory
        if model not in directory.table.routes and model not in directory.backends:
            await directory.look_again()
        if route := directory.table.routes.get(model):
            return await self._answer_on(self._fallback.applied_to(route), exchange)
        return await self._ask(self._backend(model), exchange)

    async def reply(self, submission_id: str, conversation: Conversation) -> Reply:
        return await self._ask(self._backend(submission_id), Exchange(Question(conversation)))

    def _backend(self, name: str) -> Backend:
        if backend := self.directory.backends.get(name):
            return backend
        if not self.directory.is_read:
            raise TransientError("The gateway has not yet read the registry.", "Try again.")
        raise unknown_model(name)

    async def _answer_on(self, route: Route, exchange: Exchange) -> Reply:
        """Until it has begun to speak, a model that fails is stood in for by the next in line."""
        error, step = None, route.canary_step
        for name in line_up(route, exchange.question.user):
            if not (backend := self.directory.backends.get(name)):
                continue
            try:
                return await self._ask(backend, exchange, route.name, step)
            except (CorralError, asyncio.CancelledError) as failure:
                if name == route.stable:  # A client may give up on a hung model before we do.
                    self._fallback.suspect(route, backend)
                is_final = isinstance(failure, BusyError | RefusedError) and name != route.canary
                if not isinstance(failure, CorralError) or is_final or exchange.characters_sent:
                    raise
                # Standing in is no evidence, or a failing canary would add to its rival's share.
                error, step, exchange.in_place_of = failure, None, exchange.in_place_of or name
        raise error or TransientError(
            f"The route {route.name} has no model.",
            f"POST /routes/{route.name}/promote gives it one.",
        )

    async def _ask(
        self, backend: Backend, exchange: Exchange, route: str = "", step: str | None = None
    ) -> Reply:
        async def on_text(text: str) -> None:
            if exchange.on_text and (piece := text[exchange.characters_sent :]):
                exchange.characters_sent = len(text)
                reading.first_text_at = reading.first_text_at or time.monotonic()
                await exchange.on_text(piece)

        owner = backend.attempt.owner
        exchange.submission_id = owner.submission_id
        with self.meter.measuring(owner, route, step) as reading, self._slot(backend):
            reading.reply = await backend.answer(exchange.question, exchange.on_text and on_text)
            return reading.reply

    @contextmanager
    def _slot(self, backend: Backend) -> Iterator[None]:
        """Counted by server, which several submissions may share."""
        server = backend.attempt.endpoint
        if self._in_flight[server] >= backend.max_in_flight:
            raise BusyError(
                f"The model's server has {backend.max_in_flight} requests in flight.",
                "Try again shortly. If the server has room, raise policy.gateway.max_in_flight.",
            )
        self._in_flight[server] += 1
        try:
            yield
        finally:
            self._in_flight[server] -= 1
            if not self._in_flight[server]:
                del self._in_flight[server]
