"""What follows when earlier rows are corrected or forgotten: evidence that they overturn is not kept."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from ...data.tables.arrays import Floats, Indices
from ..scoring.answers import REFUSALS
from .contest import Contest
from .entrants import Model, scored_rows
from .hold_out import HoldOut
from .overrides import rolled_back
from .piece import Piece

OVERTURNED = "corrected or forgotten rows overturned the evidence of the last promotion"
StillBetter: TypeAlias = Callable[[Model, Model], bool]


def revised(
    contest: Contest,
    positions: Indices,
    corrected: Piece | None,
    still_better: StillBetter = lambda served, earlier: False,
) -> Contest:
    """The contest once some earlier rows have changed.

    Args:
        positions: Those rows' rising positions.
        corrected: The rows as they are now, or None if they are gone.
        still_better: Whether other rows show that the served model beats an earlier one, which then does not return.
    """
    before = contest
    contest = _with_revised_rows(contest, positions, corrected)
    weights = contest.standard.weights
    contest = _without_overturned_promotions(contest, before, still_better)
    contest = _without_overturned_evidence(contest, before)
    return contest if weights.followed() is weights else contest.followed()


def _with_revised_rows(contest: Contest, positions: Indices, corrected: Piece | None) -> Contest:
    """A hold-out that has none of the rows stays the same object."""
    standard = contest.standard
    weights = _weights_of(corrected, len(positions))

    def revise(hold_out: HoldOut, served: Model, challenger: Model) -> HoldOut:
        if not hold_out.holds(positions):
            return hold_out
        if corrected is not None:
            with suppress(*REFUSALS):
                return hold_out.revised(positions, scored_rows(corrected, positions, standard.risk, served, challenger))
            with suppress(*REFUSALS):  # a referee may not be given an earlier model's predictions
                losses = standard.risk.plain(corrected, challenger.model)
                return hold_out.revised(positions, hold_out.unchanged(positions, weights, losses))
        return hold_out.revised(positions, None)

    successors = [*(reign.model for reign in contest.earlier[1:]), contest.served]
    earlier = tuple(
        replace(reign, hold_out=revise(reign.hold_out, reign.model, successor))
        for reign, successor in zip(contest.earlier, successors, strict=False)
    )
    entrants = {
        serial: replace(entrant, hold_out=revise(entrant.hold_out, contest.served, entrant.model))
        for serial, entrant in contest.entrants.items()
    }
    bound = standard.weights.revised(positions, weights)
    return replace(contest, standard=replace(standard, weights=bound), earlier=earlier, entrants=entrants)


def _weights_of(corrected: Piece | None, count: int) -> Floats:
    if corrected is None:
        return np.zeros(count)
    return np.ones(count) if corrected.weights is None else corrected.weights


def _without_overturned_promotions(contest: Contest, before: Contest, still_better: StillBetter) -> Contest:
    """Roll back from the latest, as far as the first that stands."""
    for reign, unrevised in zip(reversed(contest.earlier), reversed(before.earlier), strict=True):
        is_overturned = reign.hold_out is not unrevised.hold_out and reign.hold_out.is_overturned(reign.lead)
        if not is_overturned or still_better(contest.served, reign.model):
            break
        contest = rolled_back(contest, OVERTURNED)
    return contest


def _without_overturned_evidence(contest: Contest, before: Contest) -> Contest:
    """Start the live duels again whose gains rested on those rows."""
    for duel in contest.ledger.duels:
        if duel.challenger not in before.entrants or duel.evidence <= 1:
            continue
        hold_out, unrevised = contest.entrant(duel).hold_out, before.entrant(duel).hold_out
        if hold_out is not unrevised and hold_out.is_overturned(unrevised.lead):
            contest = contest.restart(duel, "corrected or forgotten rows overturned its evidence")
    return contest
