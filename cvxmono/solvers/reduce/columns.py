"""Solve a wide lasso, by any method, through the few columns whose pull on their coefficient can beat its price."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ...data.matrices.matrix import Design
from ...data.tables.arrays import Floats, Indices, Mask, smallest
from ...program.balls import TV
from ...program.balls.wasserstein import Transport
from ..scaling import Candidate, Scaled
from ..task import Solve, Task
from .gram import KeptGram
from .starts import Kept, Start

FIRST_COLUMNS = 100  # whose program costs little more than the interpreter's overhead
SCOUTING = 30  # steps
MARGIN = 1.3  # times as many columns as a scout has used
FOR_A_CONSTRAINT = 20  # columns
RARE_FROM = 2000  # sparse columns
FILLED = 0.7  # the largest share of the columns that is worth copying out


def accepts(program: Scaled) -> bool:
    """Whether most coefficients are likely to be zero, and their prices decide which."""
    penalty = program.penalty
    if not penalty.shrinkage or penalty.curved or program.ball.moves_rows:
        return False
    if penalty.constraints is None:
        return True
    # Rare columns meet a constraint at next to no loss, and to choose among them is a linear program.
    return program.design.table.is_sparse and program.width > RARE_FROM and len(program.shape) == 1


def as_lasso(program: Scaled) -> Scaled | None:
    """The same program with no ball, if a Wasserstein ball is its only penalty and amounts to a lasso."""
    ball, penalty = program.ball, program.penalty
    if not isinstance(ball, Transport) or ball.norm < np.inf or ball.label_cost < np.inf or program.loss.quadratic:
        return None
    if penalty.terms or not ball.radius:
        return None
    return replace(program, ball=TV(0.0), penalty=replace(penalty, l1=ball.radius * ball.steepness, scale=ball.scale))


def with_shift(program: Scaled, found: Candidate) -> Candidate:
    """An answer to that lasso, in which it is moving the rows that holds their pull."""
    return found._replace(shift=-program.design.gradient(found.duals)[: program.width], is_clean=False)


def rounds(task: Task, solve: Solve, scout: Solve | None = None) -> Iterator[Candidate]:
    """Solve on some columns, add those that the duals say are missing, and repeat until none is.

    A few steps of a `scout` on all columns find nearly all that are needed, which saves most of the rounds.
    """
    program, log = task.program, task.log
    rough = next(scout(replace(task, log=log.inner(SCOUTING))), None) if scout and not task.start else None
    columns = _first_columns(program, task.start)
    if rough:
        pressures = pressure(program, _force(program, rough))
        used = _by_column(rough.theta[: program.width] != 0)
        likely = np.argsort(-pressures)[: int(MARGIN * np.count_nonzero(used))]
        columns = np.unique(np.concatenate([columns, np.flatnonzero(used), likely]))
    while True:
        columns = program.penalty.with_groups(columns)
        for candidate in _solved(task, columns, solve):
            pressures = pressure(program, _force(program, candidate))
            pressures[columns] = 0
            if (missing := np.count_nonzero(pressures > 1)) and not log.spent:
                log.methods[-1] = log.methods[-1][0], f"{missing} more columns were needed"
                break
            yield candidate
        else:
            return
        # Near misses come along, since they would otherwise trickle in over many rounds.
        wanted = min(2 * missing + 10, len(columns), program.width - len(columns))
        columns = np.append(columns, np.argsort(-pressures)[:wanted])


def filled(task: Task, solve: Solve) -> Iterator[Candidate]:
    """Solve without the empty columns, if they are many. The repair moves their coefficients within the bounds."""
    program, penalty = task.program, task.program.penalty
    used = program.design.table.norms[: program.width] > 0
    if penalty.constraints:
        used |= penalty.constraints.touches(penalty.shape)
    columns = penalty.with_groups(np.flatnonzero(used | _off_zero(program)))
    return _solved(task, columns, solve, is_kept=True) if 0 < len(columns) < FILLED * program.width else solve(task)


def pressure(program: Scaled, force: Floats) -> Floats:
    """Each column's pull, over its price, in a direction that its bounds allow."""
    penalty, force = program.penalty, force[: program.width]
    assert penalty.shrinkage
    if penalty.boxed:
        force = force * (np.where(force > 0, penalty.upper, penalty.lower) != 0)
    pressures = penalty.shrinkage.pressure(force)
    return (pressures if pressures.ndim == 1 else pressures.max(axis=1)) + 1e-300


