"""What the penalty and the limits do to a small change of the optimum, and which of them rule out inference."""

import numpy as np
from scipy.linalg import null_space
from scipy.optimize import linprog

from ..data.matrices.table import as_dense
from ..data.tables.arrays import Floats
from ..display import listed
from ..errors import InputError
from ..program.losses.links import LOG
from .expansion import Expansion
from .point import Point

_NEAR = 1e-4  # of the size of the standardised coefficients, within which a limit counts as reached
_AT_A_LIMIT = (
    "An estimate at a limit is not normally distributed, so a standard error would mislead. Remove the limit or, if "
    "it is known to hold exactly, state it as an equality."
)


def refuse_selection(point: Point) -> None:
    """Refuse a fit in which the data chose which coefficients are free."""
    penalty, coef = point.objective.penalty, point.certificate.coef
    if penalty.l1 > 0:
        raise InputError(
            "A lasso chooses the columns, and intervals that ignore that choice are too narrow. Fit with l1=0 for "
            "inference, and on other rows if these chose the columns."
        )
    near = _NEAR * tolerance(point)
    reached = (coef - penalty.lower <= near) | (penalty.upper - coef <= near)
    if len(columns := np.nonzero(reached & (penalty.lower < penalty.upper))[0]):
        raise InputError(f"The coefficient of {name_of(point, columns[0])} is at its bound. {_AT_A_LIMIT}")
    if penalty.norm(coef) >= (1 - _NEAR) * penalty.norm_bound:
        raise InputError(f"The coefficients are at norm_bound. {_AT_A_LIMIT} A ridge penalty l2 gives the same fit.")
    if linear := penalty.constraints:
        values = linear.matrix @ coef.ravel()
        rooms = np.minimum(values - linear.lower, linear.upper - values)
        reached = (rooms <= abs(linear.matrix) @ near.ravel()) & (linear.lower < linear.upper)
        if reached.any():
            raise InputError(f"Constraint {reached.argmax()} binds. {_AT_A_LIMIT}")


def refuse_vanishing_rates(point: Point) -> None:
    """Refuse a fit under a log link that can take some rates to 0 at no cost. Its coefficients are where it stopped."""
    loss, y = point.objective.loss, point.rows.y
    if loss.task != "regression" or loss.link is not LOG or y.all():
        return
    # Such a direction leaves the penalty, the equalities and the score of every positive target as they are.
    equal = stated_equalities(point)
    equal = equal / np.maximum(np.linalg.norm(equal, axis=1, keepdims=True), 1e-300)
    held = point.design.gram(np.sign(y)) + len(y) * (equal.T @ equal + np.sign(ridge(point)))
    sizes, directions = np.linalg.eigh(held)
    directions = directions[:, sizes <= 1e-13 * sizes.max()]
    if not directions.size:
        return
    moves = np.column_stack([point.design.scores(direction)[y == 0] for direction in directions.T])
    moves = np.unique(np.round(moves, 9), axis=0)
    found = linprog(moves.sum(axis=0), moves, np.zeros(len(moves)), bounds=(-1, 1))
    if found.success and found.fun < -1e-5:
        raise InputError(
            f"The coefficients of {_names_along(point, directions @ found.x)} have no finite optimum: they single out "
            "rows whose targets are all 0. Merge such a category with another, or add a ridge penalty l2."
        )


def tolerance(point: Point) -> Floats:
    """For each coefficient, the value at which it would matter as much as the typical score does."""
    units = point.coef_map.diagonal().reshape(point.certificate.coef.shape)
    return units * (float(np.std(point.scores[:: len(point.scores) // 1000 + 1])) or 1.0)


def ridge(point: Point) -> Floats:
    """The Hessian of the penalty."""
    penalty, diagonal = point.objective.penalty, np.zeros(point.size)
    diagonal[: penalty.scale.size] = penalty.l2 * (penalty.scale.ravel() * point.coef_map.diagonal()) ** 2
    return np.diag(diagonal)


def ridge_gradient(point: Point) -> Floats:
    """The gradient of the penalty."""
    penalty = point.objective.penalty
    return (penalty.l2 * penalty.scale**2 * point.certificate.coef).ravel() @ point.coef_map


def equalities(point: Point) -> Floats:
    """The rows c for which `c . change = 0`: those that the program states, and shifts that change nothing."""
    stated = stated_equalities(point)
    return np.vstack([stated, idle_shifts(point, stated) @ point.to_caller])


def stated_equalities(point: Point) -> Floats:
    """Fixed coefficients, and constraints whose ends are equal."""
    penalty = point.objective.penalty
    rows = as_dense(point.coef_map[np.flatnonzero(penalty.lower == penalty.upper)])
    if linear := penalty.constraints:
        equal = np.flatnonzero(linear.lower == linear.upper)
        rows = np.vstack([rows, as_dense(linear.matrix[equal] @ point.coef_map)])
    return rows


def idle_shifts(point: Point, equations: Floats) -> Floats:
    """A softmax ignores what all classes share. These are such shifts, in the caller's units, that nothing prices."""
    if point.scores.ndim == 1:
        return np.empty((0, point.size))
    penalty, classes = point.objective.penalty, point.scores.shape[1]
    free = np.ones(point.size // classes, bool)
    free[: len(penalty.scale)] = (penalty.l2 * penalty.scale == 0).all(axis=1)
    shifts = np.kron(np.eye(len(free))[free], np.ones(classes))
    if len(equations):
        shifts = null_space(equations / point.to_caller.diagonal() @ shifts.T, rcond=1e-9).T @ shifts
    return shifts / np.sqrt(classes)


def inverse_root(expansion: Expansion, point: Point) -> Floats:
    """R, for which `R R'` is the inverse of the Hessian among the changes that the program allows."""
    hessian, equations = expansion.hessian, np.vstack([equalities(point), *expansion.equations])
    lengths = np.linalg.norm(equations, axis=1, keepdims=True)
    basis = null_space(equations / np.maximum(lengths, 1e-300), rcond=1e-10) if len(equations) else None
    reduced = hessian if basis is None else basis.T @ hessian @ basis
    sizes = np.sqrt(np.maximum(reduced.diagonal(), 1e-14 * reduced.diagonal().max(initial=1e-280)))
    values, vectors = np.linalg.eigh(reduced / sizes / sizes[:, None])
    vectors /= sizes[:, None]
    vectors = vectors if basis is None else basis @ vectors
    if len(values) and not values[0] > 1e-12 * values[-1]:
        raise InputError(
            f"The data do not settle the coefficients of {_names_along(point, vectors[:, 0])}: "
            "some combination of them leaves the fit unchanged. Drop one of those columns, or add a ridge penalty l2. "
            "TableEncoder(reference=True) drops one level of each category."
        )
    return vectors / np.sqrt(values)


def _names_along(point: Point, direction: Floats) -> str:
    """The columns that a change of the parameters moves most."""
    sizes = np.abs(direction).reshape(point.design.shape[1], -1).max(axis=1)
    names = [name_of(point, int(column)) for column in np.flatnonzero(sizes > 0.05 * sizes.max())]
    return listed(names, 6)


def name_of(point: Point, column: int) -> str:
    names = point.certificate.feature_names
    if column == len(point.certificate.coef):
        return "the intercept"
    return repr(names[column]) if names else f"column {column}"
