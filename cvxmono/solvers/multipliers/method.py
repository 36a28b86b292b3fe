"""What the method of multipliers accepts and costs."""

import math
from collections.abc import Iterator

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
        """The more mass is raised, the more rows tie at the ceiling."""
        program, kinked = task.program, task.kinked
        table, classes, penalty = program.design.table, program.size // program.shape[0], program.penalty
        steps, iterations = (22.0 if table.is_sparse else 50.0, 8.0) if kinked else (9.0, 3.0)
        steps *= 1 + (0.25 if kinked else 0.9) * math.log10(max(task.adversary.tied, 1))
        if penalty.shrinkage or penalty.boxed:
            steps, iterations = steps * (3 if kinked else 1.5), iterations * 1.5
        linear = iterations * costs.iteration(table, classes)
        if kinked:  # the few rows at a kink are factorised at each step, unless that costs more than iterating on them
            size = min(program.size, len(program.y))
            by_columns = costs.gram(table, 2 * size, size) + 2 * costs.cholesky(size)
            factor = by_columns if size == program.size else costs.kernel(table, size)
            linear = min(factor, linear * (0.5 if table.is_sparse else 10))
        return steps * (costs.step(table, classes) + linear)

    def candidates(self, task: Task) -> Iterator[Candidate]:
        return task.log.trying("multipliers", columns.filled(task, descend))
