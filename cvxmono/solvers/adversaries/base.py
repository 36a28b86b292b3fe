"""What the methods ask of an adversary."""

from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from ...data.tables.arrays import Floats, Indices
from ...errors import SolverError
from ...program.balls import Ball, Band
from ..interior.balls import BallBlock, BandBlock

NO_ROWS: Indices = np.empty(0, np.intp)


class Weighing(NamedTuple):
    """The adversary's best reply, as screening sees it.

    Attributes:
        band: With `shares`, the ball that a few rows face while the others keep their weights.
        kept: The weights, apart from the mass that is put on the largest loss.
        floor: The loss below which a row has no weight.
        sensitivity: How fast each weight grows with its own loss. None if weights move only at the floor and ceiling.
    """

    value: float
    band: Band
    shares: Floats
    kept: Floats
    floor: float = -np.inf
    sensitivity: Floats | None = None


class Response(NamedTuple):
    """A smooth stand-in for the worst case, whose gradient in the losses is `weights`.

    Its Hessian is `diag(sensitivity) - couplings' couplings` in the given `rows`, and zero in the others.

    Attributes:
        memory: The multipliers from which the next response sets out. None if this one is the worst case itself.
        pooling: Each row's group and its share of it, if the Hessian is in the groups' mean losses.
        bridged: Whether the Hessian has a last entry for a norm of the coefficients.
    """

    value: float
    weights: Floats
    rows: Indices | slice
    sensitivity: Floats
    couplings: Floats
    memory: Any = None
    pooling: tuple[Indices, Floats] | None = None
    bridged: bool = False


@dataclass(frozen=True, eq=False)
class Adversary:
    """An adversary that can only reply, which leaves the program to cvxpy. Subclasses add what a method needs.

    Attributes:
        bold: Whether interior-point steps may pass a boundary. The weight that this adds must not upset the ball.
        by_rows: Whether its Newton block leaves each row's curvature to that row, so the system can be solved by rows.
        responds: Whether the method of multipliers can make its reply smooth.
        warm_room: The slack to start with near an optimum, per unit of the losses' likely change: for a smooth loss,
            and for one with kinks.
    """

    bold: ClassVar[bool] = False
    by_rows: ClassVar[bool] = True
    responds: ClassVar[bool] = False
    warm_room: ClassVar[tuple[float, float]] = (0.04, 0.6)
    ball: Ball
    shares: Floats
    form: Any

    @property
    def raised(self) -> float:
        """The mass that goes to the largest loss."""
        return 0.0

    @property
    def spacing(self) -> float:
        """How many rows there are to each thing that it reweights."""
        return 1.0

    @property
    def tied(self) -> float:
        """How many of the things that it reweights would hold that mass."""
        return self.raised * len(self.shares)

    @property
    def screening_cost(self) -> float:
        """How many times the usual number of rows it takes for screening to pay. If finite, `weigh` must work."""
        return np.inf

    def block(self) -> BallBlock:
        """Its part of the Newton system."""
        raise SolverError(f"{type(self.ball).__name__} has no native form")

    def weigh(self, losses: Floats, keys: Floats) -> Weighing:
        """The best reply, in which `keys` decides among equal losses."""
        raise NotImplementedError

    def respond(self, losses: Floats, memory: Any, steps: Floats) -> Response:
        """The best reply that pays `sum (q - last q)^2 / (2 step p)` for moving, if it needs that to be smooth.

        There is one step for taking weight from rows, and one for giving it.
        """
        raise NotImplementedError

    def shortfalls(self, losses: Floats, response: Response) -> tuple[float, float]:
        """How far a response falls short of the worst case: in where it takes weight, and in where it gives it."""
        return 0.0, 0.0

    def recall(self, weights: Floats | None) -> Any:
        """The first `memory`, from the weights of a similar program if there are any."""
        return None

    def active_block(self, band: Band, shares: Floats) -> BallBlock:
        """The block for the few rows that screening keeps, which face `band`."""
        return BandBlock(band, shares)

    def surcharge(self, coef: Floats) -> float:
        """What the worst case adds to the weighing's value, through the coefficients alone."""
        return 0.0

    def pull_in(self, weights: Floats) -> Floats:
        """Bring a distribution that lies just outside the ball into it, by as short a way as is known."""
        return self.ball.pull_in(weights, self.shares)
