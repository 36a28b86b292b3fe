"""The rows that are not active, summed into a quadratic in theta, and their duals once theta has moved."""

import numpy as np

from ...data.tables.arrays import Floats, Indices, scale_rows
from ..interior.point import Quadratic
from ..linear.curvature import Separate
from ..scaling import Candidate
from .gram import KeptGram
from .survey import Survey


class Settled:
    """The settled rows with a Hessian that the caller has estimated.

    Attributes:
        weights: The rows' weights at the survey, and zero for the active rows. So are `duals`.
    """

    def __init__(self, survey: Survey, active: Indices, hessian: Floats) -> None:
        self.survey = survey
        self.hessian = hessian
        self.weights = survey.weighing.kept.copy()
        self.weights[active] = 0
        self.duals = scale_rows(survey.slopes, self.weights)
        self.gradient = survey.program.design.gradient(self.duals).ravel()

    @property
    def quadratic(self) -> Quadratic:
        survey = self.survey
        return Quadratic(survey.theta.ravel(), float(self.weights @ survey.losses), self.gradient, self.hessian)


class Exact(Settled):
    """The settled rows with their own Hessian, in which each row's curvature is right to a relative `slack`.

    A divergence's weights follow their losses less a correction that keeps their sum and their distance.
    """

    def __init__(self, survey: Survey, active: Indices, kept_gram: KeptGram, slack: float) -> None:
        # The small multiple of the identity keeps the program bounded when the active rows do not.
        super().__init__(survey, active, 1e-7 * survey.value * np.eye(survey.theta.size))
        self.sensitivity = (
            None if survey.weighing.sensitivity is None else survey.weighing.sensitivity * (self.weights > 0)
        )
        self.rows = wanted = survey.hessian(self.weights, self.sensitivity)
        if wanted is None:
            return
        self.rows, gram = kept_gram.gram(wanted, slack)
        self.hessian += gram
        if self.sensitivity is None:
            return
        if isinstance(wanted, Separate):  # weights must lag as the duals do, or slopes would leave their domain
            self.sensitivity *= (self.rows.diagonal + 1e-300) / (wanted.diagonal + 1e-300)
        # Where a weight is positive, the distance's gradient in it is affine in the loss.
        basis = np.stack(
            [np.ones(len(self.sensitivity)), (survey.losses - survey.weighing.value) / (survey.weighing.value or 1)]
        )
        self.coupling = basis * self.sensitivity
        self.sensitivity = self.coupling[0]  # the same numbers, held once
        inverse = np.linalg.pinv(self.coupling @ basis.T, hermitian=True)
        del basis
        border = np.stack(
            [kept_gram.design.gradient(scale_rows(survey.slopes, each)).ravel() for each in self.coupling]
        )
        self.drift = inverse @ border
        self.hessian -= border.T @ self.drift

    def at(self, theta: Floats, scores: Floats) -> Candidate:
        """The weights and duals for which the quadratic's gradient at theta is `A' duals`. They replace its own."""
        survey, weights = self.survey, self.weights
        if self.rows is None:
            return Candidate(theta, weights, self.duals)
        shift, duals = scores - survey.scores, self.duals
        duals += self.rows.times(shift)
        if self.sensitivity is not None:
            shift *= survey.slopes
            weights += self.sensitivity * (shift if shift.ndim == 1 else shift.sum(axis=1))
            del shift
            correction = self.drift @ (theta - survey.theta).ravel() @ self.coupling
            weights -= correction
            duals -= scale_rows(survey.slopes, correction)
        return Candidate(theta, weights, duals)
