"""Acceptance rules."""

from .base import Look, Prospect, Rule, Ruling
from .betting import Betting
from .betting_certificate import BettingCertificate
from .evidence import Comparison, Losses

__all__ = ["Betting", "BettingCertificate", "Comparison", "Look", "Losses", "Prospect", "Rule", "Ruling"]
