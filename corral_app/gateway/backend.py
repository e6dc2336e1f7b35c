"""One deployed model, as a gateway talks to it."""

import asyncio
from collections.abc import Hashable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field

from corral.basics.loop import in_thread
from corral.chat.conversation import Conversation
from corral.chat.responder import Reply, Responder
from corral.engines.engine import OnText
from corral.registry.attempt import AddSecrets, Attempt
from corral.registry.deployed import responder_for
from corral.spec.settings.replies import GenerationParams


@dataclass(frozen=True)
class Question:
    conversation: Conversation
    user: str = ""
    """Whatever tells one user from another, for a canary's split."""
    sampling: Mapping[str, float] = field(default_factory=dict)
    stop: tuple[str, ...] = ()
    max_tokens: int | None = None
    seed: int | None = None

    def params(self, usual: GenerationParams) -> GenerationParams:
        """The submission's limit and stopping words always hold: its formatter relies on them."""
        limit = usual.max_output_tokens
        changes = {
            **self.sampling,
            "best_of": usual.choices,
            "stopping_words": tuple(dict.fromkeys((*usual.stopping_words, *self.stop))),
            "max_output_tokens": min(limit, self.max_tokens or limit),
        }
        return usual.model_copy(update=changes)


def identity(attempt: Attempt) -> Hashable:
    """While this stays the same, so can the attempt's backend."""
    policy = attempt.governing.settings.policy
    limits = policy.stress.request_timeout_seconds, policy.gateway.max_in_flight
    return attempt.owner, attempt.endpoint, limits


class Backend:
    def __init__(self, attempt: Attempt, add_secrets: AddSecrets) -> None:
        self.attempt, self._add_secrets = attempt, add_secrets
        policy = attempt.governing.settings.policy
        self.max_in_flight = policy.gateway.max_in_flight
        self.timeout_seconds = policy.stress.request_timeout_seconds
        self._opening: asyncio.Future[Responder] | None = None
        self._answering = 0
        # Its own, so that a long conversation is truncated at no other model's cost.
        self._formatting = ThreadPoolExecutor(2, "formatting")

    async def open(self) -> Responder:
        """Reads its secrets and its tokenizer once. After that it needs only the model server."""
        if self._opening is None or (self._opening.done() and self._opening.exception()):
            needs = self.attempt.for_replies
            self._opening = in_thread(lambda: responder_for(self.attempt, self._add_secrets(needs)))
        return await asyncio.shield(self._opening)

    async def answer(self, question: Question, on_text: OnText | None = None) -> Reply:
        self._answering += 1
        try:
            responder = await self.open()
            prompt = await asyncio.get_running_loop().run_in_executor(
                self._formatting, responder.prompter.build, question.conversation
            )
            params = question.params(responder.params)
            return await responder.answer(prompt, params, seed=question.seed, on_text=on_text)
        finally:
            self._answering -= 1

    async def close_when_idle(self) -> None:
        while self._answering:
            await asyncio.sleep(0.5)
        self._formatting.shutdown(wait=False)
        if self._opening and self._opening.done():
            with suppress(Exception):  # It could not be opened.
                await self._opening.result().aclose()
