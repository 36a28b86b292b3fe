"""The smooth objective's Hessian in single precision, on only the rows that bend and the columns that may move.

    H = A' W A + G' (diag(sensitivity) - couplings' couplings) G + diag(ridge) + the other terms' own

W holds each row's weighted curvature. G turns a step into the change of each thing that the adversary weighs: a row's
loss, a group's mean loss, or the norm of the coefficients.
"""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from ...data.matrices.matrix import Design, lengths
from ...data.tables.arrays import Floats, Indices, scale_rows, smallest
from .smoothing import Smoothed

FLAT = 1e-5  # of the mean curvature, below which a row is left out
STEADY = 0.02  # weights that would change by less than this if the losses doubled count as fixed
FEW_ROWS = 0.6, 0.25  # the largest share of rows that is worth copying out: alone, and in groups
STIFF = 4  # times the mean curvature, from which a row's own term is worth taking exactly
TINY = 1e-18  # is added to each number, since products of smaller ones are denormal and slow


def single(values: Any) -> Any:
    """In single precision, and with the same layout."""
    values = values.astype(np.float32)
    values += np.float32(TINY)
    return values


class Hessian:
    """Vectors have a row for each column of the design, and a column for each score.

    Args:
        others: The product with the terms that are neither in the rows nor in `ridge`.
        bridges: The gradient of the norm, as a row, if the response has a last entry for it.
        pooler: Sums the rows of each group, if the groups are few. Their gradients are then the `bridges`.

    Attributes:
        curvature: For one score, W. For several, each row's weight, with `chances` as in `Pieces`.
        moving: The rows whose weights move, to which `slopes` belong.
        codes: The group of each of those, if it is the groups that `sensitivity` and `couplings` are for.
        last_scores: `A vector` on the kept rows, for the last vector that it was multiplied by.
    """

    def __init__(
        self,
        design: Design,
        rows: Smoothed,
        ridge: Floats,
        others: Callable[[Floats], Floats] | None = None,
        bridges: Floats | None = None,
        pooler: Callable[[Floats], Floats] | None = None,
    ) -> None:
        response, self.ridge, self.others, self.bridges = rows.response, ridge, others, bridges
        weights, moving, sensitivity, couplings = (
            response.weights,
            response.rows,
            response.sensitivity,
            response.couplings,
        )
        self.codes, slopes = None, rows.losses.slopes[moving] if rows.rises is None else rows.rises
        self.is_pooled = pooler is not None
        if response.pooling and pooler:
            groups = np.flatnonzero(sensitivity)
            self.bridges = pooler(single(slopes * response.pooling[1]))[groups]
            moving, slopes, sensitivity, couplings = (
                np.empty(0, int),
                slopes[:0],
                sensitivity[groups],
                couplings[:, groups],
            )
        elif response.pooling:
            self.codes, within = response.pooling
            slopes = scale_rows(slopes, within)
        elif response.memory is None and sensitivity @ rows.losses.true[moving] < STEADY * weights[moving].sum():
            moving, slopes, sensitivity, couplings = np.empty(0, int), slopes[:0], sensitivity[:0], couplings[:, :0]
        self.design, self.moving, self.slopes, self.chances = design, moving, single(slopes), None
        self.sensitivity, self.couplings = single(sensitivity), couplings.astype(np.float32)
        self.kept: Indices | slice = slice(None)
        if rows.scores.ndim == 2:
            self.chances, curvature = single(rows.losses.curvatures), weights
        else:
            curvature = weights * rows.losses.curvatures
            bent = curvature > FLAT * curvature.mean()
            bent[moving] |= (slopes != 0) if self.codes is None else (slopes != 0) & (sensitivity > 0)[self.codes]
            if 0 < np.count_nonzero(bent) < FEW_ROWS[self.codes is not None] * len(bent):
                self._keep(bent)
        self.curvature = single(curvature[self.kept])

    def times(self, vector: Floats) -> Floats:
        self.last_scores = scores = np.asfortranarray(self.design.scores(vector))
        if self.chances is None:
            rise = self.slopes * scores[self.moving]
            shift = scores * self.curvature
        else:
            rise = np.einsum("ik,ik->i", self.slopes, scores[self.moving])
            shift = scores - np.einsum("ik,ik->i", self.chances, scores)[:, None]
            shift *= self._weighted
        product = self.ridge * vector
        if self.codes is not None:
            rise = np.bincount(self.codes, rise, len(self.sensitivity)).astype(np.float32)
        if self.bridges is not None:
            rise = np.append(rise, self.bridges @ vector)
        change = self.sensitivity * rise - self.couplings @ rise @ self.couplings
        if self.bridges is not None:
            product += change[len(self.slopes) :] @ self.bridges
        shift[self.moving] += scale_rows(
            self.slopes, change[: len(self.slopes)] if self.codes is None else change[self.codes]
        )
        if self.others:
            product += self.others(vector)
        return self.design.gradient(shift) + product

    def set_aside(self, limit: int) -> None:
        """Choose the `stiff` ones of the moving rows, and work out `loads`: each row's trace, their terms aside."""
        self.loads = self.curvature.copy()
        if self.chances is not None:
            self.loads *= np.maximum(1 - np.einsum("ik,ik->i", self.chances, self.chances), 0)
        if self.codes is not None:
            self.stiff = np.empty(0, np.intp)
            return
        stiffness = self.sensitivity[: len(self.slopes)] * lengths(self.slopes) ** 2
        stiff, limit = np.flatnonzero(stiffness > STIFF * self.loads.mean()), min(limit, self.design.table.few)
        self.stiff = stiff if len(stiff) <= limit else stiff[smallest(-stiffness[stiff], limit)]
        stiffness[self.stiff] = 0
        self.loads[self.moving] += stiffness

    def _keep(self, bent: Any) -> None:
        """Go on with a copy of some rows."""
        self.kept, some = np.flatnonzero(bent), bent[self.moving]
        self.design = Design(self.design.table.converted(lambda X, mask: X[np.flatnonzero(mask)], bent))
        self.slopes = self.slopes[some]
        if self.codes is not None:
            self.codes = self.codes[some]
            return
        self.moving = np.searchsorted(self.kept, np.arange(len(bent))[self.moving][some])
        units = np.append(some, np.ones(len(self.sensitivity) - len(some), bool))
        self.sensitivity, self.couplings = self.sensitivity[units], self.couplings[:, units]

    @cached_property
    def _weighted(self) -> Floats:
        assert self.chances is not None
        return scale_rows(self.chances, self.curvature)
