"""scikit-learn estimators that solve one robust program and keep its certificate."""

import warnings
from copy import copy, deepcopy
from dataclasses import replace
from typing import Any, Self

import numpy as np
from scipy.special import expit, log_expit, log_softmax, ndtri, softmax
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted

from ...data.arrays import Floats, Matrix, as_floats, as_shares, check_columns, is_floats, is_plain
from ...data.cells import find_giants, with_cells
from ...data.frames import column_names
from ...errors import CvxmonoWarning, InputError
from ...problem import Problem
from ...program.balls import TV, Ball
from ...program.losses import Absolute, Huber, Logistic, Loss, Multinomial
from ...program.losses.base import as_loss
from ...program.objective import Rows
from ...storage import Stored
from .. import intake
from .columns import Columns
from .default_penalty import default_penalty, quartiles

FILL = 1e9  # a cell this large, and this many times as large as others in its column, is hardly a measurement


class _RobustModel(Stored, BaseEstimator, record="robust"):
    def __init__(
        self,
        loss: str | Loss,
        ball: Ball | None,
        l2: float | str,
        l1: float,
        bounds: tuple[Any, Any] | None,
        norm_bound: float | None,
        fit_intercept: bool,
        solver: str,
        tol: float,
        max_iter: int | None,
        progress: bool,
    ) -> None:
        self.loss = loss
        self.ball = ball
        self.l2 = l2
        self.l1 = l1
        self.bounds = bounds
        self.norm_bound = norm_bound
        self.fit_intercept = fit_intercept
        self.solver = solver
        self.tol = tol
        self.max_iter = max_iter
        self.progress = progress

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Solve the program and certify the answer. A fit that raises leaves the estimator as it was.

        Args:
            X: An array, a DataFrame or a SciPy sparse matrix of numbers.
            y: One target or label per row.
            sample_weight: How many repeats each row stands for.

        Raises:
            SolverError: If no answer could be certified.
        """
        if isinstance(self.l2, str) and self.l2 != "auto":
            raise InputError(f'l2 must be "auto" or a number, not {self.l2!r}.')
        table, y = self._checked(X, y)
        weights = None if sample_weight is None else as_floats(sample_weight, "sample_weight")
        repeats = _repeats(weights, len(y))
        loss = self._loss_for(y, weights)
        rows = Rows.checked(table, y, weights, loss, copy=False)
        columns = Columns.measured(_without_fill_values(rows, column_names(X)), bool(self.fit_intercept))
        loss = self._sized(loss, columns, repeats)
        ball = TV(1 / repeats) if self.ball is None else self.ball
        if isinstance(self.l2, str):
            # One scale serves l2, l1 and the norm bound, and a caller's own l1 or bound refers to standard columns.
            l2, scale = default_penalty(columns, loss, repeats, per_column=not self.l1 and self.norm_bound is None)
        else:
            l2, scale = self.l2, columns.standard_scale()

        problem = Problem(
            table,
            y,
            loss,
            ball,
            l2=l2,
            l1=self.l1,
            bounds=self.bounds,
            norm_bound=self.norm_bound,
            penalty_scale=scale,
            fit_intercept=self.fit_intercept,
            sample_weight=weights,
            copy=False,
        )
        problem.feature_names = column_names(X)
        solution = problem.solve(self.solver, self.tol, max_iter=self.max_iter, progress=self.progress)
        if solution.local and (gap := solution.certificate.gap) > self.tol * solution.value:
            message = f"The program is not convex for {ball}, so the model is only proved within {gap:.3g} of optimal."
            warnings.warn(message, CvxmonoWarning, stacklevel=2)

        check_columns(self, X, reset=True)
        names = getattr(self, "feature_names_in_", None)
        self.certificate_ = replace(solution.certificate, feature_names=None if names is None else tuple(names))
        self.loss_, self.ball_, self.l2_, self.penalty_scale_ = loss, ball, float(l2), scale
        self.solver_, self.n_iter_ = solution.solver, solution.iterations
        self.coef_, self.intercept_ = solution.coef.T.copy(), solution.intercept
        if columns.rows.classes is not None:
            self.classes_ = columns.rows.classes
            self.coef_, self.intercept_ = np.atleast_2d(self.coef_), np.array(self.intercept_, ndmin=1)
        return self

    def export(self) -> Self:
        """A copy to serve. It lacks `certificate_`, which holds numbers for each row and reveals their targets."""
        check_is_fitted(self)
        predictor = copy(self)
        vars(predictor).pop("certificate_", None)
        return deepcopy(predictor)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _checked(self, X: Any, y: Any) -> tuple[Matrix, Any]:
        # `Rows` looks for NaN, so an array of floats need not be searched twice.
        table = X if is_floats(X, 2) else intake.floats(X)
        return table, intake.targets(y, table.shape[0], numeric=False)

    def _loss_for(self, y: Any, weights: Floats | None) -> Loss:
        raise NotImplementedError

    def _sized(self, loss: Loss, columns: Columns, repeats: float) -> Loss:
        """The loss, with any threshold that the caller left open set from the data."""
        return loss

    def _scores(self, X: Any) -> Floats:
        if is_plain(self, X) and is_floats(X, 2):
            with np.errstate(invalid="ignore"):
                scores = X @ self.coef_.T + self.intercept_
            # NaN or infinity in X shows in the scores, so only then is X itself searched.
            if np.isfinite(scores).all():
                return scores
        check_is_fitted(self)
        return intake.numbers(self, X, reset=False) @ self.coef_.T + self.intercept_


class RobustClassifier(ClassifierMixin, _RobustModel):
    """A linear classifier that minimises the worst mean loss over a ball of row weightings, with a proof.

    Columns are standardised inside the penalty, so X needs no scaling, and `coef_` is in the units of X.

    Args:
        loss: "logistic", "hinge", "squared_hinge", "multinomial", or a `Loss`. With more than two classes "logistic"
            means "multinomial", and the hinge losses raise an error: wrap those in `OneVsRestClassifier`.
        ball: The adversary's ball. None means `TV(1 / n)`, where n is the number of rows or their total weight.
        l2: The ridge penalty `l2/2 |w|^2` on the coefficients of standardised columns, beside the mean loss.
            "auto" learns it from the data, column by column.
        l1: The lasso penalty on the same coefficients. Add `l2=0` for a pure lasso.
        bounds: `(lower, upper)` for `coef_`, in the units of X: numbers, one number per column, or None.
        norm_bound: The largest Euclidean norm of the coefficients of standardised columns.
        fit_intercept: Whether there is an intercept. Without one, columns are scaled by their root mean square.
        solver: "auto", "native", or the name of a cvxpy solver.
        tol: The largest certified gap, relative to the optimum.
        max_iter: A limit on the solver's iterations. Reaching it raises an error.
        progress: Whether to count the iterations on the terminal.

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
        fit_intercept: bool = True,
        solver: str = "auto",
        tol: float = 1e-6,
        max_iter: int | None = None,
        progress: bool = False,
    ) -> None:
        super().__init__(loss, ball, l2, l1, bounds, norm_bound, fit_intercept, solver, tol, max_iter, progress)

    def decision_function(self, X: Any) -> Floats:
        """One score per class; for two classes, one score that is positive for `classes_[1]`."""
        scores = self._scores(X)
        if scores.shape[1] == 2:
            return scores[:, 1] - scores[:, 0]
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def predict(self, X: Any) -> Any:
        """The label with the highest score."""
        scores = self.decision_function(X)
        return self.classes_[(scores > 0).astype(np.intp) if scores.ndim == 1 else scores.argmax(axis=1)]

    def _is_likelihood(self) -> bool:
        return isinstance(self.loss, Logistic | Multinomial) or self.loss in ("logistic", "multinomial")

    @available_if(_is_likelihood)
    def predict_proba(self, X: Any) -> Floats:
        """The probability of each class. Only the logistic and multinomial losses give one."""
        scores = self.decision_function(X)
        return expit(scores[:, None] * (-1.0, 1.0)) if scores.ndim == 1 else softmax(scores, axis=1)

    @available_if(_is_likelihood)
    def predict_log_proba(self, X: Any) -> Floats:
        """The logarithm of `predict_proba`, exact even where that rounds to zero."""
        scores = self.decision_function(X)
        return log_expit(scores[:, None] * (-1.0, 1.0)) if scores.ndim == 1 else log_softmax(scores, axis=1)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        kind = Loss.registry.get(self.loss) if isinstance(self.loss, str) else self.loss
        tags.classifier_tags.multi_class = self._is_likelihood() or getattr(kind, "task", None) == "multiclass"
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
        if isinstance(loss, Logistic):
            return Multinomial()
        raise InputError(
            f"Only binary classification is supported. The {loss.name} loss takes two classes, and y has more. "
            'Use loss="logistic", or wrap this estimator in sklearn.multiclass.OneVsRestClassifier.'
        )


