"""Newton's equations, by conjugate gradients in single precision."""

from collections.abc import Callable

import numpy as np

from ...data.tables.arrays import Floats, Mask
from .. import costs
from ..linear.gradients import Iterated, Map, conjugate_gradients
from ..orthant import Orthant
from ..scaling import Scaled
from . import damping
from .hessian import Hessian
from .preconditioner import CLASS_SUM, Preconditioner
from .smoothing import Smoothed
from .terms import Smooth, stacked
from .upkeep import LONGEST, Matrices, Upkeep
from .working import Columns, Sizes, sizes_of
from .wrappers import WithFewRoots, WithGroups, WithRoots

STIFF_WORTH = 3  # iterations that the stiff rows' kernel may cost
FEW_ROOTS = 64  # binding constraints, for each of which one use of the preconditioner is worth while
INHERITED = 10  # times the damping with which a path's last point ended, since the next sets out further off


class Newton:
    """What one step's equations leave for the next.

    Attributes:
        whole: The design in single precision.
        sizes: Those of the working `columns`, once they have been measured.
        pooler: Sums the rows of each group in those columns, once that has been needed.
    """

    def __init__(self, program: Scaled, orthant: Orthant, is_kinked: bool) -> None:
        self.orthant = orthant
        self.has_intercept = program.has_intercept
        self.classes = program.classes
        self.whole = program.design.single
        self.columns = Columns(slice(None), self.whole)
        self.sizes: Sizes | None = None
        self.pooler: Callable[[Floats], Floats] | None = None
        self.upkeep = Upkeep(is_restless=is_kinked, entries=program.design.table.entries)
        may_be_singular = is_kinked or orthant.sparse or not program.penalty.curved
        share = damping.FIRST if may_be_singular else 0.0
        self.damping = damping.Damping(share, is_kinked, stays_singular=orthant.sparse)

    def inherit(self, last: "Newton") -> None:
        """Go on with what was built for the last program of a path. Its Hessian was much the same."""
        self.columns = last.columns
        self.upkeep.factor = last.upkeep.factor
        self.upkeep.iterated = last.upkeep.iterated
        self.damping.share = min(self.damping.share, INHERITED * last.damping.share)

    def matrices(self, rows: Smoothed, free: Mask) -> Matrices:
        """The rows' part of the Hessian for the next step, which moves the `free` entries."""
        self._choose_columns(free)
        design = self.columns.design
        hessian = Hessian(design, rows, bridges=self._bridges(rows), pooler=self._pooler(rows))
        iteration = costs.iteration(hessian.design.table, self.classes)
        hessian.set_aside(costs.stiff_rows(hessian.design.table, STIFF_WORTH * iteration))
        self.sizes = sizes_of(design, hessian, self.has_intercept, self.sizes)
        self.upkeep.begin_step(costs.step(self.whole.table, self.classes))
        return Matrices(
            hessian=hessian,
            design=design,
            spread=self.sizes.variances * (float(hessian.loads.sum()) / max(self.classes - 1, 1)),
            means=self.sizes.means,
            iteration=iteration,
            is_diagonal=self.orthant.is_diagonal,
        )

    def _choose_columns(self, free: Mask) -> None:
        # A step may take a whole group of a group lasso to zero, whether its entries are free or not.
        moving = free if self.orthant.is_diagonal else free | (self.orthant.theta != 0)
        columns = self.columns.covering(moving, self.whole)
        if columns is not self.columns:
            self.columns = columns
            self.sizes = None
            self.pooler = None
            self.upkeep.factor = None

    def _bridges(self, rows: Smoothed) -> Floats | None:
        """The gradient of a Wasserstein ball's norm, as a row, if the adversary weighs that."""
        if not (rows.response.bridged and rows.norm):
            return None
        return self.orthant.padded(rows.norm.gradient)[None, self.columns.which].astype(np.float32)

    def _pooler(self, rows: Smoothed) -> Callable[[Floats], Floats] | None:
        """What sums the rows of each group, if there are groups and their sums are worth having."""
        pooling, design = rows.response.pooling, self.columns.design
        count = len(rows.response.sensitivity)
        if not (pooling and self.classes == 1 and costs.are_few_groups(design.table, count)):
            return None
        if self.pooler is None:
            self.pooler = design.pooler(pooling[0], count)
        return self.pooler


