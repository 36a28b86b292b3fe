"""Solve the Newton system by conjugate gradients, when there are too many coefficients to factorise it."""

from dataclasses import replace
from functools import partial

import numpy as np

from ...data.matrices.matrix import lengths
from ...data.matrices.table import as_dense
from ...data.tables.arrays import Floats, smallest
from .curvature import Coupled
from .direct import factorise
from .gradients import conjugate_gradients
from .system import Step, System

HEAVY = 32  # columns at most that stay in the system over rows
STIFFEST = 1000  # rows at most in the preconditioner over columns
LARGEST_KERNEL = 4000  # rows, for a preconditioner that is exact. It takes three matrices of 128 MB.


class OverRows:
    """Solve for the change t of the duals, one unknown per row. It needs one score per row. P is the penalty's Hessian.

    A few variables u stay in the system, with columns U: the intercept, the ball's, and those of the heaviest columns.

        (1/W + X P^-1 X') t - U u = r,        U't + C u = h.

    Rows that the method has made stiff only shrink 1/W, so the conditioning does not decay as the gap closes.
    """

    may_factorise = True

    def __init__(self, system: System) -> None:
        self.design = system.design
        roots = _roots(system)
        width = system.width
        self.tolerance = system.tolerance
        self.weights = np.maximum(system.rows.diagonal, 1e-100)
        self.softness = np.zeros(system.shape)
        self.softness[:width] = 1 / np.where(system.diagonal[:width] > 0, system.diagonal[:width], 1e-4)
        self.exact = self.may_factorise and len(self.weights) <= LARGEST_KERNEL

        # Common words in text, say, would each cost an iteration.
        loads = self.design.squares.sums * self.softness
        heavy = np.sort(smallest(-loads, HEAVY))
        heavy = heavy[(loads[heavy] > 100 * np.median(loads)) & (not self.exact and not len(roots))]
        self.kept = np.append(heavy, np.arange(width, len(loads)))
        self.softness[heavy] = 0
        # Turned so that they are orthogonal, or stiff constraints that repeat one another would cancel.
        turn, sizes, _ = np.linalg.svd(roots * np.sqrt(self.softness), full_matrices=False)
        self.roots = (turn / np.hypot(1, sizes)).T @ roots
        self.bent = self.roots * self.softness
        ball = -system.coupling / self.weights
        self.border = np.vstack([self.design.dense_columns(self.kept), ball])
        self.corner = np.diag(np.append(system.diagonal[self.kept], np.zeros(len(ball))))
        self.corner[len(self.kept) :, len(self.kept) :] = system.corner + ball @ system.coupling.T

        kernel = self.design.squares.scores(self.softness)
        diagonal = 1 / (kernel + 1 / self.weights)
        self.stiff = kernel * diagonal
        self.error_weights = self.weights * kernel / diagonal
        if self.exact:
            matrix = self.design.kernel(self.softness)
            matrix.flat[:: len(matrix) + 1] += 1 / self.weights
            self.inverse = factorise(matrix)
            schur = np.reshape([self.border @ self.inverse(column) for column in self.border], self.corner.shape)
        else:
            self.inverse, schur = partial(np.multiply, diagonal), (self.border * diagonal) @ self.border.T
        self.schur = factorise(schur + self.corner) if len(self.border) else np.copy
        self.last: tuple[Floats, Floats, Floats] | None = None

    def solve(self, gradient: Floats, duals: Floats, force: Floats, guess: Floats) -> Step:
        count, kept = len(duals), len(self.kept)
        known = np.concatenate([-gradient[self.kept] - self.border[:kept] @ duals, -force])
        # A stiff row's dual barely depends on the aim, and nor does a soft row's change, so start from the last ones.
        ends, change, free = self.last or (guess, 0 * duals, 0 * known)
        change = self.stiff * (ends - duals) + (1 - self.stiff) * change
        # Start on the equations for u. The preconditioner then keeps every direction on them.
        more = self.schur(known - self.border @ change - self.corner @ free)
        change, free = change + self.inverse(more @ self.border), free + more

        miss = self.design.scores(self._theta(gradient, duals + change)) + free @ self.border - change / self.weights
        miss, weights = np.append(miss, 0 * free), np.append(self.error_weights, 0 * free)
        # A predictor only has to set the aim. With an exact preconditioner, more digits cost next to nothing.
        enough = self.tolerance * (1e-3 if self.exact else 0.05 if self.last else 0.25)
        more, miss, *_ = conjugate_gradients(
            self._times,
            self._precondition,
            miss,
            limit=4 if self.exact else 2000,
            enough=enough,
            error=lambda _, step: float(weights @ step**2),
        )
        # The iteration settles t. Whatever part of the miss lies along U belongs to u.
        rest = -self.schur(self.border @ self.inverse(miss[:count]))
        change = change + more[:count]
        free = free + more[count:] + rest
        miss = miss[:count] + rest @ self.border
        self.last = duals + change, change, free

        theta = self._theta(gradient, duals + change)
        theta[self.kept], shared = free[:kept], free[kept:]
        true_scores = miss + change / self.weights - shared @ self.border[kept:]
        if self.exact:  # products are cheap here, and this also shows the rounding in theta
            rounding = self.design.scores(theta) - true_scores
            true_scores, miss = true_scores + rounding, miss + rounding
        # A stiff row would blow the miss up into its multiplier, so there it is left in the row's constraint.
        return Step(theta, shared, true_scores - self.stiff * miss, true_scores)

    def _theta(self, gradient: Floats | float, duals: Floats) -> Floats:
        theta = -self.softness * (gradient + self.design.gradient(duals))
        if len(self.roots):  # Woodbury's formula
            theta -= self.roots @ theta @ self.bent
        return theta

    def _times(self, vector: Floats) -> Floats:
        change, free = np.split(vector, [len(self.weights)])
        product = change / self.weights - self.design.scores(self._theta(0.0, change)) - free @ self.border
        return np.append(product, 0 * free)

    def _precondition(self, residual: Floats) -> Floats:
        residual = residual[: len(self.weights)]
        free = -self.schur(self.border @ self.inverse(residual))
        return np.concatenate([self.inverse(residual + free @ self.border), free])


