"""Where the interior-point method starts. A good guess saves it the first few steps."""

from typing import NamedTuple

import numpy as np

from ...data.matrices.matrix import lengths
from ...data.tables.arrays import Floats
from ...program.losses.base import highest
from ..adversaries import Adversary
from ..linear.direct import factorise
from ..reduce.starts import Start
from ..scaling import Scaled

FACTORS = np.array([0, 0.5, 1, 1.5, 2.2, 3.3, 5, 8])


class FirstPoint(NamedTuple):
    """The arguments of the first `Point`."""

    theta: Floats
    room: float | None = None
    known: Floats | None = None


def near(start: Start, program: Scaled, adversary: Adversary) -> FirstPoint:
    """From the optimum of a similar program, with room for the kinks that the scores may yet cross."""
    scores = program.scores(start.theta) if start.scores is None else start.scores
    pieces = program.loss.pieces(scores, program.y)
    change = start.distance * float(program.shares @ lengths(highest(pieces, scores)[1]))
    part = adversary.warm_room[len(pieces.values) > 1]
    return FirstPoint(start.theta, part * change, program.shares if start.weights is None else start.weights)


def least_squares(program: Scaled, adversary: Adversary) -> FirstPoint:
    """The best multiple of the least-squares fit to the targets, and the room to start with there.

    Zero if no multiple is better than zero, or the best one breaks a limit.
    """
    design = program.design
    penalty = program.penalty
    shares = program.shares
    gram = design.gram(shares)
    # A ridge by weighted variance ignores how the columns were scaled, so weights and repeated rows start alike.
    ridge = (gram.diagonal() - program.has_intercept * gram[-1] ** 2 * (1 - 1e-9)) / 1000
    ridge[: program.width] += penalty.firmness(1.0)
    targets = program.loss.working_targets(program.y, shares)[0]
    offset = np.zeros(len(shares)) if program.offset is None else program.offset
    theta = factorise(gram + np.diag(ridge))(design.gradient(shares * (targets - offset)))

    sample = slice(None, None, len(shares) // 5000 + 1)
    scores = np.multiply.outer(FACTORS, design.scores(theta)[sample]) + offset[sample]
    losses = program.loss.value(scores.ravel(), np.tile(program.y[sample], len(FACTORS))).reshape(scores.shape)
    values = losses.dot(shares[sample]) / shares[sample].sum()
    if penalty.shrinkage:
        values += FACTORS * penalty.shrinkage.value(theta[: program.width])
    raised = adversary.raised
    best = ((1 - raised) * values + raised * losses.max(axis=1) + FACTORS**2 * (ridge.dot(theta * theta) / 2)).argmin()
    theta *= FACTORS[best]
    if penalty.constraints:
        theta = program.within_limits(theta)
        return FirstPoint(theta, 0.5 * float(shares @ program.loss.value(program.scores(theta), program.y)))
    if not best or penalty.value(theta[: program.width]) == np.inf:
        return FirstPoint(np.zeros(program.shape))
    return FirstPoint(theta, 0.18 * values[best])
