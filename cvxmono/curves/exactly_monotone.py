"""The wrapper of Bousquet, Daniely, Kaplan, Mansour, Moran and Stemmer (2022), whose expected error never rises.

Block t holds 4^t rows. On each, a challenger from the earlier blocks replaces the survivor if it is ahead by
`sqrt(ln(64 n) / n) + 2 / sqrt(n)`, each with its labels shifted cyclically as suits it best. As many rows again pick
the shift that is served, except with probability `1 / (2 sqrt(n))`, when it is a random one.
"""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import check_classification_targets, unique_labels
from sklearn.utils.validation import check_is_fitted, validate_data

from ..data.tables.arrays import Floats
from ..errors import InputError
from ..estimators.monotone.store import Block, RowStore
from ..storage import Stored
from .distributions import as_rows
from .learners import refit


@dataclass(frozen=True, eq=False)
class Shifted(Stored, record="shifted_classifier"):
    """A classifier whose every label is moved `shift` places along the classes. None predicts the first class."""

    estimator: Any
    classes_: Any
    shift: int = 0

    def predict(self, X: Any) -> Any:
        """The shifted labels."""
        labels = np.repeat(self.classes_[:1], np.shape(X)[0]) if self.estimator is None else self.estimator.predict(X)
        return self.classes_[(np.searchsorted(self.classes_, labels) + self.shift) % len(self.classes_)]


class ExactlyMonotone(MetaEstimatorMixin, ClassifierMixin, BaseEstimator):
    """Wraps a classifier so that its error rate, averaged over the rows and its own coin, never rises with more rows.

    A single run can rise. The served model changes only at 2, 9, 37, 149, 597, 2,389, ... rows.

    Args:
        estimator: The classifier to refit.
        classes: Every label. The guarantee needs them in advance, here or in `partial_fit`; otherwise those seen serve.
        random_state: Seeds the coin.

    Attributes:
        estimator_: The served model: the survivor under one shift.
        shift_probabilities_: The chance that the coin gave each shift.
        n_swaps_: How often the survivor was replaced.
    """

    classes_: Any
    estimator_: Shifted
    shift_probabilities_: Floats
    n_swaps_: int
    _rows: RowStore
    _seed: int
    _blocks: int

    def __init__(self, estimator: Any, classes: Any = None, random_state: Any = None) -> None:
        self.estimator = estimator
        self.classes = classes
        self.random_state = random_state

    def fit(self, X: Any, y: Any) -> Self:
        """Start afresh and take the rows in the order given."""
        return self._learn(X, y, None, reset=True)

    def partial_fit(self, X: Any, y: Any, classes: Any = None) -> Self:
        """Take more rows. Any chunking of a stream gives the same model."""
        return self._learn(X, y, classes, reset=not hasattr(self, "estimator_"))

    def predict(self, X: Any) -> Any:
        """The served model's labels."""
        check_is_fitted(self)
        return self.estimator_.predict(validate_data(self, X, reset=False, skip_check_array=True))

    def outcomes(self) -> list[tuple[float, Shifted]]:
        """Each model that the coin could have served, with its chance."""
        survivor, chances = self.estimator_.estimator, self.shift_probabilities_
        return [(chance, Shifted(survivor, self.classes_, shift)) for shift, chance in enumerate(chances)]

    def _learn(self, X: Any, y: Any, declared: Any, reset: bool) -> Self:
        X, y = as_rows(X, y)
        classes = self._classes(y, declared, None if reset else self.classes_)
        batch = Block(validate_data(self, X, reset=reset, skip_check_array=True), y)
        rows = (RowStore() if reset else self._rows).plus(batch)
        seed = int(check_random_state(self.random_state).randint(2**31)) if reset else self._seed
        if reset or len(classes) != len(self.classes_):
            served = Shifted(None, classes)
            blocks = 0
            swaps = 0
            chances = np.full(len(classes), 1 / len(classes))
            served = _drawn(served, chances, [seed, 0])
        else:
            served = self.estimator_
            blocks = self._blocks
            swaps = self.n_swaps_
            chances = self.shift_probabilities_

        while (start := (4**blocks - 1) // 3) + 2 * (size := 4**blocks) <= rows.count:
            survivor = Shifted(served.estimator, classes)
            if blocks and (winner := self._winner(survivor, rows, start, size)):
                survivor, swaps = winner, swaps + 1
            chances = self._chances(_hits(survivor, *rows.between(start + size, start + 2 * size)), size)
            blocks += 1
            served = _drawn(survivor, chances, [seed, blocks])
        self._rows = rows
        self._seed = seed
        self._blocks = blocks
        self.classes_ = classes
        self.estimator_ = served
        self.shift_probabilities_ = chances
        self.n_swaps_ = swaps
        return self

    def _classes(self, y: Any, declared: Any, earlier: Any) -> Any:
        check_classification_targets(y)
        if self.classes is not None and (unknown := set(unique_labels(y, self.classes).tolist()) - set(self.classes)):
            raise InputError(f"y holds the label {unknown.pop()!r}, which is not among the classes.")
        return unique_labels(y, *(labels for labels in (self.classes, declared, earlier) if labels is not None))

    def _winner(self, survivor: Shifted, rows: RowStore, start: int, size: int) -> Shifted | None:
        """A fit on the rows before a block, if it beats the survivor on that block by the margin."""
        # Some shift is right on a share of 1 / classes, so a wider margin cannot be met, and needs no fit.
        if self._margin(size) >= 1 - 1 / len(survivor.classes_):
            return None
        challenger = Shifted(refit(self.estimator, *as_rows(*rows.between(0, start))), survivor.classes_)
        new, old = (_hits(model, *rows.between(start, start + size)).max() for model in (challenger, survivor))
        return challenger if (new - old) / size > self._margin(size) else None

    def _margin(self, size: int) -> float:
        return math.sqrt(math.log(64 * size) / size) + 2 / math.sqrt(size)

    def _chances(self, hits: Floats, size: int) -> Floats:
        """The best shifts share all but the chance of a random one."""
        best, random = hits == hits.max(), 1 / (2 * math.sqrt(size))
        return (1 - random) * best / best.sum() + random / len(hits)


def _hits(model: Shifted, X: Any, y: Any) -> Any:
    """How many rows each shift gets right. Every row is right under exactly one."""
    truth, predicted = (np.searchsorted(model.classes_, labels) for labels in (y, model.predict(X.copy())))
    return np.bincount((truth - predicted) % len(model.classes_), minlength=len(model.classes_))


def _drawn(model: Shifted, chances: Floats, seed: list[int]) -> Shifted:
    return Shifted(model.estimator, model.classes_, int(np.random.default_rng(seed).choice(len(chances), p=chances)))
