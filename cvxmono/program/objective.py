"""The data of one robust program: what is minimised, and on which rows."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import logsumexp

from ..data.matrices.cells import column_of, harmonic_sizes, origins, typical_size
from ..data.matrices.table import Table, take_columns
from ..data.tables.arrays import (
    Floats,
    Indices,
    Mask,
    Matrix,
    as_floats,
    as_shares,
    as_table,
    check_unmasked,
    is_floats,
)
from ..data.tables.targets import read_labels, read_targets
from ..errors import InputError
from ..storage import Stored
from .balls.base import Ball
from .balls.grouped import Grouped
from .groups import Groups
from .losses.base import Loss
from .losses.links import LOG
from .penalty import Penalty

LARGEST_SCORES = 50_000_000  # rows times classes; a solve holds some twenty arrays of that size


@dataclass(frozen=True, eq=False)
class Objective(Stored, record="objective", version=2):
    """`sup_{q in ball} sum_i q_i loss(x_i . w + b, y_i) + penalty(w)`: everything but the data.

    Attributes:
        classes: The labels, in the order of the scores; for a binary loss the second one is +1. None in regression.
        groups: If there are any, the ball reweights their mean losses and not the rows.
    """

    loss: Loss
    ball: Ball
    penalty: Penalty
    fit_intercept: bool
    classes: Any = None
    groups: Groups | None = None

    @property
    def in_cvxpy(self) -> Loss | Ball | None:
        """A part that is written only in cvxpy, and so keeps the program from the native solver."""
        return self.loss if self.loss.through_cvxpy else self.ball if self.ball.through_cvxpy else None

    def ball_on(self, rows: "Rows") -> Ball:
        """The ball, bound to the loss and to the rows."""
        groups = self.groups and self.groups.among(rows.present)
        ball = self.ball.on_rows(rows.table, rows.shares, groups).bound(
            self.loss, rows.y, len(self.penalty.scale), groups
        )
        if groups and ball.relaxation is not ball:
            raise InputError(f"{ball} is not convex, and takes no groups. Use TV.")
        return Grouped(ball.radius, ball, groups) if groups else ball


@dataclass(frozen=True, eq=False)
class Rows:
    """Checked data without its rows of weight zero.

    Attributes:
        X: An array, or a table if the rows lie elsewhere.
        y: Targets as the loss takes them.
        shares: The reference weights p, positive and summing to 1.
        present: Which of the caller's rows these are.
        offset: What is added to each score.
    """

    X: Matrix
    y: Floats
    shares: Floats
    present: Mask
    classes: Any
    offset: Floats | None = None

    @classmethod
    def checked(cls, X: Any, y: Any, sample_weight: Any, loss: Loss, *, copy: bool, offset: Any = None) -> "Rows":
        """Check a user's data, and encode its labels."""
        if sample_weight is None and is_floats(X, 2):  # its norms will show any NaN, which saves a pass
            X = X.copy(order="K") if copy else X
        elif not isinstance(X, Table):
            X = as_table(X, copy=copy)
        if loss.task == "regression":
            y = read_targets(y, X.shape[0], sample_weight).values.copy()
        else:
            y = read_labels(y, X.shape[0], sample_weight)
        shares = as_shares(sample_weight, len(y), "sample_weight")
        present = shares > 0
        if not present.all():
            X = X.converted(lambda block, kept: block[kept], present) if isinstance(X, Table) else X[present]
            y, shares = y[present], shares[present]
        classes: Any = None
        if loss.task != "regression":
            classes, y = _encode(y, loss)
        loss.check_targets(y)
        if offset is not None:
            offset = _as_offset(offset, present, len(classes) if loss.task == "multiclass" else None)
            loss.check_offset(offset)
        rows = cls(X=X, y=y, shares=shares, present=present, classes=classes, offset=offset)
        rows._check_sizes()
        return rows

    def _check_sizes(self) -> None:
        longest, largest = self.norms.max(), np.abs(self.y).max()
        if isinstance(self.X, np.ndarray) and not np.isfinite(longest):
            as_table(self.X)  # raises, and names the cell, unless it is only a square that overflowed
        if max(longest, largest) > 1e100 or 0 < largest < 1e-100:
            column = int(self.norms.argmax())
            row = np.abs(column_of(self.table, column)).argmax()
            row, place = (row, f"column {column} of X") if longest > 1e100 else (np.abs(self.y).argmax(), "y")
            raise InputError(
                "X and y must be below 1e100 in size, and y above 1e-100, to be squared. "
                f"Rescale them: the largest value is in row {np.flatnonzero(self.present)[row]}, {place}."
            )

    @property
    def norms(self) -> Floats:
        """The Euclidean norm of each column."""
        return self.table.norms

    @cached_property
    def table(self) -> Table:
        """X as the solvers and the judge reach it."""
        return self.X if isinstance(self.X, Table) else Table(self.X)

    def scores(self, coef: Floats, intercept: Any) -> Floats:
        """`X w + b`, and the offset."""
        scores = self.table.times(coef) + intercept
        return scores if self.offset is None else scores + self.offset

    @cached_property
    def less_offset(self) -> "Rows":
        """The same to a loss of `z - y` alone, with none of the digits lost that a large offset and y share."""
        assert self.offset is not None
        return Rows(self.table, self.y - self.offset, self.shares, self.present, self.classes)

    def in_columns(self, which: Indices) -> "Rows":
        """The same rows with only some columns of X."""
        if (key := ("columns", which.tobytes())) not in self._known:
            self._known[key] = replace(self, X=self.table.converted(lambda X: take_columns(X, which)))
        return self._known[key]

    def baseline(self, loss: Loss) -> float:
        """The constant score that suits these targets, once the offset is added to it."""
        if (key := ("baseline", loss.link)) not in self._known:
            self._known[key] = self._baseline(loss)
        return self._known[key]

    def _baseline(self, loss: Loss) -> float:
        if self.offset is None:
            return loss.baseline(self.y, self.shares)
        if loss.in_units(1.0):
            return loss.baseline(self.y - self.offset, self.shares)
        # Under a log link this makes the predicted total the observed one.
        typical = logsumexp(self.offset, b=self.shares) if loss.link is LOG else self.shares @ self.offset
        return loss.baseline(self.y, self.shares) - float(typical)

    def centring(self, fit_intercept: bool) -> tuple[Floats, Floats]:
        """What an intercept lets one take off each column, and the root mean square that is left."""
        return self.table.centres if fit_intercept else (0 * self.norms, self.norms / len(self.y) ** 0.5)

    def small_cells(self, fit_intercept: bool) -> tuple[Floats, Floats]:
        """What an intercept lets one take off each column's small cells, and how large they then are."""
        if fit_intercept not in self._known:
            origin = origins(self.table) if fit_intercept else 0 * self.norms
            self._known[fit_intercept] = origin, harmonic_sizes(self.table, origin)
        return self._known[fit_intercept]

    def typical_loss(self, loss: Loss) -> float:
        """The scale of the objective: the mean loss of the baseline or of a score of 0. Otherwise 1.

        Huge targets must not set it, so it is at most 1e4 times a typical row's loss.
        """
        if loss.task != "regression":
            return 1.0
        if (key := ("typical loss", repr(loss))) not in self._known:
            scales, offset = [], np.zeros(len(self.y)) if self.offset is None else self.offset
            for guess in (self.baseline(loss), 0.0) if np.ptp(self.y) or np.ptp(offset) else (0.0,):
                with np.errstate(over="ignore", invalid="ignore"):
                    losses = loss.value(offset + guess, self.y)
                scales.append(min(abs(float(self.shares @ losses)), 1e4 * typical_size(losses)))
            self._known[key] = min((scale for scale in scales if 0 < scale < np.inf), default=1.0)
        return self._known[key]

    @cached_property
    def _known(self) -> dict[Any, Any]:
        return {}

    def expand(self, values: Floats) -> Floats:
        """Lay per-row values out over the caller's rows, with zeros where the weight is zero."""
        if len(values) == len(self.present):
            return values
        expanded = np.zeros((len(self.present), *values.shape[1:]))
        expanded[self.present] = values
        return expanded


