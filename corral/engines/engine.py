"""The seam between Corral and a model server."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import Protocol

from corral.basics.values import Value
from corral.engines.json_requests import Peer
from corral.spec.settings.replies import GenerationParams

OnText = Callable[[str], Awaitable[None]]
"""Told a text again and again as it grows. What it has been told is never taken back."""


class Endpoint(Value):
    url: str
    """The base URL, without `/v1`."""
    model: str
    """The name that requests must give."""


@dataclass(frozen=True)
class Request:
    prompt: str
    params: GenerationParams
    bos: str = ""
    """What the model's tokenizer puts before any text. The model must not see it twice."""
    special_tokens: Mapping[str, int] = field(default_factory=dict)
    """The tokens that a server leaves out of its text, so that no stop string matches them."""
    time_first_token: bool = False
    """Stream the answer even if the engine otherwise would not."""
    seed: int | None = None


@dataclass(frozen=True)
class Completion:
    texts: tuple[str, ...]
    """Exactly `params.choices` of them, each cut before its first stopping word."""
    output_tokens: int
    """Of all texts together."""
    first_token_seconds: float | None
    silent: frozenset[int] = frozenset()
    """The texts that are empty because the model ended at once, and not at a stopping word."""
    cut_off: frozenset[int] = frozenset()
    """The texts that ran into the token limit."""


class Engine(Protocol):
    """Use its coroutines from one event loop, or else its other methods from any threads."""

    peer: Peer
    """Its server, for routes other than completions."""

    async def generate(
        self, request: Request, timeout_seconds: float, on_text: OnText | None = None
    ) -> Completion:
        """Raises TransientError, or PermanentError if the server rejects the request.

        `on_text` is for a request of one choice. Cancelling this ends the server's work.
        """

    async def aclose(self) -> None: ...

    def complete(self, request: Request, timeout_seconds: float) -> Completion:
        """Wait for `generate`."""

    def ping(self, timeout_seconds: float) -> None:
        """Ask for a real completion. Raises TransientError if none comes back."""

    def tokens_generated(self, timeout_seconds: float) -> float | None:
        """A count that rises while it works, if it keeps one. None if it does not answer at all."""

    def close(self) -> None: ...


def before_first(words: tuple[str, ...], text: str) -> str:
    return text[: min((text.index(word) for word in words if word in text), default=len(text))]


def settled(words: tuple[str, ...], text: str) -> str:
    """The start of a growing text that no stopping word can cut away, whatever comes next."""
    end = len(before_first(words, text))
    for word in words:
        starts = range(max(0, len(text) - len(word) + 1), end)
        end = next((start for start in starts if word.startswith(text[start:])), end)
    return text[:end]
