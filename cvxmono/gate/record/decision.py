"""One entry of a history, and the seal that chains it to those before."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Real
from operator import attrgetter
from typing import Any

import numpy as np

from ...display import Displayed, Table
from ...storage import Stored
from ..rules.rule import Ruling

COLUMNS = ("rows", "verdict", "label", "trained_on", "evidence", "threshold", "radius", "margin", "value", "note")
# The proofs are checked on their own terms, and a fit's proof is dropped with its rows.
SEALED = (*COLUMNS, "challenger", "opened", "transformed", "change", "risk")
_sealed, _PLAIN = attrgetter(*SEALED), {type(None), int, float, str, bool}


@dataclass(frozen=True, kw_only=True, repr=False)
class Decision(Stored, Displayed, Ruling, record="decision", version=2):
    """A ruling, with when it fell and where the challenger came from.

    Beside a rule's verdicts there are "started", "alarm" (the stream has changed), "rescaled" (the guarded risk has),
    and "trimmed", which stands for the old decisions that a run with a window has dropped.

    Attributes:
        rows: How many rows had arrived.
        trained_on: How many rows the challenger was trained on; 0 for one from outside.
        opened: How many rows had arrived when the challenger was frozen. Its training rows end there.
        fit_certificate: The proof that the challenger solves its own program, if it has one.
        transformed: Whether that proof is about other rows than those given, as in a pipeline.
        label: The challenger's name, if it has one: in a finite class, its index.
        change: For an alarm, the row count at which the change probably began.
        risk: For a start or a rescaling, the guarded risk from then on.
        rule: For a start, the rule.
        seal: A digest of the plain fields and of the seal before. It shows edits, and is no signature.
    """

    rows: int
    trained_on: int
    opened: int = 0
    fit_certificate: Any = None
    transformed: bool = False
    label: Any = None
    change: int | None = None
    risk: Any = None
    rule: Any = None
    seal: str | None = None

    def _tables(self) -> list[Table]:
        cells = [(name, getattr(self, name)) for name in COLUMNS]
        return [Table([(name, cell) for name, cell in cells if filled(cell)], title="Decision")]


def filled(cell: object) -> bool:
    """Whether a cell has anything to show."""
    return cell is not None and str(cell) != ""


def plain(value: Any) -> Any:
    """A field as JSON holds it: a number, text or None."""
    if type(value) in _PLAIN:
        return value
    if isinstance(value, np.generic | Real):
        return plain(np.asarray(value).item()) if isinstance(value, np.generic) else float(value)
    return str(getattr(value, "terms", value))


def name_of(rule: Any) -> str:
    """A rule's name, which is all that a history's file holds of most rules."""
    return rule if isinstance(rule, str) else type(rule).__name__


def seal_of(decision: Decision, before: str | None) -> str:
    """The digest of a decision that follows the seal `before`."""
    # Where a duel is still live, nothing else in a history shows what it held of the ledger.
    record = decision.receipt or decision.certificate
    fields = *_sealed(decision), getattr(record, "held", None), getattr(record, "settled", None)
    if not _PLAIN.issuperset(map(type, fields)):
        fields = tuple(map(plain, fields))
    path = np.array(decision.path, "<f8").tobytes() if decision.path else b""
    return hashlib.sha256(ascii([before, name_of(decision.rule), *fields]).encode() + path).hexdigest()[:32]


def seal(fresh: Iterable[Decision], before: str | None) -> list[Decision]:
    """Seal decisions that nobody else holds yet, in place: a copy would double the cost of a decision."""
    sealed = list(fresh)
    for decision in sealed:
        object.__setattr__(decision, "seal", before := seal_of(decision, before))
    return sealed
