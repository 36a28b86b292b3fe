"""Check each field of a certificate against the data, and against what the judge finds there."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from ..data.matrices.sharding import admitted
from ..data.tables.arrays import Floats, Mask
from ..data.tables.frames import column_names
from ..errors import CertificateError, InputError, SolverError
from ..program.groups import Groups
from ..program.objective import Objective, Rows
from .claim import Claim
from .judge import Answer, Bracket, judge
from .limits import effects_of
from .multipliers import limit_multipliers
from .rounding import of_a_sum


def audit(claim: Claim, X: Any, y: Any, groups: Any = None, offset: Any = None) -> Rows:
    """The checked rows, if the certificate is true of them."""
    check_shapes(claim)
    try:
        X, y, groups, offset = admitted(X, y=y, groups=groups, offset=offset)
        offset = claim.offset if offset is None else offset
        rows = Rows.checked(X, y, claim.sample_weight, claim.objective.loss, copy=False, offset=offset)
        given = Groups.checked(groups, len(rows.present))
    except InputError as error:
        raise CertificateError(f"This is not the certified data: {error}") from error
    _check_layout(claim, rows, column_names(X))
    if given and not _has_groups(claim, given):
        raise CertificateError("These are not the certified groups.")
    if rows.offset is not None and not _has_offset(claim, rows.offset, rows.present):
        raise CertificateError("These are not the certified offsets.")
    if not has_checksum(rows, claim.checksum):
        raise CertificateError("This is not the certified data: its values or their order differ.")
    if np.any(claim.weights[~rows.present]) or np.any(claim.slopes[~rows.present]):
        raise CertificateError("The weights or slopes use a row whose sample weight is zero.")

    try:
        with np.errstate(all="ignore"):
            _check_findings(claim, rows)
    except (ArithmeticError, ValueError, SolverError) as error:
        raise CertificateError(f"The certificate's numbers cannot be worked with: {error}") from error
    return rows


def _has_groups(claim: Claim, given: Groups) -> bool:
    own = claim.objective.groups
    return own is not None and np.array_equal(own.labels[own.codes], given.labels[given.codes])


def _has_offset(claim: Claim, given: Floats, present: Mask) -> bool:
    return claim.offset is not None and np.allclose(given, claim.offset[present], rtol=1e-12, atol=0)


def answer_of(claim: Claim, rows: Rows) -> Answer:
    """A certificate's point and duals, without the rows of weight zero."""
    present, moves = rows.present, claim.moves
    if moves and moves.flips is not None and moves.slopes is not None:
        moves = replace(moves, flips=moves.flips[present], slopes=moves.slopes[present])
    return Answer(
        coef=claim.coef,
        intercept=claim.intercept,
        weights=claim.weights[present],
        slopes=claim.slopes[present],
        multipliers=claim.multipliers,
        moves=moves,
        ball_duals=claim.ball_duals,
    )


def findings(objective: Objective, rows: Rows, answer: Answer, bracket: Bracket) -> dict[str, Any]:
    """The fields of a certificate that follow from a judged answer, and that `audit` works out again."""
    limits = limit_multipliers(objective, rows, answer.coef, bracket.pull, abs(bracket.upper))
    return {
        "lower": bracket.lower,
        "upper": bracket.upper,
        "slope": bracket.slope,
        "residual": bracket.residual,
        "group_losses": group_losses(objective, rows, answer.coef, answer.intercept),
        "bound_multipliers": limits.bounds,
        "norm_multiplier": limits.norm,
    }


def _check_findings(claim: Claim, rows: Rows) -> None:
    answer = answer_of(claim, rows)
    try:
        _check_claims(claim, found := judge(claim.objective, rows, answer), rows)
    except CertificateError:
        if claim.ball_duals is None or not claim.objective.ball.through_cvxpy:
            raise
        # Another cvxpy may lay the ball's cones out in another way. Fresh duals are checked as the stored ones are.
        found = judge(claim.objective, rows, replace(answer, ball_duals=None))
        # They are as exact as a solver, so the claims that rest on them get that much room.
        slope = found.slope if math.isclose(claim.slope, found.slope, rel_tol=1e-2) else claim.slope
        _check_claims(replace(claim, slope=slope, upper=claim.upper + 1e-9 * abs(found.upper)), found, rows)
    _check_groups(claim, rows)
    _check_limits(claim, found, rows)


