"""The mixture pi of Algorithm 2's dual solution."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ..data.tables.arrays import Floats, as_number
from ..papers import IPMComparison
from .base import BLUE, RED, Display, Entry, as_names, duals_of, label_bars


@dataclass(eq=False, repr=False)
class MixtureDisplay(Display):
    """The hypotheses whose risk limits hold the adversary back, each with its share of pi.

    Attributes:
        mixture: pi, of shape (hypotheses, 2): column 0 is sign +1 and column 1 is sign -1.
        names: The hypotheses' names; their indices by default.
        top: The most hypotheses to show. Those with the largest shares are kept.
        multiplier: lambda, for the title.
    """

    mixture: Floats
    names: Sequence[Any] | None = None
    top: int = 15
    multiplier: float | None = None

    @classmethod
    def from_worst_case(
        cls, worst_case: Any, *, ax: Any = None, names: Sequence[Any] | None = None, top: int = 15
    ) -> Self:
        """Draw the result of `LossIPM.worst_case`."""
        return cls(worst_case.mixture, names, top).plot(ax)

    @classmethod
    def from_decision(cls, decision: Any, *, ax: Any = None, names: Sequence[Any] | None = None, top: int = 15) -> Self:
        """Draw pi for a decision of Algorithm 2, or for its certificate, with lambda in the title."""
        duals = duals_of(decision)
        if names is None and isinstance(duals, IPMComparison):
            names = "incumbent", "challenger"
        return cls(duals.mixture, names, top, duals.multiplier).plot(ax)

    def _draw(self, ax: Any) -> list[Entry]:
        mixture = np.asarray(self.mixture)
        names = as_names(self.names, len(mixture))
        kept = np.sort(np.argsort(-mixture.sum(axis=1), kind="stable")[: int(as_number(self.top, "top", low=1))])
        places, (plus, minus) = np.arange(len(kept)), mixture[kept].T
        entries = [
            (ax.barh(places, plus, color=RED)[0], "Sign +1: its risk may rise no further"),
            (ax.barh(places, minus, left=plus, color=BLUE)[0], "Sign -1: its risk may fall no further"),
        ]
        label_bars(ax, [names[index] for index in kept])
        ax.set(xlabel="Share of the mixture π", xlim=(0, 1.05 * (plus + minus).max()))
        ax.set_ylabel("Hypothesis" if len(kept) == len(mixture) else f"Hypothesis ({len(kept)} of {len(mixture):,})")
        if self.multiplier is not None:
            ax.set_title(f"λ = {self.multiplier:.3g}" if self.multiplier else "λ = 0: no limit binds, so any π will do")
        return entries
