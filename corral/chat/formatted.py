"""A formatted submission's replies: Corral writes the prompt, samples, and chooses the best."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace

from corral.basics.json_bytes import Json
from corral.chat.conversation import Conversation
from corral.chat.formatted_requests import prompt_for, require_formattable
from corral.chat.prompter import Prompt, Prompter
from corral.chat.replies import Candidate, Reply, ReplySummary, defect_in
from corral.chat.requests import ApiRequest, ChatRequest
from corral.chat.responder import Responder
from corral.chat.reward import Reward
from corral.chat.thoughts import ThoughtSplitter
from corral.engines.documents import joined, usage_of
from corral.engines.engine import Completion, OnDocuments, OnText
from corral.engines.stopping import before_first, settled
from corral.spec.settings.replies import SAMPLING, is_greedy

_LONGEST_LINE_TOKENS = 1024
_PASSED_ON = (*SAMPLING, "stop", "stop_token_ids", "seed", "stream")

OnReply = Callable[[str, str], Awaitable[None]]
"""Told a thought and its answer again and again as they grow."""


@dataclass(eq=False)
class FormattedResponder(Responder):
    reward: Reward | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        is_left_to_us = self.model.params.stopping_words is None
        self._end_of_turn = _end_of_turn(self.prompter) if is_left_to_us else ()

    async def answer(self, prompt: Prompt, **fields: object) -> Reply:
        return await self._answer(prompt, fields)

    async def aclose(self) -> None:
        await super().aclose()
        if self.reward:
            await self.reward.aclose()

    async def serve(
        self, request: ApiRequest, on_documents: OnDocuments, on_truncated: Callable[[], None]
    ) -> ReplySummary:
        if not isinstance(request, ChatRequest):  # A completion's prompt is the app's own.
            return await super().serve(request, on_documents, on_truncated)
        require_formattable(request, self.engine)
        prompt = await self.model.in_thread(prompt_for, request, self.prompter)
        if prompt.truncated:
            on_truncated()
        stream = _Stream(on_documents) if request.stream else None
        reply = await self._answer(prompt, request.fields, stream.say if stream else None)
        usage = usage_of(reply.input_tokens, reply.output_tokens)
        if len(reply.candidates) > 1:  # A server counts only all candidates together.
            tokens = self.model.vocabulary.count_bare(reply.reasoning + reply.model_output)
            usage = usage_of(reply.input_tokens, tokens) | {"candidate_tokens": reply.output_tokens}
        ending: list[Json] = [_chunk({}, reply.finish_reason), {"choices": [], "usage": usage}]
        if stream:
            await stream.send(*ending)
        else:
            said = _chunk({"content": reply.model_output, "reasoning": reply.reasoning})
            await on_documents([joined([said, *ending], is_chat=True)])
        return reply.summary

    async def _answer(self, prompt: Prompt, asked: Json, on_reply: OnReply | None = None) -> Reply:
        """`on_reply` is told the reply as it grows, and last the whole. With best-of, only that."""
        request = self._request(prompt, asked)
        live = on_reply if request["n"] == 1 else None
        completion = await self._generate(request, self._trimmed(live))
        completion = await self._look_past_line_breaks(prompt, request, completion, live)
        thoughts, texts = zip(*map(self._split, completion.texts), strict=True)
        sound = [text for text in texts if not defect_in(text)] if len(texts) > 1 else texts
        rewards = {}
        if self.reward and len(sound) > 1:
            scores = await self.reward.score(prompt.conversation, sound)
            rewards = dict(zip(sound, scores, strict=True))
        best = max(sound or texts, key=lambda text: rewards.get(text, 0))
        thought = thoughts[texts.index(best)]
        if on_reply:
            await on_reply(thought, best)
        return Reply(
            model_input=prompt.model_input,
            model_output=best,
            reasoning=thought,
            input_tokens=prompt.input_tokens,
            truncated=prompt.truncated,
            candidates=tuple(Candidate(text=text, reward=rewards.get(text)) for text in texts),
            output_tokens=completion.output_tokens,
            first_token_seconds=completion.first_token_seconds,
            finish_reason="length" if texts.index(best) in completion.cut_off else "stop",
        )

    def _request(self, prompt: Prompt, asked: Json) -> Json:
        params, fields = self.model.params, self.model.with_defaults(asked, self._end_of_turn)
        if params.choices > 1 and "temperature" not in asked and params.temperature is None:
            fields["temperature"] = fields.get("temperature") or 1.0  # Or all would be the same.
        return {name: fields[name] for name in _PASSED_ON if name in fields} | {
            "prompt": prompt.model_input,
            "max_tokens": self.model.room_after(prompt.input_tokens, fields.get("max_tokens")),
            "n": 1 if is_greedy(fields.get("temperature")) else params.choices,
        }

    async def _look_past_line_breaks(
        self, prompt: Prompt, request: Json, first: Completion, on_reply: OnReply | None
    ) -> Completion:
        """Sample again the candidates that a line break ended before they had said anything.

        A server cannot be told to stop at any line break but a leading one, and without that stop
        every model would write up to its limit.
        """
        words, texts = tuple(request.get("stop", ())), list(first.texts)
        unbegun = [n for n, text in enumerate(texts) if not text.strip() and n not in first.silent]
        if not unbegun or not any(map(str.isspace, words)):
            return first
        # The line break may have ended the bot's turn, and then the user's comes next.
        stop = [*filter(str.strip, words), f"{prompt.conversation.user_name}:"]
        max_tokens = min(request["max_tokens"], _LONGEST_LINE_TOKENS)
        again = request | {"stop": stop, "n": len(unbegun), "max_tokens": max_tokens}
        second = await self._generate(again, self._trimmed(on_reply, words))
        cut_off = set(first.cut_off).difference(unbegun)
        for number, (index, text) in enumerate(zip(unbegun, second.texts, strict=True)):
            texts[index] = before_first(words, text.lstrip())
            if number in second.cut_off and texts[index] == text.lstrip():
                cut_off.add(index)
        tokens = first.output_tokens + second.output_tokens
        return replace(first, texts=tuple(texts), output_tokens=tokens, cut_off=frozenset(cut_off))

    def _trimmed(self, on_reply: OnReply | None, words: tuple[str, ...] = ()) -> OnText | None:
        """Passes on only what is sure to be in the reply."""
        return on_reply and (
            lambda text: on_reply(*self._split(settled(words, text.lstrip()), is_whole=False))
        )

    def _split(self, text: str, *, is_whole: bool = True) -> tuple[str, str]:
        """The thought and the answer, neither with white space at an end."""
        thought, answer = ThoughtSplitter(self.model.thought_tags).feed(text, is_last=is_whole)
        return thought.strip(), answer.strip()


def _end_of_turn(prompter: Prompter) -> tuple[str, ...]:
    """Return the stop for a turn. A prompt with no special token after one is lines of dialogue."""
    _, after_reply = prompter.separators(Conversation())
    token = prompter.vocabulary.special.search(after_reply)
    if prompter.formatter:
        return (token[0] if token else "\n",)
    return ("\n",) if after_reply.startswith("\n") and not token else ()


class _Stream:
    """A growing reply as a chat's chunks."""

    def __init__(self, on_documents: OnDocuments) -> None:
        self._on_documents = on_documents
        self._opening = [_chunk({"role": "assistant", "content": ""})]
        self._sent = {"reasoning": 0, "content": 0}

    async def say(self, thought: str, answer: str) -> None:
        for key, text in (("reasoning", thought), ("content", answer)):
            if piece := text[self._sent[key] :]:
                self._sent[key] = len(text)
                await self.send(_chunk({key: piece}))

    async def send(self, *chunks: Json) -> None:
        opening, self._opening = self._opening, []
        await self._on_documents([*opening, *chunks])


def _chunk(delta: Json, finish_reason: str | None = None) -> Json:
    return {"choices": [{"index": 0, "delta": delta, "finish_reason": finish_reason}]}
