"""The checked arguments of a fit."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import narwhals as nw
import numpy as np
from numpy.typing import NDArray

from ...data.tables.arrays import Floats, Indices, Matrix, as_floats, as_number, as_shares
from ...data.tables.targets import class_codes
from ...errors import InputError


@dataclass(frozen=True, eq=False)
class Sample:
    """Rows of numbers, with a value for each in every other field but the columns' `names`.

    Attributes:
        given_weights: The caller's `sample_weight`.
        weights: Those times the weights of the classes.
        frame: The caller's own table, if a scorer is to be given its rows.
    """

    X: Matrix
    y: NDArray[Any]
    given_weights: Floats | None
    weights: Floats | None
    groups: Any
    offset: Any
    names: tuple[str, ...] | None
    frame: nw.DataFrame[Any] | None = None

    def take(self, rows: Indices) -> "Sample":
        """Some of the rows, by their positions or by a mask."""
        rows = np.arange(len(self.y))[rows]
        names = "X", "y", "given_weights", "weights", "groups", "offset", "frame"
        return replace(self, **{name: values[rows] for name in names if (values := getattr(self, name)) is not None})

    @property
    def repeats(self) -> float:
        """The number of rows that the weights stand for: their total, and never less than their effective number.

        The effective number (Kish's) is at most the total for whole weights. It takes over for weights that were
        scaled down, such as those that sum to 1.
        """
        if self.weights is None:
            return len(self.y)
        shares = as_shares(self.weights, len(self.y), "sample_weight")
        return max(float(self.weights.sum()), 1 / float(shares @ shares), 1.0)


def checked_weights(sample_weight: Any, rows: int) -> Floats | None:
    if sample_weight is None:
        return None
    weights = as_floats(sample_weight, "sample_weight")
    as_shares(weights, rows, "sample_weight")
    return weights


def with_class_weights(weights: Floats | None, labels: NDArray[Any], class_weight: Any) -> Floats | None:
    """Each row's weight times that of its class. "balanced" gives all classes one total, and keeps the sum."""
    if class_weight is None:
        return weights
    classes, codes = np.unique(labels, return_inverse=True)
    totals = np.bincount(codes, weights)
    if isinstance(class_weight, str) and class_weight == "balanced":
        factors = np.divide(totals.sum() / np.count_nonzero(totals), totals, np.zeros(len(totals)), where=totals > 0)
    elif isinstance(class_weight, Mapping):
        factors = _listed_factors(class_weight, classes)
    else:
        raise InputError(f'class_weight must be None, "balanced" or a dictionary, not {class_weight!r}.')
    return factors[codes] if weights is None else weights * factors[codes]


def _listed_factors(class_weight: Mapping[Any, Any], classes: NDArray[Any]) -> Floats:
    places = class_codes(np.fromiter(class_weight, object, len(class_weight)), classes)
    # A fold or a batch may lack a class. If another also lacks a weight, a label is misspelt.
    if np.any(places < 0) and np.count_nonzero(places >= 0) < len(classes):
        unknown = list(class_weight)[places.argmin()]
        raise InputError(f"class_weight names {unknown!r}, which is not among the classes {classes.tolist()}.")
    factors = np.ones(len(classes))
    for place, (label, factor) in zip(places, class_weight.items(), strict=True):
        if place >= 0:
            factors[place] = as_number(factor, f"The class_weight of {label!r}")
    return factors
