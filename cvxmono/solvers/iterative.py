"""Solve the Newton system by conjugate gradients, when there are too many coefficients to factorise it."""

from collections.abc import Callable
from functools import partial

import numpy as np

from ..arrays import Floats
from ..matrix import as_dense
from .direct import factorise
from .system import Step, System

HEAVY = 32  # columns at most that stay in the system over rows
LARGEST_KERNEL = 3000  # rows, for a preconditioner that is exact


def conjugate_gradients(
    times: Callable[[Floats], Floats],
    precondition: Callable[[Floats], Floats],
    residual: Floats,
    weights: Floats,
    enough: float,
    limit: int = 2000,
) -> tuple[Floats, Floats]:
    """Iterate until `weights . precondition(residual)^2 <= enough`, and return the solution and its residual.

    SciPy's `cg` stops on the plain norm, which means nothing when rows differ in stiffness by 20 digits.
    """
    solution, direction, size = np.zeros_like(residual), np.zeros_like(residual), 1.0
    for _ in range(limit):
        preconditioned, last = precondition(residual), size
        if not weights @ preconditioned**2 > enough:
            break
        size = float(residual @ preconditioned)
        direction = preconditioned + size / last * direction
        product = times(direction)
        step = size / (direction @ product)
        solution += step * direction
        residual = residual - step * product
    return solution, residual


class OverRows:
    """Solve for the change t of the duals, one unknown per row. It needs one score per row. P is the penalty's Hessian.

    A few variables u stay in the system, with columns U: the intercept, the ball's, and those of the heaviest columns.

        (1/W + X P^-1 X') t - U u = r,        U't + C u = h.

    Rows that the method has made stiff only shrink 1/W, so the conditioning does not decay as the gap closes.
    """

    def __init__(self, system: System) -> None:
        self.design, self.gap, self.outer, width = system.design, system.gap, system.outer, system.width
        self.weights = np.maximum(system.rows.diagonal, 1e-100)
        self.softness = np.zeros(system.shape)
        self.softness[:width] = 1 / np.where(system.diagonal[:width] > 0, system.diagonal[:width], 1e-4)
        self.exact = len(self.weights) <= LARGEST_KERNEL

        # Common words in text, say, would each cost an iteration.
        loads = self.design.column_sizes * self.softness
        heavy = np.argpartition(loads, -HEAVY)[-HEAVY:]
        heavy = heavy[(loads[heavy] > 100 * np.median(loads)) & (not self.exact and self.outer is None)]
        self.kept = np.append(heavy, np.arange(width, len(loads)))
        self.softness[heavy] = 0
        ball = -system.coupling / self.weights
        self.border = np.vstack([self.design.columns(heavy), np.ones((len(loads) - width, len(self.weights))), ball])
        self.corner = np.diag(np.append(system.diagonal[self.kept], np.zeros(len(ball))))
        self.corner[len(self.kept) :, len(self.kept) :] = system.corner + ball @ system.coupling.T

        kernel = self.design.squares.scores(self.softness)
        diagonal = 1 / (kernel + 1 / self.weights)
        self.stiff = kernel * diagonal
        self.error_weights = self.weights * kernel / diagonal
        if self.exact:
            scaled = self.design.explicit * np.sqrt(self.softness)
            self.inverse = factorise(as_dense(scaled @ scaled.T) + np.diag(1 / self.weights))
            self.spread = self.inverse(self.border.T).T
        else:
            self.inverse, self.spread = partial(np.multiply, diagonal), self.border * diagonal
        self.schur = factorise(self.spread @ self.border.T + self.corner) if len(self.border) else np.copy
        self.last: tuple[Floats, Floats, Floats] | None = None

    def solve(self, gradient: Floats, duals: Floats, force: Floats, guess: Floats) -> Step:
        count, kept = len(duals), len(self.kept)
        known = np.concatenate([-gradient[self.kept] - self.border[:kept] @ duals, -force])
        # A stiff row's dual barely depends on the aim, and nor does a soft row's change, so start from the last ones.
        ends, change, free = self.last or (guess, 0 * duals, 0 * known)
        change = self.stiff * (ends - duals) + (1 - self.stiff) * change
        # Start on the equations for u. The preconditioner then keeps every direction on them.
        more = self.schur(known - self.border @ change - self.corner @ free)
        change, free = change + more @ self.spread, free + more

        miss = self.design.scores(self._theta(gradient, duals + change)) + free @ self.border - change / self.weights
        miss, weights = np.append(miss, 0 * free), np.append(self.error_weights, 0 * free)
        enough = self.gap * (1e-3 if self.last else 0.1)  # a predictor only has to set the aim
        more, miss = conjugate_gradients(
            self._times, self._precondition, miss, weights, enough, 4 if self.exact else 2000
        )
        # The iteration settles t. Whatever part of the miss lies along U belongs to u.
        rest = -self.schur(self.spread @ miss[:count])
        change, free, miss = change + more[:count], free + more[count:] + rest, miss[:count] + rest @ self.border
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
        if self.outer is not None:  # Sherman and Morrison's formula
            bent = self.softness * self.outer
            theta -= bent * (self.outer @ theta / (1 + self.outer @ bent))
        return theta

    def _times(self, vector: Floats) -> Floats:
        change, free = np.split(vector, [len(self.weights)])
        product = change / self.weights - self.design.scores(self._theta(0.0, change)) - free @ self.border
        return np.append(product, 0 * free)

    def _precondition(self, residual: Floats) -> Floats:
        residual = residual[: len(self.weights)]
        free = -self.schur(self.spread @ residual)
        return np.concatenate([self.inverse(residual) + free @ self.spread, free])


class OverColumns:
    """Solve the system as it stands, scaled by its diagonal. It takes any system, but slows as rows grow stiff."""

    def __init__(self, system: System) -> None:
        self.system, design = system, system.design
        self.border = np.array([design.gradient(row) for row in system.coupling]).reshape(-1, len(system.diagonal))
        diagonal = design.squares.gradient(system.rows.diagonal).ravel() + system.diagonal
        diagonal = np.append(diagonal, system.corner.diagonal())
        self.scale = 1 / (diagonal + (diagonal == 0))

    def solve(self, gradient: Floats, duals: Floats, force: Floats, guess: Floats) -> Step:
        design = self.system.design
        residual = -np.concatenate([gradient + design.gradient(duals).ravel(), force])
        change, _ = conjugate_gradients(
            self._times, partial(np.multiply, self.scale), residual, 1 / self.scale, 1e-6 * self.system.gap
        )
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
        return np.concatenate([product, system.corner @ shared - self.border @ theta]) + 1e-14 * vector / self.scale
