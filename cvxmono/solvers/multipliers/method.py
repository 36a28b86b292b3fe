"""What the method of multipliers accepts and costs."""

import math
from collections.abc import Iterator

from ...data.matrices.table import Table
from .. import costs
from ..reduce import columns
from ..scaling import Candidate
from ..task import Task
from .loop import descend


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
    """The seconds for the task if it had this table. The more mass is raised, the more rows tie at the ceiling."""
    program, kinked = task.program, task.kinked
    classes, penalty = program.size // program.shape[0], program.penalty
    steps, iterations = (22.0 if table.is_sparse else 50.0, 8.0) if kinked else (9.0, 3.0)
    steps *= 1 + (0.25 if kinked else 0.9) * math.log10(max(task.adversary.tied, 1))
    if penalty.shrinkage or penalty.boxed:
        steps, iterations = steps * (3 if kinked else 1.5), iterations * 1.5
    linear = iterations * costs.iteration(table, classes)
    if penalty.constraints:  # those that bind keep changing, and each iteration multiplies by them several times
        entries = penalty.constraints.matrix.nnz * min(table.shape[1] / program.width, 1)
        linear = 1.5 * (linear + iterations * (2 * costs.CALL + 6 * costs.SPARSE_ENTRY * entries))
    if kinked:  # the few rows at a kink are factorised at each step, unless that costs more than iterating on them
        size = min(*table.shape)
        by_columns = costs.gram(table, 2 * size, size) + 2 * costs.cholesky(size)
        factor = by_columns if size < table.shape[0] else costs.kernel(table, size)
        linear = min(factor, linear * (0.5 if table.is_sparse else 10))
    return steps * (costs.step(table, classes) + linear)
