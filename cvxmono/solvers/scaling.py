"""The same program in units that suit a solver, and the way back."""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from ..data.arrays import Floats, Indices, scale_rows
from ..data.matrix import Design, Standardised
from ..program.balls.base import Ball
from ..program.losses.base import Loss
from ..program.objective import Objective, Rows
from ..program.penalty import Penalty
from ..proof.judge import Answer


class Candidate(NamedTuple):
    """A backend's answer in scaled units: the coefficients with the intercept last, q, and the duals a."""

    theta: Floats
    weights: Floats
    duals: Floats

    @property
    def slopes(self) -> Floats:
        """`a / q`."""
        return scale_rows(self.duals, 1 / np.maximum(self.weights, 1e-300))


@dataclass(frozen=True, eq=False)
class Scaled:
    """A program whose scores are `design.scores(theta)`, with columns and targets of size about 1.

    Attributes:
        blur: Each column's size before centring, to which its rounding errors are proportional.
        negligible: A gap that is small enough even when the optimum is zero.
    """

    design: Design
    y: Floats
    shares: Floats
    loss: Loss
    ball: Ball
    penalty: Penalty
    blur: Floats
    negligible: float

    @property
    def width(self) -> int:
        """How many rows of theta are coefficients; one more is the intercept."""
        return len(self.penalty.scale)

    @property
    def has_intercept(self) -> bool:
        return self.design.shape[1] > self.width

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of theta."""
        return (self.design.shape[1], *self.penalty.scale.shape[1:])

    @property
    def size(self) -> int:
        """How many numbers theta holds."""
        return math.prod(self.shape)

    def take(self, rows: Indices) -> "Scaled":
        """Some of the rows, whose shares then sum to less than 1."""
        return replace(self, design=self.design.take(rows), y=self.y[rows], shares=self.shares[rows])

    def force(self, weights: Floats, slopes: Floats) -> Floats:
        """`-A'a`: how the rows pull on theta."""
        return -self.design.gradient(scale_rows(slopes, weights))

    def value(self, theta: Floats) -> float:
        """The objective."""
        losses = self.loss.value(self.design.scores(theta), self.y)
        return self.ball.reply(losses, self.shares).value + self.penalty.value(theta[: self.width])


@dataclass(frozen=True, eq=False)
class Scaling:
    """A program and its scaled twin.

    `score = offset + unit * scaled score`, `scaled coef = stretch * coef` for columns with `centre` taken off, and
    `objective = factor * scaled objective`.
    """

    objective: Objective
    rows: Rows
    program: Scaled
    offset: float
    unit: float
    factor: float
    centre: Floats
    stretch: Floats

    @classmethod
    def of(cls, objective: Objective, rows: Rows) -> "Scaling":
        loss, penalty, y = objective.loss, objective.penalty, rows.y
        offset, unit, factor = 0.0, 1.0, 1.0
        if loss.in_units(1.0):
            offset = rows.baseline(loss) if objective.fit_intercept else 0.0
            sizes = np.abs(y - offset)
            unit = float(max(rows.shares @ sizes, 1e-4 * sizes.mean())) or 1.0  # an adversary can raise the light rows
            loss, factor = loss.in_units(unit) or (loss, 1.0)
            y = (y - offset) / unit

        # A column counts as large if either the data or the penalty reacts strongly to its coefficient.
        centre, spreads = rows.centring(objective.fit_intercept)
        l2, l1 = penalty.l2 / factor, penalty.l1 / factor
        reach = unit * penalty.scale.reshape(len(spreads), -1)[:, 0]
        scale = np.sqrt(spreads**2 + reach**2 * (l2 + l1**2 + penalty.norm_bound**-2))
        scale += scale == 0
        stretch = (scale / unit).reshape(-1, *[1] * (penalty.scale.ndim - 1))

        limits = penalty.lower * stretch, penalty.upper * stretch
        penalty = Penalty(l2, l1, penalty.norm_bound, penalty.scale / stretch, *limits)
        design: Design = Standardised(rows.table, centre, scale, objective.fit_intercept, unit)
        if rows.table.entries < 100_000:
            design = design.take(slice(None))
        blur = rows.norms / (len(y) ** 0.5 * scale)
        negligible = 1e-12 * min(rows.typical_loss(objective.loss) / factor, 1)
        program = Scaled(design, y, rows.shares, loss, objective.ball, penalty, blur, negligible)
        return cls(objective, rows, program, offset, unit, factor, centre, stretch)

    def around(self, ball: Ball) -> "Scaling":
        """The same with another ball."""
        if ball is self.objective.ball:
            return self
        return replace(self, objective=replace(self.objective, ball=ball), program=replace(self.program, ball=ball))

    def theta(self, coef: Floats, intercept: Any) -> Floats:
        """A point in scaled units."""
        if not self.objective.fit_intercept:
            return coef * self.stretch
        return np.concatenate([coef * self.stretch, [(intercept + self.centre @ coef - self.offset) / self.unit]])

    def scores(self, coef: Floats, intercept: Any) -> Floats:
        """A point's scores in scaled units."""
        return (self.rows.table.times(coef) + (intercept - self.offset)) / self.unit

    def restore(self, theta: Floats, weights: Floats, slopes: Floats) -> Answer:
        """An answer in the caller's units."""
        coef = self.objective.penalty.pull_in(theta[: len(self.stretch)] / self.stretch)
        intercept = np.zeros(coef.shape[1:])
        if self.objective.fit_intercept:
            intercept += self.offset + self.unit * theta[-1] - self.centre @ coef
        slopes = self.objective.loss.clip(slopes * (self.factor / self.unit), self.rows.y)
        # Adding one number to every class's score changes nothing, so their intercepts are made to sum to zero.
        return Answer(coef, intercept - intercept.mean() if intercept.ndim else float(intercept), weights, slopes)
