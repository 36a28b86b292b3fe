"""Acceptance rules."""

from .base import Look, Prospect, Rule, Ruling
from .evidence import Comparison, Losses

__all__ = ["Comparison", "Look", "Losses", "Prospect", "Rule", "Ruling"]
