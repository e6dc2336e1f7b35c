"""Reading an engine's answer as it passes: for the meter, and to set thoughts apart."""

import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field

from corral.basics.json_bytes import Json
from corral.chat.replies import ReplySummary
from corral.chat.thoughts import ThoughtSplitter
from corral.engines.documents import message_of
from corral.engines.engine import OnDocuments


@dataclass
class AnswerReader:
    """It holds back a stream's first chunks until one says something, so that a model which fails
    at once can still be stood in for, or be answered with a status."""

    on_documents: OnDocuments
    new_splitter: Callable[[], ThoughtSplitter | None]
    shows_thoughts: bool
    streams: bool

    def __post_init__(self) -> None:
        self._began_at = time.monotonic()
        self._choices = defaultdict[int, _Choice](
            lambda: _Choice(self.new_splitter(), self.shows_thoughts)
        )
        self._usage: Json = {}
        self._held: list[Json] = []
        self._seconds_to_speak: float | None = None

    async def read(self, documents: list[Json]) -> None:
        for document in documents:
            for part in document["choices"]:
                self._choices[part["index"]].read(part)
            self._usage = document.get("usage") or self._usage
        if self._seconds_to_speak is None:
            documents = self._held = self._held + documents
            if not any(choice.has_spoken for choice in self._choices.values()):
                return
            self._seconds_to_speak = time.monotonic() - self._began_at
        await self.on_documents(documents)

    @property
    def summary(self) -> ReplySummary:
        first = self._choices[min(self._choices)]
        return ReplySummary(
            "".join(first.texts),
            "".join(first.thoughts),
            first.finish_reason,
            self._usage.get("prompt_tokens", 0),
            self._usage.get("completion_tokens", 0),
            self._seconds_to_speak if self.streams else None,
            first.calls_tools,
        )


@dataclass
class _Choice:
    splitter: ThoughtSplitter | None
    shows_thoughts: bool
    texts: list[str] = field(default_factory=list)
    thoughts: list[str] = field(default_factory=list)
    calls_tools: bool = False
    finish_reason: str = ""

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
            self.splitter = None  # The engine does it.
            if not self.shows_thoughts:
                del message["reasoning"]
        if self.splitter:
            self._split(self.splitter, message)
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
        if thought and self.shows_thoughts:
            message["reasoning"] = thought
        if answer != said:
            message["content"] = answer
        if splitter.is_answering:
            self.splitter = None
