"""The same program in units that suit a solver, and the way back."""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from ..data.matrices.matrix import Design, Standardised
from ..data.tables.arrays import Floats, Indices, scale_rows
from ..program.balls.base import Ball
from ..program.balls.wasserstein import Moves
from ..program.losses.base import Loss
from ..program.objective import Objective, Rows
from ..program.penalty import Penalty
from ..proof.judge import Answer


class Candidate(NamedTuple):
    """A backend's answer in scaled units: the coefficients with the intercept last, q, and the duals a.

    Where labels can change, `weights` and `duals` go on with a second entry per row, for its flipped part.

    Attributes:
        multipliers: Those of the linear constraints.
        shift: The u of a Wasserstein ball.
    """

    theta: Floats
    weights: Floats
    duals: Floats
    multipliers: Any = None
    shift: Any = None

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

    def within_limits(self, theta: Floats) -> Floats:
        """A copy of theta whose coefficients are pulled within the penalty's limits."""
        return np.concatenate([self.penalty.pull_in(theta[: self.width]), theta[self.width :]])

    def force(self, weights: Floats, slopes: Floats) -> Floats:
        """`-A'a`: how the rows pull on theta."""
        return -self.design.gradient(scale_rows(slopes, weights))

    def value(self, theta: Floats) -> float:
        """The objective."""
        scores, coef = self.design.scores(theta), theta[: self.width]
        worst = self.ball.reply_at(self.loss.value(scores, self.y), self.shares, scores, self.y, coef)
        return worst.value + self.penalty.value(coef)


@dataclass(frozen=True, eq=False)
class Scaling:
    """A program and its scaled twin.

    `score = offset + unit * scaled score`, `scaled coef = stretch * coef` for columns with `centre` taken off, and
    `objective = factor * scaled objective`. Each linear constraint is divided by its entry of `lengths`.
    """

    objective: Objective
    rows: Rows
    program: Scaled
    offset: float
    unit: float
    factor: float
    centre: Floats
    stretch: Floats
    lengths: Any

    @classmethod
    def of(cls, objective: Objective, rows: Rows) -> "Scaling":
        loss, penalty, ball = objective.loss, objective.penalty, objective.ball_on(rows)
        offset = rows.baseline(loss) if objective.fit_intercept and loss.task == "regression" else 0.0
        loss, y, offset, unit, factor = loss.around(rows.y, offset, rows.shares)

        # A column counts as large if either the data or the penalty reacts strongly to its coefficient.
        centre, spreads = rows.centring(objective.fit_intercept)
        l2, l1 = penalty.l2 / factor, penalty.l1 / factor
        reach = unit * penalty.scale.reshape(len(spreads), -1)[:, 0]
        scale = np.sqrt(spreads**2 + reach**2 * (l2 + l1**2 + penalty.norm_bound**-2))
        if ball.moves_rows:
            scale = np.hypot(scale, ball.radius * ball.scale)  # type: ignore[attr-defined]
        scale += scale == 0
        stretch = (scale / unit).reshape(-1, *[1] * (penalty.scale.ndim - 1))

        penalty, lengths = penalty.rescaled(stretch, factor)
        design: Design = Standardised(rows.table, centre, scale, objective.fit_intercept, unit)
        if rows.table.entries < 100_000:
            design = design.take(slice(None))
        blur = rows.norms / (len(y) ** 0.5 * scale)
        negligible = 1e-12 * min(rows.typical_loss(objective.loss) / factor, 1)
        program = Scaled(design, y, rows.shares, loss, ball.rescaled(loss, y, stretch, unit), penalty, blur, negligible)
        return cls(objective, rows, program, offset, unit, factor, centre, stretch, lengths)

    def around(self, ball: Ball) -> "Scaling":
        """The same with another ball."""
        if ball is self.objective.ball:
            return self
        objective, program = replace(self.objective, ball=ball), self.program
        ball = objective.ball_on(self.rows).rescaled(program.loss, program.y, self.stretch, self.unit)
        return replace(self, objective=objective, program=replace(program, ball=ball))

    def theta(self, coef: Floats, intercept: Any) -> Floats:
        """A point in scaled units."""
        if not self.objective.fit_intercept:
            return coef * self.stretch
        return np.concatenate([coef * self.stretch, [(intercept + self.centre @ coef - self.offset) / self.unit]])

    def scores(self, coef: Floats, intercept: Any) -> Floats:
        """A point's scores in scaled units."""
        return (self.rows.table.times(coef) + (intercept - self.offset)) / self.unit

    def restore(
        self, theta: Floats, weights: Floats, slopes: Floats, multipliers: Any = None, shift: Any = None
    ) -> Answer:
        """An answer in the caller's units."""
        coef = self.objective.penalty.pull_in(theta[: len(self.stretch)] / self.stretch)
        intercept = np.zeros(coef.shape[1:])
        if self.objective.fit_intercept:
            intercept += self.offset + self.unit * theta[-1] - self.centre @ coef
        # Adding one number to every class's score changes nothing, so their intercepts are made to sum to zero.
        point = coef, intercept - intercept.mean() if intercept.ndim else float(intercept)
        count, clip, slopes = len(self.rows.y), self.objective.loss.clip, slopes * (self.factor / self.unit)
        moves = None if shift is None else Moves(shift * self.factor * self.stretch)
        if moves and len(weights) > count:
            flips = np.minimum(weights[count:] / self.rows.shares, 1)
            moves, weights = Moves(moves.shift, flips, clip(slopes[count:], -self.rows.y)), self.rows.shares
        if self.lengths is not None:
            multipliers = 0 * self.lengths if multipliers is None else multipliers * self.factor / self.lengths
        return Answer(*point, weights, clip(slopes[:count], self.rows.y), multipliers=multipliers, moves=moves)
