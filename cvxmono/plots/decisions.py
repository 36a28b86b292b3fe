"""The timeline of a run's decisions."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from ..errors import InputError
from ..gate import Decision, DuelStatus, Gate, Referee
from .base import BLUE, GREEN, GREY, MANY, RED, Display, Entry, label_rows, make_room

# Each verdict that is no duel's, with its name in the legend and the look of its upright line.
EVENTS = {
    "alarm": ("Drift alarm", RED, "--"),
    "rescaled": ("Risk rescaled", GREY, ":"),
    "forced": ("Forced, with no proof", "black", "-."),
    "rolled back": ("Rolled back", BLUE, "-."),
}
LEAST_EVIDENCE, MOST_EVIDENCE = 1e-3, 1e6


class _Mark(NamedTuple):
    opened: int
    closed: int
    evidence: Any
    threshold: Any
    path: Sequence[tuple[int, float]]


@dataclass(eq=False, repr=False)
class DecisionDisplay(Display):
    """Each challenger's evidence against its threshold, at the row count of its verdict.

    A duel's line passes through its evidence at each look, and its threshold spans its life. Evidence far beyond the
    thresholds is drawn at the edge. Upright lines mark drift alarms, changes of the guarded risk, forced promotions
    and rollbacks.

    Under the papers' rules the evidence is minus the robust value, and the threshold is delta_k. A robust value above
    1 says nothing about losses in [0, 1], and is drawn as 1.

    Attributes:
        history: The decisions.
        duels: Live duels, drawn at their latest look.
    """

    history: Sequence[Decision]
    duels: Sequence[DuelStatus] = ()

    @classmethod
    def from_history(cls, history: Sequence[Decision], *, ax: Any = None) -> Self:
        """Draw a history, such as that of `learn_finite`."""
        return cls(history).plot(ax)

    @classmethod
    def from_estimator(cls, estimator: Any, *, ax: Any = None) -> Self:
        """Draw the history and the live duels of a fitted monotone estimator, a `Gate` or a `Referee`."""
        history = estimator.history if isinstance(estimator, Gate | Referee) else estimator.history_
        return cls(history, estimator.status().duels).plot(ax)

    def _draw(self, ax: Any) -> list[Entry]:
        if not len(self.history):
            raise InputError("The history is empty: the guarantee has not started yet.")
        live = [_Mark(d.opened, d.opened + d.rows, d.evidence, d.threshold, d.path) for d in self.duels if d.rows]
        rejected, promoted = self._marks("rejected"), self._marks("promoted")
        marks = [*rejected, *promoted, *live]
        opened, closed, _, threshold = _columns(marks)
        duelling = bool(np.any(opened < closed))
        edges = (LEAST_EVIDENCE, max(MOST_EVIDENCE, 10 * threshold.max())) if duelling else (-1, np.inf)

        entries = []
        if marks:
            order = np.argsort(closed, kind="stable")
            line = ([opened, closed], [threshold] * 2) if duelling else (closed[order], threshold[order])
            entries.append((ax.plot(*line, color="black", linewidth=0.8)[0], "Threshold"))
        for group, name, style in (
            (rejected, "Rejected", {"color": GREY, "marker": "."}),
            (promoted, "Promoted", {"color": GREEN, "marker": "o"}),
            (live, "Still live", {"color": BLUE, "marker": "o", "fillstyle": "none"}),
        ):
            if group:
                _, end, evidence, _ = _columns(group)
                (dots,) = ax.plot(end, np.clip(evidence, *edges), linestyle="", rasterized=len(end) > MANY, **style)
                entries.append((dots, name))
            for mark in group if duelling else ():
                rows, path = np.transpose([(mark.opened, 1.0), *mark.path[:-1], (mark.closed, mark.evidence)])
                ax.plot(rows, np.clip(path, *edges), color=style["color"], linewidth=0.7 if group is rejected else 1.3)
        entries += self._draw_events(ax)

        label_rows(ax, [*opened, *closed, *self._rows_of("failed", *EVENTS)] or [self.history[0].rows])
        if self._rows_of("alarm"):
            ax.set_xscale("linear")  # checkpoints no longer grow by a factor
            ax.xaxis.set_major_formatter("{x:,.0f}")
        if duelling:
            ax.set(yscale="log", ylabel="Evidence (wealth of the bets)")
        else:
            ax.set_ylabel("Evidence (minus the robust value)")
        make_room(ax)
        return entries

    def _draw_events(self, ax: Any) -> list[Entry]:
        entries = []
        full_height = ax.get_xaxis_transform()
        for verdict, (name, colour, dashes) in EVENTS.items():
            if rows := self._rows_of(verdict):
                entries.append((ax.vlines(rows, 0, 1, colour, dashes, linewidth=0.8, transform=full_height), name))
        if failed := self._rows_of("failed"):
            (crosses,) = ax.plot(failed, [0.03] * len(failed), "x", color=RED, transform=full_height)
            entries.append((crosses, "Fit failed"))
        return entries

    def _legend_options(self) -> dict[str, Any]:
        return {"loc": "upper left", "ncols": 3, "columnspacing": 1}

    def _rows_of(self, *verdicts: str) -> list[int]:
        return [decision.rows for decision in self.history if decision.verdict in verdicts]

    def _marks(self, verdict: str) -> list[_Mark]:
        # A challenger on which nothing was staked has an infinite threshold, and no duel to draw.
        judged = (each for each in self.history if each.verdict == verdict and each.threshold != np.inf)
        return [_Mark(d.opened or d.trained_on, d.rows, d.evidence, d.threshold, d.path) for d in judged]


def _columns(marks: Sequence[_Mark]) -> Any:
    return np.array([mark[:4] for mark in marks], dtype=float).reshape(-1, 4).T
