"""The answer to "why is my model not updating?"."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ...display import Displayed, Table, listed
from ..referee.contest import Contest
from ..referee.ledger import Duel
from ..referee.opening import FIRST_ROWS
from ..referee.stakes import HOPELESS
from ..referee.trials import Trial
from .decision import GuardrailResult, guardrail_table, shown

_MANY_CAPPED = 0.1
_DRAINED = 100  # how many times 1 / delta a threshold must be to deserve a word
_CLEAR_LEAD = 3  # standard errors
_LONG_WAIT = 10  # times the rows so far
_FEW_UNITS = 0.02  # of a duel's rows
_UNEVEN = 1 / 20  # the mean weight, over the bound


@dataclass(frozen=True)
class DuelStatus:
    """One challenger's progress against the served model.

    Attributes:
        trained_on: The rows behind the challenger; 0 for one from outside.
        rows: The later rows on which it has been scored.
        gain: Its mean lead on those rows, in the risk's usual units.
        evidence: The least of its tests'. It is promoted when this reaches `threshold`, unless the veto holds it.
        rows_needed: About how many more rows that takes at its present lead; None if it has no lead to build on.
        label: Its name, if it has one.
        opened: The row count at which its duel opened.
        path: The row count and the evidence at each look.
        interval: Where its true gain lies, with a chance of at least `1 - 2 / threshold` at all times together.
        guardrails: The test of each guardrail so far.
        held_by: The guardrail that is further from a proof than the guarded risk, or "hold-out" for the veto.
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
    interval: tuple[float, float] | None = None
    guardrails: tuple[GuardrailResult, ...] = field(default=(), repr=False)
    held_by: str | None = None

    @property
    def name(self) -> str:
        """Its label, or else what it was trained on or when it entered."""
        if self.label is not None:
            return str(self.label)
        return f"trained on {self.trained_on:,} rows" if self.trained_on else f"entered at row {self.opened:,}"


