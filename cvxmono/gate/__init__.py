"""Decides which model is served. It sees losses, and keeps no rows."""

from .gate import Gate
from .record.certificate import BettingCertificate
from .record.decision import Decision, GuardrailResult
from .record.history import Audit, History
from .record.report import Report
from .record.status import DuelStatus, Status
from .referee.betting import Betting
from .referee.guardrails import Guardrail
from .referee.referee import Referee
from .rules.driver import Geometric
from .rules.losses import Comparison, Losses
from .rules.planner import rows_needed
from .rules.rule import Look, Prospect, Rule, Ruling
from .scoring.risks import (
    AUC,
    AbsoluteError,
    BrierScore,
    CostMatrix,
    CustomRisk,
    ErrorRate,
    HuberError,
    LogLoss,
    PinballError,
    ProperScore,
    Risk,
    SquaredError,
    TweedieDeviance,
)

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
    "Guardrail",
    "GuardrailResult",
    "History",
    "HuberError",
    "LogLoss",
    "Look",
    "Losses",
    "PinballError",
    "ProperScore",
    "Prospect",
    "Referee",
    "Report",
    "Risk",
    "Rule",
    "Ruling",
    "SquaredError",
    "Status",
    "TweedieDeviance",
    "rows_needed",
]
