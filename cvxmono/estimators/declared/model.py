"""A linear model that was fitted, or declared, within the bounds."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ...data.matrices.design import with_constant
from ...data.tables.arrays import Floats, Matrix
from ...program.losses import Loss
from ...storage import Stored
from ..robust.models import RobustClassifier, RobustRegressor

_BORROWED = "coef_", "intercept_", "predict", "predict_proba", "decision_function"


@dataclass(frozen=True, eq=False)
class BoundedModel(Stored, record="bounded_model"):
    """It has the `coef_`, the `intercept_` and the predictions of a robust estimator.

    Attributes:
        theta: The coefficients, and then the intercept if there is one.
        certificate_: The proof of its fit. Verify it on `design(X)`, in which the intercept is a column.
        solver_: The solver of that fit.
    """

    theta: Floats
    loss_: Loss
    fit_intercept: bool
    classes_: Any
    certificate_: Any = None
    solver_: str | None = None

    def design(self, X: Any) -> Matrix:
        """X as the program saw it."""
        return with_constant(X, self.fit_intercept)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._linear, name) if name in _BORROWED else object.__getattribute__(self, name)

    @cached_property
    def _linear(self) -> Any:
        coef, intercept = (self.theta[:-1], self.theta[-1]) if self.fit_intercept else (self.theta, 0.0)
        model: Any = RobustRegressor(self.loss_) if self.classes_ is None else RobustClassifier(self.loss_)
        model.loss_ = self.loss_
        model.n_features_in_ = len(coef)
        model.coef_ = coef
        model.intercept_ = intercept
        if self.classes_ is not None:
            model.classes_ = self.classes_[[0, -1]]
            model.coef_ = coef[None]
            model.intercept_ = np.array([intercept])
        return model