def _check_limits(claim: Claim, found: Bracket, rows: Rows) -> None:
    objective, size = claim.objective, abs(found.upper)
    limits = limit_multipliers(objective, rows, claim.coef, found.pull, size)
    floor = 1e-6 * size + 1e-9 * rows.typical_loss(objective.loss)
    # Both follow from the pull, and so share its rounding, which huge cells make large.
    error, scale = 4 * found.pull.error, objective.penalty.scale
    norm_error = float(np.linalg.norm((error / np.where(scale > 0, scale, np.inf)).ravel()))
    if claim.bound_multipliers is not None:
        allowed = floor * effects_of(objective, rows, size).reshape(claim.coef.shape) + 1e-6 * np.abs(limits.bounds)
        allowed += error + (norm_error * scale if objective.penalty.sphere else 0)
        if not np.all(np.abs(claim.bound_multipliers - limits.bounds) <= allowed):
            raise CertificateError("The bounds' multipliers are not those that the data gives.")
    stated, room = claim.norm_multiplier, floor / objective.penalty.norm_bound + norm_error
    if not (stated is None or math.isclose(stated, limits.norm, rel_tol=1e-6, abs_tol=room)):
        raise CertificateError(f"The norm bound's multiplier is stated as {stated}, but the data gives {limits.norm}.")


def group_losses(objective: Objective, rows: Rows, coef: Floats, intercept: Floats | float) -> Floats | None:
    """The mean loss of each group, or 0 if it has no weight."""
    if (groups := objective.groups) is None:
        return None
    losses = objective.loss.value(rows.scores(coef, intercept), rows.y)
    return groups.totals(rows.expand(rows.shares * losses)) / (groups.totals(rows.expand(rows.shares)) + 1e-300)


def _check_groups(claim: Claim, rows: Rows) -> None:
    losses = group_losses(claim.objective, rows, claim.coef, claim.intercept)
    if losses is not None and claim.group_losses is not None:
        floor = 1e-6 * losses.max() + 1e-9 * rows.typical_loss(claim.objective.loss)
        if not np.allclose(claim.group_losses, losses, rtol=0, atol=floor):
            raise CertificateError(f"The groups' losses are stated as {claim.group_losses}, but they are {losses}.")


def _check_claims(claim: Claim, found: Bracket, rows: Rows) -> None:
    # X'a is a sum of terms that cancel, so the lower bound's last digits depend on the layout of X and the machine.
    # Its allowance is a part of the lower bound itself, which a poor point cannot inflate.
    slack = min(2e-8 * abs(found.upper), 1e-7 * abs(found.lower))
    slack += min(8 * found.noise, 1e-7 * abs(found.lower) + 1e-9 * rows.typical_loss(claim.objective.loss))
    if not claim.upper >= found.upper - 1e-11 * abs(found.upper) - 8 * found.noise:
        raise CertificateError(f"The upper bound is stated as {claim.upper}, but the data gives {found.upper}.")
    if not claim.lower <= min(found.lower + slack, claim.upper):
        raise CertificateError(f"The lower bound is stated as {claim.lower}, but the data gives {found.lower}.")
    # The slope is a difference of single losses, so it carries far more rounding than their mean does.
    if not math.isclose(claim.slope, found.slope, rel_tol=1e-6, abs_tol=1e-6 * abs(found.upper) + 1e6 * found.noise):
        raise CertificateError(f"The slope is stated as {claim.slope}, but the data gives {found.slope}.")
    close = math.isclose(claim.residual, found.residual, rel_tol=1e-3, abs_tol=2 * of_a_sum(len(rows.y)))
    if not (close and claim.residual >= 0):
        raise CertificateError(f"The residual is stated as {claim.residual}, but the data gives {found.residual}.")


