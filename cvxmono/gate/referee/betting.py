"""The betting rule: promote a frozen challenger once bets on it, placed on rows it has never seen, have paid off.

A duel wins when `stake * evidence >= 1`. All stakes come out of one budget of `delta`, and a closing duel refunds
`stake * min(1, evidence)`. The proof is in docs/guarantee.md.
"""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np

from ...data.tables.arrays import Floats, as_number
from ...storage import Stored
from ..record.ledger_audit import audit_ledger
from ..rules.losses import Comparison
from ..rules.rule import NOBODY, Look, Prospect, Rule, Ruling
from .ledger import Duel

# These set only how fast the rule learns: the guarantee holds for any values.
DUEL_SPACING = 1.5  # rows must grow by this factor between duels, unless drift or the user asks for one
ON_COURSE = 0.6  # a duel goes on if it should win before its training rows grow by this share
SHORTEST_COURSE = 500  # rows; a short window must not make every duel look slow
STEADY_SHARE, NOISY_SHARE = 0.9, 2 / 3  # of the free budget; a second live duel takes all that is left
NOISY_ROWS = 600  # on fewer rows a noisy duel seldom wins, so it stakes less
WARY_SHARE = 0.1  # the factor on a stake while the last challenger is plainly behind, as the next will often be
BEHIND, HOPELESS = -1.5, -3.5  # leads, in standard errors
GUEST_PATIENCE = 3  # outside challenger j = 0, 1, ... stakes 1 / (j + patience) of the free budget
MOST_GUESTS = 8  # live at once, beyond which those that are behind make way
RESERVE_SHARE = 0.05
RESERVE_PATIENCE = 10  # duel j = 0, 1, ... gets 1 / (j + patience) of what is left in reserve
ALARM_SHARE = 0.05  # of the budget, as the rate of false alarms
LARGEST_BET = 0.995
TOP_PRIOR = 0.85
BOLD_PRIOR = 0.4  # for the bets above Kelly's, since the gain may be far larger than the training rows show
BET_RATIO = 0.4  # between those bets, and between a guest's
FIRST_LOOK = 40  # rows into a hurried duel; later looks come at least as often as its age doubles
SIZING_ROWS = 5000  # the latest rows, on which bets are sized
LOST_MEMORY = 1024  # gains that the record of a lost duel keeps row by row


