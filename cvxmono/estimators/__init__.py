"""The scikit-learn estimators."""

from .bounded import Bounds
from .encoder import TableEncoder
from .monotone import MonotoneClassifier, MonotoneRegressor
from .robust import RobustClassifier, RobustRegressor
from .status import DuelStatus, Status

__all__ = [
    "Bounds",
    "DuelStatus",
    "MonotoneClassifier",
    "MonotoneRegressor",
    "RobustClassifier",
    "RobustRegressor",
    "Status",
    "TableEncoder",
]
