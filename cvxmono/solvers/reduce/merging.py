"""Screen a tall program over groups, for any method, by merging the rows that are far from a kink.

Rows of one group that lie on one linear piece of the loss act as their mean row does. With them merged, the program
is a relaxation, and has the same optimum if no merged row ends on another piece.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from ...data.matrices.matrix import Design, union
from ...data.matrices.table import Table
from ...data.tables.arrays import Floats, Indices, smallest
from ...errors import SolverError
from ...program.balls.grouped import Pooling
from ...program.groups import Groups
from .. import costs
from ..scaling import Candidate, Scaled
from ..task import Solve, Task
from .samples import sample_optimum
from .starts import Start

ROWS = 1000, 50  # for each coefficient and for each group, from which it pays
SAMPLE = 0.4  # of (rows * coefficients)^(2/3), for the first guess
KEPT = 3.0  # times that sample, at first, stay as they are
ROUNDS = 6


@dataclass(frozen=True)
class MergingMethod:
    """`solve` takes the shorter programs."""

    solve: Solve
    handicap = 0.0

    def accepts(self, task: Task) -> bool:
        program, form = task.program, task.adversary.form
        if not isinstance(form, Pooling) or len(program.shape) > 1:
            return False
        is_tall = len(program.y) >= ROWS[0] * program.size + ROWS[1] * len(form.totals)
        is_linear = program.loss.pieces(program.y[:1], program.y[:1]).curvatures is None
        # A mean target stands for several only if the loss is one of the error.
        return is_tall and is_linear and (program.loss.task == "binary" or bool(program.loss.in_units(1.0)))

    def cost(self, task: Task) -> float:
        """Three solves by the interior point, on about as many rows as are kept."""
        program = task.program
        table = task.program.design.table
        rows = int(KEPT * _sample_size(task.program))
        step = 2 * costs.gram(table, rows, program.size) + costs.cholesky(program.size) + 100 * costs.SCORE * rows
        return 40 * step + 30 * costs.product(table, 1)

    def candidates(self, task: Task) -> Iterator[Candidate]:
        return task.log.trying("merged rows", self._rounds(task))

    def _rounds(self, task: Task) -> Iterator[Candidate]:
        program, count = task.program, min(int(KEPT * _sample_size(task.program)), len(task.program.y) // 4)
        theta = task.start.theta if task.start else sample_optimum(task, _sample_size(program), self.solve)
        pieces = program.loss.pieces(program.scores(theta), program.y)
        highest, (below, top) = pieces.values.argmax(axis=0), np.sort(pieces.values, axis=0)[-2:]
        distances = (top - below) / program.design.leverage
        kinds = 2 * highest + (program.y > 0) * (program.loss.task == "binary")
        kept = np.sort(smallest(distances, count))
        del pieces, below, top
        for _ in range(ROUNDS):
            if len(kept) > min(len(program.y) / 2, program.design.table.few):
                break
            short, owners = _merged(program, task.adversary.form.ball, kept, kinds)
            for found in self.solve(task.inner(short, task.tol / 3, Start(theta, 0.1))):
                losses = program.loss.pieces(program.scores(found.theta), program.y).values
                missed = losses.max(axis=0) - np.take_along_axis(losses, highest[None], axis=0)[0]
                missed[kept] = 0
                weights = program.shares * (found.weights / short.shares)[owners]
                # A group with no weight may owe that to its merged rows.
                excess = np.maximum(weights, program.shares) @ missed
                value = short.value(short.within_limits(found.theta))
                if excess > task.tol / 3 * value + program.negligible / 2 and not task.log.spent:
                    break
                yield found._replace(weights=weights, duals=weights * found.slopes[owners])
            else:
                return
            if len(crossed := np.flatnonzero(missed)) > len(kept) / 4:  # too few rows held the point in place
                count *= 2
                crossed = smallest(distances, min(count, len(distances)))
            else:
                theta = found.theta
            kept = union(kept, crossed)
        raise SolverError(f"{len(kept):,} rows stayed unsettled")


def _sample_size(program: Scaled) -> int:
    return int(SAMPLE * (len(program.y) * program.size) ** (2 / 3))


def _merged(program: Scaled, ball: Any, kept: Indices, kinds: Indices) -> tuple[Scaled, Indices]:
    """The `kept` rows, then one for the others of each group and kind. Also returns where each row went."""
    span, shares = int(kinds.max()) + 1, program.shares.copy()
    shares[kept], codes = 0, ball.groups.codes * span + kinds
    totals = np.bincount(codes, shares)
    used = np.flatnonzero(totals)
    owners = np.maximum(np.cumsum(totals > 0) - 1, 0)[codes]
    shares /= totals[used][owners]

    def with_means(values: Floats) -> Floats:
        return np.append(values[kept], np.bincount(owners, shares * values, len(used)))

    rows = [program.design.take(kept).explicit, program.design.pooled(owners, len(used), shares)]
    y = with_means(program.y)
    short = replace(
        program,
        design=Design(Table(sparse.vstack(rows, "csr") if sparse.issparse(rows[0]) else np.vstack(rows))),
        y=np.sign(y) if program.loss.task == "binary" else y,
        shares=np.append(program.shares[kept], totals[used]),
        ball=replace(ball, groups=Groups(ball.groups.labels, np.append(ball.groups.codes[kept], used // span))),
        offset=None if program.offset is None else with_means(program.offset),
    )
    owners += len(kept)
    owners[kept] = np.arange(len(kept))
    return short, owners
