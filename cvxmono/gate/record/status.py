"""The answer to "why is my model not updating?"."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...display import Displayed, Table
from ..guard import Guard
from ..referee.ledger import Duel
from ..rules.planner import futility

_MANY_CAPPED = 0.1
_DRAINED = 100  # how many times 1 / delta a threshold must be to deserve a word
BROKEN = "could not score"


@dataclass(frozen=True)
class DuelStatus:
    """One challenger's progress against the served model.

    Attributes:
        trained_on: The rows behind the challenger; 0 for one from outside.
        rows: The later rows on which it has been scored.
        gain: Its mean lead on those rows, in the risk's usual units.
        evidence: It is promoted when this reaches `threshold`.
        rows_needed: About how many more rows that takes at its present lead; None if it has no lead to build on.
        label: Its name, if it has one.
        opened: The row count at which its duel opened.
        path: The row count and the evidence at each look.
    """

    trained_on: int
    rows: int
    gain: float | None
    evidence: float
    threshold: float
    rows_needed: int | None
    label: Any = None
    opened: int = 0
    path: tuple[tuple[int, float], ...] = ()


@dataclass(frozen=True, repr=False)
class Status(Displayed):
    """Where a gate or a monotone estimator stands.

    Attributes:
        reason: In plain words, why the served model has not been replaced yet, and any remedy.
        rows: The rows seen.
        trained_on: The rows behind the served model; 0 for one from outside.
        next_look: The row count of the next decision; None if none is due.
        duels: The live duels of the betting rule, oldest first.
        rows_needed: The least of their estimates.
        capped_share: The share of the latest rows outside its training set on which the served model's loss hit the
            cap, where no challenger can show a small gain. None if there are no such rows or the risk has no cap.
        alarms: How often the drift alarm has rung.
        change: The row count at which the last change probably began, or None.
    """

    reason: str
    rows: int
    trained_on: int
    next_look: int | None = None
    duels: tuple[DuelStatus, ...] = ()
    rows_needed: int | None = None
    capped_share: float | None = None
    alarms: int = 0
    change: int | None = None

    def _tables(self) -> Sequence[Table]:
        facts = [
            ("rows seen", self.rows),
            ("served model trained on", self.trained_on or None),
            ("next look at", self.next_look),
            ("rows at the loss cap", None if self.capped_share is None else f"{self.capped_share:.1%}"),
            ("drift alarms", self.alarms or None),
            ("last change at about", self.change),
        ]
        header = ("challenger", "scored on", "mean gain", "evidence", "threshold", "rows needed")
        lines = [(_name(d), d.rows, d.gain, d.evidence, d.threshold, d.rows_needed) for d in self.duels]
        duels = [Table(lines, header, "Live duels")] if lines else []
        return [Table([fact for fact in facts if fact[1] is not None], title=self.reason), *duels]


def status_of(guard: Guard, rows: int, trains: bool, cause: str = "") -> Status:
    """Report on a run without changing it. `cause` is a stall that only the caller can see."""
    driver, risk = guard.driver, guard.risk
    live = driver.rule.duels(driver.state)
    duels = tuple(_duel_status(duel, driver.models[duel.challenger], risk.scale) for duel in live)
    needed = min((duel.rows_needed for duel in duels if duel.rows_needed is not None), default=None)
    reason, capped = hopeless(guard) or cause or _reason(guard, live, duels, needed, trains), None
    if risk.capped and len(gauges := guard.gauges.get(driver.incumbent, np.empty(0))):
        capped = float(np.mean(risk.units(gauges, None) == 1))
        if capped > _MANY_CAPPED:
            reason += f" On {capped:.0%} of the rows the loss is at its cap, which hides gains. {_remedy(guard)}"
    if alarms := driver.history.alarms:
        recent = alarms[-1].rows >= max([0, *(each.rows for each in driver.history.promotions)])
        reason += recent * f" The rows changed at about row {alarms[-1].change:,}, after the served model was chosen."
    due = driver.due if live or trains else None
    change = alarms[-1].change if alarms else None
    return Status(reason, rows, driver.served.trained_on, due, duels, needed, capped, len(alarms), change)


def hopeless(guard: Guard) -> str:
    """A sentence if the settings, and not the challengers, stand in the way of a promotion."""
    driver, risk = guard.driver, guard.risk
    if not driver.rule.open_ended:
        return "" if driver.history.promotions else futility(driver.rule, driver.history[-1].rows)
    for duel in driver.rule.duels(driver.state):
        fixed = risk.task == "regressor" and guard.wanted == risk
        if fixed and duel.lead > 6 and (needed := duel.rows_needed or 0) > 3 * guard.scored:
            return (
                f"A challenger is clearly ahead, but by only {duel.gain / duel.rows:.1g} of the loss cap, so it needs "
                f"about {needed:,} more rows to prove it. The losses are far below the cap of {risk.scale:.3g}. "
                + _remedy(guard)
            )
    return ""


def _remedy(guard: Guard) -> str:
    if guard.wanted != guard.risk and guard.risk.task == "regressor":
        return "The cap will follow the errors at the next challenger."
    name = type(guard.risk).__name__ if guard.risk.task == "regressor" else "ProperScore"
    return f"set_params(risk=cvxmono.{name}()) chooses the scale for you, from the next batch on."


def _name(duel: DuelStatus) -> str:
    return f"trained on {duel.trained_on:,} rows" if duel.label is None else str(duel.label)


def _duel_status(duel: Duel, challenger: Any, scale: float) -> DuelStatus:
    gain, rows = scale * duel.gain / duel.rows if duel.rows else None, max(duel.seen - duel.opened, duel.rows)
    found = gain, duel.evidence, duel.threshold, duel.rows_needed
    return DuelStatus(challenger.trained_on, rows, *found, challenger.label, duel.opened, duel.path)


def _reason(guard: Guard, live: Sequence[Duel], duels: Sequence[DuelStatus], needed: int | None, trains: bool) -> str:
    last, scored = guard.driver.history[-1], [duel for duel in live if duel.rows]
    if last.verdict == "failed":
        return f"The latest challenger could not be fitted: {last.note}"
    if needed is not None:
        reason = f"A challenger is ahead so far. At this lead it needs about {needed:,} more rows to prove it."
        if min(duel.threshold for duel in live) * getattr(guard.driver.rule, "delta", 0) > _DRAINED:
            reason += " Earlier challengers lost most of the budget, which raises the threshold."
        return reason + " Most rows weigh far less than the heaviest, and prove little: cap the weights." * _uneven(
            guard
        )
    if scored and all(duel.square == 0 for duel in scored):
        return "The challengers have had the same loss as the served model on every row."
    if scored and all(duel.lead < -2 for duel in scored):
        other = "set_params(estimator=...) changes the next one" if trains else "challenge() takes another"
        return f"No challenger has a lead: they are worse than the served model on new rows. {other}."
    if scored:
        return "No challenger has a lead over the served model that could grow into a proof."
    if live and live[-1].seen > live[-1].opened and guard.risk.paired:
        return "Only one class has come since the duel opened, and the AUC needs both."
    if duels:
        return f"The challenger {_name(duels[-1])} has not been scored yet."
    if last.verdict == "rejected":
        return f"The rule rejected the latest challenger{': ' * bool(last.note)}{last.note}."
    if not trains:
        return "No challenger is live. challenge() takes one."
    return "The served model is new, and its first challenger is trained at the next look."


def _uneven(guard: Guard) -> bool:
    weights = [each.weights for each in guard.tape if each.weights is not None]
    return bool(weights) and bool(np.concatenate(weights).mean() < 1 / 20)
