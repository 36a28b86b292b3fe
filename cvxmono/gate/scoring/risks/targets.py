"""Guarded risks for regressors: `min(error, cap) / cap`."""

from abc import abstractmethod
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

import numpy as np
from scipy.special import huber, xlogy

from ....data.tables.arrays import Floats, as_number
from ....errors import InputError
from ....program.losses import Loss
from ....storage import Stored
from .base import Risk

VARIED_TARGETS = 20  # a cap taken from a nearly constant target would be so low that every model hits it
FEWEST_READINGS = 50
LARGEST_ERROR = 1e150  # stands for any larger one in a plain mean, whose squares must stay finite
CAP_DRIFT = 2.5  # the factor by which an automatic cap must be off before it is set anew


@dataclass(frozen=True)
class _CappedError(Risk):
    """Proving a gain takes about cap / gain rows, so an automatic cap stays near `reach` times the mean error."""

    reach: ClassVar[float]
    task = "regressor"
    total = True
    capped = True

    def __post_init__(self) -> None:
        if self._cap is not None:
            as_number(self._cap, "cap", strict=True)

    @abstractmethod
    def _error(self, y: Floats, predictions: Floats) -> Floats:
        """The uncapped loss."""

    @property
    def _cap(self) -> float | None:
        return vars(self)["cap"]  # each risk declares it, in the place that suits its other settings

    @property
    def scale(self) -> float:
        if self._cap is None:
            raise InputError(
                f"This {type(self).__name__} has no cap yet. Give one, or take risk_ from a fitted estimator."
            )
        return self._cap

    def settled(self, y: Any, classes: Any = None) -> Self | None:
        if self._cap is not None:
            return self
        if len(y) - np.unique(y, return_counts=True)[1].max() < VARIED_TARGETS:
            return None
        return self._with(self._first_cap(np.asarray(y, float)))

    def followed(self, current: Self, readings: Floats) -> Self:
        if self._cap is not None or len(readings) < FEWEST_READINGS:
            return current
        # One wild target must not set the cap, so the largest errors count as the third largest.
        wanted = self.reach * float(np.minimum(readings, np.partition(readings, -3)[-3]).mean())
        near = current.scale / CAP_DRIFT < wanted < current.scale * CAP_DRIFT
        idle = wanted > current.scale and np.count_nonzero(readings > current.scale) < 3
        return current if near or idle or not 0 < wanted < np.inf else self._with(wanted)

    def outputs(self, model: Any, X: Any, y: Any) -> Floats:
        with np.errstate(over="ignore"):
            errors = self._error(np.asarray(y, dtype=float), np.ravel(model.predict(X)).astype(float, copy=False))
        if np.isnan(errors).any():
            raise InputError("The model's predictions, or the targets, contain NaN.")
        return errors

    def units(self, outputs: Floats, weights: Floats | None) -> Floats:
        return super().units(np.minimum(outputs, self.scale) / self.scale, weights)

    def plain(self, asked: Self, outputs: Floats, model: Any, X: Any, y: Any) -> Floats:
        return np.minimum(outputs, asked._cap or LARGEST_ERROR)

    def losses(self, model: Any, X: Any, y: Any) -> Floats:
        return self.units(self.outputs(model, X, y), None)

    def _first_cap(self, y: Floats) -> float:
        return float(self._error(np.array([-3.0, 3.0]) * np.std(y), np.zeros(2)).max())

    def _with(self, cap: Any) -> Self:
        return replace(self, **{"cap": cap})


@dataclass(frozen=True)
class SquaredError(_CappedError):
    """min((y - prediction)^2, cap) / cap.

    Attributes:
        cap: In squared target units. None starts at 9 times the variance of the first targets, and follows the errors.
    """

    cap: float | None = None
    reach = 15.0

    def _error(self, y: Floats, predictions: Floats) -> Floats:
        return (y - predictions) ** 2


