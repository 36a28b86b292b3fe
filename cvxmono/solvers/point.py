"""One iterate of the interior-point method, and Newton's equations at it."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..arrays import Floats
from ..balls.forms import Band, Divergence
from ..losses.base import Pieces
from .adversary import adversary_for
from .epigraph import Epigraph, total
from .limits import limits_of
from .pairs import AllPairs
from .scaling import Candidate, Scaled
from .system import Linear, System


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
    """

    def __init__(
        self,
        program: Scaled,
        form: Band | Divergence,
        theta: Floats,
        linear: Callable[[System], Linear],
        room: float | None = None,
        extra: Quadratic | None = None,
    ) -> None:
        self.program, self.linear, self.extra, self.theta = program, linear, extra, theta.copy()
        self.flat = self.theta.reshape(-1)
        self.coef = self.flat[: program.penalty.scale.size]
        self.ridge = self._padded(program.penalty.l2 * program.penalty.scale.ravel() ** 2)
        self.scores = program.design.scores(theta)
        pieces = program.loss.pieces(self.scores, program.y)

        self.adversary, self.limits = adversary_for(form, program.shares), limits_of(program.penalty)
        self.pairs = AllPairs([pieces.values.shape, self.adversary.shape, *(limit.shape for limit in self.limits)])
        row_pairs, ball_pairs, *limit_pairs = self.pairs.blocks
        self.rows = Epigraph.of(pieces, self.scores, row_pairs)

        losses = pieces.values.max(axis=0)
        room = room or float(program.shares @ losses) or 1.0
        self.levels, weights = self.adversary.begin(ball_pairs, losses, room)
        self.rows.begin(self.levels - pieces.values, weights)
        for limit, pairs in zip(self.limits, limit_pairs, strict=True):
            limit.begin(pairs, self.coef, room)
        self.pairs.weight /= self.pairs.weight.sum()
        self.duals = np.zeros_like(self.scores)
        self._measure(pieces)

    @property
    def candidate(self) -> Candidate:
        return Candidate(self.theta.copy(), self.weights, self.duals)

    def factorise(self) -> None:
        """Eliminate every row's unknowns, and prepare to solve what is left."""
        rows, adversary, program = self.rows, self.adversary, self.program
        np.divide(self.pairs.multiplier, self.pairs.slack, out=self.pairs.ratio)
        rows.eliminate()
        adversary.eliminate()
        # A level is held between its loss and the ball as by two springs, which act in series.
        self.softness = 1 / (rows.stiffness + adversary.stiffness)
        self.follows = rows.stiffness * self.softness
        self.give = self.follows * adversary.stiffness
        self.spread = adversary.basis * self.give

        diagonal, outer = self.ridge, None
        for limit in self.limits:
            entries, vector = limit.eliminate()
            diagonal = diagonal + self._padded(entries)
            outer = outer if vector is None else self._padded(vector)
        corner = adversary.hessian + self.spread.dot(adversary.basis.T)
        hessians = rows.hessian(self.give), rows.along(self.spread), corner, diagonal, outer
        dense = None if self.extra is None else self.extra.hessian
        self.system = System(program.design, self.theta.shape, program.width, *hessians, dense, self.pairs.gap)
        self.solver, self.guess = self.linear(self.system), self.duals

    def direction(self, aim: Floats | float) -> Direction:
        """Solve Newton's equations for an aim, and leave the pairs' changes in `pairs`."""
        rows, adversary = self.rows, self.adversary
        self.pairs.set_aim(aim)
        pull, tilt = rows.pulls()
        base, force = adversary.pulls()
        slip = (pull - base) * self.softness
        strain = adversary.stiffness * slip
        duals = rows.along(base + strain) + tilt
        gradient = self.gradient
        for limit in self.limits:
            gradient = gradient + self._padded(limit.gradient())

        step = self.solver.solve(gradient, duals, force - adversary.basis.dot(strain), self.guess)

        shift = step.scores
        if shift is not step.true_scores and rows.pieces.curvatures is not None:
            # Where a row's stiffness is the loss's own curvature, its level can follow an inexact solution's scores.
            smooth = total(rows.pairs.multiplier * rows.pieces.curvatures) / (self.system.rows.diagonal + 1e-100)
            shift = shift + smooth * (step.true_scores - shift)
        rise, drift = rows.rise(shift), step.shared.dot(adversary.basis)
        stretch = slip + self.follows * (rise - drift)
        levels = drift + stretch
        rows.follow(shift, rise, levels)
        adversary.follow(levels, step.shared, stretch)
        for limit in self.limits:
            limit.follow(step.theta.reshape(-1)[: len(self.coef)])
        self.pairs.follow()
        return Direction(*step, levels, duals)

    def anticipate(self, direction: Direction, trust: float) -> None:
        """Take from each curved constraint's room what its curvature will use up along a direction."""
        self.adversary.anticipate(trust)
        if self.rows.pieces.curvatures is not None:
            self.rows.pairs.room -= trust / 2 * self.rows.bend(direction.scores)

    def curvature(self, direction: Direction) -> float:
        """The second derivative of the losses and penalties along a direction."""
        own = self.system.diagonal @ direction.theta.reshape(-1) ** 2
        return float(np.vdot(self.rows.pairs.multiplier, self.rows.bend(direction.true_scores)) + own)

    def advance(self, direction: Direction, step: float, dual_step: float, scores: Floats, pieces: Pieces) -> None:
        """Move along the last direction, to where the scores and the pieces of the loss are as given."""
        # Newton's model of the duals meets the dual equalities exactly, which weights times slopes do not.
        duals = direction.duals + self.system.rows.times(direction.scores)
        duals -= self.rows.along(direction.shared.dot(self.spread))
        self.duals = self.duals + dual_step * (duals - self.duals)
        self.theta += step * direction.theta
        self.scores, self.levels = scores, self.levels + step * direction.levels
        self.pairs.advance(step, dual_step)
        self.adversary.advance(step * direction.shared)
        for limit in self.limits:
            limit.advance(step)
        self._measure(pieces)

    def _measure(self, pieces: Pieces) -> None:
        """Fill in each constraint's room, the gradient of the smooth terms in theta, and the objective."""
        self.weights = total(self.rows.pairs.multiplier)
        self.rows.measure(pieces, self.levels)
        self.gradient = self.ridge * self.flat
        self.value = self.adversary.measure(self.levels, self.weights) + self.gradient.dot(self.flat) / 2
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
