"""One iterate of the interior-point method, and Newton's equations at it."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..arrays import Floats
from ..balls.forms import Band, Divergence
from .adversary import adversary_for
from .direct import Direct, System
from .epigraph import Epigraph
from .limits import limits_of
from .pairs import Pairs
from .scaling import Scaled

total = np.add.reduce
KNOBS = {"even": 0, "centred": 2, "mix": 1, "room": 1.0}


@dataclass(frozen=True, eq=False)
class Quadratic:
    """One more term of the objective, in the flattened theta: a Taylor expansion at `origin`."""

    origin: Floats
    value: float
    gradient: Floats
    hessian: Floats


class Direction(NamedTuple):
    """Changes in theta, the scores, the levels and the ball's shared variables; and the duals a after a full step."""

    theta: Floats
    scores: Floats
    levels: Floats
    shared: Floats
    duals: Floats


class Point:
    """`minimise ball(levels) + penalty(theta)` subject to `loss(A theta) <= levels`, with all slacks and multipliers."""

    def __init__(
        self, program: Scaled, form: Band | Divergence, theta: Floats, room: float | None, extra: Quadratic | None
    ) -> None:
        self.program, self.extra, self.theta = program, extra, theta.copy()
        self.flat = self.theta.reshape(-1)
        self.coef = self.flat[: program.penalty.scale.size]
        self.ridge = np.zeros(theta.size)
        self.ridge[: len(self.coef)] = program.penalty.l2 * program.penalty.scale.ravel() ** 2
        self.scores = program.design.scores(theta)
        pieces = program.loss.pieces(self.scores, program.y)

        self.adversary, self.limits = adversary_for(form, program.shares), limits_of(program.penalty)
        shapes = [pieces.values.shape, self.adversary.shape, *(limit.shape for limit in self.limits)]
        self.pairs, (row_pairs, ball_pairs, *limit_pairs) = Pairs.allocate(shapes)
        self.rows = Epigraph.of(pieces, self.scores, row_pairs)

        losses = pieces.values.max(axis=0)
        room = room or KNOBS["room"] * float(program.shares @ losses) or 1.0
        self.levels = losses + room * (1 + KNOBS["even"] * (program.shares.mean() / program.shares - 1))
        multipliers = self.adversary.begin(ball_pairs, self.levels, room) / len(pieces.values)
        slack = self.levels - pieces.values
        multipliers = multipliers * len(slack) / slack / total(1 / slack)
        row_pairs.begin(slack, multipliers, multipliers)
        for limit, pairs in zip(self.limits, limit_pairs, strict=True):
            limit.begin(pairs, self.coef, room)
        if KNOBS["centred"] == 1:
            self.pairs.weight[:] = self.pairs.slack * self.pairs.multiplier
        if KNOBS["centred"] == 2:
            for pairs in (row_pairs, ball_pairs, *limit_pairs):
                if pairs.weight.size:
                    product = pairs.slack * pairs.multiplier
                    pairs.weight[:] = product + KNOBS["mix"] * product.mean(axis=-1, keepdims=True)
        self.pairs.weight /= self.pairs.weight.sum()
        self.duals = np.zeros_like(self.scores)
        self.measure(pieces)

    def measure(self, pieces: Any) -> None:
        """Fill in how much room each constraint has."""
        self.weights = total(self.rows.pairs.multiplier)
        self.rows.measure(pieces, self.levels)
        self.adversary.measure(self.levels, self.weights)
        self.gradient = self.ridge * self.flat
        self.value = self.adversary.value(self.levels, self.weights) + self.gradient @ self.flat / 2
        if self.program.penalty.l1:
            self.value += self.program.penalty.l1 * np.abs(self.program.penalty.scale.ravel() * self.coef).sum()
        if self.extra:
            offset = self.flat - self.extra.origin
            turn = self.extra.hessian @ offset
            self.gradient += self.extra.gradient + turn
            self.value += self.extra.value + (self.extra.gradient + turn / 2) @ offset
        for limit in self.limits:
            limit.measure(self.coef)

    def factorise(self) -> None:
        """Eliminate every row's unknowns, and factorise what is left."""
        rows, adversary = self.rows, self.adversary
        np.divide(self.pairs.multiplier, self.pairs.slack, out=self.pairs.ratio)
        rows.eliminate()
        adversary.eliminate()
        # A level is held between its loss and the ball as by two springs, which act in series.
        self.softness = 1 / (rows.stiffness + adversary.stiffness)
        self.follows = rows.stiffness * self.softness
        self.give = self.follows * adversary.stiffness
        self.spread = adversary.basis * self.give

        diagonal, outer = self.ridge.copy(), None
        for limit in self.limits:
            entries, vector = limit.eliminate()
            diagonal[: len(entries)] += entries
            if vector is not None:
                outer = np.append(vector, np.zeros(len(diagonal) - len(vector)))
        self.system = System(
            self.program.design,
            rows.hessian(self.give),
            [rows.along(spread) for spread in self.spread],
            adversary.hessian + self.spread @ adversary.basis.T,
            diagonal,
            outer,
            self.extra and self.extra.hessian,
        )
        self.solver = Direct(self.system, self.theta.shape)

    def direction(self, twist: Any = 0.0) -> Direction:
        """Solve Newton's equations for the current `pairs.pull`, and fill in `pairs.move`."""
        rows, adversary = self.rows, self.adversary
        pull, tilt = rows.pulls()
        base, force = adversary.pulls()
        slip = (pull - base) * self.softness
        weights = base + adversary.stiffness * slip
        duals = rows.along(weights) + tilt + twist
        gradient = self.gradient.copy()
        for limit in self.limits:
            gradient[: len(self.coef)] += limit.gradient()

        theta, shared, scores = self.solver.solve(gradient, duals, force - adversary.basis @ weights)

        rise, drift = rows.rise(scores), shared @ adversary.basis
        strain = rise - drift
        levels = drift + slip + self.follows * strain
        rows.follow(scores, rise, levels)
        adversary.follow(levels, shared, weights + self.give * strain)
        for limit in self.limits:
            limit.follow(theta.reshape(-1)[: len(self.coef)])
        return Direction(theta, scores, levels, shared, duals)

    def advance(self, direction: Direction, step: float, dual_step: float, scores: Floats, pieces: Any) -> None:
        duals = (
            direction.duals + self.system.rows.times(direction.scores) - self.rows.along(direction.shared @ self.spread)
        )
        self.duals = self.duals + dual_step * (duals - self.duals)
        self.theta += step * direction.theta
        self.scores = scores
        self.levels = self.levels + step * direction.levels
        self.adversary.advance(step * direction.shared)
        for limit in self.limits:
            limit.advance(step)
        self.measure(pieces)
