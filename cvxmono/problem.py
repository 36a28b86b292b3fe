"""The front door: check a program, pick a backend, and return only what the judge has certified."""

import warnings
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from tqdm import tqdm

from .arrays import Floats, as_floats, as_number
from .balls.base import Ball
from .balls.tv import TV
from .certificate import Certificate, checksum
from .errors import CvxmonoWarning, InputError, NoMinimiserError, SolverError
from .judge import Answer, Bounds, judge
from .losses.base import Loss
from .penalty import Penalty
from .program import Objective, Rows
from .solvers import conic, native
from .solvers.repair import repair
from .solvers.scaling import Candidate, Scaling
from .solvers.separation import refuse_if_separable

NO_BALL = TV(0.0)


@dataclass(frozen=True, eq=False)
class Solution:
    """A certified optimum.

    Attributes:
        coef: One coefficient per column of X; for the multinomial loss, of shape (columns, classes).
        intercept: A number; for the multinomial loss, one per class.
        value: The objective, recomputed from `coef` and `intercept` on the caller's data.
        certificate: The proof.
        solver: "native", or the name of the cvxpy solver that found it.
        iterations: The native solver's Newton steps, or the number of calls to cvxpy.
        local: Whether the program is not convex, so that the point is only known to be within the certificate's gap.
    """

    coef: Floats
    intercept: Any
    value: float
    certificate: Certificate
    solver: str
    iterations: int
    local: bool = False


class Problem:
    """Minimise `sup_{q in ball} sum_i q_i loss(x_i . w + b, y_i) + l2/2 |w|^2 + l1 |w|_1`.

    Args:
        X: The rows: an array, a DataFrame or a SciPy sparse matrix.
        y: Targets or labels. Of two labels, the larger is +1.
        loss: A `Loss`, or its name.
        ball: The weightings that the adversary may choose. The default has radius 0.
        l2: The ridge penalty.
        l1: The lasso penalty.
        bounds: `(lower, upper)` for the coefficients: numbers, one number per column, or None.
        norm_bound: The largest Euclidean norm of the coefficients.
        penalty_scale: One factor per column; `l2`, `l1` and `norm_bound` then act on `penalty_scale * w`.
        fit_intercept: Whether there is an intercept b. It is never penalised or bounded.
        sample_weight: Row weights, which count as repeats.
        copy: With False, X is used where it lies, and must not change while the problem is in use.
    """

    def __init__(
        self,
        X: Any,
        y: Any,
        loss: str | Loss = "squared",
        ball: Ball = NO_BALL,
        *,
        l2: float = 0.0,
        l1: float = 0.0,
        bounds: tuple[Any, Any] | None = None,
        norm_bound: float | None = None,
        penalty_scale: Any = None,
        fit_intercept: bool = True,
        sample_weight: Any = None,
        copy: bool = True,
    ) -> None:
        loss = loss if isinstance(loss, Loss) else Loss.named(loss)()
        if not isinstance(ball, Ball):
            raise InputError(f"ball must be a ball such as cvxmono.TV(0.05), not {ball!r}.")
        self.sample_weight = None if sample_weight is None else as_floats(sample_weight, "sample_weight", copy=True)
        self.feature_names = tuple(map(str, X.columns)) if hasattr(X, "columns") else None
        self.rows = Rows.checked(X, y, self.sample_weight, loss, copy=copy)
        shape = (self.rows.X.shape[1], *([len(self.rows.classes)] if loss.task == "multiclass" else []))
        penalty = Penalty.checked(shape, l2, l1, norm_bound, penalty_scale, bounds)
        self.objective = Objective(loss, ball, penalty, bool(fit_intercept), self.rows.classes)

    def to_cvxpy(self) -> conic.ConvexProgram:
        """The DCP program in the caller's units, and its variables. Rows of weight zero are left out."""
        rows, objective = self.rows, self.objective
        parts = objective.loss, objective.ball, objective.penalty, objective.fit_intercept
        return conic.state(rows.X, rows.y, rows.shares, *parts)

    def solve(
        self,
        solver: str = "auto",
        tol: float = 1e-6,
        *,
        max_iter: int | None = None,
        start: Solution | None = None,
        progress: bool = False,
    ) -> Solution:
        """Find a point and prove that its objective is within a relative `tol` of the optimum.

        Args:
            solver: "native", a cvxpy solver such as "CLARABEL", or "auto": native, then Clarabel, then ECOS.
            tol: The largest gap, relative to the value.
            max_iter: A limit on each backend's iterations.
            start: The solution of a similar program, which can speed up a large one.
            progress: Whether to count the iterations on the terminal.

        Raises:
            SolverError: If no answer could be certified. It carries the best one.
            NoMinimiserError: If the classes are separable and nothing keeps the coefficients finite.
        """
        tol = as_number(tol, "tol", high=1, strict=True)
        if max_iter is not None:
            max_iter = int(as_number(max_iter, "max_iter", low=1))
        search = _Search(self, tol)
        bar = tqdm(desc="cvxmono", unit=" steps") if progress else None
        try:
            for name in self._backends(str(solver)):
                search.begin(name, bar)
                program = self._scaling.program
                if name == "native":
                    theta = start and self._scaling.theta(start.coef, start.intercept)
                    found = native.candidates(program, tol, max_iter or 200, theta, search.tick)
                else:
                    found = conic.candidates(program, name, tol, max_iter, search.tick)
                if solution := search.settle(found):
                    return solution
        finally:
            if bar is not None:
                bar.close()
        raise search.failure(solver, max_iter)

    @cached_property
    def _scaling(self) -> Scaling:
        return Scaling(self.objective, self.rows)

    def _backends(self, solver: str) -> Iterator[str]:
        if solver.lower() != "auto":
            yield "native" if solver.lower() == "native" else solver.upper()
            return
        yield "native"
        yield from (name for name in ("CLARABEL", "ECOS") if name in conic.installed())


