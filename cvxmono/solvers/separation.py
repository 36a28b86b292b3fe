"""Tell when a loss that only tends to zero has no minimiser. `proof.recession` checks each direction found here."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy.optimize import linprog

from ..data.tables.arrays import Floats, Mask
from ..display import listed
from ..errors import NoMinimiserError
from ..program.objective import Rows
from ..proof.recession import Recession, rivals, sides
from .linear.curvature import Coupled, Separate
from .scaling import Candidate, Scaled, Scaling

LARGEST = 2000  # unpenalised coefficients for which a direction that separates only some rows is sought
SLIGHT = 1e-3  # a slope, or a weight over its share, below which a row no longer counts
NOISE = 1e-7  # of a direction's largest entry or margin: what is smaller is meant to be zero


def refuse_if_separable(scaling: Scaling, candidate: Candidate, rows: Rows, names: tuple[str, ...] | None) -> None:
    """Raise if some direction raises the margin of a row that counts, and lowers none, on the caller's `rows`."""
    program = scaling.program
    if not program.loss.vanishes:
        return
    if program.has_intercept and program.loss.task == "binary" and np.ptp(program.y) == 0:
        proof = Recession(scaling.objective, rows.present, np.zeros(program.width), float(program.y[0]))
        if proof.gains(rows).any():
            raise NoMinimiserError(f"The {program.loss.name} loss has no minimiser when y has only one class.", proof)
    if program.penalty.coercive or (program.ball.moves_rows and program.ball.radius):
        return

    held = _held_margins(program, candidate.slopes)
    if held.all():
        return
    weighed = np.repeat(candidate.weights > SLIGHT * program.shares, len(held) // len(program.y))
    # A column that the penalty holds cannot run away.
    free = np.flatnonzero(~program.penalty.held.reshape(program.width, -1)[:, 0])
    entries, narrow = np.append(free, np.arange(program.width, program.shape[0])), program
    if len(free) < program.width:
        narrow = replace(program, design=program.design.columns(entries), penalty=program.penalty.columns(free))
    for found in _directions(narrow, candidate.theta[entries], held, weighed & ~held):
        direction = np.zeros(program.shape)
        direction[entries] = found.reshape(narrow.shape)
        proof = _in_callers_units(scaling, rows, direction)
        if np.any(proof.gains(rows) & weighed):
            raise NoMinimiserError(_explained(program, direction, names), proof)


def _held_margins(program: Scaled, slopes: Floats) -> Mask:
    """A row has a margin, and a pull, against each rival class. Only margins that no longer pull can run away."""
    if slopes.ndim == 1:
        return (np.abs(slopes) > SLIGHT) | (sides(program.loss, program.y) == 0)
    return slopes[rivals(program.y, slopes.shape[1])] > SLIGHT


def _explained(program: Scaled, direction: Floats, names: tuple[str, ...] | None) -> str:
    """The error's message, with the columns that move along the direction, the furthest first."""
    sizes = np.abs(direction[: program.width]).reshape(program.width, -1).max(axis=1)
    moving = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes > SLIGHT * sizes.max())]
    columns = [repr(names[column]) if names else f"column {column}" for column in moving]
    return (
        f"The {program.loss.name} loss has no minimiser, because some or all of the rows are linearly separable, along "
        f"{listed(columns, 5) or 'the intercept'}, and larger coefficients always do better. Set l2 above 0, for every "
        "column. If it is a rare category that has only one class, merging it with another also helps."
    )


def _directions(program: Scaled, theta: Floats, held: Mask, counts: Mask) -> Iterator[Floats]:
    """Theta itself, if it separates every row, and then one that moves only margins that are not `held`."""
    lower, upper = np.full(theta.size, -1.0), np.full(theta.size, 1.0)
    lower[np.flatnonzero(np.isfinite(program.penalty.lower))] = 0
    upper[np.flatnonzero(np.isfinite(program.penalty.upper))] = 0

    direction = np.clip(theta.ravel(), lower * 1e300, upper * 1e300)
    if _margins(program, direction).min() > 0:
        yield direction
    if theta.size <= LARGEST and counts.any():
        found = _runaway(program, held, counts, lower, upper)
        if found is not None:
            yield _polished(program, found)


