"""A certificate's fields as versioned JSON, and back. Reading builds only arrays and registered parts."""

from dataclasses import fields
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.optimize import LinearConstraint

from ..data.tables.arrays import Indices
from ..errors import CertificateError
from ..program.balls.base import Ball
from ..program.balls.expression import ExpressionBall
from ..program.balls.wasserstein import Moves
from ..program.expressions import Formula
from ..program.groups import Groups
from ..program.losses.base import Loss
from ..program.losses.expression import ExpressionLoss
from ..program.objective import Objective
from ..program.penalty import Penalty
from ..storage import files
from ..storage.files import read_numbers, write_numbers
from .claim import Claim

VERSION = 3
NUMBERS = ("lower", "upper", "slope", "residual", "coef", "intercept", "weights", "slopes", "checksum")
OPTIONAL_NUMBERS = ("multipliers", "group_losses", "offset", "ball_duals")
PENALTY_NUMBERS = ("l2", "l1", "norm_bound", "scale", "lower", "upper")


def dumps(claim: Claim) -> str:
    """The text of a certificate's file. Floats are written exactly."""
    objective = claim.objective
    content = {
        "loss": _write_part(objective.loss),
        "ball": _write_part(objective.ball),
        "fit_intercept": objective.fit_intercept,
        "classes": _write_labels(objective.classes),
        "feature_names": claim.feature_names,
        "penalty": {name: write_numbers(getattr(objective.penalty, name)) for name in PENALTY_NUMBERS},
        "sample_weight": None if claim.sample_weight is None else write_numbers(claim.sample_weight),
        **{name: write_numbers(getattr(claim, name)) for name in NUMBERS},
        **_write_optional(claim),
    }
    try:
        return files.dumps("certificate", _least_version(claim), content)
    except (TypeError, ValueError) as error:
        raise CertificateError(f"A setting of this loss or ball cannot be written as JSON: {error}") from error


def loads(text: str | bytes) -> dict[str, Any]:
    """The fields of the certificate that a file's text holds."""
    _, content = files.loads("certificate", range(1, VERSION + 1), text)
    try:
        with np.errstate(all="ignore"):
            return _read_fields(content)
    except KeyError as error:
        raise CertificateError(f"The certificate is malformed: it lacks the field {error}.") from error
    except (TypeError, ValueError, ArithmeticError, AttributeError, IndexError, RecursionError) as error:
        raise CertificateError(f"The certificate is malformed: {error}") from error


def _least_version(claim: Claim) -> int:
    """The first whose readers know every part of the program. They pass over other keys, which prove nothing."""
    objective, penalty = claim.objective, claim.objective.penalty
    if objective.in_cvxpy or claim.offset is not None or penalty.column_groups is not None:
        return 3
    return 2 if penalty.constraints or objective.groups or claim.moves or not penalty.scale.all() else 1


def _write_optional(claim: Claim) -> dict[str, Any]:
    """The fields that only some programs need."""
    penalty, groups = claim.objective.penalty, claim.objective.groups
    present = {name: getattr(claim, name) for name in OPTIONAL_NUMBERS}
    present["bound_multipliers"] = claim.bound_multipliers if penalty.boxed else None
    present["norm_multiplier"] = claim.norm_multiplier if penalty.sphere else None
    content = {name: write_numbers(values) for name, values in present.items() if values is not None}
    if linear := penalty.constraints:
        cells = linear.matrix.tocoo()
        numbers = {"values": cells.data, "lower": linear.lower, "upper": linear.upper}
        content["constraints"] = {"rows": cells.row.tolist(), "columns": cells.col.tolist()}
        content["constraints"] |= {name: write_numbers(values) for name, values in numbers.items()}
    if penalty.column_groups is not None:
        content["column_groups"] = penalty.column_groups.tolist()
    if groups:
        labels = groups.labels.astype(str) if groups.labels.dtype.kind in "MmS" else groups.labels
        content["groups"] = {"labels": _write_labels(labels), "codes": groups.codes.tolist()}
    if claim.moves:
        moves = vars(claim.moves).items()
        content["moves"] = {name: write_numbers(values) for name, values in moves if values is not None}
    return content


def _read_fields(content: dict[str, Any]) -> dict[str, Any]:
    found = {name: read_numbers(content[name]) for name in NUMBERS}
    # Through a list, since early releases of NumPy 2 would take an array of one entry for a number.
    found |= {name: float(np.asarray(found[name]).tolist()) for name in ("lower", "upper", "slope", "residual")}
    penalty = _read_penalty(content, (len(found["coef"]), *found["coef"].shape[1:]))
    classes = content["classes"]
    names = content["feature_names"]
    weights = content["sample_weight"]
    if type(content["fit_intercept"]) is not bool or not isinstance(names, list | None):
        raise ValueError("fit_intercept must be true or false, and feature_names a list or null.")
    found["objective"] = Objective(
        loss=_read_part(Loss, content["loss"]),
        ball=_read_part(Ball, content["ball"]),
        penalty=penalty,
        fit_intercept=content["fit_intercept"],
        classes=None if classes is None else np.array(classes),
        groups=_read_groups(content["groups"]) if "groups" in content else None,
    )
    found["sample_weight"] = None if weights is None else read_numbers(weights)
    found["feature_names"] = None if names is None else tuple(names)
    return found | _read_optional(content, penalty)


