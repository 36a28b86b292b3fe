"""The proximal method of multipliers, which needs only products with X."""
