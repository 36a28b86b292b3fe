"""What the two monotone estimators share: their settings, and their one way of learning."""

import copy
import warnings
from collections.abc import Callable, Sequence, Set
from contextlib import suppress
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import check_random_state

from ...data.identity.batch import Batch
from ...data.identity.names import as_names
from ...data.tables import containers, frames
from ...data.tables.arrays import Indices, unpadded
from ...errors import CvxmonoWarning, InputError
from ...gate.record.status import hopeless
from ...gate.referee import overrides
from ...gate.referee.contest import Contest
from ...gate.referee.guardrails import Guardrail
from ...gate.referee.run import classes_with, is_known, lock_of, warn_of
from ...gate.scoring.objectives import final_step, is_auto, risk_for
from ...gate.scoring.scorer import check_fitted
from .. import intake
from ..plan import Pacing, Plan
from .driven import Driven
from .fitting import warn_if_unweighted
from .opening import Waiting
from .serving import ADVICE, ServingEstimator, is_robust
from .settings import plan_of, refuse_unless_open
from .stream import Stream
from .update import Update

# The guarantee is about one rule, one budget and one first model, so these cannot change once it has started.
_FIXED_SETTINGS = ("rule", "delta", "start", "growth", "refund", "bounds", "incumbent")
_TERMS = ("risk", "tolerance", "guardrails", "max_weight")


