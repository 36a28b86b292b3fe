"""The served model on its own, to be deployed."""

import copy
from dataclasses import replace
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils import ClassifierTags, RegressorTags, Tags
from sklearn.utils.metaestimators import available_if

from ...data.tables import frames
from ...data.tables.arrays import Floats, check_columns
from ...errors import InputError
from ...gate.scoring.copies import scrubbed
from ...gate.scoring.scorer import Scorer
from ...storage import Saved, Stored
from .. import intake


def features(owner: Any, scorer: Scorer, form: Any, wrapped: bool, X: Any) -> Any:
    """X as a stream's served model takes it. `owner` knows the stream's columns, and `form` their types.

    With no form, the model is one from outside that has columns of its own.
    """
    if scorer.bare and intake.is_plain(owner, X):
        return X  # The served model checks the values, and one pass over them is half the cost of predicting.
    names = getattr(owner, "feature_names_in_", None)
    if (wrapped and form is None) or scorer.takes_more_than(names):
        return frames.unwrapped(X)
    if wrapped and names is not None and len(frames.column_names(X) or ()) > len(names):
        X = frames.by_name(frames.unwrapped(X), list(names))  # another model may take the other columns
    return intake.cells(owner, X, False, form) if wrapped else intake.numbers(owner, X, False)


def ask(owner: Any, scorer: Scorer, form: Any, wrapped: bool, method: str, X: Any) -> Any:
    """A method of a stream's served model. A table with no rows gets an empty answer."""
    if not intake.has_no_rows(X):
        return getattr(scorer, method)(features(owner, scorer, form, wrapped, X))
    check_columns(owner, X, reset=False)
    if scorer.classes_ is None or method == "predict":
        return np.empty(0) if scorer.classes_ is None else scorer.classes_[:0]
    one_score = method == "decision_function" and len(scorer.classes_) == 2
    return np.empty(0 if one_score else (0, len(scorer.classes_)))


def _offers(method: str) -> Any:
    return available_if(lambda self: method in self._methods)


class Predictor(Stored, Saved, BaseEstimator, record="predictor", version=2):
    """What a monotone estimator's `export()` returns: it predicts as the estimator did, and learns no more.

    It checks its columns and knows every class. It holds no row, label or certificate, unless the wrapped estimator
    keeps rows of its own accord, as nearest neighbours and support vector machines do.

    Attributes:
        classes_: The labels, for a classifier.
        n_features_in_: The number of columns, beside `feature_names_in_` if they have names.
    """

    _model: Scorer
    _form: Any
    _wrapped: bool
    _methods: tuple[str, ...]

    @classmethod
    def _of(cls, owner: Any, model: Scorer, form: Any, wrapped: bool) -> "Predictor":
        predictor, known = cls(), ("classes_", "n_features_in_", "feature_names_in_")
        predictor.__dict__.update(copy.deepcopy({name: getattr(owner, name) for name in known if hasattr(owner, name)}))
        predictor._model = replace(model, estimator=scrubbed(model.estimator))
        predictor._form, predictor._wrapped = form, wrapped
        if model.columns and model.takes_more_than(getattr(owner, "feature_names_in_", None)):
            predictor._form = None
            predictor.feature_names_in_ = np.array(model.columns, object)
            predictor.n_features_in_ = len(model.columns)
        predictor._methods = tuple(name for name in ("predict_proba", "decision_function") if hasattr(owner, name))
        return predictor

    def fit(self, X: Any, y: Any) -> NoReturn:
        """Refuse: only the estimator that it came from can learn."""
        raise InputError("An exported predictor cannot learn. Go on with the monotone estimator, and export again.")

    def predict(self, X: Any) -> NDArray[Any]:
        """Labels or targets."""
        return self._ask("predict", X)

    @_offers("predict_proba")
    def predict_proba(self, X: Any) -> Floats:
        """The probability of each of `classes_`."""
        return self._ask("predict_proba", X)

    @_offers("decision_function")
    def decision_function(self, X: Any) -> Floats:
        """The score of each of `classes_`, or of the second of two."""
        return self._ask("decision_function", X)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy, or R^2."""
        metric = r2_score if self._model.classes_ is None else accuracy_score
        return float(metric(y, self.predict(X), sample_weight=sample_weight))

    @property
    def estimator_(self) -> Any:
        """A new copy of the fitted estimator or pipeline."""
        return self._model.copy_of_model()

    @property
    def coef_(self) -> Floats:
        """Its coefficients, if it has any."""
        return self._model.linear[0]

    @property
    def intercept_(self) -> Any:
        """Its intercept, likewise."""
        return self._model.linear[1]

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def __sklearn_clone__(self) -> "Predictor":
        return self

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        if self._model.classes_ is None:
            tags.estimator_type, tags.regressor_tags = "regressor", RegressorTags()
        else:
            tags.estimator_type, tags.classifier_tags = "classifier", ClassifierTags()
        return tags

    def _ask(self, method: str, X: Any) -> Any:
        return ask(self, self._model, self._form, self._wrapped, method, X)
