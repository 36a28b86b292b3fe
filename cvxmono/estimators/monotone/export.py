"""The served model on its own, to be deployed."""

import copy
from collections.abc import Iterator
from typing import Any, NoReturn

from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils import ClassifierTags, RegressorTags, Tags
from sklearn.utils.metaestimators import available_if

from ...data.tables.arrays import Floats
from ...errors import InputError
from ...gate.scoring.scorer import Model
from ...proof import Certificate
from ...storage import Saved, Stored
from .. import intake


def scrubbed(estimator: Any) -> Any:
    """A copy in which every certificate is None: each holds numbers for every row, which reveal its target."""
    return copy.deepcopy(estimator, dict.fromkeys(map(id, _certificates(estimator))))


def _certificates(part: Any) -> Iterator[Certificate]:
    if isinstance(part, Certificate):
        yield part
    elif isinstance(part, list | tuple):
        yield from (found for each in part for found in _certificates(each))
    elif isinstance(part, dict):
        yield from _certificates(list(part.values()))
    elif hasattr(type(part), "predict") or hasattr(type(part), "transform"):
        yield from _certificates(getattr(part, "__dict__", {}))


def _offers(method: str) -> Any:
    return available_if(lambda self: method in self._methods)


class Predictor(Stored, Saved, BaseEstimator, record="predictor"):
    """What a monotone estimator's `export()` returns: it predicts as the estimator did, and learns no more.

    It checks its columns and knows every class. It holds no row, label or certificate, unless the wrapped estimator
    keeps rows of its own accord, as nearest neighbours and support vector machines do.

    Attributes:
        classes_: The labels, for a classifier.
        n_features_in_: The number of columns, beside `feature_names_in_` if they have names.
    """

    _model: Model
    _form: Any
    _opaque: bool
    _methods: tuple[str, ...]

    @classmethod
    def _of(cls, owner: Any, model: Model, form: Any, opaque: bool) -> "Predictor":
        predictor, known = cls(), ("classes_", "n_features_in_", "feature_names_in_")
        predictor.__dict__.update(copy.deepcopy({name: getattr(owner, name) for name in known if hasattr(owner, name)}))
        predictor._model = Model(scrubbed(model.estimator), model.classes_, model.specimen, model.names, model.bare)
        predictor._form, predictor._opaque = form, opaque
        predictor._methods = tuple(name for name in ("predict_proba", "decision_function") if hasattr(owner, name))
        return predictor

    def fit(self, X: Any, y: Any) -> NoReturn:
        """Refuse: only the estimator that it came from can learn."""
        raise InputError("An exported predictor cannot learn. Go on with the monotone estimator, and export again.")

    def predict(self, X: Any) -> NDArray[Any]:
        """Labels or targets."""
        return self._model.predict(self._features(X))

    @_offers("predict_proba")
    def predict_proba(self, X: Any) -> Floats:
        """The probability of each of `classes_`."""
        return self._model.predict_proba(self._features(X))

    @_offers("decision_function")
    def decision_function(self, X: Any) -> Floats:
        """The score of each of `classes_`, or of the second of two."""
        return self._model.decision_function(self._features(X))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy, or R^2."""
        metric = r2_score if self._model.classes_ is None else accuracy_score
        return float(metric(y, self.predict(X), sample_weight=sample_weight))

    @property
    def estimator_(self) -> Any:
        """The fitted estimator or pipeline."""
        return self._model.served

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

    def _features(self, X: Any) -> Any:
        return intake.cells(self, X, False, self._form) if self._opaque else intake.numbers(self, X, False)
