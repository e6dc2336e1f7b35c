"""What those who come with a token may use."""

from typing import Annotated

from pydantic import AfterValidator, Field

from corral.basics.values import Value
from corral.spec.address import parse_place

TOKEN_NAME = r"[A-Za-z0-9][A-Za-z0-9._@-]{0,62}"
ANYONE = "*"


def _as_root(text: str) -> str:
    if place := parse_place(text):
        return place
    raise ValueError("must be a folder, starting with / or ./, or s3://bucket/prefix")


Root = Annotated[str, AfterValidator(_as_root)]
Holder = Annotated[str, Field(pattern=rf"^(\*|{TOKEN_NAME})$")]


class Quota(Value):
    """0 means no limit."""

    name: Holder = ANYONE
    """A token's name. `*` is for each token that has no entry of its own."""
    max_pending: int = Field(0, ge=0)
    """A developer's submissions that are pending at once."""
    max_gpus: int = Field(0, ge=0)
    """The GPUs of the servers that a developer's submissions use."""
    max_per_day: int = Field(0, ge=0)
    """A developer's submissions and redeploys in any 24 hours."""
    requests_per_second: float = Field(0, ge=0)
    """For a token of any role, at each API or gateway process. The strictest cluster's holds."""


class Grant(Value):
    """What a developer may read besides public models. All entries that match add up."""

    name: Holder
    """A developer token's name, or `*` for all of them."""
    source_roots: tuple[Root, ...] = ()
    """Folders and s3:// prefixes."""
    cluster_hub_token: bool = False
    """All that the cluster's own Hub token can read."""
