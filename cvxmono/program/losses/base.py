"""What a loss is: a convex, non-negative function of a row's score and target. It never sees X."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from inspect import isfunction
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np

from ...data.tables.arrays import Floats
from ...errors import InputError
from ..balls.forms import drop_smallest
from ..parts import Part
from .links import IDENTITY, LOG, LOGIT, Link

LOG_SPAN = 100  # of offsets under a log link


class Pieces(NamedTuple):
    """A loss as the maximum of smooth convex pieces, with their derivatives in the score.

    Each array has a row per piece and a column per data row. `curvatures` is None when every piece is linear.
    A multiclass loss has one piece, `slopes` of shape (rows, classes), and as `curvatures` the rows c of that shape
    for which its Hessian is diag(c) - c c'.
    """

    values: Floats
    slopes: Floats
    curvatures: Floats | None = None


def highest(pieces: Pieces, scores: Floats) -> tuple[Floats, Floats, Floats | None]:
    """The value, slope and curvature of each row's highest piece."""
    values, slopes, curvatures = pieces
    if scores.ndim == 2:
        return values[0], slopes, curvatures
    value = values[0]
    slope = slopes[0]
    curvature = None if curvatures is None else curvatures[0]
    for piece in range(1, len(values)):
        # Arithmetic is quicker than np.where, whose branches are mispredicted on shuffled rows.
        higher = 1.0 * (values[piece] > value)
        lower = 1 - higher
        value, slope = np.maximum(value, values[piece]), lower * slope + higher * slopes[piece]
        if curvatures is not None:
            curvature = lower * curvature + higher * curvatures[piece]
    return value, slope, curvature


