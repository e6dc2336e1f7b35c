"""The seam between Corral and what serves a model: the engine, and its client."""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import aclosing
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from pydantic import Field

from corral.basics.json_bytes import Json
from corral.basics.values import Value
from corral.engines.hardware_needs import HardwareNeeds
from corral.engines.launch import Placement
from corral.engines.support import Support
from corral.spec.plan import Fit, Plan

if TYPE_CHECKING:  # aiohttp is slow to import, and reading a record does not need it.
    from corral.engines.json_requests import Connection, JsonClient

CHAT_PATH = "/v1/chat/completions"
COMPLETIONS_PATH = "/v1/completions"

OnText = Callable[[str], Awaitable[None]]
"""Told a text again and again as it grows. What it has been told is never taken back."""
OnDocuments = Callable[[list[Json]], Awaitable[None]]
"""Given a whole answer in OpenAI's form, or a stream's chunks, as many at a time as have come."""


class Endpoint(Value):
    url: str
    """The base URL, without `/v1`; or `unix:` and the path of a socket."""
    model: str
    """The name that requests must give."""
    replica: str = ""
    """The one that it is for. Empty for a service's own address."""
    is_direct: bool = False
    """Whether it leads to that replica itself, and not to the service in front of it."""
    adapter: str = Field("", exclude=True)
    """The `Plan.adapter` that is to answer in place of the model. A server's own has none."""


@dataclass(frozen=True)
class Framing:
    """What a tokenizer adds to any text. A prompt needs its prefix once, and never its suffix."""

    prefix: str = ""
    has_suffix: bool = False

    def suits(self, prompt: str) -> bool:
        """Whether a server should add it to this prompt."""
        return not (self.has_suffix or (self.prefix and prompt.lstrip().startswith(self.prefix)))


@dataclass(frozen=True)
class Completion:
    texts: tuple[str, ...]
    """One for each choice, cut before its first stopping word."""
    output_tokens: int
    """Of all texts together."""
    first_token_seconds: float | None
    silent: frozenset[int] = frozenset()
    """The texts that are empty because the model ended at once, and not at a stopping word."""
    cut_off: frozenset[int] = frozenset()
    """The texts that ran into the token limit."""


class Model(Protocol):
    """What Corral knows of a served model, for an engine that leaves some of the work to it."""

    context_tokens: int
    framing: Framing
    ships_output_limit: bool
    """Whether its generation_config.json has `max_new_tokens`."""

    def room_after(self, prompt_tokens: int, max_tokens: int | None) -> int:
        """The longest reply to a prompt of this length. Refuses one that fills the context."""

    async def write_prompt(self, fields: Json) -> tuple[str, int]:
        """The prompt of a request, and its tokens. Refuses one that its template rejects.

        For one that is far too long, the count is only as much as fills the context.
        """


class EngineClient(Protocol):
    """Talks to one running server. Use it from one event loop.

    Each timeout is on the server's silence. Cancelling a coroutine ends the server's work.
    """

    name: str
    takes_parsers: bool
    """Whether it is started with those of a `ChatSetup`, or chooses its own."""
    adapter: str
    """The digest of the live adapter that answers it, if one does."""
    http: "JsonClient"
    """Its server, for routes other than these."""

    def ignores(self, fields: Json) -> str | None:
        """The first field of a request that it would not honour, if any."""

    async def relay(
        self,
        path: str,
        fields: Json,
        model: Model,
        timeout_seconds: float,
        on_documents: OnDocuments,
    ) -> None:
        """Answer a request in OpenAI's form, with vLLM's extensions, as vLLM would.

        A stream's last chunk has its usage. Raises BadRequestError if the request is at fault.
        """

    async def generate(
        self, fields: Json, framing: Framing, timeout_seconds: float, on_text: OnText | None = None
    ) -> Completion:
        """Continue a prompt that Corral wrote. `on_text` is for a stream of one choice."""

    async def ping(self, timeout_seconds: float) -> None:
        """Ask for a real completion. Raises TransientError if none comes back."""

    async def tokens_generated(self, timeout_seconds: float) -> float | None:
        """A count that rises while it works. None if the server keeps it, and does not answer."""

    async def aclose(self) -> None: ...


async def ping_once(client: EngineClient, timeout_seconds: float) -> None:
    """Ping, and close the client."""
    async with aclosing(client):
        await client.ping(timeout_seconds)


class Engine(Protocol):
    """A program that serves models, with the settings and the hardware that a cluster gives it."""

    name: str

    @property
    def support(self) -> Support: ...

    def require_installed(self) -> str:
        """Its name and version on this machine. Refuses one that is missing or too old."""

    def fit(self, needs: HardwareNeeds, gpus: int | None) -> Fit:
        """The hardware for one replica, with `gpus` if that is given. Refuses what cannot run."""

    def render_launch(self, plan: Plan, placement: Placement) -> str:
        """How to start its server, as the YAML of a `LaunchSpec`."""

    def served_name(self, plan: Plan, placement: Placement) -> str:
        """What requests to that server must call the model."""

    def excerpt(self, log: Sequence[str]) -> list[str]:
        """The lines of its log that best explain a failure."""

    def client(self, connection: "Connection", endpoint: Endpoint, store: Path) -> EngineClient:
        """`store` is the folder under which that server finds the files of live adapters."""
