"""Replays the betting rule's ledger from a history: `stake + spent + held <= delta` at every opening.

`spent` is the sum of `stake - refund` over the duels that closed since the last refill, and `held` covers the stakes
of the duels that were live. Duels that are still live have no record yet, so `held` may exceed what the history shows.
"""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...errors import CertificateError
from .certificate import BettingCertificate
from .decision import Decision


class Totals(NamedTuple):
    """How many duels some decisions `closed`, and what they left `spent`."""

    closed: int = 0
    spent: float = 0.0


class _Refill(NamedTuple):
    """The serial number of the first entrant after an alarm, the duels `closed` before, and the alarm's threshold."""

    serial: int
    closed: int
    threshold: float


class _Closed(NamedTuple):
    """A duel's decision, with its numbers."""

    decision: Decision
    stake: float
    lost: float


def totals(decisions: Sequence[Decision], refund: bool) -> Totals:
    """Of these decisions. A "trimmed" one holds the totals of those that it stands for."""
    closed, spent = 0, 0.0
    for decision in decisions:
        if decision.verdict == "trimmed":
            closed, spent = decision.challenger, decision.value or 0.0
        elif decision.verdict == "alarm" and refund:
            spent = 0.0
        elif _is_duel(decision):
            closed += 1
            spent += _closed(decision, refund).lost
    return Totals(closed, spent)


def audit_ledger(decisions: Sequence[Decision], delta: float, refund: bool) -> list[str]:
    """Check every duel and every stake, and say what the records leave unchecked."""
    duels: list[_Closed] = []
    refills = [_Refill(serial=-1, closed=0, threshold=math.inf)]
    standard = trimmed = None
    for decision in decisions:
        if decision.verdict == "alarm":
            threshold = decision.threshold or 0.0
            if not (decision.evidence or 0.0) >= threshold >= 1 / delta:
                raise CertificateError(
                    f"The alarm at {decision.rows} rows did not reach a threshold that was paid for."
                )
            refills += [_Refill(decision.challenger, len(duels), threshold)] * refund
        elif decision.verdict in ("started", "rescaled"):
            standard = decision
        elif decision.verdict == "trimmed":
            standard, trimmed = None, decision
        elif _is_duel(decision):
            _check_duel(decision, delta)
            _check_standard(decision, standard)
            duels.append(_closed(decision, refund))
        if not _is_duel(decision) and (decision.certificate is not None or decision.receipt is not None):
            raise CertificateError(f"The decision at {decision.rows} rows had no duel, but has a record of one.")
    if len({each.decision.challenger for each in duels}) < len(duels):
        raise CertificateError("A duel was closed twice.")
    _check_stakes(duels, refills, trimmed, delta)

    notes = []
    records = [_record(each.decision) for each in duels]
    if old := sum(record is None or record.legacy for record in records):
        notes.append(f"{old} duel(s) were stored without their bets, so their evidence is taken as stated.")
    if alarms := sum(decision.verdict == "alarm" for decision in decisions):
        notes.append(f"The evidence of {alarms} alarm(s) is taken as stated.")
    return notes


