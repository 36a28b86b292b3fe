"""Says which rows of a batch are fresh, which come again, and which correct earlier ones. Only fresh rows are evidence.

Rows are known by 64-bit marks, which outlast the rows themselves.
"""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...errors import InputError
from ...storage import Stored
from ..tables.arrays import Indices, Mask
from .batch import Batch
from .hashing import hash_rows
from .marks import Keys, Marks, scrambled
from .names import keys_of, text_keys_of
from .repeats import FEWEST_REPEATS, copies_notice, has_copies, repeated_rows, skipped_notice
from .reuse import Versions, refuse_reused_ids
from .units import IDLE, OPENS, Roles, by_copy, by_group

DISTINCT_ROWS = 20  # from which a whole batch cannot come again by chance
BATCHES_REMEMBERED = 1000
# The details of a row that has been forgotten or given the weight 0. No true mark is so small.
DROPPED = np.uint64(1)
_NO_ROWS = np.empty(0, np.intp)


class Corrections(NamedTuple):
    """Rows of a batch, and the rising positions of the earlier rows that they replace."""

    rows: Indices = _NO_ROWS
    positions: Indices = _NO_ROWS


@dataclass(frozen=True, eq=False)
class Admitted:
    """A batch once it is sorted out.

    Attributes:
        fresh: The rows to add to the stream, in the order of learning.
        roles: The role of each of those in the evidence, or None if each is a unit.
        dropped: The positions of earlier rows whose weight has been corrected to 0.
        notices: What the user is to be told of rows that were taken for repeats, with no ID to prove it.
        intake: The intake that remembers this batch.
    """

    fresh: Indices
    roles: Roles | None
    corrections: Corrections
    dropped: Indices
    notices: list[str]
    intake: "Intake"


