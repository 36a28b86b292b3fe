"""The native backend: which of its methods to try on a program, and in what order."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import islice

import numpy as np

from ..errors import SolverError
from ..program.balls.forms import MEAN, Band, Divergence
from .interior.loop import BOLD, CAREFUL, STEADY, Pace, iterate
from .interior.point import Point
from .interior.start import Guess, least_squares, near
from .linear.direct import Direct, Whitened
from .linear.iterative import LARGEST_KERNEL, OverColumns, OverRows
from .linear.system import Linear, System
from .reduce import screening, working_set
from .reduce.trail import Start
from .scaling import Candidate, Scaled

STEPS = 150  # in one attempt; most take under 30
WARM_STEPS = 25  # from a similar program's optimum, before starting afresh
LARGEST_DIRECT = 8000  # coefficients, whose Newton matrix takes 0.5 GB


def candidates(
    program: Scaled, tol: float, max_iter: int | None, start: Start | None, tick: Callable[[], object]
) -> Iterator[Candidate]:
    """Yield each answer that is likely to be within `tol`. With `max_iter` there is one attempt of that length."""
    form = program.ball.form(program.shares)
    if form is None:
        raise SolverError(f"{type(program.ball).__name__} has no native form")
    if form.excess(program.shares) < tol / 10:  # too small to matter, and it would only bring rounding trouble
        form = MEAN
    if max_iter:
        linear = _linear_solvers(program)[0]
        return _attempt(program, form, tol, tick, linear, _paces(form)[0], _afresh(program, form, linear), max_iter)
    if working_set.applies(program):
        return working_set.rounds(program, start, partial(_attempts, form, tol, tick))
    return _attempts(form, tol, tick, program, start)


def _attempts(
    form: Band | Divergence, tol: float, tick: Callable[[], object], program: Scaled, start: Start | None
) -> Iterator[Candidate]:
    (first, second), (pace, other) = _linear_solvers(program), _paces(form)
    attempt, zero = partial(_attempt, program, form, tol, tick), Guess(np.zeros(program.shape))
    with suppress(np.linalg.LinAlgError):
        if first is Direct:
            yield from screening.rounds(program, form, tol, start, tick)
    with suppress(np.linalg.LinAlgError):
        if start:
            yield from attempt(first, pace, near(program, form, start), WARM_STEPS, sparing=True)
    with suppress(np.linalg.LinAlgError):
        yield from attempt(first, pace, _afresh(program, form, first), STEPS)
    if second is Whitened:  # the program is small, so one more attempt is cheap
        with suppress(np.linalg.LinAlgError):
            yield from attempt(first, other, zero, STEPS, sparing=True)
    yield from attempt(second, CAREFUL, zero, 2 * STEPS, sparing=True)


def _afresh(program: Scaled, form: Band | Divergence, linear: Callable[[System], Linear]) -> Guess:
    cheap = linear is Direct and len(program.shape) == 1
    return least_squares(program, form) if cheap else Guess(np.zeros(program.shape))


def _paces(form: Band | Divergence) -> tuple[Pace, Pace]:
    """The better pace first. The weight that bold steps add to q can take it far outside a small divergence ball."""
    return (BOLD, STEADY) if isinstance(form, Band) else (STEADY, BOLD)


def _linear_solvers(program: Scaled) -> tuple[Callable[[System], Linear], Callable[[System], Linear]]:
    """The quickest way to solve the Newton system, and the surest one that fits in memory."""
    count, size, penalty = len(program.y), program.size, program.penalty
    # Under l1 alone the penalty's Hessian spans too many digits to be inverted.
    by_rows = len(program.shape) == 1 and (penalty.l2 or not penalty.l1)
    first: Callable[[System], Linear]
    if by_rows and size > 500 and count <= min(size / 2, LARGEST_KERNEL):
        first = OverRows
    elif size <= 2000 or (size <= LARGEST_DIRECT and not (program.design.is_sparse and penalty.l2)):
        first = Direct
    else:
        first = OverRows if by_rows else OverColumns
    if size <= 1000 and count * size <= 2_000_000:
        return first, Whitened
    return first, Direct if size <= LARGEST_DIRECT else first


def _attempt(
    program: Scaled,
    form: Band | Divergence,
    tol: float,
    tick: Callable[[], object],
    linear: Callable[[System], Linear],
    pace: Pace,
    guess: Guess,
    steps: int,
    sparing: bool = False,
) -> Iterator[Candidate]:
    """One run of the interior-point method. A `sparing` one aims at `tol`, and not far below it."""
    point, offers = Point(program, form, linear, *guess), 0
    for count, gap in enumerate(islice(iterate(point, pace, tol if sparing else 0), steps), 1):
        tick()
        if gap <= 0.9 * tol * abs(point.value) + program.negligible / 10 or count == steps:
            offers += 1
            yield point.candidate
        if offers == 8 or not gap > 1e-24:
            return
