"""A stream under one of the papers' rules, or a rule of the user's own. Those run on the plain driver."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from ...gate.record.history import History
from ...gate.record.status import Status
from ...gate.referee.entrants import Model
from ...gate.rules.driver import Driver, Learner
from ...gate.rules.losses import Losses
from ...gate.rules.planner import futility
from ...gate.scoring.risks import Risk
from ...gate.scoring.scorer import Scorer
from ...storage import Stored
from .trainer import Trainer


@dataclass(frozen=True, eq=False)
class Driven(Stored, record="driven"):
    """The driver, and the one risk that it guards."""

    driver: Driver[Scorer]
    risk: Risk

    @property
    def served(self) -> Model:
        """The model in service."""
        return self.driver.served

    @property
    def history(self) -> History:
        """Every decision so far."""
        return self.driver.history

    @property
    def hopeless(self) -> str:
        """A sentence if the rule could not have promoted anything so far."""
        return "" if self.history.promotions else futility(self.driver.rule, self.history[-1].rows)

    def advanced(self, trainer: Trainer) -> Self:
        """After every decision that falls due within the stored rows."""
        return replace(self, driver=self.driver.advance(_StoredRows(trainer, self.risk), trainer.rows.count))

    def status(self, rows: int) -> Status:
        """Why the model is not updating."""
        last = self.history[-1]
        cause = f": {last.note}" if last.note else ""
        reasons = {
            "failed": f"The latest challenger could not be fitted: {last.note}",
            "rejected": f"The rule rejected the latest challenger{cause}.",
        }
        usual = "The served model is new, and its first challenger is trained at the next look."
        return Status(self.hopeless or reasons.get(last.verdict, usual), rows, self.served.trained_on, self.driver.due)


class _StoredRows(Learner[Scorer]):
    def __init__(self, trainer: Trainer, risk: Risk) -> None:
        self.trainer = trainer
        self.risk = risk

    def propose(self, rows: int, ball: Any) -> Sequence[Model]:
        return [self.trainer.challenger(0, rows, ball)]

    def losses(self, model: Scorer, start: int, stop: int) -> Losses:
        block, divergence = self.trainer.rows.block(start, stop), self.trainer.plan.divergence
        if block is None:
            return Losses(np.empty(0))
        values = self.risk.units(self.trainer.piece(block).outputs(model, self.risk), None)
        own = getattr(model.estimator, "divergence_", None)
        return Losses(values, divergence=divergence(model.estimator) if divergence else own)
