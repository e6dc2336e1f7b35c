"""How much less sure ratings are because the same people vote again and again.

Each voter likes each model somewhat more or less than voters do on average. That taste colours all
of their votes alike, so it does not average out with their number. Its variance is estimated from
how far each voter's votes on a model agree with each other, beyond what the ratings explain.

The usual cluster-robust estimate needs many voters of like weight. Here the light voters say how
much tastes differ, which also holds for one who casts most of the votes.
`python -m benchmarks.voter_simulations` checks the coverage.
"""

import numpy as np
from scipy.sparse import coo_array, csr_array, diags_array
from scipy.special import expit, ndtri, stdtrit

from corral.arena.tally import Ballots, Floats, Integers

_USUAL_VARIANCE = 0.25
"""In logits, or tastes of 87 points. It stands in until there are enough voters to tell."""
# For how many voters that guess counts, and the whole arena's estimate against one model's own.
_GUESS_VOTERS, _POOL_VOTERS = 3, 10


def shared_spread(ballots: Ballots, logits: Floats, information: Floats) -> Floats:
    """What to add to the covariance of the models' scores. `information` is each model's in all."""
    size = len(logits)
    # Each vote is taken twice, once from either model's side. A cell is a voter and a model.
    own, rival = np.concatenate([ballots.a, ballots.b]), np.concatenate([ballots.b, ballots.a])
    chance = expit(logits[own] - logits[rival])
    weight = chance * (1 - chance)
    surprise = np.concatenate([ballots.score, 1 - ballots.score]) - chance
    cells, cell = np.unique(np.tile(ballots.voter, 2) * size + own, return_inverse=True)
    model = cells % size

    def pull(rows: Integers) -> csr_array:
        """How far a unit of taste in each row moves each model's score."""
        places = np.tile(rows, 2), np.concatenate([own, rival])
        return coo_array(
            (np.concatenate([weight, -weight]), places), (rows.max() + 1, size)
        ).tocsr()

    together, singly = pull(cell), pull(np.arange(len(own)))
    noise = np.bincount(cell, weight).astype(np.float64)
    share = noise / information[model]
    # A heavy voter pulls the rating their way, which hides some of their taste and of their noise.
    exposure = together.power(2).sum(axis=1) - 2 * np.bincount(cell, weight**2)
    exposure = exposure * (1 - 2 * share + np.bincount(model, share**2)[model])
    agreement = np.bincount(cell, surprise) ** 2 - np.bincount(cell, surprise**2) * (1 - share)
    variance = _variances(model, size, agreement, np.maximum(exposure, 0), noise)
    # A vote's spread with itself is counted already.
    spread = together.T @ diags_array(variance[model]) @ together
    return np.asarray((spread - singly.T @ diags_array(variance[own]) @ singly).toarray())


def _variances(
    model: Integers, size: int, agreement: Floats, exposure: Floats, noise: Floats
) -> Floats:
    """Of the tastes for each model, by weighted least squares of `agreement` on `exposure`."""
    precision = exposure * (_USUAL_VARIANCE / (noise + _USUAL_VARIANCE * exposure)) ** 2
    seen = np.bincount(model, precision * agreement, size)
    voters = np.bincount(model, precision * exposure, size)  # One with few votes counts for little.
    pooled = (max(seen.sum(), 0) + _GUESS_VOTERS * _USUAL_VARIANCE) / (voters.sum() + _GUESS_VOTERS)
    own = (seen + _POOL_VOTERS * pooled) / (voters + _POOL_VOTERS)
    degrees_of_freedom = voters.sum() + _GUESS_VOTERS
    return np.asarray(
        np.maximum(pooled, own) * (stdtrit(degrees_of_freedom, 0.975) / ndtri(0.975)) ** 2
    )
