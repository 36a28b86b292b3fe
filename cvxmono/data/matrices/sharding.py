"""Dask arrays and DataFrames on their way in: X becomes checked blocks on the workers, and vectors come here."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from ...errors import InputError
from ..tables import containers
from ..tables.arrays import Floats, Matrix, as_floats, as_table, is_floats
from ..tables.frames import column_names, is_dask
from .sharded import Block, ShardedTable, described
from .table import Table
from .workers import Workers

WIDE = "groups", "offset"  # which may have several columns
SMALL_BLOCK = 2**21  # entries up to which neighbouring blocks are joined, since a task costs more than their product


class Report(NamedTuple):
    """What the first pass learns of a block.

    Attributes:
        description: As `described` gives it, or only the number of rows if the block is empty or faulty.
        squares: Each column's sum of squares, or None if a cell is not a finite number.
        ready: Whether the block is already held as the solvers want it.
    """

    description: tuple[Any, ...]
    squares: Floats | float | None
    ready: bool = False


def admitted(X: Any, **vectors: Any) -> tuple[Any, ...]:
    """X, as a `ShardedTable` if it is a Dask collection, and then each vector, in memory."""
    lazy = {name: values for name, values in vectors.items() if is_dask(values)}
    for name, values in lazy.items():
        if values.ndim not in (1, 2) or (values.ndim == 2 and _width(values) != 1 and name not in WIDE):
            raise InputError(f"{name} must hold one value for each row, but has {_width(values)} columns.")
        if values.ndim == 2 and _is_array(values):
            lazy[name] = values.rechunk({1: -1})
    if is_dask(X):
        X, found = _read(X, lazy)
    else:
        found = {name: values.compute() for name, values in lazy.items()}
    return X, *(vectors | found).values()


def row_blocks(X: Any) -> list[Any]:
    """A recipe for each block of whole rows."""
    from dask import delayed

    if X.ndim != 2:
        raise InputError(f"X must be a table of rows and columns, but has {X.ndim} dimensions.")
    if not _is_array(X):
        return X.to_delayed()
    return [row[0] if len(row) == 1 else delayed(_side_by_side)(list(row)) for row in X.to_delayed()]


def outline(X: Any, width: int) -> Any:
    """A table in memory with the columns of a Dask collection, and no rows."""
    return np.empty((0, width)) if _is_array(X) else _no_rows(X)


def readable(block: Any) -> Any:
    """A block of the `sparse` package as one of SciPy's. Any other is left as it is."""
    return block.to_scipy_sparse() if hasattr(block, "to_scipy_sparse") else block


def _read(X: Any, lazy: dict[str, Any]) -> tuple[ShardedTable, dict[str, Any]]:
    """One pass, unless blocks must be joined or turn out to be held in another way than X declares."""
    from dask import delayed

    workers = Workers.in_use()
    recipes, pieces = _recipes(X, lazy)
    # Passing a block through a task unchanged would make Dask count it twice, and spill early, if X is persisted.
    if not (_is_array(X) and X.dtype == np.float64 and type(_no_rows(X)) is np.ndarray):
        recipes = [delayed(_converted)(each) for each in recipes]
    with workers.stopping() as started:
        started += workers.start([*recipes, *(piece for each in pieces.values() for piece in each)])
        handles, rest = started[: len(recipes)], started[len(recipes) :]
        started += (asked := workers.map(_report, handles))
        results = workers.gather([*asked, *rest])
        reports, values = results[: len(handles)], iter(results[len(handles) :])
        _check(workers, handles, reports)
        table = _table(workers, [each for each in zip(handles, reports, strict=True) if each[1].description[0]])
    table.names = column_names(X)
    table.norms = np.sqrt(sum(report.squares for report in reports))
    return table, {name: _joined(lazy[name], [next(values) for _ in each]) for name, each in pieces.items()}


def _recipes(X: Any, lazy: dict[str, Any]) -> tuple[list[Any], dict[str, list[Any]]]:
    """For the blocks of X, and for the pieces of each vector."""
    paired = [] if _is_array(X) or X.ndim != 2 else [name for name, each in lazy.items() if _beside(X, each)]
    pieces = {
        name: np.ravel(each.to_delayed()).tolist() if _is_array(each) else each.to_delayed()
        for name, each in lazy.items()
        if name not in paired
    }
    if not paired:
        return row_blocks(X), pieces
    # Apart, each would read the files and make any shuffle for itself, and two shuffles need not agree on the order.
    settings = {"meta": _no_rows(X), "enforce_metadata": False, "align_dataframes": False}
    together = X.map_partitions(_together, *(lazy[name] for name in paired), **settings).to_delayed()
    pieces |= {name: [each[at] for each in together] for at, name in enumerate(paired, 1)}
    return [each[0] for each in together], pieces


