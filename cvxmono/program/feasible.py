"""The nearest point that meets the linear constraints."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse
from scipy.optimize import nnls
from scipy.sparse.linalg import splu

from ..data.matrices.table import as_dense
from ..data.tables.arrays import Floats, Mask, Matrix
from .terms import length

LARGEST = 4_000_000  # entries in the dense matrix of one projection
LARGE = 500_000  # entries, from which it is worth keeping them sparse
MANY = 100  # limits that are near, from which they are first tried as equalities
CLOSE = 1e-4  # of the largest coefficient: a miss that is only a solver's tolerance
ROUNDS = 40  # of adding those that the last step broke


def project(penalty: Any, coef: Floats) -> Floats:
    """Move a point that misses the limits by little onto them. Zeros stay zeros if they can."""
    for movable in [coef.ravel() != 0] * bool(penalty.shrinkage) + [np.ones(coef.size, bool)]:
        point = coef
        for _ in range(5):
            if penalty.value(point) < np.inf:
                return point
            if (step := _least_step(penalty, point, movable)) is None:
                break
            # What cancels to its last digits is meant to be zero, as under w1 = w2 = 0.
            moved = point + step.reshape(coef.shape)
            point = penalty.clip(moved * (np.abs(moved) > 1e-11 * np.abs(step).max()))
    return point


def _least_step(penalty: Any, coef: Floats, movable: Any) -> Floats | None:
    """The shortest x with `G x >= h` for the limits that are near."""
    linear, flat = penalty.constraints, coef.ravel()
    rooms, rounding = linear.rooms(coef)
    lengths = np.sqrt((linear.sizes**2) @ movable) + 1e-300
    # Each end is eased by a part of its rounding, so that constraints that repeat one another stay consistent.
    needs = -(rooms + rounding / 4) / lengths
    outside = (norm := length(penalty.scale * coef)) - penalty.norm_bound
    normal = -(penalty.scale**2 * coef).ravel() * movable / (norm or 1)
    need = outside / (length(normal) + 1e-300)
    if not 0 < (unit := max(needs.max(), need)) < 1e100:
        return None

    sides, rows = np.nonzero(needs > -1e3 * unit)
    columns = np.flatnonzero(
        movable & ((np.bincount(rows, minlength=len(lengths)) @ linear.sizes > 0) | (need > -unit))
    )
    gaps = np.stack([penalty.lower.ravel() - flat, flat - penalty.upper.ravel()])[:, columns]
    ends, held = np.nonzero(gaps > -1e3 * unit)
    if not (count := len(rows) + len(held)) * len(columns):
        return None
    faces = [linear.rows[rows][:, columns] * ((1 - 2 * sides) / lengths[rows])[:, None]]
    wanted = [needs[sides, rows], gaps[ends, held]]
    is_large = count > MANY or count * len(columns) > LARGE
    if is_large:
        faces.append(sparse.csr_array((1.0 - 2 * ends, (np.arange(len(held)), held)), (len(held), len(columns))))
    else:
        faces.append((1 - 2 * ends)[:, None] * (held[:, None] == np.arange(len(columns))))
    if need > -unit:
        faces.append(normal[None, columns] / length(normal))
        wanted.append([need])
    least, found = np.concatenate(wanted) / unit, None
    if is_large and (len(held) or sparse.issparse(linear.rows) or 4 * linear.matrix.nnz < linear.rows.size):
        stacked = sparse.vstack([sparse.csr_array(face) for face in faces], "csr")
        # Beside a solver's answer, limits with as little room as others miss by are tight too.
        if unit < CLOSE * np.abs(flat).max():
            found = _by_equalities(stacked, least, least > -3)
        found = _by_equalities(stacked, least, least > 0) if found is None else found
    if found is None and count * len(columns) <= LARGEST:
        found = _least_distance(np.vstack([as_dense(face) for face in faces]), least)
    if found is None:
        return None
    step = np.zeros(coef.size)
    step[columns] = unit * found
    return step


def _least_distance(faces: Floats, least: Floats) -> Floats | None:
    """By Lawson and Hanson's least distance program."""
    matrix, last = np.vstack([faces.T, least]), np.eye(1, faces.shape[1] + 1)[0, ::-1]
    try:
        residual = matrix @ nnls(matrix, last, maxiter=30 * matrix.shape[1])[0] - last
    except (RuntimeError, ValueError):
        return None
    return residual[:-1] / -residual[-1] if residual[-1] < -1e-14 else None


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
