"""The plain losses of two models on the rows that neither has seen: the hold-out check that a user would run.

No challenger wins while its plain loss is the higher, or past a guardrail's tolerance. That veto only delays a win, so
the proof stands, and it still protects where an assumption of the proof fails.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
from sklearn.metrics import roc_auc_score

from ...data.tables.arrays import Floats, Indices
from ...storage import Stored
from ..scoring.risks import AUC

# A proof is overturned if a revision takes more than one standard error off its lead, and leaves less than two.
LOST_LEAD, SAFE_LEAD = 1.0, 2.0


@dataclass(frozen=True, eq=False)
class Scored(Stored, record="held_out_rows"):
    """Rows in the order of the stream. For the AUC, a model has a score and a label for each, in place of a loss."""

    positions: Indices
    weights: Floats
    served: Floats
    challenger: Floats

    def __len__(self) -> int:
        return len(self.positions)

    def take(self, rows: Indices | slice) -> "Scored":
        """Some of them."""
        return Scored(*(column[rows].copy() for column in vars(self).values()))

    @property
    def sums(self) -> "Sums":
        """Over all of them."""
        return Sums.of(self.weights, self.served, self.challenger)

    @property
    def is_paired(self) -> bool:
        """Whether they are for the AUC."""
        return self.served.ndim == 2

    @property
    def lead(self) -> float:
        """By how much the challenger's loss is the lower, in about its standard errors."""
        gains = losses_of(self.served, self.weights)[0] - losses_of(self.challenger, self.weights)[0]
        largest = np.abs(gains).max(initial=0)
        return float(np.sum(gains / largest) / np.linalg.norm(gains / largest)) if largest else 0.0


@dataclass(frozen=True)
class Sums(Stored, record="held_out_sums"):
    """Over some rows: their weights, and each model's weighted loss."""

    weight: float = 0.0
    served: float = 0.0
    challenger: float = 0.0

    @classmethod
    def of(cls, weights: Floats, served: Floats, challenger: Floats) -> "Sums":
        """Over rows with these weights and losses. A matrix product would wake BLAS's threads."""
        return cls(float(weights.sum()), *(float(np.einsum("i,i", weights, each)) for each in (served, challenger)))

    @property
    def means(self) -> tuple[float, float] | None:
        """The served model's mean loss and the challenger's, if there are rows."""
        return (self.served / self.weight, self.challenger / self.weight) if self.weight else None

    def plus(self, other: "Sums") -> "Sums":
        """Over the rows of both."""
        return Sums(self.weight + other.weight, self.served + other.served, self.challenger + other.challenger)


