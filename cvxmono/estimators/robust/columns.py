"""The size of each column under the row weights, found without copying X or making it dense."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import sparse

from ...data.matrices.matrix import Design, Standardised
from ...data.matrices.table import BLOCK, Table, as_dense
from ...data.tables.arrays import Floats, Indices, Mask, Matrix
from ...program.objective import Rows

_FOLD = 64  # rows that are reduced as one, and that make a sample


@dataclass(frozen=True, eq=False)
class Columns:
    """Sizes that change with a column's unit as the column does.

    Attributes:
        centre: The mean, or zero for a model with no intercept.
        deviation: The root mean square around `centre`, which is zero for a constant column.
        gap: The distance between the values of a column that takes just two, and otherwise zero.
    """

    rows: Rows
    fit_intercept: bool
    centre: Floats
    deviation: Floats
    gap: Floats

    @classmethod
    def measured(cls, rows: Rows, fit_intercept: bool) -> "Columns":
        mean, variance = _moments(rows)
        ends = _ends(rows.table, mean, variance)
        mean, span = np.clip(mean, ends.low, ends.high), ends.high - ends.low
        # Values that differ only in their last digits are one value, or standardising would magnify the rounding.
        variance = np.where(span > 1e-14 * np.abs(mean), variance, 0)
        gap = np.where((variance > 0) & ends.is_all(mean, variance), span, 0)
        if fit_intercept:
            return cls(rows, True, mean, np.sqrt(variance), gap)
        return cls(rows, False, np.zeros_like(mean), np.sqrt(variance + mean**2), gap)

    @property
    def two_valued(self) -> Mask:
        """Which columns take just two values, as one-hot columns do."""
        return self.gap > 0

    def standard_scale(self) -> Floats:
        """The standard deviation. A constant column, whose coefficient is zero under any scale, gets its own size."""
        return np.select([self.deviation > 0, self.centre != 0], [self.deviation, np.abs(self.centre)], 1.0)

    def effect_scale(self) -> Floats:
        """The change in a column whose effect a prior describes: one standard deviation, or a switch of value.

        A rare indicator has a tiny standard deviation, which would leave it all but unpenalised.
        """
        return np.maximum(self.standard_scale(), self.gap)

    def entry_scale(self) -> Floats:
        """Variance over mean absolute deviation: for a column of mostly zeros, half the size of its other entries."""
        absolute = _column_means(np.abs, self.rows, self.centre)
        return np.divide(self.deviation**2, absolute, out=self.standard_scale(), where=self.deviation > 0)

    def design(self, scale: Floats, kept: Indices | slice = slice(None)) -> Design:
        """The centred columns over `scale`, for products with vectors. Some may be `kept` and the rest left out."""
        table, centre = self.rows.table, self.centre[kept]
        if len(centre) < len(scale):
            table = table.converted(lambda X: X[:, kept])
        return Standardised(table, centre, scale[kept], self.fit_intercept)

    def gram_design(self, scale: Floats) -> Design:
        """The same model as `design`, up to a shift of the intercept, for Gram matrices."""
        table = self.rows.table
        if not table.is_sparse:
            return self.design(scale).take(slice(None)) if table.entries <= 20 * BLOCK else self.design(scale)
        # Only a column with no zeros can lie far from zero, and centring it costs no sparsity.
        stored = table.total(lambda X: np.bincount(X.indices, minlength=X.shape[1]))
        shift = np.where(stored == table.shape[0], self.centre, 0)
        return Standardised(table, shift, scale, self.fit_intercept).take(slice(None))


@dataclass(frozen=True, eq=False)
class _Range:
    """Each column's ends in some rows. Those of two blocks add up to those of both."""

    low: Floats
    high: Floats

    @classmethod
    def of(cls, X: Matrix) -> "_Range":
        if not sparse.issparse(X) and X.flags.c_contiguous and len(X) > 16 * _FOLD:
            whole = len(X) // _FOLD * _FOLD
            # NumPy reduces long rows several times quicker than short ones.
            folded = X[:whole].reshape(-1, _FOLD * X.shape[1])
            X = np.vstack([folded.min(axis=0).reshape(_FOLD, -1), folded.max(axis=0).reshape(_FOLD, -1), X[whole:]])
        return cls(as_dense(X.min(axis=0)).ravel(), as_dense(X.max(axis=0)).ravel())

    def __add__(self, other: "_Range") -> "_Range":
        return _Range(np.minimum(self.low, other.low), np.maximum(self.high, other.high))

    def is_all(self, mean: Floats, variance: Floats) -> Mask:
        """Whether the ends are a column's only values: just then is its variance at Bhatia and Davis's bound."""
        tight = self.high - self.low <= 1e-14 * np.abs(mean)
        return tight | (variance >= 0.9999 * (self.high - mean) * (mean - self.low))


def _moments(rows: Rows) -> tuple[Floats, Floats]:
    """Each column's mean and variance. The norms give the variance, unless the difference would lose its digits."""
    mean = rows.table.total(lambda X, shares: shares @ X, rows.shares)
    if rows.shares.min() == rows.shares.max():
        squares = rows.norms**2 / len(rows.shares)
        variance, far = squares - mean**2, np.flatnonzero(mean**2 > 0.999 * squares)
        if 4 * len(far) <= len(mean):
            if len(far):
                variance[far] = rows.table.total(
                    lambda X, part: _column_sums(np.square, mean[far], X[:, far], part), rows.shares
                )
            return mean, variance
    return mean, _column_means(np.square, rows, mean)


def _ends(table: Table, mean: Floats, variance: Floats) -> _Range:
    """The columns' ends, or those of a sample if they already show that every column has values between."""
    if table.is_local and not table.is_sparse:
        sample = _Range.of(table.take(slice(None, None, table.shape[0] // _FOLD + 1)))
        if not sample.is_all(mean, variance).any():
            return sample
    return table.total(_Range.of)


def _column_means(function: Callable[[Floats], Floats], rows: Rows, centre: Floats) -> Floats:
    """The weighted mean of `function(x - centre)` in each column."""
    return rows.table.total(partial(_column_sums, function, centre), rows.shares)


def _column_sums(function: Callable[[Floats], Floats], centre: Floats, X: Matrix, shares: Floats) -> Floats:
    if sparse.issparse(X):
        width, stored = X.shape[1], np.repeat(shares, np.diff(X.indptr))
        has_zeros = np.bincount(X.indices, minlength=width) < X.shape[0]
        zeros = np.where(has_zeros, np.maximum(shares.sum() - np.bincount(X.indices, stored, width), 0), 0)
        return np.bincount(X.indices, stored * function(X.data - centre[X.indices]), width) + zeros * function(centre)
    step = max(BLOCK // X.shape[1], 16)
    return np.sum([shares[at : at + step] @ function(X[at : at + step] - centre) for at in range(0, len(X), step)], 0)
