"""Guarded risks: each is one fixed function of a model and a row, with values in [0, 1]."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from ..data.arrays import Floats, as_number
from ..errors import InputError

# A cap taken from a nearly constant target would be so low that every model hits it.
VARIED_TARGETS = 20


class Risk(ABC):
    """A loss per row in [0, 1]. Calling it as `risk(model, X, y)` gives the mean over the rows.

    Attributes:
        task: "classifier" or "regressor" if the risk suits only one of them.
        capped: Whether a loss of 1 means that a larger loss was cut off.
        total: Whether every row is sure to get a loss in [0, 1]. If not, each batch is scored before it is kept.
    """

    task: ClassVar[str | None] = None
    capped: ClassVar[bool] = False
    total: ClassVar[bool] = False

    @property
    def method(self) -> str:
        """The model's method whose output is scored."""
        return "predict"

    @property
    def scale(self) -> float:
        """What a loss of 1 is worth in the risk's usual units."""
        return 1.0

    def settled(self, y: Any, classes: Any = None) -> Self | None:
        """Fill in open settings from the first targets, or return None if they vary too little for that."""
        return self

    @abstractmethod
    def losses(self, model: Any, X: Any, y: Any) -> Floats:
        """Score a fitted model on each row."""

    def __call__(self, model: Any, X: Any, y: Any) -> float:
        return float(np.mean(self.losses(model, X, y)))


@dataclass(frozen=True)
class ErrorRate(Risk):
    """1 where the predicted label is wrong."""

    task = "classifier"
    total = True

    def losses(self, model: Any, X: Any, y: Any) -> Floats:
        return (np.ravel(model.predict(X)) != np.asarray(y)).astype(float)


class _ProbabilityRisk(Risk):
    task = "classifier"
    total = True

    @property
    def method(self) -> str:
        return "predict_proba"

    @staticmethod
    def _forecast(model: Any, X: Any, y: Any) -> tuple[Floats, Floats]:
        """All probabilities, and that of the true label, which is 0 if the model has never seen the label."""
        probabilities = np.asarray(model.predict_proba(X), dtype=float)
        return probabilities, np.sum(probabilities * (np.asarray(y)[:, None] == model.classes_), axis=1)


@dataclass(frozen=True)
class LogLoss(_ProbabilityRisk):
    """log(max(p, floor)) / log(floor), where p is the probability given to the true label.

    Attributes:
        floor: The least probability that counts. The estimators turn None into 0.02 / classes.
    """

    floor: float | None = None
    capped = True

    def __post_init__(self) -> None:
        if self.floor is not None:
            as_number(self.floor, "floor", high=1, strict=True)

    @property
    def scale(self) -> float:
        if self.floor is None:
            raise InputError("This LogLoss has no floor yet. Give one, or take risk_ from a fitted estimator.")
        return -math.log(self.floor)

    def settled(self, y: Any, classes: Any = None) -> Self:
        return replace(self, floor=self.floor or 0.02 / len(np.unique(y) if classes is None else classes))

    def losses(self, model: Any, X: Any, y: Any) -> Floats:
        _, truth = self._forecast(model, X, y)
        with np.errstate(divide="ignore"):
            return np.clip(-np.log(truth) / self.scale, 0.0, 1.0)


@dataclass(frozen=True)
class BrierScore(_ProbabilityRisk):
    """Half the squared distance from the probabilities to the true label: (1 - p)^2 for two classes."""

    def losses(self, model: Any, X: Any, y: Any) -> Floats:
        probabilities, truth = self._forecast(model, X, y)
        # Probabilities sum to 1 only up to rounding.
        return np.clip((np.sum(probabilities**2, axis=1) + 1) / 2 - truth, 0.0, 1.0)


