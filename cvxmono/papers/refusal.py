"""A rejection by Algorithm 2 that cheap bounds settled. Its programs are solved only if their duals are asked for."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from operator import index
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from ..data.tables.arrays import Floats, as_floats, as_shares
from ..display import Table
from ..errors import CertificateError
from ..storage import Stored
from .brackets import Brackets
from .duals import Duals, finite
from .loss_ball import IPMCertificate, LossIPM, as_table


@dataclass(frozen=True, eq=False)
class Unsolved(Stored, record="unsolved_row"):
    """What it takes to solve lines 4 and 6 at one row.

    Attributes:
        incumbent: The incumbent's losses.
        earlier: The counts of the points at an earlier row.
        arrivals: The points that have arrived since, and then their counts, as 32-bit integers.
    """

    table: Floats
    incumbent: Floats
    earlier: Floats
    arrivals: bytes
    solver: str

    @classmethod
    def at(cls, brackets: Brackets, counts: Floats, solver: str) -> "tuple[Brackets, Unsolved]":
        """A copy of the counts at every row would outweigh the rest of a long run's record, so rows share one."""
        if brackets.counts is None or len(points := (counts != brackets.counts).nonzero()[0]) ** 2 > 2 * len(counts):
            return cls.at(replace(brackets, counts=counts.copy()), counts, solver)
        arrivals = points.astype("<u4").tobytes() + counts[points].astype("<u4").tobytes()
        return brackets, cls(brackets.table, brackets.base, brackets.counts, arrivals, solver)

    @property
    def counts(self) -> Floats:
        """How often each point had arrived."""
        counts, (points, now) = self.earlier.copy(), np.frombuffer(self.arrivals, "<u4").reshape(2, -1)
        counts[points] = now
        return counts

    def solve(self, radius: float, only: int | None) -> tuple[int, IPMCertificate]:
        """The challenger of line 4, unless it is known, and its program of line 6."""
        table, counts = self.table, self.counts
        ball = LossIPM(table, radius, self.solver)
        if only is None:
            only = Brackets.over(table, 0 * counts).least(ball, counts / counts.sum())[1].hypothesis
        return only, ball.worst_case(table[only] - self.incumbent, counts).certificate


@dataclass(frozen=True, eq=False, repr=False)
class Refusal(Stored, Duals, record="refusal"):
    """A proof that no hypothesis has a robust value below `lower` against the incumbent.

    Reading `challenger`, `solution`, `weights`, `multiplier` or `mixture` solves the programs that the run skipped.

    Attributes:
        radius: The radius of the ball.
        lower: That bound.
        witnesses: Earlier solutions, whose distributions prove it where a point mass does not.
        only: The one hypothesis that the proof is about, if it is not about all.
        program: What it takes to solve them or, after loading from JSON, the challenger and its solution.
    """

    _kind = "ipm-refusal"
    radius: float
    lower: float
    witnesses: Mapping[int, IPMCertificate]
    only: int | None
    program: Unsolved | tuple[int, IPMCertificate] | None = None

    @property
    def for_all(self) -> bool:
        """Whether it is about every hypothesis, so that no challenger was needed."""
        return self.only is None

    @property
    def challenger(self) -> int:
        """The hypothesis that line 4 picks."""
        return self._solved[0]

    @property
    def solution(self) -> IPMCertificate:
        """The program of line 6 for that hypothesis, whose `upper` is the exact robust value."""
        return self._solved[1]

    @property
    def weights(self) -> Floats:
        """The worst-case distribution."""
        return self.solution.weights

    @property
    def multipliers(self) -> Floats:
        """`mu+ - mu-`, one per hypothesis."""
        return self.solution.multipliers

    def verify(self, table: ArrayLike, incumbent: ArrayLike, weights: ArrayLike | None = None) -> None:
        """Recompute the bound from the table, the incumbent's losses and the ball's centre, with no solver.

        Raises:
            CertificateError: If it does not follow from them.
        """
        losses, base = as_table(table), as_floats(incumbent, "incumbent")
        if len(base) != losses.shape[1]:
            raise CertificateError("The incumbent's losses are for a table of another shape.")
        shares = as_shares(weights, len(base), "weights")
        found = Brackets.recorded(losses, base, self.witnesses).floors(self.radius, shares, self.lower, self.only).min()
        if not self.lower - 1e-10 <= found < np.inf:
            raise CertificateError(f"The lower bound is stated as {self.lower}, but the data gives {found}.")
        if isinstance(self.program, Unsolved):
            kept, counts = self.program, self.program.counts
            held = np.array_equal(kept.table, losses) and np.array_equal(kept.incumbent, base)
            if not (held and np.abs(counts / counts.sum() - shares).max() <= 1e-12):
                raise CertificateError("The refusal would solve its programs on other data.")
        elif self.program is not None:
            if (
                self.challenger not in range(len(losses))
                or self.only not in (None, self.challenger)
                or self.solution.radius != self.radius
            ):
                raise CertificateError("The refusal's solution is for another challenger or another radius.")
            self.solution.verify(losses, losses[self.challenger] - base, shares)

    @cached_property
    def _solved(self) -> tuple[int, IPMCertificate]:
        if self.program is None:
            raise CertificateError(
                "This refusal was stored without its rows, so it has no duals. Run with screen=False."
            )
        return self.program.solve(self.radius, self.only) if isinstance(self.program, Unsolved) else self.program

    def _written(self) -> dict[str, Any]:
        witnesses = {str(h): witness._written() for h, witness in self.witnesses.items()}
        program = self.program and [self.challenger, self.solution._written()]
        return {
            "radius": self.radius,
            "lower": self.lower,
            "witnesses": witnesses,
            "only": self.only,
            "program": program,
        }

    @classmethod
    def _read(cls, content: Any) -> Self:
        witnesses = {int(h): IPMCertificate._read(witness) for h, witness in content["witnesses"].items()}
        only, program = None if content["only"] is None else index(content["only"]), None
        if content["program"] is not None:
            challenger, solution = content["program"]
            program = index(challenger), IPMCertificate._read(solution)
        return cls(finite(content["radius"]), finite(content["lower"]), witnesses, only, program)

    def _tables(self) -> list[Table]:
        about = "every hypothesis" if self.for_all else f"hypothesis {self.only}"
        return [
            Table([("radius", self.radius), ("about", about), ("robust value, at least", self.lower)], title="Refusal")
        ]
