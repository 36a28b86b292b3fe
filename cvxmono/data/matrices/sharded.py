"""X in blocks of rows on Dask's workers. Vectors with an entry for each row stay in the client, and X never comes."""

import operator
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from ...errors import InputError
from ..tables import containers
from ..tables.arrays import Floats, Indices, Matrix
from ..tables.frames import Named
from .table import Table, as_dense
from .workers import Workers, call, packed, size_of

FAN_IN = 16  # results that one task adds up
SMALL_SUM = 2**25  # bytes in all, up to which the client adds the blocks' results itself and saves a round of tasks
FEW_ENTRIES = 2**21, 1 / 16  # may come to the client at once: this many, or this share of X
FEW_ROWS = 1 / 3  # but never more than this share of the rows
LATENCY = 0.01, 0.002  # seconds that Dask adds to a pass, and to it for each block
MARKED = 8  # rows by which a block is recognised


class Block(NamedTuple):
    """Some consecutive rows.

    Attributes:
        handle: Dask's future or recipe for them.
        mark: What `mark_of` first gave, since a block that is made again must be the same.
        picked: If only some rows of what the handle gives are meant, their positions in it.
    """

    handle: Any
    rows: int
    entries: int
    mark: Floats
    picked: Indices | None = None


class ShardedTable(Table, Named):
    """Each of `total`, `stack`, `converted` and `take` is one pass: a task for each block, and a wait for them all."""

    is_local = False

    def __init__(
        self, workers: Workers, blocks: Sequence[Block], width: int, is_sparse: bool, few: int | None = None
    ) -> None:
        self.workers = workers
        self.blocks = [block for block in blocks if block.rows]
        self.is_sparse = is_sparse
        self.starts = np.cumsum([0, *(block.rows for block in self.blocks)])
        count = int(self.starts[-1])
        self.entries = sum(block.entries for block in self.blocks)
        self._last = None
        self.shape, self.latency = (count, width), LATENCY[0] + LATENCY[1] * len(self.blocks)
        share = min(max(FEW_ENTRIES[0] / max(self.entries, 1), FEW_ENTRIES[1]), FEW_ROWS)
        self._few = int(share * count) if few is None else few

    @property
    def few(self) -> int:
        return self._few

    def total(self, function: Callable[..., Any], *per_row: Any) -> Any:
        with self.workers.stopping() as started:
            started += (parts := self._map(function, per_row))
            # No result is larger than a Gram matrix of the scores. The order of the sum never depends on the workers.
            scores = max((np.size(each[:1]) for each in per_row), default=1)
            while len(parts) > 1 and 8 * len(parts) * (self.shape[1] * scores) ** 2 > SMALL_SUM:
                started += (parts := self.workers.map(_added, batches(parts, FAN_IN)))
            return _added(self.workers.gather(parts))

    def stack(self, function: Callable[..., Any], *per_row: Any) -> Any:
        with self.workers.stopping() as started:
            started += self._map(function, per_row)
            return containers.stack(self.workers.gather(started))

    def converted(self, function: Callable[..., Matrix], *per_row: Any) -> Table:
        with self.workers.stopping() as started:
            started += (handles := self._map(function, per_row))
            started += (asked := self.workers.map(described, handles))
            found = self.workers.gather(asked)
        blocks = [Block(handle, *each[:3]) for handle, each in zip(handles, found, strict=True)]
        table = ShardedTable(self.workers, blocks, found[0][3], found[0][4], self.few)
        return Table(table.stack(_same)) if 0 < table.shape[0] <= self.few else table

    def part(self, rows: Any) -> Table:
        rows = self._positions(rows)
        if not len(rows):
            return Table(sparse.csr_array((0, self.shape[1])) if self.is_sparse else np.empty((0, self.shape[1])))
        if np.any(rows[1:] < rows[:-1]):
            return Table(self.take(rows))
        blocks, pieces = [], np.split(rows, np.searchsorted(rows, self.starts[1:-1]))
        for block, start, piece in zip(self.blocks, self.starts[:-1], pieces, strict=True):
            picked = piece - start if block.picked is None else block.picked[piece - start]
            blocks.append(
                block._replace(rows=len(piece), entries=block.entries * len(piece) // block.rows, picked=picked)
            )
        return ShardedTable(self.workers, blocks, self.shape[1], self.is_sparse, self.few)

    def copied(self, rows: Any, function: Callable[[Matrix], Matrix]) -> Table:
        part = self.part(rows)
        return Table(part.stack(function)) if part.shape[0] <= self.few else part.converted(function)

    def take(self, rows: Any) -> Matrix:
        if len(rows := self._positions(rows)) > self.few:
            raise refusal(f"This step needs {len(rows):,} of the {self.shape[0]:,} rows")
        order = np.argsort(rows, kind="stable")
        return self.part(rows[order]).stack(_same)[np.argsort(order)]

    def whole(self) -> Matrix:
        raise refusal("This method needs all rows")

    def transposed_times(self, duals: Floats) -> Floats:
        return self.total(lambda X, part: X.T.dot(part), duals)

    def __array__(self, *_: Any, **__: Any) -> Floats:
        return self.whole()

    def _positions(self, rows: Any) -> Indices:
        return np.arange(*rows.indices(self.shape[0])) if isinstance(rows, slice) else rows

    def _map(self, function: Callable[..., Any], per_row: Sequence[Any]) -> list[Any]:
        package, blocks = packed(function), self.blocks
        pieces = [np.split(each, self.starts[1:-1]) for each in per_row]
        extras: list[Any] = [[block.mark for block in blocks], [block.picked for block in blocks], *pieces]
        self.workers.sent += len(package) * len(blocks) + size_of(extras)
        return self.workers.map(_on_block, [package] * len(blocks), [block.handle for block in blocks], *extras)


def refusal(need: str, remedy: str = "") -> InputError:
    """The error for anything that would gather X."""
    return InputError(
        f"{need} in one place, but X is a Dask collection, whose rows stay on the workers. "
        f"{remedy}{' ' * bool(remedy)}If the rows fit in memory, pass X.compute()."
    )


def check_groups(table: Table, count: int | None) -> None:
    """Refuse groups so many that a row for each, which the solver asks for, would be much of X."""
    most = max(table.few, FEW_ENTRIES[0] * table.shape[0] // max(table.entries, 1))
    if count and count > most:
        raise refusal(f"The solver needs a row of sums for each of the {count:,} groups", f"Use at most {most:,}.")


@contextmanager
def counting(table: Table, bar: Any) -> Iterator[None]:
    """Show the passes over a sharded table on a progress bar."""
    workers = table.workers if isinstance(table, ShardedTable) else Workers()

    def show(first: int = workers.passes) -> None:
        bar.set_postfix(passes=workers.passes - first, refresh=False)
        bar.update(0)

    workers.watch = show
    try:
        yield
    finally:
        workers.watch = tuple


def batches(items: Sequence[Any], size: int) -> list[list[Any]]:
    """Consecutive items, `size` at a time."""
    return [list(items[at : at + size]) for at in range(0, len(items), size)]


def described(X: Matrix) -> tuple[int, int, Floats, int, bool]:
    """The rows, entries and mark of a block, then its width and whether it is sparse."""
    return X.shape[0], X.size, mark_of(X), X.shape[1], sparse.issparse(X)


def mark_of(X: Matrix) -> Floats:
    """The number of rows, and the sizes of a few that are spread over the block."""
    sizes = abs(X[:: X.shape[0] // MARKED + 1]) @ np.ones(X.shape[1])
    return np.append(X.shape[0] * 1e-300, as_dense(sizes))


def _on_block(package: bytes, X: Matrix, mark: Floats, picked: Indices | None, *per_row: Any) -> Any:
    found = mark_of(X)
    # A block that another machine has made may differ in its last digits, and some are in single precision.
    if found.shape != mark.shape or found[0] != mark[0] or np.any(np.abs(found - mark) > 1e-5 * mark):
        raise InputError(
            "A block of X came out differently when Dask made it again. Its files have changed, or its recipe is "
            "random or shuffles the rows. Write X and y to files, such as Parquet, and read them from there."
        )
    return call(package, X if picked is None else X[picked], *per_row)


def _added(parts: Sequence[Any]) -> Any:
    return reduce(operator.add, parts)


def _same(X: Matrix) -> Matrix:
    return X
