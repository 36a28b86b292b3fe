"""The caller's X, which the solvers and the judge reach only through sums over its rows."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from ..tables.arrays import Floats, Indices, Matrix

BLOCK = 50_000  # entries in a block of rows that stays in the cache
FAR = 0.9  # a column is centred if its mean makes up this much of its mean square


class Table:
    """X in memory, dense or CSR. Rows that lie elsewhere need a subclass that replaces all before `times`.

    A `function` gets a block of rows, and the matching rows of each `per_row` array. It may be sent to other machines,
    so it must not refer to anything else that has an entry for each row, tables and designs aside.

    Attributes:
        latency: The seconds that a pass over the rows takes besides its work.
    """

    is_local, latency = True, 0.0
    _memory: "Memory | None" = None

    def __init__(self, X: Matrix) -> None:
        self._X = X
        self.shape = X.shape
        self.entries = X.size
        self.is_sparse = not isinstance(X, np.ndarray)
        self._last: tuple[Floats, Floats] | None = None

    @property
    def few(self) -> int:
        """The most rows that `take` gives."""
        return self.shape[0]

    def total(self, function: Callable[..., Any], *per_row: Any) -> Any:
        """The sum of the function over the blocks."""
        return function(self._X, *per_row)

    def stack(self, function: Callable[..., Any], *per_row: Any) -> Any:
        """The function's results, one for each row."""
        return function(self._X, *per_row)

    def converted(self, function: Callable[..., Matrix], *per_row: Any) -> "Table":
        """The table whose blocks are the function's results."""
        return Table(function(self._X, *per_row))

    def part(self, rows: Any) -> "Table":
        """Some of the rows, for one sum."""
        return Table(self._X[rows])

    def copied(self, rows: Any, function: Callable[[Matrix], Matrix]) -> "Table":
        """Some of the rows, converted, for many sums. They are in memory if they are few."""
        return Table(function(self._X[rows]))

    def take(self, rows: Any) -> Matrix:
        """A few of the rows, in memory."""
        return self._X[rows]

    def whole(self) -> Matrix:
        """All rows in memory, for the methods that cannot do with less."""
        return self._X

    def transposed_times(self, duals: Floats) -> Floats:
        """`X' duals`."""
        return self._transposed.dot(duals)

    @cached_property
    def _transposed(self) -> Matrix:
        """A view, which SciPy takes longer to make than to multiply by a small table."""
        return self._X.T

    def times(self, coef: Floats) -> Floats:
        """`X @ coef`, read-only. The last one is kept, because the judge asks for the one that a solver just made."""
        if (memory := self._memory) and (known := memory.recall("times", coef)) is not None:
            return known
        last = self._last
        if last is None or not np.array_equal(coef, last[0]):
            self._last = last = coef.copy(), self.stack(lambda X: X @ coef)
            last[1].flags.writeable = False
        return last[1]

    def centred_product(self, centre: Floats, spreads: Floats, duals: Floats) -> Floats:
        """`(X - centre)' duals`, where columns whose centre dwarfs their spread are centred before they are summed."""
        if np.count_nonzero(np.abs(centre) > 30 * spreads):
            return self.total(in_cache(lambda X, part: part.T @ centred(X, centre)), duals).T
        product = memory.recall("transposed", duals) if (memory := self._memory) else None
        if product is None:
            product = (
                self.transposed_times(duals) if self.is_sparse else self.total(lambda X, part: part.T @ X, duals).T
            )
        return product - np.multiply.outer(centre, duals.sum(axis=0)) if np.count_nonzero(centre) else product

    @contextmanager
    def remembering(self) -> Iterator["Memory"]:
        """While this lasts, `times` and `centred_product` look first among the products that were made ahead."""
        self._memory = memory = Memory(self)
        try:
            yield memory
        finally:
            self._memory = None

    @cached_property
    def norms(self) -> Floats:
        """The Euclidean norm of each column."""
        with np.errstate(over="ignore"):
            if self.is_sparse:
                return np.sqrt(self.total(lambda X: with_entries(X, X.data**2).T @ np.ones(X.shape[0], X.dtype)))
            return np.sqrt(self.total(lambda X: np.einsum("ij,ij->j", X, X)))

    @cached_property
    def sums(self) -> Floats:
        """Of each column."""
        return self.total(lambda X: np.ones(X.shape[0], X.dtype) @ X)

    @cached_property
    def centres(self) -> tuple[Floats, Floats]:
        """What to subtract from each column, and the root mean square that is left. Only columns far from zero move."""
        count = self.shape[0]
        squares, means = self.norms**2 / count, self.sums / count
        far = means**2 > FAR * squares
        if self.is_sparse and far.any():
            far &= self.total(lambda X: np.bincount(X.indices, minlength=len(far))) == count
        centre = means * far
        variances = squares - centre**2
        # Beyond this the subtraction has lost its digits. Starting from the first row makes a constant column zero.
        for column in np.flatnonzero(far & (variances < 1e-8 * squares)):
            values = self.stack(lambda X, column=column: as_dense(X[:, [column]]))[:, 0]
            centre[column] = values[0] + (values - values[0]).mean()
            variances[column] = np.mean((values - centre[column]) ** 2)
        return centre, np.sqrt(variances)


