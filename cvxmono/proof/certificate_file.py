"""A certificate's fields as versioned JSON, and back. Reading builds only arrays and registered parts."""

from dataclasses import fields
from typing import Any

import numpy as np
from scipy import sparse
from scipy.optimize import LinearConstraint

from ..errors import CertificateError
from ..program.balls.base import Ball
from ..program.balls.wasserstein import Moves
from ..program.groups import Groups
from ..program.losses.base import Loss
from ..program.objective import Objective
from ..program.penalty import Penalty
from ..storage import files
from ..storage.files import read_numbers, write_numbers

VERSION = 2  # a program that needs nothing new is still written as version 1, which release 0.1.0 reads
NUMBERS = ("lower", "upper", "slope", "residual", "coef", "intercept", "weights", "slopes", "checksum")
PENALTY_NUMBERS = ("l2", "l1", "norm_bound", "scale", "lower", "upper")


def dumps(certificate: Any) -> str:
    """The text of a certificate's file. Floats are written exactly."""
    objective = certificate.objective
    content = {
        "loss": _write_part(objective.loss),
        "ball": _write_part(objective.ball),
        "fit_intercept": objective.fit_intercept,
        "classes": _write_labels(objective.classes),
        "feature_names": certificate.feature_names,
        "penalty": {name: write_numbers(getattr(objective.penalty, name)) for name in PENALTY_NUMBERS},
        "sample_weight": None if certificate.sample_weight is None else write_numbers(certificate.sample_weight),
        **{name: write_numbers(getattr(certificate, name)) for name in NUMBERS},
    }
    newer = _write_newer(certificate)
    try:
        return files.dumps("certificate", VERSION if newer or not objective.penalty.scale.all() else 1, content | newer)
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


def _write_newer(certificate: Any) -> dict[str, Any]:
    """The fields of version 2 that the program needs."""
    linear, groups, moves = certificate.objective.penalty.constraints, certificate.objective.groups, certificate.moves
    content: dict[str, Any] = {}
    if linear:
        cells = linear.matrix.tocoo()
        numbers = {"values": cells.data, "lower": linear.lower, "upper": linear.upper}
        content["constraints"] = {"rows": cells.row.tolist(), "columns": cells.col.tolist()}
        content["constraints"] |= {name: write_numbers(values) for name, values in numbers.items()}
        content["multipliers"] = write_numbers(certificate.multipliers)
    if groups:
        labels = groups.labels.astype(str) if groups.labels.dtype.kind in "MmS" else groups.labels
        content["groups"] = {"labels": _write_labels(labels), "codes": groups.codes.tolist()}
        content["group_losses"] = write_numbers(certificate.group_losses)
    if moves:
        content["moves"] = {name: write_numbers(values) for name, values in vars(moves).items() if values is not None}
    return content


def _read_constraints(content: dict[str, Any], size: int) -> LinearConstraint:
    lower, upper, values = (read_numbers(content[name]) for name in ("lower", "upper", "values"))
    places = _read_positions(content["rows"]), _read_positions(content["columns"])
    return LinearConstraint(sparse.csr_array((values, places), (len(lower), size)), lower, upper.reshape(len(lower)))


def _read_groups(content: dict[str, Any]) -> Groups:
    if not np.array_equal(labels := np.array(content["labels"]), np.unique(labels)):
        raise ValueError("the labels of the groups must be sorted and distinct.")
    return Groups(labels, _read_positions(content["codes"]))


def _read_positions(values: Any) -> Any:
    if not all(type(value) is int for value in values):
        raise ValueError("positions must be whole numbers.")
    return np.array(values, np.intp)


def _read_fields(content: dict[str, Any]) -> dict[str, Any]:
    found = {name: read_numbers(content[name]) for name in NUMBERS}
    found |= {name: float(found[name]) for name in ("lower", "upper", "slope", "residual")}
    l2, l1, norm_bound, scale, lower, upper = (read_numbers(content["penalty"][name]) for name in PENALTY_NUMBERS)
    shape = (len(found["coef"]), *found["coef"].shape[1:])
    linear = _read_constraints(content["constraints"], scale.size) if "constraints" in content else None
    penalty = Penalty.checked(shape, l2, l1, norm_bound, scale.reshape(shape[0], -1)[:, 0], (lower, upper), linear)
    classes, names, weights = content["classes"], content["feature_names"], content["sample_weight"]
    if not np.array_equal(penalty.scale, scale):
        raise ValueError("the penalty's scale must have the shape of coef, and be the same for every class.")
    if type(content["fit_intercept"]) is not bool or not isinstance(names, list | None):
        raise ValueError("fit_intercept must be true or false, and feature_names a list or null.")
    objective = Objective(
        _read_part(Loss, content["loss"]),
        _read_part(Ball, content["ball"]),
        penalty,
        content["fit_intercept"],
        None if classes is None else np.array(classes),
        _read_groups(content["groups"]) if "groups" in content else None,
    )
    found |= {name: read_numbers(content[name]) for name in ("multipliers", "group_losses") if name in content}
    if "moves" in content:
        found["moves"] = Moves(**{name: read_numbers(values) for name, values in content["moves"].items()})
    return found | {
        "objective": objective,
        "sample_weight": None if weights is None else read_numbers(weights),
        "feature_names": None if names is None else tuple(names),
    }


def _write_labels(classes: Any) -> list[Any] | None:
    if classes is None:
        return None
    labels = np.array(classes.tolist()) if classes.dtype == object else classes
    if labels.dtype.kind not in "biufU":
        raise CertificateError(f"Only numbers, booleans and text can be saved as labels, not {classes[0]!r}.")
    return labels.tolist()


def _write_part(part: Any) -> dict[str, Any]:
    if part.registry.get(getattr(part, "name", None)) is not type(part):
        raise CertificateError(f"{type(part).__name__} cannot be saved: give the class a `name` of its own.")
    settings = {field.name: np.asarray(getattr(part, field.name)).tolist() for field in fields(part) if field.init}
    infinite = {name: str(value) for name, value in settings.items() if value in (np.inf, -np.inf)}
    return {"name": part.name, "settings": settings | infinite}


def _read_part(family: Any, part: dict[str, Any]) -> Any:
    if part["name"] not in family.registry:
        raise CertificateError(
            f"The certificate uses the unknown {family.__name__.lower()} {part['name']!r}. "
            "Import the module that defines it before loading."
        )
    infinite = {name: float(value) for name, value in part["settings"].items() if value in ("inf", "-inf")}
    return family.registry[part["name"]](**part["settings"] | infinite)
