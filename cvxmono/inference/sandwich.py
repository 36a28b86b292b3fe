"""The covariance of the optimum: `H^-1 (sum of pull pull') H^-1`, over rows or over clusters of them."""

from typing import Any, NamedTuple

import numpy as np

from ..data.tables.arrays import Floats, Mask
from ..errors import InputError
from ..program.balls import TV
from ..program.balls.wasserstein import Transport
from ..program.groups import Groups
from ..program.losses import Binomial
from . import limits
from .expansion import Expansion
from .point import Point
from .reweighting import UNMOVED, Reweighting
from .transport import Moving

LARGEST = 5000  # parameters; several matrices of this size squared take 200 MB each
_FEW_CLUSTERS = 5
_NOTICEABLE = 0.03  # of a standard error
_NORMAL = 1e12  # degrees of freedom at which the t distribution is the normal one


class Covariance(NamedTuple):
    """The spread of the optimum.

    Attributes:
        freedom: The degrees of freedom of each parameter's t distribution.
        shortfall: From the solver's point to the optimum, where that matters beside the standard errors.
    """

    matrix: Floats
    freedom: Floats
    shortfall: Floats


def adversary_at(point: Point) -> Reweighting | Moving:
    """How the ball answers small changes at this point."""
    objective, rows = point.objective, point.rows
    ball = objective.ball_on(rows)
    if not objective.ball.is_convex(rows.shares):
        raise InputError(f"{objective.ball} is not convex here, so its optimum may jump between samples. Use TV.")
    if not point.losses.any():
        raise InputError("Every row's loss is 0, so the rows show no noise from which to estimate an error.")
    if ball.radius and (_is_constant(point) or _barely_beats_a_coin(point)):
        raise InputError(
            f"{objective.ball} leaves little but a constant model, at which the objective has a kink. "
            "Use a smaller radius."
        )
    if isinstance(ball, Transport) and ball.radius:
        return Moving(point, ball)
    if not ball.radius:
        return Reweighting(point, TV(0.0), None)
    return Reweighting(point, objective.ball.relaxation, objective.groups and objective.groups.among(rows.present))


def clusters_of(point: Point, clusters: Any) -> Groups | None:
    """The sets of rows that are independent of one another, or None for single rows."""
    if clusters is False:
        return None
    present = point.rows.present
    found = point.objective.groups if clusters is None else Groups.checked(clusters, len(present), "clusters")
    if found is None:
        return None
    found = found.among(present)
    if len(found.labels) < _FEW_CLUSTERS:
        raise InputError(
            f"{len(found.labels)} clusters are too few to estimate a variance from. If these are all the groups there "
            "are, and their rows are independent, pass clusters=False."
        )
    return found


def covariance(
    point: Point, adversary: Reweighting | Moving, clusters: Groups | None, repeats: Floats | None
) -> Covariance:
    """In the caller's units. `repeats` is the number of independent observations that each row stands for."""
    expansion = _expansion(adversary, clusters).stratified(point)
    root = limits.inverse_root(expansion, point)
    inverse = root @ root.T
    observations = len(point.scores) if repeats is None else float(repeats.sum())
    parameters = round(float(np.vdot(inverse, expansion.hessian - limits.ridge(point))))
    if observations < 2 * parameters:
        counted = "rows" if repeats is None else "repeats, which is the sum of the weights,"
        raise InputError(
            f"{observations:,.0f} {counted} are too few for standard errors of {parameters:,} parameters: the fit "
            "follows their noise, which its residuals then hide. Use more rows, fewer columns or a larger l2."
        )

    pulls = expansion.unshrunk(inverse, repeats)
    if repeats is None:
        variance = pulls.variance(np.ones(len(point.scores)))
    else:
        variance = pulls.variance(1 / repeats) + _among_trials(point, repeats)
    unknown = _without_noise(point, root, variance + expansion.variance)
    if clusters is not None:
        count = len(clusters.labels)
        sums = pulls.pooled(clusters.codes, count)
        variance = sums.T @ sums * (count / (count - 1) * (observations - 1) / (observations - parameters))
    bread = point.to_caller @ inverse
    matrix = bread @ (variance + expansion.variance) @ bread.T

    freedom = np.full(point.size, _most_freedom(expansion, clusters))
    if expansion.heavy is not None and clusters is not None:
        freedom = _satterthwaite(matrix, sums @ bread.T, freedom)
    elif expansion.heavy is not None and repeats is None:
        freedom = _satterthwaite(matrix, pulls.take(expansion.heavy.units) @ bread.T, freedom)
    matrix[unknown] = matrix[:, unknown] = np.nan
    smooth = isinstance(adversary, Reweighting) and expansion.own.any()
    return Covariance(matrix, freedom, _shortfall(point, bread, matrix) if smooth else np.zeros(point.size))


