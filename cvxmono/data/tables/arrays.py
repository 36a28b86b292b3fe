"""The array types that the package passes around, and the checks that produce them."""

import math
from collections.abc import Callable
from contextlib import suppress
from numbers import Real
from typing import Any, TypeAlias

import narwhals as nw
import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.utils import check_array, column_or_1d
from sklearn.utils.validation import validate_data

from ...errors import InputError
from . import frames, spelling
from .columns import Column, is_null

Floats: TypeAlias = NDArray[np.float64]
Indices: TypeAlias = NDArray[np.intp]
Mask: TypeAlias = NDArray[np.bool_]
Matrix: TypeAlias = Any  # a float64 ndarray or a SciPy CSR array

_SMALL = 100_000  # on more cells, scikit-learn's search for NaN is the quicker one
_SLICE = 2**15  # rows, of which a few vectors stay in the cache
ALPHABET = 10  # with more classes, "a" beside "A" is meant
_ENCODE = (
    "For text, dates or missing cells, put cvxmono.TableEncoder() first in a pipeline, "
    "such as make_pipeline(TableEncoder(), RobustClassifier()), and wrap the whole of it to guard it. "
    "For a Problem, pass TableEncoder().fit_transform(X)."
)


def as_number(value: Any, name: str, low: float = 0.0, high: float = np.inf, *, strict: bool = False) -> float:
    """Check a setting: a finite number from `low` to `high`, which `strict` excludes."""
    number = float(value) if isinstance(value, Real) else math.nan
    if math.isfinite(number) and (low < number < high or (not strict and number in (low, high))):
        return number
    ends = f"{'(' if strict else '['}{low:g}, {high:g}{')' if strict or high == np.inf else ']'}"
    raise InputError(f"{name} must be a number in {ends}, not {value!r}.")


def is_floats(values: Any, dimensions: int) -> bool:
    """Whether values need no conversion. They then skip scikit-learn's checks, which cost as much as a small solve."""
    return type(values) is np.ndarray and values.dtype == np.float64 and values.ndim == dimensions and values.size > 0


def is_finite(values: NDArray[Any]) -> bool:
    """Whether these are floats, with no NaN and no infinity. On a few, counting is far quicker than `all`."""
    return values.dtype.kind == "f" and np.count_nonzero(np.isfinite(values)) == values.size


def as_floats(values: Any, name: str, *, table: bool = False, copy: bool = False, first_row: int = 0) -> Matrix:
    """Check that values are finite numbers, and return them as a float64 vector or table.

    Errors count a table's rows from `first_row`.
    """
    if is_floats(values, 2 if table else 1) and (not table or values.size < _SMALL) and is_finite(values):
        return values.copy(order="K") if copy else values
    if table and frames.is_frame(values := frames.unwrapped(values)):
        values = _frame_floats(values, name, first_row)
    check_complete(values, name)
    try:
        if table:
            return check_array(values, dtype=np.float64, accept_sparse="csr", copy=copy, input_name=name)
        return column_or_1d(check_array(values, dtype=np.float64, ensure_2d=False, copy=copy, input_name=name))
    except (ValueError, TypeError) as error:
        if table and _is_float_table(values):
            _frame_floats(values, name, first_row)  # raises, if it can name the column
        raise InputError(f"{name} is not a {'table' if table else 'vector'} of finite numbers: {error}") from error


def _is_float_table(values: Any) -> bool:
    return isinstance(values, np.ndarray) and values.ndim == 2 and values.dtype.kind == "f"


def as_table(X: Any, *, copy: bool = False) -> Matrix:
    """X as finite floats: dense, or CSR with one entry for each stored cell."""
    checked = as_floats(X, "X", table=True, copy=copy)
    if not sparse.issparse(checked):
        return checked
    if type(checked) is not sparse.csr_array:
        checked = sparse.csr_array(checked)
    if not checked.has_canonical_format:
        checked = checked.copy()
        checked.sum_duplicates()
    return checked


