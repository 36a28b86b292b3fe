"""Algorithm 1 with the user's own ball and sequences."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np

from ..data.tables.arrays import as_floats, as_number
from ..errors import CertificateError, InputError
from ..gate.rules.losses import Losses
from ..gate.rules.rule import Look, Prospect
from .classes import HypothesisClass
from .loss_ball import ROUNDING, TOLERANCE, IPMCertificate, LossIPM
from .margin import MarginRule
from .records import check_kind, check_same, same
from .space import WholeSpace, on_rows, reaches

Terms = Callable[[int], float] | Sequence[float] | float
PROBED_RADIUS = 0.5  # Whether a kind of ball reaches unseen points is the same at every radius above 0.


@dataclass(frozen=True, slots=True)
class BallCertificate:
    """A worst case in closed form. Its weights follow from the losses, so the record need not hold them.

    Attributes:
        ball: The ball over the whole sample space, whose `worst_case` gives the weights again.
        upper: The worst-case mean of the difference in losses.
        multiplier: How fast it grows with the radius.
    """

    ball: Any
    upper: float
    multiplier: float


def weigh_over(ball: Any, look: Look, challenger: int) -> tuple[float, Any]:
    """Line 3 of Algorithm 1: the greatest mean difference in losses over a ball, and its certificate."""
    new, old = look.losses(challenger, 0), look.losses(look.incumbent, 0)
    worst = ball.worst_case(new.values - old.values, old.counts)
    if isinstance(ball, LossIPM):
        return worst.value, worst.certificate
    return worst.value, BallCertificate(ball, worst.value, worst.multiplier)


def claim_over(ball: Any, rows: int, certificate: Any) -> float:
    """The value that a certificate from `weigh_over` states, if it is for this ball."""
    check_kind(rows, certificate, IPMCertificate if isinstance(ball, LossIPM) else BallCertificate)
    if not isinstance(ball, LossIPM):
        if not (same(certificate.ball, ball) or same(certificate.ball, on_rows(ball))):
            raise CertificateError(f"The certificate at {rows} rows is for {certificate.ball}, not {on_rows(ball)}.")
    elif not same(certificate.radius, ball.radius):
        raise CertificateError(f"The certificate is for radius {certificate.radius}, not {ball.radius}.")
    elif not 0 <= certificate.gap <= 2 * (TOLERANCE + ROUNDING):
        raise CertificateError(f"The certificate at {rows} rows leaves a gap of {certificate.gap}.")
    return certificate.upper


def prove_over(ball: Any, rows: int, certificate: Any, challenger: Losses, incumbent: Losses) -> None:
    """Check a certificate that has passed `claim_over` against two models' losses."""
    difference = challenger.values - incumbent.values
    if isinstance(ball, LossIPM):
        certificate.verify(ball.table, difference, incumbent.counts)
    else:
        worst = certificate.ball.worst_case(difference, incumbent.counts)
        found = BallCertificate(certificate.ball, worst.value, worst.multiplier)
        check_same(rows, certificate, found, ("upper", "multiplier"))


@dataclass(frozen=True, eq=False)
class TemplateRule(MarginRule):
    """Train on the ball of radius r_k, and promote if the challenger wins by delta_k everywhere in that ball.

    A promotion lowers the true risk whenever the ball holds the true distribution. Whether it does is up to your
    sequences. The ball covers the whole sample space: every column of a table, and otherwise an unseen point at which
    the challenger loses all that it can.

    Attributes:
        ball: Makes a ball from a radius, such as `TV` or `functools.partial(LossIPM, table)`.
        radii: r_k, as a function of k, a sequence that starts at k = 1, or one number.
        margins: delta_k, likewise.
    """

    needs_class = True
    ball: Callable[[float], Any]
    radii: Terms
    margins: Terms

    def __post_init__(self) -> None:
        if not callable(self.ball):
            raise InputError(f"ball must make a ball from a radius, as the class TV does, but is {self.ball!r}.")
        for name in "radii", "margins":
            terms = getattr(self, name)
            if not (callable(terms) or isinstance(terms, Real)):
                object.__setattr__(self, name, as_floats(terms, name, copy=True))

    def radius(self, rows: int) -> float:
        """r_k."""
        return _term(self.radii, rows, "radii")

    def margin(self, rows: int) -> float:
        return _term(self.margins, rows, "margins")

    def training_ball(self, rows: int) -> Any:
        ball = self._judged_ball(rows)
        return ball if self._reaches else on_rows(ball)

    def check_class(self, hypotheses: HypothesisClass, rows: int) -> None:
        ball = make_ball(self.ball, PROBED_RADIUS)
        if isinstance(ball, LossIPM):
            hypotheses.check_table("LossIPM", ball.table, "Elsewhere use IPMRule.")
        elif not (self._reaches or hypotheses.known):
            raise InputError(
                f"{type(ball).__name__} only reweights the rows that have arrived, so it never holds a true "
                "distribution with mass elsewhere. Use TV, or give learn_finite a table of the whole sample space."
            )

    def weigh(self, state: Any, look: Look, challenger: int) -> tuple[float, float, Any]:
        return self.radius(look.rows), *weigh_over(self._judged_ball(look.rows), look, challenger)

    def claim(self, rows: int, certificate: Any) -> tuple[float, float]:
        return self.radius(rows), claim_over(self._judged_ball(rows), rows, certificate)

    def prove(self, rows: int, certificate: Any, challenger: Losses, incumbent: Losses) -> tuple[float, float]:
        claimed = self.claim(rows, certificate)
        prove_over(self._judged_ball(rows), rows, certificate, challenger, incumbent)
        return claimed

    def note(self, certificate: Any) -> str:
        ball = getattr(certificate, "ball", None)
        widened = isinstance(ball, WholeSpace) and not ball.reaches
        return (
            f"{type(on_rows(ball)).__name__} cannot reach a point that has not arrived, so any mass may lie there"
            * widened
        )

    def doubts(self, decisions: Sequence[Any]) -> list[str]:
        balls = [each.certificate.ball for each in decisions if isinstance(each.certificate, BallCertificate)]
        narrow = sum(not isinstance(ball, WholeSpace) for ball in balls)
        return [f"{narrow:,} decisions cover only the points that had arrived, so they prove nothing of the risk."] * (
            narrow > 0
        )

    def could_accept(self, rows: int, prospect: Prospect) -> bool | None:
        return None if isinstance(self.margins, np.ndarray) else prospect.improvement >= self.margin(rows)

    def _judged_ball(self, rows: int) -> Any:
        ball = make_ball(self.ball, self.radius(rows))
        return ball if isinstance(ball, LossIPM) else WholeSpace(ball, self._reaches)

    @cached_property
    def _reaches(self) -> bool:
        ball = make_ball(self.ball, PROBED_RADIUS)
        return isinstance(ball, LossIPM) or reaches(ball)


def make_ball(maker: Callable[[float], Any], radius: float) -> Any:
    """Make a ball. One that already holds every distribution at some radius stops growing there."""
    return maker(min(radius, getattr(maker, "largest_radius", radius)))


def _term(terms: Any, rows: int, name: str) -> float:
    if isinstance(terms, np.ndarray):
        if rows > len(terms):
            raise InputError(f"{name} has {len(terms)} terms, but a decision falls at {rows} rows.")
        terms = terms[rows - 1]
    return as_number(terms(rows) if callable(terms) else terms, f"Term {rows} of {name}")
