"""One submission's model, as its server has it: its tokenizer, its context and its defaults."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import accumulate
from typing import TypeVar

from corral.basics.errors import BadRequestError, ContextLengthError, RefusedError
from corral.basics.json_bytes import Json, parse_json
from corral.chat.model_configs import GenerationConfig
from corral.chat.thoughts import CHANNEL_TAGS, OWN_TAGS
from corral.chat.vocabulary import Vocabulary
from corral.spec.plan import Capabilities, ChatSetup
from corral.spec.settings.replies import GenerationParams

Result = TypeVar("Result")
_STOPS = "stop", "stop_token_ids"
_GRAMMARS = "response_format", "structured_outputs", "tools"


@dataclass
class ServedModel:
    vocabulary: Vocabulary
    params: GenerationParams
    context_tokens: int
    shipped: GenerationConfig = field(default_factory=lambda: GenerationConfig({}))
    vocabulary_size: int = 0
    """0 if it is not known."""
    setup: ChatSetup = field(default_factory=ChatSetup)
    capabilities: Capabilities | None = None
    """None until it has been probed."""
    adapter: str = ""
    """Its digest, if it is a live adapter."""
    has_own_chat: bool = False
    """Whether its server's template and end tokens are not its own, but its base's."""

    def __post_init__(self) -> None:
        # Its own, so that a long conversation is counted at no other model's cost.
        self._threads = ThreadPoolExecutor(2, "prompts")
        self._sampling = self.shipped.sampling | self.params.sampling
        ids = (*self.shipped.end_token_ids, *self.vocabulary.end_token_ids)
        self._end_token_ids = list(dict.fromkeys(filter(self._has_token, ids)))
        self.framing = self.vocabulary.framing
        self.ships_output_limit = self.shipped.has_output_limit
        self.thought_tags = CHANNEL_TAGS if self.vocabulary.has_channels else OWN_TAGS

    def with_defaults(self, asked: Json, more_stops: tuple[str, ...] = ()) -> Json:
        """A request's fields over the submission's, and those over the model's own.

        The submission's limit and stopping words always hold.
        """
        fields = self._sampling | asked
        if limit := self.params.max_output_tokens:
            fields["max_tokens"] = min(limit, asked.get("max_tokens", limit))
        for name in ("logit_bias", "stop_token_ids"):
            if name in asked and not all(map(self._has_token, asked[name])):
                raise BadRequestError.in_field(name, f"the ids end at {self.vocabulary_size - 1}")
        ids = [*(() if asked.get("ignore_eos") else self._end_token_ids)]
        ids += asked.get("stop_token_ids", ())
        words = dict.fromkeys((*(self.params.stopping_words or ()), *more_stops))
        words |= dict.fromkeys(asked.get("stop", ()))
        # A server leaves special tokens out of its text, where no stopping word would match them.
        special = self.vocabulary.special_tokens
        fields["stop"] = [word for word in words if word not in special]
        fields["stop_token_ids"] = ids + [special[word] for word in words if word in special]
        # A grammar may end with the server's own end token, which must then still end the reply.
        if self.has_own_chat and ids and not any(name in asked for name in _GRAMMARS):
            fields["ignore_eos"] = True
        return {name: value for name, value in fields.items() if value or name not in _STOPS}

    def room_after(self, prompt_tokens: int, max_tokens: int | None) -> int:
        """The longest reply to a prompt of this length. Refuses one that fills the context."""
        if (room := self.context_tokens - prompt_tokens) < 1:
            raise ContextLengthError(
                f"This model's maximum context length is {self.context_tokens} tokens, and the "
                f"prompt has at least {prompt_tokens}.",
                "Shorten it.",
                "messages",
            )
        return min(room, max_tokens or room)

    async def write_prompt(self, fields: Json) -> tuple[str, int]:
        return await self.in_thread(self._write_prompt, fields)

    async def in_thread(self, work: Callable[..., Result], *arguments: object) -> Result:
        return await asyncio.get_running_loop().run_in_executor(self._threads, work, *arguments)

    def close(self) -> None:
        self._threads.shutdown(wait=False)

    def _has_token(self, token_id: int) -> bool:
        return not self.vocabulary_size or token_id < self.vocabulary_size

    def _write_prompt(self, fields: Json) -> tuple[str, int]:
        if "messages" not in fields:
            return fields["prompt"], self.vocabulary.count(fields["prompt"])
        if _is_far_too_long(fields["messages"], self.context_tokens):
            return "", self.context_tokens
        messages = list(map(_as_templates_read, fields["messages"]))
        is_continued = fields.get("continue_final_message", False)
        variables = {"tools": fields.get("tools"), **fields.get("chat_template_kwargs", {})}
        try:
            prompt = self.vocabulary.template.render(
                messages, add_generation_prompt=not is_continued, **variables
            )
        except RefusedError as error:
            problem = f"the model's chat template rejects them ({error.__cause__})"
            raise BadRequestError.in_field("messages", problem) from error
        if is_continued:
            prompt = _up_to_end_of(messages[-1]["content"], prompt)
        return prompt, self.vocabulary.count_bare(prompt)


def _is_far_too_long(messages: list[Json], context_tokens: int) -> bool:
    """Whether it has twice as many words as the context has tokens, which spares a slow count.

    Old thoughts are left out, since templates drop them.
    """
    texts = (each["content"] for each in messages if type(each["content"]) is str)
    totals = accumulate(len(text.rpartition("</think>")[2].split()) for text in texts)
    return any(words > 2 * context_tokens for words in totals)


def _as_templates_read(message: Json) -> Json:
    """A tool's arguments are a mapping. Images are left out, so their tokens are not counted."""
    if type(message["content"]) is list:
        message = message | {"content": "".join(it.get("text", "") for it in message["content"])}
    if calls := message.get("tool_calls"):
        message = message | {"tool_calls": list(map(_with_parsed_arguments, calls))}
    return message


def _with_parsed_arguments(call: Json) -> Json:
    arguments = parse_json(call["function"]["arguments"].encode())
    return call | {"function": call["function"] | {"arguments": arguments}}


def _up_to_end_of(message: str, prompt: str) -> str:
    """A template may have trimmed the message."""
    if not message.strip() or (start := prompt.rfind(message.strip())) < 0:
        problem = "the last message is empty, or the model's template changes it"
        raise BadRequestError.in_field("continue_final_message", problem)
    written = message.lstrip() if prompt.startswith(message.lstrip(), start) else message.strip()
    return prompt[:start] + written
