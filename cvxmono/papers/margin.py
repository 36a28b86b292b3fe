"""The delta_k rule that all the papers' rules share: promote when `robust value + delta_k <= 0`."""

import math
from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from ..data.arrays import as_number
from ..errors import CertificateError, SolverError
from ..gate.losses import Comparison, Losses
from ..gate.rule import Look, Prospect, Rule, Ruling
from .rademacher import Rademacher, as_rademacher


class MarginRule(Rule[Any]):
    """Judges each challenger at once, on the rows that it was trained on. Its evidence is minus the robust value."""

    @abstractmethod
    def margin(self, rows: int) -> float:
        """delta_k."""

    @abstractmethod
    def weigh(self, state: Any, look: Look, challenger: int) -> tuple[float, float, Any]:
        """The radius, the robust value and its certificate."""

    @abstractmethod
    def prove(self, rows: int, certificate: Any, challenger: Losses, incumbent: Losses) -> tuple[float, float]:
        """Check a certificate against two models' losses, and return the radius and robust value that it proves."""

    def start(self) -> Any:
        return None

    def step(self, state: Any, look: Look) -> tuple[Any, Sequence[Ruling]]:
        rulings, promoted = [], False
        for challenger in look.entrants:
            try:
                radius, value, certificate = self.weigh(state, look, challenger)
            except SolverError as error:
                rulings.append(Ruling(challenger, "failed", note=str(error)))
                continue
            ruling = self.ruling(look.rows, challenger, radius, value, certificate)
            if promoted and ruling.verdict == "promoted":
                ruling = replace(ruling, verdict="rejected", note="another challenger won")
            promoted |= ruling.verdict == "promoted"
            rulings.append(ruling)
        return state, rulings

    def ruling(
        self, rows: int, challenger: int, radius: float, value: float, certificate: Any, note: str = ""
    ) -> Ruling:
        """Apply the delta_k rule to a robust value."""
        margin = self.margin(rows)
        verdict: Any = "promoted" if value + margin <= 0 else "rejected"
        return Ruling(challenger, verdict, 0.0 - value, margin, radius, margin, certificate, note, value)

    def verify(self, rows: int, ruling: Ruling, challenger: Losses, incumbent: Losses) -> None:
        """Check a recorded ruling against two models' losses on the first `rows` rows, with no solver.

        Raises:
            CertificateError: If its certificate, its numbers or its verdict do not follow from them.
        """
        radius, value = self.prove(rows, ruling.certificate, challenger, incumbent)
        found = self.ruling(rows, ruling.challenger, radius, value, ruling.certificate)
        for name in "verdict", "radius", "margin", "value", "evidence", "threshold":
            claimed, actual = getattr(ruling, name), getattr(found, name)
            if claimed != actual and (name == "verdict" or not math.isclose(claimed, actual, abs_tol=1e-9)):
                raise CertificateError(f"At {rows} rows the record gives {name} = {claimed}, but it is {actual}.")


class FormulaRule(MarginRule):
    """A rule whose robust value is a formula in a `Comparison`, which is then its certificate."""

    @abstractmethod
    def bound(self, rows: int, comparison: Comparison) -> tuple[float, float]:
        """The radius and the robust value."""

    def weigh(self, state: Any, look: Look, challenger: int) -> tuple[float, float, Any]:
        comparison = look.compare(challenger)
        return *self.bound(look.rows, comparison), comparison

    def prove(self, rows: int, certificate: Any, challenger: Losses, incumbent: Losses) -> tuple[float, float]:
        certificate.verify(challenger, incumbent)
        return self.bound(rows, certificate)

    def could_accept(self, rows: int, prospect: Prospect) -> bool | None:
        # The narrowest spread that has this variance is two standard deviations.
        imagined = Comparison(0.0, prospect.improvement, prospect.variance, 2 * math.sqrt(prospect.variance))
        return self.bound(rows, imagined)[1] + self.margin(rows) <= 0


@dataclass(frozen=True, eq=False)
class UniformRule(FormulaRule):
    """A rule whose radius covers all hypotheses at once, through a Rademacher bound.

    Attributes:
        rademacher: A `Rademacher` bound, or a function of k.
        delta: None gives the paper's level 1/k, so a promotion at k rows is wrong with probability at most 2/k.
            A number bounds the probability that any promotion of the run is wrong.
    """

    rademacher: Rademacher
    delta: float | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        object.__setattr__(self, "rademacher", as_rademacher(self.rademacher))
        check_delta(self.delta)

    @abstractmethod
    def radius(self, rows: int) -> float:
        """r_k."""

    @abstractmethod
    def excess_risk(self, rows: int) -> float:
        """How far the served risk can exceed the best in the class, after a decision at `rows` rows.

        It fails with probability at most 2/k, or `delta` over the whole run, and needs an exact training step.
        """

    def level(self, rows: int) -> float:
        """The failure probability inside each logarithm."""
        # A random Rademacher bound can fail too, so it takes half of delta.
        return level(rows, self.delta and self.delta / (1 + self.rademacher.random))

    def complexity(self, bound: Callable[[int, float], float], rows: int) -> float:
        """One of the Rademacher bounds at this rule's level."""
        return as_number(bound(rows, self.level(rows)), "The Rademacher bound")

    def could_accept(self, rows: int, prospect: Prospect) -> bool | None:
        if self.rademacher.random:  # At best its estimate is 0.
            return replace(self, rademacher=as_rademacher(lambda rows: 0.0)).could_accept(rows, prospect)
        return self._could_accept(rows, prospect)

    def _could_accept(self, rows: int, prospect: Prospect) -> bool | None:
        return super().could_accept(rows, prospect)


def level(rows: int, delta: float | None) -> float:
    """The papers' 1/k, or `delta / (k (k + 1))`, which sums to delta over a run."""
    return 1 / rows if delta is None else delta / (rows * (rows + 1.0))


def check_delta(delta: float | None) -> None:
    """Refuse a delta that is neither None nor a probability."""
    if delta is not None:
        as_number(delta, "delta", high=1, strict=True)
