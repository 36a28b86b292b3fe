"""Where `delta` is. All stakes come out of one budget, and a duel wins when `stake * evidence >= 1`."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

from ...storage import Stored
from ..record.certificate import BettingCertificate, best_bet
from .bets import Bets
from .trials import Trial

# These set only how fast the rule learns: the guarantee holds for any values.
RESERVE_SHARE = 0.05  # of the budget, which keeps late duels possible however many were lost
RESERVE_PATIENCE = 10  # duel j = 0, 1, ... gets 1 / (j + patience) of what is left in reserve
ALARM_SHARE = 0.05  # of the budget, as the rate of false alarms
LONGEST_PATH = 128  # points of the path of evidence, which is thinned beyond that


@dataclass(frozen=True)
class Place(Stored, record="place"):
    """The ledger as a duel opened: what was `spent` and `held`, and how many duels had closed, if that is known."""

    spent: float
    held: float
    settled: int | None


@dataclass(frozen=True, eq=False)
class Duel(Stored, record="duel", version=3):
    """A challenger's stake, and the tests that it must all pass.

    Attributes:
        challenger: Its serial number.
        opened: The row count at which challenger, stake and bets were fixed.
        seen: The row count up to which it has been scored.
        trials: The test on the guarded risk, and then those of the guardrails.
        guest: Whether the challenger came from outside.
        path: The row count and the evidence at each look.
    """

    challenger: int
    opened: int
    seen: int
    stake: float
    trials: tuple[Trial, ...]
    place: Place
    guest: bool = False
    path: tuple[tuple[int, float], ...] = ()

    @property
    def bets(self) -> Bets:
        """Those on the guarded risk."""
        return self.trials[0].bets

    @cached_property
    def evidence(self) -> float:
        """The least of its tests'. One of them is null whenever a promotion would be wrong."""
        return min(trial.bets.evidence for trial in self.trials if trial.required)

    @property
    def threshold(self) -> float:
        """The evidence that wins."""
        return 1 / self.stake

    @property
    def is_proved(self) -> bool:
        """Whether every test has that much."""
        return self.evidence >= self.threshold

    @cached_property
    def rows_needed(self) -> int | None:
        """About how many more rows its slowest test takes, if the gains go on as so far. None if one has no lead."""
        needs = [self.rows_needed_by(trial) for trial in self.trials if trial.required]
        return None if None in needs else max(filter(None, needs), default=0)

    def rows_needed_by(self, trial: Trial) -> int | None:
        """The same for one test."""
        return trial.bets.rows_needed(self.stake, self.seen - self.opened)

    def after(self, trials: tuple[Trial, ...], seen: int) -> Self:
        """The duel once its tests have been scored up to a row count."""
        evidence = min(trial.bets.evidence for trial in trials if trial.required)
        path = self.path[1::2] if len(self.path) >= LONGEST_PATH else self.path
        return replace(self, trials=trials, seen=seen, path=(*path, (seen, evidence)))

    def certificate(self, bets: Bets, delta: float) -> BettingCertificate:
        """The record of one test's bets so far."""
        gains, counts = bets.gains()
        return BettingCertificate(
            gains=gains,
            counts=counts,
            stake=self.stake,
            bet=best_bet(gains, counts),
            bets=bets.sizes,
            priors=bets.priors,
            evidence=bets.evidence,
            delta=delta,
            condensed=bets.condensed,
            spent=self.place.spent,
            held=self.place.held,
            settled=self.place.settled,
        )


@dataclass(frozen=True)
class Ledger(Stored, record="ledger", version=4):
    """`delta` is free to stake, in reserve, held by the alarm, staked on live duels, or spent.

    Attributes:
        entered: How many duels have opened since the start or the last refill.
        guests: How many of those were for outside challengers.
        settled: How many duels have closed in the whole run.
        latest: The row count at which the last duel of a trained challenger opened.
        span: The rows behind that challenger.
        wary: Whether the trained challenger before it was plainly behind.
    """

    free: float
    reserve: float
    duels: tuple[Duel, ...] = ()
    alarm: float = 0.0
    spent: float = 0.0
    entered: int = 0
    guests: int = 0
    settled: int = 0
    latest: int = 0
    span: int = 0
    wary: bool = False

    def with_alarm(self) -> Self:
        """With the false alarms paid for."""
        return replace(
            self,
            free=(1 - ALARM_SHARE) * self.free,
            reserve=(1 - ALARM_SHARE) * self.reserve,
            alarm=ALARM_SHARE * (self.free + self.reserve),
        )

    def refilled(self, delta: float) -> Self:
        """After an alarm: with what was spent back in the budget."""
        left = max(delta - self.alarm - sum(duel.stake for duel in self.duels), 0.0)
        reserve = RESERVE_SHARE * left
        return replace(self, free=left - reserve, reserve=reserve, entered=0, guests=0, spent=0.0, wary=False)

    def opened(self, challenger: int, rows: int, share: float, trials: tuple[Trial, ...], guest: bool) -> Self:
        """With a new duel, whose stake is a share of the free budget and a payout from the reserve."""
        taken = share * self.free
        payout = self.reserve / (self.entered + RESERVE_PATIENCE)
        place = Place(spent=self.spent, held=self.alarm + sum(duel.stake for duel in self.duels), settled=self.settled)
        duel = Duel(challenger, opened=rows, seen=rows, stake=taken + payout, trials=trials, place=place, guest=guest)
        return replace(
            self,
            free=self.free - taken,
            reserve=self.reserve - payout,
            duels=(*self.duels, duel),
            entered=self.entered + 1,
            guests=self.guests + guest,
        )

    def closed(self, duel: Duel, refund: float) -> Self:
        """Without a duel, of whose stake the refund comes back."""
        return replace(
            self,
            free=self.free + refund,
            spent=self.spent + (duel.stake - refund),
            duels=tuple(other for other in self.duels if other.challenger != duel.challenger),
            settled=self.settled + 1,
        )
