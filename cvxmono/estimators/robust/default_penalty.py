"""The penalty that `l2="auto"` stands for: a prior on the coefficients, put in the units of the loss."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from ...data.tables.arrays import Floats
from ...program.losses import Logistic, Loss, Multinomial, Squared
from ...program.losses.base import highest
from ...program.objective import Rows
from .columns import Columns
from .pilot import Pilot, Prior, class_shares, exact_prior, matrix_free_prior

PLENTY = 150  # rows per coefficient from which a weak fixed prior does as well as a learnt one
LARGEST_HESSIAN = 300  # coefficients up to which the pilot forms its Hessian
MOSTLY_ZEROS = 0.7  # of the targets, from which a deviance overfits its pilot, and least squares does better
LIKELIHOODS = {"binary": Logistic(), "multiclass": Multinomial()}
NORMAL_ERRORS = ndtri((np.arange(200) + 0.5) / 200)


class _Learnt(NamedTuple):
    """A `prior` for the coefficients of the columns over `scale`, with scores in this `unit`.

    The loss over the `temperature` acts as a negative log likelihood.
    """

    prior: Prior
    scale: Floats
    unit: float
    temperature: float


def default_penalty(columns: Columns, loss: Loss, repeats: float, *, per_column: bool) -> tuple[float, Floats]:
    """Choose `l2` and `penalty_scale`.

    Args:
        repeats: The number of rows that the weights stand for.
        per_column: Whether the scale may differ from the standard deviation.
    """
    rows = columns.rows
    y, curvature = _working_targets(rows, loss)
    if loss.task != "regression":
        prior, scale = _prior(columns, LIKELIHOODS[loss.task], rows.y, rows.offset, repeats, per_column)
        learnt = _Learnt(prior, scale, unit=1.0, temperature=loss.temperature)
    elif curvature and rows.shares @ (rows.y == 0) < MOSTLY_ZEROS:
        learnt = _by_its_deviance(columns, loss, repeats, per_column)
    else:
        learnt = _by_least_squares(columns, loss, y, curvature, repeats, per_column)
    l2 = learnt.temperature / (repeats * learnt.prior.variance * learnt.unit**2)
    return l2, learnt.scale * np.sqrt(learnt.prior.stiffness)


def _by_its_deviance(columns: Columns, loss: Loss, repeats: float, per_column: bool) -> _Learnt:
    """A smooth loss with a link is a deviance, and so its own pilot. Its mean estimates the dispersion."""
    rows = columns.rows
    baseline = rows.baseline(loss) if columns.fit_intercept else 0.0
    # The pilot's targets are those of a row with a typical offset, which the others differ from.
    typical = 0.0 if rows.offset is None else loss.baseline(rows.y, rows.shares) - baseline
    pilot, y, removed, unit, factor = loss.around(rows.y, baseline + typical, rows.shares)
    offset = None if rows.offset is None else (rows.offset + baseline - removed) / unit
    prior, scale = _prior(columns, pilot, y, offset, repeats, per_column)
    return _Learnt(prior, scale, unit, temperature=2 * prior.noise * factor)


def _by_least_squares(
    columns: Columns, loss: Loss, y: Floats, curvature: float | None, repeats: float, per_column: bool
) -> _Learnt:
    """`y` and `curvature` are those of `_working_targets`."""
    rows = columns.rows
    if all(np.isfinite(end).all() for end in loss.domain(rows.y)):
        # A loss of bounded slope shrugs off outliers, so the pilot must not see them either.
        low, _, high = quartiles(y, rows.shares)
        y = np.clip(y, low - 3 * (high - low), high + 3 * (high - low)) if high > low else y
    centre = float(np.clip(rows.shares @ y, y.min(), y.max())) if columns.fit_intercept else 0.0
    unit = math.sqrt(rows.shares @ (y - centre) ** 2) or abs(centre) or 1.0
    prior, scale = _prior(columns, Squared(), (y - centre) / unit, None, repeats, per_column)

    # A negative log likelihood grows by 1/2 on average over normal errors, so this puts any loss on its scale.
    errors = unit * math.sqrt(prior.noise) * NORMAL_ERRORS
    losses = curvature / 2 * errors**2 if curvature else loss.value(centre + errors, np.full(len(errors), centre))
    # A loss of one's own can be infinite for some errors, or flat for all of them, or lie below zero.
    losses = losses[np.isfinite(losses)]
    temperature = 2 * float(losses.mean() - min(losses.min(), 0)) if losses.any() else unit
    return _Learnt(prior, scale, unit, temperature)


def _working_targets(rows: Rows, loss: Loss) -> tuple[Floats, float | None]:
    """As `Loss.working_targets`, for the part of the score that the offset leaves."""
    y, curvature = loss.working_targets(rows.y, rows.shares)
    if rows.offset is None or loss.task != "regression":
        return y, curvature
    if not curvature:
        return y - rows.offset, None
    baseline = rows.baseline(loss)
    _, slopes, curvatures = highest(loss.pieces(rows.offset + baseline, rows.y), rows.offset)
    assert curvatures is not None
    curvature = float(rows.shares @ curvatures)
    return baseline - slopes / curvature, curvature


def quartiles(values: Floats, shares: Floats) -> Floats:
    """The weighted quartiles. Their levels are nudged, so that rounding never picks between two rows."""
    return np.quantile(values, np.array([0.25, 0.5, 0.75]) + 1e-9, weights=shares, method="inverted_cdf")


def _prior(
    columns: Columns, loss: Loss, y: Floats, offset: Floats | None, repeats: float, per_column: bool
) -> tuple[Prior, Floats]:
    """A prior for the coefficients of the scaled columns, and that scale."""
    rows, width = columns.rows, len(columns.centre)
    outputs = len(rows.classes) if loss.task == "multiclass" else 1
    informative = repeats
    if rows.classes is not None:
        # Rows of a dominant class say little: this is n for two even classes, and four times the size of a rare one.
        informative *= 2 * (1 - np.sum(class_shares(y, rows.shares) ** 2))

    scale = columns.effect_scale() if per_column else columns.standard_scale()
    if informative >= PLENTY * width * outputs:
        stiffness = np.where(columns.two_valued & per_column, 9.0, 1.0)
        return Prior(25.0, stiffness, 0.1), scale

    exact = width * outputs <= LARGEST_HESSIAN
    if per_column and not exact:
        scale = columns.entry_scale()
    sizes = (columns.deviation / scale) ** 2
    # The first guess is an effect of half a logit, or less where so many would add up to scores beyond 3 logits.
    # More classes need wider scores, and a standard deviation of a target counts as 2 logits.
    guess = 9 / max(sizes.sum(), 36) * (1 / 4 if rows.classes is None else math.log2(len(rows.classes)))
    if exact:
        pilot = Pilot(
            design=columns.gram_design(scale), y=y, counts=repeats * rows.shares, loss=loss, width=width, offset=offset
        )
        return exact_prior(pilot, guess, per_column=per_column), scale
    # A few rows of text leave most columns empty, and those say nothing.
    kept = np.flatnonzero(sizes)
    kept = kept if rows.table.is_sparse and 0 < len(kept) < width / 2 else np.arange(width)
    pilot = Pilot(
        design=columns.design(scale, kept), y=y, counts=repeats * rows.shares, loss=loss, width=len(kept), offset=offset
    )
    return matrix_free_prior(pilot, guess, sizes, kept), scale
