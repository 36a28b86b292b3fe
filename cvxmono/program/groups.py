"""Rows that belong together."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.utils import column_or_1d

from ..data.tables.arrays import Floats, Indices, check_complete
from ..errors import InputError
from ..storage import Stored


@dataclass(frozen=True, eq=False)
class Groups(Stored, record="groups"):
    """The sorted `labels`, and for each row the position of its label."""

    labels: Any
    codes: Indices

    @classmethod
    def checked(cls, groups: Any, count: int) -> Self | None:
        """From a user's labels, one for each of `count` rows."""
        if groups is None:
            return None
        check_complete(groups, "groups")
        try:
            values = groups if type(groups) is np.ndarray and groups.ndim == 1 else column_or_1d(np.asarray(groups))
            if np.any(values != values):
                raise ValueError("some are missing")
            labels, codes = np.unique(values, return_inverse=True)
        except (TypeError, ValueError) as error:
            raise InputError(f"groups must be one label per row, of one type and with none missing: {error}") from error
        if len(codes) != count:
            raise InputError(f"groups has {len(codes)} entries for {count} rows.")
        return cls(labels, codes)

    def totals(self, values: Floats) -> Floats:
        """The sum of a value per row over each group."""
        return np.bincount(self.codes, values, len(self.labels)).astype(float, copy=False)

    def among(self, present: Any) -> "Groups":
        """The groups that some of the rows still have."""
        if present.all():
            return self
        kept, codes = np.unique(self.codes[present], return_inverse=True)
        return Groups(self.labels[kept], codes)
