"""The ridge, the bounds and the shrinkage on one side of each of their kinks, where Newton's method can take them."""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from ..data.tables.arrays import Floats, Mask, Matrix, smallest
from ..program.shrinkage import GroupLasso, Lasso
from .scaling import Scaled

FIRST_ENTRANTS = 100  # coefficients that may leave zero in one step, however few have left it
ROWS_AN_ENTRANT = 20  # or one for this many rows, which keeps Newton's equations far from singular
TINY = 0.1  # of the move that its force asks for: a group below this size counts as zero
PASSES = 3  # of stopping at their walls the coefficients that a step takes out of the box


def orthant_of(program: Scaled, kinks: Floats | None = None) -> "Orthant":
    """The kind that the penalty's shrinkage needs."""
    return (GroupOrthant if isinstance(program.penalty.shrinkage, GroupLasso) else Orthant)(program, kinks)


class Orthant:
    """`ridge theta^2 / 2 + prices |theta|` within the bounds, with the intercept as one more coefficient.

    Args:
        kinks: The prices of one more lasso, whose weight is given with each point.

    Attributes:
        walled: Whether there is any kink or bound.
        sparse: Whether there is any kink.
        gradient: The objective's, on the side to which each coefficient would move.
        own: The penalty's part of that gradient.
        low: With `high`, the walls: the bounds, or zero where a kink lies before them.
        free: The coefficients that no wall holds.
        diagonal: The penalty's Hessian, from which the outer products of the rows of `relief` are taken off.
    """

    relief: Matrix | None = None
    is_diagonal = True

    def __init__(self, program: Scaled, kinks: Floats | None = None) -> None:
        penalty, shrinkage = program.penalty, program.penalty.shrinkage
        self.penalty = penalty
        self.shape = program.shape
        self.width = program.width
        self.rows = len(program.y)
        self.sparse = bool(shrinkage) or kinks is not None
        self.walled = self.sparse or penalty.boxed
        self.ridge = self.diagonal = self.padded(penalty.ridge)
        self.unheld = self.padded(penalty.held.astype(float)) == 0
        self.prices = self.padded(shrinkage.prices) if isinstance(shrinkage, Lasso) else np.zeros(self.shape)
        self.kinks = None if kinks is None else self.padded(kinks)
        self.lower = self.padded(penalty.lower, -np.inf)
        self.upper = self.padded(penalty.upper, np.inf)

        # What `place` works out for each point.
        self.theta = self.pull = self.own = self.gradient = self.signs = np.zeros(self.shape)
        self.value = 0.0
        self.low = self.lower
        self.high = self.upper
        self.free = np.ones(self.shape, bool)

    def padded(self, values: Floats, last: float = 0.0) -> Floats:
        """From one value for each coefficient to one for each entry of theta."""
        padded = np.empty(self.shape)
        padded[: self.width], padded[self.width :] = values, last
        return padded

    def clip(self, theta: Floats) -> Floats:
        """The nearest point within the walls."""
        return np.minimum(np.maximum(theta, self.low), self.high) if self.walled else theta

    def place(self, theta: Floats, pull: Floats, weight: float = 0.0) -> None:
        """Choose the walls at theta, where the gradient of all else is `pull`, and `kinks` has this weight."""
        self.theta = theta
        self.pull = pull
        self.own = self.ridge * theta
        self.value = float(np.vdot(self.own, theta)) / 2
        if self.walled:
            self.signs = np.sign(np.where(theta, theta, -pull - 1e-300))
            charge = self.signs * (self.prices if self.kinks is None else self.prices + weight * self.kinks)
            self.own += charge
            self.value += float(np.vdot(self.prices, np.abs(theta)))
            self.low = np.where(charge > 0, np.maximum(self.lower, 0), self.lower)
            self.high = np.where(charge < 0, np.minimum(self.upper, 0), self.upper)
        self.gradient = pull + self.own
        if self.walled:
            self.free = np.where(self.gradient > 0, theta > self.low, theta < self.high)

    def bend(self, vector: Floats) -> Floats:
        """The penalty's Hessian times a vector."""
        return self.diagonal * vector - self.relieved(vector)

    def relieved(self, vector: Floats) -> Floats | float:
        """`relief' relief vector`."""
        return 0.0

    def kinked_rise(self, step: Floats) -> float:
        """The slope of `kinks` along a step within the walls."""
        return float(np.vdot(self.kinks * self.signs, step)) if self.kinks is not None else 0.0

    def along(self, step: Floats) -> Callable[[float], tuple[float, float]]:
        """The penalty's change and its slope at each length of such a step, `kinks` aside."""
        own = self.ridge * self.theta + self.signs * self.prices if self.walled else self.own
        rise, bend = float(np.vdot(own, step)), float(np.vdot(self.ridge * step, step))
        return lambda length: (length * (rise + length * bend / 2), rise + length * bend)

    def overload(self) -> float:
        """By what part the largest force on a free coefficient exceeds what the shrinkage holds."""
        assert self.penalty.shrinkage
        force = np.where(self.free, self.pull, 0)[: self.width]
        return max(float(self.penalty.shrinkage.pressure(force).max()) - 1, 0)

    def gap(self, value: float, kinked: bool, firmness: Floats | float = 0.0) -> float:
        """About what the gradient adds to the duality gap, once the duals are repaired. Infinite with no penalty.

        Args:
            firmness: The ridge that the other terms amount to.
        """
        miss, gap = self.gradient * self.free if self.walled else self.gradient, np.inf
        ridge = self.ridge + firmness
        loose = np.abs(miss[self.unheld]).sum()
        if (firm := ridge > 0).any():
            # The repair cancels the miss of an unpenalised column, which moves it to the others.
            gap = np.vdot(miss / np.where(firm, ridge, ridge[firm].mean()), miss) / 2
        elif self.penalty.shrinkage and self.kinks is None:  # then all duals shrink until no force exceeds its price
            over = self.overload() + loose / value
            gap = over * (value if kinked else self.value + over * value) + self._slack(miss)
        return float(gap + loose if kinked else gap)

    def spare(self) -> float:
        """How many coefficients may leave zero with little risk that more are free than the rows can settle."""
        return np.inf if self.penalty.curved else max((self.rows - np.count_nonzero(self.theta)) / 2, 1)

    def admitted(self, most: float = np.inf) -> Mask:
        """The free coefficients, less the weakest of those that would leave a wall, if these would double the rest."""
        if not self.sparse:
            return self.free
        entering, free = np.flatnonzero(self._entering()), self.free.copy()
        room = max(int(np.count_nonzero(free)) - len(entering), FIRST_ENTRANTS, self.rows // ROWS_AN_ENTRANT)
        if len(entering) > (room := int(min(room, most))):
            strengths = self._strengths().flat[entering]
            free.flat[entering[strengths < strengths[smallest(-strengths, room)[-1]]]] = False
        return free

    def step(self, solve: Callable[[Mask, Floats | None], Floats], free: Mask, start: Floats | None = None) -> Floats:
        """Newton's step within the walls. `solve` moves the free entries of a step, or of zero, to their best."""
        step = solve(free, start)
        if not self.walled:
            return step
        for _ in range(PASSES):
            clipped = self.stopped(step)
            if not (crossed := clipped != step).any():
                return step
            free = free & ~crossed
            step = solve(free, clipped)
        return self.stopped(step)

    def stopped(self, step: Floats) -> Floats:
        """A step that stops at each wall which it would cross."""
        return np.minimum(np.maximum(step, self.low - self.theta), self.high - self.theta) if self.walled else step

    def _slack(self, miss: Floats) -> float:
        return float(np.vdot(np.abs(miss), np.abs(self.theta)))

    def _entering(self) -> Mask:
        return self.free & (self.theta == 0) & (self.own != 0)

    def _strengths(self) -> Floats:
        return np.abs(self.gradient)


class GroupOrthant(Orthant):
    """With a group lasso, which is smooth in each group that is not zero.

    Such a group has a direction u, and the Hessian `price (I - u u') / size`. Its wall is the plane through zero across
    u, and a step that crosses it takes the whole group to zero. A group at zero sets out along the force on it,
    and so does one that is far smaller than that force would make it, since Newton's method could not turn it.

    Attributes:
        excess: By how much each group's force exceeds its price.
        normal: Each group's u, as a gradient in theta.
        held: The coefficients of the groups that stay at zero.
    """

    is_diagonal = False

    def __init__(self, program: Scaled, kinks: Floats | None = None) -> None:
        super().__init__(program, kinks)
        term = program.penalty.shrinkage
        assert isinstance(term, GroupLasso)
        codes = np.append(term.codes, np.zeros(self.shape[0] - self.width, np.intp))
        self.term = GroupLasso(term.prices, self.padded(term.scale), codes)
        scale = self.term.scale
        self.inverse = np.divide(1, scale, out=np.zeros(self.shape), where=scale > 0)

        # What `place` works out for each point.
        self.at_zero = np.ones(len(term.prices), bool)
        self.excess = self.stiffness = np.zeros(len(term.prices))
        self.normal = np.zeros(self.shape)
        self.held = np.zeros(self.shape, bool)

    def clip(self, theta: Floats) -> Floats:
        return super().clip(np.where(self._crossed(theta), 0.0, theta))

    def place(self, theta: Floats, pull: Floats, weight: float = 0.0) -> None:
        super().place(theta, pull, weight)
        term = self.term
        sizes = term.lengths(scaled := term.scale * theta)
        force = -self.gradient * self.free * self.inverse
        pulls = term.lengths(force)
        self.excess = np.maximum(pulls - term.prices, 0)
        # How far a group would move per unit of force, if each column had a curvature of 1.
        reach = pulls**2 / (term.totals((force * self.inverse) ** 2) + 1e-300)
        self.at_zero = sizes <= TINY * reach * np.abs(pulls - term.prices)
        direction = np.where(term.spread(self.at_zero), force, scaled)
        self.normal = term.scale * direction / term.spread(np.where(self.at_zero, pulls, sizes) + 1e-300)
        charge = term.spread(term.prices) * self.normal
        self.own, self.gradient = self.own + charge, self.gradient + charge
        self.value += float(term.prices @ sizes)
        self.held = term.spread(self.at_zero & (self.excess == 0)) & term.priced
        self.free = np.where(self.gradient > 0, theta > self.low, theta < self.high) & ~self.held
        sizes = np.where(self.at_zero, self.excess * reach, sizes)
        self.stiffness = np.divide(term.prices, sizes, out=np.zeros(len(sizes)), where=sizes > 1e-100)
        self.diagonal = self.ridge + term.spread(self.stiffness) * term.scale**2

    @property
    def relief(self) -> Matrix:  # type: ignore[override]
        owners = self.term.spread(np.arange(len(self.stiffness))).ravel()
        entries = np.sqrt(self.stiffness)[owners] * self.normal.ravel()
        return sparse.csc_array((entries, owners, np.arange(len(owners) + 1)), (len(self.stiffness), len(owners)))

    def relieved(self, vector: Floats) -> Floats:
        return self.term.spread(self.stiffness * self.term.totals(self.normal * vector)) * self.normal

    def along(self, step: Floats) -> Callable[[float], tuple[float, float]]:
        separable, term = super().along(step), self.term
        start, move = term.scale * self.theta, term.scale * step
        sizes = term.lengths(start)
        cross = term.totals(start * move)
        speeds = term.totals(move * move)

        def at(length: float) -> tuple[float, float]:
            change, slope = separable(length)
            reached = term.lengths(start + length * move)
            # Written so, the change keeps its digits. A group that is at zero has the slope of its way there or out.
            growth = length * (2 * cross + length * speeds) / (reached + sizes + 1e-300)
            ends = np.sqrt(speeds) * np.where(sizes > 0, -1, 1)
            rates = np.divide(cross + length * speeds, reached, out=ends, where=reached > 0)
            return change + float(term.prices @ growth), slope + float(term.prices @ rates)

        return at

    def stopped(self, step: Floats) -> Floats:
        step = super().stopped(step)
        return super().stopped(np.where(self.held | self._crossed(self.theta + step), -self.theta, step))

    def spare(self) -> float:
        """A group has curvature of its own in every direction but one."""
        groups = np.inf if self.penalty.curved else max((self.rows - np.count_nonzero(~self.at_zero)) / 2, 1)
        return groups * self.theta.size / len(self.at_zero)

    def _crossed(self, theta: Floats) -> Mask:
        return self.term.spread(self.term.totals(self.normal * theta) < 0) & self.term.priced

    def _slack(self, miss: Floats) -> float:
        """Along u a miss counts in full, and across it only by its square."""
        term = self.term
        angles = term.lengths(miss * self.inverse) / term.prices
        across = float((term.prices * term.lengths(term.scale * self.theta)) @ np.minimum(angles, 2) ** 2) / 2
        return float(np.abs(term.totals(miss * self.theta)).sum()) + across

    def _entering(self) -> Mask:
        return self.free & self.term.spread(self.at_zero) & self.term.priced

    def _strengths(self) -> Floats:
        return self.term.spread(self.excess / self.term.prices)
