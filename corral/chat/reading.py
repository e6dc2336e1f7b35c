"""Reading an engine's answer as it passes: for the meter, and to set thoughts apart."""

import time
from collections.abc import Callable

from corral.basics.json_bytes import Json
from corral.chat.replies import ReplySummary
from corral.chat.thoughts import ThoughtSplitter
from corral.engines.documents import message_of
from corral.engines.engine import OnDocuments


class AnswerReader:
    """It holds back a stream's first chunks until one says something, so that a model which fails
    at once can still be stood in for, or be answered with a status."""

    def __init__(
        self,
        on_documents: OnDocuments,
        fields: Json,
        new_splitter: Callable[[], ThoughtSplitter | None],
    ) -> None:
        self._on_documents = on_documents
        self._streams = fields.get("stream", False)
        self._shows_thoughts = fields.get("include_reasoning", True)
        self._new_splitter = new_splitter
        self._began_at = time.monotonic()
        self._choices: dict[int, _Choice] = {}
        self._usage: Json = {}
        self._held: list[Json] = []
        self._seconds_to_speak: float | None = None

    async def read(self, documents: list[Json]) -> None:
        choices = self._choices
        for document in documents:
            for part in document["choices"]:
                if (index := part["index"]) not in choices:
                    choices[index] = _Choice(self._new_splitter(), self._shows_thoughts)
                choices[index].read(part)
            if usage := document.get("usage"):
                self._usage = usage
        if self._seconds_to_speak is None:
            documents = self._held = self._held + documents
            if not any(choice.has_spoken for choice in choices.values()):
                return
            self._seconds_to_speak = time.monotonic() - self._began_at
        await self._on_documents(documents)

    @property
    def summary(self) -> ReplySummary:
        first = self._choices[min(self._choices)]
        return ReplySummary(
            "".join(first.texts),
            "".join(first.thoughts),
            first.finish_reason,
            self._usage.get("prompt_tokens", 0),
            self._usage.get("completion_tokens", 0),
            self._seconds_to_speak if self._streams else None,
            first.calls_tools,
        )


class _Choice:
    def __init__(self, splitter: ThoughtSplitter | None, shows_thoughts: bool) -> None:
        self._splitter = splitter
        self._shows_thoughts = shows_thoughts
        self.texts: list[str] = []
        self.thoughts: list[str] = []
        self.calls_tools = False
        self.finish_reason = ""

    @property
    def has_spoken(self) -> bool:
        return bool(self.texts or self.thoughts or self.calls_tools or self.finish_reason)

    def read(self, part: Json) -> None:
        message = message_of(part)
        self.finish_reason = part.get("finish_reason") or self.finish_reason
        if message.get("tool_calls"):
            self.calls_tools = True
        if thought := message.get("reasoning"):
            self.thoughts.append(thought)
            self._splitter = None  # The engine does it.
            if not self._shows_thoughts:
                del message["reasoning"]
        if self._splitter:
            self._split(self._splitter, message)
        if text := message.get("content") or part.get("text"):
            self.texts.append(text)

    def _split(self, splitter: ThoughtSplitter, message: Json) -> None:
        said = message.get("content") or ""
        thought, answer = splitter.feed(said, is_last=bool(self.finish_reason))
        if thought:
            self.thoughts.append(thought)
        if self.finish_reason == "stop" and splitter.is_in_prompts_thought:
            answer, thought = "".join(self.thoughts).strip(), ""  # It never was one.
            self.thoughts.clear()
        if thought and self._shows_thoughts:
            message["reasoning"] = thought
        if answer != said:
            message["content"] = answer
        if splitter.is_answering:
            self._splitter = None
