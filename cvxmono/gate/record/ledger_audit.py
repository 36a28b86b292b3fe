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

ROUNDING = 1e-9  # relative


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
            threshold = _checked_threshold(decision, delta)
            if refund:
                refills.append(_Refill(decision.challenger, len(duels), threshold))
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
    return _unchecked(decisions)


def _checked_threshold(alarm: Decision, delta: float) -> float:
    threshold = alarm.threshold or 0.0
    if not (alarm.evidence or 0.0) >= threshold >= 1 / delta:
        raise CertificateError(f"The alarm at {alarm.rows} rows did not reach a threshold that was paid for.")
    return threshold


def _unchecked(decisions: Sequence[Decision]) -> list[str]:
    notes = []
    records = [_record(decision) for decision in decisions if _is_duel(decision)]
    if old := sum(record is None or record.legacy for record in records):
        notes.append(f"{old} duel(s) were stored without their bets, so their evidence is taken as stated.")
    if alarms := sum(decision.verdict == "alarm" for decision in decisions):
        notes.append(f"The evidence of {alarms} alarm(s) is taken as stated.")
    return notes


def _check_stakes(duels: list[_Closed], refills: list[_Refill], trimmed: Decision | None, delta: float) -> None:
    """That each stake was there to be taken when its duel opened."""
    books = _Books(duels, refills, totals([trimmed] if trimmed else [], refund=False))
    for index, duel in enumerate(duels):
        if trimmed is None or duel.decision.opened > trimmed.rows:
            books.check_opening(duel, index, delta)


class _Books:
    """The closed duels in the order of their closing, after the `dropped` ones."""

    def __init__(self, duels: list[_Closed], refills: list[_Refill], dropped: Totals) -> None:
        self.refills = refills
        self.dropped = dropped
        self.stakes = np.array([each.stake for each in duels])
        self.lost_before = np.cumsum([0, *(each.lost for each in duels)])
        self.serials = np.array([each.decision.challenger for each in duels])
        self.ends = [each.decision.rows for each in duels]

    def check_opening(self, duel: _Closed, index: int, delta: float) -> None:
        """Of the duel that closed in this place."""
        decision = duel.decision
        where = f"The duel that opened at {decision.opened} rows"
        settled = self._closed_before(decision, index, where)
        era = bisect_right(self.refills, decision.challenger, key=lambda refill: refill.serial) - 1
        spent = self.lost_before[settled] - self.lost_before[self.refills[era].closed]
        if era == 0:
            spent += self.dropped.spent
        held = self.stakes[settled:] @ (self.serials[settled:] < decision.challenger)

        record = _record(decision)
        if record is not None and record.settled is not None:
            if era + 1 < len(self.refills):  # the alarm that ended this era must have been paid for
                held += 1 / self.refills[era + 1].threshold
            if abs(record.spent - spent) > ROUNDING * delta or record.held < held - ROUNDING * delta:
                raise CertificateError(f"{where} misstates the ledger.")
        if not duel.stake + spent + held <= delta * (1 + ROUNDING):
            raise CertificateError(f"The stake put up at {decision.opened} rows is more than the ledger had left.")

    def _closed_before(self, decision: Decision, index: int, where: str) -> int:
        """How many duels had closed as this one opened. Its record tells, among those that closed at the same row."""
        fewest = bisect_left(self.ends, decision.opened)
        most = min(bisect_right(self.ends, decision.opened), index)
        record = _record(decision)
        settled = most if record is None or record.settled is None else record.settled - self.dropped.closed
        if not fewest <= settled <= most:
            raise CertificateError(f"{where} is out of place in the ledger.")
        return settled


def _is_duel(decision: Decision) -> bool:
    return decision.verdict == "promoted" or (decision.verdict == "rejected" and decision.threshold != math.inf)


def _closed(decision: Decision, refund: bool) -> _Closed:
    assert decision.evidence is not None and decision.threshold is not None
    stake = 1 / decision.threshold
    refunded = min(decision.evidence, 1) if refund else 0
    return _Closed(decision, stake, lost=stake * (1 - refunded))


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
    if won:
        record.verify()
        _check_veto(decision, where)
    else:
        record.check()
    if not _agrees(decision, record, delta, where):
        raise CertificateError(f"{where} does not agree with the record of its bets.")


def _check_veto(promotion: Decision, where: str) -> None:
    for result in promotion.guardrails:
        if result.required and result.plain_losses is not None:
            served, challenger = result.plain_losses
            if not challenger <= (1 + result.tolerance) * served * (1 + ROUNDING):
                raise CertificateError(
                    f"{where} is a promotion, but its plain loss broke the guardrail {result.name!r}."
                )
    if promotion.plain_losses is None:
        return
    served, challenger = promotion.plain_losses
    if not challenger < served:
        raise CertificateError(f"{where} is a promotion, but the challenger's plain loss was not the lower.")


def _agrees(decision: Decision, record: BettingCertificate, delta: float, where: str) -> bool:
    radius = record.radius if decision.verdict == "promoted" else 0
    pairs = [(decision.threshold or 0, 1 / record.stake), (decision.radius or 0, radius)]
    if not record.legacy:
        pairs += [(decision.evidence or 0, _least_evidence(decision, record, where)), (delta, record.delta)]
    same_numbers = all(math.isclose(stated, found, rel_tol=1e-12) for stated, found in pairs)
    return same_numbers and record.rows <= decision.rows - decision.opened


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
