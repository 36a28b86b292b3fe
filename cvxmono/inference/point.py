"""A solved program as its rows see it, in standardised columns."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from ..data.matrices.matrix import Design, Standardised
from ..data.tables.arrays import Floats, Matrix
from ..program.groups import Groups
from ..program.losses.base import highest
from ..program.objective import Objective, Rows
from ..proof import Certificate
from .gradients import Gradients


@dataclass(frozen=True, eq=False)
class Point:
    """The optimum, with a value for each row of positive weight.

    Attributes:
        design: A copy of the standardised columns, with ones for the intercept.
        to_caller: The matrix that takes a change in their parameters to the caller's coefficients and intercept.
        curvatures: The second derivative of each loss; for the multinomial loss, the chance of each class.
        weights: The adversary's weights q.
        strata: Sets of rows whose total shares are the same in any sample, as those of balanced classes are.
    """

    certificate: Certificate
    rows: Rows
    design: Design
    to_caller: Matrix
    scores: Floats
    losses: Floats
    slopes: Floats
    curvatures: Floats
    weights: Floats
    strata: Groups | None

    @classmethod
    def of(cls, certificate: Certificate, rows: Rows, balanced: bool) -> "Point":
        objective = certificate.objective
        centre, spread = rows.centring(objective.fit_intercept)
        scale = np.where(spread > 0, spread, 1.0)
        scores = rows.scores(certificate.coef, certificate.intercept)
        losses, slopes, curvatures = highest(objective.loss.pieces(scores, rows.y), scores)
        return cls(
            certificate=certificate,
            rows=rows,
            design=Standardised(rows.table, centre, scale, objective.fit_intercept).take(slice(None)),
            to_caller=_to_caller(centre, scale, objective.fit_intercept, scores[0].size),
            scores=scores,
            losses=losses,
            slopes=slopes,
            curvatures=np.zeros(len(scores)) if curvatures is None else curvatures,
            weights=certificate.weights if rows.present.all() else certificate.weights[rows.present],
            strata=Groups.checked(rows.y, len(rows.y)) if balanced else None,
        )

    @property
    def objective(self) -> Objective:
        return self.certificate.objective

    @property
    def size(self) -> int:
        """The number of parameters."""
        return self.to_caller.shape[0]

    @property
    def gradients(self) -> Gradients:
        return Gradients(self.design, self.slopes)

    def stratum_means(self, weighted: Floats) -> Floats | float:
        """For each row, the mean over the rows that take its share when it leaves, of values times their shares."""
        if (strata := self.strata) is None:
            return float(weighted.sum())
        return (strata.totals(weighted) / strata.totals(self.rows.shares))[strata.codes]

    @cached_property
    def coef_map(self) -> Matrix:
        """The rows of `to_caller` that give the coefficients."""
        return self.to_caller[: self.certificate.coef.size]


def _to_caller(centre: Floats, scale: Floats, fit_intercept: bool, outputs: int) -> Matrix:
    matrix = sparse.diags_array(1 / scale)
    if fit_intercept:
        matrix = sparse.block_array([[matrix, None], [sparse.csr_array(-(centre / scale)[None]), sparse.eye_array(1)]])
    return sparse.csr_array(sparse.kron(matrix, sparse.eye_array(outputs)) if outputs > 1 else matrix)
