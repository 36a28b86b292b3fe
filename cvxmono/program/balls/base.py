"""What a ball is: the weightings of the rows that an adversary may choose, around the reference weights p."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from inspect import isfunction
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from ...data.matrices.table import Table
from ...data.tables.arrays import Floats, as_floats, as_number, as_shares
from ...errors import CertificateError, InputError
from ..groups import Groups
from ..parts import Part
from .forms import Band, Divergence


@dataclass(frozen=True)
class WorstCase:
    """The adversary's best reply to fixed values.

    Attributes:
        value: The greatest weighted mean over the ball.
        weights: Weights in the ball that attain it.
        multiplier: The multiplier of the radius: how fast `value` grows with it.
    """

    value: float
    weights: Floats
    multiplier: float

    def __post_init__(self) -> None:
        # A value that is not finite comes from a solver's iterate that overflowed, and is no fault of the ball.
        if self.multiplier is None or (math.isnan(self.multiplier) and math.isfinite(self.value)):
            raise InputError(
                f"A ball's reply gave the multiplier {self.multiplier}. It must be the worst case's derivative in the "
                "radius: a number, or infinity."
            )


@dataclass(frozen=True)
class Ball(Part, ABC):
    """Subclass this as a frozen dataclass to add a ball. At radius 0 every ball holds p alone.

    Attributes:
        radius: The greatest `distance` from p.
    """

    largest_radius: ClassVar[float] = np.inf
    moves_rows: ClassVar[bool] = False
    radius: float

    def __post_init__(self) -> None:
        name = f"The radius of {type(self).__name__}"
        object.__setattr__(self, "radius", as_number(self.radius, name, high=self.largest_radius))

    @staticmethod
    def from_cvxpy(function: Callable[..., Any], radius: float) -> "Ball":
        """The ball `function(q, p) <= radius`. It is solved through cvxpy, and certified as any other is.

        Args:
            function: From a cvxpy vector of weights q and an array of shares p, to one convex number that is 0 at
                `q = p`. If it takes a third argument, that is X without its rows of weight 0, so that each fold of a
                search gets a ball of its own.
            radius: At 0 the ball holds p alone.

        Raises:
            InputError: If cvxpy's rules do not prove it convex.
        """
        return Ball.in_cvxpy.checked(function, radius)

    def worst_case(self, values: ArrayLike, weights: ArrayLike | None = None) -> WorstCase:
        """Maximise the weighted mean of `values` over the ball around `weights`. A row of weight 0 is absent."""
        checked = as_floats(values, "values")
        shares = as_shares(weights, len(checked), "weights")
        present = shares > 0
        found = self.reply(checked[present], shares[present])
        shares[present] = found.weights
        return WorstCase(found.value, shares, found.multiplier)

    @abstractmethod
    def reply(self, values: Floats, shares: Floats) -> WorstCase:
        """`worst_case` for checked values and positive shares that sum to 1."""

    @abstractmethod
    def distance(self, weights: Floats, shares: Floats) -> float:
        """How far a distribution lies from p."""

    def form(self, shares: Floats) -> Band | Divergence | None:
        """The ball in a shape that the native solver knows. None sends every solve through cvxpy."""
        return None

    def to_cvxpy(self, losses: Any, shares: Floats) -> tuple[Any, list[Any]]:
        """An objective and constraints whose minimum is the worst-case mean of the cvxpy variable `losses`."""
        form = self.form(shares)
        if not isinstance(form, Band):
            raise NotImplementedError(f"{type(self).__name__} needs a to_cvxpy method, or a form that is a Band.")
        return form.to_cvxpy(losses, shares)

    def measured_in(self, scale: Floats) -> "Ball":
        """The ball that an estimator uses, given the standard deviations of the columns."""
        return self

    def on_rows(self, table: Table, shares: Floats, groups: Groups | None) -> "Ball":
        """The ball for these rows, if it is stated anew for each table."""
        return self

    def given(self, weights: Floats, duals: Floats) -> "Ball":
        """The same ball, whose `reply` is bounded by these duals of its cvxpy form, and so calls no solver."""
        raise CertificateError(f"The answer holds duals for a ball in cvxpy, which {self} is not.")

    def bound(self, loss: Any, y: Floats, width: int, groups: Groups | None) -> "Ball":
        """The ball as the judge and the solvers use it on these rows. It refuses a loss that it cannot take."""
        return self

    def rescaled(self, loss: Any, y: Floats, stretch: Floats, unit: float) -> "Ball":
        """A bound ball for scaled coefficients `stretch * w`, and scores and targets in this `unit`."""
        return self

    def reply_at(self, losses: Floats, shares: Floats, scores: Floats, y: Floats, coef: Floats) -> WorstCase:
        """The worst case of a model. A ball that only reweights the rows needs nothing but their losses."""
        return self.reply(losses, shares)

    def gain(self, moves: Any, shares: Floats, slopes: Floats) -> float:
        """What moving the rows adds to the lower bound, beyond its force on the coefficients."""
        raise CertificateError(f"The adversary moves rows, which {self} does not allow.")

    def leeway(self, moves: Any) -> Any:
        """A change in that force which the moves could take on at no cost beyond rounding."""
        return 0.0

    @property
    def relaxation(self) -> "Ball":
        """A ball whose program is convex, and whose worst case is never larger. Its optimum is found first."""
        return self

    def is_convex(self, shares: Floats) -> bool:
        """Whether it equals its relaxation for all values."""
        return True

    def pull_in(self, weights: Floats, shares: Floats) -> Floats:
        """Bring a distribution that lies just outside the ball into it. This one needs a convex distance."""
        distance = self.distance(weights, shares)
        return weights if distance <= self.radius else shares + self.radius / distance * (weights - shares)


def as_ball(ball: object) -> Ball:
    """Check that a setting is a ball."""
    if not isinstance(ball, Ball):
        hint = " Wrap a cvxpy function in Ball.from_cvxpy, with a radius." if isfunction(ball) else ""
        raise InputError(f"ball must be a ball such as cvxmono.TV(0.05), not {ball!r}.{hint}")
    return ball
