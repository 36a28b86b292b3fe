"""Which rows a challenger is trained on once the stream has changed, and when.

There is one model for each rival window: the rows since the change, all rows, and a ladder of fixed lengths. At each
checkpoint they are scored on the rows since the last, and the challenger comes from the window that has done best.
Fits are paid for from a credit that grows with the rows, so a stream that rings all the time costs no more than
refitting on a schedule. All of it looks at past rows only, and so costs the guarantee nothing.
"""

import math
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from typing import TypeAlias

from ...errors import SolverError
from ...gate.rules.driver import Proposal
from ...gate.scoring.scorer import Model
from ...storage import Stored

SINCE, ALL = 0, 2**62
SPANS = (SINCE, 400, 1600, 6400, 25_600, ALL)
FEWEST_ROWS = 50  # behind a challenger
SHORTEST_GAP, USUAL_GAP = 100, 400  # rows between checkpoints, with credit to spare and without
GAPS = 4  # checkpoints for each length of the leading window
STALE = 0.25  # the share of a window's rows that must be new for a refit to be worth its cost
HALF_LIFE = 6000  # rows, of a window's record
LAG = 200  # rows after a checkpoint that do not count in that record
CALM_ROWS = 2000  # between changes, from which the later is taken for a new one and not for more of the same
LONGEST_GRUDGE = 300  # rows, whose loss is the most that a window can be behind
ROWS_PER_FIT = 300  # that earn the credit for one small fit
DEAR_ROWS = 10_000  # on which a fit costs twice as much as a small one
RESTLESS_ROWS = 500  # between changes, below which a model of the rows since one is soon out of date
COMPARED_ROWS = 200  # at most, since a change; twice as many from before it
WORSE = 2  # times its loss before a change, from which a model is far worse
FAILING = 4  # times another window's loss, from which the served model cannot wait for credit
LEVEL, AHEAD = -1.0, -2.0  # the regret of a window that starts level with the best one, or ahead of it
MOST_CREDIT, RECOVERY_CREDIT, SPARE_CREDIT = 12.0, 5.0, 3.0

Total: TypeAlias = Callable[[Model, int, int], float]


@dataclass(frozen=True, eq=False)
class Rung(Stored, record="rung"):
    """One window, its latest fit, and its faded loss beyond the best window's."""

    span: int
    fit: Proposal[Model] | None = None
    regret: float = 0.0

    def staleness(self, start: int, rows: int) -> float:
        """The share of the window's rows that its model has not seen."""
        return 1.0 if self.fit is None else (rows - (self.fit.opened or 0)) / (rows - start)


