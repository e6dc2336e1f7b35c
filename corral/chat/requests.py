"""Requests for a reply, as OpenAI's clients send them, with the extensions of vLLM's that are safe.

Only what is listed here ever reaches an engine. So no caller can name a URL or a file, replace the
template, or send a number that a worker cannot hold.
"""

from abc import ABC, abstractmethod
from itertools import chain
from typing import Annotated, Any, ClassVar, Literal, NotRequired, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError, with_config
from typing_extensions import TypedDict

from corral.basics.errors import BadRequestError, UnsupportedError
from corral.basics.json_bytes import Json, parse_json
from corral.chat.messages import ChatMessage, tidy_messages
from corral.engines.engine import CHAT_PATH, COMPLETIONS_PATH
from corral.spec.settings.replies import MAX_STOPPING_WORDS, StoppingWord

MAX_MESSAGES = 2000
MAX_CHOICES = 128
MAX_DEPTH = 64
MAX_KEYS = 1024
TOOL_FIELDS = {"tools", "tool_choice", "parallel_tool_calls"}

TokenId = Annotated[int, Field(ge=0, lt=2**31)]
Count = Annotated[int, Field(ge=0), AfterValidator(lambda count: min(count, 2**31 - 1))]
TokenIds = Annotated[list[TokenId], Field(min_length=1, fail_fast=True)]

# Clients send these unasked. Null asks for nothing, and so does any empty value of a field that
# Corral does not know.
_ASKS_FOR_NOTHING: dict[str, tuple[object, ...]] = {
    **dict.fromkeys(("n", "best_of", "length_penalty", "typical_p", "tfs"), (1,)),
    **dict.fromkeys(("max_tokens", "max_completion_tokens", "seed"), (-1,)),
    **dict.fromkeys(("stream", "echo", "ignore_eos", "continue_final_message"), (False,)),
    **dict.fromkeys(("include_stop_str_in_output", "min_tokens", "top_logprobs"), (0,)),
    **dict.fromkeys(("skip_special_tokens", "spaces_between_special_tokens"), (True,)),
    **dict.fromkeys(("parallel_tool_calls", "include_reasoning", "add_generation_prompt"), (True,)),
    **dict.fromkeys(("tools", "stop_token_ids", "bad_words", "documents"), ([],)),
    **dict.fromkeys(("logit_bias", "chat_template_kwargs", "structured_outputs"), ({},)),
    "function_call": ("none", "auto"),
    "modalities": (["text"],),
    "response_format": ({"type": "text"}, {}),
    "suffix": ("",),
    "verbosity": ("medium",),
}
_ASKS_EVEN_WHEN_EMPTY = {
    *("thinking_token_budget", "prompt_logprobs", "spaces_between_special_tokens"),
    *("enable_thinking", "thinking", "think", "do_sample", "allowed_token_ids"),
}
# Notes and hints, which change no reply at OpenAI either.
_WITHOUT_EFFECT = {
    *("metadata", "service_tier", "prediction", "prompt_cache_key", "prompt_cache_retention")
}
_CORRALS_OWN = {"model", "user", "safety_identifier", "bot_name", "user_name"}


class StreamOptions(TypedDict):
    include_usage: NotRequired[bool | None]
    continuous_usage_stats: NotRequired[bool | None]


@with_config(extra="forbid")
class StructuredOutputs(TypedDict, total=False):
    json: Json | Annotated[str, AfterValidator(lambda text: parse_json(text.encode()))]
    regex: str
    choice: Annotated[list[str], Field(fail_fast=True)]
    grammar: str


class Function(TypedDict):
    name: str
    description: NotRequired[str | None]
    parameters: NotRequired[Json | None]
    strict: NotRequired[bool | None]


class Tool(TypedDict):
    type: Literal["function"]
    function: Function


class ResponseFormat(TypedDict):
    type: Literal["json_object", "json_schema"]
    json_schema: NotRequired[Json]