class Memory:
    """Products of a table with many vectors, made in one pass. One is given back only for the very same numbers."""

    def __init__(self, table: Table) -> None:
        self.table = table
        self._known: dict[tuple[str, float], tuple[Floats, Floats]] = {}

    def times(self, coefs: list[Floats]) -> None:
        """Make `X @ coef` for each."""
        stacked = np.array(coefs)
        self._keep("times", stacked, self.table.stack(lambda X: (stacked @ X.T).T).T)

    def transposed(self, duals: list[Floats]) -> None:
        """Make `X' duals` for each."""
        stacked = np.array(duals)
        self._keep("transposed", stacked, self.table.total(lambda X, part: part.T @ X, stacked.T))

    def recall(self, kind: str, vector: Floats) -> Floats | None:
        known = self._known.get((kind, _mark(vector)))
        return known[1] if known and np.array_equal(known[0], vector) else None

    def _keep(self, kind: str, vectors: Floats, products: Floats) -> None:
        products = np.ascontiguousarray(products)
        products.flags.writeable = False
        self._known |= {(kind, _mark(each[0])): each for each in zip(vectors, products, strict=True)}


def _mark(vector: Floats) -> float:
    return float(np.abs(vector[:: len(vector) // 5000 + 1]).sum())


def in_cache(function: Callable[..., Any], least: int = 64) -> Callable[..., Any]:
    """The same sum over rows, taken a slice of at least `least` rows at a time, so that X is never copied whole."""

    def sliced(X: Matrix, *per_row: Any) -> Any:
        step = max(BLOCK * X.shape[0] // max(X.size, 1), least) if isinstance(X, np.ndarray) else X.shape[0]
        if step >= X.shape[0]:
            return function(X, *per_row)
        total = function(X[:step], *(each[:step] for each in per_row))
        for start in range(step, X.shape[0], step):
            total += function(X[start : start + step], *(each[start : start + step] for each in per_row))
        return total

    return sliced


def centred(X: Matrix, centre: Floats) -> Matrix:
    """`X - centre`. A sparse column may have a centre only if it is full."""
    if not np.count_nonzero(centre):
        return X
    return with_entries(X, X.data - centre[X.indices]) if sparse.issparse(X) else X - centre


def take_rows(X: Matrix, which: Indices) -> Matrix:
    """A copy of some rows, in the quickest way for the layout."""
    return X.take(which, axis=0) if isinstance(X, np.ndarray) and X.flags.c_contiguous else X[which]


def take_columns(X: Matrix, which: Indices) -> Matrix:
    """A copy of some columns, in the quickest way for the layout."""
    return X.take(which, axis=1) if isinstance(X, np.ndarray) and X.flags.c_contiguous else X[:, which]


def with_entries(X: Matrix, entries: Floats) -> Matrix:
    """A CSR matrix with other numbers in the same places."""
    return sparse.csr_array((entries, X.indices, X.indptr), X.shape)


def as_dense(X: Matrix) -> Floats:
    """For blocks and Gram matrices whose size is known to be small."""
    return X.toarray() if sparse.issparse(X) else X
