"""How much a new duel stakes, what it bets, and which duels make way for it.

All of this looks at past rows only. It sets how fast the rule learns, and the guarantee holds for any values.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..rules.losses import Comparison
from .bets import Bets
from .ledger import Duel, Ledger

LARGEST_BET = 0.995
BET_RATIO = 0.4  # between the bets that cover every scale
TOP_PRIOR = 0.85  # of Kelly's bet, among it and its halves
BOLD_PRIOR = 0.4  # for the bets above Kelly's, since the gain may be far larger than the training rows show
STEADY_SHARE, NOISY_SHARE = 0.9, 2 / 3  # of the free budget; a second live duel takes all that is left
NOISY_ROWS = 600  # on fewer rows a noisy duel seldom wins, so it stakes less
WARY_SHARE = 0.1  # the factor on a stake while the last challenger is plainly behind, as the next will often be
BEHIND, HOPELESS = -1.5, -3.5  # leads, in standard errors
GUEST_PATIENCE = 3  # outside challenger j = 0, 1, ... stakes 1 / (j + patience) of the free budget
ON_COURSE = 0.6  # a duel goes on if it should win before its training rows grow by this share
SHORTEST_COURSE = 500  # rows; a short window must not make every duel look slow
SIZING_ROWS = 5000  # the latest training rows, on which bets are sized


class Wager(NamedTuple):
    """A share of the free budget, and the bets on the guarded risk."""

    share: float
    bets: Bets


def bets_at_every_scale() -> Bets:
    """For a test of whose gains nothing is known."""
    priors = 1 / np.arange(1, 9) ** 1.5
    return Bets.placed(LARGEST_BET * BET_RATIO ** np.arange(8), priors / priors.sum())


def for_guest(ledger: Ledger) -> Wager:
    """Many more guests may follow."""
    return Wager(1 / (ledger.guests + GUEST_PATIENCE), bets_at_every_scale())


def for_trained(ledger: Ledger, rows: int, trained_on: int, so_far: Comparison) -> Wager:
    """Kelly's bet on the training rows, its halves down to 1 / sqrt(rows) or less, and a few bolder ones.

    Those rows flatter the challenger, so the bet is kept to twice what a duel of about this length can make use of.
    """
    square = max(so_far.variance + so_far.mean**2, 1e-300)
    floor = 1 / math.sqrt(trained_on + 1)
    useful = 4 * floor / math.sqrt(square)
    top = min(max(-so_far.mean / square, floor), 2 * useful, LARGEST_BET)
    sizes = top * 0.5 ** np.arange(2 + max(0, int(math.log2(top * math.sqrt(rows + 1)))))
    lower = 1 / np.arange(1, len(sizes)) ** 2
    priors = np.append(TOP_PRIOR, (1 - TOP_PRIOR) * lower / lower.sum())
    if top < LARGEST_BET:
        bold = max(int(math.log(top / LARGEST_BET, BET_RATIO)), 1)
        sizes = np.append(LARGEST_BET * BET_RATIO ** np.arange(bold), sizes)
        priors = np.append(np.full(bold, BOLD_PRIOR / bold), (1 - BOLD_PRIOR) * priors)

    # Gains that vary too much for the largest bet make a duel slow to win, and likely to lose its stake.
    noisy = min(top, useful) < LARGEST_BET
    share = NOISY_SHARE if noisy else STEADY_SHARE
    if any(not duel.guest for duel in ledger.duels):
        share = 1.0
    if noisy:
        share *= min(rows / NOISY_ROWS, 1.0) ** 2
    if ledger.wary:
        share *= WARY_SHARE
    return Wager(share, Bets.placed(sizes, priors))


def heeding_the_last(ledger: Ledger) -> Ledger:
    """The ledger, wary if the last trained challenger that has been scored is plainly behind."""
    scored = [duel for duel in ledger.duels if duel.bets.units and not duel.guest]
    return replace(ledger, wary=scored[-1].bets.lead < BEHIND) if scored else ledger


def outdated(ledger: Ledger, duels: Sequence[Duel]) -> list[Duel]:
    """Of some duels, those that make way: all but the nearest to winning, and that too unless it is on course."""

    def wait(duel: Duel) -> float:
        if duel.seen == duel.opened:  # it has not had its turn yet
            return ON_COURSE
        course = max(ledger.span + duel.seen - ledger.latest, SHORTEST_COURSE)
        return math.inf if duel.rows_needed is None else duel.rows_needed / course

    best = min(duels, key=wait, default=None)
    return [duel for duel in duels if duel is not best or wait(duel) > ON_COURSE]
