"""Which rows a challenger is trained on once the stream has changed, and when.

There is one model for each rival window: the rows since the change, all rows, and a ladder of fixed lengths. At each
checkpoint they are scored on the rows since the last, and the challenger comes from the window that has done best.
Fits are paid for from a credit that grows with the rows, so a stream that rings all the time costs no more than
refitting on a schedule. All of it looks at past rows only, and so costs the guarantee nothing.
"""

from collections.abc import Callable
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
HALF_LIFE = 3000  # rows, of a window's record
ROWS_PER_FIT = 300  # that earn the credit for one small fit
DEAR_ROWS = 5000  # on which a fit costs twice as much as a small one
MOST_CREDIT, SPARE_CREDIT = 12.0, 3.0


@dataclass(frozen=True, eq=False)
class Rung(Stored, record="rung"):
    """One window, its latest model and the row count of that fit, and its faded loss beyond the best window's."""

    span: int
    model: Model | None = None
    fitted: int = 0
    regret: float = 0.0


@dataclass(frozen=True, eq=False)
class Windows(Stored, record="windows"):
    """The rival windows.

    Attributes:
        change: The row count at which the last change began.
        stirred: The row count of the last alarm or promotion.
        scored: The row count of the last checkpoint.
        length: The rows behind that checkpoint's challenger.
        credit: How many small fits were left to spend then.
    """

    change: int
    stirred: int
    scored: int
    length: int = 0
    credit: float = MOST_CREDIT
    rungs: tuple[Rung, ...] = tuple(map(Rung, SPANS))

    @classmethod
    def first(cls, rows: int, served: Model) -> "Windows":
        """At the first alarm, when the served model stands for all rows."""
        return cls(
            0, rows, rows, rungs=tuple(Rung(span, served, rows // 2) if span == ALL else Rung(span) for span in SPANS)
        )

    def can_hurry(self, rows: int) -> bool:
        """Whether there is credit for a checkpoint out of turn."""
        return self._credit(rows) >= SPARE_CREDIT

    def next_checkpoint(self, rows: int) -> int:
        """Soon after an alarm, and ever more seldom while nothing happens."""
        gap = min(self.length, 2 * (rows - self.change)) // GAPS
        return rows + max(gap, SHORTEST_GAP if self.can_hurry(rows) else USUAL_GAP, (rows - self.stirred) // 4)

    def renewed(
        self, rows: int, first: int, loss: Callable[[Model, int], float], fit: Callable[[int], Proposal[Model]]
    ) -> tuple["Windows", Proposal[Model]]:
        """Score the windows, and return the best one's new model. Then refit the stalest others, as credit allows.

        Args:
            first: The first row that may be trained on.
            loss: A model's total loss on the rows from a position on.
            fit: Trains on the rows from a position on.
        """
        starts = {span: max(first, rows - span) for span in SPANS if span == ALL or first < rows - span}
        starts[SINCE] = max(first, min(self.change, rows - FEWEST_ROWS))
        rungs = {rung.span: rung for rung in self._scored(rows, loss)}

        def staleness(span: int) -> float:
            known = rungs[span].model is not None and (span != SINCE or rungs[span].fitted > self.change)
            return (rows - rungs[span].fitted) / (rows - starts[span]) if known else 1.0

        credit, reserve, challenger, failure = self._credit(rows), 0.0, None, SolverError("No window has rows.")
        waiting = sorted(starts, key=lambda span: (rungs[span].regret, span))
        while waiting:
            span = waiting.pop(0)
            start, cost = starts[span], 1 + (rows - starts[span]) / DEAR_ROWS
            affordable = credit - reserve >= min(cost, SPARE_CREDIT)
            if rungs[span].fitted == rows or (challenger and not (affordable and staleness(span) >= 0.5)):
                continue
            credit -= cost
            try:
                found = fit(start)
            except SolverError as error:
                failure = error
                continue
            rungs |= {k: replace(rungs[k], model=found.model, fitted=rows) for k in starts if starts[k] == start}
            if challenger is None:
                # While a winning window is short, each refit of it gains much, so it has the first call on credit.
                challenger, reserve = found, MOST_CREDIT / 2 * (found.trained_on < USUAL_GAP)
                waiting.sort(key=lambda span: rungs[span].fitted)
        if challenger is None:
            raise failure
        state = rows, challenger.trained_on, max(credit, -MOST_CREDIT), tuple(rungs.values())
        return Windows(self.change, self.stirred, *state), challenger

    def _credit(self, rows: int) -> float:
        return min(self.credit + (rows - self.scored) / ROWS_PER_FIT, MOST_CREDIT)

    def _scored(self, rows: int, loss: Callable[[Model, int], float]) -> list[Rung]:
        if not (models := {rung.model for rung in self.rungs if rung.model is not None and self.scored < rows}):
            return [replace(rung, fitted=min(rung.fitted, rows - 1)) for rung in self.rungs]
        losses, fade = {model: loss(model, self.scored) for model in models}, 0.5 ** ((rows - self.scored) / HALF_LIFE)
        regrets = {rung.span: fade * rung.regret + losses[rung.model] for rung in self.rungs if rung.model in losses}
        # A window with no record starts just behind all rows, or else behind the best.
        least = min(regrets.values())
        unknown = regrets.get(ALL, least) + 1e-9 * abs(least)
        return [replace(rung, regret=regrets.get(rung.span, unknown) - least) for rung in self.rungs]
