"""Algorithm 1 with the user's own ball and sequences."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from ..data.arrays import as_floats, as_number
from ..errors import CertificateError, InputError
from ..gate.losses import Losses
from ..gate.rule import Look, Prospect
from .loss_ball import LossIPM
from .margin import MarginRule

Terms = Callable[[int], float] | Sequence[float] | float


@dataclass(frozen=True, slots=True)
class BallCertificate:
    """A worst case in closed form. Its weights follow from the losses, so the record need not hold them.

    Attributes:
        ball: The ball, whose `worst_case` gives the weights again.
        upper: The worst-case mean of the difference in losses.
        multiplier: How fast it grows with the radius.
    """

    ball: Any
    upper: float
    multiplier: float


def weigh_over(ball: Any, look: Look, challenger: int) -> tuple[float, float, Any]:
    """Line 3 of Algorithm 1: the radius, the greatest mean difference in losses over a ball, and its certificate."""
    new, old = look.losses(challenger, 0), look.losses(look.incumbent, 0)
    worst = ball.worst_case(new.values - old.values, old.counts)
    if isinstance(ball, LossIPM):
        return ball.radius, worst.value, worst.certificate
    return ball.radius, worst.value, BallCertificate(ball, worst.value, worst.multiplier)


def prove_over(ball: Any, certificate: Any, challenger: Losses, incumbent: Losses) -> tuple[float, float]:
    """Check a certificate from `weigh_over`, and return the radius and the value."""
    difference = challenger.values - incumbent.values
    if not isinstance(ball, LossIPM):
        return ball.radius, ball.worst_case(difference, incumbent.counts).value
    if certificate.radius != ball.radius:
        raise CertificateError(f"The certificate is for radius {certificate.radius}, not {ball.radius}.")
    certificate.verify(ball.table, difference, incumbent.counts)
    return ball.radius, certificate.upper


@dataclass(frozen=True, eq=False)
class TemplateRule(MarginRule):
    """Train on the ball of radius r_k, and promote if the challenger wins by delta_k everywhere in that ball.

    A promotion lowers the true risk whenever the ball holds the true distribution. Whether it does is up to your
    sequences: the rule itself promises nothing.

    Attributes:
        ball: Makes a ball from a radius, such as `TV` or `functools.partial(LossIPM, table)`.
        radii: r_k, as a function of k, a sequence that starts at k = 1, or one number.
        margins: delta_k, likewise.
    """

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
        return make_ball(self.ball, self.radius(rows))

    def weigh(self, state: Any, look: Look, challenger: int) -> tuple[float, float, Any]:
        return self.radius(look.rows), *weigh_over(self.training_ball(look.rows), look, challenger)[1:]

    def prove(self, rows: int, certificate: Any, challenger: Losses, incumbent: Losses) -> tuple[float, float]:
        return self.radius(rows), prove_over(self.training_ball(rows), certificate, challenger, incumbent)[1]

    def could_accept(self, rows: int, prospect: Prospect) -> bool | None:
        return None if isinstance(self.margins, np.ndarray) else prospect.improvement >= self.margin(rows)


def make_ball(maker: Callable[[float], Any], radius: float) -> Any:
    """Make a ball. One that already holds every distribution at some radius stops growing there."""
    return maker(min(radius, getattr(maker, "largest_radius", radius)))


def _term(terms: Any, rows: int, name: str) -> float:
    if isinstance(terms, np.ndarray):
        if rows > len(terms):
            raise InputError(f"{name} has {len(terms)} terms, but a decision falls at {rows} rows.")
        terms = terms[rows - 1]
    return as_number(terms(rows) if callable(terms) else terms, f"Term {rows} of {name}")
