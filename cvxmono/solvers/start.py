"""A cheap first guess at theta, which saves the interior-point method its first few steps."""

import numpy as np

from ..arrays import Floats
from ..balls.forms import Band, Divergence
from .direct import factorise
from .scaling import Scaled

FACTORS = np.array([0, 0.5, 1, 1.5, 2.2, 3.3, 5, 8])


def least_squares(program: Scaled, form: Band | Divergence) -> tuple[Floats, float | None]:
    """The best multiple of the least-squares fit to the targets, and the room to start with there."""
    design, penalty, shares = program.design, program.penalty, program.shares
    gram = design.gram(shares)
    # A ridge by weighted variance ignores how the columns were scaled, so weights and repeated rows start alike.
    ridge = (gram.diagonal() - program.has_intercept * gram[-1] ** 2 * (1 - 1e-9)) / 1000
    ridge[: program.width] += (penalty.l2 + penalty.l1**2 + penalty.norm_bound**-2 / 100) * penalty.scale**2
    theta = factorise(gram + np.diag(ridge))(design.gradient(shares * program.y))

    scores = np.multiply.outer(FACTORS, design.scores(theta))
    losses = program.loss.value(scores.ravel(), np.concatenate([program.y] * len(FACTORS))).reshape(scores.shape)
    values = losses.dot(shares)
    if penalty.l1:
        values += FACTORS * (penalty.l1 * np.abs(theta[: program.width]).dot(penalty.scale))
    raised = form.raised if isinstance(form, Band) else 0.0
    best = ((1 - raised) * values + raised * losses.max(axis=1) + FACTORS**2 * (ridge.dot(theta * theta) / 2)).argmin()
    theta *= FACTORS[best]
    return theta, 0.18 * values[best] if best else None
