"""Estimators that replace the model in service only on proof that the new one is better."""

from typing import Any, Self

from numpy.typing import NDArray
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils.metaestimators import available_if

from ...data.arrays import Floats
from ...gate.risks import AbsoluteError, PinballError
from ...program.losses import Quantile
from .. import intake
from ..robust.models import RobustClassifier, RobustRegressor
from .guarded import GuardedEstimator


def _offers(method: str) -> Any:
    return available_if(lambda self: hasattr(self._base(), method))


class MonotoneClassifier(ClassifierMixin, GuardedEstimator):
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

    def _targets(self, y: Any, rows: int, known: Any, declared: Any) -> tuple[NDArray[Any], NDArray[Any]]:
        return intake.labels(intake.targets(y, rows, numeric=False), known, declared)


class MonotoneRegressor(RegressorMixin, GuardedEstimator):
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
            return RobustRegressor(Quantile(self.risk.level))
        median = isinstance(self.risk, AbsoluteError) or self.risk in ("absolute", "pinball")
        return RobustRegressor("absolute" if median else "squared")

    def _targets(self, y: Any, rows: int, known: Any, declared: Any) -> tuple[NDArray[Any], None]:
        return intake.targets(y, rows, numeric=True), None
