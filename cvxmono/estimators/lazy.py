"""Predictions for Dask collections, which are made block by block once the caller asks for them."""

from collections.abc import Callable
from functools import partial, wraps
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np

from ..data.matrices.sharding import admitted, outline, readable, row_blocks
from ..data.matrices.table import Table
from ..data.tables.arrays import check_columns
from ..data.tables.frames import is_dask
from ..errors import InputError
from .intake import floats

Method = TypeVar("Method", bound=Callable[..., Any])


class Predicted(NamedTuple):
    guesses: Any
    y: Any
    sample_weight: Any


def by_blocks(method: Method) -> Method:
    """Let a method that gives a result for each row take a Dask collection, and return a Dask array."""

    @wraps(method)
    def dispatch(model: Any, X: Any, offset: Any = None) -> Any:
        if not is_dask(X):
            return method(model, X, offset)
        if offset is None:
            return _lazy(model, method.__name__, X)
        from dask import array

        # Only a pass over the rows shows which entries of the offset go with each block.
        table, offset = admitted(X, offset=offset)
        return array.from_array(_at_once(model, method.__name__, X, table, offset))

    return cast(Method, dispatch)


def predicted(model: Any, X: Any, y: Any, sample_weight: Any, offset: Any) -> Predicted:
    """The predictions, y and the weights, in memory. From Dask they come in one pass, which keeps them in one order."""
    table, y, sample_weight, offset = admitted(X, y=y, sample_weight=sample_weight, offset=offset)
    guesses = _at_once(model, "predict", X, table, offset) if is_dask(X) else model.predict(X, offset)
    return Predicted(guesses, y, sample_weight)


def _at_once(model: Any, name: str, X: Any, table: Table, offset: Any) -> Any:
    check_columns(model, outline(X, table.shape[1]), reset=False)
    method = getattr(_served(model), name)
    if offset is None:
        return table.stack(method)
    if len(offset) != table.shape[0]:
        raise InputError(f"offset has {len(offset)} entries for {table.shape[0]} rows.")
    return table.stack(method, np.asarray(offset))


def _served(model: Any) -> Any:
    """A copy for the workers, with no value for each training row. It takes columns by position."""
    served = model.export()
    vars(served).pop("feature_names_in_", None)
    return served


def _lazy(model: Any, name: str, X: Any) -> Any:
    from dask import array, delayed

    served, blocks = _served(model), row_blocks(X)
    lengths = X.chunks[0] if isinstance(X, array.Array) else [np.nan] * len(blocks)
    width = X.shape[1] if isinstance(X, array.Array) and not np.isnan(X.shape[1]) else model.n_features_in_
    check_columns(model, outline(X, width), reset=False)
    empty = getattr(served, name)(np.zeros((1, model.n_features_in_)))[:0]
    predict = delayed(partial(_on_block, served, name, empty), pure=False)
    parts = [
        array.from_delayed(predict(block), (length, *empty.shape[1:]), meta=empty)
        for block, length in zip(blocks, lengths, strict=True)
    ]
    return array.concatenate(parts, allow_unknown_chunksizes=True)


def _on_block(model: Any, name: str, empty: Any, block: Any) -> Any:
    return getattr(model, name)(floats(readable(block))) if block.shape[0] else empty
