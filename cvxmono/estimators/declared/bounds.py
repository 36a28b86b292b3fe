"""Linear models of bounded norm on rows of bounded norm, whose convex loss can therefore be scaled into [0, 1]."""

import math
from bisect import bisect_left
from dataclasses import dataclass
from functools import cache
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import logsumexp
from scipy.stats import binom
from sklearn.utils.extmath import row_norms

from ...data.tables.arrays import Floats, as_floats, as_number
from ...errors import InputError
from ...gate.scoring.risks import Risk
from ...papers.rademacher import LinearNorm, PseudoDimension
from ...program.losses import Loss
from ...storage import Stored

# Rows that were normalised in single precision miss their norm by a little. Every bound below allows for it.
SLACK = 1 + 1e-6


@dataclass(frozen=True)
class Bounds:
    """What the papers' rules need to know before they see any row. Bounds read off the rows void the guarantee.

    Attributes:
        feature_norm: The largest Euclidean norm of a row of X.
        coef_norm: The largest Euclidean norm of the coefficients, with the intercept counted among them.
        target: In regression, the largest size of a target.
        initial: The start hypothesis: the coefficients, and then the intercept if there is one. By default it is
            fitted on the first rows.
    """

    feature_norm: float | None = None
    coef_norm: float | None = None
    target: float | None = None
    initial: Any = None

    def __post_init__(self) -> None:
        for name in "feature_norm", "coef_norm", "target":
            if getattr(self, name) is not None:
                object.__setattr__(self, name, as_number(getattr(self, name), name, strict=True))
        if self.initial is not None:
            object.__setattr__(self, "initial", tuple(as_floats(self.initial, "initial").tolist()))


@dataclass(frozen=True)
class BoundedLoss(Stored, Risk, record="bounded_loss"):
    """A linear model's convex loss, divided by the most that it can be within the declared bounds.

    Attributes:
        target: The largest size of a target; 1 for labels.
    """

    loss: Loss
    feature_norm: float
    coef_norm: float
    target: float
    fit_intercept: bool

    @property
    def method(self) -> str:
        return "decision_function" if self.loss.task == "binary" else "predict"

    @property
    def scale(self) -> float:
        return float(self.loss.value(*self._corners).max())

    def norm_bound(self) -> LinearNorm:
        """The Rademacher bound of Algorithm 2."""
        steepest = self.loss.steepest(*self._corners)
        return LinearNorm(steepest / self.scale, self.coef_norm, self._row_norm)

    def dimension_bound(self, features: int) -> PseudoDimension:
        """The Rademacher bound of Algorithm 3."""
        width = features + self.fit_intercept
        low, high = self.loss.domain(np.array([-1.0, 1.0]))
        if np.all((low >= 0) | (high <= 0)):  # For a monotone loss, `loss >= y` is one half-space of coefficients.
            return PseudoDimension(width)
        return PseudoDimension(_most_shattered(width))

    def log_cover(self, features: int, rows: int) -> float:
        """ln of how many models it takes to come within 1/k of every model's losses, by the volume of the ball."""
        bound = self.norm_bound()
        return (features + self.fit_intercept) * math.log1p(
            2 * bound.lipschitz * bound.coef_norm * bound.feature_norm * rows
        )

    def settled(self, y: Any, classes: Any = None) -> Self | None:
        # Which label is +1 is open until both are known.
        return None if classes is not None and len(classes) < 2 else self

    def losses(self, model: Any, X: Any, y: Any) -> Floats:
        targets = signs(y, model.classes_) if self.loss.task == "binary" else np.asarray(y, dtype=float)
        return self.loss.value(getattr(model, self.method)(X), targets) / self.scale

    def check(self, X: Any, y: Any) -> None:
        """Refuse rows outside the declared bounds."""
        sizes = [("has norm", "feature_norm", row_norms(as_floats(X, "X", table=True)))]
        if self.loss.task == "regression":
            sizes.append(("has a target of size", "target", np.abs(y)))
        for what, name, found in sizes:
            # Half of the slack is left for the rounding of the scores.
            if found.max() > getattr(self, name) * math.sqrt(SLACK):
                raise InputError(
                    f"A row {what} {found.max():.7g}, but the declared {name} is {getattr(self, name):.7g}. "
                    "No row of this batch was learnt. Scale or clip the rows, or start again with wider bounds."
                )

    @property
    def _row_norm(self) -> float:
        return math.hypot(self.feature_norm * SLACK, self.fit_intercept)

    @property
    def _corners(self) -> tuple[Floats, Floats]:
        """The extreme scores and targets, at which a convex loss is largest and steepest."""
        target = self.target * (SLACK if self.loss.task == "regression" else 1)
        return self.coef_norm * self._row_norm * np.array([-1.0, -1, 1, 1]), target * np.array([-1.0, 1, -1, 1])


def signs(y: Any, classes: NDArray[Any]) -> Floats:
    """+1 for the larger label, and -1 for the other."""
    return np.where(np.asarray(y) == classes[-1], 1.0, -1.0)


@cache
def _most_shattered(width: int) -> int:
    """For pairs of half-spaces. By Sauer's lemma k rows give at most `sum_(i <= width) C(2k, i)` patterns."""

    def too_many(rows: int) -> bool:
        log_patterns = logsumexp(binom.logpmf(np.arange(width + 1), 2 * rows, 0.5)) + 2 * rows * math.log(2)
        return bool(log_patterns < rows * math.log(2) - 1e-9)

    return bisect_left(range(10 * width), True, lo=width, key=too_many) - 1
