"""The columns that a Newton step works on, and their part of the Hessian's diagonal."""

from typing import NamedTuple

import numpy as np

from ...data.matrices.matrix import Design
from ...data.matrices.table import take_columns, with_entries
from ...data.tables.arrays import Floats, Indices, Mask, Matrix
from .hessian import Hessian

NARROW = 0.7  # the largest share of the columns that is worth copying out
SPARE = 1.5  # times as many columns as are needed may stay in such a copy
CHANGED = 0.2  # of the rows' curvature: until so much has moved, the Hessian's diagonal is much as it was
LEAST_VARIANCE = 1e-3  # of a column's mean square, below which single precision cannot tell it


class Columns(NamedTuple):
    """Some rows of theta, and the design in single precision on those alone."""

    which: Indices | slice
    design: Design

    def covering(self, moving: Mask, whole: Design) -> "Columns":
        """Those for a step in the `moving` entries: these same ones if they suit, and else a copy or the whole."""
        used = moving if moving.ndim == 1 else moving @ np.ones(moving.shape[1], np.float32) > 0
        count = np.count_nonzero(used)
        held = used[self.which]
        are_few = 0 < count < NARROW * len(used)
        has_all = np.count_nonzero(held) == count
        if has_all and (len(held) <= SPARE * count or not are_few):
            return self
        if not are_few:
            return Columns(slice(None), whole)
        which = np.flatnonzero(used)
        return Columns(which, Design(whole.table.converted(lambda X: take_columns(X, which))))


class Sizes(NamedTuple):
    """The columns' means and mean squares.

    Attributes:
        means: What a diagonal preconditioner may leave to the intercept, and so zero if there is none.
        shares: The weights of sparse rows in those. Dense columns differ in size far more than in the rows that they
            meet, so they are measured once, with even weights.
    """

    means: Floats
    squares: Floats
    shares: Floats | None

    @property
    def variances(self) -> Floats:
        return np.maximum(self.squares - self.means**2, LEAST_VARIANCE * self.squares)


def sizes_of(design: Design, hessian: Hessian, has_intercept: bool, last: Sizes | None) -> Sizes:
    """Those under the Hessian's weights, or the `last` of this design if they are near enough."""
    count = design.shape[0]
    if design.table.is_sparse:
        shares: Floats = np.zeros(count, np.float32)
        shares[hessian.kept] = hessian.loads / np.float32(float(hessian.loads.sum()) + 1e-30)
        if last is not None and last.shares is not None and np.abs(shares - last.shares).sum() <= CHANGED:
            return last
        means = hessian.design.gradient(shares[hessian.kept])
        squares = hessian.design.table.total(_weighted_squares, shares[hessian.kept])
        sizes = Sizes(means, squares, shares)
    elif last is not None:
        return last
    else:
        sizes = Sizes(design.table.sums / count, design.table.norms**2 / count, shares=None)
    sizes.means[-1 if has_intercept else slice(None)] = 0
    return sizes


def _weighted_squares(X: Matrix, weights: Floats) -> Floats:
    return with_entries(X, X.data**2).T @ weights
