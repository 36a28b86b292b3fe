"""What the robust estimators share: a fit that solves one program and keeps its certificate."""

import warnings
from copy import copy, deepcopy
from dataclasses import fields, is_dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import sparse
from scipy.optimize import LinearConstraint
from sklearn.base import BaseEstimator, is_regressor
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from ...data.matrices.cells import find_giants, with_cells
from ...data.matrices.sharding import admitted, outline
from ...data.matrices.table import Table
from ...data.tables.arrays import Floats, Matrix, as_floats, as_shares, check_columns, is_floats, is_plain
from ...data.tables.frames import column_names, is_dask
from ...errors import CvxmonoWarning, InputError
from ...problem import Problem, solver_name
from ...program.balls import TV, Ball
from ...program.losses import Loss
from ...program.losses.base import as_loss
from ...program.objective import Rows
from ...storage import Stored
from .. import intake
from .columns import Columns
from .default_penalty import default_penalty
from .warm import start_from

FILL = 1e9  # a cell this large, and this many times as large as others in its column, is hardly a measurement


class RobustModel(Stored, BaseEstimator, record="robust", version=2):
    def __init__(
        self,
        loss: str | Loss,
        ball: Ball | None,
        l2: float | str,
        l1: float,
        bounds: tuple[Any, Any] | None,
        norm_bound: float | None,
        constraints: Any,
        unpenalised: Any,
        fit_intercept: bool,
        solver: str,
        tol: float,
        max_iter: int | None,
        progress: bool | None,
    ) -> None:
        self.loss = loss
        self.ball = ball
        self.l2 = l2
        self.l1 = l1
        self.bounds = bounds
        self.norm_bound = norm_bound
        self.constraints = constraints
        self.unpenalised = unpenalised
        self.fit_intercept = fit_intercept
        self.solver = solver
        self.tol = tol
        self.max_iter = max_iter
        self.progress = progress

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Solve the program and certify the answer. A fit that raises leaves the estimator as it was.

        Args:
            X: An array, a DataFrame or a SciPy sparse matrix of numbers, or a Dask array or DataFrame.
            y: One target or label per row.
            sample_weight: How many repeats each row stands for.
            groups: One label per row. The ball then reweights the groups' mean losses, and not the rows.

        Raises:
            InfeasibleError: If no coefficients meet the constraints.
            SolverError: If no answer could be certified.
        """
        if isinstance(self.l2, str) and self.l2 != "auto":
            raise InputError(f'l2 must be "auto" or a number, not {self.l2!r}.')
        solver_name(self.solver, not is_dask(X))
        table, y, sample_weight, groups = admitted(X, y=y, sample_weight=sample_weight, groups=groups)
        table, y = self._checked(table, y, sample_weight)
        weights = None if sample_weight is None else as_floats(sample_weight, "sample_weight")
        repeats = _repeats(weights, len(y))
        loss = self._loss_for(y, weights)
        rows = Rows.checked(table, y, weights, loss, copy=False)
        columns = Columns.measured(_without_fill_values(rows, column_names(X)), bool(self.fit_intercept))
        loss = self._sized(loss, columns, repeats)
        ball = _default_ball(rows, repeats) if self.ball is None else self.ball
        ball = ball.measured_in(columns.standard_scale()) if isinstance(ball, Ball) else ball
        if isinstance(self.l2, str):
            # One scale serves l2, l1 and the norm bound, and a caller's own l1 or bound refers to standard columns.
            l2, scale = default_penalty(columns, loss, repeats, per_column=not self.l1 and self.norm_bound is None)
        else:
            l2, scale = self.l2, columns.standard_scale()
        if self.unpenalised is not None:
            scale = np.where(_chosen(self.unpenalised, column_names(X), len(scale)), 0, scale)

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
            constraints=_by_column(self.constraints, len(scale)),
            groups=groups,
            fit_intercept=self.fit_intercept,
            sample_weight=weights,
            copy=False,
        )
        problem.feature_names = column_names(X)
        start = start_from(self.__dict__.pop("_start", None), problem)
        solution = problem.solve(self.solver, self.tol, max_iter=self.max_iter, start=start, progress=self.progress)
        if solution.local and (gap := solution.certificate.gap) > self.tol * solution.value:
            message = f"The program is not convex for {ball}, so the model is only proved within {gap:.3g} of optimal."
            warnings.warn(message, CvxmonoWarning, stacklevel=2)

        check_columns(self, outline(X, len(scale)) if is_dask(X) else X, reset=True)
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

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The settings. With `deep`, also those of the ball and the loss, such as `ball__radius`."""
        settings = super().get_params(deep)
        for name in ("ball", "loss") if deep else ():
            part = settings[name]
            settings |= {f"{name}__{each.name}": getattr(part, each.name) for each in _settings_of(part)}
        return settings

    def set_params(self, **settings: Any) -> Self:
        """Change settings. `ball__radius` and the like put a new ball or loss in place; the default ball is `TV`."""
        for name, whole in ("ball", lambda ball: TV(0.0) if ball is None else ball), ("loss", as_loss):
            if inner := {key[6:]: settings.pop(key) for key in list(settings) if key.startswith(f"{name}__")}:
                part: Any = whole(settings.get(name, getattr(self, name)))
                if unknown := set(inner) - {each.name for each in _settings_of(part)}:
                    raise InputError(f"Invalid parameter {min(unknown)!r} for {part}.")
                settings[name] = replace(part, **inner)
        return super().set_params(**settings)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _checked(self, X: Any, y: Any, weights: Any) -> tuple[Matrix, Any]:
        # `Rows` looks for NaN, so an array of floats need not be searched twice.
        table = X if is_floats(X, 2) or isinstance(X, Table) else intake.floats(X)
        return table, intake.targets(y, table.shape[0], numeric=is_regressor(self), weights=weights)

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
        return intake.numbers(self, X, reset=False, empty=True) @ self.coef_.T + self.intercept_


