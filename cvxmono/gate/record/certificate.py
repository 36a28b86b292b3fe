"""The record of a duel, which for the winner is the proof of its promotion.

The duel won if `stake * sum_j priors_j prod_i (1 + bets_j g_i) >= 1`. For the gains' empirical distribution P, and Q
ranging over all distributions on [-1, 1],

    min { KL(P || Q) : E_Q g <= 0 }  =  max { E_P log(1 + b g) : 0 <= b <= 1 },

so a win also shows that the challenger is better under every Q within the radius `log(1 / stake) / rows`.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.optimize import brentq

from ...data.tables.arrays import Floats, Indices
from ...display import Displayed, Table
from ...errors import CertificateError
from ...storage import Stored

_LARGEST_BET = 1 - 1e-12  # a bet of exactly 1 is ruined by one gain of -1
_SIZES = 2 ** (np.arange(-320, 1) / 8)
_GRID = np.concatenate([-_SIZES[::-1], [0], _SIZES])


def growth(bets: Floats, gains: Floats, counts: Floats | None) -> Floats:
    """`sum_i log(1 + b g_i)` for each bet b."""
    if counts is not None:
        return np.log1p(np.outer(bets, gains)) @ counts
    # A product of 16 factors from 0.005 to 2 is safe, and saves 15 logarithms.
    factors = np.outer(bets, np.append(gains, np.zeros(-len(gains) % 16)))
    factors += 1
    return np.log(factors.reshape(len(bets), 16, -1).prod(axis=1)).sum(axis=1)


def evidence_of(log_wealth: Floats) -> float:
    """The sum of the bets' wealths, kept below the largest float."""
    return math.exp(min(np.logaddexp.reduce(log_wealth), 700.0))


def condense(gains: Floats, counts: Floats | None) -> tuple[Floats, Floats]:
    """Split each gain between its two neighbours on a fixed grid, keeping the mean.

    `log(1 + b g)` is concave, so this never raises the evidence. The variance grows by 0.2% at most.
    """
    counts = np.ones(len(gains)) if counts is None else counts
    above = _cell_ends(gains)
    upper = counts * (gains - _GRID[above - 1]) / (_GRID[above] - _GRID[above - 1])
    totals = np.bincount(above, upper, len(_GRID)) + np.bincount(above - 1, counts - upper, len(_GRID))
    return _GRID[totals > 0], np.asarray(totals[totals > 0], float)


def _cell_ends(gains: Floats) -> Indices:
    """The grid point above each gain. A logarithm finds it several times sooner than a search."""
    steps = (8 * np.log2(np.maximum(np.abs(gains), _SIZES[0] / 1.01)) + len(_SIZES)).astype(np.intp)
    above = np.where(gains > 0, len(_SIZES) + 1 + steps, len(_SIZES) - steps).clip(1, len(_GRID) - 1)
    above -= gains < _GRID[above - 1]  # rounding may miss by one cell
    return above + (gains > _GRID[above])


def best_bet(gains: Floats, counts: Floats | None) -> float:
    """The bet that would have grown fastest on these gains."""
    weighted = gains if counts is None else gains * counts

    def slope(bet: float) -> float:
        return float(weighted @ (1 / (1 + bet * gains)))

    if slope(0.0) <= 0:
        return 0.0
    return _LARGEST_BET if slope(_LARGEST_BET) >= 0 else brentq(slope, 0, _LARGEST_BET, xtol=1e-14)


