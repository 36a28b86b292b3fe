"""Pictures, in the style of scikit-learn's displays. Drawing needs matplotlib, the `plot` extra."""

from .curve import RiskCurveDisplay
from .decisions import DecisionDisplay
from .mixture import MixtureDisplay
from .path import PathDisplay
from .weights import WeightsDisplay

__all__ = ["DecisionDisplay", "MixtureDisplay", "PathDisplay", "RiskCurveDisplay", "WeightsDisplay"]
