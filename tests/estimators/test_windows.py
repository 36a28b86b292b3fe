"""How the rival windows answer an alarm, on models that are only their losses before and after the change."""

import pytest

from cvxmono.estimators.monotone.windows import ALL, SINCE, USUAL_GAP, Rung, Windows
from cvxmono.gate.rules.driver import Proposal

CHANGE, ROWS = 10_000, 10_050


def total(model, start, stop):
    return model[start >= CHANGE] * (stop - start)


def answer(served, other, calm):
    """The next checkpoint, and whether the rows since the change start a new record. No credit is left."""
    rungs = Rung(SINCE, Proposal(served, 300, opened=9000), 50.0), Rung(ALL, Proposal(other, 8000, opened=8000))
    windows = Windows(CHANGE - calm, 9900, 9900, rungs, credit=0.0, calm=calm)
    windows, due = windows.alarmed(CHANGE, ROWS, 0, served, total)
    return due, windows.rungs[0].fit is None


@pytest.mark.parametrize(
    ("served", "other", "calm", "expected"),
    [
        ((1, 1.5), (1, 1.4), 1000, (9900 + USUAL_GAP, False)),  # a mild change waits for credit
        ((1, 9), (1, 8), 1000, (ROWS, True)),  # a grave one is answered with the rows since
        ((1, 9), (1, 8), 200, (9900 + USUAL_GAP, False)),  # but not on a stream that rings all the time
        ((1, 9), (1, 1.5), 200, (ROWS, False)),  # unless another window has a model that still works
    ],
)
def test_an_alarm_is_answered_at_once_only_if_that_can_mend_much(served, other, calm, expected):
    assert answer(served, other, calm) == expected
