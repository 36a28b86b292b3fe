"""A history as versioned JSON, and back. Reading builds only numbers, text and arrays."""

from collections.abc import Sequence
from dataclasses import fields
from typing import Any

import numpy as np

from ...errors import CertificateError
from ...storage import files
from ..referee.betting import Betting
from .certificate import BettingCertificate
from .decision import SEALED, Decision, GuardrailResult, guardrail_fields, measures_of, name_of, plain

VERSION = 2  # version 1 lacks the measures of a duel, and its guardrails
_NUMBERS = ("evidence", "threshold", "radius", "margin", "value")
_PAIRS = ("interval", "plain_losses", "training")
_ARRAYS = ("gains", "counts", "bets", "priors")


def dumps(decisions: Sequence[Decision]) -> str:
    """The text of a history's file. Floats are written exactly."""
    return files.dumps("history", VERSION, [_write(decision) for decision in decisions])


def loads(text: str | bytes) -> list[Decision]:
    """The decisions that a file's text holds."""
    _, content = files.loads("history", [1, VERSION], text)
    try:
        return [_read(dict(entry)) for entry in content]
    except (TypeError, ValueError, KeyError, OverflowError) as error:
        raise CertificateError(f"The history is malformed: {error!r}") from error


def _write(decision: Decision) -> dict[str, Any]:
    entry = {name: plain(getattr(decision, name)) for name in (*SEALED, "seal")}
    entry |= {name: str(entry[name]) for name in _NUMBERS if entry[name] is not None and not np.isfinite(entry[name])}
    entry |= measures_of(decision)
    entry["guardrails"] = [
        guardrail_fields(each) | {"record": each.record and _write_bets(each.record)} for each in decision.guardrails
    ]
    entry["path"] = [list(point) for point in decision.path]
    if (rule := decision.rule) is not None:
        name = name_of(rule)  # a file cannot hold the code of another rule
        entry["rule"] = {"delta": float(rule.delta), "refund": bool(rule.refund)} if isinstance(rule, Betting) else name
    for name in "certificate", "receipt":
        if isinstance(record := getattr(decision, name), BettingCertificate):
            entry[name] = _write_bets(record)
    return entry


def _write_bets(record: BettingCertificate) -> dict[str, Any]:
    return {field.name: np.asarray(getattr(record, field.name)).tolist() for field in fields(record)}


def _read(entry: dict[str, Any]) -> Decision:
    entry |= {name: float(entry[name]) for name in _NUMBERS if isinstance(entry[name], str)}
    entry["path"] = tuple((int(rows), float(evidence)) for rows, evidence in entry["path"])
    if isinstance(entry.get("rule"), dict):
        entry["rule"] = Betting(**entry["rule"])
    entry |= {name: tuple(entry[name]) for name in _PAIRS if entry.get(name) is not None}
    entry |= {name: _read_bets(entry[name]) for name in ("certificate", "receipt") if name in entry}
    if not isinstance(guardrails := entry.get("guardrails", []), list):
        raise TypeError("guardrails must be a list")
    entry["guardrails"] = tuple(map(_read_guardrail, guardrails))
    return Decision(**entry)


def _read_guardrail(written: Any) -> GuardrailResult:
    result = dict(written)
    if result["record"] is not None:
        result["record"] = _read_bets(result["record"])
    if result["plain_losses"] is not None:
        result["plain_losses"] = tuple(result["plain_losses"])
    return GuardrailResult(**result)


def _read_bets(written: Any) -> BettingCertificate:
    record = dict(written)
    record |= {key: np.array(record[key], float) for key in _ARRAYS if record[key] is not None}
    return BettingCertificate(**record)
