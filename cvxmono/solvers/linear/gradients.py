"""Preconditioned conjugate gradients.

SciPy's `cg` stops on the plain norm, which means nothing when rows differ in stiffness by 20 digits.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ...data.tables.arrays import Floats

Map = Callable[[Floats], Floats]


class Iterated(NamedTuple):
    """Where the iteration stopped.

    Attributes:
        first: The error that it started with.
        is_done: Whether more iterations would not have helped.
    """

    solution: Floats
    residual: Floats
    iterations: int
    first: float
    is_done: bool


def conjugate_gradients(
    times: Map,
    precondition: Map,
    residual: Floats,
    share: float = 0.0,
    limit: int = 2000,
    *,
    enough: float = 0.0,
    error: Callable[[Floats, Floats], float] | None = None,
    moved: Callable[[float], None] | None = None,
) -> Iterated:
    """Iterate from zero until the error is `enough`, or is that `share` of the first one.

    The error is a function of the residual and the preconditioned residual: by default their inner product.
    `moved` is told how far the solution went along the last vector that `times` was given.
    """
    solution = np.zeros_like(residual)
    direction = np.zeros_like(residual)
    size = 1.0
    first = 0.0
    for count in range(limit):
        rough, last = precondition(residual), size
        size = float(np.vdot(residual, rough))
        left = error(residual, rough) if error else size
        first = first if count else left
        if not (size > 0 and left > max(enough, share * first)):
            return Iterated(solution, residual, count, first, is_done=True)
        direction = rough + size / last * direction if count else rough
        product = times(direction)
        if not (bend := float(np.vdot(direction, product))) > 0:
            return Iterated(solution, residual, count, first, is_done=True)
        solution += size / bend * direction
        residual = residual - size / bend * product
        if moved:
            moved(size / bend)
    return Iterated(solution, residual, limit, first, is_done=False)
