"""Linear models as a class that is fixed before the rows arrive, which the papers' rules need."""
