"""Penalties and limits on the coefficients. The intercept is always free."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ..data.tables.arrays import Floats, as_floats, as_number
from ..errors import InputError
from ..storage import Stored
from .constraints import Linear
from .feasible import project
from .terms import Box, Dual, Lasso, Ridge, Sphere, Term, length


@dataclass(frozen=True, eq=False)
class Penalty(Stored, record="penalty", version=2):
    """`l2/2 |s w|^2 + l1 |s w|_1`, subject to `|s w| <= norm_bound`, `lower <= w <= upper` and linear constraints.

    The arrays `scale` (s), `lower` and `upper` have the shape of the coefficients. A scale of 0 leaves one unpenalised.
    """

    l2: float
    l1: float
    norm_bound: float
    scale: Floats
    lower: Floats
    upper: Floats
    constraints: Linear | None = None

    @classmethod
    def checked(
        cls, shape: tuple[int, ...], l2: Any, l1: Any, norm_bound: Any, scale: Any, bounds: Any, constraints: Any = None
    ) -> "Penalty":
        """Build one from a user's settings, for coefficients of the given shape."""
        if bounds is not None and (not hasattr(bounds, "__len__") or len(bounds) != 2):
            raise InputError("bounds must be a pair (lower, upper) of numbers, vectors or None.")
        lower, upper = (None, None) if bounds is None else bounds
        penalty = cls(
            as_number(l2, "l2"),
            as_number(l1, "l1"),
            np.inf
            if norm_bound is None or np.array_equal(norm_bound, np.inf)
            else as_number(norm_bound, "norm_bound", strict=True),
            _spread(1.0 if scale is None else as_floats(np.atleast_1d(scale), "penalty_scale"), shape, "penalty_scale"),
            _spread(-np.inf if lower is None else lower, shape, "The lower bound"),
            _spread(np.inf if upper is None else upper, shape, "The upper bound"),
            Linear.checked(constraints, shape),
        )
        if scale is not None and (penalty.scale.min() < 0 or np.array_equal(scale, 0)):
            raise InputError("penalty_scale must be positive, or 0 for some columns that are to go unpenalised.")
        if bounds is not None:
            if not np.all((penalty.lower <= penalty.upper) & (penalty.lower < np.inf) & (penalty.upper > -np.inf)):
                raise InputError("Each lower bound must be at most its upper bound, and neither may be NaN.")
            if penalty.norm(penalty.clip(np.zeros(shape))) >= penalty.norm_bound:
                raise InputError("No coefficients within the bounds have a norm below norm_bound.")
        return penalty

    @cached_property
    def boxed(self) -> bool:
        """Whether any coefficient has a bound."""
        return bool(self.lower.max() > -np.inf or self.upper.min() < np.inf)

    @cached_property
    def terms(self) -> tuple[Term, ...]:
        """The terms that are in force."""
        terms = (
            self.l2 > 0 and Ridge(self.l2, self.scale),
            self.l1 > 0 and Lasso(self.l1 * self.scale),
            self.boxed and Box(self.lower, self.upper),
            self.constraints,
            self.norm_bound < np.inf and Sphere(self.norm_bound, self.scale),
        )
        return tuple(term for term in terms if term)

    @property
    def held(self) -> Any:
        """Which coefficients it keeps finite without help from the bounds and constraints."""
        return (self.scale > 0) & (self.l2 > 0 or self.l1 > 0 or self.norm_bound < np.inf)

    @property
    def coercive(self) -> bool:
        """Whether that is all of them."""
        return bool(self.held.all())

    @property
    def separable(self) -> bool:
        """Whether it is a sum of one term for each coefficient: l2, l1 and bounds, with no column left out."""
        return self.norm_bound == np.inf and self.constraints is None and bool(self.scale.all())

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

    def conjugate(self, dual: Dual) -> float:
        """That supremum, once the other terms have joined it."""
        with np.errstate(all="ignore"):
            for term in self.terms:
                dual = term.dual(dual, None)
            return dual.value()

    def refuted_by(self, multipliers: Floats) -> bool:
        """Whether the multipliers add the constraints up to one that no point within the other limits meets."""
        assert self.constraints
        if np.any(self.constraints.lower > self.constraints.upper):
            return True
        dual = self.dual(np.zeros(self.scale.shape), 0.0, multipliers)
        dual = dual._replace(force=dual.force * (np.abs(dual.force) > 100 * dual.error), error=0.0)
        return Penalty(0, 0, self.norm_bound, self.scale, self.lower, self.upper).conjugate(dual) < 0

    def rescaled(self, stretch: Floats, factor: float) -> tuple["Penalty", Any]:
        """The same for `stretch * w`, over `factor`, and what each linear constraint was divided by."""
        stretch = stretch * np.ones(self.scale.shape)
        constraints, lengths = self.constraints.rescaled(stretch) if self.constraints else (None, None)
        limits = self.lower * stretch, self.upper * stretch, constraints
        return Penalty(self.l2 / factor, self.l1 / factor, self.norm_bound, self.scale / stretch, *limits), lengths

    def to_cvxpy(self, coef: Any) -> tuple[Any, list[Any], Any]:
        """The penalty for a cvxpy variable, its constraints, and the one whose multipliers are the linear ones'."""
        import cvxpy as cp

        stated = {term: term.to_cvxpy(cp.vec(coef, order="C")) for term in self.terms}
        limits = [limit for _, each in stated.values() for limit in each]
        return sum(cost for cost, _ in stated.values()), limits, self.constraints and stated[self.constraints][1][-1]


def _spread(values: Any, shape: tuple[int, ...], name: str) -> Floats:
    """One value for all coefficients, one per column of X, or one per coefficient."""
    spread = np.empty(shape)
    try:
        spread.T[...] = np.asarray(values, dtype=float).T
    except (ValueError, TypeError) as error:
        raise InputError(f"{name} must be a number, or one number for each of the {shape[0]} columns.") from error
    return spread
