"""The optimum and its coefficients against the radius or a penalty."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np

from ..data.tables.arrays import Floats, as_number
from ..errors import InputError
from ..proof.solution import Path
from .base import AXES, Display, Entry, as_names

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(eq=False, repr=False)
class PathDisplay(Display):
    """What a larger radius or penalty does to the optimal value or to the coefficients.

    Attributes:
        path: The result of `Problem.path`.
        kind: "value" or "coef".
        name: The value's name in the legend, for comparing paths on one set of axes.
        feature_names: The columns' names; by default those of the path.
        top: How many coefficients to colour and name. Those that grow largest are chosen, and the others are grey.
    """

    path: Path
    kind: Literal["value", "coef"] = "value"
    name: str = ""
    feature_names: Sequence[Any] | None = None
    top: int = 8

    @classmethod
    def from_path(
        cls,
        path: Path,
        kind: Literal["value", "coef"] = "value",
        *,
        ax: "Axes | None" = None,
        name: str = "",
        feature_names: Sequence[Any] | None = None,
        top: int = 8,
    ) -> Self:
        """Draw the result of `Problem.path`."""
        return cls(path, kind, name, feature_names, top).plot(ax)

    def _draw(self, ax: "Axes") -> list[Entry]:
        if self.kind not in ("value", "coef"):
            raise InputError(f'kind must be "value" or "coef", not {self.kind!r}.')
        order = np.argsort(self.path.grid)
        grid = np.asarray(self.path.grid)[order]
        if grid[0] > 0 and grid[-1] >= 50 * grid[0]:
            ax.set_xscale("log")
        ax.set(xlabel=AXES[self.path.over], ylabel="Optimal value" if self.kind == "value" else "Coefficient")
        if self.kind == "coef":
            return self._draw_coefs(ax, grid, np.asarray(self.path.coefs)[order])
        (line,) = ax.plot(grid, np.asarray(self.path.values)[order], marker=".")
        return [(line, str(self.name))] if self.name else []

    def _draw_coefs(self, ax: "Axes", grid: Floats, coefs: Floats) -> list[Entry]:
        from matplotlib.collections import LineCollection

        given = self.path.feature_names if self.feature_names is None else self.feature_names
        names = as_names(given, coefs.shape[1], "x")
        if coefs.ndim == 3:
            classes = self.path.solutions[0].certificate.objective.classes
            names = [f"{name} (class {label})" for name in names for label in classes]
        coefs = coefs.reshape(len(grid), -1)
        ranking = np.argsort(-np.abs(coefs).max(axis=0), kind="stable")
        named, others = np.split(ranking, [int(as_number(self.top, "top"))])

        entries: list[Entry] = [(ax.plot(grid, coefs[:, column])[0], names[column]) for column in named]
        segments = np.stack(np.broadcast_arrays(grid, coefs[:, others].T), axis=-1)
        ax.add_collection(LineCollection(list(segments), colors="0.8", linewidths=0.7, zorder=1))
        ax.autoscale_view()
        return entries

    def _legend_options(self) -> dict[str, Any]:
        return {"loc": "upper left", "bbox_to_anchor": (1, 1), "frameon": False} if self.kind == "coef" else {}
