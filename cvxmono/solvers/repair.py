"""Turn a backend's answer, which misses its constraints by its own tolerance, into answers that meet them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, cast

import numpy as np

from ..data.matrices.matrix import Design
from ..data.matrices.table import as_dense
from ..data.tables.arrays import Floats, Indices, Mask, scale_rows
from ..program.balls.wasserstein import Transport
from .adversaries import bind
from .linear.curvature import Coupled, Separate
from .linear.direct import factorise
from .scaling import Candidate, Scaled

CHEAP_PROJECTION = 1e7  # multiplications, for which it pays to go on while slopes keep meeting their domains
LARGEST_PROJECTION = 4000  # coefficients; the projection factorises a square matrix of this size
NOISE = 1e-4  # of a row's share: a weight below this may be only the solver's noise
WILDEST = 1e3  # times the largest slope of the other rows, which that of such a row may keep
NEARLY_CONSTANT = 1e-2  # the largest scaled coefficient, below which the constant model is worth a try


class Repaired(NamedTuple):
    """A `Candidate` with slopes in place of its duals."""

    theta: Floats
    weights: Floats
    slopes: Floats
    multipliers: Any = None
    shift: Any = None


def repair(program: Scaled, candidate: Candidate, tol: float, projects: bool = True) -> Iterator[Repaired]:
    """Yield answers, cheapest repair first, for the judge to choose from. Without `projects`, only cheap ones."""
    if candidate.is_clean:
        yield _balanced(program, Repaired(candidate.theta, candidate.weights, candidate.slopes))
    rows = program if len(candidate.weights) == len(program.y) else with_both_labels(program)
    found = _within_domains(program, rows, candidate)
    found = found._replace(theta=_with_exact_zeros(program, rows, found, tol))
    for mended in _cheap_repairs(rows, found):
        yield _shrink(rows, mended, tol)
    if not projects:
        return
    for mended in _projections(rows, found):
        yield _shrink(rows, mended, tol)
    # Losses are not negative, which is all the proof that an exact fit needs.
    weights = found.weights if rows is program else program.shares
    yield Repaired(found.theta, weights, np.zeros_like(found.slopes[: len(program.y)]))


def _within_domains(program: Scaled, rows: Scaled, candidate: Candidate) -> Repaired:
    """The point within its limits, the weights in the ball, and the slopes where the loss can have them."""
    penalty, loss = program.penalty, program.loss
    theta = program.within_limits(candidate.theta)
    if theta.ndim == 2 and not (penalty.shrinkage or penalty.boxed or penalty.constraints):
        theta -= theta.mean(axis=1, keepdims=True)  # changes no loss, and can only lower the penalty
    given = np.maximum(candidate.weights, 0)
    weights = bind(program.ball, program.shares).pull_in(given / given.sum())

    if loss.has_edges(program.y):  # a row at an edge pulls even if it has next to no weight
        slopes = candidate._replace(weights=weights).slopes
    else:  # where a weight is only the solver's noise, so is the slope, which could be of any size
        slopes = candidate.slopes
        limit = WILDEST * np.abs(slopes[given > NOISE * rows.shares]).max(initial=0)
        if loss.vanishes or rows is not program:
            limit = max(limit, 2)  # where the rows are nearly separable, a light one can have the only large slope
        np.clip(slopes, -limit, limit, out=slopes)
    return Repaired(theta, weights, loss.clip(slopes, rows.y), _binding(program, theta, candidate), candidate.shift)


def _with_exact_zeros(program: Scaled, rows: Scaled, found: Repaired, tol: float) -> Floats:
    """On the central path a coefficient's size times the slack in its dual constraint is tiny: the smaller is zero."""
    theta, width = found.theta, program.width
    sizes = np.abs(theta[:width])
    if sizes.max() < NEARLY_CONSTANT:
        theta = _snap(program, theta, np.ones(sizes.shape, bool), 0.0)
    if shrinkage := program.penalty.shrinkage:
        slack = 1 - shrinkage.pressure(_force(rows, found)[:width])
        theta = _snap(program, theta, shrinkage.priced & (shrinkage.sizes(theta[:width]) < slack), tol / 2)
    if found.shift is not None and (ball := cast(Transport, program.ball)).norm == np.inf:
        slack = 1 - np.abs(found.shift / ball.scale) / ball.spent(found.shift)
        theta = _snap(program, theta, sizes < slack, tol / 2)
    return theta


