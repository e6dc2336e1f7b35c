"""Do the intervals cover, and is the retirement rule safe, when the same people vote many times?

    python -m benchmarks.voter_simulations

Each voter has a taste for each model, which shifts all of their votes. The truth is the rating that
endlessly many voters would give. Votes go through the product's own fit and rule.
"""

import argparse
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit

from corral.arena.ratings import POINTS_PER_LOGIT, rate
from corral.arena.retirement import MIN_VOTERS, is_shown_worse
from corral.arena.tally import Ballots, Tally
from corral.spec.settings.policy import ArenaPolicy


@dataclass(frozen=True)
class Crowd:
    voters: int = 30
    taste_points: float = 150
    """The standard deviation of a voter's taste for a model."""
    skew: float = 0
    """The n-th voter votes in proportion to n to the minus this. At 2, three cast 84% of 30's."""
    models: int = 5
    votes: int = 6000
    tie_rate: float = 0.2
    is_divisive: bool = False
    """Tastes differ over one model alone."""

    @property
    def tastes(self):
        has_tastes = np.arange(self.models) == 1 if self.is_divisive else np.ones(self.models)
        return has_tastes * self.taste_points / POINTS_PER_LOGIT

    def vote(self, random, logits):
        liking = logits + random.normal(size=(self.voters, self.models)) * self.tastes
        keenness = np.arange(1.0, self.voters + 1) ** -self.skew
        voter = random.choice(self.voters, self.votes, p=keenness / keenness.sum())
        a, b = random.choice(np.column_stack(np.triu_indices(self.models, 1)), self.votes).T
        chance, draw = expit(liking[voter, a] - liking[voter, b]), random.random(self.votes)
        half_tie = self.tie_rate * np.minimum(chance, 1 - chance)
        score = np.where(draw < chance - half_tie, 1, np.where(draw < chance + half_tie, 0.5, 0))
        return Ballots(voter, a, b, score)

    def truth(self, logits):
        a, b = np.triu_indices(self.models, 1)
        nodes, weights = np.polynomial.hermite_e.hermegauss(40)
        apart = np.hypot(self.tastes[a], self.tastes[b])[:, None] * nodes
        chance = expit((logits[a] - logits[b])[:, None] + apart) @ weights / weights.sum()
        wins = np.round(chance * 1e9).astype(int)
        endless = Tally(names(self.models), a, b, wins, 10**9 - wins, 0 * wins)
        return [each.points for each in rate(endless).by_model.values()]


def names(models):
    return tuple(f"m{number:03d}" for number in range(models))


def tally_of(ballots, models, count=None):
    """Of the first `count` votes."""
    ballots = Ballots(*(column[:count] for column in vars(ballots).values()))
    pairs, pair = np.unique(ballots.a * models + ballots.b, return_inverse=True)
    counts = (
        np.bincount(pair[ballots.score == score], minlength=len(pairs)) for score in (1, 0, 0.5)
    )
    return Tally(names(models), pairs // models, pairs % models, *counts, ballots)


def coverage(crowd, runs, seed=0):
    """The share of 95% intervals that hold the truth: with the voters named, and without."""
    random, covered = np.random.default_rng(seed), []
    for _ in range(runs):
        logits = random.normal(0, 100 / POINTS_PER_LOGIT, crowd.models)
        tally, truth = tally_of(crowd.vote(random, logits), crowd.models), crowd.truth(logits)
        fits = (rate(each).by_model.values() for each in (tally, replace(tally, ballots=None)))
        holds = [
            [it.lower <= true <= it.upper for it, true in zip(fit, truth, strict=True)]
            for fit in fits
        ]
        covered += [np.array(holds)[:, 1]] if crowd.is_divisive else list(np.array(holds).T)
    return np.mean(covered, axis=0)


def wrongly_retired(crowd, runs, seed=0):
    """The share of models as good as the anchor that any of 20 looks retires; named, and not."""
    random, retired = np.random.default_rng(seed), []
    anchor, *others = names(crowd.models)
    for _ in range(runs):
        ballots, worse = crowd.vote(random, np.zeros(crowd.models)), (set(), set())
        for count in np.geomspace(100, crowd.votes, 20).astype(int):
            tally = tally_of(ballots, crowd.models, count)
            for found, each in zip(worse, (tally, replace(tally, ballots=None)), strict=True):
                ratings = rate(each, anchor)
                found.update(
                    model
                    for model in others
                    if ratings.by_model[model].voters >= MIN_VOTERS
                    and is_shown_worse(ratings.difference(model, anchor), ArenaPolicy())
                )
        retired.append([len(found) / len(others) for found in worse])
    return np.mean(retired, axis=0)


CROWDS = {
    "30 voters": Crowd(),
    "30, milder tastes": Crowd(taste_points=50),
    "30, stronger tastes": Crowd(taste_points=300),
    "30, of whom three cast 84%": Crowd(skew=2),
    "30, of whom one casts 83%": Crowd(skew=3),
    "30, two models": Crowd(models=2),
    "30, two models, three cast 84%": Crowd(models=2, skew=2),
    "30, divided over one model": Crowd(is_divisive=True),
    "30, divided over one, three cast 84%": Crowd(is_divisive=True, skew=2),
    "30, all of one taste": Crowd(taste_points=0),
    "5 voters": Crowd(voters=5),
    "2,000, with a long tail, 20 models": Crowd(voters=2000, skew=1, models=20),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--runs", type=int, default=1000)
    runs = parser.parse_args().runs
    print("| Voters | Covered | Unnamed | Wrongly retired | Unnamed |\n" + "|---" * 5 + "|")
    for title, crowd in CROWDS.items():
        shares = [*coverage(crowd, runs), *wrongly_retired(crowd, max(1, runs // 10))]
        print(f"| {title} | {' | '.join(f'{share:.1%}' for share in shares)} |", flush=True)
