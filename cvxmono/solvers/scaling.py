"""The same program in units that suit a solver, and the way back."""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from ..data.matrices.matrix import Design, Standardised
from ..data.tables.arrays import Floats, Indices, Matrix, scale_rows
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
        ball_duals: Those of a ball that is written in cvxpy.
        is_clean: Whether its zeros are exact and its duals within their limits, so that they need only be balanced.
    """

    theta: Floats
    weights: Floats
    duals: Floats
    multipliers: Any = None
    shift: Any = None
    ball_duals: Floats | None = None
    is_clean: bool = False

    @property
    def slopes(self) -> Floats:
        """`a / q`."""
        return scale_rows(self.duals, 1 / np.maximum(self.weights, 1e-300))


@dataclass(frozen=True, eq=False)
class Scaled:
    """A program whose scores are `A theta + offset`, with columns and targets of size about 1.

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
    offset: Floats | None = None

    @property
    def width(self) -> int:
        """How many rows of theta are coefficients; one more is the intercept."""
        return self.penalty.shape[0]

    @property
    def has_intercept(self) -> bool:
        return self.design.shape[1] > self.width

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of theta."""
        return (self.design.shape[1], *self.penalty.shape[1:])

    @property
    def size(self) -> int:
        """How many numbers theta holds."""
        return math.prod(self.shape)

    @property
    def classes(self) -> int:
        """How many scores a row has: one for each class under the multinomial loss, and else one."""
        return math.prod(self.penalty.shape[1:])

    def take(self, rows: Indices) -> "Scaled":
        """Some of the rows, whose shares then sum to less than 1."""
        offset = None if self.offset is None else self.offset[rows]
        return replace(self, design=self.design.take(rows), y=self.y[rows], shares=self.shares[rows], offset=offset)

    def scores(self, theta: Floats) -> Floats:
        """The rows' scores at a point. Their change along a step is `design.scores(step)`."""
        scores = self.design.scores(theta) if theta.any() else np.zeros((*theta.shape[1:], len(self.y))).T
        return scores if self.offset is None else scores + self.offset

    def within_limits(self, theta: Floats) -> Floats:
        """A copy of theta whose coefficients are pulled within the penalty's limits."""
        return np.concatenate([self.penalty.pull_in(theta[: self.width]), theta[self.width :]])

    def force(self, weights: Floats, slopes: Floats) -> Floats:
        """`-A'a`: how the rows pull on theta."""
        return -self.design.gradient(scale_rows(slopes, weights))

    def value(self, theta: Floats) -> float:
        """The objective."""
        scores, coef = self.scores(theta), theta[: self.width]
        worst = self.ball.reply_at(self.loss.value(scores, self.y), self.shares, scores, self.y, coef)
        return worst.value + self.penalty.value(coef)


