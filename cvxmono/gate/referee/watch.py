"""The watch on one model: the alarm's bets, and the sums from which an alarm says what has moved."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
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
LONGEST_LOG = 200  # batches; older ones are merged
LARGEST_ERROR = 1e150  # so that a sum of errors is finite


@dataclass(frozen=True)
class Tally(Stored, record="tally"):
    """Sums over the batch that starts at a row count, or over several from that one on.

    Attributes:
        weight: Of its rows, and `loss` their weighted plain loss.
        count: Of the signed errors that were sampled, and `error` their sum.
    """

    start: int
    weight: float = 0.0
    loss: float = 0.0
    count: int = 0
    error: float = 0.0

    def plus(self, later: "Tally") -> "Tally":
        """With the sums of later rows."""
        return Tally(
            start=self.start,
            weight=self.weight + later.weight,
            loss=self.loss + later.loss,
            count=self.count + later.count,
            error=self.error + later.error,
        )


class Sample(NamedTuple):
    """What a watch takes from a piece: some errors with their positions, and the sums for its log."""

    errors: Floats
    positions: Indices
    tally: Tally

    @classmethod
    def of(cls, piece: Piece, model: Scorer, risk: MovingRisk, most: int = ERRORS_PER_PIECE) -> "Sample":
        """The errors come in an order that does not depend on the rows, so one batch is one moment."""
        errors = piece.errors(model, risk.now, most)
        count = errors.shape[1]
        losses, weight = losses_of(risk.plain(piece, model), piece.weights)
        signed = errors[0].clip(-LARGEST_ERROR, LARGEST_ERROR)
        tally = Tally(
            piece.batch_start, weight=weight, loss=float(losses.sum()), count=count, error=float(signed.sum())
        )
        positions = piece.start + np.arange(count) * len(piece) // max(count, 1)
        return cls(errors, positions, tally)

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
        log: A tally for each batch, oldest first.
        stand_in: An earlier model of an estimator's own, which is watched in place of the served one.
    """

    bets: RankBets
    log: tuple[Tally, ...] = ()
    stand_in: Proposal[Scorer] | None = None

    @classmethod
    def numbered(cls, number: int, level: float) -> Self:
        """The watch with this number since the last alarm. The levels of all sum to `level`."""
        return cls(RankBets((number + PATIENCE) * (number + PATIENCE + 1) / (PATIENCE * level)))

    @property
    def room(self) -> int:
        """How many errors a challenger's watch still takes."""
        return BASELINE - len(self.bets.positions)

    def primed(self, sample: Sample, stand_in: Proposal[Scorer]) -> Self:
        """A new watch on a stand-in, with its errors on earlier rows that it was not trained on."""
        return replace(self, bets=self.bets.primed(sample.errors), log=(sample.tally,), stand_in=stand_in)

    def noting(self, sample: Sample) -> Self:
        """With more errors, which are not bet on yet."""
        log = (*self.log, sample.tally)
        if self.log and self.log[-1].start == sample.tally.start:
            log = (*self.log[:-1], self.log[-1].plus(sample.tally))
        if len(log) > LONGEST_LOG:
            oldest, second, *rest = log
            log = (replace(oldest.plus(second), start=second.start), *rest)
        return replace(self, bets=self.bets.noting(sample.errors, sample.positions), log=log)

    def settled(self) -> tuple[Self, Alarm | None]:
        """The watch once it has bet on the errors that wait, and any alarm."""
        bets, ring = self.bets.settled()
        if ring is None:
            return replace(self, bets=bets), None
        # The change is put at the start of the nearest batch that has one before it.
        cut = min(range(1, len(self.log)), key=lambda place: abs(self.log[place].start - ring.change), default=0)
        before, since = _total(self.log[:cut]), _total(self.log[cut:])
        has_losses = before.weight > 0 and since.weight > 0
        has_errors = before.count > 0 and since.count > 0
        alarm = Alarm(
            position=ring.rows,
            change=self.log[cut].start,
            evidence=ring.evidence,
            threshold=bets.threshold,
            losses=(before.loss / before.weight, since.loss / since.weight) if has_losses else None,
            errors=(before.error / before.count, since.error / since.count) if has_errors else None,
        )
        return self, alarm


def _total(tallies: Sequence[Tally]) -> Tally:
    return reduce(Tally.plus, tallies, Tally(0))
