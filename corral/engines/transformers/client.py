"""The client of `transformers serve`, which makes up for much that the server lacks."""

import json
import re
from dataclasses import dataclass, field
from itertools import product
from weakref import WeakValueDictionary

import orjson

from corral.basics.errors import BadRequestError, TransientError
from corral.basics.json_bytes import Json
from corral.engines.client import BaseClient
from corral.engines.documents import joined, message_of, usage_of
from corral.engines.engine import CHAT_PATH, COMPLETIONS_PATH, Framing, Model, OnDocuments
from corral.engines.json_requests import Connection
from corral.engines.silence import SilenceTimeout
from corral.engines.stopping import StopFilter
from corral.engines.transformers.support import UNSUPPORTED_PARAMS
from corral.spec.settings.replies import is_greedy

_HONOURED = {
    *("messages", "prompt", "tools", "chat_template_kwargs", "continue_final_message"),
    *("temperature", "top_p", "top_k", "min_p", "repetition_penalty", "logit_bias", "seed", "n"),
    *("max_tokens", "min_tokens", "ignore_eos", "stop", "stop_token_ids"),
    *("stream", "stream_options", "reasoning_effort", "include_reasoning"),
}
_HONOURED_ONLY_AS = {**dict.fromkeys(UNSUPPORTED_PARAMS, 0), "tool_choice": "auto"}
_TEMPLATE_TOKENS = 1024  # More than any template adds of its own.


@dataclass
class _Work:
    """How many times a server has been heard to generate, for any request of this process."""

    count: int = 0


_work_by_url: WeakValueDictionary[str, _Work] = WeakValueDictionary()


class TransformersClient(BaseClient):
    """The server ignores `n`, so each choice is a request. They are all streamed, because only
    then does it stop working for a client that has left."""

    name = "transformers serve"
    takes_parsers = False
    _too_long = re.compile("^Input length of input_ids")

    def __init__(self, connection: Connection, model: str) -> None:
        super().__init__(connection, model)
        self._work = _work_by_url.setdefault(connection.url, _Work())

    def ignores(self, fields: Json) -> str | None:
        if not all(isinstance(each, str) for each in _prompts_in(fields)):
            return "prompt"  # As token ids.
        for name, value in fields.items():
            if name not in _HONOURED and (name, value) not in _HONOURED_ONLY_AS.items():
                return name
        return None

    async def relay(
        self,
        path: str,
        fields: Json,
        model: Model,
        timeout_seconds: float,
        on_documents: OnDocuments,
    ) -> None:
        chunks: list[Json] = []

        async def keep(more: list[Json]) -> None:
            chunks.extend(more)

        deliver = on_documents if fields.get("stream") else keep
        singles = [{**fields, "prompt": each} for each in _prompts_in(fields)] or [fields]
        prompt_tokens = completion_tokens = 0
        for index, (single, choice) in enumerate(product(singles, range(fields.get("n", 1)))):
            stop_filter = StopFilter(tuple(fields["stop"])) if fields.get("stop") else None
            stream = _Stream(index, path == CHAT_PATH, stop_filter, model.context_tokens, deliver)
            route, body = await _request_for(path, single, choice, model)
            try:
                await self._post(route, body, self._timeout(body, timeout_seconds), stream.adapt)
            except TransientError as error:
                await _refuse_if_at_fault(single, model, error)
                raise
            prompt_tokens += 0 if choice else stream.usage["prompt_tokens"]
            completion_tokens += stream.usage["completion_tokens"]
        await deliver([{"choices": [], "usage": usage_of(prompt_tokens, completion_tokens)}])
        if chunks:
            await on_documents([joined(chunks, is_chat=path == CHAT_PATH)])

    async def tokens_generated(self, timeout_seconds: float) -> None:
        """The server keeps no count."""

    async def _work_seen(self, timeout_seconds: float) -> float:
        return self._work.count

    async def _post(
        self, path: str, body: Json, timeout: SilenceTimeout, on_documents: OnDocuments
    ) -> None:
        async def note_work(documents: list[Json]) -> None:
            # A chat's role is sent before any work, even by a server that hangs.
            if any("role" not in message_of(it) for each in documents for it in each["choices"]):
                self._work.count += 1
            await on_documents(documents)

        await super()._post(path, body, timeout, note_work)

    def _requests_to_continue(self, fields: Json, framing: Framing) -> list[tuple[str, Json]]:
        path, prompt = _verbatim(fields["prompt"], framing)
        return [(path, prompt | _generation(fields, each)) for each in range(fields.get("n", 1))]

    def _timeout(self, body: Json, seconds: float) -> SilenceTimeout:
        """It answers one request at a time, and is not silent while it answers another."""
        return SilenceTimeout(seconds, self._work_seen)

    def _hides_stop(self, choice: Json) -> bool:
        return False

    def _blames_request(self, error: Json) -> bool:
        return "Stop string preprocessing" in error["message"]  # Its words cannot be matched.


