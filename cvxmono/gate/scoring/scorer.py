"""A frozen model as a gate holds it. It takes its own columns, answers for every class, and its outputs are checked."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from ...data.tables import containers, frames
from ...data.tables.arrays import Floats, as_floats
from ...data.tables.targets import class_codes
from ...errors import InputError
from ...storage import Stored
from . import boosters, outputs
from .copies import frozen_copy
from .objectives import final_step, offers

_TINY = np.finfo(float).tiny
_UNSEEN = float(np.log(_TINY))  # the score of a class that a model has not seen


@dataclass(frozen=True, eq=False)
class Scorer(Stored, record="model", version=3):
    """One fitted model, and what its outputs mean.

    Attributes:
        classes_: The sorted labels of the whole stream, or None for a regression.
        labels: The label of each of the model's own outputs, which may be fewer.
        form: The column types of its training rows, if they were a table.
        names: The names of the columns, if it is one of our linear models and was trained on their bare numbers.
        bare: Whether it is one of those.
        coded: Whether it was trained on the places of the labels in `labels`, as XGBoost demands.
    """

    estimator: Any
    classes_: NDArray[Any] | None
    labels: NDArray[Any] | None = None
    form: frames.TableForm | None = None
    names: Any = None
    bare: bool = False
    coded: bool = False

    @classmethod
    def of_guest(
        cls, model: Any, classes: NDArray[Any] | None, labels: NDArray[Any] | None, methods: list[str]
    ) -> Self:
        """A copy of someone's fitted model, which must have the `methods` that the guarded risks score."""
        if lacking := [method for method in methods if isinstance(model, type) or not offers(model, method)]:
            raise InputError(f"The guarded risk needs a fitted model with {lacking[0]}, which {model!r} lacks.")
        if classes is not None and labels is not None:
            codes = class_codes(labels, classes)
            if codes.min() < 0:
                raise InputError(
                    f"This model predicts the labels {labels.tolist()}, but the classes are {classes.tolist()}."
                )
            labels = classes[codes]
        return cls(frozen_copy(model), classes, labels)

    def among(self, classes: NDArray[Any] | None) -> Self:
        """The scorer for a stream that has these classes now."""
        return self if classes is self.classes_ else replace(self, classes_=classes)

    def copy_of_model(self) -> Any:
        """The model for a user to take out. One of ours checks the names of its columns, and knows every class."""
        certificate = getattr(final_step(self.estimator), "certificate_", None)  # it is large, and cannot be changed
        model = copy.deepcopy(self.estimator, {id(certificate): certificate})
        if self.names is not None:
            model.feature_names_in_ = self.names.copy()
        if self.bare and not self._knows_every_class:
            model.coef_, model.intercept_ = self.linear
            model.classes_ = self.classes_
        return model

    @cached_property
    def columns(self) -> tuple[str, ...] | None:
        """The names of the columns that the model takes, if it knows them."""
        if self.names is not None:
            return tuple(self.names)
        return boosters.columns_of(self.estimator)

    def takes_more_than(self, columns: Sequence[str] | None) -> bool:
        """Whether the model was fitted on a column that is not among these."""
        if columns is None or self.columns is None:
            return False
        return not set(self.columns) <= {*columns, *(name.replace(" ", "_") for name in columns)}

    @property
    def linear(self) -> tuple[Floats, Any]:
        """Copies of `coef_` and `intercept_`, with a row for each of `classes_` if the model has not seen them all."""
        coef, intercept = self.estimator.coef_, getattr(self.estimator, "intercept_", 0.0)
        if self._knows_every_class:
            return coef.copy(), copy.copy(intercept)
        table = np.vstack([coef.T, np.broadcast_to(intercept, len(coef))])
        if len(coef) == 1:
            table = np.column_stack([np.zeros(len(table)), table])
        is_intercept = np.arange(len(table)) == len(table) - 1
        wide = self._widened(table, _UNSEEN * is_intercept[:, None])
        return wide[:-1].T, wide[-1]

    def predict(self, X: Any) -> NDArray[Any]:
        """Labels or targets."""
        if self.bare:  # one of ours needs no check
            return self._ask("predict", X)
        if self.labels is None:
            return outputs.as_numbers(self._ask("predict", X))
        if not hasattr(self.estimator, "predict") or self._gives_margins:
            scores = self.decision_function(X)
            assert self.classes_ is not None
            return self.classes_[(scores > 0).astype(np.intp) if scores.ndim == 1 else scores.argmax(axis=1)]
        if self.coded:
            return self.labels[outputs.as_labels(self._ask("predict", X), np.arange(len(self.labels)))]
        return outputs.as_labels(self._ask("predict", X), self.labels)

    def predict_proba(self, X: Any) -> Floats:
        """A probability for each of `classes_`, which is 0 for a class that the model has not seen."""
        assert self.labels is not None
        output = self._ask("predict_proba" if hasattr(self.estimator, "predict_proba") else "predict", X)
        return self._widened(output if self.bare else outputs.as_probabilities(output, len(self.labels)), 0.0)

    def decision_function(self, X: Any) -> Floats:
        """A score for each class, or one for each row if there are two. Unseen classes score far below the others."""
        assert self.labels is not None
        if hasattr(self.estimator, "predict_proba") and not hasattr(self.estimator, "decision_function"):
            scores = np.log(np.maximum(self.predict_proba(X), _TINY))
        else:
            method = "decision_function" if hasattr(self.estimator, "decision_function") else "predict"
            scores = outputs.as_scores(self._ask(method, X), len(self.labels))
            if self._knows_every_class and scores.ndim == 1:
                return scores
            if scores.ndim == 1:
                scores = np.column_stack([np.zeros(len(scores)), scores])
            scores = self._widened(scores, scores.min(axis=1, keepdims=True) + _UNSEEN)
        return scores[:, 1] - scores[:, 0] if scores.shape[1] == 2 else scores

    @cached_property
    def _knows_every_class(self) -> bool:
        return self.labels is None or bool(np.array_equal(self.labels, np.asarray(self.classes_)))

    @cached_property
    def _gives_margins(self) -> bool:
        objective = boosters.objective_of(self.estimator) if boosters.is_native(self.estimator) else None
        return objective is not None and objective.name == "binary:logitraw"

    def _ask(self, method: str, X: Any) -> Any:
        if frames.is_frame(X):
            X = self._own_columns(X)
            if self.bare:
                X = as_floats(X, "X", table=True)
        X = containers.conform(X, self.form)
        try:
            output = boosters.predict(self.estimator, X) if method == "predict" else getattr(self.estimator, method)(X)
        except ValueError as error:
            if "unknown categor" in str(error):
                error.add_note("Later rows bring new categories: use cvxmono.TableEncoder, or set handle_unknown.")
            raise
        return output if self.bare or self.labels is None else outputs.in_order_of(output, self.labels)

    def _own_columns(self, X: Any) -> Any:
        present = frames.column_names(X) or ()
        if self.columns is None or self.columns == present:
            return X
        spelt = {name.replace(" ", "_"): name for name in present} | {name: name for name in present}  # by LightGBM
        if missing := [name for name in self.columns if name not in spelt]:
            raise InputError(f"X lacks the feature(s) {missing[:5]}, on which the model was fitted.")
        return frames.by_name(X, [spelt[name] for name in self.columns])

    def _widened(self, columns: Floats, filler: Any) -> Floats:
        if self._knows_every_class:
            return columns
        assert self.classes_ is not None and self.labels is not None
        wide = np.zeros((len(columns), len(self.classes_))) + filler
        wide[:, class_codes(self.labels, self.classes_)] = columns
        return wide


def check_fitted(model: Any) -> None:
    """Refuse a scikit-learn estimator that has not been fitted."""
    if isinstance(model, BaseEstimator) and hasattr(model, "fit"):
        check_is_fitted(model, msg="This %(name)s is not fitted. An incumbent or a challenger must be.")


def labels_of(model: Any, usual: NDArray[Any] | None) -> NDArray[Any] | None:
    """The labels of a fitted model's outputs: its own, or else the `usual` ones, or else a native booster's."""
    if (own := getattr(model, "classes_", None)) is not None:
        return np.asarray(own)
    objective = boosters.objective_of(model) if boosters.is_native(model) else None
    numbered = None if objective is None else objective.classes
    if usual is None or (numbered is not None and len(numbered) != len(usual)):
        return numbered
    return usual
