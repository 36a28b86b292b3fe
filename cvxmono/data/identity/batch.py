"""What comes with a batch of rows, checked in one way for a referee, a gate and an estimator."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from ...errors import InputError
from ..tables.arrays import Floats, Indices, as_floats, check_spellings
from ..tables.targets import class_codes
from .names import as_names, as_segments

MANY_LATE_ROWS = 0.25  # of a batch, from which new labels beside a missing class look like another coding
FEW_ROWS = 20
ROWS_A_CLASS = 10  # in a batch, from which no class is likely to be missing by chance


@dataclass(frozen=True, eq=False)
class Batch:
    """The rows of one call. Every field but X and y has one entry for each row, or is None."""

    X: Any
    y: NDArray[Any]
    weights: Floats | None = None
    groups: NDArray[Any] | None = None
    ids: NDArray[Any] | None = None
    segments: NDArray[Any] | None = None

    @classmethod
    def checked(cls, X: Any, y: NDArray[Any], sample_weight: Any, groups: Any, ids: Any, segments: Any) -> Self:
        """From a user's arguments. X and y have been checked."""
        rows = len(y)
        return cls(
            X,
            y,
            weights=None if sample_weight is None else _as_weights(sample_weight, rows),
            groups=None if groups is None else as_names(groups, "groups", rows),
            ids=None if ids is None else as_names(ids, "ids", rows),
            segments=None if segments is None else as_segments(segments, rows),
        )


def with_classes(y: NDArray[Any], classes: NDArray[Any], remedy: str | None) -> tuple[NDArray[Any], NDArray[Any]]:
    """The labels in the type of the classes, and the classes with any that first come here.

    Args:
        remedy: If the user has declared the classes, a new label is an error, which this sentence ends.
    """
    codes = class_codes(y, classes)
    if codes.min() >= 0:
        return classes[codes], classes
    late = y[codes < 0]
    label = late[:1].tolist()[0]
    check_spellings(np.array([*classes.tolist(), label], dtype=object))
    unknown = f"y holds the unknown label {label!r}; the classes are {classes.tolist()}."
    if remedy is not None:
        raise InputError(f"{unknown} {remedy}")
    if _is_coded_anew(codes, len(classes)):
        raise InputError(f"{unknown} The batch seems to code them in another way. If not, declare it in classes=.")
    classes = joined_classes(classes, late, unknown)
    return classes[class_codes(y, classes)], classes


def _is_coded_anew(codes: Indices, classes: int) -> bool:
    """Whether the labels that are no class, which have the code -1, stand for classes that the batch lacks."""
    rows = len(codes)
    present = len(np.unique(codes[codes >= 0]))
    if rows < FEW_ROWS or np.count_nonzero(codes < 0) <= MANY_LATE_ROWS * rows:
        return False
    return present == 0 or (present < classes and rows >= ROWS_A_CLASS * classes)


def joined_classes(classes: NDArray[Any], late: NDArray[Any], complaint: str) -> NDArray[Any]:
    """The sorted classes with some more. Those must be text among text, or whole numbers among numbers."""
    labels = set(late.tolist())
    among_text = isinstance(classes[0], str)
    for label in labels:
        suits = isinstance(label, str) if among_text else isinstance(label, int | float) and label % 1 == 0
        if not suits or classes.dtype.kind == "b":
            raise InputError(f"{complaint} A new class must be of their kind.")
    kind = classes.dtype.type if classes.dtype.kind in "OUf" else np.int64
    return np.array(sorted(labels.union(classes.tolist())), kind)


def _as_weights(sample_weight: Any, rows: int) -> Floats:
    weights = as_floats(sample_weight, "sample_weight", copy=True)
    if len(weights) != rows or weights.min() < 0:
        raise InputError(f"sample_weight must hold a number of at least 0 for each of the {rows} rows.")
    return weights
