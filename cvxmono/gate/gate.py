"""A promotion gate for models that are trained elsewhere."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from threading import RLock
from typing import Any, Self
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from ..data.identity.hashing import hash_rows
from ..data.identity.marks import Marks, as_names, keys_of, scrambled
from ..data.tables import containers
from ..data.tables.arrays import as_floats, check_complete, unpadded
from ..data.tables.frames import check_in_memory
from ..display import Displayed, Table
from ..errors import CvxmonoWarning, InputError
from ..storage import Saved, Stored
from .feed import Feed
from .guard import Guard
from .record.decision import Decision
from .record.history import Audit, History
from .record.status import BROKEN, Status, status_of
from .referee.betting import Betting
from .referee.piece import Stretch
from .rules.driver import Driver, Geometric, Proposal
from .scoring.risks import Risk, as_risk, risk_for
from .scoring.scorer import Model
from .units import as_weights, by_group

FIRST_ROWS = 100  # from which a risk's open settings are taken; they are no evidence
MEMORY = 20_000  # gains that a duel keeps one by one
BATCHES = 1000  # whose fingerprints are kept
NEVER = 2**62
_LOCKS: WeakKeyDictionary[Any, RLock] = WeakKeyDictionary()


def lock_of(owner: Any) -> RLock:
    """The lock under which an object's state is read and replaced. It is no part of that state."""
    return _LOCKS.get(owner) or _LOCKS.setdefault(owner, RLock())


def is_known(name: Any, guard: Guard | None, queued: Sequence[Proposal[Model]]) -> bool:
    """Whether a challenger of this name has come before, as when a job runs twice. If so, warn."""
    if name is None:
        return False
    if not isinstance(name, str | int):
        raise InputError(f"name must be text or a whole number, not {name!r}.")
    named: list[Any] = [*queued, *guard.driver.models.values(), *guard.driver.history] if guard else [*queued]
    if known := any(each.label == name for each in named):
        message = f"A challenger named {name!r} has come before, so this one was skipped. Give a new model a new name."
        warnings.warn(message, CvxmonoWarning, stacklevel=3)
    return known


def check_fitted(model: Any) -> None:
    """Refuse a scikit-learn estimator that has not been fitted."""
    if isinstance(model, BaseEstimator) and hasattr(model, "fit"):
        check_is_fitted(model, msg="This %(name)s is not fitted. An incumbent or a challenger must be.")


def warn_of_failures(decisions: Sequence[Decision]) -> None:
    """Tell the caller's caller of challengers that could not be fitted or scored."""
    if failures := [each for each in decisions if each.verdict == "failed" or each.note.startswith(BROKEN)]:
        message = f"{len(failures)} challenger(s) failed, and the served model stayed. The last: {failures[-1].note}"
        warnings.warn(message, CvxmonoWarning, stacklevel=4)


class _Batch(Feed):
    memory = MEMORY

    def __init__(self, rows: Stretch | None) -> None:
        self.rows: Any = rows

    def stretch(self, start: int, stop: int) -> Stretch:
        return self.rows.part(start, stop)

    def boundary(self, rows: int) -> int:
        return self.rows.boundary(rows)


