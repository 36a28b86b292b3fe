"""The betting rule: promote a frozen challenger once bets on it, placed on rows it has never seen, have paid off.

With g = loss(incumbent) - loss(challenger) on each row since the duel opened, its evidence is

    E = sum over bets b of  prior(b) * prod_i (1 + b g_i),

and it wins when stake * E >= 1. All stakes come out of one budget of `delta`. The proof is in docs/guarantee.md.
"""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from ..data.arrays import Floats, as_number
from ..storage import Stored
from .betting_certificate import BettingCertificate
from .losses import Comparison, Losses
from .rule import NOBODY, Look, Prospect, Rule, Ruling

# These set only how fast the rule learns: the guarantee holds for any values.
DUEL_SPACING = 1.5  # rows must grow by this factor between duels
ON_COURSE = 0.6  # a duel goes on if it should win before the rows grow by this share
STEADY_SHARE, NOISY_SHARE = 0.9, 2 / 3  # of the free budget; a second live duel takes all that is left
NOISY_ROWS = 600  # on fewer rows a noisy duel seldom wins, so it stakes less
RESERVE_SHARE = 0.05
RESERVE_PATIENCE = 10  # duel j = 0, 1, ... gets 1 / (j + patience) of what is left in reserve
LARGEST_BET = 0.995
TOP_PRIOR = 0.85


@dataclass(frozen=True, eq=False)
class Duel(Stored, record="duel"):
    """A challenger's running bets against the incumbent.

    Attributes:
        opened: The row count at which challenger, stake and bets were fixed.
        rows: How many rows have been scored since.
        log_wealth: log(prior * product) for each bet.
        gain: The sum of the gains.
        square: The sum of their squares.
    """

    challenger: int
    opened: int
    stake: float
    bets: Floats
    log_wealth: Floats
    rows: int = 0
    gain: float = 0.0
    square: float = 0.0

    @property
    def log_evidence(self) -> float:
        """log E."""
        return float(np.logaddexp.reduce(self.log_wealth))

    @property
    def evidence(self) -> float:
        """E, kept below the largest float."""
        return math.exp(min(self.log_evidence, 700.0))

    @property
    def threshold(self) -> float:
        """The evidence that wins."""
        return 1 / self.stake

    @property
    def rows_needed(self) -> int | None:
        """About how many more rows it takes to win if the gains go on as so far; None if they never would."""
        if self.gain <= 0:
            return None
        rates = (self.bets * self.gain - self.bets**2 * self.square / 2) / self.rows
        shortfalls = -math.log(self.stake) - self.log_wealth
        return math.ceil(np.min(shortfalls[rates > 0] / rates[rates > 0])) if np.any(rates > 0) else None

    def after(self, gains: Floats, counts: Floats | None) -> "Duel":
        """The duel once these gains are settled."""
        counts = np.ones(len(gains)) if counts is None else counts
        return replace(
            self,
            log_wealth=self.log_wealth + np.log1p(np.outer(self.bets, gains)) @ counts,
            rows=self.rows + round(counts.sum()),
            gain=self.gain + float(counts @ gains),
            square=self.square + float(counts @ gains**2),
        )


@dataclass(frozen=True)
class Ledger(Stored, record="ledger"):
    """Where `delta` is: free to stake, held in reserve, or staked on live duels.

    Attributes:
        entered: How many duels have opened.
        latest: The row count at which the last one opened.
    """

    free: float
    reserve: float
    duels: tuple[Duel, ...] = ()
    entered: int = 0
    latest: int = 0