class ApiRequest(BaseModel, ABC):
    """What both routes take."""

    model_config = ConfigDict(allow_inf_nan=False, use_attribute_docstrings=True)
    path: ClassVar[str]
    _neutral: ClassVar[dict[str, tuple[object, ...]]]

    model: str = Field(max_length=200)
    """A route, or the id of a deployed submission."""
    stream: bool = False
    stream_options: StreamOptions | None = None
    temperature: float | None = Field(None, ge=0, le=2)
    top_p: float | None = Field(None, gt=0, le=1)
    top_k: int | None = Field(None, ge=-1, lt=2**31)
    min_p: float | None = Field(None, ge=0, le=1)
    presence_penalty: float | None = Field(None, ge=-2, le=2)
    frequency_penalty: float | None = Field(None, ge=-2, le=2)
    repetition_penalty: float | None = Field(None, ge=0.01, le=100)
    logit_bias: dict[TokenId, Annotated[float, Field(ge=-100, le=100)]] | None = Field(
        None, max_length=MAX_KEYS
    )
    seed: int | None = Field(None, ge=-(2**63), lt=2**63)
    n: int = Field(1, ge=1, le=MAX_CHOICES)
    max_tokens: Count | None = None
    """Without it, only the context and any limit of the submission's end the reply."""
    min_tokens: Count = 0
    ignore_eos: bool = False
    stop: list[StoppingWord] | None = Field(None, max_length=MAX_STOPPING_WORDS)
    """One or several, added to the submission's stopping words."""
    stop_token_ids: list[TokenId] | None = Field(None, max_length=64)
    bad_words: list[StoppingWord] | None = Field(None, max_length=128)
    include_stop_str_in_output: bool = False
    skip_special_tokens: bool = True
    response_format: ResponseFormat | None = None
    structured_outputs: StructuredOutputs | None = None
    user: str = Field("", max_length=1000)
    """Keeps a user on one side of a canary."""
    safety_identifier: str = Field("", max_length=1000)
    """OpenAI's newer name for `user`."""

    @classmethod
    def parse(cls, document: object) -> Self:
        """Raises BadRequestError for the first problem, so that a refusal is always cheap."""
        if not isinstance(document, dict):
            raise BadRequestError("The body must be a JSON object.", "See /openapi.json.")
        try:
            request = cls.model_validate(cls._asked_for(document))
        except ValidationError as error:
            problem = error.errors(include_url=False, include_input=False)[0]
            raise BadRequestError.in_field(_param_at(problem["loc"]), problem["msg"]) from error
        for name in ("tools", "response_format", "structured_outputs", "chat_template_kwargs"):
            if name in request.model_fields_set:
                _require_self_contained(name, getattr(request, name))
        request._settle()
        return request

    @property
    def fields(self) -> Json:
        """What it asks of a model."""
        return {name: self.__dict__[name] for name in self.model_fields_set - _CORRALS_OWN}

    @property
    def speaker(self) -> str:
        """Whatever tells one user from another."""
        return self.user or self.safety_identifier or self._opening()

    @abstractmethod
    def _opening(self) -> str:
        """It stands for a user who is not named, since each turn of a conversation repeats it."""

    def _settle(self) -> None:
        """Check what depends on several fields, and leave one way to say each thing."""
        if not self.stream:
            self.model_fields_set.discard("stream_options")

    @classmethod
    def _asked_for(cls, document: Json) -> Json:
        known, asked = cls.__pydantic_fields__, {}
        for name, value in chain([("body", document)], document.items()):
            if isinstance(value, dict) and len(value) > MAX_KEYS:  # Each could be a problem.
                raise BadRequestError.in_field(name[:100], f"may have at most {MAX_KEYS:,} keys")
        for name, value in document.items():
            if value is None or name in _WITHOUT_EFFECT or value in cls._neutral.get(name, ()):
                continue
            if name == "logprobs" and value is False:  # For a completion, 0 asks for something.
                continue
            if name == "stop":
                words = value if isinstance(value, list) else [value]
                is_short = len(words) <= MAX_STOPPING_WORDS
                if not (value := [word for word in words if word != ""] if is_short else words):
                    continue
            if name in known:
                asked[name] = value
            elif value or name in _ASKS_EVEN_WHEN_EMPTY:
                problem = f"Corral passes this to no engine on {cls.path}"
                raise UnsupportedError.in_field(name[:100], problem, "Leave it out.")
        return asked


