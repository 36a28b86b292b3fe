"""Why a solve failed, where the data or the loss shows it."""

import numpy as np

from ..data.matrices.cells import Giants, typical_size
from ..errors import InputError
from .giants import RATIO
from .scaling import Scaling


def likely_cause(scaling: Scaling, giants: Giants, names: tuple[str, ...] | None) -> str | None:
    """Name a value that dwarfs the others, and refuse a loss that breaks its contract."""
    rows, loss = scaling.rows, scaling.objective.loss
    positions, flat = np.flatnonzero(rows.present), np.zeros((len(rows.y), *scaling.program.shape[1:]))
    with np.errstate(all="ignore"):  # the least value of a loss is minus its conjugate at 0
        least = np.where(np.any(loss.clip(flat, rows.y)), -np.inf, -loss.conjugate(flat, rows.y))
    if least.min() < -1e-12 * rows.typical_loss(loss):
        raise InputError(
            f"The loss {loss} can be negative: in row {positions[least.argmin()]} it falls to {least.min():.3g}. "
            "Subtract each row's least loss, which makes it a deviance."
        )
    remedy = "If that stands for a missing value, fill it in or drop the row."
    if giants:
        return f"{giants.describe(positions, names)} {remedy}"
    if abs(rows.y[row := np.abs(rows.y).argmax()]) > RATIO * typical_size(rows.y) > 0:
        return f"The target in row {positions[row]} is {rows.y[row]:.3g}, which dwarfs others. {remedy}"
    if rows.shares[row := rows.shares.argmax()] > RATIO**2 * rows.shares.min():
        return f"The sample weight of row {positions[row]} dwarfs others. {remedy}"
    return None