def _settings_of(part: Any) -> list[Any]:
    return [each for each in fields(part) if each.init] if is_dataclass(part) and not isinstance(part, type) else []


def _chosen(columns: Any, names: tuple[str, ...] | None, width: int) -> Any:
    """A mask from names, positions or a mask."""
    mask, places = np.zeros(width, bool), {name: at for at, name in enumerate(names or ())}
    try:
        given = np.array(
            [places[each] if isinstance(each, str) else each for each in np.atleast_1d(np.array(columns, object))]
        )
        mask[given if given.size else []] = True
    except (KeyError, IndexError) as error:
        raise InputError(f"unpenalised must hold names or positions of the columns of X. Not found: {error}") from error
    return mask


def _by_column(constraints: Any, width: int) -> Any:
    """`coef_` has a row per class, and a `Problem`'s coefficients have a column per class."""
    if isinstance(constraints, list | tuple):
        return [_by_column(each, width) for each in constraints]
    if not isinstance(constraints, LinearConstraint) or (size := constraints.A.shape[1]) == width or size % width:
        return constraints
    order = np.arange(size).reshape(-1, width).T.ravel()
    return LinearConstraint(sparse.csr_array(constraints.A)[:, order], constraints.lb, constraints.ub)


def _without_fill_values(rows: Rows, names: tuple[str, ...] | None) -> Rows:
    """The rows on which to measure the columns. A fill value would set its column's scale, and so switch it off."""
    if not (giants := find_giants(rows.table, FILL, least=FILL)):
        return rows
    advice = "It is fitted as it stands, which can make its column useless. If it means missing, fill it in."
    warnings.warn(f"{giants.describe(np.flatnonzero(rows.present), names)} {advice}", CvxmonoWarning, stacklevel=3)
    return replace(rows, X=with_cells(rows.table, giants.rows, giants.columns, giants.typical))


def _default_ball(rows: Rows, repeats: float) -> TV:
    """The worst row gains one repeat's weight, or the lightest row's if that is less. So a weight at most doubles."""
    least = float(rows.shares.min())
    return TV(1 / repeats if least * repeats > 1 - 1e-12 else least)


def _repeats(weights: Floats | None, rows: int) -> float:
    """The number of rows that weights stand for: their total, and never less than their effective number.

    The effective number (Kish's) is at most the total for whole weights. It takes over for weights that were
    scaled down, such as those that sum to 1.
    """
    if weights is None:
        return rows
    shares = as_shares(weights, rows, "sample_weight")
    return max(float(weights.sum()), 1 / float(shares @ shares), 1.0)
