"""One challenger's running bets. With g = loss(incumbent) - loss(challenger) on each unit since the duel opened,

evidence = sum over bets b of  prior(b) * prod_i (1 + b g_i).
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ...data.tables.arrays import Floats
from ...storage import Stored
from ..record.certificate import BettingCertificate, best_bet, condense, evidence_of, growth

LONGEST_PATH = 128  # points of the path of evidence, which is thinned beyond that


@dataclass(frozen=True, eq=False)
class Duel(Stored, record="duel", version=2):
    """A challenger, with its stake and its bets.

    Attributes:
        opened: The row count at which challenger, stake and bets were fixed.
        seen: The row count up to which it has been scored.
        log_wealth: log(prior * product) for each bet.
        place: The stake's place in the ledger: the `spent`, `held` and `settled` of its certificate.
        guest: Whether the challenger came from outside.
        rows: How many units have been scored.
        gain: The sum of their gains.
        square: The sum of the squares.
        chunks: The gains of each look, and their counts or None.
        path: The row count and the evidence at each look.
    """

    challenger: int
    opened: int
    seen: int
    stake: float
    bets: Floats
    priors: Floats
    log_wealth: Floats
    place: tuple[float, float, int | None]
    guest: bool = False
    rows: int = 0
    gain: float = 0.0
    square: float = 0.0
    chunks: tuple[tuple[Floats, Any], ...] = ()
    condensed: bool = False
    path: tuple[tuple[int, float], ...] = ()

    @cached_property
    def evidence(self) -> float:
        """E."""
        return evidence_of(self.log_wealth)

    @property
    def threshold(self) -> float:
        """The evidence that wins."""
        return 1 / self.stake

    @property
    def lead(self) -> float:
        """The challenger's lead, in about its standard errors."""
        return self.gain / math.sqrt(self.square) if self.square else 0.0

    @cached_property
    def rows_needed(self) -> int | None:
        """About how many more rows it takes to win if the gains go on as so far; None if they never would."""
        if self.gain <= 0:
            return None
        rates = (self.bets * self.gain - self.bets**2 * self.square / 2) / max(self.seen - self.opened, self.rows)
        shortfalls = -math.log(self.stake) - self.log_wealth
        return math.ceil(np.min(shortfalls[rates > 0] / rates[rates > 0])) if np.any(rates > 0) else None

    def after(self, gains: Floats, counts: Floats | None, seen: int) -> "Duel":
        """The duel once the gains up to row `seen` are settled."""
        # A duel from a format that kept no gains is scored again from its first row.
        duel = self if self.chunks else replace(self, log_wealth=np.log(self.priors), rows=0, gain=0.0, square=0.0)
        weighted, chunks = gains if counts is None else gains * counts, (*self.chunks, (gains, counts))
        if counts is not None and self.chunks and np.array_equal(gains, self.chunks[-1][0]):
            chunks = (*self.chunks[:-1], (gains, counts + self.chunks[-1][1]))  # the same points of a sample space
        log_wealth = duel.log_wealth + growth(self.bets, gains, counts)
        path = self.path[1::2] if len(self.path) >= LONGEST_PATH else self.path
        return replace(
            self,
            seen=seen,
            log_wealth=log_wealth,
            rows=duel.rows + (len(gains) if counts is None else round(counts.sum())),
            gain=duel.gain + float(weighted.sum()),
            square=duel.square + float(weighted @ gains),
            chunks=chunks,
            path=(*path, (seen, evidence_of(log_wealth))),
        )

    def within(self, memory: int | None) -> "Duel":
        """The duel with its gains condensed, from when they first exceed `memory` numbers."""
        loose = sum(len(gains) for gains, counts in self.chunks if counts is None)
        return self._condensed() if loose and (self.condensed or loose > (memory or math.inf)) else self

    def certificate(self, delta: float) -> BettingCertificate:
        """The record of the duel so far."""
        gains, counts = self._joined()
        placed = self.stake, best_bet(gains, counts), self.bets, self.priors, self.evidence
        return BettingCertificate(gains, counts, *placed, delta, *self.place, self.condensed)

    def _condensed(self) -> "Duel":
        gains, counts = condense(*self._joined())
        log_wealth = np.log(self.priors) + growth(self.bets, gains, counts)
        return replace(self, log_wealth=log_wealth, chunks=((gains, counts),), condensed=True)

    def _joined(self) -> tuple[Floats, Any]:
        gains = np.concatenate([np.empty(0), *(gains for gains, _ in self.chunks)])
        if all(counts is None for _, counts in self.chunks):
            return gains, None
        return gains, np.concatenate([np.ones(len(each)) if counts is None else counts for each, counts in self.chunks])
