"""Rows in any container: an array, a vector of documents, a CSR matrix, or a pandas, polars or Arrow table."""

from collections.abc import Sequence
from typing import Any

import narwhals as nw
import numpy as np
from scipy import sparse

from . import frames
from .columns import Column

__all__ = ["conform", "copy", "count", "form_of", "own", "stack", "take", "without_cells"]


def count(X: Any) -> int:
    """The number of rows."""
    frames.check_in_memory(X)
    return int(X.shape[0])


def take(X: Any, rows: Any) -> Any:
    """The rows of a slice, which may share memory with X, or of an array of positions."""
    frames.check_in_memory(X)
    if not frames.is_frame(X):
        return X[rows]
    if nw.dependencies.is_pandas_like_dataframe(X):
        return X.iloc[rows].reset_index(drop=True)
    return nw.from_native(X)[rows, :].to_native()


def copy(X: Any) -> Any:
    """Rows that a model may change without harm to X."""
    if not frames.is_frame(X):
        return X.copy()
    if nw.dependencies.is_pandas_like_dataframe(X):
        return X.reset_index(drop=True).copy()
    return nw.from_native(X).clone().to_native()


def own(X: Any) -> Any:
    """Rows that share no memory with X, and hold no byte of any other row.

    A polars or Arrow table may lie over a caller's buffer, and a part of one still holds the text of the whole.
    Categories that have an order all stay, since later rows need their places.
    """
    if not frames.is_frame(X):
        return X.copy()
    X = frames.without_unused_levels(X, ordered=False)
    X = take(X, np.arange(X.shape[0]))
    if not nw.dependencies.is_polars_dataframe(X):
        return copy(X)
    texts = [each for each in X if not (each.dtype.is_numeric() or each.dtype.is_temporal())]
    return X.with_columns(type(each)(each.name, each.to_list(), each.dtype) for each in texts)


def stack(tables: Sequence[Any]) -> Any:
    """The rows of all the tables, with the type that each column would have had in one piece."""
    if len(tables) == 1:
        return tables[0]
    if frames.is_frame(tables[0]):
        return frames.concat(tables)
    if any(map(sparse.issparse, tables)):
        return sparse.vstack([sparse.csr_array(table) for table in tables], format="csr")
    return np.concatenate(tables)


def without_cells(message: str, X: Any) -> str:
    """An error's text with no text of X quoted in it, so that it can be kept after those rows are forgotten."""
    if frames.is_frame(X):
        columns = frames.columns(X)
    else:
        cells = np.asarray(X, dtype=object) if isinstance(X, list | tuple) else X
        has_text = isinstance(cells, np.ndarray) and cells.dtype.kind in "OU"
        columns = [Column(None, cells.ravel())] if has_text else []
    for column in columns:
        for cell in column.distinct[1] if column.typed is None else ():
            if isinstance(cell, str):
                message = message.replace(repr(str(cell)), "'...'")
    return message


def form_of(X: Any) -> frames.TableForm | None:
    """The form of a table without its rows, or None for an array."""
    return frames.form_of(X) if frames.is_frame(X) else None


def conform(X: Any, form: frames.TableForm | None) -> Any:
    """X in the form of the rows that a model was trained on. A table is copied, since the model may change it."""
    return X if form is None else copy(frames.conform(X, form))
