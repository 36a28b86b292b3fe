"""What is known of a class of hypotheses before any row, against which each rule checks its assumptions."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ..errors import InputError


@dataclass(frozen=True, eq=False)
class HypothesisClass:
    """A finite class, or linear models.

    Attributes:
        sample: The losses of a finite class; None for linear models.
        bounds: The Rademacher bounds that are proved for it.
        cover: For linear models within bounds, the logarithm of a proved covering number at k rows.
        prior: Whether its models report their divergence from a prior.
        minimised: Whether each challenger is the one hypothesis that minimises the worst case over the rule's ball.
    """

    sample: Any = None
    bounds: Sequence[Any] = ()
    cover: Callable[[int], float] | None = None
    prior: bool = False
    minimised: bool = True

    @property
    def known(self) -> bool:
        """Whether every point of the sample space is listed."""
        return self.sample is not None and self.sample.known

    @cached_property
    def size(self) -> float:
        """How many hypotheses differ. Only a whole sample space can show that two are the same."""
        if self.sample is None:
            return math.inf
        return len({losses.tobytes() for losses in self.sample.table}) if self.known else len(self.sample.table)

    @cached_property
    def levels(self) -> float:
        """How many values the losses are seen to take."""
        return math.inf if self.sample is None else self.sample.levels or len(np.unique(self.sample.table))

    def check_size(self, counter: object, counted: float, remedy: str) -> None:
        """Refuse a rule or a bound that counts too few hypotheses. `remedy` is what serves an infinite class."""
        if counted < self.size:
            found = (
                f"linear models are infinitely many. {remedy}" if self.sample is None else f"the class has {self.size}."
            )
            raise InputError(f"{type(counter).__name__} counts {counted:,.0f} hypotheses, but {found}")

    def check_table(self, user: str, table: Any, remedy: str) -> None:
        """Refuse a ball or a rule whose table is not that of the whole class on the whole sample space."""
        if not self.known:
            raise InputError(f"{user} needs the losses at every point of a finite sample space. {remedy}")
        if not np.array_equal(table, self.sample.table):
            raise InputError(f"{user} must be built on the same table as the run.")
