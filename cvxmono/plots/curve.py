"""A risk curve with its band, some single runs, and its rises marked."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.stats import t

from ..curves import RiskCurve, risk_curve
from ..data.tables.arrays import as_number
from .base import MEAN_RISES, RUN_RISES, Display, Entry, label_rows

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(eq=False, repr=False)
class RiskCurveDisplay(Display):
    """True risk against rows. A sampled curve has a band: a pointwise 95% interval for the mean, within its runs.

    Attributes:
        curve: The curve.
        name: Its name in the legend.
        runs: How many single runs to draw behind the mean.
        color: Its colour; by default the next one of the axes.
        line_: The line of the mean, once drawn.
    """

    curve: RiskCurve
    name: str = "Mean"
    runs: int = 0
    color: Any = None

    @classmethod
    def from_curve(
        cls, curve: RiskCurve, *, ax: "Axes | None" = None, name: str = "Mean", runs: int = 0, color: Any = None
    ) -> Self:
        """Draw the result of `risk_curve` or `exact_risk_curve`."""
        return cls(curve, name, runs, color).plot(ax)

    @classmethod
    def from_estimator(
        cls,
        learner: Any,
        distribution: Any,
        sizes: ArrayLike,
        *,
        ax: "Axes | None" = None,
        name: str = "",
        **options: Any,
    ) -> Self:
        """Call `risk_curve` with `options`, and draw its mean."""
        return cls(risk_curve(learner, distribution, sizes, **options), name or type(learner).__name__).plot(ax)

    def _draw(self, ax: "Axes") -> list[Entry]:
        curve, shown = self.curve, slice(int(as_number(self.runs, "runs")))
        (self.line_,) = ax.plot(curve.sizes, curve.mean, color=self.color, linewidth=2, label=self.name, zorder=3)
        color = self.line_.get_color()
        entries: list[Entry] = [(self.line_, str(self.name))]
        if not curve.exact:
            half = t.isf(0.025, len(curve.runs) - 1) * curve.error
            # When most runs sit at the best risk, the t-interval reaches below it.
            low, high = np.clip([curve.mean - half, curve.mean + half], curve.runs.min(axis=0), curve.runs.max(axis=0))
            ax.fill_between(curve.sizes, low, high, color=color, alpha=0.2, linewidth=0)
            entries.append((None, "Band: 95% interval of the mean"))

        runs, rises = curve.runs[shown], curve.run_rises[shown]
        if len(runs):
            ax.plot(curve.sizes, runs.T, color=color, linewidth=0.7, alpha=0.45)
            entries.append((None, "Thin lines: single runs"))
        if rises.any():
            (marks,) = ax.plot(curve.sizes[np.nonzero(rises)[1]], runs[rises], "^", color="0.35", markersize=3)
            entries.append((marks, RUN_RISES))
        if (rising := np.isin(curve.sizes, curve.mean_rises)).any():
            (marks,) = ax.plot(curve.sizes[rising], curve.mean[rising], "k^", markerfacecolor=color, zorder=4)
            entries.append((marks, MEAN_RISES))

        label_rows(ax, curve.sizes)
        ax.set_ylabel(curve.label)
        return entries
