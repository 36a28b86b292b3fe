"""The loss-dependent ball of Algorithm 2, and the linear program of Proposition 1.

The ball holds every q on the sample space with `|E_q loss(h) - m_h| <= r` for all h, where m_h is the risk under p.
With `mu = lambda * pi >= 0`, the greatest `E_q g` is the least t such that, at every point z,

    g(z) + sum_h mu+_h (r - loss(h, z) + m_h) + mu-_h (r + loss(h, z) - m_h) <= t.
"""

from copy import copy
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from ..data.tables.arrays import Floats, as_floats, as_number, as_shares
from ..display import Table
from ..errors import CertificateError, InputError, SolverError
from ..program.balls.base import WorstCase
from ..solvers.cvxpy_call import run_solver
from ..storage.files import write_numbers
from .duals import Duals, finite

ROUNDING = 1e-12
TOLERANCE = 1e-6


def as_table(table: Any) -> Floats:
    """Check a table of losses in [0, 1], with a row per hypothesis and a column per point, and copy it."""
    checked = as_floats(table.toarray() if sparse.issparse(table) else table, "The loss table", table=True, copy=True)
    if checked.min() < 0 or checked.max() > 1:
        h, z = np.argwhere((checked < 0) | (checked > 1))[0]
        raise InputError(f"Losses must lie in [0, 1], but table[{h}, {z}] is {checked[h, z]}. Scale the loss.")
    return checked


def pull_in(table: Floats, radius: float, weights: Floats, shares: Floats) -> Floats:
    """Move a distribution straight towards p until it lies in the ball."""
    distance = np.abs(table @ (weights - shares)).max()
    return weights if distance <= radius + ROUNDING else shares + radius / distance * (weights - shares)


def dual_value(table: Floats, radius: float, values: Floats, shares: Floats, multipliers: Floats) -> float:
    """The upper bound on the worst case that any `multipliers = mu+ - mu-` prove."""
    mixed = multipliers @ table
    return float((values - mixed).max() + mixed @ shares + radius * np.abs(multipliers).sum())


@dataclass(frozen=True, eq=False, slots=True, repr=False)
class IPMCertificate(Duals):
    """`lower <= worst case <= upper`, with lambda as `multiplier` and pi as `mixture`.

    Attributes:
        radius: The radius of the ball.
        lower: The mean of the values under `weights`.
        upper: The dual objective at `multipliers`.
        weights: The worst-case distribution over the points, which lies in the ball.
        multipliers: `mu+ - mu-`, one per hypothesis.
    """

    _kind = "ipm-certificate"
    radius: float
    lower: float
    upper: float
    weights: Floats
    multipliers: Floats

    @property
    def gap(self) -> float:
        """How far either bound can be from the worst case."""
        return self.upper - self.lower

    def verify(self, table: ArrayLike, values: ArrayLike, weights: ArrayLike | None = None) -> None:
        """Recompute both bounds from the table, the values and the ball's centre, with no solver.

        Raises:
            CertificateError: If the bounds do not follow from them.
        """
        losses, checked = as_table(table), as_floats(values, "values")
        if losses.shape != (len(self.multipliers), len(self.weights)) or len(checked) != len(self.weights):
            raise CertificateError("The certificate is for a table of another shape.")
        shares = as_shares(weights, len(checked), "weights")
        if not (self.weights.min() >= 0 and abs(self.weights.sum() - 1) <= ROUNDING):
            raise CertificateError("The weights are not a probability distribution.")
        if not (distance := np.abs(losses @ (self.weights - shares)).max()) <= self.radius + 2 * ROUNDING:
            raise CertificateError(f"The weights lie outside the ball: their distance is {distance}.")
        upper = dual_value(losses, self.radius, checked, shares, self.multipliers)
        for name, claimed, found in ("lower", self.lower, self.weights @ checked), ("upper", self.upper, upper):
            if not abs(claimed - found) <= 1e-10 * np.abs(checked).max():
                raise CertificateError(f"The {name} bound is stated as {claimed}, but the data gives {found}.")

    def _written(self) -> dict[str, Any]:
        return {field.name: write_numbers(getattr(self, field.name)) for field in fields(self)}

    @classmethod
    def _read(cls, content: Any) -> Self:
        return cls(**{name: finite(value, name in ("weights", "multipliers")) for name, value in content.items()})

    def _tables(self) -> list[Table]:
        return self._dual_tables([("lower", self.lower), ("upper", self.upper)])


