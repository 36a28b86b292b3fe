"""Gates and monotone estimators, from the records of release 0.2, in which a guard held a driver."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..data.identity.hashing import hash_rows
from ..data.identity.intake import DROPPED, Intake, details_of
from ..data.identity.marks import Keys, Marks, scrambled
from ..data.tables import containers
from ..data.tables.arrays import Floats, unpadded
from ..estimators.monotone.driven import Driven
from ..estimators.monotone.opening import Waiting
from ..estimators.monotone.policy import Policy
from ..estimators.monotone.store import RowStore
from ..gate.referee import watch
from ..gate.referee.alarm import RankBets
from ..gate.referee.bets import Bets
from ..gate.referee.betting import Betting
from ..gate.referee.contest import Contest
from ..gate.referee.entrants import Entrant, Model
from ..gate.referee.hold_out import HoldOut
from ..gate.referee.ledger import Duel, Place
from ..gate.referee.piece import Piece
from ..gate.referee.referee import MEMORY
from ..gate.referee.run import Run
from ..gate.referee.standard import MovingRisk, Standard
from ..gate.referee.terms import Terms
from ..gate.referee.trials import Trial
from ..gate.referee.weights import WeightBound
from ..gate.rules.driver import Driver, Proposal
from ..gate.scoring.answers import Answers
from ..gate.scoring.risks import Risk
from ..gate.scoring.scorer import Scorer, labels_of
from ..storage import Stored
from ..storage.records import Fields, upgrade


@dataclass(frozen=True)
class OldScale(Stored, record="scale"):
    """The largest weights of two periods."""

    older: float = 0.0
    newer: float = 0.0


@dataclass(frozen=True, eq=False)
class OldGuard(Stored, record="guard"):
    """A run. The outputs of the rows from `judged` up to `scored` waited in `tape` for the next look."""

    driver: Driver[Scorer]
    wanted: Risk
    risk: Risk
    judged: int
    scored: int
    scale: OldScale
    watch: Any = None
    tape: tuple[Any, ...] = ()
    gauges: Mapping[int, Floats] = field(default_factory=dict)


class OldScored(Stored, record="scored"):
    """Each live model's `outputs` on some `rows`, with their `weights` and `roles`."""


class OldWatch(Stored, record="watch", version=2):
    """The alarm's bets on one model."""


class OldWindows(Stored, record="windows", version=2):
    """The rival windows, whose records do not carry over."""


class OldWindow(Stored, record="rung"):
    """One of those."""


@dataclass(frozen=True, eq=False)
class OldBatches(Stored, record="old_batches"):
    """The fingerprints by which a gate knew a whole batch that came again."""

    fingerprints: Keys

    def __call__(self, X: Any, y: NDArray[Any]) -> bool:
        head = containers.take(X, slice(24)) if hasattr(X, "shape") and X.shape[1:] else unpadded(X[:24])
        counts = np.array([len(y), np.count_nonzero(y[1:] > y[:-1])], np.uint64)
        return scrambled(np.append(hash_rows(head), counts).cumsum()).sum() in self.fingerprints


@upgrade("duel", 2)
def _duel(old: Fields) -> Fields:
    bets = Bets.placed(old["bets"], old["priors"])
    if old.get("chunks"):
        sums = {"units": old["rows"], "gain": old["gain"], "square": old["square"]}
        bets = replace(bets, log_wealth=old["log_wealth"], chunks=old["chunks"], condensed=old["condensed"], **sums)
    trial = Trial(bets, served=None if bets.units else 0.0, difference=bets.gain, mass=bets.units)
    kept = {name: old[name] for name in ("challenger", "opened", "seen", "stake", "guest", "path") if name in old}
    return kept | {"trials": (trial,), "place": Place(*old["place"])}


@upgrade("ledger", 3)
def _ledger(old: Fields) -> Fields:
    return {name: value for name, value in old.items() if name != "hurried"}


@upgrade("model", 2)
def _model(old: Fields) -> Fields:
    new = {name: value for name, value in old.items() if name != "specimen"}
    labels = None if old["classes_"] is None else labels_of(old["estimator"], old["classes_"])
    return new | {"form": old["specimen"], "labels": labels}


@upgrade("memory", 1)
def _memory(old: Fields) -> Fields:
    return vars(Intake(**old, moments_as_text=bool(old["ids"].runs or old["groups"].runs)))


@upgrade("predictor", 1)
def _predictor(old: Fields) -> Fields:
    return {"_wrapped" if name == "_opaque" else name: value for name, value in old.items()}


@upgrade("monotone", 2)
def _monotone(old: Fields) -> Fields:
    added = {"tolerance": 0.0, "guardrails": (), "max_weight": None}
    if "_settings" in old:
        old = old | {"_settings": old["_settings"] | added | {"incumbent": old["incumbent"]}}
    stream = old.get("_stream")
    if stream is not None and isinstance(stream.stage, Contest):
        old = old | {"_stream": replace(stream, stage=replace(stream.stage, memory=old["window"]))}
    return old | added


@upgrade("stream", 2)
def _stream(old: Fields) -> Fields:
    state = old["state"]
    rows = old["rows"]
    policy = Policy(0)
    if isinstance(state, Waiting):
        stage: Contest | Driven | Waiting = replace(state, stand_in=state.stand_in and _placed(state.stand_in))
    else:
        models = {serial: _placed(each) for serial, each in state.driver.models.items()}
        state = replace(state, driver=replace(state.driver, models=models))
        stage = Driven(state.driver, state.risk)
        if isinstance(state.driver.rule, Betting):
            stage = _rescored(_contest(state), rows, old["classes"])
            policy = Policy(max(each.training[1] if each.training else 0 for each in models.values()))
            policy = policy if old["windows"] is None else policy.changing(stage.rows, stage.served)
    return {
        "seed": 0,
        "classes": old["classes"],
        "wrapped": old["opaque"],
        "rows": rows,
        "stage": stage,
        "policy": policy,
        "intake": _with_details(old["memory"], rows),
        "form": old["form"],
        "names": old["names"],
        "refused": old["refused"],
        "fitted_to": old["sound"],
    }


