"""The scikit-learn estimators."""

from .declared.bounds import Bounds
from .encoder import TableEncoder
from .monotone.models import MonotoneClassifier, MonotoneRegressor
from .monotone.status import DuelStatus, Status
from .robust.models import RobustClassifier, RobustRegressor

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
