"""The Wasserstein ball, whose adversary moves the rows and leaves their weights."""

import math
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ...data.tables.arrays import Floats, as_floats, as_number
from ...errors import CertificateError, InputError
from ...storage import Stored
from ..groups import Groups
from .base import Ball, WorstCase
from .forms import drop_smallest

DUAL_NORMS = {1.0: np.inf, 2.0: 2.0, np.inf: 1.0}


@dataclass(frozen=True)
class Wasserstein(Ball):
    """The rows may be moved at a mean cost of `radius`: `|dx / scale|` in `norm`, plus `label_cost` times `|dy|`.

    A change of class counts as a `|dy|` of 1. For the squared loss the mean of the cost is a root mean square.

    Attributes:
        norm: 1, 2 or `numpy.inf`.
        label_cost: Infinite, unless labels or targets may change too.
        scale: The unit of each column. None is 1 in a `Problem`, and the standard deviation in an estimator.
    """

    name = "wasserstein"
    norm: float = 2.0
    label_cost: float = np.inf
    scale: tuple[float, ...] | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not any(np.array_equal(self.norm, norm) for norm in DUAL_NORMS):
            raise InputError(f"The norm of Wasserstein must be 1, 2 or numpy.inf, not {self.norm!r}.")
        fixed = np.array_equal(self.label_cost, np.inf)
        object.__setattr__(self, "norm", float(self.norm))
        object.__setattr__(
            self, "label_cost", np.inf if fixed else as_number(self.label_cost, "label_cost", strict=True)
        )
        if self.scale is not None:
            if (scale := as_floats(self.scale, "The scale of Wasserstein")).min() <= 0:
                raise InputError("The scale of Wasserstein must be positive.")
            object.__setattr__(self, "scale", tuple(scale.tolist()))

    def reply(self, values: Floats, shares: Floats) -> WorstCase:
        raise InputError("A Wasserstein ball moves rows, so losses alone have no worst case. Use Problem.evaluate.")

    def distance(self, weights: Floats, shares: Floats) -> float:
        return 0.0 if np.abs(weights / shares - 1).max() <= 1e-13 else np.inf

    def measured_in(self, scale: Floats) -> Ball:
        return replace(self, scale=tuple(scale)) if self.scale is None else self

    def bound(self, loss: Any, y: Floats, width: int, groups: Groups | None) -> Ball:
        steepness = max(float(np.abs(end).max()) for end in loss.domain(y))
        if groups is not None:
            raise InputError("A Wasserstein ball moves rows, so it takes no groups. Use TV, CVaR, ChiSquare or KL.")
        if loss.task == "multiclass" or (steepness == np.inf and not loss.quadratic):
            raise InputError(
                f"Wasserstein cannot be used with {loss}. It takes the squared loss, and the losses of bounded slope "
                "with one score per row: hinge, logistic, binomial, absolute, quantile and huber. For more than two "
                "classes, use sklearn.multiclass.OneVsRestClassifier."
            )
        if self.label_cost < np.inf and loss.task == "regression" and (loss.quadratic or not loss.in_units(1.0)):
            raise InputError(f"Wasserstein has no exact form for {loss} with targets that move. Leave out label_cost.")
        if self.scale is not None and len(self.scale) != width:
            raise InputError(f"The scale of Wasserstein has {len(self.scale)} entries, but X has {width} columns.")
        return Transport(
            radius=self.radius,
            norm=self.norm,
            label_cost=self.label_cost,
            scale=np.array(self.scale or np.ones(width)),
            loss=loss,
            steepness=steepness,
        )


@dataclass(frozen=True, eq=False)
class Moves(Stored, record="moves"):
    """What a Wasserstein adversary does, as dual variables.

    Attributes:
        shift: u, one entry per column: moving the rows adds at least `u . coef` to the mean loss.
        flips: The part of each row whose label is changed, or None if labels stay.
        slopes: A slope of the loss on that part.
    """

    shift: Floats
    flips: Floats | None = None
    slopes: Floats | None = None


