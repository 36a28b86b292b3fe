"""The multinomial logistic loss."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ...data.tables.arrays import Floats, x_log_x
from .base import Loss, Pieces


@dataclass(frozen=True)
class Multinomial(Loss):
    """`log(sum_k exp(z_k)) - z_y`, with one score per class. Its slope is the softmax minus the label's indicator."""

    name = "multinomial"
    task = "multiclass"
    vanishes = likelihood = True
    temperature = 1.0

    def pieces(self, scores: Floats, y: Floats) -> Pieces:
        # With a row for each class, sums over the classes are long loops and not short ones.
        chances, label = np.array(scores.T, float, order="C"), _places(y)
        chances -= chances.max(axis=0)
        own = chances.take(label)
        np.exp(chances, out=chances)
        right = chances.take(label)
        # Summing the other classes alone keeps the digits of a loss near zero.
        chances.put(label, 0)
        others = chances.sum(axis=0)
        share = 1 / (others + right)
        chances *= share
        slopes = chances.copy()
        chances.put(label, right * share)
        slopes.put(label, -others * share)
        return Pieces((np.log1p(others + np.expm1(own)) - own)[None], slopes.T, chances.T)

    def domain(self, y: Floats) -> tuple[float, float]:
        return -1.0, 1.0

    def clip(self, slopes: Floats, y: Floats) -> Floats:
        clipped, label = np.maximum(slopes.T, 0.0, order="C"), _places(y)
        clipped.put(label, 0)
        others = clipped.sum(axis=0)
        clipped /= np.maximum(others, 1)
        clipped.put(label, -np.minimum(others, 1))
        return clipped.T

    def conjugate(self, slopes: Floats, y: Floats) -> Floats:
        chances = np.array(slopes.T, float, order="C")
        chances.reshape(-1)[_places(y)] += 1
        return x_log_x(chances).sum(axis=0)

    def to_cvxpy(self, scores: Any, y: Floats) -> Any:
        import cvxpy as cp

        return cp.log_sum_exp(scores, axis=1) - cp.sum(cp.multiply(1.0 * _label(scores, y), scores), axis=1)


def _label(scores: Any, y: Floats) -> Any:
    return y[:, None] == np.arange(scores.shape[1])


def _places(y: Floats) -> Any:
    """Where each row's label lies in a flattened array with a row for each class."""
    return y.astype(np.intp) * len(y) + np.arange(len(y))
