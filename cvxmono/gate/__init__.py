"""Decides which model is served. It sees losses, and keeps no rows."""

from .betting import Betting
from .betting_certificate import BettingCertificate
from .decision import Decision
from .driver import Geometric
from .history import Audit, History
from .losses import Comparison, Losses
from .planner import rows_needed
from .risks import AbsoluteError, BrierScore, CustomRisk, ErrorRate, LogLoss, PinballError, Risk, SquaredError
from .rule import Look, Prospect, Rule, Ruling

__all__ = [
    "AbsoluteError",
    "Audit",
    "Betting",
    "BettingCertificate",
    "BrierScore",
    "Comparison",
    "CustomRisk",
    "Decision",
    "ErrorRate",
    "Geometric",
    "History",
    "LogLoss",
    "Look",
    "Losses",
    "PinballError",
    "Prospect",
    "Risk",
    "Rule",
    "Ruling",
    "SquaredError",
    "rows_needed",
]
