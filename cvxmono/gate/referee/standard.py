"""What duels are judged by now: each risk with its settings filled in, the bound on the weights, and the segments.

These follow the rows in recorded steps. A step starts the live duels again, so each duel has one fixed standard.
"""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from ...data.tables.arrays import Floats, Mask
from ...display import listed
from ...storage import Stored
from ..scoring.risks import Risk
from ..scoring.scorer import Scorer
from .guardrails import Guardrail, Segments
from .piece import Piece
from .terms import Terms
from .weights import WeightBound

READINGS = 10_000  # the latest, by which an open setting is judged
FEWEST_READINGS = 200  # that outlast an alarm
SEGMENT_READINGS = 500  # the latest of each segment
POOL = "the pooled segments"


@dataclass(frozen=True, eq=False)
class MovingRisk(Stored, record="moving_risk"):
    """A risk as it was `asked` for, as it is `now`, and the served model's latest `readings`."""

    asked: Risk
    now: Risk
    readings: Floats = field(default_factory=lambda: np.empty(0))

    @property
    def has_open_cap(self) -> bool:
        """Whether its cap follows the errors."""
        return self.now.task == "regressor" and self.now.capped and not self.asked.complete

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
        shared: The risk on all rows, from which its plain losses follow. Its own `risk` may have a higher cap.
        segments: Its rows are those of these segments, or of all `others`. None means all rows.
    """

    name: str
    risk: Risk
    shared: MovingRisk
    tolerance: float
    required: bool = True
    segments: tuple[str, ...] | None = None
    others: bool = False

    def rows(self, piece: Piece) -> Mask | None:
        """Which of a piece's rows it is about, or None for all."""
        if self.segments is None:
            return None
        if piece.segments is None:
            return np.zeros(len(piece), bool)
        return piece.segments.among(self.segments) != self.others


@dataclass(frozen=True, eq=False)
class Rail(Stored, record="rail"):
    """A guardrail in force, with its own `risk` and its `segments` if it has them.

    Attributes:
        readings: Under an open cap, those of each segment's test, by its name.
        raised: The risk of each test that has needed a higher cap. One that suits all rows would hide any harm to a
            segment whose errors are far larger.
    """

    guardrail: Guardrail
    risk: MovingRisk | None
    segments: Segments | None
    readings: Mapping[str, Floats] = field(default_factory=dict)
    raised: Mapping[str, Risk] = field(default_factory=dict)

    def checks(self, guarded: MovingRisk) -> Iterator[Check]:
        """One test, or one for each segment and one for their pool."""
        shared = self.risk or guarded
        title = shared.now.title
        tolerance = float(self.guardrail.tolerance)

        def check(name: str, **rows: Any) -> Check:
            risk = _higher(self.raised.get(name, shared.now), shared.now)
            return Check(name, risk, shared, tolerance, **rows)

        if self.segments is None:
            yield check(title)
            return
        for label in self.segments.own:
            yield check(f"{title} in segment {label}", segments=(label,))
        yield check(
            f"{title} in {POOL}", segments=self.segments.own, others=True, required=self.segments.pool_is_proved
        )

    def seeing(self, piece: Piece, served: Scorer, guarded: MovingRisk) -> Self:
        """With the readings and the segments of a piece."""
        rail = replace(self, risk=self.risk and self.risk.seeing(piece, served))
        if self.segments is None or piece.segments is None:
            return rail
        rail = replace(rail, segments=self.segments.seeing(piece.segments))
        shared = self.risk or guarded
        if not shared.has_open_cap:
            return rail
        plain = shared.plain(piece, served)
        readings = {}
        for check in self.checks(guarded):
            fresh = plain[check.rows(piece)][-SEGMENT_READINGS:]
            readings[check.name] = np.append(self.readings.get(check.name, ()), fresh)[-SEGMENT_READINGS:]
        return replace(rail, readings=readings)

    def followed(self) -> Self:
        """Itself, unless its own risk has ceased to suit."""
        risk = self.risk and self.risk.followed()
        return self if risk is self.risk else replace(self, risk=risk)

    def with_segments_followed(self, guarded: MovingRisk) -> Self:
        """Itself, unless the segments must be divided anew, or the cap of one has ceased to suit."""
        if self.segments is None:
            return self
        moved = {}
        for check in self.checks(guarded) if self.readings else ():
            own = MovingRisk(check.shared.asked, check.risk, self.readings.get(check.name, np.empty(0))).followed()
            if _higher(own.now, check.shared.now) is not check.risk:
                moved[check.name] = own.now
        segments = self.segments.followed()
        if segments is self.segments and not moved:
            return self
        return replace(self, segments=segments, raised={**self.raised, **moved})


def _higher(own: Risk, shared: Risk) -> Risk:
    return own if own is not shared and own.scale > shared.scale else shared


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
        checks = [Check("", self.risk.now, self.risk, self.tolerance)]
        namesakes = Counter[str]()
        for rail in self.rails:
            for check in rail.checks(self.risk):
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
        if raised := [check.name for check in self.checks if check.risk is not check.shared.now]:
            note += f", a higher cap on the {listed(raised, 20)}"
        if pooled := self.pooled:
            note += f", pooled segments: {listed(pooled, 20)}"
        return note

    def has_the_losses_of(self, other: "Standard") -> bool:
        """Whether plain losses under the one stand under the other."""
        same_guardrails = [rail.guardrail for rail in self.rails] == [rail.guardrail for rail in other.rails]
        return same_guardrails and self.risk.asked is other.risk.asked

    def seeing(self, piece: Piece, served: Scorer) -> Self:
        """With what a piece shows. Nothing that a duel is judged by moves."""
        risk, weights = self.risk.seeing(piece, served), self.weights.seeing(piece)
        if risk is self.risk and weights is self.weights and not self.rails:
            return self
        rails = tuple(rail.seeing(piece, served, self.risk) for rail in self.rails)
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
        """Itself, unless the segments must be divided anew, or need other caps."""
        return self._with([rail.with_segments_followed(self.risk) for rail in self.rails])

    def followed(self) -> Self:
        """Itself, unless a risk or the bound on the weights has ceased to suit."""
        standard = self._with([rail.followed() for rail in self.rails])
        risk, weights = self.risk.followed(), self.weights.followed()
        if risk is self.risk and weights is self.weights:
            return standard
        return replace(standard, risk=risk, weights=weights)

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
        same = all(new is old for new, old in zip(rails, self.rails, strict=True))
        return self if same else replace(self, rails=tuple(rails))
