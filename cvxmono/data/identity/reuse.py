"""Refuses IDs that name other rows than they did before, as row numbers that start again in each file do.

Taken as corrections, such rows would overwrite the earlier ones and never be evidence. A true correction keeps a row's
features, or keeps its label far more often than chance.
"""

from typing import NamedTuple

import numpy as np

from ...errors import InputError
from ..tables.arrays import Indices, Mask
from .marks import Keys
from .repeats import chance_of_unlike

FEWEST_ROWS = 100  # fewer may all have been corrected in every way


class Versions(NamedTuple):
    """Marks of some rows: `contents` sums those of the features and the label, `details` of label, weight and group."""

    contents: Keys
    details: Keys

    def take(self, rows: Indices | Mask) -> "Versions":
        """Of some of them."""
        return Versions(self.contents[rows], self.details[rows])


def refuse_reused_ids(old: Versions, new: Versions) -> None:
    """Raise if the new versions of some rows have nothing to do with the old ones."""
    rows = len(new.contents)
    if rows < FEWEST_ROWS:
        return
    same_features = (old.contents == new.contents) | (old.contents - old.details == new.contents - new.details)
    if same_features.mean() > 0.5:
        return
    if np.mean(old.details != new.details) > chance_of_unlike(new.details) / 2:
        raise InputError(
            f"{rows:,} rows have the ID of an earlier row, but other features and unrelated labels, so they would "
            "overwrite it. An ID must name one row in the whole stream: for row numbers that start again, add the "
            "file or the period as a second column of ids=, and for a subject with several rows use groups=. "
            "If they are corrections, change the features in one call and the labels and weights in another."
        )
