"""The seam between Corral and a model server."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Protocol

from corral.basics.values import Value
from corral.spec.settings.replies import GenerationParams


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


@dataclass(frozen=True)
class Completion:
    texts: tuple[str, ...]
    """Exactly `params.choices` of them, each cut before its first stopping word."""
    output_tokens: int
    """Of all texts together."""
    first_token_seconds: float | None
    silent: frozenset[int] = frozenset()
    """The texts that are empty because the model ended at once, and not at a stopping word."""


class Engine(Protocol):
    """Safe to share between threads."""

    def complete(self, request: Request, timeout_seconds: float) -> Completion:
        """Raises TransientError, or PermanentError if the server rejects the request."""

    def ping(self, timeout_seconds: float) -> None:
        """Ask for a real completion. Raises TransientError if none comes back."""

    def tokens_generated(self, timeout_seconds: float) -> float | None:
        """A count that rises while it works, if it keeps one. None if it does not answer at all."""

    def close(self) -> None: ...


def before_first(words: tuple[str, ...], text: str) -> str:
    return text[: min((text.index(word) for word in words if word in text), default=len(text))]
