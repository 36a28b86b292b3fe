"""Where rows come from, and how a model's true risk under that source is found."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cache
from typing import Any

import narwhals as nw
import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import assert_all_finite, check_scalar, column_or_1d, indexable

from ..data.tables.arrays import Floats, Indices, as_floats, as_shares
from ..data.tables.frames import check_in_memory, is_frame
from ..errors import InputError
from ..gate.scoring.risks import Risk

Scorer = Callable[[Any], float]


class Distribution(ABC):
    """A source of independent rows `(X, y)`.

    Attributes:
        risk: The risk that curves on this distribution report by default, if it has one.
    """

    risk: Any = None

    @abstractmethod
    def draw(self, rows: int, rng: np.random.Generator) -> tuple[Any, Any]:
        """Draw `(X, y)` with that many rows."""

    @abstractmethod
    def targets(self) -> Any:
        """Typical targets, the same at every call. They give the classes, and any cap that a risk leaves open."""

    @abstractmethod
    def scorer(self, risk: Risk, rng: np.random.Generator) -> Scorer:
        """The function from a fitted model to its mean loss, for the length of one run."""


class Discrete(ABC):
    """Finitely many points, each with its probability."""

    def __init__(self, points: int, weights: ArrayLike | None) -> None:
        self.probabilities = as_shares(weights, points, "weights")

    @abstractmethod
    def take(self, points: Indices) -> Any:
        """The sample made of these points, in this order."""

    def draw(self, rows: int, rng: np.random.Generator) -> Any:
        """Draw a sample with replacement."""
        return self.take(rng.choice(len(self.probabilities), rows, p=self.probabilities))


class Population(Discrete, Distribution):
    """A table taken as the whole population. Rows are drawn with replacement, and true risk is the table's mean.

    Args:
        X: The features: an array, a sparse matrix or a DataFrame, which may hold text and missing cells.
        y: The targets.
        weights: The rows' relative probabilities; equal by default. Rows of weight 0 are dropped.
        risk: The default risk of curves on this population.
    """

    def __init__(self, X: Any, y: Any, weights: ArrayLike | None = None, *, risk: Any = None) -> None:
        self.X, self.y = as_rows(X, y)
        self.risk = risk
        super().__init__(len(self.y), weights)
        if not self.probabilities.all():
            kept = np.flatnonzero(self.probabilities)
            (self.X, self.y), self.probabilities = self.take(kept), self.probabilities[kept]

    def take(self, points: Indices) -> tuple[Any, Any]:
        return take(self.X, points), self.y[points]

    def targets(self) -> Any:
        return np.repeat(self.y, np.ceil(self.probabilities * (10_000 + 4 * len(self.y))).astype(int))

    def scorer(self, risk: Risk, rng: np.random.Generator) -> Scorer:
        return lambda model: float(self.probabilities @ risk.losses(model, _shielded(self.X), self.y))


class Sampler(Distribution):
    """Rows from a function. Each run estimates true risk on test rows of its own, so error bars include that noise.

    Args:
        function: `function(rows, rng)` returns `(X, y)`, using only the NumPy generator `rng` for randomness.
        test_rows: How many test rows a run draws. A rise smaller than their noise may be no true rise.
        risk: The default risk of curves on this sampler.
    """

    def __init__(
        self,
        function: Callable[[int, np.random.Generator], tuple[Any, Any]],
        test_rows: int = 20_000,
        *,
        risk: Any = None,
    ) -> None:
        self.function = function
        self.test_rows = check_scalar(test_rows, "test_rows", (int, np.integer), min_val=1)
        self.risk = risk

    def draw(self, rows: int, rng: np.random.Generator) -> tuple[Any, Any]:
        X, y = as_rows(*self.function(rows, rng))
        if len(y) != rows:
            raise InputError(f"The sampler was asked for {rows} rows, but returned {len(y)}.")
        return X, y

    def targets(self) -> Any:
        return self.draw(self.test_rows, np.random.default_rng(0))[1]

    def scorer(self, risk: Risk, rng: np.random.Generator) -> Scorer:
        test = cache(lambda: self.draw(self.test_rows, rng))
        return lambda model: risk(model, _shielded(test()[0]), test()[1])


class LossTable(Discrete):
    """A finite class on a finite sample space. Its learners are functions such as `learn_finite`.

    Args:
        table: `table[h, z]` is the loss of hypothesis h at point z.
        weights: The points' relative probabilities; equal by default.

    Attributes:
        risks: The true risk of each hypothesis.
    """

    def __init__(self, table: ArrayLike, weights: ArrayLike | None = None) -> None:
        self.table: Floats = as_floats(table, "table", table=True, copy=True)
        super().__init__(self.table.shape[1], weights)
        self.risks = self.table @ self.probabilities

    def take(self, points: Indices) -> Indices:
        return points


def as_rows(X: Any, y: Any) -> tuple[Any, Any]:
    """Copies of features and targets whose rows can be indexed. The cells are for the learner to check."""
    check_in_memory(X)
    X, y = indexable(X, y)
    if not len(y):
        raise InputError("There are no rows.")
    if not hasattr(X, "shape"):
        cells = np.array(X)
        # Beside text, NumPy would turn numbers into text too.
        X = np.array(X, dtype=object) if cells.dtype.kind == "U" else cells
    y = column_or_1d(y)
    assert_all_finite(y, input_name="y")
    return _copied(X), y.copy()


def take(X: Any, rows: Indices) -> Any:
    """Some rows of what `as_rows` returned. A pandas table keeps its index."""
    if nw.dependencies.is_pandas_like_dataframe(X) or nw.dependencies.is_pandas_like_series(X):
        return X.take(rows)
    return nw.from_native(X)[rows, :].to_native() if is_frame(X) else X[rows]


def _copied(X: Any) -> Any:
    """polars and Arrow never change their buffers, so a new handle is a copy."""
    return X.copy() if hasattr(X, "copy") else nw.from_native(X, allow_series=True)[:].to_native()


def _shielded(X: Any) -> Any:
    """X in a form that a step such as `StandardScaler(copy=False)` cannot change for later models."""
    return np.broadcast_to(X, X.shape) if isinstance(X, np.ndarray) else _copied(X)