class GuardedEstimator(ServingEstimator, record="monotone", version=3):
    """A subclass supplies its task, its default estimator, and the check of its targets."""

    _task: str
    _settings: dict[str, Any]

    def __init__(
        self,
        estimator: Any = None,
        risk: Any = "auto",
        rule: Any = "betting",
        delta: float | None = 0.05,
        *,
        tolerance: float = 0.0,
        guardrails: Sequence[Guardrail] = (),
        max_weight: float | None = None,
        incumbent: Any = None,
        window: int | None = None,
        start: int | str = "auto",
        growth: float | None = None,
        refund: bool = True,
        bounds: Any = None,
        shuffle: bool = True,
        random_state: Any = 0,
        progress: bool = False,
    ) -> None:
        self.estimator = estimator
        self.risk = risk
        self.rule = rule
        self.delta = delta
        self.tolerance = tolerance
        self.guardrails = guardrails
        self.max_weight = max_weight
        self.incumbent = incumbent
        self.window = window
        self.start = start
        self.growth = growth
        self.refund = refund
        self.bounds = bounds
        self.shuffle = shuffle
        self.random_state = random_state
        self.progress = progress

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None, ids: Any = None, segments: Any = None
    ) -> Self:
        """Forget everything, and learn these rows as a stream. An error or Ctrl-C changes nothing.

        It starts on a few rows, and judges at row counts that do not depend on the size of the table. So a fit on more
        rows goes on from where a fit on fewer would have stopped, and the guarantee holds between the two.

        Args:
            X: The features.
            y: The labels or targets.
            sample_weight: How much each row matters, in training and in the risk. It is never a count of evidence.
            groups: A name for each row, if rows of one name depend on each other. Each new group is one unit of
                evidence, and later rows of a known group are only trained on.
            ids: A name for each row. A row whose ID came before corrects the stored one, and is no evidence.
            segments: A label for each row, for a guardrail that is per segment.
        """
        self._learn(X, y, sample_weight, groups=groups, ids=ids, segments=segments, restart=True)
        if message := _obstacle(self._stream.stage):
            warnings.warn(message, CvxmonoWarning, stacklevel=2)
        return self

    def challenge(self, model: Any, name: Any = None) -> Self:
        """Enter a model that was fitted elsewhere. It is judged on the rows that come from now on.

        It shares `delta` with all other challengers, and must not have been trained on those rows. The estimator
        keeps a copy. Of a table it gets the columns that it was fitted on, which later batches may add. A name that
        came before is skipped, so a job may run twice.
        """
        check_fitted(model)
        with lock_of(self):
            update = self._resumed("challenge()", wrapped=True)
            stream = update.stream
            if is_known(name, stream.models, stream.stage.history):
                return self
            if hasattr(model, "classes_"):
                update.stream = replace(stream, classes=classes_with(stream.classes, np.asarray(model.classes_)))
                self._check_classes(update.stream, update.plan)
            update.challenge(model, name)
            return self._adopt(self, update)

    def retrain(self) -> Self:
        """Train a challenger now, beside those of the policy. It is served once later rows prove it better."""
        with lock_of(self):
            update = self._resumed("retrain()")
            update.retrain()
            return self._adopt(self, update)

    def rollback(self, reason: str) -> Self:
        """Serve the model before this one again. The step is sealed, and `verify()` reports it as unproved."""
        return self._step("rollback()", lambda contest: overrides.rolled_back(contest, reason))

    def promote(self, name: Any = None, *, reason: str) -> Self:
        """Serve a challenger whatever its duel shows: that of this name, or else the newest live one.

        The step is sealed, and `verify()` reports it as unproved.
        """
        return self._step("promote()", lambda contest: overrides.promoted(contest, name, reason))

    def withdraw(self, name: Any) -> Self:
        """End the duel of a challenger from outside."""
        return self._step("withdraw()", lambda contest: overrides.withdrawn(contest, name))

    def forget(self, ids: Any = None, *, rows: Any = None) -> Self:
        """Drop rows, and the fit certificates that would reveal their targets.

        Models that were trained on them stay. But if they were the evidence for the last promotion, and the rows that
        are kept do not bear it out, the earlier model returns.

        Args:
            ids: Their IDs. Unknown ones are passed over. A forgotten row stays so if an old export brings it again.
            rows: Or else their positions in the stream, as `rows_seen` counts them, or a mask over those.
        """
        if (ids is None) == (rows is None):
            raise InputError("Give either the ids of the rows to forget, or their positions as rows=.")
        with lock_of(self):
            update = self._resumed("forget()")
            stream = update.stream
            positions = (
                _as_positions(rows, stream.rows.count) if ids is None else stream.intake.positions_of(_as_ids(ids))
            )
            if len(positions):
                update.forget(positions)
            return self._adopt(self, update)

    def set_params(self, **params: Any) -> Self:
        """Change settings. A running stream goes on under them, from the next call."""
        super().set_params(**params)
        if self.__sklearn_is_fitted__() and any(name.partition("__")[0] == "estimator" for name in params):
            stream = self._stream
            self._stream = replace(stream, policy=stream.policy.unreviewed(stream.rows.count))
            self._follow_objective()
        return self

    def __sklearn_clone__(self) -> Self:
        # An incumbent is a setting that must stay fitted.
        blank = copy.copy(self)
        blank.incumbent = None
        clone = super(GuardedEstimator, blank).__sklearn_clone__()
        clone.incumbent = self.incumbent
        return clone

    def _learn(
        self,
        X: Any,
        y: Any,
        weights: Any,
        *,
        groups: Any,
        ids: Any,
        segments: Any,
        classes: Any = None,
        restart: bool = False,
    ) -> Self:
        """Check a batch, and learn from it. `restart` is for `fit`."""
        with lock_of(self):
            owner, stream = self._blank() if restart or not self.__sklearn_is_fitted__() else (self, self._current())
            first = not stream.rows.count
            X, wider = self._split_columns(X, stream)
            rows = intake.cells(owner, X, first, stream.form) if stream.wrapped else intake.numbers(owner, X, first)
            before = stream.classes
            y, stream = self._targets(y, containers.count(rows), stream, classes, weights)
            batch = Batch.checked(rows, y, weights, groups, ids, segments)
            if first:
                names = getattr(owner, "feature_names_in_", None)
                stream = replace(stream, form=_first_form(X, rows, stream.wrapped), names=names)

            update = self._update_of(stream, rows.shape[-1])
            self._check(batch, stream, update.plan)
            if stream.classes is not before and not isinstance(stream.stage, Waiting):
                self._check_classes(stream, update.plan)
            whole = not restart and is_auto(self.start) and not update.plan.rule.needs_class
            if restart and self.shuffle:
                update.plan = replace(update.plan, pacing=Pacing.SHUFFLED)
            update.learn(batch, whole=whole, wider=wider)
            return self._adopt(owner, update)

    def _split_columns(self, X: Any, stream: Stream) -> tuple[Any, Any]:
        """The stream's own columns, and the whole table too if a model from outside takes others."""
        if not (stream.had_wider_model and frames.is_frame(X := frames.unwrapped(X))):
            return X, None
        return frames.by_name(X, list(stream.names)), X

    def _check(self, batch: Batch, stream: Stream, plan: Plan) -> None:
        if batch.weights is not None or batch.groups is not None or batch.ids is not None:
            refuse_unless_open(plan, sample_weight=batch.weights, groups=batch.groups, ids=batch.ids)
        latest = stream.rows.blocks[-1] if stream.rows.blocks else None
        if latest is not None and (batch.groups is None) != (latest.groups is None):
            raise InputError(
                "groups must be given with every batch of a stream, or with none. Call fit to start again."
            )
        if batch.weights is not None and (latest is None or latest.weights is None):
            warn_if_unweighted(plan.base)
        if plan.check is not None:
            plan.check(batch.X, batch.y)
        elif not stream.wrapped:
            intake.check_size(batch.X, batch.y)
        if plan.terms is not None:
            plan.terms.check(batch)
        else:
            plan.risk.check_targets(batch.y)

    def _check_classes(self, stream: Stream, plan: Plan) -> None:
        assert stream.classes is not None
        if stream.classes is not self._stream.classes:
            refuse_unless_open(plan, **{"A class that comes late": True})
        if plan.terms is not None:
            plan.terms.check_classes(stream.classes, stream.classes)

    def _blank(self) -> tuple[Self, Stream]:
        """Input checks write to their estimator, so a new run is set up on a copy."""
        owner = copy.copy(self)
        for name in "n_features_in_", "feature_names_in_", "_stream":
            owner.__dict__.pop(name, None)
        if hasattr(final_step(self.estimator), "n_features_in_") and self.incumbent is None:
            message = "estimator is fitted, but only copies of it are trained. To serve it, pass it as incumbent= too."
            warnings.warn(message, CvxmonoWarning, stacklevel=4)
        seed = int(check_random_state(self.random_state).randint(2**31 - 1))
        return owner, Stream(None, self._is_wrapped(), seed)

    def _current(self, wrapped: bool = False) -> Stream:
        """The stream, as the present settings need it."""
        stream = self._fitted
        changed = self._changed(_FIXED_SETTINGS)
        if changed and isinstance(stream.stage, Waiting):
            stream = replace(stream, stage=replace(stream.stage, commonest=None, tried=0))
        elif changed and not (changed == ["incumbent"] and self.incumbent is None):
            remedy = (
                "Enter a model with challenge(), and promote() it."
                if "incumbent" in changed
                else "Call fit, or clone, to start again."
            )
            raise InputError(f"{', '.join(changed)} cannot change in mid-stream. {remedy}")
        if (wrapped or self._is_wrapped()) and not stream.wrapped:
            # Other estimators get the kind of table that the user gave, which was kept as bare numbers so far.
            form = stream.form if isinstance(stream.form, frames.TableForm) else None
            stream = replace(stream, wrapped=True, rows=stream.rows.converted(lambda X: containers.conform(X, form)))
        return stream

    def _resumed(self, call: str, wrapped: bool = False) -> Update:
        update = self._update_of(self._current(wrapped).marked(), getattr(self, "n_features_in_", 0))
        refuse_unless_open(update.plan, **{call: True})
        return update

    def _update_of(self, stream: Stream, features: int) -> Update:
        """An update under the present settings. Terms that have changed are put in force first."""
        stage = stream.stage
        changed = [] if isinstance(stage, Waiting) else self._changed(_TERMS)
        kept = stage.terms.risk if isinstance(stage, Contest) and "risk" not in changed else None
        update = Update(stream, plan_of(self, self._base(), self._task, stream.classes, features, kept), self.progress)
        if changed:
            refuse_unless_open(update.plan, **{f"A change of {changed[0]} in mid-stream": True})
            update.take_terms()
        return update

    def _step(self, call: str, step: Callable[[Contest], Contest]) -> Self:
        with lock_of(self):
            update = self._resumed(call)
            update.change(step)
            return self._adopt(self, update)

    def _adopt(self, owner: Any, update: Update) -> Self:
        """Warn, which may raise, and only then take the new state."""
        warn_of(update.decisions, update.notices, stacklevel=4)
        settings = {name: self._setting(name) for name in (*_FIXED_SETTINGS, *_TERMS)}
        self.__dict__ = {**vars(owner), "_stream": update.stream, "_settings": settings}
        return self

    def _follow_objective(self) -> None:
        """Under "auto", an estimator that aims at another risk changes the guarded one, or it might never win."""
        stage = self._stream.stage
        if is_auto(self.risk) and isinstance(stage, Contest):
            with suppress(InputError):  # an objective that is not understood leaves the risk as it is
                if risk_for(self._base(), self._task, "auto") != stage.terms.risk:
                    # The next call then finds that the setting went from this risk to "auto", and takes new terms.
                    self._settings = self._settings | {"risk": stage.terms.risk}

    def _changed(self, names: Sequence[str]) -> list[str]:
        # In a list, an object equals itself whatever its own comparison does.
        return [name for name in names if [self._setting(name)] != [self._settings[name]]]

    def _setting(self, name: str) -> Any:
        value = getattr(self, name)
        return tuple(value) if isinstance(value, list) else value

    def _is_wrapped(self) -> bool:
        return self.incumbent is not None or not (self.estimator is None or is_robust(self.estimator))


