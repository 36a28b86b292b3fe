"""The referee's whole state: the served model, the ledger, the live duels, the alarm and the history.

It sees losses, and hands a model on only as a key to them. Each step returns a new contest, so an error or Ctrl-C
leaves this one as it was. A decision is `observe` for each piece of a batch, and then `decide`.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from ...data.identity.units import IDLE
from ...storage import Stored
from ..record.decision import Decision, GuardrailResult
from ..record.history import History
from ..rules.driver import record
from ..rules.losses import Comparison
from ..rules.rule import Ruling
from ..scoring.answers import REFUSALS
from . import stakes
from .betting import BEATEN, MADE_WAY, SAME_LOSS, refusal
from .entrants import Baseline, Entrant, Model, Reign
from .hold_out import HoldOut
from .ledger import Duel, Ledger
from .piece import Piece
from .standard import Standard
from .terms import Terms
from .trials import Trial
from .watch import Alarm, Sample, Watch

MOST_GUESTS = 8  # live at once, beyond which those that are furthest behind make way
KEPT_MODELS = 5  # that were served before, and as many guests that were turned away
IDLE_ROWS = 200  # over which the share of rows that are no evidence is measured
OUTGROWN = 8  # times the rows of a watched model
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
        return cls(terms, standard, first, ledger, Watch.numbered(0, ledger.alarm), rows, memory=memory)

    def started(self) -> Self:
        """With the start on record, if it is not yet."""
        if any(decision.verdict == "started" for decision in self.history):
            return self
        start = record(Ruling(0, "started"), self.rows, replace(self.served, opened=self.rows))
        return self.noting(replace(start, rule=self.terms.rule, **self._in_force()))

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

    # Challengers

    def enter(self, model: Model, hold_out: HoldOut | None = None) -> Self:
        """Open a duel for a challenger of whose gains nothing is known. It may bring the plain losses of an earlier."""
        if not self.standard.settled or self.standard.lacks_segments:
            return replace(self, queued=(*self.queued, model))
        contest = self._closing(self._crowded(), MADE_WAY)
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
        vetoed = [duel for duel in older if duel.seen == batch_start and duel.evidence >= duel.threshold]
        slow = stakes.outdated(ledger, [duel for duel in older if duel not in vetoed])
        contest = replace(self, ledger=ledger)._closing([*vetoed, *slow], MADE_WAY)
        share, bets = stakes.for_guest(contest.ledger)
        if so_far is not None:
            share, sized = stakes.for_trained(contest.ledger, self.rows, model.trained_on, so_far)
            bets = bets if self.standard.tolerance else sized
        contest = contest._opening(model, stakes.Wager(min(share, 1 / (1 + rivals)), bets), HoldOut())
        return replace(contest, ledger=replace(contest.ledger, latest=self.rows, span=model.trained_on))

    def turn_away(self, model: Model) -> Self:
        """Stake nothing on a challenger whose loss is the served model's on every row."""
        decision = record(refusal(self.proposed, SAME_LOSS), self.rows, model)
        return replace(self, proposed=self.proposed + 1).noting(decision)

    def dismiss(self, duel: Duel, note: str, **fields: Any) -> Self:
        """Close a duel that has not won."""
        ledger, ruling, recorded = self.terms.rule.lost(self.ledger, duel, note)
        return self._closed(ledger, recorded, ruling, **fields)

    def _opening(self, model: Model, wager: stakes.Wager, hold_out: HoldOut) -> Self:
        main, *guardrails = self.standard.checks
        trials = [Trial(wager.bets, tolerance=main.tolerance, strict=wager.bets if main.tolerance else None)]
        bets = stakes.bets_at_every_scale() if guardrails else wager.bets
        trials += [Trial(bets, check.name, check.tolerance, check.required) for check in guardrails]
        model = replace(model, opened=self.rows)
        entrant = Entrant(model, hold_out, Watch.numbered(self.watches, self.ledger.alarm))
        return replace(
            self,
            ledger=self.ledger.opened(self.proposed, self.rows, wager.share, tuple(trials), model.guest),
            entrants={**self.entrants, self.proposed: entrant},
            proposed=self.proposed + 1,
            watches=self.watches + 1,
        )

    def _crowded(self) -> list[Duel]:
        """Each live guest costs a prediction for each row."""
        guests = [duel for duel in self.ledger.duels if duel.guest]

        def lead(duel: Duel) -> float:
            return min(self.entrants[duel.challenger].hold_out.lead, *(trial.bets.lead for trial in duel.trials))

        if len(guests) < MOST_GUESTS:
            return []
        behind = [duel for duel in guests if duel.bets.units >= 100 and lead(duel) <= 1]
        return sorted(behind, key=lead)[: len(guests) + 1 - MOST_GUESTS]

    def _closing(self, duels: Sequence[Duel], note: str) -> Self:
        contest = self
        for duel in duels:
            contest = contest.dismiss(duel, note)
        return contest

    def _closed(self, ledger: Ledger, duel: Duel, ruling: Ruling, **fields: Any) -> Self:
        entrants = dict(self.entrants)
        entrant = entrants.pop(duel.challenger)
        dismissed = tuple(each for each in self.dismissed if each.model is not entrant.model.model)
        if entrant.model.guest and entrant.model.label is not None and ruling.verdict != "promoted":
            dismissed = (*dismissed, entrant.model)[-KEPT_MODELS:]
        decision = replace(record(ruling, self.rows, entrant.model), **self.measures(duel) | fields)
        return replace(self, ledger=ledger, entrants=entrants, dismissed=dismissed).noting(decision)

    def measures(self, duel: Duel) -> dict[str, Any]:
        """The fields of a decision that say how a live duel has gone."""
        return self.entrants[duel.challenger].measures(duel, self.standard, self.terms.rule.delta)

    # Rows

    def observe(self, piece: Piece) -> Self:
        """Score the live duels and the alarm on the next rows. Nobody is promoted until `decide`."""
        contest, rest = self, piece
        if self.standard.lacks_segments and piece.segments is not None:
            contest = self.under(self.standard.divided_by(piece))
        while (heavy := contest.standard.weights.first_above(rest)) is not None:
            # A challenger may be worse on just the kind of row that has not come before.
            head = rest.part(rest.start, rest.boundary(rest.start + heavy + 1))
            contest = contest._scored(head)
            contest = contest.under(replace(contest.standard, weights=contest.standard.weights.raised(head)))
            rest = rest.part(head.stop, rest.stop)
        if len(rest):
            contest = contest._scored(rest)
        return contest._watched(piece)

    def _scored(self, piece: Piece) -> Self:
        standard = self.standard.seeing(piece, self.served.model)  # raises if the served model refuses the rows
        idle = 0.0 if piece.roles is None else float(np.mean(piece.roles == IDLE))
        idle += (self.idle_share - idle) * math.exp(-len(piece) / IDLE_ROWS)
        contest = replace(self, standard=standard, rows=piece.stop, idle_share=idle)
        if not self.ledger.duels:
            return contest
        baselines = [Baseline.of(check, piece, self.served, standard.weights.value) for check in self.standard.checks]
        duels, entrants, faults = [], dict(self.entrants), {}
        for duel in self.ledger.duels:
            entrant = entrants[duel.challenger]
            try:
                trials = entrant.trials_after(duel, piece, baselines, self.memory)
                entrants[duel.challenger] = entrant.after(piece, self.served, standard.risk, self.memory)
            except REFUSALS as error:
                trials = (duel.trials[0].forfeited(len(piece)), *duel.trials[1:])
                faults[duel.challenger] = f"could not score the rows: {error}"
            duels.append(duel.after(trials, piece.stop))
        contest = replace(contest, ledger=replace(self.ledger, duels=tuple(duels)), entrants=entrants)
        for duel in duels:
            if duel.challenger in faults:
                contest = contest.dismiss(duel, faults[duel.challenger], fault=True, interval=None)
        return contest

    # The alarm

    def _watched(self, piece: Piece) -> Self:
        if self.watch.stand_in is not None:
            try:
                return self._watching(piece, Sample.of(piece, self.watch.stand_in.model, self.standard.risk))
            except REFUSALS:  # a model of half the rows may refuse what the served one takes
                return self._with_new_watch()._watched(piece)
        return self._watching(piece, Sample.of(piece, self.served.model, self.standard.risk))

    def _watching(self, piece: Piece, sample: Sample) -> Self:
        watch = self.watch.noting(sample)
        if self._last_alarm > piece.batch_start:  # one batch rings once
            return replace(self, watch=watch)
        watch, alarm = watch.settled()
        if alarm is None:
            return replace(self, watch=watch)
        contest = self._after_alarm(alarm)
        rest = Sample.of(piece, self.served.model, self.standard.risk).after(alarm.position)
        return replace(contest, watch=contest.watch.noting(rest))

    def _after_alarm(self, alarm: Alarm) -> Self:
        """Record the alarm and refill the budget. Every watch starts again, since its earlier errors are stale."""
        labels = self.served.model.labels
        decision = Decision(
            self.proposed,
            "alarm",
            evidence=alarm.evidence,
            threshold=alarm.threshold,
            note=alarm.note(self.standard.risk.asked, 0 if labels is None else len(labels)),
            rows=self.rows,
            trained_on=0,
            change=alarm.change,
            plain_losses=alarm.losses,
        )
        rule, level = self.terms.rule, self.ledger.alarm
        numbered = enumerate(self.entrants.items(), start=1)
        return replace(
            self,
            ledger=self.ledger.refilled(rule.delta) if rule.refund else self.ledger,
            standard=self.standard.since_change(self.rows - alarm.change),
            watch=Watch.numbered(0, level),
            entrants={serial: replace(each, watch=Watch.numbered(n, level)) for n, (serial, each) in numbered},
            watches=len(self.entrants) + 1,
        ).noting(decision)

    @property
    def _last_alarm(self) -> int:
        return next((each.rows for each in reversed(self.history[-50:]) if each.verdict == "alarm"), 0)

    def _with_new_watch(self) -> Self:
        return replace(self, watch=Watch.numbered(self.watches, self.ledger.alarm), watches=self.watches + 1)

    # Decisions

    def decide(self) -> Self:
        """Promote the best challenger that has won, or else send away the guests that are plainly worse."""
        if (divided := self.with_segments_followed()) is not self:
            return divided  # no duel has been tested on the new division
        winners = [duel for duel in self.ledger.duels if duel.evidence >= duel.threshold and not self.objection(duel)]
        if winners:
            return self._promoting(self._best(winners))
        hopeless = [duel for duel in self.ledger.duels if duel.guest and duel.bets.lead < stakes.HOPELESS]
        return self._closing(hopeless, "plainly worse than the served model")

    def objection(self, duel: Duel) -> str | None:
        """What holds a duel whatever its evidence: a pool of rare segments by its name, or "hold-out"."""
        for trial in duel.trials:
            if not trial.required and trial.bets.lead < stakes.BEHIND:
                return trial.name
        return None if self.entrants[duel.challenger].hold_out.favours_challenger else "hold-out"

    def _best(self, winners: Sequence[Duel]) -> Duel:
        """The one with the lowest loss, but a trained challenger that has seen more rows gets the benefit of doubt."""
        best = winners[0]
        for duel in winners[1:]:
            lead = self.entrants[duel.challenger].hold_out.lead_over(self.entrants[best.challenger].hold_out)
            knows_more = not (duel.guest or best.guest) and duel.opened > best.opened
            if lead > (stakes.BEHIND if knows_more else 0):
                best = duel
        return best

    def _promoting(self, winner: Duel) -> Self:
        entrant = self.entrants[winner.challenger]
        others = [duel for duel in self.ledger.duels if duel is not winner]
        contest = self._closing(others, BEATEN)
        ledger, ruling = self.terms.rule.won(contest.ledger, winner)
        assert entrant.hold_out.rows is not None
        contest = replace(
            contest._closed(ledger, winner, ruling),
            served=entrant.model,
            watch=self._watch_after(entrant),
            standard=self.standard.for_winner(entrant.hold_out.rows.challenger),
            earlier=(*self.earlier, Reign(self.served, entrant.hold_out, entrant.hold_out.lead))[-KEPT_MODELS:],
        )
        # A guest that another has beaten may yet be better than the winner.
        return contest._again([self.entrants[duel.challenger].model for duel in others if duel.guest])

    def _watch_after(self, winner: Entrant) -> Watch:
        """A long watch shows a slow change best, so until the first alarm it stays on a model much like the winner."""
        watched = self.watch.stand_in or self.served
        alike = 0 < winner.model.trained_on < OUTGROWN * watched.trained_on
        return replace(self.watch, stand_in=watched) if alike and not self.history.alarms else winner.watch

    def serving(self, model: Model, earlier: tuple[Reign, ...], decision: Decision) -> Self:
        """With another model in service and no proof. The other guests start again against it."""
        others = [each.model for each in self.entrants.values() if each.model.guest]
        contest = self.started()._closing(self.ledger.duels, "the served model was replaced without a duel")
        dismissed = [each for each in contest.dismissed if each.model is not model.model]
        if self.served.label is not None and all(each.model is not self.served for each in earlier):
            dismissed.append(self.served)  # so that a rollback can be undone
        contest = replace(
            contest._with_new_watch().noting(decision),
            served=model,
            earlier=earlier[-KEPT_MODELS:],
            standard=self.standard.for_winner(np.empty(0)),
            dismissed=tuple(dismissed[-KEPT_MODELS:]),
            queued=tuple(each for each in self.queued if each.model is not model.model),
        )
        return contest._again([each for each in others if each.model is not model.model])

    def with_segments_followed(self) -> Self:
        """With the segments divided anew, if their shares have moved."""
        standard = self.standard.with_segments_followed()
        return self if standard is self.standard else self.under(standard)

    def followed(self, *, keep_trained: bool = True) -> Self:
        """With the open settings moved, if they have ceased to suit and no duel is about to win."""
        standard = self.standard.followed()
        if standard is self.standard or any(
            duel.evidence >= duel.threshold and not self.objection(duel) for duel in self.ledger.duels
        ):
            return self
        return self.under(standard, keep_trained=keep_trained)

    def under(self, standard: Standard, *, keep_trained: bool = True) -> Self:
        """With another standard, as a recorded step. The live duels close, and their challengers start again."""
        returning = [each for each in self.entrants.values() if each.model.guest or keep_trained]
        contest = replace(self._closing(self.ledger.duels, RISK_CHANGED), standard=standard, queued=())
        step = Decision(contest.proposed, "rescaled", note=standard.note, rows=self.rows, trained_on=0)
        contest = contest.noting(replace(step, **contest._in_force()))
        same_losses = standard.risk.asked is self.standard.risk.asked
        hold_outs = [each.hold_out for each in returning] if same_losses else []
        contest = contest._again([each.model for each in returning], hold_outs)
        for model in self.queued:
            contest = contest.enter(model)
        return contest

    def restart(self, duel: Duel, note: str) -> Self:
        """Close a duel, and let its challenger start again with the plain losses that it has."""
        entrant = self.entrants[duel.challenger]
        return self.dismiss(duel, note)._again([entrant.model], [entrant.hold_out])

    def _again(self, models: Sequence[Model], hold_outs: Sequence[HoldOut] = ()) -> Self:
        """Enter challengers whose duels closed through no fault of theirs. A guest does not count twice."""
        guests = max(self.ledger.guests - sum(model.guest for model in models), 0)
        dismissed = tuple(each for each in self.dismissed if all(each.model is not model.model for model in models))
        contest = replace(self, ledger=replace(self.ledger, guests=guests), dismissed=dismissed)
        for place, model in enumerate(models):
            contest = contest.enter(model, hold_outs[place] if hold_outs else None)
        return contest

    def _in_force(self) -> dict[str, Any]:
        """The fields of a decision that state the standard."""
        checks = [] if self.standard.lacks_segments else self.standard.checks[1:]
        return {
            "risk": self.standard.risk.now,
            "tolerance": self.standard.tolerance,
            "guardrails": tuple(GuardrailResult(check.name, check.tolerance, check.required) for check in checks),
        }
