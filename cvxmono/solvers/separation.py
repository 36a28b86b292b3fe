"""Tell when a loss that only tends to zero has no minimiser."""

import numpy as np
from scipy import sparse
from scipy.optimize import linprog

from ..arrays import Floats, Mask
from ..errors import NoMinimiserError
from .scaling import Candidate, Scaled

LARGEST = 2000  # coefficients for which a direction that separates only some rows is sought


def refuse_if_separable(program: Scaled, candidate: Candidate) -> None:
    """Raise if some direction raises the margin of a row that counts, and lowers none."""
    if not program.loss.vanishes:
        return
    if program.shape[0] > program.width and np.ptp(program.y) == 0:
        raise NoMinimiserError(f"The {program.loss.name} loss has no minimiser when y has only one class.")
    if program.penalty.coercive:
        return
    theta, weights, slopes = candidate.theta, candidate.weights, candidate.slopes
    # A row's pull against each rival class. Only margins that no longer pull can be running away.
    pulls = np.abs(slopes) if slopes.ndim == 1 else slopes[_rivals(program)]
    if pulls.min() > 1e-3:
        return
    margins = _margins(program)
    lower, upper = (np.full(theta.size, value) for value in (-1.0, 1.0))
    lower[np.flatnonzero(np.isfinite(program.penalty.lower))] = 0
    upper[np.flatnonzero(np.isfinite(program.penalty.upper))] = 0
    counts = np.repeat(weights > 1e-3 * program.shares, len(pulls) // len(weights)) & (pulls <= 1e-3)

    separable = (margins @ np.clip(theta.ravel(), lower * 1e300, upper * 1e300)).min() > 0
    if not separable and theta.size <= LARGEST and counts.any():
        separable = _runs_away(margins, pulls > 1e-3, counts, lower, upper)
    if separable:
        raise NoMinimiserError(
            f"The {program.loss.name} loss has no minimiser, because some or all of the rows are linearly separable "
            "and larger coefficients always do better. Set l2 above 0."
        )


def _rivals(program: Scaled) -> Mask:
    return program.y[:, None] != np.arange(program.shape[1])


def _margins(program: Scaled) -> sparse.csr_array:
    """The matrix that takes a flattened theta to each row's lead over each rival class."""
    rows = sparse.csr_array(program.design.explicit)
    if len(program.shape) == 1:
        return sparse.diags_array(program.y) @ rows
    classes = program.shape[1]
    scores = sparse.kron(rows, sparse.eye_array(classes), format="csr")
    row, rival = np.nonzero(_rivals(program))
    return scores[row * classes + program.y[row].astype(int)] - scores[row * classes + rival]


def _runs_away(margins: sparse.csr_array, held: Mask, counts: Mask, lower: Floats, upper: Floats) -> bool:
    """Search, by a linear program, the few directions that leave every held margin as it is."""
    sizes, directions = np.linalg.eigh((margins[held].T @ margins[held]).toarray())
    directions = directions[:, sizes <= 1e-13 * sizes.max()]
    moves = margins[~held] @ directions
    moves[np.abs(moves) < 1e-8] = 0
    if not moves.any():
        return False
    limits = np.vstack([-moves, directions, -directions])
    ends = np.concatenate([np.zeros(len(moves)), upper, -lower])
    found = linprog(-moves[counts[~held]].sum(axis=0), limits, ends, bounds=(None, None))
    return bool(found.success and found.fun < -1e-5)
