"""The part `radius * max loss` of a ball such as TV, which rests on a few units and so has no derivative of use."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.linalg import cholesky, solve_triangular
from scipy.optimize import nnls

from ..data.tables.arrays import Floats, Indices, smallest
from ..program.balls import Band
from .responses import MOVED, Units, kept

# The tail is estimated from this many units, or from this many for each parameter if that is more.
_TAIL, _TAIL_EACH = 30, 4
_WIDER = 5  # times as many units show, beside those, whether the tail is bounded or heavy


@dataclass(frozen=True, eq=False)
class Ceiling:
    """The units with the largest losses, the least of them last.

    Attributes:
        raised: The weight that the adversary adds to each one's `weights`.
        steepness: The square of each one's slope.
        wider: The mean excess of `_WIDER` times as many units over the least of their losses, if there are so many.
    """

    units: Indices
    losses: Floats
    gradients: Floats
    raised: Floats
    weights: Floats
    steepness: Floats
    wider: float | None

    @classmethod
    def of(cls, units: Units, band: Band, steepness: Floats, size: int) -> "Ceiling":
        """`size` is the number of parameters."""
        top = smallest(-units.losses, min(max(_TAIL, _TAIL_EACH * size), len(units.losses) // 2 + 1))
        base, count = kept(units, band)[top], _WIDER * len(top)
        return cls(
            units=top,
            losses=units.losses[top],
            gradients=units.gradients.take(top),
            raised=units.weights[top] - base,
            weights=base,
            steepness=steepness[top],
            wider=_excess(units.losses[smallest(-units.losses, count)]) if 3 * count <= len(units.losses) else None,
        )

    def sampled(self, hessian: Floats) -> tuple[Floats, Floats]:
        """What it adds to the Hessian and to the gradient's variance, over samples whose losses have such a tail.

        If the tail falls as `exp(-loss / scale)`, the expected maximum has the Hessian `Cov(gradient) / scale`.
        """
        radius, count = self.raised.sum(), len(self.units)
        gradients, losses = self.gradients - self.gradients.mean(axis=0), self.losses - self.losses.mean()
        # The part of the gradient that grows with the loss stretches the whole tail, which bends nothing.
        stretch = losses @ gradients / max(losses @ losses, 1e-300)
        left = gradients - np.outer(losses, stretch)
        covariance = left.T @ left / max(count - 2, 1)
        # A maximum in a new sample would be as steep as the raised units are, and has Gumbel's variance.
        steeper = float(self.raised @ self.steepness / radius / (self.steepness.mean() or 1))
        excess = max(_excess(self.losses), 1e-6 * self.losses[-1])
        scale = at_top = excess
        # The fit has pulled the raised units down to one level, and the tail's scale is that of before.
        for _ in range(4):
            pulled = np.linalg.lstsq(hessian + radius / at_top * covariance, covariance)[0].trace()
            scale = excess + radius * pulled / count
            at_top = scale * self._taper(scale, radius * pulled)
        spread = steeper * covariance + np.pi**2 / 6 * at_top**2 * np.outer(stretch, stretch)
        return radius / at_top * covariance, float(self.raised @ (self.raised + 2 * self.weights)) * spread

    def _taper(self, scale: float, pulled: float) -> float:
        """The tail's scale among the raised units, over its mean excess here, for a generalised Pareto tail."""
        count = len(self.units)
        if not self.wider:
            return 1.0
        shape = math.log(scale / (self.wider + pulled / (_WIDER * count))) / math.log(_WIDER)
        # Only what sampling error cannot explain counts against an exponential tail.
        error = 1 / math.sqrt(count) / math.log(_WIDER)
        shape = float(np.clip(shape - np.clip(shape, -error, error), -1, 0.5))
        return (1 - shape) * (count / max(len(self.active), 1)) ** shape

    @property
    def active(self) -> Indices:
        """The positions, among these units, of those that the adversary raises."""
        return np.flatnonzero(self.raised > MOVED * self.raised.sum())

    def without(self, inverse: Floats, pulls: Floats) -> Floats:
        """The step to the optimum without each active unit, when the raised weight must find other units.

        Args:
            inverse: Of the Hessian of the rest of the objective, which is taken as quadratic.
            pulls: Each active unit's whole pull on the gradient.
        """
        radius, moves = self.raised.sum(), self.gradients @ inverse
        coupling = moves @ self.gradients.T
        # The dual is least squares in weights that are not negative, once a stiff term holds their sum.
        size = float(coupling.diagonal().mean())
        stiff = 1e5 * max(size, np.ptp(self.losses) / radius)
        matrix = coupling + stiff + (1e-6 * size + 1e-12 * stiff) * np.eye(len(coupling))
        factor = cholesky(matrix)
        steps = np.empty_like(pulls)
        for step, pull, at in zip(steps, pulls, self.active, strict=True):
            others = self.raised.copy()
            others[at] = 0
            linear = self.losses - self.losses.max() + moves @ pull + coupling @ others + stiff * radius
            staying = np.arange(len(others)) != at
            others[staying] -= nnls(factor[:, staying], solve_triangular(factor, linear, trans="T"))[0]
            step[:] = inverse @ pull + others @ moves
        return steps


def _excess(losses: Floats) -> float:
    """The mean of all but the last, which is the least, above that one."""
    return float(np.mean(losses[:-1] - losses[-1]))
