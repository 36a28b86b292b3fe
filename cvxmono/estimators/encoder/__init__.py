"""`TableEncoder`, and the encodings of single columns."""

from .table import TableEncoder

__all__ = ["TableEncoder"]
