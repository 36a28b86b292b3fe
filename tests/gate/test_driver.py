import numpy as np
import pytest

from cvxmono import InputError, Losses, Rule, Ruling, SolverError
from cvxmono.gate.rules.driver import Driver, Geometric, Learner, Proposal


class Constants(Learner):
    """Proposes a model whose loss is 1/rows, and fails at 8 rows."""

    def propose(self, rows, radius):
        if rows == 8:
            raise SolverError("stalled")
        return [Proposal(1 / rows, rows)]

    def losses(self, model, start, stop):
        return Losses(np.full(stop - start, model))


class Greedy(Rule):
    def start(self):
        return None

    def step(self, state, look):
        def gain(serial):
            return look.losses(look.incumbent, 0).values.mean() - look.losses(serial, 0).values.mean()

        return None, [Ruling(serial, "promoted" if gain(serial) > 0.2 else "rejected") for serial in look.entrants]


def test_decisions_fall_at_checkpoints_and_a_failure_keeps_the_incumbent():
    before = Driver.begin(Greedy(), Proposal(1.0, 0), 2, Geometric(2))
    after = before.advance(Constants(), 20)
    verdicts = [(decision.rows, decision.verdict) for decision in after.history]
    assert verdicts == [(0, "started"), (2, "promoted"), (4, "promoted"), (8, "failed"), (16, "rejected")]
    assert (before.served.model, after.served.model) == (1, 1 / 4)


@pytest.mark.parametrize("loss", [-0.1, 1.1, np.nan])
def test_a_rule_never_sees_a_loss_outside_the_unit_interval(loss):
    with pytest.raises(InputError, match=r"\[0, 1\]"):
        Losses(np.array([0.5, loss]))
