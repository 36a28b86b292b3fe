"""The independent units of evidence: rows, or groups of rows.

Each row has a role. It opens a unit, joins the unit of the row before, or is no evidence at all.
"""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from ..tables.arrays import Indices, Mask
from .marks import Keys, scrambled

Roles: TypeAlias = NDArray[np.int8]
OPENS, JOINS, IDLE = 1, 0, -1


def by_group(keys: Keys, idle: Mask, shuffle: np.random.Generator | None) -> tuple[Indices, Roles]:
    """An order that keeps each group together, and the roles in that order. A group with an `idle` row is no evidence.

    Groups that come mixed are dealt in a seeded order, since the large ones would otherwise tend to come first.
    """
    groups, first_rows, member = np.unique(keys, return_index=True, return_inverse=True)
    mixed = np.count_nonzero(np.diff(member)) >= len(groups)
    ranks = scrambled(groups) if mixed else first_rows
    if shuffle is not None:
        ranks = shuffle.permutation(len(groups))
    order = np.argsort(ranks[member], kind="stable")
    is_idle = np.bincount(member, idle, len(groups)) > 0
    opens = np.diff(member[order], prepend=-1) != 0
    return order, np.where(is_idle[member[order]], IDLE, opens).astype(np.int8)


def by_copy(keys: Keys, idle: Mask, shuffle: np.random.Generator | None) -> tuple[Indices, Roles]:
    """An order for rows of which those with one key are copies, and the roles in that order.

    Only the first copy is evidence, so no model has been trained on another before it. A shuffle keeps copies together,
    or the first ones would all come early.
    """
    order = np.arange(len(keys)) if shuffle is None else by_group(keys, idle, shuffle)[0]
    roles = np.full(len(keys), IDLE, np.int8)
    roles[np.unique(keys[order], return_index=True)[1]] = OPENS
    roles[np.isin(keys[order], keys[idle])] = IDLE
    return order, roles


def boundary(roles: Roles | None, offset: int) -> int:
    """The first offset from this one on that does not cut a unit."""
    if roles is None or offset >= len(roles) or roles[offset] != JOINS:
        return offset
    return offset + int(np.argmax(np.append(roles[offset:], OPENS) != JOINS))
