"""What a monotone estimator's settings come to: a rule, a schedule, a risk and a way to train."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

from ..gate.referee.terms import Terms
from ..gate.rules.driver import Geometric
from ..gate.rules.rule import Rule
from ..gate.scoring.risks import Risk
from ..storage import Stored


@dataclass(frozen=True)
class Unhurried(Stored, Geometric, record="unhurried"):
    """Checkpoints that grow by a factor, but by at least `step` rows: an early win by a poor model delays good ones."""

    growth: float = 1.6
    step: int = 100

    def __call__(self, rows: int) -> int:
        return max(super().__call__(rows), rows + self.step)


class Pacing(Enum):
    """In which order the rows of a call are taken, and when they are judged."""

    BY_BATCH = auto()  # a large batch is shuffled, and any is judged at its end
    IN_ORDER = auto()  # as they came, at row counts that no chunking changes
    SHUFFLED = auto()  # in a random order, at row counts that do not depend on how many there are


@dataclass(frozen=True)
class Plan:
    """Everything that is needed to run on a table. It is made afresh from the settings, and never stored.

    Attributes:
        start: The number of rows behind the first model.
        train: `train(X, y, ball)` returns a new fitted model; its `certificate_`, if any, is recorded.
        first: `first(X, y)` returns the first model, where that is not simply trained.
        check: `check(X, y)` raises for rows that the rule cannot take.
        divergence: `divergence(model)` is a fitted model's divergence from the rule's prior, if the rule has one.
        free: Whether `train` takes `sample_weight` and `groups`, and a challenger may be any model at all.
        window: How many of the latest rows are kept.
        incumbent: A fitted model to serve first.
        base: The estimator, of which copies are trained.
        terms: What the referee asks of a promotion; None under another rule than betting.
        by_schedule: Whether the user has said how often to train, by `growth`.
        pacing: When rows are judged.
    """

    rule: Rule[Any]
    schedule: Callable[[int], int]
    risk: Risk
    start: int
    train: Callable[..., Any]
    first: Callable[[Any, Any], Any] | None = None
    check: Callable[[Any, Any], None] | None = None
    divergence: Callable[[Any], float] | None = None
    free: bool = False
    window: int | None = None
    incumbent: Any = None
    base: Any = None
    terms: Terms | None = None
    pacing: Pacing = Pacing.BY_BATCH
    by_schedule: bool = False
