"""The timeline of a run's decisions."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ..errors import InputError
from ..gate import Decision, DuelStatus
from .base import BLUE, GREEN, GREY, MANY, RED, Display, Entry, label_rows, make_room


@dataclass(eq=False, repr=False)
class DecisionDisplay(Display):
    """Each challenger's evidence against its threshold, at the row count of its verdict.

    A duel's line starts where it opened, and its threshold spans its life. Evidence beyond 1e-12 or 1e12 is drawn
    there. Under the papers' rules the evidence is minus the robust value, and the threshold is delta_k. A robust
    value above 1 says nothing about losses in [0, 1], and is drawn as 1.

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
        """Draw a fitted monotone estimator's history and its live duels."""
        return cls(estimator.history_, estimator.status().duels).plot(ax)

    def _draw(self, ax: Any) -> list[Entry]:
        if not len(self.history):
            raise InputError("The history is empty: the guarantee has not started yet.")
        rejected, promoted = self._points("rejected"), self._points("promoted")
        live = _columns([(d.trained_on, d.trained_on + d.rows, d.evidence, d.threshold) for d in self.duels if d.rows])
        opened, closed, _, threshold = np.hstack([rejected, promoted, live])
        duelling = bool(np.any(opened < closed))

        entries = []
        if len(closed):
            order = np.argsort(closed, kind="stable")
            line = ([opened, closed], [threshold] * 2) if duelling else (closed[order], threshold[order])
            entries.append((ax.plot(*line, color="black", linewidth=0.8)[0], "Threshold"))
        for points, name, style in (
            (rejected, "Rejected", {"color": GREY, "marker": "."}),
            (promoted, "Promoted", {"color": GREEN, "marker": "o"}),
            (live, "Still live", {"color": BLUE, "marker": "o", "fillstyle": "none"}),
        ):
            if points.size:
                start, end, evidence, _ = points
                evidence = np.clip(evidence, 1e-12, 1e12) if duelling else np.maximum(evidence, -1)
                entries.append((ax.plot(end, evidence, linestyle="", rasterized=len(end) > MANY, **style)[0], name))
                if duelling:
                    ax.plot([start, end], [np.ones(len(end)), evidence], color=style["color"], linewidth=0.7, alpha=0.6)
        if failed := [decision.rows for decision in self.history if decision.verdict == "failed"]:
            (marks,) = ax.plot(failed, [0.03] * len(failed), "x", color=RED, transform=ax.get_xaxis_transform())
            entries.append((marks, "Fit failed"))

        label_rows(ax, [*opened, *closed, *failed] or [self.history[0].rows])
        if duelling:
            ax.set(yscale="log", ylabel="Evidence (wealth of the bets)")
        else:
            ax.set_ylabel("Evidence (minus the robust value)")
        make_room(ax)
        return entries

    def _legend_options(self) -> dict[str, Any]:
        return {"loc": "upper left", "ncols": 3, "columnspacing": 1}

    def _points(self, verdict: str) -> Any:
        # A challenger on which nothing was staked has an infinite threshold, and no duel to draw.
        judged = (each for each in self.history if each.verdict == verdict and each.threshold != np.inf)
        return _columns([(each.trained_on, each.rows, each.evidence, each.threshold) for each in judged])


def _columns(points: Sequence[tuple[Any, ...]]) -> Any:
    return np.array(points, dtype=float).reshape(-1, 4).T
