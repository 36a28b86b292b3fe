"""Risk curves: how a learner's true risk moves as rows arrive."""

from .baselines import MTHT, MTSimple
from .cases import dipping, loog_absolute, loog_squared, peaking
from .distributions import Distribution, LossTable, Population, Sampler
from .exact import exact_risk_curve
from .exactly_monotone import ExactlyMonotone
from .learners import LeastAbsoluteSlope, LeastSquaresClassifier
from .result import RiskCurve
from .sampled import risk_curve

__all__ = [
    "MTHT",
    "Distribution",
    "ExactlyMonotone",
    "LeastAbsoluteSlope",
    "LeastSquaresClassifier",
    "LossTable",
    "MTSimple",
    "Population",
    "RiskCurve",
    "Sampler",
    "dipping",
    "exact_risk_curve",
    "loog_absolute",
    "loog_squared",
    "peaking",
    "risk_curve",
]