@dataclass(frozen=True, eq=False)
class Scaling:
    """A program and its scaled twin.

    `intercept = origin + unit * scaled intercept`, `scaled coef = stretch * coef` for columns less their `centre`,
    and `objective = factor * scaled objective`. Each linear constraint is divided by its entry of `lengths`.
    """

    objective: Objective
    rows: Rows
    program: Scaled
    origin: Any
    unit: float
    factor: float
    centre: Floats
    stretch: Floats
    lengths: Any

    @classmethod
    def of(cls, objective: Objective, rows: Rows, by_constraints: bool = False) -> "Scaling":
        """Columns get their sizes from the data and the penalty, or else from the linear constraints."""
        loss = objective.loss
        penalty = objective.penalty
        ball = objective.ball_on(rows)
        y, offset = rows.y, rows.offset
        if offset is not None and loss.in_units(1.0):  # a loss of the error alone sees the offset as a part of y
            y, offset = y - offset, None
        middle: Any = rows.shares @ offset if offset is not None and objective.fit_intercept else 0.0
        origin: Any = rows.baseline(loss) + middle if objective.fit_intercept and loss.task == "regression" else 0.0
        loss, y, origin, unit, factor = loss.around(y, origin, rows.shares)
        if offset is not None:
            offset, origin = (offset - middle) / unit, origin - middle

        # A column counts as large if either the data or the penalty reacts strongly to its coefficient.
        centre, spreads = rows.centring(objective.fit_intercept)
        scale = np.sqrt(spreads**2 + unit**2 * penalty.firmness(factor))
        if ball.moves_rows:
            scale = np.hypot(scale, ball.radius * ball.scale)  # type: ignore[attr-defined]
        scale += scale == 0
        if by_constraints and penalty.constraints:
            scale = _evening(penalty.constraints.matrix, scale)
        stretch = (scale / unit).reshape(-1, *[1] * (len(penalty.shape) - 1))

        penalty, lengths = penalty.rescaled(stretch, factor)
        design: Design = Standardised(rows.table, centre, scale, objective.fit_intercept, unit)
        if rows.table.entries < 100_000:
            design = design.take(slice(None))
        program = Scaled(
            design=design,
            y=y,
            shares=rows.shares,
            loss=loss,
            ball=ball.rescaled(loss, y, stretch, unit),
            penalty=penalty,
            blur=rows.norms / (len(y) ** 0.5 * scale),
            negligible=1e-12 * min(rows.typical_loss(objective.loss) / factor, 1),
            offset=offset,
        )
        return cls(
            objective=objective,
            rows=rows,
            program=program,
            origin=origin,
            unit=unit,
            factor=factor,
            centre=centre,
            stretch=stretch,
            lengths=lengths,
        )

    def at(self, objective: Objective) -> "Scaling":
        """The same for an objective that has another ball, or other weights on the terms of its penalty."""
        program = self.program
        if objective.ball is not self.objective.ball:
            ball = objective.ball_on(self.rows).rescaled(program.loss, program.y, self.stretch, self.unit)
            program = replace(program, ball=ball)
        if (penalty := objective.penalty) is not self.objective.penalty:
            scaled = replace(program.penalty, l2=penalty.l2 / self.factor, l1=penalty.l1 / self.factor)
            program = replace(program, penalty=scaled)
        return replace(self, objective=objective, program=program)

    def theta(self, coef: Floats, intercept: Any) -> Floats:
        """A point in scaled units."""
        if not self.objective.fit_intercept:
            return coef * self.stretch
        return np.concatenate([coef * self.stretch, [(intercept + self.centre @ coef - self.origin) / self.unit]])

    def scores(self, coef: Floats, intercept: Any) -> Floats:
        """A point's scores in scaled units."""
        scores = (self.rows.table.times(coef) + (intercept - self.origin)) / self.unit
        return scores if self.program.offset is None else scores + self.program.offset

    def coef(self, theta: Floats) -> Floats:
        """A point's coefficients in the caller's units, and within the limits."""
        return self.objective.penalty.pull_in(theta[: len(self.stretch)] / self.stretch)

    def restore(
        self, theta: Floats, weights: Floats, slopes: Floats, multipliers: Any = None, shift: Any = None
    ) -> Answer:
        """An answer in the caller's units."""
        coef = self.coef(theta)
        intercept = np.zeros(coef.shape[1:])
        if self.objective.fit_intercept:
            intercept += self.origin + self.unit * theta[-1] - self.centre @ coef
        # Adding one number to every class's score changes nothing, so their intercepts are made to sum to zero.
        point = coef, intercept - intercept.mean() if intercept.ndim else float(intercept)
        count = len(self.rows.y)
        clip = self.objective.loss.clip
        slopes = slopes * (self.factor / self.unit)
        moves = None if shift is None else Moves(shift * self.factor * self.stretch)
        if moves and len(weights) > count:
            flips = np.minimum(weights[count:] / self.rows.shares, 1)
            moves, weights = Moves(moves.shift, flips, clip(slopes[count:], -self.rows.y)), self.rows.shares
        if self.lengths is not None:
            multipliers = 0 * self.lengths if multipliers is None else multipliers * self.factor / self.lengths
        return Answer(*point, weights, clip(slopes[:count], self.rows.y), multipliers=multipliers, moves=moves)


def _evening(matrix: Matrix, scale: Floats) -> Floats:
    """Sizes of the columns of X for which the entries of each constraint are most alike, by their geometric means.

    Otherwise one column can dwarf the others in every constraint, which makes them all nearly parallel.
    """
    cells = matrix.tocoo()
    rows, columns = cells.row, cells.col // (matrix.shape[1] // len(scale))
    logs, change = np.log(np.abs(cells.data) / scale[columns]), np.zeros(len(scale))
    in_row, in_column = np.bincount(rows)[rows], np.bincount(columns)[columns]
    for _ in range(20):
        left = logs - change[columns]
        left -= np.bincount(rows, left / in_row)[rows]
        change += np.bincount(columns, left / in_column, len(scale))
    change[columns] -= np.median(change[np.unique(columns)])
    return scale * np.exp(change)
