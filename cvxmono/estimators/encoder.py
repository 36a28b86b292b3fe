"""A transformer for tables with text columns and missing cells, made for models that start on few rows."""

from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import check_scalar
from sklearn.utils.validation import check_is_fitted, validate_data

from ..data import frames
from ..data.arrays import Floats
from ..errors import InputError
from ..storage import Stored


class TableEncoder(Stored, TransformerMixin, BaseEstimator, record="encoder"):
    """Turns a DataFrame into numbers: medians fill the gaps in numeric columns, and the others are one-hot encoded.

    A gap in a text column is a category of its own, and a category that was not kept in `fit` encodes as zeros.
    Duels score a few rows at a time, on which this is many times quicker than a `ColumnTransformer`.

    Args:
        max_categories: How many of each text column's commonest categories to keep.

    Attributes:
        medians_: The median of each numeric column, by its position.
        categories_: The categories of each other column, by its position.
    """

    def __init__(self, max_categories: int = 100) -> None:
        self.max_categories = max_categories

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the medians and the categories."""
        check_scalar(self.max_categories, "max_categories", Integral, min_val=1)
        medians, categories = {}, {}
        for position, (name, column) in enumerate(self._frame(X, reset=True).items()):
            if column.dtype.kind in "mM":
                raise InputError(f"Column {name!r} holds times. Turn it into numbers, such as the hour, or drop it.")
            if column.isna().all():
                medians[position] = 0.0
            elif column.dtype.kind in "iuf":
                medians[position] = float(column.median())
            else:
                values, counts = np.unique(_texts(column), return_counts=True)
                categories[position] = sorted(values[np.argsort(-counts, kind="stable")[: self.max_categories]])
        self.medians_, self.categories_, self.specimen_ = medians, categories, frames.specimen(X)
        return self

    def transform(self, X: Any) -> Floats:
        """The numeric columns, then the categories."""
        check_is_fitted(self)
        columns = [column for _, column in frames.conform(self._frame(X, reset=False), self.specimen_).items()]
        encoded = np.zeros((len(X), len(self.medians_) + sum(map(len, self.categories_.values()))))
        for offset, (position, median) in enumerate(self.medians_.items()):
            encoded[:, offset] = columns[position].to_numpy(float, na_value=median)

        offset = len(self.medians_)
        for position, categories in self.categories_.items():
            places = {category: place for place, category in enumerate(categories, offset)}
            found = np.array([places.get(text, -1) for text in _texts(columns[position])], dtype=np.intp)
            encoded[found >= 0, found[found >= 0]] = 1.0
            offset += len(categories)
        return encoded

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[Any]:
        """A name for each column of the output, such as "age" or "city=Oslo"."""
        check_is_fitted(self)
        names = self.specimen_.columns if input_features is None else input_features
        numbers = [str(names[position]) for position in self.medians_]
        texts = [f"{names[position]}={text}" for position, kept in self.categories_.items() for text in kept]
        return np.array(numbers + texts, dtype=object)

    def _frame(self, X: Any, reset: bool) -> Any:
        if not frames.is_frame(X):
            raise InputError(f"TableEncoder takes a pandas DataFrame, but got {type(X).__name__}.")
        return validate_data(self, X, reset=reset, skip_check_array=True)


def _texts(column: Any) -> NDArray[Any]:
    cells = zip(column.tolist(), column.isna().tolist(), strict=True)
    return np.array(["" if missing else frames.spell(cell) for cell, missing in cells], dtype=object)
