"""The ledger, the duels, the guardrails and the alarm: losses in, decisions out."""
