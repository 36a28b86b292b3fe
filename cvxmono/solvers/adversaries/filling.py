"""Share out a mass among the largest keys: each gets `share * clip(key - cut, 0, cap)`."""

from typing import NamedTuple

import numpy as np

from ...data.tables.arrays import Floats, Indices, smallest

FIRST_ROWS = 200  # among which the cut is sought first


class Filled(NamedTuple):
    """The rows whose keys lie above the cut, and how far, up to the cap."""

    rows: Indices
    depths: Floats
    cut: float


def fill(keys: Floats, shares: Floats, total: float, cap: float, expected: float) -> Filled:
    """Find the cut at which the rows get `total`. At most about `expected` rows lie above it."""
    # Rows that could hold the total by themselves bound the cut from below, and leave few keys to sort.
    count = int(min(FIRST_ROWS + expected, len(keys)))
    rows = smallest(-keys, count)
    cut = cut_of(keys[rows], shares[rows], total, cap)
    if cut < keys[rows[-1]] and count < len(keys):
        rows = np.flatnonzero(keys > cut)
        cut = cut_of(keys[rows], shares[rows], total, cap)
    rows = rows[keys[rows] > cut]
    return Filled(rows, np.minimum(keys[rows] - cut, cap), cut)


def cut_of(keys: Floats, shares: Floats, total: float, cap: float | Floats) -> float:
    """The sum is piecewise linear in the cut, and bends where a row starts to fill and where it is full."""
    if np.all(cap < np.inf):
        keys, shares = np.concatenate([keys, keys - cap]), np.concatenate([shares, -shares])
    order = np.argsort(-keys)
    keys, rates = keys[order], shares[order].cumsum()
    sums = np.append(0, (rates[:-1] * (keys[:-1] - keys[1:])).cumsum())
    last = max(int(np.searchsorted(sums, total)) - 1, 0)
    return keys[last] - (total - sums[last]) / max(rates[last], 1e-300)
