"""The first half of a decision: the next rows are scored in every live duel, and shown to the alarm."""

import math
from dataclasses import replace
from itertools import takewhile

import numpy as np

from ...data.identity.units import IDLE
from ..record.decision import Decision
from ..scoring.answers import REFUSALS
from .contest import Contest
from .entrants import Baseline
from .piece import Piece
from .watch import Alarm, Sample, Watch

IDLE_ROWS = 200  # over which the share of rows that are no evidence is measured


def observe(contest: Contest, piece: Piece) -> Contest:
    """The contest after the next rows. Nobody is promoted until `decide`."""
    if contest.standard.lacks_segments and piece.segments is not None:
        contest = contest.under(contest.standard.divided_by(piece))
    rest = piece
    while (heavy := contest.standard.weights.first_above(rest)) is not None:
        # The duels start again after it: a challenger may be worse on just the kind of row that has not come before.
        head = rest.part(rest.start, rest.boundary(rest.start + heavy + 1))
        contest = _scored(contest, head)
        contest = contest.under(replace(contest.standard, weights=contest.standard.weights.raised(head)))
        rest = rest.part(head.stop, rest.stop)
    if len(rest):
        contest = _scored(contest, rest)
    return _watched(contest, piece)


def _scored(contest: Contest, piece: Piece) -> Contest:
    checks = contest.standard.checks
    standard = contest.standard.seeing(piece, contest.served.model)  # raises if the served model refuses the rows
    contest = replace(contest, standard=standard, rows=piece.stop, idle_share=_idle_share(contest, piece))
    if not contest.ledger.duels:
        return contest

    baselines = [Baseline.of(check, piece, contest.served, standard.weights.value) for check in checks]
    entrants = dict(contest.entrants)
    duels = []
    faults = {}
    for duel in contest.ledger.duels:
        entrant = entrants[duel.challenger]
        try:
            trials = entrant.trials_after(duel, piece, baselines, contest.memory)
            entrants[duel.challenger] = entrant.after(piece, contest.served, baselines, contest.memory)
        except REFUSALS as error:
            trials = (duel.trials[0].forfeited(len(piece)), *duel.trials[1:])
            faults[duel.challenger] = f"could not score the rows: {piece.answers.without_cells(str(error))}"
        duels.append(duel.after(trials, piece.stop))

    contest = replace(contest, ledger=replace(contest.ledger, duels=tuple(duels)), entrants=entrants)
    for duel in duels:
        if duel.challenger in faults:
            contest = contest.dismiss(duel, faults[duel.challenger], fault=True)
    return contest


def _idle_share(contest: Contest, piece: Piece) -> float:
    in_piece = 0.0 if piece.roles is None else float(np.mean(piece.roles == IDLE))
    kept = math.exp(-len(piece) / IDLE_ROWS)
    return kept * contest.idle_share + (1 - kept) * in_piece


def _watched(contest: Contest, piece: Piece) -> Contest:
    risk = contest.standard.risk
    stand_in = contest.watch.stand_in
    try:
        sample = Sample.of(piece, (stand_in or contest.served).model, risk)
    except REFUSALS:
        if stand_in is None:
            raise
        return _watched(contest.with_new_watch(), piece)  # a model of half the rows may refuse what the served takes

    watch = contest.watch.noting(sample)
    if _has_rung_since(contest, piece.batch_start):  # one batch rings once
        return replace(contest, watch=watch)
    watch, alarm = watch.settled()
    if alarm is None:
        return replace(contest, watch=watch)

    contest = _after_alarm(contest, alarm)
    rest = Sample.of(piece, contest.served.model, risk).after(alarm.position)
    return replace(contest, watch=contest.watch.noting(rest))


def _after_alarm(contest: Contest, alarm: Alarm) -> Contest:
    """Record the alarm and refill the budget. Every watch starts again, since its earlier errors are stale."""
    labels = contest.served.model.labels
    decision = Decision(
        contest.proposed,
        "alarm",
        evidence=alarm.evidence,
        threshold=alarm.threshold,
        note=alarm.note(contest.standard.risk.asked, 0 if labels is None else len(labels)),
        rows=contest.rows,
        trained_on=0,
        change=alarm.change,
        plain_losses=alarm.losses,
    )
    rule = contest.terms.rule
    level = contest.ledger.alarm
    entrants = {
        serial: replace(entrant, watch=Watch.numbered(number, level))
        for number, (serial, entrant) in enumerate(contest.entrants.items(), start=1)
    }
    return replace(
        contest.noting(decision),
        ledger=contest.ledger.refilled(rule.delta) if rule.refund else contest.ledger,
        standard=contest.standard.since_change(contest.rows - alarm.change),
        watch=Watch.numbered(0, level),
        entrants=entrants,
        watches=len(entrants) + 1,
    )


def _has_rung_since(contest: Contest, rows: int) -> bool:
    latest = takewhile(lambda decision: decision.rows > rows, reversed(contest.history))
    return any(decision.verdict == "alarm" for decision in latest)