@dataclass(frozen=True, repr=False, eq=False)
class BettingCertificate(Stored, Displayed, record="betting_certificate", version=2):
    """Shows that the bets placed on a challenger won, with a stake that the ledger could pay.

    Attributes:
        gains: The incumbent's loss minus the challenger's, for each row or other unit of the duel.
        counts: How often each gain occurred; None means once each.
        stake: The share of `delta` that the duel put up.
        bet: The best bet in hindsight, which is the dual multiplier of the constraint E_Q g <= 0.
        bets: The bets that were placed when the duel opened.
        priors: Their weights.
        evidence: Their wealth at the end.
        delta: The run's budget.
        spent: What earlier duels had lost of it, since the start or the last alarm.
        held: What the alarm and the other live duels held of it.
        settled: How many duels had closed before this one opened; None if the ledger's state was not recorded.
        condensed: Whether the gains were moved onto a grid to save memory, which can only lower the evidence.
        legacy: Whether it was stored in format 1, which did not record the bets.
    """

    gains: Floats
    counts: Floats | None
    stake: float
    bet: float
    bets: Floats
    priors: Floats
    evidence: float
    delta: float
    spent: float
    held: float
    settled: int | None
    condensed: bool = False
    legacy: bool = False

    @property
    def rows(self) -> int:
        """The length of the duel, in rows or other units."""
        return len(self.gains) if self.counts is None else round(self.counts.sum())

    @property
    def radius(self) -> float:
        """log(1 / stake) / rows, the radius of the KL ball."""
        return -math.log(self.stake) / self.rows

    @property
    def divergence(self) -> float:
        """The KL divergence to the nearest distribution under which the challenger is no better."""
        return float(np.average(np.log1p(self.bet * self.gains), weights=self.counts))

    def verify(self, gains: Any = None) -> None:
        """Check the win in NumPy alone. `History.verify` also checks `spent` and `held` against the other duels.

        Args:
            gains: The gains as you computed them from the two models, to be compared with the recorded ones.

        Raises:
            CertificateError: If the proof does not hold.
        """
        self.check(gains)
        if not self.legacy and not self.stake * self.evidence >= 1 - 1e-12:
            raise CertificateError(f"The evidence {self.evidence:.6g} is short of the threshold {1 / self.stake:.6g}.")
        if not (self.rows and self.divergence >= self.radius * (1 - 1e-9)):
            raise CertificateError("The best bet does not prove a divergence as large as the radius.")

    def check(self, gains: Any = None, counts: Floats | None = None) -> None:
        """As `verify`, but for a duel that need not have won. `counts` are those of your `gains`."""
        try:
            if gains is not None and not self._matches(np.asarray(gains, float), counts):
                raise CertificateError("These gains are not the ones on which the duel was decided.")
            self._check_gains()
            if not self.legacy:
                self._check_bets()
        except (TypeError, ValueError, AttributeError, OverflowError) as error:
            raise CertificateError(f"The record of this duel is malformed: {error}") from error

    def _matches(self, gains: Floats, counts: Floats | None) -> bool:
        if self.condensed:
            theirs, ours = (np.zeros(len(_GRID)) for _ in range(2))
            for totals, (points, weights) in (theirs, condense(gains, counts)), (ours, (self.gains, self.counts)):
                totals[np.searchsorted(_GRID, points)] = weights
            # Gains within rounding of zero may fall in any of the narrowest cells.
            return abs(theirs.sum() - ours.sum()) < 1e-3 and np.allclose(theirs * _GRID, ours * _GRID, atol=1e-6)
        same = gains.shape == self.gains.shape and np.allclose(gains, self.gains, rtol=0, atol=1e-9)
        return same and (counts is None or np.array_equal(counts, np.asarray(self.counts)))

    def _check_gains(self) -> None:
        counts = np.ones(len(self.gains)) if self.counts is None else self.counts
        if not (self.gains.shape == counts.shape == (len(counts),) and np.all((abs(self.gains) <= 1) & (counts >= 0))):
            raise CertificateError("Gains must lie in [-1, 1], each with a count that is not negative.")
        if not (0 <= self.bet < 1 and 0 < self.stake < 1):
            raise CertificateError("A duel needs a bet in [0, 1) and a stake in (0, 1).")
        if self.condensed and (self.counts is None or not np.isin(self.gains, _GRID).all()):
            raise CertificateError("The gains are not condensed, though the record says so.")

    def _check_bets(self) -> None:
        bets, priors = self.bets, self.priors
        valid = bets.shape == priors.shape == (len(bets),) and np.all((bets > 0) & (bets < 1) & (priors > 0))
        if not (valid and abs(priors.sum() - 1) <= 1e-12):
            raise CertificateError("The bets must lie in (0, 1), with positive priors that sum to 1.")
        found = evidence_of(np.log(priors) + growth(bets, self.gains, self.counts))
        if not math.isclose(self.evidence, found, rel_tol=1e-8, abs_tol=1e-300):
            raise CertificateError(f"The evidence is stated as {self.evidence}, but the bets give {found}.")
        if not abs(self.bet - best_bet(self.gains, self.counts)) <= 1e-6:
            raise CertificateError(f"The best bet on these gains is not {self.bet}.")
        total = self.stake + self.spent + self.held
        if not (self.spent >= 0 and self.held >= 0 and total <= self.delta * (1 + 1e-9) and self.delta < 1):
            raise CertificateError(f"A stake of {self.stake:.6g} is more than the ledger had left of {self.delta}.")

    def _tables(self) -> Sequence[Table]:
        facts = [("rows", self.rows), ("stake", self.stake)]
        if not self.legacy:
            facts += [("left of delta", self.delta - self.spent - self.held), ("evidence", self.evidence)]
        if self.rows:
            facts += [("mean gain", float(np.average(self.gains, weights=self.counts))), ("best bet", self.bet)]
            facts += [("KL radius", self.radius), ("KL to the nearest tie", self.divergence)]
        return [Table(facts, title="Record of a duel")]
