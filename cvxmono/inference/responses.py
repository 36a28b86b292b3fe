"""How an adversary that reweights answers a small change in the losses and the shares.

A unit is a row, or a group if the ball is over groups. The adversary gives it the weight `p rho(loss)`, where rho has
a few unknowns, such as a level that keeps the total at 1. Each has an equation `sum p e(loss) = constant`.
Eliminating them leaves the gradients' residuals from a regression with the weights `p rho'`.
"""

from dataclasses import dataclass

import numpy as np

from ..data.tables.arrays import Floats, Indices
from ..errors import InputError
from ..program.balls import Ball, Band, Divergence
from ..program.balls.forms import MAXIMUM, drop_smallest
from .gradients import Gradients
from .kinks import half_window

MOVED = 1e-3  # of a weight, beyond which the solver's tolerance does not explain a change in it
_STIFF = 1e6  # a rate that keeps tied losses tied, in units of one over the mean loss
_KNOTS = 200  # of the curve from loss to weight, for a ball that does not give its derivative


@dataclass(frozen=True, eq=False)
class Units:
    """What the adversary weighs, with their reference `shares` p and its `weights` q."""

    losses: Floats
    shares: Floats
    weights: Floats
    gradients: Gradients

    @property
    def count(self) -> float:
        """The effective number of units."""
        return 1 / float(self.shares @ self.shares)


@dataclass(frozen=True, eq=False)
class Response:
    """What some of the adversary's unknowns do to the gradient of the objective.

    Attributes:
        curvature: What they add to its Hessian.
        equations: Each unit's e, with a column for each unknown.
        vectors: One for each unknown. A unit's pull on the gradient is less by `p (e - mean e) @ vectors`.
    """

    curvature: Floats
    equations: Floats
    vectors: Floats


@dataclass(frozen=True, eq=False)
class Bend:
    """Weights that follow the losses, before their unknowns are eliminated.

    Attributes:
        units: Those whose weights move.
        rates: `p rho'` for each of them.
        basis: The derivative of their losses' effect in each unknown.
        equations: As in `Response`, for all units.
    """

    units: Indices
    rates: Floats
    basis: Floats
    equations: Floats

    def residuals(self, gradients: Gradients) -> tuple[Floats, Floats]:
        """The regression's coefficients, and what it leaves of each gradient."""
        taken, roots = gradients.take(self.units), np.sqrt(self.rates)[:, None]
        vectors = np.linalg.lstsq(roots * self.basis, roots * taken)[0].astype(float)
        return vectors, taken - self.basis @ vectors

    def leverages(self, among: Indices) -> Floats:
        """The diagonal of the regression's hat matrix, at some positions among the `units`."""
        basis, inverse = self.basis[among], np.linalg.pinv(self.basis.T * self.rates @ self.basis)
        return self.rates[among] * np.einsum("ij,ij->i", basis @ inverse, basis)

    def response(self, gradients: Gradients) -> Response:
        if len(self.units) < len(self.equations):
            weighted = self.basis.T * self.rates
            taken = gradients.take(self.units)
            vectors = np.linalg.pinv(weighted @ self.basis) @ (weighted @ taken)
            left = (taken - self.basis @ vectors) * np.sqrt(self.rates)[:, None]
            return Response(left.T @ left, self.equations, vectors)
        weighted = self.basis * self.rates[:, None]
        sums = gradients.totals(weighted)
        vectors = np.linalg.pinv(self.basis.T @ weighted) @ sums
        return Response(gradients.gram(self.rates) - sums.T @ vectors, self.equations, vectors)


def tilt(units: Units, rates: Floats, costs: Floats) -> Bend:
    """A smooth rho, whose unknowns keep the total at 1 and the divergence at the radius.

    Args:
        rates: rho' at each unit.
        costs: The integral of `loss - mean loss` against rho, up to each unit's loss.
    """
    centred = units.losses - units.shares @ units.losses
    unit = float(units.shares @ np.abs(centred))
    basis = np.column_stack([np.ones(len(centred)), centred / unit])
    equations = np.column_stack([units.weights / units.shares, costs / unit])
    return Bend(np.arange(len(centred)), units.shares * rates, basis, equations)


def divergence_rates(units: Units, form: Divergence, multiplier: float) -> tuple[Floats, Floats]:
    """The arguments of `tilt`, from `loss = level + multiplier * f'(rho)`."""
    ratios = units.weights / units.shares
    value, slope, curvature = form.generator(np.maximum(ratios, 1e-300))
    level = float(units.weights @ (units.losses - multiplier * slope))
    costs = multiplier * value + (level - units.shares @ units.losses) * ratios
    return (ratios > 0) / (multiplier * curvature), costs


