"""What the active set accepts and costs."""

from collections.abc import Iterator

import numpy as np

from ...program.balls.forms import MEAN
from .. import costs
from ..scaling import Candidate
from ..task import Task
from .loop import LARGEST, ActiveSet

NAME = "active set"


class ActiveSetMethod:
    """For the plain mean of a smooth loss with one score, under a ridge, a lasso or a group lasso, and bounds."""

    handicap = 0.003

    def accepts(self, task: Task) -> bool:
        program, penalty = task.program, task.program.penalty
        if task.adversary.form != MEAN or len(program.shape) > 1 or penalty.constraints or penalty.sphere:
            return False
        return not task.kinked and (program.size <= LARGEST or bool(penalty.shrinkage))

    def cost(self, task: Task) -> float:
        """As if every column were needed, which a lasso may do with as many as there are rows."""
        program = task.program
        table = task.program.design.table
        count = len(task.program.y)
        hessians, steps = (1, 2) if program.loss.quadratic else (3, 10)
        factors = 8 if program.penalty.shrinkage or program.penalty.boxed else 3
        hessian = 1.5 * costs.gram(table, count, program.size) + factors * costs.cholesky(program.size)
        return hessians * hessian + steps * (4 * costs.CALL + 4 * costs.product(table, 1) + 20 * costs.SCORE * count)

    def candidates(self, task: Task) -> Iterator[Candidate]:
        return task.log.trying(NAME, self._answers(task))

    def _answers(self, task: Task) -> Iterator[Candidate]:
        program, method = task.program, ActiveSet()
        theta = program.within_limits(task.start.theta if task.start else np.zeros(program.shape))
        # Near the optimum a step costs little and gains much, so a single solve goes well inside the tolerance.
        yield method.solve(program, theta, task.tol / 100, task.log).candidate(program)
