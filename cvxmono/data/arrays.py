"""The array types that the package passes around, and the checks that produce them."""

import math
from numbers import Real
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import check_array, column_or_1d

from ..errors import InputError

Floats: TypeAlias = NDArray[np.float64]
Indices: TypeAlias = NDArray[np.intp]
Mask: TypeAlias = NDArray[np.bool_]
Matrix: TypeAlias = Any  # a float64 ndarray or a SciPy CSR array


def as_number(value: Any, name: str, low: float = 0.0, high: float = np.inf, *, strict: bool = False) -> float:
    """Check a setting: a finite number from `low` to `high`, which `strict` excludes."""
    number = float(value) if isinstance(value, Real) else math.nan
    if math.isfinite(number) and (low < number < high or (not strict and number in (low, high))):
        return number
    ends = f"{'(' if strict else '['}{low:g}, {high:g}{')' if strict or high == np.inf else ']'}"
    raise InputError(f"{name} must be a number in {ends}, not {value!r}.")


def as_floats(values: Any, name: str, *, table: bool = False, copy: bool = False) -> Matrix:
    """Check that values are finite numbers, and return them as a float64 vector or table."""
    # scikit-learn's check costs as much as a small solve's iteration, so arrays that are already right skip it.
    right = type(values) is np.ndarray and values.dtype == np.float64 and values.ndim == 1 + table
    if right and 0 < values.size < 100_000 and np.isfinite(values).all():
        return values.copy(order="K") if copy else values
    check_complete(values, name)
    try:
        checked = check_array(
            values, dtype=np.float64, accept_sparse=table and "csr", ensure_2d=table, copy=copy, input_name=name
        )
        return checked if table else column_or_1d(checked)
    except (ValueError, TypeError) as error:
        raise InputError(f"{name} is not a {'table' if table else 'vector'} of finite numbers: {error}") from error


def check_unmasked(values: Any, name: str) -> None:
    """Refuse masked entries: scikit-learn would read the numbers that lie under the mask."""
    if isinstance(values, np.ma.MaskedArray) and np.ma.is_masked(values):
        raise InputError(f"{name} has masked entries. Fill them, or drop their rows.")


def check_complete(values: Any, name: str) -> None:
    """Refuse the gaps that conversion would hide: NaT would become a huge number, and NaN among text the word "nan"."""
    check_unmasked(values, name)
    dtypes = list(values.dtypes) if hasattr(values, "columns") else [getattr(values, "dtype", None)]
    kinds = {getattr(dtype, "kind", "") for dtype in dtypes}
    if kinds & {"m", "M"} and np.any(np.asarray(values != values)):
        raise InputError(f"{name} contains NaT or another missing value. Fill it in, or drop its row.")
    loose = isinstance(values, list | tuple) or (kinds == {"O"} and values.ndim == 1)
    if loose and any(value is None or (isinstance(value, float) and math.isnan(value)) for value in values):
        raise InputError(f"Input {name} contains NaN, None or another missing value. Drop those rows.")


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


def scale_rows(values: Floats, factors: Floats) -> Floats:
    """Multiply each row's one value, or its vector of values, by its factor."""
    return (values.T * factors).T
