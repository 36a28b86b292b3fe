"""The multinomial logistic loss."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ...data.arrays import Floats, x_log_x
from .base import Loss, Pieces


@dataclass(frozen=True)
class Multinomial(Loss):
    """`log(sum_k exp(z_k)) - z_y`, with one score per class. Its slope is the softmax minus the label's indicator."""

    name = "multinomial"
    task = "multiclass"
    vanishes = likelihood = True
    temperature = 1.0

    def pieces(self, scores: Floats, y: Floats) -> Pieces:
        label = _label(scores, y)
        shifted = scores - scores.max(axis=1, keepdims=True)
        chances = np.exp(shifted)
        # Summing the other classes alone keeps the digits of a loss near zero.
        others = (chances * ~label).sum(axis=1)
        values = np.log1p(others + np.expm1(shifted[label])) - shifted[label]
        total = others + chances[label]
        chances /= total[:, None]
        slopes = chances.copy()
        slopes[label] = -others / total
        return Pieces(values[None], slopes, chances)

    def domain(self, y: Floats) -> tuple[float, float]:
        return -1.0, 1.0

    def clip(self, slopes: Floats, y: Floats) -> Floats:
        label = _label(slopes, y)
        clipped = np.maximum(slopes, 0) * ~label
        others = clipped.sum(axis=1)
        clipped /= np.maximum(others, 1)[:, None]
        clipped[label] = -np.minimum(others, 1)
        return clipped

    def conjugate(self, slopes: Floats, y: Floats) -> Floats:
        return x_log_x(slopes + _label(slopes, y)).sum(axis=1)

    def to_cvxpy(self, scores: Any, y: Floats) -> Any:
        import cvxpy as cp

        return cp.log_sum_exp(scores, axis=1) - cp.sum(cp.multiply(1.0 * _label(scores, y), scores), axis=1)


def _label(scores: Any, y: Floats) -> Any:
    return y[:, None] == np.arange(scores.shape[1])
