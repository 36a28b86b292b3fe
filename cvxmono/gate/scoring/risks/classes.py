"""Guarded risks for classifiers."""

import math
from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from sklearn.metrics import roc_auc_score

from ....data.tables.arrays import Floats, Indices, as_floats, as_number, unpadded
from ....data.tables.targets import class_codes
from ....errors import InputError
from ..outputs import row_sums
from .base import Risk

FLOOR_SHARE = 0.4  # of the rarest class's share, below which a proper score need not follow the log loss
POSITIVE = None  # in place of a label: the last class, whatever it turns out to be called
WEIGHT_DRIFT = 1.5  # the factor by which balanced weights must be off before they are set anew


@dataclass(frozen=True)
class _ClassRisk(Risk):
    class_weight: Any = field(default=None, kw_only=True)
    task = "classifier"
    total = True

    def __post_init__(self) -> None:
        if self.class_weight is not None and self.class_weight != "balanced":
            if not isinstance(self.class_weight, Mapping | tuple):
                raise InputError(f'class_weight must be None, "balanced" or a dictionary, not {self.class_weight!r}.')
            pairs = dict(self.class_weight).items()
            checked = tuple((np.asarray(label).item(), as_number(value, "A class weight")) for label, value in pairs)
            object.__setattr__(self, "class_weight", checked)

    @abstractmethod
    def _unweighted(self, model: Any, X: Any, y: Any) -> Floats:
        """The losses before the classes are weighted."""

    def settled(self, y: Any, classes: Any = None) -> Self:
        if self.class_weight is None:
            return self
        labels, counts = _class_counts(y, classes)
        given = dict(zip(labels, 1 / counts, strict=True) if self.class_weight == "balanced" else self.class_weight)
        if POSITIVE in given:
            given[labels[-1]] = given[POSITIVE]
        weights = {label: given.get(label, 1.0) for label in labels}
        return replace(self, class_weight={label: each / max(weights.values()) for label, each in weights.items()})

    def followed(self, current: Self, readings: Floats) -> Self:
        if self.class_weight != "balanced":
            return current
        labels, weights = zip(*current.class_weight, strict=True)
        counts = np.bincount(readings[readings >= 0].astype(np.intp), minlength=len(labels)) + 0.5
        # A rare class's count is itself uncertain.
        if np.ptp(np.log(weights * counts)) < math.log(WEIGHT_DRIFT) + 1 / math.sqrt(counts.min()):
            return current
        return replace(current, class_weight=dict(zip(labels, counts.min() / counts, strict=True)))

    def readings(self, plain: Floats, y: Any) -> Floats | None:
        return None if self.class_weight is None else self._codes(y).astype(float)

    def losses(self, model: Any, X: Any, y: Any) -> Floats:
        return self._weighted(self._unweighted(model, X, y), y)

    def _weighted(self, losses: Floats, y: Any) -> Floats:
        if self.class_weight is None:
            return losses
        if self.class_weight == "balanced":
            raise InputError("These class weights are not set yet. Give them, or take risk_ from a fitted estimator.")
        weights = np.array([*(weight for _, weight in self.class_weight), 1.0])[self._codes(y)]
        return losses * weights / max(1.0, *(weight for _, weight in self.class_weight))

    def _codes(self, y: Any) -> Indices:
        return _codes(y, [label for label, _ in self.class_weight])


@dataclass(frozen=True)
class ErrorRate(_ClassRisk):
    """1 where the predicted label is wrong.

    Attributes:
        class_weight: A weight for each label, or "balanced". The estimators scale the largest to 1.
    """

    def _unweighted(self, model: Any, X: Any, y: Any) -> Floats:
        return (np.ravel(model.predict(X)) != np.asarray(y)).astype(float)


@dataclass(frozen=True)
class BrierScore(_ClassRisk):
    """Half the squared distance from the probabilities to the true label: (1 - p)^2 for two classes.

    Attributes:
        class_weight: As for `ErrorRate`.
    """

    method = "predict_proba"

    def _unweighted(self, model: Any, X: Any, y: Any) -> Floats:
        chances, truth = _forecast(model, X, y)
        # Probabilities sum to 1 only up to rounding.
        return np.clip((np.einsum("ik,ik->i", chances, chances) + 1) / 2 - truth, 0.0, 1.0)


