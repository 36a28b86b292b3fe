"""The empirical Bernstein wrapper of the second paper's Appendix D: promote when `mean(g) + xi_k <= 0`.

    xi = sqrt(18 V ln(k M) / k) + 30 ln(k M) / (k - 1)    for k >= 16,

where V is the unbiased variance of g, and `M = 10 N^2` covers the pairs of hypotheses.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

from ..data.arrays import as_number
from ..errors import InputError
from ..gate.losses import Comparison
from .classes import HypothesisClass
from .margin import FormulaRule, check_delta, level


@dataclass(frozen=True)
class BernsteinRule(FormulaRule):
    """Wraps any learner over a class of known size. It records xi_k as the radius.

    Attributes:
        hypotheses: N. For an infinite class, a function of k that bounds how many loss vectors it takes to come within
            1/k of every hypothesis's losses on any 2k rows.
        delta: None gives the paper's level, so a promotion at k rows is wrong with probability at most 1/k.
            A number bounds the probability that any promotion of the run is wrong.
    """

    needs_class = True
    hypotheses: int | Callable[[int], float]
    delta: float | None = None

    def __post_init__(self) -> None:
        check_delta(self.delta)
        self._cover(1)

    def gap(self, rows: int, variance: float) -> float:
        """xi_k, for the unbiased variance of g."""
        if rows < 16:
            return math.inf
        logarithm = math.log(10 / level(rows, self.delta)) + 2 * math.log(self._cover(rows))
        return math.sqrt(18 * variance * logarithm / rows) + 30 * logarithm / (rows - 1)

    def margin(self, rows: int) -> float:
        return 0.0

    def check_class(self, hypotheses: HypothesisClass, rows: int) -> None:
        hypotheses.check_size(self, self._cover(rows), 'Use rule="bernstein", which rounds them to a code.')

    def bound(self, rows: int, comparison: Comparison) -> tuple[float, float]:
        if comparison.random:
            raise InputError('The Bernstein rule compares single hypotheses. With mixtures use rule="pac-bayes".')
        gap = self.gap(rows, comparison.variance * rows / max(rows - 1, 1))
        return gap, comparison.mean + gap

    def _cover(self, rows: int) -> float:
        return as_number(self.hypotheses(rows) if callable(self.hypotheses) else self.hypotheses, "hypotheses", low=1)
