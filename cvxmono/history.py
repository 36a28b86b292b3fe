"""The driver's record of its decisions."""

from dataclasses import dataclass
from typing import Any

from .rules.base import Ruling


@dataclass(frozen=True, kw_only=True)
class Decision(Ruling):
    """A ruling, with when it fell and where the challenger came from.

    Attributes:
        rows: How many rows had arrived.
        trained_on: How many rows the challenger was trained on.
        fit_certificate: The proof that the challenger solves its own program, if it has one.
    """

    rows: int
    trained_on: int
    fit_certificate: Any = None


class History(tuple[Decision, ...]):
    """Every decision so far, oldest first."""

    @property
    def promotions(self) -> "History":
        """The decisions that replaced the served model."""
        return History(decision for decision in self if decision.verdict == "promoted")