@dataclass(frozen=True)
class ProperScore(_ClassRisk):
    """`f/2 + sum_k (q_k^2 / 2f - q_k) - slope(p)`, over `1 - log f`, for the floor f and `q_k = min(p_k, f)`.

    p is the probability given to the true label. Its slope is `log p` above the floor, and the tangent below. So this
    is the log loss less f/2 while every probability is above f, and only the true probabilities minimise it.

    Attributes:
        floor: f. The estimators turn None into up to 0.4 times the share of the rarest class in the first rows.
        class_weight: As for `ErrorRate`.
    """

    floor: float | None = None
    method = "predict_proba"

    def __post_init__(self) -> None:
        super().__post_init__()
        _check_floor(self)

    @property
    def scale(self) -> float:
        return 1 - math.log(_floor(self))

    @property
    def plain_title(self) -> str:
        return self.title if self.floor else "log loss"

    def settled(self, y: Any, classes: Any = None) -> Self:
        weighted, (_, counts) = super().settled(y, classes), _class_counts(y, classes)
        # One early row makes a rare class look common, and a floor that is too high hides more than a low one.
        sure = counts.min() / (counts.min() + 3)
        if weighted.class_weight is not None:
            counts = np.array(
                [count * weight for count, (_, weight) in zip(counts, weighted.class_weight, strict=True)]
            )
        return replace(
            weighted, floor=self.floor or float(FLOOR_SHARE * sure * counts[counts > 0].min() / counts.sum())
        )

    def plain(self, asked: Self, outputs: Floats, model: Any, X: Any, y: Any) -> Floats:
        return outputs * self.scale if asked.floor else self._weighted(_log_loss(model, X, y), y)

    def _unweighted(self, model: Any, X: Any, y: Any) -> Floats:
        chances, truth = _forecast(model, X, y)
        floor = _floor(self)
        low = np.minimum(chances, floor)
        losses = row_sums(low * (low / (2 * floor) - 1)) + (floor / 2 + 1)
        losses -= np.log(np.maximum(truth, floor)) + np.minimum(truth, floor) / floor
        return np.minimum(np.maximum(losses / self.scale, 0.0), 1.0)


@dataclass(frozen=True)
class LogLoss(Risk):
    """log(max(p, floor)) / log(floor), where p is the probability given to the true label.

    The floor rewards a model that rules out a class whose share is near it. `ProperScore` does not.

    Attributes:
        floor: The least probability that counts. The estimators turn None into 0.02 / classes.
    """

    floor: float | None = None
    task = "classifier"
    method = "predict_proba"
    total = True
    capped = True

    def __post_init__(self) -> None:
        _check_floor(self)

    @property
    def scale(self) -> float:
        return -math.log(_floor(self))

    @property
    def complete(self) -> bool:
        return True  # an open floor depends on the classes alone

    def plain(self, asked: Self, outputs: Floats, model: Any, X: Any, y: Any) -> Floats:
        return outputs * self.scale if asked.floor else _log_loss(model, X, y)

    def settled(self, y: Any, classes: Any = None) -> Self:
        return replace(self, floor=self.floor or 0.02 / len(np.unique(y) if classes is None else classes))

    def losses(self, model: Any, X: Any, y: Any) -> Floats:
        return np.clip(-np.log(np.maximum(_forecast(model, X, y)[1], 1e-300)) / self.scale, 0.0, 1.0)


@dataclass(frozen=True)
class CostMatrix(Risk):
    """`costs[true label][predicted label]`, less the least cost of that true label, over the largest such difference.

    Attributes:
        costs: A square table. Gains may be written as negative costs.
        labels: The label of each row and column; by default the sorted classes.
    """

    costs: Any
    labels: Any = None
    task, total = "classifier", True

    def __post_init__(self) -> None:
        costs = as_floats(self.costs, "costs", table=True)
        object.__setattr__(self, "costs", tuple(map(tuple, costs.tolist())))
        if self.labels is not None:
            object.__setattr__(self, "labels", tuple(np.asarray(self.labels).tolist()))
        if costs.shape != (len(set(self.labels or range(len(costs)))),) * 2 or not self.scale:
            raise InputError("costs must be a square table with a row for each label, in which predictions matter.")

    @property
    def scale(self) -> float:
        return float(np.ptp(self.costs, axis=1).max())

    def settled(self, y: Any, classes: Any = None) -> Self:
        known = (np.unique(y) if classes is None else classes).tolist()
        if len(known) != len(self.costs) if self.labels is None else not set(known) <= set(self.labels):
            raise InputError(
                f"costs has {len(self.costs)} rows and the labels {self.labels}, but the classes are {known}."
            )
        return replace(self, labels=self.labels or known)

    def losses(self, model: Any, X: Any, y: Any) -> Floats:
        labels = self.labels or self.settled(y, getattr(model, "classes_", None)).labels
        truth, guess = _codes(y, labels), _codes(np.ravel(model.predict(X)), labels)
        if min(truth.min(), guess.min()) < 0:
            raise InputError(f"A label or a prediction is none of {labels}, for which there are costs.")
        costs = np.array(self.costs)
        return (costs - costs.min(axis=1, keepdims=True))[truth, guess] / self.scale


