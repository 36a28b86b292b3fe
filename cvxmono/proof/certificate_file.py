"""A certificate's fields as versioned JSON, and back. Reading builds only arrays and registered parts."""

import hashlib
import json
import math
from dataclasses import fields
from typing import Any

import numpy as np

from ..errors import CertificateError
from ..program.balls.base import Ball
from ..program.losses.base import Loss
from ..program.objective import Objective
from ..program.penalty import Penalty

FORMAT = "cvxmono-certificate"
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
        "penalty": {name: _write_numbers(getattr(objective.penalty, name)) for name in PENALTY_NUMBERS},
        "sample_weight": None if certificate.sample_weight is None else _write_numbers(certificate.sample_weight),
        **{name: _write_numbers(getattr(certificate, name)) for name in NUMBERS},
    }
    try:
        document = {"format": FORMAT, "version": VERSION, "sha256": _digest(content), "certificate": content}
        return json.dumps(document, allow_nan=False)
    except (TypeError, ValueError) as error:
        raise CertificateError(f"A setting of this loss or ball cannot be written as JSON: {error}") from error


def loads(text: str | bytes) -> dict[str, Any]:
    """The fields of the certificate that a file's text holds."""
    try:
        document = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise CertificateError(f"The certificate is truncated, or is not JSON: {error}") from error
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise CertificateError(f'This is not a certificate: it lacks "format": "{FORMAT}".')
    if (version := document.get("version")) != VERSION:
        raise CertificateError(
            f"The certificate has the unknown version {version!r}. This release reads version {VERSION}; "
            "a file from a later release needs an upgrade of cvxmono."
        )
    if _digest(document.get("certificate")) != document.get("sha256"):
        raise CertificateError("The certificate was altered after it was saved: its SHA-256 digest does not match.")
    try:
        return _read_fields(document["certificate"])
    except KeyError as error:
        raise CertificateError(f"The certificate is malformed: it lacks the field {error}.") from error
    except (TypeError, ValueError) as error:
        raise CertificateError(f"The certificate is malformed: {error}") from error


def _read_fields(content: dict[str, Any]) -> dict[str, Any]:
    found = {name: _read_numbers(content[name]) for name in NUMBERS}
    found |= {name: float(found[name]) for name in ("lower", "upper", "slope", "residual")}
    l2, l1, norm_bound, scale, lower, upper = (_read_numbers(content["penalty"][name]) for name in PENALTY_NUMBERS)
    shape = (len(found["coef"]), *found["coef"].shape[1:])
    penalty = Penalty.checked(shape, l2, l1, norm_bound, scale.reshape(shape[0], -1)[:, 0], (lower, upper))
    classes, names, weights = content["classes"], content["feature_names"], content["sample_weight"]
    if names is not None and [type(name) for name in names] != [str] * shape[0]:
        raise ValueError(f"feature_names must be {shape[0]} pieces of text.")
    objective = Objective(
        _read_part(Loss, content["loss"]),
        _read_part(Ball, content["ball"]),
        penalty,
        bool(content["fit_intercept"]),
        None if classes is None else np.array(classes),
    )
    return found | {
        "objective": objective,
        "sample_weight": None if weights is None else _read_numbers(weights),
        "feature_names": None if names is None else tuple(names),
    }


def _digest(content: Any) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True, separators=(",", ":")).encode()).hexdigest()


def _write_numbers(values: Any) -> Any:
    """JSON has no infinity, so that is written as the text "inf" or "-inf"."""
    array = np.asarray(values, dtype=float)
    if np.isfinite(array).all():
        return array.tolist()
    return (
        np.array([v if math.isfinite(v) else str(v) for v in array.ravel().tolist()], object)
        .reshape(array.shape)
        .tolist()
    )


def _read_numbers(values: Any) -> Any:
    array = np.array(values, dtype=float)
    return array if array.ndim else float(array)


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
