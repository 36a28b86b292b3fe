"""Solve and certify a row of programs that differ only in their radius, or in the weights of their penalty."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from ..data.tables.arrays import Floats
from ..errors import SolverError
from ..proof.solution import Solution
from . import costs
from .active.loop import ActiveSet, Found
from .active.method import NAME, ActiveSetMethod
from .adversaries import bind
from .log import Log
from .multipliers.method import MultipliersMethod
from .reduce.starts import Optimum, PathStarts, Start, continued
from .repair import repair
from .scaling import Scaling
from .search import Search
from .task import Task

BATCH = 2_000_000  # scores that are made in one product with X, and judged together
WARM = 0.2  # of a solve by the method of multipliers is left when it starts from a path's last points
FAILURES = 3  # answers of the active set that the judge refuses, after which other methods take the rest of the path


@dataclass(frozen=True, eq=False)
class Walk:
    """One path.

    Attributes:
        stops: The programs, in one scaling, in the order to take them.
        positions: A number for each, in which the optimum is about linear.
        search: Makes the search for a program, given its log.
        solve: Solves one program by any method, from a start.
    """

    stops: list[Scaling]
    positions: Floats
    tol: float
    tick: Callable[[], object]
    search: Callable[[Scaling, Log], Search]
    solve: Callable[[Scaling, Start | None], Solution]

    def solutions(self, native: bool) -> list[Solution]:
        """By the active set where it can, and else each from the line through the optima before it."""
        solutions = list(self._by_active_set()) if native and self._suits_active_set() else []
        if len(solutions) == len(self.stops):
            return solutions
        starts = PathStarts(self.stops[0].program.design)
        for at in range(max(len(solutions) - 2, 0), len(self.stops)):
            stop, start = self.stops[at], starts.start(self.positions[at], self.stops[at].program)
            if at == len(solutions):
                solutions.append(self.solve(stop, start))
            found = solutions[at]
            point, weights = (found.coef, found.intercept), found.certificate.weights[stop.rows.present]
            starts.add(Optimum(self.positions[at], stop.theta(*point), stop.scores(*point), weights), start)
        return solutions

    def _suits_active_set(self) -> bool:
        for stop in self.stops[0], self.stops[-1]:
            program = stop.program
            if stop.objective.in_cvxpy or program.ball.relaxation is not program.ball:
                return False
            task = Task(program, bind(program.ball, program.shares, self.tol / 10), self.tol, None, Log())
            if not ActiveSetMethod().accepts(task):
                return False
        # Without zeros it needs every column, and a new factor every few points.
        by_gram = ActiveSetMethod().cost(task) + len(self.stops) * 3 * costs.cholesky(program.size)
        by_products = len(self.stops) * WARM * MultipliersMethod().cost(task)
        return bool(self.stops[0].program.penalty.shrinkage) or by_gram < by_products

    def _by_active_set(self) -> Iterator[Solution]:
        """The first solutions: all of them, unless the method keeps failing."""
        method, failures = ActiveSet(len(self.stops)), 0
        thetas: list[Floats] = []
        size = max(BATCH // max(self.stops[0].rows.table.shape), 4)
        while len(thetas) < len(self.stops) and failures < FAILURES:
            batch: list[tuple[Scaling, Found, Log]] = []
            for stop in self.stops[len(thetas) :][:size]:
                log = Log(None, self.tick)
                try:
                    with np.errstate(all="ignore"):
                        found = method.solve(stop.program, self._guess(thetas), self.tol, log)
                except (SolverError, np.linalg.LinAlgError):
                    failures = FAILURES  # its working set or its factor is of no more use
                    break
                batch.append((stop, found, log))
                thetas.append(found.theta)
            for (stop, found, _), solution in zip(batch, self._judged(batch), strict=True):
                failures += solution is None
                yield solution or self.solve(stop, Start(found.theta, 1e-3))

    def _guess(self, thetas: list[Floats]) -> Floats:
        """On the line through the last two optima."""
        at, program = len(thetas), self.stops[len(thetas)].program
        if at < 2 or self.positions[at - 1] == self.positions[at - 2]:
            return thetas[-1] if thetas else program.within_limits(np.zeros(program.shape))
        before, last, here = self.positions[at - 2 : at + 1]
        return continued(program, thetas[-1], min((here - last) / (last - before), 2) * (thetas[-1] - thetas[-2]))

    def _judged(self, batch: list[tuple[Scaling, Found, Log]]) -> list[Solution | None]:
        """The judge takes each answer alone, but finds the products that it asks of X already made."""
        if not batch:
            return []
        table = batch[0][0].rows.table
        with np.errstate(all="ignore"), table.remembering() as memory:
            memory.times([stop.coef(found.theta) for stop, found, _ in batch])
            candidates = [found.candidate(stop.program) for stop, found, _ in batch]
            answers = [
                stop.restore(*next(repair(stop.program, candidate, self.tol)))
                for (stop, _, _), candidate in zip(batch, candidates, strict=True)
            ]
            memory.transposed([answer.duals for answer in answers])
            return [
                self.search(stop, log).offer(NAME, answer, candidate)
                for (stop, _, log), answer, candidate in zip(batch, answers, candidates, strict=True)
            ]
