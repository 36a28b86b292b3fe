"""What the robust estimators share: a fit that ends in one certified program, and what follows from it."""

import warnings
from copy import copy, deepcopy
from dataclasses import Field, fields, is_dataclass, replace
from numbers import Real
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, is_regressor
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from ...data.matrices.sharding import admitted, outline
from ...data.matrices.table import Table
from ...data.tables.arrays import Floats, as_floats, check_columns, check_complete, is_floats, is_plain
from ...data.tables.frames import column_names, is_dask
from ...errors import CertificateError, CvxmonoWarning, InputError
from ...inference import Inference
from ...problem import Problem, solver_name
from ...program.balls import TV, Ball
from ...program.losses import Loss
from ...program.losses.base import as_loss
from ...program.losses.links import LOG
from ...proof import Solution
from ...proof.audit import audit
from ...storage import Stored
from .. import intake
from ..lazy import Predicted, predicted
from .sample import Sample, checked_weights, with_class_weights
from .setup import Setup, Shape
from .warm import start_from


class RobustModel(Stored, BaseEstimator, record="robust", version=3):
    loss: str | Loss
    ball: Ball | None
    l2: float | str
    l1: float
    bounds: tuple[Any, Any] | None
    norm_bound: float | None
    constraints: Any
    unpenalised: Any
    column_groups: Any
    fit_intercept: bool
    solver: str
    tol: float
    max_iter: int | None
    progress: bool | None
    # Regressors have no classes. Only a search's stand-ins hold an offset, since a scorer cannot pass one.
    class_weight: Any = None
    _offset: Floats | None = None
    _has_offset = False

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, offset: Any = None) -> Self:
        """Solve the program and certify the answer. A fit that raises leaves the estimator as it was.

        Args:
            X: An array, a DataFrame or a SciPy sparse matrix of numbers, or a Dask array or DataFrame.
            y: One target or label per row.
            sample_weight: How many repeats each row stands for.
            groups: One label per row, or several columns of them. The ball then reweights the groups' mean losses.
            offset: A known part of each row's score, such as the log of its exposure. With many classes, one for each.

        Raises:
            InfeasibleError: If no coefficients meet the constraints.
            SolverError: If no answer could be certified.
        """
        if isinstance(self.l2, str) and self.l2 != "auto":
            raise InputError(f'l2 must be "auto" or a number, not {self.l2!r}.')
        setup = self._setup(X, y, sample_weight, groups, offset)
        return self._solve(setup.problem(self.ball, self.l1, self.l2), X, self.max_iter, self.progress)

    def inference(
        self, X: Any, y: Any, *, level: float = 0.95, clusters: Any = None, repeats: bool = False
    ) -> Inference:
        """Standard errors, intervals, influence and held-out losses, as `Problem.inference` gives them.

        X and y are those of `fit`, which the certificate checks. It holds the weights, the groups and the offset.
        """
        check_is_fitted(self)
        if (certificate := getattr(self, "certificate_", None)) is None:
            raise InputError("An exported model has no certificate, which inference needs. Use the fitted one.")
        if repeats and self.class_weight is not None:
            raise InputError("A class weight is no number of repeats. Leave out repeats=True, or class_weight.")
        try:
            rows = audit(certificate, X, y)
        except CertificateError as error:
            error.add_note("Pass the X and y that this step was fitted on: in a pipeline, pipeline[:-1].transform(X).")
            raise
        return Inference(certificate, rows, level, clusters, repeats, balanced=self.class_weight == "balanced")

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
        for name in "ball", "loss":
            prefix = f"{name}__"
            inner = {key.removeprefix(prefix): settings.pop(key) for key in list(settings) if key.startswith(prefix)}
            if inner:
                given = settings.get(name, getattr(self, name))
                settings[name] = _changed(as_loss(given) if name == "loss" else given or TV(0.0), inner)
        return super().set_params(**settings)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _setup(self, X: Any, y: Any, sample_weight: Any, groups: Any, offset: Any) -> Setup:
        solver_name(self.solver, not is_dask(X))
        table, y, sample_weight, groups, offset = admitted(
            X, y=y, sample_weight=sample_weight, groups=groups, offset=offset
        )
        # `Rows` looks for NaN, so an array of floats need not be searched twice.
        table = table if is_floats(table, 2) or isinstance(table, Table) else intake.floats(table)
        y = intake.targets(y, table.shape[0], numeric=is_regressor(self), weights=sample_weight)
        given = checked_weights(sample_weight, len(y))
        weights = with_class_weights(given, y, self.class_weight)
        sample = Sample(
            table, y, given_weights=given, weights=weights, groups=groups, offset=offset, names=column_names(X)
        )
        shape = Shape(
            bounds=self.bounds,
            norm_bound=self.norm_bound,
            constraints=self.constraints,
            unpenalised=self.unpenalised,
            column_groups=self.column_groups,
            fit_intercept=bool(self.fit_intercept),
        )
        setup = Setup.measured(sample, shape, self._loss_for(y, weights))
        return setup.with_huber_threshold() if self.loss == "huber" else setup

    def _solve(self, problem: Problem, X: Any, max_iter: int | None, progress: bool | None) -> Self:
        start = start_from(self.__dict__.pop("_start", None), problem)
        solution = problem.solve(self.solver, self.tol, max_iter=max_iter, start=start, progress=progress)
        if solution.local and (gap := solution.certificate.gap) > self.tol * solution.value:
            ball = problem.objective.ball
            message = f"The program is not convex for {ball}, so the model is only proved within {gap:.3g} of optimal."
            warnings.warn(message, CvxmonoWarning, stacklevel=3)
        check_columns(self, outline(X, len(solution.coef)) if is_dask(X) else X, reset=True)
        self._adopt(solution)
        return self

    def _adopt(self, solution: Solution) -> None:
        objective, names = solution.certificate.objective, getattr(self, "feature_names_in_", None)
        self.certificate_ = replace(solution.certificate, feature_names=None if names is None else tuple(names))
        self.loss_ = objective.loss
        self.ball_ = objective.ball
        self.l2_ = objective.penalty.l2
        self.penalty_scale_ = objective.penalty.scale.reshape(len(solution.coef), -1)[:, 0].copy()
        self._has_offset = solution.certificate.offset is not None
        self.solver_, self.n_iter_ = solution.solver, solution.iterations
        self.coef_, self.intercept_ = solution.coef.T.copy(), solution.intercept
        if objective.classes is not None:
            self.classes_ = objective.classes
            self.coef_, self.intercept_ = np.atleast_2d(self.coef_), np.array(self.intercept_, ndmin=1)

    def _loss_for(self, y: Any, weights: Floats | None) -> Loss:
        raise NotImplementedError

    def _predicted(self, X: Any, y: Any, sample_weight: Any, offset: Any) -> Predicted:
        """What `score` compares."""
        if self._has_offset and offset is None and self._offset is None:
            raise InputError(
                "This model was fitted with an offset, so score needs one too: 0, if y is for one unit. In "
                "GridSearchCV or cross_validate, turn on metadata routing and call set_score_request(offset=True)."
            )
        return predicted(self, X, y, sample_weight, offset)

    def _scores(self, X: Any, offset: Any) -> Floats:
        scores = self._products(X)
        if (offset := self._offset if offset is None else offset) is None:
            return scores
        shape = scores.shape[:1] if scores.shape[1:] == (1,) else scores.shape
        if isinstance(offset, Real):
            offset = np.full(shape, offset)
        if np.shape(offset) not in (shape, (*shape, 1)):
            raise InputError(f"offset needs one number for each score: the shape {shape}, not {np.shape(offset)}.")
        if not len(scores):
            return scores
        if self.loss_.link is LOG:
            return scores + _log_exposures(offset)
        return scores + as_floats(offset, "offset", table=len(shape) == 2).reshape(scores.shape)

    def _products(self, X: Any) -> Floats:
        if is_plain(self, X) and is_floats(X, 2):
            with np.errstate(invalid="ignore"):
                scores = X @ self.coef_.T + self.intercept_
            # NaN or infinity in X shows in the scores, so only then is X itself searched.
            if np.isfinite(scores).all():
                return scores
        check_is_fitted(self)
        return intake.numbers(self, X, reset=False, empty=True) @ self.coef_.T + self.intercept_


def _log_exposures(offset: Any) -> Floats:
    """A row with no exposure has the offset -inf, and is predicted to have no events."""
    check_complete(offset, "offset")
    offset = np.ravel(offset)
    if offset.dtype.kind == "f" and np.all(offset < np.inf):
        return offset
    return as_floats(offset, "offset")


def _settings_of(part: Any) -> list[Field[Any]]:
    return [each for each in fields(part) if each.init] if is_dataclass(part) and not isinstance(part, type) else []


def _changed(part: Any, settings: dict[str, Any]) -> Any:
    if unknown := set(settings) - {each.name for each in _settings_of(part)}:
        raise InputError(f"Invalid parameter {min(unknown)!r} for {part}.")
    return replace(part, **settings)
