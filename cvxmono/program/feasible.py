"""The nearest point that meets the linear constraints."""

from typing import Any

import numpy as np
from scipy.optimize import nnls

from ..data.matrices.table import as_dense
from ..data.tables.arrays import Floats
from .terms import length

LARGEST = 4_000_000  # entries in the dense matrix of one projection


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
    """The shortest x with `G x >= h` for the limits that are near, by Lawson and Hanson's least distance program."""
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
    if not 0 < (len(rows) + len(held)) * len(columns) <= LARGEST:
        return None
    faces = [as_dense(linear.rows[rows][:, columns]) * ((1 - 2 * sides) / lengths[rows])[:, None]]
    faces.append((1 - 2 * ends)[:, None] * (held[:, None] == np.arange(len(columns))))
    wanted = [needs[sides, rows], gaps[ends, held]]
    if need > -unit:
        faces.append(normal[None, columns] / length(normal))
        wanted.append([need])
    matrix, last = np.vstack([np.vstack(faces).T, np.concatenate(wanted) / unit]), np.eye(1, len(columns) + 1)[0, ::-1]
    try:
        residual = matrix @ nnls(matrix, last, maxiter=30 * matrix.shape[1])[0] - last
    except (RuntimeError, ValueError):
        return None
    step = np.zeros(coef.size)
    step[columns] = residual[:-1] * (unit / max(-residual[-1], 1e-300))
    return step if residual[-1] < -1e-14 else None
