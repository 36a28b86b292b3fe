"""What the interior point accepts and costs, and its attempts."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice

import numpy as np

from ...errors import SolverError
from ...program.balls.wasserstein import Transport
from ...program.shrinkage import GroupLasso
from .. import costs
from ..adversaries import Adversary
from ..linear.direct import Direct, Whitened
from ..linear.iterative import LARGEST_KERNEL, OverColumns, OverRows, OverSparseRows
from ..linear.pooled import LowRank
from ..linear.system import Linear, System
from ..scaling import Candidate, Scaled
from ..task import Task
from .blocks import limits_of
from .loop import BOLD, CAREFUL, STEADY, Pace, iterate
from .point import Point
from .start import FirstPoint, least_squares, near

STEPS = 150  # in one attempt; most take under 30
USUAL_STEPS = 16  # on which the cost is reckoned
WARM_STEPS = 25  # from a similar program's optimum, after which a fresh start is quicker
OFFERS = 8  # from one attempt; if the judge refuses so many, rounding is in the way
FEW = 500  # coefficients, whose Newton matrix costs too little to be worth avoiding
QUICK_DIRECT = 2000  # coefficients, whose factorisation beats conjugate gradients even on sparse rows
KERNEL_WORTH = 30  # iterations that the rows' kernel saves in a step on sparse rows, even with a small ridge
INDEPENDENT = 2  # sparse rows for each coefficient, up to which they are nearly independent
FEW_CONSTRAINTS = 20  # of which each adds about one iteration over the rows
LARGEST_DIRECT = 8000  # coefficients, whose Newton matrix takes 0.5 GB
LARGEST_WHITENED = 1000, 2_000_000  # coefficients and dense entries, for a QR factorisation at every step

Solver = Callable[[System], Linear]


class InteriorMethod:
    """For every program."""

    handicap = 0.0

    def accepts(self, task: Task) -> bool:
        return True

    def cost(self, task: Task) -> float:
        program, solver = task.program, quickest_solver(task)
        table = program.design.table
        classes = program.classes
        count = len(program.y)
        if solver is Direct:
            gram = 2 * min(classes, 2) * costs.gram(table, count, program.size)
            linear = gram + costs.cholesky(program.size) - 8 * costs.CALL
        elif classes == 1 and count <= min(program.size, LARGEST_KERNEL) and solver is not OverSparseRows:
            linear = 2 * costs.kernel(table, count)
            if solver is OverRows and not (program.penalty.shrinkage or program.penalty.boxed):  # one kernel serves all
                linear = linear / USUAL_STEPS + 2 * costs.cholesky(count) + 12 * costs.iteration(table, 1)
        elif solver in (OverRows, OverSparseRows):
            # Their iterations are few only while the rows are nearly independent.
            iterations = 7 if count <= INDEPENDENT * program.size else 100
            if program.penalty.constraints:  # which keep the heaviest columns out of the preconditioner
                iterations += 15
            linear = iterations * costs.iteration(table, classes)
        else:
            linear = 300 * costs.iteration(table, classes)
        if isinstance(program.ball, Transport) and program.ball.flips:  # each row has the pieces of both labels
            count *= 2
        rest = 3 * costs.CALL + 10 * costs.product(table, classes) + costs.SCORE * count * (60 + 20 * classes)
        return USUAL_STEPS * (linear + rest)

    def candidates(self, task: Task) -> Iterator[Candidate]:
        solver, pace = quickest_solver(task), BOLD if task.adversary.bold else STEADY
        if task.start:
            warm = _attempt(task, solver, pace, partial(near, task.start), WARM_STEPS, sparing=True)
            yield from task.log.trying("interior point from the start", warm)
        begin = least_squares if solver is Direct and len(task.program.shape) == 1 else _zero
        yield from task.log.trying("interior point", _attempt(task, solver, pace, begin, STEPS))

    def last_attempts(self, task: Task) -> Iterator[Candidate]:
        """From zero and with shorter steps, once every method has failed."""
        solver, surest = quickest_solver(task), _surest_solver(task)
        if surest is Whitened:  # the program is small, so one more attempt is cheap; it saves one awkward one in 800
            other = _attempt(task, solver, STEADY if task.adversary.bold else BOLD, _zero, STEPS, sparing=True)
            yield from task.log.trying("interior point at another pace", other)
        careful = _attempt(task, surest, CAREFUL, _zero, 2 * STEPS, sparing=True)
        yield from task.log.trying("careful interior point", careful)


def quickest_solver(task: Task) -> Solver:
    """The quickest way to solve the Newton system."""
    program, penalty = task.program, task.program.penalty
    table, size = program.design.table, program.size
    if size <= FEW:
        return Direct
    # Under l1 alone the penalty's Hessian spans too many digits to be inverted.
    wide = len(program.shape) == 1 and (penalty.curved or not penalty.shrinkage) and table.is_local
    # Up to as many rows as columns, as long as the columns' own factor is dear or nothing makes the kernel stiff.
    takes_square = penalty.curved and (size > QUICK_DIRECT or not penalty.constraints)
    has_few_rows = wide and _equations(program) <= min(size if takes_square else size / 2, LARGEST_KERNEL)
    iterates_well = table.is_sparse and penalty.curved and len(program.y) <= INDEPENDENT * size
    if not has_few_rows and size <= (QUICK_DIRECT if iterates_well else LARGEST_DIRECT):
        return Direct
    if not wide:
        return OverColumns
    return OverSparseRows if _needs_no_kernel(task) else _over_rows(task)


def _over_rows(task: Task) -> Solver:
    """A stiff constraint would cost `OverRows` the digits that its last steps need."""
    is_coupled = any(limit.coupled for limit in limits_of(task.program.penalty))
    return OverRows if task.adversary.by_rows and not is_coupled else LowRank


def _has_few_roots(program: Scaled) -> bool:
    """Whether the penalty's Hessian is a diagonal but for a few constraints."""
    constraints = _equations(program) - len(program.y)
    return constraints <= FEW_CONSTRAINTS and not isinstance(program.penalty.shrinkage, GroupLasso)


