"""Sums over the rows of X, in memory or on Dask."""
