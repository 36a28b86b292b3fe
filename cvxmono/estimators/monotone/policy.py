"""What a challenger is trained on, and when. It looks at past rows only, so it costs the guarantee nothing.

The batch is the unit of time. A challenger enters as a batch starts or, in a large batch, is trained on most of it and
judged on the rest. Until an alarm rings it is trained on all rows. From then on there is a model for each of several
windows, each is scored on the rows that come after it, and the challenger comes from the best.
"""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol, Self

from ...errors import SolverError
from ...gate.record.decision import Decision
from ...gate.referee.entrants import Model
from ...storage import Stored

# When rows are judged
SHORTEST_PIECE, LONGEST_PIECE = 25, 250  # rows; judging fewer costs more than it gains, and more would delay an alarm
LARGE_BATCH = 200  # rows, from which a part of a batch can prove a challenger
AMPLE_BATCH = 450  # rows, from which each batch is worth challengers of its own
HELD_OUT = 0.3  # of a large batch
FURTHER = 0.1  # the growth of the training rows that is worth one more challenger within a batch

# When a challenger is trained
SPACING = 1.5  # the least growth of the rows between challengers on a calm stream; the proof of consistency needs one
WORTH_A_FIT = 0.04  # the share of a model's rows that must be new, for large batches or a stream that changes
TOLERANT_GROWTH = 0.1  # between challengers under a tolerance, which lets small gains through
SHORTEST_GAP = 200  # rows between reviews of the windows
CALMING = 0.25  # reviews are this share of the rows since the last sign of change apart

# Which window it is trained on
SPANS = 1, 3, 9, 27, 81  # in periods
SHORTEST_PERIOD = 150  # rows; a period is a batch, or as many small ones
HALF_LIFE, SHORTEST_HALF_LIFE = 4, 4000  # of a window's record, in periods and in rows
LEAD = 0.18  # by which a window must beat all rows on a record of few periods, so that one odd batch is not enough
LONGEST_GRUDGE = 5  # the most that one review counts against a window, in times the loss of all rows
STALE = 0.3  # the share of a rival window's rows that must be new for a refit
# Times its earlier loss, from which a model cannot wait for a window to earn its record. A squared error moves further.
GRAVE_FOR_CLASSES, GRAVE_FOR_TARGETS = 1.8, 4
RESTLESS = 500  # rows between alarms, below which no change is grave
FEWEST_ROWS = 75  # behind a challenger of the rows since such a change


class Loss(NamedTuple):
    """A `plain` mean loss, and the same with the few wildest rows `tamed`."""

    plain: float
    tamed: float

    def excess_over(self, other: "Loss") -> float | None:
        """By the less favourable measure, or None if the rows cannot tell. A far lower loss counts as a logarithm."""
        if not (self.plain > 0 and 0 < other.plain < math.inf):
            return None
        ratio = max(self.plain / other.plain, self.tamed / other.tamed if other.tamed else 0)
        return math.log(ratio) if ratio < 1 else min(ratio - 1, LONGEST_GRUDGE)


class Rows(Protocol):
    """The stored rows, as the policy uses them."""

    @property
    def first(self) -> int:
        """The first row that may be trained on."""

    def fit(self, start: int, stop: int, like: Model | None) -> Model:
        """A model of some rows, or a `SolverError`. It may start from a like model."""

    def loss(self, model: Model, start: int, stop: int) -> Loss:
        """A model's loss on some rows."""


@dataclass(frozen=True, eq=False)
class Window(Stored, record="window"):
    """The last few `periods`, or all rows if that is None, and the latest model of them.

    Attributes:
        excess: The faded mean of its relative loss beyond that of all rows. Below 0 it has done better.
    """

    periods: int | None
    model: Model | None = None
    excess: float = 0.0

    def new_share(self, now: int) -> float:
        """How many rows have come since its model was trained, over those behind it."""
        if self.model is None or self.model.training is None:
            return math.inf
        return (now - self.model.training[1]) / self.model.trained_on