def _frame_floats(X: Any, name: str, first_row: int) -> Any:
    """A table's cells as floats, or an error that names the first column and cell that is none."""
    if nw.dependencies.is_pandas_like_dataframe(X):
        check_complete(X, name)
        with suppress(ValueError, TypeError):
            return check_array(X, dtype=np.float64, accept_sparse="csr")
    found = frames.columns(X)
    floats = np.empty(X.shape, order="F")
    for column, values in zip(found, floats.T, strict=True):
        if column.typed is not None and column.declared != "date":
            values[:] = column.typed
        else:
            values[:] = column.spread([_cell_float(cell, column, name) for cell in column.distinct[1]], np.nan)
        if not np.isfinite(values).all():
            row = int(np.isfinite(values).argmin())
            fault = ("NaN or another gap", _ENCODE) if np.isnan(values[row]) else ("infinity", "Clip it, or drop it.")
            raise InputError(
                f"Input {name} contains {fault[0]}, in column {column.name!r} at row {first_row + row}. {fault[1]}"
            )
    return floats


def _cell_float(cell: Any, column: Column, name: str) -> float:
    try:
        return float(str(cell) if isinstance(cell, np.datetime64 | np.timedelta64) else cell)
    except (ValueError, TypeError) as error:
        raise column.refuse(f"of {name} holds {cell!r}, which does not convert to float. {_ENCODE}") from error


def is_plain(owner: Any, X: Any) -> bool:
    """Whether X is an array of the fitted width, for an estimator that was fitted without column names."""
    fitted = vars(owner)
    return (
        type(X) is np.ndarray and X.shape[1:] == (fitted.get("n_features_in_"),) and "feature_names_in_" not in fitted
    )


def check_columns(owner: Any, X: Any, reset: bool) -> None:
    """Record the number and the names of the columns, or compare them with those recorded."""
    names = vars(owner).get("feature_names_in_")
    same = is_plain(owner, X) if names is None else frames.column_names(X) == tuple(names)
    if same and not reset:
        return
    # Before 1.9, scikit-learn sees the names of polars and Arrow tables only through a protocol that they are dropping.
    if frames.is_frame(X := frames.unwrapped(X)) and not nw.dependencies.is_pandas_like_dataframe(X):
        given = frames.column_names(X) or ()
        if reset:
            owner.n_features_in_, owner.feature_names_in_ = len(given), np.array(given, dtype=object)
            return
        if names is not None:
            raise InputError(_other_names(given, tuple(names)))
    try:
        validate_data(owner, X, reset=reset, skip_check_array=True)
    except ValueError as error:
        raise InputError(str(error).strip()) from error


def _other_names(given: tuple[str, ...], fitted: tuple[str, ...]) -> str:
    unseen, missing = sorted(set(given) - set(fitted)), sorted(set(fitted) - set(given))
    problems = [
        f"{what}: {names[:5]}." for what, names in [("Unseen at fit time", unseen), ("Missing", missing)] if names
    ]
    problem = " ".join(problems) or "They must be in the same order as they were in fit."
    return f"The feature names should match those that were passed during fit. {problem}"


def unpadded(X: Any) -> NDArray[Any]:
    """X as an array, with text as objects. NumPy would pad each cell to the longest, and spell any numbers."""
    if nw.dependencies.is_into_series(X := frames.unwrapped(X)):
        X = nw.from_native(X, series_only=True).to_numpy()
    if isinstance(X, list | tuple):
        boxed = np.array(X, dtype=object)
        if not all(issubclass(kind, spelling.NUMBER_TYPES) for kind in set(map(type, boxed.flat))):
            return boxed
    X = np.asarray(X)
    return X.astype(object) if X.dtype.kind in "UST" else X


def check_unmasked(values: Any, name: str) -> None:
    """Refuse masked entries: scikit-learn would read the numbers that lie under the mask."""
    if isinstance(values, np.ma.MaskedArray) and np.ma.is_masked(values):
        raise InputError(f"{name} has masked entries. Fill them, or drop their rows.")


def check_complete(values: Any, name: str) -> None:
    """Refuse the gaps that conversion would hide: NaT would become a huge number, and NaN among text the word "nan"."""
    if type(values) is np.ndarray and values.dtype.kind in "biuf":
        return
    check_unmasked(values, name)
    is_table = hasattr(values, "dtypes") and frames.is_frame(values)
    dtypes = list(values.dtypes) if is_table else [getattr(values, "dtype", None)]
    kinds = {getattr(dtype, "kind", "") for dtype in dtypes}
    if kinds & {"m", "M"} and np.any(np.asarray(values != values)):
        raise InputError(f"{name} contains NaT or another missing value. Fill it in, or drop its row.")
    if _is_vector_with_nulls(values, of_objects=kinds == {"O"}):
        raise InputError(f"Input {name} contains NaN, None or another missing value. Drop those rows.")


