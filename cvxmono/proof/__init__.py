"""The judge, which trusts no solver, and the certificates that it signs."""

from .certificate import Certificate
from .evaluation import Evaluation
from .solution import Path, Solution

__all__ = ["Certificate", "Evaluation", "Path", "Solution"]
