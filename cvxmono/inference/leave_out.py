"""One Newton step from the optimum to the optimum without a row, whose own curvature leaves the Hessian with it."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..data.matrices.table import BLOCK, as_dense
from ..data.tables.arrays import Floats, Indices
from . import limits
from .expansion import Expansion, Pulls
from .gradients import outer
from .point import Point
from .reweighting import Reweighting
from .transport import Moving

_ALONE = 1e-8  # the least share of the curvature, in any direction, that the other rows must hold


def _inverse_of(expansion: Expansion, point: Point) -> Floats:
    root = limits.inverse_root(expansion, point)
    return root @ root.T


@dataclass(frozen=True, eq=False)
class LeaveOut:
    """The steps are NaN for a row that alone settles some parameter."""

    point: Point
    adversary: Reweighting | Moving

    def influence(self) -> Floats:
        """The caller's parameters, less those without each row."""
        point = self.point
        influence = np.empty((len(point.scores), point.size))
        back = -as_dense(point.to_caller).T
        for rows, block in self._blocks():
            np.matmul(self._steps(rows, block), back, out=influence[rows])
        raised, steps = self._raised
        influence[raised] = steps @ back
        return influence

    def held_out(self) -> Floats:
        """Each row's loss under the fit without it."""
        point = self.point
        scores = point.scores.copy()
        for rows, block in self._blocks():
            scores[rows] += _times(block, self._steps(rows, block), scores.shape[1:])
        raised, steps = self._raised
        if len(raised):
            block = as_dense(point.design.table.take(raised))
            scores[raised] = point.scores[raised] + _times(block, steps, scores.shape[1:])
        with np.errstate(over="ignore", invalid="ignore"):
            return point.objective.loss.value(scores, point.rows.y)

    @cached_property
    def _expansion(self) -> Expansion:
        return self.adversary.nearby()

    @cached_property
    def _inverse(self) -> Floats:
        return _inverse_of(self._expansion, self.point)

    @cached_property
    def _pulls(self) -> Pulls:
        return self._expansion.unshrunk(self._inverse)

    @cached_property
    def _raised(self) -> tuple[Indices, Floats]:
        """The rows whose extra weight goes to others when they leave, and their steps."""
        if (found := self.adversary.ceiling()) is None:
            return np.empty(0, np.intp), np.empty((0, self.point.size))
        ceiling, rest = found
        rows = ceiling.units[ceiling.active]
        pulls = rest.pulls.take(rows) + ceiling.raised[ceiling.active, None] * ceiling.gradients[ceiling.active]
        return rows, ceiling.without(_inverse_of(rest, self.point), pulls)

    def _blocks(self) -> Iterator[tuple[slice, Floats]]:
        table = self.point.design.table
        step = max(BLOCK // (self.point.size * self.point.scores[0].size), 64) if table.is_local else table.few
        for start in range(0, table.shape[0], step):
            rows = slice(start, start + step)
            yield rows, as_dense(table.take(rows))

    def _steps(self, rows: slice, block: Floats) -> Floats:
        """`(H - x W x')^-1 pull` for each row, by Woodbury's identity."""
        point, expansion, inverse = self.point, self._expansion, self._inverse
        pulls, slopes, curvatures = self._pulls, point.slopes[rows], point.curvatures[rows]
        own = expansion.own[rows]
        answers = pulls.terms[rows] @ self._moved_vectors
        if slopes.ndim == 1:
            moves = block @ inverse
            bend = own * curvatures
            reach, duals = np.einsum("ij,ij->i", moves, block), pulls.direct.slopes[rows]
            others = 1 - bend * reach
            others[others < _ALONE] = np.nan
            moves *= ((duals - bend * np.einsum("ij,ij->i", answers, block)) / others)[:, None]
            return np.subtract(moves, answers, out=moves)

        classes = slopes.shape[1]
        steps = outer(block, pulls.direct.slopes[rows]) @ inverse - answers
        moves = (block @ inverse.reshape(block.shape[1], -1)).reshape(len(block), classes, -1, classes)
        reach = np.einsum("ikjl,ij->ikl", moves, block)
        bend = own[:, None, None] * curvatures[:, :, None] * (np.eye(classes) - curvatures[:, None, :])
        others = np.eye(classes) - bend @ reach
        alone = np.linalg.det(others) < _ALONE**classes
        others[alone] = np.eye(classes)
        extra = np.linalg.solve(others, bend @ _times(block, steps, (classes,))[:, :, None])[:, :, 0]
        extra[alone] = np.nan
        return steps + np.einsum("ikjl,ik->ijl", moves, extra).reshape(steps.shape)

    @cached_property
    def _moved_vectors(self) -> Floats:
        return self._expansion.pulls.vectors @ self._inverse


def _times(block: Floats, steps: Floats, classes: tuple[int, ...]) -> Floats:
    """The change in each row's scores under its own step."""
    return np.einsum("ij,ij...->i...", block, steps.reshape(*block.shape, *classes))
