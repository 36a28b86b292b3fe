"""LightGBM and XGBoost, natively or behind their scikit-learn classes. Neither is imported."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

# LightGBM's other names for the objectives and settings that matter here.
_ALIASES = {
    "objective": ("objective", "objective_type", "app", "application", "loss"),
    "num_class": ("num_class", "num_classes"),
}
_BINARY = {"binary", "cross_entropy", "xentropy", "binary:logistic", "binary:hinge", "binary:logitraw"}
_MULTICLASS = {"multiclass", "softmax", "multiclassova", "ova", "ovr", "multi:softprob", "multi:softmax"}
_NOT_PROBABILITIES = {"binary:hinge", "binary:logitraw", "multi:softmax"}


class Objective(NamedTuple):
    """A booster's training loss, by its library's name, or the user's own function, and the booster's settings."""

    name: Any
    settings: dict[str, Any]

    @property
    def classes(self) -> Any:
        """The labels that a native booster was trained on, or None for a regression."""
        if self.name in _BINARY:
            return np.arange(2)
        return np.arange(int(self.settings["num_class"])) if self.name in _MULTICLASS else None

    @property
    def gives_probabilities(self) -> bool:
        """Whether a native booster's `predict` does."""
        return self.name in (_BINARY | _MULTICLASS) - _NOT_PROBABILITIES


def library_of(model: Any) -> str | None:
    """ "lightgbm" or "xgboost", if the model's class or a base of it comes from there."""
    packages = (kind.__module__.partition(".")[0] for kind in type(model).__mro__)
    return next((package for package in packages if package in ("lightgbm", "xgboost")), None)


@contextmanager
def errors_as_refusals() -> Iterator[None]:
    """Other libraries refuse rows with a `ValueError`, but LightGBM's own error is none."""
    try:
        yield
    except Exception as error:
        if library_of(error) == "lightgbm" and not isinstance(error, ValueError | Warning):
            raise ValueError(str(error)) from error
        raise


def is_native(model: Any) -> bool:
    """Whether it is a `Booster`, whose `predict` is all that it has."""
    return not hasattr(model, "get_params") and library_of(model) is not None


def objective_of(model: Any) -> Objective | None:
    """What a booster minimises; None for any other model."""
    library = library_of(model)
    if library is None:
        return None
    # A model that was loaded from a file has its settings in the booster alone.
    if (
        library == "xgboost"
        and not is_native(model)
        and not callable(model.objective)
        and model.__sklearn_is_fitted__()
    ):
        model = model.get_booster()
    if library == "xgboost" and is_native(model):
        learner = json.loads(model.save_config())["learner"]
        groups = [each for each in learner["objective"].values() if isinstance(each, dict)]
        settings = {name: value for group in [learner["learner_model_param"], *groups] for name, value in group.items()}
        return Objective(learner["objective"]["name"], settings)
    given = model.params if is_native(model) else model.get_params()
    settings = {name: value for name, value in given.items() if value is not None}
    for name, aliases in _ALIASES.items():
        settings[name] = next((settings[alias] for alias in aliases if alias in settings), None)
    return Objective(settings["objective"] or "regression", settings)


def columns_of(model: Any) -> tuple[str, ...] | None:
    """The names of the columns that any model was fitted on, if it knows them."""
    names = getattr(model, "feature_names_in_", None)
    if is_native(model):
        names = model.feature_name() if library_of(model) == "lightgbm" else model.feature_names
    if names is None or list(names) == [f"Column_{place}" for place in range(len(names))]:  # LightGBM makes these up
        return None
    return tuple(map(str, names))


def predict(model: Any, X: Any) -> Any:
    """Any model's `predict`. That of a native XGBoost booster would take only its own container."""
    if not is_native(model):
        return model.predict(X)
    with errors_as_refusals():
        return model.inplace_predict(X) if library_of(model) == "xgboost" else model.predict(X)
