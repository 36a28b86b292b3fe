"""The robust classifier and regressor: which loss each takes, and what it predicts."""

import warnings
from typing import Any

import numpy as np
from scipy.special import expit, log_expit, log_softmax, ndtri, softmax
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets

from ...data.tables.arrays import Floats
from ...data.tables.targets import class_codes, read_labels, read_targets
from ...errors import CvxmonoWarning, InputError
from ...problem import Problem
from ...program.balls import Ball
from ...program.losses import Absolute, Huber, Loss
from ...program.losses.base import as_loss
from ...program.losses.links import IDENTITY
from ..lazy import by_blocks, predicted
from .base import RobustModel
from .columns import Columns
from .default_penalty import default_penalty, quartiles


class RobustClassifier(ClassifierMixin, RobustModel):
    """A linear classifier that minimises the worst mean loss over a ball of row weightings, with a proof.

    Columns are standardised inside the penalty, so X needs no scaling, and `coef_` is in the units of X.

    Args:
        loss: "logistic", "hinge", "squared_hinge", "multinomial", or a `Loss`. With more than two classes "logistic"
            means "multinomial", and the hinge losses raise an error: wrap those in `OneVsRestClassifier`.
        ball: The adversary's ball. None means `TV(1 / n)`, where n is the number of rows or their total weight. If a
            row's share of the weight is less, that is the radius, so that no row's weight more than doubles.
        l2: The ridge penalty `l2/2 |w|^2` on the coefficients of standardised columns, beside the mean loss.
            "auto" learns it from the data, column by column.
        l1: The lasso penalty on the same coefficients. Add `l2=0` for a pure lasso.
        bounds: `(lower, upper)` for `coef_`, in the units of X: numbers, one number per column, or None.
        norm_bound: The largest Euclidean norm of the coefficients of standardised columns.
        constraints: A `scipy.optimize.LinearConstraint` on `coef_`, in the units of X, or a list of them. With a
            column per column of X, one holds for each class; otherwise it acts on `coef_.ravel()`.
        unpenalised: The names or positions of columns that `l2`, `l1` and `norm_bound` leave out.
        fit_intercept: Whether there is an intercept. Without one, columns are scaled by their root mean square.
        solver: "auto", "native", or the name of a cvxpy solver.
        tol: The largest certified gap, relative to the optimum.
        max_iter: A limit on the solver's iterations. Reaching it raises an error.
        progress: Whether to count the iterations on the terminal. None does so for a long solve on Dask.

    Attributes:
        classes_: The labels, sorted.
        coef_: Of shape (1, columns) for two classes, and (classes, columns) for the multinomial loss.
        intercept_: One per row of `coef_`.
        certificate_: The proof; `certificate_.verify(X, y)` checks it against the data given to `fit`.
        loss_: The loss that was used.
        ball_: The ball that was used.
        l2_: The ridge penalty that was used.
        penalty_scale_: One factor per column: the penalties act on `penalty_scale_ * coef_`.
        solver_: The backend that found the answer.
        n_iter_: Its iterations.
    """

    def __init__(
        self,
        loss: str | Loss = "logistic",
        ball: Ball | None = None,
        *,
        l2: float | str = "auto",
        l1: float = 0.0,
        bounds: tuple[Any, Any] | None = None,
        norm_bound: float | None = None,
        constraints: Any = None,
        unpenalised: Any = None,
        fit_intercept: bool = True,
        solver: str = "auto",
        tol: float = 1e-6,
        max_iter: int | None = None,
        progress: bool | None = None,
    ) -> None:
        penalty = l2, l1, bounds, norm_bound, constraints, unpenalised
        super().__init__(loss, ball, *penalty, fit_intercept, solver, tol, max_iter, progress)

    @by_blocks
    def decision_function(self, X: Any) -> Floats:
        """One score per class; for two classes, one score that is positive for `classes_[1]`."""
        scores = self._scores(X)
        if scores.shape[1] == 2:
            return scores[:, 1] - scores[:, 0]
        return scores[:, 0] if scores.shape[1] == 1 else scores

    @by_blocks
    def predict(self, X: Any) -> Any:
        """The label with the highest score."""
        scores = self.decision_function(X)
        return self.classes_[(scores > 0).astype(np.intp) if scores.ndim == 1 else scores.argmax(axis=1)]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy."""
        guesses, y, sample_weight = predicted(self, X, y, sample_weight)
        labels = read_labels(y, len(guesses), sample_weight, self.classes_)
        codes = class_codes(labels, self.classes_), class_codes(guesses, self.classes_)
        return accuracy_score(*codes, sample_weight=sample_weight)

    def _is_likelihood(self) -> bool:
        return getattr(self._kind(), "likelihood", False)

    def _kind(self) -> Any:
        return Loss.registry.get(self.loss) if isinstance(self.loss, str) else self.loss

    @available_if(_is_likelihood)
    @by_blocks
    def predict_proba(self, X: Any) -> Floats:
        """The probability of each class. Only the logistic and multinomial losses give one."""
        scores = self.decision_function(X)
        return expit(scores[:, None] * (-1.0, 1.0)) if scores.ndim == 1 else softmax(scores, axis=1)

    @available_if(_is_likelihood)
    @by_blocks
    def predict_log_proba(self, X: Any) -> Floats:
        """The logarithm of `predict_proba`, exact even where that rounds to zero."""
        scores = self.decision_function(X)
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
            raise InputError(f"The {loss.name} loss is for regression. Use RobustRegressor.")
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


class RobustRegressor(RegressorMixin, RobustModel):
    """A linear regression that minimises the worst mean loss over a ball of row weightings, with a proof.

    The other arguments and the attributes are those of `RobustClassifier`, with `coef_` a vector and `intercept_`
    a number.

    Args:
        loss: "squared", "absolute", "quantile" (the median), "huber", "poisson", "gamma", "tweedie", or a `Loss`
            such as `Quantile(0.9)` or `Tweedie(1.2)`.
            "huber" takes its threshold from the data; `Huber(threshold)` fixes it, in the units of y.
    """

    def __init__(
        self,
        loss: str | Loss = "squared",
        ball: Ball | None = None,
        *,
        l2: float | str = "auto",
        l1: float = 0.0,
        bounds: tuple[Any, Any] | None = None,
        norm_bound: float | None = None,
        constraints: Any = None,
        unpenalised: Any = None,
        fit_intercept: bool = True,
        solver: str = "auto",
        tol: float = 1e-6,
        max_iter: int | None = None,
        progress: bool | None = None,
    ) -> None:
        penalty = l2, l1, bounds, norm_bound, constraints, unpenalised
        super().__init__(loss, ball, *penalty, fit_intercept, solver, tol, max_iter, progress)

    @by_blocks
    def predict(self, X: Any) -> Floats:
        """`X @ coef_ + intercept_`, through the inverse of the loss's link: its exponential for a count loss."""
        scores = self._scores(X)
        return (self.loss_.link or IDENTITY).inverse(scores)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The coefficient of determination, R^2."""
        guesses, y, sample_weight = predicted(self, X, y, sample_weight)
        targets = read_targets(y, len(guesses), sample_weight).values
        return r2_score(targets, guesses, sample_weight=sample_weight)

    def _loss_for(self, y: Any, weights: Floats | None) -> Loss:
        loss = as_loss(self.loss)
        if loss.task != "regression":
            raise InputError(f"The {loss.name} loss is for classification. Use RobustClassifier.")
        if loss.link is None:
            message = f"{loss} is not least where the score is the target, so `predict` returns scores. Set its `link`."
            warnings.warn(message, CvxmonoWarning, stacklevel=3)
        return loss

    def _sized(self, loss: Loss, columns: Columns, repeats: float) -> Loss:
        if self.loss != "huber":
            return loss
        # The errors' spread comes from a median fit: least squares would let outliers set their own threshold.
        rows = columns.rows
        l2, scale = default_penalty(columns, Absolute(), repeats, per_column=True)
        settings: dict[str, Any] = {
            "penalty_scale": scale,
            "fit_intercept": columns.fit_intercept,
            "sample_weight": rows.shares,
        }
        median = Problem(rows.X, rows.y, Absolute(), l2=l2, copy=False, **settings).solve()
        typical = quartiles(np.abs(rows.table.times(median.coef) + median.intercept - rows.y), rows.shares)[1]
        # More than half of the errors can be zero, as when there are more columns than rows.
        least = 0.01 * (np.ptp(quartiles(rows.y, rows.shares)) or median.value)
        spread = max(typical / ndtri(0.75), least) or 1.0
        return Huber(Huber.threshold * spread)
