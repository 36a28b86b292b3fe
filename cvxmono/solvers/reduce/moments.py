"""Solve tall least squares, by any method, through a row for each column.

Under fixed weights the mean squared error depends on the rows only through the moments of `[A, y]`, and a triangular
factor has the same ones. A ball over groups sees one such mean for each group, and a Wasserstein ball one in all. A
ball that moves very little weight is met by fixing its best reply, since the optimum then hardly changes that reply.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ...data.matrices.matrix import Design
from ...data.matrices.table import Table, in_cache
from ...data.tables.arrays import Floats, Indices, Matrix
from ...errors import SolverError
from ...program.balls import TV, Ball, Band
from ...program.balls.grouped import Pooling
from ...program.groups import Groups
from .. import costs
from ..adversaries import bind
from ..scaling import Candidate, Scaled
from ..task import Solve, Task

SHORTER = 10  # times fewer rows, from which this pays
LARGEST = 2000  # coefficients
REPLIES = 4  # that are tried; if they still change, several rows tie for the largest loss
STEADY = 1e-6, 1e-3  # the most `raised^2 * coefficients`, and the most `dropped`, for which a reply is likely to stay
INSIDE = 1e-3  # of the tolerance, for the short program: its duals are not carried back, but found again from its point


@dataclass(frozen=True)
class MomentsMethod:
    """`solve` takes the short program."""

    solve: Solve
    handicap = 0.002

    def accepts(self, task: Task) -> bool:
        program, form = task.program, task.adversary.form
        if not program.loss.quadratic or program.size > LARGEST:
            return False
        if len(program.y) < SHORTER * _groups(task) * (program.size + 1):
            return False
        if isinstance(form, Band):
            return form.raised**2 * program.size <= STEADY[0] and form.dropped <= STEADY[1]
        return isinstance(form, Pooling) or program.ball.moves_rows

    def cost(self, task: Task) -> float:
        program, table, groups = task.program, task.program.design.table, _groups(task)
        passes = 2 * costs.gram(table, len(program.y), program.size) + 10 * costs.product(table, 1)
        short = 20 * groups * costs.cholesky(program.size) if not isinstance(task.adversary.form, Band) else 0.0
        return passes + 15 * costs.SCORE * len(program.y) + short + 10 * costs.cholesky(program.size)

    def candidates(self, task: Task) -> Iterator[Candidate]:
        form = task.adversary.form
        method = (
            self._by_groups
            if isinstance(form, Pooling)
            else self._by_replies
            if isinstance(form, Band)
            else self._whole
        )
        return task.log.trying("moments", method(task))

    def _whole(self, task: Task) -> Iterator[Candidate]:
        program = task.program
        for short, found in self._short(task, [_moments(program, program.shares)], program.ball):
            yield _lifted(program, program.shares, short, found)

    def _by_groups(self, task: Task) -> Iterator[Candidate]:
        program, ball, totals = task.program, task.adversary.form.ball, task.adversary.form.totals
        sums = in_cache(partial(_group_moments, program.design, len(totals)), least=1000 * len(totals))
        moments = program.design.table.total(sums, ball.groups.codes, program.shares, program.y)
        groups = Groups(ball.groups.labels, np.arange(len(totals)).repeat(program.size + 1))
        for short, found in self._short(task, list(moments), replace(ball, groups=groups), totals):
            yield _lifted(program, ball.spread(groups.totals(found.weights), program.shares), short, found)

    def _by_replies(self, task: Task) -> Iterator[Candidate]:
        program, band = task.program, task.adversary.form
        plain = moments = _moments(program, weights := program.shares)
        for _ in range(REPLIES):
            for short, found in self._short(task, [moments], TV(0.0)):
                losses = program.loss.value(program.scores(found.theta), program.y)
                best = program.ball.reply(losses, program.shares) if band.dropped or band.raised else None
                risk = float(weights @ losses)
                if best and best.value - risk > task.tol / 2 * risk + program.negligible / 2 and not task.log.spent:
                    break
                yield _lifted(program, weights, short, found)
            else:
                return
            weights, change = best.weights, best.weights - band.mass * program.shares
            moments = band.mass * plain
            for sign in 1, -1:
                if len(rows := np.flatnonzero(sign * change > 1e-9 * program.shares)):
                    moments += sign * _moments(program.take(rows), sign * change[rows])
        raise SolverError("several rows tie for the largest loss")

    def _short(
        self, task: Task, moments: list[Floats], ball: Ball, totals: Floats | None = None
    ) -> Iterator[tuple[Scaled, Candidate]]:
        """The program whose groups have these moments and these total shares, with each answer to it."""
        size, totals = task.program.size + 1, np.ones(1) if totals is None else totals
        rows = np.vstack([_root(each * (size / total)) for each, total in zip(moments, totals, strict=True)])
        shares = (totals / size).repeat(size)
        design = Design(Table(np.ascontiguousarray(rows[:, :-1])))
        short = replace(task.program, design=design, y=rows[:, -1].copy(), shares=shares, ball=ball)
        start = task.start and task.start._replace(scores=None, weights=None, kept=None)
        for found in self.solve(Task(short, bind(ball, shares), INSIDE * task.tol, start, task.log.inner())):
            yield short, found


def _groups(task: Task) -> int:
    form = task.adversary.form
    return len(form.totals) if isinstance(form, Pooling) else 1


def _moments(program: Scaled, weights: Floats) -> Floats:
    """`[A, y]' diag(weights) [A, y]`."""
    moments, weighted = np.empty((program.size + 1,) * 2), weights * program.y
    moments[:-1, :-1] = program.design.gram(weights)
    moments[-1] = moments[:, -1] = np.append(program.design.gradient(weighted), weighted @ program.y)
    return moments


def _group_moments(design: Design, count: int, X: Matrix, codes: Indices, weights: Floats, y: Floats) -> Floats:
    moments = np.zeros((count, design.shape[1] + 1, design.shape[1] + 1))
    order = np.argsort(codes.astype(np.min_scalar_type(count)), kind="stable")
    for each, rows in zip(moments, np.split(order, np.cumsum(np.bincount(codes, minlength=count))[:-1]), strict=True):
        if len(rows):
            part, weighted = replace(design, table=Table(X[rows])), weights[rows] * y[rows]
            each[:-1, :-1] = part.gram(weights[rows])
            each[-1] = each[:, -1] = np.append(part.gradient(weighted), weighted @ y[rows])
    return moments


def _root(matrix: Floats) -> Floats:
    """A square R for which `R'R` is the matrix."""
    try:
        return np.linalg.cholesky(matrix, upper=True).astype(float, copy=False)
    except np.linalg.LinAlgError:
        squares, axes = np.linalg.eigh(matrix)
        return (axes * np.sqrt(squares * (squares > 1e-15 * squares[-1]))).T


def _lifted(program: Scaled, weights: Floats, short: Scaled, found: Candidate) -> Candidate:
    """The same point on all rows, with slopes that are the same multiple of the errors."""
    errors = short.scores(found.theta) - short.y
    factor = float(found.duals @ errors) / (float(found.weights @ errors**2) + 1e-300)
    duals = program.scores(found.theta) - program.y
    duals *= weights
    duals *= factor
    return found._replace(weights=weights, duals=duals)
