"""Solve a wide lasso through a few of its columns: those whose pull on their coefficient can beat its l1 price."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from ...data.tables.arrays import Floats, Indices
from ..log import Log
from ..scaling import Candidate, Scaled
from .starts import Start

Solve = Callable[[Scaled, Start | None], Iterator[Candidate]]
FIRST_COLUMNS = 100  # whose program costs little more than the interpreter's overhead
FILLED = 0.7  # the largest share of the columns that is worth copying out


def rounds(program: Scaled, start: Start | None, solve: Solve, log: Log) -> Iterator[Candidate]:
    """Solve on some columns, add those that the duals say are missing, and repeat until none is."""
    pieces = program.loss.pieces(program.scores(np.zeros(program.shape)), program.y)
    slopes = pieces.slopes if len(program.shape) == 2 else pieces.slopes.mean(axis=0)
    force = program.force(program.shares, slopes - program.shares @ slopes)
    columns = np.argsort(-_pressure(program, force))[:FIRST_COLUMNS]
    if start:
        held = np.flatnonzero(start.theta[: program.width].reshape(program.width, -1).any(axis=1))
        if len(held) < program.width / 2:  # a dense start, such as a ridge's, picks out nothing
            columns = np.union1d(columns, held)
    while True:
        columns = program.penalty.with_groups(columns)
        entries = np.append(columns, np.arange(program.width, program.shape[0]))
        for candidate in solve(_narrow(program, columns, entries), start and _near(start, entries)):
            pressure = _pressure(program, -program.design.gradient(candidate.duals))
            pressure[columns] = 0
            if (missing := np.count_nonzero(pressure > 1)) and not log.spent:
                log.methods[-1] = log.methods[-1][0], f"{missing} more columns were needed"
                break
            theta = np.zeros(program.shape)
            theta[entries] = candidate.theta
            yield candidate._replace(theta=theta)
        else:
            return
        # Near misses come along, since they would otherwise trickle in over many rounds.
        wanted = min(2 * missing + 10, len(columns), program.width - len(columns))
        columns = np.append(columns, np.argsort(-pressure)[:wanted])


def filled(program: Scaled, start: Start | None, solve: Solve) -> Iterator[Candidate]:
    """Solve without the empty columns, if they are many. Their coefficients lie as near to zero as they may."""
    columns = program.penalty.with_groups(np.flatnonzero(program.design.table.norms[: program.width]))
    if not 0 < len(columns) < FILLED * program.width:
        yield from solve(program, start)
        return
    entries = np.append(columns, np.arange(program.width, program.shape[0]))
    for candidate in solve(_narrow(program, columns, entries), start and _near(start, entries)):
        theta = np.zeros(program.shape)
        theta[entries] = candidate.theta  # the repair clips the others to their bounds
        yield candidate._replace(theta=theta)


def _near(start: Start, entries: Indices) -> Start:
    return Start(start.theta[entries], start.distance, weights=start.weights)


def _pressure(program: Scaled, force: Floats) -> Floats:
    """Each column's pull, over its price, in a direction that its bounds allow."""
    penalty, force = program.penalty, force[: program.width]
    assert penalty.shrinkage
    free = np.where(force > 0, penalty.upper, penalty.lower) != 0
    return penalty.shrinkage.pressure(free * force).reshape(program.width, -1).max(axis=1) + 1e-300


def _narrow(program: Scaled, columns: Indices, entries: Indices) -> Scaled:
    penalty = program.penalty.columns(columns)
    return replace(program, design=program.design.columns(entries), penalty=penalty, blur=program.blur[columns])