class ChatRequest(ApiRequest):
    path = CHAT_PATH
    _neutral = _ASKS_FOR_NOTHING | {"prompt": ("",)}

    messages: list[ChatMessage] = Field(min_length=1, max_length=MAX_MESSAGES, fail_fast=True)
    max_completion_tokens: Count | None = None
    logprobs: bool = False
    top_logprobs: int = Field(0, ge=0, le=20)
    tools: list[Tool] | None = Field(None, max_length=512, fail_fast=True)
    tool_choice: Literal["none", "auto", "required"] | Tool | None = None
    parallel_tool_calls: bool = True
    reasoning_effort: Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"] | None = (
        None
    )
    include_reasoning: bool = True
    chat_template_kwargs: Json | None = Field(None, max_length=32)
    """Variables that the model's template reads, such as `enable_thinking`."""
    continue_final_message: bool = False
    add_generation_prompt: bool = True
    bot_name: str = Field("Bot", max_length=100)
    user_name: str = Field("User", max_length=100)
    prompt: str = ""
    """The scene, or example dialogue, that comes before the history."""

    def _opening(self) -> str:
        first = next((n for n, it in enumerate(self.messages) if it["role"] == "user"), 0)
        texts = (str(message["content"]) for message in self.messages[: first + 1])
        return "\n".join((self.user_name, *texts))

    def _settle(self) -> None:
        super()._settle()
        tidy_messages(self.messages)
        given = self.model_fields_set
        for name in {"max_tokens", "max_completion_tokens"} & given:
            if not (limit := getattr(self, name)):
                raise BadRequestError.in_field(name, "must be at least 1")
            self.max_tokens = min(limit, self.max_tokens or limit)
        given.discard("max_completion_tokens")
        if not self.tools:
            if self.tool_choice not in (None, "none", "auto"):
                raise BadRequestError.in_field("tool_choice", "needs `tools`")
            given -= TOOL_FIELDS
        if self.continue_final_message:
            if self.messages[-1]["role"] != "assistant":
                raise BadRequestError.in_field(
                    "continue_final_message", "needs a last message from the assistant"
                )
            given.discard("add_generation_prompt")


class CompletionRequest(ApiRequest):
    path = COMPLETIONS_PATH
    _neutral = _ASKS_FOR_NOTHING | {"add_special_tokens": (True,)}

    prompt: (
        str
        | TokenIds
        | Annotated[list[str], Field(min_length=1, max_length=MAX_CHOICES, fail_fast=True)]
        | Annotated[list[TokenIds], Field(min_length=1, max_length=MAX_CHOICES, fail_fast=True)]
    ) = Field(union_mode="left_to_right")
    """A text or its tokens, or several of either. No template or formatter is applied."""
    suffix: str = ""
    echo: bool = False
    logprobs: int | None = Field(None, ge=0, le=20)
    add_special_tokens: bool = True

    def _opening(self) -> str:
        return str(self.prompt)[:1000]

    def _settle(self) -> None:
        super()._settle()
        is_batch = isinstance(self.prompt, list) and not isinstance(self.prompt[0], int)
        prompts: Any = self.prompt if is_batch else [self.prompt]
        if not all(prompts):
            raise BadRequestError.in_field("prompt", "must not be empty")
        if len(prompts) * self.n > MAX_CHOICES:
            raise BadRequestError.in_field(
                "n", f"for all prompts together, it may be at most {MAX_CHOICES}"
            )
        if self.max_tokens == 0 and not self.echo:
            raise BadRequestError.in_field("max_tokens", "must be at least 1")


def _param_at(location: tuple[int | str, ...]) -> str:
    """Without the names that pydantic gives to the members of a union."""
    parts = [str(part)[:100] for part in location]
    return ".".join(it for it in parts if "[" not in it and it not in ("str", "Tool"))


def _require_self_contained(name: str, value: object) -> None:
    """An engine compiles a schema with code that recurses, and that may follow a reference."""
    level = [value]
    for _ in range(MAX_DEPTH):
        inner: list[object] = []
        for each in level:
            if isinstance(each, dict):
                if isinstance(target := each.get("$ref"), str) and not target.startswith("#"):
                    raise BadRequestError.in_field(
                        name, "a $ref may point only into its own schema, with #"
                    )
                inner += each.values()
            elif isinstance(each, list):
                inner += each
        if not (level := inner):
            return
    raise BadRequestError.in_field(name, f"nests more than {MAX_DEPTH} levels deep")
