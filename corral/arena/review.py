"""Applying the rules of retirement to the registry's models, cluster by cluster."""

import logging
from collections.abc import Container
from datetime import datetime, timedelta
from typing import Any

import sqlalchemy as sa

from corral.arena.leaderboard import Arena, rate_registry
from corral.arena.retirement import MIN_VOTERS, Contender, Verdict, judge
from corral.registry.registry import Registry
from corral.registry.routes import routes_by_model

logger = logging.getLogger(__name__)


def review(registry: Registry, at: datetime, sparing: Container[str] = ()) -> list[Verdict]:
    """The verdicts on all clusters but those in `sparing`. It changes nothing."""
    arena = rate_registry(registry)
    known = {model.id for model in arena.models}
    with registry.database.reading() as connection:
        routes = routes_by_model(connection)
    verdicts = []
    for cluster, policy in sorted(arena.policies.items()):
        for name in sorted({policy.arena.anchor, *policy.arena.retirement.pinned} - {"", *known}):
            logger.warning("The policy of %s names %s, which is no submission.", cluster, name)
        contenders = [
            _contender(model, arena, at, routes[model.id])
            for model in arena.models
            if model.cluster == cluster
            and model.status in ("deployed", "inactive")
            and not (model.is_judge and model.status == "deployed")
        ]
        verdicts += [] if cluster in sparing else judge(contenders, policy.arena)
    return verdicts


def _contender(model: sa.Row[Any], arena: Arena, at: datetime, routes: list[str]) -> Contender:
    deployed, rating = model.status == "deployed", arena.ratings.by_model.get(model.id)
    quiet_since = model.last_used_at if deployed else model.changed_at
    anchor = arena.policies[model.cluster].arena.anchor
    return Contender(
        submission_id=model.id,
        attempt=model.attempt,
        deployed=deployed,
        quiet_hours=(at - quiet_since) / timedelta(hours=1),
        battles=model.num_battles,
        has_few_voters=bool(rating and rating.voters < MIN_VOTERS),
        rating=rating and rating.points,
        versus_anchor=arena.ratings.difference(model.id, anchor),
        routes=tuple(routes),
        is_pinned=model.is_pinned,
    )
