"""The scikit-learn estimators."""

from .encoder import TableEncoder
from .monotone import MonotoneClassifier, MonotoneRegressor
from .status import DuelStatus, Status

__all__ = ["DuelStatus", "MonotoneClassifier", "MonotoneRegressor", "Status", "TableEncoder"]
