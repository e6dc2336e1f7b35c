"""Ending a text at its first stopping word, also while it is still growing."""


def before_first(words: tuple[str, ...], text: str) -> str:
    return text[: min((text.index(word) for word in words if word in text), default=len(text))]


def settled(words: tuple[str, ...], text: str) -> str:
    """The start of a growing text that no stopping word can cut away, whatever comes next."""
    end = len(before_first(words, text))
    for word in words:
        starts = range(max(0, len(text) - len(word) + 1), end)
        end = next((start for start in starts if word.startswith(text[start:])), end)
    return text[:end]


class StopFilter:
    """Passes on the pieces of a text up to its first stopping word."""

    def __init__(self, words: tuple[str, ...]) -> None:
        self._words = words
        self._held = ""

    @property
    def has_stopped(self) -> bool:
        return any(word in self._held for word in self._words)

    def feed(self, piece: str, *, is_last: bool = False) -> str:
        text = self._held + piece
        passed = (before_first if is_last else settled)(self._words, text)
        self._held = text[len(passed) :]
        return passed
