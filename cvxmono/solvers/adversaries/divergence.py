"""The adversary of a `Divergence`: `loss = centre + multiplier f'(q / p)` wherever q is positive."""

import math
from typing import Any

import numpy as np

from ...data.tables.arrays import Floats
from ...program.balls.forms import MEAN
from ..interior.balls import DivergenceBlock
from .base import Adversary, Response, Weighing

EVEN = 0.71  # the largest deviation of q / p at which a quadratic still models how the weights follow the losses


class DivergenceAdversary(Adversary):
    responds = True
    warm_room = (0.001, 0.15)

    @property
    def screening_cost(self) -> float:
        return 3.0 if self.form.deviation < EVEN else np.inf

    def block(self) -> DivergenceBlock:
        return DivergenceBlock(self.form, self.shares, self.ball)

    def weigh(self, losses: Floats, keys: Floats) -> Weighing:
        reply = self.ball.reply(losses, self.shares)
        bends = self.form.generator(reply.weights / self.shares)[2]
        sensitivity = self.shares * (reply.weights > 0) / (bends * (reply.multiplier or np.inf))
        return Weighing(reply.value, MEAN, reply.weights, reply.weights, sensitivity=sensitivity)

    def respond(self, losses: Floats, memory: Any, steps: Floats) -> Response:
        value, _, _, weights, _, sensitivity = self.weigh(losses, losses)
        assert sensitivity is not None
        # The weights keep their sum and their distance, whose gradient is affine in the losses.
        total = sensitivity.sum() + 1e-300
        centred = losses - sensitivity @ losses / total
        tilted = sensitivity * centred
        couplings = np.stack([sensitivity / math.sqrt(total), tilted / math.sqrt(tilted @ centred + 1e-300)])
        return Response(value, weights, slice(None), sensitivity, couplings)

    def pull_in(self, weights: Floats) -> Floats:
        # A divergence is about a square, so the ball's own linear step would go twice too far.
        if (distance := self.ball.distance(weights, self.shares)) > self.ball.radius:
            weights = self.shares + math.sqrt(self.ball.radius / distance) * (weights - self.shares)
        return super().pull_in(weights)