class System:
    """The equations of one step. Its own vectors are *packed*: on the working columns, and in units of `unit`.

    Args:
        accuracy: The share of the residual's square that may be left.
        ahead: The work still to do, over that done.

    Attributes:
        unit: The gradient's largest entry, since single precision has a short range.
        coupling: What the terms have off the diagonal.
        gain: What the first solution is expected to gain.
        enough: The residual's square at which the first solution stopped, and so the later ones may.
        is_fresh: Whether a preconditioner has been built for these equations.
        last_step: The last solution, whose packed scores on the Hessian's rows the iterations have summed in `shift`.
    """

    def __init__(self, newton: Newton, matrices: Matrices, terms: list[Smooth], accuracy: float, ahead: float) -> None:
        self.newton = newton
        self.matrices = matrices
        self.hessian = matrices.hessian
        self.which = newton.columns.which
        self.accuracy = accuracy
        self.ahead = ahead
        gradient = newton.orthant.gradient
        self.unit = max(gradient.max(), -gradient.min(), 1e-300)
        self.right = self._packed(-gradient)
        self.coupling = self._take(terms)
        self.gain = 0.0
        self.enough = 0.0
        self.is_fresh = False
        self.last_step: Floats | None = None
        self.shift: Floats | None = None

    def revise(self, gradient: Floats, terms: list[Smooth]) -> None:
        """Change the right-hand side, and which of the constraints bind."""
        self.right = self._packed(-gradient)
        self.coupling = self._take(terms)

    def solve(self, free: Mask, start: Floats | None) -> Floats:
        """Go on from `start` in the free entries. The first call sets out from zero."""
        moving = free[self.which]
        mask: Floats | None = None if moving.all() else moving.astype(np.float32)
        if start is None:
            self.shift = None
            packed = self._solution(self.right, mask, self.accuracy)
            self.gain = float(np.vdot(self.right, packed)) * self.unit**2 / 2
            self.last_step = self._unpacked(packed) * self.unit
        else:
            packed = self._packed(start)
            residual = self.right - self._times(packed)
            self.shift = self.hessian.last_scores
            packed += self._solution(residual, mask, share=0.0)
            self.last_step = np.where(free, self._unpacked(packed) * self.unit, start)
        return self.last_step

    def scores(self, step: Floats) -> Floats:
        """`A step`. The iterations have already summed that of the last solution, if they worked on all rows."""
        design = self.matrices.design
        is_known = step is self.last_step and self.hessian.design is design
        shift = self.shift if is_known and self.shift is not None else design.scores(self._packed(step))
        return np.multiply(shift, self.unit, dtype=float, order="F")

    def _take(self, terms: list[Smooth]) -> "Coupling":
        """Put the diagonals of the penalty, the terms and the damping into the Hessian. Return the rest."""
        orthant = self.newton.orthant
        diagonal: Floats = orthant.diagonal
        for term in terms:
            if np.ndim(term.diagonal):
                diagonal = diagonal + orthant.padded(np.reshape(term.diagonal, orthant.penalty.shape))
        least = self.newton.damping.added_to(self.matrices.spread)
        self.hessian.ridge = (diagonal[self.which].T + least).T.astype(np.float32)
        return Coupling(orthant, terms)

    def _times(self, vector: Floats) -> Floats:
        product = self.hessian.times(vector)
        if self.coupling.exists:
            product += self.coupling.times(self._unpacked(vector))[self.which]
        return product

    def _solution(self, residual: Floats, mask: Floats | None, share: float) -> Floats:
        """Iterate with the preconditioner at hand, and go on with a better one if that takes too long."""
        upkeep, iteration = self.newton.upkeep, self.matrices.iteration
        upgrade = upkeep.upgrade(self.matrices, mask)
        if not self.is_fresh and upkeep.is_due(upgrade, iteration):
            inner = upkeep.built(upgrade)
            self.is_fresh = True
        else:
            inner = upkeep.at_hand(self.matrices, mask)
        limit = LONGEST if self.is_fresh else upkeep.patience(upgrade, iteration, self.ahead)
        first = self._iterate(inner, residual, share, limit)
        self.enough = max(self.enough, share * first.first)
        if first.is_done or limit == LONGEST:
            return first.solution
        upkeep.note_slowness(iteration)
        self.is_fresh = True
        return first.solution + self._iterate(upkeep.built(upgrade), first.residual, 0.0, LONGEST).solution

    def _iterate(self, inner: Preconditioner, residual: Floats, share: float, limit: int) -> Iterated:
        precondition = self._wrapped(inner) if self.coupling.exists else inner
        found = conjugate_gradients(
            self._times, precondition, residual, share, limit, enough=self.enough, moved=self._follow
        )
        self.newton.upkeep.count_iterations(found.iterations * self.matrices.iteration)
        return found

    def _follow(self, length: float) -> None:
        """Add the scores of an iteration's move to `shift`."""
        change = self.hessian.last_scores
        change *= length
        if self.shift is not None:
            change += self.shift
        self.shift = change

    def _wrapped(self, inner: Preconditioner) -> Map:
        """The preconditioner with the groups of a group lasso in it, and the stiff rows of the other terms."""
        orthant = self.newton.orthant
        diagonal = (self.matrices.spread + self.hessian.ridge.T).T.astype(float)
        softness = 1 / diagonal if inner.mask is None else inner.mask / diagonal
        entries = np.arange(orthant.theta.size).reshape(orthant.shape)[self.which].ravel()
        wrapped: Map = inner
        if (relief := orthant.relief) is not None:
            wrapped = WithGroups(wrapped, relief[:, entries], softness.ravel())
        if roots := [term.roots for term in self.coupling.terms if term.roots is not None]:
            rows = stacked(roots)
            kind = WithFewRoots if rows.shape[0] <= FEW_ROOTS and inner.is_whole(softness.size) else WithRoots
            wrapped = kind(wrapped, rows, entries, softness, self._together(softness))
        return wrapped

    def _together(self, softness: Floats) -> Floats | None:
        """No row resists a move of all classes of a column alike, so that is how constraints are met most cheaply."""
        if self.newton.classes == 1 or not self.newton.orthant.penalty.constraints:
            return None
        ridge = self.hessian.ridge.mean(axis=1) + CLASS_SUM * self.matrices.spread
        extra = np.where(softness.all(axis=1), np.maximum(1 / ridge - softness.mean(axis=1), 0), 0)
        if self.newton.has_intercept:
            extra[-1] = 0
        return extra / self.newton.classes

    def _packed(self, values: Floats) -> Floats:
        return (values[self.which] / self.unit).astype(np.float32)

    def _unpacked(self, packed: Floats) -> Floats:
        """In double precision and with all columns, but in the same units."""
        whole = np.zeros(self.newton.orthant.shape)
        whole[self.which] = packed
        return whole


class Coupling:
    """What the penalty and the terms add to the Hessian off its diagonal. It can be stiff, so it keeps all digits."""

    def __init__(self, orthant: Orthant, terms: list[Smooth]) -> None:
        self.orthant = orthant
        self.terms = [term for term in terms if term.roots is not None or term.relief is not None]
        self.exists = bool(self.terms) or not orthant.is_diagonal

    def times(self, vector: Floats) -> Floats:
        size = self.orthant.penalty.size
        product = np.zeros(vector.shape)
        for term in self.terms:
            product.reshape(-1)[:size] += term.off_diagonal_times(vector.reshape(-1)[:size])
        return product - self.orthant.relieved(vector)
