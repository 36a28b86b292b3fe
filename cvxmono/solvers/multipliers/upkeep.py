"""Which preconditioner to use: the one at hand, until iterating with it has cost as much as a better one would."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from ...data.matrices.matrix import Design
from ...data.tables.arrays import Floats
from .. import costs
from .hessian import Hessian, single
from .preconditioner import Preconditioner, gram_factor

QUICK = 6  # iterations, within which no preconditioner could save much
LONGEST = 100  # iterations for one system; the line search makes use of any descent
SAVED = 0.7  # of the iterations, by a better preconditioner
TRIFLE = 2  # iterations; a factor that costs fewer is built without a try of the diagonal
EAGER = 30  # iterations; a factor that costs fewer is built at every step, once a restless Hessian has needed one
SAMPLE = 8  # rows for each column of a Gram matrix, which bring the condition number to about 4
FACTOR_BYTES = 20  # for each entry of a factor, while it is made
SPARE_BYTES = 40e6  # that a factor may take, however small X is
LEAST_RIDGE = 1e-4  # of a column's curvature, for a preconditioner that whitens by the ridge alone


class Matrices(NamedTuple):
    """What a preconditioner is made from.

    Attributes:
        design: The one whose rows the Hessian has picked from.
        spread: The diagonal of the rows' part of the Hessian, once the `means` are taken off the columns.
        iteration: The seconds of one product with the Hessian.
        is_diagonal: Whether the penalty's Hessian is.
    """

    hessian: Hessian
    design: Design
    spread: Floats
    means: Floats
    iteration: float
    is_diagonal: bool


class Upgrade(NamedTuple):
    """A better preconditioner that has not been built yet, and its seconds."""

    cost: float
    build: Callable[[], Preconditioner]


class Upkeep:
    """The account of the time that one run spends on its Newton steps.

    Args:
        is_restless: Whether the Hessian changes so much from step to step that an old factor is of little use.
        entries: Those of X.

    Attributes:
        work: The modelled seconds of all steps so far.
        iterated: Those of the iterations since a preconditioner was last built.
        eager: The cost below which one is built at every step.
        factor: The last Gram matrix's inverse factor, which serves until it has cost too much.
        largest: The most unknowns whose factor takes no more memory than X.
        is_wide: Whether a better preconditioner would be one over the rows, which serves for one step alone.
    """

    def __init__(self, is_restless: bool, entries: int) -> None:
        self.is_restless = is_restless
        self.largest = ((8 * entries + SPARE_BYTES) / FACTOR_BYTES) ** 0.5
        self.work = 0.0
        self.iterated = 0.0
        self.eager = 0.0
        self.factor: Floats | None = None
        self.is_wide = False

    def begin_step(self, seconds: float) -> None:
        """Past iterations count for less where a preconditioner would not have lasted."""
        self.work += seconds
        if self.is_restless or self.is_wide:
            self.iterated /= 2

    def count_iterations(self, seconds: float) -> None:
        self.work += seconds
        self.iterated += seconds

    def at_hand(self, matrices: Matrices, mask: Floats | None) -> Preconditioner:
        """The last factor, or else the diagonal."""
        hessian = matrices.hessian
        if self.factor is not None:
            return Preconditioner(hessian, self.factor, mask)
        if hessian.ridge.ndim == 2 and mask is None:  # one diagonal serves all classes
            diagonal = matrices.spread + hessian.ridge[:, 0]
        else:
            diagonal = (matrices.spread + hessian.ridge.T).T.ravel()
        return Preconditioner(hessian, single(diagonal**-0.5), mask, matrices.means)

    def upgrade(self, matrices: Matrices, mask: Floats | None) -> Upgrade:
        """The cheapest preconditioner that is better than the one at hand."""
        table, ridge = matrices.hessian.design.table, matrices.hessian.ridge
        count, width = table.shape
        is_shared = ridge.ndim == 2 and mask is None and self.factor is None
        size = width if is_shared else ridge.size
        enough = SAMPLE * size // 2 if size > width else SAMPLE * size  # a row with several classes counts for more
        sample = min(max(enough, costs.gram_rows(table, size, matrices.iteration)), count)
        by_columns = costs.gram(table, sample, size) + 2 * costs.cholesky(size) if size <= self.largest else np.inf

        rows_fit = ridge.ndim == 1 and count < min(width, self.largest, table.few + 1)
        self.is_wide = rows_fit and costs.kernel(table, count) < by_columns
        if self.is_wide and matrices.is_diagonal:  # it would not hold the groups of a group lasso
            return Upgrade(costs.kernel(table, count), partial(self._by_rows, matrices, mask))
        return Upgrade(by_columns, partial(self._by_columns, matrices, mask, is_shared, sample))

    def is_due(self, upgrade: Upgrade, iteration: float) -> bool:
        """Whether it is so cheap that the preconditioner at hand is not worth a try."""
        has_good_factor = self.factor is not None and not self.is_restless
        return upgrade.cost < (self.eager if has_good_factor else max(self.eager, TRIFLE * iteration))

    def patience(self, upgrade: Upgrade, iteration: float, ahead: float) -> int:
        """The iterations after which it would have paid, if the work `ahead` is so many times that done."""
        worth = (upgrade.cost / (SAVED * ahead) - self.iterated) / iteration
        return int(np.fmin(max(worth, QUICK), LONGEST))

    def note_slowness(self, iteration: float) -> None:
        """The preconditioner at hand was not enough, and on a restless Hessian it will not be the next time."""
        if self.is_restless:
            self.eager = EAGER * iteration

    def built(self, upgrade: Upgrade) -> Preconditioner:
        self.work += upgrade.cost
        self.iterated = 0.0
        return upgrade.build()

    def _by_columns(self, matrices: Matrices, mask: Floats | None, is_shared: bool, sample: int) -> Preconditioner:
        hessian = matrices.hessian
        self.factor = gram_factor(hessian, matrices.design.row_sizes[hessian.kept], sample, is_shared, mask)
        return Preconditioner(hessian, self.factor, mask)

    def _by_rows(self, matrices: Matrices, mask: Floats | None) -> Preconditioner:
        self.factor = None
        diagonal = np.maximum(matrices.hessian.ridge, LEAST_RIDGE * matrices.spread)
        return Preconditioner(matrices.hessian, single(diagonal**-0.5), mask, every_row=True)
