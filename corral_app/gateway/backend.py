"""One deployed model, as a gateway talks to it."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Collection, Hashable
from dataclasses import replace
from typing import TypeVar

from corral.basics.loop import in_thread
from corral.chat.responder import Responder
from corral.clusters.factory import open_cluster
from corral.engines.engine import Endpoint
from corral.registry.attempt import AddSecrets, Attempt
from corral.registry.deployed import responder_for

Result = TypeVar("Result")


def identity(attempt: Attempt) -> Hashable:
    """What a backend is made from. While this stays the same, so can the attempt's backend."""
    policy = attempt.policy
    limits = policy.stress.request_timeout_seconds, policy.gateway.max_in_flight
    return attempt.owner, policy.scaling, limits


class Backend:
    def __init__(self, attempt: Attempt, add_secrets: AddSecrets) -> None:
        assert attempt.server_id and attempt.plan
        self.attempt = attempt
        self.name = attempt.owner.submission_id
        self.server_id = attempt.server_id
        policy = attempt.policy
        self.scaling = policy.scaling
        self.max_in_flight = policy.gateway.max_in_flight
        self.timeout_seconds = policy.stress.request_timeout_seconds
        self.easy_load = min(policy.scaling.requests_per_replica, attempt.plan.fit.max_num_seqs)
        """What a replica answers at once with no noticeable wait."""
        self._adapter = attempt.plan.adapter
        self._add_secrets = add_secrets
        self._opening: asyncio.Future[Responder] | None = None
        self._replicas: dict[Endpoint, asyncio.Future[Responder]] = {}
        self._answering: Counter[Endpoint] = Counter()

    async def open(self) -> Responder:
        """Reads its secrets and its tokenizer once. After that it needs only the model server."""
        if self._opening is None or _has_failed(self._opening):
            needs = self.attempt.for_replies
            self._opening = in_thread(lambda: responder_for(self.attempt, self._add_secrets(needs)))
        return await asyncio.shield(self._opening)

    async def ask(
        self, replica: Endpoint, work: Callable[[Responder], Awaitable[Result]]
    ) -> Result:
        self._answering[replica] += 1
        try:
            return await work(await self._responder_at(replica))
        finally:
            self._answering[replica] -= 1

    async def keep_only(self, replicas: Collection[Endpoint]) -> None:
        """Close its connections to any others that are idle."""
        for replica in self._replicas.keys() - {*replicas}:
            if not self._answering[replica] and (opening := self._replicas.pop(replica, None)):
                del self._answering[replica]
                if opening.done() and not _has_failed(opening):
                    await opening.result().engine.aclose()

    async def close_when_idle(self) -> None:
        while self._answering.total():
            await asyncio.sleep(0.5)
        await self.keep_only(())
        if self._opening and self._opening.done() and not _has_failed(self._opening):
            await self._opening.result().aclose()

    async def _responder_at(self, replica: Endpoint) -> Responder:
        opening = self._replicas.get(replica)
        if opening is None or _has_failed(opening):
            shared, settings = await self.open(), self.attempt.initial_settings.settings
            if self._replicas.get(replica) is opening:  # No other request has begun it meanwhile.
                own = replica.replace(adapter=self._adapter)
                self._replicas[replica] = in_thread(
                    lambda: replace(shared, engine=open_cluster(settings).client(own))
                )
            opening = self._replicas[replica]
        return await asyncio.shield(opening)


def _has_failed(opening: asyncio.Future[Responder]) -> bool:
    return opening.done() and opening.exception() is not None
