"""What rounding in the linear constraints may hide, measured by the program and not by the answer.

A constraint is met to the last digits of its terms, and its multiplier pulls to the last digits of its own size. An
answer chooses both sizes. So each allowance is also put in the units of the objective, where it must be negligible.
"""

import numpy as np

from ..data.matrices.cells import typical_size
from ..data.matrices.table import as_dense
from ..data.tables.arrays import Floats, Matrix
from ..errors import CertificateError
from ..program.constraints import Linear
from ..program.losses.links import IDENTITY
from ..program.objective import Objective, Rows
from .rounding import EPSILON, HARMLESS

REPEATED = 1e-9  # of its terms: an entry that cancels to this shows constraints that repeat one another
NEAR = 1e3  # times its rounding: a constraint with less room could be broken by mending another
LINKS = 20  # constraints in a chain along which a coefficient's usual size is passed on


def check_misses(objective: Objective, rows: Rows, coef: Floats, size: float) -> None:
    """Refuse a point unless its misses of the constraints can be mended at no cost to an objective of this size."""
    penalty, flat = objective.penalty, coef.ravel()
    if (linear := penalty.constraints) is None or not linear.matrix.nnz:
        return
    room = linear.rooms(coef)[0].min(axis=0)
    doubts = np.maximum(-room, 0) + EPSILON * (linear.sizes @ np.abs(flat))
    near = np.flatnonzero(room <= NEAR * doubts)
    effects = effects_of(objective, rows, size)
    matrix = linear.matrix[near]
    if not matrix.nnz or _largest_move(matrix, doubts[near]) * effects.max() <= HARMLESS:
        return

    columns = np.flatnonzero(np.bincount(matrix.indices))
    # A coefficient at a bound has no room either, so it counts as one more constraint.
    gaps = np.minimum(flat - penalty.lower.ravel(), penalty.upper.ravel() - flat)[columns]
    stuck = np.flatnonzero(gaps <= NEAR * EPSILON * np.abs(flat[columns]))
    faces = np.vstack([stuck[:, None] == np.arange(len(columns)), as_dense(matrix[:, columns])])
    doubts = np.concatenate([np.zeros(len(stuck)), doubts[near]])
    if not _cost_of_mending(faces / np.maximum(effects[columns], 1e-100), doubts) <= HARMLESS:
        raise CertificateError(
            "The constraints are small differences of huge terms, so rounding hides whether the coefficients meet "
            "them. Put the columns that share a constraint on like scales."
        )


def excusable_pull(objective: Objective, rows: Rows, bound: float) -> Floats:
    """For each coefficient, a pull that gains nothing beside this bound while the coefficient is of its usual size."""
    linear, size = objective.penalty.constraints, max(rows.typical_loss(objective.loss), bound)
    assert linear is not None
    with np.errstate(divide="ignore"):
        usual = _passed_on(linear, 1 / effects_of(objective, rows, size))
        return (HARMLESS * size / usual).reshape(objective.penalty.scale.shape)


def effects_of(objective: Objective, rows: Rows, size: float) -> Floats:
    """About how much a unit of each flattened coefficient changes an objective of this size, relatively."""
    loss, penalty = objective.loss, objective.penalty
    score_unit = 1.0
    if loss.task == "regression" and loss.link is IDENTITY:
        centre = rows.baseline(loss) if objective.fit_intercept else 0.0
        score_unit = typical_size(rows.y - centre) or abs(centre) or 1.0
    on_scores = rows.centring(objective.fit_intercept)[1] / score_unit
    size = max(size, rows.typical_loss(loss))
    on_penalty = (penalty.l2 / size) ** 0.5 + penalty.l1 / size + 1 / penalty.norm_bound
    return (on_scores + on_penalty * penalty.scale.T).T.ravel()


def _largest_move(matrix: Matrix, doubts: Floats) -> float:
    """How far a coefficient must move if the worst miss falls on the least entry of any row. A quick overestimate."""
    sizes = abs(matrix)
    largest = sizes.max(axis=1).toarray().ravel() + 1e-300
    least = (sizes.data / np.repeat(largest, np.diff(sizes.indptr))).min()
    return float((doubts / largest).max() / least)


def _cost_of_mending(faces: Floats, doubts: Floats) -> float:
    """The largest change of a variable that it takes to move each row by its doubt, by Gaussian elimination.

    Each row is mended through the variable with the largest entry, which passes its doubt on to the other rows.
    """
    terms, cost = np.abs(faces), 0.0
    for at, row in enumerate(faces):
        pivot = np.abs(row).argmax()
        if row[pivot] == 0:
            continue
        move = doubts[at] / abs(row[pivot])
        later = at + 1 + np.flatnonzero(faces[at + 1 :, pivot])
        support, entries = np.flatnonzero(row), faces[later, pivot]
        block, change = np.ix_(later, support), np.outer(entries / row[pivot], row[support])
        terms[block] = np.maximum(terms[block], np.abs(change))
        reduced = faces[block] - change
        faces[block] = np.where(np.abs(reduced) > REPEATED * terms[block], reduced, 0)
        # A row that vanishes repeats earlier ones, and has only this variable left to be mended through.
        repeats = ~faces[later].any(axis=1)
        cost = max(cost, move, (doubts[later] / np.abs(entries))[repeats].max(initial=0))
        doubts[later] = np.maximum(doubts[later], np.abs(entries) * move)
    return cost


def _passed_on(linear: Linear, usual: Floats) -> Floats:
    """Give each coefficient that has no size of its own the largest that its constraints ask of it, or else 0."""
    cells = linear.matrix.tocoo()
    ends = np.abs(np.nan_to_num(np.stack([linear.lower, linear.upper]), posinf=0, neginf=0)).max(axis=0)
    unknown = np.isinf(usual)
    usual = np.where(unknown, 0, usual)
    for _ in range(LINKS):
        asked = np.zeros(len(usual))
        np.maximum.at(asked, cells.col, (linear.sizes @ usual + ends)[cells.row] / np.abs(cells.data))
        reached = unknown & (asked > 0)
        if not reached.any():
            break
        usual[reached] = asked[reached]
        unknown &= ~reached
    return usual
