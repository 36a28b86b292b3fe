"""A ball, bound to the rows of a table: all that a solver may ask of it."""

from ...data.tables.arrays import Floats
from ...program.balls import Ball, Band, Divergence
from ...program.balls.forms import MEAN
from ...program.balls.grouped import Pooling
from ...program.balls.wasserstein import Transport
from .band import BandAdversary
from .base import Adversary
from .base import Response as Response
from .divergence import DivergenceAdversary
from .pooled import PooledAdversary
from .transport import TransportAdversary

ADVERSARIES: dict[type, type[Adversary]] = {
    Band: BandAdversary,
    Divergence: DivergenceAdversary,
    Transport: TransportAdversary,
}


def bind(ball: Ball, shares: Floats, negligible: float = 0.0) -> Adversary:
    """The adversary for a ball's form. A relative excess over the mean that is `negligible` only brings rounding."""
    form = ball.form(shares)
    if form is not None and negligible and form.excess(shares) < negligible:
        form = MEAN
    if isinstance(form, Pooling):
        return PooledAdversary(form.ball, shares, form, bind(form.ball.ball, form.totals))
    return ADVERSARIES.get(type(form), Adversary)(ball, shares, form)
