"""DataFrames that arrive in chunks, whose dtypes depend on which cells each chunk happens to hold."""

from collections.abc import Sequence
from typing import Any

from ..errors import InputError


def is_frame(X: Any) -> bool:
    """Whether X is a pandas DataFrame, without importing pandas."""
    return hasattr(X, "iloc") and X.ndim == 2


def specimen(frame: Any) -> Any:
    """One row with each column's dtype and its first value that is not missing."""
    import pandas as pd

    firsts = frame.notna().to_numpy().argmax(axis=0)
    cells = [frame.iloc[[row], column].reset_index(drop=True) for column, row in enumerate(firsts)]
    return pd.concat(cells, axis=1).set_axis(frame.columns, axis=1)


def conform(frame: Any, like: Any) -> Any:
    """A copy of the frame in the form that a model expects, given the specimen of its training rows.

    A column that was wholly missing there is blanked: the model has learnt nothing from it, not even its type.
    """
    frame = frame.copy()
    blank = like.isna().to_numpy()[0]
    for column, (have, want) in enumerate(zip(frame.dtypes, like.dtypes, strict=True)):
        if blank[column] or have != want:
            frame.isetitem(column, _cast(frame.iloc[:, column], like.iloc[:, column]))
    return frame


def concat(frames: Sequence[Any]) -> Any:
    """Stack chunks, so that each column has the type that it would have had in one piece."""
    import pandas as pd

    stacked = pd.concat(frames, ignore_index=True)
    for column, dtypes in enumerate(zip(*(frame.dtypes for frame in frames), strict=True)):
        if any(dtype != dtypes[0] for dtype in dtypes):
            parts = [frame.iloc[:, column] for frame in frames]
            like = max((part.dropna() for part in parts), key=lambda part: (len(part) > 0, _is_text(part)))
            if len(like):
                merged = pd.concat([_cast(part, like.iloc[:1]) for part in parts], ignore_index=True)
                stacked.isetitem(column, merged.astype("category") if like.dtype == "category" else merged)
    return stacked


def _cast(column: Any, like: Any) -> Any:
    import pandas as pd

    if like.isna().all() or column.isna().all():
        return like.iloc[:0].reset_index(drop=True).reindex(range(len(column))).set_axis(column.index)
    if _is_text(like) and not _is_text(column):
        column = column.astype(object).map(spell, na_action="ignore")
    if like.dtype == "category":
        return column.astype("category")
    if _is_text(like):
        return column.astype(like.dtype)
    if _is_text(column) and pd.api.types.is_numeric_dtype(like):
        try:
            return pd.to_numeric(column)
        except ValueError as error:
            raise InputError(
                f"Column {column.name!r} held numbers so far, but now holds text ({error}). If it is a text column, "
                f"read it with dtype={{{column.name!r}: str}}; if the text marks a gap, list it in na_values."
            ) from error
    return column


def _is_text(column: Any) -> bool:
    import pandas as pd

    return bool(pd.api.types.infer_dtype(column.dropna().to_numpy(object)) == "string")


def spell(value: Any) -> str:
    """A cell as text. A gap turns a chunk's whole numbers into floats, and "12" must not become "12.0"."""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)
