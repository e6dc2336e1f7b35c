"""What comes of asking a model, and whether it is sound."""

import re
from dataclasses import dataclass
from typing import Literal

from corral.basics.values import Value

Defect = Literal["empty", "degenerate"]

_RUN_CHARACTERS = 4
_SHORTEST_LOOP_CHARACTERS = 24
_JUDGED_CHARACTERS = 400
_GARBAGE = re.compile("[\x00-\x1f\N{REPLACEMENT CHARACTER}]")


def defect_in(text: str) -> Defect | None:
    """Degenerate is one thing said over and over, or mostly bytes that are not text.

    It goes by characters, so that it also holds for languages written without spaces.
    """
    text = " ".join(text.split())
    if not text:
        return "empty"
    end = text[-_JUDGED_CHARACTERS:]
    runs = {end[start : start + _RUN_CHARACTERS] for start in range(len(end))}
    loops = len(end) >= _SHORTEST_LOOP_CHARACTERS and len(runs) < len(end) / 4
    return "degenerate" if loops or len(_GARBAGE.findall(text)) > len(text) / 4 else None


class Candidate(Value):
    text: str
    reward: float | None
    """Null if there was no choice to make, or if the text is empty or degenerate."""


class Reply(Value):
    model_input: str
    model_output: str
    reasoning: str = ""
    """What the model thought before it answered."""
    input_tokens: int
    truncated: bool
    candidates: tuple[Candidate, ...]
    output_tokens: int
    """Of all candidates together."""
    first_token_seconds: float | None
    """Null unless the answer was streamed."""
    finish_reason: Literal["stop", "length"]
    """`length` if the reply ran into the token limit."""

    @property
    def summary(self) -> "ReplySummary":
        return ReplySummary(
            self.model_output,
            self.reasoning,
            self.finish_reason,
            self.input_tokens,
            self.output_tokens,
            self.first_token_seconds,
            truncated=self.truncated,
        )


@dataclass(slots=True)
class ReplySummary:
    """Of any answer: its first choice, and the tokens of all."""

    text: str
    reasoning: str
    finish_reason: str
    input_tokens: int
    output_tokens: int
    first_token_seconds: float | None
    calls_tools: bool = False
    truncated: bool = False

    @property
    def is_still_thinking(self) -> bool:
        """Whether the limit came before the end of a thought, or of the answer after one."""
        return bool(self.reasoning.strip()) and self.finish_reason == "length"

    @property
    def defect(self) -> Defect | None:
        if self.calls_tools:
            return None
        return defect_in(self.text or self.reasoning * self.is_still_thinking)
