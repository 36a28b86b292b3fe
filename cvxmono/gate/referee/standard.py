"""What duels are judged by now: each risk with its settings filled in, the bound on the weights, and the segments.

These follow the rows in recorded steps. A step starts the live duels again, so each duel has one fixed standard.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from ...data.tables.arrays import Floats
from ...display import listed
from ...storage import Stored
from ..scoring.risks import Risk
from ..scoring.scorer import Scorer
from .guardrails import Guardrail, Segments
from .piece import Piece, Units
from .terms import Terms
from .weights import WeightBound

READINGS = 10_000  # the latest, by which an open setting is judged
FEWEST_READINGS = 200  # that outlast an alarm
POOL = "the pooled segments"


@dataclass(frozen=True, eq=False)
class MovingRisk(Stored, record="moving_risk"):
    """A risk as it was `asked` for, as it is `now`, and the served model's latest `readings`."""

    asked: Risk
    now: Risk
    readings: Floats = field(default_factory=lambda: np.empty(0))

    def plain(self, piece: Piece, model: Scorer) -> Floats:
        """A model's plain losses."""
        return piece.plain(model, self.now, self.asked)

    def seeing(self, piece: Piece, served: Scorer) -> Self:
        """With the readings of a piece."""
        fresh = self.now.readings(self.plain(piece, served), piece.targets)
        if fresh is None:
            return self
        return replace(self, readings=np.concatenate([self.readings, fresh[-READINGS:]])[-READINGS:])

    def followed(self) -> Self:
        """With its open settings moved, if they have ceased to suit."""
        now = self.asked.followed(self.now, self.readings) if len(self.readings) else self.now
        return self if now is self.now else replace(self, now=now)


@dataclass(frozen=True, eq=False)
class Check:
    """One test that every duel runs.

    Attributes:
        segments: Its rows are those of these segments, or of all `others`. None means all rows.
    """

    name: str
    risk: Risk
    tolerance: float
    required: bool = True
    segments: tuple[str, ...] | None = None
    others: bool = False

    def units(self, piece: Piece, bound: float) -> Units:
        """Its evidence in a piece."""
        if self.segments is None or piece.segments is None:
            return piece.units(bound, None if self.segments is None else np.zeros(len(piece), bool))
        return piece.units(bound, piece.segments.among(self.segments) != self.others)


@dataclass(frozen=True, eq=False)
class Rail(Stored, record="rail"):
    """A guardrail in force, with its own `risk` and its `segments` if it has them."""

    guardrail: Guardrail
    risk: MovingRisk | None
    segments: Segments | None

    def checks(self, guarded: Risk) -> Iterator[Check]:
        """One test, or one for each segment and one for their pool."""
        risk = guarded if self.risk is None else self.risk.now
        whole = Check(risk.title, risk, float(self.guardrail.tolerance))
        if self.segments is None:
            yield whole
            return
        for label in self.segments.own:
            yield replace(whole, name=f"{risk.title} in segment {label}", segments=(label,))
        pool = replace(whole, name=f"{risk.title} in {POOL}", segments=self.segments.own, others=True)
        yield replace(pool, required=self.segments.pool_is_proved)

    def seeing(self, piece: Piece, served: Scorer) -> Self:
        """With the readings and the segments of a piece."""
        segments = self.segments.seeing(piece.segments) if self.segments and piece.segments else self.segments
        return replace(self, risk=self.risk and self.risk.seeing(piece, served), segments=segments)


