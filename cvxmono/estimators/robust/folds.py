"""The folds of a search, and the score of a fit on the rows that one holds out."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.metrics import get_scorer
from sklearn.model_selection import GroupKFold, check_cv

from ...data.matrices.table import Table
from ...data.tables.arrays import Floats, Indices, as_shares, check_columns
from ...data.tables.targets import class_codes
from ...errors import InputError
from ...inference.reweighting import FEW_GROUPS
from ...program.balls import TV, Ball
from ...program.balls.grouped import Grouped
from ...program.groups import Groups
from ...proof import Solution
from .base import RobustModel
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

    def scores(
        self, solutions: Sequence[Solution], held: Sample, model_of: Callable[[Solution], RobustModel]
    ) -> Floats:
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
        return np.array([_scored(self.scorer, model_of(solution), held) for solution in solutions], float)

    def _losses(self, solutions: Sequence[Solution], held: Sample) -> Floats:
        objective, y = solutions[0].certificate.objective, held.y
        if objective.classes is not None:
            codes = class_codes(y, objective.classes)
            y = 2.0 * codes - 1 if objective.loss.task == "binary" else 1.0 * codes
        summary, values = self._summary(held), []
        for scores in _scores(solutions, held):
            with np.errstate(over="ignore", invalid="ignore"):
                losses = objective.loss.value(scores, y)
            values.append(summary(losses) if np.isfinite(losses).all() else np.inf)
        return np.array(values)

    def _summary(self, held: Sample) -> Callable[[Floats], float]:
        """From the losses of these rows to their mean, or to their worst case."""
        shares = as_shares(held.weights, len(held.y), "sample_weight")
        if self.ball is None:
            return lambda losses: float(shares @ losses)
        groups = Groups.checked(held.groups, len(shares))
        ball = self.ball.on_rows(Table(held.X), shares, groups)
        if groups is not None:
            ball = Grouped(ball.radius, ball, groups)
        return lambda losses: ball.reply(losses, shares).value


def _scores(solutions: Sequence[Solution], held: Sample) -> Iterator[Floats]:
    """Those of each solution, from one product with X."""
    coefs = np.stack([solution.coef.T for solution in solutions])
    products = coefs.reshape(-1, held.X.shape[1]) @ held.X.T
    for solution, product in zip(solutions, products.reshape(*coefs.shape[:-1], -1), strict=True):
        scores = product.T + solution.intercept
        yield scores if held.offset is None else scores + held.offset


def _scored(scorer: Callable[..., float], model: RobustModel, held: Sample) -> float:
    """What a scikit-learn scorer makes of a model, on the rows as the caller gave them."""
    X, model._offset = held.X, held.offset
    if held.frame is not None:
        X = held.frame.to_native()
        check_columns(model, X, reset=True)
    weights = {} if held.given_weights is None else {"sample_weight": held.given_weights}
    try:
        return scorer(model, X, held.y, **weights)
    except (TypeError, ValueError) as error:
        call = "scorer(model, X, y, sample_weight=...)" if weights else "scorer(model, X, y)"
        raise InputError(
            f"{call} failed on {len(held.y):,} held-out rows: {error}. The default scoring takes weights, and folds "
            "that lack a class."
        ) from error
