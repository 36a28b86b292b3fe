"""What the second paper's two rules share: promote when `mean(g) + xi_k <= 0`, where xi_k grows with g's variance."""

import math
from abc import abstractmethod
from typing import Any, ClassVar

from ..data.tables.arrays import as_number
from ..errors import InputError
from ..gate.rules.losses import Comparison
from .classes import HypothesisClass
from .margin import FormulaRule


class WrapperRule(FormulaRule):
    """Wraps any learner over a counted class, or over a class with a prior. It records xi_k as the radius.

    Attributes:
        price: About how much one nat of divergence adds to `k xi_k`, near the row at which a challenger can first pass.
    """

    needs_class = True
    price: ClassVar[float]
    hypotheses: Any

    @abstractmethod
    def level(self, rows: int) -> float:
        """The probability with which the gap may fail at this row count."""

    def margin(self, rows: int) -> float:
        return 0.0

    def check_class(self, hypotheses: HypothesisClass, rows: int) -> None:
        if self.hypotheses is not None:
            hypotheses.check_size(self, self._count(rows), "Leave out the count, and they are rounded to a code.")
        elif not hypotheses.prior:
            raise InputError(f"{type(self).__name__} needs a prior, which bounds do not give. Leave out the bounds.")

    def could_accept(self, rows: int, prospect: Any) -> bool | None:
        # Without a count of hypotheses, the best case is no divergence at all.
        least = 0.0 if self.hypotheses is None else None
        return self.bound(rows, Comparison(0.0, prospect.improvement, prospect.variance, None, least))[1] <= 0

    def excess_risk(
        self,
        rows: int,
        *,
        beta: float = 0.0,
        constant: float = 1.0,
        base: float | None = None,
        divergence: float | None = None,
        random: bool = False,
    ) -> float:
        """Theorem 9 and Proposition 10, with constants: how far the served risk can exceed the best in the class.

        It holds after a decision at `rows` rows, and fails with at most twice the rule's own probability. It falls
        like `rows^(-1 / (2 - beta))`, up to logarithms.

        Args:
            rows: k.
            beta: With `constant`, the Bernstein condition `E x^2 <= constant * (E x)^beta`, where x is any
                hypothesis's loss less the best one's. The defaults always hold.
            constant: B in that condition.
            base: A bound on the challenger's own excess risk. None means that it minimises the empirical risk.
            divergence: A bound on the total divergence of any two of the served model, the challenger and the best
                hypothesis. None means `2 ln N`.
            random: Whether the models are posteriors.
        """
        as_number(beta, "beta", high=1)
        as_number(constant, "constant", strict=True)
        nats = self.divergence(int(as_number(rows, "rows", low=1)), divergence)

        def gap(second_moment: float) -> float:
            tie = Comparison(
                challenger_risk=0.0,
                incumbent_risk=0.0,
                variance=min(second_moment, 1.0),
                spread=None,
                divergence=nats,
                random=random,
            )
            return self.bound(rows, tie)[0]

        # Each pass turns a true bound into a true bound, so it is safe to stop at any of them.
        excess, earlier = 1.0, math.inf
        while excess < earlier * (1 - 1e-6):
            moment = (math.e - 1) * constant * excess**beta + (nats - math.log(self.level(rows))) / rows
            rest = gap(moment) if base is None else as_number(base, "base") + gap(4 * moment)
            excess, earlier = min(excess, rest + gap(4 * moment)), excess
        return excess

    def divergence(self, rows: int, reported: float | None) -> float:
        """Two models' total divergence from the prior: what they report, or else `2 ln N`."""
        if reported is not None:
            return reported
        if self.hypotheses is None:
            raise InputError(
                f"{type(self).__name__} needs hypotheses=N, or the divergence of models that have a prior."
            )
        return 2 * math.log(self._count(rows))

    def _count(self, rows: int) -> float:
        return as_number(self.hypotheses(rows) if callable(self.hypotheses) else self.hypotheses, "hypotheses", low=1)
