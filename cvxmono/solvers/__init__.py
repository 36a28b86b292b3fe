"""The backends that solve a program. None of them names a concrete loss or ball."""
