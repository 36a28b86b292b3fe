"""What a rule is: fixed settings, an explicit state and one step. It sees losses in [0, 1], never models."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, Literal, TypeVar

from .losses import Comparison, Losses

State = TypeVar("State")
Verdict = Literal["started", "promoted", "rejected", "failed", "alarm", "rescaled", "forced", "rolled back", "trimmed"]
NOBODY = -1  # the serial number in a ruling for which no challenger was trained


@dataclass(frozen=True)
class Look:
    """What a rule may see at one row count. Models go by their serial numbers.

    Attributes:
        rows: How many rows have arrived.
        incumbent: The model in service.
        entrants: The challengers just trained on those rows; empty between checkpoints.
        losses: `losses(model, start)` scores a model on the rows from `start` up to `rows`.
        compare: `compare(challenger)` sums up a challenger against the incumbent on all rows.
    """

    rows: int
    incumbent: int
    entrants: Sequence[int]
    losses: Callable[[int, int], Losses]
    compare: Callable[[int], Comparison]


@dataclass(frozen=True)
class Ruling:
    """A rule's last word on one challenger, which is promoted when `evidence >= threshold`.

    Attributes:
        radius: r_k, the radius of the ball over which the two models were compared.
        margin: delta_k, by how much the challenger had to win over that ball.
        certificate: The proof of the comparison.
        value: The robust value: the challenger's risk less the incumbent's, at its worst over the ball.
        receipt: For a lost duel, the record of its bets, from which its refund follows.
        path: The row count and the evidence at each look of a duel.
    """

    challenger: int
    verdict: Verdict
    evidence: float | None = None
    threshold: float | None = None
    radius: float | None = None
    margin: float | None = None
    certificate: Any = None
    note: str = ""
    value: float | None = None
    receipt: Any = None
    path: tuple[tuple[int, float], ...] = ()


@dataclass(frozen=True)
class Prospect:
    """An imagined challenger, for planning. With g its loss less the incumbent's:

    Attributes:
        improvement: The mean of -g.
        variance: The variance of g.
        setback: The largest value of g in the sample space.
    """

    improvement: float
    variance: float
    setback: float


class Rule(ABC, Generic[State]):
    """Decides when a challenger replaces the incumbent. A new rule needs only `start` and `step`.

    Attributes:
        needs_class: Whether its proof assumes something of the challengers: their class, or how they were trained.
    """

    needs_class: ClassVar[bool] = False

    @abstractmethod
    def start(self) -> State:
        """The state before any row."""

    @abstractmethod
    def step(self, state: State, look: Look) -> tuple[State, Sequence[Ruling]]:
        """Judge, and return a new state without changing the old one. At most one ruling promotes."""

    def training_ball(self, rows: int) -> Any:
        """The ball that challengers must be trained on, or None if the learner may train as it likes."""
        return None

    def screen(self, state: State, look: Look) -> tuple[State, Ruling | None]:
        """Before a checkpoint's training: a ruling if every possible challenger would be rejected, to save the fit."""
        return state, None

    def next_look(self, state: State, rows: int) -> int | None:
        """The next row count, above `rows`, at which to judge even if it is no checkpoint."""
        return None

    def waiting(self, state: State) -> Collection[int]:
        """The challengers that a later step may still ask about."""
        return ()

    def could_accept(self, rows: int, prospect: Prospect) -> bool | None:
        """For the planner: whether so many rows could be enough for such a challenger. None if the rule cannot tell."""
        return None

    def audit(self, decisions: Sequence[Any]) -> list[str]:
        """Check that a run's decisions follow from their certificates, and say what the records leave unchecked.

        Raises:
            CertificateError: If one does not follow.
        """
        return [f"Only its own code can check the verdicts of {type(self).__name__}."]

    def check_class(self, hypotheses: Any, rows: int) -> None:
        """Raise `InputError` if the proof, at so many rows, does not cover a `papers.classes.HypothesisClass`."""

    def replaying(self, decisions: Sequence[Any]) -> "Rule[Any]":
        """The rule that takes these decisions again to check them. It may read their certificates to spare a solver."""
        return self
