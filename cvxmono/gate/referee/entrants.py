"""The models of a contest: a challenger in its duel, and a model that was served before."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self, TypeAlias

import numpy as np

from ...data.tables.arrays import Floats, Indices, Mask
from ...storage import Stored
from ..record.decision import Decision, GuardrailResult
from ..rules.driver import Proposal
from ..scoring.scorer import Scorer
from .hold_out import HoldOut, Scored, Sums
from .ledger import Duel
from .piece import Piece, Units
from .standard import Check, MovingRisk, Standard
from .trials import Trial
from .watch import Sample, Watch

Model: TypeAlias = Proposal[Scorer]

HOLD_OUT_ROWS = 25_000  # of a duel's latest, which corrections can reach
GUARDRAIL_MEMORY = 1024  # gains that a guardrail's test keeps one by one


class Baseline(NamedTuple):
    """One test's evidence in a piece, and the served model's outputs there, which every duel shares."""

    check: Check
    rows: Mask | None
    units: Units
    served: Floats

    @classmethod
    def of(cls, check: Check, piece: Piece, served: Model, weight_bound: float) -> "Baseline":
        """For one piece."""
        rows = check.rows(piece)
        return cls(check, rows, piece.units(weight_bound, rows), piece.outputs(served.model, check.risk))

    def plain_sums(self, piece: Piece, served: Model, challenger: Model) -> Sums:
        """Over all of its rows, those that are no evidence included."""
        weights = np.ones(len(piece)) if piece.weights is None else piece.weights
        if self.rows is not None:
            weights = weights * self.rows
        old, new = (self.check.shared.plain(piece, each.model) for each in (served, challenger))
        return Sums.of(weights, old, new)


class Measures(NamedTuple):
    """How a duel has gone, in the risks' usual units. The fields are those of a `Decision`."""

    served_loss: float | None
    challenger_loss: float | None
    gain: float | None
    interval: tuple[float, float] | None
    plain_losses: tuple[float, float] | None
    tolerance: float
    guardrails: tuple[GuardrailResult, ...]

    def added_to(self, decision: Decision) -> Decision:
        """The decision, with these in it."""
        return replace(decision, **self._asdict())


@dataclass(frozen=True, eq=False)
class Entrant(Stored, record="entrant"):
    """A challenger in a live duel, with its plain losses and its first errors."""

    model: Model
    hold_out: HoldOut
    watch: Watch

    def trials_after(
        self, duel: Duel, piece: Piece, baselines: list[Baseline], memory: int | None
    ) -> tuple[Trial, ...]:
        """Its duel's tests, once they have been scored on a piece."""
        trials = []
        for trial, (check, _, units, served) in zip(duel.trials, baselines, strict=True):
            trial = trial.scored(check.risk, units, served, piece.outputs(self.model.model, check.risk))
            trials.append(trial.within(GUARDRAIL_MEMORY if trial.name else memory))
        return tuple(trials)

    def after(self, piece: Piece, served: Model, baselines: list[Baseline], memory: int | None) -> Self:
        """With the plain losses and the errors of a piece."""
        main, *guardrails = baselines
        risk = main.check.shared
        rows = scored_rows(piece, np.arange(piece.start, piece.stop), risk, served, self.model)
        watch = self.watch
        if watch.room > 0:
            watch = watch.noting(Sample.of(piece, self.model.model, risk, watch.room))
        hold_out = self.hold_out.plus(rows, min(memory or HOLD_OUT_ROWS, HOLD_OUT_ROWS))
        sums = {
            each.check.name: each.plain_sums(piece, served, self.model)
            for each in guardrails
            if not each.check.risk.paired
        }
        return replace(self, hold_out=hold_out.plus_guardrails(sums), watch=watch)

    def measures(self, duel: Duel, standard: Standard, delta: float) -> Measures:
        """How its duel has gone."""
        main, scale = duel.trials[0], standard.risk.now.scale
        served_loss, challenger_loss = main.losses(scale)
        guardrails = zip(duel.trials[1:], standard.checks[1:], strict=True)
        return Measures(
            served_loss=served_loss,
            challenger_loss=challenger_loss,
            gain=main.gain(scale),
            interval=main.interval(scale, duel.stake),
            plain_losses=self.hold_out.losses,
            tolerance=main.tolerance,
            guardrails=tuple(_result(duel, trial, check, self.hold_out, delta) for trial, check in guardrails),
        )


@dataclass(frozen=True, eq=False)
class Reign(Stored, record="reign"):
    """A model that was served, and the rows on which its successor beat it, with the `lead` that they then showed."""

    model: Model
    hold_out: HoldOut = field(default_factory=HoldOut)
    lead: float = 0.0


def scored_rows(piece: Piece, positions: Indices, risk: MovingRisk, served: Model, challenger: Model) -> Scored:
    """The plain losses of two models on a piece."""
    return Scored(
        positions=positions,
        weights=np.ones(len(piece)) if piece.weights is None else piece.weights,
        served=risk.plain(piece, served.model),
        challenger=risk.plain(piece, challenger.model),
    )


def _result(duel: Duel, trial: Trial, check: Check, hold_out: HoldOut, delta: float) -> GuardrailResult:
    served_loss, challenger_loss = trial.losses(check.risk.scale)
    return GuardrailResult(
        name=trial.name,
        tolerance=trial.tolerance,
        required=trial.required,
        served_loss=served_loss,
        challenger_loss=challenger_loss,
        plain_losses=hold_out.guardrails.get(trial.name, Sums()).means,
        record=duel.certificate(trial.bets, delta),
    )