def _needs_no_kernel(task: Task) -> bool:
    """Whether the rows are sparse and under a ridge, and their kernel would cost more than it saves."""
    program, penalty = task.program, task.program.penalty
    table, count = program.design.table, len(program.y)
    if not (table.is_sparse and penalty.curved and task.adversary.by_rows and _has_few_roots(program)):
        return False
    return costs.kernel(table, count) > KERNEL_WORTH * costs.iteration(table, 1)


def _surest_solver(task: Task) -> Solver:
    """The surest way that fits in memory."""
    program, size = task.program, task.program.size
    is_small = size <= LARGEST_WHITENED[0] and _equations(program) * size <= LARGEST_WHITENED[1]
    if is_small and program.design.table.is_local:
        return Whitened
    if size <= LARGEST_DIRECT:
        return Direct
    quickest = quickest_solver(task)
    return _over_rows(task) if quickest is OverSparseRows else quickest


def _equations(program: Scaled) -> int:
    linear = program.penalty.constraints
    return len(program.y) + (len(linear.lower) if linear else 0)


def _zero(program: Scaled, adversary: Adversary) -> FirstPoint:
    return FirstPoint(np.zeros(program.shape))


def _attempt(
    task: Task,
    solver: Solver,
    pace: Pace,
    begin: Callable[[Scaled, Adversary], FirstPoint],
    steps: int,
    sparing: bool = False,
) -> Iterator[Candidate]:
    """One run of the method. A `sparing` one aims at `tol`, and not far below it."""
    program = task.program
    log = task.log
    offers = 0
    point = Point(program, task.adversary.block(), solver, *begin(program, task.adversary))
    for count, gap in enumerate(islice(iterate(point, pace, task.tol if sparing else 0), steps), 1):
        log.tick()
        if gap <= 0.9 * task.tol * abs(point.value) + program.negligible / 10 or count == steps or log.spent:
            offers += 1
            yield point.candidate
        if offers == OFFERS or not gap > 1e-24 or log.spent:
            break
    raise SolverError("none of its answers was certified")
