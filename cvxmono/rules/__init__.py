"""Acceptance rules."""

from .base import Look, Losses, Rule, Ruling

__all__ = ["Look", "Losses", "Rule", "Ruling"]
