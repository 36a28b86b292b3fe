"""The convex-concave procedure for `Spread`, whose term `-radius * min loss` is not convex.

Each step puts the losses' tangents in place of the losses under that minimum. Tangents lie below a convex loss, so
the step's program lies above the objective and touches it at the present point: the objective never rises.
"""

from dataclasses import replace

from ..data.tables.arrays import Floats
from ..errors import InputError, SolverError
from ..program.balls import Band
from ..program.losses.base import highest
from ..proof.audit import answer_of, findings
from ..proof.certificate import Certificate
from ..proof.judge import judge
from . import conic
from .cvxpy_call import installed, run_solver
from .scaling import Scaled, Scaling


def descend(
    relaxed: Certificate, scaling: Scaling, solver: str, tol: float, max_iter: int | None
) -> tuple[Certificate, str | None, int]:
    """Go from the optimum over the TV ball to a point that no step improves by a relative `tol`.

    Spread is never below TV, so the dual solution in `relaxed` stays a global lower bound.

    Returns:
        The certificate, the solver of the last step if any was needed, and the number of steps.

    Raises:
        SolverError: If a step fails, or `max_iter` steps are too few. It carries the best point.
    """
    objective, rows = scaling.objective, scaling.rows
    duals = answer_of(relaxed, rows)

    def certify(coef: Floats, intercept: Floats | float) -> Certificate:
        answer = replace(duals, coef=coef, intercept=intercept)
        proved = findings(objective, rows, answer, judge(objective, rows, answer))
        return replace(relaxed, coef=coef, intercept=intercept, objective=objective, **proved)

    best = certify(relaxed.coef, relaxed.intercept)
    if best.gap <= relaxed.gap + tol * best.upper:
        return best, None, 0
    if solver == "native":
        raise InputError('This Spread program is not convex, and its steps need cvxpy. Use solver="auto" or TV.')

    limit = max_iter or 500
    names = [name for name in ("CLARABEL", "ECOS", "SCS") if name in installed()] if solver == "auto" else [solver]
    for steps in range(1, limit + 1):
        step = _Step(scaling.program, scaling.theta(best.coef, best.intercept))
        for name in names:
            if (theta := step.solve(name)) is None:
                continue
            point = scaling.restore(theta, duals.weights, duals.slopes)
            found = certify(point.coef, point.intercept)
            if found.upper < (1 - tol) * best.upper:
                best = found
                break
            # An inexact solve that gains nothing does not show that nothing can be gained.
            if step.problem.status == "optimal":
                return (found if found.upper < best.upper else best), name, steps
        else:
            raise SolverError(f"Step {steps} of the convex-concave procedure failed. Try another solver.", best)
    raise SolverError(f"The convex-concave procedure was still descending after {limit} steps. Raise max_iter.", best)


class _Step:
    """`mean + radius * (t - m) + penalty` with `m <= tangents` and `losses <= t`."""

    def __init__(self, program: Scaled, theta: Floats) -> None:
        import cvxpy as cp

        radius = program.ball.radius
        self.stated = conic.state_scaled(program, Band(raised=radius))
        convex, present = self.stated.problem, program.scores(theta)
        losses, slopes, _ = highest(program.loss.pieces(present, program.y), present)
        rises = cp.multiply(slopes, convex.var_dict["scores"] - present)
        if present.ndim == 2:
            rises = cp.sum(rises, axis=1)
        floor = cp.Variable(name="m")
        self.problem = cp.Problem(
            cp.Minimize(convex.objective.expr - radius * floor),
            [*convex.constraints, floor <= losses + rises],
        )

    def solve(self, solver: str) -> Floats | None:
        """The step's minimiser, or None if the solver gives none."""
        try:
            run_solver(self.problem, solver)
        except SolverError:
            return None
        return conic.solved_theta(self.stated)
