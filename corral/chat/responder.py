"""The one way to a submission's reply. The gateway, battles and the checks all take it."""

from bisect import bisect_right
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

from corral.basics.json_bytes import Json
from corral.basics.loop import blocking
from corral.chat.chat_template import as_turns
from corral.chat.conversation import Conversation
from corral.chat.model import ServedModel
from corral.chat.prompter import Prompt, Prompter
from corral.chat.relay import Relay
from corral.chat.replies import Candidate, Reply, ReplySummary
from corral.chat.requests import ApiRequest
from corral.engines.documents import discard
from corral.engines.engine import CHAT_PATH, Completion, EngineClient, OnDocuments, OnText

THOUGHT_TOKENS = 4096
"""What a model that cannot help thinking is allowed besides a brief reply."""


@dataclass(eq=False)
class Responder:
    """A plain submission's replies: the engine applies the template and ends the turn.

    Use its coroutines from one event loop, or else its other methods from any threads.
    """

    model: ServedModel
    prompter: Prompter
    engine: EngineClient
    timeout_seconds: float

    def __post_init__(self) -> None:
        assert self.engine.adapter == self.model.adapter  # Or other weights would answer.
        self.relay = Relay(self.model, self.engine, self.timeout_seconds)

    async def serve(
        self, request: ApiRequest, on_documents: OnDocuments, on_truncated: Callable[[], None]
    ) -> ReplySummary:
        """Answer an app."""
        return await self.relay.send(request.path, request.fields, on_documents)

    async def answer(self, prompt: Prompt, **fields: object) -> Reply:
        """The reply to a prompt of its `prompter`. `fields` are those of a chat request."""
        said = await self.ask({"messages": as_turns(prompt.conversation), **fields})
        return Reply(
            model_input=prompt.model_input,
            model_output=said.text.strip(),
            reasoning=said.reasoning.strip(),
            input_tokens=said.input_tokens or prompt.input_tokens,
            truncated=False,
            candidates=(Candidate(text=said.text.strip(), reward=None),),
            output_tokens=said.output_tokens,
            first_token_seconds=said.first_token_seconds,
            finish_reason="length" if said.finish_reason == "length" else "stop",
        )

    async def ask(self, fields: Json) -> ReplySummary:
        """What comes of a chat request that Corral itself wrote."""
        return await self.relay.send(CHAT_PATH, fields, discard)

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
        prompt = self.model.vocabulary.opened(text)
        fields = {"prompt": prompt, "max_tokens": max_tokens, "temperature": 0, "n": 1}
        return blocking(self._generate(fields)).texts[0]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        blocking(self.aclose())

    async def _generate(self, fields: Json, on_text: OnText | None = None) -> Completion:
        return await self.engine.generate(fields, self.model.framing, self.timeout_seconds, on_text)

    def _cut_to(self, tokens: int, reply: Reply) -> Reply:
        text, count = reply.model_output, self.model.vocabulary.count_bare
        size = bisect_right(range(1, len(text) + 1), tokens, key=lambda end: count(text[:end]))
        cut = reply.replace(model_output=text[:size], finish_reason="length")
        return cut if size < len(text) else reply
