"""Do the intervals cover, and is the retirement rule safe to run again and again?

    python -m benchmarks.arena_simulations

Battles are drawn from known ratings and go through the product's own fit and rule.
"""

import argparse
from dataclasses import dataclass, replace

import numpy as np

from corral.arena.ratings import POINTS_PER_LOGIT, rate
from corral.arena.retirement import is_shown_worse
from corral.arena.tally import Tally
from corral.spec.settings.policy import ArenaPolicy, RetirementPolicy

QUOTA = 5000
# Every 10 battles at first, where the normal approximation is weakest, and then every 50.
LOOKS = (*range(10, 500, 10), *range(500, QUOTA + 1, 50))


def draw(random, ratings, battles, tie_rate):
    """A tally of `battles` among evenly drawn pairs. Equal models tie at `tie_rate`."""
    a, b = np.triu_indices(len(ratings), 1)
    counts = random.multinomial(battles, np.full(len(a), 1 / len(a)))
    score = 1 / (1 + np.exp((ratings[b] - ratings[a]) / POINTS_PER_LOGIT))
    tie = tie_rate * 2 * np.minimum(score, 1 - score)
    chances = np.column_stack([score - tie / 2, 1 - score - tie / 2, tie])
    models = tuple(f"m{number:04d}" for number in range(len(ratings)))
    return Tally(models, a, b, *random.multinomial(counts, chances).T)


def met(tally):
    """`tally` without the pairs that have not met."""
    keep = tally.battles > 0
    names = ("a", "b", "wins_a", "wins_b", "ties")
    return replace(tally, **{name: getattr(tally, name)[keep] for name in names})


def coverage(*, models, battles_each, tie_rate, anchored, runs, seed=0):
    """The share of 95% intervals that hold the true rating."""
    random = np.random.default_rng(seed)
    covered = []
    for _ in range(runs):
        truth = random.normal(0, 100, models)
        truth += 1000 - (truth[0] if anchored else truth.mean())
        tally = met(draw(random, truth, models * battles_each // 2, tie_rate))
        ratings = list(rate(tally, tally.models[0] if anchored else "").by_model.values())
        checked = zip(ratings[anchored:], truth[anchored:], strict=True)
        covered += [rating.lower <= true <= rating.upper for rating, true in checked]
    return np.mean(covered)


@dataclass(frozen=True)
class Fates:
    retired: float
    """The share that were retired as worse before the quota."""
    mean_battles: float
    retired_by_interval: float
    """The same share if the rule were "the 95% interval is below the bar"."""


def fates(*, models, shortfall, tie_rate, runs, bar=0, looks=LOOKS, seed=0):
    """What becomes of models `shortfall` points below the bar, in an arena with the anchor.

    All but the anchor are such models. They battle on after a verdict, which is only recorded.
    """
    random = np.random.default_rng(seed)
    policy = ArenaPolicy(retirement=RetirementPolicy(bar_points=bar))
    truth = np.array([0] + [bar - shortfall] * (models - 1))
    used, retired, retired_by_interval = [], 0, 0
    for _ in range(runs):
        tally, played = draw(random, truth, 0, tie_rate), 0
        anchor, *contenders = tally.models
        worse, below = {}, set()
        for battles_each in looks:
            new = draw(random, truth, models * (battles_each - played) // 2, tie_rate)
            counts = ("wins_a", "wins_b", "ties")
            tally = replace(tally, **{c: getattr(tally, c) + getattr(new, c) for c in counts})
            played, ratings = battles_each, rate(met(tally), anchor)
            for model in contenders:
                if model not in worse and (difference := ratings.difference(model, anchor)):
                    if difference.upper < bar:
                        below.add(model)
                    if is_shown_worse(difference, policy):
                        worse[model] = ratings.by_model[model].battles
            if len(worse) == len(contenders):
                break
        used += [worse.get(model, QUOTA) for model in contenders]
        retired, retired_by_interval = retired + len(worse), retired_by_interval + len(below)
    return Fates(retired / len(used), np.mean(used), retired_by_interval / len(used))


def report_coverage(scale):
    print("| Models | Battles each | Ties | Scale | Intervals | Covered |\n" + "|---" * 6 + "|")
    for models, battles_each, tie_rate, anchored in [
        (2, 100, 0.3, True),
        (10, 30, 0, False),
        (10, 30, 0.3, False),
        (10, 200, 0.6, False),
        (10, 1000, 0, True),
        (10, 1000, 0.3, True),
        (100, 1000, 0.3, False),
    ]:
        runs = max(1, round(scale * (5000 if anchored else 20_000 / models)))
        share = coverage(
            models=models,
            battles_each=battles_each,
            tie_rate=tie_rate,
            anchored=anchored,
            runs=runs,
        )
        print(
            f"| {models} | {battles_each:,} | {tie_rate:.0%} | {'anchor' if anchored else 'mean'} "
            f"| {runs * (models - anchored):,} | {share:.1%} |",
            flush=True,
        )


def report_retirement(scale):
    print(
        "| Models | Ties | Bar | Points below it | Trials | Retired | By the plain interval "
        "| Mean battles | Saved |\n" + "|---" * 9 + "|"
    )
    for models, tie_rate, bar, shortfall, runs in [
        (2, 0, 0, 0, 600),
        (2, 0.3, 100, 0, 600),
        (10, 0.3, 0, 0, 200),
        (10, 0, -100, 0, 200),
        (2, 0.3, 0, 50, 300),
        (2, 0.3, 0, 100, 300),
        (10, 0.3, 0, 50, 100),
        (10, 0.3, 0, 100, 100),
    ]:
        runs = max(1, round(scale * runs))
        fate = fates(models=models, shortfall=shortfall, tie_rate=tie_rate, runs=runs, bar=bar)
        print(
            f"| {models} | {tie_rate:.0%} | {bar:+} | {shortfall} | {runs * (models - 1):,} "
            f"| {fate.retired:.1%} | {fate.retired_by_interval:.1%} | {fate.mean_battles:,.0f} "
            f"| {QUOTA - fate.mean_battles:,.0f} |",
            flush=True,
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--scale", type=float, default=1, help="multiplies the number of runs")
    arguments = parser.parse_args()
    report_coverage(arguments.scale)
    print()
    report_retirement(arguments.scale)
