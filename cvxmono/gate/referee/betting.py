"""The betting rule: promote a frozen challenger once bets on it, placed on rows it has never seen, have paid off.

A duel wins when `stake * evidence >= 1`. All stakes come out of one budget of `delta`, and a closing duel refunds
`stake * min(1, evidence)`. The proof is in docs/guarantee.md. A `Contest` runs the rule on a stream, and the plain
driver runs it on a finite class, through `step`.
"""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...data.tables.arrays import as_number
from ..record.certificate import evidence_of
from ..record.ledger_audit import audit_ledger
from ..rules.losses import Comparison
from ..rules.rule import NOBODY, Look, Prospect, Rule, Ruling
from . import stakes
from .ledger import RESERVE_SHARE, Duel, Ledger
from .trials import Trial

DUEL_SPACING = 1.5  # on the plain driver, rows must grow by this factor between duels
LOST_MEMORY = 1024  # gains that the record of a lost duel keeps row by row
SAME_LOSS = "same loss as the served model on every row"
MADE_WAY = "made way for a newer challenger"
BEATEN = "another challenger won"


@dataclass(frozen=True)
class Betting(Rule[Ledger]):
    """For independent rows from one distribution, no promotion ever raises the risk, with probability 1 - delta.

    Attributes:
        delta: The chance of any wrong promotion in the whole run.
        refund: Whether a closing duel hands back stake * min(1, E), and an alarm refills the budget. Without that
            learning is slower, but on any stream at all, with probability 1 - delta every promoted challenger was
            better on average over the rows of its duel.
    """

    delta: float = 0.05
    refund: bool = True

    def __post_init__(self) -> None:
        as_number(self.delta, "delta", high=1, strict=True)

    def start(self) -> Ledger:
        reserve = self.delta * (RESERVE_SHARE if self.refund else 1.0)
        return Ledger(free=self.delta - reserve, reserve=reserve)

    def won(self, ledger: Ledger, duel: Duel) -> tuple[Ledger, Ruling]:
        """Close a duel that has reached its threshold."""
        record = duel.certificate(duel.bets, self.delta)
        ruling = replace(_ruling(duel), verdict="promoted", radius=record.radius, certificate=record)
        return replace(ledger.closed(duel, self._refund(duel)), wary=False), ruling

    def lost(self, ledger: Ledger, duel: Duel, note: str) -> tuple[Ledger, Ruling, Duel]:
        """Close any other duel. It is returned as it is recorded, with few gains kept."""
        duel = replace(duel, trials=tuple(trial.within(LOST_MEMORY) for trial in duel.trials))
        ruling = replace(_ruling(duel), note=note, receipt=duel.certificate(duel.bets, self.delta))
        return ledger.closed(duel, self._refund(duel)), ruling, duel

    def screen(self, state: Ledger, look: Look) -> tuple[Ledger, Ruling | None]:
        if look.rows >= DUEL_SPACING * state.latest:
            return state, None
        return state, refusal(NOBODY, "too soon after the last duel opened")

    def step(self, state: Ledger, look: Look) -> tuple[Ledger, Sequence[Ruling]]:
        ledger = replace(state, duels=tuple(_scored(duel, look) for duel in state.duels))
        incumbent, rulings = look.incumbent, list[Ruling]()
        if winners := [duel for duel in ledger.duels if duel.is_proved]:
            newest = winners[-1]  # it has seen most
            ledger = self._dismiss(ledger, [duel for duel in ledger.duels if duel is not newest], BEATEN, rulings)
            ledger, ruling = self.won(ledger, newest)
            rulings.append(ruling)
            incumbent = newest.challenger

        for entrant in look.entrants:
            if (so_far := _compare(look, entrant, incumbent)) is None:
                rulings.append(refusal(entrant, SAME_LOSS))
                continue
            ledger = stakes.heeding_the_last(ledger)
            ledger = self._dismiss(ledger, stakes.outdated(ledger, ledger.duels), MADE_WAY, rulings)
            wager = stakes.for_trained(ledger, look.rows, look.rows, so_far)
            ledger = ledger.opened(entrant, look.rows, wager.share, (Trial(wager.bets),), guest=False)
            ledger = replace(ledger, latest=look.rows, span=look.rows)
        return ledger, rulings

    def next_look(self, state: Ledger, rows: int) -> int | None:
        if not state.duels:
            return None
        # Each look costs a prediction per model, so look often only when a win is near.
        near = any(duel.evidence >= duel.threshold / 5 for duel in state.duels)
        age = rows - max(duel.opened for duel in state.duels) + state.span
        due = min(duel.rows_needed or (age if duel.bets.units else age // 40) for duel in state.duels)
        step = min(age // (40 if near else 10), max(due, age // 100))
        return rows + max(step, 10)

    def waiting(self, state: Ledger) -> Collection[int]:
        return [duel.challenger for duel in state.duels]

    def could_accept(self, rows: int, prospect: Prospect) -> bool:
        gain = prospect.improvement
        if not prospect.variance:
            # At best one duel holds all of delta, bets everything, and gains the same on every row.
            return rows * math.log1p(gain) >= -math.log(self.delta)
        # The median duel of a gate's first challenger, in which each bet grows at its mean rate.
        ledger = self.start().with_alarm()
        share, bets = stakes.for_guest(ledger)
        (duel,) = ledger.opened(1, 0, share, (), guest=True).duels
        rates = bets.sizes * gain - bets.sizes**2 * (prospect.variance + gain**2) / 2
        return evidence_of(bets.log_wealth + rows * rates) >= duel.threshold

    def audit(self, decisions: Sequence[Any]) -> list[str]:
        return audit_ledger(decisions, self.delta, self.refund)

    def _dismiss(self, ledger: Ledger, duels: Sequence[Duel], note: str, rulings: list[Ruling]) -> Ledger:
        for duel in duels:
            ledger, ruling, _ = self.lost(ledger, duel, note)
            rulings.append(ruling)
        return ledger

    def _refund(self, duel: Duel) -> float:
        return duel.stake * min(1.0, duel.evidence) if self.refund else 0.0


def refusal(challenger: int, note: str) -> Ruling:
    """For a challenger on which nothing is staked. Its evidence stays at 1, and none would be enough."""
    return Ruling(challenger, "rejected", evidence=1.0, threshold=math.inf, note=note)


def _ruling(duel: Duel) -> Ruling:
    return Ruling(duel.challenger, "rejected", evidence=duel.evidence, threshold=duel.threshold, path=duel.path)


def _scored(duel: Duel, look: Look) -> Duel:
    if duel.seen >= look.rows:
        return duel
    old, new = look.losses(look.incumbent, duel.seen), look.losses(duel.challenger, duel.seen)
    return duel.after((Trial(duel.bets.after(old.values - new.values, old.counts)),), look.rows)


def _compare(look: Look, entrant: int, incumbent: int) -> Comparison | None:
    """The two models on the latest training rows, or on all if they agree there. None if they agree on all."""
    for start in dict.fromkeys([max(look.rows - stakes.SIZING_ROWS, 0), 0]):
        new, old = look.losses(entrant, start), look.losses(incumbent, start)
        if np.any((new.values != old.values) & (old.weights > 0)):
            return Comparison.of(new, old)
    return None
