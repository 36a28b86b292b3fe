"""The size of each column under the row weights, found without copying X or making it dense."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from ...data.matrices.matrix import Design, Standardised
from ...data.matrices.table import BLOCK, as_dense
from ...data.tables.arrays import Floats, Matrix
from ...program.objective import Rows


@dataclass(frozen=True, eq=False)
class Columns:
    """Sizes that change with a column's unit as the column does.

    Attributes:
        centre: The mean, or zero for a model with no intercept.
        deviation: The root mean square around `centre`, which is zero for a constant column.
        span: The largest value minus the smallest.
        two_valued: Which columns take just two values, as one-hot columns do.
    """

    rows: Rows
    fit_intercept: bool
    centre: Floats
    deviation: Floats
    span: Floats
    two_valued: Any

    @classmethod
    def measured(cls, rows: Rows, fit_intercept: bool) -> "Columns":
        found = rows.table.total(_Range.of, rows.shares)
        low, high, mean = found.low, found.high, np.clip(found.mean, found.low, found.high)
        # Values that differ only in their last digits are one value, or standardising would magnify the rounding.
        varies = high - low > 1e-14 * np.abs(mean)
        variance = _column_means(np.square, rows, mean) * varies
        # The variance reaches this bound (Bhatia and Davis's) only when every value is at one end of the range.
        two_valued = varies & (variance >= 0.9999 * (high - mean) * (mean - low))
        if fit_intercept:
            return cls(rows, True, mean, np.sqrt(variance), high - low, two_valued)
        return cls(rows, False, np.zeros_like(mean), np.sqrt(variance + mean**2), high - low, two_valued)

    def standard_scale(self) -> Floats:
        """The standard deviation. A constant column, whose coefficient is zero under any scale, gets its own size."""
        return np.where(self.deviation > 0, self.deviation, np.abs(self.centre) + (self.centre == 0))

    def effect_scale(self) -> Floats:
        """The change in a column whose effect a prior describes: one standard deviation, or a switch of value.

        A rare indicator has a tiny standard deviation, which would leave it all but unpenalised.
        """
        return np.maximum(self.standard_scale(), self.span * self.two_valued)

    def entry_scale(self) -> Floats:
        """Variance over mean absolute deviation: for a column of mostly zeros, half the size of its other entries."""
        absolute = _column_means(np.abs, self.rows, self.centre)
        return np.divide(self.deviation**2, absolute, out=self.standard_scale(), where=self.deviation > 0)

    def design(self, scale: Floats, kept: Any = slice(None)) -> Design:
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
        shift = self.centre * (table.total(lambda X: np.bincount(X.indices, minlength=X.shape[1])) == table.shape[0])
        return Standardised(table, shift, scale, self.fit_intercept).take(slice(None))


@dataclass(frozen=True, eq=False)
class _Range:
    """Each column's ends and weighted sum in some rows. Those of two blocks add up to those of both."""

    low: Floats
    high: Floats
    mean: Floats

    @classmethod
    def of(cls, X: Matrix, shares: Floats) -> "_Range":
        return cls(as_dense(X.min(axis=0)).ravel(), as_dense(X.max(axis=0)).ravel(), shares @ X)

    def __add__(self, other: "_Range") -> "_Range":
        return _Range(np.minimum(self.low, other.low), np.maximum(self.high, other.high), self.mean + other.mean)


def _column_means(function: Callable[[Floats], Floats], rows: Rows, centre: Floats) -> Floats:
    """The weighted mean of `function(x - centre)` in each column."""
    return rows.table.total(partial(_column_sums, function, centre), rows.shares)


def _column_sums(function: Callable[[Floats], Floats], centre: Floats, X: Matrix, shares: Floats) -> Floats:
    if sparse.issparse(X):
        width, stored = X.shape[1], np.repeat(shares, np.diff(X.indptr))
        has_zeros = np.bincount(X.indices, minlength=width) < X.shape[0]
        zeros = np.maximum(shares.sum() - np.bincount(X.indices, stored, width), 0) * has_zeros
        return np.bincount(X.indices, stored * function(X.data - centre[X.indices]), width) + zeros * function(centre)
    step = max(BLOCK // X.shape[1], 16)
    return np.sum([shares[at : at + step] @ function(X[at : at + step] - centre) for at in range(0, len(X), step)], 0)
