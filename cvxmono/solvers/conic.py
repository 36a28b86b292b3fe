"""The program in cvxpy, for any of its solvers."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..data.arrays import Floats, Matrix
from ..program.balls.base import Ball
from ..program.balls.forms import Band
from ..program.losses.base import Loss
from ..program.penalty import Penalty
from .scaling import Scaled


@dataclass(frozen=True, eq=False)
class ConvexProgram:
    """A robust program as cvxpy objects.

    Attributes:
        problem: The DCP program.
        coef: The variable for the coefficients.
        intercept: The variable for the intercept, or None.
        scores: The constraint that defines the scores; its multipliers are the duals a.
        losses: The constraint that bounds the losses; its multipliers are the adversary's weights q.
    """

    problem: Any
    coef: Any
    intercept: Any
    scores: Any
    losses: Any

    def constrain(self, *constraints: Any) -> Any:
        """The cvxpy problem with more constraints. Solving it fills in `coef` and `intercept`."""
        return type(self.problem)(self.problem.objective, [*self.problem.constraints, *constraints])


def state(
    X: Matrix, y: Floats, shares: Floats, loss: Loss, ball: Ball | Band, penalty: Penalty, fit_intercept: bool
) -> ConvexProgram:
    """Write the program down."""
    import cvxpy as cp

    classes = penalty.scale.shape[1:]
    coef = cp.Variable(penalty.scale.shape, name="coef")
    intercept = cp.Variable(classes, name="intercept") if fit_intercept else None
    scores, levels = cp.Variable((len(y), *classes), name="scores"), cp.Variable(len(y), name="levels")
    linear = X @ coef
    if fit_intercept:
        linear += cp.outer(np.ones(len(y)), intercept) if classes else intercept
    defined, bounded = linear - scores == 0, loss.to_cvxpy(scores, y) <= levels
    worst_case, ball_constraints = ball.to_cvxpy(levels, shares)
    cost, limits = penalty.to_cvxpy(coef)
    problem = cp.Problem(cp.Minimize(worst_case + cost), [defined, bounded, *ball_constraints, *limits])
    return ConvexProgram(problem, coef, intercept, defined, bounded)


def state_scaled(program: Scaled, ball: Ball | Band) -> ConvexProgram:
    """Write a scaled program down, over its own ball or another."""
    X = program.design.explicit[:, : program.width]
    return state(X, program.y, program.shares, program.loss, ball, program.penalty, program.has_intercept)


def solved_theta(stated: ConvexProgram) -> Floats:
    """The coefficients that a solver found, with the intercept last."""
    coef = stated.coef.value
    return coef if stated.intercept is None else np.concatenate([coef, [stated.intercept.value]])
