"""What the method of multipliers accepts and costs."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from ...data.matrices.table import Table
from .. import costs
from ..reduce import columns
from ..scaling import Candidate
from ..task import Task
from .loop import descend


class Effort(NamedTuple):
    """Newton's steps, and the iterations in each, as measured on typical programs."""

    steps: float
    iterations: float


SMOOTH = Effort(steps=9, iterations=3)
SQUARED_SPARSE = Effort(steps=6, iterations=3)
KINKED_SPARSE = Effort(steps=22, iterations=8)
KINKED_DENSE = Effort(steps=50, iterations=8)


class MultipliersMethod:
    """For any program whose adversary can make its reply smooth."""

    handicap = 0.01

    def accepts(self, task: Task) -> bool:
        return task.adversary.responds

    def cost(self, task: Task) -> float:
        return cost_on(task.program.design.table, task)

    def candidates(self, task: Task) -> Iterator[Candidate]:
        return task.log.trying("multipliers", columns.filled(task, descend))


def cost_on(table: Table, task: Task) -> float:
    """The seconds for the task if it had this table."""
    program, penalty = task.program, task.program.penalty
    classes = program.classes
    effort = _effort(table, task)
    linear = effort.iterations * costs.iteration(table, classes)
    if penalty.constraints:  # those that bind keep changing, and each iteration multiplies by them several times
        entries = penalty.constraints.matrix.nnz * min(table.shape[1] / program.width, 1)
        linear = 1.5 * (linear + effort.iterations * (2 * costs.CALL + 6 * costs.SPARSE_ENTRY * entries))
    if task.kinked:  # the few rows at a kink are factorised at each step, unless iterating on them costs less
        dense_iterations = 10 if table.shape[0] > table.shape[1] else 3
        linear = min(_factor_cost(table), linear * (0.5 if table.is_sparse else dense_iterations))
    return effort.steps * (costs.step(table, classes) + linear)


def _effort(table: Table, task: Task) -> Effort:
    """The more mass is raised, the more rows tie at the ceiling. Walls take further steps to find."""
    penalty = task.program.penalty
    ties = math.log10(max(task.adversary.tied, 1))
    if task.kinked:
        steps, iterations = KINKED_SPARSE if table.is_sparse else KINKED_DENSE
        steps *= 1 + 0.25 * ties
    else:
        steps, iterations = SQUARED_SPARSE if table.is_sparse and task.program.loss.quadratic else SMOOTH
        steps *= 1 + 0.9 * ties
    if penalty.shrinkage or penalty.boxed:
        return Effort(steps * (3 if task.kinked else 1.5), 1.5 * iterations)
    return Effort(steps, iterations)


def _factor_cost(table: Table) -> float:
    count, width = table.shape
    if width < count:
        return costs.gram(table, 2 * width, width) + 2 * costs.cholesky(width)
    return costs.kernel(table, count)