@dataclass(frozen=True, eq=False)
class Standard(Stored, record="standard"):
    """The terms, filled in.

    Attributes:
        settled: Whether the first rows have filled in the open settings. Until then no duel opens.
    """

    risk: MovingRisk
    tolerance: float
    rails: tuple[Rail, ...]
    weights: WeightBound
    settled: bool = True

    @classmethod
    def of(cls, terms: Terms, targets: NDArray[Any] | None, classes: NDArray[Any] | None) -> Self:
        """With the open settings taken from these targets. It is not `settled` if there are none, or too few vary."""
        now = {id(risk): None if targets is None else risk.settled(targets, classes) for risk in terms.risks}

        def moving(risk: Risk) -> MovingRisk:
            return MovingRisk(risk, now[id(risk)] or risk)

        rails = [
            Rail(each, each.risk and moving(each.risk), Segments(each.min_share) if each.per_segment else None)
            for each in terms.guardrails
        ]
        weights = WeightBound(terms.max_weight or 1.0, declared=terms.max_weight is not None)
        return cls(moving(terms.risk), terms.tolerance, tuple(rails), weights, settled=None not in now.values())

    @cached_property
    def checks(self) -> list[Check]:
        """The test on the guarded risk, and then those of the guardrails."""
        checks = [Check("", self.risk.now, self.tolerance)]
        namesakes = Counter[str]()
        for rail in self.rails:
            for check in rail.checks(self.risk.now):
                namesakes[check.name] += 1
                number = namesakes[check.name]
                checks.append(check if number == 1 else replace(check, name=f"{check.name} ({number})"))
        return checks

    @property
    def pooled(self) -> tuple[str, ...]:
        """The segments that are too rare for a test of their own."""
        return tuple(sorted({label for rail in self.rails if rail.segments for label in rail.segments.pooled}))

    @property
    def lacks_segments(self) -> bool:
        """Whether a guardrail is per segment, and has not seen one yet."""
        return any(rail.segments and not rail.segments.counts for rail in self.rails)

    @property
    def note(self) -> str:
        """The standard in words, for the record."""
        note = self.risk.now.terms
        if self.weights.value != 1:
            note += f", weights up to {self.weights.value:.6g}"
        if pooled := self.pooled:
            note += f", pooled segments: {listed(pooled, 20)}"
        return note

    def seeing(self, piece: Piece, served: Scorer) -> Self:
        """With what a piece shows. Nothing that a duel is judged by moves."""
        risk, weights = self.risk.seeing(piece, served), self.weights.seeing(piece)
        if risk is self.risk and weights is self.weights and not self.rails:
            return self
        rails = tuple(rail.seeing(piece, served) for rail in self.rails)
        return replace(self, risk=risk, rails=rails, weights=weights)

    def divided_by(self, piece: Piece) -> Self:
        """With the first segments sorted by their shares of a piece. Those rows are counted only when they are seen."""

        def divided(segments: Segments) -> Segments:
            assert piece.segments is not None
            counted = segments.seeing(piece.segments).divided()
            return replace(counted, counts=dict.fromkeys(counted.counts, 0.0))

        rails = tuple(replace(rail, segments=rail.segments and divided(rail.segments)) for rail in self.rails)
        return replace(self, rails=rails)

    def with_segments_followed(self) -> Self:
        """Itself, unless the segments must be divided anew."""
        return self._with([replace(rail, segments=rail.segments and rail.segments.followed()) for rail in self.rails])

    def followed(self) -> Self:
        """Itself, unless a risk or the bound on the weights has ceased to suit."""
        standard = self._with([replace(rail, risk=rail.risk and rail.risk.followed()) for rail in self.rails])
        risk, weights = self.risk.followed(), self.weights.followed()
        return (
            standard if risk is self.risk and weights is self.weights else replace(standard, risk=risk, weights=weights)
        )

    def since_change(self, rows: int) -> Self:
        """With the readings of only so many of the latest rows."""

        def recent(risk: MovingRisk) -> MovingRisk:
            return replace(risk, readings=risk.readings[-max(rows, FEWEST_READINGS) :])

        rails = tuple(replace(rail, risk=rail.risk and recent(rail.risk)) for rail in self.rails)
        return replace(self, risk=recent(self.risk), rails=rails)

    def for_winner(self, plain: Floats) -> Self:
        """With a new model's plain losses as the readings of a cap."""
        if not self.risk.now.capped:
            return self
        return replace(self, risk=replace(self.risk, readings=plain[-READINGS:].copy()))

    def _with(self, rails: list[Rail]) -> Self:
        same = all(
            new.risk is old.risk and new.segments is old.segments for new, old in zip(rails, self.rails, strict=True)
        )
        return self if same else replace(self, rails=tuple(rails))
