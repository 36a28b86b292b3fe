"""Newton's equations by conjugate gradients, with a better preconditioner whenever the last has cost as much."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ...data.matrices.matrix import Design
from ...data.matrices.table import take_columns, with_entries
from ...data.tables.arrays import Floats, Mask, Matrix
from .. import costs
from ..linear.gradients import Iterated, Map, conjugate_gradients
from ..orthant import Orthant
from ..scaling import Scaled
from .hessian import Hessian, single
from .preconditioner import Preconditioner, WithGroups, WithRoots, gram_factor
from .smoothing import Smoothed
from .terms import Smooth, stacked

QUICK = 6  # iterations, within which no preconditioner could save much
SAVED = 0.7  # of the iterations, by a better preconditioner
EAGER = 30  # iterations; a factor that costs fewer is built at every step, once a restless Hessian has needed one
STIFF_WORTH = 3  # iterations that the stiff rows' kernel may cost
SAMPLE = 8  # rows for each column of a Gram matrix, which bring the condition number to about 4
DAMPING = 0.01  # at first, where the Hessian may be singular
# The curvature that damping credits to a column whose rows do not bend. With kinks, they will once it moves.
IDLE = 1e-3, 1.0
CHANGED = 0.2  # of the rows' curvature: until so much has moved, the Hessian's diagonal is much as it was
LONGEST = 100  # iterations for one system; the line search makes use of any descent
FACTOR_BYTES = 20  # for each entry of a factor, while it is made
SPARE_BYTES = 40e6  # that a factor may take, however small X is
SOFTEST = 1e-3  # of a column's curvature: the least that a preconditioner gives to the sum of its classes
NARROW = 0.7  # the largest share of the columns that is worth copying out
SPARE = 1.5  # times as many columns as are needed may stay in such a copy


class Newton:
    """Solves one system after another.

    Args:
        restless: Whether the Hessian changes so much from step to step that an old factor is of little use.

    Attributes:
        work: The modelled seconds of all steps so far.
        iterated: Those of the iterations since a preconditioner was last built.
        factor: The last Gram matrix's inverse factor, which serves until it has cost too much.
        spread: The diagonal of the rows' part of the Hessian, as it was on the design `measured`.
        largest: The most unknowns whose factor takes no more memory than X.
        is_wide: Whether a better preconditioner would be one over the rows, which serves for one step alone.
        damping: The share of the Hessian's diagonal that is added to it.
        shift: The scores of the solution so far.
    """

    spread: Floats
    shares: Floats

    def __init__(self, program: Scaled, orthant: Orthant, restless: bool) -> None:
        self.whole = self.design = program.design.single
        self.orthant, self.restless, self.shape = orthant, restless, program.shape
        self.classes = program.size // program.shape[0]
        self.work = self.iterated = self.eager = self.gain = self.goal = self.gained = 0.0
        self.has_intercept, self.sharp = program.has_intercept, orthant.sparse
        self.measured: Design | None = None
        self.damping = DAMPING * bool(restless or orthant.sparse or not program.penalty.curved)
        self.largest = ((8 * program.design.table.entries + SPARE_BYTES) / FACTOR_BYTES) ** 0.5
        self.columns: Any = slice(None)
        self.is_wide = False
        self.factor: Floats | None = None
        self.shift: Floats | None = None
        self.pooler: Callable[[Floats], Floats] | None = None

    def inherit(self, last: "Newton | None") -> None:
        """Go on with what was built for the last program of a path. Its Hessian was much the same."""
        if last is not None:
            self.columns, self.design, self.factor, self.iterated = (
                last.columns,
                last.design,
                last.factor,
                last.iterated,
            )
            self.damping = min(self.damping, 10 * last.damping)

    @property
    def stuck(self) -> bool:
        """Whether step after step has failed, however short."""
        return self.damping > 1e4

    def prepare(self, rows: Smoothed, terms: list[Smooth], free: Mask, accuracy: float, ahead: float) -> None:
        """Take the next system, in which `accuracy` of the residual's square may be left.

        Args:
            ahead: The work still to do, over that done.
        """
        self._choose_columns(free)
        right, self.terms = -self.orthant.gradient, terms
        self.unit = max(right.max(), -right.min(), 1e-300)  # single precision has a short range
        self.right, self.accuracy, self.ahead = self._packed(right), accuracy, ahead
        self.hessian = hessian = self._hessian(rows)
        table, self.fresh = hessian.design.table, False
        self.iteration = costs.iteration(table, self.classes)
        hessian.set_aside(costs.stiff_rows(table, STIFF_WORTH * self.iteration))
        self._measure_columns()
        # Without a ridge or any curved row, a step would be endless.
        least = self.damping * (self.spread + IDLE[self.restless]) + 1e-8 * (self.spread + 1e-4)
        hessian.ridge = (hessian.ridge.T + least.astype(np.float32)).T
        self.iterated *= 0.5 if self.restless or self.is_wide else 1
        self.work += costs.step(self.whole.table, self.classes)

    def revise(self, gradient: Floats, terms: list[Smooth]) -> None:
        """Change the system's right-hand side, and which rows of the constraints it has."""
        self.right, self.terms = self._packed(-gradient), _off_diagonal(terms)
        self.hessian.others = self._others

    def solve(self, free: Mask, start: Floats | None) -> Floats:
        """Go on from `start` in the free entries. The first call for a system sets out from zero."""
        hessian, free, right = self.hessian, free[self.columns], self.right
        mask = None if free.all() else free.astype(np.float32)
        step = np.zeros_like(right) if start is None else self._packed(start)
        residual = right.copy() if start is None else right - hessian.times(step)
        self.shift = None if start is None else hessian.last_scores
        cost, build = self._better(free, mask)
        at_once = not self.fresh and cost < max(2 * self.iteration * (self.restless or self.factor is None), self.eager)
        precondition = self._wrapped(self._built(cost, build) if at_once else self._kept(mask), mask)
        # Iterate until that has cost as much as a better preconditioner would, given what is left to do.
        worth = max((cost / (SAVED * self.ahead) - self.iterated) / self.iteration, QUICK)
        limit = LONGEST if self.fresh else int(np.fmin(worth, LONGEST))
        share, enough = (self.accuracy, 0.0) if start is None else (0.0, self.goal)
        found = self._iterate(precondition, residual, share, limit, enough)
        self.goal, step = max(enough, share * found.first), step + found.solution
        if not found.is_done and limit < LONGEST:
            precondition = self._wrapped(self._built(cost, build), mask)
            self.eager = EAGER * self.iteration * self.restless
            found = self._iterate(precondition, found.residual, 0.0, LONGEST, self.goal)
            step += found.solution
        if start is None:
            self.gain = float(np.vdot(right, step)) * self.unit**2 / 2
        whole = np.zeros(self.shape)
        whole[self.columns] = step
        whole *= self.unit
        self.last_step = whole if start is None else np.where(self._unpacked(free), whole, start)
        return self.last_step

    def scores(self, step: Floats) -> Floats:
        """`A step`. The iterations have already summed that of the last solution, if they worked on all rows."""
        is_known = step is self.last_step and self.hessian.design is self.design
        shift = self.shift if is_known and self.shift is not None else self.design.scores(self._packed(step))
        self.shift = None
        return np.multiply(shift, self.unit, dtype=float, order="F")

    def adapt(self, gained: float) -> None:
        """Damp the next step less if the last gained about what it was expected to, and more if it gained little."""
        self.gained += gained
        if gained > 0.5 * abs(self.gain):
            # A lasso's Hessian can be singular to the end, so there the damping only falls with the gradient.
            self.damping = max(
                self.damping / 4, self.sharp * min(DAMPING * (gained / self.gained) ** 0.5, self.damping)
            )
        elif gained <= 0 or (self.damping and gained < 0.2 * self.gain):
            self.damping = max(self.damping * (3 if gained > 0.01 * abs(self.gain) else 20), 1e-4)

    def _hessian(self, rows: Smoothed) -> Hessian:
        orthant, shape, bridges = self.orthant, self.orthant.penalty.shape, None
        diagonal = orthant.diagonal
        for term in self.terms:
            if np.ndim(term.diagonal):
                diagonal = diagonal + orthant.padded(np.reshape(term.diagonal, shape))
        self.terms = _off_diagonal(self.terms)
        if rows.response.bridged and rows.norm:
            bridges = orthant.padded(rows.norm.gradient)[None, self.columns].astype(self.right.dtype)
        others = self._others if self.terms or not orthant.is_diagonal else None
        return Hessian(
            self.design, rows, diagonal[self.columns].astype(np.float32), others, bridges, self._pooler(rows)
        )

    def _pooler(self, rows: Smoothed) -> Callable[[Floats], Floats] | None:
        """What sums the rows of each group, if there are groups and their sums are worth having."""
        count, design = len(rows.response.sensitivity), self.design
        if not (rows.response.pooling and self.classes == 1 and costs.are_few_groups(design.table, count)):
            return None
        if self.pooler is None:
            self.pooler = design.pooler(rows.response.pooling[0], count)
        return self.pooler

    def _others(self, vector: Floats) -> Floats:
        """The product with what the terms have off the diagonal, in double precision, since they can be stiff."""
        whole, product = np.zeros(self.shape), np.zeros(self.shape)
        whole[self.columns] = vector
        size = self.orthant.penalty.size
        for term in self.terms:
            product.reshape(-1)[:size] += term.times(whole.reshape(-1)[:size])
        return (product - self.orthant.relieved(whole))[self.columns]

    def _wrapped(self, inner: Preconditioner, mask: Floats | None) -> Callable[[Floats], Floats]:
        """The preconditioner with the groups of a group lasso in it, and the stiff rows of the other terms."""
        roots = [term.roots for term in self.terms if term.roots is not None]
        if self.orthant.is_diagonal and not roots:
            return inner
        wrapped: Callable[[Floats], Floats] = inner
        diagonal = (self.spread + self.hessian.ridge.T).T.astype(float)
        softness = 1 / diagonal if mask is None else mask / diagonal
        entries = np.arange(np.prod(self.shape)).reshape(self.shape)[self.columns].ravel()
        if (relief := self.orthant.relief) is not None:
            wrapped = WithGroups(wrapped, relief[:, entries], softness.ravel())
        if roots:
            wrapped = WithRoots(wrapped, stacked(roots), entries, softness, self._together(softness))
        return wrapped

    def _together(self, softness: Floats) -> Floats | None:
        """No row resists a move of all classes of a column alike, so that is how constraints are met most cheaply."""
        if self.classes == 1:
            return None
        ridge = self.hessian.ridge.mean(axis=1) + SOFTEST * self.spread
        extra = np.maximum(1 / ridge - softness.mean(axis=1), 0) * softness.all(axis=1)
        extra[-1] *= not self.has_intercept
        return extra / self.classes

    def _iterate(self, precondition: Map, residual: Floats, share: float, limit: int, enough: float) -> Iterated:
        times = self.hessian.times
        found = conjugate_gradients(times, precondition, residual, share, limit, enough=enough, moved=self._follow)
        self.iterated += found.iterations * self.iteration
        self.work += found.iterations * self.iteration
        return found

    def _follow(self, length: float) -> None:
        change = self.hessian.last_scores
        change *= length
        if self.shift is not None:
            change += self.shift
        self.shift = change

    def _measure_columns(self) -> None:
        """Work out `spread`, and the weighted `means` that an intercept lets a diagonal preconditioner take off."""
        hessian, design = self.hessian, self.design
        total = float(hessian.loads.sum())
        if not design.table.is_sparse:  # dense columns differ in size far more than in the rows that they meet
            if self.measured is not design:
                self.means = design.table.sums / design.shape[0]
                self.squares = design.table.norms**2 / design.shape[0]
        else:
            shares = np.zeros(design.shape[0], self.right.dtype)
            shares[hessian.kept] = hessian.loads / np.float32(total + 1e-30)
            if self.measured is not design or np.abs(shares - self.shares).sum() > CHANGED:
                self.shares, kept = shares, hessian.design
                self.means = kept.gradient(shares[hessian.kept])
                self.squares = kept.table.total(_weighted_squares, shares[hessian.kept])
        self.measured = design
        self.means[-1] = 0
        self.means *= self.has_intercept
        variances = np.maximum(self.squares - self.means**2, 1e-3 * self.squares)
        self.spread = variances * (total / max(self.classes - 1, 1))

    def _packed(self, values: Floats) -> Floats:
        return (values[self.columns] / self.unit).astype(np.float32)

    def _unpacked(self, free: Mask) -> Mask:
        whole = np.zeros(self.shape, bool)
        whole[self.columns] = free
        return whole

    def _choose_columns(self, free: Mask) -> None:
        """Work on a copy of the columns that may move, if those are few. A copy that holds them all is kept."""
        free = free if self.orthant.is_diagonal else free | (self.orthant.theta != 0)
        used = free if free.ndim == 1 else free @ np.ones(free.shape[1], np.float32) > 0
        count, held = np.count_nonzero(used), used[self.columns]
        narrow = 0 < count < NARROW * len(used)
        if np.count_nonzero(held) == count and (len(held) <= SPARE * count or not narrow):
            return
        self.columns, self.design, self.factor, self.pooler = slice(None), self.whole, None, None
        if narrow:
            self.columns = which = np.flatnonzero(used)
            self.design = Design(self.whole.table.converted(lambda X: take_columns(X, which)))

    def _kept(self, mask: Floats | None) -> Preconditioner:
        if self.factor is not None:
            return Preconditioner(self.hessian, self.factor, mask)
        ridge = self.hessian.ridge
        alike = ridge.ndim == 2 and mask is None
        diagonal = self.spread + ridge[:, 0] if alike else (self.spread + ridge.T).T.ravel()
        return Preconditioner(self.hessian, single(diagonal**-0.5), mask, self.means)

    def _built(self, cost: float, build: Callable[[], Preconditioner]) -> Preconditioner:
        self.iterated, self.work, self.fresh = 0.0, self.work + cost, True
        return build()

    def _better(self, free: Mask, mask: Floats | None) -> tuple[float, Callable[[], Preconditioner]]:
        """The cheapest preconditioner that is better than the one in use, and its cost."""
        table = self.hessian.design.table
        count, width = table.shape
        shared = free.ndim == 2 and mask is None and self.factor is None
        size = width if shared else free.size
        sample = min(max(SAMPLE * size // (1 + (size > width)), costs.gram_rows(table, size, self.iteration)), count)
        by_columns = costs.gram(table, sample, size) + 2 * costs.cholesky(size) if size <= self.largest else np.inf
        fits = free.ndim == 1 and count < min(width, self.largest, table.few + 1)
        self.is_wide = fits and costs.kernel(table, count) < by_columns
        if self.is_wide and self.orthant.is_diagonal:  # it would not hold the groups of a group lasso
            return costs.kernel(table, count), partial(self._by_rows, mask)
        return by_columns, partial(self._by_columns, mask, shared, sample)

    def _by_columns(self, mask: Floats | None, shared: bool, sample: int) -> Preconditioner:
        self.factor = gram_factor(self.hessian, self.design.row_sizes[self.hessian.kept], sample, shared, mask)
        return Preconditioner(self.hessian, self.factor, mask)

    def _by_rows(self, mask: Floats | None) -> Preconditioner:
        self.factor, diagonal = None, np.maximum(self.hessian.ridge, 1e-4 * self.spread)
        return Preconditioner(self.hessian, single(diagonal**-0.5), mask, every_row=True)


def _weighted_squares(X: Matrix, weights: Floats) -> Floats:
    return with_entries(X, X.data**2).T @ weights


def _off_diagonal(terms: list[Smooth]) -> list[Smooth]:
    return [term._replace(diagonal=0.0) for term in terms if term.roots is not None or term.relief is not None]
