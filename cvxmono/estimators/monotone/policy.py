"""When a challenger is trained. It looks at past rows only, so it costs the guarantee nothing.

The batch is the unit of time. A challenger enters as a batch starts or, in a large batch, is trained on most of it and
judged on the rest. Until an alarm rings it is trained on all rows, and from then on the `Windows` choose its rows.
"""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Self

from ...errors import SolverError
from ...gate.record.decision import Decision
from ...gate.referee.entrants import Model
from ...storage import Stored
from .windows import Review, Rows, Window, Windows

# When rows are judged
SHORTEST_PIECE, LONGEST_PIECE = 25, 250  # rows; judging fewer costs more than it gains, and more would delay an alarm
PIECES = 40  # the rows since the last change, over those that are judged together
LARGE_BATCH = 200  # rows, from which a part of a batch can prove a challenger
AMPLE_BATCH = 450  # rows that prove most gains, so such a batch is worth challengers of its own
HELD_OUT = 0.3  # of a large batch, or more if that is not ample
FURTHER = 0.1  # the growth of the training rows that is worth one more challenger within a batch

# When a challenger is trained
SPACING = 1.5  # the least growth of the rows between challengers on a calm stream; the proof of consistency needs one
WORTH_A_FIT = 0.04  # the share of a model's rows that must be new, for large batches or a stream that changes
TOLERANT_GROWTH = 0.1  # between challengers under a tolerance, which lets small gains through
SHORTEST_GAP = 200  # rows between reviews of the windows
CALMING = 0.25  # reviews are this share of the rows since the last sign of change apart

# A change is grave if the model cannot wait for a window to earn its record
GRAVE_FOR_CLASSES, GRAVE_FOR_TARGETS = 1.8, 4  # times the earlier loss; a squared error moves further
QUIET_ROWS = 500  # before it, with no alarm; where that rings all the time, a model of the latest rows is soon stale
FEWEST_ROWS = 75  # behind a challenger of the rows since such a change


@dataclass(frozen=True, eq=False)
class Policy(Stored, record="policy"):
    """The policy's state.

    Attributes:
        reviewed: The row count at which it was last asked for challengers; 0 if the served model came from outside.
        period: The usual size of a batch.
        hurried: Whether it wants to be asked again as soon as a row has come.
        windows: None until an alarm has rung.
        changed: The row count of the last sign of change: an alarm, or the start of a window that leads.
        alarmed: That of the last alarm.
        grave_change: Where the rows changed gravely, while few have come since.
    """

    reviewed: int
    period: float = 0.0
    hurried: bool = False
    windows: Windows | None = None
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
        held_out = size / 2
        if size < start - first:
            held_out = min(max(HELD_OUT * size, AMPLE_BATCH), held_out)
        cuts = [stop - math.ceil(held_out)]
        while (step := (stop - cuts[-1]) // 2) >= max(FURTHER * (cuts[-1] - first), 2 * SHORTEST_PIECE):
            cuts.append(cuts[-1] + step)
        return cuts

    def piece_length(self, rows: int) -> int:
        """Where rows are judged at fixed counts, how many are judged together from this row count on."""
        return max((rows - self.changed) // PIECES, SHORTEST_PIECE)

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
            calm = self.windows.scored - self.changed
            dues.append(self.windows.scored + max(SHORTEST_GAP, CALMING * calm))
        if self.grave_change is not None:
            dues.append(last + max(2 * SHORTEST_PIECE, (last - self.grave_change) / 2))
        if self.windows or not by_schedule:
            if self.period >= max(AMPLE_BATCH, WORTH_A_FIT * last):
                # Windows are reviewed at every chance. Without them, the cut of the next batch is soon enough.
                dues.append(last + (1 if self.windows else (1 - HELD_OUT / 2) * self.period))
            if tolerant:
                dues.append(last + max(SHORTEST_GAP, TOLERANT_GROWTH * last))
        return max(math.ceil(min(dues)), last + 1)

    def challengers(self, rows: Rows, now: int, batch_start: int, served: Model) -> tuple[Self, list[Model]]:
        """Train the challengers of the rows before `now`, which is the start of a batch or a cut within it."""
        if self.windows is None:
            return replace(self, reviewed=now, hurried=False), [rows.fit(rows.first, now, served)]

        review = Review(rows, now, batch_start, self.period, take_turns=self.period >= AMPLE_BATCH)
        within_batch = now > batch_start
        windows = review.scored(self.windows)
        if not within_batch:
            windows = windows.with_latest_in_place()
        leader, challengers = self._led_by(review.best(windows), windows, review)
        policy = replace(self, reviewed=now)
        if leader.periods is not None:
            policy = replace(policy, changed=max(self.changed, review.start(leader)))
        if within_batch:  # the records wait for the whole batch
            windows = replace(self.windows, leader=leader.periods, latest=leader.model)
            return replace(policy, windows=windows), challengers

        if self.grave_change is None or now - self.grave_change > AMPLE_BATCH:
            policy = replace(policy, grave_change=None)
        elif self.grave_change > review.start(leader):
            start = max(min(self.grave_change, now - FEWEST_ROWS), rows.first)
            with suppress(SolverError):
                challengers.append(rows.fit(start, now, None))
        windows = review.kept_up(windows, leader, all_at_once=self.hurried)
        return replace(policy, windows=windows, hurried=False), challengers

    def urged(self) -> Self:
        """Once the user has asked for a challenger now."""
        return replace(self, hurried=True, windows=self.windows and replace(self.windows, latest=None))

    def unreviewed(self, rows: int) -> Self:
        """Once a challenger of these rows would no longer be the one that has been trained."""
        return replace(self, reviewed=min(self.reviewed, rows - 1))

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
        if change - self.alarmed >= QUIET_ROWS:
            return replace(policy, grave_change=change, hurried=True)
        return policy

    def changing(self, rows: int, served: Model) -> Self:
        """With windows, for a stream that is known to change. The served model stands for all rows so far."""
        windows = Windows.opened(rows, None if served.guest else served)
        return replace(self, windows=windows, changed=rows, hurried=True)

    def after_revision(self, rows: int) -> Self:
        """Once many rows have been corrected or forgotten, so that the windows' models and records are stale."""
        windows = self.windows and Windows.opened(rows, None)
        return replace(self.unreviewed(rows), hurried=True, windows=windows, grave_change=None)

    def with_models(self, change: Callable[[Model], Model]) -> Self:
        """With every model that it holds passed through a function."""
        return replace(self, windows=self.windows and self.windows.with_models(change))

    def _led_by(self, leader: Window, windows: Windows, review: Review) -> tuple[Window, list[Model]]:
        """The leader, refitted if that is due, and its new model as the challenger."""
        if not self._wants_refit(leader, windows, review):
            return leader, []
        try:
            leader = review.refitted(leader)
        except SolverError:  # a short window may hold one class
            if leader is windows.whole:
                raise
            leader = review.refitted(windows.whole)
        return leader, [leader.model] if leader.model else []

    def _wants_refit(self, leader: Window, windows: Windows, review: Review) -> bool:
        if review.now > review.batch_start or leader.periods != windows.leader or leader.model is None:
            return True
        if self.period >= AMPLE_BATCH:
            return windows.latest is None  # or else its challenger of the last batch is served, or still in its duel
        return self.hurried or leader.new_share(review.now) >= WORTH_A_FIT
