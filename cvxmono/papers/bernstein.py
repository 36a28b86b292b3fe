"""The empirical Bernstein wrapper of the second paper's Appendix D: promote when `mean(g) + xi_k <= 0`.

    xi = sqrt(18 V ln(k M) / k) + 30 ln(k M) / (k - 1)    for k >= 16,

where V is the unbiased variance of g, and `M = 10 N^2` covers the pairs of hypotheses. Under a prior, each pair gets
its own share of the level, so that `N^2` becomes `1 / (prior(new) prior(old))`.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

from ..errors import InputError
from ..gate.rules.losses import Comparison
from .classes import HypothesisClass
from .margin import check_delta, level
from .rademacher import ALLOWANCE
from .wrapper import WrapperRule


@dataclass(frozen=True)
class BernsteinRule(WrapperRule):
    """Wraps any learner over a class of known size. It records xi_k as the radius.

    Attributes:
        hypotheses: N. For an infinite class, a function of k that bounds how many loss vectors it takes to come within
            1/k of every hypothesis's losses on any 2k rows. None takes the models' prior instead.
        delta: None gives the paper's level, so a promotion at k rows is wrong with probability at most 1/k.
            A number bounds the probability that any promotion of the run is wrong.
    """

    price = 45.0
    hypotheses: int | Callable[[int], float] | None = None
    delta: float | None = None

    def __post_init__(self) -> None:
        check_delta(self.delta)
        if self.hypotheses is not None:
            self._count(1)

    def level(self, rows: int) -> float:
        return level(rows, self.delta)

    def check_class(self, hypotheses: HypothesisClass, rows: int) -> None:
        if not (callable(self.hypotheses) and hypotheses.cover):
            super().check_class(hypotheses, rows)
        elif (given := math.log(self._count(rows))) < (1 - ALLOWANCE) * (proved := hypotheses.cover(rows)):
            raise InputError(
                f"The covering number is too small for this class: its logarithm is {given:.3g} at {rows:,} rows, and "
                f'the least that is proved is {proved:.3g}. Or use rule="bernstein" with no bounds.'
            )

    def gap(self, rows: int, variance: float, divergence: float | None = None) -> float:
        """xi_k, for the unbiased variance of g. Without a count, it needs the two models' total divergence."""
        nats = self.divergence(rows, divergence if self.hypotheses is None else None)
        if rows < 16 or nats == math.inf:
            return math.inf
        logarithm = math.log(10 / self.level(rows)) + nats
        return math.sqrt(18 * variance * logarithm / rows) + 30 * logarithm / (rows - 1)

    def bound(self, rows: int, comparison: Comparison) -> tuple[float, float]:
        if comparison.random:
            raise InputError('The Bernstein rule compares single hypotheses. With mixtures use rule="pac-bayes".')
        gap = self.gap(rows, comparison.variance * rows / max(rows - 1, 1), comparison.divergence)
        return gap, comparison.mean + gap
