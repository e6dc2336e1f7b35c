"""All that a gateway needs from the registry, and who should answer a request."""

import hashlib
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field

import sqlalchemy as sa

from corral.registry.attempt import Attempt
from corral.registry.registry import Registry
from corral.registry.routes import Route, read_routes
from corral.registry.schema import attempts, clusters, submissions

_DEPLOYED = (
    sa.select(attempts.c.token, sa.cast(attempts.c.endpoint, sa.Text), submissions.c.cluster)
    .join(submissions, submissions.c.attempt == attempts.c.token)
    .where(submissions.c.status == "deployed", attempts.c.plan.is_not(None))
)
_CLUSTERS = sa.select(clusters.c.name, sa.cast(clusters.c.settings, sa.Text))


@dataclass(frozen=True)
class Table:
    routes: Mapping[str, Route] = field(default_factory=dict)
    models: Mapping[str, Attempt] = field(default_factory=dict)
    """The deployed ones, by submission id."""
    stamps: Mapping[str, Hashable] = field(default_factory=dict)
    """For each attempt, the parts that can change while it is deployed."""


def read_table(registry: Registry, earlier: Table) -> Table:
    """It is read twice a second, so an attempt that has not changed is not parsed again."""
    with registry.database.reading() as connection:
        routes = read_routes(connection)  # First, so that a model is never newer than the list.
        deployed = connection.execute(_DEPLOYED).all()
        settings = {row[0]: row[1] for row in connection.execute(_CLUSTERS)}
    stamps = {token: (endpoint, settings[cluster]) for token, endpoint, cluster in deployed}
    known = {attempt.owner.attempt: attempt for attempt in earlier.models.values()}
    if changed := [token for token in stamps if stamps[token] != earlier.stamps.get(token)]:
        fresh = registry.attempts(attempts.c.token.in_(changed))
        known |= {attempt.owner.attempt: attempt for attempt in fresh}
    return Table(routes, {known[it].owner.submission_id: known[it] for it in stamps}, stamps)


def line_up(route: Route, user: str) -> list[str]:
    """The model that should answer this user, and then those that stand in if it cannot."""
    canary = route.canary if route.canary and _draw(route, user) < route.canary_share else None
    return list(dict.fromkeys(filter(None, (canary, route.stable, route.previous))))


def _draw(route: Route, user: str) -> float:
    """Fixed for a canary, so that its users stay as its share grows; the next one gets others."""
    key = f"{route.name} {route.canary} {user}".encode(errors="replace")
    return int.from_bytes(hashlib.blake2b(key, digest_size=6).digest()) / 2**48
