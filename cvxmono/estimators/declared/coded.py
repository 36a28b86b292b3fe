"""The second paper's rules on linear models with no declared bounds: each fit is rounded to short numbers.

The rules' proofs need only the prior of `papers.code`, which is fixed. So the rounding may use the rows as it likes.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone

from ...data.tables.arrays import Floats
from ...errors import InputError
from ...gate.rules.driver import Geometric
from ...gate.scoring.objectives import risk_for
from ...gate.scoring.risks import Risk
from ...papers.code import code_length
from ...program.objective import Objective, Rows
from ...proof.audit import answer_of
from ...proof.judge import judge
from ...storage import Stored
from ..plan import Plan

# A rounding may give up this share of the fit's objective, and of its gain over a constant. So even the first model,
# for which no digit could pay, stays close to its fit.
GIVEN_UP = 0.1
# A constant model has about this guarded loss, under an automatic floor or cap.
CONSTANT_LOSS = 0.15
LEVELS = 120  # Half a binary digit each, which reaches past the 53 of a float.
POWERS_OF_TWO = 2098  # that a float can hold


def coded_plan(rule: Any, base: Any, risk: Any, start: int, schedule: Geometric, classes: NDArray[Any] | None) -> Plan:
    """The plan of a run under a rule that has a `price` for divergence."""
    if risk == "auto" and classes is not None:
        risk = "log_loss" if hasattr(base, "predict_proba") else "error"
    guarded = risk_for(base, "regressor" if classes is None else "classifier", risk)
    # Which of many classes a model has seen comes from the rows too, and so does a cap, which two models share.
    nats = math.log(2) * len(classes) if classes is not None and len(classes) > 2 else 0.0
    if getattr(guarded, "cap", 0) is None:
        guarded, nats = PowerOfTwoCap(guarded), nats + math.log(POWERS_OF_TWO) / 2
    elif not guarded.complete:
        raise InputError(f"This rule needs a risk that is fixed before the rows, so fill in the settings of {guarded}.")
    return Plan(
        rule, schedule, guarded, start, partial(_train, base, rule.price), divergence=partial(_divergence, nats)
    )


@dataclass(frozen=True)
class PowerOfTwoCap(Stored, Risk, record="power_of_two_cap"):
    """A risk whose cap is still to be set. The rows that set it are evidence too, so it takes one of few values."""

    risk: Any
    total = True

    def settled(self, y: Any, classes: Any = None) -> Any:
        found = self.risk.settled(y, classes)
        return found and replace(found, cap=2.0 ** round(math.log2(found.cap)))

    def check_targets(self, y: Any) -> None:
        self.risk.check_targets(y)

    def losses(self, model: Any, X: Any, y: Any) -> Floats:
        return self.risk.losses(model, X, y)


def _divergence(nats: float, model: Any) -> float:
    """With one bit to tell a linear model from the constant that stands in when the first fit fails."""
    if hasattr(model, "coef_"):
        numbers = np.append(model.coef_, model.intercept_)
    else:
        numbers = model.class_prior_ if hasattr(model, "classes_") else model.constant_
    return nats + math.log(2) + code_length(numbers)


def _train(base: Any, price: float, X: Any, y: NDArray[Any], ball: None) -> Any:
    """Fit, and round. The certificate keeps its lower bound; its upper one becomes the rounded model's objective."""
    model = clone(base).fit(X, y)
    fit = model.certificate_
    rows = Rows.checked(X, y, None, fit.objective.loss, copy=False)
    coef, intercept = _shortest(fit.objective, rows, fit.coef, fit.intercept, price / len(y))
    proved = judge(fit.objective, rows, replace(answer_of(fit, rows), coef=coef, intercept=intercept))
    bounds = {name: getattr(proved, name) for name in ("lower", "upper", "slope", "residual")}
    model.certificate_ = replace(fit, coef=coef, intercept=intercept, **bounds)
    model.coef_ = coef.T.reshape(model.coef_.shape).copy()
    model.intercept_ = np.array(intercept, ndmin=1) if np.ndim(model.intercept_) else intercept
    return model


def _shortest(objective: Objective, rows: Rows, coef: Floats, intercept: Any, price: float) -> tuple[Floats, Any]:
    """The rounding with the least `objective + price * code length`, both on the scale of a guarded loss."""
    ball = objective.ball_on(rows)

    def worst(coef: Floats, intercept: Any) -> float:
        scores = rows.table.times(coef) + intercept
        with np.errstate(over="ignore"):
            losses = objective.loss.value(scores, rows.y)
        return ball.reply_at(losses, rows.shares, scores, rows.y, coef).value if np.isfinite(losses).all() else np.inf

    centre, spreads = rows.centring(objective.fit_intercept)
    value = worst(coef, intercept) + objective.penalty.value(coef)
    constant = min(worst(0 * coef, score) for score in (0 * intercept, intercept + centre @ coef))
    allowed = max(GIVEN_UP * min(constant - value, value), value / len(rows.y))
    price *= abs(constant) / CONSTANT_LOSS

    best, least = (coef, intercept), price * code_length(np.append(coef, intercept))
    for rounded in _roundings(coef, intercept, centre, spreads):
        if (cost := price * code_length(np.append(*rounded))) > 1.5 * least:
            break  # Finer ones only get longer, but for chance.
        excess = worst(*rounded) + objective.penalty.value(rounded[0]) - value
        if excess <= allowed and excess + cost < least:
            best, least = rounded, excess + cost
    return best


def _roundings(coef: Floats, intercept: Any, centre: Floats, spreads: Floats) -> Iterator[tuple[Floats, Any]]:
    """From coarse to fine. Each coefficient's step moves the scores about as much, whatever its column's scale."""
    spreads = spreads.reshape(-1, *[1] * (coef.ndim - 1))
    largest = max(np.abs(coef * spreads).max(), np.abs(intercept + centre @ coef).max())
    for level in range(LEVELS if largest else 0):
        step = 4 * largest * 2 ** (-level / 2)
        rounded = np.where(spreads > 0, _to_multiple(coef, step / np.where(spreads > 0, spreads, 1)), 0.0)
        # The intercept takes up what rounding does to the mean score, which is large when a column lies far from 0.
        moved = _to_multiple(intercept + centre @ (coef - rounded), step / 2)
        yield rounded, moved if np.ndim(moved) else float(moved)


def _to_multiple(values: Any, step: Any) -> Any:
    """The nearest multiples of the power of two that is nearest to `step`."""
    power = np.exp2(np.round(np.log2(step)))
    return np.round(values / power) * power + 0.0
