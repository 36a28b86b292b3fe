"""Upper bounds on Rademacher complexity, `R_k(F) = E sup_f mean_i sigma_i f(z_i)`.

Algorithm 2 needs one for the losses. Algorithm 3 needs one for the signs `sgn(loss - y)`, at every fixed y.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

from ..data.tables.arrays import as_number
from ..errors import InputError
from ..storage import Stored
from .classes import HypothesisClass

# The proved bounds allow for rows that miss their declared norm by rounding. A bound of the caller's need not.
ALLOWANCE = 1e-4


class Rademacher:
    """Subclass this for a bound that depends on the data. A fixed bound can be any function of k.

    Attributes:
        random: Whether the bound may fail, with probability at most `level`.
    """

    random: ClassVar[bool] = False

    def of_losses(self, rows: int, level: float) -> float:
        """A bound for the losses. Each is the integral over y of `(1 + sgn(loss - y))/2`, which gives this default."""
        return self.of_signs(rows, level) / 2

    def of_signs(self, rows: int, level: float) -> float:
        """A bound for the signs."""
        raise InputError(
            f"{type(self).__name__} does not bound the signs of the losses, which Algorithm 3 needs. "
            "Use PseudoDimension, or Massart on a finite class."
        )

    def check_class(self, hypotheses: HypothesisClass, rows: int, signs: bool) -> None:
        """Raise `InputError` if the bound is not known to hold for this class. A subclass brings its own proof."""


class _Formula(Rademacher):
    """A fixed bound. It holds for a class wherever it is at least one that is proved for the class."""

    def check_class(self, hypotheses: HypothesisClass, rows: int, signs: bool) -> None:
        def value(bound: Rademacher) -> float:
            return as_number((bound.of_signs if signs else bound.of_losses)(rows, 1.0), "The Rademacher bound")

        proved = [bound for bound in hypotheses.bounds if not (signs and isinstance(bound, LinearNorm))]
        best = min(proved, key=value)
        # No class has a complexity above 1 for the signs, or 1/2 for losses in [0, 1].
        if value(self) < (1 - ALLOWANCE) * min(value(best), 1.0 if signs else 0.5):
            raise InputError(
                f"The Rademacher bound is too small for this class: it is {value(self):.3g} at {rows:,} rows, and the "
                f"least that is proved is {value(best):.3g}, by {best}. Use that, or subclass Rademacher to bring a "
                "proof of your own."
            )


@dataclass(frozen=True)
class Massart(_Formula):
    """Massart's lemma for N hypotheses: `sqrt(2 ln N / k)` for the signs, and half of that for losses in [0, 1].

    Attributes:
        hypotheses: N.
        centred: Whether to use that half, which comes from centring the losses at 1/2.
    """

    hypotheses: int
    centred: bool = True

    def __post_init__(self) -> None:
        as_number(self.hypotheses, "hypotheses", low=1)

    def of_losses(self, rows: int, level: float) -> float:
        return self.of_signs(rows, level) / (2 if self.centred else 1)

    def of_signs(self, rows: int, level: float) -> float:
        return math.sqrt(2 * math.log(self.hypotheses) / rows)

    def check_class(self, hypotheses: HypothesisClass, rows: int, signs: bool) -> None:
        hypotheses.check_size(self, self.hypotheses, 'Name the rule, as in rule="ipm", to get a bound for them.')


@dataclass(frozen=True)
class PseudoDimension(_Formula):
    """Equation (7): `2 sqrt(d ln(e k) / k)` for the signs, where the losses have pseudo-dimension at most d."""

    dimension: int

    def __post_init__(self) -> None:
        as_number(self.dimension, "dimension")

    def of_signs(self, rows: int, level: float) -> float:
        return 2 * math.sqrt(self.dimension * (1 + math.log(rows)) / rows)


@dataclass(frozen=True)
class LinearNorm(_Formula):
    """`L B X / sqrt(k)` for linear models with `|w| <= B` on rows with `|x| <= X`. It serves Algorithm 2 only.

    Attributes:
        lipschitz: L, the Lipschitz constant in the score of the loss after scaling into [0, 1].
        coef_norm: B, with the intercept counted as a coefficient.
        feature_norm: X, with the intercept's constant counted as a feature.
    """

    lipschitz: float
    coef_norm: float
    feature_norm: float

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            as_number(value, name)

    def of_losses(self, rows: int, level: float) -> float:
        return self.lipschitz * self.coef_norm * self.feature_norm / math.sqrt(rows)


@dataclass(frozen=True)
class _Given(Stored, _Formula, record="given_bound"):
    function: Callable[[int], float]

    def of_losses(self, rows: int, level: float) -> float:
        return self.function(rows)

    of_signs = of_losses


def as_rademacher(bound: Rademacher | Callable[[int], float]) -> Rademacher:
    """Take a function of k as a fixed bound for whichever class the rule needs."""
    if isinstance(bound, Rademacher):
        return bound
    if not callable(bound) or isinstance(bound, type):
        raise InputError(f"rademacher must be a bound such as Massart(10), or a function of k, not {bound!r}.")
    return _Given(bound)
