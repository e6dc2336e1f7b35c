"""What a model is asked to continue."""

from pathlib import Path
from typing import Self

from pydantic import Field, ValidationInfo, field_validator, model_validator

from corral.basics.documents import read_document, validate
from corral.basics.errors import RefusedError
from corral.basics.values import Value

MAX_CHARACTERS = 200_000
_QUERY_CHARACTERS = 600  # With a reply, it stays within a classifier's usual 512 tokens.


class Message(Value):
    sender: str = Field(max_length=100)
    """`user`, or the conversation's `user_name`, is the user. Anyone else is the bot."""
    message: str = Field(max_length=MAX_CHARACTERS)

    @property
    def is_user(self) -> bool:
        return self.sender.strip().lower() == "user"


class SystemMessage(Message):
    """An instruction that a request gave after its chat had begun."""


class Conversation(Value):
    memory: str = Field("", max_length=MAX_CHARACTERS)
    """Who the bot is."""
    prompt: str = Field("", max_length=MAX_CHARACTERS)
    """The scene, or example dialogue, that comes before the history."""
    bot_name: str = Field("Bot", max_length=100)
    user_name: str = Field("User", max_length=100)
    chat_history: tuple[Message, ...] = Field((), max_length=2000)
    """Oldest first."""

    @field_validator("chat_history")
    @classmethod
    def _recognise_the_user(
        cls, history: tuple[Message, ...], info: ValidationInfo
    ) -> tuple[Message, ...]:
        """A name that both have stays the bot's."""
        user, bot = (info.data.get(key, "").strip().casefold() for key in ("user_name", "bot_name"))
        return tuple(
            turn.replace(sender="user")
            if turn.sender.strip().casefold() == user != bot and type(turn) is Message
            else turn
            for turn in history
        )

    @model_validator(mode="after")
    def _limit_size(self) -> Self:
        texts = (self.memory, self.prompt, *(turn.message for turn in self.chat_history))
        if sum(map(len, texts)) > MAX_CHARACTERS:
            raise ValueError(f"a conversation may hold at most {MAX_CHARACTERS:,} characters")
        return self


def read_conversation(file: Path | None, message: str | None) -> Conversation:
    """A command's conversation: what the file holds, and then the user's message."""
    earlier = (
        validate(Conversation, read_document(file, is_prose=True), file) if file else Conversation()
    )
    if message is None:
        return earlier
    if not message.strip():
        raise RefusedError("The message is empty.", "Give the model something to answer.")
    history = (*earlier.chat_history, {"sender": "user", "message": message})
    return validate(Conversation, {**dict(earlier), "chat_history": history}, "The conversation")


def query_of(conversation: Conversation) -> str:
    """The last user turn. Pair models learn from one question, and more history drowns it."""
    said = [turn.message for turn in conversation.chat_history if turn.is_user and turn.message]
    return (said[-1] if said else conversation.prompt or conversation.bot_name)[-_QUERY_CHARACTERS:]