def _runaway(program: Scaled, held: Mask, counts: Mask, lower: Floats, upper: Floats) -> Floats | None:
    """Search, by a linear program, the few directions that leave every held margin as it is."""
    sizes, directions = np.linalg.eigh(_holding(program, held).gram(program.design))
    directions = directions[:, sizes <= 1e-13 * sizes.max()]
    moves = np.array([_margins(program, direction)[~held] for direction in directions.T]).T
    moves[np.abs(moves) < 1e-8] = 0
    if not moves.any():
        return None
    limits = np.vstack([-moves, _blocking(program) @ directions, directions, -directions])
    ends = np.concatenate([np.zeros(len(limits) - 2 * len(upper)), upper, -lower])
    found = linprog(-moves[counts[~held]].sum(axis=0), limits, ends, bounds=(None, None))
    return directions @ found.x if found.success and found.fun < -1e-5 else None


def _polished(program: Scaled, direction: Floats) -> Floats:
    """The nearest direction in which each entry, margin and rate that is nearly zero is zero to its last digits."""
    noise = NOISE * np.abs(direction).max()
    moving = np.abs(direction) > noise
    direction = np.where(moving, direction, 0)
    metric = _holding(program, _margins(program, direction) < noise)
    faces = _blocking(program)
    faces = faces[faces @ direction > -noise]
    gram = metric.gram(program.design) + faces.T @ faces
    inverse = np.linalg.pinv(gram[np.ix_(moving, moving)], rcond=1e-13, hermitian=True)
    for _ in range(3):
        scores = program.design.scores(direction.reshape(program.shape))
        miss = program.design.gradient(metric.times(scores)).ravel() + faces.T @ (faces @ direction)
        direction[moving] -= inverse @ miss[moving]
    return direction


def _holding(program: Scaled, held: Mask) -> Separate | Coupled:
    """The Hessian if only the held classes had any chance. Its null space leaves each held margin as it is."""
    if len(program.shape) == 1:
        return Separate(held.astype(float))
    count, classes = len(program.y), program.shape[1]
    chances = np.ones((count, classes))
    chances[rivals(program.y, classes)] = held
    return Coupled(np.ones(count), chances / chances.sum(axis=1, keepdims=True), np.zeros(count), chances)


def _blocking(program: Scaled) -> Floats:
    """A row for each finite end of a linear constraint: how fast a direction heads for it."""
    if (linear := program.penalty.constraints) is None:
        return np.zeros((0, program.size))
    matrix = np.zeros((len(linear.lower), program.size))
    matrix[:, : linear.matrix.shape[1]] = linear.matrix.toarray()
    return np.vstack([matrix[linear.upper < np.inf], -matrix[linear.lower > -np.inf]])


def _margins(program: Scaled, flat: Floats) -> Floats:
    """Each row's lead over each rival class. For a row whose loss has a least value, it is the score itself."""
    scores = program.design.scores(flat.reshape(program.shape))
    if scores.ndim == 1:
        return np.where(sides(program.loss, program.y) < 0, -scores, scores)
    others = rivals(program.y, scores.shape[1])
    return (scores[~others][:, None] - scores)[others]


def _in_callers_units(scaling: Scaling, rows: Rows, theta: Floats) -> Recession:
    coef = theta[: scaling.program.width] / scaling.stretch
    intercept = np.zeros(coef.shape[1:])
    if scaling.objective.fit_intercept:
        intercept += scaling.unit * theta[-1] - scaling.centre @ coef
        cancelled = np.abs(intercept) <= 1e-12 * (np.abs(scaling.centre) @ np.abs(coef))
        intercept = np.where(cancelled, 0, intercept)
    if coef.ndim == 2:
        coef, intercept = _tied(coef), _tied(intercept[None])[0]
    return Recession(scaling.objective, rows.present, coef, intercept)


def _tied(values: Floats) -> Floats:
    """Make the classes' entries equal where they differ only in their last digits."""
    noise = 1e-12 * np.abs(values).max(axis=1, keepdims=True)
    for column in range(values.shape[1]):
        values = np.where(np.abs(values - values[:, [column]]) <= noise, values[:, [column]], values)
    return values
