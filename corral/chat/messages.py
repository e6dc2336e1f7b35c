"""A chat's messages, as OpenAI's clients send them."""

import re
from contextlib import suppress
from typing import Annotated, Any, Literal, NotRequired

from pydantic import Field
from typing_extensions import TypedDict

from corral.basics.errors import BadRequestError, UnsupportedError
from corral.basics.json_bytes import Json, parse_json

_DATA_URL = re.compile(r"data:image/[\w.+-]+;base64,")


class FunctionCall(TypedDict):
    name: str
    arguments: str


class ToolCall(TypedDict):
    id: str
    type: NotRequired[Literal["function"]]
    function: FunctionCall


class ChatMessage(TypedDict):
    """Other keys are ignored, since clients send a reply back with all that it came with."""

    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: NotRequired[Any]
    """A text, or a list of `text` and `image_url` parts."""
    name: NotRequired[str | None]
    tool_calls: NotRequired[Annotated[list[ToolCall], Field(fail_fast=True)] | None]
    tool_call_id: NotRequired[str | None]
    function_call: NotRequired[None]
    reasoning: NotRequired[str | None]
    reasoning_content: NotRequired[str | None]


def tidy_messages(messages: list[ChatMessage]) -> None:
    """Leave each with no empty key, and with a `content` that is a text unless it has an image."""
    for number, message in enumerate(messages):
        is_usual = len(message) == 2 and type(message.get("content")) is str
        if not is_usual or message["role"] == "developer":
            messages[number] = _tidied(message, f"messages.{number}")


def _tidied(message: ChatMessage, place: str) -> Any:
    tidy: Json = {key: value for key, value in message.items() if value}
    if tidy["role"] == "developer":
        tidy["role"] = "system"
    content = tidy.setdefault("content", "")
    if isinstance(content, list):
        parts = [_part(part, f"{place}.content") for part in content]
        is_text = all("text" in part for part in parts)
        # A line break keeps texts apart, as in vLLM.
        tidy["content"] = "\n".join(part["text"] for part in parts) if is_text else parts
    elif not isinstance(content, str):
        raise BadRequestError.in_field(f"{place}.content", "must be a text or a list of parts")
    for call in tidy.get("tool_calls", ()):
        call["type"] = "function"
        call["function"]["arguments"] = _arguments(call["function"]["arguments"], place)
    return tidy


def _part(part: Any, place: str) -> Json:
    """Built anew, since vLLM guesses what else to load from any other key."""
    match part:
        case {"type": "text", "text": str(text)} | {"type": "refusal", "refusal": str(text)}:
            return {"type": "text", "text": text}
        case {"type": "image_url", "image_url": {"url": str(url)} | str(url)}:
            if not _DATA_URL.match(url):
                raise BadRequestError.in_field(
                    place, "an image must be a data:image/...;base64 URL; none is fetched"
                )
            return {"type": "image_url", "image_url": {"url": url}}
        case {"type": str(kind)} if kind not in ("text", "image_url"):
            problem = f"a part of type {kind[:40]} cannot be served"
            raise UnsupportedError.in_field(place, problem, "Send text and images only.")
    raise BadRequestError.in_field(place, "each part needs a `type`, and its `text` or `image_url`")


def _arguments(text: str, place: str) -> str:
    """Templates read them as a mapping."""
    text = text.strip() or "{}"
    with suppress(ValueError):
        if isinstance(parse_json(text.encode()), dict):
            return text
    raise BadRequestError.in_field(
        f"{place}.tool_calls", "the arguments must be a JSON object, as text"
    )