@dataclass(frozen=True, eq=False, repr=False)
class Transport(Ball):
    """`Wasserstein` for one loss. With N the dual norm of `scale * coef`, L the `steepness` and k the `label_cost`:

    labels stay       mean loss + r L N
    targets move      mean loss + r L max(N, 1 / k)
    classes change    the least r t + mean max(loss(y), loss(-y) - k t) over t >= L N
    squared loss      (root mean square error + r N)^2
    """

    moves_rows = True
    norm: float
    label_cost: float
    scale: Floats
    loss: Any
    steepness: float

    def __repr__(self) -> str:
        return repr(Wasserstein(self.radius, self.norm, self.label_cost))

    @property
    def flips(self) -> bool:
        """Whether rows can change their class."""
        return self.loss.task == "binary" and self.label_cost < np.inf and self.radius > 0

    @property
    def floor(self) -> float:
        """The N below which it is cheaper to move the targets."""
        return 1 / self.label_cost if self.loss.task == "regression" else 0.0

    def size(self, coef: Floats) -> float:
        """N."""
        return float(np.linalg.norm(self.scale * coef, DUAL_NORMS[self.norm]))

    def spent(self, shift: Floats) -> float:
        """The dual norm of N, at u."""
        return float(np.linalg.norm(shift / self.scale, self.norm))

    def reply(self, values: Floats, shares: Floats) -> WorstCase:
        """What reweighting alone can do: nothing."""
        return WorstCase(float(shares @ values), shares, 0.0)

    def distance(self, weights: Floats, shares: Floats) -> float:
        return Wasserstein(0.0).distance(weights, shares)

    def form(self, shares: Floats) -> Any:
        return self

    def excess(self, shares: Floats) -> float:
        return np.inf if self.radius else 0.0

    def reply_at(self, losses: Floats, shares: Floats, scores: Floats, y: Floats, coef: Floats) -> WorstCase:
        mean, size = float(shares @ losses), self.size(coef)
        if self.loss.quadratic:
            root = math.sqrt(mean) + self.radius * size
            return WorstCase(root * root, shares, 2 * root * size)
        price = self.steepness * max(size, self.floor)
        if self.loss.task == "binary" and self.label_cost < np.inf:
            added, price = self.flipped(self.loss.value(scores, -y) - losses, shares, price)
            return WorstCase(mean + added, shares, price)
        return WorstCase(mean + self.radius * price, shares, price)

    def flipped(self, gains: Floats, shares: Floats, price: float) -> tuple[float, float]:
        """What the radius adds, and its last unit, if that earns `price` on the columns or a gain on a label."""
        if self.radius < self.label_cost:  # otherwise every label can change
            price = max(price, -drop_smallest(-gains, shares, self.radius / self.label_cost)[1] / self.label_cost)
        return self.radius * price + float(shares @ np.maximum(gains - self.label_cost * price, 0)), price

    def gain(self, moves: Moves, shares: Floats, slopes: Floats) -> float:
        spent = self.spent(moves.shift)
        if moves.flips is not None and not (self.flips and moves.flips.min() >= 0 and moves.flips.max() <= 1):
            raise CertificateError("The adversary changes labels in a way that the ball does not allow.")
        if self.loss.quadratic and self.radius:
            # (R + r N)^2 >= 2 s (R + r N) - s^2, for the least s at which both the slopes and u are within reach.
            return min(float(shares @ slopes**2) - (spent / self.radius) ** 2, 0) / 4
        used = spent / self.steepness if self.steepness < np.inf else spent and np.inf
        used += 0 if moves.flips is None else self.label_cost * float(shares @ moves.flips)
        if not used <= self.radius * (1 + 1e-12):
            raise CertificateError(f"The adversary's moves cost {used}, which is more than the radius {self.radius}.")
        return self.floor and self.steepness * (self.radius - used) * self.floor

    def leeway(self, moves: Moves) -> Any:
        return 1e-10 / len(self.scale) * self.spent(moves.shift) * self.scale

    def rescaled(self, loss: Any, y: Floats, stretch: Floats, unit: float) -> Ball:
        steepness = max(float(np.abs(end).max()) for end in loss.domain(y))
        return Transport(
            radius=self.radius,
            norm=self.norm,
            label_cost=self.label_cost * unit,
            scale=self.scale / stretch / unit,
            loss=loss,
            steepness=steepness,
        )

    def state(self, loss: Any, y: Floats, shares: Floats, scores: Any, levels: Any, coef: Any) -> tuple[Any, dict]:
        """The cvxpy objective, and its constraints by the name of their multipliers."""
        import cvxpy as cp

        scaled, size = cp.Variable(coef.shape, name="scaled"), cp.Variable(name="size")
        named = {"shift": coef - cp.multiply(1 / self.scale, scaled) == 0, "floor": size >= self.floor}
        named["size"] = cp.norm(scaled, DUAL_NORMS[self.norm]) <= size
        if self.loss.quadratic:
            root = cp.Variable(name="root")
            named["root"] = cp.norm(cp.multiply(np.sqrt(shares), scores - y)) + self.radius * size <= root
            return cp.square(root), named
        named["losses"] = loss.to_cvxpy(scores, y) <= levels
        if self.flips:
            others = cp.Variable(len(y), name="others")
            named["flipped scores"] = scores - others == 0
            named["flips"] = loss.to_cvxpy(others, -y) - self.label_cost * self.steepness * size <= levels
        return shares @ levels + self.radius * self.steepness * size, named
