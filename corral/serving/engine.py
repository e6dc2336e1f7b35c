"""The seam between Corral and a model server."""

from typing import Protocol

from corral.values import Value


class Endpoint(Value):
    url: str
    """The base URL, without `/v1`."""
    model: str
    """The name that requests must give."""


class Engine(Protocol):
    def ping(self, timeout_seconds: float) -> None:
        """Ask for a real completion. Raises TransientError if none comes back."""

    def close(self) -> None: ...
