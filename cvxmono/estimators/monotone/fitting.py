"""Fits a copy of the wrapped estimator, and hands it the weights and the groups as scikit-learn would."""

import warnings
from copy import copy
from typing import Any

from sklearn import config_context, get_config
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import StackingClassifier, StackingRegressor, VotingClassifier, VotingRegressor
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.validation import has_fit_parameter

from ...errors import CvxmonoWarning, InputError
from ...gate.scoring.objectives import final_step, is_search
from .. import intake
from ..robust.base import RobustModel

_COMMITTEES = VotingClassifier | VotingRegressor | StackingClassifier | StackingRegressor


def fit_copy(base: Any, X: Any, y: Any, ball: Any, earlier: Any = None, **given: Any) -> Any:
    """A fitted copy of `base`. It may start from an `earlier` model, and `given` may hold weights and groups."""
    if ball is not None:
        raise InputError(f"The rule needs challengers that are trained over {ball}, which takes declared bounds.")
    # Cloning takes a tenth of a small fit, and one of ours that was never fitted needs none.
    ours = isinstance(base, RobustModel)
    model = copy(base) if ours and not hasattr(base, "coef_") else intake.unfitted(base, earlier)
    if ours and earlier is not None:
        model._start = earlier
    if not given:
        model.fit(X, y)
    elif _routing_is_on() and (asked := get_routing_for_object(model).consumes("fit", given)):
        model.fit(X, y, **{name: given[name] for name in asked})
    else:
        routed = {key: values for name, values in given.items() if (key := _route(model, name))}
        with config_context(enable_metadata_routing=False):
            model.fit(X, y, **routed)
    return model


def warn_if_unweighted(base: Any) -> None:
    """Say so if the weights reach the guarded risk alone."""
    if _route(base, "sample_weight") is None and not _routing_is_on():
        message = f"{type(base).__name__} takes no sample_weight, so challengers are only judged with the weights."
        warnings.warn(message, CvxmonoWarning, stacklevel=5)


def _routing_is_on() -> bool:
    return bool(get_config()["enable_metadata_routing"])


def _route(model: Any, name: str) -> str | None:
    """The keyword under which `fit` takes this, or None."""
    if isinstance(model, Pipeline):
        if any(hasattr(step, "fit_resample") for _, step in model.steps):
            return None  # after a sampler, the rows are no longer those that the values belong to
        step, last = model.steps[-1]
        inner = _route(last, name)
        return None if inner is None else f"{step}__{inner}"
    if is_search(model):  # whose splitter takes the groups
        return name if name == "groups" else _route(model.estimator, name)
    if isinstance(model, TransformedTargetRegressor):
        return None if model.regressor is None else _route(model.regressor, name)
    if isinstance(model, _COMMITTEES):
        members = [member for _, member in model.estimators if member != "drop"]
        return name if name == "sample_weight" and all(_route(each, name) == name for each in members) else None
    return name if has_fit_parameter(model, name) and not _declines(final_step(model), name) else None


def _declines(estimator: Any, name: str) -> bool:
    """Whether the user has called `set_fit_request(name=False)`."""
    requests = getattr(get_routing_for_object(estimator), "fit", None) if _routing_is_on() else None
    return requests is not None and requests.requests.get(name) is False
