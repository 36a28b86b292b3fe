"""Which Newton block each term of a penalty has, and the block of the group lasso."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from ...data.tables.arrays import Floats
from ...program.constraints import Linear
from ...program.penalty import Penalty
from ...program.shrinkage import GroupLasso, Lasso
from ...program.terms import Box, Sphere
from .cones import Cones
from .limits import BoxBlock, LassoBlock, Limit, LinearBlock, SphereBlock
from .pairs import Pairs


class GroupLassoBlock(Limit):
    """`prices . tops` with a cone `|v_g| <= top_g` for each group. The tops are eliminated, which leaves

    stiffness (I - 2 k k' / (2 k_top^2 - 1))

    as each group's Hessian in v, where k is the part of the cone's axis that belongs to v.
    """

    shape = (0,)
    coupled = True

    def __init__(self, term: GroupLasso) -> None:
        self.priced, self.size = np.flatnonzero(term.priced), term.scale.size
        self.scale = term.scale.ravel()[self.priced]
        groups, owners = np.unique(term.spread(np.arange(len(term.prices))).ravel()[self.priced], return_inverse=True)
        self.prices, self.cone = term.prices[groups], Cones(owners, len(groups))
        self.cones = [self.cone]

    def begin(self, pairs: Pairs, coef: Floats, room: float) -> None:
        tail, cone = self.scale * coef[self.priced], self.cone
        reach = np.sqrt(cone.inner(self.scale, self.scale))  # the size of a group whose coefficients are 1
        self.tops = np.sqrt(cone.inner(tail, tail)) + room * np.minimum(reach, 1 / (cone.count * self.prices))
        cone.begin(np.concatenate([self.tops, tail]), self.prices)

    def measure(self, coef: Floats) -> float:
        self.cone.measure(np.concatenate([self.tops, self.scale * coef[self.priced]]))
        return float(self.prices @ self.tops)

    def eliminate(self) -> tuple[Floats, None]:
        cone = self.cone
        cone.linearise()
        head, axis = cone.split(cone.k)
        self.corner = cone.stiffness * (2 * head**2 - 1)
        self.cross = cone.spread(2 * cone.stiffness * head) * axis
        entries = cone.spread(np.sqrt(2 / self.corner) * cone.stiffness) * axis * self.scale
        self.relief = sparse.csr_array((entries, (cone.owners, self.priced)), (cone.count, self.size))
        return self._per_coefficient(cone.spread(cone.stiffness) * self.scale**2), None

    def gradient(self) -> Floats:
        top, tail = self.cone.split(self.cone.pull)
        self.slip = (top - self.prices) / self.corner
        return self._per_coefficient(self.scale * (self.cross * self.cone.spread(self.slip) - tail))

    def follow(self, change: Floats) -> None:
        move = self.scale * change[self.priced]
        self.lift = self.slip - self.cone.inner(self.cross, move) / self.corner
        self.cone.follow(np.concatenate([self.lift, move]))

    def advance(self, step: float, dual_step: float) -> None:
        self.tops = self.tops + step * self.lift

    def _per_coefficient(self, values: Floats) -> Floats:
        return np.bincount(self.priced, values, self.size).astype(float)


BLOCKS: dict[type, Callable[[Any], Limit]] = {
    Lasso: LassoBlock,
    GroupLasso: GroupLassoBlock,
    Box: BoxBlock,
    Sphere: SphereBlock,
    Linear: LinearBlock,
}


def limits_of(penalty: Penalty) -> list[Limit]:
    """The blocks of a penalty's terms. The ridge is smooth, and needs none."""
    return [BLOCKS[type(term)](term) for term in penalty.terms if type(term) in BLOCKS]
