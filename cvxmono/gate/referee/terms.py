"""What the user asks of a promotion."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from ...data.identity.batch import Batch
from ...data.tables.arrays import as_number
from ...errors import InputError
from ...storage import Stored
from ..scoring.objectives import risk_for
from ..scoring.risks import Risk
from .betting import Betting
from .guardrails import MOST_SEGMENTS, Guardrail


@dataclass(frozen=True, eq=False)
class Terms(Stored, record="terms"):
    """The settings of a run, with each risk as it was asked for: a cap or a floor may still be open.

    Attributes:
        max_weight: The largest weight that a row may have, if it is declared.
    """

    rule: Betting
    risk: Risk
    tolerance: float = 0.0
    guardrails: tuple[Guardrail, ...] = ()
    max_weight: float | None = None

    @classmethod
    def checked(
        cls, rule: Betting, risk: Risk, model: Any, task: str, *, tolerance: Any, guardrails: Any, max_weight: Any
    ) -> Self:
        """From a user's settings. Each guardrail's risk must suit the model, a "classifier" or a "regressor"."""
        guardrails = [guardrails] if isinstance(guardrails, Guardrail) else guardrails or ()
        if not isinstance(guardrails, list | tuple) or not all(isinstance(each, Guardrail) for each in guardrails):
            raise InputError(f"guardrails must be a list of cvxmono.Guardrail, not {guardrails!r}.")
        return cls(
            rule,
            risk,
            tolerance=as_number(tolerance, "tolerance"),
            guardrails=tuple(
                each if each.risk is None else replace(each, risk=risk_for(model, task, each.risk))
                for each in guardrails
            ),
            max_weight=None if max_weight is None else as_number(max_weight, "max_weight", strict=True),
        )

    @property
    def risks(self) -> list[Risk]:
        """The guarded risk, and those of the guardrails."""
        return [self.risk, *(each.risk for each in self.guardrails if each.risk is not None)]

    @property
    def methods(self) -> list[str]:
        """What a model must offer."""
        return [risk.method for risk in self.risks]

    def check(self, batch: Batch) -> None:
        """Refuse a batch that these terms cannot judge."""
        for risk in self.risks:
            risk.check_targets(batch.y)
            if risk.paired and batch.groups is not None:
                raise InputError("The AUC compares rows in pairs, so it cannot take groups.")
        if any(each.per_segment for each in self.guardrails):
            _check_segments(batch.segments)
        heaviest = 1.0 if batch.weights is None else batch.weights.max()
        if self.max_weight is not None and heaviest > self.max_weight:
            raise InputError(f"A row has the weight {heaviest:g}, but the declared max_weight is {self.max_weight:g}.")

    def check_classes(self, y: NDArray[Any], classes: NDArray[Any]) -> None:
        """Refuse a new class that a risk cannot take, as the AUC and a table of costs cannot."""
        for risk in self.risks:
            risk.settled(np.asarray(y), classes)


def _check_segments(segments: NDArray[Any] | None) -> None:
    if segments is None:
        raise InputError("A guardrail is per segment, so each batch needs segments=, with a label for each row.")
    if len(segments) > MOST_SEGMENTS and len(set(segments[: 20 * MOST_SEGMENTS].tolist())) > MOST_SEGMENTS:
        raise InputError(f"segments has more than {MOST_SEGMENTS:,} labels, so it looks like an ID or a quantity.")
