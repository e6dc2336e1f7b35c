"""A cluster's GPU budget. The count lives in the registry, so it survives restarts."""

from datetime import timedelta

import sqlalchemy as sa

from corral.basics.errors import RefusedError
from corral.basics.values import Value
from corral.registry.database import Database
from corral.registry.leases import TERM_SECONDS
from corral.registry.schema import attempts, now, submissions
from corral.spec.plan import Owner
from corral.spec.settings.cluster import ClusterSettings


class Place(Value):
    admitted: bool
    gpus_taken: int
    """By others: from their admission until their cleanup is confirmed."""
    ahead: int
    """Older submissions that are waiting too."""


def require_within_budget(needed: int, settings: ClusterSettings) -> None:
    if 0 < settings.gpu_budget < needed:
        raise RefusedError(
            f"The model needs {needed} GPUs, and the whole budget of {settings.name} is "
            f"{settings.gpu_budget}.",
            "Raise the cluster's gpu_budget, or submit with --quantization fp8.",
        )


def ask_for_gpus(
    database: Database, owner: Owner, gpus: int, budget: int, *, queue: bool = True
) -> Place:
    """Join the queue, and leave it if it is this attempt's turn and there is room.

    One that does not `queue` lets all who wait go first, and is forgotten unless it is admitted.
    """
    mine = attempts.c.token == owner.attempt

    claims = sa.select(
        *attempts.c["created_at", "heartbeat_at", "gpus", "admitted_at"],
        *submissions.c["cluster", "status"],
    ).join(submissions)
    with database.writing() as connection:
        me = connection.execute(claims.where(mine)).one()
        holding = attempts.c.gpus.is_not(None) & attempts.c.released_at.is_(None)
        nearby = claims.where(~mine, holding, submissions.c.cluster == me.cluster)
        others = connection.execute(nearby).all()
        taken = sum(other.gpus for other in others if other.admitted_at)
        recently = now() - timedelta(seconds=TERM_SECONDS)  # A dead run must not block the queue.
        ahead = sum(
            not other.admitted_at
            and other.status == "pending"
            and (other.created_at < me.created_at or not queue)
            and (other.heartbeat_at or other.created_at) > recently
            for other in others
        )
        has_room = not budget or (not ahead and taken + gpus <= budget)
        admitted_at = me.admitted_at or (now() if has_room else None)
        if queue or admitted_at:
            claim = {"gpus": gpus, "admitted_at": admitted_at}
            connection.execute(attempts.update().where(mine).values(claim))
    return Place(admitted=admitted_at is not None, gpus_taken=taken, ahead=ahead)
