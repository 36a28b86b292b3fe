"""What a solve returns."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..data.tables.arrays import Floats
from .certificate import Certificate


@dataclass(frozen=True, eq=False)
class Solution:
    """A certified optimum.

    Attributes:
        certificate: The proof.
        solver: "native", or the name of the cvxpy solver that found it.
        iterations: The native solver's Newton steps, or the number of calls to cvxpy.
        local: Whether the program is not convex, so that the point is only known to be within the certificate's gap.
        methods: Each method that was tried, in order, with why it was left or "certified".
        charge: What the certificate's `upper` adds to `value` for the rounding of the scores; nearly always 0.
    """

    certificate: Certificate
    solver: str
    iterations: int
    local: bool = False
    methods: tuple[tuple[str, str], ...] = ()
    charge: float = 0.0

    @property
    def coef(self) -> Floats:
        """One coefficient per column of X; for the multinomial loss, of shape (columns, classes)."""
        return self.certificate.coef

    @property
    def intercept(self) -> Any:
        """A number; for the multinomial loss, one per class."""
        return self.certificate.intercept

    @property
    def value(self) -> float:
        """The objective at `coef` and `intercept` on the caller's data."""
        return self.certificate.upper - self.charge

    def __repr__(self) -> str:
        found = f"value={self.value:.8g}, gap={self.certificate.gap:.2g}, solver={self.solver!r}"
        return f"Solution({found}, iterations={self.iterations}, local={self.local})"


@dataclass(frozen=True, eq=False)
class Path:
    """Certified optima at several radii or penalties, in the order that those were given.

    Attributes:
        radii: The ball's radius at each point.
        over: What varies: "radius", "l1" or "l2".
    """

    radii: Floats
    solutions: tuple[Solution, ...]
    over: str = "radius"

    @property
    def grid(self) -> Floats:
        """The values of what varies."""
        return {"radius": self.radii, "l1": self.l1s, "l2": self.l2s}[self.over]

    @property
    def l1s(self) -> Floats:
        """The lasso penalty at each point."""
        return np.array([solution.certificate.objective.penalty.l1 for solution in self.solutions])

    @property
    def l2s(self) -> Floats:
        """The ridge penalty at each point."""
        return np.array([solution.certificate.objective.penalty.l2 for solution in self.solutions])

    @property
    def values(self) -> Floats:
        """The optimum at each point."""
        return np.array([solution.value for solution in self.solutions])

    @property
    def coefs(self) -> Floats:
        """The coefficients, with a row per point."""
        return np.array([solution.coef for solution in self.solutions])

    @property
    def intercepts(self) -> Floats:
        """The intercept at each point."""
        return np.array([solution.intercept for solution in self.solutions])

    @property
    def feature_names(self) -> tuple[str, ...] | None:
        """The names of the columns, if X had any."""
        return self.solutions[0].certificate.feature_names
