"""The inverse of a matrix on its free entries, kept up as a few of them come and go."""

from collections.abc import Callable

import numpy as np

from ...data.tables.arrays import Floats, Indices, Mask
from ..linear.direct import factorise, inverse_factor

HELD = 0.1, 20  # the share of the factor's entries, and the number besides, that may be held before it is made anew


class FreeInverse:
    """`T' T` is the inverse on the `members`. T is triangular, so a new member only adds a row to it.

    A member that is no longer free is held at zero, by projecting its column of T out.
    """

    def __init__(self) -> None:
        self.members: Indices = np.empty(0, np.intp)
        self._room = np.zeros((0, 0))
        self._held: Indices = np.empty(0, np.intp)

    def clear(self) -> None:
        """Forget the matrix."""
        self.members = self._held = np.empty(0, np.intp)

    def cover(self, free: Mask, block: Callable[[Indices, Indices], Floats]) -> None:
        """Get ready for these free entries. `block` gives the matrix's entries in some rows and columns."""
        held = np.flatnonzero(~free[self.members])
        if len(held) > HELD[0] * len(self.members) + HELD[1]:
            self.clear()
            held = self._held
        outside = free.copy()
        outside[self.members] = False
        if joined := outside.any():
            self._join(np.flatnonzero(outside), block)
        if len(held) and (joined or not np.array_equal(held, self._held)):
            self._columns = self._factor[:, held]
            self._kernel = factorise(self._columns.T @ self._columns)
        self._held = held

    def __call__(self, residual: Floats) -> Floats:
        members = self.members
        white = self._factor @ residual[members]
        if len(self._held):
            white -= self._columns @ self._kernel(white @ self._columns)
        step = np.zeros(len(residual))
        step[members] = white @ self._factor
        step[members[self._held]] = 0
        return step

    @property
    def _factor(self) -> Floats:
        return self._room[: len(self.members), : len(self.members)]

    def _join(self, new: Indices, block: Callable[[Indices, Indices], Floats]) -> None:
        old, members = self._factor, np.append(self.members, new)
        count = len(old)
        size = len(members)
        rows = block(new, members)
        white = rows[:, :count] @ old.T
        corner = inverse_factor(rows[:, count:] - white @ white.T, rows[:, count:].diagonal())
        if size > len(self._room):
            self._room = np.zeros((size + size // 2,) * 2)
            self._room[:count, :count] = old
        self._room[count:size, :count] = -corner @ (white @ old)
        self._room[count:size, count:size] = corner
        self.members = members
