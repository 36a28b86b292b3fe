"""A Wasserstein ball inside the interior-point method. Its variable t is at least L N(w), and costs the radius."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...data.arrays import Floats
from ...data.matrix import Design
from ...data.table import Table, as_dense
from ...errors import SolverError
from ...program.balls.forms import drop_smallest
from ...program.balls.wasserstein import Transport
from ...program.losses.base import Loss, Pieces
from ..scaling import Candidate, Scaled
from .balls import BallBlock
from .epigraph import Epigraph
from .norms import Cone, Largest, Norm, Sum
from .pairs import Pairs

NORMS: dict[float, Any] = {1.0: Largest, 2.0: Cone, np.inf: Sum}  # by the ball's norm, to which N is dual
QUICK_SVD = 100_000  # entries, up to which the rows are compressed without squaring their condition
LARGEST_SVD = 50_000_000


class TransportBlock(BallBlock):
    """`mean level + radius t`, with `t >= L floor` if there is a floor."""

    sides = idle = 0

    def __init__(self, ball: Transport, shares: Floats) -> None:
        self.ball, self.shares, self.prices, self.coupling = ball, shares, shares, np.zeros((1, len(shares)))
        steepness = 1.0 if ball.loss.quadratic else ball.steepness
        self.norms: list[Norm] = [NORMS[ball.norm](steepness * ball.scale)]
        self.limits, self.floor = self.norms, steepness * ball.floor
        self.shapes = ((1,),) * bool(self.floor)

    def sees(self, program: Scaled, theta: Floats) -> Scaled:
        self.coef = theta[: program.width]
        return program

    def begin(
        self, rows: Epigraph, blocks: list[Pairs], losses: Floats, room: float, known: Floats | None
    ) -> tuple[Floats, Floats]:
        self.rows, self.held = rows, blocks.pop(0) if self.floor else None
        self._place(self.norms[0], self.ball.radius / (1 + bool(self.floor)), room, self.floor)
        if self.held:
            self.held.begin(self.norms[0].top - self.floor, self.norms[0].price)
        return losses + room, self.shares

    def measure(self, levels: Floats, weights: Floats) -> float:
        if self.held:
            self.held.room[0] = self.norms[0].top - self.floor
        return float(self.shares @ levels) + self.ball.radius * self.norms[0].top

    def cross(self) -> Floats:
        return np.array([norm.cross for norm in self.norms])

    def corner(self) -> Floats:
        return np.diag([norm.corner for norm in self.norms]) + (self.held.ratio if self.held else 0.0)

    def pulls(self) -> Floats:
        return np.array([self.ball.radius + self.norms[0].force()]) - (self.held.pull if self.held else 0.0)

    def follow(self, lift: Floats, drift: Floats) -> None:
        for norm, change in zip(self.norms, drift, strict=True):
            norm.drift = change
        if self.held:
            self.held.move[0] = drift[0]

    def advance(self, change: Floats, step: float) -> None:
        for norm, each in zip(self.norms, change, strict=True):
            norm.top += each

    def complete(self, candidate: Candidate) -> Candidate:
        return candidate._replace(shift=self.norms[0].shift())

    def _place(self, norm: Norm, price: float, room: float, least: float = 0.0) -> None:
        """Start `top` where its part of the gap is about `room`, but no further out than coefficients of size 1."""
        size = max(norm.size(self.coef), least)
        norm.price, norm.top = price, size + min(room / price / 2, size + norm.size(1 + 0 * self.coef))


class FlipBlock(TransportBlock):
    """Each level is also above the pieces of the other label's loss, less `label_cost t`."""

    def sees(self, program: Scaled, theta: Floats) -> Scaled:
        both: Any = _BothLabels(program.loss)
        return replace(super().sees(program, theta), loss=both)

    def begin(
        self, rows: Epigraph, blocks: list[Pairs], losses: Floats, room: float, known: Floats | None
    ) -> tuple[Floats, Floats]:
        super().begin(rows, blocks, losses, room, known)
        self.half, norm, ball = len(rows.slopes) // 2, self.norms[0], self.ball
        self.kept, self.flipped = rows.pairs[: self.half], rows.pairs[self.half :]
        own, other = rows.pieces.values.reshape(2, self.half, -1).max(axis=1)
        # Start near the best t for these coefficients, with most of the radius spent on labels if that t is above L N.
        best = -drop_smallest(own - other, self.shares, min(ball.radius / ball.label_cost, 1))[1] / ball.label_cost
        size = norm.size(self.coef)
        norm.price = ball.radius * (0.1 if best > size else 0.8)
        margin = min(room / ball.radius, size + norm.size(1 + 0 * self.coef) / 10) / 10
        norm.top = max(best + room / ball.label_cost / 2, size + margin)
        return np.maximum(own, other - ball.label_cost * norm.top) + room, self.shares

    def share(self, slack: Floats, weights: Floats) -> None:
        slack[self.half :] += self.ball.label_cost * self.norms[0].top
        # Few rows can be flipped, so the first flips go to those nearest to it, as a band's ceiling does.
        parts = (slack.min(axis=0) / slack[self.half :]) ** 3 * weights / self.half
        parts *= min((self.ball.radius - self.norms[0].price) / self.ball.label_cost / parts.sum(), 0.7)
        nearness = 1 / slack[: self.half]
        self.flipped.begin(slack[self.half :], parts)
        self.kept.begin(slack[: self.half], nearness * ((weights - parts.sum(axis=0)) / nearness.sum(axis=0)))

    def measure(self, levels: Floats, weights: Floats) -> float:
        self.flipped.room += self.ball.label_cost * self.norms[0].top
        return super().measure(levels, weights)

    def across(self) -> Floats:
        self.coupling = -self.ball.label_cost * self.flipped.ratio.sum(axis=0, keepdims=True)
        return self.ball.label_cost * (self.flipped.ratio * self.rows.deviations[self.half :]).sum(0, keepdims=True)

    def corner(self) -> Floats:
        others = self.kept.ratio.sum(axis=0) / self.rows.stiffness
        return super().corner() - self.ball.label_cost * self.coupling @ others

    def pulls(self) -> Floats:
        return super().pulls() - self.ball.label_cost * self.flipped.pull.sum()

    def follow(self, lift: Floats, drift: Floats) -> None:
        super().follow(lift, drift)
        self.flipped.move += self.ball.label_cost * drift[0]

    def complete(self, candidate: Candidate) -> Candidate:
        multipliers = self.rows.pairs.multiplier.reshape(2, self.half, -1)
        weights = multipliers.sum(axis=1)
        duals = (multipliers * self.rows.pieces.slopes.reshape(multipliers.shape)).sum(axis=1)
        duals += (candidate.duals - duals.sum(axis=0)) * weights / candidate.weights
        return super().complete(candidate)._replace(weights=weights.ravel(), duals=duals.ravel())


