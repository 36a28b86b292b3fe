"""Terms that couple coefficients, made smooth by keeping their multipliers near their last values.

    smooth term(w) = max over m of  m . B w - support(m) - |m - last m|^2 / (2 step)

The maximiser is the prox of the support function. It gives the gradient, and the derivative of the prox the Hessian.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from ...data.tables.arrays import Floats, Matrix
from ...program.constraints import Linear
from ...program.penalty import Penalty
from ...program.terms import Sphere, length
from ..adversaries.filling import cut_of

FIRST_STEP = 10.0  # times the objective, for a constraint whose row has length 1
SPHERE_STEP = 2.0  # times the objective over the squared radius, which is about the objective's own curvature
GROWTH = 5.0
LONGEST_STEP = 1e7  # past which single precision loses the rows beside the constraints


class Smooth(NamedTuple):
    """A term at some flattened coefficients. Its Hessian is `diag(diagonal) + roots' roots - relief relief'`.

    Attributes:
        cost: What the move of the multipliers was charged, which has been taken off `value`.
        gap: What the term adds to the duality gap under these multipliers.
    """

    value: float
    gradient: Floats
    multipliers: Any
    cost: float
    gap: float
    diagonal: Floats | float = 0.0
    roots: Matrix | None = None
    relief: Floats | None = None

    def times(self, vector: Floats) -> Floats:
        product = self.diagonal * vector
        if self.roots is not None:
            product += self.roots.T @ (self.roots @ vector)
        if self.relief is not None:
            product -= self.relief * (self.relief @ vector)
        return product


class Augmented:
    """A term's last multipliers, and how far the next may go from them."""

    multipliers: Any
    step: float
    last_gap: float = np.inf

    def at(self, coef: Floats) -> Smooth:
        raise NotImplementedError

    def adopt(self, found: Smooth, goal: float) -> None:
        """Take new multipliers, and a longer step if the term's gap is slow to fall below `goal`."""
        if found.gap > max(goal, self.last_gap / 20):
            self.step = min(self.step * GROWTH, LONGEST_STEP)
        self.multipliers, self.last_gap = found.multipliers, found.gap


class AugmentedLinear(Augmented):
    """`lower <= A w <= upper`."""

    def __init__(self, term: Linear, level: float) -> None:
        self.term, self.step, self.multipliers = term, FIRST_STEP * level, np.zeros(len(term.lower))

    def at(self, coef: Floats) -> Smooth:
        term, step = self.term, self.step
        values = term.rows @ coef
        shifted = values + self.multipliers / step
        ends = np.clip(shifted, term.lower, term.upper)
        multipliers = step * (shifted - ends)
        cost, misses = float(np.sum((multipliers - self.multipliers) ** 2)) / (2 * step), multipliers * (values - ends)
        active = np.flatnonzero((multipliers != 0) | (term.lower == term.upper))
        return Smooth(
            value=float(misses.sum()) - cost,
            gradient=term.rows.T @ multipliers,
            multipliers=multipliers,
            cost=cost,
            gap=float(np.abs(misses).sum()),
            roots=math.sqrt(step) * term.rows[active] if len(active) else None,
        )


class AugmentedSphere(Augmented):
    """`|scale w| - radius <= 0`, with one multiplier."""

    def __init__(self, term: Sphere, level: float) -> None:
        unit = float(np.median(term.scale[term.scale > 0])) if term.scale.any() else 1.0
        self.metric, self.radius = (term.scale.ravel() / unit) ** 2, term.radius / unit
        self.step, self.multipliers = SPHERE_STEP * level / max(self.radius, 1) ** 2, 0.0

    def at(self, coef: Floats) -> Smooth:
        size = math.sqrt(self.metric * coef @ coef) + 1e-300
        multiplier, normal = max(self.multipliers + self.step * (size - self.radius), 0), self.metric * coef / size
        cost, miss = (multiplier - self.multipliers) ** 2 / (2 * self.step), multiplier * (size - self.radius)
        bend = multiplier / max(size, self.radius / 10)
        return Smooth(
            value=miss - cost,
            gradient=multiplier * normal,
            multipliers=multiplier,
            cost=cost,
            gap=abs(miss),
            diagonal=bend * self.metric,
            roots=math.sqrt(self.step - bend) * normal[None] if multiplier and self.step > bend else None,
        )


class AugmentedNorm(Augmented):
    """The Euclidean or the largest norm of `scale w`, whose multipliers lie in the unit ball of its dual."""

    def __init__(self, scale: Floats, order: float) -> None:
        self.unit = float(np.median(scale))
        self.scale, self.order, self.multipliers = scale / self.unit, order, np.zeros(len(scale))
        self.step = 10.0 if order == 2 else min(10 / len(scale), 1.0)  # many coefficients share the largest norm's 1

    def at(self, coef: Floats) -> Smooth:
        scaled = self.scale * coef
        project = _onto_sphere if self.order == 2 else _onto_diamond
        multipliers, kept, normal = project(self.multipliers + self.step * scaled)
        cost, bound = length(multipliers - self.multipliers) ** 2 / (2 * self.step), float(multipliers @ scaled)
        return Smooth(
            value=self.unit * (bound - cost),
            gradient=self.unit * self.scale * multipliers,
            multipliers=multipliers,
            cost=self.unit * cost,
            gap=self.unit * max(float(np.linalg.norm(scaled, self.order)) - bound, 0),
            diagonal=self.unit * self.step * kept * self.scale**2,
            relief=None if normal is None else math.sqrt(self.unit * self.step) * self.scale * normal,
        )


class WalledNorm(Augmented):
    """`scale . |w|`, which needs no smoothing, since the orthant keeps each step on one side of its kinks."""

    step, multipliers = 1.0, None

    def __init__(self, scale: Floats) -> None:
        self.scale = scale

    def at(self, coef: Floats) -> Smooth:
        return Smooth(float(self.scale @ np.abs(coef)), self.scale * np.sign(coef), None, cost=0.0, gap=0.0)


AUGMENTED: dict[type, Callable[[Any, float], Augmented]] = {Linear: AugmentedLinear, Sphere: AugmentedSphere}


def augmented(penalty: Penalty, level: float) -> list[Augmented]:
    """The blocks of the terms that the orthant does not take, for an objective of about this size."""
    return [AUGMENTED[type(term)](term, level) for term in penalty.terms if type(term) in AUGMENTED]


def stacked(roots: list[Matrix]) -> Matrix:
    """The rows of several matrices, dense or sparse, in one."""
    if any(map(sparse.issparse, roots)):
        return sparse.vstack([sparse.csr_array(each) for each in roots], "csr")
    return np.vstack(roots)


def _onto_sphere(point: Floats) -> tuple[Floats, Any, Floats | None]:
    """The projection onto the unit ball, and its derivative `diag(kept) - normal normal'`."""
    if (size := length(point)) <= 1:
        return point, 1.0, None
    return point / size, 1 / size, point / size**1.5


def _onto_diamond(point: Floats) -> tuple[Floats, Any, Floats | None]:
    """The same for the ball of the sum of sizes."""
    sizes = np.abs(point)
    if sizes.sum() <= 1:
        return point, 1.0, None
    near = sizes[sizes >= sizes.max() - 1]
    projected = np.sign(point) * np.maximum(sizes - cut_of(near, np.ones(len(near)), 1.0, np.inf), 0)
    signs = np.sign(projected)
    return projected, np.abs(signs), signs / max(length(signs), 1)
