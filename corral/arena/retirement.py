"""Which models to take out of service, and on what evidence."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from typing import Literal, get_args

import numpy as np
from pydantic import computed_field

from corral.arena.ratings import Estimate
from corral.basics.values import Value
from corral.spec.settings.policy import ArenaPolicy

Reason = Literal["shown worse", "idle", "quota met", "retention over"]
"""In order of urgency."""

MIN_VOTERS = 5
"""Fewer cannot say how far tastes differ, so their votes alone show no model to be worse."""
_SHORTFALLS_POINTS = (25, 50, 100, 200, 400, 800)


class Contender(Value):
    """What the rules need to know of a deployed or an inactive model."""

    submission_id: str
    attempt: str
    deployed: bool
    quiet_hours: float
    """Since it was last used if it is deployed; otherwise, since it became inactive."""
    battles: int = 0
    battles_since_redeploy: int | None = None
    has_few_voters: bool = False
    rating: float | None = None
    versus_anchor: Estimate | None = None
    routes: tuple[str, ...] = ()
    is_pinned: bool = False


class Verdict(Value):
    submission_id: str
    attempt: str
    """The one that was judged. A redeploy since then voids the verdict."""
    reason: Reason
    evidence: str
    spared: str | None = None
    """Why it stays all the same, if it does."""

    @computed_field  # type: ignore[prop-decorator]
    @property
    def action(self) -> Literal["deactivate", "teardown"]:
        return "teardown" if self.reason == "retention over" else "deactivate"

    @property
    def outcome(self) -> str:
        return f"spared: {self.spared}" if self.spared else self.action


def log_evidence_below(bar_points: float, difference: Estimate) -> float:
    """The log of how much likelier the battles are if the model is below the bar than at it.

    A 95% interval, looked at again and again, sooner or later excludes the truth. This ratio,
    averaged over shortfalls fixed in advance, is a martingale for a model at the bar. By Ville's
    inequality it ever reaches 1/alpha with probability at most alpha, however often one looks,
    as far as the estimate is normal. `python -m benchmarks.arena_simulations` checks that.
    """
    gap, variance = bar_points - difference.points, difference.standard_error**2
    logs = [shortfall * (gap - shortfall / 2) / variance for shortfall in _SHORTFALLS_POINTS]
    return float(np.logaddexp.reduce(logs)) - math.log(len(logs))


def is_shown_worse(difference: Estimate, policy: ArenaPolicy) -> bool:
    rules = policy.retirement
    if difference.standard_error == 0:  # The anchor itself.
        return False
    needed = -math.log(rules.false_retirement_rate)
    return log_evidence_below(rules.bar_points, difference) >= needed


def judge(
    contenders: Sequence[Contender],
    policy: ArenaPolicy,
    why_last_copy: Callable[[str], str | None] = lambda submission_id: None,
) -> list[Verdict]:
    """A verdict for each of one cluster's models that meets a reason to go.

    The most urgent and the lowest rated come first, so the limits spare the best. `why_last_copy`
    takes requests, so it is asked only about a teardown that nothing else prevents.
    """
    due = [(verdict, each) for each in contenders if (verdict := _find_reason(each, policy))]
    due.sort(
        key=lambda pair: (
            get_args(Reason).index(pair[0].reason),
            -math.inf if pair[1].rating is None else pair[1].rating,
            pair[1].submission_id,
        )
    )
    deployed = sum(each.deployed for each in contenders)
    taken: Counter[str] = Counter()
    verdicts = []
    for verdict, model in due:
        left = deployed - taken["deactivate"]
        spared = _protection(verdict, model, policy, left, taken[verdict.action])
        if not spared and verdict.action == "teardown":
            spared = why_last_copy(verdict.submission_id)
        taken[verdict.action] += spared is None
        verdicts.append(verdict.model_copy(update={"spared": spared}))
    return verdicts


def _find_reason(model: Contender, policy: ArenaPolicy) -> Verdict | None:
    verdict = partial(Verdict, submission_id=model.submission_id, attempt=model.attempt)
    rules, difference = policy.retirement, model.versus_anchor
    # Or the battles that retired it would undo its redeploy within minutes.
    fresh = model.battles_since_redeploy
    is_judged = fresh is None or fresh >= policy.min_battles
    has_evidence = is_judged and not model.has_few_voters
    if not model.deployed:
        if 0 < rules.retention_days <= (days := model.quiet_hours / 24):
            evidence = f"inactive for {days:.1f} days; the retention is {rules.retention_days:g}"
            return verdict(reason="retention over", evidence=evidence)
    elif difference and has_evidence and is_shown_worse(difference, policy):
        odds = log_evidence_below(rules.bar_points, difference)
        evidence = (
            f"{difference.points:+.0f} points (standard error {difference.standard_error:.0f}) "
            f"from the anchor {policy.anchor} after {model.battles:,} battles; the bar is "
            f"{rules.bar_points:+g}; p {_at_most(math.exp(-odds))}, allowing for repeated looks"
        )
        return verdict(reason="shown worse", evidence=evidence)
    elif 0 < rules.idle_hours <= model.quiet_hours:
        evidence = f"unused for {model.quiet_hours:.1f} hours; the limit is {rules.idle_hours:g}"
        return verdict(reason="idle", evidence=evidence)
    elif is_judged and 0 < rules.battle_quota <= model.battles:
        evidence = f"{model.battles:,} battles; the quota is {rules.battle_quota:,}"
        return verdict(reason="quota met", evidence=evidence)
    return None


def _at_most(probability: float) -> str:
    return "< 0.001" if probability < 0.001 else f"= {probability:.3f}"


def _protection(
    verdict: Verdict, model: Contender, policy: ArenaPolicy, deployed: int, taken: int
) -> str | None:
    rules = policy.retirement
    if model.routes:
        return f"it is on the route {' and '.join(model.routes)}"
    if verdict.submission_id == policy.anchor:
        return "it is the anchor"
    if model.is_pinned or verdict.submission_id in rules.pinned:
        return "it is pinned"
    if verdict.action == "deactivate" and deployed <= rules.keep_deployed:
        return f"the cluster keeps its last {rules.keep_deployed} deployed"
    if taken >= rules.max_per_run:
        return f"this run has reached its cap of {rules.max_per_run}"
    return None
