"""Whether a canary is worse than the stable model, by tests that may be looked at at any time."""

import math
from dataclasses import dataclass
from typing import Literal

from corral.routing.traffic import Traffic
from corral.spec.settings.routes import CanaryPolicy

Verdict = Literal["pass", "fail", "inconclusive"]

FALSE_ALARM_RATE = 0.05
"""The most often that an equal canary fails, over all of its steps and measures."""
NEGLIGIBLE_RATE = 0.01
NEGLIGIBLE_SECONDS = 0.1
_MAX_EXTRA_UNFINISHED = 0.05
_RATIOS = (1.2, 2, 5, 20, 100)


@dataclass(frozen=True)
class Rate:
    bad: int
    of: int

    @property
    def share(self) -> float:
        return self.bad / self.of if self.of else 0

    def __str__(self) -> str:
        return f"{self.bad:,} of {self.of:,}"


@dataclass(frozen=True)
class Measure:
    name: str
    canary: Rate
    stable: Rate
    log_evidence: float
    """That the canary is worse."""

    @property
    def is_suspect(self) -> bool:
        return self.log_evidence > 0 and self.canary.share > self.stable.share + NEGLIGIBLE_RATE


@dataclass(frozen=True)
class Assessment:
    verdict: Verdict
    """While a step has time left, `inconclusive` means that it goes on."""
    reason: str
    measures: tuple[Measure, ...]
    log_bar: float
    """The evidence at which a measure fails the canary."""


def log_evidence(of_canary: int, of_stable: int, share: float) -> float:
    """The log of how much likelier these mishaps are if the canary has more than its share.

    If the two are equal, each mishap is the canary's with probability `share`, however the rate
    varies with time, so an outage of both blames neither. The likelihood ratio, averaged over
    ratios fixed in advance, is then a martingale, which by Ville's inequality ever reaches 1/alpha
    with probability at most alpha. `python -m benchmarks.canary` checks that.
    """
    mishaps = of_canary + of_stable
    logs = [of_canary * math.log(r) - mishaps * math.log1p(share * (r - 1)) for r in _RATIOS]
    return max(logs) + math.log(sum(math.exp(each - max(logs)) for each in logs) / len(logs))


def assess(
    canary: Traffic, stable: Traffic, battles: tuple[int, int], policy: CanaryPolicy
) -> Assessment:
    """`battles` is how many of their battles the canary has lost, and how many the other."""
    # The share that it really got: users are split, and some send far more than others.
    share = canary.begun / (canary.begun + stable.begun) if canary.begun else 0

    def measure(name: str, of_canary: int, of_stable: int) -> Measure:
        rates = Rate(of_canary, canary.begun), Rate(of_stable, stable.begun)
        return Measure(name, *rates, log_evidence(of_canary, of_stable, share))

    # Within the allowed slowdown, no more of its replies pass its bar than the other's pass theirs.
    usual_seconds = stable.percentile_seconds(90) or math.inf
    allowed_seconds = usual_seconds * policy.max_slowdown + NEGLIGIBLE_SECONDS
    of_traffic = (
        measure("errors", canary.outcomes["error"], stable.outcomes["error"]),
        measure("empty or degenerate", canary.outcomes["defect"], stable.outcomes["defect"]),
        measure(
            "slow replies", canary.slower_than(allowed_seconds), stable.slower_than(usual_seconds)
        ),
    )
    lost, won = (Rate(each, sum(battles)) for each in battles)
    measures = (*of_traffic, Measure("battles lost", lost, won, log_evidence(*battles, 0.5)))
    log_bar = math.log(len(measures) * len(policy.steps) / FALSE_ALARM_RATE)

    verdict: Verdict
    worst = max(measures, key=lambda each: each.log_evidence)
    if worst.log_evidence >= log_bar:
        verdict, reason = "fail", f"it is worse on {_compared(worst)}"
    elif doubt := _doubt(canary, stable, of_traffic, policy.min_requests):
        verdict, reason = "inconclusive", doubt
    else:
        verdict, reason = "pass", f"it was not found worse in {canary.begun:,} requests"
    return Assessment(verdict, reason, measures, log_bar)


def _doubt(
    canary: Traffic, stable: Traffic, measures: tuple[Measure, ...], min_requests: int
) -> str | None:
    """Why a canary that has not failed has not passed either."""
    if min(canary.outcomes["sound"], stable.outcomes.total()) < min_requests:
        return (
            f"it gave {canary.outcomes['sound']:,} sound replies and the stable model had "
            f"{stable.outcomes.total():,} requests, where each needs {min_requests:,}"
        )
    if suspect := next((each for each in measures if each.is_suspect), None):
        return f"it may be worse on {_compared(suspect)}"
    # A request that hangs is no error until it times out, and the others would pass before then.
    if canary.unfinished / canary.begun > stable.unfinished / stable.begun + _MAX_EXTRA_UNFINISHED:
        return f"{canary.unfinished:,} of its requests have no answer yet"
    return None


def _compared(measure: Measure) -> str:
    return f"{measure.name} ({measure.canary}, against the stable model's {measure.stable})"
