"""Learn a prior for the coefficients by marginal likelihood, on a plain (not robust) pilot model.

Each round takes one Newton step on the posterior and one of MacKay's fixed-point updates of the prior. A coefficient
with precision `a` and posterior variance `v` has `g = 1 - a v` degrees of freedom, and the marginal likelihood is
stationary where `a w^2 = g`. Everything is a weighted sum over rows, so order does not matter and weights are repeats.
"""

from dataclasses import dataclass

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg
from scipy.special import entr

from ...data.matrices.matrix import Design
from ...data.tables.arrays import Floats, Indices, scale_rows
from ...program.losses import Loss, Pieces
from ...solvers.linear.curvature import Coupled, Separate

EVENTS = 100  # targets above zero, from which a fit's own deviance starts to show the dispersion
ROUGH, CORRECTION = 0.08, 0.25  # of the residual, which a solve may leave: from zero, and from the last solution
STALE = 1e-3  # the mean of curvature times squared change of score, past which the Hessian is formed again


@dataclass(frozen=True, eq=False)
class Prior:
    """Coefficient j is normal with variance `variance / stiffness[j]`.

    Attributes:
        noise: The variance of a regression's errors.
    """

    variance: float
    stiffness: Floats
    noise: float


class Pilot:
    """A logistic, multinomial or least-squares fit whose prior may change between its Newton steps.

    Args:
        design: Scaled columns, then a column of ones if there is an intercept.
        y: Encoded labels, or standardised targets.
        counts: How many repeats each row stands for.
        width: The number of columns, the ones aside.
        offset: What is added to the scores.
    """

    def __init__(
        self, design: Design, y: Floats, counts: Floats, loss: Loss, width: int, offset: Floats | None = None
    ) -> None:
        self.design = design
        self.y = y
        self.counts = counts
        self.loss = loss
        self.width = width
        self.offset = offset
        self.regression = loss.task == "regression"
        self.outputs = int(y.max()) + 1 if loss.task == "multiclass" else 1
        self.shape = (design.shape[1], self.outputs) if loss.task == "multiclass" else (design.shape[1],)
        self.theta = np.zeros(self.shape).ravel()
        self.penalised = slice(width * self.outputs)
        self.pieces = self._pieces(self.theta)
        self.noise = 0.5
        self.least_noise = 0.0
        self.saturated = 0.0
        if self.regression and not loss.quadratic:
            if loss.through_cvxpy:  # it may be a likelihood, which is not 0 at its best as a deviance is
                self.saturated = float(counts @ loss.least_seen(y))
            # A few events among zeros can be fitted exactly, which must not pass for an absence of noise.
            zeros, start = counts @ (y == 0) / counts.sum(), self.deviance / counts.sum()
            self.least_noise = start * zeros / (1 + counts @ (y != 0) / EVENTS)
            self.noise = max(self.noise, self.least_noise)

    @property
    def temperature(self) -> float:
        """The loss over this is the negative log likelihood."""
        return 2 * self.noise if self.regression else 1.0

    @property
    def deviance(self) -> float:
        """The summed loss, above that of a model that fits every row."""
        return float(self.counts @ self.pieces.values[0]) - self.saturated

    def spread(self, precision: Floats) -> Floats:
        """A precision per column as one per parameter. Intercepts get a trace, since a softmax ignores their sum."""
        spread = np.full(len(self.theta), 1e-6)
        spread[self.penalised] = np.repeat(precision, self.outputs)
        return spread

    def by_column(self, values: Floats) -> Floats:
        """Sum per-parameter values over the classes, leaving out the intercepts."""
        return values[self.penalised].reshape(self.width, -1).sum(axis=1)

    def gradient(self, precision: Floats) -> Floats:
        """The gradient of the negative log posterior."""
        slopes = self.pieces.slopes.reshape(-1, *self.shape[1:])
        return self.design.gradient(scale_rows(slopes, self.counts)).ravel() / self.temperature + precision * self.theta

    def curvature(self) -> Separate | Coupled:
        """Each row's Hessian in its scores."""
        assert self.pieces.curvatures is not None
        if len(self.shape) == 1:
            return Separate(self.counts * self.pieces.curvatures[0])
        return Coupled(self.counts, self.pieces.curvatures, 0 * self.counts, self.pieces.slopes)

    def hessian(self) -> Floats:
        """The Hessian of the summed loss."""
        return self.curvature().gram(self.design)

    def hessian_times(self, vector: Floats) -> Floats:
        """The Hessian of the negative log likelihood times a vector. Dense rows are read in single precision."""
        design, dtype = (self.design, float) if self.design.table.is_sparse else (self.design.single, np.float32)
        bent = self.curvature().times(np.asfortranarray(design.scores(vector.reshape(self.shape).astype(dtype)), float))
        return design.gradient(bent.astype(dtype, copy=False)).ravel().astype(float) / self.temperature

    def descend(self, step: Floats, precision: Floats) -> None:
        """Move against `step`, halved until the posterior does not fall."""

        def energy(theta: Floats, pieces: Pieces) -> float:
            return self.counts @ pieces.values[0] / self.temperature + precision @ theta**2 / 2

        ceiling = energy(self.theta, self.pieces) * (1 + 1e-9)
        for halvings in range(30):
            theta = self.theta - step / 2**halvings
            with np.errstate(over="ignore", invalid="ignore"):  # a step that overflows is halved too
                pieces = self._pieces(theta)
                is_lower = energy(theta, pieces) <= ceiling
            if is_lower:
                self.theta, self.pieces = theta, pieces
                return

    def update_noise(self, freedom: float) -> None:
        """Estimate a regression's error variance. The 0.01 keeps a perfect fit from removing the penalty."""
        if self.regression:
            self.noise = (self.deviance + 0.01) / max(self.counts.sum() - 1 - freedom, 1)
            self.noise = max(self.noise, self.least_noise)

    def correction(self) -> float:
        """A factor on the learnt variance, for what the marginal likelihood does not see.

        It rates the average over the posterior, but the model is the posterior's peak, which is too timid where the
        classes are nearly separable. Where the data are noisy, the adversary's stress on the worst rows adds variance.
        """
        if self.regression:
            return 0.7
        shares = class_shares(self.y, self.counts)
        remaining = self.deviance / self.counts.sum()
        return float(np.clip(0.35 * entr(shares).sum() / (remaining + 1e-300), 0.5, 8) * np.log2(len(shares)))

    def _pieces(self, theta: Floats) -> Pieces:
        scores = self.design.scores(theta.reshape(self.shape))
        return self.loss.pieces(scores if self.offset is None else scores + self.offset, self.y)


