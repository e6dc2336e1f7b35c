"""Bradley-Terry ratings with 95% intervals.

The maximum-likelihood fit exists only within a group in which a chain of wins or ties leads from
each model to every other. The main such group, the core, is fitted exactly, on its own battles.
Other models are fitted against the core but never act on it, and are flagged.

The fit is here, not in a library, because the intervals and the retirement rule need its whole
covariance, which `evalica` and `choix` give only by refitting a thousand bootstrap samples.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from corral.arena.tally import Floats, Integers, Tally
from corral.arena.tastes import shared_spread
from corral.basics.errors import PermanentError, RefusedError
from corral.basics.values import Value

Flag = Literal["unbeaten", "winless", "one-sided", "disconnected"]

MAX_MODELS = 5000
POINTS_PER_LOGIT = 400 / np.log(10)
Z_95 = 1.959963984540054
# With this many battles, a model's observed spread counts as much as the binomial one.
_BATTLES_TO_TRUST_SPREAD = 20
_MAX_STEPS = 500


class Estimate(Value):
    """A rating, or a difference of two."""

    points: float
    standard_error: float

    @property
    def lower(self) -> float:
        return self.points - Z_95 * self.standard_error

    @property
    def upper(self) -> float:
        return self.points + Z_95 * self.standard_error


class Rating(Estimate):
    battles: int
    voters: int
    wins: int
    ties: int
    flag: Flag | None
    """Why the battles alone do not determine this rating, if they do not."""


@dataclass(frozen=True)
class Ratings:
    by_model: dict[str, Rating]
    anchor: str | None
    """The model that fixed the scale. None if the mean did."""
    _position: dict[str, int]
    _island: Integers
    _covariance: Floats

    def difference(self, model: str, other: str) -> Estimate | None:
        """`model` minus `other`, or None if no chain of battles joins them."""
        i, j = self._position.get(model), self._position.get(other)
        if i is None or j is None or self._island[i] != self._island[j]:
            return None
        variance = self._covariance[i, i] + self._covariance[j, j] - 2 * self._covariance[i, j]
        return Estimate(
            points=self.by_model[model].points - self.by_model[other].points,
            standard_error=max(variance, 0) ** 0.5,
        )


def rate(tally: Tally, anchor: str = "", anchor_rating: float = 1000) -> Ratings:
    """Rate every model. The anchor, or failing that the core's mean, gets `anchor_rating`."""
    if len(tally.models) > MAX_MODELS:
        raise RefusedError(
            f"The battles are among {len(tally.models):,} models; the limit is {MAX_MODELS:,}.",
            "Check the columns model_a and model_b, or leave out the oldest models.",
        )
    if not tally.models:
        return Ratings({}, None, {}, np.empty(0, np.intp), np.empty((0, 0)))
    position = {model: number for number, model in enumerate(tally.models)}
    links = _Links.of(tally, position.get(anchor))
    logits, covariance = _fit(tally, links)
    points, covariance = logits * POINTS_PER_LOGIT, covariance * POINTS_PER_LOGIT**2
    variance = covariance.diagonal().copy()
    # An anchor outside the core has no firm rating, and would pass that on to every model.
    if is_anchored := anchor in position and links.core[position[anchor]]:
        at = position[anchor]
        points -= links.mainland * points[at]
        variance += links.mainland * (covariance[at, at] - 2 * covariance[at])
    battles, wins, ties = tally.battles_by_model, tally.wins_by_model, tally.ties_by_model
    voters = tally.voters_by_model
    by_model = {
        model: Rating(
            points=anchor_rating + points[i],
            standard_error=max(variance[i], 0) ** 0.5,
            battles=battles[i],
            voters=voters[i],
            wins=wins[i],
            ties=ties[i],
            flag=links.flag(i, battles[i], wins[i], ties[i]),
        )
        for model, i in position.items()
    }
    return Ratings(by_model, anchor if is_anchored else None, position, links.island, covariance)


