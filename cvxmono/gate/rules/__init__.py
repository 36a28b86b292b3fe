"""What a rule is, and the plain driver on which the papers' rules run."""
