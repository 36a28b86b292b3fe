"""The smooth objective's Hessian in single precision, on only the rows that bend and the columns that may move.

    H = A' W A + G' (diag(sensitivity) - couplings' couplings) G + diag(ridge)

W holds each row's weighted curvature. G turns a step into the change of each thing that the adversary weighs: a row's
loss, a group's mean loss, or the norm of the coefficients.
"""

from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ...data.matrices.matrix import Design, lengths
from ...data.matrices.table import take_rows
from ...data.tables.arrays import Floats, Indices, Mask, scale_rows, smallest
from .. import costs
from ..adversaries.base import NO_ROWS
from .smoothing import Smoothed

FLAT = 1e-5  # of the mean curvature, below which a row is left out
STEADY = 0.02  # weights that would change by less than this if the losses doubled count as fixed
FEW_ROWS, FEW_ROWS_IN_GROUPS = 0.6, 0.25  # the largest share of the rows that is worth copying out
STIFF = 4  # times the mean curvature, from which a row's own term is worth taking exactly
TINY = 1e-18  # is added to each number, since products of smaller ones are denormal and slow


def single(values: Any) -> Any:
    """In single precision, and with the same layout."""
    values = values.astype(np.float32)
    values += np.float32(TINY)
    return values


class Weighed(NamedTuple):
    """G and the adversary's Hessian, in the fields that `Hessian` describes."""

    moving: Indices | slice
    slopes: Floats
    sensitivity: Floats
    couplings: Floats
    codes: Indices | None = None
    bridges: Floats | None = None


def _weighed(rows: Smoothed, bridges: Floats | None, pooler: Callable[[Floats], Floats] | None) -> Weighed:
    response = rows.response
    moving = response.rows
    sensitivity = response.sensitivity
    couplings = response.couplings
    slopes = rows.losses.slopes[moving] if rows.rises is None else rows.rises
    if response.pooling:
        codes, within = response.pooling
        if pooler is None:
            return Weighed(moving, scale_rows(slopes, within), sensitivity, couplings, codes=codes)
        groups = np.flatnonzero(sensitivity)
        gradients = pooler(single(slopes * within))[groups]
        return Weighed(NO_ROWS, slopes[:0], sensitivity[groups], couplings[:, groups], bridges=gradients)
    if response.memory is None and sensitivity @ rows.losses.true[moving] < STEADY * response.weights[moving].sum():
        return Weighed(NO_ROWS, slopes[:0], sensitivity[:0], couplings[:, :0])
    return Weighed(moving, slopes, sensitivity, couplings, bridges=bridges)


