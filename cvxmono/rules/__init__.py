"""Acceptance rules, the bounds that they rest on, and a planner."""

from .base import Look, Prospect, Rule, Ruling
from .bernstein import BernsteinRule
from .betting import Betting
from .betting_certificate import BettingCertificate
from .brackets import Refusal
from .evidence import Comparison, Losses
from .freegrad import ConfidenceSequence, confidence_sequence, freegrad_wealth
from .ipm import IPMRule, TableIPMRule
from .margin import FormulaRule
from .pac_bayes import PacBayesRule
from .planner import rows_needed
from .rademacher import LinearNorm, Massart, PseudoDimension, Rademacher
from .template import BallCertificate, TemplateRule
from .tv import PublishedTVRule, TVRule

__all__ = [
    "BallCertificate",
    "BernsteinRule",
    "Betting",
    "BettingCertificate",
    "Comparison",
    "ConfidenceSequence",
    "FormulaRule",
    "IPMRule",
    "LinearNorm",
    "Look",
    "Losses",
    "Massart",
    "PacBayesRule",
    "Prospect",
    "PseudoDimension",
    "PublishedTVRule",
    "Rademacher",
    "Refusal",
    "Rule",
    "Ruling",
    "TVRule",
    "TableIPMRule",
    "TemplateRule",
    "confidence_sequence",
    "freegrad_wealth",
    "rows_needed",
]