def _as_offset(offset: Any, present: Mask, classes: int | None) -> Floats:
    """One for each of the rows that are present. A row of weight zero may have any, such as the log of no exposure."""
    shape = (len(present),) if classes is None else (len(present), classes)
    if np.shape(offset) not in (shape, (*shape, 1)):
        each = "row" if classes is None else "row and class"
        raise InputError(f"offset needs one number for each {each}: the shape {shape}, not {np.shape(offset)}.")
    if not present.all():
        check_unmasked(offset, "offset")
        offset = np.asarray(offset)[present]
    if (given := np.asarray(offset)).dtype.kind == "f" and np.isneginf(given).any():
        row = np.flatnonzero(present)[np.nonzero(np.isneginf(given))[0][0]]
        raise InputError(f"offset is -inf in row {row}. Drop rows with no exposure, or give them a sample_weight of 0.")
    checked = as_floats(offset, "offset", table=classes is not None, copy=True)
    if np.abs(checked).max() > 1e100:
        raise InputError("offset must be below 1e100 in size.")
    return checked


def _encode(labels: Any, loss: Loss) -> tuple[Any, Floats]:
    try:
        classes = np.unique(labels)
    except TypeError as error:
        raise InputError(f"y mixes labels of different types: {error}") from error
    if loss.task == "binary" and len(classes) == 1 and labels.dtype.kind in "if" and abs(classes[0]) == 1:
        classes = np.array([-1, 1], dtype=labels.dtype)
    if len(classes) == 1:
        raise InputError(f"y has only one class, {classes[0]}, but the {loss.name} loss needs two.")
    if loss.task == "binary" and len(classes) > 2:
        raise InputError(f'The {loss.name} loss takes two classes, but y has {len(classes)}. Try loss="multinomial".')
    if loss.task == "binary":
        return classes, 2.0 * (labels == classes[1]) - 1
    if labels.dtype.kind == "f" and np.any(classes % 1):
        raise InputError(f"The {loss.name} loss takes class labels, but y is continuous.")
    if len(classes) * len(labels) > LARGEST_SCORES:
        raise InputError(
            f"{len(labels):,} rows of {len(classes):,} classes exceed the limit of {LARGEST_SCORES:,} scores."
        )
    return classes, np.searchsorted(classes, labels).astype(float)
