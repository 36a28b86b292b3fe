"""Tell when a loss that only tends to zero has no minimiser."""

import numpy as np
from scipy.optimize import linprog

from ..data.tables.arrays import Floats, Mask
from ..errors import NoMinimiserError
from .linear.curvature import Coupled, Separate
from .scaling import Candidate, Scaled

LARGEST = 2000  # coefficients for which a direction that separates only some rows is sought


def refuse_if_separable(program: Scaled, candidate: Candidate) -> None:
    """Raise if some direction raises the margin of a row that counts, and lowers none."""
    if not program.loss.vanishes:
        return
    if program.has_intercept and np.ptp(program.y) == 0:
        raise NoMinimiserError(f"The {program.loss.name} loss has no minimiser when y has only one class.")
    if program.penalty.coercive or (program.ball.moves_rows and program.ball.radius):
        return
    # A row has a margin, and a pull, against each rival class. Only margins that no longer pull can be running away.
    theta, weights, slopes = candidate.theta, candidate.weights, candidate.slopes
    held = (np.abs(slopes) if slopes.ndim == 1 else slopes[_rivals(program)]) > 1e-3
    if held.all():
        return
    lower, upper = np.full(theta.size, -1.0), np.full(theta.size, 1.0)
    lower[np.flatnonzero(np.isfinite(program.penalty.lower) | program.penalty.held)] = 0
    upper[np.flatnonzero(np.isfinite(program.penalty.upper) | program.penalty.held)] = 0
    counts = np.repeat(weights > 1e-3 * program.shares, len(held) // len(weights)) & ~held

    direction = np.clip(theta.ravel(), lower * 1e300, upper * 1e300)
    separable = _margins(program, direction).min() > 0 and np.all(_blocked(program, direction[:, None]) <= 0)
    if separable or (theta.size <= LARGEST and counts.any() and _runs_away(program, held, counts, lower, upper)):
        raise NoMinimiserError(
            f"The {program.loss.name} loss has no minimiser, because some or all of the rows are linearly separable "
            "and larger coefficients always do better. Set l2 above 0, for every column."
        )


def _blocked(program: Scaled, directions: Floats) -> Floats:
    """How fast each direction, a column, heads for each finite end of a linear constraint."""
    if (linear := program.penalty.constraints) is None:
        return directions[:0]
    rates = linear.rows @ directions[: linear.rows.shape[1]]
    return np.vstack([rates[linear.upper < np.inf], -rates[linear.lower > -np.inf]])


def _rivals(program: Scaled) -> Mask:
    return program.y[:, None] != np.arange(program.shape[1])


def _margins(program: Scaled, flat: Floats) -> Floats:
    """Each row's lead over each rival class."""
    scores = program.design.scores(flat.reshape(program.shape))
    if scores.ndim == 1:
        return program.y * scores
    rivals = _rivals(program)
    return (scores[~rivals][:, None] - scores)[rivals]


def _runs_away(program: Scaled, held: Mask, counts: Mask, lower: Floats, upper: Floats) -> bool:
    """Search, by a linear program, the few directions that leave every held margin as it is."""
    # Those are the null space of the Hessian that the loss would have if only the held classes had any chance.
    rows: Separate | Coupled = Separate(held.astype(float))
    if len(program.shape) == 2:
        chances, ones = np.ones((len(program.y), program.shape[1])), np.ones(len(program.y))
        chances[_rivals(program)] = held
        rows = Coupled(ones, chances / chances.sum(axis=1, keepdims=True), 0 * ones, chances)
    sizes, directions = np.linalg.eigh(rows.gram(program.design))
    directions = directions[:, sizes <= 1e-13 * sizes.max()]
    moves = np.array([_margins(program, direction)[~held] for direction in directions.T]).T
    moves[np.abs(moves) < 1e-8] = 0
    if not moves.any():
        return False
    limits = np.vstack([-moves, _blocked(program, directions), directions, -directions])
    ends = np.concatenate([np.zeros(len(limits) - 2 * len(upper)), upper, -lower])
    found = linprog(-moves[counts[~held]].sum(axis=0), limits, ends, bounds=(None, None))
    return bool(found.success and found.fun < -1e-5)
