"""A column of categories, as one indicator for each that is kept."""

import heapq
import warnings
from dataclasses import dataclass
from functools import cached_property
from itertools import repeat

import numpy as np
from numpy.typing import NDArray

from ...data.tables import spelling
from ...data.tables.columns import Column, numbered
from ...errors import CvxmonoWarning
from ...storage import Stored

# Where most rows have a value of their own, a few repeats are chance. A category then needs this many rows, and share.
_ID_ROWS, _ID_SHARE = 5, 0.001
# By how much the share of unknown cells must exceed the expected share, beyond sampling error, to be worth a warning.
_SURPRISE = 0.15


@dataclass(frozen=True)
class Categories(Stored, record="categories"):
    """`[cell is category for each category]`, which is all zeros for a category that was not kept.

    Attributes:
        labels: The commonest spelling of each category, with "" for the gap.
        keys: What all the spellings of each share. None means that a cell must be spelled as the label is.
        usual_unknown: The largest share of unknown cells that rows like those of `fit` would have.
    """

    name: str
    labels: tuple[str, ...]
    keys: tuple[str, ...] | None
    usual_unknown: float

    @classmethod
    def fitted(cls, name: str, column: Column, most: int) -> "Categories":
        """Keep the `most` commonest categories, but none that names a single row."""
        rows, cells = len(column.cells), [*column.distinct[1], ""]
        cell_counts = np.roll(np.bincount(column.distinct[0] + 1, minlength=len(cells)), -1)
        groups, keys = numbered([*column.keys, ""])
        counts = np.bincount(groups, cell_counts)
        gaps = counts[groups[-1]]
        least = max(_ID_ROWS, _ID_SHARE * rows) if np.sum(counts == 1) > max(_ID_ROWS, (rows - gaps) / 2) else 2
        if len(counts) > most:
            least = max(least, np.partition(counts, -most)[-most])
        sizes = counts.tolist()
        common = heapq.nsmallest(most, np.flatnonzero(counts >= least).tolist(), lambda at: (-sizes[at], keys[at]))
        common.sort(key=keys.__getitem__)

        labels: dict[int, str] = {int(groups[-1]): ""}
        spellings = [
            (-cell_counts[at], _label(cells[at]), groups[at]) for at in np.flatnonzero(np.isin(groups, common))
        ]
        for _, label, group in sorted(spellings):
            labels.setdefault(int(group), label)
        # Leaving each row out in turn, it would be unknown unless the other rows keep its category.
        present = max(rows - gaps, 1)
        known = sum(sizes[at] for at in common if sizes[at] > least and keys[at])
        usual = float(1 - known / present + present**-0.5)
        return cls(name, tuple(map(labels.__getitem__, common)), tuple(map(keys.__getitem__, common)), usual)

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
        # One reader of files makes a gap of "NA" or "None" and another does not, so each stands in for the other.
        stand_ins = [places[key] for key in ("", "na", "none") if key in places] or [-1]
        gap = places.get("", stand_ins[0])
        return dict.fromkeys(spelling.LIKELY_GAPS, gap) | places


def _label(cell: object) -> str:
    return spelling.spell(cell).strip()
