"""Plain refitting, and the empirical risk minimisers that the hard cases were built to trouble."""

from typing import Any, Self

import numpy as np
from scipy.linalg import lstsq
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, clone, is_classifier
from sklearn.dummy import DummyClassifier
from sklearn.utils.validation import check_is_fitted, validate_data

from ..data.tables.arrays import Floats
from ..errors import InputError


def refit(estimator: Any, X: Any, y: Any) -> Any:
    """Fit a fresh copy. Rows of a single class, which most classifiers refuse, give the model that predicts it."""
    one_class = is_classifier(estimator) and np.all(y == y[0])
    return (DummyClassifier() if one_class else clone(estimator)).fit(X, y)


class LeastSquaresClassifier(ClassifierMixin, BaseEstimator):
    """The pseudo-inverse (Fisher) classifier: the shortest least-squares fit to the labels -1 and 1.

    Both classes get the same total weight, so the boundary passes midway between their means.

    Attributes:
        coef_: One weight per feature.
        intercept_: The score at the origin.
    """

    def fit(self, X: Any, y: Any) -> Self:
        """Fit to rows of exactly two classes."""
        X, y = validate_data(self, X, y, dtype=np.float64)
        classes, labels, counts = np.unique(y, return_inverse=True, return_counts=True)
        if len(classes) != 2:
            raise InputError(f"LeastSquaresClassifier needs two classes, but got {len(classes)}.")
        weights = 0.5 / counts[labels]
        centre, roots = weights @ X, np.sqrt(weights)
        # Centring costs one rank, and the default cut-off would mistake what rounding leaves of it for signal.
        self.coef_ = lstsq(roots[:, None] * (X - centre), roots * (2 * labels - 1), 1e-10, lapack_driver="gelsy")[0]
        self.intercept_, self.classes_ = -centre @ self.coef_, classes
        return self

    def decision_function(self, X: Any) -> Floats:
        """The score, which is positive for the second class."""
        check_is_fitted(self)
        return validate_data(self, X, reset=False) @ self.coef_ + self.intercept_

    def predict(self, X: Any) -> Any:
        """The class on whose side each row lies."""
        second = self.decision_function(X) > 0
        return self.classes_[second.astype(int)]


class LeastAbsoluteSlope(RegressorMixin, BaseEstimator):
    """Fits y = w x on one feature by least absolute error. Of several best slopes it takes the lowest.

    Attributes:
        coef_: The slope, as an array of length 1.
    """

    def fit(self, X: Any, y: Any) -> Self:
        """Take the median of y / x, weighted by |x|."""
        X, y = validate_data(self, X, y, dtype=np.float64, y_numeric=True)
        if X.shape[1] != 1 or not X.any():
            raise InputError("LeastAbsoluteSlope needs exactly one feature, which must not be zero in every row.")
        x, y = X[X != 0], y[X[:, 0] != 0]
        order = np.argsort(y / x)
        mass = np.cumsum(np.abs(x[order]))
        # The slack keeps an exact tie, such as 1 against ten times 0.1, from being settled by rounding.
        self.coef_ = (y / x)[order[[np.searchsorted(mass, mass[-1] * (0.5 - 1e-10))]]]
        return self

    def predict(self, X: Any) -> Floats:
        """The slope times the feature."""
        check_is_fitted(self)
        return validate_data(self, X, reset=False) @ self.coef_
