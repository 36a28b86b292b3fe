"""Why a solve failed, where the data or the loss shows it."""

import numpy as np

from ..data.matrices.cells import HugeCells, typical_size
from ..data.tables.arrays import Floats
from ..errors import InputError
from ..program.losses.base import Loss
from ..program.objective import Rows
from .huge_cells import RATIO
from .scaling import Scaling


def likely_cause(scaling: Scaling, huge: HugeCells, names: tuple[str, ...] | None) -> str | None:
    """Name a value that dwarfs the others, and refuse a loss that breaks its contract."""
    rows, loss = scaling.rows, scaling.objective.loss
    positions, least = np.flatnonzero(rows.present), _least_losses(rows, loss)
    if least.min() < -1e-12 * rows.typical_loss(loss):
        raise InputError(
            f"The loss {loss} can be negative: in row {positions[least.argmin()]} it falls to {least.min():.3g}. "
            "Subtract each row's least loss, which makes it a deviance."
        )
    remedy = "If that stands for a missing value, fill it in or drop the row."
    if huge:
        return f"{huge.describe(positions, names)} {remedy}"
    if abs(rows.y[row := np.abs(rows.y).argmax()]) > RATIO * typical_size(rows.y) > 0:
        return f"The target in row {positions[row]} is {rows.y[row]:.3g}, which dwarfs others. {remedy}"
    if rows.shares[row := rows.shares.argmax()] > RATIO**2 * rows.shares.min():
        return f"The sample weight of row {positions[row]} dwarfs others. {remedy}"
    return None


def _least_losses(rows: Rows, loss: Loss) -> Floats:
    """Each row's least loss at a few scores. Only a value that was seen proves that a loss can be negative."""
    y = rows.y
    if loss.task == "multiclass":
        return loss.value(np.where(y[:, None] == np.arange(len(rows.classes)), 30.0, 0.0), y)
    return loss.least_seen(y)
