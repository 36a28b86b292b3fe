"""A fitted estimator as the driver holds it: it answers for every class and takes any chunk of the stream."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.pipeline import Pipeline

from ...data import frames
from ...data.arrays import Floats
from ...storage import Stored

_TINY = np.finfo(float).tiny


@dataclass(frozen=True, eq=False)
class Model(Stored, record="model"):
    """A frozen estimator.

    Attributes:
        classes_: The labels of the whole stream, of which the estimator may have seen only some.
        specimen: The column types of its training rows, if they were a DataFrame.
    """

    estimator: Any
    classes_: NDArray[Any] | None
    specimen: Any = None

    @property
    def final_step(self) -> Any:
        """The estimator, or the last step of a pipeline."""
        return final_step(self.estimator)

    def predict(self, X: Any) -> NDArray[Any]:
        """Labels or targets."""
        return np.ravel(self.estimator.predict(self._conform(X)))

    def predict_proba(self, X: Any) -> Floats:
        """A probability per class, which is 0 for a class that the estimator has not seen."""
        return self._widen(self.estimator.predict_proba(self._conform(X)), 0.0)

    def decision_function(self, X: Any) -> Floats:
        """A score per class, or one per row for two classes. Unseen classes score far below the others."""
        if hasattr(self.estimator, "decision_function"):
            scores = np.asarray(self.estimator.decision_function(self._conform(X)))
            if self._knows_every_class:
                return scores
            scores = np.column_stack([np.zeros(len(scores)), scores]) if scores.ndim == 1 else scores
            scores = self._widen(scores, scores.min(axis=1, keepdims=True) + np.log(_TINY))
        else:
            scores = np.log(np.maximum(self.predict_proba(X), _TINY))
        return scores[:, 1] - scores[:, 0] if scores.shape[1] == 2 else scores

    @property
    def _knows_every_class(self) -> bool:
        return bool(np.array_equal(self.estimator.classes_, np.asarray(self.classes_)))

    def _conform(self, X: Any) -> Any:
        return X if self.specimen is None else frames.conform(X, self.specimen)

    def _widen(self, columns: Floats, filler: Any) -> Floats:
        assert self.classes_ is not None
        if self._knows_every_class:
            return columns
        wide = np.zeros((len(columns), len(self.classes_))) + filler
        wide[:, np.searchsorted(self.classes_, self.estimator.classes_)] = columns
        return wide


def final_step(estimator: Any) -> Any:
    """The estimator itself, or the last step of a pipeline."""
    return final_step(estimator[-1]) if isinstance(estimator, Pipeline) else estimator
