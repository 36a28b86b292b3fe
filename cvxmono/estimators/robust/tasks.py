"""Classification and regression: which losses each takes, and what it predicts."""

import warnings
from typing import Any

import numpy as np
from scipy.special import expit, log_expit, log_softmax, softmax
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets

from ...data.tables.arrays import Floats
from ...data.tables.targets import class_codes, read_labels, read_targets
from ...errors import CvxmonoWarning, InputError
from ...program.losses import Loss
from ...program.losses.base import as_loss
from ...program.losses.links import IDENTITY
from ..lazy import by_blocks
from .base import RobustModel


class Classifier(ClassifierMixin, RobustModel):
    @by_blocks
    def decision_function(self, X: Any, offset: Any = None) -> Floats:
        """One score per class; for two classes, one score that is positive for `classes_[1]`."""
        scores = self._scores(X, offset)
        if scores.shape[1] == 2:
            return scores[:, 1] - scores[:, 0]
        return scores[:, 0] if scores.shape[1] == 1 else scores

    @by_blocks
    def predict(self, X: Any, offset: Any = None) -> Any:
        """The label with the highest score."""
        scores = self.decision_function(X, offset)
        return self.classes_[(scores > 0).astype(np.intp) if scores.ndim == 1 else scores.argmax(axis=1)]

    def score(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> float:
        """The accuracy."""
        guesses, y, sample_weight = self._predicted(X, y, sample_weight, offset)
        labels = read_labels(y, len(guesses), sample_weight, self.classes_)
        codes = class_codes(labels, self.classes_), class_codes(guesses, self.classes_)
        return accuracy_score(*codes, sample_weight=sample_weight)

    def _is_likelihood(self) -> bool:
        return getattr(self._kind(), "likelihood", False)

    def _kind(self) -> Any:
        return Loss.registry.get(self.loss) if isinstance(self.loss, str) else self.loss

    @available_if(_is_likelihood)
    @by_blocks
    def predict_proba(self, X: Any, offset: Any = None) -> Floats:
        """The probability of each class. Only the logistic and multinomial losses give one."""
        scores = self.decision_function(X, offset)
        return expit(scores[:, None] * (-1.0, 1.0)) if scores.ndim == 1 else softmax(scores, axis=1)

    @available_if(_is_likelihood)
    @by_blocks
    def predict_log_proba(self, X: Any, offset: Any = None) -> Floats:
        """The logarithm of `predict_proba`, exact even where that rounds to zero."""
        scores = self.decision_function(X, offset)
        return log_expit(scores[:, None] * (-1.0, 1.0)) if scores.ndim == 1 else log_softmax(scores, axis=1)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        kind = self._kind()
        tags.classifier_tags.multi_class = getattr(kind, "task", None) == "multiclass" or bool(
            getattr(kind, "many", None)
        )
        return tags

    def _loss_for(self, y: Any, weights: Floats | None) -> Loss:
        loss = as_loss(self.loss)
        if loss.task == "regression":
            other = ', or give from_cvxpy task="binary" for labels -1 and 1' if loss.through_cvxpy else ""
            raise InputError(f"The {loss.name} loss is for regression. Use RobustRegressor{other}.")
        if y.dtype.kind == "f" and not np.all(np.isfinite(y) & (y == np.floor(y))):
            check_classification_targets(y)
        labels = y if weights is None else y[weights > 0]
        others = labels[labels != labels[0]]
        if not len(others):
            raise InputError(f"y has only one class, {labels[0]}, but a classifier needs two.")
        if loss.task == "multiclass" or np.all(others == others[0]):
            return loss
        if loss.many:
            return loss.many()
        raise InputError(
            f"Only binary classification is supported. The {loss.name} loss takes two classes, and y has more. "
            'Use loss="logistic", or wrap this estimator in sklearn.multiclass.OneVsRestClassifier.'
        )


class Regressor(RegressorMixin, RobustModel):
    @by_blocks
    def predict(self, X: Any, offset: Any = None) -> Floats:
        """`X @ coef_ + intercept_ + offset`, through the inverse of the loss's link, such as the exponential."""
        scores = self._scores(X, offset)
        return (self.loss_.link or IDENTITY).inverse(scores)

    def score(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> float:
        """The coefficient of determination, R^2."""
        guesses, y, sample_weight = self._predicted(X, y, sample_weight, offset)
        targets = read_targets(y, len(guesses), sample_weight).values
        return r2_score(targets, guesses, sample_weight=sample_weight)

    def _loss_for(self, y: Any, weights: Floats | None) -> Loss:
        loss = as_loss(self.loss)
        if loss.task != "regression":
            raise InputError(f"The {loss.name} loss is for classification. Use RobustClassifier.")
        if loss.link is None:
            message = f"{loss} is not least where the score is the target, so `predict` returns scores. Set its `link`."
            warnings.warn(message, CvxmonoWarning, stacklevel=4)
        return loss
