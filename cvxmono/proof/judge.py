"""The one judge of any answer: weak duality, worked out from the caller's own data with no solver.

For q in the ball, slopes g in the domain of the conjugate and a = q g with sum(a) = 0 when there is an intercept,

    a . offset - sum_i q_i conj_i(g_i) - penalty_conj(-X'a)  <=  optimum  <=  objective(coef, intercept).

Linear constraints add `A'm` to `X'a` and take `support(m)` off. A Wasserstein ball adds u, and the rows that it flips.
"""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ..data.tables.arrays import Floats, in_slices
from ..errors import CertificateError
from ..program.balls import Ball
from ..program.objective import Objective, Rows
from ..program.terms import Dual
from . import limits, rounding
from .answer import Answer as Answer
from .pull import Pull
from .rounding import EPSILON, HARMLESS

INEXACT = 1e-4  # of the worst case: a ball whose reply is beaten by more than this is wrong, and not just inexact


@dataclass(frozen=True)
class Bracket:
    """What an answer proves.

    Attributes:
        slope: The worst case's derivative in the radius, at the point.
        residual: The largest miss of a dual equality, relative to the size of its terms.
        noise: How far rounding may be taken to have moved either bound.
        charge: The part of `upper` that pays for more rounding than that.
        pull: What the duals leave for the penalty to hold.
    """

    lower: float
    upper: float
    slope: float
    residual: float
    noise: float
    charge: float
    pull: Dual = field(repr=False)

    @property
    def gap(self) -> float:
        return self.upper - self.lower


def judge(objective: Objective, rows: Rows, answer: Answer, tol: float = 1e-7) -> Bracket:
    """Bound the optimum on both sides. A dual that misses an equality by more than rounding proves only -inf.

    A hundredth of the relative `tol` may be given away to save time.
    """
    if rows.offset is not None and objective.loss.in_units(1.0):
        rows = rows.less_offset
    ball = objective.ball_on(rows)
    gain = ball.gain(answer.moves, rows.shares, answer.slopes) if answer.moves else 0.0
    _check_feasible(objective, rows, answer)
    usable = _usable_part(ball, rows, answer.weights)
    if answer.ball_duals is not None:
        ball = ball.given(answer.weights, answer.ball_duals)

    above = _upper(objective, ball, rows, answer, usable)
    limits.check_misses(objective, rows, answer.coef, abs(above.value))
    below = _lower(objective, ball, rows, answer, abs(above.value), tol)
    lower, upper = below.value + gain, above.value
    if lower > -np.inf:
        lower -= (1 - usable) * abs(lower)
    if lower > upper + 1e-9 * abs(upper) + 100 * above.noise:
        raise CertificateError(f"The lower bound {lower} exceeds the upper {upper}: a loss or ball is defined wrongly.")
    return Bracket(
        lower=min(lower, upper),
        upper=upper,
        slope=above.slope,
        residual=below.residual,
        noise=above.noise,
        charge=above.charge,
        pull=below.pull,
    )


class _Upper(NamedTuple):
    value: float
    slope: float
    noise: float
    charge: float


class _Lower(NamedTuple):
    value: float
    residual: float
    pull: Dual


def _check_feasible(objective: Objective, rows: Rows, answer: Answer) -> None:
    for _, slopes, sign in answer.parts:
        outside = np.abs(in_slices(objective.loss.clip, slopes, sign * rows.y) - slopes)
        if outside.any() and not np.all(outside <= 1e-13 * np.abs(slopes) + 1e-300):
            raise CertificateError("A slope lies outside the domain of the loss's conjugate.")
    if not objective.fit_intercept and np.any(answer.intercept):
        raise CertificateError("The program has no intercept, but the answer has one.")


def _usable_part(ball: Ball, rows: Rows, weights: Floats) -> float:
    """A factor t for which `t * weights` lies below a distribution in the ball.

    Losses are not negative, so t times any bound that the weights prove is a true one. What is let through here as
    rounding thus gains nothing, even on a row whose share is far below it.
    """
    total, allowed = float(weights.sum()), 1e-12 + EPSILON * len(weights)
    if not (weights.min() >= 0 and abs(total - 1) <= allowed):
        raise CertificateError("The weights are not a probability distribution.")
    distribution = weights / total
    distance = ball.distance(distribution, rows.shares)
    if not distance <= ball.radius + allowed * (1 + ball.radius):
        raise CertificateError(f"The weights lie outside the ball: their distance is {distance}, not {ball.radius}.")
    inside = ball.pull_in(distribution, rows.shares)
    return min(float(((inside + 1e-300) / (weights + 1e-300)).min()), 1.0)


