"""pandas, polars and Arrow tables that arrive in chunks, whose dtypes depend on the cells that each happens to hold."""

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import narwhals as nw
import numpy as np
from narwhals import dependencies

from ...errors import InputError
from ...storage import Stored
from . import native, reading
from .columns import Column
from .forms import Form, blank, cast, tidy
from .reading import NO_HINTS, Hints

# When chunks disagree, the later of these can hold the cells of the earlier.
_GENERALITY = ("blank", "boolean", "number", "date", "text", "category", "other")


class Named:
    """Rows that remember the names of the table that they were read from, if it had any."""

    names: tuple[str, ...] | None = None


@dataclass(frozen=True, eq=False)
class TableForm(Stored, record="specimen"):
    """A table without its rows: the name of its library, and the form of each column by its name."""

    library: str
    forms: dict[Any, Form]

    def fits(self, X: Any) -> bool:
        """Whether its names and dtypes alone show that X has this form, which spares a look at each column."""
        settled = is_frame(X) and self._dtypes is not None and _library(X).value == self.library
        return settled and native.dtypes(X) == self._dtypes and column_names(X) == tuple(map(str, self.forms))

    @cached_property
    def _dtypes(self) -> list[Any] | None:
        forms = self.forms.values()
        vague = any(form.holds in ("blank", "category") or str(form.dtype) == "object" for form in forms)
        return None if vague else [form.dtype for form in forms]

    def updated(self, frame: Any) -> "TableForm":
        """This form, once later rows in its form have filled blank columns and brought new categories."""
        if not any(form.holds in ("blank", "category") for form in self.forms.values()):
            return self
        pairs = zip(self.forms.items(), columns(frame), strict=True)
        forms = {name: Form.of(new) if old.holds in ("blank", "category") else old for (name, old), new in pairs}
        return replace(self, forms=forms)

    def among(self, frame: Any, *, keep_codes: bool, ordered: bool = True) -> "TableForm":
        """This form, with no category that these rows lack; None has no rows. A model's form must `keep_codes`.

        Without `ordered`, a column whose categories have an order keeps them all.
        """
        pairs = zip(
            self.forms.items(), columns(np.empty((0, len(self.forms))) if frame is None else frame), strict=True
        )
        forms = {
            name: form.among(cells, keep_codes) if ordered or not form.ordered else form
            for (name, form), cells in pairs
        }
        return replace(self, forms=forms)


def is_frame(X: Any) -> bool:
    """Whether X is a pandas, polars or Arrow table. None of them is imported."""
    tests = dependencies.is_pandas_like_dataframe, dependencies.is_polars_dataframe, dependencies.is_pyarrow_table
    return type(X) is not np.ndarray and any(test(X) for test in tests)


def is_dask(X: Any) -> bool:
    """Whether X is a Dask array, DataFrame or Series. Dask is not imported."""
    return type(X).__module__.startswith("dask") and hasattr(X, "npartitions") and hasattr(X, "ndim")


def check_in_memory(X: Any) -> None:
    """Refuse a Dask collection, which NumPy and scikit-learn would gather in silence."""
    if is_dask(X):
        raise InputError(
            "This needs all rows in one place, and a Dask collection is not gathered unasked. Problem, the Robust "
            "estimators and Certificate.verify take one. Here, pass what compute() returns, or a block at a time."
        )


def unwrapped(X: Any) -> Any:
    """X, or the table or series that an Arrow batch or array, or a narwhals object, stands for."""
    if type(X) is np.ndarray:
        return X
    check_in_memory(X)
    if isinstance(X, nw.DataFrame | nw.Series):
        return X.to_native()
    if dependencies.is_polars_lazyframe(X):
        raise InputError("X is a lazy frame, which holds no rows yet. Call collect() on it.")
    arrow = dependencies.get_pyarrow()
    if arrow and isinstance(X, arrow.Array):
        return arrow.chunked_array([X])
    return arrow.table(X) if arrow and isinstance(X, arrow.RecordBatch) else X