@dataclass(frozen=True, eq=False)
class Intake(Stored, record="memory", version=2):
    """The marks of a stream.

    Attributes:
        contents: Of the features and the label at each position.
        ids: Of the ID at each position, or 0 where there was none.
        details: Of the label, the weight and the group of each row that has an ID; 0 if they are not known.
        groups: Of each group that has come.
        batches: Of each batch as a whole.
        forgotten: Of each ID that was ever forgotten.
        versions: Of an ID together with contents that it had before a correction, or when it was forgotten.
        moments_as_text: Whether the marks of some IDs and groups are from format 1, which took a timestamp for text.
    """

    contents: Marks = field(default_factory=Marks)
    ids: Marks = field(default_factory=Marks)
    details: Marks = field(default_factory=Marks)
    groups: Marks = field(default_factory=Marks)
    batches: Marks = field(default_factory=Marks)
    forgotten: Marks = field(default_factory=Marks)
    versions: Marks = field(default_factory=Marks)
    moments_as_text: bool = False

    @property
    def count(self) -> int:
        """How many rows have been added."""
        return self.contents.end

    @property
    def names_every_row(self) -> bool:
        """Whether each row that is remembered has an ID."""
        return all(self.ids.at(run.start + np.arange(len(run.keys))).all() for run in self.contents.runs)

    def admit(self, batch: Batch, shuffle: np.random.Generator | None = None, *, stable: bool = True) -> Admitted:
        """Sort out a batch. A row of weight 0 is absent.

        Args:
            shuffle: Deals the fresh rows in a random order, with each group whole.
            stable: Whether a row has the same X each time. If not, only its details can show a correction.
        """
        labels = scrambled(hash_rows(batch.y))
        contents = hash_rows(batch.X) + labels
        present = np.ones(len(labels), bool) if batch.weights is None else batch.weights > 0
        if batch.ids is None:
            repeated, intake = self._repeats(contents, labels, present)
            sorting = _Sorting(add=present & ~repeated, idle=np.zeros_like(present), repeated=repeated, intake=intake)
            return sorting.admitted(batch, contents, labels, None, shuffle)
        named = _Named(keys_of(batch.ids), details_of(labels, batch.weights, batch.groups))
        sorting = self._by_id(batch.ids, named, contents, present, stable)
        sorting = sorting.without_unnamed_repeats(contents, labels, named)
        return sorting.admitted(batch, contents, labels, named, shuffle)

    def plus(self, X: Any, y: NDArray[Any]) -> "Intake":
        """With rows that came too few at a time to be tested."""
        return replace(self, contents=self.contents.appended(contents_of(X, y)))

    def renamed(self, old: Keys, new: Keys) -> "Intake":
        """With the rows that have some contents known by others from now on."""
        positions = self.contents.find(old)
        return replace(self, contents=self.contents.put(positions[positions >= 0], new[positions >= 0]))

    def positions_of(self, ids: NDArray[Any]) -> Indices:
        """The positions of the rows with these IDs. IDs that are not remembered are left out."""
        if not self.ids.runs:
            raise InputError("No row was given an ID. Pass ids= when learning, or forget rows by position, rows=.")
        positions = self.find(self.ids, ids, keys_of(ids))
        return positions[positions >= 0]

    def forgetting(self, positions: Indices) -> "Intake":
        """These rows stay out if an export brings any version of them that has come before."""
        ids = self.ids.at(positions)
        positions, ids = positions[ids != 0], ids[ids != 0]
        return replace(
            self,
            details=self.details.put(positions, np.full(len(ids), DROPPED)),
            forgotten=self.forgotten.appended(ids),
            versions=self.versions.appended(ids + self.contents.at(positions)),
        )

    def within(self, rows: int) -> "Intake":
        """Bounded to about so many of the latest rows. The groups all stay."""
        start = self.count - rows
        if start <= 0:
            return self
        return replace(
            self,
            contents=self.contents.since(start),
            ids=self.ids.since(start),
            details=self.details.since(start),
            batches=self.batches.since(self.batches.end - BATCHES_REMEMBERED),
            forgotten=self.forgotten.since(self.forgotten.end - rows),
            versions=self.versions.since(self.versions.end - 2 * rows),
        )

    def find(self, marks: Marks, names: NDArray[Any], keys: Keys) -> Indices:
        """The last position of each name among some marks, or -1."""
        positions = marks.find(keys)
        for others in text_keys_of(names) if self.moments_as_text else ():
            positions = np.maximum(positions, marks.find(others))
        return positions

    def _repeats(self, contents: Keys, labels: Keys, present: Mask) -> tuple[Mask, "Intake"]:
        """Which rows repeat an earlier export, and the intake with this batch's mark."""
        intake = self
        if _varied(contents):
            mark = scrambled(contents[present]).sum(keepdims=True)
            if self.batches.counts(mark)[0]:
                return present, self
            intake = replace(self, batches=self.batches.appended(mark))
        return repeated_rows(contents, labels, self.contents, present), intake

    def _by_id(self, ids: NDArray[Any], named: "_Named", contents: Keys, present: Mask, stable: bool) -> "_Sorting":
        versions = Versions(contents, named.details)
        last = _last_of_its_kind(named.keys)  # of rows with one ID, the last corrects the others
        latest = last == np.arange(len(ids))
        refuse_reused_ids(versions.take(~latest), versions.take(last[~latest]))

        positions = self.find(self.ids, ids, named.keys)
        new = latest & present & (positions < 0)
        nothing = np.zeros(len(ids), bool)
        rows = np.flatnonzero(latest & (positions >= 0))
        if not len(rows):
            return _Sorting(add=new, idle=nothing, repeated=nothing, intake=self)

        rows = rows[np.argsort(positions[rows])]
        positions = positions[rows]
        fates, intake = self._known_again(positions, versions.take(rows), present[rows], stable)
        returning = nothing.copy()
        returning[rows[fates.returning]] = True
        return _Sorting(
            add=new | returning,
            idle=returning,  # a model may have been trained on them
            repeated=nothing,
            intake=intake,
            corrections=Corrections(rows[fates.corrected], positions[fates.corrected]),
            dropped=positions[fates.dropped],
        )

    def _known_again(self, positions: Indices, now: Versions, present: Mask, stable: bool) -> tuple["_Fates", "Intake"]:
        """What becomes of the rows at some positions, whose IDs have come again, and the intake that knows it."""
        ids = self.ids.at(positions)
        before = Versions(self.contents.at(positions), self.details.at(positions))
        has_details = before.details != 0
        was_dropped = before.details == DROPPED
        from_old_export = (self.forgotten.counts(ids) > 0) & (self.versions.counts(ids + now.contents) > 0)
        held = ~was_dropped & ~from_old_export
        changed = has_details & (before.details != now.details)
        if stable:
            comparable = held & has_details & present
            refuse_reused_ids(before.take(comparable), now.take(comparable))
            changed |= before.contents != now.contents

        corrected = held & changed & present
        dropped = held & ~present
        details = self.details.put(positions[corrected], now.details[corrected])
        intake = replace(
            self,
            contents=self.contents.put(positions[corrected], now.contents[corrected]),
            details=details.put(positions[dropped], np.full(np.count_nonzero(dropped), DROPPED)),
            versions=self.versions.appended((ids + before.contents)[corrected | dropped]),
        )
        return _Fates(corrected, dropped, returning=was_dropped & ~from_old_export & present), intake


class _Fates(NamedTuple):
    """For each row whose ID came before. One that is none of these changes nothing."""

    corrected: Mask
    dropped: Mask
    returning: Mask


class _Named(NamedTuple):
    """The marks that only rows with IDs have."""

    keys: Keys
    details: Keys


