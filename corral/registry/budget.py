"""A cluster's GPU budget. The count lives in the registry, so it survives restarts."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any

import sqlalchemy as sa

from corral.basics.errors import ConflictError, RefusedError
from corral.basics.remedies import FP8, Remedy
from corral.basics.values import Value
from corral.clusters.factory import open_cluster
from corral.registry.database import Database
from corral.registry.leases import TERM_SECONDS
from corral.registry.schema import attempts, now, resizes, servers
from corral.registry.server import HOLDS_GPUS
from corral.registry.servers import USED_SERVERS, move
from corral.spec.settings.cluster import ClusterSettings

_CLAIMS = sa.select(
    *servers.c["id", "cluster", "created_at", "is_judge", "state", "replicas", "claimed_gpus"]
)
_HOLDS_GPUS = servers.c.state.in_(HOLDS_GPUS)


class Place(Value):
    admitted: bool
    gpus_taken: int
    """By other servers, until their cleanup is confirmed, or kept free for the judges."""
    ahead: int
    """Older servers that are waiting too."""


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
    database: Database, server_id: str, gpus: int, cluster: ClusterSettings, *, queue: bool = True
) -> Place:
    """Put a server in the queue, and make it `starting` if it is its turn and there is room.

    One that does not `queue` lets all who wait go first, and is forgotten unless it is admitted.
    A judge waits behind nobody.
    """
    with database.writing() as connection:
        me = connection.execute(_CLAIMS.filter_by(id=server_id)).one()
        taken = _unavailable(connection, me, cluster)
        waiting = [] if me.is_judge else _waiting_beside(connection, me)
        ahead = sum(created_at < me.created_at or not queue for created_at in waiting)
        has_room = not cluster.gpu_budget or (not ahead and taken + gpus <= cluster.gpu_budget)
        is_admitted = me.state in HOLDS_GPUS
        if not is_admitted and has_room:
            move(connection, server_id, "starting", claimed_gpus=gpus, admitted_at=now())
        elif not is_admitted and queue:
            connection.execute(servers.update().filter_by(id=server_id).values(claimed_gpus=gpus))
    return Place(admitted=is_admitted or has_room, gpus_taken=taken, ahead=ahead)


def resize(
    database: Database,
    server_id: str,
    replicas: int,
    cluster: ClusterSettings,
    *,
    dry_run: bool = False,
) -> None:
    """Count this many replicas for a server. Only a rise can be refused."""
    with database.writing() as connection:
        me = connection.execute(_CLAIMS.filter_by(id=server_id)).one()
        gpus = me.claimed_gpus // me.replicas * replicas
        free = cluster.gpu_budget - _unavailable(connection, me, cluster)
        if cluster.gpu_budget and replicas > me.replicas and gpus > free:
            raise ConflictError(
                f"{replicas} replicas need {gpus} GPUs, and others leave {max(free, 0)} of the "
                f"budget's {cluster.gpu_budget}.",
                "Deactivate another model, or raise the cluster's gpu_budget.",
            )
        if replicas != me.replicas and not dry_run:
            change = {"server_id": server_id, "at": now(), "gpus_before": me.claimed_gpus}
            connection.execute(resizes.insert(), change)
            this = servers.update().filter_by(id=server_id)
            connection.execute(this.values(replicas=replicas, claimed_gpus=gpus))


def gpus_taken(connection: sa.Connection) -> dict[str, int]:
    """The GPUs that servers hold, by cluster."""
    query = sa.select(servers.c.cluster, sa.func.sum(servers.c.claimed_gpus)).where(_HOLDS_GPUS)
    return dict(connection.execute(query.group_by(servers.c.cluster)).all())


def _beside(me: sa.Row[Any]) -> sa.ColumnElement[bool]:
    return sa.and_(servers.c.cluster == me.cluster, servers.c.id != me.id)


def _unavailable(connection: sa.Connection, me: sa.Row[Any], cluster: ClusterSettings) -> int:
    """The GPUs that the cluster's other servers hold, and those kept free for its judges."""
    others = connection.execute(_CLAIMS.where(_beside(me), _HOLDS_GPUS)).all()
    held: int = sum(each.claimed_gpus for each in others)
    by_judges: int = sum(each.claimed_gpus for each in others if each.is_judge)
    return held + (0 if me.is_judge else max(0, _gpus_for_judges(cluster) - by_judges))


def _gpus_for_judges(settings: ClusterSettings) -> int:
    judges = settings.policy.family_friendly.served_judges.values()
    return sum(open_cluster(settings).budget_share(judge.gpus) for judge in judges)


def _waiting_beside(connection: sa.Connection, me: sa.Row[Any]) -> Sequence[datetime]:
    """When each other server in the queue was first wanted. One whose runs are dead is left out."""
    heard_at = sa.func.coalesce(attempts.c.heartbeat_at, attempts.c.created_at)
    attended = USED_SERVERS.where(heard_at > now() - timedelta(seconds=TERM_SECONDS))
    queued = servers.c.state == "wanted", servers.c.claimed_gpus.is_not(None)
    query = sa.select(servers.c.created_at).where(_beside(me), *queued, servers.c.id.in_(attended))
    return connection.scalars(query).all()