@dataclass(frozen=True)
class _Links:
    """How battles join the models. Each array has an entry for each model."""

    group: Integers
    """Within a group, wins and ties lead both ways between any two models."""
    island: Integers
    """Within an island, battles of any outcome join them."""
    core: NDArray[np.bool_]
    mainland: NDArray[np.bool_]
    """The island that the core is on."""

    @classmethod
    def of(cls, tally: Tally, anchor: int | None) -> "_Links":
        scored = np.concatenate([tally.wins_a + tally.ties, tally.wins_b + tally.ties]) > 0
        by, against = np.concatenate([tally.a, tally.b]), np.concatenate([tally.b, tally.a])
        size = len(tally.models)
        graph = coo_array((scored[scored], (by[scored], against[scored])), (size, size)).tocsr()
        group = connected_components(graph, connection="strong")[1].astype(np.intp)
        island = connected_components(graph, connection="weak")[1].astype(np.intp)
        members = np.bincount(group)[group]
        battles = np.bincount(group, tally.battles_by_model)[group]
        if anchor is None or members[anchor] == 1:
            anchor = int(np.lexsort((-battles, -members))[0])
        core = (group == group[anchor]) & (members > 1)
        return cls(group, island, core, island == island[anchor])

    def flag(self, model: int, battles: int, wins: int, ties: int) -> Flag | None:
        if self.core[model]:
            return None
        if not self.mainland[model]:
            return "disconnected"
        return "unbeaten" if wins == battles else "winless" if wins + ties == 0 else "one-sided"

    def centring(self) -> Floats:
        """Added to the Jacobian, it holds the means of the core and of other islands at 0."""
        held = np.where(self.mainland & self.core.any(), self.core, True)
        together = (self.island[:, None] == self.island) & held & held[:, None]
        return np.asarray(together, dtype=np.float64)


def _fit(tally: Tally, links: _Links) -> tuple[Floats, Floats]:
    """Strengths in logits and their covariance, by Newton's method on "expected = actual score"."""
    a, b, size = tally.a, tally.b, len(tally.models)
    ties = tally.ties + _imagined_ties(tally, links)
    battles, score = tally.wins_a + tally.wins_b + ties, tally.wins_a + ties / 2
    # A battle between the core and an outsider counts only in the outsider's equation.
    for_a, for_b = links.core[b] | ~links.core[a], links.core[a] | ~links.core[b]

    def laplacian(weights: Floats, of_a: NDArray[np.bool_], of_b: NDArray[np.bool_]) -> Floats:
        matrix: Floats = np.zeros((size, size))
        np.fill_diagonal(
            matrix, np.bincount(a, weights * for_a, size) + np.bincount(b, weights * for_b, size)
        )
        matrix[a, b] = -weights * of_a
        matrix[b, a] = -weights * of_b
        return matrix

    logits, centring = np.zeros(size), links.centring()
    for _ in range(_MAX_STEPS):
        chance = (1 + np.tanh((logits[a] - logits[b]) / 2)) / 2
        information = battles * chance * (1 - chance)
        surprise = score - battles * chance
        jacobian = laplacian(information, for_a, for_b) + centring
        gap = np.bincount(a, surprise * for_a, size) - np.bincount(b, surprise * for_b, size)
        step = np.linalg.solve(jacobian, gap)
        if (reach := np.abs(step[a] - step[b]).max()) < 1e-7:
            break
        logits += step * np.log1p(reach) / reach  # Damped so that it cannot overshoot.
    else:
        raise PermanentError("The ratings did not converge.", "Report this with the battles.")

    # Ties make scores vary less than the model's coin flips would, so this is a sandwich
    # estimate, from the observed spread. Few battles say little about their spread.
    observed = (
        tally.wins_a * (1 - chance) ** 2 + tally.wins_b * chance**2 + ties * (0.5 - chance) ** 2
    )
    counted = np.bincount(a, battles * for_a, size) + np.bincount(b, battles * for_b, size)
    fewest = np.minimum(counted[a], counted[b])
    trust = (links.group[a] == links.group[b]) * fewest / (fewest + _BATTLES_TO_TRUST_SPREAD)
    spread = laplacian(trust * observed + (1 - trust) * information, for_a & for_b, for_a & for_b)
    if tally.ballots:
        in_all = np.bincount(a, information, size) + np.bincount(b, information, size)
        spread += shared_spread(tally.ballots, logits, in_all.astype(np.float64))
    inverse = np.linalg.inv(jacobian)
    return logits, inverse @ spread @ inverse.T


def _imagined_ties(tally: Tally, links: _Links) -> Floats:
    """One tie for each two groups that have met, shared among their battles.

    All the real battles between two groups went the same way, which alone would put them
    infinitely far apart.
    """
    group_a, group_b = links.group[tally.a], links.group[tally.b]
    apart = group_a != group_b
    meeting = np.minimum(group_a, group_b) * len(tally.models) + np.maximum(group_a, group_b)
    meeting = np.unique(meeting[apart], return_inverse=True)[1]
    ties = np.zeros(len(apart))
    ties[apart] = tally.battles[apart] / np.bincount(meeting, tally.battles[apart])[meeting]
    return ties
