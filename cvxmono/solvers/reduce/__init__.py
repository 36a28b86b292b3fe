"""Smaller programs with the same optimum: screening of rows and columns, and warm starts."""
