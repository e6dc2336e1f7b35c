"""Applying the rules of retirement to the registry's models, cluster by cluster."""

import logging
from collections.abc import Container
from datetime import datetime, timedelta
from functools import partial
from typing import Any

import sqlalchemy as sa

from corral.arena.leaderboard import Arena, rate_registry
from corral.arena.retirement import MIN_VOTERS, Contender, Verdict, judge
from corral.basics.errors import CorralError
from corral.preflight.origins import require_still_there
from corral.registry.attempt import AddSecrets
from corral.registry.registry import Registry
from corral.registry.routes import routes_by_model
from corral.registry.schema import attempts, battles, submissions

logger = logging.getLogger(__name__)


def review(
    registry: Registry,
    at: datetime,
    sparing: Container[str] = (),
    add_secrets: AddSecrets = lambda snapshot: snapshot.settings,
) -> list[Verdict]:
    """The verdicts on all clusters but those in `sparing`. It changes nothing."""
    arena = rate_registry(registry)
    known = {model.id for model in arena.models}
    with registry.database.reading() as connection:
        routes = routes_by_model(connection)
        fresh = _battles_since_redeploy(connection)
    why_last_copy = partial(_why_last_copy, registry, add_secrets)
    verdicts = []
    for cluster, policy in sorted(arena.policies.items()):
        for name in sorted({policy.arena.anchor, *policy.arena.retirement.pinned} - {"", *known}):
            logger.warning("The policy of %s names %s, which is no submission.", cluster, name)
        contenders = [
            _contender(model, arena, at, routes[model.id], fresh.get(model.id))
            for model in arena.models
            if model.cluster == cluster
            and model.status in ("deployed", "inactive")
            and not (model.is_judge and model.status == "deployed")
        ]
        verdicts += [] if cluster in sparing else judge(contenders, policy.arena, why_last_copy)
    return verdicts


def _battles_since_redeploy(connection: sa.Connection) -> dict[str, int]:
    """For each deployed model that has been redeployed."""
    fought = (battles.c.model_a == submissions.c.id) | (battles.c.model_b == submissions.c.id)
    since = battles.c.counted_at > attempts.c.created_at
    count = sa.select(sa.func.count()).select_from(battles).where(fought, since)
    query = (
        sa.select(submissions.c.id, count.scalar_subquery())
        .join(attempts, attempts.c.attempt_id == submissions.c.attempt)
        .where(submissions.c.status == "deployed", attempts.c.is_redeploy)
    )
    return dict(connection.execute(query).all())


def _why_last_copy(registry: Registry, add_secrets: AddSecrets, submission_id: str) -> str | None:
    """A source that cannot be asked counts as gone, until it answers again."""
    attempt = registry.attempt(submission_id)
    try:
        if attempt.plan:
            settings = add_secrets(attempt.initial_settings.needing("hub", "store"))
            require_still_there(attempt.plan.weights, settings)
    except CorralError as error:
        logger.warning("%s is kept past its retention. %s", submission_id, error.message)
        return f"its weights may be the last copy. {error.message}"
    return None


def _contender(
    model: sa.Row[Any], arena: Arena, at: datetime, routes: list[str], fresh: int | None
) -> Contender:
    deployed, rating = model.status == "deployed", arena.ratings.by_model.get(model.id)
    quiet_since = model.last_used_at if deployed else model.changed_at
    anchor = arena.policies[model.cluster].arena.anchor
    return Contender(
        submission_id=model.id,
        attempt=model.attempt,
        deployed=deployed,
        quiet_hours=(at - quiet_since) / timedelta(hours=1),
        battles=model.num_battles,
        battles_since_redeploy=fresh,
        has_few_voters=bool(rating and rating.voters < MIN_VOTERS),
        rating=rating and rating.points,
        versus_anchor=arena.ratings.difference(model.id, anchor),
        routes=tuple(routes),
        is_pinned=model.is_pinned,
    )