@dataclass(frozen=True)
class _CappedError(Risk):
    cap: float | None = None
    task = "regressor"
    total = True
    capped = True

    def __post_init__(self) -> None:
        if self.cap is not None:
            as_number(self.cap, "cap", strict=True)

    @abstractmethod
    def _error(self, residuals: Floats) -> Floats:
        """The uncapped loss of target minus prediction."""

    @property
    def scale(self) -> float:
        if self.cap is None:
            raise InputError(
                f"This {type(self).__name__} has no cap yet. Give one, or take risk_ from a fitted estimator."
            )
        return self.cap

    def settled(self, y: Any, classes: Any = None) -> Self | None:
        if self.cap is not None:
            return self
        if len(y) - np.unique(y, return_counts=True)[1].max() < VARIED_TARGETS:
            return None
        return replace(self, cap=float(self._error(np.array([-3.0, 3.0]) * np.std(y)).max()))

    def losses(self, model: Any, X: Any, y: Any) -> Floats:
        residuals = np.asarray(y, dtype=float) - np.ravel(model.predict(X))
        with np.errstate(over="ignore"):
            return np.minimum(self._error(residuals) / self.scale, 1.0)


@dataclass(frozen=True)
class SquaredError(_CappedError):
    """min((y - prediction)^2, cap) / cap.

    Attributes:
        cap: In squared target units. The estimators turn None into 9 times the variance of the first targets.
    """

    def _error(self, residuals: Floats) -> Floats:
        return residuals**2


@dataclass(frozen=True)
class AbsoluteError(_CappedError):
    """min(|y - prediction|, cap) / cap.

    Attributes:
        cap: In target units. The estimators turn None into 3 standard deviations of the first targets.
    """

    def _error(self, residuals: Floats) -> Floats:
        return np.abs(residuals)


@dataclass(frozen=True)
class PinballError(_CappedError):
    """min(max(level * e, (level - 1) * e), cap) / cap, where e = y - prediction.

    Attributes:
        cap: In target units. The estimators turn None into the loss of a miss by 3 standard deviations.
        level: The quantile that the model should predict.
    """

    level: float = 0.5

    def __post_init__(self) -> None:
        super().__post_init__()
        as_number(self.level, "level", high=1, strict=True)

    def _error(self, residuals: Floats) -> Floats:
        return np.maximum(self.level * residuals, (self.level - 1) * residuals)


@dataclass(frozen=True)
class CustomRisk(Risk):
    """Your own loss. Values outside [0, 1] raise an error; they are never clipped.

    Attributes:
        function: `function(y, output)` gives one loss per row, which depends on that row alone.
        response: The model's method that gives `output`, such as "predict_proba".
    """

    function: Callable[[Any, Any], Any]
    response: str = "predict"

    @property
    def method(self) -> str:
        return self.response

    def losses(self, model: Any, X: Any, y: Any) -> Floats:
        values = np.asarray(self.function(np.array(y), getattr(model, self.response)(X)), dtype=float)
        if values.shape != (len(y),):
            raise InputError(
                f"A risk function must return one loss per row, but gave shape {values.shape} for {len(y)} rows."
            )
        return values


NAMED: dict[str, Risk] = {
    "log_loss": LogLoss(),
    "brier": BrierScore(),
    "error": ErrorRate(),
    "squared": SquaredError(),
    "absolute": AbsoluteError(),
    "pinball": PinballError(),
}


def as_risk(risk: Any) -> Risk:
    """Turn a name, a function of `(y, prediction)` or a `Risk` into a `Risk`."""
    if isinstance(risk, Risk):
        return risk
    if isinstance(risk, str) and risk in NAMED:
        return NAMED[risk]
    if callable(risk) and not isinstance(risk, type):
        return CustomRisk(risk)
    raise InputError(f"risk must be one of {list(NAMED)}, a Risk instance or a function, but is {risk!r}.")


def risk_for(estimator: Any, task: str, risk: Any) -> Risk:
    """As `as_risk`, but "auto" picks one for this "classifier" or "regressor", and any other must suit it."""
    if risk == "auto":
        risk = "squared" if task == "regressor" else "log_loss" if hasattr(estimator, "predict_proba") else "error"
    risk = as_risk(risk)
    if risk.task not in (None, task):
        raise InputError(f"{risk} is a risk for a {risk.task}, not for a {task}.")
    if not hasattr(estimator, risk.method):
        raise InputError(f"{risk} needs an estimator with {risk.method}, which {estimator} lacks.")
    return risk
