"""The one path to a reply. The gateway, battles and the checks all take it."""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Literal, Self

from corral.basics.loop import blocking
from corral.basics.values import Value
from corral.chat.conversation import Conversation
from corral.chat.prompter import Prompt, Prompter
from corral.chat.reward import Reward, open_reward
from corral.chat.vocabulary import Vocabulary, read_vocabulary
from corral.engines.engine import Completion, Engine, OnText, Request, before_first, settled
from corral.spec.plan import Plan
from corral.spec.settings.cluster import ClusterSettings
from corral.spec.settings.replies import GenerationParams
from corral.spec.settings.storage import StoreSettings
from corral.spec.weight_sets import WeightSet
from corral.weights.stored import StoredSet

Defect = Literal["empty", "degenerate"]

_RUN_CHARACTERS = 4
_SHORTEST_LOOP_CHARACTERS = 24


def defect_in(text: str) -> Defect | None:
    """Degenerate is one thing said over and over, or mostly bytes that are not text.

    It goes by characters, so that it also holds for languages written without spaces.
    """
    text = " ".join(text.split())
    if not text:
        return "empty"
    garbage = sum(character == "\N{REPLACEMENT CHARACTER}" or character < " " for character in text)
    runs = [text[start : start + _RUN_CHARACTERS] for start in range(len(text))][-400:]
    loops = len(text) >= _SHORTEST_LOOP_CHARACTERS and len(set(runs)) < len(runs) / 4
    return "degenerate" if loops or garbage > len(text) / 4 else None


class Candidate(Value):
    text: str
    reward: float | None
    """Null if there was no choice to make, or if the text is empty or degenerate."""


class Reply(Value):
    model_input: str
    model_output: str
    input_tokens: int
    truncated: bool
    candidates: tuple[Candidate, ...]
    output_tokens: int
    """Of all candidates together."""
    first_token_seconds: float | None
    """Null unless the answer was streamed."""
    finish_reason: Literal["stop", "length"]
    """`length` if the reply ran into the token limit."""


@dataclass
class Responder:
    """Use its coroutines from one event loop, or else its other methods from any threads."""

    prompter: Prompter
    params: GenerationParams
    engine: Engine
    reward: Reward | None
    timeout_seconds: float

    async def answer(
        self,
        prompt: Prompt,
        params: GenerationParams | None = None,
        *,
        seed: int | None = None,
        on_text: OnText | None = None,
        time_first_token: bool = False,
    ) -> Reply:
        """`on_text` is told the reply as it grows, and last the whole. With best-of, only that."""
        request = self._request(prompt.model_input, params or self.params)
        request = replace(request, seed=seed, time_first_token=time_first_token)
        live = on_text if request.params.choices == 1 else None
        completion = await self.engine.generate(request, self.timeout_seconds, _trimmed(live))
        completion = await self._look_past_line_breaks(prompt, request, completion, live)
        texts = [text.strip() for text in completion.texts]
        sound = [text for text in texts if not defect_in(text)] if len(texts) > 1 else texts
        rewards = {}
        if self.reward and len(sound) > 1:
            scores = await self.reward.score(prompt.conversation, sound)
            rewards = dict(zip(sound, scores, strict=True))
        best = max(sound or texts, key=lambda text: rewards.get(text, 0))
        if on_text:
            await on_text(best)
        return Reply(
            model_input=prompt.model_input,
            model_output=best,
            input_tokens=prompt.input_tokens,
            truncated=prompt.truncated,
            candidates=tuple(Candidate(text=text, reward=rewards.get(text)) for text in texts),
            output_tokens=completion.output_tokens,
            first_token_seconds=completion.first_token_seconds,
            finish_reason="length" if texts.index(best) in completion.cut_off else "stop",
        )

    async def aclose(self) -> None:
        await self.engine.aclose()
        if self.reward:
            await self.reward.aclose()

    def reply(self, conversation: Conversation) -> Reply:
        return self.reply_to(self.prompter.build(conversation))

    def reply_to(self, prompt: Prompt, *, time_first_token: bool = False) -> Reply:
        return blocking(self.answer(prompt, time_first_token=time_first_token))

    def complete(self, text: str, params: GenerationParams) -> Completion:
        """The model's continuations of `text`, with no formatter and no reward."""
        return self.engine.complete(self._request(text, params), self.timeout_seconds)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        blocking(self.aclose())

    def _request(self, text: str, params: GenerationParams) -> Request:
        vocabulary = self.prompter.vocabulary
        return Request(text, params, vocabulary.bos, vocabulary.special_tokens)

    async def _look_past_line_breaks(
        self, prompt: Prompt, request: Request, first: Completion, on_text: OnText | None
    ) -> Completion:
        """Sample again the candidates that a line break ended before they had said anything.

        A server cannot be told to stop at any line break but a leading one, and without that stop
        every model would write `max_output_tokens`.
        """
        words, texts = request.params.stopping_words, list(first.texts)
        unbegun = [n for n, text in enumerate(texts) if not text.strip() and n not in first.silent]
        if not unbegun or not any(map(str.isspace, words)):
            return first
        # The line break may have ended the bot's turn, and then the user's comes next.
        others = (*filter(str.strip, words), f"{prompt.conversation.user_name}:")
        changes = {"stopping_words": others, "best_of": len(unbegun)}
        again = replace(request, params=request.params.model_copy(update=changes))
        second = await self.engine.generate(again, self.timeout_seconds, _trimmed(on_text, words))
        cut_off = set(first.cut_off).difference(unbegun)
        for number, (index, text) in enumerate(zip(unbegun, second.texts, strict=True)):
            texts[index] = before_first(words, text.lstrip())
            if number in second.cut_off and texts[index] == text.lstrip():
                cut_off.add(index)
        tokens = first.output_tokens + second.output_tokens
        return replace(first, texts=tuple(texts), output_tokens=tokens, cut_off=frozenset(cut_off))


def _trimmed(on_text: OnText | None, words: tuple[str, ...] = ()) -> OnText | None:
    """Passes on only what is sure to be in the reply, which has no white space at either end."""
    return on_text and (lambda text: on_text(settled(words, text.lstrip()).rstrip()))


def open_responder(plan: Plan, settings: ClusterSettings, engine: Engine) -> Responder:
    """Cheap after the first call for a model. Closing it closes `engine`."""
    submission, policy = plan.submission, settings.policy
    params = submission.generation_params
    prompter = Prompter(submission, stored_vocabulary(plan, settings))
    reward = None
    if params.choices > 1:
        reward = open_reward(submission.reward_model, policy.reward, settings.hub)
    return Responder(prompter, params, engine, reward, policy.stress.request_timeout_seconds)


def stored_vocabulary(plan: Plan, settings: ClusterSettings) -> Vocabulary:
    return _stored_vocabulary(plan.weights, settings.store, plan.owner.installation)


@lru_cache(maxsize=16)
def _stored_vocabulary(weights: WeightSet, store: StoreSettings, installation: str) -> Vocabulary:
    return read_vocabulary(weights, StoredSet(store, installation, weights.digest).read)
