"""One iterate of the interior-point method, and Newton's equations at it."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from ...data.tables.arrays import Floats
from ...program.losses.base import Pieces
from ..linear.system import Linear, System
from ..scaling import Candidate, Scaled
from .balls import BallBlock
from .blocks import limits_of
from .cones import ConicPairs
from .epigraph import Epigraph, Multiclass
from .pairs import AllPairs


class Quadratic(NamedTuple):
    """One more term of the objective, in the flattened theta: a Taylor expansion at `origin`."""

    origin: Floats
    value: float
    gradient: Floats
    hessian: Floats


class Direction(NamedTuple):
    """A `Step`, the change in the levels that goes with it, and the duals that it started from."""

    theta: Floats
    shared: Floats
    scores: Floats
    true_scores: Floats
    levels: Floats
    duals: Floats


class Point:
    """`minimise ball(levels) + penalty(theta)` subject to `loss(A theta) <= levels`, with slacks and multipliers.

    Args:
        linear: How to solve the Newton system.
        room: The slack to start with; by default the mean loss, which suits a start far from the optimum.
        known: The weights q of a similar program, if theta is near its optimum.
    """

    def __init__(
        self,
        program: Scaled,
        ball: BallBlock,
        linear: Callable[[System], Linear],
        theta: Floats,
        room: float | None = None,
        known: Floats | None = None,
        extra: Quadratic | None = None,
    ) -> None:
        program = ball.sees(program, theta)
        self.program = program
        self.linear = linear
        self.extra = extra
        self.theta = theta.copy()
        self.flat = self.theta.reshape(-1)
        self.coef = self.flat[: program.penalty.size]
        self.ridge = self._padded(program.penalty.ridge.ravel())
        self.scores = program.scores(theta)
        pieces = program.loss.pieces(self.scores, program.y)

        self.ball, self.limits = ball, [*limits_of(program.penalty), *ball.limits]
        conditions = ball.sides + len(pieces.values), len(self.scores)
        shapes = [*ball.leading, conditions, *ball.shapes, *(limit.shape for limit in self.limits)]
        cones = [*ball.cones, *(cone for limit in self.limits for cone in limit.cones)]
        self.pairs = ConicPairs(shapes, ball.idle, cones) if cones else AllPairs(shapes, ball.idle)
        blocks = self.pairs.blocks.copy()
        self.rows = (Epigraph if theta.ndim == 1 else Multiclass)(
            blocks.pop(len(ball.leading)), ball.prices, ball.sides
        )
        self.rows.pieces = pieces

        losses = pieces.values.max(axis=0)
        room = room or float(program.shares @ losses) or 1.0
        self.levels, weights = ball.begin(self.rows, blocks, losses, room, known)
        ball.share(self.levels - pieces.values, weights)
        for limit, pairs in zip(self.limits, blocks, strict=True):
            limit.begin(pairs, self.coef, room)
        self._lead_path(conditions[0] - bool(ball.idle and ball.sides))
        self.duals = np.zeros(self.scores.shape)
        self._measure(pieces)

    @property
    def candidate(self) -> Candidate:
        candidate = self.ball.complete(Candidate(self.theta.copy(), self.weights, self.duals))
        for limit in self.limits:
            candidate = limit.complete(candidate)
        return candidate

    def factorise(self) -> None:
        """Eliminate every row's unknowns, and prepare to solve what is left."""
        program = self.program
        ball = self.ball
        curvature = self.ball.curvature()
        diagonal, factors = self.ridge, []
        for limit in self.limits:
            limit.gap = self.pairs.gap
            entries, factor = limit.eliminate()
            diagonal = diagonal + self._padded(entries)
            factors += [] if factor is None else [factor]
        outer = self._padded(factors.pop()) if factors and factors[-1].ndim == 1 else None
        cross = ball.cross()
        self.system = System(
            design=program.design,
            shape=self.theta.shape,
            width=program.width,
            rows=curvature,
            coupling=ball.across(),
            corner=ball.corner(),
            diagonal=diagonal,
            outer=outer,
            dense=None if self.extra is None else self.extra.hessian,
            tolerance=self._tolerance(),
            factor=_stacked(factors),
            cross=None if cross is None else np.column_stack(list(map(self._padded, cross))),
            relief=next((limit.relief for limit in self.limits if limit.relief is not None), None),
        )
        self.solver, self.guess = self.linear(self.system), self.duals

    def direction(self, aim: Floats | float) -> Direction:
        """Solve Newton's equations for an aim, and leave the pairs' changes in `pairs`."""
        rows, ball = self.rows, self.ball
        self.pairs.set_aim(aim)
        gradient = self.gradient
        for limit in self.limits:
            gradient = gradient + self._padded(limit.gradient())
        duals, force = ball.forces()

        step = self.solver.solve(gradient, duals, force, self.guess)

        shift = step.scores
        if shift is not step.true_scores and rows.bends is not None:
            # Where a row's stiffness is the loss's own curvature, its level can follow an inexact solution's scores.
            smooth = rows.own_total(rows.own.multiplier * rows.bends) / (self.system.rows.diagonal + 1e-100)
            shift = shift + smooth * (step.true_scores - shift)
        levels = ball.lifts(shift, step.shared)
        for limit in self.limits:
            limit.follow(step.theta.reshape(-1)[: len(self.coef)])
        self.pairs.follow()
        return Direction(*step, levels, duals)

    def anticipate(self, direction: Direction, trust: float) -> None:
        """Take from each curved constraint's room what its curvature will use up along a direction."""
        self.ball.anticipate(trust)
        if self.rows.bends is not None:
            self.rows.own.miss -= trust / 2 * self.rows.bend(direction.scores) / self.rows.own.slack

    def curvature(self, direction: Direction) -> float:
        """The second derivative of the losses and penalties along a direction."""
        own = self.system.diagonal @ direction.theta.reshape(-1) ** 2
        if (relief := self.system.relief) is not None:
            own -= np.sum((relief @ direction.theta.reshape(-1)[: relief.shape[1]]) ** 2)
        return float(np.vdot(self.rows.own.multiplier, self.rows.bend(direction.true_scores)) + own)

    def advance(
        self, direction: Direction, step: float, dual_step: float, least: float, scores: Floats, pieces: Pieces
    ) -> float:
        """Move along the last direction, to where the scores and the pieces of the loss are as given."""
        # Newton's model of the duals meets the dual equalities exactly, which weights times slopes do not.
        duals = direction.duals + self.system.rows.times(direction.scores)
        duals -= direction.shared.dot(self.system.coupling.reshape(-1, duals.size)).reshape(duals.shape)
        self.duals = self.duals + dual_step * (duals - self.duals)
        self.theta += step * direction.theta
        self.scores, self.levels = scores, self.levels + step * direction.levels
        added = self.pairs.advance(step, dual_step, least)
        self.ball.advance(step * direction.shared, step)
        for limit in self.limits:
            limit.advance(step, dual_step)
        self._measure(pieces)
        return added

    def _lead_path(self, conditions: int) -> None:
        """Give each pair its part of the gap on the central path. One with next to none would block every step."""
        held = self.rows.pairs
        for pairs in self.pairs.blocks:
            if pairs is held or not pairs.slack.size:
                continue
            products = pairs.slack * pairs.multiplier
            np.maximum(products, products.sum(-1, keepdims=True) / (20 * products.shape[-1]), out=pairs.weight)
        # With parts by size, the few heavy pairs at the ceiling stay blurred while the kinks sharpen, and steps stall.
        shares = self.program.shares
        fair = shares * (np.vdot(held.slack, held.multiplier) / (conditions * shares.sum()))
        held.weight[...] = 4 * np.minimum(np.maximum(held.slack * held.multiplier, fair / 20), fair)
        self.pairs.weight /= self.pairs.weight.sum()

    def _tolerance(self) -> float:
        """The square of the error that an inexact solution of Newton's equations may have."""
        gap = min(self.pairs.gap, abs(self.value) / 50)  # the first steps stall if they are as rough as their gap
        if not self.ball.idle:
            return gap
        return gap * max(gap / (abs(self.value) + 1e-300), 1e-8)  # equalities feel the error itself

    def _measure(self, pieces: Pieces) -> None:
        """Fill in each constraint's room, the gradient of the smooth terms in theta, and the objective."""
        self.weights = self.rows.own_total(self.rows.own.multiplier)
        self.rows.measure(pieces, self.levels)
        self.gradient = self.ridge * self.flat
        self.value = self.ball.measure(self.levels, self.weights) + self.gradient.dot(self.flat) / 2
        for limit in self.limits:
            self.value += limit.measure(self.coef)
        self.pairs.settle()
        if self.extra is not None:
            offset = self.flat - self.extra.origin
            turn = self.extra.hessian @ offset
            self.gradient += self.extra.gradient + turn
            self.value += self.extra.value + (self.extra.gradient + turn / 2) @ offset

    def _padded(self, values: Floats) -> Floats:
        """From one value per coefficient to one per entry of theta."""
        return np.concatenate([values, np.zeros(len(self.flat) - len(values))])


def _stacked(factors: list[Any]) -> Any:
    """The vectors and rows of all the blocks, as one matrix."""
    if len(factors) < 2 and all(factor.ndim == 2 for factor in factors):
        return factors[0] if factors else None
    if any(map(sparse.issparse, factors)):
        return sparse.vstack([sparse.csr_array(factor.reshape(-1, factor.shape[-1])) for factor in factors], "csr")
    return np.vstack(factors)
