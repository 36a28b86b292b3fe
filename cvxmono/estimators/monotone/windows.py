"""Which rows a challenger is trained on once the stream has changed.

There is one model for each rival window: the rows since the change, all rows, and a ladder of fixed lengths. At each
checkpoint they are scored on the rows since the last, and the challenger comes from the window that has done best.
All of it looks at past rows only, so it costs the guarantee nothing.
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
SHORTEST_GAP = 100  # between checkpoints
GAPS = 4  # checkpoints for each length of the leading window, or for the rows since the last alarm if they are fewer
HALF_LIFE = 3000  # rows, of a window's record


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
        alarm: The row count at which its alarm rang.
        scored: The row count of the last checkpoint.
        length: The rows behind that checkpoint's challenger.
    """

    change: int
    alarm: int
    scored: int
    length: int = 0
    rungs: tuple[Rung, ...] = tuple(map(Rung, SPANS))

    def next_checkpoint(self, rows: int) -> int:
        """Soon after an alarm, and ever more seldom while none follows."""
        quiet = rows - self.alarm
        return rows + max(SHORTEST_GAP, min(self.length, 2 * (rows - self.change)) // GAPS, quiet // 8)

    def renewed(
        self, rows: int, first: int, loss: Callable[[Model, int], float], fit: Callable[[int], Proposal[Model]]
    ) -> tuple["Windows", Proposal[Model]]:
        """Score the windows, refit those that are stale, and return the best one's new model.

        Args:
            first: The first row that may be trained on.
            loss: A model's total loss on the rows from a position on.
            fit: Trains on the rows from a position on.
        """
        rungs = self._scored(rows, loss)
        fits: dict[int, Proposal[Model] | SolverError] = {}
        challenger, renewed = None, []
        for rung in sorted(rungs, key=lambda rung: rung.regret):
            start = max(first, min(self.change, rows - FEWEST_ROWS) if rung.span == SINCE else rows - rung.span)
            # A window that is all rows adds nothing beside that one, and after a long calm nor does a short one.
            if (start == first and SINCE < rung.span < ALL) or SINCE < 8 * rung.span < rows - self.alarm:
                renewed.append(Rung(rung.span))
                continue
            stale = (
                rung.model is None
                or 2 * (rows - rung.fitted) > rows - start
                or (rung.fitted < self.alarm == rows and rung.span == SINCE)
            )
            if challenger is None or stale or start in fits:
                if start not in fits:
                    try:
                        fits[start] = fit(start)
                    except SolverError as error:
                        fits[start] = error
                if isinstance(found := fits[start], Proposal):
                    rung, challenger = replace(rung, model=found.model, fitted=rows), challenger or found
            renewed.append(rung)
        if challenger is None:
            raise SolverError(str(fits[min(fits)]))
        ordered = tuple(sorted(renewed, key=lambda rung: rung.span))
        return replace(self, scored=rows, length=challenger.trained_on, rungs=ordered), challenger

    def _scored(self, rows: int, loss: Callable[[Model, int], float]) -> list[Rung]:
        models = {rung.model for rung in self.rungs if rung.model is not None and self.scored < rows}
        losses, fade = {model: loss(model, self.scored) for model in models}, 0.5 ** ((rows - self.scored) / HALF_LIFE)
        regrets = {rung.span: fade * rung.regret + losses[rung.model] for rung in self.rungs if rung.model in losses}
        least = min(regrets.values(), default=0.0)
        # A window with no record starts level with all rows, which it has been until now.
        regrets = {span: regret - least for span, regret in regrets.items()}
        kept = {rung.span: rung.regret for rung in self.rungs} if not losses else regrets
        return [replace(rung, regret=kept.get(rung.span, kept.get(ALL, 0.0) + 1e-9)) for rung in self.rungs]