@dataclass
class _Stream:
    """Turns the server's chunks for one choice into those that vLLM would send."""

    index: int
    is_chat: bool
    stop_filter: StopFilter | None
    context_tokens: int
    deliver: OnDocuments
    usage: Json = field(default_factory=lambda: usage_of(0, 0))
    has_begun: bool = False

    async def adapt(self, chunks: list[Json]) -> None:
        for chunk in chunks:
            if usage := chunk.pop("usage", None):
                self.usage |= usage
            for choice in chunk["choices"]:
                self._adapt(choice)
        await self.deliver([chunk for chunk in chunks if chunk["choices"]])

    def _adapt(self, choice: Json) -> None:
        if self.is_chat and "delta" not in choice:
            choice["delta"] = {"content": choice.pop("text")}
        said, key = (choice["delta"], "content") if self.is_chat else (choice, "text")
        if self.is_chat and not self.has_begun:
            said["role"] = "assistant"
        self.has_begun = True
        choice["index"] = self.index
        if "reasoning_content" in said:
            said["reasoning"] = said.pop("reasoning_content")
        ending = choice.setdefault("finish_reason", None)
        if ending == "stop" and self.usage["total_tokens"] >= self.context_tokens:
            choice["finish_reason"] = "length"
        if self.stop_filter:  # The server leaves a stopping word in its text.
            said[key] = self.stop_filter.feed(said.get(key) or "", is_last=bool(ending))
            if ending and self.stop_filter.has_stopped:
                choice["finish_reason"] = "stop"


def _prompts_in(fields: Json) -> list[object]:
    prompts = fields.get("prompt", [])
    return prompts if isinstance(prompts, list) else [prompts]


async def _request_for(path: str, fields: Json, choice: int, model: Model) -> tuple[str, Json]:
    """The route and the body for one choice of one prompt."""
    names = "prompt", "messages", "tools", "chat_template_kwargs"
    asked = {name: fields[name] for name in names if name in fields}
    is_continued = fields.get("continue_final_message")
    if is_continued or not _surely_fits(fields, asked, model):
        prompt, tokens = await model.write_prompt(fields)
        fields = fields | {"max_tokens": model.room_after(tokens, fields.get("max_tokens"))}
        if is_continued:  # The server's chat route always opens a new turn.
            path, asked = _verbatim(prompt, model.framing)
    return path, asked | _generation(fields, choice, model.context_tokens)


async def _refuse_if_at_fault(fields: Json, model: Model, error: TransientError) -> None:
    """The server also answers 500 to a prompt that it cannot make."""
    if error.answer and error.answer.status == 500:
        await model.write_prompt(fields)
        if any(type(each["content"]) is list for each in fields.get("messages", ())):
            problem = "the model server could not read an image"
            raise BadRequestError.in_field("messages", problem) from error


def _verbatim(prompt: str, framing: Framing) -> tuple[str, Json]:
    """The route and the fields that give the model a prompt with its prefix once, and no suffix.

    The completions route always frames a prompt, and the chat route never does.
    """
    if framing.suits(prompt):
        return COMPLETIONS_PATH, {"prompt": prompt}
    if prompt.startswith(framing.prefix) and not framing.has_suffix:
        return COMPLETIONS_PATH, {"prompt": prompt.removeprefix(framing.prefix)}
    variables = {"chat_template": "{{ verbatim }}", "verbatim": prompt}
    messages = [{"role": "user", "content": ""}]
    return CHAT_PATH, {"messages": messages, "chat_template_kwargs": variables}


def _surely_fits(fields: Json, asked: Json, model: Model) -> bool:
    """Whether the context will hold without a count: no token is shorter than a byte.

    The server minds the context only while no `max_new_tokens` is in force.
    """
    is_limited = model.ships_output_limit or fields.get("ignore_eos")
    if "max_tokens" not in fields and is_limited:
        return False
    most_tokens = len(orjson.dumps(asked)) + _TEMPLATE_TOKENS + fields.get("max_tokens", 0)
    return bool(most_tokens < model.context_tokens)


def _generation(fields: Json, choice: int, context_tokens: int | None = None) -> Json:
    """The fields that say how to generate. What they leave out is the model's own."""
    config: Json = {"num_beams": 1, "do_sample": _samples(fields)}
    if config["do_sample"]:
        floats = (name for name in ("temperature", "top_p", "min_p") if name in fields)
        config |= {name: float(fields[name]) for name in floats}
        config |= {"top_k": max(0, fields["top_k"])} if "top_k" in fields else {}
    if "repetition_penalty" in fields:
        config["repetition_penalty"] = float(fields["repetition_penalty"])
    if fields.get("stop_token_ids"):
        config["eos_token_id"] = fields["stop_token_ids"]
    if fewest := fields.get("max_tokens" if fields.get("ignore_eos") else "min_tokens"):
        config["min_new_tokens"] = fewest
    if biases := fields.get("logit_bias"):
        config["sequence_bias"] = [[[int(token)], float(bias)] for token, bias in biases.items()]
    if "max_tokens" not in fields:
        config["max_length"] = context_tokens
    body = {
        "stream": True,
        "generation_config": json.dumps(config),
        "max_tokens": fields.get("max_tokens"),
        "stop": fields.get("stop") or None,
    }
    if "seed" in fields:  # With one seed for all, the choices would be the same.
        body["seed"] = fields["seed"] + choice
    return body


def _samples(fields: Json) -> bool:
    """Like the server, it is greedy for a model that ships no sampling, unless asked for some."""
    if "temperature" in fields:
        return not is_greedy(fields["temperature"])
    is_narrowed = fields.get("top_p", 1) < 1 or fields.get("top_k", 0) > 0 or fields.get("min_p")
    return bool(is_narrowed or fields.get("n", 1) > 1)
