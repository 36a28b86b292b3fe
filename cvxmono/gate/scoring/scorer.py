"""A fitted estimator as the driver holds it: it answers for every class and takes any chunk of the stream."""

import copy
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.pipeline import Pipeline

from ...data.tables import containers, frames
from ...data.tables.arrays import Floats, as_floats
from ...errors import InputError
from ...storage import Stored

_TINY = np.finfo(float).tiny
_UNSEEN = float(np.log(_TINY))  # the score of a class that a model has not seen


@dataclass(frozen=True, eq=False)
class Model(Stored, record="model", version=2):
    """A frozen estimator.

    Attributes:
        classes_: The labels of the whole stream, of which the estimator may have seen only some.
        specimen: The column types of its training rows, if they were a table.
        names: The names of the columns, if it is one of our linear models and was trained on their bare numbers.
        bare: Whether it is one of those.
    """

    estimator: Any
    classes_: NDArray[Any] | None
    specimen: Any = None
    names: Any = None
    bare: bool = False

    @classmethod
    def guest(cls, estimator: Any, classes: NDArray[Any] | None, method: str, specimen: Any = None) -> "Model":
        """A copy of someone's fitted model, so that fitting theirs again cannot change ours."""
        if isinstance(estimator, type) or not hasattr(estimator, method):
            raise InputError(f"The guarded risk needs a fitted model with {method}, which {estimator!r} lacks.")
        own = np.asarray(getattr(estimator, "classes_", ())).tolist()
        if unknown := [label for label in own if classes is None or label not in classes.tolist()]:
            known = "a regression" if classes is None else f"the classes {classes.tolist()}"
            raise InputError(f"This model predicts the label {unknown[0]!r}, but the stream is for {known}.")
        return cls(copy.deepcopy(estimator), classes, specimen)

    @cached_property
    def served(self) -> Any:
        """The estimator as a user may take it out: one of ours checks its columns' names, and knows every class."""
        if not self.bare or (self.names is None and self._knows_every_class):
            return self.estimator
        served = copy.copy(self.estimator)
        if self.names is not None:
            served.feature_names_in_ = self.names
        if not self._knows_every_class:
            (served.coef_, served.intercept_), served.classes_ = self.linear, self.classes_
        return served

    @property
    def linear(self) -> tuple[Floats, Any]:
        """`coef_` and `intercept_`, with a row for each of `classes_` if the estimator has not seen them all."""
        coef, intercept = self.estimator.coef_, getattr(self.estimator, "intercept_", 0.0)
        if self._knows_every_class:
            return coef, intercept
        table = np.vstack([coef.T, np.broadcast_to(intercept, len(coef))])
        table = np.column_stack([np.zeros(len(table)), table]) if len(coef) == 1 else table
        wide = self._widen(table, _UNSEEN * (np.arange(len(table)) == len(table) - 1)[:, None])
        return wide[:-1].T, wide[-1]

    def predict(self, X: Any) -> NDArray[Any]:
        """Labels or targets."""
        if not hasattr(self.estimator, "predict") and self.classes_ is not None:
            return self.classes_[self.predict_proba(X).argmax(axis=1)]
        return np.ravel(self.estimator.predict(self._conform(X)))

    def predict_proba(self, X: Any) -> Floats:
        """A probability per class, which is 0 for a class that the estimator has not seen."""
        chances = np.asarray(self.estimator.predict_proba(self._conform(X)))
        return self._widen(np.column_stack([1 - chances, chances]) if chances.ndim == 1 else chances, 0.0)

    def decision_function(self, X: Any) -> Floats:
        """A score per class, or one per row for two classes. Unseen classes score far below the others."""
        if hasattr(self.estimator, "decision_function"):
            scores = np.asarray(self.estimator.decision_function(self._conform(X)))
            if self._knows_every_class:
                return scores
            scores = np.column_stack([np.zeros(len(scores)), scores]) if scores.ndim == 1 else scores
            scores = self._widen(scores, scores.min(axis=1, keepdims=True) + _UNSEEN)
        else:
            scores = np.log(np.maximum(self.predict_proba(X), _TINY))
        return scores[:, 1] - scores[:, 0] if scores.shape[1] == 2 else scores

    @cached_property
    def _knows_every_class(self) -> bool:
        own = getattr(self.estimator, "classes_", None)
        return self.classes_ is None or own is None or bool(np.array_equal(own, self.classes_))

    def _conform(self, X: Any) -> Any:
        if self.bare:
            return as_floats(X, "X", table=True) if frames.is_frame(X) else X
        return containers.conform(X, self.specimen)

    def _widen(self, columns: Floats, filler: Any) -> Floats:
        if self._knows_every_class or self.classes_ is None:
            return columns
        wide = np.zeros((len(columns), len(self.classes_))) + filler
        wide[:, np.searchsorted(self.classes_, self.estimator.classes_)] = columns
        return wide


def final_step(estimator: Any) -> Any:
    """The estimator itself, or the last step of a pipeline."""
    return final_step(estimator[-1]) if isinstance(estimator, Pipeline) else estimator


def innermost(estimator: Any) -> Any:
    """The estimator whose loss counts, inside pipelines and parameter searches."""
    last = final_step(estimator)
    return innermost(last.estimator) if hasattr(last, "refit") and hasattr(last, "estimator") else last
