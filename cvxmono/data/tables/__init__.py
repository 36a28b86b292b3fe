"""Frames, their cells, and checked arrays. Types are settled here, once."""