class RobustRegressor(RegressorMixin, _RobustModel):
    """A linear regression that minimises the worst mean loss over a ball of row weightings, with a proof.

    The other arguments and the attributes are those of `RobustClassifier`, with `coef_` a vector and `intercept_`
    a number.

    Args:
        loss: "squared", "absolute", "quantile" (the median), "huber", or a `Loss` such as `Quantile(0.9)`.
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
        fit_intercept: bool = True,
        solver: str = "auto",
        tol: float = 1e-6,
        max_iter: int | None = None,
        progress: bool = False,
    ) -> None:
        super().__init__(loss, ball, l2, l1, bounds, norm_bound, fit_intercept, solver, tol, max_iter, progress)

    def predict(self, X: Any) -> Floats:
        """`X @ coef_ + intercept_`."""
        return self._scores(X)

    def _loss_for(self, y: Any, weights: Floats | None) -> Loss:
        loss = as_loss(self.loss)
        if loss.task != "regression":
            raise InputError(f"The {loss.name} loss is for classification. Use RobustClassifier.")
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
        typical = quartiles(np.abs(rows.X @ median.coef + median.intercept - rows.y), rows.shares)[1]
        # More than half of the errors can be zero, as when there are more columns than rows.
        least = 0.01 * (np.ptp(quartiles(rows.y, rows.shares)) or median.value)
        spread = max(typical / ndtri(0.75), least) or 1.0
        return Huber(Huber.threshold * spread)


def _without_fill_values(rows: Rows, names: tuple[str, ...] | None) -> Rows:
    """The rows on which to measure the columns. A fill value would set its column's scale, and so switch it off."""
    if not (giants := find_giants(rows.table, FILL, least=FILL)):
        return rows
    advice = "It is fitted as it stands, which can make its column useless. If it means missing, fill it in."
    warnings.warn(f"{giants.describe(np.flatnonzero(rows.present), names)} {advice}", CvxmonoWarning, stacklevel=3)
    return replace(rows, X=with_cells(rows.table, giants.rows, giants.columns, giants.typical))


def _repeats(weights: Floats | None, rows: int) -> float:
    """The number of rows that weights stand for: their total, and never less than their effective number.

    The effective number (Kish's) is at most the total for whole weights. It takes over for weights that were
    scaled down, such as those that sum to 1.
    """
    if weights is None:
        return rows
    shares = as_shares(weights, rows, "sample_weight")
    return max(float(weights.sum()), 1 / float(shares @ shares), 1.0)
