"""The answer to "why is my model not updating?"."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass

import numpy as np

from ...display import Displayed, Table
from ...gate.betting import Duel, Ledger
from ...gate.risks import VARIED_TARGETS
from .stream import Stream

# The capped share is taken from at most this many of the latest rows.
_RECENT_ROWS = 10_000
_MANY_CAPPED = 0.1


@dataclass(frozen=True)
class DuelStatus:
    """One challenger's progress against the served model.

    Attributes:
        trained_on: The rows behind the challenger.
        rows: The later rows on which it has been scored.
        gain: Its mean lead on those rows, in the risk's usual units.
        evidence: It is promoted when this reaches `threshold`.
        rows_needed: About how many more rows that takes at its present lead; None if it has no lead to build on.
    """

    trained_on: int
    rows: int
    gain: float | None
    evidence: float
    threshold: float
    rows_needed: int | None


@dataclass(frozen=True, repr=False)
class Status(Displayed):
    """Where a monotone estimator stands.

    Attributes:
        reason: In plain words, why the served model has not been replaced yet.
        rows: The rows seen.
        trained_on: The rows behind the served model.
        next_look: The row count of the next decision; None before the guarantee starts.
        duels: The live duels of the betting rule, oldest first.
        rows_needed: The least of their estimates.
        capped_share: The share of the latest rows outside its training set on which the served model's loss hit the
            cap, where no challenger can show a small gain. None if there are no such rows or the risk has no cap.
    """

    reason: str
    rows: int
    trained_on: int
    next_look: int | None = None
    duels: tuple[DuelStatus, ...] = ()
    rows_needed: int | None = None
    capped_share: float | None = None

    def _tables(self) -> Sequence[Table]:
        facts = [
            ("rows seen", self.rows),
            ("served model trained on", self.trained_on),
            ("next look at", self.next_look),
            ("rows at the loss cap", None if self.capped_share is None else f"{self.capped_share:.1%}"),
        ]
        header = ("trained on", "scored on", "mean gain", "evidence", "threshold", "rows needed")
        duels = [Table([astuple(duel) for duel in self.duels], header, "Live duels")] if self.duels else []
        return [Table([fact for fact in facts if fact[1] is not None], title=self.reason), *duels]


def status_of(stream: Stream, start: int) -> Status:
    """Report on a stream without changing it."""
    rows, trained_on, driver, risk = stream.rows.count, stream.served.trained_on, stream.driver, stream.risk
    if driver is None or risk is None:
        return Status(_waiting(stream, start), rows, trained_on)

    live = driver.state.duels if isinstance(driver.state, Ledger) else ()
    duels = tuple(_duel_status(duel, risk.scale) for duel in live)
    needed = min((duel.rows_needed for duel in duels if duel.rows_needed is not None), default=None)
    reason, capped = stream.futility or slack_cap(stream) or _reason(stream, live, needed), None
    if risk.capped and rows > trained_on:
        losses = stream.losses(stream.served.model, max(trained_on, rows - _RECENT_ROWS), rows)
        capped = float(np.mean(losses.values == 1))
        if capped > _MANY_CAPPED:
            reason += f" On {capped:.0%} of the rows the loss is at its cap, which hides gains: consider a wider one."
    return Status(reason, rows, trained_on, driver.due, duels, needed, capped)


def slack_cap(stream: Stream) -> str:
    """A sentence if a challenger is plainly better, but by so small a part of the cap that no bet can show it soon."""
    driver, risk = stream.driver, stream.risk
    if driver is None or risk is None or risk.task != "regressor" or not isinstance(driver.state, Ledger):
        return ""
    for duel in driver.state.duels:
        if duel.gain > 6 * duel.square**0.5 and (needed := duel.rows_needed or 0) > 3 * stream.rows.count:
            return (
                f"A challenger is clearly ahead, but by only {duel.gain / duel.rows:.1g} of the loss cap, so it needs "
                f"about {needed:,} more rows to prove it. The losses are far below the cap of {risk.scale:.3g}: set a "
                f"smaller one, as in risk=cvxmono.{type(risk).__name__}(cap=...)."
            )
    return ""


def _duel_status(duel: Duel, scale: float) -> DuelStatus:
    gain = scale * duel.gain / duel.rows if duel.rows else None
    return DuelStatus(duel.opened, duel.rows, gain, duel.evidence, duel.threshold, duel.rows_needed)


def _waiting(stream: Stream, start: int) -> str:
    if stream.rows.count < start:
        wanted = f"{start} rows have arrived"
    elif stream.classes is None:
        wanted = f"{VARIED_TARGETS} targets differ from the commonest one, or at once if the risk is given a cap"
    else:
        wanted = "a second class has appeared"
    refusal = f" The estimator refused the rows so far: {stream.refusal}" if stream.refusal else ""
    return f"The guarantee starts when {wanted}. Until then a stand-in predicts.{refusal}"


def _reason(stream: Stream, duels: Sequence[Duel], needed: int | None) -> str:
    last = stream.history[-1]
    scored = [duel for duel in duels if duel.rows]
    if last.verdict == "failed":
        return f"The latest challenger could not be fitted: {last.note}"
    if needed is not None:
        return f"A challenger is ahead so far. At this lead it needs about {needed:,} more rows to prove it."
    if scored and all(duel.square == 0 for duel in scored):
        return "The challengers have had the same loss as the served model on every row."
    if scored:
        return "No challenger has a lead over the served model that could grow into a proof."
    if duels:
        return f"The challenger trained on {duels[-1].opened:,} rows has not been scored yet."
    if last.verdict == "rejected":
        return f"The rule rejected the latest challenger{': ' * bool(last.note)}{last.note}."
    return "The served model is new, and its first challenger is trained at the next look."
