"""Screen a tall program over groups, with any smooth loss and for any method, as a row of least-squares programs.

Near its score z a row's loss is `rest + firmness (z' - target)^2`, with the right value and slope at z whatever the
firmness. So each group acts through its moments, and those of its columns serve for as long as the firmness is kept.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...data.tables.arrays import Floats, in_slices
from ...errors import SolverError
from ...program.balls.grouped import Pooling
from .. import costs
from ..active.model import derivatives
from ..scaling import Candidate, Scaled
from ..task import Solve, Task
from .moments import INSIDE, GroupMoments, is_tall, lifted
from .samples import sample_optimum
from .survey import row_gap

SAMPLE = 0.3  # of (rows * coefficients)^(2/3), for the first guess
ROUNDS = 15
HALVINGS = 10  # of one step
SLOW = 0.05  # of the last round's gap: a round that leaves more would have gained from a new firmness
DEEPEST = 20  # times its loss and the mean one: how far below zero a row's parabola may reach


class Place(NamedTuple):
    """The rows at theta, and the objective there."""

    theta: Floats
    scores: Floats
    losses: Floats
    slopes: Floats
    curvatures: Floats
    value: float


@dataclass(frozen=True)
class ReweightedMethod:
    """`solve` takes the sample, and `solve_short` the least-squares programs."""

    solve: Solve
    solve_short: Solve
    handicap = 0.002

    def accepts(self, task: Task) -> bool:
        program = task.program
        is_smooth = len(program.shape) == 1 and not (task.kinked or program.loss.quadratic)
        return isinstance(task.adversary.form, Pooling) and is_smooth and is_tall(task)

    def cost(self, task: Task) -> float:
        """One Gram matrix, and about four rounds."""
        program = task.program
        table = task.program.design.table
        groups = len(task.adversary.form.totals)
        short = 30 * (costs.CALL + costs.gram(table, groups * program.size, program.size)) / 2
        each = 6 * costs.product(table, 1) + 30 * costs.SCORE * len(program.y) + short
        return 2 * costs.gram(table, len(program.y), program.size) + 4 * each

    def candidates(self, task: Task) -> Iterator[Candidate]:
        return task.log.trying("reweighted moments", self._rounds(task))

    def _rounds(self, task: Task) -> Iterator[Candidate]:
        program, size = task.program, int(SAMPLE * (len(task.program.y) * task.program.size) ** (2 / 3))
        here = _place(program, task.start.theta if task.start else sample_optimum(task, size, self.solve))
        last_gap, is_slow = np.inf, True
        for _ in range(ROUNDS):
            if is_slow:
                firmness = _firmness(here, program.shares)
                moments = GroupMoments(program, task.adversary.form, program.shares * firmness)
            candidate = self._best_of_parabolas(task, here, firmness, moments)
            ahead = _place(program, candidate.theta)
            gap = abs(row_gap(program, candidate, ahead.scores)) + _outside(program, candidate)
            if gap <= 0.8 * task.tol * abs(ahead.value) + program.negligible / 2 or task.log.spent:
                yield candidate
                if task.log.spent:
                    return
            del candidate
            here = _no_worse(program, here, ahead)
            last_gap, is_slow = gap, here is not ahead or gap > SLOW * last_gap
        raise SolverError(f"it had not converged after {ROUNDS} rounds")

    def _best_of_parabolas(self, task: Task, here: Place, firmness: Floats, moments: GroupMoments) -> Candidate:
        program, form = task.program, task.adversary.form
        errors = here.slopes / (2 * firmness)
        rests = form.ball.groups.totals(program.shares * (here.losses - firmness * errors**2)) / form.totals
        # The weights sum to 1, so a constant that all groups share changes nothing.
        targets = here.scores - errors
        short = moments.short(targets if program.offset is None else targets - program.offset, rests - rests.min())
        del targets
        if (found := next(self.solve_short(task.inner(short, INSIDE * task.tol)), None)) is None:
            raise SolverError("the groups' moments could not be solved")
        errors += program.scores(program.within_limits(found.theta)) - here.scores
        errors *= firmness
        return lifted(short, found, moments.weights(found), errors)


def _place(program: Scaled, theta: Floats) -> Place:
    theta = program.within_limits(theta)
    scores = program.scores(theta)
    losses, slopes, curvatures = derivatives(program.loss, scores, program.y)
    value = program.ball.reply(losses, program.shares).value + program.penalty.value(theta[: program.width])
    return Place(theta=theta, scores=scores, losses=losses, slopes=slopes, curvatures=curvatures, value=value)


def _firmness(place: Place, shares: Floats) -> Floats:
    """Half the curvature, or more where the loss is so straight that its parabola would lose all digits."""
    mean = abs(float(shares @ place.losses)) + 1e-300

    def of(losses: Floats, slopes: Floats, curvatures: Floats) -> Floats:
        return np.maximum(curvatures / 2, slopes**2 / (4 * DEEPEST * (np.abs(losses) + mean))) + 1e-6 * mean

    return in_slices(of, place.losses, place.slopes, place.curvatures)


def _outside(program: Scaled, candidate: Candidate) -> float:
    """By how much the duals' pull changes once the slopes are moved into the loss's domain."""
    slopes = candidate.slopes
    return float(candidate.weights @ np.abs(in_slices(program.loss.clip, slopes, program.y) - slopes))


def _no_worse(program: Scaled, here: Place, ahead: Place) -> Place:
    """The end of a step, or as far along it as the objective has not risen."""
    for _ in range(HALVINGS):
        if ahead.value <= here.value * (1 + 1e-9):
            return ahead
        ahead = _place(program, (here.theta + ahead.theta) / 2)
    raise SolverError("no step lowered the objective")
