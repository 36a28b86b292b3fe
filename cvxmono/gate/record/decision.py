"""One entry of a history, and the seal that chains it to those before."""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from numbers import Real
from operator import attrgetter
from typing import Any

import numpy as np

from ...display import Displayed, Table
from ...storage import Stored
from ..rules.rule import Ruling
from .certificate import BettingCertificate

COLUMNS = (
    *("rows", "verdict", "label", "served_loss", "challenger_loss", "gain", "interval"),
    *("trained_on", "evidence", "threshold", "radius", "margin", "value", "note"),
)
# The order is that of format 1. The proofs are checked on their own terms, and a fit's is dropped with its rows.
SEALED = (
    *("rows", "verdict", "label", "trained_on", "evidence", "threshold", "radius", "margin", "value", "note"),
    *("challenger", "opened", "transformed", "change", "risk"),
)
# These are sealed only in a decision that has one of them, so the seals of format 1 stand.
MEASURES = ("served_loss", "challenger_loss", "gain", "interval", "plain_losses", "tolerance", "training", "fault")
_sealed, _measures = attrgetter(*SEALED), attrgetter(*MEASURES, "guardrails")
_NO_MEASURES = (None, None, None, None, None, 0.0, None, False, ())
_PLAIN = {type(None), int, float, str, bool}


@dataclass(frozen=True)
class GuardrailResult(Stored, record="guardrail_result"):
    """One guardrail's test in a duel. In a start or a rescaling it only names a test that later duels must run.

    Attributes:
        required: Whether a promotion needs its proof. A pool of very rare segments could never give one.
        served_loss: Like `challenger_loss`, the mean on its rows in its risk's usual units; None if it had no rows.
        plain_losses: The two as the veto saw them, with no cap or floor but your own; None for the AUC.
        record: Its bets, which had the duel's stake.
    """

    name: str
    tolerance: float
    required: bool = True
    served_loss: float | None = None
    challenger_loss: float | None = None
    plain_losses: tuple[float, float] | None = None
    record: BettingCertificate | None = field(default=None, compare=False, repr=False)

    @property
    def evidence(self) -> float | None:
        """That of its bets, which must reach the duel's threshold."""
        return None if self.record is None else self.record.evidence


@dataclass(frozen=True, kw_only=True, repr=False)
class Decision(Stored, Displayed, Ruling, record="decision", version=3):
    """A ruling, with when it fell, where the challenger came from, and what its duel measured.

    Beside a rule's verdicts there are "started", "alarm" (the stream has changed), "rescaled" (the guarded risk has),
    "forced" and "rolled back" (the served model was replaced with no proof, for the reason in `note`), and "trimmed",
    which stands for the old decisions that a run with a window has dropped.

    Attributes:
        rows: How many rows had arrived.
        trained_on: How many rows the challenger was trained on; 0 for one from outside.
        opened: How many rows had arrived when its duel opened.
        training: Where its training rows start and stop, as `rows_seen` takes them; None if that is not recorded.
        served_loss: The served model's mean guarded loss over the duel, in the risk's usual units.
        challenger_loss: The challenger's.
        gain: The first less the second.
        interval: Where the true gain lies, with a chance of at least `level`, however the duel came to end.
        plain_losses: The two losses as the veto saw them, on every row and with no cap or floor but your own. For an
            alarm, the watched model's before the change and since.
        tolerance: The relative harm that the duel's proof allowed.
        guardrails: The test of each guardrail.
        fault: Whether the challenger was rejected because it could not score some rows. It may be entered again.
        fit_certificate: The proof that the challenger solves its own program, if it has one.
        transformed: Whether that proof is about other rows than those given, as in a pipeline.
        label: The challenger's name, if it has one: in a finite class, its index.
        change: For an alarm, the row count at which the change probably began. For "trimmed", its unproved steps.
        risk: For a start or a rescaling, the guarded risk from then on.
        rule: For a start, the rule.
        seal: A digest of the plain fields and of the seal before. It shows edits, and is no signature.
    """

    rows: int
    trained_on: int
    opened: int = 0
    training: tuple[int, int] | None = None
    served_loss: float | None = None
    challenger_loss: float | None = None
    gain: float | None = None
    interval: tuple[float, float] | None = None
    plain_losses: tuple[float, float] | None = None
    tolerance: float = 0.0
    guardrails: tuple[GuardrailResult, ...] = ()
    fault: bool = False
    fit_certificate: Any = None
    transformed: bool = False
    label: Any = None
    change: int | None = None
    risk: Any = None
    rule: Any = None
    seal: str | None = None

    @property
    def level(self) -> float | None:
        """The chance that `interval` holds the true gain, at least: each end errs with a chance of the stake."""
        return None if self.interval is None or not self.threshold else max(1 - 2 / self.threshold, 0.0)

    @property
    def training_rows(self) -> tuple[int, int]:
        """`training`, or else the rows that end where the duel opened."""
        return self.training or (self.opened - self.trained_on, self.opened)

    def _tables(self) -> list[Table]:
        cells = [(name, shown(getattr(self, name))) for name in COLUMNS]
        tables = [Table([(name, cell) for name, cell in cells if filled(cell)], title="Decision")]
        return [*tables, guardrail_table(self.guardrails)] if self.guardrails else tables


def guardrail_table(results: Iterable[GuardrailResult], title: str = "Guardrails") -> Table:
    """The tests of one duel. A pool that has no rows is left out."""
    lines = [
        (
            each.name if each.required else f"{each.name} (needs no proof)",
            f"{each.tolerance:.4g}",
            each.served_loss,
            each.challenger_loss,
            each.plain_losses and "from {:.3g} to {:.3g}".format(*each.plain_losses),
            each.evidence,
        )
        for each in results
        if each.required or each.served_loss is not None
    ]
    return Table(lines, ("guardrail", "tolerance", "served loss", "challenger loss", "plain loss", "evidence"), title)


def shown(cell: object) -> object:
    """A cell for a table, with an interval as text."""
    if isinstance(cell, tuple) and len(cell) == 2 and all(isinstance(end, float) for end in cell):
        return f"{cell[0]:.3g} to {cell[1]:.3g}"
    return cell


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


def measures_of(decision: Decision) -> dict[str, Any]:
    """The fields that format 2 added, as JSON holds them."""
    return {name: _plain_field(getattr(decision, name)) for name in MEASURES}


def guardrail_fields(result: GuardrailResult) -> dict[str, Any]:
    """Likewise the plain fields of a guardrail's test."""
    return {name: _plain_field(value) for name, value in vars(result).items() if name != "record"}


def _plain_field(value: Any) -> Any:
    return list(map(plain, value)) if isinstance(value, tuple) else plain(value)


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
    if _measures(decision) != _NO_MEASURES:
        fields += (json.dumps([measures_of(decision), list(map(guardrail_fields, decision.guardrails))]),)
    path = np.array(decision.path, "<f8").tobytes() if decision.path else b""
    return hashlib.sha256(ascii([before, name_of(decision.rule), *fields]).encode() + path).hexdigest()[:32]


def seal(fresh: Iterable[Decision], before: str | None) -> list[Decision]:
    """Seal decisions that nobody else holds yet, in place: a copy would double the cost of a decision."""
    sealed = list(fresh)
    for decision in sealed:
        object.__setattr__(decision, "seal", before := seal_of(decision, before))
    return sealed
