"""The losses of a finite class on the rows of a run, from a table or from the hypotheses themselves."""

import copy
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from ...data.tables.arrays import Floats, Indices, as_floats
from ...errors import InputError
from ...gate.rules.losses import check_losses
from ...gate.scoring.objectives import as_risk
from ...gate.scoring.risks import ErrorRate, LogLoss
from ...storage import Stored
from ..loss_ball import as_table

_BLOCK = 2**18  # losses at a time


@dataclass(frozen=True, eq=False)
class Sample(Stored, record="finite_sample"):
    """Row i has the losses `table[:, rows[i]]`.

    Attributes:
        known: Whether the table's columns are the whole sample space. Otherwise they are just the rows, in order.
        levels: How many values the loss can take, where that is known without looking at the rows.
        members: The functions or fitted models that score later rows.
        risk: The loss of those models.
    """

    table: Floats
    rows: Indices
    known: bool
    levels: int | None
    members: Any = None
    risk: Any = None

    @classmethod
    def checked(cls, table: Any, rows: Any, risk: Any = None) -> "Sample":
        """Read a table and indices, functions and any rows, or fitted models and a pair (X, y)."""
        members = list(table) if isinstance(table, list | tuple) else []
        if members and all(hasattr(member, "predict") for member in members):
            return cls._of_models(copy.deepcopy(members), rows, risk)
        if risk is not None:
            raise InputError("risk is for fitted models. A table or a function gives its losses itself.")
        if members and all(callable(member) for member in members):
            # Iterating over a DataFrame gives its column names.
            points = (row for _, row in rows.iterrows()) if hasattr(rows, "iterrows") else rows
            return cls._scored([[member(point) for member in members] for point in points], members, None)
        losses = as_table(table)
        return cls(losses, _as_indices(rows, losses.shape[1]), known=True, levels=len(np.unique(losses)))

    @classmethod
    def _of_models(cls, models: list[Any], rows: Any, risk: Any) -> "Sample":
        if not (isinstance(rows, tuple) and len(rows) == 2):
            raise InputError("With fitted models, rows must be a tuple (X, y) of rows that they were not fitted on.")
        if risk is None and not all(hasattr(model, "classes_") or is_classifier(model) for model in models):
            raise InputError("Regressors need a bounded risk, such as risk=SquaredError(cap=...).")
        X, y = rows
        guarded = as_risk("error" if risk is None else risk)
        if np.ndim(y) != 1 or np.shape(X)[0] != len(y):
            raise InputError(f"y must hold one target for each of the {np.shape(X)[0]} rows of X.")
        if all(hasattr(model, "classes_") for model in models):
            _check_labels(y, models)
        if isinstance(guarded, LogLoss):  # Its floor follows from the classes. A cap would have to come from the rows.
            guarded = guarded.settled(y, models[0].classes_)
        losses = np.transpose([guarded.losses(model, X, y) for model in models])
        return cls._scored(losses, models, guarded)

    @classmethod
    def _scored(cls, by_row: Any, members: list[Any], risk: Any) -> "Sample":
        table = as_floats(by_row, "The losses", table=True).T if len(by_row) else np.empty((len(members), 0))
        check_losses(table)
        return cls(
            table=table,
            rows=np.arange(table.shape[1]),
            known=False,
            levels=2 if isinstance(risk, ErrorRate) else None,
            members=members,
            risk=risk,
        )

    def plus(self, rows: Any) -> "Sample":
        """The sample after more rows."""
        if self.known:
            return replace(self, rows=np.append(self.rows, _as_indices(rows, self.table.shape[1])))
        table = np.hstack([self.table, self.checked(self.members, rows, self.risk).table])
        return replace(self, table=table, rows=np.arange(table.shape[1]))

    def blocks(self, start: int, stop: int) -> Iterator[Floats]:
        """The losses on a stretch of rows, a few columns at a time."""
        size = max(_BLOCK // len(self.table), 1)
        for first in range(start, stop, size):
            yield self.table[:, self.rows[first : min(first + size, stop)]]


def _check_labels(y: Any, classifiers: list[Any]) -> None:
    known = {label for model in classifiers for label in model.classes_.tolist()}
    if unknown := set(np.asarray(y).tolist()) - known:
        raise InputError(f"y holds the label {unknown.pop()!r}, which none of the models knows.")


def _as_indices(rows: Any, points: int) -> Indices:
    listed = list(rows) if isinstance(rows, Iterator) else rows
    if hasattr(listed, "__len__") and len(listed) == 0:
        return np.empty(0, dtype=np.intp)
    indices = as_floats(listed, "rows")
    wrong = np.flatnonzero((indices < 0) | (indices >= points) | (indices % 1 != 0))
    if len(wrong):
        raise InputError(
            f"rows must be column indices of the table, from 0 to {points - 1}, but rows[{wrong[0]}] is "
            f"{indices[wrong[0]]:g}. The table has a row per hypothesis and a column per point."
        )
    return indices.astype(np.intp)
