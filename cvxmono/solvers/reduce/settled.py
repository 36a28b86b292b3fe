"""The rows outside a working set, summed into a quadratic in theta, and their duals once theta has moved."""

import numpy as np

from ...data.arrays import Floats, Indices, scale_rows
from ..interior.point import Quadratic
from ..linear.curvature import Separate
from ..scaling import Candidate
from .products import Products
from .survey import Survey


class Settled:
    """The settled rows with a Hessian that the caller has estimated.

    Attributes:
        weights: The rows' weights at the survey, and zero in the working set. So are `duals`.
    """

    def __init__(self, survey: Survey, working: Indices, products: Products, hessian: Floats) -> None:
        self.survey, self.hessian, self.weights = survey, hessian, survey.kept.copy()
        self.weights[working] = 0
        self.duals = scale_rows(survey.slopes, self.weights)
        self.gradient = products.gradient(self.duals, survey.theta, survey.scores).ravel()

    @property
    def quadratic(self) -> Quadratic:
        survey = self.survey
        return Quadratic(survey.theta.ravel(), float(self.weights @ survey.losses), self.gradient, self.hessian)


class Exact(Settled):
    """The settled rows with their own Hessian, in which each row's curvature is right to a relative `slack`.

    A divergence's weights follow their losses by their `give`, less a tug that keeps their sum and their distance.
    """

    def __init__(self, survey: Survey, working: Indices, products: Products, slack: float) -> None:
        # The small multiple of the identity keeps the program bounded when the working rows do not.
        super().__init__(survey, working, products, 1e-7 * survey.value * np.eye(survey.theta.size))
        self.give = None if survey.give is None else survey.give * (self.weights > 0)
        self.rows = wanted = survey.hessian(self.weights, self.give)
        if wanted is None:
            return
        self.rows, gram = products.gram(wanted, slack)
        self.hessian += gram
        if self.give is None:
            return
        if isinstance(wanted, Separate):  # weights must lag as the duals do, or slopes would leave their domain
            self.give *= (self.rows.diagonal + 1e-300) / (wanted.diagonal + 1e-300)
        # Where a weight is positive, the distance's gradient in it is affine in the loss.
        basis = np.stack([np.ones(len(self.give)), (survey.losses - survey.risk) / (survey.risk or 1)])
        self.grip = basis * self.give
        border = np.stack([products.design.gradient(scale_rows(survey.slopes, each)).ravel() for each in self.grip])
        self.drift = np.linalg.pinv(self.grip @ basis.T, hermitian=True) @ border
        self.hessian -= border.T @ self.drift

    def at(self, theta: Floats, scores: Floats) -> Candidate:
        """The weights and duals for which the quadratic's gradient at theta is `A' duals`."""
        survey, weights = self.survey, self.weights
        if self.rows is None:
            return Candidate(theta, weights, self.duals.copy())  # `products` keeps the old ones
        shift = scores - survey.scores
        duals = self.duals + self.rows.times(shift)
        if self.give is not None:
            tug = self.drift @ (theta - survey.theta).ravel() @ self.grip
            weights = weights + self.give * (survey.slopes * shift).reshape(len(tug), -1).sum(axis=1) - tug
            duals -= scale_rows(survey.slopes, tug)
        return Candidate(theta, weights, duals)
