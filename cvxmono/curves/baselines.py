"""The hold-out wrappers of Viering, Mey and Loog (2020), as baselines for the monotone estimators."""

import math
from numbers import Integral
from typing import Any, Self

import numpy as np
from scipy.stats import binom
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin
from sklearn.utils import check_scalar
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted, validate_data

from ..data.tables.arrays import as_number
from ..estimators.monotone.store import Block, RowStore
from .distributions import as_rows
from .learners import refit


def _offers(method: str) -> Any:
    return available_if(lambda self: hasattr(getattr(self, "estimator_", self.estimator), method))


class HoldOutWrapper(MetaEstimatorMixin, ClassifierMixin, BaseEstimator):
    """Cuts the stream into rounds, and ends each round with rows that the round's challenger has not seen."""

    estimator: Any
    round_rows: int
    validation: float
    growth: float

    def _swaps(self, wins: int, losses: int) -> bool:
        """Judge from the validation rows that only the challenger, and only the incumbent, got right."""
        raise NotImplementedError

    def fit(self, X: Any, y: Any) -> Self:
        """Start afresh and take the rows in the order given."""
        return self._learn(RowStore().plus(self._batch(X, y, reset=True)), 0, None, 0)

    def partial_fit(self, X: Any, y: Any, classes: Any = None) -> Self:
        """Take more rows. Any chunking of a stream gives the same model. `classes` is not needed."""
        if not hasattr(self, "estimator_"):
            return self.fit(X, y)
        return self._learn(
            self._rows.plus(self._batch(X, y, reset=False)), self._judged, self.estimator_, self.n_swaps_
        )

    def predict(self, X: Any) -> Any:
        """The served model's labels."""
        check_is_fitted(self)
        return self.estimator_.predict(X)

    @_offers("decision_function")
    def decision_function(self, X: Any) -> Any:
        """The served model's scores."""
        check_is_fitted(self)
        return self.estimator_.decision_function(X)

    @_offers("predict_proba")
    def predict_proba(self, X: Any) -> Any:
        """The served model's probabilities."""
        check_is_fitted(self)
        return self.estimator_.predict_proba(X)

    def _batch(self, X: Any, y: Any, reset: bool) -> Block:
        X, y = as_rows(X, y)
        return Block(validate_data(self, X, reset=reset, skip_check_array=True), y)

    def _learn(self, rows: RowStore, judged: int, served: Any, swaps: int) -> Self:
        self._check_settings()
        if not judged:
            served = self._train(rows, self._round(0)[0])
        while (bounds := self._round(judged))[1] <= rows.count:
            if judged:
                challenger, (X, y) = self._train(rows, bounds[0]), rows.between(*bounds)
                new, old = (model.predict(X.copy()) == y for model in (challenger, served))
                if self._swaps(np.sum(new & ~old), np.sum(old & ~new)):
                    served, swaps = challenger, swaps + 1
            judged = bounds[1]
        self._rows, self._judged = rows, judged
        self.estimator_ = served
        self.classes_ = served.classes_
        self.n_swaps_ = swaps
        return self

    def _train(self, rows: RowStore, stop: int) -> Any:
        return refit(self.estimator, *as_rows(*rows.between(0, stop)))

    def _round(self, start: int) -> tuple[int, int]:
        """Where the round that begins at `start` turns from training to validation, and where it ends."""
        length = max(self.round_rows, math.ceil(start * (self.growth - 1)))
        training = min(max(round(length * (1 - self.validation)), 1), length - 1)
        return start + training, start + length

    def _check_settings(self) -> None:
        check_scalar(self.round_rows, "round_rows", Integral, min_val=2)
        as_number(self.validation, "validation", high=1, strict=True)
        as_number(self.growth, "growth", low=1)


class MTSimple(HoldOutWrapper):
    """MT_SIMPLE: swap whenever the challenger's validation error is no higher. It has no guarantee.

    Args:
        estimator: The classifier to refit in each round, on all rows before that round's validation rows.
        round_rows: The rows in a round.
        validation: The share of a round that is held out.
        growth: Above 1, rounds lengthen so that each multiplies the rows seen by this factor.

    Attributes:
        estimator_: The served model.
        n_swaps_: How often it was replaced.
    """

    def __init__(self, estimator: Any, round_rows: int = 50, validation: float = 0.8, growth: float = 1.0) -> None:
        self.estimator = estimator
        self.round_rows = round_rows
        self.validation = validation
        self.growth = growth

    def _swaps(self, wins: int, losses: int) -> bool:
        return wins >= losses


class MTHT(HoldOutWrapper):
    """MT_HT: swap when a one-sided exact McNemar test favours the challenger.

    Each round errs with probability at most `alpha`. Nothing bounds the chance that some round of a run errs.

    Args:
        estimator: The classifier to refit in each round, on all rows before that round's validation rows.
        round_rows: The rows in a round.
        validation: The share of a round that is held out.
        growth: Above 1, rounds lengthen so that each multiplies the rows seen by this factor.
        alpha: The level of each round's test.

    Attributes:
        estimator_: The served model.
        n_swaps_: How often it was replaced.
    """

    def __init__(
        self, estimator: Any, round_rows: int = 50, validation: float = 0.8, growth: float = 1.0, alpha: float = 0.05
    ) -> None:
        self.estimator = estimator
        self.round_rows = round_rows
        self.validation = validation
        self.growth = growth
        self.alpha = alpha

    def _swaps(self, wins: int, losses: int) -> bool:
        return bool(binom.sf(wins - 1, wins + losses, 0.5) <= self.alpha)

    def _check_settings(self) -> None:
        super()._check_settings()
        as_number(self.alpha, "alpha", high=1, strict=True)