class Loss(Part, ABC):
    """Subclass this as a frozen dataclass to add a loss.

    Attributes:
        name: What `loss=` calls it.
        task: The targets it takes: -1 and 1, class numbers from 0, or real numbers.
        vanishes: Whether it only tends to zero as the margin grows, so that separable data has no minimiser.
        quadratic: Whether it is `(z - y)^2`, which has a Wasserstein worst case though its slope is unbounded.
        likelihood: Whether the scores of a classifier are log odds.
        many: The loss that takes the place of a binary one when there are more classes.
        temperature: A classifier's default penalty over that of the logistic loss. A margin loss reaches smaller
            scores than a likelihood, so it needs a firmer one.
    """

    task: ClassVar[Literal["binary", "multiclass", "regression"]]
    vanishes: ClassVar[bool] = False
    quadratic: ClassVar[bool] = False
    likelihood: ClassVar[bool] = False
    many: "ClassVar[type[Loss] | None]" = None
    temperature: ClassVar[float] = 4.0

    @staticmethod
    def from_cvxpy(function: Callable[[Any, Any], Any], *, task: str | None = None, link: Link | None = None) -> "Loss":
        """A loss from its cvxpy expression alone. It is solved through cvxpy, and certified as any other is.

        Args:
            function: From a cvxpy vector of scores z and an array of targets y, to a convex expression with one loss
                for each row: `lambda z, y: cp.pos(cp.abs(z - y) - 0.5)`.
            task: "regression", or "binary" for labels, which arrive as -1 and 1. By default a function of the margin
                `y z` is binary, and any other is a regression.
            link: How a regression's score stands for its target, if that is not the identity, log or logit.

        Raises:
            InputError: If cvxpy's rules do not prove it convex, or it mixes rows.
        """
        return Loss.in_cvxpy.checked(function, task, link)

    @abstractmethod
    def pieces(self, scores: Floats, y: Floats) -> Pieces:
        """The smooth pieces whose maximum is the loss."""

    @abstractmethod
    def domain(self, y: Floats) -> tuple[Floats | float, Floats | float]:
        """The least and greatest slope of the loss, which bound the domain of its conjugate."""

    @abstractmethod
    def conjugate(self, slopes: Floats, y: Floats) -> Floats:
        """`sup_z slope*z - loss(z, y)` for each row, given slopes inside the domain."""

    @abstractmethod
    def to_cvxpy(self, scores: Any, y: Floats) -> Any:
        """The row losses as a convex cvxpy expression."""

    def value(self, scores: Floats, y: Floats) -> Floats:
        """The loss of each row. Two classes are -1 and 1, or 0 and 1."""
        return self.pieces(scores, signs(y) if self.task == "binary" else y).values.max(axis=0)

    def clip(self, slopes: Floats, y: Floats) -> Floats:
        """Move slopes into the domain of the conjugate."""
        low, high = self.domain(y)
        return np.minimum(np.maximum(slopes, low), high)

    def has_edges(self, y: Floats) -> bool:
        """Whether it is infinite at some scores. Its slope at an edge of its domain can be of any size."""
        return False

    def steepest(self, scores: Floats, y: Floats) -> float:
        """The largest size of a slope within these corners of the scores and targets."""
        return float(np.abs(self.pieces(scores, y).slopes).max())

    def in_units(self, unit: float) -> "tuple[Loss, float] | None":
        """For a loss of `z - y` alone: `(other, factor)` with `loss(unit*z, unit*y) == factor * other(z, y)`.

        It lets the solvers centre and scale the targets. None leaves them as they are.
        """
        return None

    def around(self, y: Floats, offset: float, shares: Floats) -> "tuple[Loss, Floats, float, float, float]":
        """`(other, targets, offset, unit, factor)` with `loss(offset + unit*z, y) == factor * other(z, targets)`."""
        if not self.in_units(1.0):
            return self, y, 0.0, 1.0, 1.0
        sizes = np.abs(y - offset)
        unit = float(max(shares @ sizes, 1e-4 * sizes.mean())) or 1.0  # an adversary can raise the light rows
        other, factor = self.in_units(unit) or (self, 1.0)
        return other, (y - offset) / unit, offset, unit, factor

    @property
    def link(self) -> Link | None:
        """The identity, log or logit link, whichever makes the loss least at the target. Set it if it is another."""
        if self.task != "regression" or self.in_units(1.0):
            return IDENTITY
        y = np.array([0.2, 0.7])
        for link in IDENTITY, LOG, LOGIT:
            with np.errstate(all="ignore"):
                below, at, above = (self.value(link.forward(y) + step, y) for step in (-0.05, 0, 0.05))
            if np.all((at <= below) & (at <= above) & (at < np.inf)):
                return link
        return None

    def least_seen(self, y: Floats) -> Floats:
        """Each row's least loss at the score of its target and a few others, for a loss with one score."""
        with np.errstate(all="ignore"):
            trials = [(self.link or IDENTITY).forward(y), *(np.full(len(y), score) for score in (0, 1, -1, 30, -30))]
            return np.fmin.reduce([self.value(scores, y) for scores in trials])

    def check_targets(self, y: Floats) -> None:
        """Raise `InputError` for a regression target outside the loss's domain."""
        return

    def check_offset(self, offset: Floats) -> None:
        """Raise `InputError` for offsets whose exponentials could be no exposures, and would overflow."""
        if self.link is LOG and np.ptp(offset) > LOG_SPAN:
            raise InputError(
                f"offset runs from {offset.min():g} to {offset.max():g}, but under a log link it may span only "
                f"{LOG_SPAN}. If these are exposures, pass their logarithms."
            )

    def baseline(self, y: Floats, shares: Floats) -> float:
        """A constant score that suits a regression's targets: their median, or the link of their mean."""
        if (link := self.link) in (IDENTITY, None):
            # Just off a half, so that rounding cannot tell weights from repeated rows.
            return drop_smallest(y, shares, 0.5 - 1e-9)[1]
        return float(link.forward(shares @ y))

    def working_targets(self, y: Floats, shares: Floats) -> tuple[Floats, float | None]:
        """Targets t in units of the score and, under a link, the h for which the loss is about `h (z - t)^2 / 2`."""
        if self.link not in (IDENTITY, None):
            scores = np.full(len(y), self.baseline(y, shares))
            values, slopes, curvatures = self.pieces(scores, y)
            if len(values) == 1 and curvatures is not None and (curvature := float(shares @ curvatures[0])) > 0:
                return scores - slopes[0] / curvature, curvature
        return y, None


def signs(y: Any) -> Floats:
    """The labels of two classes as -1 and 1."""
    y = np.asarray(y)
    if y.dtype.kind == "f" and (np.abs(y) == 1).all():
        return y
    if y.dtype.kind not in "biuf" or not any(np.isin(y, (low, 1)).all() for low in (0, -1)):
        raise InputError(f"A loss of two classes takes the labels -1 and 1, or 0 and 1, not {np.unique(y)[:5]}.")
    return np.where(y > 0, 1.0, -1.0)


def as_loss(loss: object) -> Loss:
    """Turn a name or a `Loss` into a `Loss`."""
    if not isinstance(loss, Loss | str):
        hint = " Wrap a cvxpy function in Loss.from_cvxpy." if isfunction(loss) else ""
        raise InputError(f"loss must be a name or a loss such as cvxmono.Huber(1.0), not {loss!r}.{hint}")
    return loss if isinstance(loss, Loss) else Loss.named(loss)()
