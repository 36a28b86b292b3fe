"""The proof behind a promotion by betting.

For gains g in [-1, 1] with empirical distribution P, and Q ranging over all distributions on [-1, 1],

    min { KL(P || Q) : E_Q g <= 0 }  =  max { E_P log(1 + b g) : 0 <= b <= 1 }.

So one bet b with E_P log(1 + b g) >= radius shows that the challenger is better under every Q within that radius.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.optimize import brentq

from ..data.arrays import Floats
from ..display import Displayed, Table
from ..errors import CertificateError

# A bet of exactly 1 is ruined by one gain of -1.
_LARGEST_BET = 1 - 1e-12


@dataclass(frozen=True, repr=False, eq=False)
class BettingCertificate(Displayed):
    """Shows that a challenger beats the incumbent under every distribution in a KL ball around the duel's rows.

    Attributes:
        gains: The incumbent's loss minus the challenger's, for each row of the duel.
        counts: How often each gain occurred; None means once each.
        stake: The share of `delta` that the duel put up.
        bet: The best bet in hindsight, which is the dual multiplier of the constraint E_Q g <= 0.
    """

    gains: Floats
    counts: Floats | None
    stake: float
    bet: float

    @classmethod
    def of(cls, gains: Floats, counts: Floats | None, stake: float) -> Self:
        """Find the best bet on these gains."""

        def slope(bet: float) -> float:
            return float(np.average(gains / (1 + bet * gains), weights=counts))

        if slope(0.0) <= 0:
            return cls(gains, counts, stake, 0.0)
        return cls(gains, counts, stake, _LARGEST_BET if slope(_LARGEST_BET) >= 0 else brentq(slope, 0, _LARGEST_BET))

    @property
    def rows(self) -> int:
        """The length of the duel."""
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
        """Check the proof in NumPy alone.

        Args:
            gains: The gains as you computed them from the two models, to be compared with the recorded ones.

        Raises:
            CertificateError: If the proof does not hold.
        """
        if gains is not None and not (
            np.shape(gains) == self.gains.shape and np.allclose(gains, self.gains, rtol=0, atol=1e-9)
        ):
            raise CertificateError("These gains are not the ones on which the duel was decided.")
        if not (np.all(np.abs(self.gains) <= 1) and (self.counts is None or np.all(self.counts >= 0))):
            raise CertificateError("Gains must lie in [-1, 1], and their counts must not be negative.")
        if not (0 <= self.bet < 1 and 0 < self.stake < 1 and self.rows > 0):
            raise CertificateError("A duel needs a bet in [0, 1), a stake in (0, 1) and at least one row.")
        if not self.divergence >= self.radius:
            raise CertificateError(
                f"The bet proves a divergence of {self.divergence:.6g}, short of the radius {self.radius:.6g}."
            )

    def _tables(self) -> Sequence[Table]:
        facts = [
            ("rows", self.rows),
            ("mean gain", np.average(self.gains, weights=self.counts)),
            ("stake", self.stake),
            ("best bet", self.bet),
            ("KL radius", self.radius),
            ("KL to the nearest tie", self.divergence),
        ]
        return [Table(facts, title="Promotion certificate")]
