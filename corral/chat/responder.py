"""The one way to a submission's reply. The gateway, battles and the checks all take it."""

from abc import ABC, abstractmethod
from bisect import bisect_right
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

from corral.basics.loop import blocking
from corral.chat.conversation import Conversation
from corral.chat.model import ServedModel
from corral.chat.prompter import Prompt, Prompter
from corral.chat.relay import Relay
from corral.chat.replies import Reply, ReplySummary
from corral.chat.requests import ApiRequest
from corral.engines.engine import EngineClient, OnDocuments, Request

THOUGHT_TOKENS = 4096
"""What a model that cannot help thinking is allowed besides a brief reply."""


@dataclass(eq=False)
class Responder(ABC):
    """Use its coroutines from one event loop, or else its other methods from any threads."""

    model: ServedModel
    prompter: Prompter
    engine: EngineClient
    timeout_seconds: float

    def __post_init__(self) -> None:
        self.relay = Relay(self.model, self.engine, self.timeout_seconds)

    async def serve(
        self, request: ApiRequest, on_documents: OnDocuments, on_truncated: Callable[[], None]
    ) -> ReplySummary:
        """Answer an app."""
        return await self.relay.send(request.path, request.fields, on_documents)

    @abstractmethod
    async def answer(self, prompt: Prompt, **fields: object) -> Reply:
        """The reply to a prompt of its `prompter`. `fields` are those of a chat request."""

    async def chat(self, conversation: Conversation) -> Reply:
        """A whole reply, as an app would get it."""
        return await self.answer(await self.model.in_thread(self.prompter.build, conversation))

    async def brief_reply(
        self, conversation: Conversation, max_tokens: int | None = None, **fields: object
    ) -> Reply:
        """A reply for a check or a battle, with no thought if the model can do without.

        A limit of the submission's own takes the place of `max_tokens`.
        """
        params = self.model.params
        limit = params.max_output_tokens or max_tokens or params.usual_output_tokens
        prompt = await self.model.in_thread(self.prompter.build, conversation)
        fields = {"reasoning_effort": "none", **fields}
        reply = await self.answer(prompt, max_tokens=limit, **fields)
        if params.max_output_tokens or not reply.summary.is_still_thinking:
            return reply
        reply = await self.answer(prompt, max_tokens=limit + THOUGHT_TOKENS, **fields)
        return await self.model.in_thread(self._cut_to, limit, reply)

    async def aclose(self) -> None:
        self.model.close()
        await self.engine.aclose()

    def complete(self, text: str, max_tokens: int) -> str:
        """The likeliest continuation of `text`, with no template and no stopping word."""
        vocabulary, greedy = self.model.vocabulary, {"temperature": 0}
        request = Request(vocabulary.opened(text), max_tokens, greedy, framing=vocabulary.framing)
        return blocking(self.engine.generate(request, self.timeout_seconds)).texts[0]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        blocking(self.aclose())

    def _cut_to(self, tokens: int, reply: Reply) -> Reply:
        text, count = reply.model_output, self.model.vocabulary.count_bare
        size = bisect_right(range(1, len(text) + 1), tokens, key=lambda end: count(text[:end]))
        cut = reply.replace(model_output=text[:size], finish_reason="length")
        return cut if size < len(text) else reply