def entries_of(program: Scaled, columns: Indices) -> Indices:
    """The rows of theta for some columns, and then the intercept's."""
    return np.append(columns, np.arange(program.width, program.shape[0]))


def narrow(program: Scaled, columns: Indices, design: Design | None = None) -> Scaled:
    """The program on some columns, whose design may be at hand."""
    return replace(
        program,
        design=design or program.design.columns(entries_of(program, columns)),
        penalty=program.penalty.columns(columns),
        ball=replace(ball, scale=ball.scale[columns]) if isinstance(ball := program.ball, Transport) else ball,
        blur=program.blur[columns],
    )


def _solved(task: Task, columns: Indices, solve: Solve, is_kept: bool = False) -> Iterator[Candidate]:
    """A method's answers on some columns, with zeros in the others. A path may keep the copy of those columns."""
    program = task.program
    start = task.start
    entries = entries_of(task.program, columns)
    near = start and Start(start.theta[entries], start.distance, weights=start.weights)
    if not (near and start and start.kept and is_kept):
        part = narrow(program, columns)
    else:
        if start.kept.narrow is None:
            start.kept.narrow = Kept(KeptGram(program.design.columns(entries)))
        part, near = narrow(program, columns, start.kept.narrow.gram.design), near._replace(kept=start.kept.narrow)
    for candidate in solve(task.on(part, near)):
        theta, shift = np.zeros(program.shape), candidate.shift
        theta[entries] = candidate.theta
        if shift is not None:
            shift = np.zeros(program.width)
            shift[columns] = candidate.shift
        yield candidate._replace(theta=theta, shift=shift, is_clean=False)


def _force(program: Scaled, found: Candidate) -> Floats:
    """The pull on the coefficients that the constraints leave for the penalty to hold."""
    force = -program.design.gradient(found.duals)[: program.width]
    linear = program.penalty.constraints
    return force if linear is None else force - linear.push(found.multipliers, force.shape)


def _first_columns(program: Scaled, start: Start | None) -> Indices:
    pieces = program.loss.pieces(program.scores(np.zeros(program.shape)), program.y)
    slopes = pieces.slopes if len(program.shape) == 2 else pieces.slopes.mean(axis=0)
    force = program.force(program.shares, slopes - program.shares @ slopes)
    needed = _off_zero(program) | _by_column(~program.penalty.held) | _for_constraints(program)
    # A dense start, such as a ridge's, picks out nothing.
    if start and np.count_nonzero(held := _by_column(start.theta[: program.width] != 0)) < program.width / 2:
        needed |= held
    return np.union1d(np.argsort(-pressure(program, force))[:FIRST_COLUMNS], np.flatnonzero(needed))


def _for_constraints(program: Scaled) -> Mask:
    """The columns that do most for their price, either way, in each constraint that zero does not meet."""
    needed, linear = np.zeros(program.width, bool), program.penalty.constraints
    if linear is None:
        return needed
    unmet = linear.matrix[np.flatnonzero((linear.lower > 0) | (linear.upper < 0))]
    is_long = np.diff(unmet.indptr) > FOR_A_CONSTRAINT
    needed[unmet[np.flatnonzero(~is_long)].indices] = True  # a chain has thousands, and a pass for each would add up
    for row in np.flatnonzero(is_long):
        push = unmet[[row]].toarray()[0]
        for one_way in np.maximum(push, 0), np.minimum(push, 0):
            needed[smallest(-pressure(program, one_way), FOR_A_CONSTRAINT)] = True
    return needed


def _off_zero(program: Scaled) -> Mask:
    """The columns whose bounds do not allow zero."""
    return _by_column((program.penalty.lower > 0) | (program.penalty.upper < 0))


def _by_column(mask: Mask) -> Mask:
    return mask if mask.ndim == 1 else np.asarray(mask.any(axis=1))
