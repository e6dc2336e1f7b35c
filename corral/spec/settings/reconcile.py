"""The limits of `reconcile`."""

from collections.abc import Sequence

from pydantic import Field

from corral.basics.values import Value


class ReconcilePolicy(Value):
    """Clusters can share a store or a namespace, so the most cautious of their values apply."""

    grace_seconds: float = Field(600, ge=0, le=30 * 86400)
    """How long a run must have been silent, or something unaccounted for, before it is ended."""
    max_deletions: int = Field(20, ge=0)
    """The most submissions ended and orphans removed in one run. 0 only reports them."""


def most_cautious(policies: Sequence[ReconcilePolicy]) -> ReconcilePolicy:
    policies = policies or [ReconcilePolicy()]
    return ReconcilePolicy(
        grace_seconds=max(policy.grace_seconds for policy in policies),
        max_deletions=min(policy.max_deletions for policy in policies),
    )
