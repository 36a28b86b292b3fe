"""Penalties and limits on the coefficients. The intercept is always free."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ..data.tables.arrays import Floats, Indices, Mask, as_floats, as_number
from ..errors import InputError
from ..storage import Stored
from .constraints import Linear
from .feasible import project
from .groups import Groups
from .shrinkage import GroupLasso, Lasso, Shrinkage
from .terms import Box, Dual, Ridge, Sphere, Term, length


@dataclass(frozen=True, eq=False)
class Penalty(Stored, record="penalty", version=3):
    """`l2/2 |s w|^2 + l1 |s w|_1`, subject to `|s w| <= norm_bound`, `lower <= w <= upper` and linear constraints.

    The arrays `scale` (s), `lower` and `upper` have the shape of the coefficients. A scale of 0 leaves one unpenalised.
    With `column_groups`, a code for each column, the l1 term is `l1 sum_g sqrt(columns in g) |s w|_g`.

    Solvers do not read the settings. They ask for the `terms`, or for what those come to: `ridge`, `shrinkage`, `miss`.
    """

    l2: float
    l1: float
    norm_bound: float
    scale: Floats
    lower: Floats
    upper: Floats
    constraints: Linear | None = None
    column_groups: Indices | None = None

    @classmethod
    def checked(
        cls,
        shape: tuple[int, ...],
        l2: Any,
        l1: Any,
        norm_bound: Any,
        scale: Any,
        bounds: Any,
        constraints: Any = None,
        column_groups: Any = None,
    ) -> "Penalty":
        """Build one from a user's settings, for coefficients of the given shape."""
        if bounds is not None and (not hasattr(bounds, "__len__") or len(bounds) != 2):
            raise InputError("bounds must be a pair (lower, upper) of numbers, vectors or None.")
        lower, upper = (None, None) if bounds is None else bounds
        unbounded = norm_bound is None or np.array_equal(norm_bound, np.inf)
        factors = 1.0 if scale is None else as_floats(np.atleast_1d(scale), "penalty_scale")
        penalty = cls(
            l2=as_number(l2, "l2"),
            l1=as_number(l1, "l1"),
            norm_bound=np.inf if unbounded else as_number(norm_bound, "norm_bound", strict=True),
            scale=_spread(factors, shape, "penalty_scale"),
            lower=_spread(-np.inf if lower is None else lower, shape, "The lower bound"),
            upper=_spread(np.inf if upper is None else upper, shape, "The upper bound"),
            constraints=Linear.checked(constraints, shape),
            column_groups=_group_codes(column_groups, shape[0]),
        )
        if scale is not None and (penalty.scale.min() < 0 or np.array_equal(scale, 0)):
            raise InputError("penalty_scale must be positive, or 0 for some columns that are to go unpenalised.")
        if bounds is not None:
            if not np.all((penalty.lower <= penalty.upper) & (penalty.lower < np.inf) & (penalty.upper > -np.inf)):
                raise InputError("Each lower bound must be at most its upper bound, and neither may be NaN.")
            if penalty.norm(penalty.clip(np.zeros(shape))) >= penalty.norm_bound:
                raise InputError("No coefficients within the bounds have a norm below norm_bound.")
        return penalty

    @property
    def shape(self) -> tuple[int, ...]:
        """That of the coefficients."""
        return self.scale.shape

    @property
    def size(self) -> int:
        """How many coefficients there are."""
        return self.scale.size

    @cached_property
    def ridge(self) -> Floats:
        """The curvature of the smooth term in each coefficient."""
        return self.l2 * self.scale**2

    @property
    def curved(self) -> bool:
        """Whether there is such a term."""
        return self.l2 > 0

    @cached_property
    def shrinkage(self) -> Shrinkage | None:
        """The term that holds coefficients at exactly zero."""
        if not self.l1:
            return None
        if self.column_groups is None:
            return Lasso(self.l1 * self.scale)
        sizes = np.maximum(np.bincount(self.column_groups), 1)
        return GroupLasso(self.l1 * np.sqrt(sizes), self.scale, self.column_groups)

    @cached_property
    def sphere(self) -> Sphere | None:
        """The norm bound."""
        return Sphere(self.norm_bound, self.scale) if self.norm_bound < np.inf else None

    @cached_property
    def boxed(self) -> bool:
        """Whether any coefficient has a bound."""
        return bool(self.lower.max() > -np.inf or self.upper.min() < np.inf)

    @cached_property
    def terms(self) -> tuple[Term, ...]:
        """The terms that are in force."""
        terms = (
            self.l2 > 0 and Ridge(self.l2, self.scale),
            self.shrinkage,
            self.boxed and Box(self.lower, self.upper),
            self.constraints,
            self.sphere,
        )
        return tuple(term for term in terms if term)

    @property
    def held(self) -> Mask:
        """Which coefficients it keeps finite without help from the bounds and constraints."""
        return (self.scale > 0) & (self.l2 > 0 or self.l1 > 0 or self.norm_bound < np.inf)

    @property
    def coercive(self) -> bool:
        """Whether that is all of them."""
        return bool(self.held.all())

    def firmness(self, factor: float) -> Floats:
        """About how strongly `penalty / factor` resists a move of each column's coefficient, as a curvature."""
        strength = self.l2 / factor + (self.l1 / factor) ** 2 + self.norm_bound**-2
        return strength * self.scale.reshape(len(self.scale), -1)[:, 0] ** 2

    def norm(self, coef: Floats) -> float:
        """`|s w|`."""
        return length(self.scale * coef)

    def value(self, coef: Floats) -> float:
        """The penalty, or infinity outside the limits."""
        return sum((term.value(coef) for term in self.terms), 0.0)

    def clip(self, coef: Floats) -> Floats:
        """The nearest point within the bounds."""
        return np.clip(coef, self.lower, self.upper) if self.boxed else coef

    def pull_in(self, coef: Floats) -> Floats:
        """Bring a point that lies just outside the limits within them."""
        coef = self.clip(coef)
        if self.constraints:
            with np.errstate(all="ignore"):
                return project(self, coef)
        if self.norm_bound == np.inf or (norm := self.norm(coef)) <= self.norm_bound:
            return coef
        least = self.clip(coef * (self.scale == 0))
        return self.clip(least + (coef - least) * ((self.norm_bound - self.norm(least)) / (norm - self.norm(least))))

    def dual(self, force: Floats, error: Any = 0.0, multipliers: Floats | None = None) -> Dual:
        """`sup_w force . w - penalty(w)`, with the linear constraints relaxed by their multipliers."""
        dual = Dual(force, error)
        return self.constraints.dual(dual, multipliers) if self.constraints else dual

    def joined(self, dual: Dual) -> Dual:
        """That supremum, once the other terms have joined it."""
        with np.errstate(all="ignore"):
            for term in self.terms:
                dual = term.dual(dual, None)
            return dual.priced()

    def conjugate(self, dual: Dual) -> float:
        """Its value."""
        with np.errstate(all="ignore"):
            return self.joined(dual).value()

    def overload(self, force: Floats) -> Floats:
        """The pressure on each coefficient that only the shrinkage holds. Above 1, the conjugate is infinite."""
        if not self.shrinkage or self.curved or self.sphere:
            return np.zeros(self.shape)
        if self.boxed:
            force = force * np.isinf(np.where(force > 0, self.upper, self.lower))
        return self.shrinkage.pressure(force)

    def miss(self, force: Floats, coef: Floats) -> tuple[Floats, Floats]:
        """By how much a force misses a subgradient at `coef`, and how far it may at no first-order cost."""
        ridge, shrinkage = self.ridge, self.shrinkage
        if self.sphere:
            pull = np.vdot(force, coef * (self.scale > 0)) - (shrinkage.value(coef) if shrinkage else 0)
            ridge = np.maximum(ridge, pull / self.norm_bound**2 * self.scale**2)
        excess = force - ridge * coef
        at_lower = np.abs(excess) * (coef - np.maximum(self.lower, -1e30)) < excess**2
        at_upper = np.abs(excess) * (np.minimum(self.upper, 1e30) - coef) < excess**2
        unheld = excess * ~np.where(excess > 0, at_upper, at_lower)
        prices = shrinkage.prices_at(coef, unheld) if shrinkage else np.zeros(self.shape)
        low, high = np.where(at_lower, -np.inf, -prices), np.where(at_upper, np.inf, prices)
        room = np.minimum(excess - low, high - excess).clip(0, 1)
        return excess - np.clip(excess, low, high), ridge + 1e6 * room

    def columns(self, which: Indices) -> "Penalty":
        """The penalty on some columns while the others are zero. It must be given whole groups."""
        return replace(
            self,
            scale=self.scale[which],
            lower=self.lower[which],
            upper=self.upper[which],
            constraints=self.constraints and self.constraints.columns(which, self.shape),
            column_groups=None if self.column_groups is None else self.column_groups[which],
        )

    def with_groups(self, columns: Indices) -> Indices:
        """Those columns, and all that share a group with one, in order."""
        if self.column_groups is None:
            return np.sort(columns)
        return np.flatnonzero(np.isin(self.column_groups, self.column_groups[columns]))

    def limits(self) -> "Penalty":
        """The bounds and linear constraints alone."""
        return replace(self, l2=0.0, l1=0.0, norm_bound=np.inf)

    def refuted_by(self, multipliers: Floats) -> bool:
        """Whether the multipliers add the constraints up to one that no point within the other limits meets."""
        assert self.constraints
        if np.any(self.constraints.lower > self.constraints.upper):
            return True
        dual = self.dual(np.zeros(self.scale.shape), 0.0, multipliers)
        dual = dual._replace(force=dual.force * (np.abs(dual.force) > 100 * dual.error), error=0.0)
        limits = Penalty(l2=0, l1=0, norm_bound=self.norm_bound, scale=self.scale, lower=self.lower, upper=self.upper)
        return limits.conjugate(dual) < 0

    def rescaled(self, stretch: Floats, factor: float) -> tuple["Penalty", Any]:
        """The same for `stretch * w`, over `factor`, and what each linear constraint was divided by."""
        stretch = stretch * np.ones(self.scale.shape)
        constraints, lengths = self.constraints.rescaled(stretch) if self.constraints else (None, None)
        return replace(
            self,
            l2=self.l2 / factor,
            l1=self.l1 / factor,
            scale=self.scale / stretch,
            lower=self.lower * stretch,
            upper=self.upper * stretch,
            constraints=constraints,
        ), lengths

    def to_cvxpy(self, coef: Any) -> tuple[Any, list[Any], Any]:
        """The penalty for a cvxpy variable, its constraints, and the one whose multipliers are the linear ones'."""
        import cvxpy as cp

        stated = {term: term.to_cvxpy(cp.vec(coef, order="C")) for term in self.terms}
        limits = [limit for _, each in stated.values() for limit in each]
        return sum(cost for cost, _ in stated.values()), limits, self.constraints and stated[self.constraints][1][-1]


def _group_codes(labels: Any, width: int) -> Indices | None:
    try:
        groups = Groups.checked(labels, width)
    except InputError as error:
        raise InputError(
            f"column_groups must be one label for each of the {width} columns, of one type and with none missing."
        ) from error
    return groups.codes if groups else None


def _spread(values: Any, shape: tuple[int, ...], name: str) -> Floats:
    """One value for all coefficients, one per column of X, or one per coefficient."""
    spread = np.empty(shape)
    try:
        spread.T[...] = np.asarray(values, dtype=float).T
    except (ValueError, TypeError) as error:
        raise InputError(f"{name} must be a number, or one number for each of the {shape[0]} columns.") from error
    return spread
