"""The native backend: which of its methods to try on a program, and in what order."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain, islice

import numpy as np

from ..errors import SolverError
from . import costs
from .adversaries import Adversary, bind
from .interior.blocks import limits_of
from .interior.loop import BOLD, CAREFUL, STEADY, Pace, iterate
from .interior.point import Point
from .interior.start import FirstPoint, least_squares, near
from .linear.direct import Direct, Whitened
from .linear.iterative import LARGEST_KERNEL, OverColumns, OverRows
from .linear.pooled import LowRank
from .linear.system import Linear, System
from .log import Log
from .multipliers.loop import descend
from .multipliers.smoothing import has_kinks
from .reduce import columns, screening
from .reduce.starts import Start
from .scaling import Candidate, Scaled

PATIENCE = 1.0  # times the interior point's cost may lie ahead of the multipliers before they give way to it
HEAD_START = 0.01  # seconds for the interior point, whose answers lie far inside the tolerance and repeat to 1e-9
PROBED_ROWS = 50  # enough to meet each piece of a loss
STEPS = 150  # in one attempt; most take under 30
WARM_STEPS = 25  # from a similar program's optimum, after which a fresh start is quicker
OFFERS = 8  # from one attempt; if the judge refuses so many, rounding is in the way
FEW = 500  # coefficients, whose Newton matrix costs too little to be worth avoiding
QUICK_DIRECT = 2000  # coefficients, whose factorisation beats conjugate gradients even on sparse rows
LARGEST_DIRECT = 8000  # coefficients, whose Newton matrix takes 0.5 GB
LARGEST_WHITENED = 1000, 2_000_000  # coefficients and dense entries, for a QR factorisation at every step
SCREENED_ROWS = 30, 1500  # for each coefficient, and besides; with fewer, a third of the rows stay unsettled
WARM_SCREENING = 0.6  # of those rows are enough when the start is near


def candidates(program: Scaled, tol: float, start: Start | None, log: Log) -> Iterator[Candidate]:
    """Yield each answer that is likely to be within `tol`, from the cheapest method first and the surest last."""
    adversary, penalty = bind(program.ball, program.shares, tol / 10), program.penalty
    plain = penalty.coercive and not (penalty.constraints or program.ball.moves_rows)
    lasso = plain and penalty.shrinkage and not penalty.curved and penalty.size > FEW
    if lasso and not penalty.clip(np.zeros(penalty.shape)).any():
        solve = partial(_cheapest_first, adversary, tol, log, products=False)
        chosen = log.trying("chosen columns", columns.rounds(program, start, solve, log))
        if not _takes_products(program, adversary):
            return chosen
        # With kinks it is a linear program, on which the multipliers crawl.
        products = _by_products(program, adversary, tol, start, log, np.inf)
        return chain(chosen, products) if _kinked(program) else chain(products, chosen)
    return _cheapest_first(adversary, tol, log, program, start)


def _cheapest_first(
    adversary: Adversary, tol: float, log: Log, program: Scaled, start: Start | None, products: bool = True
) -> Iterator[Candidate]:
    first, surest = _linear_solvers(program, adversary)
    pace, other = (BOLD, STEADY) if adversary.bold else (STEADY, BOLD)
    attempt, zero = partial(_attempt, program, adversary, tol, log), lambda *_: FirstPoint(np.zeros(program.shape))

    def interior() -> Iterator[Candidate]:
        if start:
            warm = attempt(first, pace, partial(near, start), WARM_STEPS, sparing=True)
            yield from log.trying("interior point from the start", warm)
        cheap = first is Direct and len(program.shape) == 1
        yield from log.trying("interior point", attempt(first, pace, least_squares if cheap else zero, STEPS))

    methods = [(cost := costs.interior(program, direct=first is Direct), interior())]
    # For a small program the order is plain, and looking at the loss would add a twentieth to its time.
    kinked = cost > HEAD_START and _kinked(program)
    needed = (SCREENED_ROWS[0] * program.size + SCREENED_ROWS[1]) * (WARM_SCREENING if start else 1)
    if first is Direct and len(program.y) >= needed * adversary.screening_cost:
        rounds = log.trying("screening", screening.rounds(program, adversary, tol, start, log))
        methods.append((min(costs.screening(program, kinked), cost / 2), rounds))
    if products and _takes_products(program, adversary):
        budget = np.inf if first is OverColumns else PATIENCE * cost  # nothing else is quick on such a program
        rounds = _by_products(program, adversary, tol, start, log, budget)
        methods.append((costs.multipliers(program, kinked, adversary.raised) + HEAD_START, rounds))
    for _, method in sorted(methods, key=lambda each: each[0]):
        yield from method
    if surest is Whitened:  # the program is small, so one more attempt is cheap; it saves one awkward program in 800
        yield from log.trying("interior point at another pace", attempt(first, other, zero, STEPS, sparing=True))
    yield from log.trying("careful interior point", attempt(surest, CAREFUL, zero, 2 * STEPS, sparing=True))


def _takes_products(program: Scaled, adversary: Adversary) -> bool:
    return adversary.responds and program.penalty.separable and not program.ball.moves_rows


def _kinked(program: Scaled) -> bool:
    """Whether the loss has kinks, judged on a few rows."""
    y = program.y[:PROBED_ROWS]
    return len(program.shape) == 1 and has_kinks(program.loss.pieces(np.linspace(-3, 3, len(y)), y))


def _by_products(
    program: Scaled, adversary: Adversary, tol: float, start: Start | None, log: Log, budget: float
) -> Iterator[Candidate]:
    solve = partial(descend, adversary, tol, log, budget)
    return log.trying("multipliers", columns.filled(program, start, solve))


def _linear_solvers(
    program: Scaled, adversary: Adversary
) -> tuple[Callable[[System], Linear], Callable[[System], Linear]]:
    """The quickest way to solve the Newton system, and the surest one that fits in memory."""
    count, size, penalty = len(program.y), program.size, program.penalty
    # Under l1 alone the penalty's Hessian spans too many digits to be inverted.
    is_local = program.design.table.is_local
    wide = len(program.shape) == 1 and (penalty.curved or not penalty.shrinkage) and is_local
    by_rows = wide and adversary.by_rows and not any(limit.coupled for limit in limits_of(penalty))
    count += len(penalty.constraints.lower) if penalty.constraints else 0
    first: Callable[[System], Linear]
    if wide and size > FEW and count <= min(size / 2, LARGEST_KERNEL):
        first = OverRows if by_rows else LowRank
    elif size <= QUICK_DIRECT or (size <= LARGEST_DIRECT and not (program.design.table.is_sparse and penalty.curved)):
        first = Direct
    else:
        first = OverRows if by_rows else LowRank if wide else OverColumns
    if is_local and size <= LARGEST_WHITENED[0] and count * size <= LARGEST_WHITENED[1]:
        return first, Whitened
    return first, Direct if size <= LARGEST_DIRECT else first


def _attempt(
    program: Scaled,
    adversary: Adversary,
    tol: float,
    log: Log,
    linear: Callable[[System], Linear],
    pace: Pace,
    begin: Callable[[Scaled, Adversary], FirstPoint],
    steps: int,
    sparing: bool = False,
) -> Iterator[Candidate]:
    """One run of the interior-point method. A `sparing` one aims at `tol`, and not far below it."""
    point, offers = Point(program, adversary.block(), linear, *begin(program, adversary)), 0
    for count, gap in enumerate(islice(iterate(point, pace, tol if sparing else 0), steps), 1):
        log.tick()
        if gap <= 0.9 * tol * abs(point.value) + program.negligible / 10 or count == steps or log.spent:
            offers += 1
            yield point.candidate
        if offers == OFFERS or not gap > 1e-24 or log.spent:
            break
    raise SolverError("none of its answers was certified")
