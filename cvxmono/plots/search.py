"""The held-out score of a search against the radius or a penalty."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from ..errors import InputError
from .base import AXES, BLUE, RED, Display, Entry

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(eq=False, repr=False)
class SearchDisplay(Display):
    """The mean score over the folds, with the other settings at their best.

    Attributes:
        results: The `cv_results_` of `RobustClassifierCV` or `RobustRegressorCV`.
        over: "l1", "l2" or "radius". None is the one that has most values.
    """

    results: dict[str, Any]
    over: str | None = None

    @classmethod
    def from_estimator(cls, search: Any, over: str | None = None, *, ax: "Axes | None" = None) -> Self:
        """Draw a fitted search. The band is one standard error of each score's distance from the best."""
        if not {*AXES} <= set(getattr(search, "cv_results_", ())):
            raise InputError("SearchDisplay takes a fitted RobustClassifierCV or RobustRegressorCV.")
        return cls(search.cv_results_, over).plot(ax)

    def _draw(self, ax: "Axes") -> list[Entry]:
        results = self.results
        over = self.over or max(AXES, key=lambda name: len(set(results[name])))
        if over not in AXES or results[over].dtype.kind != "f":
            raise InputError(f"over must be one of {list(AXES)} for which the search had numbers, not {over!r}.")
        means = results["mean_test_score"]
        best = int(np.nanargmax(means))
        line = np.flatnonzero(np.all([results[name] == results[name][best] for name in AXES if name != over], axis=0))
        line = line[np.argsort(results[over][line])]
        grid = results[over][line]

        # Folds differ far more than neighbouring choices do, so only paired differences say anything.
        folds = np.array([scores for name, scores in results.items() if name.startswith("split")])
        with np.errstate(invalid="ignore"):
            errors = np.std(folds[:, line] - folds[:, [best]], axis=0) / np.sqrt(max(len(folds) - 1, 1))
        ax.plot(grid, means[line], color=BLUE, marker=".")
        band = ax.fill_between(grid, means[line] - errors, means[line] + errors, color=BLUE, alpha=0.2, linewidth=0)
        chosen = ax.axvline(results[over][best], color=RED, linewidth=1)
        positive = grid[grid > 0]
        if len(positive) and positive[-1] >= 50 * positive[0]:
            if grid[0] > 0:
                ax.set_xscale("log")
            else:
                linear = 10 ** np.floor(np.log10(positive[0]))
                ax.set_xscale("symlog", linthresh=linear, linscale=0.5)
                ax.set_xlim(-linear / 4, 1.3 * positive[-1])
        ax.set(xlabel=AXES[over], ylabel="Held-out score")
        return [(chosen, f"Chosen: {results[over][best]:.3g}"), (band, "Standard error against the chosen")]
