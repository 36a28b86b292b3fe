"""A transformer for tables with text columns and missing cells, made for models that start on few rows."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import OneHotEncoder
from sklearn.utils.validation import check_is_fitted, validate_data

from ..errors import InputError
from . import frames


class TableEncoder(TransformerMixin, BaseEstimator):
    """Turns a DataFrame into numbers: medians fill the gaps in numeric columns, and the others are one-hot encoded.

    A gap in a text column is a category of its own, and a category that was not seen in `fit` encodes as zeros.

    Args:
        max_categories: The most columns that one text column may become; the rarest categories share the last.
    """

    def __init__(self, max_categories: int | None = 100) -> None:
        self.max_categories = max_categories

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the medians and the categories."""
        X = self._frame(X, reset=True)
        for name, dtype in X.dtypes.items():
            if dtype.kind in "mM":
                raise InputError(f"Column {name!r} holds times. Turn it into numbers, such as the hour, or drop it.")
        self.specimen_ = frames.specimen(X)
        blank = self.specimen_.isna().to_numpy()[0]
        self.numeric_ = np.array([dtype.kind in "iuf" for dtype in X.dtypes]) | blank
        numbers = SimpleImputer(strategy="median", keep_empty_features=True)
        text = OneHotEncoder(handle_unknown="ignore", max_categories=self.max_categories, sparse_output=False)
        steps = [("number", numbers, self.numeric_), ("text", text, ~self.numeric_)]
        self.columns_ = ColumnTransformer(steps, verbose_feature_names_out=False).fit(self._plain(X))
        return self

    def transform(self, X: Any) -> Any:
        """The numeric columns, then the categories."""
        check_is_fitted(self)
        return self.columns_.transform(self._plain(frames.conform(self._frame(X, reset=False), self.specimen_)))

    def get_feature_names_out(self, input_features: Any = None) -> Any:
        """A name for each column of the output."""
        return self.columns_.get_feature_names_out(input_features)

    def _frame(self, X: Any, reset: bool) -> Any:
        if not frames.is_frame(X):
            raise InputError(f"TableEncoder takes a pandas DataFrame, but got {type(X).__name__}.")
        return validate_data(self, X, reset=reset, skip_check_array=True)

    def _plain(self, X: Any) -> Any:
        """Only floats and strings, whichever of pandas' types and markers for a gap the columns had."""
        import pandas as pd

        columns = [
            column.to_numpy(float, na_value=np.nan) if numeric else column.to_numpy(object, na_value="").astype(str)
            for (_, column), numeric in zip(X.items(), self.numeric_, strict=True)
        ]
        return pd.DataFrame(dict(enumerate(columns)), index=X.index).set_axis(X.columns, axis=1)
