"""Steps that no duel proves: a rollback, a forced promotion, and the end of a duel by hand."""

from dataclasses import replace
from typing import Any

import numpy as np

from ...errors import InputError
from ..record.decision import Decision
from ..rules.driver import record
from ..rules.rule import Ruling, Verdict
from .contest import KEPT_MODELS, Contest, without
from .entrants import Model, Reign


def rolled_back(contest: Contest, reason: str) -> Contest:
    """With the model that was served before this one back in service."""
    _check_reason(reason)
    if not contest.earlier:
        raise InputError(f"There is no earlier model to roll back to. The last {KEPT_MODELS} are kept.")
    *older, last = contest.earlier
    return _serving(contest, last.model, tuple(older), _step(contest, "rolled back", last.model, reason))


def promoted(contest: Contest, name: Any, reason: str) -> Contest:
    """With a challenger in service, whatever its duel showed. With no name it is the newest."""
    _check_reason(reason)
    model = _named(contest, name)
    decision = _step(contest, "forced", model, reason)
    for duel in contest.ledger.duels:
        if contest.entrant(duel).model is model:
            decision = contest.measures(duel).added_to(replace(decision, threshold=duel.threshold))
    return _serving(contest, model, (*contest.earlier, Reign(contest.served)), decision)


def withdrawn(contest: Contest, name: Any) -> Contest:
    """Without a live challenger."""
    for duel in contest.ledger.duels:
        if contest.entrant(duel).model.label == name:
            return contest.dismiss(duel, "withdrawn")
    queued = tuple(each for each in contest.queued if each.label != name)
    if len(queued) == len(contest.queued):
        raise InputError(f"No live challenger is named {name!r}.")
    return replace(contest, queued=queued)


def _named(contest: Contest, name: Any) -> Model:
    live = contest.models[1:]
    held = [*contest.dismissed, *(reign.model for reign in contest.earlier), *live]
    matches = live if name is None else [each for each in held if each.label == name]
    is_served = name is not None and name == contest.served.label
    if is_served or not matches:
        state = "is in service already" if is_served else "is not held"
        names = [each.label for each in held if each.label is not None]
        raise InputError(f"The challenger {name!r} {state}. Those that can be promoted are {names}.")
    return matches[-1]


def _serving(contest: Contest, model: Model, earlier: tuple[Reign, ...], decision: Decision) -> Contest:
    """With another model in service. The other guests start again against it."""
    guests = [each.model for each in contest.entrants.values() if each.model.guest]
    replaced = contest.served
    contest = contest.started().dismiss_all(contest.ledger.duels, "the served model was replaced without a duel")
    dismissed = without(contest.dismissed, model)
    if replaced.label is not None and all(reign.model is not replaced for reign in earlier):
        dismissed = (*dismissed, replaced)  # so that a rollback can be undone
    contest = replace(
        contest.with_new_watch().noting(decision),
        served=model,
        earlier=earlier[-KEPT_MODELS:],
        standard=contest.standard.for_winner(np.empty(0)),
        dismissed=dismissed[-KEPT_MODELS:],
        queued=without(contest.queued, model),
    )
    return contest.enter_again(without(guests, model))


def _step(contest: Contest, verdict: Verdict, model: Model, reason: str) -> Decision:
    ruling = Ruling(contest.proposed, verdict, note=reason)
    return record(ruling, contest.rows, replace(model, opened=contest.rows))


def _check_reason(reason: Any) -> None:
    if not (isinstance(reason, str) and reason.strip()):
        raise InputError(f"A step that no duel proves needs a reason in words for the record, not {reason!r}.")