def columns(X: Any) -> list[Column]:
    """The columns of a table, or of an array with their positions as names."""
    if isinstance(X, np.ndarray):
        return [Column(position, cells) for position, cells in enumerate(X.T)]
    try:
        return [Column(cells.name, cells) for cells in nw.from_native(X, eager_only=True).iter_columns()]
    except nw.exceptions.DuplicateError as error:
        raise InputError(f"X has two columns of one name. {error}") from error


def column_names(X: Any) -> tuple[str, ...] | None:
    """The names of a table's columns, or None for an array."""
    if isinstance(X, Named):
        return X.names
    if is_dask(X):
        return tuple(map(str, X.columns)) if hasattr(X, "columns") else None
    if not is_frame(X := unwrapped(X)):
        return None
    return tuple(map(str, X.column_names if dependencies.is_pyarrow_table(X) else X.columns))


def by_name(X: Any, names: Sequence[str]) -> Any:
    """These columns of a table, in this order, if it has each of them once. Anything else is left as it is."""
    if not is_frame(X) or (present := column_names(X) or ()) == tuple(names):
        return X
    counts = Counter(present)
    if any(counts[name] != 1 for name in names):
        return X
    places = {name: place for place, name in enumerate(present)}
    chosen = [places[name] for name in names]
    if dependencies.is_pandas_like_dataframe(X):
        return X.iloc[:, chosen]
    return X.select(chosen) if dependencies.is_pyarrow_table(X) else X[:, chosen]


def form_of(frame: Any) -> TableForm:
    """The form of a table."""
    return TableForm(_library(frame).value, {column.name: Form.of(column) for column in columns(frame)})


def admit(X: Any, like: TableForm | None, hints: Callable[[Any], Hints] = lambda name: NO_HINTS) -> Any:
    """A batch as a stream keeps it: in the library and the forms of the earlier rows, if there are any."""
    if like is not None and like.fits(X):
        return X
    found = columns(X)
    if like is None:
        return _rebuilt(
            X, found, {column.name: tidy(column, _library(X), hints(column.name)) for column in found}, _library(X)
        )
    library = nw.Implementation(like.library)
    pairs = zip(like.forms.items(), found, strict=True)
    cells = {
        name: cast(_named(name, column), form.widened(column), library, hints(name)) for (name, form), column in pairs
    }
    return _rebuilt(X, found, cells, library)


def conform(X: Any, like: TableForm) -> Any:
    """A table in the form of a model's training rows, so that a row means the same to it in any batch.

    A column that was blank there is blanked: the model has learnt nothing from it, not even its type.
    """
    if like.fits(X):
        return X
    library = nw.Implementation(like.library)
    found = columns(X)
    cells = {}
    for (name, form), column in zip(like.forms.items(), found, strict=True):
        if form.holds == "blank":
            cells[name] = blank(form, X.shape[0], library)
            continue
        cells[name] = cast(_named(name, column), form, library)
        if form.ordered and len(levels := native.levels(cells[name])[0]) > len(form.levels):
            # A level that the model's order lacks has no code that would mean anything to it.
            wide, places = Column(name, cells[name]), {level: code for code, level in enumerate(levels)}
            codes = wide.spread(np.array([places[cell] for cell in wide.distinct[1]], np.intp), -1)
            cells[name] = native.categorical(np.where(codes < len(form.levels), codes, -1), form.levels, True, library)
    return _rebuilt(X, found, cells, library)


def without_unused_levels(frame: Any, *, ordered: bool = True) -> Any:
    """The same rows, whose categorical dtypes and dictionaries hold only the categories that occur in them.

    Without `ordered`, a column whose categories have an order keeps them all.
    """
    library = _library(frame)
    found = columns(frame)
    cells = {}
    for column in found:
        levels, has_order = native.levels(column.cells) if column.declared == "category" else ([], False)
        if column.declared != "category" or (has_order and not ordered):
            cells[column.name] = column.cells
            continue
        used = column.distinct[1]
        form = Form("category", None, tuple(filter(set(used).__contains__, levels)), has_order)
        # As plain cells, so that they are always coded again.
        plain = Column(column.name, column.spread(np.array(used, object), None))
        cells[column.name] = cast(plain, form, library)
    return _rebuilt(frame, found, cells, library)