def observed_band(units: Units, ball: Ball, size: int) -> Band | None:
    """The band that a ball with no form acts as, or None if its weights rise smoothly with the losses.

    Under a band all but about `size` units, the number of parameters, have the weight 0 or one ratio to their share.
    """
    ratios, tied = units.weights / units.shares, 1e-4 * float(units.shares @ units.losses)
    order = np.argsort(units.losses)
    below = np.searchsorted(units.losses[order], units.losses[order] - tied)
    heaviest_below = np.append(0, np.maximum.accumulate(ratios[order]))[below]
    if np.max(heaviest_below - ratios[order]) > 0.02 * np.ptp(ratios) + MOVED:
        raise InputError(
            f"{ball} does not weigh a row by its loss alone, so its weights do not show how it would answer other "
            "rows. Use a built-in ball, or refit on resampled rows."
        )
    counted = ratios[(ratios > MOVED) & (units.losses > tied)]
    if len(counted) <= 2 * (size + 1):
        return MAXIMUM
    mass = float(np.median(counted))
    if np.count_nonzero(np.abs(counted / mass - 1) > MOVED) > 2 * (size + 1):
        return None
    raised = float(units.shares @ np.where(ratios > mass * (1 + MOVED), ratios - mass, 0))
    return Band(mass=mass, dropped=max(mass + raised - 1, 0), raised=raised)


def observed_rates(units: Units) -> tuple[Floats, Floats]:
    """The arguments of `tilt`, read off the weights themselves."""
    order = np.argsort(units.losses)
    losses, ratios = units.losses[order], (units.weights / units.shares)[order]
    # The largest losses lie far apart, so each of them is a knot.
    ranks = np.append(np.linspace(0, len(losses) - 1, _KNOTS), len(losses) - np.geomspace(1, len(losses), _KNOTS // 4))
    knots, first = np.unique(losses[np.sort(ranks.astype(np.intp))], return_index=True)
    heights = ratios[np.sort(ranks.astype(np.intp))][first]
    slopes = np.maximum(np.diff(heights) / np.diff(knots), 0)
    middles = (knots[1:] + knots[:-1]) / 2 - units.shares @ units.losses
    costs = np.interp(units.losses, knots, np.append(0, np.cumsum(middles * np.diff(heights))))
    return slopes[np.clip(np.searchsorted(knots, units.losses) - 1, 0, len(slopes) - 1)], costs


def floor_of(units: Units, band: Band) -> float:
    """The loss below which a band drops the units."""
    return drop_smallest(units.losses, units.shares, band.dropped / band.mass)[1]


def kept(units: Units, band: Band) -> Floats:
    """The weights without what a band raises."""
    return np.minimum(units.weights, band.mass * units.shares)


def smooth_floor(units: Units, band: Band) -> Bend:
    """The jump of rho at the floor, spread over the losses nearby, as other samples would meet it."""
    dropped = band.dropped / band.mass
    window, width = window_around(units.losses, units.shares, dropped)
    # Tied losses are one value of a discrete loss, on which the floor then rests.
    tied = width <= 1e-6 * float(units.shares @ units.losses)
    rates = units.shares[window] * (1e-100 if tied else band.mass / width)
    return _level(window, rates, kept(units, band) / units.shares)


def window_around(values: Floats, shares: Floats, level: float) -> tuple[Indices, float]:
    """The units whose values lie near a weighted quantile, and the range of values that they span."""
    half = min(half_window(level, 1 / float(shares @ shares)), 0.9 * level, 0.9 * (1 - level))
    low, high = (drop_smallest(values, shares, level + step)[1] for step in (-half, half))
    return np.flatnonzero((low <= values) & (values <= high)), high - low


def ties(units: Units, band: Band, *, floor: bool) -> list[Bend]:
    """The units that share the ceiling, and the floor if asked. A small change leaves their losses tied."""
    base = kept(units, band)
    raised, stiff = units.weights - base, _STIFF / float(units.weights @ units.losses)
    top = np.flatnonzero(raised > MOVED * band.raised) if band.raised else np.empty(0, np.intp)
    bends = [_level(top, np.full(len(top), stiff), np.zeros(len(base)))] if len(top) else []
    if not (floor and band.dropped):
        return bends
    parts = base / (band.mass * units.shares)
    low = np.flatnonzero((parts > MOVED) & (parts < 1 - MOVED))
    low = low if len(low) else np.array([np.abs(units.losses - floor_of(units, band)).argmin()])
    if len(top) and units.losses[low].max() >= (1 - 1e-4) * units.losses[top].min():
        low, bends = np.union1d(low, top), []
    return [*bends, _level(low, np.full(len(low), stiff), base / units.shares)]


def _level(units: Indices, rates: Floats, equation: Floats) -> Bend:
    return Bend(units, rates, np.ones((len(units), 1)), equation[:, None])
