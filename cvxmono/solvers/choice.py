"""The native backend: ask each method whether it accepts a program and at what cost, and try the cheapest first."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import chain

import numpy as np

from .active.method import ActiveSetMethod
from .adversaries import bind
from .interior.method import FEW, InteriorMethod, quickest_solver
from .linear.iterative import OverColumns
from .log import Log
from .multipliers.method import MultipliersMethod
from .reduce import columns
from .reduce.screening import ScreeningMethod
from .reduce.starts import Start
from .scaling import Candidate, Scaled
from .task import Method, Task

HEAD_START = 0.005  # seconds for the interior point, whose answers lie far inside the tolerance and repeat to 1e-9

INTERIOR, MULTIPLIERS = InteriorMethod(), MultipliersMethod()
FACTORISING: tuple[Method, ...] = (ActiveSetMethod(), ScreeningMethod())


def candidates(program: Scaled, tol: float, start: Start | None, log: Log) -> Iterator[Candidate]:
    """Yield each answer that is likely to be within `tol`, from the cheapest method first and the surest last."""
    task = Task(program, bind(program.ball, program.shares, tol / 10), tol, start, log)
    if not (program.penalty.size > FEW and columns.accepts(program)):
        return _cheapest_first((*FACTORISING, MULTIPLIERS), task)
    chosen = log.trying("chosen columns", columns.rounds(task, partial(_cheapest_first, FACTORISING)))
    if not MULTIPLIERS.accepts(task):
        return chosen
    # The multipliers choose their own columns. But with kinks it is a linear program, on which they crawl.
    products = MULTIPLIERS.candidates(task)
    return chain(chosen, products) if task.kinked else chain(products, chosen)


def _cheapest_first(others: tuple[Method, ...], task: Task) -> Iterator[Candidate]:
    interior = INTERIOR.cost(task)
    ranked: list[tuple[float, Method]] = [(interior - HEAD_START, INTERIOR)]
    if interior > HEAD_START:  # for a small program, asking would add a twentieth to its time
        ranked += [(method.cost(task), method) for method in others if method.accepts(task)]
    # Nothing else is quick on a program that leaves the interior point only plain conjugate gradients.
    budget = np.inf if quickest_solver(task) is OverColumns else interior
    for _, method in sorted(ranked, key=lambda each: each[0]):
        yield from method.candidates(replace(task, budget=budget))
    yield from INTERIOR.last_attempts(task)