def _cheap_repairs(program: Scaled, found: Repaired) -> Iterator[Repaired]:
    """Balanced duals, whose miss is left to the penalty or to a Wasserstein ball."""
    penalty, width = program.penalty, program.width
    if penalty.coercive or penalty.boxed:
        yield _balanced(program, found)
    if found.shift is not None:  # which can take what the penalty does not
        moved = _balanced(program, found)
        yield moved._replace(shift=found.shift + _miss(program, moved)[0][:width])
    # The penalty takes the miss of its own columns, so at first only the unpenalised ones are mended.
    unheld = np.flatnonzero(~penalty.held.reshape(width, -1)[:, 0])
    if 0 < len(unheld) < width and len(unheld) * found.theta[0].size < LARGEST_PROJECTION:
        for _ in range(2):
            found = _project(program, found, unheld)
            yield _balanced(program, found)


def _projections(program: Scaled, found: Repaired) -> Iterator[Repaired]:
    """Balanced duals, after each of several projections in all columns."""
    size = found.theta.size
    if size > LARGEST_PROJECTION:
        return
    # Columns that nearly repeat one another need a firm projection, and ones that do repeat need a soft one.
    is_cheap = len(found.weights) * size**2 <= CHEAP_PROJECTION
    for firm in [False, True] * 6 if is_cheap else [False] * 3:
        found = _project(program, found, firm=firm)
        yield _balanced(program, found)


def _binding(program: Scaled, theta: Floats, candidate: Candidate) -> Floats | None:
    """The multipliers, with exact zeros for the constraints that have far more room than multiplier."""
    if (linear := program.penalty.constraints) is None or (multipliers := candidate.multipliers) is None:
        return None
    below, above = linear.rooms(theta[: program.width])[0]
    pull = min(float(np.abs(candidate.duals).sum()), 1)  # near an exact fit all multipliers are small
    return np.where(np.abs(multipliers) > 1e-2 * pull * np.where(multipliers > 0, above, below), multipliers, 0)


def _force(program: Scaled, found: Repaired) -> Floats:
    """The pull on theta that is left for the penalty to hold."""
    force, penalty = program.force(found.weights, found.slopes), program.penalty
    if found.shift is not None:
        force[: program.width] -= found.shift
    if penalty.constraints and found.multipliers is not None:
        force[: program.width] -= penalty.constraints.push(found.multipliers, penalty.shape)
    return force


def _balanced(program: Scaled, found: Repaired) -> Repaired:
    return found._replace(slopes=_balance(program, found.weights, found.slopes))


def _snap(program: Scaled, theta: Floats, held: Mask, cost: float) -> Floats:
    """Set the `held` coefficients to exactly zero, unless that raises the objective by more than a relative `cost`."""
    if not theta[: program.width][held].any():
        return theta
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
        if up > down:
            positive *= down / up
        elif down > up:
            negative *= up / down
        positive += negative
        return positive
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


