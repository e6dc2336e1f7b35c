"""The leaderboard: ratings beside what else is known of each model."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
import sqlalchemy as sa

from corral.arena.battle_files import read_battles
from corral.arena.ledger import read_named_votes, read_pairs
from corral.arena.ratings import MAX_MODELS, Flag, Rating, Ratings, rate
from corral.arena.tally import Tally
from corral.arena.texts import forget_old_texts
from corral.basics.errors import RefusedError
from corral.basics.values import Value
from corral.checks.reports import JudgeCheck
from corral.checks.safety import wilson_interval
from corral.registry.record import ineligible_reason
from corral.registry.registry import Registry
from corral.registry.schema import status_changes, submissions
from corral.spec.ids import readable_name
from corral.spec.settings.policy import ArenaPolicy, Policy
from corral.spec.status import LIVE, Status

RATED_MODELS = 1000
"""A fit's time is cubic in its models, so the oldest retired ones are left out beyond this."""

_STORED = ("celo_rating", "rating_lower", "rating_upper", "ineligible_reason")

logger = logging.getLogger(__name__)


class Standing(Value):
    """One line of the leaderboard. What is hidden or not measured is null."""

    rank: int | None = None
    """Among the models that are eligible and whose rating is shown and not flagged."""
    submission_id: str
    model_name: str | None = None
    celo_rating: float | None = None
    rating_lower: float | None = None
    """With `rating_upper`, the 95% interval."""
    rating_upper: float | None = None
    rating_flag: Flag | None = None
    """Why the battles alone do not determine the rating, if they do not."""
    num_battles: int = 0
    num_wins: int = 0
    num_losses: int = 0
    num_ties: int = 0
    win_ratio: float | None = None
    battles_needed: int = 0
    """Before its rating is shown."""
    status: Status | None = None
    family_friendly_score: float | None = None
    family_friendly_standard_error: float | None = None
    family_friendly_interval: tuple[float, float] | None = None
    """Wilson's, at 95%."""
    judge_check: JudgeCheck | None = None
    latency_p50_seconds: float | None = None
    latency_p95_seconds: float | None = None
    ineligible_reason: str | None = None


@dataclass(frozen=True)
class Arena:
    """The registry's models, rated under the policies in force."""

    models: Sequence[sa.Row[Any]]
    policies: dict[str, Policy]
    pairs: pd.DataFrame
    ratings: Ratings


def rate_registry(registry: Registry) -> Arena:
    history = sa.select(sa.func.max(status_changes.c.at)).where(
        status_changes.c.submission_id == submissions.c.id
    )
    query = sa.select(
        submissions,
        history.scalar_subquery().label("changed_at"),
        history.where(status_changes.c.status == "deployed").scalar_subquery().label("deployed_at"),
    )
    with registry.database.reading() as connection:
        models = connection.execute(query.order_by(submissions.c.created_at.desc())).all()
        named, pairs = read_named_votes(connection), read_pairs(connection)
    policies = registry.clusters.policies()
    # All clusters share one scale: that of the first, by name, which names an anchor.
    arenas = [policies[cluster].arena for cluster in sorted(policies)]
    scale = min(arenas, key=lambda arena: not arena.anchor, default=ArenaPolicy())
    rated = _to_rate(models, scale.anchor)
    among_them = pairs[pairs["model_a"].isin(rated) & pairs["model_b"].isin(rated)]
    tally = Tally.of_pairs(among_them).with_voters(named)
    return Arena(models, policies, pairs, _rate(tally, scale))


def _to_rate(newest_first: Sequence[sa.Row[Any]], anchor: str) -> list[str]:
    battled = [model for model in newest_first if model.num_battles]
    live = [model.id for model in battled if model.status in LIVE or model.id == anchor]
    retired = [model.id for model in battled if model.status not in LIVE and model.id != anchor]
    rated = live[:MAX_MODELS] + retired[: max(0, RATED_MODELS - len(live))]
    if len(rated) < len(battled):
        logger.info("Rating only the live and the newest models, %d in all.", len(rated))
    return rated


