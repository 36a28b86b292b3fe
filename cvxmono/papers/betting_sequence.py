"""A confidence sequence for a risk, from bets against each value m that it might have.

If the risk is m, then `prod_i (1 + b (loss_i / m - 1))` is a non-negative martingale for any bet b in [0, 1]. So by
Ville's inequality it ever reaches `1 / (share * delta / 2)` with probability at most `share * delta / 2`. The product
falls as m grows, so every m at which some bet has reached that lies below the risk. The upper end is the same for
`1 - loss`.
"""

import math

import numpy as np
from numpy.typing import ArrayLike

from ..data.tables.arrays import Floats, as_floats, as_number
from ..gate.rules.losses import check_losses
from .freegrad import ConfidenceSequence

LARGEST_BET = 0.9  # The others are its halves. A bet of 1 is ruined by one loss of 0.
PATIENCE = 6  # Bet j has the share `PATIENCE / ((j + PATIENCE) (j + PATIENCE + 1))`, and these sum to 1.
WORK = 2**18  # Rows times values of m for one bet, above which the grid of m is at its coarsest.


def betting_confidence_sequence(losses: ArrayLike, delta: float = 0.05) -> ConfidenceSequence:
    """Bound a model's true risk at every row count at once, with probability at least `1 - delta`.

    It is far narrower than `confidence_sequence` on few rows.

    Args:
        losses: Losses in [0, 1] on independent rows, in arrival order, of a model that was not chosen on those rows.
        delta: The probability that any interval misses.
    """
    values = as_floats(losses, "losses")
    check_losses(values)
    side = as_number(delta, "delta", high=1, strict=True) / 2
    mean = np.cumsum(values) / np.arange(1, len(values) + 1)
    return ConfidenceSequence(
        mean, np.minimum(_lower(values, side), mean), np.maximum(1 - _lower(1 - values, side), mean)
    )


def _lower(values: Floats, level: float) -> Floats:
    """Each doubling of the rows gets a new grid of m, between the bound so far and the mean."""
    lower = np.zeros(len(values))
    totals = np.cumsum(values)
    start = 0
    while start < len(values):
        stop = max(2 * start, 8)
        seen, reached = values[:stop], lower[:start].max(initial=0)
        # The grid may depend on any rows, since the bets do not. It leaves out later ones, so that no interval moves.
        highest = 1.0 if start < 256 else min(reached + 2 * abs(totals[start - 1] / start - reached) + 10 / start, 1.0)
        grid = np.geomspace(max(reached, 1e-3 / stop), highest, min(max(WORK // stop, 8), 128))
        # No bet far below the mean over the root of the rows can win much.
        for j in range(int(math.log2(stop) / 2 + math.log2(1 / highest) / 2) + 2):
            target = -math.log(level * PATIENCE / ((j + PATIENCE) * (j + PATIENCE + 1)))
            np.maximum(lower[start:stop], _root(seen, start, LARGEST_BET / 2**j, grid, target), out=lower[start:stop])
        start = stop
    return np.maximum.accumulate(lower)


def _root(values: Floats, start: int, bet: float, grid: Floats, target: float) -> Floats:
    """For each row from `start`, an m at which the log wealth is at least `target`, or 0.

    The log wealth is concave in 1/m, so its chords between the points of the grid lie below it.
    """
    excess = np.cumsum(np.log(np.outer(bet / grid, values) + (1 - bet)), axis=1)[:, start:] - target
    rejected, rows = np.count_nonzero(excess >= 0, axis=0), np.arange(len(values) - start)
    last, following = np.maximum(rejected - 1, 0), np.minimum(rejected, len(grid) - 1)
    above, below = excess[last, rows], excess[following, rows]
    along = np.divide(above, above - below, out=np.zeros(len(rows)), where=above > below)
    return np.where(rejected > 0, 1 / ((1 - along) / grid[last] + along / grid[following]), 0.0)
