"""The penalty on one side of each of its kinks, where it is a quadratic within a box."""

from collections.abc import Callable

import numpy as np

from ...data.tables.arrays import Floats, Mask, smallest
from ..scaling import Scaled

FIRST_ENTRANTS = 100  # coefficients that may leave zero in one step, however few have left it
ROWS_AN_ENTRANT = 20  # or one for this many rows, which keeps Newton's equations far from singular
PASSES = 3  # of stopping at their walls the coefficients that a step takes out of the box


class Orthant:
    """`ridge theta^2 / 2 + prices |theta|` within the bounds, with the intercept as one more coefficient.

    Attributes:
        walled: Whether there is any kink or bound.
        gradient: The objective's, on the side to which each coefficient would move.
        free: The coefficients that no wall holds.
    """

    def __init__(self, program: Scaled) -> None:
        penalty, self.width, self.rows = program.penalty, program.width, len(program.y)
        self.penalty, self.walled = penalty, bool(penalty.l1 or penalty.boxed)

        def padded(values: Floats, last: float) -> Floats:
            return np.concatenate([values, np.full((program.shape[0] - self.width, *values.shape[1:]), last)])

        self.ridge, self.free = padded(penalty.l2 * penalty.scale**2, 0), np.ones(program.shape, bool)
        if self.walled:
            self.prices = padded(penalty.l1 * penalty.scale, 0)
            self.lower, self.upper = padded(penalty.lower, -np.inf), padded(penalty.upper, np.inf)
            self.low, self.high = self.lower, self.upper

    def clip(self, theta: Floats) -> Floats:
        """The nearest point in the box."""
        return np.clip(theta, self.low, self.high) if self.walled else theta

    def place(self, theta: Floats, pull: Floats) -> None:
        """Choose the box at theta, where the rows' gradient is `pull`."""
        self.theta, self.pull, self.own = theta, pull, self.ridge * theta
        self.value = float(np.vdot(self.own, theta)) / 2
        if self.walled:
            charge = self.prices * np.sign(np.where(theta, theta, -pull - 1e-300))
            self.own += charge
            self.value += float(np.vdot(charge, theta))
            self.low = np.where(charge > 0, np.maximum(self.lower, 0), self.lower)
            self.high = np.where(charge < 0, np.minimum(self.upper, 0), self.upper)
        self.gradient = pull + self.own
        if self.walled:
            self.free = np.where(self.gradient > 0, theta > self.low, theta < self.high)

    def gap(self, value: float, kinked: bool) -> float:
        """About what the gradient adds to the duality gap, once the duals are repaired. Infinite with no penalty."""
        miss, width, gap = self.gradient * self.free if self.walled else self.gradient, self.width, np.inf
        if self.penalty.l2:
            gap = (np.vdot(miss[:width] / self.ridge[:width], miss[:width])) / 2
            gap += np.sum(miss[width:] ** 2) / (2 * self.ridge[:width].mean())
        elif self.penalty.l1:  # then all duals shrink until no force exceeds its price
            over = max(float((np.abs(self.pull[:width]) / self.prices[:width] * self.free[:width]).max()) - 1, 0)
            over += np.abs(miss[width:]).sum() / value
            gap = over * (value if kinked else self.value + over * value) + np.vdot(np.abs(miss), np.abs(self.theta))
        return float(gap + kinked * np.abs(miss[width:]).sum())

    def admitted(self) -> Mask:
        """The free coefficients, less the weakest of those that would leave a wall, if these would double the rest."""
        if not self.penalty.l1:
            return self.free
        entering, free = np.flatnonzero(self.free & (self.theta == 0)), self.free.copy()
        room = max(int(np.count_nonzero(free)) - len(entering), FIRST_ENTRANTS, self.rows // ROWS_AN_ENTRANT)
        if len(entering) > room:
            free.flat[entering] = False
            free.flat[entering[smallest(-np.abs(self.gradient.flat[entering]), room)]] = True
            free[self.width :] = True
        return free

    def step(self, solve: Callable[[Mask, Floats | None], Floats], free: Mask) -> Floats:
        """Newton's step within the box. `solve` moves the free entries of a step, or of zero, to their best."""
        step = solve(free, None)
        if not self.walled:
            return step
        least, most = self.low - self.theta, self.high - self.theta
        for _ in range(PASSES):
            clipped = np.clip(step, least, most)
            if not (crossed := clipped != step).any():
                break
            free = free & ~crossed
            step = solve(free, clipped)
        return np.clip(step, least, most)
