"""Stored state: pickles of plain, versioned records, and JSON files. Saved files name `blank` by this path."""

from .records import Saved, Stored, blank, publish

__all__ = ["Saved", "Stored", "blank", "publish"]

blank.__module__ = __name__
