"""From an estimator's settings and a sample to a `Problem`, whose penalties act on standardised columns."""

import warnings
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from scipy.optimize import LinearConstraint
from scipy.special import ndtri

from ...data.matrices.cells import find_huge_cells, with_cells
from ...data.matrices.table import Table
from ...data.tables.arrays import Floats, Mask, is_floats
from ...errors import CvxmonoWarning, InputError
from ...problem import Problem
from ...program.balls import TV, Ball
from ...program.balls.base import as_ball
from ...program.losses import Absolute, Huber, Loss
from ...program.objective import Rows
from .columns import Columns
from .default_penalty import default_penalty, quartiles
from .sample import Sample

FILL = 1e9  # a cell this large, and this many times as large as others in its column, is hardly a measurement


@dataclass(frozen=True)
class Shape:
    """The settings of an estimator that say which coefficients there are, and what limits them."""

    bounds: tuple[Any, Any] | None
    norm_bound: float | None
    constraints: Any
    unpenalised: Any
    column_groups: Any
    fit_intercept: bool


@dataclass(frozen=True, eq=False)
class Setup:
    """A sample whose columns have been measured, which can be stated under any ball and penalties."""

    sample: Sample
    shape: Shape
    loss: Loss
    rows: Rows
    columns: Columns

    @classmethod
    def measured(cls, sample: Sample, shape: Shape, loss: Loss) -> "Setup":
        X = sample.X
        # The norms are needed anyway, and finite ones spare a search for NaN.
        if is_floats(X, 2) and np.isfinite((table := Table(X)).norms).all():
            X = table
        rows = Rows.checked(X, sample.y, sample.weights, loss, copy=False, offset=sample.offset)
        columns = Columns.measured(_without_fill_values(rows, sample.names), shape.fit_intercept)
        return cls(sample=sample, shape=shape, loss=loss, rows=rows, columns=columns)

    def problem(self, ball: Ball | None, l1: float, l2: float | str) -> Problem:
        """None is the default ball, and "auto" the default ridge penalty."""
        sample = self.sample
        shape = self.shape
        scale = self.columns.standard_scale()
        ball = self._default_ball() if ball is None else as_ball(ball).measured_in(scale)
        if isinstance(l2, str):
            # One scale serves l2, l1 and the norm bound, and a caller's own l1 or bound refers to standard columns.
            l2, scale = self._shared_penalty if l1 or shape.norm_bound is not None else self._penalty_by_column
        if shape.unpenalised is not None:
            scale = np.where(_chosen(shape.unpenalised, sample.names, len(scale)), 0, scale)
        problem = Problem(
            # A table has been checked, and keeps the sums that measured it.
            self.rows.table if self.rows.present.all() else sample.X,
            sample.y,
            self.loss,
            ball,
            l2=l2,
            l1=l1,
            bounds=shape.bounds,
            norm_bound=shape.norm_bound,
            penalty_scale=scale,
            constraints=_by_column(shape.constraints, len(scale)),
            column_groups=_column_groups(shape.column_groups, sample.names),
            groups=sample.groups,
            fit_intercept=shape.fit_intercept,
            sample_weight=sample.weights,
            offset=sample.offset,
            copy=False,
        )
        problem.feature_names = sample.names
        return problem

    def with_huber_threshold(self) -> "Setup":
        """The errors' spread comes from a median fit: least squares would let outliers set their own threshold."""
        rows = self.columns.rows
        l2, scale = default_penalty(self.columns, Absolute(), self.sample.repeats, per_column=True)
        median = Problem(
            rows.X,
            rows.y,
            Absolute(),
            l2=l2,
            penalty_scale=scale,
            fit_intercept=self.shape.fit_intercept,
            sample_weight=rows.shares,
            offset=rows.offset,
            copy=False,
        ).solve()
        typical = quartiles(np.abs(rows.scores(median.coef, median.intercept) - rows.y), rows.shares)[1]
        # More than half of the errors can be zero, as when there are more columns than rows.
        targets = rows.y if rows.offset is None else rows.y - rows.offset
        least = 0.01 * (np.ptp(quartiles(targets, rows.shares)) or median.value)
        spread = max(typical / ndtri(0.75), least) or 1.0
        return replace(self, loss=Huber(Huber.threshold * spread))

    @cached_property
    def _shared_penalty(self) -> tuple[float, Floats]:
        return default_penalty(self.columns, self.loss, self.sample.repeats, per_column=False)

    @cached_property
    def _penalty_by_column(self) -> tuple[float, Floats]:
        return default_penalty(self.columns, self.loss, self.sample.repeats, per_column=True)

    def _default_ball(self) -> TV:
        """The worst row gains one repeat's weight, or the lightest row's if that is less: a weight at most doubles."""
        least, repeats = float(self.columns.rows.shares.min()), self.sample.repeats
        return TV(1 / repeats if least * repeats > 1 - 1e-12 else least)


def _column_groups(groups: Any, names: tuple[str, ...] | None) -> Any:
    if not isinstance(groups, str):
        return groups
    if groups != "names":
        raise InputError(f'column_groups must be one label for each column, or "names", not {groups!r}.')
    if names is None:
        raise InputError(
            'column_groups="names" needs a table with named columns, as from '
            'TableEncoder().set_output(transform="pandas"). Otherwise pass the fitted encoder\'s column_groups_.'
        )
    return [name.partition("=")[0] for name in names]


def _chosen(columns: Any, names: tuple[str, ...] | None, width: int) -> Mask:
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
    if not (huge := find_huge_cells(rows.table, FILL, least=FILL)):
        return rows
    advice = "It is fitted as it stands, which can make its column useless. If it means missing, fill it in."
    warnings.warn(f"{huge.describe(np.flatnonzero(rows.present), names)} {advice}", CvxmonoWarning, stacklevel=3)
    return replace(rows, X=with_cells(rows.table, huge.rows, huge.columns, huge.typical))
