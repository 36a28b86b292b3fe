"""Estimators that replace the model in service only on proof that the new one is better."""

import copy
import warnings
from functools import partial
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, clone
from sklearn.utils import Tags, check_random_state, get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from ..arrays import Floats
from ..driver import Geometric
from ..errors import CvxmonoWarning, InputError
from ..history import History
from ..losses import Quantile
from ..risks import AbsoluteError, PinballError, Risk, as_risk
from ..rules.base import Rule
from ..rules.betting import Betting
from ..rules.evidence import Losses
from . import intake
from .declared import declared_plan
from .plan import Plan, Unhurried
from .robust import RobustClassifier, RobustRegressor
from .rows import Rows, batch_of
from .status import Status, status_of
from .stream import Stream

PICKLE_FORMAT = 1

# The guarantee is about one risk under one rule, so these cannot change in mid-stream.
_FIXED_SETTINGS = ("risk", "rule", "delta", "start", "growth", "refund", "bounds")


class _Monotone(BaseEstimator):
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
        if hopeless := self._stream.futility:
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
        """The served model's coefficients, if it has any."""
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

    def __reduce__(self) -> tuple[Any, ...]:
        # The format is checked before any state is read, which another release may have laid out differently.
        return _blank, (type(self), PICKLE_FORMAT), self.__getstate__()

    @property
    def _fitted(self) -> Stream:
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        return self._stream

    def _learn(self, X: Any, y: Any, classes: Any, reset: bool, shuffle: bool = False) -> Self:
        settings = {name: getattr(self, name) for name in _FIXED_SETTINGS}
        if reset:
            # Input checks write to their estimator, so a new run is set up on a copy.
            owner, stream = copy.copy(self), Stream(None, self._is_opaque(), Rows())
            owner.__dict__.pop("n_features_in_", None)
            owner.__dict__.pop("feature_names_in_", None)
        elif settings != self._settings:
            changed = [name for name in settings if [settings[name]] != [self._settings[name]]]
            raise InputError(f"{', '.join(changed)} cannot change in mid-stream. Call fit, or clone, to start again.")
        else:
            owner, stream = self, self._stream

        X = owner._intake(X, stream)
        y, classes = self._targets(y, X.shape[0], stream.classes, classes)
        batch = batch_of(X, y, check_random_state(self.random_state).permutation(len(y)) if shuffle else None)
        if stream.rows.holds(batch):
            message = f"Skipped {len(y)} rows that repeat an earlier batch: training rows are no fresh evidence."
            warnings.warn(message, CvxmonoWarning, stacklevel=3)
            return self

        extended = stream.extend(batch, classes, self._plan(classes, X.shape[-1]), self.progress)
        if failures := [
            decision for decision in extended.history[len(stream.history) :] if decision.verdict == "failed"
        ]:
            message = f"{len(failures)} fit(s) failed, and the served model stayed. The last: {failures[-1].note}"
            warnings.warn(message, CvxmonoWarning, stacklevel=3)
        self.__dict__ = {**vars(owner), "_stream": extended, "_settings": settings}
        return self

    def _is_opaque(self) -> bool:
        return not (self.estimator is None or type(self.estimator) in (RobustClassifier, RobustRegressor))

    def _features(self, X: Any) -> Any:
        return self._intake(X, self._fitted)

    def _intake(self, X: Any, stream: Stream) -> Any:
        like = stream.rows.blocks[0].X if stream.rows.count else None
        return intake.cells(self, X, like is None, like) if stream.opaque else intake.numbers(self, X, like is None)

    def _plan(self, classes: NDArray[Any] | None, features: int) -> Plan:
        if not (isinstance(self.start, Integral) and self.start >= 1):
            raise InputError(f"start must be a whole number of rows, at least 1, but is {self.start!r}.")
        rule, start = self.rule, int(self.start)
        if rule == "betting":
            rule = Betting(self.delta, self.refund)
        if self.bounds is not None or not isinstance(rule, Rule):
            settings = {name: getattr(self, name) for name in ("delta", "estimator", "risk", "bounds", "growth")}
            return declared_plan(rule=rule, start=start, classes=classes, features=features, **settings)

        base = self._base()
        if isinstance(base, type) or not hasattr(base, "fit"):
            raise InputError(f"estimator must be an instance of a scikit-learn {self._task}, not {base!r}.")
        if self.estimator is not None and get_tags(base).estimator_type not in (None, self._task):
            raise InputError(f"{type(self).__name__} needs a {self._task}, which {base} is not.")
        risk = as_risk(self._automatic_risk(base) if self.risk == "auto" else self.risk)
        if risk.task not in (None, self._task):
            raise InputError(f"{risk} is a risk for a {risk.task}, not for a {self._task}.")
        if not hasattr(base, risk.method):
            raise InputError(f"{risk} needs an estimator with {risk.method}, which {base} lacks.")
        schedule = Unhurried(step=2 * start) if self.growth is None else Geometric(self.growth)
        return Plan(rule, schedule, risk, start, partial(_train, base))

    def _base(self) -> Any:
        raise NotImplementedError

    def _automatic_risk(self, base: Any) -> str:
        raise NotImplementedError

    def _targets(self, y: Any, rows: int, known: Any, declared: Any) -> tuple[NDArray[Any], NDArray[Any] | None]:
        raise NotImplementedError


