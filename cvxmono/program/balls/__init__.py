"""Sets of distributions that an adversary may choose from."""

from . import expression as expression  # which `Ball.from_cvxpy` needs
from .base import Ball, WorstCase
from .chi_square import ChiSquare
from .cvar import CVaR
from .forms import Band, Divergence
from .kl import KL
from .spread import Spread
from .tv import TV
from .wasserstein import Wasserstein

__all__ = ["KL", "TV", "Ball", "Band", "CVaR", "ChiSquare", "Divergence", "Spread", "Wasserstein", "WorstCase"]