class Gate(Stored, Saved, Displayed, record="gate"):
    """Serves a fitted model, and replaces it only when a challenger has proved better on rows that came after both.

    For independent rows from one distribution, no promotion ever raises the risk, with probability at least
    `1 - delta` over all challengers together. It trains nothing and keeps no rows. No model may have been trained on
    the rows that it is shown.

    Args:
        model: Anything with `predict` or `predict_proba`. The gate keeps a copy, as it does of each challenger.
        risk: As for the monotone estimators. Open settings are taken from the first 100 rows, which are no evidence.
        delta: The chance of any wrong promotion.
        refund: As for `Betting`.
        classes: The labels, in the order of the probabilities, for a classifier that has no `classes_`.
        name: The first model's name in the history.
    """

    def __init__(
        self,
        model: Any,
        risk: Any = "auto",
        delta: float = 0.05,
        *,
        refund: bool = True,
        classes: Any = None,
        name: Any = None,
    ) -> None:
        check_fitted(model)
        task = None if isinstance(risk, str) and risk == "auto" else as_risk(risk).task
        classes = getattr(model, "classes_", None) if classes is None else classes
        if classes is None and (task == "classifier" or (task is None and hasattr(model, "predict_proba"))):
            classes = [0, 1]
        if classes is not None and not np.array_equal(classes, np.unique(classes)) and not hasattr(model, "classes_"):
            raise InputError("classes must be sorted, with the model's probabilities in that order.")
        self._classes = None if classes is None else np.unique(classes)
        self._wanted = risk_for(model, "regressor" if classes is None else "classifier", risk)
        self._rule = Betting(delta, refund)
        self._first = Proposal(Model.guest(model, self._classes, self._wanted.method), 0, label=name, guest=True)
        self._guard: Guard | None = None
        self._queued: tuple[Proposal[Model], ...] = ()
        self._rows, self._groups, self._batches = 0, Marks(), np.empty(0, np.uint64)
        self._targets = np.empty(0, float if self._classes is None else self._classes.dtype)
        if self._wanted.complete:
            self._guard = self._begin(self._wanted.settled(self._targets, self._classes), 0)

    def challenge(self, model: Any, name: Any = None) -> Self:
        """Enter a fitted model, to be judged on the rows from now on. A name that came before is skipped."""
        check_fitted(model)
        with lock_of(self):
            frozen = Model.guest(model, self._classes, self._wanted.method)
            if not is_known(name, self._guard, self._queued):
                guest = Proposal(frozen, 0, label=name, guest=True, opened=self._rows)
                if self._guard is None:
                    self._queued += (guest,)
                else:
                    self._guard = self._guard.admit(_Batch(None), [guest])
        return self

    def observe(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None) -> Self:
        """Score new rows in their order. An error or Ctrl-C leaves the gate as it was.

        Args:
            X: Whatever the models take.
            y: The labels or targets.
            sample_weight: How much each row matters. A weight is never a count of evidence.
            groups: A name for each row, if rows of one name depend on each other. Each new group is one unit.
        """
        with lock_of(self):
            y = self._checked(X, y)
            weights, mark = as_weights(sample_weight, len(y)), _fingerprint(X, y)
            if mark is not None and mark in self._batches:
                warnings.warn(f"Skipped {len(y)} rows that repeat an earlier batch.", CvxmonoWarning, stacklevel=2)
                return self
            batch, seen = Stretch(self._rows, self._rows + len(y), X, y, weights, guarded=True), self._groups
            if groups is not None:
                if self._wanted.paired:
                    raise InputError("The AUC compares rows in pairs, so it cannot take groups.")
                order, roles, seen = by_group(keys_of(as_names(groups, "groups", len(y))), seen)
                batch = replace(batch, weights=None if weights is None else weights[order], roles=roles, picks=order)

            guard, targets = self._guard or self._opened(batch), self._targets[:0]
            if guard is None:
                batch.predicted(self._first.model, self._wanted.method)  # raises now if it cannot take these rows
                targets = np.append(self._targets, y)[-MEMORY:]
            else:
                fresh = batch.part(guard.scored, batch.stop)
                if weights is not None and batch.stop < FIRST_ROWS:  # too few rows to show how heavy a row can be
                    guard = replace(guard, scale=guard.scale.seeing(float(weights.max()), batch.start))
                    batch = fresh = replace(batch, weights=0 * weights)
                guard = guard.advance(_Batch(batch), batch.stop, fresh.weights)
            before, marks = len(self.history), self._batches if mark is None else np.append(self._batches, mark)
            state = {"_guard": guard, "_rows": batch.stop, "_groups": seen, "_targets": targets}
            vars(self).update(state, _batches=marks[-BATCHES:], _queued=() if guard else self._queued)
            warn_of_failures(self.history[before:])
        return self

    @property
    def model(self) -> Any:
        """The model in service."""
        return self._served.model.estimator

    @property
    def name(self) -> Any:
        """Its name, if it has one."""
        return self._served.label

    @property
    def risk(self) -> Risk | None:
        """The guarded risk in force; None until its open settings are filled in."""
        return self._guard.risk if self._guard else None

    @property
    def history(self) -> History:
        """Every decision so far."""
        return self._guard.driver.history if self._guard else History()

    def status(self) -> Status:
        """Why the model has not been replaced: the live duels, the rows they still need, and any drift."""
        if self._guard is None:
            reason = f"The risk takes its scale from the first {FIRST_ROWS} rows, or more if their targets hardly vary."
            return Status(reason, self._rows, 0)
        return status_of(self._guard, self._rows, trains=False)

    def verify(self) -> Audit:
        """Check the whole run, as `history.verify()` does."""
        return self.history.verify()

    @property
    def _served(self) -> Proposal[Model]:
        return self._guard.driver.served if self._guard else self._first

    def _begin(self, risk: Any, rows: int) -> Guard:
        driver = Driver.begin(self._rule, replace(self._first, opened=rows), NEVER, Geometric(), risk=risk)
        return Guard(driver, self._wanted, risk, rows, rows).watching()

    def _opened(self, batch: Stretch) -> Guard | None:
        """Start once the first rows of this batch, with the targets before it, settle the risk."""
        rows = max(FIRST_ROWS, batch.start + 1)
        while rows <= batch.stop:
            first = batch.part(batch.start, batch.boundary(rows))
            if risk := self._wanted.settled(np.append(self._targets, first.targets), self._classes):
                gauges = risk.gauges(first.outputs(self._first.model, risk), first.targets)
                risk = risk if gauges is None else self._wanted.followed(risk, gauges)
                guard = self._begin(risk, first.stop)
                return guard.admit(_Batch(batch), [replace(each, opened=first.stop) for each in self._queued])
            rows = min(2 * rows, batch.stop) + (rows == batch.stop)
        return None

    def _are_classes(self, y: Any) -> bool:
        """Whether y needs no conversion. Checking that it needs none is several times quicker."""
        classes: Any = self._classes
        plain = type(y) is np.ndarray and y.ndim == 1 and y.dtype == classes.dtype
        return plain and y.dtype.kind in "biuf" and sum(np.count_nonzero(y == each) for each in classes) == len(y)

    def _checked(self, X: Any, y: Any) -> NDArray[Any]:
        check_in_memory(X)
        if self._classes is None:
            y = as_floats(y, "y")
        elif not self._are_classes(y):
            check_complete(y, "y")
            y = unpadded(y).ravel()
            known = y[:, None] == self._classes
            if np.count_nonzero(known) < len(y):
                label = y[known.any(axis=1).argmin()]
                raise InputError(f"y holds the unknown label {label!r}; the classes are {self._classes.tolist()}.")
            y = y if y.dtype == self._classes.dtype else self._classes[known.argmax(axis=1)]
        if not 0 < len(y) == (X.shape[0] if hasattr(X, "shape") else len(X)):
            raise InputError(f"X and y must hold the same rows, and at least one, but y has {len(y)}.")
        return y

    def _tables(self) -> Sequence[Table]:
        return self.status()._tables()


def _fingerprint(X: Any, y: NDArray[Any]) -> Any:
    """A mark of a batch's length and first rows, or None if those are so few or so alike that they may recur."""
    head = containers.take(X, slice(24)) if hasattr(X, "shape") and X.shape[1:] else unpadded(X[:24])
    rows = hash_rows(head)
    if len(set(rows.tolist())) < 20:
        return None
    return scrambled(np.append(rows, np.array([len(y), np.count_nonzero(y[1:] > y[:-1])], np.uint64)).cumsum()).sum()
