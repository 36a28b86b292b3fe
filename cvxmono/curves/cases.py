"""Distributions on which more data makes empirical risk minimisation worse.

The first two are from Loog, Viering and Mey (2019), and the last two from Viering, Mey and Loog (2020).
"""

from typing import Any

import numpy as np
from scipy.special import ndtr

from ..data.tables.arrays import Floats, Indices, as_number
from ..gate.scoring.risks import AbsoluteError, ErrorRate, Risk, SquaredError
from .distributions import Population, Sampler, Scorer


def loog_squared(chance: float = 1e-5) -> Population:
    """The point (1, 1) with this chance, else (0.1, 1), under squared error.

    The expected risk of `LinearRegression(fit_intercept=False)` rises with every row. Its slope lies in [1, 10],
    so the cap of 81 cuts nothing off.
    """
    return _two_points(chance, SquaredError(cap=81.0))


def loog_absolute(chance: float = 0.1) -> Population:
    """The point (1, 1) with this chance, else (0.1, 1), under absolute error.

    The expected risk of `LeastAbsoluteSlope()` jumps up at 12, 23, 34, ... rows. Its slope is 1 or 10, so the cap
    of 9 cuts nothing off.
    """
    return _two_points(chance, AbsoluteError(cap=9.0))


def peaking(features: int = 500) -> Sampler:
    """Two Gaussian classes that differ in the first two features only, under the error rate.

    The means are 0 and (3, 3, 0, ...), with standard deviation 2 in those two features and 1 elsewhere. The error
    of `LeastSquaresClassifier()` peaks when there are as many rows as features. A linear model's error is exact.
    """
    informative = np.arange(as_number(features, "features", low=2)) < 2
    return _Gaussians(
        np.outer([0.0, 3.0], informative), np.where(informative, 2.0, 1.0), np.array([0, 1]), np.array([0.5, 0.5])
    )


def dipping() -> Sampler:
    """N(0, 1) against an even mix of N(-5, 1) and N(5, 1), under the error rate.

    The error of `LeastSquaresClassifier()` is lowest on a few rows and tends to 1/2. A linear model's error is exact.
    """
    return _Gaussians(np.array([[0.0], [-5.0], [5.0]]), np.ones(1), np.array([0, 1, 1]), np.array([0.5, 0.25, 0.25]))


def _two_points(chance: float, risk: Risk) -> Population:
    chance = as_number(chance, "chance", high=1, strict=True)
    return Population([[1.0], [0.1]], [1.0, 1.0], [chance, 1 - chance], risk=risk)


class _Gaussians(Sampler):
    """A mixture of Gaussians with one diagonal covariance, each labelled 0 or 1."""

    def __init__(self, means: Floats, deviations: Floats, labels: Indices, chances: Floats) -> None:
        self.means = means
        self.deviations = deviations
        self.labels = labels
        self.chances = chances
        super().__init__(self._sample, risk=ErrorRate())

    def _sample(self, rows: int, rng: np.random.Generator) -> tuple[Floats, Indices]:
        parts = rng.choice(len(self.chances), rows, p=self.chances)
        return self.means[parts] + self.deviations * rng.normal(size=(rows, len(self.deviations))), self.labels[parts]

    def targets(self) -> Indices:
        return np.repeat(self.labels, (100 * self.chances).astype(int))

    def scorer(self, risk: Risk, rng: np.random.Generator) -> Scorer:
        estimate = super().scorer(risk, rng)
        if not isinstance(risk, ErrorRate):
            return estimate
        witnesses, _ = self._sample(200, rng)

        def score(model: Any) -> float:
            line = self._line(model, witnesses)
            return estimate(model) if line is None else self._error(*line)

        return score

    def _line(self, model: Any, witnesses: Floats) -> tuple[Floats, float] | None:
        """The slope and intercept of the model's score, if it is affine on the witnesses and its sign is the label."""
        if not hasattr(model, "decision_function"):
            return None
        features = len(self.deviations)
        probes = np.vstack([np.zeros(features), np.eye(features), witnesses])
        intercept, units, scores = np.split(np.ravel(model.decision_function(probes)), [1, features + 1])
        slope = units - intercept
        affine = np.allclose(witnesses @ slope + intercept, scores, rtol=0, atol=1e-9 * np.abs(scores).max())
        sound = affine and slope.any() and np.array_equal(model.predict(witnesses.copy()), scores > 0)
        return (slope, intercept[0]) if sound else None

    def _error(self, slope: Floats, intercept: float) -> float:
        margins = (2 * self.labels - 1) * (self.means @ slope + intercept)
        return float(self.chances @ ndtr(-margins / np.linalg.norm(slope * self.deviations)))
