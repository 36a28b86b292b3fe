"""Risks by name, and the risk that a model was trained for. An objective that is not understood is never guessed at."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn import dummy, ensemble, linear_model, svm
from sklearn.base import is_regressor
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

from ...errors import InputError
from ...program.losses import Loss
from ...program.losses.base import IDENTITY
from . import boosters
from .risks import (
    AUC,
    AbsoluteError,
    BrierScore,
    CustomRisk,
    ErrorRate,
    HuberError,
    LogLoss,
    PinballError,
    ProperScore,
    Risk,
    SquaredError,
    TweedieDeviance,
)
from .risks.classes import POSITIVE
from .risks.targets import OwnLoss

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

# The objectives that have no setting, as scikit-learn, LightGBM and XGBoost call them.
_PLAIN_OBJECTIVES = {
    "squared": "squared squared_error friedman_mse squared_epsilon_insensitive regression regression_l2 l2 mse "
    "mean_squared_error l2_root root_mean_squared_error rmse reg:squarederror reg:linear reg:logistic binomial "
    "normal gaussian",
    "absolute": "absolute absolute_error epsilon_insensitive regression_l1 l1 mae mean_absolute_error "
    "reg:absoluteerror",
    "poisson": "poisson count:poisson",
    "gamma": "gamma reg:gamma",
}
_RISK_OF = {name: NAMED[risk] for risk, names in _PLAIN_OBJECTIVES.items() for name in names.split()}
_FAMILIES = {name.title(): _RISK_OF[name] for name in ("gaussian", "binomial", "poisson", "gamma")}  # of statsmodels


def as_risk(risk: Any) -> Risk:
    """Turn a name, a function of `(y, prediction)` or a `Risk` into a `Risk`."""
    if isinstance(risk, Risk):
        return risk
    if isinstance(risk, str) and risk in NAMED:
        return NAMED[risk]
    if callable(risk) and not isinstance(risk, type):
        return CustomRisk(risk)
    raise InputError(f"risk must be one of {list(NAMED)}, a Risk instance or a function, but is {risk!r}.")


def is_auto(setting: Any) -> bool:
    """Whether a setting is left to us."""
    return isinstance(setting, str) and setting == "auto"


def risk_for(model: Any, task: str, risk: Any) -> Risk:
    """As `as_risk`, but "auto" picks one for this "classifier" or "regressor", and any other must suit it."""
    if is_auto(risk):
        risk = _for_regressor(model) if task == "regressor" else _for_classifier(model)
    if isinstance(risk, str) and risk == "auc" and not has_method(model, "predict_proba"):
        risk = replace(AUC(), response="decision_function")
    risk = as_risk(risk)
    if risk.task not in (None, task):
        raise InputError(f"{risk} is a risk for a {risk.task}, not for a {task}.")
    if not offers(model, risk.method):
        raise InputError(f"{risk} needs an estimator with {risk.method}, which {model} lacks.")
    return risk


def offers(model: Any, method: str) -> bool:
    """Whether a scorer can get this from the model. A `predict` that declares nothing may give anything."""
    if has_method(model, method) or (method != "predict_proba" and has_method(model, "predict_proba")):
        return True
    declares_itself = hasattr(model, "classes_") or hasattr(model, "__sklearn_tags__")
    return hasattr(model, "predict") and not declares_itself


def final_step(estimator: Any) -> Any:
    """The estimator itself, or the last step of a pipeline."""
    return final_step(estimator[-1]) if isinstance(estimator, Pipeline) else estimator


def is_search(estimator: Any) -> bool:
    """Whether it tries settings of another estimator, as `GridSearchCV` does."""
    return hasattr(estimator, "refit") and hasattr(estimator, "estimator")


def has_method(model: Any, method: str) -> bool:
    """Whether a model has a method, or will have it once it is fitted."""
    last = innermost(model)
    if isinstance(last, ensemble.StackingClassifier | ensemble.StackingRegressor) and last.final_estimator is None:
        return hasattr(type(last), method)  # before a fit it denies the methods of its default final estimator
    return hasattr(model, method)


def innermost(model: Any) -> Any:
    """The estimator whose loss counts, inside pipelines, searches and frozen ones."""
    last = final_step(model)
    if isinstance(last, FrozenEstimator) or is_search(last):
        return innermost(getattr(last, "best_estimator_", last.estimator))
    return last


def _for_classifier(model: Any) -> Risk:
    """A model that weights its classes aims at another optimum, and would never win under the plain risk."""
    inner = innermost(model)
    objective = boosters.objective_of(inner)
    settings = objective.settings if objective else {}
    weights = getattr(inner, "class_weight", None)
    if isinstance(weights, str) or settings.get("is_unbalance"):
        weights = "balanced"
    elif weights is None and float(settings.get("scale_pos_weight", 1)) != 1:
        weights = {POSITIVE: float(settings["scale_pos_weight"])}
    native = objective is not None and boosters.is_native(inner) and objective.gives_probabilities
    return (ProperScore if native or has_method(model, "predict_proba") else ErrorRate)(class_weight=weights or None)


def _for_regressor(model: Any) -> Risk:
    """The model's own loss. One that names no loss at all is taken to predict the mean."""
    model = innermost(model)
    if objective := boosters.objective_of(model):
        return _for_booster(objective)
    for kind, own_risk in _BY_CLASS.items():
        if isinstance(model, kind):
            return own_risk(model)
    loss = _named_loss(model)
    if isinstance(loss, Loss) or (loss is not None and type(model).__module__.startswith("cvxmono")):
        return _for_loss(loss if isinstance(loss, Loss) else Loss.named(loss)())
    if loss is not None:
        return _for_named_loss(model, loss)
    # A committee or a wrapper has the loss of the models inside it.
    parts = [getattr(model, name, None) for name in ("estimator", "regressor", "estimator_")]
    parts = [part for part in parts if hasattr(part, "predict")][:1] or _members(model)
    risks = list(dict.fromkeys(map(_for_regressor, parts))) or [NAMED["squared"]]
    return risks[0] if len(risks) == 1 else _not_understood(risks)


