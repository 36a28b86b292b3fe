"""Proposition 1 on an unknown sample space, where its program has a closed form.

An unseen point may have any losses, so each risk can move by r, as far as 0 or 1. The four corners at which the
incumbent and the challenger each lose 0 or 1 are enough to attain that.
"""

from dataclasses import asdict, dataclass, fields
from typing import Any, Self

import numpy as np

from ..data.tables.arrays import Floats
from ..display import Table
from ..gate.rules.losses import Comparison, Losses
from .duals import Duals, finite


@dataclass(frozen=True, slots=True, repr=False)
class IPMComparison(Duals, Comparison):
    """A `Comparison` with the dual solution of Algorithm 2. Hypothesis 0 is the incumbent, and 1 the challenger.

    Attributes:
        radius: r_k.
    """

    _kind = "ipm-comparison"
    radius: float = 0.0

    @property
    def table(self) -> Floats:
        """The two models' losses at the four corners."""
        return np.array([[0.0, 0, 1, 1], [0, 1, 0, 1]])

    @property
    def shares(self) -> Floats:
        """The distribution on the corners that gives both models their risks on the rows."""
        return _on_corners(self.incumbent_risk, self.challenger_risk)

    @property
    def weights(self) -> Floats:
        """The worst-case distribution on the corners."""
        return _on_corners(max(self.incumbent_risk - self.radius, 0), min(self.challenger_risk + self.radius, 1))

    @property
    def multipliers(self) -> Floats:
        """`mu+ - mu-`. The limit on a risk binds unless that risk reaches 0 or 1 first."""
        return np.array([0.0 - (self.incumbent_risk > self.radius), self.challenger_risk + self.radius < 1])

    def verify(self, challenger: Losses, incumbent: Losses) -> None:
        Comparison(*(getattr(self, field.name) for field in fields(Comparison))).verify(challenger, incumbent)

    def _written(self) -> dict[str, Any]:
        return {
            name: value if value is None else str(value) if value == np.inf else float(value)
            for name, value in asdict(self).items()
        }

    @classmethod
    def _read(cls, content: Any) -> Self:
        numbers: dict[str, Any] = {
            name: finite(content[name]) for name in ("challenger_risk", "incumbent_risk", "variance", "radius")
        }
        numbers |= {name: None if content[name] is None else float(content[name]) for name in ("spread", "divergence")}
        return cls(**numbers, random=bool(content["random"]))

    def _tables(self) -> list[Table]:
        risks = [("incumbent's risk", self.incumbent_risk), ("challenger's risk", self.challenger_risk)]
        return self._dual_tables(risks, ("incumbent", "challenger"))


def _on_corners(incumbent: float, challenger: float) -> Floats:
    return np.outer([1 - incumbent, incumbent], [1 - challenger, challenger]).ravel()
