"""The timeline of a run's decisions."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from ..errors import InputError
from ..gate import Decision, DuelStatus, Gate, Referee
from .base import BLUE, GREEN, GREY, MANY, RED, Display, Entry, label_rows, make_room


@dataclass(eq=False, repr=False)
class DecisionDisplay(Display):
    """Each challenger's evidence against its threshold, at the row count of its verdict.

    A duel's line passes through its evidence at each look, and its threshold spans its life. Evidence beyond 1e-12
    or 1e12 is drawn there. Upright lines mark drift alarms, and changes of the guarded risk.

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
        opened, closed, _, threshold = _columns([*rejected, *promoted, *live])
        duelling = bool(np.any(opened < closed))

        entries = []
        if len(closed):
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
                evidence = np.clip(evidence, 1e-12, 1e12) if duelling else np.maximum(evidence, -1)
                entries.append((ax.plot(end, evidence, linestyle="", rasterized=len(end) > MANY, **style)[0], name))
            for mark in group if duelling else ():
                rows, path = np.transpose([(mark.opened, 1.0), *mark.path[:-1], (mark.closed, mark.evidence)])
                ax.plot(rows, np.clip(path, 1e-12, 1e12), color=style["color"], linewidth=0.7, alpha=0.6)
        events: list[int] = []
        for verdict, name, colour, dashes in (
            ("alarm", "Drift alarm", RED, "--"),
            ("rescaled", "Risk rescaled", GREY, ":"),
        ):
            if found := [decision.rows for decision in self.history if decision.verdict == verdict]:
                lines = ax.vlines(found, 0, 1, colour, dashes, linewidth=0.8, transform=ax.get_xaxis_transform())
                entries.append((lines, name))
                events += found
        if failed := [decision.rows for decision in self.history if decision.verdict == "failed"]:
            (marks,) = ax.plot(failed, [0.03] * len(failed), "x", color=RED, transform=ax.get_xaxis_transform())
            entries.append((marks, "Fit failed"))

        label_rows(ax, [*opened, *closed, *failed, *events] or [self.history[0].rows])
        if any(decision.verdict == "alarm" for decision in self.history):
            ax.set_xscale("linear")  # checkpoints no longer grow by a factor
            ax.xaxis.set_major_formatter("{x:,.0f}")
        if duelling:
            ax.set(yscale="log", ylabel="Evidence (wealth of the bets)")
        else:
            ax.set_ylabel("Evidence (minus the robust value)")
        make_room(ax)
        return entries

    def _legend_options(self) -> dict[str, Any]:
        return {"loc": "upper left", "ncols": 3, "columnspacing": 1}

    def _marks(self, verdict: str) -> list["_Mark"]:
        # A challenger on which nothing was staked has an infinite threshold, and no duel to draw.
        judged = (each for each in self.history if each.verdict == verdict and each.threshold != np.inf)
        return [_Mark(d.opened or d.trained_on, d.rows, d.evidence, d.threshold, d.path) for d in judged]


class _Mark(NamedTuple):
    opened: int
    closed: int
    evidence: Any
    threshold: Any
    path: Sequence[tuple[int, float]]


def _columns(marks: Sequence[_Mark]) -> Any:
    return np.array([mark[:4] for mark in marks], dtype=float).reshape(-1, 4).T
