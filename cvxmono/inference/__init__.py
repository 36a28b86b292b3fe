"""Standard errors, influence and held-out losses, from the derivative of the optimum in the rows' shares."""

from .result import Inference

__all__ = ["Inference"]
