"""Which rows a challenger is trained on, once the stream is known to change.

There is a model of all rows, and one for each of several windows of the latest. Each is scored on the rows that come
after it. The window with the best record leads if it is clearly better than all rows.
"""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol, Self

from ...errors import SolverError
from ...gate.referee.entrants import Model
from ...storage import Stored

SPANS = 1, 3, 9, 27, 81  # of the windows, in periods
SHORTEST_PERIOD = 150  # rows; a period is a batch, or as many small ones
MOST_ROWS = 2 / 3  # a window that would hold this share of the rows is that of all rows
HALF_LIFE, SHORTEST_HALF_LIFE = 4, 4000  # of a window's record, in periods and in rows
LEAD = 0.18  # by which a window must beat all rows on a record of few periods, so that one odd batch is not enough
WORST_EXCESS = 5  # the most that one review counts against a window, in times the loss of all rows
STALE_WINDOW, STALE_WHOLE = 0.3, 0.1  # the share of its rows that must be new for a refit, if it does not lead


class Loss(NamedTuple):
    """A `plain` mean loss, and the same with the few wildest rows `trimmed` to the size of the next."""

    plain: float
    trimmed: float

    def excess_over(self, other: "Loss") -> float | None:
        """By the less favourable measure, or None if the rows cannot tell. A far lower loss counts as a logarithm."""
        if not (self.plain > 0 and 0 < other.plain < math.inf):
            return None
        ratio = max(self.plain / other.plain, self.trimmed / other.trimmed if other.trimmed else 0)
        return math.log(ratio) if ratio < 1 else min(ratio - 1, WORST_EXCESS)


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
        excess: Its record: the faded mean of its relative loss beyond that of all rows. Below 0 it has done better.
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
class Windows(Stored, record="rival_windows"):
    """The window of all rows, and its `rivals`.

    Attributes:
        scored: The row count up to which they have been scored.
        leader: The `periods` of the one from which the last challenger came.
        latest: That challenger, if it was trained within the last batch.
    """

    whole: Window
    rivals: tuple[Window, ...]
    scored: int
    leader: int | None = None
    latest: Model | None = None

    @classmethod
    def opened(cls, rows: int, of_all_rows: Model | None) -> Self:
        """With no record, at a row count."""
        return cls(Window(None, of_all_rows), tuple(map(Window, SPANS)), scored=rows)

    def with_each(self, change: Callable[[Window], Window]) -> Self:
        """With every window passed through a function."""
        return replace(self, whole=change(self.whole), rivals=tuple(map(change, self.rivals)))

    def with_latest_in_place(self) -> Self:
        """With the challenger of the last batch as its window's model."""
        if self.latest is None:
            return self
        return self.with_each(lambda each: replace(each, model=self.latest) if each.periods == self.leader else each)

    def with_models(self, change: Callable[[Model], Model]) -> Self:
        """With every model that they hold passed through a function."""
        changed = self.with_each(lambda each: replace(each, model=each.model and change(each.model)))
        return replace(changed, latest=self.latest and change(self.latest))


@dataclass(frozen=True)
class Review:
    """One look at the windows.

    Attributes:
        now: The row count, which is `batch_start` or a cut within that batch.
        period: The usual size of a batch.
        take_turns: Whether one rival has a model at a time, since a fit of each for every batch would cost too much.
    """

    rows: Rows
    now: int
    batch_start: int
    period: float
    take_turns: bool

    def start(self, window: Window) -> int:
        """The first row of a window."""
        length = math.inf if window.periods is None else round(window.periods * self._span)
        is_short = length < MOST_ROWS * (self.batch_start - self.rows.first)
        return self.batch_start - int(length) if is_short else self.rows.first

    def scored(self, windows: Windows) -> Windows:
        """With the rows since the last review in each rival's record."""
        whole = windows.whole.model
        if self.now <= windows.scored or whole is None:
            return windows
        usual = self.rows.loss(whole, windows.scored, self.now)
        kept = 0.5 ** ((self.now - windows.scored) / self._half_life)
        if self.take_turns:  # a turn also counts for the reviews that the window has sat out
            playing = sum(each.model is not None for each in windows.rivals)
            kept **= len(self._short(windows)) / max(playing, 1)

        def scored(window: Window) -> Window:
            if window.model is None:
                return window
            excess = self.rows.loss(window.model, windows.scored, self.now).excess_over(usual)
            return window if excess is None else replace(window, excess=kept * window.excess + (1 - kept) * excess)

        return replace(windows, rivals=tuple(map(scored, windows.rivals)), scored=self.now)

    def best(self, windows: Windows) -> Window:
        """The window that leads. A record of many periods needs a smaller margin."""
        margin = LEAD * math.sqrt(HALF_LIFE * self._span / self._half_life)
        leading = [each for each in self._short(windows) if each.excess < -margin]
        return min(leading, key=lambda each: each.excess, default=windows.whole)

    def refitted(self, window: Window) -> Window:
        """With a model of its rows as they are now, or a `SolverError`."""
        return replace(window, model=self.rows.fit(self.start(window), self.now, window.model))

    def kept_up(self, windows: Windows, leader: Window, *, all_at_once: bool) -> Windows:
        """With the leader in its place, and the others refitted where they are stale."""
        short = [each.periods for each in self._short(windows)]
        playing = short
        if short and self.take_turns and not all_at_once:
            playing = [short[round(self.now / self.period) % len(short)]]

        def kept_up(window: Window) -> Window:
            is_whole = window.periods is None
            if window.periods == leader.periods:
                return leader
            if not is_whole and window.periods not in short:
                return Window(window.periods)
            if window.new_share(self.now) < (STALE_WHOLE if is_whole else STALE_WINDOW):
                return window
            if is_whole or window.periods in playing:
                with suppress(SolverError):
                    return self.refitted(window)
            return window if is_whole else replace(window, model=None)

        return replace(windows.with_each(kept_up), scored=self.now, leader=leader.periods, latest=None)

    @property
    def _span(self) -> float:
        return max(self.period, SHORTEST_PERIOD)

    @property
    def _half_life(self) -> float:
        return max(HALF_LIFE * self._span, SHORTEST_HALF_LIFE)

    def _short(self, windows: Windows) -> list[Window]:
        return [each for each in windows.rivals if self.start(each) > self.rows.first]
