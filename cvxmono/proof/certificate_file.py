"""A certificate's fields as versioned JSON, and back. Reading builds only arrays and registered parts."""

from dataclasses import fields
from typing import Any

import numpy as np

from ..errors import CertificateError
from ..program.balls.base import Ball
from ..program.losses.base import Loss
from ..program.objective import Objective
from ..program.penalty import Penalty
from ..storage import files
from ..storage.files import read_numbers, write_numbers

VERSION = 1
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
    try:
        return files.dumps("certificate", VERSION, content)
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


def _read_fields(content: dict[str, Any]) -> dict[str, Any]:
    found = {name: read_numbers(content[name]) for name in NUMBERS}
    found |= {name: float(found[name]) for name in ("lower", "upper", "slope", "residual")}
    l2, l1, norm_bound, scale, lower, upper = (read_numbers(content["penalty"][name]) for name in PENALTY_NUMBERS)
    shape = (len(found["coef"]), *found["coef"].shape[1:])
    penalty = Penalty.checked(shape, l2, l1, norm_bound, scale.reshape(shape[0], -1)[:, 0], (lower, upper))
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
    )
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
    return {"name": part.name, "settings": settings}


def _read_part(family: Any, part: dict[str, Any]) -> Any:
    if part["name"] not in family.registry:
        raise CertificateError(
            f"The certificate uses the unknown {family.__name__.lower()} {part['name']!r}. "
            "Import the module that defines it before loading."
        )
    return family.registry[part["name"]](**part["settings"])
