"""The optimum's expansion under a Wasserstein ball, whose worst case is a price on the coefficients' norm N."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..data.tables.arrays import Floats
from ..errors import InputError
from ..program.balls.wasserstein import Transport
from . import kinks, limits, responses
from .crossings import Crossings
from .expansion import Expansion, Pulls
from .gradients import Gradients
from .point import Point
from .responses import Bend, Response

_TIED = 1e-3  # relative, within which the solver's tolerance cannot tell two sizes apart


class Norm(NamedTuple):
    """N and its derivatives. Where it has a kink, the `equations` keep the point on it."""

    value: float
    gradient: Floats
    hessian: Floats
    equations: list[Floats]


@dataclass(frozen=True, eq=False)
class Moving:
    """A point whose adversary moves rows."""

    point: Point
    ball: Transport

    def over_samples(self) -> Expansion:
        return self._expansion

    def nearby(self) -> Expansion:
        return self._expansion

    def ceiling(self) -> None:
        return None

    @cached_property
    def _expansion(self) -> Expansion:
        ball = self.ball
        if ball.flips:
            return self._flipped()
        plain, size = self._plain(), ball.size(self.point.certificate.coef)
        if size < (1 - _TIED) * ball.floor:
            return plain  # The adversary moves only the targets, which costs any coefficients the same.
        norm = self._norm()
        if ball.loss.quadratic:
            return self._root_mean_square(plain, norm)
        if size > (1 + _TIED) * ball.floor:
            return _priced(plain, norm, ball.radius * ball.steepness)
        price = -float(plain.pulls.vectors[0] @ norm.gradient / (norm.gradient @ norm.gradient))
        return _priced(plain, norm._replace(equations=[*norm.equations, norm.gradient]), max(price, 0))

    def _plain(self, flips: Floats | None = None) -> Expansion:
        """The mean loss and the penalty, with a part of each row's label changed if there are `flips`."""
        point = self.point
        shares = self.point.rows.shares
        loss = self.ball.loss
        secant = kinks.smoothed(point) if kinks.has_kinks(point) else None
        slopes = point.certificate.slopes[point.rows.present] if secant else point.slopes
        curvatures = secant.curvatures if secant else point.curvatures
        if flips is not None:
            other = kinks.Secant.of(loss, point.scores, -point.rows.y, secant.step) if secant else self._changed
            slopes = (1 - flips) * slopes + flips * self._changed.slopes
            curvatures = (1 - flips) * curvatures + flips * other.curvatures
        of_losses = point.design.gram(shares * curvatures)
        return Expansion(
            hessian=of_losses + limits.ridge(point),
            pulls=Pulls.centred(Gradients(point.design, shares * slopes), shares),
            own=np.zeros(len(shares)) if secant else shares,
            support=secant.support(shares) if secant else np.inf,
            crossings=Crossings.of_loss(point, secant, shares, of_losses) if secant and flips is None else None,
        )

    @cached_property
    def _changed(self) -> kinks.Local:
        """The losses with the other labels."""
        return kinks.local(self.ball.loss, self.point.scores, -self.point.rows.y)

    def _root_mean_square(self, plain: Expansion, norm: Norm) -> Expansion:
        """`(R + r N)^2 + penalty`, whose gradient is `(1 + r N / R) (mean gradient + 2 R r N') + penalty'`."""
        point = self.point
        shares = self.point.rows.shares
        radius = self.ball.radius
        root = math.sqrt(shares @ point.losses)
        factor, mean = 1 + radius * norm.value / root, plain.pulls.vectors[0]
        of_root, ridge = mean / (2 * root), limits.ridge(point)
        of_sum = of_root + radius * norm.gradient
        hessian = factor * (plain.hessian - ridge - 2 * np.outer(of_root, of_root) + 2 * root * radius * norm.hessian)
        hessian += 2 * np.outer(of_sum, of_sum) + ridge
        pulls = Pulls.centred(plain.pulls.direct.scaled(np.full(len(shares), factor)), shares)
        in_mean_loss = (of_sum - factor * of_root) / root
        response = Response(np.zeros_like(hessian), point.losses[:, None], -in_mean_loss[None])
        return Expansion(hessian, pulls, factor * shares, equations=norm.equations).answered(response, shares)

    def _flipped(self) -> Expansion:
        """`r t + mean(loss + max(gain - k t, 0))` with `t >= L N`, where `gain` is that of changing the label."""
        point = self.point
        ball = self.ball
        shares = self.point.rows.shares
        moves, present = point.certificate.moves, point.rows.present
        if moves is None or moves.flips is None or shares @ (flips := moves.flips[present]) < 1e-3 * shares.min():
            return _priced(self._plain(), self._norm(), ball.radius * ball.steepness)

        expansion, changed = self._plain(flips), self._changed
        flipped = min(float(shares @ flips), 1 - 1e-9)
        window, width = responses.window_around(point.losses - changed.values, shares, max(flipped, 5 * shares.mean()))
        rates, gains = shares[window] / max(width, 1e-9), Gradients(point.design, changed.slopes - point.slopes)
        price = ball.steepness * (ball.radius - ball.label_cost * flipped)
        if price < _TIED * ball.steepness * ball.radius:
            # All of the radius goes on labels, so t is free of N.
            return expansion.answered(
                Bend(window, rates, np.ones((len(window), 1)), flips[:, None]).response(gains), shares
            )
        norm = self._norm()
        threshold = ball.label_cost * ball.steepness * norm.gradient
        left = (gains.take(window) - threshold) * np.sqrt(rates)[:, None]
        response = Response(left.T @ left, flips[:, None], threshold[None])
        return _priced(expansion.answered(response, shares), norm, price)

    def _norm(self) -> Norm:
        point, ball = self.point, self.ball
        scaled, value = ball.scale * point.certificate.coef, ball.size(point.certificate.coef)
        rows = ball.scale[:, None] * point.coef_map.toarray()
        flat = np.zeros((point.size, point.size))
        if ball.norm == 2:
            gradient = scaled / value @ rows
            return Norm(value, gradient, (rows.T @ rows - np.outer(gradient, gradient)) / value, [])
        if ball.norm == 1:
            tied = (np.sign(scaled)[:, None] * rows)[np.abs(scaled) >= (1 - _TIED) * value]
            return Norm(value, tied[0], flat, list(tied[1:] - tied[0]))
        if len(zeros := np.flatnonzero(np.abs(point.certificate.coef) <= _TIED * limits.tolerance(point))):
            raise InputError(
                f"{ball} acts as a lasso, and has dropped {limits.name_of(point, zeros[0])}. Intervals that ignore "
                "that choice are too narrow. Use norm=2."
            )
        return Norm(value, np.sign(scaled) @ rows, flat, [])


def _priced(expansion: Expansion, norm: Norm, price: float) -> Expansion:
    return replace(expansion, hessian=expansion.hessian + price * norm.hessian, equations=norm.equations)