@dataclass(frozen=True)
class _BothLabels:
    loss: Loss

    def pieces(self, scores: Floats, y: Floats) -> Pieces:
        both = zip(self.loss.pieces(scores, y), self.loss.pieces(scores, -y), strict=True)
        return Pieces(*(None if own is None else np.concatenate([own, other]) for own, other in both))  # type: ignore[arg-type]


class RootBlock(TransportBlock):
    """`(root + radius t)^2` with `|R (w, -1)| <= root`, where R'R is the covariance of the columns and the target.

    The rows are needed only once, for R. The one row that is left is their mean, which sets the intercept.
    """

    def sees(self, program: Scaled, theta: Floats) -> Scaled:
        design, shares, width = program.design, program.shares, program.width
        self.program, self.mean = program, program.has_intercept * float(shares @ program.y)
        self.means = program.has_intercept * design.gradient(shares)
        y, count = program.y - self.mean, len(shares)
        if count <= width or count * width <= QUICK_SVD:
            if count * width > LARGEST_SVD:
                raise SolverError("the rows are too many and too wide to compress")
            rows = np.column_stack([(as_dense(design.explicit) - self.means)[:, :width], y])
            _, sizes, axes = np.linalg.svd(np.sqrt(shares)[:, None] * rows, full_matrices=False)
        else:
            gram = np.empty((width + 1,) * 2)
            gram[:-1, :-1] = (design.gram(shares) - np.outer(self.means, self.means))[:width, :width]
            gram[-1] = gram[:, -1] = np.append(design.gradient(shares * y)[:width], shares @ y**2)
            squares, axes = np.linalg.eigh(gram)
            sizes, axes = np.sqrt(squares * (squares > 1e-15 * squares[-1])), axes.T
        self.inverse = axes.T * np.divide(1, sizes, out=0 * sizes, where=sizes > 1e-14 * sizes.max())
        self.residuals = Cone(sizes[:, None] * axes[:, :-1], sizes * axes[:, -1])
        self.norms.append(self.residuals)
        self.shares = self.prices = np.ones(1)
        self.coupling, self.costs = np.zeros((2, 1)), np.array([self.ball.radius, 1.0])
        mean = Design(Table(self.means[None]))
        return replace(super().sees(program, theta), design=mean, y=np.array([self.mean]), shares=self.shares)

    def begin(
        self, rows: Epigraph, blocks: list[Pairs], losses: Floats, room: float, known: Floats | None
    ) -> tuple[Floats, Floats]:
        self.rows, self.held = rows, None
        root = self.residuals.size(self.coef) + self.ball.radius * self.norms[0].size(self.coef) or 1.0
        for norm, cost in zip(self.norms, self.costs, strict=True):
            self._place(norm, 3 * root * cost, 2 * root**2)
        return losses + root**2 / 10, self.shares

    def measure(self, levels: Floats, weights: Floats) -> float:
        self.root = float(self.costs @ [norm.top for norm in self.norms])
        return float(levels[0]) + self.root**2

    def corner(self) -> Floats:
        return super().corner() + 2 * np.outer(self.costs, self.costs)

    def pulls(self) -> Floats:
        return 2 * self.root * self.costs + [norm.force() for norm in self.norms]

    def complete(self, candidate: Candidate) -> Candidate:
        program, mix = self.program, -self.inverse @ self.residuals.multiplier[1:]
        direction = np.append(mix[:-1], np.zeros(int(program.has_intercept)))
        slopes = program.design.scores(direction) - self.means @ direction + mix[-1] * (program.y - self.mean)
        return super().complete(candidate)._replace(weights=program.shares, duals=program.shares * slopes)