class Hessian:
    """Vectors have a row for each column of the design, and a column for each score.

    Args:
        bridges: The gradient of the norm, as a row, if the response has a last entry for it.
        pooler: Sums the rows of each group, if the groups are few. Their gradients are then the `bridges`.

    Attributes:
        ridge: The diagonal, which is the caller's to set.
        kept: The rows of the given design that `design` holds.
        curvature: For one score, W. For several, each row's weight, with `chances` as in `Pieces`.
        moving: The rows whose weights move, to which `slopes` belong.
        codes: The group of each of those, if it is the groups that `sensitivity` and `couplings` are for.
        stiff: Those of the moving rows that a preconditioner is to take exactly.
        loads: Each row's trace, without the terms of those.
        last_scores: `A vector` on the kept rows, for the last vector that it was multiplied by.
    """

    def __init__(
        self,
        design: Design,
        rows: Smoothed,
        bridges: Floats | None = None,
        pooler: Callable[[Floats], Floats] | None = None,
    ) -> None:
        weighed = _weighed(rows, bridges, pooler)
        self.design = design
        self.is_pooled = pooler is not None
        self.ridge: Floats = np.zeros((design.shape[1], *rows.scores.shape[1:]), np.float32)
        self.moving = weighed.moving
        self.slopes = single(weighed.slopes)
        self.sensitivity = single(weighed.sensitivity)
        self.couplings: Floats = weighed.couplings.astype(np.float32)
        self.codes = weighed.codes
        self.bridges = weighed.bridges
        self.kept: Indices | slice = slice(None)
        self.chances = single(rows.losses.curvatures) if rows.scores.ndim == 2 else None
        curvature = rows.response.weights
        if self.chances is None:
            curvature = curvature * rows.losses.curvatures
            self._drop_flat_rows(curvature, weighed)
        self.curvature = single(curvature[self.kept])
        self.loads = self.curvature.copy()
        if self.chances is not None:
            self.loads *= np.maximum(1 - np.einsum("ik,ik->i", self.chances, self.chances), 0)
        self.stiff = NO_ROWS
        self.last_scores: Floats = np.empty(0)

    def times(self, vector: Floats) -> Floats:
        self.last_scores = scores = np.asfortranarray(self.design.scores(vector))
        if self.chances is None:
            rises = self.slopes * scores[self.moving]
            duals = scores * self.curvature
        else:
            rises = np.einsum("ik,ik->i", self.slopes, scores[self.moving])
            duals = scores - np.einsum("ik,ik->i", self.chances, scores)[:, None]
            duals *= self._weighted
        if self.codes is not None:
            rises = np.bincount(self.codes, rises, len(self.sensitivity)).astype(np.float32)
        if self.bridges is not None:
            rises = np.append(rises, self.bridges @ vector)

        changes = self.sensitivity * rises - self.couplings @ rises @ self.couplings
        product = self.ridge * vector
        if self.bridges is not None:
            product += changes[len(self.slopes) :] @ self.bridges
        by_row = changes[: len(self.slopes)] if self.codes is None else changes[self.codes]
        duals[self.moving] += scale_rows(self.slopes, by_row)
        return self.design.gradient(duals) + product

    def set_aside(self, limit: int) -> None:
        """Choose at most so many `stiff` rows, and add the terms of the other moving ones to `loads`."""
        if self.codes is not None:
            return
        stiffness = self.sensitivity[: len(self.slopes)] * lengths(self.slopes) ** 2
        stiff = np.flatnonzero(stiffness > STIFF * self.loads.mean())
        limit = min(limit, self.design.table.few)
        self.stiff = stiff if len(stiff) <= limit else stiff[smallest(-stiffness[stiff], limit)]
        stiffness[self.stiff] = 0
        self.loads[self.moving] += stiffness

    def _drop_flat_rows(self, curvature: Floats, weighed: Weighed) -> None:
        counts = weighed.slopes != 0
        if self.codes is not None:
            counts &= (weighed.sensitivity > 0)[self.codes]
        bent = curvature > FLAT * curvature.mean()
        bent[self.moving] |= counts
        few = FEW_ROWS if self.codes is None else FEW_ROWS_IN_GROUPS
        table, count = self.design.table, np.count_nonzero(bent)
        # On a cluster a shorter pass still waits as long, unless the rows are so few that they come to the client.
        is_quicker = count <= table.few or costs.product(table, 1) > 2 * table.latency
        if 0 < count < few * len(bent) and is_quicker:
            self._keep(bent)

    def _keep(self, bent: Mask) -> None:
        """Go on with a copy of some rows."""
        self.kept = np.flatnonzero(bent)
        self.design = Design(self.design.table.converted(lambda X, mask: take_rows(X, np.flatnonzero(mask)), bent))
        still_moving = bent[self.moving]
        self.slopes = self.slopes[still_moving]
        if self.codes is not None:
            self.codes = self.codes[still_moving]
            return
        self.moving = np.searchsorted(self.kept, np.arange(len(bent))[self.moving][still_moving])
        with_bridges = np.append(still_moving, np.ones(len(self.sensitivity) - len(still_moving), bool))
        self.sensitivity = self.sensitivity[with_bridges]
        self.couplings = self.couplings[:, with_bridges]

    @cached_property
    def _weighted(self) -> Floats:
        assert self.chances is not None
        return scale_rows(self.chances, self.curvature)
