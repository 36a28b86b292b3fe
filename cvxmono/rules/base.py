"""What a rule is: fixed settings, an explicit state and one step. It sees losses in [0, 1], never models."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any, Generic, Literal, TypeVar

import numpy as np

from ..arrays import Floats
from ..errors import InputError

State = TypeVar("State")
Verdict = Literal["started", "promoted", "rejected", "failed"]


@dataclass(frozen=True)
class Losses:
    """One model's losses on a stretch of rows.

    Attributes:
        values: A loss per row, or per point of the sample space when `counts` is given.
        counts: How often each point occurs in the stretch; None means once each.
    """

    values: Floats
    counts: Floats | None = None

    def __post_init__(self) -> None:
        inside = (self.values >= 0) & (self.values <= 1)
        if not np.all(inside):
            raise InputError(f"A rule needs losses in [0, 1], but got {self.values[~inside][0]}. Scale the loss.")


@dataclass(frozen=True)
class Look:
    """What a rule may see at one row count. Models go by their serial numbers.

    Attributes:
        rows: How many rows have arrived.
        incumbent: The model in service.
        entrants: The challengers just trained on those rows; empty between checkpoints.
        losses: `losses(model, start)` scores a model on the rows from `start` up to `rows`.
    """

    rows: int
    incumbent: int
    entrants: Sequence[int]
    losses: Callable[[int, int], Losses]


@dataclass(frozen=True)
class Ruling:
    """A rule's last word on one challenger, which is promoted when `evidence >= threshold`.

    Attributes:
        radius: r_k, the radius of the ball over which the two models were compared.
        margin: delta_k, by how much the challenger had to win over that ball.
        certificate: The proof of the comparison.
    """

    challenger: int
    verdict: Verdict
    evidence: float | None = None
    threshold: float | None = None
    radius: float | None = None
    margin: float | None = None
    certificate: Any = None
    note: str = ""


class Rule(ABC, Generic[State]):
    """Decides when a challenger replaces the incumbent."""

    @abstractmethod
    def start(self) -> State:
        """The state before any row."""

    @abstractmethod
    def step(self, state: State, look: Look) -> tuple[State, Sequence[Ruling]]:
        """Judge, and return a new state without changing the old one. At most one ruling promotes."""

    def radius(self, rows: int) -> float | None:
        """r_k, if challengers must be trained on the rule's own ball."""
        return None

    def next_look(self, state: State, rows: int) -> int | None:
        """The next row count, above `rows`, at which to judge even if it is no checkpoint."""
        return None

    def waiting(self, state: State) -> Collection[int]:
        """The challengers that a later step may still ask about."""
        return ()
