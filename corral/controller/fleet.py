"""Reading from the registry what `decide` needs, at little cost however many servers sleep."""

import json
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache
from typing import Any

import sqlalchemy as sa

from corral.controller.decide import ServerView
from corral.registry.attempt import SettingsSnapshot
from corral.registry.budget import HOLDS_GPUS, claimed_bytes, gpus_for_judges, is_queued
from corral.registry.replicas import in_use
from corral.registry.schema import attempts, clusters, routes, servers, submissions
from corral.registry.server import Trouble
from corral.spec.placement import Need, Room, Slot
from corral.spec.settings.cluster import ClusterSettings
from corral.spec.status import LIVE

_Row = sa.Row[*tuple[Any, ...]]

_USERS = (
    sa.select(
        *attempts.c["server_id", "is_by_developer"],
        *submissions.c["id", "last_used_at"],
        submissions.c.spec["developer_uid"].as_string().label("developer"),
    )
    .join(submissions, submissions.c.attempt == attempts.c.attempt_id)
    .where(submissions.c.status.in_(LIVE))
)
_ON_A_ROUTE = sa.union(sa.select(routes.c.stable), sa.select(routes.c.canary))
_ROWS = sa.select(
    *servers.c["id", "cluster", "machine", "state", "replicas", "min_replicas", "max_replicas"],
    *servers.c["is_judge", "is_down", "changed_at", "queued_at", "start_seconds", "claimed_gpus"],
    servers.c.address.is_(None).label("is_new"),
    *(sa.cast(column, sa.Text) for column in servers.c["need", "slots", "trouble"]),
    *servers.c["serving", "retiring"],
)


@dataclass(frozen=True)
class Fleet:
    servers: list[ServerView]
    """Those of one machine, or of Kubernetes, that are awake or may have to wake."""
    room: Room
    """Without the cards, which the registry does not know."""
    clusters: Mapping[str, ClusterSettings]
    """By server."""
    in_use: Collection[str]
    used_at: Mapping[str, float]
    serving: Mapping[str, set[str]]
    """The names of each server's replicas that gateways use."""
    unsettled: Collection[str]


def read_fleet(connection: sa.Connection, machine: str, asked_for: Collection[str]) -> Fleet:
    stored = connection.execute(sa.select(clusters.c.name, sa.cast(clusters.c.settings, sa.Text)))
    settings = {name: _settings(text) for name, text in stored}
    needed, kept = in_use(connection), kept_awake(connection, settings.values())
    may_wake = servers.c.id.in_({*asked_for, *needed, *kept}) | (servers.c.min_replicas > 0)
    matters = HOLDS_GPUS | is_queued() | ((servers.c.state == "asleep") & may_wake)
    rows = connection.execute(_ROWS.where(matters)).all()
    users = defaultdict(list)
    for user in connection.execute(_USERS.where(attempts.c.server_id.in_([it.id for it in rows]))):
        users[user.server_id].append(user)
    pools = {row.id: _pools(row, users[row.id], settings[row.cluster]) for row in rows}
    used: Counter[str] = Counter()
    for row in rows:
        used.update(dict.fromkeys(pools[row.id], row.claimed_gpus))
    limits = {pool: limit for each in pools.values() for pool, limit in each.items() if limit}
    for name, cluster in settings.items():  # What its judges hold is part of what is kept for them.
        by_judges = sum(row.claimed_gpus for row in rows if row.is_judge and row.cluster == name)
        used[name] += max(0, gpus_for_judges(cluster) - by_judges)
    ours = [row for row in rows if row.machine == machine]
    views = [
        _view(row, list(pools[row.id]), settings[row.cluster], row.id in kept, bool(users[row.id]))
        for row in ours
    ]
    tended = [row for row in ours if users[row.id] and not row.is_new]
    return Fleet(
        views,
        Room((), limits, claimed_bytes(connection, machine) if machine else {}, used),
        {row.id: settings[row.cluster] for row in ours},
        needed,
        {row.id: max(_seconds(it.last_used_at) for it in users[row.id]) for row in tended},
        {
            row.id: {it["replica"] for it in row.serving}
            for row in tended
            if row.state == "ready" or row.is_down
        },
        {
            row.id
            for row in tended
            if row.retiring or not len(row.serving) == len(_slots(row.slots)) == row.replicas
        },
    )


def kept_awake(connection: sa.Connection, all_clusters: Collection[ClusterSettings]) -> set[str]:
    """The servers of routes' stable and canary models, and of pinned ones."""
    pinned = [name for each in all_clusters for name in each.policy.arena.retirement.pinned]
    is_kept = submissions.c.is_pinned | submissions.c.id.in_(_ON_A_ROUTE)
    query = _USERS.with_only_columns(attempts.c.server_id)
    return set(connection.scalars(query.where(is_kept | submissions.c.id.in_(pinned))))


def _view(
    row: _Row, pools: list[str], cluster: ClusterSettings, is_kept: bool, has_users: bool
) -> ServerView:
    usual = min(cluster.kserve.replicas if not row.machine else 1, row.max_replicas)
    stays_awake = is_kept if row.min_replicas is None else row.min_replicas > 0
    return ServerView(
        id=row.id,
        state=row.state if has_users else "stopped",  # Its cleanup is about to free its slots.
        since=_seconds(row.queued_at if row.state == "wanted" else row.changed_at),
        replicas=row.replicas if has_users else 0,
        slots=_slots(row.slots),
        need=_need(row.need),
        pools=[] if row.is_judge else pools,
        policy=cluster.policy.scaling,
        fewest=usual if row.min_replicas is None else max(1, row.min_replicas),
        most=row.max_replicas,
        stays_awake=stays_awake or row.is_judge,
        is_new=bool(row.is_new),
        is_down=row.is_down,
        start_seconds=row.start_seconds or 0,
        retry_at=_retry_at(row.trouble),
    )


def _pools(row: _Row, users: list[_Row], cluster: ClusterSettings) -> dict[str, int]:
    """Each with its limit, the cluster's first."""
    developers = (user.developer for user in users if user.is_by_developer)
    quotas = {f"{row.cluster} {it}": cluster.policy.quota_of(it).max_gpus for it in developers}
    return {row.cluster: cluster.gpu_budget} | quotas


def _seconds(moment: datetime | None) -> float:
    return moment.timestamp() if moment else 0


# These documents seldom change, and are read every second.


@lru_cache(maxsize=256)
def _settings(text: str) -> ClusterSettings:
    return SettingsSnapshot.read(json.loads(text)).settings


@lru_cache(maxsize=4096)
def _need(text: str) -> Need:
    return Need.read(json.loads(text))


@lru_cache(maxsize=4096)
def _slots(text: str) -> tuple[Slot, ...]:
    return tuple(map(Slot.read, json.loads(text)))


@lru_cache(maxsize=4096)
def _retry_at(text: str) -> float:
    return _seconds(Trouble.read(json.loads(text)).retry_at)
