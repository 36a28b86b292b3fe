"""The proof that a program has no minimiser: a direction in which no loss rises and some fall for ever."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..data.matrices.sharding import admitted
from ..data.tables.arrays import Floats, Mask
from ..errors import CertificateError, InputError
from ..program.losses import Loss
from ..program.objective import Objective, Rows

ROUNDING = 1e-14  # of the terms of a margin or of a constraint's rate, below which it counts as zero
CLEAR = 100  # times that rounding, from which a margin counts as a gain


@dataclass(frozen=True, eq=False)
class Recession:
    """A change of `coef` and `intercept` that can be repeated without end, and always lowers some row's loss."""

    objective: Objective
    present: Mask
    coef: Floats
    intercept: Any

    @property
    def direction(self) -> Floats:
        """The coefficients, and then the intercept if there is one."""
        return np.concatenate([self.coef, [self.intercept]]) if self.objective.fit_intercept else self.coef

    def verify(self, X: Any, y: Any) -> None:
        """Check it on a user's data."""
        try:
            X, y = admitted(X, y=y)
            rows = Rows.checked(X, y, 1.0 * self.present, self.objective.loss, copy=False)
        except InputError as error:
            raise CertificateError(f"This is not the program's data: {error}") from error
        if rows.X.shape[1] != len(self.coef) or not self.gains(rows).any():
            raise CertificateError("The direction does not separate these rows.")

    def gains(self, rows: Rows) -> Mask:
        """The margins that grow: none, if any shrinks or the penalty or a limit is in the way."""
        loss = self.objective.loss
        if self.coef.ndim == 1:
            scores, terms = _scores_and_terms(rows, self.coef, self.intercept)
            side = sides(loss, rows.y)
            changes = np.where(side == 0, -np.abs(scores), side * scores)
        else:
            changes, terms = self._leads(rows)
        harmless = loss.vanishes and np.all(changes >= -ROUNDING * terms) and self._is_free()
        return (changes > CLEAR * ROUNDING * terms) & harmless

    def _leads(self, rows: Rows) -> tuple[Floats, Floats]:
        """Each row's lead over each rival, and its terms. What two classes share is no term of it, however large."""
        classes = self.coef.shape[1]
        leads, terms = np.zeros((2, len(rows.y), classes))
        for own in range(classes):
            members = rows.y == own
            found = _scores_and_terms(rows, self.coef[:, [own]] - self.coef, self.intercept[own] - self.intercept)
            leads[members], terms[members] = (each[members] for each in found)
        others = rivals(rows.y, classes)
        return leads[others], terms[others]

    def _is_free(self) -> bool:
        penalty, coef = self.objective.penalty, self.coef
        blocked = penalty.held | np.where(coef > 0, penalty.upper < np.inf, penalty.lower > -np.inf)
        if np.any(coef[blocked]):
            return False
        if (linear := penalty.constraints) is None:
            return True
        rates, rounding = linear.rows @ coef.ravel(), ROUNDING * (linear.sizes @ np.abs(coef.ravel()))
        bounded = np.where(rates > 0, linear.upper < np.inf, linear.lower > -np.inf)
        return not np.any(bounded & (np.abs(rates) > rounding))


def _scores_and_terms(rows: Rows, coef: Floats, intercept: Floats | float) -> tuple[Floats, Floats]:
    return rows.table.times(coef) + intercept, rows.table.stack(lambda X: abs(X) @ np.abs(coef)) + np.abs(intercept)


def sides(loss: Loss, y: Floats) -> Floats:
    """1 where a row's loss falls for ever as its score rises, -1 where it does so as the score falls, and else 0."""
    low, high = loss.domain(y)
    return np.broadcast_to(np.subtract(high == 0, low == 0, dtype=float), len(y))


def rivals(y: Floats, classes: int) -> Mask:
    """For each row, the classes that are not its own."""
    return y[:, None] != np.arange(classes)
