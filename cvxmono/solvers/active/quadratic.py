"""Minimise a quadratic plus the penalty, by Newton's steps on the coefficients that no wall holds."""

import numpy as np

from ...data.tables.arrays import Floats, Indices, Mask
from .. import costs
from ..linear.gradients import conjugate_gradients
from ..orthant import Orthant
from .model import Model

STEPS = 40  # for one quadratic; from a point of a path it takes about three
HALVINGS = 30  # of one step
ACCURACY = 1e-4  # of the residual's square, which conjugate gradients may leave
JITTER = 1e-12  # of the diagonal, which bounds the step where columns repeat one another


class Quadratic:
    """The steps on a model's Gram matrix.

    The model's inverse is exact while the penalty's Hessian stays as it was. Otherwise it preconditions conjugate
    gradients, until those have cost as much as a new one.

    Attributes:
        factored: The diagonal of the penalty's Hessian that the inverse holds, by the entries of the whole theta.
        spent: The seconds of the iterations since the inverse was made.
    """

    def __init__(self, model: Model) -> None:
        self.model, self.spent = model, 0.0
        self.factored = np.zeros(model.whole.shape)

    def descend(self, orthant: Orthant, value: float, goal: float) -> None:
        """Move the orthant's point until its gap is below `goal`, or no step gains."""
        self.orthant = orthant
        for _ in range(STEPS):
            step = orthant.step(self._solve, orthant.admitted(orthant.spare()))
            if not (self._move(step) or self._move(self._first, HALVINGS)):
                return
            if not goal < orthant.gap(value, kinked=False) < np.inf:
                return

    def _move(self, step: Floats, halvings: int = 2) -> bool:
        """Take a step, or a part of it, with each coefficient stopped at its wall. Return whether that gained."""
        orthant = self.orthant
        for _ in range(halvings):
            stopped = orthant.stopped(step)
            turn = self.model.gram @ stopped
            if stopped @ (orthant.pull + turn / 2) + orthant.along(stopped)(1.0)[0] < 0:
                orthant.place(orthant.clip(orthant.theta + stopped), orthant.pull + turn)
                return True
            step = step / 2
        return False

    def _solve(self, free: Mask, start: Floats | None) -> Floats:
        orthant, inverse = self.orthant, self.model.inverse
        self._relief, count = orthant.relief, int(np.count_nonzero(free))
        if self.spent > 3 * costs.cholesky(count):
            inverse.clear()
        if not len(inverse.members):
            self.spent = 0.0
        is_new = not len(inverse.members)
        inverse.cover(free, self._block)
        residual = -orthant.gradient if start is None else -orthant.gradient - self._times(start)
        members = inverse.members
        is_kept = self._relief is None and np.array_equal(
            self.factored[self.model.entries[members]], orthant.diagonal[members]
        )
        step = inverse(residual * free) if is_new or is_kept else self._iterated(residual * free, free)
        if start is None:
            self._first = step
        return step if start is None else start + step

    def _iterated(self, residual: Floats, free: Mask) -> Floats:
        each = 2 * costs.CALL + 6 * costs.DENSE_ENTRY * len(free) ** 2
        limit = int(3 * costs.cholesky(int(np.count_nonzero(free))) / each) + 1
        found = conjugate_gradients(
            lambda vector: self._times(vector) * free, self.model.inverse, residual, ACCURACY, limit
        )
        self.spent += each * found.iterations
        return found.solution

    def _times(self, vector: Floats) -> Floats:
        return self.model.gram @ vector + self.orthant.bend(vector)

    def _block(self, rows: Indices, columns: Indices) -> Floats:
        """Entries of the Hessian. The `rows` are the last of the `columns`."""
        gram, diagonal = self.model.gram, self.orthant.diagonal[rows]
        block = gram[rows].take(columns, axis=1)
        own = np.arange(len(rows)), np.arange(len(columns) - len(rows), len(columns))
        block[own] += diagonal + JITTER * (block[own] + diagonal) + 1e-30
        self.factored[self.model.entries[rows]] = diagonal
        if self._relief is not None:
            # A group that joins in parts has parts of different ages, which only fit together without their links.
            part = self._relief[:, rows]
            links = (part.T @ part).tocoo()
            block[links.row, links.col + len(columns) - len(rows)] -= links.data
        return block
