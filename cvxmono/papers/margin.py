"""The delta_k rule that all the papers' rules share: promote when `robust value + delta_k <= 0`."""

import math
from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from ..data.tables.arrays import as_number
from ..errors import CertificateError, InputError, SolverError
from ..gate.rules.losses import Comparison, Losses
from ..gate.rules.rule import NOBODY, Look, Prospect, Rule, Ruling
from .rademacher import Rademacher, as_rademacher
from .records import check_kind, check_same
from .space import on_rows

OUTDONE = "another challenger won"
FROM_THE_ROWS = "Each verdict follows from its certificate, but that the certificates sum up the rows is not checked."


class MarginRule(Rule[Any]):
    """Judges each challenger at once, on the rows that it was trained on. Its evidence is minus the robust value."""

    @abstractmethod
    def margin(self, rows: int) -> float:
        """delta_k."""

    @abstractmethod
    def weigh(self, state: Any, look: Look, challenger: int) -> tuple[float, float, Any]:
        """The radius, the robust value and its certificate."""

    @abstractmethod
    def claim(self, rows: int, certificate: Any) -> tuple[float, float]:
        """The radius and robust value that a certificate states, checked as far as is possible without the rows."""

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
                ruling = replace(ruling, verdict="rejected", note=OUTDONE)
            promoted |= ruling.verdict == "promoted"
            rulings.append(ruling)
        return state, rulings

    def ruling(self, rows: int, challenger: int, radius: float, value: float, certificate: Any) -> Ruling:
        """Apply the delta_k rule to a robust value."""
        margin = self.margin(rows)
        verdict: Any = "promoted" if value + margin <= 0 else "rejected"
        return Ruling(
            challenger=challenger,
            verdict=verdict,
            evidence=0.0 - value,
            threshold=margin,
            radius=radius,
            margin=margin,
            certificate=certificate,
            note=self.note(certificate),
            value=value,
        )

    def note(self, certificate: Any) -> str:
        """What the record says beside a ruling that has this certificate."""
        return ""

    def verify(self, rows: int, ruling: Ruling, challenger: Losses, incumbent: Losses) -> None:
        """Check a recorded ruling against two models' losses on the first `rows` rows, with no solver.

        Raises:
            CertificateError: If its certificate, its numbers or its verdict do not follow from them.
        """
        self._check(rows, ruling, *self.prove(rows, ruling.certificate, challenger, incumbent))

    def audit(self, decisions: Sequence[Any]) -> list[str]:
        winners = {decision.rows for decision in decisions if decision.verdict == "promoted"}
        for decision in decisions:
            rows = decision.rows
            if decision.verdict not in ("promoted", "rejected"):
                if decision.certificate is not None or decision.value is not None:
                    raise CertificateError(
                        f'The decision at {rows} rows was judged, so it cannot be "{decision.verdict}".'
                    )
                continue
            if self.needs_class and decision.trained_on != rows:
                raise CertificateError(f"The challenger at {rows} rows must have been trained on all of them.")
            fitted = getattr(decision.fit_certificate, "objective", None)
            if fitted and (ball := self.training_ball(rows)) and fitted.ball != on_rows(ball):
                raise CertificateError(
                    f"The challenger at {rows} rows was trained over {fitted.ball}, not the rule's ball."
                )
            radius, value = self.claim(rows, decision.certificate)
            if decision.note == OUTDONE and decision.verdict == "rejected" and rows in winners:
                decision = replace(decision, verdict="promoted", note=self.note(decision.certificate))
            self._check(rows, decision, radius, value)
        return [FROM_THE_ROWS] * any(each.certificate is not None for each in decisions) + self.doubts(decisions)

    def doubts(self, decisions: Sequence[Any]) -> list[str]:
        """Why these decisions prove less than they seem to, even if every number is right."""
        return []

    def replaying(self, decisions: Sequence[Any]) -> Any:
        return _Recorded(self, {decision.rows: decision for decision in decisions})

    def _check(self, rows: int, ruling: Ruling, radius: float, value: float) -> None:
        found = self.ruling(rows, ruling.challenger, radius, value, ruling.certificate)
        check_same(rows, ruling, found, ("verdict", "radius", "margin", "value", "evidence", "threshold", "note"))


@dataclass(frozen=True)
class _Recorded:
    """Takes a margin rule's decisions again from their certificates, so that no program is solved."""

    rule: MarginRule
    decisions: Mapping[int, Any]

    def __getattr__(self, name: str) -> Any:
        return getattr(self.rule, name)

    def screen(self, state: None, look: Look) -> tuple[None, Ruling | None]:
        if look.rows not in self.decisions:
            raise CertificateError(f"The record lacks the decision at {look.rows} rows.")
        return None, self._again(look, NOBODY) if self.decisions[look.rows].challenger == NOBODY else None

    def step(self, state: None, look: Look) -> tuple[None, Sequence[Ruling]]:
        return None, [self._again(look, challenger) for challenger in look.entrants]

    def _again(self, look: Look, challenger: int) -> Ruling:
        recorded = self.decisions[look.rows]
        if recorded.verdict == "failed":
            return Ruling(challenger, "failed", note=recorded.note)
        if (challenger == NOBODY) != getattr(recorded.certificate, "for_all", False):
            raise CertificateError(f"The certificate at {look.rows} rows is not about that decision's challenger.")
        old = look.losses(look.incumbent, 0)
        new = old if challenger == NOBODY else look.losses(challenger, 0)
        proved = self.rule.prove(look.rows, recorded.certificate, new, old)
        return self.rule.ruling(look.rows, challenger, *proved, recorded.certificate)


class FormulaRule(MarginRule):
    """A rule whose robust value is a formula in a `Comparison`, which is then its certificate."""

    @abstractmethod
    def bound(self, rows: int, comparison: Comparison) -> tuple[float, float]:
        """The radius and the robust value."""

    def weigh(self, state: Any, look: Look, challenger: int) -> tuple[float, float, Any]:
        comparison = look.compare(challenger)
        return *self.bound(look.rows, comparison), comparison

    def prove(self, rows: int, certificate: Any, challenger: Losses, incumbent: Losses) -> tuple[float, float]:
        claimed = self.claim(rows, certificate)
        certificate.verify(challenger, incumbent)
        return claimed

    def claim(self, rows: int, certificate: Any) -> tuple[float, float]:
        check_kind(rows, certificate, Comparison)
        shares = (
            certificate.challenger_risk,
            certificate.incumbent_risk,
            certificate.variance,
            (certificate.spread or 0) / 2,
        )
        if not (all(-1e-9 <= share <= 1 + 1e-9 for share in shares) and (certificate.divergence or 0) >= 0):
            raise CertificateError(f"No losses in [0, 1] give the certificate at {rows} rows.")
        try:
            return self.bound(rows, certificate)
        except InputError as error:
            raise CertificateError(f"The rule cannot have judged on the certificate at {rows} rows: {error}") from error

    def replaying(self, decisions: Sequence[Any]) -> Rule[Any]:
        return self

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

    needs_class = True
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