@dataclass(frozen=True)
class AUC(Risk):
    """One minus the area under the ROC curve, for two classes.

    Rows are taken in order into a unit until it holds both classes. Its loss is the share of its pairs of a positive
    and a negative row that the model ranks wrongly, with ties as halves. So there are fewer losses than rows.

    Attributes:
        response: "predict_proba" or "decision_function".
    """

    response: str = "predict_proba"
    task = "classifier"
    total = True
    paired = True

    @property
    def method(self) -> str:
        return self.response

    @property
    def title(self) -> str:
        return "1 - AUC"

    def settled(self, y: Any, classes: Any = None) -> Self:
        if (count := len(np.unique(y) if classes is None else classes)) > 2:
            raise InputError(f"The AUC is for two classes, but there are {count}.")
        return self

    def outputs(self, model: Any, X: Any, y: Any) -> Floats:
        scores = np.asarray(getattr(model, self.response)(X), float).reshape(len(y), -1)[:, -1]
        if np.isnan(scores).any():
            raise InputError("The model's scores contain NaN.")
        return np.column_stack([scores, np.asarray(y) == model.classes_[-1]])

    def plain(self, asked: Self, outputs: Floats, model: Any, X: Any, y: Any) -> Floats:
        return outputs

    def units(self, outputs: Floats, weights: Floats | None) -> Floats:
        scores, positive = outputs.T
        ends = unit_ends(positive)
        if not len(ends):
            return np.empty(0)
        sizes = np.diff(ends, prepend=-1)
        rows, last = slice(ends[-1] + 1), np.repeat(ends, sizes)
        wrong = np.where(scores[rows] == scores[last], 0.5, (scores[rows] > scores[last]) == positive[last])
        wrong[ends] = 0
        if weights is not None:
            wrong *= weights[rows] * weights[last]
        return np.add.reduceat(wrong, ends - sizes + 1) / (sizes - 1)

    def losses(self, model: Any, X: Any, y: Any) -> Floats:
        return self.units(self.outputs(model, X, y), None)

    def __call__(self, model: Any, X: Any, y: Any) -> float:
        scores, positive = self.outputs(model, X, y).T
        return 1 - float(roc_auc_score(positive, scores))


def unit_ends(positive: Floats) -> Indices:
    """The last row of each unit of the AUC: a change of class, unless the row before it ended the last unit."""
    changes = np.flatnonzero(np.diff(positive)) + 1
    order = np.arange(len(changes))
    run_starts = np.maximum.accumulate(order * (np.diff(changes, prepend=-1) > 1))
    return changes[(order - run_starts) % 2 == 0]


def _log_loss(model: Any, X: Any, y: Any) -> Floats:
    """As scikit-learn computes it."""
    return -np.log(np.maximum(_forecast(model, X, y)[1], np.finfo(float).eps))


def _forecast(model: Any, X: Any, y: Any) -> tuple[Floats, Floats]:
    """All probabilities, and that of the true label, which is 0 if the model has never seen the label."""
    chances, y = np.asarray(model.predict_proba(X), dtype=float), np.asarray(y)
    if chances.shape[1] == 2:
        return chances, chances[:, 0] * (y == model.classes_[0]) + chances[:, 1] * (y == model.classes_[1])
    return chances, np.einsum("ik,ik->i", chances, y[:, None] == model.classes_)


def _codes(y: Any, labels: Any) -> Indices:
    """The place of each label, or -1."""
    return class_codes(unpadded(y), unpadded(list(labels)))


def _class_counts(y: Any, classes: Any) -> tuple[list[Any], Any]:
    """Half a row more each, since a class may not have come yet."""
    labels = (np.unique(y) if classes is None else classes).tolist()
    return labels, np.bincount(_codes(y, labels) + 1, minlength=len(labels) + 1)[1:] + 0.5


def _check_floor(risk: Any) -> None:
    if risk.floor is not None:
        as_number(risk.floor, "floor", high=1, strict=True)


def _floor(risk: Any) -> float:
    if risk.floor is None:
        raise InputError(
            f"This {type(risk).__name__} has no floor yet. Give one, or take risk_ from a fitted estimator."
        )
    return risk.floor
