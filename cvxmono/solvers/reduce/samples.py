"""A first guess for a tall program over groups."""

from dataclasses import replace

import numpy as np

from ...data.matrices.matrix import union
from ...data.tables.arrays import Floats
from ...errors import SolverError
from ...program.groups import Groups
from ..task import Solve, Task

ROUGH = 1e-3  # the sample's tolerance


def sample_optimum(task: Task, size: int, solve: Solve) -> Floats:
    """The rough optimum of about `size` rows, in which each group has a row, and its whole share."""
    program, form = task.program, task.adversary.form
    codes, members = form.ball.groups.codes, np.empty(len(form.totals), np.intp)
    members[codes] = np.arange(len(codes))
    rows = union(members, np.random.default_rng(0).integers(len(codes), size=size))
    sample, groups = program.take(rows), Groups(form.ball.groups.labels, codes[rows])
    shares = sample.shares * (form.totals / groups.totals(sample.shares))[groups.codes]
    sample = replace(sample, shares=shares, ball=replace(form.ball, groups=groups))
    if (found := next(solve(task.inner(sample, ROUGH)), None)) is None:
        raise SolverError("a sample of the rows could not be solved")
    return found.theta
