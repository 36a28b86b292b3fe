"""Replays the betting rule's ledger from a history: `stake + spent + held <= delta` at every opening.

`spent` is the sum of `stake - refund` over the duels that closed since the last refill, and `held` covers the stakes
of the duels that were live. Duels that are still live have no record yet, so `held` may exceed what the history shows.
"""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...errors import CertificateError
from .certificate import BettingCertificate


def totals(decisions: Sequence[Any], refund: bool) -> tuple[int, float]:
    """How many duels these decisions closed, and what they left spent. A "trimmed" decision holds the two."""
    closed, spent = 0, 0.0
    for decision in decisions:
        if decision.verdict == "trimmed":
            closed, spent = decision.challenger, decision.value
        elif decision.verdict == "alarm" and refund:
            spent = 0.0
        elif _is_duel(decision):
            closed, spent = closed + 1, spent + (1 - refund * min(decision.evidence, 1)) / decision.threshold
    return closed, spent


def audit_ledger(decisions: Sequence[Any], delta: float, refund: bool) -> list[str]:
    """Check every duel and every stake, and say what the records leave unchecked."""
    closed: list[Any] = []
    refills = [(-1, 0, math.inf)]  # the serial number of the next entrant, the duels closed, the alarm's threshold
    cut = (
        -1,
        0,
        0.0,
    )  # the row count up to which decisions were dropped, the duels that they closed, and what they spent
    for decision in decisions:
        if decision.verdict == "alarm":
            if not decision.evidence >= decision.threshold >= 1 / delta:
                raise CertificateError(f"The alarm at {decision.rows} rows did not reach a sound threshold.")
            refills += [(decision.challenger, len(closed), decision.threshold)] * refund
        elif decision.verdict == "trimmed":
            cut = decision.rows, decision.challenger, decision.value
        elif _is_duel(decision):
            _check_duel(decision, delta)
            closed.append(decision)
        elif decision.certificate is not None or decision.receipt is not None:
            raise CertificateError(f"The decision at {decision.rows} rows had no duel, but has a record of one.")
    if len({decision.challenger for decision in closed}) < len(closed):
        raise CertificateError("A duel was closed twice.")

    stakes = np.array([1 / decision.threshold for decision in closed])
    lost = np.cumsum([0, *(stakes * [1 - refund * min(decision.evidence, 1) for decision in closed])])
    serials, ends = np.array([decision.challenger for decision in closed]), [decision.rows for decision in closed]
    firsts = [serial for serial, _, _ in refills]
    for index, decision in enumerate(closed):
        if decision.opened <= cut[0]:
            continue
        record, era = _record(decision), bisect_right(firsts, decision.challenger) - 1
        placed = record is not None and record.settled is not None
        settled = record.settled - cut[1] if placed else min(bisect_right(ends, decision.opened), index)
        if not bisect_left(ends, decision.opened) <= settled <= min(bisect_right(ends, decision.opened), index):
            raise CertificateError(f"The duel that opened at {decision.opened} rows is out of place in the ledger.")
        spent = lost[settled] - lost[refills[era][1]] + cut[2] * (era == 0)
        held = stakes[settled:] @ (serials[settled:] < decision.challenger)
        if placed:
            # An alarm that refilled the ledger must have been paid for, at no less than its own level.
            held += 1 / refills[era + 1][2] if era + 1 < len(refills) else 0
            if abs(record.spent - spent) > 1e-9 * delta or record.held < held - 1e-9 * delta:
                raise CertificateError(f"The duel that opened at {decision.opened} rows misstates the ledger.")
        if not stakes[index] + spent + held <= delta * (1 + 1e-9):
            raise CertificateError(f"The stake put up at {decision.opened} rows is more than the ledger had left.")

    notes = []
    if old := sum(record is None or record.legacy for record in map(_record, closed)):
        notes.append(f"{old} duel(s) were stored without their bets, so their evidence is taken as stated.")
    if alarms := sum(decision.verdict == "alarm" for decision in decisions):
        notes.append(f"The evidence of {alarms} alarm(s) is taken as stated.")
    return notes


def _is_duel(decision: Any) -> bool:
    return bool(decision.verdict == "promoted" or (decision.verdict == "rejected" and decision.threshold != math.inf))


def _record(decision: Any) -> Any:
    return decision.certificate if decision.verdict == "promoted" else decision.receipt


def _check_duel(decision: Any, delta: float) -> None:
    where, record, won = (
        f"The duel that ended at {decision.rows} rows",
        _record(decision),
        decision.verdict == "promoted",
    )
    if not (decision.evidence >= 0 and decision.threshold > 1):
        raise CertificateError(f"{where} has no sound evidence and threshold.")
    if record is None and not won and decision.seal is None:
        return
    if not isinstance(record, BettingCertificate) or (record.legacy and decision.seal is not None):
        raise CertificateError(f"{where} has no record of its bets.")
    if (decision.receipt if won else decision.certificate) is not None:
        raise CertificateError(f"{where} has the records of both a win and a loss.")
    record.verify() if won else record.check()
    stated = [(decision.threshold, 1 / record.stake), (decision.radius or 0, record.radius if won else 0)]
    stated += [] if record.legacy else [(decision.evidence, record.evidence), (delta, record.delta)]
    if not all(math.isclose(*pair, rel_tol=1e-12) for pair in stated) or record.rows > decision.rows - decision.opened:
        raise CertificateError(f"{where} does not agree with the record of its bets.")
