"""Estimators that replace the model in service only on proof that the new one is better."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.dummy import DummyClassifier
from sklearn.utils.metaestimators import available_if

from ...data.tables.arrays import Floats
from ...data.tables.targets import read_labels, read_targets
from ...gate.scoring.objectives import NAMED, final_step, has_method
from ...gate.scoring.risks import AbsoluteError, HuberError, PinballError, TweedieDeviance
from ...program.losses import Gamma, Huber, Poisson, Quantile, Tweedie
from .. import intake
from ..robust.models import RobustClassifier, RobustRegressor
from .guarded import GuardedEstimator
from .serving import is_robust
from .stream import Stream


def _offers(method: str) -> Any:
    def check(self: Any) -> bool:
        served = self._stream.stage.served.model.estimator if self.__sklearn_is_fitted__() else None
        # A constant stands in for the estimator, and a model with probabilities alone can give scores.
        if served is None or isinstance(served, DummyClassifier):
            return has_method(self._base(), method)
        says_nothing = not hasattr(served, "classes_")  # as a native booster does
        return hasattr(served, method) or (
            (says_nothing or method == "decision_function") and has_method(self._base(), method)
        )

    return available_if(check)


class MonotoneClassifier(ClassifierMixin, GuardedEstimator):
    """A classifier whose true risk never rises as rows arrive, with probability at least `1 - delta`.

    Copies of `estimator` are trained as the rows grow, and one replaces the served model only if the rule proves it
    better on rows that it has not seen. That is the guarantee for independent rows from one distribution. When the
    stream changes an alarm rings, and challengers come more often, from the window of rows that predicts best.

    Args:
        estimator: Any scikit-learn classifier or pipeline; None means `RobustClassifier()`.
        risk: "proper", "log_loss", "brier", "error", "auc", a `Risk`, or a function of `(y, prediction)` with a value
            in [0, 1] for each row. "auto" is a `ProperScore` if the estimator gives probabilities, and otherwise the
            error rate. It follows the estimator's class weights.
        rule: "betting", the name of one of the papers' rules, or a `Rule`.
        delta: The chance of any wrong promotion in the whole run. A `Rule` instance brings its own.
        tolerance: As for a `Gate`, like `guardrails` and `max_weight`.
        incumbent: A fitted model, which is served until a challenger beats it. It stays fitted in a clone.
        window: How many of the latest rows to keep and train on. None keeps all.
        start: The rows behind the first model, with which the guarantee starts. "auto" is the whole first batch of
            `partial_fit`, and 50 rows in `fit`. It waits for a second class, and until the estimator can be fitted.
        growth: The factor by which the rows grow between challengers while no alarm rings. None means 1.6, or 1.25
            with `bounds`. Under the betting rule it is at least 1.5.
        refund: False makes the betting rule slower, but gives a guarantee that holds on any stream.
        bounds: Declared `Bounds` on the data and the coefficients, which some of the papers' rules need.
        shuffle: Whether a batch is one moment, whose rows are taken in a random order so that a challenger can be
            trained and proved within it. False keeps the order, and judges at row counts that no chunking changes.
        random_state: The seed of that order.
        progress: Whether to show a progress bar.
    """

    _task = "classifier"

    def partial_fit(
        self,
        X: Any,
        y: Any,
        classes: Any = None,
        sample_weight: Any = None,
        *,
        groups: Any = None,
        ids: Any = None,
        segments: Any = None,
    ) -> Self:
        """Learn from a batch of new rows. An error or Ctrl-C leaves the estimator as it was.

        Rows of an earlier export are recognised, and skipped with a warning. The other arguments are those of `fit`.

        Args:
            classes: Every label of the stream. Any other is then an error. Without it, a class may come late.
        """
        return self._learn(X, y, sample_weight, groups=groups, ids=ids, segments=segments, classes=classes)

    @_offers("predict_proba")
    def predict_proba(self, X: Any) -> Floats:
        """The served model's probability for each of `classes_`."""
        return self._ask("predict_proba", X)

    @_offers("decision_function")
    def decision_function(self, X: Any) -> Floats:
        """The served model's score for each of `classes_`, or for the second of two."""
        return self._ask("decision_function", X)

    @property
    def classes_(self) -> Any:
        """The sorted labels."""
        return self._fitted.classes

    def _base(self) -> Any:
        return RobustClassifier() if self.estimator is None else self.estimator

    def _targets(self, y: Any, rows: int, stream: Stream, declared: Any, weights: Any) -> tuple[NDArray[Any], Stream]:
        known, closed = stream.classes, stream.declared or declared is not None
        y = read_labels(y, rows, weights, known, warn=True)
        if known is None and declared is None and hasattr(self.incumbent, "classes_"):
            declared = np.unique(read_labels([*np.asarray(self.incumbent.classes_).tolist(), *set(y.tolist())]))
        robust = known is None and is_robust(final_step(self._base()))
        y, classes = intake.labels(y, known, declared, robust=robust, closed=closed)
        unchanged = classes is known and closed == stream.declared
        return y, stream if unchanged else replace(stream, classes=classes, declared=closed)


class MonotoneRegressor(RegressorMixin, GuardedEstimator):
    """A regressor whose true risk never rises as rows arrive, with probability at least `1 - delta`.

    It takes the arguments of `MonotoneClassifier`, with these differences.

    Args:
        estimator: Any scikit-learn regressor or pipeline; None means a `RobustRegressor` whose loss suits the risk.
        risk: "squared", "absolute", "pinball", "poisson", "gamma", a `Risk`, or a function of `(y, prediction)` with a
            value in [0, 1] for each row. "auto" is the estimator's own loss, or the squared error if it names none.
            A cap that you leave open follows the errors, in recorded steps.
        start: As for the classifier. An open cap waits for 20 targets other than the commonest one.
    """

    _task = "regressor"

    def partial_fit(
        self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None, ids: Any = None, segments: Any = None
    ) -> Self:
        """Learn from a batch of new rows. An error or Ctrl-C leaves the estimator as it was.

        Rows of an earlier export are recognised, and skipped with a warning. The arguments are those of `fit`.
        """
        return self._learn(X, y, sample_weight, groups=groups, ids=ids, segments=segments)

    def _base(self) -> Any:
        if self.estimator is not None:
            return self.estimator
        risk = NAMED.get(self.risk) if isinstance(self.risk, str) else self.risk
        if isinstance(risk, PinballError) and self.risk != "pinball":
            return RobustRegressor(Quantile(risk.level))
        if isinstance(risk, TweedieDeviance):
            named = {1.0: Poisson, 2.0: Gamma}.get(risk.power)
            return RobustRegressor(named() if named else Tweedie(risk.power))
        if isinstance(risk, HuberError):
            return RobustRegressor(Huber(risk.threshold))
        return RobustRegressor("absolute" if isinstance(risk, AbsoluteError | PinballError) else "squared")

    def _targets(self, y: Any, rows: int, stream: Stream, declared: Any, weights: Any) -> tuple[NDArray[Any], Stream]:
        values, decimal = read_targets(y, rows, weights, stream.decimal, warn=True)
        return values, stream if decimal == stream.decimal else replace(stream, decimal=decimal)
