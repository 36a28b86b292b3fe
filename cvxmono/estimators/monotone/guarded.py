"""What the two monotone estimators share: their settings, and their one way of learning."""

import copy
import warnings
from dataclasses import replace
from operator import attrgetter, is_
from typing import Any, Self
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import check_random_state

from ...data.identity.marks import as_names
from ...data.tables import containers, frames
from ...errors import CvxmonoWarning, InputError
from ...gate.gate import check_fitted, is_known, lock_of, warn_of_failures
from ...gate.record.status import hopeless
from ...gate.rules.driver import Proposal
from ...gate.scoring.scorer import Model, final_step
from ...gate.units import as_weights
from .. import intake
from ..plan import Plan
from .fitting import warn_if_unweighted
from .opening import Waiting
from .repeats import admit, positions_of
from .serving import ServingEstimator, is_robust
from .settings import plan_of, refuse_unless_open
from .store import Block
from .stream import Stream

# The guarantee is about one rule and one budget, so these cannot change once it has started.
_FIXED_SETTINGS = ("rule", "delta", "start", "growth", "refund", "bounds")
_SETTINGS = attrgetter(*_FIXED_SETTINGS, "estimator", "risk", "incumbent", "window")
# Making a plan costs a fifth of a call with one row. It is no part of an estimator's state.
_PLANS = WeakKeyDictionary[Any, tuple[tuple[Any, ...], Plan]]()


