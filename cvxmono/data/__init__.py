"""Checked arrays and frames, and the products with X."""
