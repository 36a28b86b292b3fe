"""Algorithm 2: `r_k = 2 R_k + sqrt(ln(2k) / (2k))` and `delta_k = 2/k`, over the loss-dependent ball."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from ..data.tables.arrays import Floats
from ..errors import CertificateError, InputError
from ..gate.rules.losses import Comparison, Losses
from ..gate.rules.rule import NOBODY, Look, Prospect, Rule, Ruling
from ..program.balls.tv import TV
from .brackets import Brackets
from .classes import HypothesisClass
from .loss_ball import LossIPM, as_table
from .margin import MarginRule, UniformRule
from .records import same
from .refusal import Refusal, Unsolved
from .template import claim_over, prove_over, weigh_over
from .unseen import IPMComparison


@dataclass(frozen=True, eq=False)
class IPMRule(UniformRule):
    """Algorithm 2 on an unknown sample space, where an unseen point may have any losses.

    Line 4 is then empirical risk minimisation, and line 6 is `min(1, m_new + r_k) - max(0, m_old - r_k)`.
    """

    def radius(self, rows: int) -> float:
        complexity = self.complexity(self.rademacher.of_losses, rows)
        return 2 * complexity + math.sqrt(math.log(2 / self.level(rows)) / (2 * rows))

    def margin(self, rows: int) -> float:
        return 2 / rows

    def training_ball(self, rows: int) -> Any:
        return TV(0.0)

    def check_class(self, hypotheses: HypothesisClass, rows: int) -> None:
        self.rademacher.check_class(hypotheses, rows, signs=False)

    def bound(self, rows: int, comparison: Comparison) -> tuple[float, float]:
        radius = self.radius(rows)
        return radius, min(1.0, comparison.challenger_risk + radius) - max(0.0, comparison.incumbent_risk - radius)

    def weigh(self, state: Any, look: Look, challenger: int) -> tuple[float, float, Any]:
        radius, value, found = super().weigh(state, look, challenger)
        return radius, value, IPMComparison(**{name: getattr(found, name) for name in found.__slots__}, radius=radius)

    def claim(self, rows: int, certificate: Any) -> tuple[float, float]:
        radius, value = super().claim(rows, certificate)
        if not same(getattr(certificate, "radius", radius), radius):
            raise CertificateError(f"The certificate is for radius {certificate.radius}, not {radius}.")
        return radius, value

    def replaying(self, decisions: Sequence[Any]) -> Rule[Any]:
        # Running sums are quicker than certificates, but can only give this rule's own kind again.
        closed = all(isinstance(decision.certificate, IPMComparison) for decision in decisions[1:])
        return self if closed else MarginRule.replaying(self, decisions)

    def excess_risk(self, rows: int) -> float:
        """Theorem 3: `4 r_k + delta_k`."""
        return 4 * self.radius(rows) + self.margin(rows)


@dataclass(frozen=True, eq=False)
class TableIPMRule(IPMRule):
    """Algorithm 2 on a known sample space, where lines 4 and 6 are linear programs.

    Attributes:
        table: The loss of each hypothesis at each point of the whole sample space.
        solver: The cvxpy solver of those programs.
        screened: Whether to skip a row's programs when cheaper bounds show that line 6 fails.
            The verdicts are the same, but such a row records a `Refusal`, and a lower bound as its robust value.
    """

    table: Floats
    solver: str = "SCIPY"
    screened: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "table", as_table(self.table))

    def training_ball(self, rows: int) -> LossIPM:
        return self._ball.at(self.radius(rows))

    def check_class(self, hypotheses: HypothesisClass, rows: int) -> None:
        hypotheses.check_table("TableIPMRule", self.table, "Elsewhere use IPMRule.")
        if self.screened and not hypotheses.minimised:
            raise InputError('Screening covers only propose="best". Give the rule screened=False.')
        super().check_class(hypotheses, rows)

    def screen(self, state: Brackets | None, look: Look) -> tuple[Brackets | None, Ruling | None]:
        incumbent = look.losses(look.incumbent, 0)
        if not self.screened:
            return state, None
        return self._refuse(state or Brackets.over(self.table, incumbent.values), look.rows, incumbent, NOBODY, None)

    def step(self, state: Brackets | None, look: Look) -> tuple[Brackets | None, Sequence[Ruling]]:
        if state is not None and len(look.entrants) == 1:
            challenger, incumbent = look.entrants[0], look.losses(look.incumbent, 0)
            if (index := self._index(look.losses(challenger, 0))) is not None:
                state, refused = self._refuse(state, look.rows, incumbent, challenger, index)
                if refused is not None:
                    return state, [refused]
        _, rulings = super().step(state, look)
        # The brackets are for one incumbent.
        return None if any(ruling.verdict == "promoted" for ruling in rulings) else state, rulings

    def weigh(self, state: Any, look: Look, challenger: int) -> tuple[float, float, Any]:
        return self.radius(look.rows), *weigh_over(self.training_ball(look.rows), look, challenger)

    def claim(self, rows: int, certificate: Any) -> tuple[float, float]:
        radius = self.radius(rows)
        if not isinstance(certificate, Refusal):
            return radius, claim_over(self.training_ball(rows), rows, certificate)
        if not (same(certificate.radius, radius) and certificate.lower + self.margin(rows) > 0):
            raise CertificateError(f"The refusal at {rows} rows is for another radius, or too weak to reject anything.")
        return radius, certificate.lower

    def prove(self, rows: int, certificate: Any, challenger: Losses, incumbent: Losses) -> tuple[float, float]:
        claimed = self.claim(rows, certificate)
        if not isinstance(certificate, Refusal):
            prove_over(self.training_ball(rows), rows, certificate, challenger, incumbent)
        elif certificate.only in (None, self._index(challenger)):
            certificate.verify(self.table, incumbent.values, incumbent.counts)
        else:
            raise CertificateError(f"The refusal at {rows} rows is for another challenger.")
        return claimed

    def note(self, certificate: Any) -> str:
        if not isinstance(certificate, Refusal):
            return ""
        return "no hypothesis could pass" if certificate.for_all else "settled by a lower bound"

    def replaying(self, decisions: Sequence[Any]) -> Rule[Any]:
        return MarginRule.replaying(self, decisions)

    @cached_property
    def _ball(self) -> LossIPM:
        return LossIPM(self.table, 0.0, self.solver)

    def _refuse(
        self, brackets: Brackets, rows: int, incumbent: Losses, challenger: int, only: int | None
    ) -> tuple[Brackets, Ruling | None]:
        radius = self.radius(rows)
        brackets, lower = brackets.refuse(-self.margin(rows), radius, incumbent.weights, self.solver, only)
        if lower is None:
            return brackets, None
        assert incumbent.counts is not None
        brackets, program = Unsolved.at(brackets, incumbent.counts, self.solver)
        refusal = Refusal(radius, lower, brackets.solved, only, program)
        return brackets, self.ruling(rows, challenger, radius, lower, refusal)

    def _index(self, losses: Losses) -> int | None:
        alike = (self.table[:, 0] == losses.values[0]).nonzero()[0]
        return next(iter(alike[(self.table[alike] == losses.values).all(axis=1)].tolist()), None)

    def _could_accept(self, rows: int, prospect: Prospect) -> bool:
        # Moving mass r to the challenger's worst point changes no risk by more than r, so it stays in the ball.
        moved = min(self.radius(rows), 1.0)
        return moved * (prospect.setback + prospect.improvement) - prospect.improvement + self.margin(rows) <= 0
