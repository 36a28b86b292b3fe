"""The losses of counts and amounts: unit deviances with a log link, as in scikit-learn's metrics."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ...data.tables.arrays import Floats, as_number, x_log_x
from ...errors import InputError
from .base import Loss, Pieces
from .links import LOG


class _Deviance(Loss):
    """`2 y^a ((exp(a u) - 1) / a + (exp(-b u) - 1) / b)` for `u = z - log y`, `a = 2 - power` and `b = power - 1`."""

    task = "regression"
    link = LOG
    power: Any

    def pieces(self, scores: Floats, y: Floats) -> Pieces:
        a = 2 - self.power
        b = self.power - 1
        zero = y == 0
        anchor = y + zero
        u, size = scores - np.log(anchor), 2 * anchor**a
        up = np.expm1(a * u) if a else 0.0
        down = np.expm1(-b * u) if b else 0.0
        values = (up / a if a else u) + (down / b if b else -u)
        slopes: Floats = np.subtract(up, down)
        curvatures: Floats = np.add(a * (up + 1), b * (down + 1))
        if a:  # at y = 0 the loss is 2 exp(a z) / a. Indexing those rows is quicker than np.where.
            rows = np.nonzero(np.broadcast_to(zero, u.shape))
            slopes[rows] = grown = np.exp(a * u[rows])
            values[rows] = grown / a
            curvatures[rows] = a * grown
        return Pieces((size * np.maximum(values, 0))[None], (size * slopes)[None], (size * curvatures)[None])

    def domain(self, y: Floats) -> tuple[Floats | float, Floats | float]:
        return -2 * y if self.power == 1 else np.where(y > 0, -np.inf, 0), 2.0 if self.power == 2 else np.inf

    def conjugate(self, slopes: Floats, y: Floats) -> Floats:
        a, positive = 2 - self.power, y > 0
        anchor = y + ~positive
        size = 2 * anchor**a
        inner, at_zero = _conjugate(slopes / size, a, self.power - 1), 0.0
        if a:
            at_zero = (x_log_x(np.maximum(slopes, 0) / 2) - slopes / 2) * 2 / a
        return np.where(positive, slopes * np.log(anchor) + size * inner, at_zero)

    def to_cvxpy(self, scores: Any, y: Floats) -> Any:
        import cvxpy as cp

        a = 2 - self.power
        b = self.power - 1
        positive = 1.0 * (y > 0)
        anchor = y + 1 - positive
        u = scores - np.log(anchor)
        up = (cp.exp(a * u) - positive) / a if a else u
        down = cp.multiply(positive, (cp.exp(-b * cp.multiply(positive, u)) - 1) / b if b else -u)
        return cp.multiply(2 * anchor**a, up + down)

    def check_targets(self, y: Floats) -> None:
        least = "above 0" if self.power == 2 else "of at least 0, and not all 0"
        if y.min() < 0 or y.max() == 0 or (self.power == 2 and y.min() == 0):
            raise InputError(f"The {self.name} loss needs targets {least}, but y holds {y.min():g}.")

    def around(self, y: Floats, offset: float, shares: Floats) -> tuple[Loss, Floats, float, float, float]:
        mean = float(np.exp(offset))
        return self, y / mean, offset, 1.0, mean ** (2 - self.power)


def _conjugate(slopes: Floats, a: float, b: float) -> Floats:
    """`sup_u slope u - (exp(a u) - 1) / a - (exp(-b u) - 1) / b`, where a + b = 1."""
    if not (a and b):
        change = np.maximum(slopes if a else -slopes, -1)
        return (1 + change) * np.log1p(np.maximum(change, -1 + 1e-16)) - change
    # By symmetry the slope is positive. Newton's method on the concave `a u - log(slope + exp(-b u))` finds its root.
    negative, slopes = slopes < 0, np.abs(slopes)
    rise = np.where(negative, b, a)
    fall = np.where(negative, a, b)
    u = np.zeros(len(slopes))
    for _ in range(100):
        tail = np.exp(-fall * u)
        step = (np.log1p(slopes + (tail - 1)) - rise * u) / (rise + fall * tail / (slopes + tail))
        u += step
        if not np.any(np.abs(step) > 1e-7 * (1 + u)):
            break
    return slopes * u - np.expm1(rise * u) / rise - np.expm1(-fall * u) / fall


@dataclass(frozen=True)
class Poisson(_Deviance):
    """`2 (y log(y / m) - y + m)` for the prediction `m = exp(z)`: counts and rates."""

    name = "poisson"
    power = 1.0


@dataclass(frozen=True)
class Gamma(_Deviance):
    """`2 (log(m / y) + y / m - 1)` for the prediction `m = exp(z)`: positive amounts."""

    name = "gamma"
    power = 2.0


@dataclass(frozen=True)
class Tweedie(_Deviance):
    """The deviance of amounts whose variance grows as `exp(z)^power`, from 1 (Poisson) to 2 (Gamma)."""

    name = "tweedie"
    power: float = 1.5

    def __post_init__(self) -> None:
        object.__setattr__(self, "power", as_number(self.power, "The Tweedie power", low=1, high=2))