@dataclass(frozen=True)
class Betting(Rule[Ledger]):
    """For independent rows from one distribution, no promotion ever raises the risk, with probability 1 - delta.

    Attributes:
        delta: The chance of any wrong promotion in the whole run.
        refund: Whether a closing duel hands back stake * min(1, E). Without refunds learning is slower, but on any
            stream, drifting or not, each promoted challenger was better on average over the rows of its duel.
    """

    delta: float = 0.05
    refund: bool = True

    def __post_init__(self) -> None:
        as_number(self.delta, "delta", high=1, strict=True)

    def start(self) -> Ledger:
        reserve = self.delta * (RESERVE_SHARE if self.refund else 1.0)
        return Ledger(free=self.delta - reserve, reserve=reserve)

    def screen(self, state: Ledger, look: Look) -> tuple[Ledger, Ruling | None]:
        if look.rows >= DUEL_SPACING * state.latest:
            return state, None
        return state, _refusal(NOBODY, "too soon after the last duel opened")

    def step(self, state: Ledger, look: Look) -> tuple[Ledger, Sequence[Ruling]]:
        ledger, incumbent, rulings = replace(state, duels=_settle(state.duels, look)), look.incumbent, []
        if winners := [duel for duel in ledger.duels if duel.evidence >= duel.threshold]:
            winner, incumbent = winners[-1], winners[-1].challenger
            rulings += [_rejection(duel, "another challenger won") for duel in ledger.duels if duel is not winner]
            rulings.append(_promotion(winner, look))
            for duel in ledger.duels:
                ledger = self._close(ledger, duel)

        for entrant in look.entrants:
            so_far = Comparison.of(look.losses(entrant, 0), look.losses(incumbent, 0))
            if so_far.spread == so_far.mean == 0:
                rulings.append(_refusal(entrant, "same loss as the served model on every row"))
                continue
            for duel in _outdated(ledger.duels):
                rulings.append(_rejection(duel, "made way for a newer challenger"))
                ledger = self._close(ledger, duel)
            ledger = _open(ledger, entrant, look.rows, _bets(so_far, look.rows))
        return ledger, rulings

    def next_look(self, state: Ledger, rows: int) -> int | None:
        if not state.duels:
            return None
        # Each look costs a prediction per model, so look often only when a win is near.
        near = any(duel.evidence >= duel.threshold / 5 for duel in state.duels)
        return rows + max(10, rows // (40 if near else 10))

    def waiting(self, state: Ledger) -> Collection[int]:
        return [duel.challenger for duel in state.duels]

    def could_accept(self, rows: int, prospect: Prospect) -> bool:
        # At best one duel holds all of delta, bets everything, and gains the same on every row.
        return rows * math.log1p(prospect.improvement) >= -math.log(self.delta)

    def _close(self, ledger: Ledger, duel: Duel) -> Ledger:
        others = tuple(other for other in ledger.duels if other is not duel)
        return replace(ledger, free=ledger.free + self._refund(duel), duels=others)

    def _refund(self, duel: Duel) -> float:
        return duel.stake * min(1.0, duel.evidence) if self.refund else 0.0


def _outdated(duels: Sequence[Duel]) -> Sequence[Duel]:
    """The duels that make way for a new one: all but the nearest to winning, and that too unless it is on course."""

    def wait(duel: Duel) -> float:
        # A duel without rows is a rival from this same checkpoint, which has not had its turn yet.
        return (duel.rows_needed or math.inf) / (duel.opened + duel.rows) if duel.rows else ON_COURSE

    best = min(duels, key=wait, default=None)
    return [duel for duel in duels if duel is not best or wait(duel) > ON_COURSE]


def _open(ledger: Ledger, challenger: int, rows: int, bets: Floats) -> Ledger:
    # Gains that vary too much for the largest bet make a duel slow to win, and likely to lose its stake.
    noisy = bets[0] < LARGEST_BET
    share = ledger.free * (1.0 if ledger.duels else NOISY_SHARE if noisy else STEADY_SHARE)
    if noisy:
        share *= min(rows / NOISY_ROWS, 1.0) ** 2
    payout = ledger.reserve / (ledger.entered + RESERVE_PATIENCE)
    lower = 1 / np.arange(1, len(bets)) ** 2
    prior = np.append(TOP_PRIOR, (1 - TOP_PRIOR) * lower / lower.sum())
    duel = Duel(challenger, rows, share + payout, bets, np.log(prior))
    return Ledger(ledger.free - share, ledger.reserve - payout, (*ledger.duels, duel), ledger.entered + 1, rows)


def _bets(so_far: Comparison, rows: int) -> Floats:
    """Kelly's bet on the rows so far, then its halves down to 1 / sqrt(rows) or less.

    Those rows flatter the challenger, so the bet is kept to what a duel of about this length can make use of.
    """
    square, floor = max(so_far.variance + so_far.mean**2, 1e-300), 1 / math.sqrt(rows + 1)
    top = min(max(-so_far.mean / square, floor), 4 * floor / math.sqrt(square), LARGEST_BET)
    return top * 0.5 ** np.arange(2 + max(0, int(math.log2(top / floor))))


def _settle(duels: Sequence[Duel], look: Look) -> tuple[Duel, ...]:
    score = cache(look.losses)
    return tuple(
        duel.after(*_gains(score(look.incumbent, seen), score(duel.challenger, seen)))
        for duel in duels
        for seen in [duel.opened + duel.rows]
    )


def _gains(incumbent: Losses, challenger: Losses) -> tuple[Floats, Floats | None]:
    return incumbent.values - challenger.values, incumbent.counts


def _refusal(challenger: int, note: str) -> Ruling:
    # With nothing staked the evidence stays at 1, and no evidence would be enough.
    return Ruling(challenger, "rejected", 1.0, math.inf, note=note)


def _rejection(duel: Duel, note: str) -> Ruling:
    return Ruling(duel.challenger, "rejected", duel.evidence, duel.threshold, note=note)


def _promotion(duel: Duel, look: Look) -> Ruling:
    gains, counts = _gains(look.losses(look.incumbent, duel.opened), look.losses(duel.challenger, duel.opened))
    certificate = BettingCertificate.of(gains, counts, duel.stake)
    return Ruling(
        duel.challenger, "promoted", duel.evidence, duel.threshold, radius=certificate.radius, certificate=certificate
    )
