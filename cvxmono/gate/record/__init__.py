"""Decisions, their audit, the status and the report."""
