"""The objective at anyone's point."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

from ..data.tables.arrays import Floats
from .solution import Solution


@dataclass(frozen=True, eq=False)
class Evaluation:
    """What `Problem.evaluate` found.

    Attributes:
        value: The objective: `risk` plus the penalty, or infinity if the point breaks a limit.
        risk: The worst case of the mean loss over the ball.
        mean: The mean loss under the reference weights.
        weights: The adversary's best reply, one entry per row.
        losses: The loss of each row, and NaN for a row of weight zero.
    """

    value: float
    risk: float
    mean: float
    weights: Floats = field(repr=False)
    losses: Floats = field(repr=False)
    _solve: Callable[[], Solution] = field(repr=False)

    @cached_property
    def optimum(self) -> Solution:
        """The program's solution, which is found when it is first asked for."""
        return self._solve()

    @property
    def gap(self) -> float:
        """A certified bound on how far `value` is above the optimum. It is tight to the gap of `optimum`."""
        return max(self.value - self.optimum.certificate.lower, 0.0)
