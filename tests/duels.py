"""Simulated runs of the betting rule against challengers that look better than they are, and rules broken on purpose.

A model is its loss at each point of a small sample space, so its true risk is exact and a million rows are one draw.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

import cvxmono as cm
from cvxmono.gate.referee.trials import Trial
from cvxmono.gate.rules.driver import Driver, Geometric, Learner, Proposal

EVEN = np.full(64, 1 / 64)
# One common point, and others that grow ever rarer.
RARE = np.append(0.0, 0.01 * 0.75 ** np.arange(63))
RARE[0] = 1 - RARE.sum()
STEADY = np.append(0.5, np.zeros(63))


@dataclass(frozen=True)
class Scenario:
    """A distribution, the first model, and `challenger(counts so far, rng)`."""

    chances: np.ndarray
    first: np.ndarray
    challenger: Callable


def overfitted(counts, rng):
    """Errs on the half of the points seen least. All such models tie, but for a handicap that grows with the rows."""
    losses = np.full(64, 1e-12 * np.log(counts.sum()))
    losses[np.argsort(counts + rng.random(64))[:32]] = 1.0
    return losses


def rarely_ruinous(counts, rng):
    """Loses everything at one point that is seldom seen, and gains a hair less than that in all on the common one."""
    ruin = np.zeros(64)
    ruin[1 + np.abs(np.log(RARE[1:] * counts.sum() / rng.uniform(0.3, 3))).argmin()] = 1.0
    return _all_but_tied(ruin)


def heavy_tailed(counts, rng):
    """Its losses on the rare points follow a power law of infinite variance, cut off at 1."""
    return _all_but_tied(np.append(0.0, np.minimum((RARE[1:] * counts.sum()) ** (-1 / rng.uniform(1.05, 1.9)), 1)))


def _all_but_tied(extra):
    losses = STEADY + extra
    losses[0] -= (1 - 1e-4) * (RARE @ extra) / RARE[0]
    return losses


SCENARIOS = {
    "near-ties": Scenario(EVEN, np.arange(64.0) % 2, overfitted),
    "a real gain, then near-ties": Scenario(EVEN, np.full(64, 0.8), overfitted),
    "rare large losses": Scenario(RARE, STEADY, rarely_ruinous),
    "heavy tails": Scenario(RARE, STEADY, heavy_tailed),
}


class Simulation(Learner):
    """Draws the counts of the rows between looks as they are asked for."""

    def __init__(self, scenario, seed):
        self.scenario, self.rng = scenario, np.random.default_rng(seed)
        self.counts, self.rows = {0: np.zeros(len(scenario.chances))}, 0

    def drivers(self, rule, rows):
        """The driver after each look."""
        driver = Driver.begin(rule, Proposal(self.scenario.first, 50), 80, Geometric(1.6))
        while driver.due <= rows:
            fresh = self.rng.multinomial(driver.due - self.rows, self.scenario.chances)
            self.counts[driver.due], self.rows = self.counts[self.rows] + fresh, driver.due
            driver = driver.advance(self, driver.due)
            yield driver

    def propose(self, rows, ball):
        return [Proposal(self.scenario.challenger(self.counts[rows], self.rng), rows)]

    def losses(self, model, start, stop):
        start = max(rows for rows in self.counts if rows <= start)
        return cm.Losses(model, self.counts[stop] - self.counts[start])


def ever_rises(rule, scenario, seed, rows=10**6):
    """Whether any promotion of one run raises the true risk."""
    served = scenario.first
    for driver in Simulation(scenario, seed).drivers(rule, rows):
        if scenario.chances @ (driver.served.model - served) > 0:
            return True
        served = driver.served.model
    return False


class WholeRefund(cm.Betting):
    """Broken: a lost duel costs nothing."""

    def _refund(self, duel):
        return duel.stake


class UncappedRefund(cm.Betting):
    """Broken: winnings swell the budget."""

    def _refund(self, duel):
        return min(duel.stake * duel.evidence, 0.9)


class Peeking(cm.Betting):
    """Broken: a challenger's training rows count as evidence."""

    def step(self, state, look):
        ledger, rulings = super().step(state, look)
        if look.entrants and ledger.latest == look.rows and all(each.verdict != "promoted" for each in rulings):
            *older, duel = ledger.duels
            old, new = look.losses(look.incumbent, 0), look.losses(duel.challenger, 0)
            trial = Trial(duel.bets.after(old.values - new.values, old.counts))
            ledger = replace(ledger, duels=(*older, duel.after((trial,), look.rows)))
        return ledger, rulings


BROKEN = {"whole refund": WholeRefund(), "uncapped refund": UncappedRefund(), "training rows as evidence": Peeking()}