@dataclass(frozen=True, eq=False)
class HoldOut(Stored, record="hold_out"):
    """Every row on which a challenger has been scored.

    Attributes:
        chunks: The latest rows, which corrections can reach. Each chunk is at most half as long as the one before.
        older: The sums over the rows before those. The AUC has none, and rests on the latest alone.
        guardrails: The sums for each guardrail's test, by its name, since the last correction. The AUC needs none.
    """

    chunks: tuple[Scored, ...] = ()
    older: Sums = field(default_factory=Sums)
    guardrails: Mapping[str, Sums] = field(default_factory=dict)

    @cached_property
    def rows(self) -> Scored | None:
        """The latest rows in one piece."""
        return _joined(self.chunks) if self.chunks else None

    @cached_property
    def losses(self) -> tuple[float, float] | None:
        """The served model's plain mean loss and the challenger's, once they are defined."""
        rows = self.rows
        if rows is None or not len(rows):
            return None
        if rows.is_paired:
            return _one_less_auc(rows)
        return self.older.plus(rows.sums).means

    @property
    def favours_challenger(self) -> bool:
        """Whether the veto lets it win."""
        if self.losses is None:
            return False
        served, challenger = self.losses
        return challenger < served

    @property
    def lead(self) -> float:
        """As for `Scored`, on the latest rows."""
        return 0.0 if self.rows is None else self.rows.lead

    def breaks(self, guardrail: str, tolerance: float) -> bool:
        """Whether its plain loss in a guardrail's test is past the tolerance."""
        sums = self.guardrails.get(guardrail, Sums())
        return sums.challenger > (1 + tolerance) * sums.served

    def plus_guardrails(self, fresh: Mapping[str, Sums]) -> Self:
        """With the sums over more rows."""
        if not fresh:
            return self
        return replace(self, guardrails={name: self.guardrails.get(name, Sums()).plus(fresh[name]) for name in fresh})

    def plus(self, rows: Scored, memory: int) -> Self:
        """With more rows. At least the last `memory` of them stay one by one, and at most twice as many."""
        chunks = self.chunks
        while chunks and len(chunks[-1]) < 2 * len(rows):
            rows, chunks = _joined([chunks[-1], rows]), chunks[:-1]
        chunks = (*chunks, rows)
        if sum(map(len, chunks)) <= 2 * memory:
            return replace(self, chunks=chunks)
        rows = _joined(chunks)
        older = self.older if rows.is_paired else self.older.plus(rows.take(slice(-memory)).sums)
        return replace(self, chunks=(rows.take(slice(-memory, None)),), older=older)

    def holds(self, positions: Indices) -> bool:
        """Whether any of these rows is among the latest."""
        return self.rows is not None and bool(np.isin(self.rows.positions, positions).any())

    def revised(self, positions: Indices, corrected: Scored | None) -> Self:
        """Without the rows at some positions, or with their `corrected` losses."""
        assert self.rows is not None
        rows = self.rows.take(np.flatnonzero(~np.isin(self.rows.positions, positions)))
        if corrected is not None:
            rows = _joined([rows, corrected.take(np.flatnonzero(np.isin(corrected.positions, self.rows.positions)))])
            rows = rows.take(np.argsort(rows.positions))
        return replace(self, chunks=(rows,), guardrails={})

    def unchanged(self, positions: Indices, weights: Floats, challenger: Floats) -> Scored:
        """Of some corrected rows, those on which the challenger's loss is as it was, and so the other's too."""
        assert self.rows is not None
        _, held, given = np.intersect1d(self.rows.positions, positions, assume_unique=True, return_indices=True)
        same = np.isclose(self.rows.challenger[held], challenger[given]).reshape(len(held), -1).all(axis=1)
        return replace(self.rows.take(held[same]), weights=weights[given[same]])

    def is_overturned(self, lead_before: float) -> bool:
        """Whether revisions have taken away a lead that these rows once showed."""
        lead = self.lead
        is_reversed = lead <= 0 < lead_before
        return is_reversed or lead < min(lead_before - LOST_LEAD, SAFE_LEAD)

    def lead_over(self, other: "HoldOut") -> float:
        """This challenger's lead over another live one, on the rows that both have been scored on."""
        assert self.rows is not None and other.rows is not None
        _, ours, theirs = np.intersect1d(self.rows.positions, other.rows.positions, True, return_indices=True)
        return replace(self.rows.take(ours), served=other.rows.challenger[theirs]).lead


def losses_of(plain: Floats, weights: Floats | None) -> tuple[Floats, float]:
    """The weighted plain loss of each row, or of each unit of the AUC, and the sum of their weights."""
    if plain.ndim == 1:
        return (plain, len(plain)) if weights is None else (plain * weights, float(weights.sum()))
    ties = plain * [0, 1]
    return AUC().units(plain, weights), 2 * float(AUC().units(ties, weights).sum())


def _joined(chunks: Sequence[Scored]) -> Scored:
    if len(chunks) == 1:
        return chunks[0]
    return Scored(*map(np.concatenate, zip(*(vars(chunk).values() for chunk in chunks), strict=True)))


def _one_less_auc(rows: Scored) -> tuple[float, float] | None:
    positive = rows.served[:, 1]
    if positive.min() == positive.max():
        return None

    def loss(scores: Floats) -> float:
        return 1 - float(roc_auc_score(positive, np.nan_to_num(scores), sample_weight=rows.weights))

    return loss(rows.served[:, 0]), loss(rows.challenger[:, 0])