@dataclass(frozen=True)
class AbsoluteError(_CappedError):
    """min(|y - prediction|, cap) / cap.

    Attributes:
        cap: In target units. None starts at 3 standard deviations of the first targets, and follows the errors.
    """

    cap: float | None = None
    reach = 8.0

    def _error(self, y: Floats, predictions: Floats) -> Floats:
        return np.abs(y - predictions)


@dataclass(frozen=True)
class HuberError(_CappedError):
    """min(h, cap) / cap, where h is `e^2 / 2` for an error e up to the threshold, and grows in line with e beyond it.

    Attributes:
        cap: None starts at the loss of a miss by 3 standard deviations, and follows the errors.
        threshold: In target units.
    """

    cap: float | None = None
    threshold: float = 1.35
    reach = 15.0

    def __post_init__(self) -> None:
        super().__post_init__()
        as_number(self.threshold, "threshold", strict=True)

    def _error(self, y: Floats, predictions: Floats) -> Floats:
        return huber(self.threshold, y - predictions)


@dataclass(frozen=True)
class OwnLoss(Stored, _CappedError, record="own_loss"):
    """min(loss, cap) / cap, for a convex loss of the user's own whose score is the prediction."""

    loss: Loss
    cap: float | None = None
    reach = 15.0

    def _error(self, y: Floats, predictions: Floats) -> Floats:
        values = self.loss.value(predictions, y)
        if values.min(initial=0) < 0:
            raise InputError("The estimator's loss falls below 0, so it cannot be capped. Say what to guard in risk=.")
        return values

    def _first_cap(self, y: Floats) -> float:
        return 9 * float(self._error(y, np.full(len(y), y.mean())).clip(max=LARGEST_ERROR).mean()) or 1.0


@dataclass(frozen=True)
class PinballError(_CappedError):
    """min(max(level * e, (level - 1) * e), cap) / cap, where e = y - prediction.

    Attributes:
        cap: In target units. None starts at the loss of a miss by 3 standard deviations, and follows the errors.
        level: The quantile that the model should predict.
    """

    cap: float | None = None
    level: float = 0.5
    reach = 20.0

    def __post_init__(self) -> None:
        super().__post_init__()
        as_number(self.level, "level", high=1, strict=True)

    def _error(self, y: Floats, predictions: Floats) -> Floats:
        return np.maximum(self.level * (y - predictions), (self.level - 1) * (y - predictions))


@dataclass(frozen=True)
class TweedieDeviance(_CappedError):
    """min(deviance, cap) / cap, for scikit-learn's unit deviance. A prediction of zero or less costs the cap.

    Attributes:
        power: 1 is the Poisson deviance, 2 the Gamma deviance, and any power from 1 up is allowed.
        cap: None starts at 9 times the deviance of the first targets from their mean, and follows the errors.
    """

    power: float = 1.5
    cap: float | None = field(default=None, kw_only=True)
    reach = 15.0

    def __post_init__(self) -> None:
        super().__post_init__()
        as_number(self.power, "power", low=1)

    def _first_cap(self, y: Floats) -> float:
        return 9 * float(self._error(y, np.full(len(y), y.mean())).mean())

    def check_targets(self, y: Any) -> None:
        if (least := y.min()) < 0 or (least == 0 and self.power >= 2):
            raise InputError(
                f"A deviance of power {self.power:g} needs targets {'above' if self.power >= 2 else 'of at least'} 0, "
                f"but y holds {least:g}."
            )

    def _error(self, y: Floats, predictions: Floats) -> Floats:
        self.check_targets(y)
        power, means = self.power, np.clip(predictions, 1e-100, 1e100)
        if power == 1:
            half = xlogy(y, y / means) - y + means
        elif power == 2:
            half = np.log(means / y) + y / means - 1
        else:
            half = y ** (2 - power) / ((1 - power) * (2 - power))
            half += means ** (1 - power) * (means / (2 - power) - y / (1 - power))
        return np.where((predictions < 0) | ((predictions == 0) & (y > 0)), np.inf, 2 * np.maximum(half, 0))