@dataclass(frozen=True, eq=False)
class Windows(Stored, record="windows", version=2):
    """The rival windows.

    Attributes:
        change: The row count at which the last change began.
        stirred: The row count of the last alarm or promotion.
        scored: The row count of the last checkpoint.
        length: The rows in the window that led then.
        credit: How many small fits were left to spend then.
        calm: The rows between the last two changes.
    """

    change: int
    stirred: int
    scored: int
    rungs: tuple[Rung, ...]
    length: int = 0
    credit: float = MOST_CREDIT
    calm: int = ALL

    @classmethod
    def first(cls, rows: int, served: Proposal[Model]) -> "Windows":
        """At the first alarm, when the served model stands for all rows."""
        return cls(0, rows, rows, tuple(Rung(span, served if span == ALL else None) for span in SPANS))

    def alarmed(self, change: int, rows: int, first: int, served: Model, loss: Total) -> tuple["Windows", int]:
        """The windows after an alarm, and the row count by which to answer it. The other arguments are `renewed`'s.

        An alarm that ends a long calm is news: it is worth fits, and `SINCE` starts a new record. If the served model
        has become far worse, `SINCE` starts in the lead, unless the stream rings all the time.
        """
        calm, rungs, credit = change - self.change, self.rungs, self.credit
        if calm > CALM_ROWS:
            credit = max(credit, min(calm / ROWS_PER_FIT - SPARE_CREDIT, MOST_CREDIT))
            rungs = (Rung(SINCE, regret=LEVEL), *rungs[1:])

        def mean(model: Model, start: int, stop: int) -> float:
            return loss(model, start, stop) / (stop - start) if (start := max(start, first)) < stop else math.inf

        now = mean(served, start := max(change, rows - COMPARED_ROWS), rows)
        if min(calm, self.calm) > RESTLESS_ROWS and now > WORSE * mean(served, change - 2 * COMPARED_ROWS, change):
            credit, rungs = max(credit, RECOVERY_CREDIT), (Rung(SINCE, regret=AHEAD), *rungs[1:])
        windows = Windows(change, rows, self.scored, rungs, self.length, credit, calm)
        others = {each.fit.model for each in rungs if each.fit} - {served}
        if windows.can_hurry(rows) or any(now > FAILING * mean(model, start, rows) for model in others):
            return windows, rows
        return windows, max(rows, self.scored + USUAL_GAP)

    def can_hurry(self, rows: int) -> bool:
        """Whether there is credit for a checkpoint out of turn."""
        return self._credit(rows) >= SPARE_CREDIT

    def next_checkpoint(self, rows: int) -> int:
        """Soon after an alarm, and ever more seldom while nothing happens."""
        gap = min(self.length, 2 * (rows - self.change)) // GAPS
        return rows + max(gap, SHORTEST_GAP if self.can_hurry(rows) else USUAL_GAP, (rows - self.stirred) // 4)

    def renewed(
        self,
        rows: int,
        first: int,
        loss: Total,
        fit: Callable[[int], Proposal[Model]],
        live: Collection[Model] | None,
    ) -> tuple["Windows", list[Proposal[Model]]]:
        """Score the windows, and return the best one's model. Then refit the others that are stale, as credit allows.

        Args:
            first: The first row that may be trained on.
            loss: A model's total loss on the rows from one position up to another.
            fit: Trains on the rows from a position on.
            live: The models that are served or in a duel, and need not enter. None asks for a new one in any case.
        """
        starts = {span: max(first, rows - span) for span in SPANS if span == ALL or first < rows - span}
        starts[SINCE] = max(first, min(self.change, rows - FEWEST_ROWS))
        rungs, credit = {rung.span: rung for rung in self._scored(rows, first, loss)}, self._credit(rows)
        waiting = sorted(starts, key=lambda span: (rungs[span].regret, span == SINCE, span))
        leader, failure, reserve = None, SolverError("No window has rows."), 0.0
        while waiting:
            span = waiting.pop(0)
            start, cost = starts[span], 1 + (rows - starts[span]) / DEAR_ROWS
            stale = rungs[span].staleness(start, rows) >= STALE
            paid = leader is None or credit - reserve >= min(cost, SPARE_CREDIT)
            if (stale and paid) or (leader is None and live is None):
                credit -= cost
                try:
                    found = fit(start)
                except SolverError as error:
                    failure = error
                    continue
                rungs |= {each: replace(rungs[each], fit=found) for each in starts if starts[each] == start}
            if leader is None and (leader := rungs[span].fit):
                # While a leading window is short, each refit of it gains much, so it has the first call on credit.
                reserve = MOST_CREDIT / 2 * (leader.trained_on < USUAL_GAP)
                waiting.sort(key=lambda span: getattr(rungs[span].fit, "opened", None) or 0)
        if leader is None:
            raise failure
        if self.rungs[0].regret == AHEAD and rows < self.change + 2 * FEWEST_ROWS:  # too few to judge that window by
            rungs[SINCE] = replace(rungs[SINCE], regret=AHEAD)
        state = rows, tuple(rungs.values()), leader.trained_on, max(credit, -MOST_CREDIT)
        entrant = leader if leader.opened == rows else replace(leader, opened=rows, transformed=True)
        return Windows(self.change, self.stirred, *state, self.calm), [] if leader.model in (live or ()) else [entrant]

    def _credit(self, rows: int) -> float:
        return min(self.credit + (rows - self.scored) / ROWS_PER_FIT, MOST_CREDIT)

    def _scored(self, rows: int, first: int, loss: Total) -> tuple[Rung, ...]:
        models = {rung.span: rung.fit.model for rung in self.rungs if rung.fit is not None}
        if self.scored == rows or not models:
            return self.rungs
        # A challenger is served only after its duel, so the rows straight after a fit would flatter short windows.
        start = self.scored + int(min(LAG, (rows - self.scored) / 2))
        losses = {model: loss(model, max(start, first), rows) for model in set(models.values())}
        fade = 0.5 ** ((rows - self.scored) / HALF_LIFE)
        regrets = {
            each.span: fade * each.regret + losses[models[each.span]] for each in self.rungs if each.span in models
        }
        # A window with no record starts just behind all rows, but that since a new change starts with the best.
        least, most = min(regrets.values()), LONGEST_GRUDGE * min(losses.values()) / (rows - start)
        unknown = regrets.get(ALL, least) + 1e-9 * abs(least)
        if self.rungs[0].regret < 0:
            least = regrets[SINCE] = least - 1e-9 * abs(least) * (self.rungs[0].regret == AHEAD)
        return tuple(replace(each, regret=min(regrets.get(each.span, unknown) - least, most)) for each in self.rungs)
