"""The FreeGrad supermartingale, and the confidence sequence that follows from it (Theorem 6 of the second paper)."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..data.tables.arrays import Floats, as_floats, as_number
from ..errors import InputError
from ..gate.rules.losses import check_losses

# The sum of 1/(j ln^2(j + 1)) over j >= 1, rounded up so that the prior over gamma has mass at most 1.
NORMALISER = 3.38773554


def freegrad_wealth(total: ArrayLike, squares: ArrayLike, gamma: float = 1.0) -> Any:
    """`gamma / sqrt(gamma^2 + Q) * exp(S^2 / (2 gamma^2 + 2 Q + 2 |S|))`, a supermartingale from 1.

    Args:
        total: S, a sum of centred terms in [-1, 1].
        squares: Q, the sum of their squares.
        gamma: The scale.
    """
    size, scale = np.abs(total), as_number(gamma, "gamma", strict=True) ** 2 + np.asarray(squares)
    return gamma / np.sqrt(scale) * np.exp(size**2 / (2 * scale + 2 * size))


def mixing_cost(rows: Any, rho: float) -> Any:
    """phi: what mixing over the scales `gamma = rho^(j/2)` multiplies 1/delta by."""
    scales = np.log(rows) / math.log(rho) + 1
    return NORMALISER * math.sqrt(rho + 1) * scales * np.log(scales + 1) ** 2


def half_width(rows: Any, variance: Any, divergence: float, log_level: Any, rho: float, *, random: bool) -> Any:
    """How far a mean of terms in [0, 1] can lie from its expectation; infinite while `eps >= 1`.

    Args:
        rows: k.
        variance: The terms' variance on the sample.
        divergence: KL(posterior || prior).
        log_level: ln(delta).
        rho: The ratio of the scales.
        random: Whether the posterior is more than a point.
    """
    eps = 2 * (rho + 1) * (divergence + np.log(mixing_cost(rows, rho)) - log_level) / rows
    spread = eps * (variance + 1 / rows)
    with np.errstate(divide="ignore", invalid="ignore"):
        if random:
            width = np.sqrt(spread) + eps * (rho + 2) / (rho + 1)
        else:
            width = np.sqrt(spread / (1 - eps)) + eps / ((rho + 1) * (1 - eps))
    return np.where(eps < 1, width, np.inf)


@dataclass(frozen=True, eq=False)
class ConfidenceSequence:
    """Intervals for a risk after 1, 2, ... rows, which all hold at once.

    Attributes:
        mean: The running mean of the losses.
        lower: The lower ends.
        upper: The upper ends.
    """

    mean: Floats
    lower: Floats
    upper: Floats


def confidence_sequence(
    losses: ArrayLike,
    delta: float = 0.05,
    *,
    rho: float = 2.0,
    divergence: float = 0.0,
    variances: ArrayLike | None = None,
) -> ConfidenceSequence:
    """Bound a model's true risk at every row count at once, with probability at least `1 - delta`.

    Args:
        losses: The model's losses in [0, 1] on independent rows, in arrival order.
        delta: The probability that any interval misses.
        rho: The ratio of the scales that are mixed, above 1.
        divergence: KL(model || prior) if the model was chosen on these rows: ln N for one of N. Otherwise 0.
        variances: For a posterior, the variance of each row's loss over the draw of a hypothesis.
    """
    values = as_floats(losses, "losses")
    check_losses(values)
    draws = np.zeros(len(values)) if variances is None else as_floats(variances, "variances")
    if len(draws) != len(values) or draws.min() < 0:
        raise InputError("variances must hold one non-negative number for each loss.")
    rows = np.arange(1, len(values) + 1)
    mean = np.cumsum(values) / rows
    width = half_width(
        rows,
        np.maximum(np.cumsum(values**2 + draws) / rows - mean**2, 0),
        as_number(divergence, "divergence"),
        math.log(as_number(delta, "delta", high=1, strict=True)),
        as_number(rho, "rho", low=1, strict=True),
        random=variances is not None,
    )
    return ConfidenceSequence(mean, np.maximum(mean - width, 0), np.minimum(mean + width, 1))
