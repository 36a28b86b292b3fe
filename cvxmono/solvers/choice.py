"""The native backend: ask each method whether it accepts a program and at what cost, and try the cheapest first."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import chain

import numpy as np

from ..program.shrinkage import Lasso
from .active.method import ActiveSetMethod
from .adversaries import bind
from .interior.method import FEW, InteriorMethod, quickest_solver
from .linear.iterative import OverColumns
from .log import Log
from .multipliers.method import MultipliersMethod
from .reduce import columns
from .reduce.merging import MergingMethod
from .reduce.moments import MomentsMethod
from .reduce.reweighted import ReweightedMethod
from .reduce.screening import ScreeningMethod
from .reduce.span import SpanMethod
from .reduce.starts import Start
from .scaling import Candidate, Scaled
from .task import Method, Solve, Task

INTERIOR, MULTIPLIERS = InteriorMethod(), MultipliersMethod()
ACTIVE_SET = ActiveSetMethod()


def _short(task: Task) -> Iterator[Candidate]:
    """For least squares on as many rows as columns, where the active set is exact and quick if it applies."""
    if ACTIVE_SET.accepts(task):
        yield from ACTIVE_SET.candidates(task)
    yield from INTERIOR.candidates(task)


def _general(task: Task) -> Iterator[Candidate]:
    return _cheapest_first((MULTIPLIERS,), task)


SPAN = SpanMethod(_general)
FACTORISING: tuple[Method, ...] = (
    ACTIVE_SET,
    MomentsMethod(_short),
    ReweightedMethod(_general, _short),
    MergingMethod(_general),
    ScreeningMethod(),
)


def candidates(program: Scaled, tol: float, start: Start | None, log: Log) -> Iterator[Candidate]:
    """Yield each answer that is likely to be within `tol`, from the cheapest method first and the surest last."""
    task = Task(program, bind(program.ball, program.shares, tol / 10), tol, start, log)
    if program.penalty.size > FEW and columns.accepts(program):
        return _wide_lasso(task)
    ranked = _cheapest_first((*FACTORISING, MULTIPLIERS, SPAN), task)
    if program.penalty.size > FEW and task.kinked and (lasso := columns.as_lasso(program)):
        found = _wide_lasso(replace(task, program=lasso, adversary=bind(lasso.ball, lasso.shares)))
        return chain(map(partial(columns.with_shift, program), found), ranked)
    return ranked


def _wide_lasso(task: Task) -> Iterator[Candidate]:
    """The multipliers choose their own columns. But they crawl on a linear program, so there they only scout."""
    if task.program.penalty.constraints:
        return chain(_chosen_columns(task, (*FACTORISING, MULTIPLIERS)), _general(task))
    if not MULTIPLIERS.accepts(task):
        return _chosen_columns(task, FACTORISING)
    products = MULTIPLIERS.candidates(task)
    if task.kinked and isinstance(task.program.penalty.shrinkage, Lasso):
        return chain(_chosen_columns(task, FACTORISING, scout=MULTIPLIERS.candidates), products)
    return chain(products, _chosen_columns(task, FACTORISING))


def _chosen_columns(task: Task, methods: tuple[Method, ...], scout: Solve | None = None) -> Iterator[Candidate]:
    return task.log.trying("chosen columns", columns.rounds(task, partial(_cheapest_first, methods), scout))


def _cheapest_first(others: tuple[Method, ...], task: Task) -> Iterator[Candidate]:
    interior = INTERIOR.cost(task)
    ranked: list[tuple[float, Method]] = [(interior, INTERIOR)]
    for method in others:
        if method.handicap < interior and method.accepts(task):
            ranked.append((method.cost(task) + method.handicap, method))
    # Nothing else is quick on a program that leaves the interior point only plain conjugate gradients.
    budget = np.inf if quickest_solver(task) is OverColumns else interior
    for _, method in sorted(ranked, key=lambda each: each[0]):
        yield from method.candidates(replace(task, budget=budget))
    yield from INTERIOR.last_attempts(task)
    for method in others:
        if method.handicap >= interior and method.accepts(task):
            yield from method.candidates(task)