def concat(frames: Sequence[Any]) -> Any:
    """Stack chunks of one library, so that each column has the type that it would have had in one piece."""
    library, dtypes = _library(frames[0]), [native.dtypes(frame) for frame in frames]
    # Arrow's dictionaries are no part of their dtype, so chunks can differ in them unseen.
    uneven = [
        any(kind != kinds[0] for kind in kinds) or hasattr(kinds[0], "index_type")
        for kinds in zip(*dtypes, strict=True)
    ]
    if any(uneven):
        parts = zip(*map(columns, frames), strict=True)
        evened = {
            part[0].name: _evened(part, library) if differs else [column.cells for column in part]
            for part, differs in zip(parts, uneven, strict=True)
        }
        frames = [
            native.table(dict(zip(evened, cells, strict=True)), library) for cells in zip(*evened.values(), strict=True)
        ]
    if library.is_pandas_like():
        return library.to_native_namespace().concat(frames, ignore_index=True)
    if library.is_pyarrow():
        # A chunk for each small batch would slow every later call.
        return library.to_native_namespace().concat_tables(frames, promote_options="permissive").combine_chunks()
    return library.to_native_namespace().concat(frames, rechunk=True)


def _evened(parts: Sequence[Column], library: nw.Implementation) -> list[nw.Series[Any]]:
    """The chunks of one column, in one dtype."""
    forms = [Form.of(part) for part in parts]
    form = max(forms, key=lambda each: _GENERALITY.index(each.holds))
    if form.holds == "blank":
        return [blank(form, len(part.cells), library) for part in parts]
    if form.holds == "category":
        form = _all_levels(parts, form, library)
    try:
        cells = [cast(part, form, library) for part in parts]
    except InputError:
        # Only a column that began blank gets here, with dates in one chunk and numbers in another.
        cells = [cast(part, Form("text", None), library) for part in parts]
    if form.holds == "category" or _stack_as_they_are(cells, library):
        return cells
    if form.holds in ("boolean", "number"):
        return _as_numbers(cells, library)
    finest = next((each for each in cells if native.dtype(each) != form.dtype), cells[0])
    finest_form = Form(form.holds, native.dtype(finest))
    return [cast(Column(part.name, each), finest_form, library) for part, each in zip(parts, cells, strict=True)]


def _stack_as_they_are(chunks: list[nw.Series[Any]], library: nw.Implementation) -> bool:
    if library.is_pandas_like() and all(native.is_object(each) or each.dtype == nw.Boolean for each in chunks):
        return True
    return all(native.dtype(each) == native.dtype(chunks[0]) for each in chunks)


def _as_numbers(chunks: list[nw.Series[Any]], library: nw.Implementation) -> list[nw.Series[Any]]:
    """Integers if all of them are, and else floats. In pandas a gap calls for floats too."""
    if all(each.dtype.is_integer() for each in chunks):
        if not library.is_pandas_like():
            return [each.cast(nw.Int64) for each in chunks]
        if not any(each.null_count() for each in chunks):
            return chunks
    return [native.floats(reading.numbers(Column("", each)).values, library) for each in chunks]


def _all_levels(parts: Sequence[Column], form: Form, library: nw.Implementation) -> Form:
    """The form with every chunk's categories. If each chunk sorted its own, they stay sorted."""
    lists = []
    for part in parts:
        form = form.widened(part)
        lists.append(native.levels(part.cells)[0] if part.declared == "category" else [])
        form = replace(form, levels=tuple(native.levels(cast(part, form, library))[0]))
    with suppress(TypeError):
        if not form.ordered and all(levels == sorted(levels) for levels in lists):
            return replace(form, levels=tuple(sorted(form.levels)))
    return form


def _library(frame: Any) -> nw.Implementation:
    return nw.Implementation.from_native_namespace(nw.get_native_namespace(frame))


def _named(name: Any, column: Column) -> Column:
    return column if column.name == name else Column(name, column.cells)


def _rebuilt(X: Any, before: list[Column], after: dict[Any, nw.Series[Any]], library: nw.Implementation) -> Any:
    pairs = zip(before, after.items(), strict=True)
    unchanged = all(old.cells is cells and old.name == name for old, (name, cells) in pairs)
    return X if unchanged else native.table(after, library)