def _is_vector_with_nulls(values: Any, of_objects: bool) -> bool:
    if hasattr(values, "isna") and values.ndim == 1:
        return bool(values.isna().any())
    if nw.dependencies.is_into_series(values := frames.unwrapped(values)):
        return nw.from_native(values, series_only=True).null_count() > 0
    if isinstance(values, list | tuple) or (of_objects and values.ndim == 1):
        return any(type(value) is not str and is_null(value) for value in values)
    return False


def check_spellings(classes: Any) -> None:
    """Refuse classes that are one label in several spellings. An alphabet may have both of its cases."""
    labels = classes.tolist() if classes is not None and classes.dtype.kind in "OUS" else []
    if len(labels) <= ALPHABET and any(not spelling.fold(label) for label in labels):
        raise InputError("y has blank labels, which are missing values. Drop those rows.")
    groups: dict[str, list[Any]] = {}
    for label in labels:
        letter = len(labels) > ALPHABET and len(str(label)) == 1
        groups.setdefault(str(label) if letter else spelling.fold(label), []).append(label)
    if twins := [group for group in groups.values() if len(group) > 1]:
        raise InputError(
            f"The labels {', '.join(map(repr, twins[0]))} differ only in case or spaces. Spell each class one way, as "
            "with y.str.strip().str.lower(). If they are different classes, number them with a LabelEncoder."
        )


def as_shares(weights: Any, rows: int, name: str) -> Floats:
    """Check row weights, and scale them to sum to 1. None means equal weights."""
    if weights is None:
        return np.full(rows, 1 / rows)
    weights = as_floats(weights, name)
    if len(weights) != rows:
        raise InputError(f"{name} has {len(weights)} entries for {rows} rows.")
    if weights.min() < 0 or weights.max() == 0:
        raise InputError(f"{name} must not be negative, and must not be all zero.")
    weights = weights / weights.max()
    return weights / weights.sum()


def x_log_x(x: Floats) -> Floats:
    """`x log x`, zero at zero. NumPy's vectorised logarithm is several times quicker than SciPy's `xlogy`."""
    return x * np.log(np.maximum(x, 1e-300))


def smallest(values: Floats, count: int) -> Indices:
    """Where the `count` smallest values are, with the largest of them last."""
    if len(values) > 2000:
        # A cut read off a sample leaves few values to partition, and keeps out the long ties that make it crawl.
        sample = np.sort(values[:: len(values) // 500])
        rank = count * len(sample) / len(values)
        cut = sample[min(int(rank + 3 * math.sqrt(rank)) + 2, len(sample) - 1)]
        below = np.flatnonzero(values < cut)
        if len(below) >= count:
            return below[values[below].argpartition(count - 1)[:count]]
        if len(below) + len(tied := np.flatnonzero(values == cut)) >= count:
            return np.concatenate([below, tied[: count - len(below)]])
    return values.argpartition(count - 1)[:count]


def in_slices(function: Callable[..., Any], *per_row: Any) -> Any:
    """A function of each row alone, on a slice of rows at a time, so that what it holds meanwhile stays small.

    It returns an array with an entry for each row, or a tuple of those and None.
    """
    if (count := len(per_row[0])) <= 4 * _SLICE:
        return function(*per_row)
    results: list[Any] = []
    for start in range(0, count, _SLICE):
        found = function(*(each[start : start + _SLICE] for each in per_row))
        parts = found if isinstance(found, tuple) else (found,)
        results = results or [None if x is None else np.empty_like(x, shape=(count, *x.shape[1:])) for x in parts]
        for result, part in zip(results, parts, strict=True):
            if part is not None:
                result[start : start + _SLICE] = part
    return tuple(results) if isinstance(found, tuple) else results[0]


def scale_rows(values: Floats, factors: Floats) -> Floats:
    """Multiply each row's one value, or its vector of values, by its factor."""
    return (values.T * factors).T
