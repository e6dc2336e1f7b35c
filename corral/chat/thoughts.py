"""Telling a reasoning model's thought from its answer, where the engine has not."""

import re
from collections.abc import Mapping
from typing import NamedTuple

OWN_TAGS = {
    "<think>": "</think>",
    "<seed:think>": "</seed:think>",
    "<mm:think>": "</mm:think>",
    "[THINK]": "[/THINK]",
    "◁think▷": "◁/think▷",
    "<|START_THINKING|>": "<|END_THINKING|>",
    "<|begin_of_thought|>": "<|end_of_thought|>",
}
"""How models open a thought of their own accord, and what closes it."""
CHANNEL_TAGS = {"analysis": "assistantfinal", "final": ""}
"""What is left of gpt-oss's channels once an engine has taken out the special tokens."""

# A template may use these too. In a reply they are the app's own business.
_ANY_XML_TAG = r"<((?:\w+:)?(?:think|thinking|thought|reasoning))>"
_OPENED = re.compile(rf"({_ANY_XML_TAG}|{'|'.join(map(re.escape, OWN_TAGS))})(\s*)\Z")


class OpenThought(NamedTuple):
    """One that a prompt ends in."""

    opening: str = ""
    closing: str = ""
    has_line_break: bool = False

    @classmethod
    def at_end_of(cls, prompt: str) -> "OpenThought":
        if not (found := _OPENED.search(prompt[-100:])):
            return cls()
        return cls(found[1], OWN_TAGS.get(found[1], f"</{found[2]}>"), "\n" in found[3])

    @property
    def ending(self) -> str:
        """What closes it at once, laid out as the model would write it."""
        return f"\n{self.closing}\n\n" if self.has_line_break else self.closing


class ThoughtSplitter:
    """Sorts the pieces of a growing reply. Only a thought that opens the reply counts.

    `closing` is the tag that ends a thought which the prompt has already opened.
    """

    def __init__(self, tags: Mapping[str, str], closing: str | None = None) -> None:
        self._tags = tags
        self._closing = closing
        self._held = ""
        self._was_opened = closing is not None
        self.is_answering = False

    @property
    def is_in_prompts_thought(self) -> bool:
        """Whether the thought that the prompt opened is still open."""
        return self._was_opened and bool(self._closing)

    def feed(self, piece: str, *, is_last: bool = False) -> tuple[str, str]:
        """What is new of the thought, and of the answer."""
        if self.is_answering:
            return "", piece
        text, self._held = self._held + piece, ""
        if self._closing is None:
            start = text.lstrip()
            if not (opening := next(filter(start.startswith, self._tags), None)):
                if not is_last and any(tag.startswith(start) for tag in self._tags):
                    self._held = text
                    return "", ""
                self.is_answering = True
                return "", text
            text, self._closing = start.removeprefix(opening), self._tags[opening]
        if self._closing not in text:
            held = 0 if is_last else len(self._closing) - 1
            cut = max(0, len(text) - held)
            self._held = text[cut:]
            return text[:cut], ""
        cut = text.index(self._closing)
        answer = text[cut + len(self._closing) :].lstrip()
        self._closing = ""  # Until the answer's first word, white space is left out.
        self.is_answering = bool(answer)
        return text[:cut], answer
