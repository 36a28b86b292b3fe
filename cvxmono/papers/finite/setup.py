"""The checked settings of a run on a finite class, which a saved run keeps so that it can go on."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...data.tables.arrays import Floats
from ...gate.record.history import History
from ...gate.rules.driver import Driver, Proposal
from ...gate.rules.planner import futility
from ...gate.rules.rule import Rule
from ...storage import Stored
from ..classes import HypothesisClass
from ..rademacher import Massart
from .learner import Base, FiniteLearner, Model
from .named import as_rule
from .sample import Sample


@dataclass(frozen=True, eq=False)
class Setup(Stored, record="finite_setup"):
    """The arguments of `learn_finite`, without the table and the rows."""

    rule: Any
    settings: dict[str, Any]
    first: Model
    start: int
    schedule: Callable[[int], int]
    propose: str | Base
    prior: Floats
    solver: str | None

    def begin(self, rule: Rule[Any]) -> Driver[Model]:
        """The driver before any row."""
        return Driver.begin(rule, Proposal(self.first, 0, None, self.first), self.start, self.schedule)

    def run(self, sample: Sample, driver: Driver[Model] | None) -> Driver[Model]:
        """Take the decisions that `driver` has not taken yet."""
        # A data-driven bound belongs to its sample, so the rule is made afresh.
        rule = as_rule(self.rule, sample, dict(self.settings), self.solver, self.propose == "best")
        hypotheses = HypothesisClass(sample, prior=True, minimised=self.propose == "best")
        hypotheses = replace(hypotheses, bounds=[Massart(int(hypotheses.size))])
        rule.check_class(hypotheses, max(len(sample.rows), self.start))
        driver = replace(driver or self.begin(rule), rule=rule)
        driver = replace(driver, history=History([replace(driver.history[0], rule=rule), *driver.history[1:]]))
        later = driver.advance(FiniteLearner(sample, self.prior, self.propose, self.solver), len(sample.rows))
        # A bound that is a function of the rows must hold wherever a promotion rests on it.
        for decision in later.history[len(driver.history) :]:
            if decision.verdict == "promoted":
                rule.check_class(hypotheses, decision.rows)
        return later

    def futility(self, sample: Sample, driver: Driver[Model]) -> str:
        """Why the rule could not have accepted anything in so few rows, or ""."""
        rule, history = driver.rule, driver.history
        if driver.incumbent:
            return ""
        if not self._plain:  # A posterior or a prior can undercut the count of hypotheses for which a rule plans.
            if rule is self.rule:
                return ""
            rule = as_rule(self.rule, sample, dict(self.settings), self.solver, self.propose == "best", uniform=False)
        rows = len(sample.rows) if len(history) == 1 or rule.waiting(driver.state) else history[-1].rows
        if not sample.known:
            return futility(rule, rows)
        differences = sample.table - FiniteLearner(sample, self.prior).losses(self.first, 0, 0).values
        gaining = differences[differences.min(axis=1) < 0]
        if not len(gaining):  # The run lacked a better hypothesis, not rows.
            return ""
        return futility(rule, rows, -gaining.min(), gaining.max(axis=1).min() if self._plain else None)

    @property
    def _plain(self) -> bool:
        """Whether every model is one hypothesis, and the prior favours none."""
        return self.propose == "best" and isinstance(self.first, int) and not np.ptp(self.prior)