@dataclass(frozen=True, repr=False)
class Status(Displayed):
    """Where a referee, a gate or a monotone estimator stands.

    Attributes:
        reason: In plain words, why the served model has not been replaced yet, and any remedy.
        rows: The rows seen.
        trained_on: The rows behind the served model; 0 for one from outside.
        next_look: The row count from which the next decision can fall; None if none is due.
        duels: The live duels of the betting rule, oldest first.
        rows_needed: The least of their estimates.
        capped_share: The share of the latest rows outside its training set on which the served model's loss hit the
            cap, where no challenger can show a small gain. None if there are no such rows or the risk has no cap.
        alarms: How often the drift alarm has rung.
        change: The row count at which the last change probably began, or None.
        pooled: The segments that are too rare for a test of their own.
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
    pooled: tuple[str, ...] = ()

    def _tables(self) -> Sequence[Table]:
        facts = [
            ("rows seen", self.rows),
            ("served model trained on", self.trained_on or None),
            ("next look at", self.next_look),
            ("rows at the loss cap", None if self.capped_share is None else f"{self.capped_share:.1%}"),
            ("drift alarms", self.alarms or None),
            ("last change at about", self.change),
            ("pooled segments", listed(self.pooled, 20) or None),
        ]
        return [Table([fact for fact in facts if fact[1] is not None], title=self.reason), *self.duel_tables()]

    def duel_tables(self) -> list[Table]:
        """The live duels, and the guardrails of each."""
        header = ("challenger", "scored on", "gain", "interval", "evidence", "threshold", "rows needed", "held by")
        lines = [
            (d.name, d.rows, d.gain, shown(d.interval), d.evidence, d.threshold, d.rows_needed, d.held_by)
            for d in self.duels
        ]
        guardrails = [guardrail_table(d.guardrails, f"Guardrails of {d.name}") for d in self.duels if d.guardrails]
        return [Table(lines, header, "Live duels"), *guardrails] if lines else []


class Advice(NamedTuple):
    """The remedies that exist for one kind of owner.

    Attributes:
        idle: What to say while no challenger is live.
        another: How to get another kind of challenger.
        new_risk: How to change the risk, with `{}` for it.
    """

    idle: str
    another: str
    new_risk: str


def status_of(contest: Contest, rows: int, next_look: int | None, advice: Advice) -> Status:
    """Report on a run without changing it."""
    duels = tuple(_duel_status(contest, duel) for duel in contest.ledger.duels)
    needed = min((duel.rows_needed for duel in duels if duel.rows_needed), default=None)
    reason = hopeless(contest, advice) or _starved(contest) or _reason(contest, duels, advice)
    risk, capped = contest.standard.risk, None
    if risk.now.capped and len(risk.readings):
        capped = float(np.mean(risk.readings >= risk.now.scale * (1 - 1e-12)))
        if capped > _MANY_CAPPED:
            reason += (
                f" On {capped:.0%} of the rows the loss is at its cap, which hides gains. {_remedy(contest, advice)}"
            )
    alarms = contest.history.alarms
    if alarms and alarms[-1].rows >= max([0, *(each.rows for each in contest.history.promotions)]):
        reason += f" Since the served model was chosen, {alarms[-1].note}."
    return Status(
        reason,
        rows,
        contest.served.trained_on,
        next_look=next_look,
        duels=duels,
        rows_needed=needed,
        capped_share=capped,
        alarms=len(alarms),
        change=alarms[-1].change if alarms else None,
        pooled=contest.standard.pooled,
    )


def hopeless(contest: Contest, advice: Advice) -> str:
    """A sentence if a cap that the user set, and not the challengers, stands in the way of a promotion."""
    risk = contest.standard.risk
    if risk.now.task != "regressor" or risk.asked != risk.now:
        return ""
    for duel in contest.ledger.duels:
        needed = duel.rows_needed_by(duel.trials[0]) or 0
        if duel.bets.lead > _CLEAR_LEAD and needed > _LONG_WAIT * contest.rows:
            return (
                f"A challenger is clearly ahead, but by only {duel.bets.gain / duel.bets.units:.1g} of the loss cap, "
                f"so it needs about {needed:,} more rows to prove it. The losses are far below the cap of "
                f"{risk.now.scale:.3g}. {_remedy(contest, advice)}"
            )
    return ""


def _remedy(contest: Contest, advice: Advice) -> str:
    risk = contest.standard.risk
    if risk.asked != risk.now and risk.now.task == "regressor":
        return "The cap will follow the errors."
    name = type(risk.now).__name__ if risk.now.task == "regressor" else "ProperScore"
    return advice.new_risk.format(f"cvxmono.{name}()")


def _duel_status(contest: Contest, duel: Duel) -> DuelStatus:
    entrant = contest.entrant(duel)
    measures = contest.measures(duel)
    return DuelStatus(
        trained_on=entrant.model.trained_on,
        rows=max(duel.seen - duel.opened, duel.bets.units),
        gain=measures.gain,
        evidence=duel.evidence,
        threshold=duel.threshold,
        rows_needed=duel.rows_needed,
        label=entrant.model.label,
        opened=duel.opened,
        path=duel.path,
        interval=measures.interval,
        guardrails=measures.guardrails,
        held_by=_held_by(contest, duel),
    )


def _held_by(contest: Contest, duel: Duel) -> str | None:
    if duel.is_proved:
        return contest.objection(duel) if contest.entrant(duel).hold_out.chunks else None

    def distance(trial: Trial) -> tuple[float, float]:
        needed = duel.rows_needed_by(trial)
        return np.inf if needed is None else needed, -trial.bets.lead

    main = duel.trials[0]
    slowest = max((trial for trial in duel.trials if trial.required), key=distance)
    return slowest.name if slowest is not main and duel.rows_needed_by(main) is not None else None


def _starved(contest: Contest) -> str:
    """A sentence if rows come, but hardly any evidence with them."""
    if contest.idle_share < 1 - _FEW_UNITS:
        return ""
    return (
        "The latest rows belong to groups that came before, so they prove nothing. Only new groups are evidence. "
        "If the model serves these same groups, name a group and a period together in groups=."
    )


def _reason(contest: Contest, duels: Sequence[DuelStatus], advice: Advice) -> str:
    if not contest.standard.settled:
        return f"The risk takes its scale from the first {FIRST_ROWS} rows, or more if their targets hardly vary."
    last = contest.history[-1]
    if last.verdict == "failed":
        return f"The latest challenger could not be fitted: {last.note}"
    if duels:
        return _progress(contest, duels) or _no_progress(contest, duels[-1], advice)
    if contest.queued:
        return "The challengers wait for the first segments."
    if last.verdict == "rejected":
        return f"The latest challenger was rejected: {last.note}. {advice.idle}"
    return advice.idle


def _progress(contest: Contest, duels: Sequence[DuelStatus]) -> str:
    """Of the challengers that are ahead, or that something holds."""
    needs = [duel.rows_needed for duel in duels if duel.rows_needed and not duel.held_by]
    ahead = [_ahead(contest, min(needs))] if needs else []
    held = [_held(duel, contest.standard.tolerance) for duel in duels if duel.held_by]
    return " ".join([*ahead, *held[-3:]])


def _no_progress(contest: Contest, newest: DuelStatus, advice: Advice) -> str:
    scored = [duel for duel in contest.ledger.duels if duel.bets.units]
    if not scored:
        if newest.rows and contest.standard.risk.now.paired:
            return "Only one class has come since the duel opened, and the AUC needs both."
        return f"The challenger {newest.name} has not been scored yet."
    if all(duel.bets.square == 0 for duel in scored):
        return "The challengers have had the same loss as the served model on every row."
    if all(duel.bets.lead < HOPELESS for duel in scored):
        return f"No challenger has a lead: they are worse than the served model on new rows. {advice.another}"
    return "No challenger has a lead over the served model that could grow into a proof."


def _ahead(contest: Contest, needed: int) -> str:
    reason = f"A challenger is ahead so far. At this lead it needs about {needed:,} more rows to prove it."
    duels = contest.ledger.duels
    if min(duel.threshold for duel in duels) * contest.terms.rule.delta > _DRAINED:
        reason += " Earlier challengers lost most of the budget, which raises the threshold."
    weighted = contest.standard.weights.value != 1 or len(contest.standard.weights.peaks)
    if weighted and any(0 < duel.trials[0].mass < _UNEVEN * duel.bets.units for duel in duels):
        reason += " Most rows weigh far less than the heaviest, and prove little: cap the weights."
    return reason


def _held(duel: DuelStatus, tolerance: float) -> str:
    if duel.held_by == "hold-out" and tolerance:
        return f"The challenger {duel.name} is proved to be within the tolerance, but its plain loss is not the lower."
    if duel.held_by == "hold-out":
        return (
            f"The challenger {duel.name} has the evidence, but the hold-out veto holds it: its plain loss on all its "
            "rows is not the lower. Look for wild rows, heavy weights, or large groups on which it is worse."
        )
    reason = f"The challenger {duel.name} is held by the guardrail on the {duel.held_by}"
    if duel.rows_needed:
        return f"{reason}, which needs about {duel.rows_needed:,} more rows."
    result = next(each for each in duel.guardrails if each.name == duel.held_by)
    if result.served_loss is None or result.challenger_loss is None:
        return f"{reason}, which has had no rows yet, or for the AUC only rows of one class."
    served, challenger = result.plain_losses or (result.served_loss, result.challenger_loss)
    return (
        f"{reason}: its loss there is {challenger:.3g} against {served:.3g}, with a tolerance of "
        f"{100 * result.tolerance:.3g}%. No number of such rows would prove it."
    )
