"""Tells a batch's fresh rows from those that came before, which are no evidence.

With IDs that is a look-up. Without them it is a test: for independent rows, the share of a batch that repeats earlier
rows is about the share of earlier rows that have a twin, so a batch far above that overlaps an old export.
"""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from scipy.ndimage import median_filter
from scipy.stats import hypergeom

from ...data.identity.hashing import hash_rows
from ...data.identity.marks import Keys, Marks, keys_of, scrambled, uniform
from ...data.tables.arrays import Indices, Mask
from ...errors import InputError
from ...gate.units import IDLE, OPENS, by_group
from ...storage import Stored
from .store import Block, RowStore

FALSE_OVERLAP = 1e-9  # about the chance that the test takes an independent batch for an overlap
FEWEST_REPEATS = 5  # fewer could not pass that test, so smaller batches are spared it
DISTINCT_ROWS = 20  # from which a whole batch cannot come again by chance
UNHASHED = 1024  # rows that may wait, since hashing one alone costs as much as hashing dozens
NEIGHBOURS = 21
WINDOWS_REMEMBERED = 10


@dataclass(frozen=True, eq=False)
class Memory(Stored, record="memory"):
    """The marks by which rows are recognised. They outlast the rows: see `within`.

    Attributes:
        contents: A hash of the row at each position.
        ids: A hash of its ID, where it had one.
        groups: A hash of each group that has come.
        batches: A hash of each batch as a whole, at the position of its first row.
    """

    contents: Marks = field(default_factory=Marks)
    ids: Marks = field(default_factory=Marks)
    groups: Marks = field(default_factory=Marks)
    batches: Marks = field(default_factory=Marks)

    def caught_up(self, store: RowStore) -> "Memory":
        """With the marks of any rows that came too few at a time to be hashed."""
        block = store.block(start := _end(self.contents), store.count)
        return self if block is None else replace(self, contents=self.contents.plus(start, contents_of(block)))

    def within(self, count: int, window: int, batch: int) -> "Memory":
        """Bounded, for a stream with a window. An export may overlap by more than that window."""
        start = count - max(WINDOWS_REMEMBERED * window, 2 * batch)
        batches = self.batches.since(_end(self.batches) - window)
        return replace(self, contents=self.contents.since(start), ids=self.ids.since(start), batches=batches)


class Admitted(NamedTuple):
    """A batch once it is sorted out.

    Attributes:
        fresh: The rows to add, in the order of learning, or None.
        corrections: Rows that replace stored ones, with those rows' positions, or None.
        skipped: How many rows were taken for repeats, with no ID to prove it.
    """

    fresh: Block | None
    corrections: Block | None
    memory: Memory
    skipped: int


def contents_of(block: Block) -> Keys:
    """A hash of each row with its target."""
    return hash_rows(block.X) + scrambled(hash_rows(block.y))


