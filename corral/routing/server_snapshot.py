"""What a gateway knows of a server: where its replicas are, or why it has none."""

import json
from dataclasses import dataclass
from functools import lru_cache

import sqlalchemy as sa

from corral.basics.errors import UnavailableError
from corral.controller.loop import lease_of
from corral.engines.engine import Endpoint
from corral.registry.schema import now, servers
from corral.registry.server import State, Trouble

SERVER_COLUMNS = (
    *servers.c["state", "is_down", "machine", "start_seconds"],
    *(sa.cast(it, sa.Text).label(it.name) for it in servers.c["address", "serving", "trouble"]),
)
_USUAL_START_SECONDS = 30


@dataclass(frozen=True)
class ServerSnapshot:
    state: State
    is_down: bool
    machine: str | None
    start_seconds: float
    address: Endpoint
    replicas: tuple[Endpoint, ...]
    trouble: Trouble

    @property
    def can_answer(self) -> bool:
        """Kubernetes may have restarted one that is down, with no controller there to see it."""
        return self.state == "ready" or (self.is_down and self.machine == "")

    @property
    def controller(self) -> str:
        """The name of the lease that whoever would wake it holds."""
        return lease_of(self.machine or "")

    def refusal(self) -> UnavailableError | None:
        """For one that cannot answer, if a request should not wait for it either."""
        cause, retry_at = self.trouble.cause, self.trouble.retry_at
        seconds = (retry_at - now()).total_seconds() if retry_at else 0
        why = cause.message if cause else ""
        if self.is_down:
            message = f"The model's server is being restarted. {why}".strip()
            return UnavailableError.for_about(max(0, seconds) + self.start_seconds, message)
        if self.state == "asleep" and seconds > 0:
            return UnavailableError.for_about(seconds, f"The model's server failed to wake. {why}")
        return None


@lru_cache(maxsize=8192)
def server_snapshot(
    state: State,
    is_down: bool,
    machine: str | None,
    start_seconds: float | None,
    address: str,
    serving: str,
    trouble: str,
) -> ServerSnapshot:
    """From the values of SERVER_COLUMNS, which are read twice a second and seldom change."""
    return ServerSnapshot(
        state,
        is_down,
        machine,
        start_seconds or _USUAL_START_SECONDS,
        Endpoint.read(json.loads(address)),
        tuple(map(Endpoint.read, json.loads(serving))),
        Trouble.read(json.loads(trouble)),
    )
