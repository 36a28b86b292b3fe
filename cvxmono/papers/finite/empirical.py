"""The data-driven Rademacher bounds (5) and (11), with their suprema computed exactly."""

import math
from functools import cached_property
from typing import Any

import numpy as np
from scipy.stats import rankdata

from ...data.tables.arrays import Floats, Indices
from ...errors import InputError
from ..classes import HypothesisClass
from ..rademacher import Rademacher
from .sample import Sample


class EmpiricalRademacher(Rademacher):
    """`max(0, supremum + sqrt(2 ln(2k) / k))` for one draw of signs. At k it reads only the first k rows.

    The supremum is that of `mean sigma_i loss(h, z_i)` over h in (5), and that of `mean sigma_i sgn(loss(h, z_i) - y)`
    over h and y in (11). Each k of (11) takes time proportional to the hypotheses times their distinct losses.

    Args:
        table: The hypotheses, as `learn_finite` takes them.
        rows: The rows of the run, likewise.
        risk: The risk of fitted models, likewise.
        random_state: Seeds the signs.

    Attributes:
        signs: sigma, one for each row.
    """

    random = True

    def __init__(self, table: Any, rows: Any = None, *, risk: Any = None, random_state: Any = 0) -> None:
        self._sample = table if isinstance(table, Sample) else Sample.checked(table, rows, risk)
        # A child stream, so that the signs are independent of rows that were drawn with the same seed.
        (generator,) = np.random.default_rng(random_state).spawn(1)
        self.signs = np.where(generator.random(len(self._sample.rows)) < 0.5, -1.0, 1.0)
        self._summed, self._sums = 0, np.empty(0)

    def of_losses(self, rows: int, level: float) -> float:
        self._check(rows)
        return _with_slack(self._best_sums[rows - 1], rows, level)

    def of_signs(self, rows: int, level: float) -> float:
        self._check(rows)
        ranks = self._ranks
        if not 0 < self._summed <= rows:
            self._summed, self._sums = 0, np.zeros((len(ranks), ranks.max() + 1))
        fresh = slice(self._summed, rows)
        np.add.at(self._sums, (np.arange(len(ranks))[:, None], ranks[:, self._sample.rows[fresh]]), self.signs[fresh])
        self._summed = rows
        # A threshold y flips the signs of the rows whose loss lies below it, which may be none.
        flipped = min(np.cumsum(self._sums, axis=1).min(), 0.0)
        return _with_slack(self._sums[0].sum() - 2 * flipped, rows, level)

    def check_class(self, hypotheses: HypothesisClass, rows: int, signs: bool) -> None:
        own, other = self._sample, hypotheses.sample
        if other is own:
            return
        if other is None:
            raise InputError("EmpiricalRademacher takes its supremum over a finite class, which linear models are not.")
        shared = min(len(own.rows), len(other.rows))
        if len(own.table) != len(other.table) or not all(
            map(np.array_equal, own.blocks(0, shared), other.blocks(0, shared))
        ):
            raise InputError("EmpiricalRademacher must be built on the same hypotheses and rows as the run.")

    @cached_property
    def _best_sums(self) -> Floats:
        best = np.empty(len(self.signs))
        carried = np.zeros((1, 1))
        start = 0
        for block in self._sample.blocks(0, len(best)):
            stretch = slice(start, start + block.shape[1])
            sums = carried + np.cumsum(block * self.signs[stretch], axis=1)
            best[stretch], carried, start = sums.max(axis=0), sums[:, -1:], stretch.stop
        return best

    @cached_property
    def _ranks(self) -> Indices:
        return rankdata(self._sample.table, method="dense", axis=1).astype(np.intp) - 1

    def _check(self, rows: int) -> None:
        if not 1 <= rows <= len(self.signs):
            raise InputError(f"This data-driven bound holds {len(self.signs)} rows, so it has no value at {rows}.")


def _with_slack(best_sum: float, rows: int, level: float) -> float:
    return max(float(best_sum) / rows + math.sqrt(2 * math.log(2 / level) / rows), 0.0)
