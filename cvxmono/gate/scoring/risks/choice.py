"""Risks by name, and the risk that suits an estimator."""

from dataclasses import replace
from typing import Any

from sklearn.linear_model import GammaRegressor, PoissonRegressor, QuantileRegressor, TweedieRegressor

from ....errors import InputError
from ....program.losses import Loss
from ..scorer import innermost
from .base import CustomRisk, Risk
from .classes import AUC, BrierScore, ErrorRate, LogLoss, ProperScore
from .targets import AbsoluteError, PinballError, SquaredError, TweedieDeviance

NAMED: dict[str, Risk] = {
    "proper": ProperScore(),
    "log_loss": LogLoss(),
    "brier": BrierScore(),
    "error": ErrorRate(),
    "auc": AUC(),
    "squared": SquaredError(),
    "absolute": AbsoluteError(),
    "pinball": PinballError(),
    "poisson": TweedieDeviance(1.0),
    "gamma": TweedieDeviance(2.0),
}


def as_risk(risk: Any) -> Risk:
    """Turn a name, a function of `(y, prediction)` or a `Risk` into a `Risk`."""
    if isinstance(risk, Risk):
        return risk
    if isinstance(risk, str) and risk in NAMED:
        return NAMED[risk]
    if callable(risk) and not isinstance(risk, type):
        return CustomRisk(risk)
    raise InputError(f"risk must be one of {list(NAMED)}, a Risk instance or a function, but is {risk!r}.")


def risk_for(estimator: Any, task: str, risk: Any) -> Risk:
    """As `as_risk`, but "auto" picks one for this "classifier" or "regressor", and any other must suit it."""
    if isinstance(risk, str) and risk == "auto":
        risk = _for_regressor(innermost(estimator)) if task == "regressor" else _for_classifier(estimator)
    if isinstance(risk, str) and risk == "auc" and not hasattr(estimator, "predict_proba"):
        risk = replace(AUC(), response="decision_function")
    risk = as_risk(risk)
    if risk.task not in (None, task):
        raise InputError(f"{risk} is a risk for a {risk.task}, not for a {task}.")
    if not hasattr(estimator, risk.method):
        raise InputError(f"{risk} needs an estimator with {risk.method}, which {estimator} lacks.")
    return risk


def _for_classifier(estimator: Any) -> Risk:
    """An estimator that weights its classes aims at another optimum, and would never win under the plain risk."""
    inner = innermost(estimator)
    weights = getattr(inner, "class_weight", None)
    if isinstance(weights, str) or getattr(inner, "is_unbalance", False):
        weights = "balanced"
    elif weights is None and getattr(inner, "scale_pos_weight", None) not in (None, 1):
        weights = {1: inner.scale_pos_weight}
    return (ProperScore if hasattr(estimator, "predict_proba") else ErrorRate)(class_weight=weights or None)


def _for_regressor(estimator: Any) -> Risk:
    """The estimator's own loss, under any of the names that scikit-learn and this package give it."""
    if isinstance(estimator, PoissonRegressor | GammaRegressor):
        return NAMED["poisson" if isinstance(estimator, PoissonRegressor) else "gamma"]
    if isinstance(estimator, QuantileRegressor):
        return PinballError(level=estimator.quantile)
    loss = getattr(estimator, "loss", None) or getattr(estimator, "criterion", None)
    loss = Loss.registry[loss]() if loss == "tweedie" else loss
    power = estimator.power if isinstance(estimator, TweedieRegressor) else getattr(loss, "power", 0)
    if power >= 1:
        return TweedieDeviance(power)
    if (name := getattr(loss, "name", loss)) == "quantile":
        levels = getattr(loss, "level", None), getattr(estimator, "quantile", None), getattr(estimator, "alpha", None)
        return PinballError(level=next(filter(None, levels), 0.5))
    known = {"absolute": "absolute", "absolute_error": "absolute", "poisson": "poisson", "gamma": "gamma"}
    return NAMED[known.get(name, "squared") if isinstance(name, str) else "squared"]
