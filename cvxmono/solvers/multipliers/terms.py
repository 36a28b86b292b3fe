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
from ...program.shrinkage import Lasso
from ...program.terms import Sphere, length
from ..adversaries.filling import cut_of

FIRST_STEP = 10.0  # times the objective, for a constraint whose row has length 1
SPHERE_STEP = 2.0  # times the objective over the squared radius, which is about the objective's own curvature
NORM_STEP = 10.0  # which makes a norm exact on scaled coefficients from a tenth up
WALLS_STEP = 1.0  # times the objective, which is about the curvature of a scaled column
SLOW = 0.05  # of its last size: a term's gap that stays above this needs a longer step
GROWTH = 5.0  # of such a step
LONGEST_STEP = 1e7  # past which single precision loses the rows beside the constraints


class Smooth(NamedTuple):
    """A term at some flattened coefficients. Its Hessian is `diag(diagonal) + roots' roots - relief relief'`.

    Attributes:
        cost: What the move of the multipliers was charged, which has been taken off `value`.
        gap: What the term adds to the duality gap under these multipliers.
        ends: For linear constraints, the end at which each binds, or NaN.
    """

    value: float
    gradient: Floats
    multipliers: Any
    cost: float
    gap: float
    diagonal: Floats | float = 0.0
    roots: Matrix | None = None
    relief: Floats | None = None
    ends: Floats | float = np.nan

    def priced(self, price: float) -> "Smooth":
        """With the derivatives of so many times a norm."""
        relief = None if self.relief is None else price**0.5 * self.relief
        return self._replace(gradient=price * self.gradient, diagonal=price * self.diagonal, relief=relief)

    def times(self, vector: Floats) -> Floats:
        return self.diagonal * vector + self.off_diagonal_times(vector)

    def off_diagonal_times(self, vector: Floats) -> Floats:
        product = np.zeros(len(vector))
        if self.roots is not None:
            product += self.roots.T @ (self.roots @ vector)
        if self.relief is not None:
            product -= self.relief * (self.relief @ vector)
        return product


class Augmented:
    """A term's last multipliers, and how far the next may go from them."""

    def __init__(self, multipliers: Any, step: float) -> None:
        self.multipliers = multipliers
        self.step = step
        self.last_gap = np.inf

    def at(self, coef: Floats) -> Smooth:
        raise NotImplementedError

    def adopt(self, found: Smooth, goal: float) -> None:
        """Take new multipliers, and a longer step if the term's gap is slow to fall below `goal`."""
        if found.gap > max(goal, SLOW * self.last_gap):
            self.step = min(self.step * GROWTH, LONGEST_STEP)
        self.multipliers = found.multipliers
        self.last_gap = found.gap


class Limits(Augmented):
    """A term that is one quadratic for as long as the same limits bind."""

    def ahead(self, coef: Floats, last: Smooth) -> Smooth:
        """The quadratic to solve with next, if the `last` one led to these coefficients."""
        return self.at(coef)

    def holding(self, coef: Floats, last: Smooth) -> Smooth:
        """The same, in which what was bound stays so."""
        return self.ahead(coef, last)

    def changes(self, one: Smooth, other: Smooth) -> int:
        """How many limits bind in one quadratic and not alike in the other."""
        raise NotImplementedError


class AugmentedLinear(Limits):
    """`lower <= A w <= upper`."""

    def __init__(self, term: Linear, level: float) -> None:
        super().__init__(np.zeros(len(term.lower)), FIRST_STEP * level)
        self.term = term

    def at(self, coef: Floats) -> Smooth:
        return self._around(coef, np.nan)

    def holding(self, coef: Floats, last: Smooth) -> Smooth:
        return self._around(coef, last.ends)

    def changes(self, one: Smooth, other: Smooth) -> int:
        return int(np.count_nonzero((one.ends != other.ends) & ~(np.isnan(one.ends) & np.isnan(other.ends))))

    def _around(self, coef: Floats, held: Floats | float) -> Smooth:
        """The quadratic in which the `held` ends bind, and any others that the coefficients have passed."""
        term, step = self.term, self.step
        values = term.rows @ coef
        shifted = values + self.multipliers / step
        ends = np.where(np.isnan(held), np.clip(shifted, term.lower, term.upper), held)
        multipliers = step * (shifted - ends)
        cost = float(np.sum((multipliers - self.multipliers) ** 2)) / (2 * step)
        misses = multipliers * (values - ends)
        binds = (multipliers != 0) | (term.lower == term.upper)
        return Smooth(
            value=float(misses.sum()) - cost,
            gradient=term.rows.T @ multipliers,
            multipliers=multipliers,
            cost=cost,
            gap=float(np.abs(misses).sum()),
            roots=math.sqrt(step) * term.rows[np.flatnonzero(binds)] if binds.any() else None,
            ends=np.where(binds, ends, np.nan),
        )


