"""Battles counted by pair of models, which is all that a rating depends on.

Its interval also depends on who voted.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

Integers = NDArray[np.intp]
Floats = NDArray[np.float64]

COUNTS = ("wins_a", "wins_b", "ties")


@dataclass(frozen=True)
class Ballots:
    """One entry of each array for each battle that names its voter."""

    voter: Integers
    a: Integers
    b: Integers
    score: Floats
    """Of `a`: 1, a half or 0."""


@dataclass(frozen=True)
class Tally:
    """One entry of each array for each pair that has met. `a` and `b` index `models`."""

    models: tuple[str, ...]
    a: Integers
    b: Integers
    wins_a: Integers
    wins_b: Integers
    ties: Integers
    ballots: Ballots | None = None

    @classmethod
    def of_battles(cls, battles: pd.DataFrame) -> Tally:
        """From model_a, model_b and winner (a, b or tie). Row and side order leave no trace."""
        models, a, b = _number_models(battles)
        pairs, pair = np.unique(
            np.minimum(a, b) * len(models) + np.maximum(a, b), return_inverse=True
        )
        tied = (battles["winner"] == "tie").to_numpy()
        lower_won = (battles["winner"] == "a").to_numpy() == (a < b)
        outcome = np.where(tied, 2, np.where(lower_won, 0, 1))
        counts = np.bincount(3 * pair + outcome, minlength=3 * len(pairs)).reshape(-1, 3)
        return cls(models, pairs // len(models), pairs % len(models), *counts.T)

    @classmethod
    def of_pairs(cls, pairs: pd.DataFrame) -> Tally:
        """The inverse of `to_pairs`."""
        wins_a, wins_b, ties = (pairs[name].to_numpy(np.intp) for name in COUNTS)
        return cls(*_number_models(pairs), wins_a, wins_b, ties)

    def with_voters(self, battles: pd.DataFrame) -> Tally:
        """Any of its battles, with a `voter` column that is empty where none is known."""
        named = battles[battles["voter"] != ""]
        a, b = (
            pd.Index(self.models).get_indexer(pd.Index(named[side]))
            for side in ("model_a", "model_b")
        )
        if not (is_rated := (a >= 0) & (b >= 0)).any():
            return self
        score = np.asarray(named["winner"].map({"a": 1, "tie": 0.5, "b": 0}), np.float64)
        voter = named["voter"].factorize()[0]
        ballots = Ballots(voter[is_rated], a[is_rated], b[is_rated], score[is_rated])
        return replace(self, ballots=ballots)

    def to_pairs(self) -> pd.DataFrame:
        names = np.array(self.models, dtype=object)
        counts = {name: getattr(self, name) for name in COUNTS}
        return pd.DataFrame({"model_a": names[self.a], "model_b": names[self.b], **counts})

    @property
    def battles(self) -> Integers:
        return self.wins_a + self.wins_b + self.ties

    @property
    def battles_by_model(self) -> Integers:
        return self._by_model(self.battles, self.battles)

    @property
    def wins_by_model(self) -> Integers:
        return self._by_model(self.wins_a, self.wins_b)

    @property
    def ties_by_model(self) -> Integers:
        return self._by_model(self.ties, self.ties)

    @property
    def voters_by_model(self) -> Integers:
        """A battle that names no voter is taken to have had its own."""
        if not (named := self.ballots):
            return self.battles_by_model
        size, sides = len(self.models), np.concatenate([named.a, named.b])
        distinct = np.unique(np.tile(named.voter, 2) * size + sides) % size
        repeats = np.bincount(sides, minlength=size) - np.bincount(distinct, minlength=size)
        return self.battles_by_model - repeats

    def _by_model(self, for_a: Integers, for_b: Integers) -> Integers:
        size = len(self.models)
        return (np.bincount(self.a, for_a, size) + np.bincount(self.b, for_b, size)).astype(np.intp)


def _number_models(table: pd.DataFrame) -> tuple[tuple[str, ...], Integers, Integers]:
    numbers, models = pd.concat([table["model_a"], table["model_b"]]).factorize(sort=True)
    a, b = np.split(numbers, 2)
    return tuple(models), a, b
