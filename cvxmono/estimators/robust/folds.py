"""The folds of a search, and the score of a fit on the rows that one holds out."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.metrics import get_scorer
from sklearn.model_selection import GroupKFold, check_cv

from ...data.tables.arrays import Floats, Indices
from ...data.tables.targets import class_codes
from ...errors import InputError
from ...inference.reweighting import FEW_GROUPS
from ...program.balls import TV, Ball
from ...program.groups import Groups
from ...proof import Solution
from .sample import Sample


def splits(cv: Any, sample: Sample, classifier: bool) -> list[tuple[Indices, Indices]]:
    """The positions of each fold's training rows and held-out rows. The sample's groups are codes."""
    splitter, groups = check_cv(cv, sample.y, classifier=classifier), sample.groups
    if groups is None:
        return list(splitter.split(sample.X, sample.y))
    if not (cv is None or isinstance(cv, Integral)):
        return list(splitter.split(sample.X, sample.y, groups))
    count = splitter.get_n_splits()
    if groups.max() + 1 >= max(FEW_GROUPS, count):
        return list(GroupKFold(count).split(sample.X, sample.y, groups))
    # Dealt out like cards, each group's rows, and each class among them, reach all folds alike.
    classes = np.unique(sample.y, return_inverse=True)[1] if classifier else np.zeros(len(groups))
    folds = np.empty(len(groups), np.intp)
    folds[np.lexsort((classes, groups))] = np.arange(len(groups)) % count
    return [(np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)) for fold in range(count)]


@dataclass(frozen=True)
class Scoring:
    """Minus the worst case of the losses in a `ball`, or else a scikit-learn `scorer`."""

    ball: Ball | None = None
    scorer: Callable[..., float] | None = None

    @classmethod
    def checked(cls, scoring: Any, has_groups: bool) -> "Scoring":
        if scoring is None or isinstance(scoring, Ball):
            return cls(ball=scoring)
        if isinstance(scoring, str) and scoring == "worst_group":
            if not has_groups:
                raise InputError('scoring="worst_group" needs groups: call fit(X, y, groups=...).')
            return cls(ball=TV(1.0))
        try:
            return cls(scorer=get_scorer(scoring))
        except ValueError as error:
            raise InputError(f'scoring must be None, "worst_group", a ball or a scorer. {error}') from error

    def scores(self, solutions: Sequence[Solution], held: Sample, model_of: Callable[[Solution], Any]) -> Floats:
        """One for each solution, or NaN if no held-out row counts."""
        objective = solutions[0].certificate.objective
        counts = np.ones(len(held.y), bool) if held.weights is None else held.weights > 0
        if objective.classes is not None:
            # No choice can predict a class that the training rows lack.
            counts &= class_codes(held.y, objective.classes) >= 0
        if not counts.any():
            return np.full(len(solutions), np.nan)
        held = held if counts.all() else held.take(np.flatnonzero(counts))
        if self.scorer is None:
            return -self._losses(solutions, held)

        weights = {} if held.given_weights is None else {"sample_weight": held.given_weights}
        scores = []
        for model in map(model_of, solutions):
            model._offset = held.offset
            scores.append(self.scorer(model, held.X, held.y, **weights))
        return np.array(scores, float)

    def _losses(self, solutions: Sequence[Solution], held: Sample) -> Floats:
        objective, y = solutions[0].certificate.objective, held.y
        if objective.classes is not None:
            codes = class_codes(y, objective.classes)
            y = 2.0 * codes - 1 if objective.loss.task == "binary" else 1.0 * codes
        shares = np.full(len(y), 1 / len(y)) if held.weights is None else held.weights / held.weights.sum()
        groups = None if self.ball is None else Groups.checked(held.groups, len(y))

        coefs = np.stack([solution.coef for solution in solutions])
        flat = np.moveaxis(coefs, 1, -1).reshape(-1, held.X.shape[1])
        products = np.moveaxis((flat @ held.X.T).reshape(len(coefs), *coefs.shape[2:], len(y)), -1, 1)
        values = np.empty(len(solutions))
        for at, (solution, product) in enumerate(zip(solutions, products, strict=True)):
            scores = product + solution.intercept
            with np.errstate(over="ignore", invalid="ignore"):
                losses = objective.loss.value(scores if held.offset is None else scores + held.offset, y)
            values[at] = self._summary(losses, shares, groups) if np.isfinite(losses).all() else np.inf
        return values

    def _summary(self, losses: Floats, shares: Floats, groups: Groups | None) -> float:
        if self.ball is None:
            return float(shares @ losses)
        if groups is None:
            return self.ball.reply(losses, shares).value
        totals = groups.totals(shares)
        return self.ball.reply(groups.totals(shares * losses) / totals, totals).value
