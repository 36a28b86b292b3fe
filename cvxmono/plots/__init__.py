"""Pictures, in the style of scikit-learn's displays. Drawing needs matplotlib, the `plot` extra."""

from .coefficients import CoefficientDisplay
from .curve import RiskCurveDisplay
from .decisions import DecisionDisplay
from .mixture import MixtureDisplay
from .path import PathDisplay
from .search import SearchDisplay
from .weights import WeightsDisplay

__all__ = [
    "CoefficientDisplay",
    "DecisionDisplay",
    "MixtureDisplay",
    "PathDisplay",
    "RiskCurveDisplay",
    "SearchDisplay",
    "WeightsDisplay",
]
