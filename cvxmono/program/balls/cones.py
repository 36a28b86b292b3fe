"""A convex set `D(q) <= t` in cvxpy's conic form, `b - A_q q - a t - A_u u in K`, and the bounds that its duals prove.

For any y in the dual cone with `A_u' y = 0`, and any distribution q with `D(q) <= t`,

    values . q  <=  max(values - A_q' y) + (b - a t) . y.

This needs no smoothness of D, and no solver to check.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import lsmr

from ...data.tables.arrays import Floats, Indices, Matrix
from ...errors import InputError, SolverError

ROUNDING = 1e-13  # of its terms, by which `A_u' y = 0` may be missed; the bound pays as much of its own terms
MENDS = 8  # rounds of scaling the cones' duals; one or two do it, unless some must fall to zero


@dataclass(frozen=True, eq=False)
class Cones:
    """The rows of K in order: equalities, inequalities, second-order cones, exponential cones and power cones."""

    equalities: int
    inequalities: int
    second_order: Indices
    exponentials: int
    powers: Floats

    @cached_property
    def sizes(self) -> Indices:
        """Of each cone, with a single row counted as one."""
        singles, triples = self.equalities + self.inequalities, self.exponentials + len(self.powers)
        return np.concatenate([np.ones(singles, np.intp), self.second_order, np.full(triples, 3)])

    @cached_property
    def starts(self) -> Indices:
        return np.cumsum(self.sizes) - self.sizes

    @cached_property
    def places(self) -> tuple[Indices, list[Indices], Indices, Indices]:
        """The rows of the inequalities, and of the other kinds with a column a cone: the second-order ones by size."""
        counts = [self.equalities, self.inequalities, len(self.second_order), self.exponentials]
        _, linear, conic, exponential, power = np.split(self.starts, np.cumsum(counts))
        by_size = [conic[self.second_order == size] + np.arange(size)[:, None] for size in np.unique(self.second_order)]
        return linear, by_size, exponential + np.arange(3)[:, None], power + np.arange(3)[:, None]

    def lifted(self, duals: Floats) -> Floats:
        """A nearby point of the dual cone."""
        duals, (linear, by_size, exponential, power) = duals.copy(), self.places
        duals[linear] = np.maximum(duals[linear], 0)
        for rows in by_size:
            duals[rows[0]] = np.maximum(duals[rows[0]], np.linalg.norm(duals[rows[1:]], axis=0))
        u, v, w = duals[exponential]
        u, w = np.minimum(u, -1e-200), np.maximum(w, 1e-200)
        duals[exponential] = u, np.maximum(v, u * (1 + np.log(w) - np.log(-u))), w
        u, v = np.maximum(duals[power[:2]], 0)
        reach = (u / self.powers) ** self.powers * (v / (1 - self.powers)) ** (1 - self.powers)
        duals[power] = u, v, np.clip(duals[power[2]], -reach, reach)
        return duals

    def holding(self, duals: Any) -> list[Any]:
        """The cvxpy constraints that keep a variable in the dual cone."""
        import cvxpy as cp

        linear, by_size, exponential, power = self.places
        constraints: list[Any] = [duals[linear] >= 0] if len(linear) else []
        for rows in by_size:
            others = cp.reshape(duals[rows[1:].ravel()], rows[1:].shape, order="C")
            constraints.append(cp.SOC(duals[rows[0]], others, axis=0))
        if self.exponentials:
            u, v, w = (duals[rows] for rows in exponential)
            constraints.append(cp.ExpCone(-v, -u, np.e * w))
        if len(self.powers):
            u, v, w = (duals[rows] for rows in power)
            constraints.append(cp.PowCone3D(u / self.powers, v / (1 - self.powers), w, self.powers))
        return constraints

    def for_clarabel(self) -> list[Any]:
        import clarabel

        cones = [clarabel.ZeroConeT(self.equalities), clarabel.NonnegativeConeT(self.inequalities)]
        cones += [clarabel.SecondOrderConeT(int(size)) for size in self.second_order]
        cones += [clarabel.ExponentialConeT() for _ in range(self.exponentials)]
        return cones + [clarabel.PowerConeT(power) for power in self.powers]


@dataclass(frozen=True, eq=False)
class ConicSet:
    """`A_q` is `on_weights`, a is `on_level`, `A_u` is `on_others`, and b is `constant`."""

    on_weights: Matrix
    on_level: Floats
    on_others: Matrix
    constant: Floats
    cones: Cones

    @classmethod
    def below(cls, expression: Any, weights: Any, size: float) -> Self:
        """The set in which a convex expression of the variable `weights` is at most a level of about this size."""
        import cvxpy as cp

        # Each variable's cost is its number, which shows its column wherever cvxpy puts it.
        level, count = cp.Variable(), weights.size
        numbered = cp.Minimize(np.arange(1, count + 1) @ weights + (count + 1) * level)
        data = cp.Problem(numbered, [expression / size <= level / size]).get_problem_data("CLARABEL")[0]
        matrix = sparse.csc_array(data["A"])
        dims = data["dims"]
        order = np.argsort(data["c"], kind="stable")
        cones = Cones(dims.zero, dims.nonneg, np.array(dims.soc, np.intp), dims.exp, np.array(dims.p3d, float))
        if cones.sizes.sum() != matrix.shape[0]:
            raise InputError("A ball in cvxpy may need second-order, exponential and 3-D power cones, but no others.")
        return cls(
            on_weights=matrix[:, order[-count - 1 : -1]],
            on_level=matrix[:, order[-1:]].toarray()[:, 0],
            on_others=matrix[:, order[: -count - 1]],
            constant=data["b"],
            cones=cones,
        )

    def equilibrated(self) -> Self:
        """The same set, in which the cones have entries of like size on q, and the variables of u on the cones.

        A row of minute share has a huge entry otherwise, and its dual is then lost in a solver's tolerance.
        """
        largest = np.maximum.reduceat(_largest_entries(self.on_weights, axis=1), self.cones.starts)
        rows = sparse.diags_array(np.repeat(_evening(largest), self.cones.sizes))
        on_others = sparse.csc_array(rows @ self.on_others)
        if on_others.nnz:
            on_others = on_others @ sparse.diags_array(_evening(_largest_entries(on_others, axis=0)))
        return replace(
            self,
            on_weights=sparse.csc_array(rows @ self.on_weights),
            on_level=rows @ self.on_level,
            on_others=on_others,
            constant=rows @ self.constant,
        )

    def to_cvxpy(self, losses: Any, level: float, name: str) -> tuple[Any, list[Any]]:
        """The least bound on the worst case of `losses`, over a variable y of this name."""
        import cvxpy as cp

        duals, ceiling = cp.Variable(len(self.constant), name=name), cp.Variable(name="ceiling")
        constraints = [losses - self.on_weights.T @ duals <= ceiling, *self.cones.holding(duals)]
        if self.on_others.shape[1]:
            constraints.append(self.on_others.T @ duals == 0)
        return ceiling + (self.constant - level * self.on_level) @ duals, constraints

    def solved(self, values: Floats, level: float) -> tuple[Floats, Floats]:
        """The worst weights and their duals, as nearly as Clarabel finds them."""
        import clarabel

        count, others = len(values), self.on_others.shape[1]
        simplex = sparse.vstack([sparse.csc_array(np.ones((1, count))), -sparse.eye_array(count)])
        matrix = sparse.block_array([[self.on_weights, self.on_others], [simplex, None]], format="csc")
        ends = np.concatenate([self.constant - level * self.on_level, [1], np.zeros(count)])
        cones = [*self.cones.for_clarabel(), clarabel.ZeroConeT(1), clarabel.NonnegativeConeT(count)]
        settings = clarabel.DefaultSettings()
        settings.verbose = False
        settings.tol_gap_abs = settings.tol_gap_rel = settings.tol_feas = 1e-11
        span = float(np.ptp(values)) or 1.0
        cost = np.append((values.max() - values) / span, np.zeros(others))
        no_squares = sparse.csc_array((count + others,) * 2)
        found = clarabel.DefaultSolver(no_squares, cost, matrix, ends, cones, settings).solve()
        weights, duals = np.maximum(found.x[:count], 0), span * np.array(found.z[: len(self.constant)])
        if not (weights.sum() > 0 and np.isfinite(duals).all()):
            raise SolverError(f"Clarabel found no worst case over the ball: {found.status}")
        return weights / weights.sum(), duals

    def mended(self, duals: Floats) -> Floats:
        """Duals in the cone that meet `A_u' y = 0` to rounding: near the given ones, or else zero, which proves little.

        Each variable of u stands for an atom, which has a cone of its own. Scaling a cone's duals keeps them in it, so
        that is all that is done here.
        """
        cones, duals = self.cones, self.cones.lifted(duals)
        free = np.arange(len(duals)) < cones.equalities
        owners = np.repeat(np.arange(len(cones.sizes)), cones.sizes)
        for _ in range(MENDS):
            misses, terms = self.on_others.T @ duals, self._sizes_on_others @ np.abs(duals) + 1e-150
            if np.all(np.abs(misses) <= ROUNDING * terms):
                return duals
            # A cone gives way in proportion to its size, so that one which is nearly zero follows the others.
            sizes = np.sqrt(np.add.reduceat(duals**2, cones.starts)) + 1e-150
            rays = np.where(free, np.sqrt(sizes.mean()), duals / np.sqrt(sizes)[owners])
            effects = self.on_others.T @ sparse.csr_array((rays, (np.arange(len(duals)), owners)))
            lengths = np.sqrt((effects * effects).sum(axis=1)) + 1e-150
            steps = lsmr(sparse.diags_array(1 / lengths) @ effects, -misses / lengths, atol=1e-10, btol=1e-10)[0]
            duals = duals + rays * np.where(free, steps[owners], np.maximum(steps, -np.sqrt(sizes))[owners])
        return np.zeros(len(duals))

    def bound(self, values: Floats, level: float, duals: Floats) -> float:
        """On the worst case of the values, from mended duals."""
        ends, sizes = self.constant - level * self.on_level, np.abs(duals)
        terms = float((self._sizes_on_weights @ sizes).max() + np.abs(ends) @ sizes)
        return float((values - self.on_weights.T @ duals).max() + ends @ duals) + ROUNDING * terms

    @cached_property
    def _sizes_on_others(self) -> Matrix:
        return abs(self.on_others).T

    @cached_property
    def _sizes_on_weights(self) -> Matrix:
        return abs(self.on_weights).T


def _largest_entries(matrix: Matrix, axis: int) -> Floats:
    return abs(matrix).max(axis=axis).toarray().ravel()


def _evening(sizes: Floats) -> Floats:
    """Factors that bring the sizes above 0 to the least of them."""
    return np.divide(sizes.min(where=sizes > 0, initial=np.inf), sizes, out=np.ones(len(sizes)), where=sizes > 0)
