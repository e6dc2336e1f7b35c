"""All that a gateway needs from the registry, and who should answer a request."""

import hashlib
import json
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from functools import lru_cache

import sqlalchemy as sa

from corral.controller.loop import CONTROLLER
from corral.registry.attempt import Attempt, SettingsSnapshot
from corral.registry.gateways import read_roll_calls
from corral.registry.leases import live_names
from corral.registry.registry import Registry
from corral.registry.routes import Route, read_routes
from corral.registry.schema import attempts, clusters, servers, submissions, tokens
from corral.registry.tokens import UNREVOKED, Role
from corral.registry.visibility import hidden_among
from corral.routing.server_snapshot import SERVER_COLUMNS, ServerSnapshot, server_snapshot
from corral.spec.settings.policy import Policy

_DEPLOYED = (
    sa.select(*SERVER_COLUMNS, *attempts.c["attempt_id", "server_id"])
    .add_columns(*submissions.c["id", "cluster", "visibility"])
    .select_from(attempts)
    .join(submissions, submissions.c.attempt == attempts.c.attempt_id)
    .join(servers, servers.c.id == attempts.c.server_id)
    .where(submissions.c.status == "deployed", ~submissions.c.is_judge)
)
_TOKENS = UNREVOKED.with_only_columns(*tokens.c["digest", "name", "role", "routes", "expires_at"])
_CLUSTERS = sa.select(clusters.c.name, sa.cast(clusters.c.settings, sa.Text))


@dataclass(frozen=True)
class TokenGrant:
    """A token that has not been revoked."""

    name: str
    role: Role
    routes: list[str] | None
    expires_at: datetime | None
    requests_per_second: float
    """0 if no cluster limits it."""


@dataclass(frozen=True)
class RoutingSnapshot:
    routes: Mapping[str, Route] = field(default_factory=dict)
    models: Mapping[str, Attempt] = field(default_factory=dict)
    """The deployed ones, by submission id."""
    stamps: Mapping[str, Hashable] = field(default_factory=dict)
    """For each attempt, the parts that can change while it is deployed."""
    grants: Mapping[str, TokenGrant] = field(default_factory=dict)
    """By the token's hash."""
    allowed_origins: frozenset[str] = frozenset()
    """Those of all clusters, since a browser asks before it names a model."""
    takes_images: bool = False
    """Whether any model does."""
    roll_calls: Mapping[str, int] = field(default_factory=dict)
    """The latest that each gateway had been asked to answer when this was read."""
    hidden: frozenset[str] = frozenset()
    """The models that only their developers and the operators may use."""
    servers: Mapping[str, ServerSnapshot] = field(default_factory=dict)
    """Those of the models, by server id."""
    controllers: frozenset[str] = frozenset()
    """The leases that running controllers hold."""


def read_snapshot(registry: Registry, earlier: RoutingSnapshot) -> RoutingSnapshot:
    """It is read twice a second, so an attempt that has not changed is not parsed again."""
    with registry.database.reading() as connection:
        roll_calls = read_roll_calls(connection)
        routes = read_routes(connection)  # Before the models, so that it names none that is newer.
        deployed = connection.execute(_DEPLOYED).all()
        settings = {row[0]: row[1] for row in connection.execute(_CLUSTERS)}
        unrevoked = connection.execute(_TOKENS).all()
        controllers = frozenset(live_names(connection, CONTROLLER))
    stamps = {row.attempt_id: settings[row.cluster] for row in deployed}
    found = {row.server_id: server_snapshot(*row[: len(SERVER_COLUMNS)]) for row in deployed}
    hidden = hidden_among({row.id: row.visibility for row in deployed}, routes)
    known = {attempt.owner.attempt: attempt for attempt in earlier.models.values()}
    if changed := [key for key, stamp in stamps.items() if stamp != earlier.stamps.get(key)]:
        fresh = registry.attempts(attempts.c.attempt_id.in_(changed))
        known |= {attempt.owner.attempt: attempt for attempt in fresh}
    models = {known[it].owner.submission_id: known[it] for it in stamps}
    grants = {
        digest: TokenGrant(name, role, allowed, expires_at, _rate_of(name, settings.values()))
        for digest, name, role, allowed, expires_at in unrevoked
    }
    policies = map(_policy_in, settings.values())
    origins = frozenset(origin for each in policies for origin in each.gateway.allowed_origins)
    takes_images = any(each.capabilities and each.capabilities.images for each in models.values())
    return RoutingSnapshot(
        routes,
        models,
        stamps,
        grants,
        origins,
        takes_images,
        roll_calls,
        hidden,
        found,
        controllers,
    )


def fallback_order(route: Route, user: str) -> list[str]:
    """The model that should answer this user, and then those that stand in if it cannot."""
    canary = route.canary if route.canary and _draw(route, user) < route.canary_share else None
    return list(dict.fromkeys(filter(None, (canary, route.stable, route.previous))))


def _rate_of(name: str, snapshots: Iterable[str]) -> float:
    rates = (_policy_in(each).quota_of(name).requests_per_second for each in snapshots)
    return min(filter(None, rates), default=0)


@lru_cache(maxsize=256)
def _policy_in(snapshot: str) -> Policy:
    return SettingsSnapshot.read(json.loads(snapshot)).settings.policy


def _draw(route: Route, user: str) -> float:
    """Fixed for a canary, so that its users stay as its share grows; the next one gets others."""
    key = f"{route.name} {route.canary} {user}".encode(errors="replace")
    return int.from_bytes(hashlib.blake2b(key, digest_size=6).digest()) / 2**48
