"""The terms that hold coefficients at exactly zero: the lasso and the group lasso."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from ..data.tables.arrays import Floats, Indices, Mask
from .terms import Dual, Term

BISECTIONS = 60  # of the logarithm of a group's size, which leave it right to the last digit
WIDEST = 150.0  # that logarithm is sought within this of zero


class Shrinkage(Term, Protocol):
    """A sum of priced norms over blocks of coefficients. Each method gives one entry for each coefficient."""

    @property
    def priced(self) -> Mask:
        """The coefficients that it acts on."""

    def sizes(self, coef: Floats) -> Floats:
        """The length of the block."""

    def pressure(self, force: Floats) -> Floats:
        """The force on the block over the most that it can hold at zero. It is 0 where there is no price."""

    def prices_at(self, coef: Floats, force: Floats) -> Floats:
        """Those of a lasso that lies below the term and touches it at `coef`. A block at zero faces the `force`."""


@dataclass(frozen=True, eq=False)
class Lasso:
    """`prices . |w|`."""

    prices: Floats

    @cached_property
    def priced(self) -> Mask:
        return self.prices > 0

    def value(self, coef: Floats) -> float:
        return float(np.vdot(self.prices, np.abs(coef)))

    def sizes(self, coef: Floats) -> Floats:
        return np.abs(coef)

    def pressure(self, force: Floats) -> Floats:
        return _over(np.abs(force), self.prices)

    def prices_at(self, coef: Floats, force: Floats) -> Floats:
        return self.prices

    def dual(self, rest: Dual, multiplier: Any) -> Dual:
        return rest._replace(price=rest.price + self.prices)

    def to_cvxpy(self, flat: Any) -> tuple[Any, list[Any]]:
        import cvxpy as cp

        return cp.norm1(cp.multiply(self.prices.ravel(), flat)), []


@dataclass(frozen=True, eq=False)
class GroupLasso:
    """`sum_g prices_g |scale w|_g`, where `codes` gives each column's group. A group holds all classes of its columns.

    Any lasso whose prices p have `|p / scale|_g <= prices_g` lies below it, by Cauchy and Schwarz. So the conjugate of
    that lasso is a bound on this term's, and the best p makes it exact.
    """

    prices: Floats
    scale: Floats
    codes: Indices

    @cached_property
    def priced(self) -> Mask:
        return self.scale > 0

    def totals(self, values: Floats) -> Floats:
        """The sum over each group."""
        by_column = values if values.ndim == 1 else values.sum(axis=1)
        return np.bincount(self.codes, by_column, len(self.prices)).astype(float, copy=False)

    def spread(self, by_group: Any) -> Any:
        """Each group's value at each of its coefficients."""
        by_column = by_group[self.codes]
        return by_column if self.scale.ndim == 1 else np.broadcast_to(by_column[:, None], self.scale.shape)

    def lengths(self, values: Floats) -> Floats:
        """The Euclidean norm of each group."""
        return np.sqrt(self.totals(values * values))

    def value(self, coef: Floats) -> float:
        return float(self.prices @ self.lengths(self.scale * coef))

    def sizes(self, coef: Floats) -> Floats:
        return self.spread(self.lengths(coef * self.priced))

    def pressure(self, force: Floats) -> Floats:
        return self.spread(self.lengths(_over(force, self.scale)) / self.prices) * self.priced

    def prices_at(self, coef: Floats, force: Floats) -> Floats:
        scaled = self.scale * coef
        direction = np.where(self.spread(self.lengths(scaled) > 0), scaled, _over(force, self.scale))
        return self._along(np.abs(direction))

    def dual(self, rest: Dual, multiplier: Any) -> Dual:
        return rest._replace(pricing=self._best_prices)

    def to_cvxpy(self, flat: Any) -> tuple[Any, list[Any]]:
        import cvxpy as cp

        owners = self.spread(np.arange(len(self.prices))).ravel()
        order, counts = np.argsort(owners, kind="stable"), np.bincount(owners, minlength=len(self.prices))
        scaled = cp.multiply(self.scale.ravel(), flat)
        firsts = np.cumsum(counts) - counts
        cost = 0.0
        for count in np.unique(counts[counts > 0]):  # groups of one size make one expression, which compiles quickly
            groups = np.flatnonzero(counts == count)
            members = order[firsts[groups, None] + np.arange(count)]
            blocks = cp.reshape(scaled[members.ravel()], members.shape, order="C")
            cost += self.prices[groups] @ cp.norm(blocks, axis=1)
        return cost, []

    def _along(self, direction: Floats) -> Floats:
        """The largest allowed prices for which `p / scale` has this direction."""
        return self.scale * direction * self.spread(_over(self.prices, self.lengths(direction)))

    def _best_prices(self, dual: Dual) -> Floats:
        """Without bounds they follow the force, since the ridge has the same scale."""
        if dual.bounds is None:
            return self._along(_over(np.abs(dual.force) + dual.error, self.scale))
        bounds = dual.bounds

        # price |v| is the least of price (|v|^2 / t + t) / 2: a ridge, whose best t is the size of its maximiser.
        def direction(sizes: Floats) -> Floats:
            ridge = dual.ridge + self.spread(self.prices / sizes) * self.scale**2
            ends = (np.clip(_over(dual.force + sign * dual.error, ridge), *bounds) for sign in (1, -1))
            return self.scale * np.maximum(*map(np.abs, ends))

        low, high = np.full(len(self.prices), -WIDEST), np.full(len(self.prices), WIDEST)
        for _ in range(BISECTIONS):
            middle = (low + high) / 2
            larger = self.lengths(direction(np.exp(middle))) > np.exp(middle)
            low, high = np.where(larger, middle, low), np.where(larger, high, middle)
        # A column with no ridge needs a price of at least its force, which rounding must not undercut.
        return self._along(direction(np.exp(high))) * (1 + 8 * np.finfo(float).eps)


def _over(values: Floats, divisors: Floats) -> Floats:
    """The quotients, with 0 where the divisor is 0."""
    return np.divide(values, divisors, out=np.zeros(values.shape), where=divisors != 0)
