"""Distributions over a finite class: Gibbs posteriors, and the mixture that is best in the worst case."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import softmax

from ...data.tables.arrays import Floats, as_floats, as_number, as_shares
from ...errors import CertificateError, SolverError
from ...program.balls import Spread
from ...solvers.cvxpy_call import run_solver
from ..loss_ball import TOLERANCE, LossIPM, as_table
from ..space import WholeSpace, on_rows


@dataclass(frozen=True, eq=False, repr=False, slots=True)
class Mixture:
    """A model that draws its hypothesis from `weights`, so that its loss is their weighted mean."""

    weights: Floats

    def __repr__(self) -> str:
        heaviest = np.argsort(-self.weights, kind="stable")[:3]
        shown = [f"{self.weights[h]:.0%} of {h}" for h in heaviest if self.weights[h] >= 0.005]
        return f"Mixture({', '.join(shown + ['...'] * bool(self.weights[heaviest].sum() < 0.995))})"


@dataclass(frozen=True)
class Gibbs:
    """Proposes the posterior proportional to `prior * exp(-strength * total loss)`."""

    strength: float = 1.0

    def __post_init__(self) -> None:
        as_number(self.strength, "strength")

    def __call__(self, risks: Floats, rows: int, prior: Floats) -> Floats:
        return softmax(np.where(prior > 0, np.log(np.maximum(prior, 1e-300)) - self.strength * rows * risks, -np.inf))


@dataclass(frozen=True, eq=False)
class MixtureCertificate:
    """`lower <= least worst case of any mixture <= upper`.

    Attributes:
        mixture: The weights of the hypotheses, whose worst case is `upper`.
        weights: The adversary's weights on the points, under which no hypothesis's risk is below `lower`.
        ball: The ball that holds those.
    """

    mixture: Floats
    weights: Floats
    lower: float
    upper: float
    ball: Any

    def verify(self, table: ArrayLike, weights: ArrayLike | None = None) -> None:
        """Recompute both bounds from the table and the ball's centre. Only `LossIPM` needs a solver for `upper`.

        Raises:
            CertificateError: If they do not follow.
        """
        losses = as_table(table)
        if losses.shape != (len(self.mixture), len(self.weights)):
            raise CertificateError("The certificate is for a table of another shape.")
        found = _certify(losses, self.ball, as_shares(weights, losses.shape[1], "weights"), self.mixture, self.weights)
        for name in "mixture", "weights", "lower", "upper":
            if not np.allclose(getattr(self, name), getattr(found, name), rtol=0, atol=1e-9):
                raise CertificateError(f"The certificate's {name} does not follow from this table and these weights.")


def best_mixture(
    table: ArrayLike, ball: Any, weights: ArrayLike | None = None, solver: str | None = None
) -> MixtureCertificate:
    """Minimise the worst-case loss over all mixtures of the hypotheses, in one DCP solve.

    A mixture's loss is affine in its weights, so this is convex for `Spread` too.

    Args:
        table: `table[h, z]` is the loss of hypothesis h at point z.
        ball: Any ball, or a `LossIPM`.
        weights: The ball's centre, such as the counts of the points.
        solver: A cvxpy solver; Clarabel by default.
    """
    import cvxpy as cp

    losses = as_table(table)
    shares = as_shares(weights, losses.shape[1], "weights")
    present = _reach(ball, shares)
    mixture, slack = cp.Variable(len(losses), nonneg=True), cp.Variable(int(present.sum()))
    objective, constraints = ball.to_cvxpy(slack, shares[present])
    excess = mixture @ losses[:, present] - slack
    # The other balls' forms rely on slack above the losses, which would turn Spread into TV.
    link = excess == 0 if isinstance(on_rows(ball), Spread) else excess <= 0
    run_solver(cp.Problem(cp.Minimize(objective), [link, cp.sum(mixture) == 1, *constraints]), solver or "CLARABEL")

    adversary = np.zeros(len(shares))
    adversary[present] = link.dual_value
    found = _certify(losses, ball, shares, as_floats(mixture.value, "The mixture"), adversary)
    if not found.upper - found.lower <= TOLERANCE * max(found.upper, 1.0):
        raise SolverError(f"The best mixture has a gap of {found.upper - found.lower:.3g}. Try another solver.", found)
    return found


def _reach(ball: Any, shares: Floats) -> Any:
    """The points on which the adversary may put weight."""
    return (shares > 0) | isinstance(ball, LossIPM | WholeSpace)


def _certify(table: Floats, ball: Any, shares: Floats, mixture: Floats, adversary: Floats) -> MixtureCertificate:
    mixture, present = np.maximum(mixture, 0), _reach(ball, shares)
    mixture /= mixture.sum()
    inside = adversary[present] if isinstance(on_rows(ball), Spread) else np.maximum(adversary[present], 0)
    weights = np.zeros(len(shares))
    weights[present] = ball.pull_in(inside / inside.sum(), shares[present])
    upper = ball.worst_case(mixture @ table, shares).value
    return MixtureCertificate(mixture, weights, min(float((table @ weights).min()), upper), upper, ball)
