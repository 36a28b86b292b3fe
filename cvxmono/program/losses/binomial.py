"""The loss of proportions: the binomial deviance with a logit link."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import logit

from ...data.tables.arrays import Floats, x_log_x
from ...errors import InputError
from .base import Loss, Pieces
from .links import LOGIT

CANCELLED = 1e-4  # of a target's entropy: a deviance below this has lost digits to the subtraction


@dataclass(frozen=True)
class Binomial(Loss):
    """`2 (y log(y / m) + (1 - y) log((1 - y) / (1 - m)))` for the prediction `m = expit(z)`.

    The target is a share of successes, from 0 to 1. Give the number of trials as `sample_weight`.
    """

    name = "binomial"
    task = "regression"
    link = LOGIT
    vanishes = True

    def pieces(self, scores: Floats, y: Floats) -> Pieces:
        tail = np.exp(-np.abs(scores))
        larger = 1 / (1 + tail)
        smaller = tail * larger
        # m - y, from whichever of m and 1 - m is small, and so keeps its digits.
        positive = 1.0 * (scores > 0)
        errors = (positive - y) + (1 - 2 * positive) * smaller
        return Pieces(_deviances(scores, y, tail)[None], 2 * errors[None], 2 * (smaller * larger)[None])

    def value(self, scores: Floats, y: Floats) -> Floats:
        scores, y = np.broadcast_arrays(np.atleast_1d(scores), y)
        return _deviances(scores, y, np.exp(-np.abs(scores)))

    def domain(self, y: Floats) -> tuple[Floats, Floats]:
        return -2 * y, 2 * (1 - y)

    def conjugate(self, slopes: Floats, y: Floats) -> Floats:
        predicted = np.minimum(y + slopes / 2, (1 - y) - slopes / 2)
        return 2 * (_entropy(np.minimum(y, 1 - y)) - _entropy(np.maximum(predicted, 0)))

    def to_cvxpy(self, scores: Any, y: Floats) -> Any:
        import cvxpy as cp

        return 2 * (cp.logistic(scores) - cp.multiply(y, scores) - _entropy(np.minimum(y, 1 - y)))

    def check_targets(self, y: Floats) -> None:
        if y.min() < 0 or y.max() > 1:
            raise InputError(
                f"The binomial loss needs shares from 0 to 1, but y holds {y.min() if y.min() < 0 else y.max():g}. "
                "Divide the successes by the trials, and give the trials as sample_weight."
            )
        if y.max() == 0 or y.min() == 1:
            raise InputError(f"The binomial loss needs both successes and failures, but every share is {y[0]:g}.")

    def baseline(self, y: Floats, shares: Floats) -> float:
        return float(np.log(shares @ y) - np.log(shares @ (1 - y)))


def _entropy(small: Floats) -> Floats:
    """Of a coin whose rarer side has this chance."""
    return -x_log_x(small) - (1 - small) * np.log1p(-small)


def _deviances(scores: Floats, y: Floats, tail: Floats) -> Floats:
    """Twice the log loss less the target's entropy, where `tail` is `exp(-|scores|)`."""
    rarer = np.minimum(y, 1 - y)
    entropy = _entropy(rarer)
    halves = np.log1p(tail) + ((scores > 0) - y) * scores - entropy
    # Many trials make a close fit. There the same is `log(1 + y (exp(u) - 1)) - y u`, for `u = z - logit(y)`.
    close = np.flatnonzero(halves < CANCELLED * entropy)
    share = rarer[close]
    errors = np.where(y[close] > 0.5, -scores[close], scores[close]) - logit(share)
    halves[close] = np.log1p(share * np.expm1(errors)) - share * errors
    return 2 * np.maximum(halves, 0)
