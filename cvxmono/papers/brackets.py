"""Cheap bounds on Algorithm 2's linear programs, which settle most rows without a solver.

Any distribution, pulled towards the empirical one until it lies in the ball, bounds a worst case from below, and any
multipliers bound it from above. A point mass is the first such distribution; an earlier row's solution is a better one.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from ..data.tables.arrays import Floats, Mask, as_shares
from ..errors import CertificateError
from ..storage import Stored
from .loss_ball import ROUNDING, TOLERANCE, IPMCertificate, LossIPM, as_table, dual_value, pull_in

TIE = 1e-9  # Objectives this close are tied.


@dataclass(frozen=True, eq=False)
class Brackets(Stored, record="brackets"):
    """Bounds on the worst case of `table[h] - base`, for every hypothesis h.

    Attributes:
        peaks: The largest value of each such difference.
        lowest: The smallest loss of each hypothesis.
        highest: Its largest loss.
        solved: The latest solution for each hypothesis that has needed one.
        counts: The counts of the points at a recent row, which refusals share to save memory.
    """

    table: Floats
    base: Floats
    peaks: Floats
    lowest: Floats
    highest: Floats
    solved: Mapping[int, IPMCertificate]
    counts: Floats | None = None

    @classmethod
    def over(cls, table: Floats, base: Floats) -> "Brackets":
        """Start with closed forms alone."""
        return cls(
            table=table,
            base=base,
            peaks=(table - base).max(axis=1),
            lowest=table.min(axis=1),
            highest=table.max(axis=1),
            solved={},
        )

    @classmethod
    def recorded(cls, table: Floats, base: Floats, witnesses: Mapping[int, IPMCertificate]) -> "Brackets":
        """Start from solutions that nobody has checked."""
        for h, witness in witnesses.items():
            q, fits = (
                witness.weights,
                h in range(len(table)) and (len(witness.multipliers), len(witness.weights)) == table.shape,
            )
            if not (fits and q.min() >= 0 and abs(q.sum() - 1) <= ROUNDING):
                raise CertificateError("A witness is not a distribution over this table's points.")
        return replace(cls.over(table, base), solved=witnesses)

    def floors(self, radius: float, shares: Floats, target: float, only: int | None = None) -> Floats:
        """A lower bound for each hypothesis, or infinity for all but `only`.

        Earlier solutions raise the bounds that are not yet above `target`.
        """
        risks = self.table @ shares
        means = risks - self.base @ shares
        # Moving all mass to one point changes no risk by more than this.
        reach = np.maximum(self.highest - risks, risks - self.lowest).max()
        floors = means + (1.0 if reach <= radius else radius / reach) * (self.peaks - means)
        if only is not None:
            floors[np.arange(len(floors)) != only] = np.inf
        for h in (floors <= target).nonzero()[0].tolist():
            if h in self.solved:
                weights = pull_in(self.table, radius, self.solved[h].weights, shares)
                floors[h] = max(floors[h], weights @ (self.table[h] - self.base))
        return floors

    def ceiling(self, h: int, radius: float, shares: Floats) -> float:
        """An upper bound for one hypothesis, from its earlier solution if it has one."""
        if h not in self.solved:
            return float(self.peaks[h])
        return dual_value(self.table, radius, self.table[h] - self.base, shares, self.solved[h].multipliers)

    def rivals(self, radius: float, shares: Floats) -> tuple[Floats, Floats]:
        """With a base of 0: lower and upper bounds, as tight as they can be for all that may have the least."""
        ceilings = np.minimum(self.peaks, self.table @ shares + radius)
        floors = self.floors(radius, shares, ceilings.min() + TIE)
        for h in np.flatnonzero(floors <= ceilings.min() + TIE).tolist():
            ceilings[h] = min(ceilings[h], self.ceiling(h, radius, shares))
        return floors, ceilings

    def least(self, ball: LossIPM, shares: Floats) -> "tuple[Brackets, Choice]":
        """Line 4. Programs are solved only until the bounds leave one hypothesis, or none but ties."""
        brackets, (floors, ceilings) = self, self.rivals(ball.radius, shares)
        unsolved = ceilings - floors > TIE / 10
        while (alive := floors <= ceilings.min() + TIE).sum() > 1 and (alive & unsolved).any():
            h = int(np.argmin(np.where(alive & unsolved, floors, np.inf)))
            brackets = brackets.refined(h, ball, shares)
            floors[h] = ceilings[h] = brackets.solved[h].upper
            unsolved[h] = False
        best = preferred(alive & (ceilings <= ceilings[alive].min() + TIE), self.table @ shares)
        return brackets, Choice(ball.radius, best, brackets.solved)

    def refined(self, h: int, ball: LossIPM, shares: Floats) -> "Brackets":
        """Solve one hypothesis's program, and remember the solution."""
        found = ball.worst_case(self.table[h] - self.base, shares).certificate
        return replace(self, solved={**self.solved, h: found})

    def refuse(
        self, target: float, radius: float, shares: Floats, solver: str, only: int | None = None
    ) -> "tuple[Brackets, float | None]":
        """A lower bound above `target` on every worst case, or on that of `only`, if there is one."""
        brackets, floors = self, self.floors(radius, shares, target + ROUNDING, only)
        if (least := floors.item(floors.argmin())) <= target + ROUNDING:
            unsettled = np.flatnonzero(floors <= target + ROUNDING).tolist()
            if any(self.ceiling(h, radius, shares) <= target for h in unsettled):
                return self, None
            for h in sorted(unsettled, key=floors.__getitem__):
                brackets = brackets.refined(h, LossIPM(self.table, radius, solver), shares)
                floors[h] = brackets.solved[h].lower
                if floors[h] <= target + ROUNDING:
                    return brackets, None
            least = float(floors.min())
        return brackets, round(least, 14) + 0.0


@dataclass(frozen=True, eq=False)
class Choice(Stored, record="choice"):
    """A proof of line 4: no hypothesis has a smaller worst case than `hypothesis`.

    Attributes:
        radius: The radius of the ball.
        witnesses: Solutions of this row or earlier ones, which bound the worst cases where closed forms do not.
    """

    radius: float
    hypothesis: int
    witnesses: Mapping[int, IPMCertificate]

    def verify(self, table: ArrayLike, weights: ArrayLike | None = None) -> None:
        """Recompute the bounds from the table and the ball's centre, with no solver.

        Raises:
            CertificateError: If they leave room for a better hypothesis, or a tie should have gone to another.
        """
        losses = as_table(table)
        shares = as_shares(weights, losses.shape[1], "weights")
        floors, ceilings = Brackets.recorded(losses, 0 * shares, self.witnesses).rivals(self.radius, shares)
        if self.hypothesis not in range(len(losses)):
            raise CertificateError(f"The table has no hypothesis {self.hypothesis}.")
        least = np.delete(floors, self.hypothesis).min(initial=np.inf)
        tied = (ceilings <= floors[self.hypothesis] + TIE / 2) | (np.arange(len(losses)) == self.hypothesis)
        if (
            not ceilings[self.hypothesis] <= least + 3 * TOLERANCE
            or preferred(tied, losses @ shares) != self.hypothesis
        ):
            raise CertificateError(f"The data does not show that hypothesis {self.hypothesis} solves line 4.")


def preferred(tied: Mask, risks: Floats) -> int:
    """Ties go to the least empirical risk, and then to the lowest index."""
    return int(np.argmax(tied & (risks <= risks[tied].min() + TIE)))
