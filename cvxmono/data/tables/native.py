"""The little that narwhals leaves to each library: native dtypes, and the order of categories."""

from collections.abc import Sequence
from typing import Any

import narwhals as nw
import numpy as np


def dtypes(frame: Any) -> list[Any]:
    """The native dtype of each column."""
    return list(frame.schema.types if nw.dependencies.is_pyarrow_table(frame) else frame.dtypes)


def dtype(series: nw.Series[Any]) -> Any:
    """The native dtype of one column."""
    return series.to_native().type if series.implementation.is_pyarrow() else series.to_native().dtype


def is_object(series: nw.Series[Any]) -> bool:
    """Whether the cells are Python objects, about which the dtype says nothing."""
    return series.implementation.is_pandas_like() and dtype(series) == np.dtype(object)


def series(cells: Sequence[Any], kind: Any, library: nw.Implementation) -> nw.Series[Any]:
    """A column of a native dtype, or of the one that the cells suggest. None is a gap."""
    module = library.to_native_namespace()
    if library.is_pyarrow():
        return _wrap(module.chunked_array([module.array(cells, kind)]))
    if library.is_polars():
        return _wrap(module.Series(values=cells, dtype=kind, strict=False))
    if isinstance(kind, np.dtype) and kind.kind in "biuO" and None in cells:
        # NumPy's integers and booleans have no gaps. This is what `read_csv` makes of them.
        cells, kind = [np.nan if cell is None else cell for cell in cells], float if kind.kind in "iu" else object
    return _wrap(module.Series(cells, dtype=kind))


def floats(values: Any, library: nw.Implementation) -> nw.Series[Any]:
    """A column of floats, with the library's own gaps for NaN."""
    column = nw.new_series("", values, backend=library.to_native_namespace())
    return column if library.is_pandas_like() else column.fill_nan(None)


def levels(column: nw.Series[Any]) -> tuple[list[Any], bool]:
    """The categories that a categorical column declares, and whether their order means something."""
    native = column.to_native()
    if column.implementation.is_polars():
        return (native.dtype.categories.to_list(), True) if column.dtype == nw.Enum else ([], False)
    if column.implementation.is_pyarrow():
        return native.combine_chunks().dictionary.to_pylist(), native.type.ordered
    if native.dtype != "category":  # an Arrow dictionary inside pandas
        return [], False
    return native.dtype.categories.tolist(), bool(native.dtype.ordered)


def categorical(codes: Any, names: Sequence[Any], ordered: bool, library: nw.Implementation) -> nw.Series[Any]:
    """A categorical column from its codes, in which -1 is a gap."""
    module = library.to_native_namespace()
    if library.is_pyarrow():
        indices, values = module.array(codes, "int32", mask=codes < 0), module.array(names, None if names else "string")
        return _wrap(module.chunked_array([module.DictionaryArray.from_arrays(indices, values, ordered=ordered)]))
    if library.is_polars():
        values = module.Series(values=[*names, None], dtype=module.String, strict=False)
        return _wrap(values.gather(codes).cast(module.Enum(values[:-1]) if ordered else module.Categorical))
    return _wrap(module.Series(module.Categorical.from_codes(codes, list(names), ordered)))


def table(columns: dict[Any, nw.Series[Any]], library: nw.Implementation) -> Any:
    """A native table. Rows go together by position, whatever index pandas gave them."""
    module = library.to_native_namespace()
    if library.is_pandas_like():
        return module.DataFrame({name: column.to_native().reset_index(drop=True) for name, column in columns.items()})
    make = module.table if library.is_pyarrow() else module.DataFrame
    return make({str(name): column.to_native() for name, column in columns.items()})


def _wrap(native: Any) -> nw.Series[Any]:
    return nw.from_native(native, series_only=True)
