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
from ...data.matrices.table import Table, as_dense, in_cache, take_rows
from ...data.tables.arrays import Floats, Indices, Matrix
from ...errors import SolverError
from ...program.balls import TV, Ball, Band
from ...program.balls.grouped import Pooling
from ...program.groups import Groups
from ...program.losses import Squared
from .. import costs
from ..scaling import Candidate, Scaled
from ..task import Solve, Task

SHORTER = 10  # times fewer rows, from which this pays
LARGEST = 2000  # coefficients
GROUP_ROWS = 3000  # of each group, in one slice of the rows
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
        if not (program.loss.quadratic and is_tall(task)):
            return False
        if isinstance(form, Band):
            return form.raised**2 * program.size <= STEADY[0] and form.dropped <= STEADY[1]
        return isinstance(form, Pooling) or program.ball.moves_rows

    def cost(self, task: Task) -> float:
        program = task.program
        table = task.program.design.table
        groups = _groups(task)
        passes = 2 * costs.gram(table, len(program.y), program.size) + 10 * costs.product(table, 1)
        short = 20 * groups * costs.cholesky(program.size) if not isinstance(task.adversary.form, Band) else 0.0
        return passes + 15 * costs.SCORE * len(program.y) + short + 10 * costs.cholesky(program.size)

    def candidates(self, task: Task) -> Iterator[Candidate]:
        form = task.adversary.form
        if isinstance(form, Pooling):
            return task.log.trying("moments", self._by_groups(task))
        return task.log.trying("moments", self._by_replies(task) if isinstance(form, Band) else self._whole(task))

    def _whole(self, task: Task) -> Iterator[Candidate]:
        program = task.program
        short = _short(program, [_moments(program, program.shares)], program.ball)
        for found in self._answers(task, short):
            yield lifted(short, found, program.shares, program.scores(found.theta) - program.y)

    def _by_groups(self, task: Task) -> Iterator[Candidate]:
        program = task.program
        moments = GroupMoments(program, task.adversary.form, program.shares)
        short = moments.short(program.y)
        for found in self._answers(task, short):
            yield lifted(short, found, moments.weights(found), program.scores(found.theta) - program.y)

    def _by_replies(self, task: Task) -> Iterator[Candidate]:
        program, band = task.program, task.adversary.form
        plain = moments = _moments(program, weights := program.shares)
        for _ in range(REPLIES):
            short = _short(program, [moments], TV(0.0))
            for found in self._answers(task, short):
                errors = program.scores(found.theta) - program.y
                losses = errors**2
                best = program.ball.reply(losses, program.shares) if band.dropped or band.raised else None
                risk = float(weights @ losses)
                if best and best.value - risk > task.tol / 2 * risk + program.negligible / 2 and not task.log.spent:
                    break
                yield lifted(short, found, weights, errors)
            else:
                return
            weights, change = best.weights, best.weights - band.mass * program.shares
            moments = band.mass * plain
            for sign in 1, -1:
                if len(rows := np.flatnonzero(sign * change > 1e-9 * program.shares)):
                    moments += sign * _moments(program.take(rows), sign * change[rows])
        raise SolverError("several rows tie for the largest loss")

    def _answers(self, task: Task, short: Scaled) -> Iterator[Candidate]:
        start = task.start and task.start._replace(scores=None, weights=None, kept=None)
        return self.solve(task.inner(short, INSIDE * task.tol, start))


class GroupMoments:
    """Each group's Gram matrix when the rows have these `masses`, and the short programs that it gives."""

    def __init__(self, program: Scaled, form: Pooling, masses: Floats) -> None:
        self.program = program
        self.form = form
        self.masses = masses
        design, count = program.design, len(form.totals)
        grams = in_cache(partial(_group_grams, design, count), least=GROUP_ROWS * count)
        self.grams = design.table.total(grams, form.ball.groups.codes, masses)
        self.groups = Groups(form.ball.groups.labels, np.arange(count).repeat(program.size + 1))

    def short(self, targets: Floats, rests: Floats | float = 0.0) -> Scaled:
        """The program in which a group's mean loss is its mean squared error from `targets`, plus its `rests`."""
        groups = self.form.ball.groups
        totals = self.form.totals
        weighted = self.masses * targets
        moments = np.pad(self.grams, ((0, 0), (0, 1), (0, 1)))
        crosses = as_dense(self.program.design.pooled(groups.codes, len(totals), weighted))
        moments[:, -1, :-1] = moments[:, :-1, -1] = crosses
        moments[:, -1, -1] = groups.totals(weighted * targets) + totals * rests
        return _short(self.program, list(moments), replace(self.form.ball, groups=self.groups), totals)

    def weights(self, found: Candidate) -> Floats:
        """Those of all rows, from an answer to a short program."""
        ratios = self.groups.totals(found.weights) / self.form.totals
        return self.program.shares * ratios[self.form.ball.groups.codes]


def is_tall(task: Task) -> bool:
    """Whether a row for each column of each group is far fewer rows."""
    program = task.program
    return program.size <= LARGEST and len(program.y) >= SHORTER * _groups(task) * (program.size + 1)


def lifted(short: Scaled, found: Candidate, weights: Floats, errors: Floats) -> Candidate:
    """The same point on all rows, with slopes that are the same multiple of the `errors`, which it overwrites."""
    own = short.scores(found.theta) - short.y
    errors *= weights
    errors *= float(found.duals @ own) / (float(found.weights @ own**2) + 1e-300)
    return found._replace(weights=weights, duals=errors)


def _short(program: Scaled, moments: list[Floats], ball: Ball, totals: Floats | None = None) -> Scaled:
    """The least-squares program whose groups have these moments and these total shares."""
    size, totals = program.size + 1, np.ones(1) if totals is None else totals
    rows = np.vstack([_root(each * (size / total)) for each, total in zip(moments, totals, strict=True)])
    return replace(
        program,
        design=Design(Table(np.ascontiguousarray(rows[:, :-1]))),
        y=rows[:, -1].copy(),
        shares=(totals / size).repeat(size),
        loss=Squared(),
        ball=ball,
        offset=None,
    )


def _groups(task: Task) -> int:
    form = task.adversary.form
    return len(form.totals) if isinstance(form, Pooling) else 1


def _moments(program: Scaled, weights: Floats) -> Floats:
    """`[A, y]' diag(weights) [A, y]`."""
    moments, weighted = np.empty((program.size + 1,) * 2), weights * program.y
    moments[:-1, :-1] = program.design.gram(weights)
    moments[-1] = moments[:, -1] = np.append(program.design.gradient(weighted), weighted @ program.y)
    return moments


def _group_grams(design: Design, count: int, X: Matrix, codes: Indices, weights: Floats) -> Floats:
    grams = np.zeros((count, design.shape[1], design.shape[1]))
    order = np.argsort(codes.astype(np.min_scalar_type(count)), kind="stable")
    for gram, rows in zip(grams, np.split(order, np.cumsum(np.bincount(codes, minlength=count))[:-1]), strict=True):
        if len(rows):
            gram[...] = replace(design, table=Table(take_rows(X, rows))).gram(weights[rows])
    return grams


def _root(matrix: Floats) -> Floats:
    """A square R for which `R'R` is the matrix."""
    try:
        return np.linalg.cholesky(matrix, upper=True).astype(float, copy=False)
    except np.linalg.LinAlgError:
        squares, axes = np.linalg.eigh(matrix)
        return (axes * np.sqrt(squares * (squares > 1e-15 * squares[-1]))).T