@dataclass(frozen=True, eq=False)
class _Sorting:
    """For each row of a batch, whether to `add` it, whether it is then `idle`, and whether it is an unnamed repeat."""

    add: Mask
    idle: Mask
    repeated: Mask
    intake: Intake
    corrections: Corrections = field(default_factory=Corrections)
    dropped: Indices = field(default_factory=lambda: _NO_ROWS)

    def without_unnamed_repeats(self, contents: Keys, labels: Keys, named: _Named) -> "_Sorting":
        """A new ID may name a row that first came without one. That row then takes the ID."""
        intake = self.intake
        candidates = self.add & ~self.idle
        if np.count_nonzero(candidates) < FEWEST_REPEATS:
            return self
        twins = intake.contents.find(contents)
        unnamed = (twins >= 0) & (intake.ids.at(twins) == 0)
        if np.count_nonzero(candidates & unnamed) < FEWEST_REPEATS:
            return self
        repeated = repeated_rows(contents, labels, intake.contents, candidates & (unnamed | (twins < 0)))
        rows = np.flatnonzero(repeated)
        positions = _unnamed_twins(contents[rows], intake)
        rows, positions = rows[positions >= 0], positions[positions >= 0]
        repeated = np.isin(np.arange(len(contents)), rows)
        ids = _spanning(intake.ids, intake.contents).put(positions, named.keys[rows])
        details = _spanning(intake.details, intake.contents).put(positions, named.details[rows])
        intake = replace(intake, ids=ids, details=details)
        return replace(self, add=self.add & ~repeated, repeated=repeated, intake=intake)

    def admitted(
        self, batch: Batch, contents: Keys, labels: Keys, named: _Named | None, shuffle: np.random.Generator | None
    ) -> Admitted:
        """Put the rows to add in their order, and remember them."""
        intake, order = self.intake, np.flatnonzero(self.add)
        notices = [skipped_notice(int(self.repeated.sum()))] if self.repeated.any() else []
        roles: Roles | None
        if batch.groups is not None and len(order):
            names = batch.groups[order]
            keys = keys_of(names)
            known = intake.find(intake.groups, names, keys) >= 0
            ranking, roles = by_group(keys, known | self.idle[order], shuffle)
            order = order[ranking]
            intake = replace(intake, groups=intake.groups.appended(np.unique(keys[~known])))
        elif has_copies(contents[order], labels[order]):
            ranking, roles = by_copy(contents[order], self.idle[order], shuffle)
            order = order[ranking]
            notices.append(copies_notice(len(order) - len(np.unique(contents[order]))))
        else:
            order = order if shuffle is None else shuffle.permutation(order)
            roles = np.where(self.idle[order], IDLE, OPENS).astype(np.int8) if self.idle.any() else None
        if batch.groups is not None and len(self.corrections.rows):
            # A row that has moved to another group may have been trained on, so that group is no longer new.
            moved = np.unique(keys_of(batch.groups[self.corrections.rows]))
            intake = replace(intake, groups=intake.groups.appended(moved[intake.groups.counts(moved) == 0]))

        if named is not None and len(order):
            ids = intake.ids.plus(intake.count, named.keys[order])
            intake = replace(intake, ids=ids, details=intake.details.plus(intake.count, named.details[order]))
        return Admitted(
            fresh=order,
            roles=roles,
            corrections=self.corrections,
            dropped=self.dropped,
            notices=notices,
            intake=replace(intake, contents=intake.contents.appended(contents[order])),
        )


def contents_of(X: Any, y: NDArray[Any]) -> Keys:
    """A mark of each row's features and label."""
    return hash_rows(X) + scrambled(hash_rows(y))


def details_of(labels: Keys, weights: Any, groups: NDArray[Any] | None) -> Keys:
    """A mark of each row's label, weight and group."""
    details = labels + hash_rows(np.ones(len(labels)) if weights is None else weights)
    return details if groups is None else details + keys_of(groups)


def _last_of_its_kind(keys: Keys) -> Indices:
    """For each key, the place of the last that equals it."""
    _, from_end, member = np.unique(keys[::-1], return_index=True, return_inverse=True)
    return len(keys) - 1 - from_end[member][::-1]


def _varied(contents: Keys) -> bool:
    return any(len(set(contents[:rows].tolist())) >= DISTINCT_ROWS for rows in (2 * DISTINCT_ROWS, 2000))


def _unnamed_twins(contents: Keys, intake: Intake) -> Indices:
    """For each of these rows, the position of its own earlier twin with no ID, or -1 if those run out."""
    held = np.concatenate([run.keys for run in intake.contents.runs])
    positions = intake.contents.runs[0].start + np.flatnonzero(np.isin(held, contents))
    positions = positions[intake.ids.at(positions) == 0][::-1]
    positions = positions[np.argsort(intake.contents.at(positions), kind="stable")]
    keys = intake.contents.at(positions)
    order = np.argsort(contents, kind="stable")
    wanted = contents[order]
    places = np.searchsorted(keys, wanted) + np.arange(len(wanted)) - np.searchsorted(wanted, wanted)
    found = places < np.searchsorted(keys, wanted, "right")
    twins = np.full(len(contents), -1)
    twins[order[found]] = positions[places[found]]
    return twins


def _spanning(marks: Marks, contents: Marks) -> Marks:
    """The marks, with the key 0 at every other position that `contents` has."""
    first = min(each.runs[0].start for each in (marks, contents) if each.runs)
    return Marks().plus(first, marks.at(np.arange(first, contents.end)))
