"""Convex losses of a linear score."""

from . import expression as expression  # which `Loss.from_cvxpy` needs
from .base import Loss, Pieces
from .binomial import Binomial
from .hinge import Hinge
from .huber import Huber
from .links import Link
from .logistic import Logistic
from .multinomial import Multinomial
from .quantile import Absolute, Quantile
from .squared import Squared
from .squared_hinge import SquaredHinge
from .tweedie import Gamma, Poisson, Tweedie

__all__ = [
    "Absolute",
    "Binomial",
    "Gamma",
    "Hinge",
    "Huber",
    "Link",
    "Logistic",
    "Loss",
    "Multinomial",
    "Pieces",
    "Poisson",
    "Quantile",
    "Squared",
    "SquaredHinge",
    "Tweedie",
]
