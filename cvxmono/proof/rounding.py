"""How much of what the judge computes may be rounding.

Each allowance has a quick form, from the columns' norms. Where that is large enough to matter, it is worked out again
from the single cells, so that a huge cell widens the allowance of its own row and of no other.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from ..data.matrices.cells import MOST_COLUMNS
from ..data.matrices.matrix import Design
from ..data.matrices.table import BLOCK, Table, centred, in_cache
from ..data.tables.arrays import Floats, Indices, Mask, Matrix, in_slices
from ..program.balls import Ball, WorstCase
from ..program.losses import Loss
from ..program.objective import Objective, Rows
from .answer import Answer

EPSILON = float(np.finfo(float).eps)
HARMLESS = 1e-9  # of the objective: an allowance this small needs no second look
UNEVEN = 1e5  # a column's mean size over that of its small cells, from which rounding could hide what those say


class Force(NamedTuple):
    """`-(X - origin)' a`, whose true value is within `error` of `value`."""

    value: Floats
    error: Floats
    origin: Floats


def of_a_sum(count: int) -> float:
    """The rounding of a sum of this many terms, relative to the sum of their sizes."""
    return EPSILON * (16 + math.sqrt(count))


def quick_force(rows: Rows, answer: Answer, fit_intercept: bool) -> Force:
    """From one product with X. An intercept absorbs any offset, so a column's distance from zero adds no error."""
    duals, terms = answer.duals, answer.terms
    centre, spreads = rows.centring(fit_intercept)
    sizes = np.multiply.outer(math.sqrt(len(duals)) * spreads, np.sqrt((terms * terms).sum(axis=0)))
    return Force(-rows.table.centred_product(centre, spreads, duals), of_a_sum(len(duals)) * sizes, centre)


def careful_force(rows: Rows, answer: Answer, fit_intercept: bool) -> Force:
    """With an error to which each row adds in proportion to its own dual and its own cell."""
    origin = rows.small_cells(fit_intercept)[0]

    def sums(X: Matrix, part: Floats, sizes: Floats) -> Floats:
        X = centred(X, origin)
        return np.stack([-(X.T @ part), abs(X).T @ np.abs(sizes)])

    value, total = rows.table.total(in_cache(sums), answer.duals, answer.terms)
    return Force(value, of_a_sum(len(rows.y)) * total, origin)


def careful_in(
    columns: Indices, quick: Force, rows: Rows, answer: Answer, fit_intercept: bool
) -> tuple[Force, Floats] | None:
    """The quick force, made careful in some columns, and its excusable miss. None if others could cancel those."""
    narrow = rows.in_columns(columns)
    careful = careful_force(narrow, answer, fit_intercept)
    allowance, uneven = _allowance(narrow, answer, careful, fit_intercept)
    if uneven.any():
        return None
    force, allowed = Force(*map(np.copy, quick)), np.zeros(quick.value.shape)
    for whole, part in *zip(force, careful, strict=True), (allowed, allowance):
        whole[columns] = part
    return force, allowed


def excusable(objective: Objective, rows: Rows, answer: Answer, force: Force, upper: float) -> Floats:
    """The miss of each dual equality that is put down to rounding.

    Moving each cell by the rounding of its own size, and of its column's small cells, would cancel it. Ordinary
    coefficients can still gain from that in one way, which is not excused: where huge cells cancel one another, what
    is left of their column is the small cells that the error has swamped.
    """
    allowed, uneven = _allowance(rows, answer, force, objective.fit_intercept)
    if uneven.any():
        sizes = np.abs(answer.terms)
        ridge = objective.penalty.ridge * min(upper, 10 * rows.typical_loss(objective.loss))
        for index in np.ndindex(sizes.shape[1:]):
            at: Any = (slice(None), *index)
            allowed[at] *= ~_cancelling(rows, force.origin, sizes[at] * sizes[at].sum(), ridge[at], uneven[at])
    return allowed