def _check_stakes(duels: list[_Closed], refills: list[_Refill], trimmed: Decision | None, delta: float) -> None:
    """That each stake was there to be taken when its duel opened."""
    dropped = totals([trimmed] if trimmed else [], refund=False)
    stakes = np.array([each.stake for each in duels])
    lost = np.cumsum([0, *(each.lost for each in duels)])
    serials = np.array([each.decision.challenger for each in duels])
    ends = [each.decision.rows for each in duels]
    first_serials = [refill.serial for refill in refills]
    for index, (decision, stake, _) in enumerate(duels):
        if trimmed and decision.opened <= trimmed.rows:
            continue
        where = f"The duel that opened at {decision.opened} rows"
        record, era = _record(decision), bisect_right(first_serials, decision.challenger) - 1
        latest = min(bisect_right(ends, decision.opened), index)
        settled = latest if record is None or record.settled is None else record.settled - dropped.closed
        if not bisect_left(ends, decision.opened) <= settled <= latest:
            raise CertificateError(f"{where} is out of place in the ledger.")
        spent = lost[settled] - lost[refills[era].closed] + (dropped.spent if era == 0 else 0)
        held = stakes[settled:] @ (serials[settled:] < decision.challenger)
        if record is not None and record.settled is not None:
            # An alarm that refilled the ledger must have been paid for, at no less than its own level.
            held += 1 / refills[era + 1].threshold if era + 1 < len(refills) else 0
            if abs(record.spent - spent) > 1e-9 * delta or record.held < held - 1e-9 * delta:
                raise CertificateError(f"{where} misstates the ledger.")
        if not stake + spent + held <= delta * (1 + 1e-9):
            raise CertificateError(f"The stake put up at {decision.opened} rows is more than the ledger had left.")


def _is_duel(decision: Decision) -> bool:
    return decision.verdict == "promoted" or (decision.verdict == "rejected" and decision.threshold != math.inf)


def _closed(decision: Decision, refund: bool) -> _Closed:
    assert decision.evidence is not None and decision.threshold is not None
    stake = 1 / decision.threshold
    return _Closed(decision, stake, stake * (1 - refund * min(decision.evidence, 1)))


def _record(decision: Decision) -> BettingCertificate | None:
    return decision.certificate if decision.verdict == "promoted" else decision.receipt


def _check_duel(decision: Decision, delta: float) -> None:
    where = f"The duel that ended at {decision.rows} rows"
    record, won = _record(decision), decision.verdict == "promoted"
    evidence, threshold = decision.evidence, decision.threshold
    if evidence is None or threshold is None or not (evidence >= 0 and threshold > 1):
        raise CertificateError(f"{where} has no valid evidence and threshold.")
    if record is None and not won and decision.seal is None:
        return
    if not isinstance(record, BettingCertificate) or (record.legacy and decision.seal is not None):
        raise CertificateError(f"{where} has no record of its bets.")
    if (decision.receipt if won else decision.certificate) is not None:
        raise CertificateError(f"{where} has the records of both a win and a loss.")
    record.verify() if won else record.check()
    stated = [(threshold, 1 / record.stake), (decision.radius or 0, record.radius if won else 0)]
    if not record.legacy:
        stated += [(evidence, _least_evidence(decision, record, where)), (delta, record.delta)]
    if not all(math.isclose(*pair, rel_tol=1e-12) for pair in stated) or record.rows > decision.rows - decision.opened:
        raise CertificateError(f"{where} does not agree with the record of its bets.")
    if won and decision.plain_losses is not None and not decision.plain_losses[1] < decision.plain_losses[0]:
        raise CertificateError(f"{where} is a promotion, but the challenger's plain loss was not the lower.")


def _least_evidence(decision: Decision, main: BettingCertificate, where: str) -> float:
    """Over the tests that a promotion needs, each of which is checked."""
    least = main.evidence
    for result in decision.guardrails:
        if not isinstance(result.record, BettingCertificate) or result.record.legacy:
            raise CertificateError(f"{where} has no record of the bets of the guardrail {result.name!r}.")
        result.record.check()
        if result.record.stake != main.stake:
            raise CertificateError(f"{where} has another stake in the guardrail {result.name!r}.")
        least = min(least, result.record.evidence) if result.required else least
    return least


def _check_standard(decision: Decision, standard: Decision | None) -> None:
    """That a promotion ran the tests that were in force, at their tolerances."""

    def tests(each: Decision) -> list[object]:
        return [each.tolerance, *((result.name, result.tolerance, result.required) for result in each.guardrails)]

    if decision.verdict == "promoted" and standard is not None and tests(decision) != tests(standard):
        raise CertificateError(f"The promotion at {decision.rows} rows did not pass the guardrails that were in force.")
