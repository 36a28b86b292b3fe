"""The optimum to first order: without row i, it moves by `inverse Hessian @ pull_i`."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ..data.matrices.table import as_dense
from ..data.tables.arrays import Floats, Indices, Matrix
from .crossings import Crossings
from .gradients import Gradients
from .point import Point
from .responses import Response


@dataclass(frozen=True, eq=False)
class Pulls:
    """What each row adds to the gradient, once the adversary has answered: `direct_i - terms_i @ vectors`."""

    direct: Gradients
    terms: Matrix
    vectors: Floats

    @classmethod
    def centred(cls, direct: Gradients, shares: Floats) -> "Pulls":
        """A row's share is taken from all the others, so only its difference from their mean counts."""
        return cls(direct, shares[:, None], direct.total(np.ones(len(shares)))[None])

    def less(self, terms: Matrix, vectors: Floats) -> "Pulls":
        if sparse.issparse(self.terms) or sparse.issparse(terms):
            joined = sparse.hstack([sparse.csr_array(self.terms), sparse.csr_array(terms)], "csr")
        else:
            joined = np.hstack([self.terms, terms])
        return Pulls(self.direct, joined, np.vstack([self.vectors, vectors]))

    def scaled(self, factors: Floats) -> "Pulls":
        return Pulls(self.direct.scaled(factors), self.terms * factors[:, None], self.vectors)

    def take(self, rows: Indices) -> Floats:
        return self.direct.take(rows) - self.terms[rows] @ self.vectors

    def variance(self, weights: Floats) -> Floats:
        """`sum_i weights_i pull_i pull_i'`."""
        weighted = self.terms * weights[:, None]
        cross = self.direct.totals(weighted).T @ self.vectors
        return self.direct.gram(weights) - cross - cross.T + self.vectors.T @ (self.terms.T @ weighted) @ self.vectors

    def pooled(self, codes: Indices, count: int) -> Floats:
        """The sum over each of `count` clusters."""
        members = sparse.csc_array((np.ones(len(codes)), codes, np.arange(len(codes) + 1)), (count, len(codes)))
        return self.direct.pooled(codes, count) - as_dense((members @ self.terms) @ self.vectors)


class Heavy(NamedTuple):
    """Some `units`, each of which adds the square of its one of the `roots` to the Hessian.

    They are rows, or groups if there are `codes` that give each row's. `leverages` are those that they have on the
    adversary's own unknowns.
    """

    units: Indices
    roots: Floats
    leverages: Floats
    codes: Indices | None


@dataclass(frozen=True, eq=False)
class Expansion:
    """The Hessian of the objective, and the rows' pulls.

    Attributes:
        own: The weight on each row's own curvature, which leaves the Hessian with the row. Zero at kinks.
        heavy: The units whose weights answer their losses most, under a smooth ball.
        equations: Rows c for which `c . change = 0`, beyond those of the penalty.
        variance: What the gradient's variance has beyond that of the pulls.
        support: The number of rows near a kink from which the Hessian was estimated.
        crossings: The nearest of the kinks that the Hessian smooths, if they are known.
    """

    hessian: Floats
    pulls: Pulls
    own: Floats
    heavy: Heavy | None = None
    equations: list[Floats] = field(default_factory=list)
    variance: Floats | float = 0.0
    support: float = np.inf
    crossings: Crossings | None = None

    def answered(self, response: Response, shares: Floats) -> "Expansion":
        """With some of the adversary's unknowns eliminated."""
        terms = (response.equations - shares @ response.equations) * shares[:, None]
        pulls = self.pulls.less(terms, response.vectors) if terms.any() else self.pulls
        return replace(self, hessian=self.hessian + response.curvature, pulls=pulls)

    def stratified(self, point: Point) -> "Expansion":
        """If a row's share goes to the others of its stratum, only its difference from their mean counts."""
        if (strata := point.strata) is None:
            return self
        shares, count = point.rows.shares, len(strata.labels)
        parts = shares / strata.totals(shares)[strata.codes]
        terms = np.where(strata.codes[:, None] == np.arange(count), parts[:, None], 0)
        return replace(self, pulls=self.pulls.less(terms, self.pulls.pooled(strata.codes, count)))

    def unshrunk(self, inverse: Floats, repeats: Floats | None = None) -> Pulls:
        """The pulls as the other rows' fit would meet them. This fit lowered each heavy row's weight with its loss."""
        if (heavy := self.heavy) is None:
            return self.pulls
        leverage = heavy.leverages + np.einsum("ij,ij->i", heavy.roots @ inverse, heavy.roots)
        if repeats is not None and heavy.codes is None:
            leverage /= repeats[heavy.units]
        factors = np.ones(len(self.own))
        factors[heavy.units] = 1 / (1 - np.minimum(leverage, 0.9))
        return self.pulls.scaled(factors if heavy.codes is None else factors[heavy.codes])
