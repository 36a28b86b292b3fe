"""A transformer for tables with text, dates and missing cells, made for models that start on few rows."""

from collections.abc import Iterable, Mapping
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn import get_config
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags, check_array, check_scalar
from sklearn.utils.validation import check_is_fitted

from ...data.tables import frames
from ...data.tables.arrays import Floats, Matrix, check_columns, check_unmasked, unpadded
from ...data.tables.columns import Column
from ...data.tables.kinds import KINDS, kind_of
from ...data.tables.reading import Hints
from ...errors import InputError
from ...storage import Stored
from .categories import Categories
from .quantities import Quantity

# An encoding is wide if it has this many columns, and this many for each column of the table.
_WIDE, _WIDENING = 64, 4
# Many estimators refuse sparse input. So "auto" stays dense below this many rows and cells, which take 512 MB.
_DENSE_ROWS, _DENSE_CELLS = 100_000, 64_000_000


class TableEncoder(Stored, TransformerMixin, BaseEstimator, record="encoder", version=4):
    """Turns a pandas, polars or Arrow table into numbers, reading each column by what it holds and not by its dtype.

    Numbers, booleans and dates give one column each, with medians in the gaps. Categories are one-hot encoded, whatever
    their case and spacing: a gap is a category of its own, and a category that was not kept encodes as zeros.

    Args:
        max_categories: How many of each column's commonest categories to keep. None that occurs once is kept.
        reference: Whether each column's commonest category gets no indicator, as a fit with no penalty needs.
        kinds: "number", "boolean", "date" or "category" for any column, by its name, in place of what its cells
            suggest. Cells that are not of that kind become gaps.
        decimal: The decimal mark of numbers in text, "." or ",". None lets the cells show it.
        day_first: Whether 01/02/2024 is in February. None lets the cells show it.
        sparse_output: True, False, "wide" for a CSR array if the encoding is wide, or "auto" if it is wide and `fit`
            has 100,000 rows, or rows that would take 512 MB. A monotone estimator suits "auto" to the later steps.

    Attributes:
        kinds_: The kind of each column, by its position; "blank" if it had no value.
        medians_: The median of each column that is not categories, by its position.
        categories_: The categories of each other column, by its position.
        references_: The category of each that has no indicator, by its position.
        column_groups_: For each column of the output, the name of the one that it came from. As a robust estimator's
            `column_groups`, it makes a lasso keep or drop all of a column's categories together.
        sparse_output_: Whether `transform` gives a CSR array, unless `set_output` asks for a table.
    """

    _encodings: tuple[Quantity | Categories, ...]
    _container: str | None = None
    sparse_output_: bool

    def __init__(
        self,
        max_categories: int = 100,
        *,
        reference: bool = False,
        kinds: Mapping[Any, str] | None = None,
        decimal: str | None = None,
        day_first: bool | None = None,
        sparse_output: bool | str = "auto",
    ) -> None:
        self.max_categories = max_categories
        self.reference = reference
        self.kinds = kinds
        self.decimal = decimal
        self.day_first = day_first
        self.sparse_output = sparse_output

    def fit(self, X: Any, y: Any = None) -> Self:
        """Settle each column's kind, and learn the medians and the categories."""
        self._fit(X)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Matrix:
        """`fit` and `transform`, with one reading of the cells."""
        return self._encode(self._fit(X))

    def transform(self, X: Any) -> Matrix:
        """The numbers, booleans and dates, and then the categories. A table's columns are taken by name."""
        check_is_fitted(self)
        X = frames.by_name(_table(X), [each.name for each in self._encodings])
        check_columns(self, X, reset=False)
        return self._encode(frames.columns(X))

    def set_output(self, *, transform: str | None = None) -> Self:
        """Choose the container that `transform` gives: "default", "pandas" or "polars". A table is never sparse."""
        if transform is not None:
            self._container = transform
        return super().set_output(transform=transform)

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[Any]:
        """A name for each column of the output, such as "age" or "city=Oslo"."""
        names = OneToOneFeatureMixin.get_feature_names_out(self, input_features)
        names = [each.name for each in self._encodings] if input_features is None else names
        numbers = [str(names[position]) for position in self.medians_]
        texts = [f"{names[position]}={text}" for position, kept in self.categories_.items() for text in kept]
        return np.array(numbers + texts, dtype=object)

    @property
    def kinds_(self) -> dict[int, str]:
        return {at: each.kind if isinstance(each, Quantity) else "category" for at, each in enumerate(self._encodings)}

    @property
    def medians_(self) -> dict[int, float]:
        return {at: each.median for at, each in enumerate(self._encodings) if isinstance(each, Quantity)}

    @property
    def categories_(self) -> dict[int, list[str]]:
        return {at: list(each.labels) for at, each in enumerate(self._encodings) if isinstance(each, Categories)}

    @property
    def references_(self) -> dict[int, str]:
        encodings = enumerate(self._encodings)
        return {at: each.reference[1] for at, each in encodings if isinstance(each, Categories) and each.reference}

    @property
    def column_groups_(self) -> NDArray[Any]:
        sources = [self._encodings[at].name for at in self.medians_]
        sources += [self._encodings[at].name for at, kept in self.categories_.items() for _ in kept]
        return np.array(sources, dtype=object)

    def __sklearn_clone__(self) -> Self:
        return super().__sklearn_clone__().set_output(transform=self._container)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = True
        return tags

    def _fit(self, X: Any) -> list[Column]:
        earlier = self.__dict__.pop("_earlier", {})  # see `pipelines.hand_down`
        columns = frames.columns(X := _table(X))
        if 0 in X.shape:
            raise InputError(f"X needs at least one row and one column, but has shape {X.shape}.")
        self._check_settings([column.name for column in columns])
        names = [f"{'' if frames.is_frame(X) else 'x'}{column.name}" for column in columns]
        encodings = [self._encoding(*pair, earlier.get(pair[1])) for pair in zip(columns, names, strict=True)]
        if not (width := _width(encodings)):
            # No estimator takes a table of no columns, so the first column keeps its gap.
            encodings[0] = Categories(encodings[0].name, labels=("",), keys=("",), usual_unknown=1.0)
        check_columns(self, X, reset=True)
        wide = width >= max(_WIDE, _WIDENING * len(columns))
        large = X.shape[0] >= _DENSE_ROWS or width * X.shape[0] >= _DENSE_CELLS
        choices = {"wide": wide, "auto": wide and large, True: True, False: False}
        self._encodings, self.sparse_output_ = tuple(encodings), choices[self.sparse_output]
        return columns

    def _check_settings(self, names: list[Any]) -> None:
        check_scalar(self.max_categories, "max_categories", Integral, min_val=1)
        allowed = {
            "reference": (False, True),
            "decimal": (None, ".", ","),
            "day_first": (None, True, False),
            "sparse_output": ("auto", "wide", True, False),
        }
        for setting, values in allowed.items():
            if getattr(self, setting) not in values:
                raise InputError(f"{setting} must be one of {values}, not {getattr(self, setting)!r}.")
        if not isinstance(self.kinds, Mapping | None):
            raise InputError(f'kinds must be a dictionary such as {{"zip": "category"}}, not {self.kinds!r}.')
        for name, kind in (self.kinds or {}).items():
            if name not in names or kind not in KINDS:
                raise InputError(f"kinds must give one of {KINDS} to a column of X, not {kind!r} to {name!r}.")

    def _encoding(self, column: Column, name: str, earlier: Quantity | Categories | None) -> Quantity | Categories:
        hints = hints_of(self, column.name)
        # Encoders that match letter for letter took any text for categories, so their word is no evidence.
        named = isinstance(earlier, Categories) and earlier.keys is not None and column.holds == "text"
        if (kind := hints.kind or ("category" if named else kind_of(column))) == "category":
            return Categories.fitted(name, column, self.max_categories, self.reference)
        known = earlier.convention if isinstance(earlier, Quantity) and earlier.kind == kind else None
        return Quantity.fitted(name, column, kind, hints.convention(kind) or known, bool(hints.kind))

    def _encode(self, columns: list[Column]) -> Matrix:
        """The encoding. It empties `columns` as it goes, so that what was read of each can be freed."""
        rows, width = len(columns[0].cells), _width(self._encodings)
        count = sum(isinstance(each, Quantity) for each in self._encodings)
        numbers, places = np.empty((rows, count)), np.empty((rows, len(columns) - count), np.int32)
        next_number = iter(numbers.T)
        next_place = iter(places.T)
        offset = count
        for encoding in self._encodings if rows else ():
            values = encoding.encode(columns.pop(0))
            if isinstance(encoding, Quantity):
                next(next_number)[:] = values
            else:
                next(next_place)[:] = np.where(values < 0, -1, values + offset)
                offset += len(encoding.labels)
        container = self._container or get_config()["transform_output"]
        return (_sparse if self.sparse_output_ and container == "default" else _dense)(numbers, places, width)