@dataclass(frozen=True)
class Ledger(Stored, record="ledger", version=3):
    """Where `delta` is: free to stake, in reserve, held by the alarm, staked on live duels, or spent.

    Attributes:
        entered: How many duels have opened since the start or the last refill.
        guests: How many of those were for outside challengers.
        latest: The row count at which the last duel of a trained challenger opened.
        span: The rows behind that challenger.
        settled: How many duels have closed in the whole run.
        wary: Whether the last trained challenger was plainly behind.
        hurried: Whether drift or the user asked for it.
    """

    free: float
    reserve: float
    duels: tuple[Duel, ...] = ()
    entered: int = 0
    latest: int = 0
    span: int = 0
    guests: int = 0
    alarm: float = 0.0
    spent: float = 0.0
    settled: int = 0
    wary: bool = False
    hurried: bool = False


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
    open_ended = True

    def __post_init__(self) -> None:
        as_number(self.delta, "delta", high=1, strict=True)

    def start(self) -> Ledger:
        reserve = self.delta * (RESERVE_SHARE if self.refund else 1.0)
        return Ledger(free=self.delta - reserve, reserve=reserve)

    def watched(self, state: Ledger, alarm: bool) -> tuple[Ledger, float]:
        if not alarm:
            free, reserve = ALARM_SHARE * state.free, ALARM_SHARE * state.reserve
            state = replace(state, free=state.free - free, reserve=state.reserve - reserve, alarm=free + reserve)
        elif self.refund:
            left = max(self.delta - state.alarm - sum(duel.stake for duel in state.duels), 0.0)
            reserve = RESERVE_SHARE * left
            state = replace(state, free=left - reserve, reserve=reserve, entered=0, guests=0, spent=0.0, wary=False)
        return state, state.alarm

    def screen(self, state: Ledger, look: Look) -> tuple[Ledger, Ruling | None]:
        if look.urgent or look.rows >= DUEL_SPACING * state.latest:
            return state, None
        return state, _refusal(NOBODY, "too soon after the last duel opened")

    def step(self, state: Ledger, look: Look) -> tuple[Ledger, Sequence[Ruling]]:
        ledger, incumbent, rulings = _settle(state, look), look.incumbent, list[Ruling]()
        if winners := [duel for duel in ledger.duels if duel.evidence >= duel.threshold]:
            # Of trained challengers the newest has seen most, and of guests only their gains are known.
            winner = max(winners, key=lambda duel: (duel.guest * duel.gain / duel.rows, duel.challenger))
            beaten = [duel for duel in ledger.duels if duel is not winner]
            ledger = self._close(ledger, beaten, "another challenger won", rulings)
            ledger, incumbent = replace(self._close(ledger, [winner], "", rulings), wary=False), winner.challenger
        hopeless = [duel for duel in ledger.duels if duel.guest and duel.lead < HOPELESS]
        ledger = self._close(ledger, hopeless, "plainly worse than the served model", rulings)

        for entrant in look.entrants:
            if entrant in look.guests:
                ledger = self._close(ledger, _crowded(ledger.duels), "made way for a newer challenger", rulings)
                ledger = _open_guest(ledger, entrant, look.rows)
            elif (so_far := _compare(look, entrant, incumbent)) is None:
                rulings.append(_refusal(entrant, "same loss as the served model on every row"))
            else:
                if scored := [duel for duel in ledger.duels if duel.rows and not duel.guest]:
                    ledger = replace(ledger, wary=scored[-1].lead < BEHIND)
                ledger = self._close(ledger, _outdated(ledger), "made way for a newer challenger", rulings)
                ledger = _open_trained(ledger, entrant, look, so_far)
        return ledger, rulings

    def interrupt(
        self, state: Ledger, look: Look, note: str, serials: Collection[int]
    ) -> tuple[Ledger, Sequence[Ruling]]:
        ledger, rulings = _settle(state, look), list[Ruling]()
        duels = [duel for duel in ledger.duels if duel.challenger in serials]
        guests = ledger.guests - sum(duel.guest for duel in duels)  # they come back, and count then
        return replace(self._close(ledger, duels, note, rulings), guests=max(guests, 0)), rulings

    def next_look(self, state: Ledger, rows: int) -> int | None:
        if not state.duels:
            return None
        # Each look costs a prediction per model, so look often only when a win is near.
        near = any(duel.evidence >= duel.threshold / 5 for duel in state.duels)
        age = min(rows - duel.opened + (0 if duel.guest else state.span) for duel in state.duels)
        due = min(duel.rows_needed or (age if duel.rows else age // 40) for duel in state.duels)
        step = min(age // (40 if near else 10), max(due, age // 100))
        if state.hurried:  # after a change, a model with many rows behind it can win in few
            step = min(step, max(rows - max(duel.opened for duel in state.duels), FIRST_LOOK))
        return rows + max(step, 10)

    def waiting(self, state: Ledger) -> Collection[int]:
        return [duel.challenger for duel in state.duels]

    def duels(self, state: Ledger) -> Sequence[Duel]:
        return state.duels

    def could_accept(self, rows: int, prospect: Prospect) -> bool:
        # At best one duel holds all of delta, bets everything, and gains the same on every row.
        return rows * math.log1p(prospect.improvement) >= -math.log(self.delta)

    def audit(self, decisions: Sequence[Any]) -> list[str]:
        return audit_ledger(decisions, self.delta, self.refund)

    def _close(self, ledger: Ledger, duels: Sequence[Duel], note: str, rulings: list[Ruling]) -> Ledger:
        """Refund some duels, and add their rulings. With no note, the duel has won."""
        for duel in duels:
            others = tuple(other for other in ledger.duels if other is not duel)
            duel = duel.within(LOST_MEMORY if note else None)
            record, refund = duel.certificate(self.delta), self._refund(duel)
            ruling = Ruling(duel.challenger, "rejected", duel.evidence, duel.threshold, note=note, path=duel.path)
            if note:
                rulings.append(replace(ruling, receipt=record))
            else:
                rulings.append(replace(ruling, verdict="promoted", radius=record.radius, certificate=record))
            free, spent = ledger.free + refund, ledger.spent + (duel.stake - refund)
            ledger = replace(ledger, free=free, spent=spent, duels=others, settled=ledger.settled + 1)
        return ledger

    def _refund(self, duel: Duel) -> float:
        return duel.stake * min(1.0, duel.evidence) if self.refund else 0.0


def _settle(ledger: Ledger, look: Look) -> Ledger:
    score, duels = cache(look.losses), []
    for duel in ledger.duels:
        if duel.seen < look.rows:
            old, new = score(look.incumbent, duel.seen), score(duel.challenger, duel.seen)
            duel = duel.after(old.values - new.values, old.counts, look.rows).within(look.memory)
        duels.append(duel)
    return replace(ledger, duels=tuple(duels))


def _compare(look: Look, entrant: int, incumbent: int) -> Comparison | None:
    """The two models on the latest training rows, or on all if they agree there. None if they agree on all."""
    for start in dict.fromkeys([max(look.since, look.rows - SIZING_ROWS), look.since]):
        new, old = look.losses(entrant, start), look.losses(incumbent, start)
        if np.any((new.values != old.values) & (old.weights > 0)):
            return Comparison.of(new, old)
    return None


def _outdated(ledger: Ledger) -> Sequence[Duel]:
    """The duels that make way for a new one: all but the nearest to winning, and that too unless it is on course."""

    def wait(duel: Duel) -> float:
        if duel.seen == duel.opened:  # a rival from this same checkpoint has not had its turn yet
            return ON_COURSE
        return (duel.rows_needed or math.inf) / max(ledger.span + duel.seen - ledger.latest, SHORTEST_COURSE)

    trained = [duel for duel in ledger.duels if not duel.guest]
    best = min(trained, key=wait, default=None)
    return [duel for duel in trained if duel is not best or wait(duel) > ON_COURSE]


def _crowded(duels: Sequence[Duel]) -> Sequence[Duel]:
    """Each live guest costs a prediction per row, so those furthest behind leave when there are many."""
    guests = sorted((duel for duel in duels if duel.guest), key=lambda duel: duel.lead)
    return [duel for duel in guests if duel.rows >= 100 and duel.lead <= 1][: max(len(guests) + 1 - MOST_GUESTS, 0)]


def _open_trained(ledger: Ledger, challenger: int, look: Look, so_far: Comparison) -> Ledger:
    """Kelly's bet on the training rows, its halves down to 1 / sqrt(rows) or less, and a few bolder ones.

    Those rows flatter the challenger, so the bet is kept to twice what a duel of about this length can make use of.
    """
    span, square = look.rows - look.since, max(so_far.variance + so_far.mean**2, 1e-300)
    floor = 1 / math.sqrt(span + 1)
    useful = 4 * floor / math.sqrt(square)
    top = min(max(-so_far.mean / square, floor), 2 * useful, LARGEST_BET)
    bets = top * 0.5 ** np.arange(2 + max(0, int(math.log2(top * math.sqrt(look.rows + 1)))))
    lower = 1 / np.arange(1, len(bets)) ** 2
    priors = np.append(TOP_PRIOR, (1 - TOP_PRIOR) * lower / lower.sum())
    if top < LARGEST_BET:
        count = max(int(math.log(top / LARGEST_BET, BET_RATIO)), 1)
        bets = np.append(LARGEST_BET * BET_RATIO ** np.arange(count), bets)
        priors = np.append(np.full(count, BOLD_PRIOR / count), (1 - BOLD_PRIOR) * priors)

    # Gains that vary too much for the largest bet make a duel slow to win, and likely to lose its stake.
    noisy = min(top, useful) < LARGEST_BET
    share = NOISY_SHARE if noisy else STEADY_SHARE
    share = 1.0 if any(not duel.guest for duel in ledger.duels) else share
    share *= min(look.rows / NOISY_ROWS, 1.0) ** 2 if noisy else 1
    share *= WARY_SHARE if ledger.wary else 1
    opened = _open(ledger, challenger, look.rows, share, bets, priors, False)
    return replace(opened, latest=look.rows, span=span, hurried=look.urgent)


def _open_guest(ledger: Ledger, challenger: int, rows: int) -> Ledger:
    """Nothing is known of a guest's gains, so its bets cover every scale, and many more guests may follow."""
    bets, priors = LARGEST_BET * BET_RATIO ** np.arange(8), 1 / np.arange(1, 9) ** 1.5
    share = 1 / (ledger.guests + GUEST_PATIENCE)
    return replace(_open(ledger, challenger, rows, share, bets, priors / priors.sum(), True), guests=ledger.guests + 1)


def _open(
    ledger: Ledger, challenger: int, rows: int, share: float, bets: Floats, priors: Floats, guest: bool
) -> Ledger:
    taken, payout = share * ledger.free, ledger.reserve / (ledger.entered + RESERVE_PATIENCE)
    place = ledger.spent, ledger.alarm + sum(duel.stake for duel in ledger.duels), ledger.settled
    duel = Duel(challenger, rows, rows, taken + payout, bets, priors, np.log(priors), place, guest)
    free, reserve = ledger.free - taken, ledger.reserve - payout
    return replace(ledger, free=free, reserve=reserve, duels=(*ledger.duels, duel), entered=ledger.entered + 1)


def _refusal(challenger: int, note: str) -> Ruling:
    # With nothing staked the evidence stays at 1, and no evidence would be enough.
    return Ruling(challenger, "rejected", 1.0, math.inf, note=note)
