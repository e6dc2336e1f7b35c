"""One deployed model, as a gateway talks to it."""

import asyncio
from collections.abc import Awaitable, Callable, Hashable
from contextlib import suppress
from typing import TypeVar

from corral.basics.loop import in_thread
from corral.chat.responder import Responder
from corral.registry.attempt import AddSecrets, Attempt
from corral.registry.deployed import responder_for
from corral.registry.gateways import Target

Result = TypeVar("Result")


def identity(attempt: Attempt) -> Hashable:
    """What a backend is made from. While this stays the same, so can the attempt's backend."""
    policy = attempt.policy
    limits = policy.stress.request_timeout_seconds, policy.gateway.max_in_flight
    return attempt.owner, attempt.endpoint, limits


class Backend:
    def __init__(self, attempt: Attempt, add_secrets: AddSecrets) -> None:
        self.attempt = attempt
        self._add_secrets = add_secrets
        policy = attempt.policy
        self.max_in_flight = policy.gateway.max_in_flight
        self.timeout_seconds = policy.stress.request_timeout_seconds
        self.server = attempt.endpoint and (attempt.endpoint.url, attempt.endpoint.model)
        """Equal for the submissions that share one."""
        self.target = Target(attempt.server_id or "", attempt.owner.submission_id)
        self._opening: asyncio.Future[Responder] | None = None
        self._answering = 0

    async def open(self) -> Responder:
        """Reads its secrets and its tokenizer once. After that it needs only the model server."""
        if self._opening is None or (self._opening.done() and self._opening.exception()):
            needs = self.attempt.for_replies
            self._opening = in_thread(lambda: responder_for(self.attempt, self._add_secrets(needs)))
        return await asyncio.shield(self._opening)

    async def ask(self, work: Callable[[Responder], Awaitable[Result]]) -> Result:
        self._answering += 1
        try:
            return await work(await self.open())
        finally:
            self._answering -= 1

    async def close_when_idle(self) -> None:
        while self._answering:
            await asyncio.sleep(0.5)
        if self._opening and self._opening.done():
            with suppress(Exception):  # It could not be opened.
                await self._opening.result().aclose()
