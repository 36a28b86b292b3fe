"""Guarded risks: each is one fixed function of a model and a row, with values in [0, 1]."""

from .base import CustomRisk, Risk
from .classes import AUC, BrierScore, CostMatrix, ErrorRate, LogLoss, ProperScore
from .targets import AbsoluteError, HuberError, PinballError, SquaredError, TweedieDeviance

__all__ = [
    "AUC",
    "AbsoluteError",
    "BrierScore",
    "CostMatrix",
    "CustomRisk",
    "ErrorRate",
    "HuberError",
    "LogLoss",
    "PinballError",
    "ProperScore",
    "Risk",
    "SquaredError",
    "TweedieDeviance",
]
