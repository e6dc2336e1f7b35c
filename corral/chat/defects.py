"""Telling a reply from what a broken model emits."""

from typing import Literal

Defect = Literal["empty", "degenerate"]

_RUN_CHARACTERS = 4
_SHORTEST_LOOP_CHARACTERS = 24


def defect_in(text: str) -> Defect | None:
    """Degenerate is one thing said over and over, or mostly bytes that are not text.

    It goes by characters, so that it also holds for languages written without spaces.
    """
    text = " ".join(text.split())
    if not text:
        return "empty"
    garbage = sum(character == "\N{REPLACEMENT CHARACTER}" or character < " " for character in text)
    runs = [text[start : start + _RUN_CHARACTERS] for start in range(len(text))][-400:]
    loops = len(text) >= _SHORTEST_LOOP_CHARACTERS and len(set(runs)) < len(runs) / 4
    return "degenerate" if loops or garbage > len(text) / 4 else None
