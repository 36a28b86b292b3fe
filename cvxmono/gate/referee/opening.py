"""The first rows of a referee or a gate, which fill in the open settings and are no evidence."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...data.identity.units import IDLE, OPENS
from .contest import Contest
from .piece import Piece
from .standard import Standard

FIRST_ROWS = 100
KEPT_TARGETS = 20_000  # while they vary too little to set a cap


class Opened(NamedTuple):
    """The contest after a piece's first rows, the `rest` of that piece, and the `targets` that are still needed."""

    contest: Contest
    rest: Piece
    targets: NDArray[Any]


def opened(contest: Contest, piece: Piece, targets: NDArray[Any], classes: NDArray[Any] | None) -> Opened:
    """Settle the standard on as few rows as will do. `targets` are those of earlier pieces, which were not enough."""
    if contest.standard.settled:
        contest, piece = _with_first_weights(contest, piece)
        return Opened(contest, piece, targets)

    piece.answers.check(contest.served.model, contest.terms.methods)
    for stop in _doublings(max(FIRST_ROWS, piece.start + 1), piece.stop):
        head = piece.part(piece.start, piece.boundary(stop))
        standard = Standard.of(contest.terms, _joined(targets, head.targets), classes)
        if standard.settled:
            contest, _ = _with_first_weights(contest, head)
            return Opened(_settled(contest, standard, head), piece.part(head.stop, piece.stop), targets[:0])

    contest, _ = _with_first_weights(contest, piece)
    nothing = piece.part(piece.stop, piece.stop)
    return Opened(replace(contest, rows=piece.stop), nothing, _joined(targets, piece.targets)[-KEPT_TARGETS:])


def _doublings(rows: int, last: int) -> Iterator[int]:
    """These row counts end with the `last`, unless they start beyond it."""
    if rows > last:
        return
    while rows < last:
        yield rows
        rows *= 2
    yield last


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
    roles = np.full(len(piece), OPENS, np.int8) if piece.roles is None else piece.roles.copy()
    roles[: len(head)] = IDLE
    return replace(contest, standard=standard), replace(piece, roles=roles)