def _check(workers: Workers, handles: Sequence[Any], reports: Sequence[Report]) -> None:
    start = 0
    for handle, report in zip(handles, reports, strict=True):
        if report.squares is None:
            raise InputError(*workers.gather(workers.map(_complaint, [handle], [start])))
        start += report.description[0]
    if not start:
        raise InputError("X needs at least one row, but all its blocks are empty.")
    if len(widths := {report.description[3] for report in reports if report.description[0]}) > 1:
        raise InputError(f"The blocks of X must have one width, but have {sorted(widths)} columns.")


def _table(workers: Workers, found: list[tuple[Any, Report]]) -> ShardedTable:
    """Blocks that are all dense or all CSR. Small ones are joined, but each thread is left one, and there are two."""
    blocks = [Block(handle, *report.description[:3]) for handle, report in found]
    width, is_sparse = found[0][1].description[3], any(report.description[4] for _, report in found)
    limit = min(SMALL_BLOCK, 1.2 * sum(block.entries + block.rows for block in blocks) / max(workers.threads, 2))
    runs: list[list[int]] = []
    size = np.inf
    for at, block in enumerate(blocks):
        if (size := size + block.entries + block.rows) > limit:
            runs, size = [*runs, []], block.entries + block.rows
        runs[-1].append(at)

    kept = {at for at, (_, report) in enumerate(found) if report.ready and report.description[4] == is_sparse}
    if changed := [run for run in runs if len(run) > 1 or run[0] not in kept]:
        parts = [[blocks[at].handle for at in run] for run in changed]
        handles = workers.map(partial(_one_block, is_sparse), parts)
        for run, handle, each in zip(changed, handles, workers.gather(workers.map(described, handles)), strict=True):
            blocks[run[0]] = Block(handle, *each[:3])
    return ShardedTable(workers, [blocks[run[0]] for run in runs], width, is_sparse)


def _converted(block: Any) -> Any:
    """The block as finite floats. A faulty one stays as it is, for `_complaint`."""
    with suppress(InputError):
        # Floats are not searched for NaN here, since that shows in their squares.
        return block if is_floats(block, 2) else as_table(readable(block))
    return block


def _report(block: Any) -> Report:
    if not (rows := block.shape[0]):
        return Report((0,), 0.0)
    try:
        X = block if is_floats(block, 2) else as_table(readable(block))
        if not np.isfinite(norms := Table(X).norms).all():
            as_floats(X, "X", table=True)  # which lets a mere overflow pass
    except InputError:
        return Report((rows,), None)
    with np.errstate(over="ignore"):
        return Report(described(X), norms**2, X is block)


def _complaint(block: Any, start: int) -> str:
    try:
        as_floats(readable(block), "X", table=True, first_row=start)
    except InputError as error:
        return str(error)
    return f"The block of X that starts at row {start} came out differently when Dask made it again."


def _one_block(is_sparse: bool, parts: Sequence[Any]) -> Matrix:
    X = containers.stack([_converted(part) for part in parts])
    return sparse.csr_array(X) if is_sparse else X


def _side_by_side(parts: Sequence[Any]) -> Any:
    parts = [readable(part) for part in parts]
    if any(map(sparse.issparse, parts)):
        return sparse.hstack([sparse.csr_array(part) for part in parts], format="csr")
    return _concatenate(parts)(parts, axis=1)


def _joined(vector: Any, pieces: list[Any]) -> Any:
    if _is_array(vector):
        return _concatenate(pieces)(pieces)
    from dask.dataframe.dispatch import concat

    # The index says nothing here, and an empty partition may have any type.
    return concat([piece.reset_index(drop=True) for piece in pieces if len(piece)] or pieces).reset_index(drop=True)


def _concatenate(parts: Sequence[Any]) -> Callable[..., Any]:
    """One that keeps a mask, so that masked entries are refused as they are in memory."""
    return np.ma.concatenate if any(map(np.ma.isMaskedArray, parts)) else np.concatenate


def _together(*parts: Any) -> tuple[Any, ...]:
    return parts


def _no_rows(X: Any) -> Any:
    """An empty table of the kind that the blocks are declared to be."""
    if _is_array(X):
        from dask.array.utils import meta_from_array

        return meta_from_array(X)
    from dask.dataframe.utils import make_meta

    return make_meta(X)


def _is_array(values: Any) -> bool:
    return hasattr(values, "numblocks")


def _beside(X: Any, vector: Any) -> bool:
    """Whether the two share work. Otherwise Dask may join the partitions of one alone, and they would not pair up."""
    if _is_array(vector) or vector.npartitions != X.npartitions:
        return False
    ours, theirs = dict(X.__dask_graph__()), dict(vector.__dask_graph__())
    shared = ours.keys() & theirs.keys()
    # A persisted block keeps the name of the task that made it.
    return bool(shared) and all(type(ours[key]) is type(theirs[key]) for key in shared)


def _width(values: Any) -> Any:
    return np.prod(values.shape[1:]) if _is_array(values) else len(values.columns)
