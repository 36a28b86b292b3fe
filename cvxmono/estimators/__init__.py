"""The scikit-learn estimators."""

from .declared.bounds import Bounds
from .encoder import TableEncoder
from .monotone.export import Predictor
from .monotone.models import MonotoneClassifier, MonotoneRegressor
from .robust.models import RobustClassifier, RobustClassifierCV, RobustRegressor, RobustRegressorCV

__all__ = [
    "Bounds",
    "MonotoneClassifier",
    "MonotoneRegressor",
    "Predictor",
    "RobustClassifier",
    "RobustClassifierCV",
    "RobustRegressor",
    "RobustRegressorCV",
    "TableEncoder",
]
