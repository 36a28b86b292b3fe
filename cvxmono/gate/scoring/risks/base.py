"""What a guarded risk is, and one made from a function."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from ....data.tables.arrays import Floats
from ....errors import InputError
from ...rules.losses import check_losses


class Risk(ABC):
    """A loss per row in [0, 1]. Calling it as `risk(model, X, y)` gives the mean. A new risk needs only `losses`.

    Attributes:
        task: "classifier" or "regressor" if the risk suits only one of them.
        capped: Whether a loss of 1 means that a larger loss was cut off.
        total: Whether every row is sure to get a loss in [0, 1]. If not, each batch is scored before it is kept.
        paired: Whether a loss belongs to several rows together.
    """

    task: ClassVar[str | None] = None
    capped: ClassVar[bool] = False
    total: ClassVar[bool] = False
    paired: ClassVar[bool] = False

    @property
    def method(self) -> str:
        """The model's method whose output is scored."""
        return "predict"

    @property
    def scale(self) -> float:
        """What a loss of 1 is worth in the risk's usual units."""
        return 1.0

    @property
    def title(self) -> str:
        """The risk's name in words."""
        return re.sub("(?<=[a-z])(?=[A-Z])", " ", type(self).__name__).lower()

    @property
    def plain_title(self) -> str:
        """The name of what `plain` gives, for a risk as it was asked for."""
        return self.title

    @property
    def terms(self) -> str:
        """The risk's name and its plain settings, for the record."""
        shown = (f"{name}={value!r}" for name, value in vars(self).items() if isinstance(value, float | int | tuple))
        return f"{type(self).__name__}({', '.join(shown)})"

    @property
    def complete(self) -> bool:
        """Whether it has no setting to take from the rows."""
        settings = getattr(self, "__dict__", {})
        open_scale = any(settings.get(name, 1) is None for name in ("cap", "floor"))
        return not (open_scale or settings.get("class_weight") == "balanced")

    def settled(self, y: Any, classes: Any = None) -> Self | None:
        """Fill in open settings from the first targets, or return None if they vary too little for that."""
        return self

    def check_targets(self, y: Any) -> None:  # noqa: B027
        """Refuse targets for which the loss is not defined."""

    def followed(self, current: Self, readings: Floats) -> Self:
        """The risk to go on with, given the served model's latest readings. Only settings that are open here move."""
        return current

    @abstractmethod
    def losses(self, model: Any, X: Any, y: Any) -> Floats:
        """Score a fitted model on each row."""

    def outputs(self, model: Any, X: Any, y: Any) -> Floats:
        """What is kept of each row until it is judged: by default its loss."""
        check_losses(values := self.losses(model, X, y))
        return values

    def units(self, outputs: Floats, weights: Floats | None) -> Floats:
        """The losses that follow from some outputs, under weights of at most 1."""
        return outputs if weights is None else outputs * weights

    def plain(self, asked: Self, outputs: Floats, model: Any, X: Any, y: Any) -> Floats:
        """The outputs in the usual units, with no cap or floor but those that the user set in `asked`."""
        return outputs * self.scale

    def readings(self, plain: Floats, y: Any) -> Floats | None:
        """The number for each row by which `followed` and a status judge the risk's settings, if they do."""
        return plain if self.capped else None

    def __call__(self, model: Any, X: Any, y: Any) -> float:
        return float(np.mean(self.losses(model, X, y)))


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
        values = np.asarray(self.function(np.array(y), np.array(getattr(model, self.response)(X))), dtype=float)
        if values.shape != (len(y),):
            raise InputError(
                f"A risk function must return one loss per row, but gave shape {values.shape} for {len(y)} rows."
            )
        return values
