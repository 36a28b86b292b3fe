"""Consecutive rows on their way through the gate. Each model predicts them once, whoever asks."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ...data.tables.arrays import Floats, Indices
from ..scoring.risks import Risk
from ..scoring.scorer import Model
from ..units import Roles, Scale, boundary, unit_losses


@dataclass(frozen=True, eq=False)
class Stretch:
    """The stream's rows from `start` up to `stop`.

    Attributes:
        X: The rows as models take them. With `y`, it may hold others beside this stretch's.
        weights: Like `roles`, one for each row of the stretch, or None.
        guarded: Whether a model might change the rows, and so gets a copy.
        picks: Which rows of X these are.
    """

    start: int
    stop: int
    X: Any
    y: Any
    weights: Floats | None = None
    roles: Roles | None = None
    guarded: bool = False
    picks: Indices | slice = field(default_factory=lambda: slice(0, None))
    _known: dict[Any, Any] = field(default_factory=dict)

    def part(self, start: int, stop: int) -> "Stretch":
        """Some of these rows, which share the predictions."""
        if (start, stop) == (self.start, self.stop):
            return self
        rows, picks = slice(start - self.start, stop - self.start), self.picks
        picks = slice(picks.start + rows.start, picks.start + rows.stop) if isinstance(picks, slice) else picks[rows]
        weights = None if self.weights is None else self.weights[rows]
        roles = None if self.roles is None else self.roles[rows]
        return replace(self, start=start, stop=stop, weights=weights, roles=roles, picks=picks)

    def boundary(self, rows: int) -> int:
        """The first row count from this one on that does not cut a unit."""
        return self.start + boundary(self.roles, rows - self.start)

    @property
    def targets(self) -> Any:
        """The targets of these rows."""
        return self.y[self.picks]

    def outputs(self, model: Model, risk: Risk) -> Floats:
        """What the risk keeps of each row."""
        if (key := (model, id(risk))) not in self._known:
            self._known[key] = risk.outputs(_Once(self, model), self.X, self.y), risk
        return self._known[key][0][self.picks]

    def losses(self, model: Model, risk: Risk, scale: Scale) -> Floats:
        """The loss of each unit."""
        return unit_losses(risk, self.outputs(model, risk), scale.of(self.weights, len(self.targets)), self.roles)

    def errors(self, model: Model, risk: Risk) -> Floats:
        """The signed error of each row and its size, which a change of the stream is likely to move."""
        if (key := (model, "errors")) not in self._known:
            self._known[key] = _errors(_Once(self, model), self.X, self.y, risk.method == "predict_proba")
        return self._known[key][:, self.picks]

    def predicted(self, model: Model, method: str) -> Any:
        """A method's answer for all of X."""
        if (key := (model, method)) not in self._known:
            rows = self.X.copy() if self.guarded and model.specimen is None and hasattr(self.X, "copy") else self.X
            self._known[key] = getattr(model, method)(rows)
        return self._known[key]


class _Once:
    """A model as a risk sees it."""

    def __init__(self, stretch: Stretch, model: Model) -> None:
        self._stretch, self._model, self.classes_ = stretch, model, model.classes_

    def __getattr__(self, name: str) -> Any:
        found, stretch = getattr(self._model, name), self._stretch
        if name not in ("predict", "predict_proba", "decision_function"):
            return found
        return lambda X: stretch.predicted(self._model, name) if X is stretch.X else found(X)


def _errors(model: _Once, X: Any, y: Any, chances: bool) -> Floats:
    if (classes := model.classes_) is None:
        signed = y - model.predict(X)
    elif not chances:
        signed = np.searchsorted(classes, y) - np.searchsorted(classes, model.predict(X)).astype(float)
    elif len(classes) == 2:
        signed = (y == classes[1]) - model.predict_proba(X)[:, 1]
    else:
        forecast, codes = model.predict_proba(X), np.searchsorted(classes, y)
        return np.stack([codes - forecast @ np.arange(len(classes)), 1 - forecast[np.arange(len(y)), codes]])
    return np.stack([signed, np.abs(signed)])
