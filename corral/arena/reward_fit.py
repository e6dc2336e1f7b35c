"""Fitting a linear reward to pairs, as Bradley and Terry's model with a Gaussian prior."""

from collections.abc import Mapping
from itertools import product

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import Bounds, minimize
from scipy.special import expit, log_expit

from corral.chat.encoder import Floats
from corral.chat.reward_features import MEANING, MEASURES, TERMS, Measures

Mask = NDArray[np.bool_]

CEILINGS = {"waste": -1.0, "repetition": 0.0}
"""The most that these measures may weigh, whatever the votes say."""

_MEASURES_PRIOR = 2.0
_TERMS_PRIORS = 0, 0.2, 0.8
_MEANING_PRIORS = 0, 1.5, 5.0


def fit(
    differences: Floats,
    used: Mask,
    terms_prior: float = 0,
    meaning_prior: float = 0,
    ceilings: Mapping[str, float] = CEILINGS,
) -> Floats:
    """The weights, from the `used` rows. Each is a chosen reply's features less its rival's.

    A prior is the standard deviation of those weights. At 0 they are left out.
    """
    prior = np.full(MEANING.stop, _MEASURES_PRIOR, np.float32)
    prior[TERMS] = terms_prior
    prior[MEANING] = meaning_prior
    highest = np.full(MEANING.stop, np.inf)
    highest[MEASURES] = [ceilings.get(name, np.inf) / _MEASURES_PRIOR for name in Measures._fields]

    def cost(scaled: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        margins = differences @ (scaled * prior).astype(np.float32)
        slope = scaled - prior * ((expit(-margins) * used) @ differences)
        return scaled @ scaled / 2 - log_expit(margins[used]).sum(dtype=float), slope

    start, bounds = np.minimum(0, highest), Bounds(-np.inf, highest)
    best = minimize(cost, start, jac=True, method="L-BFGS-B", bounds=bounds, tol=1e-5)
    weights: Floats = (best.x * prior).astype(np.float32)
    return weights


def fit_best(differences: Floats, used: Mask, checking: Mask) -> Floats:
    """With the priors that best foretell the `checking` rows, which are some of the `used`."""

    def loss(priors: tuple[float, float]) -> float:
        margins = differences @ fit(differences, used & ~checking, *priors)
        return float(-log_expit(margins[checking]).sum())

    return fit(differences, used, *min(product(_TERMS_PRIORS, _MEANING_PRIORS), key=loss))
