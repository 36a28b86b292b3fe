"""The terms of a penalty. Each has a value, a share of the dual and a cvxpy form, and a block in each method."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
from scipy.optimize import brentq

from ..data.tables.arrays import Floats, is_finite


class Dual(NamedTuple):
    """`constant + sup (force . w - price . |w| - ridge . w^2 / 2)` over `lower <= w <= upper`.

    The force is only known to within `error`, and the worse end of that counts. A term that is not a sum over
    coefficients leaves a `pricing`, which gives the prices that stand in for it once the other terms are known.
    """

    force: Floats
    error: Any = 0.0
    price: Any = 0.0
    ridge: Any = 0.0
    bounds: tuple[Floats, Floats] | None = None
    constant: float = 0.0
    pricing: "Callable[[Dual], Floats] | None" = None

    def priced(self) -> "Dual":
        """The same with the prices that `pricing` gives."""
        return self._replace(price=self.price + self.pricing(self), pricing=None) if self.pricing else self

    def pull(self, force: Floats) -> Floats:
        """What is left of a force beyond the price."""
        return force - np.clip(force, -self.price, self.price) if isinstance(self.price, np.ndarray) else force

    def worse_end(self) -> Floats:
        side = self.force
        if self.bounds:
            ends = (np.clip(np.sign(self.pull(side + sign * self.error)) * 1e300, *self.bounds) for sign in (1, -1))
            side = np.add(*ends)
        return self.force + np.copysign(self.error, side)

    def maximiser(self, force: Floats) -> Floats:
        pull = self.pull(force)
        coef = np.divide(pull, self.ridge, out=np.zeros(pull.shape), where=pull != 0)
        return np.clip(coef, *self.bounds) if self.bounds else coef

    def value(self) -> float:
        coef = self.maximiser(force := self.worse_end())
        if not is_finite(coef):
            return np.inf
        return self.constant + float(np.vdot(force - self.price * np.sign(coef) - self.ridge / 2 * coef, coef))


class Term(Protocol):
    def value(self, coef: Floats) -> float:
        """The term, which is infinite where a limit is broken."""

    def dual(self, rest: Dual, multiplier: Any) -> Dual:
        """The dual with this term in it. A term that couples coefficients is relaxed by its multiplier."""

    def to_cvxpy(self, flat: Any) -> tuple[Any, list[Any]]:
        """A cost and constraints, for the flattened coefficients."""


@dataclass(frozen=True, eq=False)
class Ridge:
    """`weight/2 |scale w|^2`."""

    weight: float
    scale: Floats

    def value(self, coef: Floats) -> float:
        return self.weight / 2 * length(self.scale * coef) ** 2

    def dual(self, rest: Dual, multiplier: Any) -> Dual:
        return rest._replace(ridge=rest.ridge + self.weight * self.scale**2)

    def to_cvxpy(self, flat: Any) -> tuple[Any, list[Any]]:
        import cvxpy as cp

        return cp.sum_squares(cp.multiply(math.sqrt(self.weight / 2) * self.scale.ravel(), flat)), []


@dataclass(frozen=True, eq=False)
class Box:
    """`lower <= w <= upper`."""

    lower: Floats
    upper: Floats

    def value(self, coef: Floats) -> float:
        return 0.0 if np.all((self.lower <= coef) & (coef <= self.upper)) else np.inf

    def dual(self, rest: Dual, multiplier: Any) -> Dual:
        return rest._replace(bounds=(self.lower, self.upper))

    def to_cvxpy(self, flat: Any) -> tuple[Any, list[Any]]:
        lower, upper = self.lower.ravel(), self.upper.ravel()
        fixed, limits = lower == upper, []
        if len(at := np.flatnonzero(fixed)):
            limits.append(flat[at] == lower[at])
        for sign, bound in (1, lower), (-1, upper):
            if len(at := np.flatnonzero(np.isfinite(bound) & ~fixed)):
                limits.append(sign * (flat[at] - bound[at]) >= 0)
        return 0.0, limits


@dataclass(frozen=True, eq=False)
class Sphere:
    """`|scale w| <= radius`."""

    radius: float
    scale: Floats

    def value(self, coef: Floats) -> float:
        return 0.0 if length(self.scale * coef) <= self.radius * (1 + 1e-13) else np.inf

    def dual(self, rest: Dual, multiplier: Any) -> Dual:
        """Any multiplier gives a bound, and the best one is found here."""
        force, free = rest.priced().worse_end(), self.scale == 0

        def relaxed(multiplier: float) -> Dual:
            ridge = rest.ridge + multiplier * self.scale**2
            constant = rest.constant + multiplier / 2 * self.radius**2
            return rest._replace(ridge=ridge, constant=constant).priced()

        def excess(multiplier: float) -> float:
            coef = np.where(free, 0, relaxed(multiplier).maximiser(force))
            return min(length(self.scale * coef), 2 * self.radius) - self.radius

        if not excess(0.0) > 0:
            return rest
        high = length(np.where(free, 0, rest.priced().pull(force) / self.scale)) / self.radius + 1e-300
        if rest.bounds is None:  # the ridge has the same scale, so the root is known
            ridge = float(np.max(np.where(free, 0, rest.ridge / self.scale**2)))
            return relaxed(max(high - ridge, 1e-300))
        while excess(high) > 0:
            high *= 2
        return relaxed(brentq(excess, 0, high, xtol=1e-15 * high) if high < np.inf else high)

    def to_cvxpy(self, flat: Any) -> tuple[Any, list[Any]]:
        import cvxpy as cp

        return 0.0, [cp.norm(cp.multiply(self.scale.ravel() / self.radius, flat)) <= 1]


def length(values: Floats) -> float:
    """The Euclidean norm of an array of any shape."""
    return math.sqrt(np.vdot(values, values))
