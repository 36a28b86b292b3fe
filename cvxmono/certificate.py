"""A proof that a point is optimal, which anyone can check against the data."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from .arrays import Floats
from .errors import CertificateError, InputError
from .judge import Answer, judge
from .program import Objective, Rows


@dataclass(frozen=True, eq=False)
class Certificate(Answer):
    """`lower <= optimum <= upper`, with everything but the data that is needed to check it.

    Attributes:
        coef: The coefficients at which the objective is `upper`.
        intercept: The intercept there.
        weights: The adversary's distribution q, one entry per row.
        slopes: A slope of each row's loss; the dual variables are `weights * slopes`.
        lower: No coefficients have an objective below this.
        upper: The objective at `coef` and `intercept`.
        slope: How fast the optimum grows with the radius.
        residual: The largest relative miss of a dual equality, which is at rounding level.
        objective: The loss, ball and penalty of the program.
        sample_weight: The caller's row weights, if any.
        checksum: A weighted sum of each column of X and of y, which ties the certificate to its data.
        feature_names: The names of the columns, if X had any.
    """

    lower: float
    upper: float
    slope: float
    residual: float
    objective: Objective
    sample_weight: Floats | None
    checksum: Floats
    feature_names: tuple[str, ...] | None = None

    @property
    def gap(self) -> float:
        """How far from optimal the point can be."""
        return self.upper - self.lower

    def verify(self, X: Any, y: Any) -> None:
        """Recompute both bounds from the data, with no solver.

        Raises:
            CertificateError: If the data is not the certified data, or the bounds do not follow from it.
        """
        try:
            rows = Rows.checked(X, y, self.sample_weight, self.objective.loss, copy=False)
        except InputError as error:
            raise CertificateError(f"This is not the certified data: {error}") from error
        self._check_shapes(rows)
        sizes = np.append(rows.norms, np.linalg.norm(rows.y)) * math.sqrt(len(rows.y))
        if not np.all(np.abs(checksum(rows) - self.checksum) <= 1e-12 * sizes):
            raise CertificateError("This is not the certified data: its values or their order differ.")
        if np.any(self.weights[~rows.present]):
            raise CertificateError("The weights use a row whose sample weight is zero.")

        answer = Answer(self.coef, self.intercept, self.weights[rows.present], self.slopes[rows.present])
        found = judge(self.objective, rows, answer)
        for name, claimed, actual in ("upper", self.upper, found.upper), ("lower", self.lower, found.lower):
            if not abs(claimed - actual) <= 1e-11 * found.upper + 8 * found.noise:
                raise CertificateError(f"The {name} bound is stated as {claimed}, but the data gives {actual}.")

    def _check_shapes(self, rows: Rows) -> None:
        if not np.array_equal(rows.classes, self.objective.classes):
            raise CertificateError(f"The certified classes are {self.objective.classes}, not {rows.classes}.")
        count, shape = len(rows.present), self.objective.penalty.scale.shape
        found = (self.coef, self.intercept, self.weights, self.slopes, self.checksum)
        expected = (shape, shape[1:], (count,), (count, *shape[1:]), (shape[0] + 1,))
        if rows.X.shape[1] != shape[0] or tuple(map(np.shape, found)) != expected:
            raise CertificateError(
                f"The certificate has {len(self.weights)} weights and {len(self.coef)} coefficients, "
                f"which do not fit data of {count} rows and {rows.X.shape[1]} columns."
            )


def checksum(rows: Rows) -> Floats:
    """Column sums under uneven row weights: blind to layout and last digits, unlike a hash, and far quicker."""
    probe = np.arange(len(rows.y)) * ((math.sqrt(5) - 1) / 2)
    probe += 0.5 - np.floor(probe)
    return np.append(probe @ rows.X, probe @ rows.y)
