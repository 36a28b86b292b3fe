"""The independent units of evidence: rows, or groups of rows.

Each row has a role. It opens a unit, joins the unit of the row before, or is no evidence at all.
"""

from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ..data.identity.marks import Keys, Marks, scrambled
from ..data.tables.arrays import Floats, Indices, as_floats
from ..errors import InputError
from ..storage import Stored
from .scoring.risks import Risk

Roles: TypeAlias = NDArray[np.int8]
OPENS, JOINS, IDLE = 1, 0, -1
SHORTEST_PERIOD = 20_000  # rows


def as_weights(sample_weight: Any, rows: int) -> Floats | None:
    """Check row weights, which are not negative."""
    if sample_weight is None:
        return None
    weights = as_floats(sample_weight, "sample_weight", copy=True)
    if len(weights) != rows or weights.min() < 0:
        raise InputError(f"sample_weight must hold a number of at least 0 for each of the {rows} rows.")
    return weights


@dataclass(frozen=True)
class Scale(Stored, record="scale"):
    """The largest recent weight, which scales a loss by 1. One huge weight must not slow every duel for ever.

    Attributes:
        older: The largest weight of the last period, and `newer` of this one. Each is as long as all before it.
        since: The row count at which this period began.
    """

    older: float = 0.0
    newer: float = 0.0
    since: int = 0

    @property
    def bound(self) -> float:
        """The largest weight of both periods, or 1 before any."""
        return max(self.older, self.newer) or 1.0

    def seeing(self, weight: float, rows: int) -> "Scale":
        """The scale for a batch that starts at this row count, and has this largest weight."""
        if rows > 2 * self.since + SHORTEST_PERIOD:
            return Scale(self.newer, weight, rows)
        return self if weight <= self.newer else Scale(self.older, weight, self.since)

    def of(self, weights: Floats | None, rows: int) -> Floats | None:
        """Weights over the bound. Those of earlier periods may exceed it, and are cut down."""
        if weights is None and self.bound == 1:
            return None
        return np.minimum(np.ones(rows) if weights is None else weights, self.bound) / self.bound


def by_group(keys: Keys, seen: Marks, shuffle: Any = None) -> tuple[Indices, Roles, Marks]:
    """An order that keeps each group together, the roles in that order, and the groups seen by then.

    Rows of earlier groups come first, and are no evidence. Mixed groups are dealt in a seeded order, since the large
    ones would otherwise tend to come first. `shuffle` is a random state, to deal them anew in any case.
    """
    groups, first, member = np.unique(keys, return_index=True, return_inverse=True)
    old, mixed = seen.counts(groups) > 0, np.count_nonzero(np.diff(member)) >= len(groups)
    ranks = shuffle.permutation(len(groups)) if shuffle is not None else scrambled(groups) if mixed else first
    order = np.lexsort((ranks[member], ~old[member]))
    roles = np.where(old[member[order]], IDLE, np.diff(member[order], prepend=-1) != 0).astype(np.int8)
    return order, roles, seen if old.all() else seen.plus(len(seen), groups[~old])


def boundary(roles: Roles | None, offset: int) -> int:
    """The first offset from this one on that does not cut a unit."""
    if roles is None or offset >= len(roles) or roles[offset] != JOINS:
        return offset
    return offset + int(np.argmax(np.append(roles[offset:], OPENS) != JOINS))


def unit_losses(risk: Risk, outputs: Floats, weights: Floats | None, roles: Roles | None) -> Floats:
    """A loss in [0, 1] for each unit: the mean over its rows of weight times loss, for weights of at most 1."""
    if roles is None:
        return risk.units(outputs, weights)
    active = roles != IDLE
    losses = risk.units(outputs[active], None if weights is None else weights[active])
    starts = np.flatnonzero(roles[active] == OPENS)
    if len(starts) == np.count_nonzero(active):
        return losses
    return np.minimum(np.add.reduceat(losses, starts) / np.diff(starts, append=len(losses)), 1)


def joined(parts: list[Any], lengths: list[int], filler: Any) -> Any:
    """Weights or roles of consecutive stretches, of which some may have none."""
    if all(part is None for part in parts):
        return None
    return np.concatenate(
        [np.full(n, filler) if part is None else part for part, n in zip(parts, lengths, strict=True)]
    )
