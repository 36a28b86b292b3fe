"""The running bets of one test. With a gain g in [-1, 1] on each unit,

evidence = sum over bets b of  prior(b) * prod_i (1 + b g_i).
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self, TypeAlias

import numpy as np
from scipy.optimize import brentq

from ...data.tables.arrays import Floats
from ...storage import Stored
from ..record.certificate import condense, evidence_of, growth

Chunk: TypeAlias = tuple[Floats, Floats | None]  # gains, and how often each occurred; None means once

_FEW_GAINS = 500  # up to which an interval is quicker on the gains themselves than on their histogram


@dataclass(frozen=True, eq=False)
class Bets(Stored, record="bets"):
    """Bets of several sizes, and what they have won.

    Attributes:
        log_wealth: log(prior * product) for each bet.
        units: How many gains have been settled.
        gain: Their sum, and `square` that of their squares.
        chunks: The gains themselves, in their order unless they are `condensed`.
    """

    sizes: Floats
    priors: Floats
    log_wealth: Floats
    units: int = 0
    gain: float = 0.0
    square: float = 0.0
    chunks: tuple[Chunk, ...] = ()
    condensed: bool = False

    @classmethod
    def placed(cls, sizes: Floats, priors: Floats) -> Self:
        """Bets that have seen no gain yet, so their evidence is 1."""
        return cls(sizes, priors, np.log(priors))

    @cached_property
    def evidence(self) -> float:
        """Their wealth."""
        return evidence_of(self.log_wealth)

    @property
    def lead(self) -> float:
        """The mean gain, in about its standard errors."""
        return self.gain / math.sqrt(self.square) if self.square else 0.0

    def after(self, gains: Floats, counts: Floats | None = None) -> Self:
        """The bets once these gains are settled."""
        weighted = gains if counts is None else gains * counts
        settled = replace(
            self,
            units=self.units + (len(gains) if counts is None else round(counts.sum())),
            gain=self.gain + float(weighted.sum()),
            square=self.square + float(np.einsum("i,i->", weighted, gains)),
            chunks=_appended(self.chunks, (gains, counts)),
        )
        if self.condensed:
            return settled._condensed()
        return replace(settled, log_wealth=self.log_wealth + growth(self.sizes, gains, counts))

    def within(self, memory: int | None) -> Self:
        """With the gains condensed into a histogram, once they exceed `memory` numbers."""
        loose = sum(len(gains) for gains, counts in self.chunks if counts is None)
        return self._condensed() if memory is not None and loose > memory else self

    def gains(self) -> Chunk:
        """All the gains so far."""
        gains = np.concatenate([np.empty(0), *(each for each, _ in self.chunks)])
        if all(counts is None for _, counts in self.chunks):
            return gains, None
        return gains, np.concatenate([np.ones(len(each)) if counts is None else counts for each, counts in self.chunks])

    def rows_needed(self, stake: float, rows: int) -> int | None:
        """About how many more rows a win takes, if they gain as these `rows` did. None if that is never enough."""
        if stake * self.evidence >= 1:
            return 0
        if self.gain <= 0:
            return None
        rates = (self.sizes * self.gain - self.sizes**2 * self.square / 2) / max(rows, self.units)
        shortfalls = -math.log(stake) - self.log_wealth
        return math.ceil(np.min(shortfalls[rates > 0] / rates[rates > 0])) if np.any(rates > 0) else None

    def interval(self, stake: float) -> tuple[float, float]:
        """The mean gains that these bets, and their mirror images, have not ruled out at this stake."""
        gains, counts = self.gains()
        if len(gains) > _FEW_GAINS and not self.condensed:
            gains, counts = condense(gains, counts)
        counts = np.ones(len(gains)) if counts is None else counts
        low = self._least_mean(gains, counts, stake)
        if stake * self.evidence >= 1:
            low = max(low, math.ulp(0.0))  # 0 is ruled out, though the histogram may fall just short of showing it
        return low, -self._least_mean(-gains, counts, stake)

    def _least_mean(self, gains: Floats, counts: Floats, stake: float) -> float:
        """The m at which the bets on `(g - m) / (1 + m)` reach 1 / stake. Their wealth falls as m rises."""
        log_priors = np.log(self.priors)

        def surplus(mean: float) -> float:
            log_wealth = log_priors + growth(self.sizes, (gains - mean) / (1 + mean), counts)
            return float(np.logaddexp.reduce(log_wealth)) + math.log(stake)

        least = -1 + 1e-9
        high = max(float(gains @ counts) / self.units, least)
        width = -math.log(stake) * (1 + math.sqrt(self.square)) / self.units
        while surplus(low := max(high - width, least)) < 0:
            if low == least:
                return -1.0
            width *= 4
        tolerance = width * 1e-4
        return brentq(surplus, low, high, xtol=tolerance) - tolerance

    def _condensed(self) -> Self:
        gains, counts = condense(*self.gains())
        log_wealth = np.log(self.priors) + growth(self.sizes, gains, counts)
        return replace(self, log_wealth=log_wealth, chunks=((gains, counts),), condensed=True)


def _appended(chunks: tuple[Chunk, ...], chunk: Chunk) -> tuple[Chunk, ...]:
    """Chunks that at least halve in length, so that there are few of them."""
    gains, counts = chunk
    if counts is not None and chunks and (earlier := chunks[-1][1]) is not None:
        same_points = np.array_equal(gains, chunks[-1][0])  # of a sample space
        return (*chunks[:-1], (gains, counts + earlier)) if same_points else (*chunks, chunk)
    while counts is None and chunks and chunks[-1][1] is None and len(chunks[-1][0]) < 2 * len(gains):
        gains = np.concatenate([chunks[-1][0], gains])
        chunks = chunks[:-1]
    return (*chunks, (gains, counts))
