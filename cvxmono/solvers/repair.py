"""Turn a backend's answer, which misses its constraints by its own tolerance, into answers that meet them."""

from collections.abc import Iterator

import numpy as np

from ..data.arrays import Floats, Mask, scale_rows
from .adversaries import bind
from .linear.curvature import Coupled, Separate
from .linear.direct import factorise
from .scaling import Candidate, Scaled

LARGEST_PROJECTION = 4000  # coefficients; the projection factorises a square matrix of this size


def repair(program: Scaled, candidate: Candidate, tol: float) -> Iterator[tuple[Floats, Floats, Floats]]:
    """Yield `(theta, weights, slopes)`, cheapest repair first, for the judge to choose from."""
    theta, weights, _ = candidate
    theta = np.concatenate([program.penalty.pull_in(theta[: program.width]), theta[program.width :]])
    if theta.ndim == 2 and not (program.penalty.l1 or program.penalty.boxed):
        theta -= theta.mean(axis=1, keepdims=True)  # changes no loss, and can only lower the penalty
    weights = np.maximum(weights, 0)
    # Where a weight is only the solver's noise, so is the slope, which could be of any size.
    slopes = candidate.slopes
    limit = 1e3 * np.abs(slopes[weights > 1e-4 * program.shares]).max(initial=0)
    slopes = program.loss.clip(np.minimum(np.maximum(slopes, -limit), limit), program.y)
    weights = bind(program.ball, program.shares).pull_in(weights / weights.sum())
    sizes = np.abs(theta[: program.width])
    if sizes.max() < 1e-2:
        theta = _snap(program, theta, sizes < np.inf, 0.0)
    if program.penalty.l1:
        # On the central path a coefficient's size times the slack in its dual constraint is tiny: the smaller is zero.
        force = np.abs(program.force(weights, slopes)[: program.width])
        theta = _snap(program, theta, sizes < 1 - force / (program.penalty.l1 * program.penalty.scale), tol / 2)

    if program.penalty.coercive or program.penalty.boxed:
        yield theta, weights, _shrink(program, weights, _balance(program, weights, slopes), tol)
    if theta.size <= LARGEST_PROJECTION:
        for _ in range(3):
            slopes = _project(program, theta, weights, slopes)
            yield theta, weights, _shrink(program, weights, _balance(program, weights, slopes), tol)
    # Losses are not negative, which is all the proof that an exact fit needs.
    yield theta, weights, np.zeros_like(slopes)


def _snap(program: Scaled, theta: Floats, held: Mask, cost: float) -> Floats:
    """Set the `held` coefficients to exactly zero, unless that raises the objective by more than a relative `cost`."""
    snapped = theta.copy()
    snapped[: program.width] = program.penalty.pull_in(np.where(held, 0, theta[: program.width]))
    return snapped if program.value(snapped) <= program.value(theta) * (1 + cost) else theta


def _balance(program: Scaled, weights: Floats, slopes: Floats) -> Floats:
    """Make the duals sum to zero for the intercept, by scaling groups of slopes towards 0, which is in every domain."""
    if not program.has_intercept:
        return slopes
    if slopes.ndim == 1:
        positive = np.maximum(slopes, 0)
        negative = slopes - positive
        up, down = float(weights @ positive), -float(weights @ negative)
        return positive * (down / up if up > down else 1) + negative * (up / down if down > up else 1)
    # Class totals form the generator of a Markov chain, and its stationary distribution balances them.
    labels = program.y.astype(int)
    flows = np.stack([np.bincount(labels, weights * column, slopes.shape[1]) for column in slopes.T], 1, dtype=float)
    factors = _stationary(flows)
    return slopes * (factors / factors.max())[labels, None]


def _stationary(flows: Floats) -> Floats:
    """Eliminate one state at a time (Grassmann, Taksar and Heyman), which never subtracts and so keeps tiny flows."""
    flows = flows + 1e-150
    for last in range(len(flows) - 1, 0, -1):
        flows[:last, last] /= flows[last, :last].sum()
        flows[:last, :last] += np.outer(flows[:last, last], flows[last, :last])
    factors = np.ones(len(flows))
    for state in range(1, len(flows)):
        factors[state] = factors[:state] @ flows[:state, state]
    return factors


def _shrink(program: Scaled, weights: Floats, slopes: Floats, tol: float) -> Floats:
    """With l1 alone the dual needs `|X'a| <= l1`, which scaling all slopes achieves, with room for rounding."""
    penalty = program.penalty
    if not penalty.l1 or penalty.l2 or penalty.norm_bound < np.inf:
        return slopes
    ratios = program.force(weights, slopes)[: program.width] / (penalty.l1 * penalty.scale)
    unbounded = np.isinf(np.where(ratios > 0, penalty.upper, penalty.lower))
    # A larger miss comes from a column whose price is below rounding, and the judge lets that through.
    return slopes / max(np.abs(ratios[unbounded & (np.abs(ratios) < 1.01)]).max(initial=0) * (1 + tol / 1000), 1)


def _project(program: Scaled, theta: Floats, weights: Floats, slopes: Floats) -> Floats:
    """The least change of the slopes that makes `-A'a` a subgradient of the penalty at theta.

    Each slope moves in proportion to its distance from the edge of its domain, so that it stays inside.
    """
    penalty, width, y = program.penalty, program.width, program.y
    if slopes.ndim == 1:
        low, high = program.loss.domain(y)
        room = np.minimum(np.minimum(slopes - low, high - slopes), np.abs(slopes).max())
        metric: Separate | Coupled = Separate(weights * room)
    else:
        metric = Coupled(weights, slopes + (y[:, None] == np.arange(slopes.shape[1])), 0 * weights, slopes)

    # The force that each coefficient can hold in place, and how much it may miss that at no first-order cost.
    force, coef, softness = program.force(weights, slopes), theta[:width], np.zeros(theta.shape)
    ridge, prices = penalty.l2 * penalty.scale**2, penalty.l1 * penalty.scale
    if penalty.norm_bound < np.inf:
        pull = np.vdot(force[:width], coef) - np.vdot(prices, np.abs(coef))
        ridge = np.maximum(ridge, pull / penalty.norm_bound**2 * penalty.scale**2)
    excess = force[:width] - ridge * coef
    low = np.where(np.abs(excess) * (coef - np.maximum(penalty.lower, -1e30)) < excess**2, -np.inf, -prices)
    high = np.where(np.abs(excess) * (np.minimum(penalty.upper, 1e30) - coef) < excess**2, np.inf, prices)
    miss = force.copy()
    miss[:width] = excess - np.clip(excess, low, high)
    softness[:width] = ridge + 1e6 * np.minimum(excess - low, high - excess).clip(0, 1)
    # Columns that are collinear up to rounding leave a miss, which belongs with the column that was rounded most.
    softness[:width].T[...] += 1e-13 * np.abs(slopes).max() * program.blur

    matrix = metric.gram(program.design) + np.diag(softness.ravel())
    inverse, change = factorise(matrix.copy()), np.zeros(theta.size)
    for _ in range(2):
        change += inverse(miss.ravel() - matrix @ change)
    shift = metric.times(program.design.scores(change.reshape(theta.shape)))
    return program.loss.clip(slopes + scale_rows(shift, 1 / np.maximum(weights, 1e-300)), y)
