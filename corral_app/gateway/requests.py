"""A chat completion request, as OpenAI's clients send it."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, Field, field_validator, model_validator

from corral.basics.documents import validate
from corral.basics.values import Value
from corral.chat.conversation import MAX_CHARACTERS, Conversation
from corral.spec.settings.replies import StoppingWord
from corral_app.gateway.backend import Question

# Clients send these unasked. With one of these values, or null, they ask for nothing.
_NEUTRAL: dict[str, tuple[object, ...]] = {
    "n": (1,),
    "tools": ([],),
    "functions": ([],),
    "tool_choice": ("none", "auto"),
    "function_call": ("none", "auto"),
    "response_format": ({"type": "text"},),
    "modalities": (["text"],),
    "presence_penalty": (0,),
    "frequency_penalty": (0,),
    "logit_bias": ({},),
    "logprobs": (False,),
    "top_logprobs": (0,),
    "store": (False,),
}
_WITHOUT_EFFECT = ("metadata", "service_tier", "parallel_tool_calls", "prompt_cache_key")


def _text_of(content: object) -> object:
    if not isinstance(content, list):
        return "" if content is None else content
    for part in content:
        kind = part.get("type") if isinstance(part, dict) else None
        if kind != "text" or not isinstance(part.get("text"), str):
            raise ValueError(f"may hold only text, and has a part of type {str(kind)[:40]}")
    return "".join(part["text"] for part in content)


class ChatMessage(BaseModel):
    """Other keys are ignored, since clients send a reply back with all that it came with."""

    role: Literal["system", "developer", "user", "assistant"]
    content: Annotated[str, Field(max_length=MAX_CHARACTERS), BeforeValidator(_text_of)] = ""
    tool_calls: tuple[()] | None = None
    function_call: None = None


class StreamOptions(BaseModel):
    include_usage: bool | None = None


class ChatRequest(Value):
    model: str = Field(max_length=200)
    """A route, or the id of a deployed submission."""
    messages: tuple[ChatMessage, ...] = Field(min_length=1, max_length=2000)
    """The system messages are the memory."""
    stream: bool = False
    stream_options: StreamOptions = StreamOptions()
    temperature: float | None = Field(None, ge=0, le=2)
    top_p: float | None = Field(None, gt=0, le=1)
    stop: tuple[StoppingWord, ...] = Field((), max_length=16)
    """Added to the submission's stopping words."""
    seed: int | None = Field(None, ge=-(2**63), lt=2**63)
    max_tokens: int | None = Field(None, ge=1)
    """It can only lower the submission's limit."""
    max_completion_tokens: int | None = Field(None, ge=1)
    user: str = Field("", max_length=1000)
    """Keeps a user on one side of a canary."""
    safety_identifier: str = Field("", max_length=1000)
    """OpenAI's newer name for `user`."""
    bot_name: str = Field("Bot", max_length=100)
    user_name: str = Field("User", max_length=100)
    prompt: str = Field("", max_length=MAX_CHARACTERS)
    """The scene, or example dialogue, that comes before the history."""

    @model_validator(mode="before")
    @classmethod
    def _drop_what_asks_for_nothing(cls, fields: Any) -> Any:
        if not isinstance(fields, dict):
            raise ValueError("must be a JSON object, sent as application/json")
        return {
            name: value
            for name, value in fields.items()
            if value not in (None, *_NEUTRAL.get(name, ())) and name not in _WITHOUT_EFFECT
        }

    @field_validator("stop", mode="before")
    @classmethod
    def _one_or_many(cls, stop: object) -> object:
        return [stop] if isinstance(stop, str) else stop

    def question(self) -> Question:
        conversation = self._conversation()
        limits = filter(None, (self.max_tokens, self.max_completion_tokens))
        return Question(
            conversation,
            user=self.user or self.safety_identifier or _opening_of(conversation),
            sampling=self.model_dump(include={"temperature", "top_p"}, exclude_none=True),
            stop=self.stop,
            max_tokens=min(limits, default=None),
            seed=self.seed,
        )

    def _conversation(self) -> Conversation:
        # A sender who has the user's name is taken for the user.
        senders = {"user": "user", "assistant": "" if self.user_name.strip() else "bot"}
        fields = {
            "memory": "\n\n".join(it.content for it in self.messages if it.role not in senders),
            "chat_history": [
                {"sender": senders[it.role], "message": it.content}
                for it in self.messages
                if it.role in senders
            ],
            **self.model_dump(include={"bot_name", "user_name", "prompt"}),
        }
        return validate(Conversation, fields, "The request")


def _opening_of(conversation: Conversation) -> str:
    """It stands for a user who is not named, since each turn of a conversation repeats it."""
    first = next((turn.message for turn in conversation.chat_history if turn.is_user), "")
    return "\n".join((conversation.user_name, conversation.memory, first))
