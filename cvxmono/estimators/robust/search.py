"""Cross-validation over penalties and radii."""

from collections.abc import Iterable, Iterator
from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import narwhals as nw
import numpy as np
from joblib import Parallel, delayed, effective_n_jobs
from sklearn.base import is_classifier
from sklearn.utils.validation import check_is_fitted
from tqdm import tqdm

from ...data.tables.arrays import Floats, Indices, as_table
from ...data.tables.frames import check_in_memory, is_frame, unwrapped
from ...errors import CvxmonoError, InputError
from ...program.groups import Groups
from ...proof import Solution
from ...solvers.search import expecting_constants
from .base import RobustModel
from .folds import Scoring, splits
from .grid import Choice, Grid, Leg
from .sample import Sample
from .setup import Setup

_LONG = 3  # seconds, after which a search shows its progress unasked


class Search(RobustModel):
    l1s: Any
    l2s: Any
    radii: Any
    cv: Any
    scoring: Any
    n_jobs: int | None

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, offset: Any = None) -> Self:
        """Choose the penalties and the radius, and fit all rows with them. X must be in memory.

        The arguments are those of `RobustClassifier.fit`. The weights also weigh the held-out rows.
        """
        check_in_memory(X)
        scoring = Scoring.checked(self.scoring, groups is not None)
        setup = self._setup(X, y, sample_weight, groups, offset)
        grid = Grid.checked(setup, self.ball, self.l1s, self.l2s, self.radii)
        sample = _indexable(setup, X if scoring.scorer else None)
        try:
            folds = splits(self.cv, sample, is_classifier(self))
        except ValueError as error:
            raise InputError(f"cv cannot split these rows. {error}") from error

        outputs = len(setup.rows.classes) if setup.loss.task == "multiclass" else 1
        trial = Trial(
            model=type(self)(**self.get_params(deep=False) | {"cv": None}),
            setup=replace(setup, sample=sample),
            grid=grid,
            legs=grid.legs(len(sample.y) * outputs),
            scoring=scoring,
        )
        choices = [choice for leg in trial.legs for choice in leg.choices]
        with self._bar(fits=len(folds) * len(choices) + 1) as bar:
            parts = []
            for part in trial.all_scores(folds, self.n_jobs):
                parts.append(part)
                bar.update(len(part))
            results = _results(choices, np.concatenate(parts).reshape(len(folds), len(choices)))
            best = int(np.nanargmax(results["mean_test_score"]))
            self._solve(grid.problem(setup, choices[best]), X, max_iter=None, progress=False)
            bar.update()
        self.l1_, self.radius_ = choices[best].l1, choices[best].radius
        self.best_score_, self.cv_results_ = float(results["mean_test_score"][best]), results
        return self

    def _bar(self, fits: int) -> tqdm:
        unasked = self.progress is None
        hidden = not (unasked or self.progress)
        return tqdm(desc="Searching", total=fits, unit=" fits", delay=_LONG if unasked else 0, disable=hidden)

    def export(self) -> Self:
        """A copy to serve. It lacks `certificate_`, and any given folds, which grow with the rows."""
        check_is_fitted(self)
        predictor = copy(self)
        if isinstance(self.cv, Iterable):
            predictor.cv = sum(name.startswith("split") for name in self.cv_results_)
        return super(Search, predictor).export()


@dataclass(frozen=True, eq=False)
class Trial:
    """All that a worker needs to score each choice on a fold."""

    model: RobustModel
    setup: Setup
    grid: Grid
    legs: list[Leg]
    scoring: Scoring

    def all_scores(self, folds: list[tuple[Indices, Indices]], n_jobs: int | None) -> Iterator[Floats]:
        """Fold by fold, in pieces as they are ready."""
        if effective_n_jobs(n_jobs) == 1:
            return (part for fold in folds for part in self._scores(*fold))
        return Parallel(n_jobs, return_as="generator")(delayed(self._whole)(*fold) for fold in folds)

    def _whole(self, train: Indices, test: Indices) -> Floats:
        return np.concatenate(list(self._scores(train, test)))

    def _scores(self, train: Indices, test: Indices) -> Iterator[Floats]:
        whole, model = self.setup, self.model
        try:
            setup, held = Setup.measured(whole.sample.take(train), whole.shape, whole.loss), whole.sample.take(test)
            for leg in self.legs:
                path = partial(self.grid.problem(setup, leg.choices[0]).path, **leg.arguments)
                solutions = expecting_constants(partial(path, solver=model.solver, tol=model.tol)).solutions
                yield self.scoring.scores(solutions, held, self._model_of)
        except CvxmonoError as error:
            error.add_note(f"That was in a fold of the search, on {len(train):,} of the rows.")
            raise

    def _model_of(self, solution: Solution) -> RobustModel:
        model = copy(self.model)
        model.n_features_in_ = len(solution.coef)
        model._adopt(solution)
        return model


def _indexable(setup: Setup, X: Any) -> Sample:
    """The sample with arrays in all its fields, whose groups are codes. It keeps X if that is a table."""
    sample, rows = setup.sample, setup.columns.rows
    groups = Groups.checked(sample.groups, len(sample.y))
    return replace(
        sample,
        X=sample.X if isinstance(sample.X, np.ndarray) else as_table(sample.X),
        groups=None if groups is None else groups.codes,
        offset=None if rows.offset is None else rows.expand(rows.offset),
        frame=nw.from_native(X, eager_only=True) if is_frame(X := unwrapped(X)) else None,
    )


def _results(choices: list[Choice], scores: Floats) -> dict[str, Any]:
    counted = scores[~np.isnan(scores).all(axis=1)]
    if np.isnan(counted).any(axis=0).all() or not len(counted):
        raise InputError("No choice has a score on every fold: the scorer gave NaN, or no held-out row has weight.")
    results = {name: np.array([getattr(choice, name) for choice in choices]) for name in Choice._fields}
    with np.errstate(invalid="ignore"):
        results |= {"mean_test_score": counted.mean(axis=0), "std_test_score": counted.std(axis=0)}
    return results | {f"split{fold}_test_score": row for fold, row in enumerate(scores)}
