"""A cluster's GPU budget. The count lives in the registry, so it survives restarts."""

from collections.abc import Sequence
from datetime import timedelta
from typing import Any

import sqlalchemy as sa

from corral.basics.errors import ConflictError, RefusedError
from corral.basics.remedies import FP8, Remedy
from corral.basics.values import Value
from corral.clusters.factory import open_cluster
from corral.registry.database import Database
from corral.registry.leases import TERM_SECONDS
from corral.registry.schema import attempts, now, resizes, servers, submissions
from corral.spec.plan import Owner
from corral.spec.settings.cluster import ClusterSettings

SERVER_OF_ATTEMPT = sa.func.coalesce(attempts.c.server_id, attempts.c.token)
"""An attempt that ended before servers could be shared had its own."""
_CLAIMS = sa.select(
    SERVER_OF_ATTEMPT.label("server"),
    *attempts.c["created_at", "heartbeat_at", "gpus", "admitted_at"],
    *submissions.c["cluster", "status", "is_judge"],
).join_from(attempts, submissions)
_STANDS = attempts.c.gpus.is_not(None) & attempts.c.released_at.is_(None)


class Place(Value):
    admitted: bool
    gpus_taken: int
    """By other servers, until their cleanup is confirmed, or kept free for the judges."""
    ahead: int
    """Older submissions that are waiting too."""


def require_within_budget(
    needed: int, settings: ClusterSettings, *, is_judge: bool = False
) -> None:
    reserved = 0 if is_judge else _gpus_for_judges(settings)
    if 0 < settings.gpu_budget < needed + reserved:
        raise RefusedError(
            f"The model needs {needed} GPUs, and the whole budget of {settings.name} is "
            f"{settings.gpu_budget}{f', with {reserved} kept for its judge' if reserved else ''}.",
            Remedy("Raise the cluster's gpu_budget, or submit with ", FP8, "."),
        )


def ask_for_gpus(
    database: Database, owner: Owner, gpus: int, cluster: ClusterSettings, *, queue: bool = True
) -> Place:
    """Join the queue, and leave it if it is this attempt's turn and there is room.

    One that does not `queue` lets all who wait go first, and is forgotten unless it is admitted.
    A judge waits behind nobody.
    """
    mine, budget = attempts.c.token == owner.attempt, cluster.gpu_budget
    with database.writing() as connection:
        me = connection.execute(_CLAIMS.where(mine)).one()
        others = _claims_beside(connection, me)
        taken = _unavailable(me, others, cluster)
        recently = now() - timedelta(seconds=TERM_SECONDS)  # A dead run must not block the queue.
        ahead = sum(
            not (other.admitted_at or me.is_judge)
            and other.status == "pending"
            and (other.created_at < me.created_at or not queue)
            and (other.heartbeat_at or other.created_at) > recently
            for other in others
        )
        has_room = not budget or (not ahead and taken + gpus <= budget)
        if not me.admitted_at and has_room:
            connection.execute(_update_users(me).values(gpus=gpus, admitted_at=now()))
        elif not me.admitted_at and queue:
            connection.execute(attempts.update().where(mine).values(gpus=gpus))
    return Place(admitted=bool(me.admitted_at) or has_room, gpus_taken=taken, ahead=ahead)


def resize(
    database: Database,
    owner: Owner,
    replicas: int,
    cluster: ClusterSettings,
    *,
    dry_run: bool = False,
) -> None:
    """Count this many replicas for an attempt's server. Only a rise can be refused."""
    with database.writing() as connection:
        me = connection.execute(_CLAIMS.where(attempts.c.token == owner.attempt)).one()
        before = connection.execute(servers.select().filter_by(id=me.server)).one().replicas
        gpus, budget = me.gpus // before * replicas, cluster.gpu_budget
        free = budget - _unavailable(me, _claims_beside(connection, me), cluster)
        if budget and replicas > before and gpus > free:
            raise ConflictError(
                f"{replicas} replicas need {gpus} GPUs, and others leave {max(free, 0)} of the "
                f"budget's {budget}.",
                "Deactivate another model, or raise the cluster's gpu_budget.",
            )
        if replicas != before and not dry_run:
            change = {"server_id": me.server, "at": now(), "gpus_before": me.gpus}
            connection.execute(resizes.insert(), change)
            connection.execute(servers.update().filter_by(id=me.server).values(replicas=replicas))
            connection.execute(_update_users(me).values(gpus=gpus))


def gpus_taken(connection: sa.Connection) -> dict[str, int]:
    """By cluster."""
    claims = connection.execute(_CLAIMS.where(_STANDS, attempts.c.admitted_at.is_not(None))).all()
    clusters = {claim.cluster for claim in claims}
    return {name: _gpus_in([each for each in claims if each.cluster == name]) for name in clusters}


def _claims_beside(connection: sa.Connection, me: sa.Row[Any]) -> Sequence[sa.Row[Any]]:
    """Of the cluster's other servers."""
    nearby = _STANDS, submissions.c.cluster == me.cluster, me.server != SERVER_OF_ATTEMPT
    return connection.execute(_CLAIMS.where(*nearby)).all()


def _unavailable(me: sa.Row[Any], others: Sequence[sa.Row[Any]], cluster: ClusterSettings) -> int:
    judges = _gpus_in([each for each in others if each.is_judge])
    return _gpus_in(others) + (0 if me.is_judge else max(0, _gpus_for_judges(cluster) - judges))


def _gpus_in(claims: Sequence[sa.Row[Any]]) -> int:
    """Each server counts once, for as long as any of its users has not been cleaned up."""
    return sum({claim.server: claim.gpus for claim in claims if claim.admitted_at}.values())


def _update_users(me: sa.Row[Any]) -> sa.Update:
    return attempts.update().where(me.server == SERVER_OF_ATTEMPT, attempts.c.released_at.is_(None))


def _gpus_for_judges(settings: ClusterSettings) -> int:
    judges = settings.policy.family_friendly.served_judges.values()
    return sum(open_cluster(settings).budget_share(judge.gpus) for judge in judges)
