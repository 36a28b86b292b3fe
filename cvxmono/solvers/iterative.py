"""Solve the Newton system by conjugate gradients, when there are too many coefficients to factorise it."""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from ..arrays import Floats
from .direct import factorise
from .system import Step, System

K = dict(red=1e-3, count=0)
LARGEST_KERNEL = 3000  # rows, for a preconditioner that is exact


def conjugate_gradients(
    times: Callable[[Floats], Floats], precondition: Callable[[Floats], Floats], residual: Floats, reduction: float
) -> tuple[Floats, Floats]:
    """Shrink the preconditioned square of the residual by `reduction`. Return the solution and its residual.

    SciPy's `cg` stops on the plain norm, which means nothing when rows differ in stiffness by 20 digits.
    """
    solution, direction = np.zeros_like(residual), precondition(residual)
    size = residual @ direction
    enough = reduction * size
    for _ in range(2000):
        if not size > enough:
            break
        K["count"] += 1
        product = times(direction)
        step = size / (direction @ product)
        solution += step * direction
        residual = residual - step * product
        preconditioned, last = precondition(residual), size
        size = residual @ preconditioned
        direction = preconditioned + size / last * direction
    return solution, residual


class OverRows:
    """Solve for the change t of the duals, one unknown per row. It needs one score per row and a diagonal penalty P.

    With U the columns of the unpenalised variables u (the intercept and the ball's), the equations are

        (1/W + X P^-1 X') t - U u = r,        U't + C u = h.

    Rows that the method has made stiff only shrink 1/W, so the conditioning does not decay as the gap closes.
    """

    def __init__(self, system: System) -> None:
        self.design, self.width = system.design, system.width
        self.weights = np.maximum(system.rows.diagonal, 1e-100)
        self.free = system.shape[0] - system.width
        self.border = np.vstack([np.ones((self.free, len(self.weights))), -system.coupling / self.weights])
        self.corner = np.zeros((len(self.border),) * 2)
        self.corner[self.free :, self.free :] = system.corner + self.border[self.free :] @ system.coupling.T
        self.softness = np.zeros(system.shape)
        self.softness[: self.width] = 1 / np.maximum(system.diagonal[: self.width], 1e-10 * np.median(self.weights))

        kernel = self.design.row_squares(self.softness)
        self.stiff = kernel / (kernel + 1 / self.weights)
        if len(kernel) <= LARGEST_KERNEL:
            scaled = self.design.take(slice(None)).X * np.sqrt(self.softness)
            matrix = scaled @ scaled.T
            self.inverse = factorise(
                (matrix.toarray() if sparse.issparse(matrix) else matrix) + np.diag(1 / self.weights)
            )
        else:
            self.inverse = lambda residual: residual / (kernel + 1 / self.weights)
        self.spread = np.array([self.inverse(column) for column in self.border]).reshape(self.border.shape)
        self.schur = np.linalg.pinv(self.spread @ self.border.T + self.corner, rcond=1e-16, hermitian=True)

    def solve(self, gradient: Floats, duals: Floats, force: Floats, guess: Floats) -> Step:
        count, known = len(duals), np.concatenate([-gradient[self.width :] - duals.sum(), -force])

        # Start on the equations for u. The preconditioner then keeps every direction on them.
        change = self.stiff * (guess - duals)
        residual = self._scores(gradient + self.design.gradient(duals + change)) - change / self.weights
        free = self.schur @ (known - self.border @ change - self.spread @ residual)
        first = np.concatenate([self.inverse(residual + free @ self.border), free])
        residual = np.append(residual, 0 * free) - self._times(first)
        more, residual = conjugate_gradients(self._times, self._precondition, residual, K["red"])
        change, free, miss = change + (first + more)[:count], (first + more)[count:], residual[:count]

        theta = -self.softness * (gradient + self.design.gradient(duals + change))
        theta[self.width :], shared = free[: self.free], free[self.free :]
        true_scores = self.design.scores(theta)
        # A stiff row would blow the miss up into its multiplier, so there it is left in the row's constraint.
        return Step(theta, shared, true_scores - self.stiff * miss, true_scores)

    def _scores(self, gradient: Floats) -> Floats:
        return self.design.scores(-self.softness * gradient)

    def _times(self, vector: Floats) -> Floats:
        change, free = np.split(vector, [len(self.weights)])
        return np.append(
            change / self.weights - self._scores(self.design.gradient(change)) - free @ self.border, 0 * free
        )

    def _precondition(self, residual: Floats) -> Floats:
        residual = residual[: len(self.weights)]
        free = -self.schur @ (self.spread @ residual)
        return np.concatenate([self.inverse(residual + free @ self.border), free])


class OverColumns:
    """Solve the system as it stands, scaled by its diagonal. It takes any system, but slows as rows grow stiff."""

    def __init__(self, system: System) -> None:
        self.system, design = system, system.design
        self.border = np.array([design.gradient(row).ravel() for row in system.coupling]).reshape(
            -1, len(system.diagonal)
        )
        diagonal = np.append(
            design.column_squares(system.rows.diagonal).ravel() + system.diagonal, system.corner.diagonal()
        )
        self.diagonal = diagonal + (diagonal == 0)

    def solve(self, gradient: Floats, duals: Floats, force: Floats, guess: Floats) -> Step:
        design = self.system.design
        residual = -np.concatenate([gradient + design.gradient(duals).ravel(), force])
        change, _ = conjugate_gradients(self._times, lambda vector: vector / self.diagonal, residual, 1e-14)
        theta = change[: len(gradient)].reshape(self.system.shape)
        scores = design.scores(theta)
        return Step(theta, change[len(gradient) :], scores, scores)

    def _times(self, vector: Floats) -> Floats:
        system = self.system
        theta, shared = np.split(vector, [len(system.diagonal)])
        product = system.design.gradient(system.rows.times(system.design.scores(theta.reshape(system.shape)))).ravel()
        product += system.diagonal * theta - shared @ self.border
        if system.outer is not None:
            product += system.outer * (system.outer @ theta)
        return np.concatenate([product, system.corner @ shared - self.border @ theta]) + 1e-14 * self.diagonal * vector
