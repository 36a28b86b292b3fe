"""The first rows of a referee or a gate, which fill in the open settings and are no evidence."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...data.identity.units import IDLE
from .contest import Contest
from .piece import Piece
from .standard import Standard

FIRST_ROWS = 100
KEPT_TARGETS = 20_000  # while they vary too little to set a cap


def opened(
    contest: Contest, piece: Piece, targets: NDArray[Any], classes: NDArray[Any] | None
) -> tuple[Contest, Piece, NDArray[Any]]:
    """The contest once a piece's first rows have settled its standard, the rest of the piece, and the targets to keep.

    `targets` are those of the earlier pieces. If the piece is not enough, nothing is left of it.
    """
    if contest.standard.settled:
        return (*_with_first_weights(contest, piece), targets)
    piece.answers.check(contest.served.model, contest.terms.methods)
    rows = max(FIRST_ROWS, piece.start + 1)
    while rows <= piece.stop:
        head = piece.part(piece.start, piece.boundary(rows))
        standard = Standard.of(contest.terms, _joined(targets, head.targets), classes)
        if standard.settled:
            return (
                _settled(_with_first_weights(contest, head)[0], standard, head),
                piece.part(head.stop, piece.stop),
                targets[:0],
            )
        rows = rows + 1 if rows == piece.stop else min(2 * rows, piece.stop)
    contest = replace(_with_first_weights(contest, piece)[0], rows=piece.stop)
    return contest, piece.part(piece.stop, piece.stop), _joined(targets, piece.targets)[-KEPT_TARGETS:]


def _joined(earlier: NDArray[Any], later: NDArray[Any]) -> NDArray[Any]:
    return np.concatenate([earlier, later]) if len(earlier) else later.copy()


def _settled(contest: Contest, standard: Standard, head: Piece) -> Contest:
    """A cap starts from the first model's errors on the first rows, which it was not trained on."""
    standard = replace(standard, weights=contest.standard.weights)
    standard = replace(standard, risk=standard.risk.seeing(head, contest.served.model).followed())
    contest = replace(contest, rows=head.stop)
    if contest.history:  # a step by hand has put the start on record
        return contest.under(standard)
    queued, contest = contest.queued, replace(contest, standard=standard, queued=()).started()
    for model in queued:
        contest = contest.enter(model)
    return contest


def _with_first_weights(contest: Contest, piece: Piece) -> tuple[Contest, Piece]:
    """The first rows show how heavy a row can be, unless that is declared. They then count in the veto alone."""
    bound = contest.standard.weights
    if piece.start >= FIRST_ROWS or piece.weights is None or bound.declared:
        return contest, piece
    head = piece.part(piece.start, piece.boundary(min(FIRST_ROWS, piece.stop)))
    assert head.weights is not None
    value = max(float(head.weights.max()), bound.value if piece.start else 0)
    standard = replace(contest.standard, weights=replace(bound, value=value).seeing(head))
    roles = np.ones(len(piece), np.int8) if piece.roles is None else piece.roles.copy()
    roles[: len(head)] = IDLE
    return replace(contest, standard=standard), replace(piece, roles=roles)
