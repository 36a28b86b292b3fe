"""A cheap first guess at theta, which saves the interior-point method its first few steps."""

import numpy as np

from ..arrays import Floats
from ..balls.forms import Band, Divergence
from .direct import factorise
from .scaling import Scaled

FACTORS = np.array([0, 0.5, 1, 1.5, 2.2, 3.3, 5, 8])


def least_squares(program: Scaled, form: Band | Divergence) -> tuple[Floats, float | None]:
    """The best multiple of the least-squares fit to the targets, and the room to start with there.

    Zero and None if no multiple is better than zero, or the best one breaks a limit.
    """
    design, penalty, shares = program.design, program.penalty, program.shares
    gram = design.gram(shares)
    # A ridge by weighted variance ignores how the columns were scaled, so weights and repeated rows start alike.
    ridge = (gram.diagonal() - program.has_intercept * gram[-1] ** 2 * (1 - 1e-9)) / 1000
    ridge[: program.width] += (penalty.l2 + penalty.l1**2) * penalty.scale**2
    theta = factorise(gram + np.diag(ridge))(design.gradient(shares * program.y))

    sample = slice(None, None, len(shares) // 5000 + 1)
    scores, targets = np.multiply.outer(FACTORS, design.scores(theta)[sample]), [program.y[sample]] * len(FACTORS)
    losses = program.loss.value(scores.ravel(), np.concatenate(targets)).reshape(scores.shape)
    values = losses.dot(shares[sample]) / shares[sample].sum()
    if penalty.l1:
        values += FACTORS * (penalty.l1 * np.abs(theta[: program.width]).dot(penalty.scale))
    raised = form.raised if isinstance(form, Band) else 0.0
    best = ((1 - raised) * values + raised * losses.max(axis=1) + FACTORS**2 * (ridge.dot(theta * theta) / 2)).argmin()
    theta *= FACTORS[best]
    if not best or penalty.value(theta[: program.width]) == np.inf:
        return np.zeros(program.shape), None
    return theta, 0.18 * values[best]
