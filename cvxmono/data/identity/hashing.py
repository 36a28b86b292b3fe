"""A number for each row, which is the same for the same cells in any container, dtype or spelling.

Streams store these numbers, so a change to them is a change of format.
"""

import hashlib
import math
import re
from functools import lru_cache
from typing import Any

import narwhals as nw
import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from ..tables import spelling
from ..tables.columns import Column

# Text files and float32 blur the last digits. So smaller numbers count to seven digits, and larger to three decimals.
_LARGE = 2.0**16
_HUGE = 2.0**42  # from here on, a float has no more than three decimals
_HALF, _GOLDEN = np.array(32, np.uint64), np.array(0x9E3779B97F4A7C15, np.uint64)
_CACHED_CELLS = 2**15
# Words and documents are spared the readers.
_MAY_BE_QUANTITY = re.compile(
    r"(?=.{1,50}$)([^a-df-z]+|[+-]?inf.*|true|false|yes|no"
    r"|(?=.*\d).*(\d:\d|day|jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec).*)"
)


def hash_rows(X: Any) -> NDArray[np.uint64]:
    """The sum of each cell's hash times its column's, in which a zero counts nothing, as in a sparse row."""
    factors = _factors(math.prod(X.shape[1:]))
    if sparse.issparse(X):
        return np.asarray(sparse.csr_array((_hash_numbers(X.data), X.indices, X.indptr), shape=X.shape) @ factors)
    if type(X) is np.ndarray and X.dtype.kind in "biuf" and X.size <= _CACHED_CELLS:
        return _hash_numbers(X).reshape(len(X), len(factors)).dot(factors)
    hashes = np.zeros(X.shape[0], np.uint64)
    if not isinstance(X, np.ndarray):
        columns = nw.from_native(X).iter_columns()
    elif X.dtype.kind in "biuf":
        X, step = X.reshape(len(X), len(factors)), _CACHED_CELLS // len(factors) + 1
        for start in range(0, len(X), step):
            hashes[start : start + step] = _hash_numbers(X[start : start + step]) @ factors
        return hashes
    else:
        columns = X.reshape(len(X), len(factors)).T
    for cells, factor in zip(columns, factors, strict=True):
        hashes += _hash_column(Column(None, cells)) * factor
    return hashes


def _hash_column(column: Column) -> NDArray[np.uint64]:
    if column.typed is not None:
        return _hash_numbers(column.typed)
    cells = [*column.distinct[1], ""]
    values = np.array([_value(cell) for cell in cells])
    hashes = _hash_numbers(values)
    for at in np.flatnonzero(np.isnan(values)):
        if (text := spelling.fold(cells[at])) not in spelling.LIKELY_GAPS:
            hashes[at] = int.from_bytes(hashlib.blake2b(text.encode(errors="replace"), digest_size=8).digest())
    return hashes[column.distinct[0]]


def _value(cell: Any) -> float:
    """A cell's first meaning as a number or a date, or NaN."""
    if isinstance(cell, str) and not _MAY_BE_QUANTITY.fullmatch(cell.strip().lower()):
        return math.nan
    for read in spelling.truth, spelling.seconds:
        for value in read(cell):
            if not math.isnan(value):
                return value
    return math.nan


def _hash_numbers(values: NDArray[Any]) -> NDArray[np.uint64]:
    rounded = values.astype(np.float64, order="C")
    small = np.abs(rounded) < _LARGE
    if np.count_nonzero(small) == small.size:
        rounded[...] = rounded.astype(np.float32)
    else:
        rounded[small] = rounded[small].astype(np.float32)
        medium = ~small & (np.abs(rounded) < _HUGE)
        rounded[medium] = np.rint(rounded[medium] * 1024) / 1024
        rounded[np.isnan(rounded)] = np.nan  # of which there are many patterns
    rounded += 0.0  # -0.0 is 0
    return _mix(rounded.view(np.uint64))


@lru_cache(maxsize=16)
def _factors(columns: int) -> NDArray[np.uint64]:
    return _mix(_mix(np.arange(1, columns + 1, dtype=np.uint64))) | np.uint64(1)


def _mix(bits: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """Scramble in place. Round numbers differ only in their high bits, which a product alone would push out."""
    bits ^= bits >> _HALF
    bits *= _GOLDEN
    bits ^= bits >> _HALF
    return bits
