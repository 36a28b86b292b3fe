"""The rows seen so far: an immutable store with cheap appends. A row keeps its position in the stream for ever."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...data.identity.names import spelled
from ...data.identity.units import OPENS, Roles
from ...data.tables import containers
from ...data.tables.arrays import Floats, Indices
from ...storage import Stored

LOOSE_ROWS = 16  # that are joined together, since joining two costs almost as much


@dataclass(frozen=True, eq=False)
class Block(Stored, record="block", version=3):
    """Rows in the order of the stream.

    Attributes:
        roles: Whether each row opens a unit of evidence, joins one or is none. None if each opens one.
        start: The position of the first row.
        at: The position of every row, if some between them have been forgotten.
        segments: The segment of each row, if they were given.
    """

    X: Any
    y: NDArray[Any]
    weights: Floats | None = None
    groups: NDArray[Any] | None = None
    roles: Roles | None = None
    start: int = 0
    at: Indices | None = None
    segments: NDArray[Any] | None = None

    @property
    def positions(self) -> Indices:
        """The position of each row."""
        return np.arange(self.start, self.start + len(self.y)) if self.at is None else self.at

    @property
    def stop(self) -> int:
        """The position after the last row."""
        return self.start + len(self.y) if self.at is None else int(self.at[-1]) + 1

    def offset(self, position: int) -> int:
        """How many of its rows lie before a position."""
        if self.at is None:
            return min(max(position - self.start, 0), len(self.y))
        return int(np.searchsorted(self.at, position))

    def take(self, rows: Any, start: int | None = None) -> "Block":
        """Some rows, which keep their positions, or else get new ones from `start`. A slice may share memory."""
        at = None
        if start is None and self.at is None and isinstance(rows, slice):
            start = self.start + (rows.start or 0)
        elif start is None:
            at = self.positions[rows]
            start = int(at[0]) if len(at) else self.start
        return Block(
            X=containers.take(self.X, rows),
            y=self.y[rows],
            weights=None if self.weights is None else self.weights[rows],
            groups=None if self.groups is None else self.groups[rows],
            roles=None if self.roles is None else self.roles[rows],
            segments=None if self.segments is None else self.segments[rows],
            start=start,
            at=at,
        )

    def owned(self) -> "Block":
        """Rows that share no memory with these, and hold no byte of any others."""
        return Block(
            X=containers.own(self.X),
            y=self.y.copy(),
            weights=None if self.weights is None else self.weights.copy(),
            groups=None if self.groups is None else self.groups.copy(),
            roles=self.roles,
            segments=None if self.segments is None else self.segments.copy(),
            start=self.start,
            at=self.at,
        )


def join(blocks: Sequence[Block]) -> Block:
    """The rows of several blocks as one."""
    if len(blocks) == 1:
        return blocks[0]
    lengths, first = [len(block.y) for block in blocks], blocks[0]
    whole = blocks[-1].stop - first.start == sum(lengths) and all(block.at is None for block in blocks)
    return Block(
        X=containers.stack([block.X for block in blocks]),
        y=np.concatenate([block.y for block in blocks]),
        weights=_joined([block.weights for block in blocks], lengths, 1.0),
        groups=_joined_names([block.groups for block in blocks], lengths),
        roles=_joined([block.roles for block in blocks], lengths, np.int8(OPENS)),
        segments=_joined_names([block.segments for block in blocks], lengths),
        start=first.start,
        at=None if whole else np.concatenate([block.positions for block in blocks]),
    )


def _joined(parts: Sequence[NDArray[Any] | None], lengths: list[int], filler: Any) -> NDArray[Any] | None:
    """A column of consecutive blocks, of which some may lack it."""
    if all(part is None for part in parts):
        return None
    pairs = zip(parts, lengths, strict=True)
    return np.concatenate([np.full(length, filler) if part is None else part for part, length in pairs])


def _joined_names(parts: Sequence[NDArray[Any] | None], lengths: list[int]) -> NDArray[Any] | None:
    kinds = {None if part is None else part.dtype.kind for part in parts}
    if len(kinds) > 1:  # one file's reader may give numbers, and another's text
        parts = [None if part is None else np.array(list(map(spelled, part)), object) for part in parts]
    return _joined(parts, lengths, np.array("", object))


@dataclass(frozen=True, eq=False)
class RowStore(Stored, record="store", version=2):
    """Blocks that at least halve in length, the latest rows aside, so there are few of them and a row is seldom copied.

    Attributes:
        count: How many rows have ever been added.
        first: The position before which rows have left the window.
    """

    blocks: tuple[Block, ...] = ()
    count: int = 0
    first: int = 0

    @property
    def whole(self) -> bool:
        """Whether no row within the window has been forgotten."""
        return sum(len(block.y) for block in self.blocks) == self.count - self.first

    def plus(self, batch: Block) -> "RowStore":
        """These rows and then the batch, which nobody may change afterwards."""
        batch = batch if batch.start == self.count else replace(batch, start=self.count)
        kept, length = len(self.blocks), len(batch.y)
        if batch.stop // LOOSE_ROWS == self.count // LOOSE_ROWS:
            return RowStore((*self.blocks, batch), batch.stop, self.first)
        while kept and len(self.blocks[kept - 1].y) < max(2 * length, LOOSE_ROWS):
            kept -= 1
            length += len(self.blocks[kept].y)
        return RowStore((*self.blocks[:kept], join([*self.blocks[kept:], batch])), batch.stop, self.first)

    def block(self, start: int, stop: int) -> Block | None:
        """The rows from position `start` up to `stop`, if there are any. They may share memory with the store."""
        spans = ((block, slice(block.offset(start), block.offset(stop))) for block in self.blocks if block.stop > start)
        parts = [
            each if span == slice(0, len(each.y)) else each.take(span) for each, span in spans if span.start < span.stop
        ]
        return join(parts) if parts else None

    def between(self, start: int, stop: int) -> tuple[Any, NDArray[Any]]:
        """X and y of those rows, of which there must be some."""
        block = self.block(start, stop)
        assert block is not None
        return block.X, block.y

    def since(self, first: int) -> "RowStore":
        """Without the rows before a position."""
        if first <= self.first:
            return self
        blocks = [block for block in self.blocks if block.stop > first]
        if blocks and (cut := blocks[0].offset(first)):
            # A view keeps the whole block alive, but the block is copied anyway once the later ones have grown.
            rest = blocks[0].take(slice(cut, None))
            blocks[0] = rest.owned() if cut > len(rest.y) else rest
        return RowStore(tuple(blocks), self.count, first)

    def without(self, positions: Indices) -> "RowStore":
        """Without the rows at some positions, of which no trace stays in memory."""
        keeps = (np.flatnonzero(~np.isin(block.positions, positions)) for block in self.blocks)
        pairs = zip(self.blocks, keeps, strict=True)
        blocks = (
            block if len(keep) == len(block.y) else block.take(keep).owned() for block, keep in pairs if len(keep)
        )
        return replace(self, blocks=tuple(blocks))

    def corrected(self, rows: Block) -> "RowStore":
        """With stored rows replaced by those at the same positions. Each keeps its role."""
        blocks = []
        for block in self.blocks:
            if len(inside := np.flatnonzero(np.isin(rows.positions, block.positions))):
                order = np.arange(len(block.y))
                order[np.searchsorted(block.positions, rows.positions[inside])] = len(order) + np.arange(len(inside))
                merged = join([block, rows.take(inside)]).take(order, block.start)
                block = replace(merged, roles=block.roles, at=block.at).owned()
            blocks.append(block)
        return replace(self, blocks=tuple(blocks))

    def owned(self) -> "RowStore":
        """With no byte of the rows that have left it. A part of a table may still hold the text of the whole."""
        return replace(self, blocks=tuple(block.owned() for block in self.blocks))

    def converted(self, convert: Callable[[Any], Any]) -> "RowStore":
        """With each block's X in another container."""
        return replace(self, blocks=tuple(replace(block, X=convert(block.X)) for block in self.blocks))
