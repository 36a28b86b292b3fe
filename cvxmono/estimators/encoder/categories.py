"""A column of categories, as one indicator for each that is kept."""

import heapq
import warnings
from dataclasses import dataclass
from functools import cached_property
from itertools import repeat

import numpy as np
from numpy.typing import NDArray

from ...data.tables import spelling
from ...data.tables.arrays import Floats, Indices
from ...data.tables.columns import Column, numbered
from ...errors import CvxmonoWarning
from ...storage import Stored

# Where most rows have a value of their own, a few repeats are chance. A category then needs this many rows, and share.
_ID_ROWS, _ID_SHARE = 5, 0.001
# By how much the share of unknown cells must exceed the expected share, beyond sampling error, to be worth a warning.
_SURPRISE = 0.15


@dataclass(frozen=True)
class Categories(Stored, record="categories", version=2):
    """`[cell is category for each category]`, which is all zeros for a category that was not kept.

    Attributes:
        labels: The commonest spelling of each category, with "" for the gap.
        keys: What all the spellings of each share. None means that a cell must be spelled as the label is.
        usual_unknown: The largest share of unknown cells that rows like those of `fit` would have.
        reference: The key and the label of a known category that has no indicator, if there is one.
    """

    name: str
    labels: tuple[str, ...]
    keys: tuple[str, ...] | None
    usual_unknown: float
    reference: tuple[str, str] | None = None

    @classmethod
    def fitted(cls, name: str, column: Column, most: int, reference: bool) -> "Categories":
        """Keep the `most` commonest categories, but none that names a single row. The first may be the `reference`."""
        rows, cells = len(column.cells), [*column.distinct[1], ""]
        cell_counts = np.roll(np.bincount(column.distinct[0] + 1, minlength=len(cells)), -1)
        groups, keys = numbered([*column.keys, ""])
        counts = np.bincount(groups, cell_counts).astype(float)
        filled = max(rows - counts[groups[-1]], 1)
        fewest = _fewest_rows(counts, filled, rows, most)
        sizes = counts.tolist()
        common = heapq.nsmallest(most, np.flatnonzero(counts >= fewest).tolist(), lambda at: (-sizes[at], keys[at]))
        labels = _commonest_spellings(cells, cell_counts, groups, common)
        # Leaving each row out in turn, it would be unknown unless the other rows keep its category.
        known = sum(sizes[at] for at in common if sizes[at] > fewest and keys[at])

        left_out = common.pop(0) if reference and common else None
        common.sort(key=keys.__getitem__)
        return cls(
            name=name,
            labels=tuple(labels[at] for at in common),
            keys=tuple(keys[at] for at in common),
            usual_unknown=float(1 - known / filled + filled**-0.5),
            reference=None if left_out is None else (keys[left_out], labels[left_out]),
        )

    def encode(self, column: Column) -> NDArray[np.int32]:
        """The place of each row's category, or -1."""
        cells = column.distinct[1]
        keys = map(spelling.spell, cells) if self.keys is None else column.keys
        places = np.fromiter(map(self._places.get, keys, repeat(-2)), np.int32, len(cells))
        found = column.spread(places, np.int32(self._places.get("", -1)))
        if places.min(initial=0) == -2:
            rows = len(found)
            if (share := np.count_nonzero(found == -2) / rows) > self.usual_unknown + _SURPRISE + rows**-0.5:
                warnings.warn(
                    f"In column {column.name!r}, {share:.0%} of the cells are unknown categories, such as "
                    f"{cells[places.argmin()]!r}, and encode as zeros. It knows {list(self.labels[:3])} and the like.",
                    CvxmonoWarning,
                    stacklevel=2,
                )
            np.maximum(found, -1, out=found)
        return found

    @cached_property
    def _places(self) -> dict[str, int]:
        places = {key: place for place, key in enumerate(self.labels if self.keys is None else self.keys)}
        if self.keys is None:
            return places
        if self.reference:
            places[self.reference[0]] = -1
        # One reader of files makes a gap of "NA" or "None" and another does not, so each stands in for the other.
        stand_ins = [places[key] for key in ("", "na", "none") if key in places] or [-1]
        gap = places.get("", stand_ins[0])
        return dict.fromkeys(spelling.LIKELY_GAPS, gap) | places


def _fewest_rows(counts: Floats, filled: float, rows: int, most: int) -> float:
    """The rows that a category needs, given those of each category and the number of cells that are no gap."""
    like_ids = np.sum(counts == 1) > max(_ID_ROWS, filled / 2)
    fewest = max(_ID_ROWS, _ID_SHARE * rows) if like_ids else 2
    return max(fewest, np.partition(counts, -most)[-most]) if len(counts) > most else fewest


def _commonest_spellings(cells: list[object], counts: Indices, groups: Indices, wanted: list[int]) -> dict[int, str]:
    """The label of each wanted group of cells. The last cell is the gap."""
    labels = {int(groups[-1]): ""}
    spellings = [(-counts[at], _label(cells[at]), groups[at]) for at in np.flatnonzero(np.isin(groups, wanted))]
    for _, label, group in sorted(spellings):
        labels.setdefault(int(group), label)
    return labels


def _label(cell: object) -> str:
    return spelling.spell(cell).strip()
