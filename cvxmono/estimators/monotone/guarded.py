"""What the two monotone estimators share: their settings, their one way of learning, and their pickles."""

import copy
import warnings
from dataclasses import replace
from functools import partial
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, clone
from sklearn.utils import Tags, check_random_state, get_tags
from sklearn.utils.validation import check_is_fitted

from ...data.arrays import Floats
from ...errors import CvxmonoWarning, InputError
from ...gate.betting import Betting
from ...gate.driver import Geometric
from ...gate.history import History
from ...gate.losses import Losses
from ...gate.risks import Risk, risk_for
from ...gate.rule import Rule
from ...storage import Stored
from .. import intake
from ..declared.setup import declared_plan
from ..plan import Plan, Unhurried
from ..robust.models import RobustClassifier, RobustRegressor
from .status import Status, slack_cap, status_of
from .store import RowStore, batch_of
from .stream import Stream

_ROBUST = (RobustClassifier, RobustRegressor)

# The guarantee is about one risk under one rule, so these cannot change once it has started.
_FIXED_SETTINGS = ("risk", "rule", "delta", "start", "growth", "refund", "bounds")


class GuardedEstimator(Stored, BaseEstimator, record="monotone"):
    """A subclass supplies its task, its default estimator, and the check of its targets."""

    _task: str
    _stream: Stream
    _settings: dict[str, Any]

    def __init__(
        self,
        estimator: Any = None,
        risk: Any = "auto",
        rule: Any = "betting",
        delta: float | None = 0.05,
        *,
        start: int = 50,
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
        self.start = start
        self.growth = growth
        self.refund = refund
        self.bounds = bounds
        self.shuffle = shuffle
        self.random_state = random_state
        self.progress = progress

    def fit(self, X: Any, y: Any) -> Self:
        """Forget everything, shuffle the rows and stream them. An error or Ctrl-C leaves the estimator as it was."""
        self._learn(X, y, None, reset=True, shuffle=self.shuffle)
        if self._stream.refusal:
            message = f"The estimator refused these rows, so a constant model predicts: {self._stream.refusal}"
            warnings.warn(message, CvxmonoWarning, stacklevel=2)
        if hopeless := self._stream.futility or slack_cap(self._stream):
            warnings.warn(hopeless, CvxmonoWarning, stacklevel=2)
        return self

    def predict(self, X: Any) -> NDArray[Any]:
        """The served model's predictions."""
        X = self._features(X)
        return self._stream.served.model.predict(X)

    def guarded_risk(self, X: Any, y: Any) -> float:
        """The served model's mean guarded loss on these rows, in [0, 1]. Multiply by `risk_.scale` for usual units."""
        X = self._features(X)
        if self.risk_ is None:
            raise InputError(f"The guarded risk is not fixed yet. {self.status().reason}")
        y, _ = self._targets(y, X.shape[0], self._stream.classes, None)
        return float(np.mean(Losses(self.risk_.losses(self._stream.served.model, X, y)).values))

    def status(self) -> Status:
        """Why the model is not updating: the live duels, the rows they still need, and the rows at the loss cap."""
        return status_of(self._fitted, self._settings["start"])

    def rows_seen(self, start: int = 0, stop: int | None = None) -> tuple[Any, NDArray[Any]]:
        """A copy of `(X, y)` in the order of learning, against which the certificates can be verified."""
        span = range(self.n_samples_seen_)[start:stop]
        if not span:
            raise InputError(f"There are no rows from {start} up to {stop}: {self.n_samples_seen_} have been seen.")
        X, y = self._stream.rows.between(span.start, span.stop)
        return X.copy(), y.copy()

    @property
    def estimator_(self) -> Any:
        """The model in service."""
        return self._fitted.served.model.estimator

    @property
    def history_(self) -> History:
        """Every decision since the guarantee started."""
        return self._fitted.history

    @property
    def risk_(self) -> Risk | None:
        """The guarded risk, with its floor or cap filled in; None until the guarantee starts."""
        return self._fitted.risk

    @property
    def n_samples_seen_(self) -> int:
        """The number of rows learnt from."""
        return self._fitted.rows.count

    @property
    def coef_(self) -> Floats:
        """The served model's coefficients, if it has any. RowStore follow `estimator_.classes_`, the classes it saw."""
        return self.estimator_.coef_

    @property
    def intercept_(self) -> Any:
        """The served model's intercept, if it has one."""
        return self.estimator_.intercept_

    @property
    def certificate_(self) -> Any:
        """The proof that the served model solves its program on its training rows, or None if it has none."""
        return self._fitted.served.certificate

    def __sklearn_is_fitted__(self) -> bool:
        return "_stream" in vars(self)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        if isinstance(base := self._base(), BaseEstimator):
            inner = get_tags(base).input_tags
            tags.input_tags.sparse, tags.input_tags.allow_nan = inner.sparse, inner.allow_nan
        return tags

    @property
    def _fitted(self) -> Stream:
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        return self._stream

    def _learn(self, X: Any, y: Any, classes: Any, reset: bool, shuffle: bool = False) -> Self:
        settings = {name: getattr(self, name) for name in _FIXED_SETTINGS}
        if reset:
            # Input checks write to their estimator, so a new run is set up on a copy.
            owner, stream = copy.copy(self), Stream(None, self._is_opaque(), RowStore())
            owner.__dict__.pop("n_features_in_", None)
            owner.__dict__.pop("feature_names_in_", None)
        elif settings != self._settings and self._stream.driver is not None:
            changed = [name for name in settings if [settings[name]] != [self._settings[name]]]
            raise InputError(f"{', '.join(changed)} cannot change in mid-stream. Call fit, or clone, to start again.")
        else:
            owner, stream = self, self._stream
            if settings != self._settings or (self._is_opaque() and not stream.opaque):
                stream = replace(stream, opaque=stream.opaque or self._is_opaque(), commonest=None)

        X = owner._intake(X, stream)
        y, classes = self._targets(y, X.shape[0], stream.classes, classes)
        batch = batch_of(X, y, check_random_state(self.random_state).permutation(len(y)) if shuffle else None)
        if stream.rows.holds(batch):
            message = f"Skipped {len(y)} rows that repeat an earlier batch: training rows are no fresh evidence."
            warnings.warn(message, CvxmonoWarning, stacklevel=3)
            return self

        extended = stream.extend(batch, classes, self._plan(classes, X.shape[-1]), self.progress)
        decisions = extended.history[len(stream.history) :]
        if failures := [decision for decision in decisions if decision.verdict == "failed"]:
            message = f"{len(failures)} fit(s) failed, and the served model stayed. The last: {failures[-1].note}"
            warnings.warn(message, CvxmonoWarning, stacklevel=3)
        self.__dict__ = {**vars(owner), "_stream": extended, "_settings": settings}
        return self

    def _is_opaque(self) -> bool:
        return not (self.estimator is None or type(self.estimator) in _ROBUST)

    def _features(self, X: Any) -> Any:
        stream = self._fitted
        if intake.is_plain(self, X) and type(stream.served.model.estimator) in _ROBUST:
            return X  # The served model checks the values, and one pass over them is half the cost of predicting.
        return self._intake(X, stream)

    def _intake(self, X: Any, stream: Stream) -> Any:
        like = stream.rows.blocks[0].X if stream.rows.count else None
        return intake.cells(self, X, like is None, like) if stream.opaque else intake.numbers(self, X, like is None)

    def _plan(self, classes: NDArray[Any] | None, features: int) -> Plan:
        if not (isinstance(self.start, Integral) and self.start >= 1):
            raise InputError(f"start must be a whole number of rows, at least 1, but is {self.start!r}.")
        rule, start = self.rule, int(self.start)
        if rule == "betting":
            rule = Betting(self.delta, self.refund)
        if self.bounds is not None or not isinstance(rule, Rule) or rule.needs_class:
            settings = {name: getattr(self, name) for name in ("delta", "estimator", "risk", "bounds", "growth")}
            return declared_plan(rule=rule, start=start, classes=classes, features=features, **settings)

        base = self._base()
        if isinstance(base, type) or not hasattr(base, "fit"):
            raise InputError(f"estimator must be an instance of a scikit-learn {self._task}, not {base!r}.")
        if self.estimator is not None and get_tags(base).estimator_type not in (None, self._task):
            raise InputError(f"{type(self).__name__} needs a {self._task}, which {base} is not.")
        risk = risk_for(base, self._task, self.risk)
        if self.estimator is not None and classes is not None and len(classes) > 2:
            intake.check_multiclass(base)
        check = None if self._is_opaque() else intake.check_size
        schedule = Unhurried(step=2 * start) if self.growth is None else Geometric(self.growth)
        return Plan(rule, schedule, risk, start, partial(_train, base), check=check)

    def _base(self) -> Any:
        raise NotImplementedError

    def _targets(self, y: Any, rows: int, known: Any, declared: Any) -> tuple[NDArray[Any], NDArray[Any] | None]:
        raise NotImplementedError


def _train(base: Any, X: Any, y: NDArray[Any], ball: Any) -> Any:
    model = clone(base)
    model.fit(X, y)
    return model