class AugmentedWalls(Limits):
    """A lasso and bounds, for when the orthant cannot take them."""

    def __init__(self, penalty: Penalty, level: float) -> None:
        super().__init__(np.zeros(penalty.size), WALLS_STEP * level)
        shrinkage = penalty.shrinkage
        self.prices = shrinkage.prices.ravel() if isinstance(shrinkage, Lasso) else np.zeros(penalty.size)
        self.lower = penalty.lower.ravel()
        self.upper = penalty.upper.ravel()
        self.has_kink = (self.prices > 0) & (self.lower <= 0) & (self.upper >= 0)

    def nearest(self, coef: Floats) -> Floats:
        """The prox, which has exact zeros and is within the bounds."""
        shifted = coef + self.multipliers / self.step
        reach = self.prices / self.step
        return np.clip(shifted - np.clip(shifted, -reach, reach), self.lower, self.upper)

    def at(self, coef: Floats) -> Smooth:
        return self._around(coef, self.nearest(coef))

    def ahead(self, coef: Floats, last: Smooth) -> Smooth:
        """A coefficient that has jumped over zero is held there first, or it would jump back and forth."""
        nearest = self.nearest(coef)
        was_free = last.diagonal == 0
        nearest[self.has_kink & was_free & (nearest * last.multipliers < 0)] = 0
        return self._around(coef, nearest)

    def changes(self, one: Smooth, other: Smooth) -> int:
        has_turned = (one.diagonal == 0) & (np.sign(one.multipliers) != np.sign(other.multipliers))
        return int(np.count_nonzero((one.diagonal != other.diagonal) | has_turned))

    def _around(self, coef: Floats, nearest: Floats) -> Smooth:
        held = (nearest == self.lower) | (nearest == self.upper) | ((nearest == 0) & self.has_kink)
        misses = coef - nearest
        multipliers = np.where(held, self.multipliers + self.step * misses, self.prices * np.sign(nearest))
        cost = length(multipliers - self.multipliers) ** 2 / (2 * self.step)
        return Smooth(
            value=float(self.prices @ np.abs(nearest) + multipliers @ misses) - cost,
            gradient=multipliers,
            multipliers=multipliers,
            cost=cost,
            gap=float(np.abs(misses) @ (self.prices + np.abs(multipliers))),
            diagonal=np.where(held, self.step, 0.0),
        )


class AugmentedSphere(Augmented):
    """`|scale w| - radius <= 0`, with one multiplier."""

    def __init__(self, term: Sphere, level: float) -> None:
        unit = float(np.median(term.scale[term.scale > 0])) if term.scale.any() else 1.0
        self.metric = (term.scale.ravel() / unit) ** 2
        self.radius = term.radius / unit
        super().__init__(0.0, SPHERE_STEP * level / max(self.radius, 1) ** 2)

    def at(self, coef: Floats) -> Smooth:
        size = math.sqrt(self.metric * coef @ coef) + 1e-300
        normal = self.metric * coef / size
        multiplier = max(self.multipliers + self.step * (size - self.radius), 0)
        cost = (multiplier - self.multipliers) ** 2 / (2 * self.step)
        miss = multiplier * (size - self.radius)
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
        # Many coefficients share the largest norm's multiplier of 1.
        super().__init__(np.zeros(len(scale)), NORM_STEP if order == 2 else min(NORM_STEP / len(scale), 1.0))
        self.unit = float(np.median(scale))
        self.scale = scale / self.unit
        self.order = order

    def at(self, coef: Floats) -> Smooth:
        scaled = self.scale * coef
        project = _onto_sphere if self.order == 2 else _onto_diamond
        multipliers, kept, normal = project(self.multipliers + self.step * scaled)
        cost = length(multipliers - self.multipliers) ** 2 / (2 * self.step)
        bound = float(multipliers @ scaled)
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

    def __init__(self, scale: Floats) -> None:
        super().__init__(multipliers=None, step=1.0)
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