class _Search:
    def __init__(self, problem: Problem, tol: float) -> None:
        self.problem, self.tol, self.scaling = problem, tol, problem._scaling
        self.best: tuple[Answer, Bounds] | None = None
        self.notes: list[str] = []

    def begin(self, name: str, bar: Any) -> None:
        self.name, self.bar, self.steps = name, bar, 0

    def tick(self) -> None:
        self.steps += 1
        if self.bar is not None:
            self.bar.update()

    def settle(self, found: Iterable[Candidate]) -> Solution | None:
        problem, program, rows = self.problem, self.scaling.program, self.problem.rows
        try:
            with np.errstate(all="ignore"):
                for candidate in found:
                    if not all(np.isfinite(part).all() for part in candidate):
                        break
                    refuse_if_separable(
                        program,
                        candidate.theta,
                        candidate.weights,
                        (candidate.duals.T / np.maximum(candidate.weights, 1e-300)).T,
                    )
                    for repaired in repair(program, candidate, self.tol):
                        answer = self.scaling.restore(*repaired, rows.y)
                        bounds = judge(problem.objective, rows, answer)
                        gap = bounds.upper - bounds.lower
                        if gap <= max(self.tol * bounds.upper, 1e-12 * self.scaling.factor + 4 * bounds.noise):
                            certificate = self.certificate(answer, bounds)
                            return Solution(
                                answer.coef, answer.intercept, bounds.upper, certificate, self.name, self.steps
                            )
                        if self.best is None or gap < self.best[1].upper - self.best[1].lower:
                            self.best = answer, bounds
            self.notes.append(f"{self.name}: stopped after {self.steps} steps")
        except NoMinimiserError:
            raise
        except (SolverError, np.linalg.LinAlgError) as error:
            self.notes.append(f"{self.name}: {error}")
        return None

    def certificate(self, answer: Answer, bounds: Bounds) -> Certificate:
        problem, rows = self.problem, self.problem.rows
        return Certificate(
            answer.coef,
            answer.intercept,
            rows.expand(answer.weights),
            rows.expand(answer.slopes),
            bounds.lower,
            bounds.upper,
            bounds.slope,
            bounds.residual,
            problem.objective,
            problem.sample_weight,
            checksum(rows),
            problem.feature_names,
        )

    def failure(self, solver: str, max_iter: int | None) -> SolverError:
        best = self.best and self.certificate(*self.best)
        reached = f"The best gap was {best.gap:.3g} at a value of {best.upper:.6g}. " if best else ""
        advice = (
            "Raise max_iter." if max_iter else 'Try solver="auto".' if solver != "auto" else "Try a larger l2 or tol."
        )
        return SolverError(
            f"No answer was certified to tol={self.tol:g} ({'; '.join(self.notes)}). {reached}{advice}", best
        )
