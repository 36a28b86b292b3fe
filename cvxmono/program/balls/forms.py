"""The two shapes of ball that the native solver knows."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import chdtri

from ...data.tables.arrays import Floats, as_number, smallest


@dataclass(frozen=True)
class Band:
    """A worst case equal to the least `mass * sum(p s) - dropped * floor + raised * ceiling`.

    The minimum is over all s at least the losses with `floor <= s <= ceiling`. The adversary scales p by `mass`, takes
    `dropped` from the smallest losses and puts `raised` on the largest. A side with no mass is absent.
    """

    mass: float = 1.0
    dropped: float = 0.0
    raised: float = 0.0

    def excess(self, shares: Floats) -> float:
        """A bound on how far the worst case of any losses exceeds their mean, relative to that mean."""
        return abs(self.mass - 1) + self.raised / float(shares.min())

    def to_cvxpy(self, losses: Any, shares: Floats) -> tuple[Any, list[Any]]:
        """The objective and constraints above, for a variable `losses` that plays s."""
        import cvxpy as cp

        objective, constraints = self.mass * shares @ losses, []
        if self.dropped:
            floor = cp.Variable(name="floor")
            objective -= self.dropped * floor
            constraints.append(floor <= losses)
        if self.raised:
            ceiling = cp.Variable(name="ceiling")
            objective += self.raised * ceiling
            constraints.append(losses <= ceiling)
        return objective, constraints


MEAN = Band()
MAXIMUM = Band(mass=0.0, raised=1.0)


@dataclass(frozen=True)
class Divergence:
    """The ball `sum p f(q / p) <= radius`, with f(1) = f'(1) = 0. `generator` gives f, f' and f'' at ratios."""

    radius: float
    generator: Callable[[Floats], tuple[Floats, Floats, Floats]]

    @property
    def deviation(self) -> float:
        """The largest standard deviation of q / p, when the radius is small."""
        return float(np.sqrt(2 * self.radius / self.generator(np.ones(1))[2][0]))

    def excess(self, shares: Floats) -> float:
        """As for a band, when the radius is small."""
        return self.deviation / float(shares.min()) ** 0.5


def confidence_radius(rows: float, level: float, parameters: float) -> float:
    """The quantile of the chi-square distribution at `level`, over the number of rows."""
    quantile = chdtri(as_number(parameters, "parameters", low=1), 1 - as_number(level, "level", high=1, strict=True))
    return float(quantile) / as_number(rows, "rows", low=1)


def drop_smallest(values: Floats, shares: Floats, mass: float) -> tuple[Floats, float]:
    """Take `mass` from the smallest values. Return the shares that remain and the smallest value that keeps any."""
    if mass == 0:
        return shares.copy(), float(values.min())
    least = float(shares[shares.argmin()])
    if least == shares[shares.argmax()]:
        emptied = min(int(mass / least), len(values) - 1)
        order = smallest(values, emptied + 1)
        reached = least * len(order)
    else:
        # No more rows than this can be emptied, so the rest need no sorting.
        order = smallest(values, int(min(mass / least + 2, len(values))))
        order = order[np.argsort(values[order])]
        emptied = min(int(np.searchsorted(np.cumsum(shares[order]), mass, side="right")), len(order) - 1)
        reached = shares[order[: emptied + 1]].sum()
    kept, last = shares.copy(), order[emptied]
    kept[last] = min(max(reached - mass, 0), shares[last])
    kept[order[:emptied]] = 0
    return kept, float(values[last])


def on_largest(values: Floats, shares: Floats) -> Floats:
    """The distribution that is proportional to p on the largest values and zero elsewhere."""
    weights = np.where(values == values.max(), shares, 0)
    return weights / weights.sum()
