"""The adversary's weights."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike

from ..data.tables.arrays import Floats, as_floats, as_shares
from ..errors import InputError
from ..papers import IPMComparison
from ..proof.certificate import Certificate
from .base import BLUE, GREY, MANY, RED, Display, Entry, as_names, duals_of, label_bars

if TYPE_CHECKING:
    from matplotlib.axes import Axes

FEW = 20
NAMED = 3
CORNERS = "Neither loses", "The challenger loses", "The incumbent loses", "Both lose"


@dataclass(eq=False, repr=False)
class WeightsDisplay(Display):
    """The worst-case distribution beside the observed one.

    Up to 20 points show as pairs of bars. More show as dots of their ratio, and up to three that stand out are named.

    Attributes:
        weights: The adversary's distribution q.
        reference: The observed weights p, such as counts; equal by default.
        losses: Each row's loss. The dots are placed by it, or else by their position.
        names: The points' names; their positions by default.
        status: "raised", "dropped" or "kept" for each row; by default whether its weight differs from its share.
        observed: Whether the observed weights are known, and so drawn.
    """

    weights: Floats
    reference: ArrayLike | None = None
    losses: ArrayLike | None = None
    names: Sequence[Any] | None = None
    status: ArrayLike | None = None
    observed: bool = True

    @classmethod
    def from_certificate(
        cls,
        certificate: Certificate,
        X: Any = None,
        y: Any = None,
        *,
        ax: "Axes | None" = None,
        names: Sequence[Any] | None = None,
    ) -> Self:
        """Draw a certificate's weights. Given the data, it is verified and the rows are placed by their loss."""
        table = certificate.table(X, y)
        names = X.index if names is None and hasattr(X, "iloc") else names
        return cls(table["weight"], table["share"], table.get("loss"), names, table["status"]).plot(ax)

    @classmethod
    def from_worst_case(
        cls,
        worst_case: Any,
        reference: ArrayLike | None = None,
        *,
        ax: "Axes | None" = None,
        losses: ArrayLike | None = None,
        names: Sequence[Any] | None = None,
    ) -> Self:
        """Draw the result of a ball's `worst_case`, given the weights that it was called with."""
        return cls(worst_case.weights, reference, losses, names).plot(ax)

    @classmethod
    def from_decision(
        cls,
        decision: Any,
        rows: ArrayLike | None = None,
        *,
        ax: "Axes | None" = None,
        names: Sequence[Any] | None = None,
    ) -> Self:
        """Draw the worst-case distribution of a decision of Algorithm 2, beside the run's `rows` if they are given."""
        duals, reference = duals_of(decision), None
        if isinstance(duals, IPMComparison):
            reference, names = duals.shares, CORNERS if names is None else names
        elif rows is not None:
            seen = as_floats(rows, "rows")[: getattr(decision, "rows", None)]
            reference = np.bincount(seen.astype(np.intp), minlength=len(duals.weights)).astype(np.float64)
        return cls(duals.weights, reference, names=names, observed=reference is not None).plot(ax)

    def _draw(self, ax: "Axes") -> list[Entry]:
        weights = as_floats(self.weights, "weights")
        shares, names = as_shares(self.reference, len(weights), "reference"), as_names(self.names, len(weights))
        shares *= self.observed
        # A ratio cannot show mass on a point that was never observed.
        if len(weights) <= FEW or weights[shares == 0].any():
            return self._draw_bars(ax, weights, shares, names)
        return self._draw_dots(ax, weights, shares, names)

    def _draw_bars(self, ax: "Axes", weights: Floats, shares: Floats, names: list[str]) -> list[Entry]:
        kept = np.sort(np.argsort(-np.abs(weights - shares), kind="stable")[:FEW])
        places = np.arange(len(kept))
        entries = [
            (ax.barh(places - 0.2, shares[kept], 0.4, color=GREY)[0], "Observed"),
            (ax.barh(places + 0.2, weights[kept], 0.4, color=RED)[0], "Worst case"),
        ][not self.observed :]
        label_bars(ax, [names[index] for index in kept])
        ax.set_xlabel("Probability")
        ax.set_ylabel("Point" if len(kept) == len(weights) else f"Point (the {FEW} of {len(weights):,} moved most)")
        return entries

    def _draw_dots(self, ax: "Axes", weights: Floats, shares: Floats, names: list[str]) -> list[Entry]:
        rows = np.flatnonzero(shares)
        places = np.arange(len(weights)) if self.losses is None else np.ravel(self.losses)
        if len(places) != len(weights):
            raise InputError(f"There are {len(places)} losses for {len(weights)} weights.")
        places, ratios = places[rows], weights[rows] / shares[rows]
        moved = np.select([ratios > 1 + 1e-9, ratios < 1 - 1e-9], ["raised", "dropped"], "kept")
        status = moved if self.status is None else np.asarray(self.status)[rows]

        entries = []
        for name, color in ("kept", GREY), ("dropped", BLUE), ("raised", RED):
            if count := np.count_nonzero(group := status == name):
                (dots,) = ax.plot(places[group], ratios[group], ".", color=color, rasterized=count > MANY)
                entries.append((dots, f"{count:,} {name}"))
        if ratios.max() > 5:
            ax.set_yscale("symlog", linthresh=1, linscale=0.5)
            ax.yaxis.set_major_formatter("{x:,.0f}")
        ax.set(xlabel="Row" if self.losses is None else "Loss of the row", ylabel="Worst-case weight / share")

        top = np.argsort(-ratios, kind="stable")[: NAMED + 1]
        # Under CVaR many rows tie, and naming three of them would mislead.
        heaviest = [names[rows[at]] for at in top if status[at] == "raised" and ratios[at] > 1.001 * ratios[top[-1]]]
        if heaviest:
            entries[-1] = (entries[-1][0], f"{entries[-1][1]}; top rows: {', '.join(heaviest)}")
        return entries[::-1]