def _allowance(rows: Rows, answer: Answer, force: Force, fit_intercept: bool) -> tuple[Floats, Mask]:
    """That miss if no cells cancel, and the columns whose cells are uneven enough to."""
    terms = answer.terms
    count = len(rows.y)
    small = rows.small_cells(fit_intercept)[1]
    least = np.multiply.outer(of_a_sum(count) * small, np.abs(terms).sum(axis=0))
    last_digit = np.multiply.outer(2 * EPSILON * np.abs(force.origin), np.sqrt((terms * terms).sum(axis=0)))
    uneven = force.error > UNEVEN * least
    if np.any(rows.centring(fit_intercept)[1] * math.sqrt(count) > 100 * UNEVEN * small + ~(small > 0)):
        uneven |= least > UNEVEN * force.error  # a column of zeros and fill values has no small cells to show it
    return 2 * force.error + last_digit + least, uneven


def _cancelling(rows: Rows, origin: Floats, weights: Floats, ridge: Floats, uneven: Mask) -> Mask:
    """The uneven columns that other columns nearly repeat on the weighted rows, at little cost in penalty."""
    columns = np.lexsort((-rows.norms, ~uneven))[:MOST_COLUMNS]
    gram = np.diag(ridge[columns] + 1e-300)
    gram += rows.table.total(
        in_cache(lambda X, part: Design(Table(centred(X, origin)[:, columns])).gram(part)), weights
    )
    lengths = np.sqrt(gram.diagonal())
    inflation = np.linalg.inv(gram / lengths / lengths[:, None] + 1e-11 * np.eye(len(gram))).diagonal()
    cancelling = uneven.copy()
    cancelling[columns] &= ~(np.abs(inflation) < UNEVEN)
    return cancelling


def quick_noise(loss: Loss, rows: Rows, point: Answer, scores: Floats, worst: WorstCase, losses: Floats) -> float:
    """How far the last digits of the scores can move the worst case, if every row is of the usual size."""
    size = (rows.norms @ np.abs(point.coef) / math.sqrt(len(losses)) + np.abs(point.intercept)).max()
    if rows.offset is not None:
        size += math.sqrt(np.vdot(rows.offset, rows.offset) / len(losses))

    def changes(part: Floats, y: Floats, before: Floats, weights: Floats) -> Floats:
        blurred = part.copy()
        blurred.T[slice(None) if part.ndim == 1 else 0] += 4 * EPSILON * size
        return np.abs(weights * (loss.value(blurred, y) - before))

    noise = float(in_slices(changes, scores, rows.y, losses, worst.weights).sum())
    return noise + 2 * EPSILON * size * math.sqrt(len(losses) * np.vdot(point.duals, point.duals))


def careful_noise(
    loss: Loss, rows: Rows, point: Answer, scores: Floats, worst: WorstCase, ball: Ball
) -> tuple[float, float]:
    """The same with each score moved, for the worse, by the rounding of its own terms.

    Also returns what is left of it once the rows' errors have averaged out, which those of a few huge rows do not.
    """
    sizes = np.abs(point.coef)
    terms = rows.table.stack(lambda X: np.concatenate([abs(block) @ sizes for block in _slices(X)]))
    blur = 4 * EPSILON * (terms + np.abs(point.intercept) + (0 if rows.offset is None else np.abs(rows.offset)))
    noise = float(np.vdot(np.abs(point.duals), blur)) / 2
    if scores.ndim == 2:
        blur *= 1 - 2 * (rows.y[:, None] == np.arange(scores.shape[1]))
    highest = np.maximum(*(loss.value(scores + sign * blur, rows.y) for sign in (1, -1)))
    moved = ball.reply_at(highest, rows.shares, scores, rows.y, point.coef)
    changes = np.maximum(moved.weights, worst.weights) * (highest - loss.value(scores, rows.y))
    return noise + abs(moved.value - worst.value), float(np.linalg.norm(changes)) / 4


def _slices(X: Matrix) -> list[Matrix]:
    """Views of a dense block, each small enough to copy."""
    return np.array_split(X, X.size // BLOCK + 1) if isinstance(X, np.ndarray) else [X]