def _offers(method: str) -> Any:
    return available_if(lambda self: hasattr(self._base(), method))


class MonotoneClassifier(ClassifierMixin, _Monotone):
    """A classifier whose true risk never rises as rows arrive, with probability at least `1 - delta`.

    At checkpoints a copy of `estimator` is trained on all rows so far, and it replaces the served model only if the
    rule proves it better. The rows must be independent draws from one distribution. All of them are kept.

    Args:
        estimator: Any scikit-learn classifier or pipeline; None means `RobustClassifier()`.
        risk: "log_loss", "brier", "error", a `Risk`, or a function of `(y, prediction)` with a value in [0, 1] for
            each row. "auto" is the log loss if the estimator gives probabilities, and otherwise the error rate.
        rule: "betting" or a `Rule`; with `bounds`, also "tv" or "ipm".
        delta: The chance of any wrong promotion in the whole run. A `Rule` instance brings its own.
        start: The rows behind the first model, with which the guarantee starts. It waits for a second class.
        growth: The factor between checkpoints. None means 1.6 and at least `2 * start` rows, or 1.25 with `bounds`.
            The betting rule passes over checkpoints that are less than a factor of 1.5 apart.
        refund: False makes the betting rule slower, but keeps a weaker guarantee on streams that drift.
        bounds: Declared `Bounds` on the data and the coefficients, which the papers' rules need.
        shuffle: Whether `fit` shuffles the rows. `partial_fit` never does.
        random_state: The seed of that shuffle.
        progress: Whether to show a progress bar.
    """

    _task = "classifier"

    def partial_fit(self, X: Any, y: Any, classes: Any = None) -> Self:
        """Learn from new rows in their order. An error or Ctrl-C leaves the estimator as it was.

        Give each row once. A batch of 20 or more distinct rows that repeats an earlier batch is skipped with a
        warning. Old rows mixed into new batches cannot be told from fresh draws, and they void the guarantee.

        Args:
            X: The features.
            y: The labels.
            classes: Every label of the stream. Without it the classes are fixed once a batch brings the second.
        """
        return self._learn(X, y, classes, reset=not self.__sklearn_is_fitted__())

    @_offers("predict_proba")
    def predict_proba(self, X: Any) -> Floats:
        """The served model's probability for each of `classes_`."""
        X = self._features(X)
        return self._stream.served.model.predict_proba(X)

    @_offers("decision_function")
    def decision_function(self, X: Any) -> Floats:
        """The served model's score for each of `classes_`, or for the second of two."""
        X = self._features(X)
        return self._stream.served.model.decision_function(X)

    @property
    def classes_(self) -> Any:
        """The sorted labels."""
        return self._fitted.classes

    def _base(self) -> Any:
        return RobustClassifier() if self.estimator is None else self.estimator

    def _automatic_risk(self, base: Any) -> str:
        return "log_loss" if hasattr(base, "predict_proba") else "error"

    def _targets(self, y: Any, rows: int, known: Any, declared: Any) -> tuple[NDArray[Any], NDArray[Any]]:
        return intake.labels(intake.targets(y, rows, numeric=False), known, declared)


class MonotoneRegressor(RegressorMixin, _Monotone):
    """A regressor whose true risk never rises as rows arrive, with probability at least `1 - delta`.

    It takes the arguments of `MonotoneClassifier`, with these differences.

    Args:
        estimator: Any scikit-learn regressor or pipeline; None means a `RobustRegressor` whose loss suits the risk.
        risk: "squared", "absolute", "pinball", a `Risk`, or a function of `(y, prediction)` with a value in [0, 1] for
            each row. "auto" is the squared error, capped at 9 times the variance of the first targets.
        start: The rows behind the first model. An automatic cap waits for 20 targets other than the commonest one.
    """

    _task = "regressor"

    def partial_fit(self, X: Any, y: Any) -> Self:
        """Learn from new rows in their order. An error or Ctrl-C leaves the estimator as it was.

        Give each row once. A batch of 20 or more distinct rows that repeats an earlier batch is skipped with a
        warning. Old rows mixed into new batches cannot be told from fresh draws, and they void the guarantee.
        """
        return self._learn(X, y, None, reset=not self.__sklearn_is_fitted__())

    def _base(self) -> Any:
        if self.estimator is not None:
            return self.estimator
        if isinstance(self.risk, PinballError):
            return RobustRegressor(Quantile(self.risk.quantile))
        median = isinstance(self.risk, AbsoluteError) or self.risk in ("absolute", "pinball")
        return RobustRegressor("absolute" if median else "squared")

    def _automatic_risk(self, base: Any) -> str:
        return "squared"

    def _targets(self, y: Any, rows: int, known: Any, declared: Any) -> tuple[NDArray[Any], None]:
        return intake.targets(y, rows, numeric=True), None


def _train(base: Any, X: Any, y: NDArray[Any], ball: Any) -> Any:
    model = clone(base)
    model.fit(X, y)
    return model


def _blank(cls: type[_Monotone], version: int) -> _Monotone:
    if version != PICKLE_FORMAT:
        raise InputError(
            f"This {cls.__name__} was saved in format {version!r}, but this release of cvxmono reads format "
            f"{PICKLE_FORMAT}. Upgrade cvxmono to load it."
        )
    return cls.__new__(cls)
