"""Risk curves: how a learner's true risk moves as rows arrive."""

from .baselines import MTHT, MTSimple
from .learners import LeastAbsoluteSlope, LeastSquaresClassifier

__all__ = ["MTHT", "LeastAbsoluteSlope", "LeastSquaresClassifier", "MTSimple"]
