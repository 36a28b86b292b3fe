"""Coefficients with their intervals."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np

from ..data.tables.arrays import as_number
from ..inference import Inference
from .base import AS_TYPED, BLUE, GREY, Display, Entry

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(eq=False, repr=False)
class CoefficientDisplay(Display):
    """Each coefficient as a dot on its interval, which is grey if it holds zero. The intercept is left out.

    Attributes:
        inference: The result of `inference`.
        top: How many coefficients to show. Those that lie most standard errors from zero are chosen.
        standardised: Whether each is multiplied by its column's standard deviation, so that their sizes compare.
    """

    inference: Inference
    top: int = 20
    standardised: bool = True

    @classmethod
    def from_inference(
        cls, inference: Inference, *, ax: "Axes | None" = None, top: int = 20, standardised: bool = True
    ) -> Self:
        """Draw the result of `Problem.inference` or of a robust estimator's `inference`."""
        return cls(inference, top, standardised).plot(ax)

    def _draw(self, ax: "Axes") -> list[Entry]:
        found = self.inference
        deviations = found.deviations.repeat(1 if found.classes is None else len(found.classes))
        table = {name: column[: len(deviations)] for name, column in found.table().items()}
        factors = deviations if self.standardised else np.ones(len(deviations))
        estimates, lows, highs = (table[name] * factors for name in ("estimate", "low", "high"))
        sizes = np.abs(table["estimate"]) / np.where(table["std_error"] > 0, table["std_error"], np.inf)
        shown = np.argsort(-sizes, kind="stable")[: int(as_number(self.top, "top", low=1))]
        shown = shown[np.argsort(-estimates[shown], kind="stable")]

        places, colours = np.arange(len(shown)), np.where(lows[shown] * highs[shown] > 0, BLUE, GREY).tolist()
        ax.axvline(0, color="black", linewidth=0.7)
        ax.hlines(places, lows[shown], highs[shown], colours)
        ax.scatter(estimates[shown], places, 16, colours, zorder=3)
        names = [str(name) for name in table["name"][shown]]
        if found.classes is not None:
            names = [f"{name} (class {label})" for name, label in zip(names, table["class"][shown], strict=True)]
        ax.set_yticks(places, names, **AS_TYPED)
        ax.set_ylim(len(shown) - 0.4, -0.6)
        what = "Effect of one standard deviation" if self.standardised else "Coefficient"
        ax.set_xlabel(f"{what}, with {found.level * 100:g}% interval")
        return []