class GuardedEstimator(ServingEstimator, record="monotone", version=2):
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
        self.incumbent = incumbent
        self.window = window
        self.start = start
        self.growth = growth
        self.refund = refund
        self.bounds = bounds
        self.shuffle = shuffle
        self.random_state = random_state
        self.progress = progress

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None, ids: Any = None) -> Self:
        """Forget everything, shuffle the rows and stream them. An error or Ctrl-C leaves the estimator as it was.

        Args:
            X: The features.
            y: The labels or targets.
            sample_weight: How much each row matters, in training and in the risk. It is never a count of evidence.
            groups: A name for each row, if rows of one name depend on each other. Each new group is one unit of
                evidence, and later rows of a known group are only trained on.
            ids: A name for each row. A row whose ID came before corrects the stored one, and is no evidence.
        """
        stream = self._learn(X, y, None, sample_weight, groups, ids, restart=True)._stream
        if isinstance(stream.state, Waiting):
            refusal = stream.state.refusal
            message = refusal and f"The estimator refused these rows, so a constant model predicts: {refusal}"
        else:
            message = hopeless(stream.state)
        if message:
            warnings.warn(message, CvxmonoWarning, stacklevel=2)
        return self

    def challenge(self, model: Any, name: Any = None) -> Self:
        """Enter a model that was fitted elsewhere. It is judged on the rows that come from now on.

        It shares `delta` with all other challengers, and must not have been trained on those rows. The estimator
        keeps a copy. A name that came before is skipped, so a job may run twice.
        """
        check_fitted(model)
        with lock_of(self):
            stream, plan = self._resumed(opaque=True)
            refuse_unless_open(plan, **{"challenge()": True})
            waiting = stream.state if isinstance(stream.state, Waiting) else Waiting()
            if is_known(name, stream.guard, waiting.queued):
                return self
            specimen = stream.form if isinstance(stream.form, frames.Specimen) else None
            frozen = Model.guest(model, stream.classes, plan.risk.method, specimen)
            if (latest := stream.rows.block(stream.rows.count - 20, stream.rows.count)) is not None:
                getattr(frozen, plan.risk.method)(containers.copy(latest.X))  # raises now if it cannot take such rows
            guest = Proposal(frozen, 0, label=name, guest=True, opened=stream.rows.count)
            if stream.guard is None:
                return self._adopt(self, replace(stream, state=replace(waiting, queued=(*waiting.queued, guest))))
            return self._adopt(self, stream.step(plan, lambda guard, trainer: guard.admit(trainer, [guest])))

    def retrain(self) -> Self:
        """Train a challenger now, beside those of the checkpoints. It is served once later rows prove it better."""
        with lock_of(self):
            stream, plan = self._resumed()
            refuse_unless_open(plan, **{"retrain()": True})
            return self._adopt(self, stream.retrained(plan))

    def forget(self, ids: Any = None, *, rows: Any = None) -> Self:
        """Drop rows, and the fit certificates that would reveal their targets. Models trained on them stay as they are.

        Args:
            ids: Their IDs. Unknown ones are passed over. A forgotten row stays so if it comes again unchanged.
            rows: Or else their positions in the stream, as `rows_seen` counts them.
        """
        if (ids is None) == (rows is None):
            raise InputError("Give either the ids of the rows to forget, or their positions as rows=.")
        with lock_of(self):
            stream, plan = self._resumed()
            refuse_unless_open(plan, **{"forget()": True})
            names = as_names(
                [given] if np.isscalar(given := rows if ids is None else ids) else given,
                "ids" if rows is None else "rows",
            )
            if (
                ids is None
                and len(names)
                and (names.dtype.kind not in "iu" or not 0 <= names.min() <= names.max() < stream.rows.count)
            ):
                raise InputError(f"rows must be positions from 0 to {stream.rows.count - 1}.")
            positions = names if ids is None else positions_of(names, stream.memory)
            return self._adopt(self, stream.without(positions, plan) if len(positions) else stream)

    def __sklearn_clone__(self) -> Self:
        # An incumbent is a setting that must stay fitted.
        blank = copy.copy(self)
        blank.incumbent = None
        clone = super(GuardedEstimator, blank).__sklearn_clone__()
        clone.incumbent = self.incumbent
        return clone

    def _learn(
        self, X: Any, y: Any, classes: Any, sample_weight: Any, groups: Any, ids: Any, restart: bool = False
    ) -> Self:
        with lock_of(self):
            owner, stream = self._blank() if restart or not self.__sklearn_is_fitted__() else (self, self._current())
            first = not stream.rows.count
            rows = intake.cells(owner, X, first, stream.form) if stream.opaque else intake.numbers(owner, X, first)
            count = containers.count(rows)
            y, classes = self._targets(y, count, stream.classes, classes)
            groups, ids = (None if v is None else as_names(v, k, count) for k, v in (("groups", groups), ("ids", ids)))
            batch = Block(rows, y, as_weights(sample_weight, count), groups)

            plan = self._plan(stream, classes, rows.shape[-1])
            self._check(batch, ids, stream, plan)
            if first:
                form = intake.form(
                    rows if stream.opaque or not frames.is_frame(frames.unwrapped(X)) else frames.unwrapped(X)
                )
                stream = replace(stream, form=form, names=getattr(owner, "feature_names_in_", None))
            elif stream.opaque:
                stream = replace(stream, form=intake.form(rows, stream.form))
            stream = self._under(stream, plan)

            shuffle = check_random_state(self.random_state) if restart and self.shuffle else None
            fresh, corrections, memory, skipped = admit(batch, ids, stream.memory, stream.rows, shuffle, plan.window)
            if classes is not stream.classes or memory is not stream.memory or stream.notices:
                stream = replace(stream, classes=classes, memory=memory, notices=())
            if corrections is not None:
                stream = stream.corrected(corrections, plan)
            if fresh is not None:
                whole = not restart and self.start == "auto" and not plan.rule.needs_class
                stream = stream.extend(fresh, plan, whole, self.progress)
            elif first:
                raise InputError("sample_weight must not be all zero.")
            if skipped:
                message = f"Skipped {skipped:,} rows that repeat earlier ones: training rows are no fresh evidence."
                warnings.warn(message, CvxmonoWarning, stacklevel=3)
            return self._adopt(owner, stream)

    def _check(self, batch: Block, ids: Any, stream: Stream, plan: Plan) -> None:
        if batch.weights is not None or batch.groups is not None or ids is not None:
            refuse_unless_open(plan, sample_weight=batch.weights, groups=batch.groups, ids=ids)
        if batch.groups is not None and plan.risk.paired:
            raise InputError("The AUC compares rows in pairs, so it cannot take groups.")
        if stream.rows.blocks and (batch.groups is None) != (stream.rows.blocks[-1].groups is None):
            raise InputError(
                "groups must be given with every batch of a stream, or with none. Call fit to start again."
            )
        if batch.weights is not None and not (stream.rows.blocks and stream.rows.blocks[-1].weights is not None):
            warn_if_unweighted(self._base())
        if plan.check is not None:
            plan.check(batch.X, batch.y)
        elif not stream.opaque:
            intake.check_size(batch.X, batch.y)
        plan.risk.check_targets(batch.y)

    def _blank(self) -> tuple[Self, Stream]:
        """Input checks write to their estimator, so a new run is set up on a copy."""
        owner = copy.copy(self)
        for name in "n_features_in_", "feature_names_in_", "_stream":
            owner.__dict__.pop(name, None)
        if hasattr(final_step(self.estimator), "n_features_in_") and self.incumbent is None:
            message = "estimator is fitted, but only copies of it are trained. To serve it, pass it as incumbent= too."
            warnings.warn(message, CvxmonoWarning, stacklevel=4)
        return owner, Stream(None, self._is_opaque())

    def _current(self, opaque: bool = False) -> Stream:
        """The stream, as the present settings need it."""
        stream, before = self._fitted, self._settings
        if changed := [name for name in _FIXED_SETTINGS if [getattr(self, name)] != [before[name]]]:
            if isinstance(stream.state, Waiting):
                stream = replace(stream, state=replace(stream.state, commonest=None, tried=0))
            else:
                raise InputError(
                    f"{', '.join(changed)} cannot change in mid-stream. Call fit, or clone, to start again."
                )
        if (opaque or self._is_opaque()) and not stream.opaque:
            # Other estimators get the kind of table that the user gave, which was kept as bare numbers so far.
            specimen = stream.form if isinstance(stream.form, frames.Specimen) else None
            stream = replace(stream, opaque=True, rows=stream.rows.converted(lambda X: containers.conform(X, specimen)))
        return stream

    def _resumed(self, opaque: bool = False) -> tuple[Stream, Plan]:
        stream = self._current(opaque)
        stream = replace(stream, memory=stream.memory.caught_up(stream.rows), notices=())
        plan = self._plan(stream, stream.classes, getattr(self, "n_features_in_", 0))
        return self._under(stream, plan), plan

    def _under(self, stream: Stream, plan: Plan) -> Stream:
        if stream.guard is None or [self.risk] == [self._settings["risk"]]:
            return stream
        refuse_unless_open(plan, **{"A change of risk in mid-stream": True})
        return stream.under(plan)

    def _plan(self, stream: Stream, classes: NDArray[Any] | None, features: int) -> Plan:
        guard = stream.guard
        kept = guard.wanted if guard is not None and [self.risk] == [self._settings["risk"]] else None
        given, known = (*_SETTINGS(self), classes, kept), _PLANS.get(self)
        if known is not None and all(map(is_, given, known[0])):
            return known[1]
        plan = plan_of(self, self._base(), self._task, classes, features, kept)
        if plan.free and kept is not None and self.estimator is None and self.incumbent is None:
            _PLANS[self] = given, plan  # none of these settings can change in place
        return plan

    def _adopt(self, owner: Any, stream: Stream) -> Self:
        """Warn, which may raise, and only then take the new state."""
        known = vars(owner).get("_stream")
        if known is None or stream.history is not known.history:
            rows = -1 if known is None else known.rows.count
            old = set() if known is None else {id(each) for each in known.history if each.rows >= rows}
            warn_of_failures([each for each in stream.history if each.rows >= rows and id(each) not in old])
        for notice in stream.notices:
            warnings.warn(notice, CvxmonoWarning, stacklevel=4)
        settings = {name: getattr(self, name) for name in (*_FIXED_SETTINGS, "risk")}
        self.__dict__ = {**vars(owner), "_stream": stream, "_settings": settings}
        return self

    def _is_opaque(self) -> bool:
        return self.incumbent is not None or not (self.estimator is None or is_robust(self.estimator))