def _obstacle(stage: Contest | Driven | Waiting) -> str | None:
    """What keeps a fit from learning, if anything does."""
    if isinstance(stage, Contest):
        return hopeless(stage, ADVICE)
    if isinstance(stage, Driven):
        return stage.hopeless
    return stage.refusal and f"The estimator refused these rows, so a constant model predicts: {stage.refusal}"


def _first_form(X: Any, rows: Any, wrapped: bool) -> Any:
    """That of the caller's table, even where its `rows` are kept as bare numbers."""
    table = frames.unwrapped(X)
    return intake.form(containers.own(table) if frames.is_frame(table) and not wrapped else rows)


def _as_ids(ids: Any) -> NDArray[Any]:
    """One ID, or any collection of them. A tuple could be either, so it is several unless it is inside a list."""
    if isinstance(ids, Set) or (hasattr(ids, "__iter__") and not hasattr(ids, "__len__")):
        ids = list(ids)
    names = as_names([ids] if isinstance(ids, str | bytes) or not hasattr(ids, "__len__") else ids, "ids")
    if names.dtype.kind == "b" or any(isinstance(name, bool | np.bool_) for name in names[:1]):
        raise InputError("ids holds booleans. Give the IDs that the mask selects, or a mask over the stream as rows=.")
    return names


def _as_positions(rows: Any, count: int) -> Indices:
    positions = np.atleast_1d(unpadded(list(rows) if isinstance(rows, Set) else rows))
    if positions.dtype.kind == "b" and positions.shape == (count,):
        return np.flatnonzero(positions)
    valid = positions.ndim == 1 and positions.dtype.kind in "iu"
    if positions.size and not (valid and 0 <= positions.min() <= positions.max() < count):
        raise InputError(f"rows must be positions from 0 to {count - 1}, or a mask with an entry for each of those.")
    return positions.astype(np.intp)
