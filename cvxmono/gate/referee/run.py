"""What a referee and a gate share: one batch goes through the intake, the contest and a decision."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from threading import RLock
from typing import Any, Self
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from ...data.identity.batch import Batch, joined_classes, with_classes
from ...data.identity.intake import Intake
from ...data.identity.repeats import skipped_notice
from ...data.identity.units import IDLE, Roles
from ...data.tables.arrays import Indices
from ...data.tables.targets import class_codes, read_labels, read_targets
from ...errors import CvxmonoWarning, InputError
from ...storage import Stored
from ..record.decision import Decision
from ..scoring.answers import Answers
from .contest import Contest
from .entrants import Model
from .observation import observe
from .opening import opened
from .piece import Piece, SegmentCodes
from .promotion import decide
from .revision import revised

ROWS_REMEMBERED = 1_000_000  # whose marks are kept, or those of two batches if that is more
DECLARE = "To add a class, name it in the classes of a challenger."
_LOCKS: WeakKeyDictionary[Any, RLock] = WeakKeyDictionary()


@dataclass(frozen=True, eq=False)
class Run(Stored, record="run"):
    """The whole state of a referee or a gate.

    Attributes:
        classes: The sorted labels, or None for a regression.
        declared: Whether the user gave them, so that another label is a mistake.
        first_targets: Those of the first rows, while they have not settled the standard.
        decimal: The decimal mark of targets that came as text.
        came_before: For a run from a format with no marks of rows, whether `(X, y)` is a batch that it had seen.
    """

    contest: Contest
    classes: NDArray[Any] | None
    declared: bool
    intake: Intake = field(default_factory=Intake)
    first_targets: NDArray[Any] = field(default_factory=lambda: np.empty(0))
    decimal: str | None = None
    came_before: Callable[[Any, NDArray[Any]], bool] | None = None

    def with_targets(self, y: Any, rows: int | None, weights: Any) -> tuple[Self, NDArray[Any]]:
        """The run with any class that first comes here, and y in the run's own type."""
        if self.classes is None:
            values, decimal = read_targets(y, rows, weights, self.decimal)
            return replace(self, decimal=decimal), values
        y = read_labels(y, rows, weights, self.classes)
        if not len(y):
            return self, y
        y, classes = with_classes(y, self.classes, DECLARE if self.declared else None)
        return self._among(classes), y

    def with_labels(self, labels: NDArray[Any] | None) -> Self:
        """With the classes of a challenger."""
        return self if labels is None else self._among(classes_with(self.classes, labels))

    def after(
        self, batch: Batch, predictors: Any, *, stable: bool = True, doubtful: bool = False
    ) -> tuple[Self, list[str]]:
        """The run after a batch, and what the user is to be told of its rows.

        Args:
            batch: Its X is what the rows are recognised by, and `stable` says whether that stays the same.
            predictors: What the models take.
            doubtful: Whether its rows may have come before unrecognisably, and so are no evidence.
        """
        self.contest.terms.check(batch)
        if self.came_before is not None and self.came_before(predictors, batch.y):
            return self, [skipped_notice(len(batch.y))]
        admitted = self.intake.admit(batch, stable=stable)
        answers, segments = Answers(predictors, batch.y, self.classes), SegmentCodes.of(batch.segments)

        def piece(start: int, rows: Indices, roles: Roles | None) -> Piece:
            in_order = len(rows) == len(batch.y) and bool(np.all(rows[1:] > rows[:-1]))
            picks = slice(0, len(rows)) if in_order else rows
            return Piece(
                start=start,
                stop=start + len(rows),
                answers=answers,
                rows=picks,
                batch_start=start,
                weights=None if batch.weights is None else batch.weights[picks],
                roles=roles,
                segments=segments and segments.take(picks),
            )

        contest, targets = self.contest, self.first_targets
        rows, positions = admitted.corrections
        if len(rows):
            contest = revised(contest, positions, piece(0, rows, None))
        if len(admitted.dropped):
            contest = revised(contest, admitted.dropped, None)
        if len(admitted.fresh):
            roles = np.full(len(admitted.fresh), IDLE, np.int8) if doubtful else admitted.roles
            fresh = piece(contest.rows, admitted.fresh, roles)
            contest, fresh, targets = opened(contest, fresh, targets, self.classes)
            if len(fresh):
                contest = decide(observe(contest, fresh)).followed()
        intake = admitted.intake.within(max(ROWS_REMEMBERED, 2 * len(batch.y)))
        return replace(self, contest=contest, intake=intake, first_targets=targets), admitted.notices

    def changed(self, step: Callable[[Contest], Contest]) -> Self:
        """After a step of the contest."""
        return replace(self, contest=step(self.contest))

    def _among(self, classes: NDArray[Any] | None) -> Self:
        if classes is self.classes or classes is None:
            return self
        self.contest.terms.check_classes(classes, classes)
        return replace(self, classes=classes)


def classes_with(classes: NDArray[Any] | None, labels: NDArray[Any]) -> NDArray[Any]:
    """A stream's classes, with those that a challenger adds. One that adds some must know all the others."""
    late = labels if classes is None else labels[class_codes(labels, classes) < 0]
    if classes is not None and not len(late):
        return classes
    known = "a regression" if classes is None else f"the classes {classes.tolist()}"
    complaint = f"This model predicts the label {late[:1].tolist()[0]!r}, but the stream is for {known}."
    if classes is None or len(labels) - len(late) < len(classes):
        raise InputError(complaint)
    return joined_classes(classes, late, complaint)


def lock_of(owner: Any) -> RLock:
    """The lock under which an object's state is read and replaced. It is no part of that state."""
    return _LOCKS.get(owner) or _LOCKS.setdefault(owner, RLock())


def is_known(name: Any, held: Sequence[Model], history: Sequence[Decision]) -> bool:
    """Whether a challenger of this name has come before, as when a job runs twice. If so, warn.

    One that was rejected because it could not score some rows may come again.
    """
    if name is None:
        return False
    check_name(name)
    last = next((each for each in reversed(history) if each.label == name), None)
    known = any(each.label == name for each in held) or (last is not None and not last.fault)
    if known:
        message = f"A challenger named {name!r} has come before, so this one was skipped. Give a new model a new name."
        warnings.warn(message, CvxmonoWarning, stacklevel=3)
    return known


def check_name(name: Any) -> None:
    """Refuse a name that the history's file could not hold."""
    if not isinstance(name, str | int | np.integer):
        raise InputError(f"name must be text or a whole number, not {name!r}.")


def warn_of(decisions: Sequence[Decision], notices: Sequence[str], stacklevel: int) -> None:
    """Give the user some notices, and word of challengers that could not be fitted or scored."""
    if failures := [each for each in decisions if each.verdict == "failed" or each.fault]:
        failed = f"{len(failures)} challenger(s) failed, and the served model stayed. The last: {failures[-1].note}"
        notices = [*notices, failed]
    for notice in notices:
        warnings.warn(notice, CvxmonoWarning, stacklevel=stacklevel + 1)
