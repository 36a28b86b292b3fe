"""A ball that is written only in cvxpy. Its worst case is bounded by the duals of its conic form."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from ...data.matrices.table import Table, as_dense
from ...data.tables.arrays import Floats, Matrix
from ...errors import CertificateError, InputError, SolverError
from ...storage import Stored
from ..expressions import Formula, balanced, check_convex, evaluator, spelt
from ..groups import Groups
from .base import Ball, WorstCase
from .cones import ConicSet
from .forms import MEAN, Band

DUALS = "ball duals"  # the name of their cvxpy variable
DENSE = 20_000_000  # cells, up to which a function is given X as an array however it was held
LOOSE = 1e-5  # of the range of the values: a worst case that is known only to this is an error
SHARES = np.array([0.1, 0.3, 0.15, 0.25, 0.2])  # on which a function is tried
# For each table in use, the sets that were stated on it. A path or a search then states each one once.
_STATED: "WeakKeyDictionary[Table, list[_Distance]]" = WeakKeyDictionary()


@dataclass(frozen=True, repr=False)
class ExpressionBall(Stored, Ball, record="cvxpy ball", from_cvxpy=True):
    """`formula(q, p) <= radius`, or `formula(q, p, X) <= radius`. `Ball.from_cvxpy` makes one."""

    name = "cvxpy"
    formula: Formula
    takes_features: bool = False

    @classmethod
    def checked(cls, function: Callable[..., Any], radius: float) -> "ExpressionBall":
        """Try the function on a few rows. One that suits only the rows to come is checked when they do."""
        import cvxpy as cp

        if not callable(function):
            raise InputError("from_cvxpy takes a function of the weights and the shares, such as lambda q, p: ...")
        parameters = inspect.signature(function).parameters.values()
        needed = sum(each.default is each.empty and each.kind <= each.POSITIONAL_OR_KEYWORD for each in parameters)
        if needed not in (2, 3):
            raise InputError("A ball's function takes q and p, or q, p and the rows X.")
        weights, takes_features = cp.Variable(len(SHARES), name="q"), needed == 3
        features = [np.vander(SHARES, 2)] if takes_features else []
        try:
            with np.errstate(all="ignore"):
                expression = function(weights, SHARES, *features)
        except Exception:  # cvxpy refuses some shapes with a bare one. A fault of the function shows again later.
            return cls(radius, Formula(function, getattr(function, "__name__", "function")), takes_features)
        formula = Formula(function, spelt(expression))
        _Distance.checked(formula, SHARES, weights, expression)
        return cls(radius, formula, takes_features)

    def __repr__(self) -> str:
        return f"Ball.from_cvxpy({self.formula}, radius={self.radius})"

    def matches(self, other: object) -> bool:
        return isinstance(other, ExpressionBall) and other.radius == self.radius

    def on_rows(self, table: Table, shares: Floats, groups: Groups | None) -> Ball:
        if groups is not None:
            if self.takes_features:
                raise InputError(f"{self} depends on the rows' features, so it takes no groups.")
            shares = groups.totals(shares)
        stated = _STATED.setdefault(table, [])
        for distance in stated:
            if distance.formula == self.formula and np.array_equal(distance.shares, shares):
                break
        else:
            distance = _Distance.stated(self.formula, shares, *([_features(table)] if self.takes_features else []))
            stated.append(distance)
        return StatedBall(self.radius, distance)

    def reply(self, values: Floats, shares: Floats) -> WorstCase:
        return self._around(shares).reply(values, shares)

    def distance(self, weights: Floats, shares: Floats) -> float:
        return self._around(shares).distance(weights, shares)

    def to_cvxpy(self, losses: Any, shares: Floats) -> tuple[Any, list[Any]]:
        return self._around(shares).to_cvxpy(losses, shares)

    def _around(self, shares: Floats) -> "StatedBall":
        if self.takes_features:
            raise InputError(f"{self} depends on the rows, so losses alone have no worst case. Use Problem.evaluate.")
        return StatedBall(self.radius, _Distance.stated(self.formula, shares))


@dataclass(frozen=True, eq=False, repr=False)
class StatedBall(Ball):
    """An `ExpressionBall` around given shares. With `weights` and `duals` it replies at once, and calls no solver."""

    stated: "_Distance"
    weights: Floats | None = field(default=None, kw_only=True)
    duals: Floats | None = field(default=None, kw_only=True)

    def __repr__(self) -> str:
        return repr(ExpressionBall(self.radius, self.stated.formula))

    def reply(self, values: Floats, shares: Floats) -> WorstCase:
        """The value is a proved upper bound, which the weights reach to the accuracy of a solver."""
        if self.radius == 0:
            return WorstCase(float(shares @ values), shares.copy(), np.inf)
        if not np.isfinite(values).all():
            return WorstCase(np.inf, shares.copy(), np.inf)
        if values.min() == values.max():
            return WorstCase(float(values[0]), shares.copy(), 0.0)
        conic = self._conic
        weights = self.weights
        duals = self.duals
        if weights is None or duals is None:
            weights, duals = conic.solved(values, self._level)
            weights, duals = self.pull_in(weights, shares), conic.mended(duals)
            gap = conic.bound(values, self._level, duals) - weights @ values
            if gap > LOOSE * np.ptp(values) + 1e-12 * np.abs(values).max():
                raise SolverError(f"Clarabel did not find the worst case over {self}. Are some shares minute?")
        bound = min(conic.bound(values, self._level, duals), float(values.max()))
        return WorstCase(bound, weights, float(-conic.on_level @ duals))

    def given(self, weights: Floats, duals: Floats) -> Ball:
        if np.shape(duals) != self._conic.constant.shape:
            raise CertificateError(f"The adversary's duals do not fit the conic form of {self}.")
        return replace(self, weights=weights, duals=self._conic.mended(duals))

    def distance(self, weights: Floats, shares: Floats) -> float:
        if self.radius == 0:
            return float(np.abs(weights - shares).sum())
        return float(self.stated.value(weights)) - self.stated.at_shares

    def form(self, shares: Floats) -> Band | None:
        return MEAN if self.radius == 0 else None

    def to_cvxpy(self, losses: Any, shares: Floats) -> tuple[Any, list[Any]]:
        if self.radius == 0:
            return MEAN.to_cvxpy(losses, shares)
        return self._conic.to_cvxpy(losses, self._level, DUALS)

    @cached_property
    def _conic(self) -> ConicSet:
        return self.stated.conic(self.radius)

    @property
    def _level(self) -> float:
        return self.radius + self.stated.at_shares


@dataclass(frozen=True, eq=False)
class _Distance:
    """The expression for some shares, in the variable `weights`."""

    formula: Formula
    shares: Floats
    weights: Any
    expression: Any

    @classmethod
    def stated(cls, formula: Formula, shares: Floats, *features: Any) -> "_Distance":
        import cvxpy as cp

        weights = cp.Variable(len(shares), name="q")
        try:
            expression = formula(weights, shares, *features)
        except (TypeError, ValueError, RuntimeError) as error:
            raise InputError(
                f"The ball could not be stated for {len(shares)} weights: {error}. Rows of weight 0 are left out, and "
                "a fold has rows of its own, so a ball that depends on the rows should take them: lambda q, p, X: ..."
            ) from error
        return cls.checked(formula, shares, weights, expression)

    @classmethod
    def checked(cls, formula: Formula, shares: Floats, weights: Any, expression: Any) -> "_Distance":
        import cvxpy as cp

        check_convex(expression, weights, "ball's distance")
        if expression.size != 1:
            raise InputError(f"The ball's distance must be one number, but has the shape {expression.shape}.")
        distance = cls(formula, shares, weights, cp.reshape(expression, (), order="C"))
        if not abs(distance.at_shares) <= 1e-8:
            raise InputError(f"The ball's distance must be 0 at q = p, but is {distance.at_shares:.3g} there.")
        return distance

    @cached_property
    def value(self) -> Callable[[Floats], Any]:
        return evaluator(self.expression)

    @cached_property
    def at_shares(self) -> float:
        """Zero but for rounding, which is taken off every distance so that p itself is in every ball."""
        return float(self.value(self.shares))

    def conic(self, radius: float) -> ConicSet:
        """The conic form, scaled at a point near the edge of this ball. Radii of like size share one."""
        move = _typical_move(self.shares)
        for halvings in range(0, 40, 2):
            point = self.shares + move / 2**halvings
            if self.value(point) - self.at_shares <= 4 * radius:
                break
        if halvings not in self._conics:
            size = float(self.value(point) - self.at_shares)
            size = size if 0 < size < np.inf else 1.0
            conic = ConicSet.below(balanced(self.expression, point), self.weights, size)
            self._conics[halvings] = conic.equilibrated() if np.ptp(self.shares) else conic
        return self._conics[halvings]

    @cached_property
    def _conics(self) -> dict[int, ConicSet]:
        return {}


def _typical_move(shares: Floats) -> Floats:
    """Cut the largest share to the next, and triple every other one from there, so that even a share near 1 moves."""
    moved = np.where(shares > 0, shares, 1 / len(shares))
    order = np.argsort(moved, kind="stable")
    moved[order[-1]] = moved[order[-2:]].min()
    moved[order[-2::-2]] *= 3
    return moved / moved.sum() - shares


def _features(table: Table) -> Matrix:
    X = table.whole()
    return as_dense(X) if X.shape[0] * X.shape[1] <= DENSE else X
