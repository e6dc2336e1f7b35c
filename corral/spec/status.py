"""A submission's statuses, and the changes between them."""

from datetime import datetime
from typing import Literal

from corral.basics.values import Value

Status = Literal["pending", "deployed", "inactive", "failed", "torndown"]
Retired = Literal["inactive", "torndown"]

LIVE: tuple[Status, ...] = ("pending", "deployed")
"""The current attempt may have a service."""
FINAL: tuple[Status, ...] = ("failed", "torndown")
"""The submission will never need its weights again."""

CHANGES: dict[Status, tuple[Status, ...]] = {
    "pending": ("deployed", "failed", "inactive", "torndown"),
    "deployed": ("inactive", "torndown"),
    "inactive": ("pending", "torndown"),
    "failed": ("torndown",),
    "torndown": (),
}


class StatusChange(Value):
    status: Status
    actor: str
    at: datetime
    reason: str
