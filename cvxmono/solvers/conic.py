"""The program in cvxpy, for any of its solvers."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..data.tables.arrays import Floats, Matrix
from ..program.balls.base import Ball
from ..program.balls.expression import DUALS
from ..program.balls.forms import Band
from ..program.losses.base import Loss
from ..program.penalty import Penalty
from .scaling import Candidate, Scaled


@dataclass(frozen=True, eq=False)
class ConvexProgram:
    """A robust program as cvxpy objects.

    Attributes:
        problem: The DCP program.
        coef: The variable for the coefficients.
        intercept: The variable for the intercept, or None.
        scores: The constraint that defines the scores; its multipliers are the duals a.
        losses: The constraint that bounds the losses; its multipliers are the adversary's weights q.
            None for the squared loss over a Wasserstein ball.
        others: More constraints whose multipliers a certificate needs, by name.
    """

    problem: Any
    coef: Any
    intercept: Any
    scores: Any
    losses: Any
    others: dict[str, Any] = field(default_factory=dict)

    def constrain(self, *constraints: Any) -> Any:
        """The cvxpy problem with more constraints. Solving it fills in `coef` and `intercept`."""
        return type(self.problem)(self.problem.objective, [*self.problem.constraints, *constraints])


def state(
    X: Matrix,
    y: Floats,
    shares: Floats,
    loss: Loss,
    ball: Any,
    penalty: Penalty,
    fit_intercept: bool,
    offset: Floats | None = None,
) -> ConvexProgram:
    """Write the program down."""
    import cvxpy as cp

    classes = penalty.shape[1:]
    coef = cp.Variable(penalty.shape, name="coef")
    intercept = cp.Variable(classes, name="intercept") if fit_intercept else None
    scores, levels = cp.Variable((len(y), *classes), name="scores"), cp.Variable(len(y), name="levels")
    linear = X @ coef if offset is None else X @ coef + offset
    if fit_intercept:
        linear += cp.outer(np.ones(len(y)), intercept) if classes else intercept
    defined, unnamed = linear - scores == 0, []
    if getattr(ball, "moves_rows", False):
        worst_case, named = ball.state(loss, y, shares, scores, levels, coef)
    else:
        named = {"losses": loss.to_cvxpy(scores, y) <= levels}
        worst_case, unnamed = ball.to_cvxpy(levels, shares)
    cost, limits, relaxed = penalty.to_cvxpy(coef)
    problem = cp.Problem(cp.Minimize(worst_case + cost), [defined, *named.values(), *unnamed, *limits])
    others = named | {"multipliers": relaxed}
    return ConvexProgram(problem, coef, intercept, scores=defined, losses=named.get("losses"), others=others)


def state_scaled(program: Scaled, ball: Ball | Band) -> ConvexProgram:
    """Write a scaled program down, over its own ball or another."""
    X = program.design.explicit[:, : program.width]
    return state(
        X, program.y, program.shares, program.loss, ball, program.penalty, program.has_intercept, program.offset
    )


def solved_theta(stated: ConvexProgram) -> Floats:
    """The coefficients that a solver found, with the intercept last."""
    coef = stated.coef.value
    return coef if stated.intercept is None else np.concatenate([coef, [stated.intercept.value]])


def solved_candidate(stated: ConvexProgram, shares: Floats, unit: float = 1.0) -> Candidate:
    """The point and the multipliers that a solver found, which saw the objective in this unit."""
    found = {name: unit * np.reshape(each.dual_value, -1) for name, each in stated.others.items() if each is not None}
    weights, duals = found.get("losses", shares), unit * np.reshape(stated.scores.dual_value, stated.scores.shape)
    if (flipped := found.get("flipped scores")) is not None:
        weights, duals = np.append(weights, found["flips"]), np.append(duals - flipped, flipped)
    of_ball = stated.problem.var_dict.get(DUALS)
    return Candidate(
        theta=solved_theta(stated),
        weights=weights,
        duals=duals,
        multipliers=found.get("multipliers"),
        shift=found.get("shift"),
        ball_duals=None if of_ball is None else of_ball.value,
    )
