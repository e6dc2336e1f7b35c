"""What a cluster and an engine tell each other in order to start a server."""

from dataclasses import dataclass, field
from typing import Self

from pydantic import Field

from corral.basics.documents import parse_document, validate
from corral.basics.values import Value


@dataclass(frozen=True)
class Placement:
    """The cluster's part: where the server finds its weights, and where it listens."""

    weights: str
    """A folder, or an s3:// URL to stream from."""
    host: str = "127.0.0.1"
    port: int = 0
    socket: str = ""
    """A Unix socket's name. An engine that can listen there does so, in place of a port."""
    drain_seconds: int = 0
    store_variables: dict[str, str] = field(default_factory=dict)
    uses_virtual_buckets: bool = False


class LaunchSpec(Value):
    """The engine's part: the process to run."""

    command: tuple[str, ...] = Field(min_length=1)
    environment: dict[str, str] = Field(default_factory=dict)
    socket: bool = False
    """Whether it listens on the placement's socket, in its working folder."""

    @classmethod
    def parse(cls, specification: str) -> Self:
        source = "The launch specification"
        return validate(cls, parse_document(specification.encode(), source), source)