def _upper(objective: Objective, ball: Ball, rows: Rows, answer: Answer, usable: float) -> _Upper:
    """The objective at the point, its slope in the radius, and the `noise` and `charge` of its rounding."""
    scores = rows.scores(answer.coef, answer.intercept)
    losses = in_slices(objective.loss.value, scores, rows.y)
    worst = ball.reply_at(losses, rows.shares, scores, rows.y, answer.coef)
    # The answer's weights are a reply too, and beat that of a ball which finds its own only to a tolerance.
    reached = float(answer.weights @ losses)
    beaten = reached - (1 - usable) * abs(reached) - worst.value
    if beaten > INEXACT * abs(worst.value) + 1e-12 * abs(reached) + 1e-300:
        raise CertificateError(f"Weights in {ball} give {reached}, but its reply {worst.value}: it is defined wrongly.")
    upper = worst.value + max(beaten, 0) + objective.penalty.value(answer.coef)
    if not math.isfinite(upper):
        raise CertificateError("The coefficients break their limits, or the objective is not finite there.")

    # A score is a sum of rounded terms, so a loss is only known to within its change over a few of their last digits.
    size = abs(upper)
    lasting = charge = 0.0
    noise = rounding.quick_noise(objective.loss, rows, answer, scores, worst, losses)
    if not noise <= HARMLESS * size:
        noise, lasting = rounding.careful_noise(objective.loss, rows, answer, scores, worst, ball)
    if not noise <= 1e-8 * size:
        # Rounding grows with the coefficients, so huge ones must not buy a wide allowance.
        allowed = 1e-8 * size + 1e-10 * rows.typical_loss(objective.loss)
        if not noise <= 1e4 * allowed:
            raise CertificateError(
                "The scores are small differences of huge terms, so rounding hides the objective. "
                "Centre the columns and the targets, or drop columns that nearly repeat others."
            )
        charge, noise = max(lasting - allowed, 0), min(noise, allowed)
    return _Upper(upper + charge, worst.multiplier, noise + 16 * EPSILON * size, charge)


def _lower(objective: Objective, ball: Ball, rows: Rows, answer: Answer, size: float, tol: float) -> _Lower:
    """The dual objective, with the intercept as one more, free, coefficient."""
    loss = objective.loss
    duals = answer.duals
    count = len(rows.y)
    # An intercept absorbs the level of the targets, whose digits would otherwise cancel in the sum.
    level = rows.baseline(loss) if objective.fit_intercept and loss.in_units(1.0) else 0.0
    lower = 0.0
    for weights, slopes, sign in answer.parts:
        terms = in_slices(loss.conjugate, slopes, sign * rows.y - level)
        lower -= float(weights @ terms) + 2 * EPSILON * float(weights @ np.abs(terms))
    if rows.offset is not None:
        lower += float(np.vdot(duals, rows.offset)) - 2 * EPSILON * float(np.vdot(np.abs(duals), np.abs(rows.offset)))
    term = Pull(objective, ball, rows, answer, size, rest=lower).term(negligible=tol / 100 * size)
    lower -= term.value + 4 * EPSILON * abs(term.value)  # at a limit, the term can cancel that of a huge target
    residual = term.residual
    if objective.fit_intercept:
        total = np.abs(duals.sum(axis=0))
        miss = float((total / (np.sqrt((answer.terms**2).sum(axis=0)) + 1e-300)).max()) / math.sqrt(count)
        residual = max(residual, miss)
        intercept = np.abs(answer.intercept - level + term.origin @ answer.coef)
        lower -= float(np.vdot(total, intercept)) if miss <= rounding.of_a_sum(count) else np.inf
    return _Lower(-np.inf if math.isnan(lower) else lower, residual, term.pull)