def _shrink(program: Scaled, found: Repaired, tol: float) -> Repaired:
    """Scale all the duals down until they keep to the ball's radius and, with l1 alone, to `|X'a| <= l1`."""
    penalty = program.penalty
    weights = found.weights
    excess = 1.0
    if penalty.shrinkage and not (penalty.curved or penalty.sphere):
        ratios = penalty.overload(_force(program, found)[: program.width])
        # A larger miss comes from a column whose price is below rounding, and the judge lets that through.
        excess = max(ratios[ratios < 1.01].max(initial=0) * (1 + tol / 1000), 1)
    if found.shift is not None and not program.loss.quadratic:
        ball = cast(Transport, program.ball)
        flipped = weights[len(weights) // 2 :]
        used = ball.spent(found.shift) / ball.steepness
        if ball.flips:
            used += ball.label_cost * flipped.sum()
        excess = max(excess, used / ball.radius if ball.radius else np.inf)
        if ball.flips and excess > 1:
            weights = weights + (1 - 1 / excess) * np.append(flipped, -flipped)
    if excess == 1:
        return found
    slopes = scale_rows(found.slopes, found.weights / np.maximum(weights, 1e-300) / excess)
    others = (None if each is None else each / excess for each in (found.multipliers, found.shift))
    return Repaired(found.theta, weights, slopes, *others)


def _miss(program: Scaled, found: Repaired) -> tuple[Floats, Floats]:
    """By how much the force misses a subgradient of the penalty, and how far it may at no first-order cost."""
    force = _force(program, found)
    softness = np.zeros(found.theta.shape)
    width = program.width
    force[:width], softness[:width] = program.penalty.miss(force[:width], found.theta[:width])
    return force, softness


def _project(program: Scaled, found: Repaired, only: Indices | None = None, firm: bool = False) -> Repaired:
    """The least change of the slopes and multipliers that makes the force a subgradient of the penalty at theta.

    Each moves in proportion to its distance from the edge of its domain, so that it stays inside. With `only`,
    the force is mended in those columns alone.
    """
    theta, weights, slopes, multipliers, _ = found
    width, y = program.width, program.y
    if slopes.ndim == 1:
        low, high = program.loss.domain(y)
        room = np.minimum(np.minimum(slopes - low, high - slopes), np.abs(slopes).max())
        metric: Separate | Coupled = Separate(weights * room)
    else:
        metric = Coupled(weights, slopes + (y[:, None] == np.arange(slopes.shape[1])), 0 * weights, slopes)
    miss, softness = _miss(program, found)
    # Columns that are collinear up to rounding leave a miss, which belongs with the column that was rounded most.
    softness[:width].T[...] += np.abs(slopes).max() * (1e-13 * program.blur) ** (2 if firm else 1)

    design = program.design
    linear = program.penalty.constraints
    columns = np.arange(len(theta))
    if only is not None:
        columns = np.append(only, columns[width:])
        design, linear = design.columns(columns), None
    matrix, miss = metric.gram(design) + np.diag(softness[columns].ravel()), miss[columns]
    if linear and multipliers is not None:
        rows, give = as_dense(linear.rows), np.maximum(np.abs(multipliers), linear.lower == linear.upper)
        matrix[: rows.shape[1], : rows.shape[1]] += rows.T * give @ rows
    inverse, change = factorise(matrix.copy()), np.zeros(miss.size)
    for _ in range(2):
        change += inverse(miss.ravel() - matrix @ change)
    if linear and multipliers is not None:
        multipliers = multipliers + give * (rows @ change[: rows.shape[1]])
        multipliers *= np.isfinite(np.where(multipliers > 0, linear.upper, linear.lower))
    shift = metric.times(design.scores(change.reshape(miss.shape)))
    slopes = program.loss.clip(slopes + scale_rows(shift, 1 / np.maximum(weights, 1e-300)), y)
    return found._replace(slopes=slopes, multipliers=multipliers)


def with_both_labels(program: Scaled) -> Scaled:
    """Every row twice, the second time with the other label."""
    twice: Any = _Twice(program.design)
    y, offset = np.append(program.y, -program.y), None if program.offset is None else np.tile(program.offset, 2)
    return replace(program, design=twice, y=y, shares=np.tile(program.shares, 2), offset=offset)


@dataclass(frozen=True, eq=False)
class _Twice:
    once: Design

    @property
    def shape(self) -> tuple[int, int]:
        return 2 * self.once.shape[0], self.once.shape[1]

    def columns(self, which: Indices) -> "_Twice":
        return _Twice(self.once.columns(which))

    def scores(self, theta: Floats) -> Floats:
        return np.tile(self.once.scores(theta), 2)

    def gradient(self, duals: Floats) -> Floats:
        return self.once.gradient(duals.reshape(2, -1).sum(axis=0))

    def gram(self, weights: Floats) -> Floats:
        return self.once.gram(weights.reshape(2, -1).sum(axis=0))
