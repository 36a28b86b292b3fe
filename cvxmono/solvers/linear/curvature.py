"""Each row's Hessian W in its own scores, and the matrix A'WA that it gives."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from ...data.matrices.matrix import Design
from ...data.matrices.table import BLOCK, as_dense
from ...data.tables.arrays import Floats, Matrix


@dataclass(frozen=True, eq=False)
class Separate:
    """One score per row, so W is a number."""

    diagonal: Floats

    def times(self, shift: Floats) -> Floats:
        return self.diagonal * shift

    def gram(self, design: Design) -> Floats:
        return design.gram(self.diagonal)


@dataclass(frozen=True, eq=False)
class Coupled:
    """A score per class: `W = weight * (diag(chances) - chances chances') + along * slope slope'`."""

    weight: Floats
    chances: Floats
    along: Floats
    slope: Floats

    @property
    def diagonal(self) -> Floats:
        # For a chance near 1, adding up the others keeps digits that subtracting from 1 would lose.
        likely = self.chances > 0.9
        rest = np.where(likely, (self.chances * ~likely).sum(axis=1, keepdims=True), 1 - self.chances)
        return self.weight[:, None] * self.chances * rest + self.along[:, None] * self.slope**2

    def times(self, shift: Floats) -> Floats:
        spread = self.chances * (shift - np.einsum("ik,ik->i", self.chances, shift)[:, None])
        return (
            self.weight[:, None] * spread
            + (self.along * np.einsum("ik,ik->i", self.slope, shift))[:, None] * self.slope
        )

    def gram(self, design: Design) -> Floats:
        """Indexed like a flattened theta: by column, then by class."""
        width = design.shape[1]
        classes = self.chances.shape[1]
        outer = partial(_outer_gram, design)
        gram = -design.table.total(outer, np.sqrt(self.weight)[:, None] * self.chances)
        if self.along.any():
            gram += design.table.total(outer, np.sqrt(self.along)[:, None] * self.slope)
        # The blocks within a class are formed directly, because subtracting them would cancel for confident rows.
        blocks = gram.reshape(width, classes, width, classes)
        for index, weights in enumerate(self.diagonal.T):
            blocks[:, index, :, index] = design.gram(weights)
        return gram


def _outer_gram(design: Design, X: Matrix, vectors: Floats) -> Floats:
    """The Gram matrix of the rows `x_i (x) vectors_i`."""
    size = design.shape[1] * vectors.shape[1]
    gram, step = np.zeros((size, size), vectors.dtype), max(4 * BLOCK // size, 512)
    for start in range(0, len(vectors), step):
        rows, part = design.of_block(X[start : start + step], X.dtype), vectors[start : start + step]
        block = as_dense(rows)[:, :, None] * part[:, None, :]
        block = block.reshape(len(part), size)
        gram += block.T @ block
    return gram