def admit(batch: Block, ids: Any, memory: Memory, store: RowStore, shuffle: Any, window: int | None) -> Admitted:
    """Sort out a batch that the caller still holds. `shuffle` is a random state, or None to keep the order."""
    plain = ids is None and batch.weights is None and batch.groups is None and shuffle is None
    unhashed = min(window // 2, UNHASHED) if window else UNHASHED  # a row is hashed before it leaves the window
    if plain and len(batch.y) < FEWEST_REPEATS and store.count - _end(memory.contents) < unhashed:
        return Admitted(batch.copy(store.count), None, memory, 0)
    contents, count, skipped, memory = contents_of(batch), store.count, 0, memory.caught_up(store)
    keep = np.ones(len(contents), bool) if batch.weights is None else batch.weights > 0  # a weight of zero is absence
    keys, corrections, idle = None if ids is None else keys_of(ids), None, None
    if keys is not None:
        keep, idle, corrections, memory = _by_id(batch, keys, contents, keep, memory, store)
    elif len(contents) >= FEWEST_REPEATS:
        repeated, memory = _by_content(contents, memory)
        keep, skipped = keep & ~repeated, int(np.count_nonzero(repeated & keep))
    if not len(order := np.flatnonzero(keep)):
        return Admitted(None, corrections, memory, skipped)

    roles = None
    if batch.groups is not None:
        groups = keys_of(batch.groups[order])
        seen = memory.groups if idle is None else memory.groups.plus(len(memory.groups), groups[idle[order]])
        ranking, roles, seen = by_group(groups, seen, shuffle)
        order, memory = order[ranking], replace(memory, groups=seen)
    elif shuffle is not None:
        order = order[shuffle.permutation(len(order))]
    elif idle is not None:
        roles = np.where(idle[order], IDLE, OPENS).astype(np.int8)

    untouched = len(order) == len(keep) and shuffle is None and batch.groups is None
    fresh = batch.copy() if untouched else batch.take(order, count)
    named = memory.ids if keys is None else memory.ids.plus(count, keys[order])
    memory = Memory(memory.contents.plus(count, contents[order]), named, memory.groups, memory.batches)
    return Admitted(replace(fresh, roles=roles, start=count), corrections, memory, skipped)


def positions_of(ids: Any, memory: Memory) -> Indices:
    """The positions of the rows with these IDs. IDs that are not remembered are left out."""
    if not memory.ids.runs:
        raise InputError("No row was given an ID. Pass ids= when learning, or forget rows by their positions, rows=.")
    positions = memory.ids.find(keys_of(ids))
    return positions[positions >= 0]


def _by_id(
    batch: Block, keys: Keys, contents: Keys, keep: Mask, memory: Memory, store: RowStore
) -> tuple[Mask, Mask | None, Block | None, Memory]:
    """Which rows to add, which of those are no evidence, the corrections, and the memory with them."""
    last = np.zeros(len(keys), bool)  # of rows with one ID, the last corrects the others
    last[len(keys) - 1 - np.unique(keys[::-1], return_index=True)[1]] = True
    positions = memory.ids.find(keys)
    known = np.flatnonzero(last & (positions >= 0))
    if not len(known):
        return keep & last, None, None, memory

    held = store.block(int(positions[known].min()), store.count)
    offsets = np.zeros(len(known), int) if held is None else np.searchsorted(held.positions, positions[known])
    stored = (
        np.zeros(len(known), bool) if held is None else held.positions.take(offsets, mode="clip") == positions[known]
    )
    changed = memory.contents.at(positions[known]) != contents[known]
    if held is not None and batch.weights is not None:
        old = 1.0 if held.weights is None else held.weights.take(offsets, mode="clip")
        changed |= stored & ~np.isclose(old, batch.weights[known], rtol=1e-6, atol=0)

    # A row that was forgotten comes back only if it has changed: otherwise it is just an old export.
    idle = np.zeros(len(keys), bool)
    idle[known[changed & ~stored & (positions[known] >= store.first)]] = True
    keep = keep & last & ((positions < 0) | idle)
    if not len(mended := known[changed & stored]):
        return keep, idle if idle.any() else None, None, memory
    mended = mended[np.argsort(positions[mended])]
    corrections = replace(batch.take(mended, 0), at=positions[mended])
    memory = replace(memory, contents=memory.contents.put(positions[mended], contents[mended]))
    return keep, idle if idle.any() else None, corrections, memory


def _by_content(contents: Keys, memory: Memory) -> tuple[Mask, Memory]:
    """Which rows repeat an earlier export, and the memory with this batch's mark."""
    if len(contents) >= DISTINCT_ROWS and _varied(contents):
        mark = scrambled(contents).sum(keepdims=True)
        if memory.batches.counts(mark)[0]:
            return np.ones(len(contents), bool), memory
        memory = replace(memory, batches=memory.batches.plus(_end(memory.batches), mark))
    marks = memory.contents
    matches = int(np.count_nonzero(marks.counts(contents)))
    if matches < FEWEST_REPEATS or not _overlaps(matches, len(contents), marks):
        return np.zeros(len(contents), bool), memory

    # A row with no twin shows whether its part of the stream came again. A row with twins follows those around it.
    earlier = np.concatenate([run.keys for run in marks.runs])
    _, member, counts = np.unique(earlier, return_inverse=True, return_counts=True)
    if (lone := counts[member] == 1).any():
        again = median_filter(np.isin(earlier[lone], contents).astype(np.int8), NEIGHBOURS, mode="mirror") > 0
        earlier = earlier[lone | again[(lone.cumsum() - 1).clip(0)]]
    order = np.argsort(contents, kind="stable")
    repeated, ordered = np.empty(len(contents), bool), contents[order]
    occurrence = np.arange(len(order)) - np.searchsorted(ordered, ordered)
    repeated[order] = occurrence < Marks().plus(0, earlier).counts(ordered)
    return repeated, memory


def _varied(contents: Keys) -> bool:
    return any(len(set(contents[:rows].tolist())) >= DISTINCT_ROWS for rows in (2 * DISTINCT_ROWS, 2000))


def _overlaps(matches: int, rows: int, marks: Marks) -> bool:
    """Whether so many matches are far more than the twins among a sample of earlier rows, a small one first."""
    first, held = marks.runs[0].start, len(marks)
    for size in min(max(rows, 100), held), min(max(50 * rows, 5000), held):
        positions = np.arange(held) if size == held else (uniform(np.arange(size)) * held).astype(np.intp)
        twins = np.count_nonzero(marks.counts(marks.at(first + positions)) > 1)
        if matches / rows <= twins / size:
            return False
    return bool(hypergeom.sf(matches - 1, rows + size, matches + twins, rows) < FALSE_OVERLAP)  # Fisher's exact test


def _end(marks: Marks) -> int:
    return marks.runs[-1].start + len(marks.runs[-1].keys) if marks.runs else 0
