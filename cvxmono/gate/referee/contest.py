"""The referee's whole state, and the steps that open and close its duels.

It sees losses, and hands a model on only as a key to them. Each step returns a new contest, so an error or Ctrl-C
leaves this one as it was. A decision is `observation.observe` for each piece of a batch, and then `promotion.decide`.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

from ...storage import Stored
from ..record.decision import Decision, GuardrailResult
from ..record.history import History
from ..rules.driver import record
from ..rules.losses import Comparison
from ..rules.rule import Ruling
from . import stakes
from .betting import MADE_WAY, SAME_LOSS, refusal
from .entrants import Entrant, Measures, Model, Reign
from .hold_out import HoldOut
from .ledger import Duel, Ledger
from .standard import Standard
from .terms import Terms
from .trials import Trial
from .watch import Watch

MOST_GUESTS = 8  # live at once, since each costs a prediction for each row
FAIR_TURN = 100  # units, before which no guest has to make way
PROMISING = 1.0  # a lead, in standard errors, with which none has to
KEPT_MODELS = 5  # that were served before, and as many guests that were turned away
RISK_CHANGED = "the guarded risk changed"


@dataclass(frozen=True, eq=False)
class Contest(Stored, record="contest"):
    """One run.

    Attributes:
        rows: How many rows have been observed.
        entrants: The challenger of each live duel, by its serial number.
        proposed: The next serial number.
        watches: How many watches have begun since the last alarm.
        earlier: The last few models that were served, oldest first.
        dismissed: The last few guests that were turned away or rolled back.
        queued: Guests that wait for the standard to be settled.
        memory: How many gains a duel keeps one by one, if that is limited.
        idle_share: The share of the latest rows that were no evidence, since their groups had come before.
    """

    terms: Terms
    standard: Standard
    served: Model
    ledger: Ledger
    watch: Watch
    rows: int
    history: History = field(default_factory=History)
    entrants: Mapping[int, Entrant] = field(default_factory=dict)
    proposed: int = 1
    watches: int = 1
    earlier: tuple[Reign, ...] = ()
    dismissed: tuple[Model, ...] = ()
    queued: tuple[Model, ...] = ()
    memory: int | None = None
    idle_share: float = 0.0

    @classmethod
    def of(cls, terms: Terms, standard: Standard, first: Model, rows: int, memory: int | None) -> Self:
        """Serve a first model. Its history begins with `started`."""
        ledger = terms.rule.start().with_alarm()
        watch = Watch.numbered(0, ledger.alarm)
        return cls(terms=terms, standard=standard, served=first, ledger=ledger, watch=watch, rows=rows, memory=memory)

    def started(self) -> Self:
        """With the start on record, if it is not yet."""
        if any(decision.verdict == "started" for decision in self.history):
            return self
        start = record(Ruling(0, "started"), self.rows, replace(self.served, opened=self.rows))
        return self._stating_the_standard(replace(start, rule=self.terms.rule))

    def noting(self, decision: Decision) -> Self:
        """With one more decision in the history."""
        return replace(self, history=self.history.plus([decision]))

    @property
    def models(self) -> list[Model]:
        """The served model, and every challenger that is live or waits."""
        return [self.served, *(each.model for each in self.entrants.values()), *self.queued]

    def with_models(self, change: Callable[[Model], Model]) -> Self:
        """With every model that it holds passed through a function."""
        stand_in = self.watch.stand_in and change(self.watch.stand_in)
        return replace(
            self,
            served=change(self.served),
            entrants={serial: replace(each, model=change(each.model)) for serial, each in self.entrants.items()},
            earlier=tuple(replace(each, model=change(each.model)) for each in self.earlier),
            dismissed=tuple(map(change, self.dismissed)),
            queued=tuple(map(change, self.queued)),
            watch=replace(self.watch, stand_in=stand_in),
        )

    def with_new_watch(self) -> Self:
        """With the alarm on the served model, and none of its earlier errors."""
        return replace(self, watch=Watch.numbered(self.watches, self.ledger.alarm), watches=self.watches + 1)

    # How the live duels stand

    def entrant(self, duel: Duel) -> Entrant:
        """Its challenger."""
        return self.entrants[duel.challenger]

    def measures(self, duel: Duel) -> Measures:
        """How it has gone."""
        return self.entrant(duel).measures(duel, self.standard, self.terms.rule.delta)

    def objection(self, duel: Duel) -> str | None:
        """What holds a duel whatever its evidence: a guardrail by its name, or "hold-out"."""
        hold_out = self.entrant(duel).hold_out
        for trial in duel.trials[1:]:
            if trial.required and hold_out.breaks(trial.name, trial.tolerance):
                return trial.name
            if not trial.required and trial.bets.lead < stakes.BEHIND:
                return trial.name
        return None if hold_out.favours_challenger else "hold-out"

    @property
    def winners(self) -> list[Duel]:
        """The duels that have their proof, and that nothing holds."""
        return [duel for duel in self.ledger.duels if duel.is_proved and not self.objection(duel)]

    # Opening a duel

    def enter(self, model: Model, hold_out: HoldOut | None = None) -> Self:
        """Open a duel for a challenger of whose gains nothing is known. It may bring the plain losses of an earlier."""
        if not self.standard.settled or self.standard.lacks_segments:
            return replace(self, queued=(*self.queued, model))
        contest = self.dismiss_all(self._surplus_guests(), MADE_WAY)
        return contest._opening(model, stakes.for_guest(contest.ledger), hold_out or HoldOut())

    def enter_trained(self, model: Model, so_far: Comparison | None, batch_start: int, rivals: int = 0) -> Self:
        """Open a duel for a challenger of the estimator's own. Older ones that are slow to win make way.

        Args:
            so_far: It and the served model on its training rows, if both can score those.
            batch_start: Challengers that have entered since this row count stay, as they have not been judged yet.
            rivals: How many more are to enter before the next decision.
        """
        ledger = stakes.heeding_the_last(self.ledger)
        older = [duel for duel in ledger.duels if not duel.guest and duel.opened < batch_start]
        # Within a batch the veto may yet lift.
        vetoed = [duel for duel in older if duel.seen == batch_start and duel.is_proved]
        slow = stakes.outdated(ledger, [duel for duel in older if duel not in vetoed])
        contest = replace(self, ledger=ledger).dismiss_all([*vetoed, *slow], MADE_WAY)

        share, bets = stakes.for_guest(contest.ledger)
        if so_far is not None:
            share, sized = stakes.for_trained(contest.ledger, self.rows, model.trained_on, so_far)
            bets = bets if self.standard.tolerance else sized
        wager = stakes.Wager(min(share, 1 / (1 + rivals)), bets)
        contest = contest._opening(model, wager, HoldOut())
        return replace(contest, ledger=replace(contest.ledger, latest=self.rows, span=model.trained_on))

    def enter_again(self, models: Sequence[Model], hold_outs: Sequence[HoldOut] = ()) -> Self:
        """Enter challengers whose duels closed through no fault of theirs. A guest does not count twice."""
        guests = max(self.ledger.guests - sum(model.guest for model in models), 0)
        contest = replace(self, ledger=replace(self.ledger, guests=guests), dismissed=without(self.dismissed, *models))
        for place, model in enumerate(models):
            contest = contest.enter(model, hold_outs[place] if hold_outs else None)
        return contest

    def turn_away(self, model: Model) -> Self:
        """Stake nothing on a challenger whose loss is the served model's on every row."""
        decision = record(refusal(self.proposed, SAME_LOSS), self.rows, model)
        return replace(self, proposed=self.proposed + 1).noting(decision)

    def _opening(self, model: Model, wager: stakes.Wager, hold_out: HoldOut) -> Self:
        main, *guardrails = self.standard.checks
        trials = [Trial(wager.bets, tolerance=main.tolerance, strict=wager.bets if main.tolerance else None)]
        for check in guardrails:
            bets = stakes.bets_at_every_scale()
            trials.append(Trial(bets, name=check.name, tolerance=check.tolerance, required=check.required))
        entrant = Entrant(replace(model, opened=self.rows), hold_out, Watch.numbered(self.watches, self.ledger.alarm))
        return replace(
            self,
            ledger=self.ledger.opened(self.proposed, self.rows, wager.share, tuple(trials), model.guest),
            entrants={**self.entrants, self.proposed: entrant},
            proposed=self.proposed + 1,
            watches=self.watches + 1,
        )

    def _surplus_guests(self) -> list[Duel]:
        """Those that are furthest behind, if there is no room for one more."""
        guests = [duel for duel in self.ledger.duels if duel.guest]
        if len(guests) < MOST_GUESTS:
            return []

        def lead(duel: Duel) -> float:
            return min(self.entrant(duel).hold_out.lead, *(trial.bets.lead for trial in duel.trials))

        behind = [duel for duel in guests if duel.bets.units >= FAIR_TURN and lead(duel) <= PROMISING]
        return sorted(behind, key=lead)[: len(guests) + 1 - MOST_GUESTS]

    # Closing a duel

    def close_as_won(self, duel: Duel) -> Self:
        """Close a duel that has its proof. The caller puts its challenger in service."""
        ledger, ruling = self.terms.rule.won(self.ledger, duel)
        return self._without(duel, ledger).noting(self._decision(duel, ruling))

    def dismiss(self, duel: Duel, note: str, *, fault: bool = False) -> Self:
        """Close a duel that has not won. A `fault` is that its challenger could not score some rows."""
        ledger, ruling, recorded = self.terms.rule.lost(self.ledger, duel, note)
        decision = self._decision(recorded, ruling)
        if fault:  # the forfeited rows are in its bets
            decision = replace(decision, fault=True, interval=None)
        contest = self._without(duel, ledger).noting(decision)
        model = self.entrant(duel).model
        if model.guest and model.label is not None:  # so that promote() can still name it
            return replace(contest, dismissed=(*contest.dismissed, model)[-KEPT_MODELS:])
        return contest

    def dismiss_all(self, duels: Sequence[Duel], note: str) -> Self:
        """Close several, for one reason."""
        contest = self
        for duel in duels:
            contest = contest.dismiss(duel, note)
        return contest

    def restart(self, duel: Duel, note: str) -> Self:
        """Close a duel, and let its challenger start again with the plain losses that it has."""
        entrant = self.entrant(duel)
        return self.dismiss(duel, note).enter_again([entrant.model], [entrant.hold_out])

    def _decision(self, duel: Duel, ruling: Ruling) -> Decision:
        return self.measures(duel).added_to(record(ruling, self.rows, self.entrant(duel).model))

    def _without(self, duel: Duel, ledger: Ledger) -> Self:
        entrants = {serial: each for serial, each in self.entrants.items() if serial != duel.challenger}
        dismissed = without(self.dismissed, self.entrant(duel).model)
        return replace(self, ledger=ledger, entrants=entrants, dismissed=dismissed)

    # Changing the standard

    def with_segments_followed(self) -> Self:
        """With the segments divided anew, if their shares have moved."""
        standard = self.standard.with_segments_followed()
        return self if standard is self.standard else self.under(standard)

    def followed(self, *, keep_trained: bool = True) -> Self:
        """With the open settings moved, if they have ceased to suit and no duel is about to win."""
        standard = self.standard.followed()
        if standard is self.standard or self.winners:
            return self
        return self.under(standard, keep_trained=keep_trained)

    def under(self, standard: Standard, *, keep_trained: bool = True) -> Self:
        """With another standard, as a recorded step. The live duels close, and their challengers start again."""
        returning = [each for each in self.entrants.values() if each.model.guest or keep_trained]
        hold_outs = [each.hold_out for each in returning] if standard.has_the_losses_of(self.standard) else []

        contest = replace(self.dismiss_all(self.ledger.duels, RISK_CHANGED), standard=standard, queued=())
        step = Decision(contest.proposed, "rescaled", note=standard.note, rows=self.rows, trained_on=0)
        contest = contest._stating_the_standard(step)
        contest = contest.enter_again([each.model for each in returning], hold_outs)
        for model in self.queued:
            contest = contest.enter(model)
        return contest

    def _stating_the_standard(self, step: Decision) -> Self:
        """With a step on record that names the tests which later duels must pass."""
        standard = self.standard
        checks = [] if standard.lacks_segments else standard.checks[1:]
        guardrails = tuple(GuardrailResult(check.name, check.tolerance, check.required) for check in checks)
        return self.noting(replace(step, risk=standard.risk.now, tolerance=standard.tolerance, guardrails=guardrails))


def without(models: Sequence[Model], *others: Model) -> tuple[Model, ...]:
    """The models that are none of the others, under whatever entry they came."""
    return tuple(each for each in models if all(each.model is not other.model for other in others))
