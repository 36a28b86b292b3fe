"""The mean loss as a function of the coefficients in a working set, and its Hessian as it was when last measured."""

from dataclasses import replace
from functools import partial

import numpy as np

from ...data.matrices.table import as_dense
from ...data.tables.arrays import Floats, Indices, Matrix, in_slices
from ...program.losses.base import Loss
from ..reduce.columns import entries_of, narrow
from ..scaling import Scaled
from .factor import FreeInverse

NEARLY_ALL = 0.7  # of the columns, from which copying them out saves too little


class Model:
    """A point has an entry for each of `columns`, in the order that they joined, and then the intercept.

    For least squares the Hessian never changes, and the gradient follows from it with no pass over the rows.

    Attributes:
        program: The program on those columns.
        curvatures: The rows' weights in `gram`.
        inverse: That of the Hessian and the penalty's on the free entries.
    """

    def __init__(self, whole: Scaled, columns: Indices, theta: Floats) -> None:
        self.whole, self.inverse = whole, FreeInverse()
        self._choose(columns)
        self.measure(theta[self.entries])

    @property
    def is_whole(self) -> bool:
        return len(self.columns) == self.whole.width

    def narrowed(self, program: Scaled) -> Scaled:
        """The working set's part of a program that differs from `whole` only in its penalty."""
        return program if self.is_whole else replace(self.program, penalty=program.penalty.columns(self.columns))

    def measure(self, theta: Floats) -> None:
        """Take the Hessian at a point."""
        program = self.program
        if program.loss.quadratic:
            self.curvatures = 2 * program.shares
            self.gram = program.design.gram(self.curvatures)
            self._take_targets()
        else:
            self.curvatures = program.shares * derivatives(program.loss, program.scores(theta), program.y)[2]
            self.gram = program.design.gram(self.curvatures)
        self.inverse.clear()

    def at(self, theta: Floats) -> tuple[float, Floats]:
        """The mean loss and its gradient."""
        program = self.program
        if program.loss.quadratic:
            pull = self.gram @ theta + self.first_pull
            return max(self.first_value + float((pull + self.first_pull) @ theta) / 2, 0), pull
        losses, slopes, _ = derivatives(program.loss, program.scores(theta), program.y)
        self.duals = program.shares * slopes
        return float(program.shares @ losses), program.design.gradient(self.duals)

    def whole_force(self, theta: Floats) -> Floats:
        """How the rows pull on every column at the last point."""
        program = self.program
        duals = self.curvatures * (program.scores(theta) - program.y) if program.loss.quadratic else self.duals
        return -self.whole.design.gradient(duals)

    def grow(self, more: Indices) -> None:
        """Add some columns, and their rows of the Gram matrix."""
        old = self.gram
        before = self.entries
        count = len(self.columns)
        self._choose(np.append(self.columns, more))
        place = np.empty(self.whole.shape[0], np.intp)
        place[self.entries] = np.arange(len(self.entries))
        self.inverse.members = place[before[self.inverse.members]]
        if self.is_whole:
            self.gram = self.program.design.gram(self.curvatures)
        else:
            new = slice(count, count + len(more))
            self.gram = np.empty((len(self.entries),) * 2)
            self.gram[:count, :count] = old[:count, :count]
            if self.whole.has_intercept:
                self.gram[-1, place[before]] = self.gram[place[before], -1] = old[-1]
            rows = self.program.design.table.total(partial(_cross, new), self.curvatures)
            self.gram[new], self.gram[:, new] = rows, rows.T
        if self.program.loss.quadratic:
            self._take_targets()

    def _choose(self, columns: Indices) -> None:
        whole = self.whole
        if len(columns) > NEARLY_ALL * whole.width:
            self.columns, self.program = np.arange(whole.width), whole
        else:
            self.columns, self.program = columns, narrow(whole, columns)
        self.entries = entries_of(whole, self.columns)

    def _take_targets(self) -> None:
        program = self.program
        self.first_pull = -program.design.gradient(self.curvatures * program.y)
        self.first_value = float(program.shares @ program.y**2)


def derivatives(loss: Loss, scores: Floats, y: Floats) -> tuple[Floats, Floats, Floats]:
    """The value, slope and curvature in each row of a loss that has no kinks."""

    def first(scores: Floats, y: Floats) -> tuple[Floats, Floats, Floats]:
        values, slopes, curvatures = loss.pieces(scores, y)
        assert curvatures is not None
        return values[0], slopes[0], curvatures[0]

    return in_slices(first, scores, y)


def _cross(new: slice, A: Matrix, weights: Floats) -> Floats:
    return as_dense((A[:, new].T * weights) @ A)