def _read_optional(content: dict[str, Any], penalty: Penalty) -> dict[str, Any]:
    """The fields that only some programs need. A limit's multiplier is None if an earlier release wrote the file."""
    found: dict[str, Any] = {}
    found["bound_multipliers"] = None if penalty.boxed else np.zeros(penalty.shape)
    found["norm_multiplier"] = None if penalty.sphere else 0.0
    for name in *OPTIONAL_NUMBERS, "bound_multipliers", "norm_multiplier":
        if name in content:
            found[name] = read_numbers(content[name])
    if "moves" in content:
        found["moves"] = Moves(**{name: read_numbers(values) for name, values in content["moves"].items()})
    return found


def _read_penalty(content: dict[str, Any], shape: tuple[int, ...]) -> Penalty:
    numbers = {name: read_numbers(content["penalty"][name]) for name in PENALTY_NUMBERS}
    scale = numbers["scale"]
    penalty = Penalty.checked(
        shape,
        l2=numbers["l2"],
        l1=numbers["l1"],
        norm_bound=numbers["norm_bound"],
        scale=scale.reshape(shape[0], -1)[:, 0],
        bounds=(numbers["lower"], numbers["upper"]),
        constraints=_read_constraints(content["constraints"], scale.size) if "constraints" in content else None,
        column_groups=_read_positions(content["column_groups"]) if "column_groups" in content else None,
    )
    if not np.array_equal(penalty.scale, scale):
        raise ValueError("the penalty's scale must have the shape of coef, and be the same for every class.")
    return penalty


def _read_constraints(content: dict[str, Any], size: int) -> LinearConstraint:
    lower, upper, values = (read_numbers(content[name]) for name in ("lower", "upper", "values"))
    places = _read_positions(content["rows"]), _read_positions(content["columns"])
    return LinearConstraint(sparse.csr_array((values, places), (len(lower), size)), lower, upper.reshape(len(lower)))


def _read_groups(content: dict[str, Any]) -> Groups:
    if not np.array_equal(labels := np.array(content["labels"]), np.unique(labels)):
        raise ValueError("the labels of the groups must be sorted and distinct.")
    return Groups(labels, _read_positions(content["codes"]))


def _read_positions(values: Any) -> Indices:
    if not all(type(value) is int for value in values):
        raise ValueError("positions must be whole numbers.")
    return np.array(values, np.intp)


def _write_labels(classes: NDArray[Any] | None) -> list[Any] | None:
    if classes is None:
        return None
    labels = np.array(classes.tolist()) if classes.dtype == object else classes
    if labels.dtype.kind not in "biufU":
        raise CertificateError(f"Only numbers, booleans and text can be saved as labels, not {classes[0]!r}.")
    return labels.tolist()


def _write_part(part: Any) -> dict[str, Any]:
    if isinstance(part, ExpressionLoss):
        return {"name": part.name, "expression": part.formula.text, "settings": {"task": part.task}}
    if isinstance(part, ExpressionBall):
        return {"name": part.name, "expression": part.formula.text, "settings": {"radius": part.radius}}
    if part.registry.get(getattr(part, "name", None)) is not type(part):
        raise CertificateError(f"{type(part).__name__} cannot be saved: give the class a `name` of its own.")
    settings = {field.name: np.asarray(getattr(part, field.name)).tolist() for field in fields(part) if field.init}
    infinite = {name: str(value) for name, value in settings.items() if value in (np.inf, -np.inf)}
    return {"name": part.name, "settings": settings | infinite}


def _read_part(family: type[Loss] | type[Ball], part: dict[str, Any]) -> Any:
    if "expression" in part:  # the text is only ever shown
        formula, settings = Formula(None, str(part["expression"])), part["settings"]
        if family is Ball:
            return ExpressionBall(settings["radius"], formula)
        return ExpressionLoss(formula, "binary" if settings["task"] == "binary" else "regression")
    if part["name"] not in family.registry:
        raise CertificateError(
            f"The certificate uses the unknown {family.__name__.lower()} {part['name']!r}. "
            "Import the module that defines it before loading."
        )
    infinite = {name: float(value) for name, value in part["settings"].items() if value in ("inf", "-inf")}
    return family.registry[part["name"]](**part["settings"] | infinite)
