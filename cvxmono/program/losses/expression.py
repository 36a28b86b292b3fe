"""A loss that is written only in cvxpy. Its conjugate is bounded from its values, so convexity is all it needs."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np

from ...data.tables.arrays import Floats
from ...errors import InputError
from ...storage import Stored
from ..expressions import Formula, balanced, check_convex, domain_of, evaluator, spelt
from .base import Loss, Pieces, signs
from .chords import conjugate_bound, last_slope
from .links import IDENTITY, Link

# Scores and targets on which a function is tried. Most losses take targets between 0 and 1.
SCORES, TARGETS = np.array([0.3, 0.65, -0.4, 1.9, 0.1, -3.7, 0.8]), np.array([0.2, 0.7, 0.45, 0.9, 0.35, 0.6, 0.55])
MOVES = [0.0, *(side * 2.0**power for power in sorted(range(-20, 41), key=abs) for side in (1, -1))]
KEPT = 6  # sets of targets whose expressions are kept
LOPSIDED = 4  # a unit this far from 1 is worth taking out of the atoms
DIFFERENCE = 1e-4  # of the scores' scale: the step of the differences that stand in for derivatives


@dataclass(frozen=True, repr=False)
class ExpressionLoss(Stored, Loss, record="cvxpy loss", from_cvxpy=True):
    """`formula(unit z, unit y) / factor`. `Loss.from_cvxpy` makes one.

    Attributes:
        of_errors: Whether the expression is proved to depend on `z - y` alone. Only then can `unit` differ from 1.
    """

    name = "cvxpy"
    formula: Formula
    task: Literal["binary", "regression"] = field(default="regression")  # type: ignore[misc]
    of_errors: bool = False
    given_link: Link | None = None
    unit: float = 1.0
    factor: float = 1.0

    @classmethod
    def checked(cls, function: Callable[[Any, Any], Any], task: str | None, link: Link | None) -> "ExpressionLoss":
        """Try the function on a few rows, and refuse one that is not a convex loss of each row alone."""
        if task not in (None, "regression", "binary"):
            raise InputError(f'A loss in cvxpy has one score a row, so task is "regression" or "binary", not {task!r}.')
        if not callable(function):
            raise InputError("from_cvxpy takes a function of the scores and the targets, such as lambda z, y: ...")
        targets = np.sign(TARGETS - 0.5) if task == "binary" else TARGETS
        expression, values = _stated(function, targets), _values(function, SCORES, targets)
        others = _values(function, SCORES[:1:-1], targets[:1:-1])
        if not np.allclose(others, values[:1:-1], rtol=1e-9, atol=1e-12):
            raise InputError("Each row's loss must depend on its own score and target alone, but this one mixes rows.")
        symbolic = _with_variable_targets(function)
        of_errors = task != "binary" and symbolic is not None and _depends_on_errors(symbolic)
        if task is None:
            of_margins = np.allclose(_values(function, SCORES * TARGETS, TARGETS**0), values, rtol=1e-9, atol=0)
            ignores_targets = np.array_equal(_values(function, SCORES, TARGETS**0), values)
            task = "binary" if of_margins and not ignores_targets else "regression"
        formula = Formula(function, spelt(expression if symbolic is None else symbolic))
        return cls(formula, "binary" if task == "binary" else "regression", of_errors, link)

    def __repr__(self) -> str:
        return f"Loss.from_cvxpy({self.formula})"

    def matches(self, other: object) -> bool:
        """Any expression may, since the bounds are then worked out for it. Its text can change with cvxpy."""
        return isinstance(other, ExpressionLoss) and other.task == self.task

    def value(self, scores: Floats, y: Floats) -> Floats:
        scores, y = np.broadcast_arrays(np.atleast_1d(np.asarray(scores, float)), y)
        if self.of_errors:
            return self._on(y).loss(self.unit * (scores - y)) / self.factor
        return self._on(signs(y) if self.task == "binary" else y).loss(scores)

    def pieces(self, scores: Floats, y: Floats) -> Pieces:
        """From differences, which are good enough for a default or a first guess, and which no proof uses."""
        step = DIFFERENCE * ((float(np.abs(scores - y).mean()) or 1.0) if self.of_errors else 1.0)
        below, values, above = (self.value(scores + move, y) for move in (-step, 0, step))
        with np.errstate(invalid="ignore"):
            slopes, curvatures = (above - below) / (2 * step), (above - 2 * values + below) / step**2
        slopes, curvatures = np.nan_to_num([slopes, curvatures], posinf=0, neginf=0)
        return Pieces(values[None], slopes[None], np.maximum(curvatures, 0)[None])

    def domain(self, y: Floats) -> tuple[Floats, Floats]:
        low, high = self._on(y).slope_range
        return low * (self.unit / self.factor), high * (self.unit / self.factor)

    def conjugate(self, slopes: Floats, y: Floats) -> Floats:
        rows = self._on(y)
        width = self.unit * float(y.std() or 1) if self.link is IDENTITY else 1.0
        bound = conjugate_bound(rows.loss, slopes * (self.factor / self.unit), rows.inside, width) / self.factor
        bound = np.where((slopes == 0) & rows.expression.is_nonneg(), np.minimum(bound, 0), bound)
        return bound + slopes * y if self.of_errors else bound

    def to_cvxpy(self, scores: Any, y: Floats) -> Any:
        if self.unit == self.factor == 1:
            return self.formula(scores, y)
        expression = self.formula(self.unit * scores, self.unit * y) / self.factor
        if 1 / LOPSIDED < self.unit < LOPSIDED:
            return expression
        with np.errstate(all="ignore"):
            return balanced(expression, y + np.resize([1.0, -1.0], len(y)))

    def has_edges(self, y: Floats) -> bool:
        return self._on(y).has_edges

    def check_targets(self, y: Floats) -> None:
        rows = self._on(y)  # which checks that it is convex for these targets too
        if len(empty := np.flatnonzero(np.isinf(rows.loss(rows.inside)))):
            raise InputError(f"{self} is not finite for the target {y[empty[0]]:g}, at any score that was tried.")

    def in_units(self, unit: float) -> tuple[Loss, float] | None:
        if not self.of_errors:
            return None
        if unit == 1:
            return self, 1.0
        # Errors of one unit may lie on a flat part, or outside the domain.
        sizes = np.abs(self.value(unit * np.array([1, -1, 3, -3, 0.1, -0.1, 0]), np.zeros(7)))
        factor = next((float(size) for size in sizes if 0 < size < np.inf), 1.0)
        return replace(self, unit=self.unit * unit, factor=self.factor * factor), factor

    @cached_property
    def link(self) -> Link | None:
        return self.given_link or super().link

    def steepest(self, scores: Floats, y: Floats) -> float:
        if not (self.task == "binary" or (self.of_errors and self.link is IDENTITY)):
            raise InputError(
                f"Declared bounds need a loss of two classes, or of z - y alone, and {self} is not proved to be one."
            )
        step = DIFFERENCE * float(np.abs(scores).max())
        # A chord that leads outwards is at least as steep as the loss.
        with np.errstate(invalid="ignore"):
            steepest = float(np.max(self.value(scores + step * np.sign(scores), y) - self.value(scores, y))) / step
        if not (steepest < np.inf and self.conjugate(0 * y, y).max() <= 1e-12 * self.value(scores, y).max()):
            raise InputError(f"{self} must be finite within the declared bounds, and never negative.")
        return steepest * (1 + 1e-9)

    def _on(self, y: Floats) -> "_OnRows":
        """The expression for these targets. That of a loss of errors is for targets of 0, and so serves any."""
        y, kept = np.zeros(len(y)) if self.of_errors else np.array(y, float), self.formula.kept
        for rows in list(kept):
            if np.array_equal(rows.y, y):
                return rows
        rows = _OnRows(y, _stated(self.formula, y))
        kept[:] = [rows, *kept[: KEPT - 1]]
        return rows


@dataclass(frozen=True, eq=False)
class _OnRows:
    """The expression for some targets."""

    y: Floats
    expression: Any

    @cached_property
    def loss(self) -> Callable[[Floats], Floats]:
        return evaluator(self.expression)

    @cached_property
    def has_edges(self) -> bool:
        return bool(domain_of(self.expression))

    @cached_property
    def slope_range(self) -> tuple[Floats, Floats]:
        return last_slope(self.loss, len(self.y), -1), last_slope(self.loss, len(self.y), 1)

    @cached_property
    def inside(self) -> Floats:
        """For each row a score at which the loss is finite, if one is found near the target or near 0."""
        scores = np.zeros(len(self.y))
        outside = np.isinf(self.loss(scores))
        for guess in (origin + move for move in MOVES for origin in (self.y, 0 * self.y)):
            if not outside.any():
                break
            scores = np.where(outside, guess, scores)
            outside = np.isinf(self.loss(scores))
        return scores


def _stated(function: Callable[[Any, Any], Any], y: Floats) -> Any:
    """The losses of these targets, checked."""
    import cvxpy as cp

    scores = cp.Variable(len(y), name="z")
    try:
        with np.errstate(all="ignore"):
            expression = function(scores, y)
    except InputError:
        raise
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(
            f"The loss could not be stated for {len(y)} rows. It must take a cvxpy vector of scores and an array of "
            f"targets, of any one length: {error}"
        ) from error
    check_convex(expression, scores, "loss")
    if expression.shape != y.shape:
        raise InputError(
            f"The loss must have one entry for each row, but has the shape {expression.shape} for {len(y)} rows. "
            "Leave out any sum, and multiply rows with cvxpy.multiply."
        )
    return expression


def _values(function: Callable[[Any, Any], Any], scores: Floats, y: Floats) -> Floats:
    return evaluator(_stated(function, y))(scores)


def _with_variable_targets(function: Callable[[Any, Any], Any]) -> Any:
    """The expression with a variable for y as well, or None if the function needs y to be an array."""
    import cvxpy as cp

    try:
        return function(cp.Variable(len(SCORES), name="z"), cp.Variable(len(SCORES), name="y"))
    except Exception:  # NumPy and cvxpy refuse a variable with errors of many kinds, and with a bare Exception
        return None


def _depends_on_errors(expression: Any) -> bool:
    """Whether each affine part stays as it is when z and y rise alike. For an affine part one trial proves that."""
    if not expression.variables():
        return True
    if not expression.is_affine():
        return all(_depends_on_errors(each) for each in expression.args)
    before, after = (evaluator(expression)(level) for level in (0 * SCORES, SCORES))
    return bool(np.allclose(before, after, rtol=1e-14, atol=0))
