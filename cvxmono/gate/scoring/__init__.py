"""Risks, and what a model's output means."""
