"""One test of a duel: that the challenger's risk is below (1 + tolerance) times the served model's.

Its gain on a unit is `loss(served) - loss(challenger) / (1 + tolerance)`, which lies in [-1, 1].
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ...data.tables.arrays import Floats
from ...storage import Stored
from ..scoring.risks import Risk
from ..scoring.risks.classes import unit_ends
from .bets import Bets
from .piece import Units, scattered

LONGEST_UNIT = 10_000  # rows of one class that wait for a row of the other


@dataclass(frozen=True, eq=False)
class Trial(Stored, record="trial"):
    """The bets of one test, and the sums behind the two models' losses.

    Attributes:
        name: The guardrail's name; empty for the test on the guarded risk itself.
        required: Whether a promotion needs this proof. A pool of very rare segments could never give one.
        strict: For the guarded risk under a tolerance, the same bets with none, from which the interval follows.
        served: The sum of the served model's losses; None for a duel from a format that did not keep it.
        difference: That sum less the challenger's.
        mass: What either sum would be if every loss were 1.
        unpaired: For the AUC, the latest rows that make no unit yet: both scores, the label and the weight.
    """

    bets: Bets
    name: str = ""
    tolerance: float = 0.0
    required: bool = True
    strict: Bets | None = None
    served: float | None = 0.0
    difference: float = 0.0
    mass: float = 0.0
    unpaired: Floats | None = None

    def losses(self, scale: float) -> tuple[float | None, float | None]:
        """The served model's mean loss and the challenger's, given what a loss of 1 is worth."""
        if self.served is None or not self.mass:
            return None, None
        return scale * self.served / self.mass, scale * (self.served - self.difference) / self.mass

    def gain(self, scale: float) -> float | None:
        """The first less the second."""
        return scale * self.difference / self.mass if self.mass else None

    def interval(self, scale: float, stake: float) -> tuple[float, float] | None:
        """Where the true gain lies. Each end errs with a chance of at most the stake, whenever it is asked for."""
        if not self.mass:
            return None
        bets = self.strict or self.bets
        factor = scale * bets.units / self.mass
        low, high = bets.interval(stake)
        return factor * low or low, factor * high

    def scored(self, risk: Risk, units: Units, served: Floats, challenger: Floats) -> Self:
        """The test after a piece, given what the risk keeps of its rows for each model."""
        if risk.paired:
            return self._paired(risk, units, served, challenger)
        return self.after(units.losses(risk, served), units.losses(risk, challenger), units.mass)

    def after(self, served: Floats, challenger: Floats, mass: float) -> Self:
        """The test after units with these losses."""
        if not len(served):
            return self
        difference = served - challenger
        return replace(
            self,
            bets=self.bets.after(served - challenger / (1 + self.tolerance) if self.tolerance else difference),
            strict=self.strict and self.strict.after(difference),
            served=None if self.served is None else self.served + float(served.sum()),
            difference=self.difference + float(difference.sum()),
            mass=self.mass + mass,
        )

    def forfeited(self, units: int) -> Self:
        """The test after units on which the challenger gave nothing, and so loses all that it can."""
        return replace(self, bets=self.bets.after(np.array([-1.0]), np.array([float(units)])))

    def within(self, memory: int | None) -> Self:
        """With at most so many gains kept one by one."""
        bets = self.bets.within(memory)
        return self if bets is self.bets else replace(self, bets=bets, strict=self.strict and self.strict.within(0))

    def _paired(self, risk: Risk, units: Units, served: Floats, challenger: Floats) -> Self:
        """Which rows make a unit depends on their labels alone."""
        served, challenger = served[units.rows], challenger[units.rows]
        weights = np.ones(len(served)) if units.weights is None else units.weights
        rows = np.column_stack([served[:, 0], challenger[:, 0], served[:, 1], weights])
        if _is_sorted(rows[:, 2]):
            rows = rows[scattered(len(rows))]
        if self.unpaired is not None:
            rows = np.concatenate([self.unpaired, rows])
        ends = unit_ends(rows[:, 2])
        left = rows[ends[-1] + 1 if len(ends) else 0 :][-LONGEST_UNIT:].copy()

        def losses(scores: Floats) -> Floats:
            return risk.units(np.column_stack([scores, rows[:, 2]]), rows[:, 3])

        unweighted = bool(np.all(rows[:, 3] == 1))
        mass = len(ends) if unweighted else 2 * float(losses(np.zeros(len(rows))).sum())  # a tie loses half
        return replace(self.after(losses(rows[:, 0]), losses(rows[:, 1]), mass), unpaired=left)


def _is_sorted(positive: Floats) -> bool:
    """Whether the class changes far less often than by chance, which would leave few units."""
    positives = float(positive.sum())
    by_chance = 2 * positives * (len(positive) - positives) / max(len(positive), 1)
    return bool(np.count_nonzero(np.diff(positive)) < by_chance / 4 - 1)