def _expansion(adversary: Reweighting | Moving, clusters: Groups | None) -> Expansion:
    """Groups that lie within clusters are drawn with them. Otherwise they are fixed, and their rows are drawn."""
    groups = adversary.groups if isinstance(adversary, Reweighting) else None
    if groups is None or (clusters is not None and _lie_within(groups, clusters)):
        return adversary.over_samples()
    return adversary.nearby()


def _among_trials(point: Point, trials: Floats) -> Floats | float:
    """The gradient's variance within rows. The trials of a share are no copies: some succeeded, and others failed."""
    y, weights = point.rows.y, point.weights
    if not isinstance(point.objective.loss, Binomial) or not np.any(y * (1 - y)):
        return 0.0
    if np.abs(weights - point.rows.shares).sum() > UNMOVED:
        raise InputError(
            f"{point.objective.ball} weighs whole rows of trials by their shares of successes, so the trials are not "
            "its observations. Leave out repeats=True, or give each trial a row."
        )
    return point.design.gram(4 * y * (1 - y) * weights**2 / trials)


def _most_freedom(expansion: Expansion, clusters: Groups | None) -> float:
    """A Hessian from m rows is off by about sqrt(3 / m), as a standard deviation on m / 6 degrees of freedom is."""
    of_variance = _NORMAL if clusters is None else len(clusters.labels) - 1.0
    return min(of_variance, max(expansion.support / 6, 2))


def _satterthwaite(covariance: Floats, moves: Floats, most: Floats) -> Floats:
    """A variance that rests on the `moves` of a few heavy units is itself uncertain."""
    fourth = np.sum(moves**4, axis=0)
    return np.clip(np.divide(2 * covariance.diagonal() ** 2, fourth, out=most.copy(), where=fourth > 0), 2, most)


def _shortfall(point: Point, bread: Floats, covariance: Floats) -> Floats:
    """One Newton step. A relative gap of 1 / rows lets a coefficient be a whole standard error from the optimum."""
    step = -bread @ (point.gradients.total(point.weights) + limits.ridge_gradient(point))
    variances = covariance.diagonal()
    matters = np.any((step**2 > _NOTICEABLE**2 * variances) & (variances > 0))
    return step if matters else np.zeros(len(step))


def _without_noise(point: Point, root: Floats, variance: Floats) -> Mask:
    """The parameters that rest on rows which they fit exactly, as a category of one row does. Their noise is unseen."""
    whitened = root.T @ variance @ root
    if not (typical := whitened.trace() / max(len(whitened), 1)) > 0:
        return np.zeros(point.size, bool)
    # Where the penalty alone settles a direction, there is no noise to see.
    values, vectors = np.linalg.eigh(whitened / typical + root.T @ limits.ridge(point) @ root)
    reach = (point.to_caller @ root @ vectors) ** 2
    return reach[:, values < 1e-8].sum(axis=1) > 0.1 * reach.sum(axis=1)


def _lie_within(groups: Groups, clusters: Groups) -> bool:
    homes = np.empty(len(groups.labels), np.intp)
    homes[groups.codes] = clusters.codes
    return np.array_equal(homes[groups.codes], clusters.codes)


def _is_constant(point: Point) -> bool:
    """Whether the columns change the losses by next to nothing."""
    coef = point.certificate.coef.ravel() / point.coef_map.diagonal()
    some = slice(None, None, len(point.losses) // 1000 + 1)
    effect = np.abs(coef).max() * np.abs(point.slopes[some]).mean()
    return bool(effect < 1e-5 * point.losses[some].mean())


def _barely_beats_a_coin(point: Point) -> bool:
    """Whether the adversary takes nine tenths of a classifier's gain over scores of 0. Other samples leave it none."""
    if point.objective.classes is None or point.rows.offset is not None:
        return False
    coin = float(point.objective.loss.value(np.zeros_like(point.scores[:1]), point.rows.y[:1])[0])
    mean, worst = float(point.rows.shares @ point.losses), float(point.weights @ point.losses)
    return mean < coin and coin - worst < 0.1 * (coin - mean)
