"""A history as versioned JSON, and back. Reading builds only numbers, text and arrays."""

from collections.abc import Sequence
from dataclasses import fields
from typing import Any

import numpy as np

from ...errors import CertificateError
from ...storage import files
from ..referee.betting import Betting
from .certificate import BettingCertificate
from .decision import SEALED, Decision, name_of, plain

VERSION = 1
_NUMBERS = ("evidence", "threshold", "radius", "margin", "value")
_ARRAYS = ("gains", "counts", "bets", "priors")


def dumps(decisions: Sequence[Decision]) -> str:
    """The text of a history's file. Floats are written exactly."""
    return files.dumps("history", VERSION, [_write(decision) for decision in decisions])


def loads(text: str | bytes) -> list[Decision]:
    """The decisions that a file's text holds."""
    _, content = files.loads("history", [VERSION], text)
    try:
        return [_read(dict(entry)) for entry in content]
    except (TypeError, ValueError, KeyError, OverflowError) as error:
        raise CertificateError(f"The history is malformed: {error!r}") from error


def _write(decision: Decision) -> dict[str, Any]:
    entry = {name: plain(getattr(decision, name)) for name in (*SEALED, "seal")}
    entry |= {name: str(entry[name]) for name in _NUMBERS if entry[name] is not None and not np.isfinite(entry[name])}
    entry["path"] = [list(point) for point in decision.path]
    if (rule := decision.rule) is not None:
        name = name_of(rule)  # a file cannot hold the code of another rule
        entry["rule"] = {"delta": float(rule.delta), "refund": bool(rule.refund)} if isinstance(rule, Betting) else name
    for name in "certificate", "receipt":
        if isinstance(record := getattr(decision, name), BettingCertificate):
            values = {field.name: getattr(record, field.name) for field in fields(record)}
            entry[name] = {key: np.asarray(value).tolist() for key, value in values.items()}
    return entry


def _read(entry: dict[str, Any]) -> Decision:
    entry |= {name: float(entry[name]) for name in _NUMBERS if isinstance(entry[name], str)}
    entry["path"] = tuple((int(rows), float(evidence)) for rows, evidence in entry["path"])
    if isinstance(entry.get("rule"), dict):
        entry["rule"] = Betting(**entry["rule"])
    for name in {"certificate", "receipt"} & entry.keys():
        record = dict(entry[name])
        record |= {key: np.array(record[key], float) for key in _ARRAYS if record[key] is not None}
        entry[name] = BettingCertificate(**record)
    return Decision(**entry)