def refresh_leaderboard(registry: Registry) -> list[Standing]:
    """Rate all battles so far, and bring the records' ratings and eligibility up to date.

    It runs often, so it also deletes the conversations whose time is up.
    """
    forget_old_texts(registry)
    arena = rate_registry(registry)
    standings, changes = [], []
    for model in arena.models:
        rating = arena.ratings.by_model.get(model.id)
        if model.num_battles and not rating and model.status not in LIVE:
            continue  # Too old to be rated again. Its record keeps its last rating.
        standing = _of_model(model, rating, arena.policies[model.cluster].arena)
        if rating or (model.status == "deployed" and not model.is_judge):
            standings.append(standing)
        derived = {name: getattr(standing, name) for name in _STORED}
        if any(value != getattr(model, name) for name, value in derived.items()):
            changes.append({"model": model.id, "as_read": model.status, **derived})
    if changes:
        unless_moved = submissions.update().where(
            submissions.c.id == sa.bindparam("model"),
            submissions.c.status == sa.bindparam("as_read"),
        )
        with registry.database.writing() as connection:
            connection.execute(unless_moved, changes)
    return _ranked(standings)


def leaderboard_of_file(path: Path, anchor: str = "") -> list[Standing]:
    """Rate every model in a file of battles, however few it has had, and store nothing."""
    tally = Tally.of_battles(battles := read_battles(path)).with_voters(battles)
    if anchor and anchor not in tally.models:
        raise RefusedError(f"The anchor {anchor} has no battle in {path}.", "Check its spelling.")
    ratings = _rate(tally, ArenaPolicy(anchor=anchor))
    return _ranked(_standing(model, rating) for model, rating in ratings.by_model.items())


def _rate(tally: Tally, policy: ArenaPolicy) -> Ratings:
    ratings = rate(tally, policy.anchor, policy.anchor_rating)
    if policy.anchor and not ratings.anchor:
        logger.warning(
            "The anchor %s has no firm rating yet, so the mean fixes the scale.", policy.anchor
        )
    return ratings


def _of_model(model: sa.Row[Any], rating: Rating | None, policy: ArenaPolicy) -> Standing:
    safety, percentiles = model.family_friendly or {}, (model.stress or {}).get("percentiles", {})
    rated = (
        _standing(model.id, rating, policy.min_battles)
        if rating
        else Standing(submission_id=model.id)
    )
    return rated.replace(
        model_name=readable_name(model.id, model.spec["model_name"], model.spec["model_repo"]),
        battles_needed=max(0, max(1, policy.min_battles) - (rating.battles if rating else 0)),
        status=model.status,
        family_friendly_score=safety.get("score"),
        family_friendly_standard_error=safety.get("standard_error"),
        family_friendly_interval=(interval := safety.get("interval")) and tuple(interval),
        judge_check=(check := safety.get("judge_check")) and JudgeCheck.read(check),
        latency_p50_seconds=percentiles.get("50"),
        latency_p95_seconds=percentiles.get("95"),
        ineligible_reason=ineligible_reason(model, policy, ever_deployed=bool(model.deployed_at)),
    )


def _standing(model: str, rating: Rating, min_battles: int = 0) -> Standing:
    record = Standing(
        submission_id=model,
        num_battles=rating.battles,
        num_wins=rating.wins,
        num_losses=rating.battles - rating.wins - rating.ties,
        num_ties=rating.ties,
        win_ratio=rating.wins / rating.battles,
    )
    if rating.battles < min_battles:
        return record
    # Rounded, so that the last bits of the arithmetic neither order equal models nor count as news.
    points, lower, upper = (round(each, 6) for each in (rating.points, rating.lower, rating.upper))
    return record.replace(
        celo_rating=points, rating_lower=lower, rating_upper=upper, rating_flag=rating.flag
    )


def _ranked(standings: Iterable[Standing]) -> list[Standing]:
    def order(each: Standing) -> tuple[bool, float, int, str]:
        rating = each.celo_rating
        merit = _sure_share_of_wins(each) if rating is None else rating
        return rating is None, -merit, -each.num_battles, each.submission_id

    result, rank = [], 0
    for each in sorted(standings, key=order):
        if each.celo_rating is not None and not each.rating_flag and not each.ineligible_reason:
            each = each.replace(rank=(rank := rank + 1))
        result.append(each)
    return result


def _sure_share_of_wins(standing: Standing) -> float:
    """The low end of its interval, so that neither many battles nor one lucky one lead the list."""
    won = standing.num_wins + standing.num_ties // 2
    return wilson_interval(won, standing.num_battles)[0] if standing.num_battles else 0