def class_shares(y: Floats, weights: Floats) -> Floats:
    """Each class's share of the weight, for labels that are -1 and 1 or class numbers."""
    return np.bincount(np.maximum(y, 0).astype(np.intp), weights) / weights.sum()


def exact_prior(pilot: Pilot, guess: float, *, per_column: bool) -> Prior:
    """Learn the prior from the whole Hessian. `guess` is the first variance, and counts as one coefficient's worth.

    With `per_column` each precision has a gamma hyperprior of one degree of freedom, so the coefficients are Cauchy:
    a column with a clear effect is shrunk less, and the others more.
    """
    variance, precision = guess, np.full(pilot.width, 1 / guess)
    hessian, origin = pilot.hessian(), pilot.theta
    for _ in range(20):
        spread = pilot.spread(precision)
        covariance = np.linalg.inv(hessian / pilot.temperature + np.diag(spread))
        pilot.descend(covariance @ pilot.gradient(spread), spread)
        freedom = np.maximum(pilot.by_column(1 - spread * covariance.diagonal()), 0)
        squares = pilot.by_column(pilot.theta**2)
        pilot.update_noise(freedom.sum())

        variance = (variance * (precision @ squares) + guess) / (freedom.sum() + 1)
        before = precision
        precision = (1 + freedom) / (variance + squares) if per_column else np.full(pilot.width, 1 / variance)
        if np.abs(np.log(precision / before)).mean() < 0.02:
            break
        moved = pilot.theta - origin
        if not pilot.loss.quadratic and moved @ hessian @ moved > STALE * pilot.counts.sum():
            hessian, origin = pilot.hessian(), pilot.theta
    return Prior(variance * pilot.correction(), precision * variance, pilot.noise)


def matrix_free_prior(pilot: Pilot, guess: float, sizes: Floats, kept: Indices) -> Prior:
    """Learn one variance for all columns from products with X alone.

    `sizes` is each column's mean square, and the pilot has only the columns that are `kept`.
    Conjugate gradients give the Newton steps, and one fixed vector of signs estimates the degrees of freedom.
    """
    probe = np.zeros(len(pilot.theta))
    probe[pilot.penalised] = np.random.default_rng(0).choice([-1.0, 1.0], (len(sizes), pilot.outputs))[kept].ravel()
    stiffness, sizes = np.ones(len(sizes)), np.repeat(np.append(sizes[kept], 1.0)[: pilot.shape[0]], pilot.outputs)
    variance, followed = guess, 0 * probe
    for _ in range(6):
        spread = pilot.spread(np.full(pilot.width, 1 / variance))
        step = _solve(pilot, spread, sizes, pilot.gradient(spread))
        # (H + P)^-1 H probe, as a correction of the last round's.
        followed += _solve(
            pilot,
            spread,
            sizes,
            pilot.hessian_times(probe - followed) - spread * followed,
            CORRECTION if followed.any() else ROUGH,
        )
        freedom = max(float(probe @ followed), 0.0)
        pilot.descend(step, spread)
        pilot.update_noise(freedom)
        before, variance = variance, (pilot.by_column(pilot.theta**2).sum() + guess) / (freedom + 1)
        if abs(np.log(variance / before)) < 0.05:  # well within the rounding below
            break
    return Prior(_rounded(variance * pilot.correction()), stiffness, _rounded(pilot.noise))


def _solve(pilot: Pilot, precision: Floats, sizes: Floats, right: Floats, rtol: float = ROUGH) -> Floats:
    """Roughly solve a system in the posterior's Hessian."""
    diagonal = sizes * pilot.curvature().diagonal.sum() / pilot.outputs / pilot.temperature + precision
    shape = (len(right),) * 2
    system = LinearOperator(shape, lambda vector: pilot.hessian_times(vector) + precision * vector, dtype=float)
    return cg(system, right, rtol=rtol, maxiter=15, M=LinearOperator(shape, lambda r: r / diagonal, dtype=float))[0]


def _rounded(value: float) -> float:
    """The nearest power of 2^(1/4). Truncated conjugate gradients magnify rounding, which must not reach the model."""
    return float(2 ** (np.round(4 * np.log2(value)) / 4))
