"""A Hessian that couples the rows of each group, and a way to solve wide systems that have such terms."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from ...data.matrices.matrix import Design
from ...data.matrices.table import as_dense
from ...data.tables.arrays import Floats, scale_rows
from ...program.groups import Groups
from .direct import factorise
from .iterative import OverColumns
from .system import Curvature, System

FEW_ROWS, MOST_ROWS = 1000, 5000  # in U: all if they are so few, and never more
STIFF = 100  # a row's curvature over the penalty's, from which it would cost many iterations
SOFTEST = 1e-8  # of its whole diagonal entry: the least curvature of its own that a coefficient is taken to have


@dataclass(frozen=True, eq=False)
class Pooled:
    """`W = rows + sum over groups of weight v v'`, where v holds the `slopes` of the group's rows."""

    rows: Curvature
    groups: Groups
    slopes: Floats
    weights: Floats

    @property
    def diagonal(self) -> Floats:
        return self.rows.diagonal + scale_rows(self.slopes**2, self.weights[self.groups.codes])

    def rises(self, shift: Floats) -> Floats:
        """`v . shift` for each group."""
        return self.groups.totals(self.slopes * shift if shift.ndim == 1 else np.einsum("ik,ik->i", self.slopes, shift))

    def times(self, shift: Floats) -> Floats:
        return self.rows.times(shift) + scale_rows(self.slopes, (self.weights * self.rises(shift))[self.groups.codes])

    def gram(self, design: Design) -> Floats:
        codes, gram = self.groups.codes, self.rows.gram(design)
        slopes = scale_rows(self.slopes, np.sqrt(self.weights)[codes]).reshape(len(codes), -1)
        sums = [design.pooled(codes, len(self.weights), each) for each in slopes.T]
        blocks = gram.reshape(design.shape[1], len(sums), design.shape[1], len(sums))
        for one, other in np.ndindex(len(sums), len(sums)):
            blocks[:, one, :, other] += as_dense(sums[one].T @ sums[other])
        return blocks.reshape(gram.shape)


class LowRank(OverColumns):
    """`OverColumns` for one score per row. The Hessian is a diagonal plus U'U, which Woodbury's formula inverts.

    U has a row for each stiff row of A, group and constraint. The conjugate gradients mend what rounding and the ball's
    variables leave.
    """

    def __init__(self, system: System) -> None:
        super().__init__(system)
        design = system.design
        rows = system.rows
        size = len(system.diagonal)
        parts = []
        if isinstance(rows, Pooled) and len(rows.weights) <= MOST_ROWS:
            roots = rows.slopes * np.sqrt(rows.weights)[rows.groups.codes]
            parts.append(design.pooled(rows.groups.codes, len(rows.weights), roots))
            rows = rows.rows
        own = np.maximum(system.diagonal, SOFTEST * self.diagonal[:size])
        stiff = np.arange(len(weights := rows.diagonal))
        if len(stiff) > FEW_ROWS:
            loads = weights * design.squares.scores(1 / own * (system.diagonal > 0))
            stiff = np.argsort(-loads)[: min(np.count_nonzero(loads > STIFF), MOST_ROWS)]
            own = own + design.squares.gradient(np.where(np.isin(np.arange(len(loads)), stiff), 0, weights))
        parts.append(design.explicit[stiff] * np.sqrt(weights[stiff])[:, None])
        if system.outer is not None:
            parts.append(system.outer[None])
        if system.factor is not None and system.factor.shape[0] <= MOST_ROWS:
            parts.append(sparse.csr_array(system.factor) @ sparse.eye_array(system.factor.shape[1], size))
        is_sparse = design.table.is_sparse
        self.roots = (
            sparse.vstack(list(map(sparse.csr_array, parts)), "csr")
            if is_sparse
            else np.vstack(list(map(as_dense, parts)))
        )
        self.softness = 1 / own
        scaled = self.roots * np.sqrt(self.softness)
        self.kernel = factorise(as_dense(scaled @ scaled.T) + np.eye(scaled.shape[0])) if scaled.shape[0] else np.copy

    def _precondition(self, residual: Floats) -> Floats:
        change, size = residual / self.diagonal, len(self.softness)
        change[:size] = self.softness * residual[:size]
        change[:size] -= self.softness * (self.kernel(self.roots @ change[:size]) @ self.roots)
        return change
