"""Algorithm 3: `r_k = 2 M R_k + M sqrt(ln(2 M k) / (2k))`, where R_k bounds the signs and the loss takes M values.

A general loss is rounded to `M_k = ceil((4 R_k + sqrt(4 ln(2k) / k))^(-1/2))` values, which adds `2/M_k` to `2/k`.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from ..data.tables.arrays import as_number
from ..errors import InputError
from ..gate.rules.losses import Comparison
from ..program.balls.spread import Spread
from .classes import HypothesisClass
from .margin import UniformRule
from .template import make_ball

UNSOUND = "unsound: the printed test can promote a worse model"


@dataclass(frozen=True, eq=False)
class TVRule(UniformRule):
    """Algorithm 3 with its test repaired: promote when `mean(g) + r_k + delta_k <= 0`.

    Attributes:
        levels: M, the number of values that a discrete loss can take. None is the general variant.
        ball: What line 7 minimises: `Spread` as printed, or the true worst case `TV`.
    """

    levels: int | None = None
    ball: Callable[[float], Any] = Spread

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.levels is not None:
            as_number(self.levels, "levels", low=1)
        if not callable(self.ball):
            raise InputError(f"ball must be the class Spread or TV, but is {self.ball!r}.")
        if not self.rademacher.random:
            self.radius(1)  # Refuses a bound that does not cover the signs.

    def rounded_levels(self, rows: int) -> int:
        """M, or line 5's M_k."""
        if self.levels is not None:
            return self.levels
        complexity = self.complexity(self.rademacher.of_signs, rows)
        return math.ceil((4 * complexity + math.sqrt(4 * math.log(2 / self.level(rows)) / rows)) ** -0.5)

    def radius(self, rows: int) -> float:
        levels = self.rounded_levels(rows)
        complexity = self.complexity(self.rademacher.of_signs, rows)
        return levels * (2 * complexity + math.sqrt(math.log(2 * levels / self.level(rows)) / (2 * rows)))

    def margin(self, rows: int) -> float:
        return 2 / rows + (2 / self.rounded_levels(rows) if self.levels is None else 0)

    def training_ball(self, rows: int) -> Any:
        return make_ball(self.ball, self.radius(rows))

    def check_class(self, hypotheses: HypothesisClass, rows: int) -> None:
        if self.levels is not None and self.levels < hypotheses.levels:
            found = "infinitely many" if hypotheses.levels == math.inf else hypotheses.levels
            raise InputError(
                f"levels is {self.levels}, but the losses take {found} values. levels=None suits any loss."
            )
        self.rademacher.check_class(hypotheses, rows, signs=True)

    def bound(self, rows: int, comparison: Comparison) -> tuple[float, float]:
        radius = self.radius(rows)
        return radius, comparison.mean + radius

    def excess_risk(self, rows: int) -> float:
        """Theorem 6, sharpened: `2 r_k + delta_k + 2 e_k`, with `e_k = R_k + sqrt(ln(2k) / (2k))`.

        Line 7 costs r_k, the test costs `r_k + delta_k`, and no empirical risk is off by more than e_k.
        """
        complexity = self.complexity(self.rademacher.of_signs, rows)
        error = complexity + math.sqrt(math.log(2 / self.level(rows)) / (2 * rows))
        return 2 * self.radius(rows) + self.margin(rows) + 2 * error


@dataclass(frozen=True, eq=False)
class PublishedTVRule(TVRule):
    """Algorithm 3 as printed, with `mean(g) + r_k (max g - min g) + delta_k <= 0`, for reproducing the paper.

    It is unsound: the range of g on the sample is zero whenever all rows agree. Every record says so.
    """

    def bound(self, rows: int, comparison: Comparison) -> tuple[float, float]:
        if comparison.spread is None:
            raise InputError('The printed test needs the range of the losses. With a posterior use rule="pac-bayes".')
        radius = self.radius(rows)
        return radius, comparison.mean + radius * comparison.spread

    def note(self, certificate: Any) -> str:
        return UNSOUND

    def doubts(self, decisions: Sequence[Any]) -> list[str]:
        return ["The printed test is unsound, so its promotions prove nothing of the risk."]

    def excess_risk(self, rows: int) -> float:
        """One r_k more than for the repaired test, since the range of g can be 2."""
        return super().excess_risk(rows) + self.radius(rows)
