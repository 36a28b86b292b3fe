"""The native backend."""

from collections.abc import Callable, Iterator

import numpy as np

from ..arrays import Floats
from .interior import iterate
from .point import Point
from .scaling import Candidate, Scaled


def candidates(
    program: Scaled, tol: float, max_iter: int, start: Floats | None, tick: Callable[[], object]
) -> Iterator[Candidate]:
    """Yield ever better answers, from the first that is likely to be within `tol`."""
    form = program.ball.form(program.shares)
    point = Point(program, form, np.zeros(program.shape), None, None)
    for count, gap in enumerate(iterate(point), 1):
        tick()
        if gap <= 0.5 * tol * abs(point.value) + 1e-13 or count == max_iter:
            yield Candidate(point.theta.copy(), point.weights, point.duals)
        if count == max_iter or not gap > 1e-17:
            return
