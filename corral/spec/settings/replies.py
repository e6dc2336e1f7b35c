"""The part of a submission, and of policy, that shapes a reply."""

import string
from typing import Annotated, Any

from pydantic import Field, SecretStr, ValidationInfo, field_validator, model_validator

from corral.basics.values import Value
from corral.spec.address import anchored

PLACEHOLDERS = {
    "memory_template": ("bot_name", "memory"),
    "prompt_template": ("prompt",),
    "bot_template": ("bot_name", "message"),
    "user_template": ("user_name", "message"),
    "response_template": ("bot_name",),
}
SAMPLING = (
    *("temperature", "top_p", "min_p", "top_k"),
    *("presence_penalty", "frequency_penalty", "repetition_penalty"),
)
RERANKER = "cross-encoder/ms-marco-MiniLM-L6-v2"
MAX_STOPPING_WORDS = 64
FEWEST_INPUT_TOKENS = 256
_USUAL_INPUT_TOKENS = 1024
_USUAL_OUTPUT_TOKENS = 64
_GREEDY_BELOW = 1e-5  # vLLM's own threshold.

Template = Annotated[str, Field(max_length=10_000)]
StoppingWord = Annotated[str, Field(min_length=1, max_length=100)]
ServiceUrl = Annotated[
    str, Field(pattern=r"^(https?://([\w.-]+|\[[\w:]+\])(:\d{1,5})?(/[^\s?#]*)?)?$")
]


class GenerationParams(Value):
    """What is left unset is the model's own. A request may replace the sampling."""

    temperature: float | None = Field(None, ge=0)
    """0 or more; on vLLM, up to 2. Higher is more varied; 0 always takes the likeliest token."""
    top_p: float | None = Field(None, gt=0, le=1)
    """Above 0, up to 1. Sample from the likeliest tokens that add up to this probability."""
    min_p: float | None = Field(None, ge=0, le=1)
    """0 to 1. Leave out tokens less likely than this share of the likeliest one."""
    top_k: int | None = Field(None, ge=0, lt=2**31)
    """Sample from only this many of the likeliest tokens. 0 means all."""
    presence_penalty: float | None = Field(None, ge=-2, le=2)
    """-2 to 2. Discourages tokens that the reply already has. Needs vLLM."""
    frequency_penalty: float | None = Field(None, ge=-2, le=2)
    """-2 to 2. Discourages a token more each time that it is used. Needs vLLM."""
    repetition_penalty: float | None = Field(None, ge=0.01, le=100)
    """Above 1, it discourages tokens that the prompt or the reply already has."""
    stopping_words: tuple[StoppingWord, ...] | None = Field(None, max_length=MAX_STOPPING_WORDS)
    """A reply ends just before the first of these. Unset, the model ends its own turn, or a line
    break does if the prompt is lines of dialogue."""
    max_input_tokens: int | None = Field(None, ge=FEWEST_INPUT_TOKENS, lt=2**31)
    """256 or more. A longer conversation is truncated. Unset, none is; but with a formatter, a
    best-of or no chat template, it means 1024."""
    best_of: int = Field(1, ge=1, le=64)
    """1 to 64. Sample this many replies, and return the one that the reward model likes best."""
    max_output_tokens: int | None = Field(None, ge=1, lt=2**31)
    """The longest reply. Unset, only the context and the request limit it."""

    @field_validator("stopping_words")
    @classmethod
    def _drop_duplicates(cls, words: tuple[str, ...] | None) -> tuple[str, ...] | None:
        return words and tuple(dict.fromkeys(words))

    @property
    def sampling(self) -> dict[str, float]:
        """The sampling settings that it makes."""
        return self.model_dump(include=set(SAMPLING), exclude_none=True)

    @property
    def choices(self) -> int:
        """How many replies to sample. Greedy ones would all be the same."""
        return 1 if is_greedy(self.temperature) else self.best_of

    @property
    def usual_output_tokens(self) -> int:
        """The length of reply that checks ask for, and that hardware is sized for."""
        return self.max_output_tokens or _USUAL_OUTPUT_TOKENS

    def usual_input_tokens(self, context_tokens: int | None) -> int:
        """The longest prompt of a check or of a formatted reply, in a context of this length."""
        room = context_tokens - self.usual_output_tokens if context_tokens else _USUAL_INPUT_TOKENS
        return self.max_input_tokens or max(FEWEST_INPUT_TOKENS, min(_USUAL_INPUT_TOKENS, room))


def is_greedy(temperature: float | None) -> bool:
    return temperature is not None and temperature < _GREEDY_BELOW


class Formatter(Value):
    """The prompt is memory, prompt, the turns in order and the response cue, joined as they are."""

    memory_template: Template
    """May use {bot_name} and {memory}."""
    prompt_template: Template
    """May use {prompt}."""
    bot_template: Template
    """May use {bot_name} and {message}."""
    user_template: Template
    """May use {user_name} and {message}."""
    response_template: Template
    """The cue for the reply. May use {bot_name}."""
    truncate_by_message: bool = False
    """Drop old messages whole, rather than keep the end of the oldest that partly fits."""

    @field_validator(*PLACEHOLDERS)
    @classmethod
    def _allow_only_own_placeholders(cls, template: str, info: ValidationInfo) -> str:
        allowed = [f"{{{name}}}" for name in PLACEHOLDERS[str(info.field_name)]]
        escapes = "write {{ and }} for literal braces"
        try:
            fields = [
                f"{{{name}{f'!{conversion}' if conversion else ''}{f':{spec}' if spec else ''}}}"
                for _, name, spec, conversion in string.Formatter().parse(template)
                if name is not None
            ]
        except ValueError as error:
            raise ValueError(f"has an unmatched brace; {escapes}") from error
        if foreign := [field for field in fields if field not in allowed]:
            raise ValueError(
                f"may use only {' and '.join(allowed)}, not {', '.join(foreign)}; {escapes}"
            )
        return template


class RewardPolicy(Value):
    """What picks the best of `best_of` replies."""

    default: str = ""
    """What `reward_model: default` means: a folder or s3:// URL from `train-reward`, a Hub model,
    or with `url` that server's model. Empty means Corral's own, and with `url` ms-marco's."""
    allowed: tuple[str, ...] = ()
    """Other Hub models and folders that any submission may name. `owner/*` allows all of those."""
    url: ServiceUrl = ""
    """A server such as vLLM, with `/classify` for a model that has a chat template, or else
    `/v1/rerank`. Empty means: run the model in process."""
    api_key: SecretStr = SecretStr("")
    """Empty means CORRAL_REWARD_API_KEY."""
    timeout_seconds: float = Field(30, gt=0)

    @model_validator(mode="before")
    @classmethod
    def _anchor_a_folder(cls, fields: Any) -> Any:
        if isinstance(fields, dict) and isinstance(fields.get("default"), str):
            return (
                fields if fields.get("url") else fields | {"default": anchored(fields["default"])}
            )
        return fields