def hints_of(encoder: TableEncoder, name: Any) -> Hints:
    """What an encoder's settings say about a column."""
    kind = encoder.kinds.get(name) if isinstance(encoder.kinds, Mapping) else None
    return Hints(kind, encoder.decimal, encoder.day_first)


def _table(X: Any) -> Any:
    if frames.is_frame(X := frames.unwrapped(X)):
        return X
    if sparse.issparse(X):
        raise InputError("TableEncoder takes a table or a dense array. Sparse data needs no encoding.")
    check_unmasked(X, "X")
    try:
        return check_array(unpadded(X), dtype=None, ensure_all_finite=False, ensure_min_samples=0)
    except ValueError as error:
        raise InputError(f"TableEncoder takes a DataFrame, an Arrow table or a 2D array. {error}") from error


def _width(encodings: Iterable[Quantity | Categories]) -> int:
    return sum(1 if isinstance(each, Quantity) else len(each.labels) for each in encodings)


def _dense(numbers: Floats, places: NDArray[np.int32], width: int) -> Floats:
    if not places.shape[1]:
        return numbers
    encoded = np.zeros((len(numbers), width))
    encoded[:, : numbers.shape[1]] = numbers
    encoded.ravel()[(places + width * np.arange(len(places))[:, None])[places >= 0]] = 1.0
    return encoded


def _sparse(numbers: Floats, places: NDArray[np.int32], width: int) -> Matrix:
    if count := numbers.shape[1]:
        places = np.hstack([np.where(numbers != 0, np.arange(count, dtype=np.int32), np.int32(-1)), places])
    stored = places >= 0
    starts = np.zeros(len(places) + 1, np.int32 if places.size < 2**31 else np.int64)
    np.cumsum(stored.sum(axis=1), out=starts[1:])
    indices = places[stored]
    data = np.ones(len(indices))
    data[indices < count] = numbers[numbers != 0]
    return sparse.csr_array((data, indices, starts), shape=(len(places), width))
