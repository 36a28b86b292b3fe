"""Steps that no duel proves: a rollback, a forced promotion, and the return of a model after corrections."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from ...data.tables.arrays import Indices
from ...errors import InputError
from ..record.decision import Decision
from ..rules.driver import record
from ..rules.rule import Ruling, Verdict
from ..scoring.answers import REFUSALS
from .contest import KEPT_MODELS, Contest
from .entrants import Model, Reign, scored_rows
from .hold_out import HoldOut
from .piece import Piece

OVERTURNED = "corrected or forgotten rows overturned the evidence of the last promotion"


def rolled_back(contest: Contest, reason: str) -> Contest:
    """With the model that was served before this one back in service."""
    _check_reason(reason)
    if not contest.earlier:
        raise InputError(f"There is no earlier model to roll back to. The last {KEPT_MODELS} are kept.")
    *older, last = contest.earlier
    return contest.serving(last.model, tuple(older), _step(contest, "rolled back", last.model, reason))


def promoted(contest: Contest, name: Any, reason: str) -> Contest:
    """With a challenger in service, whatever its duel showed. With no name it is the newest."""
    _check_reason(reason)
    live = contest.models[1:]
    known = [*contest.dismissed, *(each.model for each in contest.earlier), *live]
    model = next((each for each in reversed(live if name is None else known) if name in (None, each.label)), None)
    if model is None or (name is not None and name == contest.served.label):
        names = [each.label for each in known if each.label is not None]
        state = "is in service already" if name is not None and name == contest.served.label else "is not held"
        raise InputError(f"The challenger {name!r} {state}. Those that can be promoted are {names}.")
    decision = _step(contest, "forced", model, reason)
    for duel in contest.ledger.duels:
        if contest.entrants[duel.challenger].model is model:
            decision = replace(decision, threshold=duel.threshold, **contest.measures(duel))
    return contest.serving(model, (*contest.earlier, Reign(contest.served)), decision)


def withdrawn(contest: Contest, name: Any) -> Contest:
    """Without a live challenger."""
    for duel in contest.ledger.duels:
        if contest.entrants[duel.challenger].model.label == name:
            return contest.dismiss(duel, "withdrawn")
    queued = tuple(each for each in contest.queued if each.label != name)
    if len(queued) == len(contest.queued):
        raise InputError(f"No live challenger is named {name!r}.")
    return replace(contest, queued=queued)


def revised(
    contest: Contest,
    positions: Indices,
    corrected: Piece | None,
    still_better: Callable[[Model, Model], bool] = lambda served, earlier: False,
) -> Contest:
    """Heed that earlier rows were corrected, or are gone. Evidence that they overturn is not kept.

    Args:
        positions: Those rows' rising positions.
        corrected: The rows as they are now, or None if they are gone.
        still_better: Whether other rows show that the served model beats an earlier one, which then does not return.
    """

    risk = contest.standard.risk

    def revise(hold_out: HoldOut, served: Model, challenger: Model) -> HoldOut:
        if not hold_out.holds(positions):
            return hold_out
        if corrected is not None:
            with suppress(*REFUSALS):  # as when a referee is not given an earlier model's predictions
                return hold_out.revised(positions, scored_rows(corrected, positions, risk, served, challenger))
        return hold_out.revised(positions, None)

    weights = np.zeros(len(positions))
    if corrected is not None:
        weights = weights + 1 if corrected.weights is None else corrected.weights
    standard = replace(contest.standard, weights=contest.standard.weights.revised(positions, weights))
    successors = [*(each.model for each in contest.earlier[1:]), contest.served]
    earlier = [
        replace(reign, hold_out=revise(reign.hold_out, reign.model, successor))
        for reign, successor in zip(contest.earlier, successors, strict=False)
    ]
    entrants = {
        serial: replace(each, hold_out=revise(each.hold_out, contest.served, each.model))
        for serial, each in contest.entrants.items()
    }
    before, contest = contest, replace(contest, standard=standard, earlier=tuple(earlier), entrants=entrants)

    touched = [new.hold_out is not old.hold_out for new, old in zip(earlier, before.earlier, strict=True)]
    while contest.earlier and touched[len(contest.earlier) - 1]:
        last = contest.earlier[-1]
        if not last.hold_out.is_overturned(last.lead) or still_better(contest.served, last.model):
            break
        contest = rolled_back(contest, OVERTURNED)
    for duel in contest.ledger.duels:
        old, new = before.entrants.get(duel.challenger), contest.entrants[duel.challenger]
        if (
            old
            and new.hold_out is not old.hold_out
            and duel.evidence > 1
            and new.hold_out.is_overturned(old.hold_out.lead)
        ):
            contest = contest.restart(duel, "corrected or forgotten rows overturned its evidence")
    return contest.followed() if standard.weights.followed() is not standard.weights else contest


def _step(contest: Contest, verdict: Verdict, model: Model, reason: str) -> Decision:
    ruling = Ruling(contest.proposed, verdict, note=reason)
    return record(ruling, contest.rows, replace(model, opened=contest.rows))


def _check_reason(reason: Any) -> None:
    if not (isinstance(reason, str) and reason.strip()):
        raise InputError(f"A step that no duel proves needs a reason in words for the record, not {reason!r}.")
