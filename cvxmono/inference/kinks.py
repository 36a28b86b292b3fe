"""The curvature of a loss with kinks: `(slope(z + h) - slope(z - h)) / 2h`, which is Powell's kernel estimate."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from ..data.tables.arrays import Floats, Mask
from ..errors import InputError
from ..program.losses.base import Loss, highest
from .point import Point

_SAMPLE = 5000  # rows on which the step h is searched for
_LEAST_ROWS = 5  # within h of a kink, for each parameter


class Local(NamedTuple):
    values: Floats
    slopes: Floats
    curvatures: Floats


@dataclass(frozen=True, eq=False)
class Secant:
    """`max(loss, floor)` a `step` below and a step above each score."""

    step: float
    below: Local
    above: Local

    @classmethod
    def of(cls, loss: Loss, scores: Floats, y: Floats, step: float, floor: float = -np.inf) -> "Secant":
        return cls(step, local(loss, scores - step, y, floor), local(loss, scores + step, y, floor))

    @property
    def rises(self) -> Floats:
        """How much the slope rises over both steps."""
        return np.maximum(self.above.slopes - self.below.slopes, 0)

    @property
    def jumps(self) -> Floats:
        """The part of that which the second derivative does not explain."""
        return np.maximum(self.rises - 2 * self.step * np.maximum(self.above.curvatures, self.below.curvatures), 0)

    @property
    def crosses(self) -> Mask:
        """Which rows have a kink within a step."""
        # Slopes from finite differences are never quite equal.
        return (self.jumps > self.rises / 4) & (self.rises > 1e-4 * np.abs(self.above.slopes).mean())

    @property
    def curvatures(self) -> Floats:
        return self.rises / (2 * self.step)

    def support(self, weights: Floats) -> float:
        """The effective number of rows on which the weighted curvature rests."""
        parts = weights * self.rises
        return float(parts.sum() ** 2 / max(parts @ parts, 1e-300))

    @property
    def is_straight(self) -> bool:
        """Whether the loss bends only at its kinks."""
        return bool(self.rises @ ~self.crosses <= 0.01 * self.rises.sum())

    def to_kink(self) -> Floats:
        """How far above the lower end the two tangents meet, which is at the kink if the pieces are straight."""
        shortfall = self.below.values + 2 * self.step * self.above.slopes - self.above.values
        return np.divide(shortfall, self.rises, out=np.zeros(len(shortfall)), where=self.rises > 0)

    def lowest(self) -> Floats:
        """The loss there."""
        return self.below.values + self.below.slopes * self.to_kink()


def has_kinks(point: Point) -> bool:
    """Whether the slope jumps. Pieces that join smoothly, as Huber's do, make no kink."""
    loss, y = point.objective.loss, point.rows.y
    if point.scores.ndim == 2:
        return False
    pieces = loss.pieces(point.scores[:1], y[:1])
    if pieces.curvatures is None or not point.curvatures.any():
        return True
    if len(pieces.values) == 1 and not loss.through_cvxpy:
        return False
    secant = _on_sample(point, -np.inf)(_reach(point) / 10)
    return bool(secant.jumps.sum() > 0.1 * secant.rises.sum())


def smoothed(point: Point, floor: float = -np.inf) -> Secant:
    """The secant whose step has as many rows near a kink as Hall and Sheather's rule asks for."""
    shares, at = point.rows.shares, _on_sample(point, floor)
    rows = 1 / float(shares @ shares)
    tail = min(_rarer_side(point), float(shares @ (point.losses > floor)))
    wanted = min(max(2 * half_window(tail, rows), _LEAST_ROWS * point.size / rows), 1.5 * tail)
    if wanted * rows < 2 * point.size:
        raise InputError(
            f"Only about {tail * rows:.0f} rows lie beyond the kink of {point.objective.loss}, too few to estimate the "
            f"curvature in {point.size} parameters. Use more rows, fewer columns or a smooth loss."
        )
    sample_shares = shares[_sample(point)]
    least = 1e-4 * _reach(point)
    low, high = least, 1e6 * least
    for _ in range(10):
        step = float(np.sqrt(low * high))
        enough = sample_shares @ at(step).crosses >= wanted * sample_shares.sum()
        low, high = (low, step) if enough else (step, high)
    if low == least:
        raise InputError(
            f"Many rows lie exactly on the kink of {point.objective.loss}, as when the targets or the columns take few "
            "values. The coefficients then move in jumps, which no standard error describes. Use a smooth loss."
        )
    return Secant.of(point.objective.loss, point.scores, point.rows.y, high, floor)


def half_window(tail: float, rows: float) -> float:
    """The share of the rows on each side of a quantile from which to estimate the density there (Hall and Sheather)."""
    z = float(ndtri(np.clip(tail, 1e-12, 1 - 1e-12)))
    return float((1.96**2 * 1.5 * np.exp(-(z**2)) / (2 * np.pi) / (2 * z**2 + 1) / rows) ** (1 / 3))


def _rarer_side(point: Point) -> float:
    """The share of the rows on the side of the kink that has fewer. Equally steep sides have half each."""
    # A row on the kink has no slope of its own, so each is read to both sides.
    secant, shares = _on_sample(point, -np.inf)(_reach(point) / 1000), point.rows.shares[_sample(point)]
    sizes = np.maximum(np.abs(secant.below.slopes), np.abs(secant.above.slopes))
    low, high = point.objective.loss.domain(point.rows.y[_sample(point)])
    steepest = np.maximum(-low, high)
    if np.all((steepest > 0) & (steepest < np.inf)):
        sizes /= steepest  # each row's loss may have a scale of its own
    is_steep = sizes > (sizes.min() + sizes.max()) / 2 * 1.001
    steep = float(shares @ (is_steep * np.where(secant.crosses, 0.5, 1)) / shares.sum())
    return min(steep, 1 - steep) or 0.5


def _reach(point: Point) -> float:
    """A typical distance from a score to where its loss would vanish."""
    losses, sizes = point.losses[_sample(point)], np.abs(point.slopes[_sample(point)])
    sloped = (sizes > 0) & (losses > 1e-5 * losses.mean())  # smaller ones are zero, to the solver's tolerance
    return float(np.median(losses[sloped] / sizes[sloped])) if sloped.any() else 1.0


def _sample(point: Point) -> slice:
    return slice(None, None, len(point.scores) // _SAMPLE + 1)


def _on_sample(point: Point, floor: float) -> Callable[[float], Secant]:
    scores, y = point.scores[_sample(point)].copy(), point.rows.y[_sample(point)].copy()
    return lambda step: Secant.of(point.objective.loss, scores, y, step, floor)


def local(loss: Loss, scores: Floats, y: Floats, floor: float = -np.inf) -> Local:
    """The loss, with the derivatives of `max(loss, floor)`."""
    values, slopes, curvatures = highest(loss.pieces(scores, y), scores)
    counts = values > floor
    return Local(values, slopes * counts, np.zeros(len(y)) if curvatures is None else curvatures * counts)
