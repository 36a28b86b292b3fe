"""One run of a learner on one sample."""

import re
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone, is_classifier

from ..data.tables.arrays import Floats, Indices
from ..errors import CvxmonoWarning, InputError
from ..estimators import MonotoneClassifier, MonotoneRegressor
from ..estimators.monotone.settings import FIRST_ROWS
from ..gate.scoring.objectives import risk_for
from ..gate.scoring.risks import Risk
from .baselines import HoldOutWrapper
from .distributions import Distribution, LossTable, Scorer, take
from .exactly_monotone import ExactlyMonotone
from .learners import refit

MONOTONE = (MonotoneClassifier, MonotoneRegressor)
STREAMED = (*MONOTONE, HoldOutWrapper, ExactlyMonotone)


class Trial(Protocol):
    """A learner and a way to find the true risk of what it serves."""

    @property
    def label(self) -> str:
        """The name of the risk."""

    @property
    def stream(self) -> bool:
        """Whether one learner lives through all the sizes of a run."""

    def __call__(self, sample: Any, sizes: Indices, seed: int) -> Floats:
        """The true risk after each number of the sample's first rows."""


@dataclass(frozen=True)
class _EstimatorTrial:
    learner: Any
    distribution: Distribution
    risk: Risk
    stream: bool
    classes: Any
    exact: bool

    @property
    def label(self) -> str:
        return re.sub("(?<=[a-z])(?=[A-Z])", " ", type(self.risk).__name__).capitalize()

    def __call__(self, sample: Any, sizes: Indices, seed: int) -> Floats:
        rng = np.random.default_rng(seed)
        learner = clone(self.learner)
        unseeded = [name for name, value in learner.get_params().items() if _is_open_seed(name, value)]
        learner.set_params(**{name: int(rng.integers(2**31)) for name in unseeded})
        score = self.distribution.scorer(self.risk, np.random.default_rng([seed, 1]))

        risks: list[float] = []
        (X, y), previous = sample, None
        try:
            for model in (self._streamed if self.stream else self._refitted)(learner, X, y, sizes):
                # Our streaming learners hold their served model frozen, so its risk is needed only once.
                served = _served(model)
                risks.append(risks[-1] if served is not None and served is previous else self._score(score, model))
                previous = served
        except Exception as error:
            error.add_note(f"The risk curve had reached {sizes[len(risks)]} rows.")
            raise
        return self.risk.scale * np.array(risks)

    def _score(self, score: Scorer, model: Any) -> float:
        if self.exact and isinstance(model, ExactlyMonotone):
            return sum(chance * score(outcome) for chance, outcome in model.outcomes())
        return score(model)

    def _refitted(self, learner: Any, X: Any, y: Any, sizes: Indices) -> Iterator[Any]:
        for rows in map(np.arange, sizes):
            yield refit(learner, take(X, rows), y[rows])

    def _streamed(self, learner: Any, X: Any, y: Any, sizes: Indices) -> Iterator[Any]:
        classes = {} if self.classes is None else {"classes": np.union1d(self.classes, y)}
        for rows in np.split(np.arange(sizes[-1]), sizes[:-1]):
            learner.partial_fit(take(X, rows), y[rows], **classes)
            yield learner


@dataclass(frozen=True)
class _TableTrial:
    learner: Callable[[Indices], Any]
    risks: Floats
    label = "Risk"
    stream = True

    def __call__(self, sample: Indices, sizes: Indices, seed: int) -> Floats:
        run = self.learner(sample)
        served = np.asarray(getattr(run, "hypotheses", run))
        if served.shape != (len(sample) + 1,) or not np.isin(served, np.arange(len(self.risks))).all():
            raise InputError("A learner on a LossTable must give the index of a hypothesis after 0, 1, ..., n rows.")
        return self.risks[served[sizes].astype(int)]


def prepare(
    learner: Any, distribution: Any, sizes: ArrayLike, risk: Any, stream: bool | None, exact: bool = False
) -> tuple[Trial, Indices]:
    """Check the arguments that all curves share, and settle their defaults."""
    if isinstance(distribution, LossTable):
        if not callable(learner) or risk != "auto":
            raise InputError("On a LossTable the learner is a function of the rows, and the table sets the risk.")
        return _TableTrial(learner, distribution.risks), _check_sizes(sizes, least=0)
    if not isinstance(distribution, Distribution):
        raise InputError(
            f"Expected a distribution, but got {type(distribution).__name__}. "
            "Wrap a table as Population(X, y), or a function as Sampler(function)."
        )
    sizes, learner = _check_sizes(sizes, least=1), clone(learner)
    if stream and not hasattr(learner, "partial_fit"):
        raise InputError(f"stream=True needs partial_fit, which {type(learner).__name__} lacks.")
    targets = distribution.targets()
    classes = np.unique(targets) if is_classifier(learner) else None
    own = risk == "auto" and distribution.risk is None and isinstance(learner, MONOTONE) and learner.bounds is None
    risk = _settle(risk, learner, distribution, targets, classes)
    if own:  # Left open, each run would take a floor or a cap from its own rows, and guard another risk than this one.
        learner.set_params(risk=risk)
    stream = isinstance(learner, STREAMED) if stream is None else stream
    if doubt := _outside_guarantee(learner, sizes, stream):
        warnings.warn(f"Rises in this curve need not break the guarantee: {doubt}", CvxmonoWarning, stacklevel=3)
    trial = _EstimatorTrial(
        learner=learner, distribution=distribution, risk=risk, stream=stream, classes=classes, exact=exact
    )
    return trial, sizes


def _served(model: Any) -> Any:
    """What stays the same object until a streaming learner serves another model."""
    if isinstance(model, MONOTONE):
        return model._fitted.stage.served.model  # its `estimator_` is a new copy each time
    return model.estimator_ if isinstance(model, STREAMED) else None


def _settle(risk: Any, learner: Any, distribution: Distribution, targets: Any, classes: Any) -> Risk:
    task = "classifier" if is_classifier(learner) else "regressor"
    if risk == "auto":
        risk = distribution.risk or (learner.risk if isinstance(learner, MONOTONE) else "auto")
    risk = risk_for(learner, task, risk)
    if (settled := risk.settled(targets, classes)) is None:
        raise InputError(f"The targets vary too little to set a cap. Pass risk={type(risk).__name__}(cap=...).")
    return settled


def _outside_guarantee(learner: Any, sizes: Indices, stream: bool) -> str:
    if not stream and any(isinstance(part, MONOTONE) for part in [learner, *learner.get_params().values()]):
        return "the monotone estimator is fitted afresh at each size. Put any pipeline inside it, and let it stream."
    if isinstance(learner, MONOTONE) and sizes[0] < (start := FIRST_ROWS if learner.start == "auto" else learner.start):
        return f"it starts at {start} rows, but the first size is {sizes[0]}."
    return ""


def _check_sizes(sizes: ArrayLike, least: int) -> Indices:
    counts = np.asarray(sizes)
    whole = counts.ndim == 1 and counts.size and counts.dtype.kind in "iuf" and np.all(counts % 1 == 0)
    if not whole or counts[0] < least or np.any(counts[1:] <= counts[:-1]):
        raise InputError(f"sizes must be a rising sequence of whole row counts from {least} up, but is {counts}.")
    return counts.astype(np.intp)


def _is_open_seed(name: str, value: Any) -> bool:
    return name.rpartition("__")[2] == "random_state" and value is None
