"""Fits a copy of the wrapped estimator, and hands it the weights and the groups if it takes them."""

import warnings
from copy import copy
from typing import Any

from sklearn import config_context, get_config
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.validation import has_fit_parameter

from ...errors import CvxmonoWarning, InputError
from .. import intake
from ..robust.base import RobustModel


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
    elif get_config()["enable_metadata_routing"] and (asked := get_routing_for_object(model).consumes("fit", given)):
        model.fit(X, y, **{name: given[name] for name in asked})
    else:
        with config_context(enable_metadata_routing=False):
            model.fit(X, y, **{key: values for name, values in given.items() if (key := _route(model, name))})
    return model


def warn_if_unweighted(base: Any) -> None:
    """Say so if the weights reach the guarded risk alone."""
    if _route(base, "sample_weight") is None and not get_config()["enable_metadata_routing"]:
        message = f"{type(base).__name__} takes no sample_weight, so challengers are only judged with the weights."
        warnings.warn(message, CvxmonoWarning, stacklevel=5)


def _route(model: Any, name: str) -> str | None:
    """The keyword under which `fit` takes this, or None."""
    if isinstance(model, Pipeline):
        step, last = model.steps[-1]
        return (inner := _route(last, name)) and f"{step}__{inner}"
    if hasattr(model, "refit") and hasattr(model, "estimator"):  # a parameter search, whose splitter takes the groups
        return name if name == "groups" else _route(model.estimator, name)
    return name if has_fit_parameter(model, name) else None