def check_shapes(claim: Claim) -> None:
    """What can be checked without the data."""
    shape, count = claim.objective.penalty.scale.shape, np.size(claim.weights)
    classes, task = claim.objective.classes, claim.objective.loss.task
    dimensions = 0 if task == "regression" else 1
    if np.ndim(classes) != dimensions or shape[1:] != (np.shape(classes) if task == "multiclass" else ()):
        raise CertificateError(f"The certificate's classes, {classes}, do not fit its loss and coefficients.")
    if claim.feature_names is not None and [isinstance(name, str) for name in claim.feature_names] != [True] * shape[0]:
        raise CertificateError(f"The certificate's feature_names must be {shape[0]} pieces of text.")
    for name, (values, size) in _arrays(claim).items():
        _check_array(name, values, size)
    groups = claim.objective.groups
    if groups and (
        groups.codes.shape != (count,) or not np.array_equal(np.unique(groups.codes), range(len(groups.labels)))
    ):
        raise CertificateError("The certificate's groups must give each row one of their labels, and use each label.")


def _check_array(name: str, values: Floats | float | None, shape: tuple[int, ...] | None) -> None:
    if shape is None:
        if values is not None:
            raise CertificateError(f"The certificate's {name} must be absent.")
    elif values is None or np.shape(values) != shape:
        raise CertificateError(f"The certificate's {name} must be of shape {shape}.")
    elif not np.isfinite(values).all():
        raise CertificateError(f"The certificate's {name} must be finite.")


def _arrays(claim: Claim) -> dict[str, tuple[Any, tuple[int, ...] | None]]:
    """Each array of a certificate, with the shape that it must have, or None if it must be absent."""
    shape, count = claim.objective.penalty.shape, np.size(claim.weights)
    linear = claim.objective.penalty.constraints
    groups = claim.objective.groups
    moves = claim.moves
    arrays = {
        "coef": (claim.coef, shape),
        "intercept": (claim.intercept, shape[1:]),
        "weights": (claim.weights, (count,)),
        "slopes": (claim.slopes, (count, *shape[1:])),
        "checksum": (claim.checksum, (shape[0] + 1,)),
        "multipliers": (claim.multipliers, linear.lower.shape if linear else None),
        "group_losses": (claim.group_losses, groups.labels.shape if groups else None),
    }
    optional = {
        "sample_weight": (claim.sample_weight, (count,)),
        "offset": (claim.offset, (count, *shape[1:])),
        "bound_multipliers": (claim.bound_multipliers, shape),
        "norm_multiplier": (claim.norm_multiplier, ()),
        "ball_duals": (claim.ball_duals, (np.size(claim.ball_duals),)),  # type: ignore[arg-type]
    }
    arrays |= {name: each for name, each in optional.items() if each[0] is not None}
    if moves:
        flipped = None if moves.flips is None else (count,)
        arrays |= {
            "shift": (moves.shift, shape),
            "flips": (moves.flips, flipped),
            "flipped slopes": (moves.slopes, flipped),
        }
    return arrays


def _check_layout(claim: Claim, rows: Rows, names: tuple[str, ...] | None) -> None:
    found, certified = (len(rows.present), rows.X.shape[1]), (len(claim.weights), len(claim.coef))
    if found != certified:
        raise CertificateError(f"This is not the certified data: X has shape {found}, not {certified}.")
    if names and claim.feature_names and names != tuple(claim.feature_names):
        at = next(at for at, name in enumerate(names) if name != claim.feature_names[at])
        raise CertificateError(f"Column {at} is certified as {claim.feature_names[at]!r}, but X has {names[at]!r}.")
    if not np.array_equal(rows.classes, claim.objective.classes):
        raise CertificateError(f"The certified classes are {claim.objective.classes}, not {rows.classes}.")


def has_checksum(rows: Rows, stated: Floats) -> bool:
    """Whether it is theirs, but for the rounding of another layout or machine."""
    sizes = np.append(rows.norms, np.linalg.norm(rows.y)) * math.sqrt(len(rows.y))
    return stated.shape == sizes.shape and bool(np.all(np.abs(checksum(rows) - stated) <= 1e-12 * sizes))


def checksum(rows: Rows) -> Floats:
    """Column sums under uneven row weights: blind to layout and last digits, unlike a hash, and far quicker."""
    probe = np.arange(len(rows.y)) * ((math.sqrt(5) - 1) / 2)
    probe += 0.5 - np.floor(probe)
    return np.concatenate([rows.table.total(lambda X, part: part @ X, probe), [probe @ rows.y]])