def _named_loss(model: Any) -> Any:
    """Whatever a model of any library says that it minimises, or None."""
    if type(model).__module__.startswith("statsmodels") and hasattr(model, "q"):
        return f"the quantile {model.q}"
    named = (getattr(model, name, None) for name in ("loss", "criterion", "objective", "family"))
    return next((loss for loss in named if loss is not None), None)


def _members(model: Any) -> list[Any]:
    named = model.estimators if isinstance(model, ensemble.VotingRegressor) else []
    return [member for _, member in named if member != "drop" and is_regressor(member)]


_BY_CLASS: dict[type, Callable[[Any], Risk]] = {
    linear_model.PoissonRegressor: lambda model: NAMED["poisson"],
    linear_model.GammaRegressor: lambda model: NAMED["gamma"],
    linear_model.TweedieRegressor: lambda model: _tweedie(model.power),
    linear_model.QuantileRegressor: lambda model: PinballError(level=model.quantile),
    # These are chosen for wild targets, which would decide a comparison of squared errors.
    linear_model.HuberRegressor: lambda model: NAMED["absolute"],
    linear_model.RANSACRegressor: lambda model: NAMED["absolute"],
    linear_model.TheilSenRegressor: lambda model: NAMED["absolute"],
    svm.SVR: lambda model: NAMED["absolute"],
    svm.NuSVR: lambda model: NAMED["absolute"],
    ensemble.AdaBoostRegressor: lambda model: _for_regressor(model.estimator),  # its `loss` only weights the rows
    ensemble.StackingRegressor: lambda model: _for_regressor(model.final_estimator),
    dummy.DummyRegressor: lambda model: (
        PinballError(level=model.quantile)
        if model.strategy == "quantile"
        else NAMED["absolute" if model.strategy == "median" else "squared"]
    ),
}


def _for_loss(loss: Any) -> Risk:
    """For one of this package's losses."""
    if hasattr(loss, "power"):
        return _tweedie(loss.power)
    if loss.name == "quantile":
        return PinballError(level=loss.level)
    if loss.name == "huber":
        return HuberError(threshold=loss.threshold)
    return _RISK_OF.get(loss.name) or (OwnLoss(loss) if loss.link is IDENTITY else _not_understood(loss))


def _for_named_loss(model: Any, loss: Any) -> Risk:
    """For a name as scikit-learn gives it, or the family of a generalised linear model."""
    if not isinstance(loss, str):
        return _FAMILIES.get(type(loss).__name__) or _not_understood(loss)
    if loss == "quantile" and (hasattr(model, "quantile") or hasattr(model, "alpha")):
        return PinballError(level=model.quantile if hasattr(model, "quantile") else model.alpha)
    if loss == "huber":
        # Gradient boosting moves its threshold as it goes, and beyond any threshold the loss is the absolute one.
        return HuberError(threshold=model.epsilon) if hasattr(model, "epsilon") else NAMED["absolute"]
    return _RISK_OF.get(loss) or _not_understood(loss)


def _for_booster(objective: boosters.Objective) -> Risk:
    name, settings = objective
    if name == "quantile":
        return PinballError(level=float(settings.get("alpha", 0.9)))
    if name == "reg:quantileerror":
        levels = str(np.ravel(settings.get("quantile_alpha", 0.5)).tolist()).strip("[]()', ").split(",")
        return PinballError(level=float(levels[0])) if len(levels) == 1 else _not_understood("several quantiles")
    if name in ("tweedie", "reg:tweedie"):
        return _tweedie(float(settings.get("tweedie_variance_power", 1.5)))
    if name == "huber":
        return HuberError(threshold=float(settings.get("alpha", 0.9)))
    return (isinstance(name, str) and _RISK_OF.get(name)) or _not_understood(name)


def _tweedie(power: float) -> Risk:
    if power == 0:
        return NAMED["squared"]
    return TweedieDeviance(power) if power >= 1 else _not_understood(f"a deviance of power {power}")


def _not_understood(objective: Any) -> Risk:
    raise InputError(
        f"No guarded risk is known for the model's objective, {objective!r}. Say which to guard: "
        'risk="squared", "absolute", another name, or a function of (y, prediction) with values in [0, 1].'
    )