@dataclass(frozen=True, eq=False)
class IPMWorstCase(WorstCase):
    """A worst case with its dual solution. `value` is the certified upper bound, and `multiplier` is lambda.

    Attributes:
        mixture: pi, of shape (hypotheses, 2): column 0 is sign +1 and column 1 is sign -1. Uniform when lambda is 0.
        certificate: The proof of `value`.
    """

    mixture: Floats
    certificate: IPMCertificate


@dataclass(frozen=True, eq=False)
class LossIPM:
    """The distributions under which no hypothesis's risk moves by more than `radius`.

    Attributes:
        table: `table[h, z]` is the loss of hypothesis h at point z. It must cover the whole sample space.
        radius: r.
        solver: The cvxpy solver. The default is the HiGHS simplex that ships with SciPy, which returns a vertex.
    """

    table: Floats
    radius: float
    solver: str = "SCIPY"

    def __post_init__(self) -> None:
        object.__setattr__(self, "table", as_table(self.table))
        object.__setattr__(self, "radius", as_number(self.radius, "The radius of LossIPM"))

    def at(self, radius: float) -> "LossIPM":
        """The ball of another radius. It shares the table, which is not checked again."""
        ball = copy(self)
        object.__setattr__(ball, "radius", radius)
        return ball

    def worst_case(self, values: ArrayLike, weights: ArrayLike | None = None) -> IPMWorstCase:
        """Maximise the mean of `values` over the ball around `weights`. Points of weight 0 can gain mass.

        Raises:
            SolverError: If the solver's answer leaves a gap above 1e-6 of the values' range.
        """
        checked = as_floats(values, "values")
        if len(checked) != self.table.shape[1]:
            raise InputError(f"values has {len(checked)} entries, but the table has {self.table.shape[1]} points.")
        shares = as_shares(weights, len(checked), "weights")

        # While the largest value's point mass lies in the ball, lambda = 0 is optimal and no solver is needed.
        found = self._certify(checked, shares, 1.0 * (checked == checked.max()), np.zeros(len(self.table)))
        rounding = ROUNDING * np.abs(checked).max()
        if found.gap > rounding:
            found = self._certify(checked, shares, *self._solve(checked, shares))
        if not found.gap <= TOLERANCE * np.ptp(checked) + rounding:
            raise SolverError(f'{self.solver} left a gap of {found.gap:.3g}. Try solver="SCIPY" or "CLARABEL".', found)

        return IPMWorstCase(found.upper, found.weights, found.multiplier, found.mixture, found)

    def to_cvxpy(self, losses: Any, shares: Floats) -> tuple[Any, list[Any]]:
        """The program above for values or a convex expression `losses`. The constraint's multipliers are q."""
        import cvxpy as cp

        centred = self.table.T - self.table @ shares
        masses, ceiling = cp.Variable(2 * len(self.table), nonneg=True, name="mu"), cp.Variable(name="t")
        return ceiling, [losses + np.hstack([self.radius - centred, self.radius + centred]) @ masses <= ceiling]

    def pull_in(self, weights: Floats, shares: Floats) -> Floats:
        """Bring a distribution into the ball."""
        return pull_in(self.table, self.radius, weights, shares)

    def _solve(self, values: Floats, shares: Floats) -> tuple[Floats, Floats]:
        import cvxpy as cp

        unit = np.ptp(values)
        objective, constraints = self.to_cvxpy((values - values.min()) / unit, shares)
        problem = cp.Problem(cp.Minimize(objective), constraints)
        run_solver(problem, self.solver)
        plus, minus = problem.var_dict["mu"].value.reshape(2, -1)
        return self._polish(np.maximum(constraints[0].dual_value, 0), shares), unit * (plus - minus)

    def _polish(self, weights: Floats, shares: Floats) -> Floats:
        """Project a solver's near miss onto the ball's faces. Pulling it in would cost `miss / radius` of the value."""
        for _ in range(5):
            weights = weights / weights.sum()
            moves = self.table @ (weights - shares)
            misses, tight = moves - np.clip(moves, -self.radius, self.radius), np.abs(moves) > self.radius - TOLERANCE
            if np.abs(misses).max() <= ROUNDING / 2:
                break
            # In this metric a point with no mass gains none.
            faces = np.vstack([self.table[tight], np.ones(len(weights))]) * np.sqrt(weights)
            weights = np.maximum(weights - np.sqrt(weights) * np.linalg.lstsq(faces, np.append(misses[tight], 0))[0], 0)
        return weights

    def _certify(self, values: Floats, shares: Floats, weights: Floats, multipliers: Floats) -> IPMCertificate:
        weights = self.pull_in(weights / weights.sum(), shares)
        upper = dual_value(self.table, self.radius, values, shares, multipliers)
        return IPMCertificate(self.radius, min(float(weights @ values), upper), upper, weights, multipliers)
