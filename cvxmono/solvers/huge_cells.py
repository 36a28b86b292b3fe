"""Programs in which a few cells dwarf their columns, as fill values such as 1e20 do.

Scaling such a column leaves its other cells below rounding. At the optimum, either the huge cells lie where their
rows' losses are flat, and any large value in their place gives the same answer, or they pin the column's coefficient
next to zero, and one of their rows takes the pull of all the others with a minute dual.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from ..data.matrices.cells import HugeCells, column_of, with_cells
from ..data.matrices.matrix import lengths
from ..data.tables.arrays import Floats, Mask
from ..program.objective import Objective, Rows
from ..proof.judge import Answer
from .repair import repair
from .scaling import Candidate, Scaling

RATIO = 1e5  # of a huge cell to a typical one
TAME = 1e3, 3e4  # sizes that stand in for it, in typical cells: the second is for coefficients near zero
IDLE = 1e-5  # a dual this far below the mean is only what an interior point leaves on a flat loss


def answers(
    objective: Objective, rows: Rows, huge: HugeCells, tol: float, solve: Callable[[Scaling], Iterator[Candidate]]
) -> Iterator[Answer]:
    """Solve with the huge cells made smaller, and give back their size in the columns where they still pull."""
    tamed = np.full(len(huge), objective.loss.task != "regression")
    for size in (*TAME, TAME[-1]):
        scaling = Scaling.of(objective, _tamed(rows, huge, tamed, size))
        for candidate in solve(scaling):
            pulls = lengths(candidate.duals)
            idle = pulls[huge.rows] < IDLE * pulls.mean()
            if (tamed & ~idle).any() and size != TAME[-1]:
                break
            if (pulling := tamed & (pulls[huge.rows] * size > IDLE * pulls.sum())).any():
                tamed &= ~np.isin(huge.columns, huge.columns[pulling])
                break
            candidate.duals[huge.rows[idle]] = 0
            for repaired in repair(scaling.program, candidate, tol):
                answer = scaling.restore(*repaired)
                yield replace(answer, slopes=_pinned(objective, rows, huge, ~tamed, idle, answer))
        else:
            return


def _tamed(rows: Rows, huge: HugeCells, which: Mask, size: float) -> Rows:
    """The huge cells of a row shrink together, so that the sign of their sum stays."""
    largest = np.ones(len(rows.y))
    np.maximum.at(largest, huge.rows[which], (np.abs(huge.values) / huge.typical)[which] / size)
    values = (huge.values / largest[huge.rows])[which]
    return replace(rows, X=with_cells(rows.table, huge.rows[which], huge.columns[which], values))


def _pinned(objective: Objective, rows: Rows, huge: HugeCells, which: Mask, idle: Mask, answer: Answer) -> Floats:
    """Slopes with which one idle row cancels the pull on each column whose huge rows are all idle."""
    slopes, weights = answer.slopes.copy(), answer.weights
    for column in np.setdiff1d(huge.columns[which], huge.columns[~idle]):
        cells = np.flatnonzero(huge.columns == column)
        at, reach = huge.rows[cells], huge.values[cells] * weights[huge.rows[cells]]
        slopes[at] = 0
        pull = -column_of(rows.table, column) @ replace(answer, slopes=slopes).duals
        if answer.multipliers is not None and objective.penalty.constraints:
            pull -= objective.penalty.constraints.push(answer.multipliers, answer.coef.shape)[column]
        wanted = np.multiply.outer(np.divide(1, reach, out=0 * reach, where=reach != 0), pull)
        possible = objective.loss.clip(wanted, rows.y[at])
        best = np.argmax(np.abs(reach) * (lengths(possible - wanted) <= 1e-9 * lengths(wanted)))
        slopes[at[best]] = possible[best]
    return slopes
