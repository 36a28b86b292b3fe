"""The PAC-Bayes wrapper of the second paper: promote when `mean(g) + xi_k <= 0`.

With `eps = 2 (rho + 1) (KL(new || P0) + KL(old || P0) + ln(phi / delta)) / k` and V the variance of g,

    xi = sqrt(eps (V + 4/k) / (1 - eps)) + 2 eps / ((rho + 1) (1 - eps))    for two points,
    xi = sqrt(eps (V + 4/k)) + 2 eps (rho + 2) / (rho + 1)                  for any posteriors.
"""

import math
from dataclasses import dataclass

from ..data.tables.arrays import as_number
from ..gate.rules.losses import Comparison
from .freegrad import half_width
from .wrapper import WrapperRule


@dataclass(frozen=True)
class PacBayesRule(WrapperRule):
    """Wraps any learner whose outputs have a finite divergence from a prior. It records xi_k as the radius.

    Attributes:
        hypotheses: N, for points under a uniform prior. It is used when the learner reports no divergence.
        delta: The probability that the risk ever rises during the run.
        exponent: b, for the in-expectation form: delta becomes `k^-b`, and `E risk_k <= E risk_(k-1) + k^-b`.
        rho: The ratio of the scales that are mixed, above 1.
    """

    price = 6.0
    hypotheses: int | None = None
    delta: float = 0.05
    exponent: float | None = None
    rho: float = 2.0

    def __post_init__(self) -> None:
        as_number(self.delta, "delta", high=1, strict=True)
        as_number(self.rho, "rho", low=1, strict=True)
        if self.hypotheses is not None:
            as_number(self.hypotheses, "hypotheses", low=1)
        if self.exponent is not None:
            as_number(self.exponent, "exponent", strict=True)

    def level(self, rows: int) -> float:
        return self.delta if self.exponent is None else max(rows**-self.exponent, 1e-300)

    def gap(self, rows: int, variance: float, divergence: float | None = None, *, random: bool = False) -> float:
        """xi_k, for the variance of g and the two models' total divergence from the prior."""
        log_level = math.log(self.delta) if self.exponent is None else -self.exponent * math.log(rows)
        nats = self.divergence(rows, divergence)
        # (g + 1)/2 lies in [0, 1].
        return 2 * float(half_width(float(rows), variance / 4, nats, log_level, self.rho, random=random))

    def bound(self, rows: int, comparison: Comparison) -> tuple[float, float]:
        gap = self.gap(rows, comparison.variance, comparison.divergence, random=comparison.random)
        return gap, comparison.mean + gap
