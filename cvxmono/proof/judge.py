"""The one judge of any answer: weak duality, worked out from the caller's own data with no solver.

For q in the ball, slopes g in the domain of the conjugate and a = q g with sum(a) = 0 when there is an intercept,

    -sum_i q_i conj_i(g_i) - penalty_conj(-X'a)  <=  optimum  <=  objective(coef, intercept).
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..data.arrays import Floats, scale_rows
from ..errors import CertificateError
from ..program.objective import Objective, Rows

EPSILON = float(np.finfo(float).eps)


@dataclass(frozen=True, eq=False)
class Answer:
    """A point and the dual variables that are meant to prove it optimal."""

    coef: Floats
    intercept: Any
    weights: Floats
    slopes: Floats


@dataclass(frozen=True)
class Bracket:
    """What an answer proves.

    Attributes:
        slope: The worst case's derivative in the radius, at the point.
        residual: The largest miss of a dual equality, relative to the size of its terms.
        noise: How far rounding may be taken to have moved either bound.
    """

    lower: float
    upper: float
    slope: float
    residual: float
    noise: float

    @property
    def gap(self) -> float:
        return self.upper - self.lower


def judge(objective: Objective, rows: Rows, answer: Answer) -> Bracket:
    """Bound the optimum on both sides. A dual that misses an equality by more than rounding proves only -inf."""
    loss, coef, weights = objective.loss, answer.coef, answer.weights
    _check_feasible(objective, rows, answer)
    scores = rows.table.times(coef) + answer.intercept
    losses = loss.value(scores, rows.y)
    worst = objective.ball.reply(losses, rows.shares)
    upper = worst.value + objective.penalty.value(coef)
    if not math.isfinite(upper):
        raise CertificateError("The coefficients break their limits, or the objective is not finite there.")

    duals = scale_rows(answer.slopes, weights)
    penalty_term, residual = _penalty_term(objective, rows, answer, duals)
    lower = -float(weights @ loss.conjugate(answer.slopes, rows.y)) - penalty_term

    # A score is a sum of rounded terms, so a loss is only known to within its change over a few of their last digits.
    size = (rows.norms @ np.abs(coef) / math.sqrt(len(losses)) + np.abs(answer.intercept)).max()
    blurred = scores.copy()
    blurred.T[slice(None) if scores.ndim == 1 else 0] += 4 * EPSILON * size
    noise = float(worst.weights @ np.abs(loss.value(blurred, rows.y) - losses)) + 16 * EPSILON * upper
    noise += 2 * EPSILON * size * math.sqrt(len(losses) * np.vdot(duals, duals))
    if noise > 1e-8 * upper:
        # Rounding grows with the coefficients, so huge ones must not buy a wide allowance.
        allowed = 1e-8 * upper + 1e-10 * rows.typical_loss(loss)
        if noise > 1e4 * allowed:
            raise CertificateError(
                "The scores are small differences of huge terms, so rounding hides the objective. "
                "Centre the columns and the targets, or drop columns that nearly repeat others."
            )
        noise = min(noise, allowed)
    if lower > upper + 1e-9 * upper + 100 * noise:
        raise CertificateError(f"The lower bound {lower} exceeds the upper {upper}: a loss or ball is defined wrongly.")
    return Bracket(min(lower, upper), upper, worst.multiplier, residual, noise)


def _check_feasible(objective: Objective, rows: Rows, answer: Answer) -> None:
    weights, ball = answer.weights, objective.ball
    if not (weights.min() >= 0 and abs(weights.sum() - 1) <= 1e-12):
        raise CertificateError("The weights are not a probability distribution.")
    if not (distance := ball.distance(weights, rows.shares)) <= ball.radius + 1e-12 * min(ball.radius + 0.01, 1):
        raise CertificateError(f"The weights lie outside the ball: their distance is {distance}, not {ball.radius}.")
    if not np.abs(objective.loss.clip(answer.slopes, rows.y) - answer.slopes).max() <= 1e-14:
        raise CertificateError("A slope lies outside the domain of the loss's conjugate.")
    if not objective.fit_intercept and np.any(answer.intercept):
        raise CertificateError("The program has no intercept, but the answer has one.")


def _penalty_term(objective: Objective, rows: Rows, answer: Answer, duals: Floats) -> tuple[float, float]:
    """The conjugate of the penalty at -X'a, with the intercept as one more, free, coefficient.

    Floats cannot meet an equality exactly. A miss no larger than the rounding of its own sum would vanish if that
    column of X moved by as little, so it is let through, and charged at the returned point. The intercept absorbs any
    offset, so columns are centred first: a column's distance from zero must not widen what is let through.
    """
    penalty, count = objective.penalty, len(duals)
    centre, spreads = rows.centring(objective.fit_intercept)
    size = np.sqrt((duals * duals).sum(axis=0)) + 1e-300
    rounding = EPSILON * (16 + math.sqrt(count))
    force = -rows.table.centred_product(centre, spreads, duals)
    term, residual = penalty.conjugate(force), 0.0

    # The last digit of each entry of X is rounding too, but those do not add up over the rows.
    allowed = np.multiply.outer(rounding * math.sqrt(count) * spreads + 2 * EPSILON * np.abs(centre), size) + 1e-300
    missed = np.minimum(np.maximum(force, -allowed), allowed)
    if (charge := float(np.vdot(np.abs(missed), np.abs(answer.coef)))) < term:
        excused = penalty.conjugate(force - missed) + charge
        if excused < term * (1 - 1e-12):
            term, residual = excused, rounding * float(np.abs(missed / allowed).max())

    if objective.fit_intercept:
        total = np.abs(duals.sum(axis=0))
        miss = float((total / size).max()) / math.sqrt(count)
        residual = max(residual, miss)
        term += float(np.vdot(total, np.abs(answer.intercept + centre @ answer.coef))) if miss <= rounding else np.inf
    return term, residual
