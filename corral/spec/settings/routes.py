"""How models get traffic."""

import re
from itertools import pairwise
from typing import Annotated

from pydantic import AfterValidator, Field, field_validator

from corral.basics.errors import RefusedError
from corral.basics.values import Value

ROUTE_NAME = r"[a-z0-9][a-z0-9-]{0,62}"  # An id always has an underscore, so the two never clash.


def require_route_name(name: str) -> None:
    if not re.fullmatch(ROUTE_NAME, name):
        raise RefusedError(
            f"{name[:100]!r} cannot be the name of a route.",
            "Use up to 63 lower-case letters, digits and hyphens, such as story-chat.",
        )


def _as_origin(text: str) -> str:
    """As a browser sends it."""
    origin = re.sub(r"^(http://.+):80$|^(https://.+):443$", r"\1\2", text.strip().rstrip("/"))
    if not re.fullmatch(r"\*|[a-z][a-z0-9+.-]*://[\w.:\[\]-]+", origin.lower(), re.ASCII):
        raise ValueError("must be a scheme and a host with no path, as https://app.example.com is")
    return origin.lower()


class GatewayPolicy(Value):
    max_in_flight: int = Field(256, ge=1)
    """The most requests that one gateway process has at one model server. More get a 429."""
    drain_seconds: float = Field(300, ge=0)
    """How long a server that is to stop waits for the replies in flight."""
    keep_previous_hours: float = Field(24, ge=0, le=24 * 365)
    """How long a route keeps the model that it has left, for a rollback or a fallback."""
    allowed_origins: tuple[Annotated[str, AfterValidator(_as_origin)], ...] = ()
    """The sites whose pages may call /v1 from a browser, such as https://app.example.com, or *."""


class CanaryPolicy(Value):
    """What a model must show under real traffic before it takes over a route."""

    shares: tuple[Annotated[float, Field(gt=0, le=1)], ...] = Field(
        (0.05, 0.25, 0.5), max_length=20
    )
    """The canary's share of the users in each step, rising. A last 1 is the promotion itself."""
    min_requests: int = Field(100, ge=1)
    """A step passes only once the canary and the stable model have each had this many."""
    min_users: int = Field(10, ge=1, le=100)
    """And this many users, or `min_requests` of them if that is fewer."""
    max_step_seconds: float = Field(3600, gt=0)
    """A step with no verdict by then is inconclusive, and the canary is rolled back."""
    max_slowdown: float = Field(1.5, ge=1, le=1000)
    """How many times slower than the stable model the canary may be."""

    @field_validator("shares")
    @classmethod
    def _rise(cls, shares: tuple[float, ...]) -> tuple[float, ...]:
        if not shares or shares[0] == 1 or any(a >= b for a, b in pairwise(shares)):
            raise ValueError("must rise from a share below 1, as [0.05, 0.25, 0.5] does")
        return shares

    @property
    def steps(self) -> tuple[float, ...]:
        """The shares that leave the stable model some traffic to be compared on."""
        return tuple(share for share in self.shares if share < 1)
