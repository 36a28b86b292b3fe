"""Which rows a challenger is trained on once the stream has changed, and when.

There is one model for each rival window: the rows since the change, all rows, and a ladder of fixed lengths. At each
checkpoint they are scored on the rows since the last, and the challenger comes from the window that has done best.
Fits are paid for from a credit that grows with the rows, so a stream that rings all the time costs no more than
refitting on a schedule. All of it looks at past rows only, and so costs the guarantee nothing.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace

from ...errors import SolverError
from ...gate.driver import Proposal
from ...gate.frozen import Model
from ...storage import Stored

SINCE, ALL = 0, 2**62
SPANS = (SINCE, 400, 1600, 6400, 25_600, ALL)
FEWEST_ROWS = 50  # behind a challenger
SHORTEST_GAP, USUAL_GAP = 100, 400  # rows between checkpoints, with credit to spare and without
GAPS = 4  # checkpoints for each length of the leading window
STALE, STALE_LEADER = 0.3, 0.12  # the share of a window's rows that must be new for a refit to be worth its cost
HALF_LIFE = 6000  # rows, of a window's record
LAG = 200  # rows after a checkpoint that do not count in that record
CALM_ROWS = 2000  # between changes, from which the later is taken for a new one and not for more of the same
LONGEST_GRUDGE = 300  # rows, whose loss is the most that a window can be behind
ROWS_PER_FIT = 300  # that earn the credit for one small fit
DEAR_ROWS = 5000  # on which a fit costs twice as much as a small one
MOST_CREDIT, SPARE_CREDIT = 12.0, 3.0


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
class Windows(Stored, record="windows"):
    """The rival windows.

    Attributes:
        change: The row count at which the last change began.
        stirred: The row count of the last alarm or promotion.
        scored: The row count of the last checkpoint.
        length: The rows in the window that led then.
        credit: How many small fits were left to spend then.
    """

    change: int
    stirred: int
    scored: int
    rungs: tuple[Rung, ...]
    length: int = 0
    credit: float = MOST_CREDIT

    @classmethod
    def first(cls, rows: int, served: Proposal[Model]) -> "Windows":
        """At the first alarm, when the served model stands for all rows."""
        return cls(0, rows, rows, tuple(Rung(span, served if span == ALL else None) for span in SPANS))

    def alarmed(self, change: int) -> "Windows":
        """After an alarm. One that ends a long calm is news: it is worth fits, and `SINCE` starts a new record."""
        if (calm := change - self.change) <= CALM_ROWS:
            return replace(self, change=change)
        credit = max(self.credit, min(calm / ROWS_PER_FIT - SPARE_CREDIT, MOST_CREDIT))
        return replace(self, change=change, credit=credit, rungs=(Rung(SINCE, regret=-1.0), *self.rungs[1:]))

    def can_hurry(self, rows: int) -> bool:
        """Whether there is credit for a checkpoint out of turn."""
        return self._credit(rows) >= SPARE_CREDIT

    def latest_checkpoint(self, rows: int) -> int:
        """By when to answer an alarm or a promotion at this row count."""
        return rows if self.can_hurry(rows) else max(rows, self.scored + USUAL_GAP)

    def next_checkpoint(self, rows: int) -> int:
        """Soon after an alarm, and ever more seldom while nothing happens."""
        gap = min(self.length, 2 * (rows - self.change)) // GAPS
        return rows + max(gap, SHORTEST_GAP if self.can_hurry(rows) else USUAL_GAP, (rows - self.stirred) // 4)

    def renewed(
        self,
        rows: int,
        first: int,
        loss: Callable[[Model, int], float],
        fit: Callable[[int], Proposal[Model]],
        live: Collection[Model] | None,
    ) -> tuple["Windows", list[Proposal[Model]]]:
        """Score the windows, and return the best one's model. Then refit the others that are stale, as credit allows.

        Args:
            first: The first row that may be trained on.
            loss: A model's total loss on the rows from a position on.
            fit: Trains on the rows from a position on.
            live: The models that are served or in a duel, and need not enter. None asks for a new one in any case.
        """
        starts = {span: max(first, rows - span) for span in SPANS if span == ALL or first < rows - span}
        starts[SINCE] = max(first, min(self.change, rows - FEWEST_ROWS))
        rungs, credit = {rung.span: rung for rung in self._scored(rows, loss)}, self._credit(rows)
        waiting = sorted(starts, key=lambda span: (rungs[span].regret, span == SINCE, span))
        leader, failure, reserve = None, SolverError("No window has rows."), 0.0
        while waiting:
            span = waiting.pop(0)
            start, cost = starts[span], 1 + (rows - starts[span]) / DEAR_ROWS
            staleness = rungs[span].staleness(start, rows)
            if leader is None:
                due = staleness >= STALE_LEADER or live is None
            else:
                due = staleness >= STALE and credit - reserve >= min(cost, SPARE_CREDIT)
            if due:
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
        state = rows, tuple(rungs.values()), leader.trained_on, max(credit, -MOST_CREDIT)
        entrant = leader if leader.opened == rows else replace(leader, opened=rows, transformed=True)
        return Windows(self.change, self.stirred, *state), [] if leader.model in (live or ()) else [entrant]

    def _credit(self, rows: int) -> float:
        return min(self.credit + (rows - self.scored) / ROWS_PER_FIT, MOST_CREDIT)

    def _scored(self, rows: int, loss: Callable[[Model, int], float]) -> tuple[Rung, ...]:
        models = {rung.span: rung.fit.model for rung in self.rungs if rung.fit is not None}
        if self.scored == rows or not models:
            return self.rungs
        # A challenger is served only after its duel, so the rows straight after a fit would flatter short windows.
        start = self.scored + int(min(LAG, (rows - self.scored) / 2))
        losses = {model: loss(model, start) for model in set(models.values())}
        fade = 0.5 ** ((rows - self.scored) / HALF_LIFE)
        regrets = {
            each.span: fade * each.regret + losses[models[each.span]] for each in self.rungs if each.span in models
        }
        # A window with no record starts just behind all rows, but that since a new change starts in the lead.
        least, most = min(regrets.values()), LONGEST_GRUDGE * min(losses.values()) / (rows - start)
        unknown = regrets.get(ALL, least) + 1e-9 * abs(least)
        regrets = {SINCE: least} | regrets if self.rungs[0].regret < 0 else regrets
        return tuple(replace(each, regret=min(regrets.get(each.span, unknown) - least, most)) for each in self.rungs)
