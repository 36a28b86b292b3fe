"""Decides which model is served. It sees losses, and keeps no rows."""

from .betting import Betting
from .betting_certificate import BettingCertificate
from .decision import Decision
from .driver import Geometric
from .gate import Gate
from .history import Audit, History
from .losses import Comparison, Losses
from .planner import rows_needed
from .risks import (
    AUC,
    AbsoluteError,
    BrierScore,
    CostMatrix,
    CustomRisk,
    ErrorRate,
    LogLoss,
    PinballError,
    ProperScore,
    Risk,
    SquaredError,
    TweedieDeviance,
)
from .rule import Look, Prospect, Rule, Ruling
from .status import DuelStatus, Status

__all__ = [
    "AUC",
    "AbsoluteError",
    "Audit",
    "Betting",
    "BettingCertificate",
    "BrierScore",
    "Comparison",
    "CostMatrix",
    "CustomRisk",
    "Decision",
    "DuelStatus",
    "ErrorRate",
    "Gate",
    "Geometric",
    "History",
    "LogLoss",
    "Look",
    "Losses",
    "PinballError",
    "ProperScore",
    "Prospect",
    "Risk",
    "Rule",
    "Ruling",
    "SquaredError",
    "Status",
    "TweedieDeviance",
    "rows_needed",
]
