"""Penalties and limits on the coefficients. The intercept is always free."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.optimize import brentq

from ..data.arrays import Floats, as_floats, as_number
from ..errors import InputError
from ..storage import Stored


@dataclass(frozen=True, eq=False)
class Penalty(Stored, record="penalty"):
    """`l2/2 |s w|^2 + l1 |s w|_1`, subject to `|s w| <= norm_bound` and `lower <= w <= upper`.

    The arrays `scale` (s), `lower` and `upper` have the shape of the coefficients.
    """

    l2: float
    l1: float
    norm_bound: float
    scale: Floats
    lower: Floats
    upper: Floats

    @classmethod
    def checked(cls, shape: tuple[int, ...], l2: Any, l1: Any, norm_bound: Any, scale: Any, bounds: Any) -> "Penalty":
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
        )
        if scale is not None and penalty.scale.min() <= 0:
            raise InputError("penalty_scale must be positive.")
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

    @property
    def coercive(self) -> bool:
        """Whether it keeps the coefficients finite without help from the bounds."""
        return self.l2 > 0 or self.l1 > 0 or self.norm_bound < np.inf

    @property
    def separable(self) -> bool:
        """Whether it is a sum of one term for each coefficient: l2, l1 and bounds."""
        return self.norm_bound == np.inf

    def norm(self, coef: Floats) -> float:
        """`|s w|`."""
        scaled = (self.scale * coef).ravel()
        return math.sqrt(scaled @ scaled)

    def value(self, coef: Floats) -> float:
        """The penalty, or infinity outside the limits."""
        norm = self.norm(coef)
        if norm > self.norm_bound * (1 + 1e-13) or (self.boxed and np.any(self.clip(coef) != coef)):
            return np.inf
        return self.l2 / 2 * norm**2 + (self.l1 and self.l1 * float(np.abs(self.scale * coef).sum()))

    def clip(self, coef: Floats) -> Floats:
        """The nearest point within the bounds."""
        return np.clip(coef, self.lower, self.upper) if self.boxed else coef

    def pull_in(self, coef: Floats) -> Floats:
        """Bring a point that lies just outside the limits within them."""
        coef = self.clip(coef)
        if self.norm_bound == np.inf or (norm := self.norm(coef)) <= self.norm_bound:
            return coef
        least = self.clip(np.zeros_like(coef))
        return self.clip(least + (coef - least) * ((self.norm_bound - self.norm(least)) / (norm - self.norm(least))))

    def conjugate(self, force: Floats, error: Floats | None = None) -> float:
        """`sup_w force . w - penalty(w)` over the limits, at the worse end of an `error` in each force."""
        if error is not None:
            side = force
            if self.boxed:
                ends = (self.clip(np.sign(self._beyond_l1(force + sign * error)) * 1e300) for sign in (1, -1))
                side = np.add(*ends)
            force = force + np.copysign(error, side)
        pull = self._beyond_l1(force)
        if self.norm_bound == np.inf:
            return self._separable(force, pull, 0.0)

        # Any multiplier of the norm bound gives an upper bound on the conjugate; the best one gives its value.
        def excess(multiplier: float) -> float:
            return min(self.norm(self._maximiser(pull, multiplier)), 2 * self.norm_bound) - self.norm_bound

        multiplier = max(float(np.linalg.norm(pull)) / self.norm_bound - self.l2, 0.0)
        if self.boxed and excess(0.0) <= 0:
            multiplier = 0.0
        elif self.boxed:
            high = multiplier + self.l2
            while excess(high) > 0:
                high *= 2
            multiplier = brentq(excess, 0, high, xtol=1e-15 * high)
        return self._separable(force, pull, multiplier) + multiplier / 2 * self.norm_bound**2

    def to_cvxpy(self, coef: Any) -> tuple[Any, list[Any]]:
        """The penalty and its constraints, for a cvxpy variable."""
        import cvxpy as cp

        flat = cp.vec(coef, order="C")
        scaled = cp.multiply(self.scale.ravel(), flat)
        objective = (self.l2 and cp.sum_squares(math.sqrt(self.l2 / 2) * scaled)) + (
            self.l1 and cp.norm1(self.l1 * scaled)
        )
        constraints = [cp.norm(scaled / self.norm_bound) <= 1] if self.norm_bound < np.inf else []
        for sign, bound in (1, self.lower.ravel()), (-1, self.upper.ravel()):
            if len(finite := np.flatnonzero(np.isfinite(bound))):
                constraints.append(sign * (flat[finite] - bound[finite]) >= 0)
        return objective, constraints

    def _beyond_l1(self, force: Floats) -> Floats:
        pull = force / self.scale
        return pull - np.clip(pull, -self.l1, self.l1) if self.l1 else pull

    def _maximiser(self, pull: Floats, multiplier: float) -> Floats:
        if curvature := self.l2 + multiplier:
            return self.clip(pull / (curvature * self.scale))
        return self.clip(np.where(pull == 0, 0, np.copysign(np.inf, pull)))

    def _separable(self, force: Floats, pull: Floats, multiplier: float) -> float:
        scaled = self.scale * self._maximiser(pull, multiplier)
        if not np.isfinite(scaled).all():
            return np.inf
        gain = force / self.scale - self.l1 * np.sign(scaled) - (self.l2 + multiplier) / 2 * scaled
        return float(np.vdot(gain, scaled))


def _spread(values: Any, shape: tuple[int, ...], name: str) -> Floats:
    """One value for all coefficients, one per column of X, or one per coefficient."""
    spread = np.empty(shape)
    try:
        spread.T[...] = np.asarray(values, dtype=float).T
    except (ValueError, TypeError) as error:
        raise InputError(f"{name} must be a number, or one number for each of the {shape[0]} columns.") from error
    return spread
