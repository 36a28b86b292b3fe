"""The smooth objective's Hessian in single precision, on only the rows that bend and the columns that may move.

    H = A' (W + G' (diag(sensitivity) - couplings' couplings) G) A + diag(ridge)

W holds each row's weighted curvature, and G its slope, which turns a change of scores into one of losses.
"""

from functools import cached_property
from typing import Any

import numpy as np

from ...data.matrices.matrix import Design, lengths
from ...data.tables.arrays import Floats, Indices, scale_rows, smallest
from .smoothing import Smoothed

FLAT = 1e-5  # of the mean curvature, below which a row is left out
STEADY = 0.02  # weights that would change by less than this if the losses doubled count as fixed
FEW_ROWS = 0.6  # the largest share of rows that is worth copying out
STIFF = 4  # times the mean curvature, from which a row's own term is worth taking exactly
TINY = 1e-18  # is added to each number, since products of smaller ones are denormal and slow


def single(values: Any) -> Any:
    """In single precision, and with the same layout."""
    values = values.astype(np.float32)
    values += np.float32(TINY)
    return values


class Hessian:
    """Vectors have a row for each column of the design, and a column for each score.

    Attributes:
        curvature: For one score, W. For several, each row's weight, with `chances` as in `Pieces`.
        moving: The rows whose weights move, to which `slopes`, `sensitivity` and `couplings` belong.
    """

    def __init__(self, design: Design, rows: Smoothed, ridge: Floats) -> None:
        weights, moving, sensitivity, couplings = rows.response[1:5]
        if rows.response.memory is None and sensitivity @ rows.losses[moving] < STEADY * weights[moving].sum():
            moving, sensitivity, couplings = np.empty(0, int), sensitivity[:0], couplings[:, :0]
        self.ridge, self.slopes, self.chances = ridge, single(rows.slopes[moving]), None
        self.sensitivity, self.couplings = single(sensitivity), couplings.astype(np.float32)
        self.kept: Indices | slice = slice(None)
        if rows.scores.ndim == 2:
            self.chances, curvature = single(rows.curvatures), weights
        else:
            curvature = weights * rows.curvatures
            bent = curvature > FLAT * curvature.mean()
            bent[moving] |= rows.slopes[moving] != 0
            if 0 < np.count_nonzero(bent) < FEW_ROWS * len(bent):
                self.kept, some = np.flatnonzero(bent), bent[moving]
                design = Design(design.table.converted(lambda X, mask: X[np.flatnonzero(mask)], bent))
                moving = np.searchsorted(self.kept, np.arange(len(bent))[moving][some])
                self.slopes, self.sensitivity = self.slopes[some], self.sensitivity[some]
                self.couplings = self.couplings[:, some]
        self.design, self.moving, self.curvature = design, moving, single(curvature[self.kept])

    def times(self, vector: Floats) -> Floats:
        shift = self.design.scores(vector)
        if self.chances is None:
            rise = self.slopes * shift[self.moving]
            shift *= self.curvature
        else:
            shift = np.asfortranarray(shift)
            rise = np.einsum("ik,ik->i", self.slopes, shift[self.moving])
            shift -= np.einsum("ik,ik->i", self.chances, shift)[:, None]
            shift *= self._weighted
        shift[self.moving] += scale_rows(self.slopes, self.sensitivity * rise - self.couplings @ rise @ self.couplings)
        return self.design.gradient(shift) + self.ridge * vector

    def set_aside(self, limit: int) -> None:
        """Choose the `stiff` ones of the moving rows, and work out `loads`: each row's trace, their terms aside."""
        self.loads, stiffness = self.curvature.copy(), self.sensitivity * lengths(self.slopes) ** 2
        if self.chances is not None:
            self.loads *= np.maximum(1 - np.einsum("ik,ik->i", self.chances, self.chances), 0)
        stiff, limit = np.flatnonzero(stiffness > STIFF * self.loads.mean()), min(limit, self.design.table.few)
        self.stiff = stiff if len(stiff) <= limit else stiff[smallest(-stiffness[stiff], limit)]
        stiffness[self.stiff] = 0
        self.loads[self.moving] += stiffness

    @cached_property
    def _weighted(self) -> Floats:
        assert self.chances is not None
        return scale_rows(self.chances, self.curvature)
