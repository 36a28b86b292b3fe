"""Estimators that replace the model in service only on proof that the new one is better."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.dummy import DummyClassifier
from sklearn.utils.metaestimators import available_if

from ...data.tables.arrays import Floats
from ...gate.scoring.risks import AbsoluteError, PinballError, TweedieDeviance
from ...gate.scoring.risks.choice import NAMED
from ...gate.scoring.scorer import final_step
from ...program.losses import Loss, Quantile
from .. import intake
from ..robust.models import RobustClassifier, RobustRegressor
from .guarded import GuardedEstimator
from .serving import is_robust


def _offers(method: str) -> Any:
    def check(self: Any) -> bool:
        served = self._stream.served.model.estimator if self.__sklearn_is_fitted__() else None
        # A constant stands in for the estimator, and a model with probabilities alone can give scores.
        if served is None or isinstance(served, DummyClassifier):
            return hasattr(self._base(), method)
        return hasattr(served, method) or (method == "decision_function" and hasattr(self._base(), method))

    return available_if(check)


class MonotoneClassifier(ClassifierMixin, GuardedEstimator):
    """A classifier whose true risk never rises as rows arrive, with probability at least `1 - delta`.

    At checkpoints a copy of `estimator` is trained, and it replaces the served model only if the rule proves it
    better on later rows. That is the guarantee for independent rows from one distribution. When the stream changes
    an alarm rings, and challengers are trained on recent rows.

    Args:
        estimator: Any scikit-learn classifier or pipeline; None means `RobustClassifier()`.
        risk: "proper", "log_loss", "brier", "error", "auc", a `Risk`, or a function of `(y, prediction)` with a value
            in [0, 1] for each row. "auto" is a `ProperScore` if the estimator gives probabilities, and otherwise the
            error rate. It follows the estimator's class weights.
        rule: "betting", the name of one of the papers' rules, or a `Rule`.
        delta: The chance of any wrong promotion in the whole run. A `Rule` instance brings its own.
        incumbent: A fitted model, which is served until a challenger beats it. It stays fitted in a clone.
        window: How many of the latest rows to keep and train on. None keeps all.
        start: The rows behind the first model, with which the guarantee starts. "auto" is the whole first batch of
            `partial_fit`, and 50 rows in `fit`. It waits for a second class, and until the estimator can be fitted.
        growth: The factor between checkpoints. None means 1.6, or 1.25 with `bounds`. The betting rule passes over
            checkpoints that are less than a factor of 1.5 apart. After an alarm they follow the change instead.
        refund: False makes the betting rule slower, but gives a guarantee that holds on any stream.
        bounds: Declared `Bounds` on the data and the coefficients, which some of the papers' rules need.
        shuffle: Whether `fit` shuffles the rows. `partial_fit` never does.
        random_state: The seed of that shuffle.
        progress: Whether to show a progress bar.
    """

    _task = "classifier"

    def partial_fit(
        self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None, *, groups: Any = None, ids: Any = None
    ) -> Self:
        """Learn from new rows in their order. An error or Ctrl-C leaves the estimator as it was.

        Rows of an earlier export are recognised, and skipped with a warning. The other arguments are those of `fit`.

        Args:
            classes: Every label of the stream. Without it the classes are fixed once a batch brings the second.
        """
        return self._learn(X, y, classes, sample_weight, groups, ids)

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

    def _targets(self, y: Any, rows: int, known: Any, declared: Any) -> tuple[NDArray[Any], NDArray[Any]]:
        y = intake.targets(y, rows, numeric=False)
        if known is None and declared is None and hasattr(self.incumbent, "classes_"):
            declared = np.unique(
                np.array([*np.asarray(self.incumbent.classes_).tolist(), *set(y.tolist())], object).tolist()
            )
        return intake.labels(y, known, declared, robust=known is None and is_robust(final_step(self._base())))


class MonotoneRegressor(RegressorMixin, GuardedEstimator):
    """A regressor whose true risk never rises as rows arrive, with probability at least `1 - delta`.

    It takes the arguments of `MonotoneClassifier`, with these differences.

    Args:
        estimator: Any scikit-learn regressor or pipeline; None means a `RobustRegressor` whose loss suits the risk.
        risk: "squared", "absolute", "pinball", "poisson", "gamma", a `Risk`, or a function of `(y, prediction)` with a
            value in [0, 1] for each row. "auto" is the estimator's own loss, or else the squared error. A cap that you
            leave open follows the errors, in recorded steps.
        start: As for the classifier. An open cap waits for 20 targets other than the commonest one.
    """

    _task = "regressor"

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None, ids: Any = None) -> Self:
        """Learn from new rows in their order. An error or Ctrl-C leaves the estimator as it was.

        Rows of an earlier export are recognised, and skipped with a warning. The arguments are those of `fit`.
        """
        return self._learn(X, y, None, sample_weight, groups, ids)

    def _base(self) -> Any:
        if self.estimator is not None:
            return self.estimator
        risk = NAMED.get(self.risk) if isinstance(self.risk, str) else self.risk
        if isinstance(risk, PinballError) and self.risk != "pinball":
            return RobustRegressor(Quantile(risk.level))
        if isinstance(risk, TweedieDeviance):
            named = {1: "poisson", 2: "gamma"}.get(risk.power)  # type: ignore[call-overload]
            return RobustRegressor(named or Loss.named("tweedie")(risk.power))  # type: ignore[call-arg]
        return RobustRegressor("absolute" if isinstance(risk, AbsoluteError | PinballError) else "squared")

    def _targets(self, y: Any, rows: int, known: Any, declared: Any) -> tuple[NDArray[Any], None]:
        return intake.targets(y, rows, numeric=True), None