@dataclass(frozen=True, eq=False)
class Policy(Stored, record="policy"):
    """The policy's state.

    Attributes:
        reviewed: The row count at which it was last asked for challengers; 0 if the served model came from outside.
        period: The usual size of a batch.
        hurried: Whether it wants to be asked again as soon as a row has come.
        windows: That of all rows and then the others, once an alarm has rung.
        leader: The `periods` of the window from which the last challenger came.
        latest: That challenger, if it was trained within the last batch.
        scored: The row count up to which the windows have been scored.
        changed: The row count of the last sign of change: an alarm, or the start of a window that leads.
        alarmed: That of the last alarm.
        grave_change: Where the rows changed, while that is so recent that every window holds older rows.
    """

    reviewed: int
    period: float = 0.0
    hurried: bool = False
    windows: tuple[Window, ...] = ()
    leader: int | None = None
    latest: Model | None = None
    scored: int = 0
    changed: int = 0
    alarmed: int = 0
    grave_change: int | None = None

    @staticmethod
    def splits(start: int, stop: int) -> bool:
        """Whether the batch between these row counts is large enough to train a challenger within."""
        return stop - start >= min(LARGE_BATCH, max(start, 2 * SHORTEST_PIECE))

    def cuts(self, start: int, stop: int, first: int) -> list[int]:
        """The row counts within a batch at which a challenger may be trained.

        One that dwarfs the earlier rows gets several. The latest that the rest can prove is then served.
        """
        if not self.splits(start, stop):
            return []
        size = stop - start
        held_out = min(max(HELD_OUT * size, AMPLE_BATCH), size / 2) if size < start - first else size / 2
        cuts = [stop - math.ceil(held_out)]
        while (step := (stop - cuts[-1]) // 2) >= max(FURTHER * (cuts[-1] - first), 2 * SHORTEST_PIECE):
            cuts.append(cuts[-1] + step)
        return cuts

    def piece_length(self, rows: int) -> int:
        """Where rows keep their order, how many are judged together from this row count on."""
        return min(max((rows - self.changed) // 40, SHORTEST_PIECE), LONGEST_PIECE)

    def due(self, schedule: Callable[[int], int], *, by_schedule: bool, tolerant: bool) -> int:
        """The row count from which it wants to be asked for challengers.

        Args:
            schedule: The next checkpoint of a calm stream. `by_schedule` says that the user has chosen it.
        """
        last = self.reviewed
        if self.hurried or not last:
            return last + 1
        dues = [max(schedule(last), SPACING * last)]
        if self.windows:
            dues.append(self.scored + max(SHORTEST_GAP, CALMING * (self.scored - self.changed)))
        if self.grave_change is not None:
            dues.append(last + max(2 * SHORTEST_PIECE, (last - self.grave_change) / 2))
        if self.windows or not by_schedule:
            if self.period >= max(AMPLE_BATCH, WORTH_A_FIT * last):
                dues.append(last + (1 if self.windows else (1 - HELD_OUT / 2) * self.period))
            if tolerant:
                dues.append(last + max(SHORTEST_GAP, TOLERANT_GROWTH * last))
        return max(math.ceil(min(dues)), last + 1)

    def challengers(self, rows: Rows, now: int, batch_start: int, served: Model) -> tuple[Self, list[Model]]:
        """Train the challengers of the rows before `now`, which is the start of a batch or a cut within it."""
        policy = replace(self, reviewed=now, hurried=self.hurried and bool(self.windows) and now > batch_start)
        if not self.windows:
            return policy, [rows.fit(rows.first, now, served)]
        windows = self._scored(rows, now)
        if self.latest is not None and now == batch_start:
            windows = tuple(replace(w, model=self.latest) if w.periods == self.leader else w for w in windows)
        leader = self._best(windows, rows.first, batch_start)
        challengers = []
        if self._wants_refit(leader, now, batch_start):
            leader = self._refitted(leader, rows, now, batch_start) or self._of_all_rows(windows[0], rows, now)
            challengers = [leader.model] if leader.model else []
        start = self._start(leader, rows.first, batch_start)
        policy = replace(policy, leader=leader.periods, changed=max(self.changed, start if leader.periods else 0))
        if now > batch_start:  # the windows are scored on the whole batch when the next one starts
            return replace(policy, latest=leader.model), challengers

        if self.grave_change is None or now - self.grave_change > SPANS[1] * SHORTEST_PERIOD:
            policy = replace(policy, grave_change=None)
        elif self.grave_change > start:
            with suppress(SolverError):
                challengers.append(rows.fit(max(min(self.grave_change, now - FEWEST_ROWS), rows.first), now, None))
        return replace(policy, windows=self._kept_up(windows, leader, rows, now), scored=now, latest=None), challengers

    def after_batch(self, rows: int) -> Self:
        """Once a batch of so many rows has been judged."""
        return replace(self, period=math.sqrt(self.period * rows) if self.period else rows)

    def after_alarm(self, alarm: Decision, served: Model) -> Self:
        """Once the alarm has rung. After a grave change in a large batch, the next must first bear a window out."""
        policy = replace(self, changed=alarm.rows) if self.windows else self.changing(alarm.rows, served)
        policy = replace(policy, alarmed=alarm.rows)
        before, since = alarm.plain_losses or (1.0, 1.0)
        if since <= before * (GRAVE_FOR_TARGETS if served.model.classes_ is None else GRAVE_FOR_CLASSES):
            return policy
        change = alarm.change or 0
        if alarm.rows - change >= AMPLE_BATCH:
            return replace(policy, hurried=True)
        # Where the alarm rings all the time, a model of the rows since a change is soon out of date.
        return replace(policy, grave_change=change, hurried=True) if change - self.alarmed >= RESTLESS else policy

    def changing(self, rows: int, served: Model) -> Self:
        """With windows, for a stream that is known to change. The served model stands for all rows so far."""
        windows = Window(None, None if served.guest else served), *map(Window, SPANS)
        return replace(self, windows=windows, scored=rows, changed=rows, hurried=True)

    def after_revision(self, rows: int) -> Self:
        """Once many rows have been corrected or forgotten, so that the windows' models and records are stale."""
        windows = tuple(Window(each.periods) for each in self.windows)
        reviewed = min(self.reviewed, rows - 1)
        return replace(
            self, reviewed=reviewed, hurried=True, windows=windows, latest=None, scored=rows, grave_change=None
        )

    def with_models(self, change: Callable[[Model], Model]) -> Self:
        """With every model that it holds passed through a function."""
        windows = tuple(replace(each, model=each.model and change(each.model)) for each in self.windows)
        return replace(self, windows=windows, latest=self.latest and change(self.latest))

    @property
    def _span(self) -> float:
        return max(self.period, SHORTEST_PERIOD)

    @property
    def _half_life(self) -> float:
        return max(HALF_LIFE * self._span, SHORTEST_HALF_LIFE)

    def _start(self, window: Window, first: int, stop: int) -> int:
        """Where a window starts. One that would hold most of the rows is that of all rows."""
        length = math.inf if window.periods is None else round(window.periods * self._span)
        return stop - int(length) if SPACING * length < stop - first else first

    def _scored(self, rows: Rows, now: int) -> tuple[Window, ...]:
        whole, *others = self.windows
        if now <= self.scored or whole.model is None:
            return self.windows
        usual = rows.loss(whole.model, self.scored, now)
        kept = 0.5 ** ((now - self.scored) / self._half_life)

        def scored(window: Window) -> Window:
            excess = None if window.model is None else rows.loss(window.model, self.scored, now).excess_over(usual)
            return window if excess is None else replace(window, excess=kept * window.excess + (1 - kept) * excess)

        return whole, *map(scored, others)

    def _best(self, windows: tuple[Window, ...], first: int, stop: int) -> Window:
        margin = LEAD * math.sqrt(HALF_LIFE * self._span / self._half_life)
        leading = [each for each in windows if self._start(each, first, stop) > first and each.excess < -margin]
        return min(leading, key=lambda each: each.excess, default=windows[0])

    def _wants_refit(self, leader: Window, now: int, batch_start: int) -> bool:
        if now > batch_start or leader.periods != self.leader or leader.model is None:
            return True
        if self.period >= AMPLE_BATCH:
            return self.latest is None  # or else its challenger of the last batch is served, or still in its duel
        return self.hurried or leader.new_share(now) >= WORTH_A_FIT

    def _refitted(self, window: Window, rows: Rows, now: int, batch_start: int) -> Window | None:
        """None if a short window's rows cannot be fitted, as when they hold one class."""
        if window.periods is None:
            return self._of_all_rows(window, rows, now)
        try:
            return replace(window, model=rows.fit(self._start(window, rows.first, batch_start), now, window.model))
        except SolverError:
            return None

    def _of_all_rows(self, window: Window, rows: Rows, now: int) -> Window:
        return replace(window, model=rows.fit(rows.first, now, window.model))

    def _kept_up(self, windows: tuple[Window, ...], leader: Window, rows: Rows, now: int) -> tuple[Window, ...]:
        """With the leader's rivals refitted where they are stale. For large batches the short ones take turns."""
        short = [each.periods for each in windows[1:] if self._start(each, rows.first, now) > rows.first]
        turn = short
        if short and self.period >= AMPLE_BATCH and not self.hurried:
            turn = [short[round(now / self.period) % len(short)]]

        def kept_up(window: Window) -> Window:
            if window.periods == leader.periods:
                return leader
            if window.periods is not None and window.periods not in short:
                return Window(window.periods)
            if window.new_share(now) < (STALE if window.periods else FURTHER):
                return window
            with suppress(SolverError):
                if window.periods is None or window.periods in turn:
                    return self._refitted(window, rows, now, now) or replace(window, model=None)
            return window if window.periods is None else replace(window, model=None)

        return tuple(map(kept_up, windows))
