"""The nearest point that meets the linear constraints."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.optimize import nnls
from scipy.sparse.linalg import splu

from ..data.matrices.table import as_dense
from ..data.tables.arrays import Floats, Indices, Mask, Matrix
from .terms import length

LARGEST = 4_000_000  # entries in the dense matrix of one projection
LARGE = 500_000  # entries, from which it is worth keeping them sparse
MANY = 100  # limits that are near, from which they are first tried as equalities
CLOSE = 1e-4  # of the largest coefficient: a miss that is only a solver's tolerance
STEPS = 5  # of which each may meet a limit that was not near, or miss the curved norm bound
NEAR = 1e3  # times the largest miss: a limit with more room cannot be met by a step
TIGHT = 3  # times that miss: one with less room is likely to bind
INWARDS = np.array([1.0, -1.0])  # from a lower end, and from an upper one
ROUNDS = 40  # of adding those that the last step broke


def project(penalty: Any, coef: Floats) -> Floats:
    """Move a point that misses the limits by little onto them. Zeros stay zeros if they can."""
    every = np.ones(coef.size, bool)
    for movable in (coef.ravel() != 0, every) if penalty.shrinkage else (every,):
        point = coef
        for _ in range(STEPS):
            if penalty.value(point) < np.inf:
                return point
            if (step := _least_step(penalty, point, movable)) is None:
                break
            # What cancels to its last digits is meant to be zero, as under w1 = w2 = 0.
            moved = point + step.reshape(coef.shape)
            point = penalty.clip(np.where(np.abs(moved) > 1e-11 * np.abs(step).max(), moved, 0.0))
    return point


class Near(NamedTuple):
    """The limits that a step could meet, as `face . x >= least` for a step of `unit * x` in some `columns`.

    Attributes:
        faces: Blocks of rows, each of length 1.
        is_sparse: Whether they are many and mostly zero.
    """

    columns: Indices
    unit: float
    faces: list[Matrix]
    least: Floats
    is_sparse: bool


def _least_step(penalty: Any, coef: Floats, movable: Mask) -> Floats | None:
    """The shortest step in the `movable` coefficients that meets the limits that are near."""
    if (near := _near(penalty, coef, movable)) is None:
        return None
    found = None
    if near.is_sparse:
        faces = sparse.vstack([sparse.csr_array(face) for face in near.faces], "csr")
        # Beside a solver's answer, limits with as little room as others miss by are tight too.
        if near.unit < CLOSE * np.abs(coef).max():
            found = _by_equalities(faces, near.least, near.least > -TIGHT)
        if found is None:
            found = _by_equalities(faces, near.least, near.least > 0)
    if found is None and len(near.least) * len(near.columns) <= LARGEST:
        found = _least_distance(np.vstack([as_dense(face) for face in near.faces]), near.least)
    if found is None:
        return None
    step = np.zeros(coef.size)
    step[near.columns] = near.unit * found
    return step


def _near(penalty: Any, coef: Floats, movable: Mask) -> Near | None:
    """None if no limit is missed, or none of those can be moved."""
    linear, flat = penalty.constraints, coef.ravel()
    rooms, rounding = linear.rooms(coef)
    lengths = np.sqrt((linear.sizes**2) @ movable) + 1e-300
    # Each end is eased by a part of its rounding, so that constraints that repeat one another stay consistent.
    needs = -(rooms + rounding / 4) / lengths
    norm = length(penalty.scale * coef)
    normal = -(penalty.scale**2 * coef).ravel() * movable / (norm or 1)
    norm_need = (norm - penalty.norm_bound) / (length(normal) + 1e-300)
    unit = max(needs.max(), norm_need)
    if not 0 < unit < 1e100:
        return None

    sides, rows = np.nonzero(needs > -NEAR * unit)
    is_norm_near = norm_need > -unit
    touched = np.bincount(rows, minlength=len(lengths)) @ linear.sizes > 0
    columns = np.flatnonzero(movable & (touched | is_norm_near))
    gaps = np.stack([penalty.lower.ravel() - flat, flat - penalty.upper.ravel()])[:, columns]
    ends, held = np.nonzero(gaps > -NEAR * unit)
    count = len(rows) + len(held)
    if not (count and len(columns)):
        return None

    is_large = count > MANY or count * len(columns) > LARGE
    faces = [
        linear.rows[rows][:, columns] * (INWARDS[sides] / lengths[rows])[:, None],
        _faces_of_bounds(INWARDS[ends], held, len(columns), is_large),
    ]
    wanted = [needs[sides, rows], gaps[ends, held]]
    if is_norm_near:
        faces.append(normal[None, columns] / length(normal))
        wanted.append([norm_need])
    has_zeros = len(held) > 0 or sparse.issparse(linear.rows) or 4 * linear.matrix.nnz < linear.rows.size
    return Near(columns, unit, faces, np.concatenate(wanted) / unit, is_sparse=is_large and has_zeros)


def _faces_of_bounds(signs: Floats, columns: Indices, width: int, is_large: bool) -> Matrix:
    places = np.arange(len(columns)), columns
    if is_large:
        return sparse.csr_array((signs, places), (len(columns), width))
    faces = np.zeros((len(columns), width))
    faces[places] = signs
    return faces


def _least_distance(faces: Floats, least: Floats) -> Floats | None:
    """By Lawson and Hanson's least distance program."""
    # The triangle has the faces' lengths and angles. On their long rows, SciPy would start threads that fight NumPy's.
    matrix = np.vstack([np.linalg.qr(faces.T, mode="r"), least])
    last = np.eye(1, len(matrix))[0, ::-1]
    try:
        weights = nnls(matrix, last, maxiter=30 * len(faces))[0]
    except (RuntimeError, ValueError):
        return None
    shortfall = 1 - weights @ least
    return weights @ faces / shortfall if shortfall > 1e-14 else None


def _by_equalities(faces: Matrix, least: Floats, active: Mask) -> Floats | None:
    """A short x, if not the shortest: the `active` limits are equalities, and each that is broken joins them."""
    for _ in range(ROUNDS):
        rows, step = faces[active], np.zeros(faces.shape[1])
        inverse = shifted_inverse(rows @ rows.T, 1e-12)
        for _ in range(2):
            step += inverse(least[active] - rows @ step) @ rows
        broken = faces @ step < least - 1e-7
        if not (broken & ~active).any():
            return None if broken.any() else step
        active = active | broken
    return None


def shifted_inverse(matrix: Matrix, shift: float) -> Callable[[Floats], Floats]:
    """The inverse of `matrix + shift I`, for a positive semidefinite matrix, dense or sparse."""
    if not sparse.issparse(matrix):
        return np.linalg.inv(matrix + shift * np.eye(len(matrix))).dot
    shifted = sparse.csc_array(matrix + shift * sparse.eye_array(matrix.shape[0]))
    try:
        return splu(shifted, "COLAMD", diag_pivot_thresh=0, options={"SymmetricMode": True}).solve
    except RuntimeError as error:
        raise np.linalg.LinAlgError(str(error)) from error
