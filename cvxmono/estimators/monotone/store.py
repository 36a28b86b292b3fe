"""The rows seen so far: an immutable store with cheap appends, which recognises a batch that comes again."""

import hashlib
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.utils import _safe_indexing

from ...data import frames
from ...storage import Stored

# Smaller batches can repeat by chance, when rows are drawn from few points.
DISTINCT_ROWS = 20


@dataclass(frozen=True, eq=False)
class Block(Stored, record="block"):
    """Consecutive rows, and the fingerprints of the batches that they came in."""

    X: Any
    y: NDArray[Any]
    fingerprints: frozenset[bytes] = frozenset()


@dataclass(frozen=True, eq=False)
class RowStore(Stored, record="store"):
    """Blocks that at least halve in length, so there are few of them and a row is seldom copied."""

    blocks: tuple[Block, ...] = ()
    count: int = 0

    def holds(self, batch: Block) -> bool:
        """Whether the same rows came as one batch before, in any order."""
        return any(mark in block.fingerprints for mark in batch.fingerprints for block in self.blocks)

    def plus(self, batch: Block) -> "RowStore":
        """These rows and then the batch, which nobody may change afterwards."""
        kept, length = len(self.blocks), len(batch.y)
        while kept and len(self.blocks[kept - 1].y) < 2 * length:
            kept -= 1
            length += len(self.blocks[kept].y)
        return RowStore((*self.blocks[:kept], _join([*self.blocks[kept:], batch])), self.count + len(batch.y))

    def between(self, start: int, stop: int) -> tuple[Any, NDArray[Any]]:
        """The rows from `start` up to `stop`, which may share memory with the store."""
        parts, offset = [], 0
        for block in self.blocks:
            if start < offset + len(block.y) and offset < stop:
                span = slice(max(start - offset, 0), stop - offset)
                parts.append(Block(block.X.iloc[span] if frames.is_frame(block.X) else block.X[span], block.y[span]))
            offset += len(block.y)
        joined = _join(parts)
        return joined.X, joined.y


def batch_of(X: Any, y: NDArray[Any], order: NDArray[np.intp] | None = None) -> Block:
    """A private copy of the caller's rows, in the given order."""
    fingerprints = _fingerprints(X, y)
    X, y = (X.copy(), y.copy()) if order is None else (_safe_indexing(X, order), y[order])
    return Block(X.reset_index(drop=True) if frames.is_frame(X) else X, y, fingerprints)


def _join(blocks: Sequence[Block]) -> Block:
    if len(blocks) == 1:
        return blocks[0]
    tables = [block.X for block in blocks]
    if frames.is_frame(tables[0]):
        X = frames.concat(tables)
    elif any(map(sparse.issparse, tables)):
        X = sparse.vstack([sparse.csr_array(table) for table in tables], format="csr")
    else:
        X = np.concatenate(tables)
    marks = frozenset[bytes]().union(*(block.fingerprints for block in blocks))
    return Block(X, np.concatenate([block.y for block in blocks]), marks)


def _fingerprints(X: Any, y: NDArray[Any]) -> frozenset[bytes]:
    if len(y) < DISTINCT_ROWS:
        return frozenset()
    hashes = np.sort(_hash_rows(X) + _mix(_hash_rows(y)))
    distinct = 1 + np.count_nonzero(np.diff(hashes))
    return frozenset(
        [hashlib.sha256(hashes.astype("<u8").tobytes()).digest()[:16]] if distinct >= DISTINCT_ROWS else []
    )


def _hash_rows(X: Any) -> NDArray[np.uint64]:
    """A number per row, in integer arithmetic so that neither its position nor the machine matters."""
    if sparse.issparse(X):
        cells = sparse.csr_array((_hash_cells(X.data), X.indices, X.indptr), shape=X.shape)
    elif frames.is_frame(X):
        cells = np.column_stack([_hash_cells(column.to_numpy()) for _, column in X.items()])
    else:
        cells = _hash_cells(X).reshape(len(X), -1)
    return np.asarray(cells @ (_mix(np.arange(1, cells.shape[1] + 1, dtype=np.uint64)) | np.uint64(1)))


def _hash_cells(cells: NDArray[Any]) -> NDArray[np.uint64]:
    if cells.dtype.kind in "biuf":
        bits = np.asarray(cells, dtype=np.float64).view(np.uint64)
        # Round numbers differ only in their high bits, which a product would push out.
        folded = bits >> np.uint64(32)
        folded ^= bits
        return folded
    hashes = [zlib.crc32(str(cell).encode(errors="replace")) for cell in cells.ravel().tolist()]
    return np.array(hashes, dtype=np.uint64).reshape(cells.shape)


def _mix(values: NDArray[np.uint64]) -> NDArray[np.uint64]:
    for _ in range(2):
        values = values * np.uint64(0x9E3779B97F4A7C15)
        values ^= values >> np.uint64(29)
    return values
