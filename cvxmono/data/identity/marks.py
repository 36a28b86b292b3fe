"""A 64-bit mark for each row of a stream, by which rows, IDs and groups are recognised when they come again."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ...storage import Stored
from ..tables.arrays import Floats, Indices

Keys: TypeAlias = NDArray[np.uint64]


def scrambled(values: NDArray[Any]) -> Keys:
    """Whole numbers as keys that look random. No two share a key, and none but -1 gets the key 0."""
    keys = values.astype(np.uint64) + np.uint64(1)
    for factor in 0xBF58476D1CE4E5B9, 0x94D049BB133111EB:
        keys *= np.uint64(factor)
        keys ^= keys >> np.uint64(29)
    return keys


def uniform(positions: Indices) -> Floats:
    """A seeded number in [0, 1) for each position, whatever the chunks in which the positions come."""
    return (scrambled(positions) >> np.uint64(11)) * 2.0**-53


@dataclass(frozen=True, eq=False)
class Run(Stored, record="marks_run"):
    """The keys of consecutive positions."""

    start: int
    keys: Keys

    @cached_property
    def order(self) -> Indices:
        """The offsets, by key and then by position."""
        return np.argsort(self.keys, kind="stable")

    @cached_property
    def sorted(self) -> Keys:
        """The keys in order."""
        return np.sort(self.keys)


@dataclass(frozen=True, eq=False)
class Marks(Stored, record="marks"):
    """An immutable list of keys with cheap appends and look-ups. Its runs at least halve in length."""

    runs: tuple[Run, ...] = ()

    def __len__(self) -> int:
        return sum(len(run.keys) for run in self.runs)

    @property
    def end(self) -> int:
        """The position after the last key."""
        return self.runs[-1].start + len(self.runs[-1].keys) if self.runs else 0

    def appended(self, keys: Keys) -> "Marks":
        """These marks and more, where positions mean nothing but the order."""
        return self.plus(self.end, keys) if len(keys) else self

    def plus(self, start: int, keys: Keys) -> "Marks":
        """These marks, and keys for the positions from `start` on. Positions that are passed over get the key 0."""
        runs = list(self.runs)
        if runs and start > self.end:
            keys = np.concatenate([np.zeros(start - self.end, np.uint64), keys])
            start = self.end
        while runs and len(runs[-1].keys) < 2 * len(keys) and runs[-1].start + len(runs[-1].keys) == start:
            start, keys = runs[-1].start, np.concatenate([runs.pop().keys, keys])
        return Marks((*runs, Run(start, keys)))

    def since(self, start: int) -> "Marks":
        """Without most of the keys before `start`. A run is cut only once that halves it, which spares its sorting."""
        runs = [run for run in self.runs if run.start + len(run.keys) > start]
        if runs and (cut := start - runs[0].start) > len(runs[0].keys) / 2:
            runs[0] = Run(start, runs[0].keys[cut:].copy())
        return Marks(tuple(runs))

    def counts(self, keys: Keys) -> Indices:
        """How often each key is held."""
        counts = np.zeros(len(keys), np.intp)
        for run in self.runs:
            first = run.sorted.searchsorted(keys)
            if len(found := (run.sorted.take(first, mode="clip") == keys).nonzero()[0]):
                counts[found] += run.sorted.searchsorted(keys[found], "right") - first[found]
        return counts

    def find(self, keys: Keys) -> Indices:
        """The last position of each key, or -1."""
        positions = np.full(len(keys), -1)
        for run in self.runs:
            last = np.searchsorted(run.sorted, keys, "right") - 1
            if (found := run.sorted[last] == keys).any():
                positions[found] = run.start + run.order[last[found]]
        return positions

    def at(self, positions: Indices) -> Keys:
        """The keys of some positions, or 0 where there is none."""
        keys = np.zeros(len(positions), np.uint64)
        for run in self.runs:
            inside = (positions >= run.start) & (positions < run.start + len(run.keys))
            keys[inside] = run.keys[positions[inside] - run.start]
        return keys

    def put(self, positions: Indices, keys: Keys) -> "Marks":
        """These marks with other keys at some positions."""
        runs = []
        for run in self.runs:
            if (inside := (positions >= run.start) & (positions < run.start + len(run.keys))).any():
                run = Run(run.start, run.keys.copy())
                run.keys[positions[inside] - run.start] = keys[inside]
            runs.append(run)
        return Marks(tuple(runs))
