"""A history as versioned JSON, and back. Reading builds only numbers, text and arrays."""

from collections.abc import Sequence
from dataclasses import fields
from typing import Any

import numpy as np

from ..errors import CertificateError
from ..storage import files
from .betting import Betting
from .betting_certificate import BettingCertificate
from .decision import SEALED, Decision, plain
from .rule import Rule

VERSION = 1
_NUMBERS = ("evidence", "threshold", "radius", "margin", "value")
_ARRAYS = ("gains", "counts", "bets", "priors")


class Unrecorded(Rule[None]):
    """Stands for a rule whose code and certificates a file cannot hold."""

    def __init__(self, name: str) -> None:
        self.name = name

    def start(self) -> None:
        return None

    def step(self, state: None, look: Any) -> Any:
        raise CertificateError("A history that was read from a file cannot go on.")

    def audit(self, decisions: Sequence[Any]) -> list[str]:
        return [f"The file does not hold the certificates of {self.name}, so its verdicts are taken as stated."]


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
        name = rule.name if isinstance(rule, Unrecorded) else type(rule).__name__
        entry["rule"] = {"delta": float(rule.delta), "refund": bool(rule.refund)} if type(rule) is Betting else name
    for name in "certificate", "receipt":
        if isinstance(record := getattr(decision, name), BettingCertificate):
            values = {field.name: getattr(record, field.name) for field in fields(record)}
            entry[name] = {key: np.asarray(value).tolist() for key, value in values.items()}
    return entry


def _read(entry: dict[str, Any]) -> Decision:
    entry |= {name: float(entry[name]) for name in _NUMBERS if isinstance(entry[name], str)}
    entry["path"] = tuple((int(rows), float(evidence)) for rows, evidence in entry["path"])
    if "rule" in entry:
        entry["rule"] = Unrecorded(entry["rule"]) if isinstance(entry["rule"], str) else Betting(**entry["rule"])
    for name in {"certificate", "receipt"} & entry.keys():
        record = dict(entry[name])
        record |= {key: np.array(record[key], float) for key in _ARRAYS if record[key] is not None}
        entry[name] = BettingCertificate(**record)
    return Decision(**entry)
