"""The expansion of the optimum under a ball that reweights rows or groups."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from ..data.matrices.matrix import lengths
from ..data.tables.arrays import Floats, scale_rows, smallest
from ..errors import InputError
from ..program.balls import Ball, Band, Divergence
from ..program.groups import Groups
from ..solvers.linear.curvature import Coupled
from . import kinks, limits, responses
from .ceiling import Ceiling
from .crossings import Crossings
from .expansion import Expansion, Heavy, Pulls
from .gradients import Gradients
from .point import Point
from .responses import Bend, Response, Units

_HEAVY = 20  # rows for each parameter, beyond which the adversary gives none a leverage that matters
UNMOVED = 0.02  # the summed change of the weights up to which an adversary plays no part to speak of
FEW_GROUPS = 50  # below which groups are likelier all that there are than a sample, and show no tail


@dataclass(frozen=True, eq=False)
class Reweighting:
    """A point whose adversary weighs rows, or these `groups`."""

    point: Point
    ball: Ball
    groups: Groups | None

    def over_samples(self) -> Expansion:
        """For the spread of the optimum over samples of units, which smooth out each kink."""
        if self.groups is not None:
            self._check_enough_groups()
        band = self._form
        if not isinstance(band, Band):
            return self._tilted
        if not band.mass:
            raise InputError(
                f"Under {self.ball} the fit rests on its few worst rows or groups alone, and does not settle as more "
                "come. Use a smaller radius."
            )
        if not band.raised:
            return self._above_floor
        expansion = self._above_floor
        curvature, variance = self._ceiling.sampled(expansion.hessian)
        return replace(expansion, hessian=expansion.hessian + curvature, variance=variance)

    def nearby(self) -> Expansion:
        """For a change of one row in this sample, which leaves tied losses tied."""
        band = self._form
        if not isinstance(band, Band):
            # One row is a small part of its group's weight, and so has little of its leverage.
            return self._tilted if self.groups is None else replace(self._tilted, heavy=None)
        if self.groups is not None:
            # Among many groups, one row is enough to change which of them lie on the floor.
            few = len(self.groups.labels) < FEW_GROUPS
            floors = [responses.smooth_floor(self._units, band)] if band.dropped and not few else []
            return self._with([*floors, *responses.ties(self._units, band, floor=few)])
        expansion = self._above_floor
        for bend in responses.ties(self._units, band, floor=False):
            expansion = expansion.answered(bend.response(self._units.gradients), self.point.rows.shares)
        return expansion

    def ceiling(self) -> tuple[Ceiling, Expansion] | None:
        """The rows that the ball raises to one level, if it does, and the expansion of the rest of the objective."""
        if self.groups is not None or not isinstance(self._form, Band) or not self._form.raised:
            return None
        return self._ceiling, self._above_floor

    @cached_property
    def _ceiling(self) -> Ceiling:
        assert isinstance(self._form, Band)
        return Ceiling.of(self._units, self._form, self._steepness, self.point.size)

    @cached_property
    def _form(self) -> Band | Divergence | None:
        return self._stated_form or responses.observed_band(self._units, self.ball, self.point.size)

    @cached_property
    def _stated_form(self) -> Band | Divergence | None:
        shares = self.point.rows.shares
        return self.ball.form(shares if self.groups is None else self.groups.totals(shares))

    @cached_property
    def _units(self) -> Units:
        point = self.point
        groups = self.groups
        shares = self.point.rows.shares
        if groups is None:
            units = Units(point.losses, shares, point.weights, point.gradients)
        else:
            within = shares / groups.totals(shares)[groups.codes]
            gradients = Gradients(point.design, self._slopes).scaled(within).pooled(groups.codes, len(groups.labels))
            losses = groups.totals(within * point.losses)
            units = Units(losses, groups.totals(shares), groups.totals(point.weights), Gradients.of(gradients))
        if not isinstance(self._stated_form, Divergence):
            return units
        # A smooth ball's own reply is exact, where the solver's weights are only as good as its tolerance.
        return replace(units, weights=self.ball.reply(units.losses, units.shares).weights)

    @cached_property
    def _has_kinks(self) -> bool:
        return kinks.has_kinks(self.point)

    @cached_property
    def _secant(self) -> kinks.Secant:
        return kinks.smoothed(self.point)

    @cached_property
    def _slopes(self) -> Floats:
        """On a kink, only the certificate knows which slope balances the other rows."""
        point = self.point
        return point.certificate.slopes[point.rows.present] if self._has_kinks else point.slopes

    def _row_weights(self, weights: Floats) -> Floats:
        if self.groups is None:
            return weights
        return self.point.rows.shares * (weights / self._units.shares)[self.groups.codes]

    @cached_property
    def _rates(self) -> tuple[Floats, Floats]:
        units = self._units
        if not isinstance(self._form, Divergence):
            return responses.observed_rates(units)
        multiplier = self.ball.reply(units.losses, units.shares).multiplier
        if not multiplier > 0:
            raise InputError(f"Under {self.ball} all the weight is on losses that are tied. Use a smaller radius.")
        return responses.divergence_rates(units, self._form, multiplier)

    @cached_property
    def _tilted(self) -> Expansion:
        return self._with([responses.tilt(self._units, *self._rates)])

    @cached_property
    def _above_floor(self) -> Expansion:
        """All of a band but what it raises."""
        band, units = self._form, self._units
        assert isinstance(band, Band)
        if self.groups is None and self._has_kinks:
            return self._kinked_band(band)
        pulling = responses.kept(units, band) if band.raised else None
        if not band.dropped:
            return self._with([], pulling)
        floor = responses.smooth_floor(units, band)
        if self.groups is not None:
            return self._with([floor], pulling)
        shares, response = self.point.rows.shares, floor.response(units.gradients)
        crossings = Crossings.of_floor(
            self.point, responses.floor_of(units, band), band.mass * shares, response.vectors[0], response.curvature
        )
        return replace(self._with([], pulling).answered(response, shares), crossings=crossings)

    def _with(self, bends: list[Bend], pulling: Floats | None = None) -> Expansion:
        """The expansion under these bends. `pulling` replaces the units' weights in the pulls."""
        point, units = self.point, self._units
        weights = self._row_weights(units.weights)
        tilts_rows = self.groups is None and not isinstance(self._form, Band)
        rates = bends[0].rates if tilts_rows else None
        direct = Gradients(
            point.design, scale_rows(self._slopes, weights if pulling is None else self._row_weights(pulling))
        )
        of_losses = self._loss_hessian(weights, rates)
        expansion = Expansion(
            hessian=of_losses + limits.ridge(point),
            pulls=Pulls.centred(direct, point.rows.shares),
            own=np.zeros(len(weights)) if self._has_kinks else weights,
            support=self._secant.support(weights) if self._has_kinks and not tilts_rows else np.inf,
            crossings=Crossings.of_loss(point, self._secant, weights, of_losses) if self._has_kinks else None,
        )
        for bend in bends:
            response = bend.response(units.gradients)
            if not isinstance(self._form, Band):
                expansion = replace(expansion, heavy=self._heavy(bend, response))
            if self.groups is not None:
                expansion = replace(expansion, pulls=self._less_drift(expansion.pulls, bend))
                response = replace(response, equations=response.equations[self.groups.codes])
            expansion = expansion.answered(response, point.rows.shares)
        return expansion

    def _heavy(self, bend: Bend, response: Response) -> Heavy:
        chosen = smallest(-bend.rates * self._units.gradients.squares(), min(_HEAVY * self.point.size, len(bend.rates)))
        left = self._units.gradients.take(chosen) - bend.basis[chosen] @ response.vectors
        codes = None if self.groups is None else self.groups.codes
        roots = left * np.sqrt(bend.rates[chosen])[:, None]
        return Heavy(units=chosen, roots=roots, leverages=bend.leverages(chosen), codes=codes)

    @cached_property
    def _steepness(self) -> Floats:
        """The mean square of each unit's slopes."""
        squares, groups = lengths(self.point.slopes) ** 2, self.groups
        return squares if groups is None else groups.totals(self.point.rows.shares * squares) / self._units.shares

    def _loss_hessian(self, weights: Floats, rates: Floats | None) -> Floats:
        """With the weights held still. A row near a kink counts with the weight that it would have on it."""
        point = self.point
        if point.scores.ndim == 2:
            return Coupled(weights, point.curvatures, np.zeros_like(weights), point.slopes).gram(point.design)
        if not self._has_kinks:
            return point.design.gram(weights * point.curvatures)
        secant = self._secant
        if rates is not None:
            weights = np.maximum(weights - rates * (point.losses - secant.lowest()) * secant.crosses, 0)
        return point.design.gram(weights * secant.curvatures)

    def _kinked_band(self, band: Band) -> Expansion:
        """The floor is one more kink, of `max(loss, floor)`. One secant smooths both, so neither counts twice."""
        point = self.point
        units = self._units
        shares = self.point.rows.shares
        floor = responses.floor_of(units, band) if band.dropped else -np.inf
        if floor <= point.losses.min() + 1e-4 * (shares @ point.losses):
            floor = -np.inf
        secant, kept = kinks.smoothed(point, floor), responses.kept(units, band)
        caps = band.mass * shares
        smoothed = point.design.gram(caps * secant.curvatures)
        expansion = Expansion(
            hessian=smoothed + limits.ridge(point),
            pulls=Pulls.centred(Gradients(point.design, kept * self._slopes), shares),
            own=np.zeros(len(shares)),
            support=secant.support(shares),
        )

        rises = np.subtract(secant.above.values > floor, secant.below.values > floor, dtype=float)
        rates = caps * rises / (2 * secant.step)
        slopes = np.where(rises > 0, secant.above.slopes, secant.below.slopes)
        density = float(np.sum(rates[slopes != 0] / slopes[slopes != 0]))
        if not density > 0:
            return replace(expansion, crossings=Crossings.of_loss(point, secant, caps, smoothed))
        cross = point.design.gradient(rates)
        response = Response(-np.outer(cross, cross) / density, (kept / shares)[:, None], cross[None] / density)
        expansion = expansion.answered(response, shares)
        if not secant.is_straight:
            return expansion
        crossings = Crossings.of_floor(point, floor, caps, cross / density, smoothed + response.curvature)
        return replace(expansion, crossings=crossings)

    def _less_drift(self, pulls: Pulls, bend: Bend) -> Pulls:
        """A row also moves its group's mean loss, which the adversary answers."""
        assert self.groups is not None
        units = self._units
        codes = self.groups.codes
        point = self.point
        drifts = np.zeros((len(units.losses), point.size))
        drifts[bend.units] = bend.rates[:, None] * bend.residuals(units.gradients)[1]
        changes = point.rows.shares / units.shares[codes] * (point.losses - units.losses[codes])
        terms = sparse.csr_array((-changes, codes, np.arange(len(codes) + 1)), (len(codes), len(drifts)))
        return pulls.less(terms, drifts)

    def _check_enough_groups(self) -> None:
        units = self._units
        if len(units.losses) < FEW_GROUPS and np.abs(units.weights - units.shares).sum() > UNMOVED:
            raise InputError(
                f"{self.ball} reweights {len(units.losses)} groups, too few to show how the fit would change with "
                "other groups. If these are all the groups there are, and their rows are independent, pass "
                "clusters=False."
            )
