"""The front door: state a robust program, and solve it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property, partial
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from tqdm import tqdm

from .data.matrices.sharded import check_groups, counting, refusal
from .data.matrices.sharding import admitted
from .data.matrices.table import Table
from .data.tables.arrays import Floats, as_floats, as_number, check_spellings
from .data.tables.frames import column_names
from .errors import InputError
from .inference import Inference
from .program.balls import TV, Ball
from .program.balls.base import as_ball
from .program.groups import Groups
from .program.losses.base import Loss, as_loss
from .program.objective import Objective, Rows
from .program.penalty import Penalty
from .proof.audit import checksum, findings, has_checksum
from .proof.certificate import Certificate
from .proof.evaluation import Evaluation
from .proof.judge import Answer, Bracket
from .proof.solution import Path, Solution
from .solvers import concave, conic
from .solvers.conflict import refuse_if_infeasible
from .solvers.grid import lasso_grid, ridge_grid
from .solvers.log import Log
from .solvers.path import Walk
from .solvers.reduce.starts import Start
from .solvers.scaling import Scaling
from .solvers.search import Search, expecting_constants

NO_BALL = TV(0.0)
GRID = 50  # penalties on a default path
LONG = 10  # seconds, after which a solve on Dask shows its progress unasked


class Problem:
    """Minimise `sup_{q in ball} sum_i q_i loss(x_i . w + b + o_i, y_i) + l2/2 |w|^2 + l1 |w|_1`.

    Args:
        X: The rows: an array, a DataFrame, a SciPy sparse matrix, or a Dask array or DataFrame, which stays on the
            workers.
        y: Targets or labels. Of two labels, the larger is +1.
        loss: A `Loss`, or its name.
        ball: The weightings that the adversary may choose. The default has radius 0.
        l2: The ridge penalty.
        l1: The lasso penalty.
        column_groups: One label per column. The lasso is then `l1 * sum of sqrt(columns in the group) * |w_group|`,
            which keeps or drops each group whole, in all classes.
        bounds: `(lower, upper)` for the coefficients: numbers, one number per column, or None.
        norm_bound: The largest Euclidean norm of the coefficients.
        penalty_scale: One factor per column; `l2`, `l1` and `norm_bound` then act on `penalty_scale * w`.
            A factor of 0 leaves its column unpenalised.
        constraints: A `scipy.optimize.LinearConstraint` on the coefficients, dense or sparse, or a list of them.
        fit_intercept: Whether there is an intercept b. It is never penalised or bounded.
        offset: A known part o of each row's score, such as the log of its exposure. With many classes, one for each.
        sample_weight: Row weights, which count as repeats.
        groups: One label per row. The ball then reweights the groups' mean losses, and not the rows.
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
        column_groups: Any = None,
        bounds: tuple[Any, Any] | None = None,
        norm_bound: float | None = None,
        penalty_scale: Any = None,
        constraints: Any = None,
        fit_intercept: bool = True,
        offset: Any = None,
        sample_weight: Any = None,
        groups: Any = None,
        copy: bool = True,
    ) -> None:
        loss = as_loss(loss)
        ball = as_ball(ball)
        X, y, sample_weight, groups, offset = admitted(
            X, y=y, sample_weight=sample_weight, groups=groups, offset=offset
        )
        self.sample_weight = None if sample_weight is None else as_floats(sample_weight, "sample_weight", copy=True)
        self.feature_names = column_names(X)
        self.rows = Rows.checked(X, y, self.sample_weight, loss, copy=copy, offset=offset)
        check_spellings(self.rows.classes)
        shape = (self.rows.X.shape[1], *([len(self.rows.classes)] if loss.task == "multiclass" else []))
        penalty = Penalty.checked(shape, l2, l1, norm_bound, penalty_scale, bounds, constraints, column_groups)
        groups = Groups.checked(groups, len(self.rows.present))
        self.objective = Objective(
            loss=loss,
            ball=ball,
            penalty=penalty,
            fit_intercept=bool(fit_intercept),
            classes=self.rows.classes,
            groups=groups,
        )
        self.objective.ball_on(self.rows)  # which refuses what it cannot take
        if not self.rows.table.is_local:
            check_groups(self.rows.table, groups and len(groups.labels))

    def __repr__(self) -> str:
        objective, shape = self.objective, f"{len(self.rows.present):,} x {self.rows.X.shape[1]:,}"
        penalties = f"l2={objective.penalty.l2:g}, l1={objective.penalty.l1:g}"
        return f"Problem({shape}, {objective.loss}, {objective.ball}, {penalties})"

    def to_cvxpy(self) -> conic.ConvexProgram:
        """The DCP program in the caller's units, and its variables. Rows of weight zero are left out."""
        rows, objective = self.rows, self.objective
        if not objective.ball.is_convex(rows.shares):
            raise InputError(f"{objective.ball} is not convex with row weights so small, so it has no DCP form.")
        parts = objective.loss, objective.ball_on(rows), objective.penalty, objective.fit_intercept
        return conic.state(rows.table.whole(), rows.y, rows.shares, *parts, rows.offset)

    def solve(
        self,
        solver: str = "auto",
        tol: float = 1e-6,
        *,
        max_iter: int | None = None,
        start: Solution | None = None,
        progress: bool | None = None,
    ) -> Solution:
        """Find a point and prove that its objective is within a relative `tol` of the optimum.

        Args:
            solver: "native", a cvxpy solver such as "CLARABEL", or "auto": native, then Clarabel, then ECOS.
                Dask collections take only the native one.
            tol: The largest gap, relative to the value.
            max_iter: A limit on each backend's iterations.
            start: The solution of a similar program, to begin from.
            progress: Whether to count the iterations on the terminal. None does so for a long solve on Dask.

        Raises:
            SolverError: If no answer could be certified. It carries the best one.
            NoMinimiserError: If the classes are separable and nothing keeps the coefficients finite.
            InfeasibleError: If no coefficients meet the constraints. It carries the proof.
        """
        shape = self.objective.penalty.shape
        if start is not None and not (isinstance(start, Solution) and start.coef.shape == shape):
            raise InputError(f"start must be a Solution whose coefficients have the shape {shape}.")
        solver, tol = self._checked(solver, tol, [self.objective.ball])
        max_iter = None if max_iter is None else int(as_number(max_iter, "max_iter", low=1))
        guess = None if start is None else Start(self._scaling.theta(start.coef, start.intercept))
        with _counter(progress, self.rows.table) as tick:
            return self._solve(self._scaling, solver, tol, max_iter, guess, tick)

    def evaluate(self, coef: ArrayLike, intercept: ArrayLike = 0.0) -> Evaluation:
        """The worst case of anyone's point, such as the `coef_` and `intercept_` of a scikit-learn model.

        For the multinomial loss `coef` has a column per class, or else a row. A square one is taken to have columns.
        """
        objective = self.objective
        rows = self.rows
        shape = self.objective.penalty.shape
        point, constant = as_floats(np.ravel(coef), "coef"), as_floats(np.ravel(intercept), "intercept")
        if np.shape(coef) not in (shape, shape[::-1], (1, *shape)) or len(constant) not in (1, *shape[1:]):
            raise InputError(f"coef must have the shape {shape}, and intercept the shape {shape[1:]}.")
        if constant.any() and not objective.fit_intercept:
            raise InputError("The program has no intercept, so intercept must be 0.")
        point = point.reshape(shape) if np.shape(coef) == shape else point.reshape(shape[::-1]).T
        with np.errstate(over="ignore"):
            scores = rows.scores(point, constant)
            losses = objective.loss.value(scores, rows.y)
        if not np.isfinite(losses).all():
            raise InputError("The losses overflow at these coefficients.")
        worst = objective.ball_on(rows).reply_at(losses, rows.shares, scores, rows.y, point)
        values = worst.value + objective.penalty.value(point), worst.value, float(rows.shares @ losses)
        losses = np.where(rows.present, rows.expand(losses), np.nan)
        return Evaluation(*values, rows.expand(worst.weights).copy(), losses, self.solve)

    def inference(
        self, solution: Solution | Certificate, *, level: float = 0.95, clusters: Any = None, repeats: bool = False
    ) -> Inference:
        """Standard errors, intervals, each row's influence and its held-out loss, with no further solve.

        Args:
            solution: From this problem's `solve` or `path`, or the certificate of one, which may come from a file.
            level: The chance with which an interval covers its parameter.
            clusters: One label per row, if only the clusters are independent. None takes the problem's `groups`,
                and False takes the rows as independent even so.
            repeats: Whether a weight counts independent observations. Otherwise a row is one, however precise.

        Raises:
            InputError: If the intervals would mislead, as after a lasso or at a bound. It gives the reason.
        """
        certificate = solution.certificate if isinstance(solution, Solution) else solution
        if not isinstance(certificate, Certificate):
            raise InputError(f"inference takes what solve returns, not {type(solution).__name__}.")
        if not has_checksum(self.rows, certificate.checksum):
            raise InputError("This solution is of other data. Pass one that this problem found.")
        return Inference(certificate, self.rows, level, clusters, repeats)

    def path(
        self,
        radii: ArrayLike | None = None,
        solver: str = "auto",
        tol: float = 1e-6,
        *,
        l1: ArrayLike | str | None = None,
        l2: ArrayLike | str | None = None,
        progress: bool | None = None,
    ) -> Path:
        """Solve and certify at each radius, or at each penalty, starting each solve from the ones before.

        Args:
            radii: Those of this problem's kind of ball.
            l1: The values, or "auto" for `grid("l1")`, or a whole number for that grid with so many values.
            l2: Likewise. Given with `l1`, the two are paired, as along an elastic net.

        With none of the three, the path takes the default grid: over l1 if the problem has a lasso, and else over l2.
        """
        solver, tol = self._checked(solver, tol, [self.objective.ball] if radii is None else [])
        if radii is None:
            over, grid, stops = self._penalty_stops(l1, l2)
        elif l1 is None and l2 is None:
            over, grid = "radius", as_floats(radii, "radii", copy=True)
            balls = [replace(self.objective.ball, radius=radius) for radius in grid.tolist()]
            self._checked(solver, tol, balls)
            stops = [replace(self.objective, ball=ball) for ball in balls]
        else:
            raise InputError("A path goes over radii or over penalties. Pass radii, or else l1 or l2.")
        with _counter(progress, self.rows.table) as tick:
            follow = partial(self._follow, stops, grid, over, solver, tol, tick)
            solutions = follow() if over == "radius" else expecting_constants(follow)
        return Path(np.array([stop.ball.radius for stop in stops]), solutions, over)

    def grid(self, over: str = "l1", count: int = GRID) -> Floats:
        """The default penalties of a path, from the largest. The first l1 leaves no penalised coefficient."""
        if over not in ("l1", "l2"):
            raise InputError(f'There is a default grid over "l1" and over "l2", but not over {over!r}.')
        return (lasso_grid if over == "l1" else ridge_grid)(self._scaling, int(as_number(count, "count", low=1)))

    def _checked(self, solver: str, tol: float, balls: list[Ball]) -> tuple[str, float]:
        """The backend's name and the tolerance. What cannot be solved is refused before any pass over X."""
        solver = solver_name(solver, is_local := self.rows.table.is_local)
        for ball in balls:
            if not (is_local or ball.is_convex(self.rows.shares)):
                raise refusal(f"{ball} is not convex here, so its steps go to cvxpy, which needs all rows", "Use TV.")
        return solver, as_number(tol, "tol", high=1, strict=True)

    def _penalty_stops(self, l1: Any, l2: Any) -> tuple[str, Floats, list[Objective]]:
        """The penalty that a path goes over, its values, and the objective at each."""
        objective, penalty = self.objective, self.objective.penalty
        given = {name: self._penalties(name, each) for name, each in {"l1": l1, "l2": l2}.items() if each is not None}
        if not given:
            name = "l1" if penalty.l1 or penalty.column_groups is not None else "l2"
            given[name] = self.grid(name)
        over, grid = next(iter(given.items()))
        if any(len(values) != len(grid) for values in given.values()):
            raise InputError("l1 and l2 are paired along a path, so they need the same number of values.")
        l1s = given.get("l1", np.full(len(grid), penalty.l1)).tolist()
        l2s = given.get("l2", np.full(len(grid), penalty.l2)).tolist()
        stops = [replace(objective, penalty=replace(penalty, l1=a, l2=b)) for a, b in zip(l1s, l2s, strict=True)]
        return over, grid, stops

    def _penalties(self, name: str, given: Any) -> Floats:
        if isinstance(given, str) and given == "auto":
            return self.grid(name)
        if isinstance(given, Integral) and not isinstance(given, bool) and int(given) > 1:
            return self.grid(name, int(given))
        if np.ndim(given) != 1 or (values := as_floats(given, name, copy=True)).min() < 0:
            raise InputError(
                f'{name} must be a list of penalties of at least 0, "auto", or a count above 1: {given!r}.'
            )
        return values

    def _follow(
        self, stops: list[Objective], grid: Floats, over: str, solver: str, tol: float, tick: Callable[[], object]
    ) -> tuple[Solution, ...]:
        # The optimum moves fastest at small radii and penalties, so they come last, when there is a line to continue.
        order = np.argsort(-grid, kind="stable")
        base = self._scaling if over == "radius" else self._scaled(stops[order[-1]])
        walk = Walk(
            stops=[base.at(stops[at]) for at in order],
            positions=grid[order],
            tol=tol,
            tick=tick,
            search=lambda scaling, log: self._search(scaling, tol, log),
            solve=lambda scaling, start: self._solve(scaling, solver, tol, None, start, tick),
        )
        solutions = walk.solutions(native=over != "radius" and solver in ("auto", "native"))
        return tuple(solutions[at] for at in np.argsort(order))

    @cached_property
    def _scaling(self) -> Scaling:
        return self._scaled(self.objective)

    def _scaled(self, objective: Objective) -> Scaling:
        scaling = Scaling.of(objective, self.rows)
        if objective.penalty.constraints:
            refuse_if_infeasible(objective.penalty, scaling.program.penalty, scaling.lengths)
        return scaling

    @cached_property
    def _checksum(self) -> Floats:
        return checksum(self.rows)

    def _search(self, scaling: Scaling, tol: float, log: Log) -> Search:
        return Search(scaling, tol, log, partial(self._certify, scaling.objective), self.feature_names)

    def _solve(
        self,
        scaling: Scaling,
        solver: str,
        tol: float,
        max_iter: int | None,
        start: Start | None,
        tick: Callable[[], object],
    ) -> Solution:
        ball = scaling.objective.ball
        if ball.relaxation is ball:
            return self._search(scaling, tol, Log(max_iter, tick)).run(solver, start)
        first = self._solve(
            scaling.at(replace(scaling.objective, ball=ball.relaxation)), solver, tol, max_iter, start, tick
        )
        best, last, steps = concave.descend(first.certificate, scaling, solver, tol, max_iter)
        local, methods = not ball.is_convex(self.rows.shares), first.methods
        return Solution(best, last or first.solver, first.iterations + steps, local, methods)

    def _certify(self, objective: Objective, answer: Answer, bracket: Bracket) -> Certificate:
        expand, moves = self.rows.expand, answer.moves
        if moves and moves.flips is not None and moves.slopes is not None:
            moves = replace(moves, flips=expand(moves.flips), slopes=expand(moves.slopes))
        return Certificate(
            coef=answer.coef,
            intercept=answer.intercept,
            weights=expand(answer.weights),
            slopes=expand(answer.slopes),
            multipliers=answer.multipliers,
            moves=moves,
            ball_duals=answer.ball_duals,
            objective=objective,
            sample_weight=self.sample_weight,
            offset=None if self.rows.offset is None else expand(self.rows.offset),
            checksum=self._checksum,
            feature_names=self.feature_names,
            **findings(objective, self.rows, answer, bracket),
        )


def solver_name(solver: str, is_local: bool) -> str:
    """A backend's name in its own case. Only the native one takes rows that are not in memory."""
    if str(solver).lower() in ("auto", "native"):
        return str(solver).lower()
    if not is_local:
        raise refusal(f"solver={solver!r} goes through cvxpy, which needs all rows", 'Use solver="auto".')
    return str(solver).upper()


@contextmanager
def _counter(shown: bool | None, table: Table) -> Iterator[Callable[[], object]]:
    """Something to call at each step. Even a hidden bar would cost a small solve a tenth of its time."""
    if not (shown or (shown is None and not table.is_local)):
        yield lambda: None
        return
    with tqdm(desc="Solving", unit=" steps", delay=0 if shown else LONG, miniters=0) as bar, counting(table, bar):
        yield bar.update
