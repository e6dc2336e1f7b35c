"""Whether a canary is worse than the stable model, by tests that may be looked at at any time.

Users are split, and not requests, so users are what is counted. Each weighs 1 however much they
send, and the one who fared worst on the canary is not held against it.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

from corral.routing.traffic import Outcome, Requests, Traffic
from corral.spec.settings.routes import CanaryPolicy

Verdict = Literal["pass", "fail", "inconclusive"]
Votes = Sequence[float]
"""For each voter, the share of their battles between the two that the canary lost."""

FALSE_ALARM_RATE = 0.05
"""The most often that an equal canary fails, over all of its steps and measures."""
NEGLIGIBLE_RATE = 0.01
NEGLIGIBLE_SECONDS = 0.1
_MAX_EXTRA_UNFINISHED = 0.05
_RATIOS = (1.2, 2, 5, 20, 100)


@dataclass(frozen=True)
class Rate:
    """One kind of mishap among one model's users."""

    users: int
    hit: int
    """The users who met it at all, which tells soonest of a rare one."""
    weight: float
    """The sum of each user's share of requests with it, which tells even once all have."""
    worst: float = 0
    """The largest of those shares."""

    @classmethod
    def over(cls, shares: Sequence[float]) -> "Rate":
        return cls(len(shares), len(shares) - shares.count(0), sum(shares), max(shares, default=0))

    def without_worst(self) -> "Rate":
        return Rate(self.users - 1, self.hit - 1, self.weight - self.worst) if self.hit else self

    def exceeds(self, other: "Rate", by: float) -> bool:
        ours, theirs = max(1, self.users), max(1, other.users)
        return (
            max(self.hit / ours - other.hit / theirs, self.weight / ours - other.weight / theirs)
            > by
        )

    def __str__(self) -> str:
        often = f", {self.weight / self.hit:.0%} of the time" if self.weight < self.hit else ""
        return f"{self.hit:,} of {self.users:,} users{often}"


@dataclass(frozen=True)
class Measure:
    name: str
    canary: Rate
    stable: Rate
    log_evidence: float
    """That the canary is worse."""

    @classmethod
    def of(cls, name: str, canary: Rate, stable: Rate, share: float) -> "Measure":
        """The evidence is the mean of that from the two ways to count."""
        held = canary.without_worst()
        logs = (
            log_evidence(held.hit, stable.hit, share),
            log_evidence(held.weight, stable.weight, share),
        )
        return cls(name, canary, stable, _log_mean(logs))

    @property
    def is_suspect(self) -> bool:
        leans = self.canary.without_worst().exceeds(self.stable, NEGLIGIBLE_RATE)
        return self.log_evidence > 0 and leans


@dataclass(frozen=True)
class Assessment:
    verdict: Verdict
    """While a step has time left, `inconclusive` means that it goes on."""
    reason: str
    measures: tuple[Measure, ...]
    log_bar: float
    """The evidence at which a measure fails the canary."""
    waiting_for: str = ""


def log_evidence(of_canary: float, of_stable: float, share: float) -> float:
    """The log of how much likelier these mishaps are if the canary has more than its share.

    If the two are equal, each mishap is the canary's with probability `share`, however the rate
    varies with time, so an outage of both blames neither. The likelihood ratio, averaged over
    ratios fixed in advance, is then a martingale, which by Ville's inequality ever reaches 1/alpha
    with probability at most alpha. A part of a mishap only makes it more cautious, by Jensen's
    inequality. But a user's part changes as they go on, so `python -m benchmarks.canary` checks it.
    """
    mishaps = of_canary + of_stable
    logs = [of_canary * math.log(r) - mishaps * math.log1p(share * (r - 1)) for r in _RATIOS]
    return _log_mean(logs)


def _log_mean(logs: Sequence[float]) -> float:
    return max(logs) + math.log(sum(math.exp(each - max(logs)) for each in logs) / len(logs))


def assess(canary: Traffic, stable: Traffic, votes: Votes, policy: CanaryPolicy) -> Assessment:
    ours, theirs = canary.users, stable.users
    share = len(ours) / (len(ours) + len(theirs)) if ours else 0  # What it really got.

    def of_outcome(name: str, outcome: Outcome) -> Measure:
        rates = (_rate(users, lambda it: it.outcomes[outcome]) for users in (ours, theirs))
        return Measure.of(name, next(rates), next(rates), share)

    # Within the allowed slowdown, no more of its replies pass its bar than the other's pass theirs.
    usual_seconds = stable.percentile_seconds(90) or math.inf
    allowed_seconds = usual_seconds * policy.max_slowdown + NEGLIGIBLE_SECONDS
    of_traffic = (
        of_outcome("errors", "error"),
        of_outcome("empty or degenerate", "defect"),
        of_outcome("running to the limit", "cut_off"),
        Measure.of(
            "slow replies",
            _rate(ours, lambda it: it.slower_than(allowed_seconds)),
            _rate(theirs, lambda it: it.slower_than(usual_seconds)),
            share,
        ),
    )
    lost, won = Rate.over(votes), Rate.over([1 - each for each in votes])
    measures = (*of_traffic, Measure.of("battles lost", lost, won, 0.5))
    log_bar = math.log(len(measures) * len(policy.steps) / FALSE_ALARM_RATE)

    worst = max(measures, key=lambda each: each.log_evidence)
    if worst.log_evidence >= log_bar:
        return Assessment("fail", f"it is worse on {_compared(worst)}", measures, log_bar)
    if wanted := _wanted(canary, stable, of_traffic, policy):
        return Assessment("inconclusive", f"it was waiting for {wanted}", measures, log_bar, wanted)
    reason = f"it was not found worse in {canary.begun:,} requests from {len(ours):,} users"
    return Assessment("pass", reason, measures, log_bar)


def _rate(users: Sequence[Requests], count: Callable[[Requests], int]) -> Rate:
    """A gateway that could not report may have lost a request's start, and not its end."""
    return Rate.over([min(1, max(0, count(user) / user.begun)) for user in users])


def _wanted(
    canary: Traffic, stable: Traffic, measures: tuple[Measure, ...], policy: CanaryPolicy
) -> str:
    """What a canary that has not failed needs in order to pass."""
    fewest_users = min(policy.min_users, policy.min_requests)
    missing = {
        "sound replies from the canary": policy.min_requests - canary.sound,
        "users on the canary": fewest_users - len(canary.users),
        "requests to the stable model": policy.min_requests - stable.outcomes.total(),
        "users on the stable model": fewest_users - len(stable.users),
    }
    if wanted := [f"{count:,} more {what}" for what, count in missing.items() if count > 0]:
        return ", ".join(wanted)
    if suspect := next((each for each in measures if each.is_suspect), None):
        return f"more evidence, since it may be worse on {_compared(suspect)}"
    # A request that hangs is no error until it times out, and the others would pass before then.
    ours, theirs = (_rate(each.users, lambda it: it.unfinished) for each in (canary, stable))
    if ours.without_worst().exceeds(theirs, _MAX_EXTRA_UNFINISHED):
        return f"answers to {canary.unfinished:,} of its requests"
    return ""


def _compared(measure: Measure) -> str:
    return f"{measure.name} ({measure.canary}; with the stable model, {measure.stable})"
