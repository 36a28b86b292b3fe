"""Guardrails: further proofs that a promotion needs, on a second risk or on each segment of the rows."""

import math
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from ...data.tables.arrays import as_number
from ...errors import InputError
from ...storage import Stored
from .piece import SegmentCodes

RECENT_ROWS = 50  # of a segment at `min_share`, over which the shares are measured
# Times `min_share`: from where a segment gets a test, and below which it loses it. A new division starts the duels
# again, so the gaps keep chance from calling for one.
NEARLY, RARE = 2 / 3, 1 / 3
FEW_ROWS = 3  # that show no share
MOST_SEGMENTS = 10_000


@dataclass(frozen=True)
class Guardrail:
    """A promotion also needs proof that the challenger's risk is below (1 + tolerance) times the served model's.

    The proof takes about `1 / tolerance` times a fixed number of rows, in each segment.

    Attributes:
        tolerance: The relative harm that is allowed, such as 0.02. With 0 the challenger must be better here too.
        risk: Any risk, or None for the guarded one. For "auc" the risk is 1 - AUC.
        per_segment: Whether the proof is needed on each segment that `segments=` names.
        min_share: Each segment with this share of the recent rows has its own test, and those well below it are
            pooled. A pool that is itself so rare needs no proof, and holds a challenger only while that is plainly past
            the tolerance.
    """

    tolerance: float
    risk: Any = None
    per_segment: bool = False
    min_share: float = 0.005

    def __post_init__(self) -> None:
        as_number(self.tolerance, "A guardrail's tolerance")
        as_number(self.min_share, "min_share", high=1, strict=True)
        if self.risk is None and not self.per_segment:
            raise InputError("A guardrail needs a risk= of its own, or per_segment=True.")


@dataclass(frozen=True, eq=False)
class Segments(Stored, record="segments"):
    """Which segments have a test of their own.

    Attributes:
        counts: The rows of each segment, faded so that one which stops coming does not hold duels for ever.
        own: The segments that have a test. All others are pooled, those that have not come yet included.
        pool_is_proved: Whether the pool is common enough to need a proof.
    """

    min_share: float
    counts: dict[str, float] = field(default_factory=dict)
    own: tuple[str, ...] = ()
    pool_is_proved: bool = False

    @property
    def pooled(self) -> tuple[str, ...]:
        """The segments that have come, and have no test of their own."""
        return tuple(sorted(self.counts.keys() - set(self.own)))

    def seeing(self, segments: SegmentCodes) -> Self:
        """With the rows of a piece counted."""
        fade = math.exp(-len(segments.codes) * self.min_share / RECENT_ROWS)
        counts = {label: count * fade for label, count in self.counts.items() if count * fade > 0.01}
        for label, count in zip(segments.labels, np.bincount(segments.codes).tolist(), strict=False):
            if count:
                counts[label] = counts.get(label, 0.0) + count
        return replace(self, counts=counts)

    def divided(self) -> Self:
        """With the segments sorted by their present shares."""
        enough = NEARLY * self._least
        divided = replace(self, own=tuple(sorted(label for label, count in self.counts.items() if count >= enough)))
        return replace(divided, pool_is_proved=divided._pool_rows >= enough > 0)

    def followed(self) -> Self:
        """Divided anew, if a pooled segment has reached `min_share`, or one with a test has become rare."""
        rare = RARE * self._least
        common = max(self._least, FEW_ROWS)
        own = [self.counts.get(label, 0.0) for label in self.own]
        pooled = [self.counts[label] for label in self.pooled]
        pool_moved = self._pool_rows < rare if self.pool_is_proved else self._pool_rows > common
        moved = pool_moved or min(own, default=rare) < rare or max(pooled, default=0) > common
        return self.divided() if moved else self

    @property
    def _least(self) -> float:
        return self.min_share * sum(self.counts.values())

    @property
    def _pool_rows(self) -> float:
        return sum(self.counts[label] for label in self.pooled)
