"""The same program in units that suit a solver, and the way back."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from ..arrays import Floats, Matrix
from ..balls.base import Ball
from ..judge import Answer
from ..losses.base import Loss
from ..matrix import Design, Standardised
from ..penalty import Penalty
from ..program import Objective, Rows


class Candidate(NamedTuple):
    """A backend's answer in scaled units: the coefficients with the intercept last, q, and the duals a."""

    theta: Floats
    weights: Floats
    duals: Floats


@dataclass(frozen=True, eq=False)
class Scaled:
    """A program whose scores are `design.scores(theta)`, with columns and targets of size about 1.

    Attributes:
        blur: Each column's size before centring, to which its rounding errors are proportional.
    """

    design: Design
    y: Floats
    shares: Floats
    loss: Loss
    ball: Ball
    penalty: Penalty
    blur: Floats

    @property
    def width(self) -> int:
        """How many rows of theta are coefficients; one more is the intercept."""
        return len(self.penalty.scale)

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of theta."""
        return (self.design.shape[1], *self.penalty.scale.shape[1:])

    def value(self, theta: Floats) -> float:
        """The objective."""
        losses = self.loss.value(self.design.scores(theta), self.y)
        return self.ball.reply(losses, self.shares).value + self.penalty.value(theta[: self.width])


class Scaling:
    """`score = offset + unit * scaled score`, `x = centre + scale * scaled x`, `objective = factor * scaled objective`."""

    def __init__(self, objective: Objective, rows: Rows) -> None:
        self.objective = objective
        loss, penalty, y = objective.loss, objective.penalty, rows.y
        self.offset, self.unit, self.factor = 0.0, 1.0, 1.0
        if loss.in_units(1.0):
            middle = len(y) // 2
            self.offset = float(np.partition(y, middle)[middle]) if objective.fit_intercept else 0.0
            self.unit = float(rows.shares @ np.abs(y - self.offset)) or 1.0
            loss, self.factor = loss.in_units(self.unit) or (loss, 1.0)
            y = (y - self.offset) / self.unit

        # A column counts as large if either the data or the penalty reacts strongly to its coefficient.
        self.centre, variances = _centre(rows, objective.fit_intercept)
        l2, l1 = penalty.l2 / self.factor, penalty.l1 / self.factor
        reach = self.unit * penalty.scale.reshape(len(variances), -1)[:, 0]
        self.scale = np.sqrt(variances + reach**2 * (l2 + l1**2 + penalty.norm_bound**-2))
        self.scale[self.scale == 0] = 1
        self.stretch = (self.scale / self.unit).reshape(-1, *[1] * (penalty.scale.ndim - 1))

        lower, upper = penalty.lower * self.stretch, penalty.upper * self.stretch
        penalty = replace(penalty, l2=l2, l1=l1, scale=penalty.scale / self.stretch, lower=lower, upper=upper)
        blur = rows.norms / (len(y) ** 0.5 * self.scale)
        self.program = Scaled(self._design(rows.X), y, rows.shares, loss, objective.ball, penalty, blur)

    def theta(self, coef: Floats, intercept: Any) -> Floats:
        """A point in scaled units."""
        if not self.objective.fit_intercept:
            return coef * self.stretch
        return np.concatenate([coef * self.stretch, [(intercept + self.centre @ coef - self.offset) / self.unit]])

    def restore(self, theta: Floats, weights: Floats, slopes: Floats, y: Floats) -> Answer:
        """An answer in the caller's units."""
        coef = self.objective.penalty.pull_in(theta[: len(self.scale)] / self.stretch)
        intercept = np.zeros(coef.shape[1:])
        if self.objective.fit_intercept:
            intercept += self.offset + self.unit * theta[-1] - self.centre @ coef
        slopes = self.objective.loss.clip(slopes * (self.factor / self.unit), y)
        return Answer(coef, intercept if intercept.ndim else float(intercept), weights, slopes)

    def _design(self, X: Matrix) -> Design:
        ones = self.objective.fit_intercept
        if not sparse.issparse(X):
            design = Standardised(X, self.centre, self.scale, ones)
            return design.take(slice(None)) if X.size < 100_000 else design
        X = sparse.csr_array(((X.data - self.centre[X.indices]) / self.scale[X.indices], X.indices, X.indptr), X.shape)
        return Design(sparse.hstack([X, sparse.csr_array(np.ones((X.shape[0], 1)))], format="csr") if ones else X)


def _centre(rows: Rows, fit_intercept: bool) -> tuple[Floats, Floats]:
    """What to subtract from each column, and the mean square that is left. Only columns far from zero are moved."""
    count, X = len(rows.y), rows.X
    squares = rows.norms**2 / count
    means = np.full(count, 1 / count) @ X
    far = fit_intercept & (means**2 > 0.9 * squares)
    if sparse.issparse(X):
        far &= np.bincount(X.indices, minlength=len(far)) == count
    centre = means * far
    variances = squares - centre**2
    # Beyond this the subtraction has lost its digits. Starting from the first row makes a constant column exactly zero.
    for column in np.flatnonzero(far & (variances < 1e-8 * squares)):
        values = X[:, [column]].data if sparse.issparse(X) else X[:, column]
        centre[column] = values[0] + (values - values[0]).mean()
        variances[column] = np.mean((values - centre[column]) ** 2)
    return centre, variances