@upgrade("gate", 1)
def _gate(old: Fields) -> Fields:
    rows, classes = old["_rows"], old["_classes"]
    if old["_guard"] is None:
        terms = Terms(old["_rule"], old["_wanted"])
        contest = Contest.of(terms, Standard.of(terms, None, classes), old["_first"], rows, MEMORY)
        contest = replace(contest, queued=old["_queued"])
    else:
        contest = replace(_contest(old["_guard"]), memory=MEMORY)
    # No row was marked, but the marks must go on from the same position.
    contents = Marks().plus(rows - 1, np.zeros(1, np.uint64)) if rows else Marks()
    intake = Intake(contents, groups=old["_groups"], moments_as_text=bool(old["_groups"].runs))
    came_before = OldBatches(old["_batches"]) if len(old["_batches"]) else None
    run = Run(contest, classes, declared=False, intake=intake, first_targets=old["_targets"], came_before=came_before)
    return {"_run": run, "_labels": classes, "_columns": None}


def _placed(model: Model) -> Model:
    """With the positions of its training rows, which ended where it was frozen."""
    stop = model.trained_on if model.opened is None else model.opened
    return model if model.guest else replace(model, opened=stop, training=(stop - model.trained_on, stop))


def _contest(guard: OldGuard) -> Contest:
    """The live duels keep their bets. Their plain losses were not kept, so the veto rests on the rows from now on."""
    driver, risk = guard.driver, guard.risk
    assert isinstance(driver.rule, Betting)
    readings = guard.gauges.get(driver.incumbent, np.empty(0))
    if risk.capped and risk.task == "classifier":
        readings = readings * risk.scale
    heaviest = max(guard.scale.older, guard.scale.newer) or 1.0
    weights = (
        WeightBound() if heaviest == 1 else WeightBound(heaviest, False, np.array([guard.scored]), np.array([heaviest]))
    )
    # The levels of the watches so far, and of all that will follow, still sum to what the ledger paid for.
    first = 0 if guard.watch is None else watch.PATIENCE * (guard.watch.number + 1)
    watches = (watch.Watch.numbered(number, driver.state.alarm) for number in range(first, 2**62))
    duels = tuple(_with_waiting_rows(duel, guard) for duel in driver.state.duels)
    return Contest(
        terms=Terms(driver.rule, guard.wanted),
        standard=Standard(MovingRisk(guard.wanted, risk, readings), tolerance=0.0, rails=(), weights=weights),
        served=driver.served,
        ledger=replace(driver.state, duels=duels),
        watch=next(watches) if guard.watch is None else _watch(guard.watch, driver.served),
        rows=guard.scored,
        history=driver.history,
        entrants={duel.challenger: Entrant(driver.models[duel.challenger], HoldOut(), next(watches)) for duel in duels},
        proposed=driver.proposed,
        watches=first + len(duels) + 1,
    )


def _watch(old: Any, served: Model) -> watch.Watch:
    state = {name: getattr(old, name) for name in ("edges", "counts", "blocks", "wealth", "began")}
    threshold = (old.number + 1) * (old.number + 2) / old.level
    bets = RankBets(threshold, waiting=old.waiting[:2], positions=old.waiting[2].astype(np.intp), **state)
    stand_in = None if old.model is served.model else Proposal(old.model, old.trained_on)
    return watch.Watch(bets, log=(watch.Tally(0),), stand_in=stand_in)


def _with_waiting_rows(duel: Duel, guard: OldGuard) -> Duel:
    for part in guard.tape:
        no_answers = Answers(None, np.empty(0), None)
        piece = Piece(0, part.rows, no_answers, slice(0), batch_start=0, weights=part.weights, roles=part.roles)
        outputs = part.outputs[guard.driver.incumbent], part.outputs[duel.challenger]
        duel = replace(duel, trials=(duel.trials[0].scored(guard.risk, piece.units(1.0), *outputs),), seen=guard.scored)
    return duel


def _rescored(contest: Contest, rows: RowStore, classes: NDArray[Any] | None) -> Contest:
    """A duel of release 0.1.0 kept no gains, so it is scored again on the stored rows."""
    duels, risk = [], contest.standard.risk.now
    for duel in contest.ledger.duels:
        if (block := rows.block(duel.seen, contest.rows)) is not None:
            answers, models = (
                Answers(block.X, block.y, classes),
                (contest.served, contest.entrants[duel.challenger].model),
            )
            losses = [risk.units(answers.outputs(each.model, risk), None) for each in models]
            duel = duel.after((duel.trials[0].after(losses[0], losses[1], len(block.y)),), contest.rows)
        duels.append(duel)
    return replace(contest, ledger=replace(contest.ledger, duels=tuple(duels)))


def _with_details(intake: Intake, rows: RowStore) -> Intake:
    """The marks of the stored rows' labels, weights and groups. A row with an ID that is not stored was forgotten."""
    if not intake.ids.runs:
        return intake
    positions = np.arange(intake.ids.runs[0].start, intake.ids.end)
    details = np.where(positions < rows.first, np.uint64(0), DROPPED)
    intake = replace(intake, details=Marks().plus(int(positions[0]), details))
    for block in rows.blocks:
        marks = details_of(scrambled(hash_rows(block.y)), block.weights, block.groups)
        intake = replace(intake, details=intake.details.put(block.positions, marks))
    return intake.forgetting(positions[intake.details.at(positions) == DROPPED])
