"""A Wasserstein ball inside the interior-point method. Its variable t is at least L N(w), and costs the radius."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...data.matrices.matrix import Design
from ...data.tables.arrays import Floats
from ...program.balls.forms import drop_smallest
from ...program.balls.wasserstein import Transport
from ...program.groups import Groups
from ...program.losses.base import Loss, Pieces
from ..linear.pooled import Pooled
from ..scaling import Candidate, Scaled
from .balls import BallBlock
from .epigraph import Epigraph
from .norms import Cone, Largest, Norm, Sum
from .pairs import Pairs

NORMS: dict[float, Any] = {1.0: Largest, 2.0: Cone, np.inf: Sum}  # by the ball's norm, to which N is dual


class TransportBlock(BallBlock):
    """`mean level + radius t`, with `t >= L floor` if there is a floor."""

    sides = idle = 0

    def __init__(self, ball: Transport, shares: Floats) -> None:
        self.ball = ball
        self.shares = shares
        self.prices = shares
        self.coupling = np.zeros((1, len(shares)))
        steepness = 1.0 if ball.loss.quadratic else ball.steepness
        self.norms: list[Norm] = [NORMS[ball.norm](steepness * ball.scale)]
        self.limits = self.norms[:]
        self.cones = [norm.cone for norm in self.norms if isinstance(norm, Cone)]
        self.floor = steepness * ball.floor
        self.shapes = ((1,),) if self.floor else ()

    def sees(self, program: Scaled, theta: Floats) -> Scaled:
        self.coef = theta[: program.width]
        return program

    def begin(
        self, rows: Epigraph, blocks: list[Pairs], losses: Floats, room: float, known: Floats | None
    ) -> tuple[Floats, Floats]:
        self.rows, self.held = rows, blocks.pop(0) if self.floor else None
        self._place(self.ball.radius / (1 + bool(self.floor)), room)
        if self.held:
            self.held.begin(self.norms[0].top - self.floor, self.norms[0].price)
        return losses + room, self.shares

    def measure(self, levels: Floats, weights: Floats) -> float:
        if self.held:
            self.held.room[0] = self.norms[0].top - self.floor
        return float(self.shares @ levels) + self.ball.radius * self.norms[0].top

    def cross(self) -> Floats:
        return self.norms[0].cross[None]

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

    def _place(self, price: float, room: float) -> None:
        """Start t where its part of the gap is about `room`, but no further out than coefficients of size 1."""
        size = max((norm := self.norms[0]).size(self.coef), self.floor)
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
        self.half = len(rows.slopes) // 2
        norm = self.norms[0]
        ball = self.ball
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
    """`(root + radius t)^2`, with a cone `|sqrt(p) (z - y)| <= root` that takes the place of the rows' own losses."""

    def sees(self, program: Scaled, theta: Floats) -> Scaled:
        roots, count = np.sqrt(self.shares), len(self.shares)
        self.errors, self.scores = Cone(roots, roots * program.y), program.scores(theta)
        self.norms.append(self.errors)
        self.cones = [*self.cones, self.errors.cone]
        self.coupling, self.costs = np.zeros((2, count)), np.array([self.ball.radius, 1.0])
        self.everyone, self.even = Groups(np.zeros(1), np.zeros(count, np.intp)), _Proportional(self.shares)
        nothing: Any = _NoLoss()
        return replace(super().sees(program, theta), loss=nothing)

    def begin(
        self, rows: Epigraph, blocks: list[Pairs], losses: Floats, room: float, known: Floats | None
    ) -> tuple[Floats, Floats]:
        self.rows = rows
        self.held = None
        size = self.errors.size(self.scores)
        root = size + self.ball.radius * self.norms[0].size(self.coef) or 1.0
        self._place(3 * root * self.ball.radius, 2 * root**2)
        self.errors.price, self.errors.top = 3 * root, size + root / 3
        self.errors.begin(rows.pairs, self.scores, room)
        return losses + root**2 / 100, self.shares

    def measure(self, levels: Floats, weights: Floats) -> float:
        self.errors.measure(self.scores)
        self.root = float(self.costs @ [norm.top for norm in self.norms])
        return self.root**2

    def curvature(self) -> Pooled:
        self.rows.eliminate()
        bent, self.even.factor = self.errors.eliminate()[1], self.errors.stiffness
        return Pooled(self.even, self.everyone, bent, np.ones(1))

    def across(self) -> Floats:
        return np.stack([self.coupling[0], -self.errors.cross])

    def cross(self) -> Floats:
        return np.stack([self.norms[0].cross, 0 * self.coef])

    def corner(self) -> Floats:
        return super().corner() + 2 * np.outer(self.costs, self.costs)

    def forces(self) -> tuple[Floats, Floats]:
        self.rows.pulls()
        return self.errors.gradient(), 2 * self.root * self.costs + [norm.force() for norm in self.norms]

    def lifts(self, shift: Floats, drift: Floats) -> Floats:
        self.shift, lift = shift, super().lifts(shift, drift)
        self.errors.follow(shift)
        return lift

    def advance(self, change: Floats, step: float) -> None:
        super().advance(change, step)
        self.scores = self.scores + step * self.shift

    def complete(self, candidate: Candidate) -> Candidate:
        return super().complete(candidate)._replace(weights=self.shares, duals=self.errors.shift())


class _NoLoss:
    def pieces(self, scores: Floats, y: Floats) -> Pieces:
        return Pieces(*np.zeros((2, 1, len(y))))


@dataclass(eq=False)
class _Proportional:
    """`W = factor * shares`, whose Gram matrix is formed once."""

    shares: Floats
    factor: float = 1.0
    kept: tuple[Design, Floats] | None = None

    @property
    def diagonal(self) -> Floats:
        return self.factor * self.shares

    def times(self, shift: Floats) -> Floats:
        return self.diagonal * shift

    def gram(self, design: Design) -> Floats:
        if self.kept is None or self.kept[0] is not design:
            self.kept = design, design.gram(self.shares)
        return self.factor * self.kept[1]
