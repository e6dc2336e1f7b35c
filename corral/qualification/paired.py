"""From paired results to verdicts. `python -m benchmarks.qualification simulated` checks them."""

import math
from collections.abc import Sequence
from statistics import NormalDist, fmean, stdev

from scipy.optimize import brentq
from scipy.special import stdtrit

from corral.qualification.report import Measure, Verdict

_Z = NormalDist().inv_cdf(0.975)
_POWER = _Z + NormalDist().inv_cdf(0.8)
_WIDEST_MARGIN = 0.5
LOSS_MARGIN = 0.05

Results = Sequence[tuple[bool, bool]]
"""For each item, whether the candidate got it right, and whether the stable model did."""


def paired_interval(better: int, worse: int, items: int) -> tuple[float, float]:
    """Tango's score interval for the change. It stays wide where few items never disagree."""

    def lower(better: int, worse: int) -> float:
        def excess(change: float) -> float:
            # The likeliest share of worse items, given this change, solves a quadratic.
            b = -better - worse + (2 * items - better + worse) * change
            share = (math.sqrt(max(0, b**2 + 8 * items * worse * change * (1 - change))) - b) / (
                4 * items
            )
            variance = items * (2 * share + change * (1 - change))
            return better - worse - items * change - _Z * math.sqrt(max(0, variance))

        if worse == items:
            return -1.0
        return float(brentq(excess, -1, (better - worse) / items - 1e-9))

    return lower(better, worse), -lower(worse, better)


def margin_for(items: int, wanted: float) -> float:
    """Wider where there are too few items for an equal model to clear the margin that is wanted.

    Equal models that disagree on 15% of items clear 1.8 / sqrt(items) about 99 times in 100.
    """
    if_none_differ = -paired_interval(0, 0, items)[0]
    return max(wanted, min(_WIDEST_MARGIN, 1.8 / math.sqrt(items)), if_none_differ)


def compare(name: str, results: Results, wanted: float, *, may_widen: bool = True) -> Measure:
    """However wide the margin is, the drop that was seen must be within the one that is wanted."""
    items = len(results)
    if not any(map(any, results)):
        return Measure(name=name, items=items, note="both models score nothing")
    better, worse = results.count((True, False)), results.count((False, True))
    change, interval = (better - worse) / items, paired_interval(better, worse, items)
    margin = margin_for(items, wanted) if may_widen else wanted
    verdict = _verdict(change, interval, margin)
    disagreements = max(better + worse, _POWER**2)  # A drop is itself made of them.
    return Measure(
        name=name,
        verdict="inconclusive" if verdict == "pass" and change < -wanted else verdict,
        items=items,
        candidate=fmean(ours for ours, _ in results),
        stable=fmean(theirs for _, theirs in results),
        change=change,
        interval=interval,
        margin=margin,
        smallest_drop=min(1, _POWER * math.sqrt(disagreements) / items),
        better=better,
        worse=worse,
    )


def compare_loss(bits_per_byte: Sequence[tuple[float, float]]) -> Measure:
    """Of each passage, the candidate's and the stable model's."""
    candidate, stable = map(fmean, zip(*bits_per_byte, strict=True))
    changes = [(theirs - ours) / (stable or 1) for ours, theirs in bits_per_byte]
    change, error = fmean(changes), stdev(changes) / math.sqrt(len(changes))
    half = float(stdtrit(len(changes) - 1, 0.975)) * error
    interval = change - half, change + half
    return Measure(
        name="loss",
        role="loss",
        verdict=_verdict(change, interval, LOSS_MARGIN),
        items=len(changes),
        candidate=candidate,
        stable=stable,
        change=change,
        interval=interval,
        margin=LOSS_MARGIN,
        smallest_drop=_POWER * error,
        better=sum(each > 0 for each in changes),
        worse=sum(each < 0 for each in changes),
    )


def decide(measures: Sequence[Measure]) -> tuple[Verdict, str]:
    """The verdict, and why. The first measure is the built-in tasks."""
    tasks = measures[0]
    if failed := [it for it in measures if it.verdict == "fail" and it.role != "loss"]:
        return "fail", f"it is worse on {', and on '.join(map(_scores, failed[:2]))}"
    # Tuning for a style raises the loss too, so that counts only beside a real drop on the tasks.
    has_lost_loss = any(it.role == "loss" and it.verdict == "fail" for it in measures)
    if has_lost_loss and tasks.interval and tasks.interval[1] < 0:
        return "fail", f"it is worse both on the loss and on {_scores(tasks)}"
    if not tasks.interval:
        return "inconclusive", "neither model got any task right"
    if doubts := [it for it in measures if it.verdict == "inconclusive" and it.role == "gate"]:
        return "inconclusive", f"it may be worse on {_scores(doubts[0])}"
    return "pass", f"it is within the margin or better on {_scores(tasks)}"


def _verdict(change: float, interval: tuple[float, float], margin: float) -> Verdict:
    lower, upper = interval
    if lower >= -margin:
        return "pass"
    return "fail" if upper < 0 and change <= -margin else "inconclusive"


def _scores(measure: Measure) -> str:
    ours, theirs = (round((it or 0) * measure.items) for it in (measure.candidate, measure.stable))
    return f"{measure.name} ({ours} of {measure.items}, against {theirs})"
