"""The watch on one model: the alarm's bets, and the sums from which an alarm says what has moved."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np

from ...data.tables.arrays import Floats, Indices
from ...storage import Stored
from ..rules.driver import Proposal
from ..scoring.risks import Risk
from ..scoring.scorer import Scorer
from .alarm import RankBets
from .hold_out import losses_of
from .piece import Piece
from .standard import MovingRisk

PATIENCE = 4  # watches that share half of the level
ERRORS_PER_PIECE = 2000  # more would ring for changes too small to matter
BASELINE = 1000  # a challenger's first errors, with which later ones are compared if it comes to be served
LONGEST_LOG = 200  # pieces; older ones are merged


class Sample(NamedTuple):
    """What a watch takes from a piece: some errors with their positions, and one line for its log."""

    errors: Floats
    positions: Indices
    line: Floats

    @classmethod
    def of(cls, piece: Piece, model: Scorer, risk: MovingRisk, most: int = ERRORS_PER_PIECE) -> "Sample":
        """The errors come in an order that does not depend on the rows, so one batch is one moment."""
        errors = piece.errors(model, risk.now, most)
        count = errors.shape[1]
        losses, weight = losses_of(risk.plain(piece, model), piece.weights)
        line = np.array([piece.batch_start, weight, losses.sum(), count, errors[0].clip(-1e150, 1e150).sum()])
        return cls(errors, piece.start + np.arange(count) * len(piece) // max(count, 1), line)

    def after(self, position: int) -> "Sample":
        """Its errors from a position on."""
        later = self.positions >= position
        return self._replace(errors=self.errors[:, later], positions=self.positions[later])


class Alarm(NamedTuple):
    """That the rows have changed.

    Attributes:
        position: After the error that rang.
        change: Where the batch starts in which they probably changed.
        losses: The plain mean loss before the change and since, if both are known.
        errors: Likewise the mean signed error.
    """

    position: int
    change: int
    evidence: float
    threshold: float
    losses: tuple[float, float] | None
    errors: tuple[float, float] | None

    def note(self, risk: Risk, classes: int) -> str:
        """What moved, and by how much. Among many classes a signed error means nothing."""
        note = f"the rows changed at about row {self.change:,}"
        if self.losses is not None:
            note += f": the {risk.plain_title} went from {self.losses[0]:.3g} to {self.losses[1]:.3g}"
        if self.losses is not None and self.errors is not None and risk.method != "decision_function" and classes <= 2:
            note += f", and the mean of truth less prediction from {self.errors[0]:.2g} to {self.errors[1]:.2g}"
        return note


@dataclass(frozen=True, eq=False)
class Watch(Stored, record="model_watch"):
    """One model's errors so far.

    Attributes:
        log: For each batch: its start, its weight and plain loss, and the number and the sum of its signed errors.
        stand_in: An earlier model of an estimator's own, which is watched in place of the served one.
    """

    bets: RankBets
    log: Floats = field(default_factory=lambda: np.empty((0, 5)))
    stand_in: Proposal[Scorer] | None = None

    @classmethod
    def numbered(cls, number: int, level: float) -> Self:
        """The watch with this number since the last alarm. The levels of all sum to `level`."""
        return cls(RankBets((number + PATIENCE) * (number + PATIENCE + 1) / (PATIENCE * level)))

    @property
    def room(self) -> int:
        """How many errors a challenger's watch still takes."""
        return BASELINE - self.bets.waiting.shape[1]

    def primed(self, sample: Sample, stand_in: Proposal[Scorer]) -> Self:
        """A new watch on a stand-in, with its errors on earlier rows that it was not trained on."""
        return replace(self, bets=self.bets.primed(sample.errors), log=sample.line[None], stand_in=stand_in)

    def noting(self, sample: Sample) -> Self:
        """With more errors, which are not bet on yet."""
        log = np.concatenate([self.log, sample.line[None]])
        if len(log) > 1 and log[-2, 0] == log[-1, 0]:
            log[-2, 1:] += log[-1, 1:]
            log = log[:-1]
        if len(log) > LONGEST_LOG:
            log[1, 1:] += log[0, 1:]
            log = log[1:]
        return replace(self, bets=self.bets.noting(sample.errors, sample.positions), log=log)

    def settled(self) -> tuple[Self, Alarm | None]:
        """The watch once it has bet on the errors that wait, and any alarm."""
        bets, ring = self.bets.settled()
        if ring is None:
            return replace(self, bets=bets), None
        starts = self.log[:, 0]
        first = int(np.abs(starts[1:] - ring.change).argmin()) + 1 if len(starts) > 1 else 0
        before, since = self.log[:first].sum(axis=0), self.log[first:].sum(axis=0)

        def means(count: int, total: int) -> tuple[float, float] | None:
            known = before[count] > 0 and since[count] > 0
            return (float(before[total] / before[count]), float(since[total] / since[count])) if known else None

        alarm = Alarm(ring.rows, int(starts[first]), ring.evidence, bets.threshold, means(1, 2), means(3, 4))
        return self, alarm