def _roots(system: System) -> Floats:
    """The few rows R by which the penalty's Hessian is its diagonal plus R'R: those of constraints and of a norm."""
    size = len(system.diagonal)
    roots = np.empty((0, size)) if system.outer is None else system.outer[None]
    if system.factor is None:
        return roots
    return np.vstack([roots, np.pad(as_dense(system.factor), ((0, 0), (0, size - system.factor.shape[1])))])


class OverSparseRows(OverRows):
    """With no kernel. Sparse rows are nearly independent, so that its diagonal leaves only a few iterations."""

    may_factorise = False


class OverColumns:
    """Solve the system as it stands, which any system allows.

    The preconditioner is its diagonal, and for several classes also the exact terms of the stiffest rows.
    """

    def __init__(self, system: System) -> None:
        self.system = system
        design = system.design
        rows = system.rows
        self.border = system.border().T
        stiff = np.empty(0, int)
        if isinstance(rows, Coupled):
            stiffness = rows.along * lengths(rows.slope) ** 2
            count = min(np.count_nonzero(stiffness > 10 * rows.weight.mean()), STIFFEST, design.table.few)
            stiff = np.argsort(-stiffness)[:count]
            self.slopes, self.rows = np.sqrt(rows.along[stiff, None]) * rows.slope[stiff], design.take(stiff).explicit
            rows = replace(rows, along=np.where(np.isin(np.arange(len(stiffness)), stiff), 0, rows.along))
        diagonal = design.squares.gradient(rows.diagonal).ravel() + system.diagonal
        self.diagonal = np.append(diagonal, system.corner.diagonal())
        self.diagonal += self.diagonal == 0

        self.inverse = None
        if len(stiff):
            softness = 1 / self.diagonal[: len(diagonal)].reshape(system.shape)
            terms = zip(self.slopes.T, softness.T, strict=True)
            kernel = sum(np.outer(g, g) * as_dense((self.rows * soft) @ self.rows.T) for g, soft in terms)
            self.inverse = factorise(kernel + np.eye(len(stiff)))

    def solve(self, gradient: Floats, duals: Floats, force: Floats, guess: Floats) -> Step:
        design, tolerance = self.system.design, max(self.system.tolerance, 1e-9)
        # What is left misses the dual equalities. That costs its square where there is a penalty, and itself where not.
        costs = 1 / np.maximum(np.append(self.system.diagonal, 0 * force), tolerance)
        residual = -np.concatenate([gradient + design.gradient(duals).ravel(), force])
        change = conjugate_gradients(
            self._times,
            self._precondition,
            residual,
            enough=tolerance / 100,
            error=lambda miss, _: float(costs @ miss**2),
        ).solution
        theta = change[: len(gradient)].reshape(self.system.shape)
        scores = design.scores(theta)
        return Step(theta, change[len(gradient) :], scores, scores)

    def _precondition(self, residual: Floats) -> Floats:
        change, size = residual / self.diagonal, len(self.system.diagonal)
        if self.inverse:  # Woodbury's formula
            rises = (self.slopes * (self.rows @ change[:size].reshape(self.system.shape))).sum(axis=1)
            change[:size] -= (self.rows.T @ (self.inverse(rises)[:, None] * self.slopes)).ravel() / self.diagonal[:size]
        return change

    def _times(self, vector: Floats) -> Floats:
        system = self.system
        theta, shared = np.split(vector, [len(system.diagonal)])
        product = system.design.gradient(system.rows.times(system.design.scores(theta.reshape(system.shape)))).ravel()
        product += system.diagonal * theta - shared @ self.border
        if system.outer is not None:
            product += system.outer * (system.outer @ theta)
        for sign, rows in (1, system.factor), (-1, system.relief):
            if rows is not None:
                product[: rows.shape[1]] += sign * (rows @ theta[: rows.shape[1]] @ rows)
        return np.concatenate([product, system.corner @ shared - self.border @ theta]) + 1e-14 * self.diagonal * vector
