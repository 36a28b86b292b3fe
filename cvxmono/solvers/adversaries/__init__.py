"""A ball, bound to the rows of a table: all that a solver may ask of it."""

from ...data.arrays import Floats
from ...program.balls import Ball, Band, Divergence
from ...program.balls.forms import MEAN
from .band import BandAdversary
from .base import Adversary
from .divergence import DivergenceAdversary

ADVERSARIES: dict[type, type[Adversary]] = {Band: BandAdversary, Divergence: DivergenceAdversary}


def bind(ball: Ball, shares: Floats, negligible: float = 0.0) -> Adversary:
    """The adversary for a ball's form. A relative excess over the mean that is `negligible` only brings rounding."""
    form = ball.form(shares)
    if form is not None and negligible and form.excess(shares) < negligible:
        form = MEAN
    return ADVERSARIES.get(type(form), Adversary)(ball, shares, form)
