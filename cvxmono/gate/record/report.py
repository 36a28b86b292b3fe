"""One page for a reviewer: what is served and why, each guardrail, a plot, the assumptions, and what is unchecked."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from ...display import Displayed, Table
from ...storage import files
from ..referee.contest import Contest
from ..referee.entrants import Model
from .chart import Estimate, gain_chart
from .decision import Decision, guardrail_table, shown
from .history import Audit
from .status import Status

_PLOTTED = 12
_LISTED = 20
_CHANGES = "started", "promoted", "forced", "rolled back", "trimmed"
_PAGE = """<!doctype html>
<html lang="en"><meta charset="utf-8"><title>Model release report</title>
<style>
body {{ font: 15px/1.45 sans-serif; max-width: 60rem; margin: 2rem auto; padding: 0 1rem }}
table {{ border-collapse: collapse }} td, th {{ padding: 2px 14px 2px 0; vertical-align: top }}
td:first-child:not(:only-child) {{ white-space: nowrap }}
th {{ border-bottom: 1px solid #999 }} p {{ margin: 1.4em 0 0.3em }} svg {{ margin-top: 1.4em }}
</style>
<h1>Model release report</h1>
{}
</html>
"""


@dataclass(frozen=True, repr=False)
class Report(Displayed):
    """What `report()` returns. It shows itself in a notebook, prints as text, and `save` writes it as one HTML file.

    It holds no row and no model, and every name and reason in it stays text.
    """

    summary: tuple[Table, ...]
    estimates: tuple[Estimate, ...]
    risk: str
    details: tuple[Table, ...]

    @classmethod
    def of(cls, contest: Contest, status: Status, audit: Audit) -> Self:
        """From a run, whose history has been verified."""
        history = contest.history
        chosen = next((each for each in reversed(history) if each.verdict in _CHANGES), None)
        summary = [Table(_served(contest, chosen), title="In service")]
        if chosen is not None and chosen.verdict == "promoted" and chosen.guardrails:
            summary.append(guardrail_table(chosen.guardrails, f"Its guardrails, each proved at {chosen.threshold:.4g}"))
        details = [
            Table([("rows seen", f"{status.rows:,}"), ("state", status.reason)], title="Now"),
            *status.duel_tables(),
            Table(_terms(contest, status), title="Terms in force"),
            _steps(history),
            Table([[each] for each in _assumptions(contest)], title="Assumptions"),
            Table([[each] for each in (*audit.unchecked, *_NEVER_CHECKED)], title="Not checked"),
            Table(
                [("decisions verified", audit.decisions), ("last seal", history[-1].seal if history else None)],
                title="Record",
            ),
        ]
        title = contest.standard.risk.now.title
        return cls(tuple(summary), _estimates(_since_last_risk(contest), status), title, tuple(details))

    def to_html(self) -> str:
        """A page that needs no other file, and runs no script."""
        return _PAGE.format(self._repr_html_())

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write `to_html` to a file. An earlier file there is replaced only once the new one is complete."""
        files.save(path, self.to_html().encode(errors="replace"))

    def _tables(self) -> Sequence[Table]:
        return [*self.summary, *self.details]

    def _repr_html_(self) -> str:
        chart = gain_chart(self.estimates, self.risk) if self.estimates else ""
        chart = f'<div class="tex2jax_ignore mathjax_ignore">{chart}</div>'
        return "".join([*(table.html() for table in self.summary), chart, *(table.html() for table in self.details)])


_NEVER_CHECKED = (
    "That the recorded losses came from these models and rows, and that no model was trained on the rows of its duel.",
    "Any risk or segment that no guardrail names.",
)


def _since_last_risk(contest: Contest) -> Sequence[Decision]:
    """The decisions whose losses are in the units of the risk in force. A cap that moves changes no unit."""
    history, title = contest.history, contest.standard.risk.now.title
    first = 0
    is_other = False
    for place, decision in enumerate(history):
        if decision.risk is not None:
            first = place if is_other else first
            is_other = decision.risk.title != title
    return history[first:]


def _name(model: Decision | Model) -> str:
    if model.label is not None:
        return str(model.label)
    return f"trained on {model.trained_on:,} rows" if model.trained_on else "unnamed"


def _served(contest: Contest, chosen: Decision | None) -> list[tuple[str, object]]:
    if chosen is None:
        return [("model", contest.served.label), ("why", "It is the first model. Nothing has been judged yet.")]
    if chosen.verdict == "trimmed":
        why_unknown = f"It was chosen before row {chosen.rows:,}, and those decisions were dropped to bound the memory."
        return [("model", _name(contest.served)), ("why", why_unknown)]
    why = {
        "started": "It is the first model, and no challenger has proved better.",
        "promoted": f"It won its duel on rows {chosen.opened:,} to {chosen.rows:,}.",
        "forced": f"It was promoted by hand, which is unproved. The reason: {chosen.note}",
        "rolled back": f"It returned in a rollback, which is unproved. The reason: {chosen.note}",
    }
    facts: list[tuple[str, object]] = [
        ("model", _name(chosen)),
        ("since row", f"{chosen.rows:,}"),
        ("why", why[chosen.verdict]),
    ]
    title, plain_title = contest.standard.risk.now.title, contest.terms.risk.plain_title
    if not any(decision is chosen for decision in _since_last_risk(contest)):
        title = plain_title = "loss, under an earlier risk"
    if chosen.served_loss is not None:
        facts.append((title, f"{chosen.challenger_loss:.4g}, against {chosen.served_loss:.4g} before"))
    if chosen.interval is not None and chosen.level is not None:
        facts.append(("gain", f"{chosen.gain:.3g}, and {shown(chosen.interval)} at a level of {chosen.level:.1%}"))
    if chosen.plain_losses is not None:
        before, now = chosen.plain_losses
        facts.append((f"plain {plain_title}", f"{now:.4g}, against {before:.4g} before"))
    if chosen.verdict == "promoted":
        facts.append(("evidence", f"{chosen.evidence:.4g}, where {chosen.threshold:.4g} was needed"))
        proved = f"less than {100 * chosen.tolerance:.3g}% worse" if chosen.tolerance else "better"
        facts.append(("proved", f"that it is {proved}"))
    return facts


def _terms(contest: Contest, status: Status) -> list[tuple[str, object]]:
    terms: list[tuple[str, object]] = [
        ("guarded risk", contest.standard.note),
        ("delta", contest.terms.rule.delta),
        ("tolerance", contest.terms.tolerance or "none: a promotion needs a proved gain"),
    ]
    for rail in contest.standard.rails:
        risk = (rail.risk or contest.standard.risk).now.title
        if rail.guardrail.per_segment:
            risk += ", in each segment"
        limit = f"{risk}: less than {100 * rail.guardrail.tolerance:.3g}% worse"
        terms.append(("guardrail", f"{limit}, as {rail.risk.now.terms}" if rail.risk else limit))
    return terms


def _steps(history: Sequence[Decision]) -> Table:
    steps = [each for each in history if each.verdict != "rescaled" and (each.label or each.verdict != "rejected")]
    lines = [
        (
            f"{each.rows:,}",
            each.verdict,
            "" if each.verdict in ("alarm", "trimmed") else _name(each),
            each.gain,
            shown(each.interval),
            each.note,
        )
        for each in steps[-_LISTED:]
    ]
    title = "Steps" if len(steps) <= _LISTED else f"The last {_LISTED} of {len(steps):,} steps"
    return Table(lines, ("row", "verdict", "model", "gain", "interval", "note"), title)


def _assumptions(contest: Contest) -> list[str]:
    terms, alarms = contest.terms, len(contest.history.alarms)
    harm = (
        f"raises the guarded risk by {100 * terms.tolerance:.3g}% or more"
        if terms.tolerance
        else "fails to lower the guarded risk"
    )
    if terms.guardrails:
        harm += " or breaks a guardrail"
    found = [
        "For independent rows from one distribution, the chance that any proved promotion under these terms "
        f"{harm} is at most {terms.rule.delta:g}.",
        "If some rows depend on each other, they must have been named as groups. Each group then counts alike.",
    ]
    if terms.tolerance or terms.guardrails:
        found.append("A tolerance bounds each promotion, so the harm of several can add up.")
    if contest.history.rescalings:
        found.append("The terms, or a cap, moved during the run. Each promotion is proved under those of its own duel.")
    if alarms:
        found.append(f"The alarm rang {alarms} time(s), so the rows did change. Each proof is about its own rows only.")
    if contest.standard.weights.value != 1 and terms.max_weight is None:
        found.append(
            f"No largest weight was declared, so a weight above {contest.standard.weights.value:.6g} is not covered."
        )
    return found


def _estimates(history: Sequence[Decision], status: Status) -> tuple[Estimate, ...]:
    closed = [
        Estimate(f"{_name(each)}: {each.verdict} at {each.rows:,}", each.verdict, each.gain, each.interval)
        for each in history
        if each.gain is not None and each.interval is not None
    ]
    live = [
        Estimate(f"{each.name}: live", "live", each.gain, each.interval)
        for each in status.duels
        if each.gain is not None and each.interval is not None
    ]
    return tuple([*closed, *live][-_PLOTTED:])
