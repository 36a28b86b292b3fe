"""What the robust estimators share: a fit that solves one program and keeps its certificate."""

import warnings
from copy import copy, deepcopy
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from ...data.arrays import Floats, Matrix, as_floats, as_shares, check_columns, is_floats, is_plain
from ...data.cells import find_giants, with_cells
from ...data.frames import column_names
from ...errors import CvxmonoWarning, InputError
from ...problem import Problem
from ...program.balls import TV, Ball
from ...program.losses import Loss
from ...program.objective import Rows
from ...storage import Stored
from .. import intake
from .columns import Columns
from .default_penalty import default_penalty

FILL = 1e9  # a cell this large, and this many times as large as others in its column, is hardly a measurement


class RobustModel(Stored, BaseEstimator, record="robust"):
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
        predictor.__dict__.pop("certificate_", None)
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
