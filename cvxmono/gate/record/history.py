"""The record of a run's decisions, and its check."""

import math
import os
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from ...data.matrices.design import with_constant
from ...data.tables import containers
from ...display import Displayed, Table
from ...errors import CertificateError
from ...storage import files
from . import history_file
from .certificate import BettingCertificate
from .decision import COLUMNS, Decision, filled, seal, seal_of, shown
from .ledger_audit import totals

_SHOWN = 20
_EVENTS = "promoted", "alarm", "forced", "rolled back"


@dataclass(frozen=True, repr=False)
class Audit(Displayed):
    """How far a history was checked.

    Attributes:
        decisions: How many decisions it holds.
        promotions: How many of them replaced the served model.
        fits: How many fits were verified against their rows.
        unchecked: What the records or the given rows did not allow to be checked, in sentences.
        unproved: How many steps replaced the served model with no proof: rollbacks, and forced promotions.
    """

    decisions: int
    promotions: int
    fits: int
    unchecked: tuple[str, ...]
    unproved: int = 0

    def _tables(self) -> list[Table]:
        counts = [("decisions", self.decisions), ("promotions", self.promotions), ("fits", self.fits)]
        if self.unproved:
            counts.append(("unproved steps", self.unproved))
        return [Table([*counts, *(("not checked", note) for note in self.unchecked)], title="Verified")]


class History(Displayed, tuple[Decision, ...]):
    """Every decision so far, oldest first. A long history shows its ends and its promotions."""

    _proved_from: float | None = None  # the first row behind any fit certificate, once that has been worked out
    first = 0  # the first row that the run still keeps

    @property
    def promotions(self) -> "History":
        """The decisions that replaced the served model on proof."""
        return self._with("promoted")

    @property
    def unproved(self) -> "History":
        """The steps that replaced it with no proof: rollbacks, and forced promotions."""
        return self._with("forced", "rolled back")

    @property
    def alarms(self) -> "History":
        """The decisions that the stream had changed."""
        return self._with("alarm")

    @property
    def rescalings(self) -> "History":
        """The decisions that changed the guarded risk."""
        return self._with("rescaled")

    def plus(self, fresh: Iterable[Decision]) -> "History":
        """The history with new decisions, which it seals."""
        return History([*self, *seal(fresh, self[-1].seal if self else None)])

    def since(self, first: int, longest: int) -> "History":
        """For a run whose rows before `first` are gone: without their fits' proofs, and of about `longest` at most.

        One decision stands for those dropped, with what they spent, so the rest can still be verified.
        """
        kept = self
        if self._proved_from is None or first > self._proved_from:
            kept = History(_unproved_before(decision, first) for decision in self)
            starts = (each.training_rows[0] for each in kept if each.fit_certificate is not None)
            kept._proved_from = min(starts, default=math.inf)
        if len(kept) > longest:
            kept = kept._trimmed(longest // 2)
        return kept

    def table(self) -> dict[str, list[Any]]:
        """One column per field, without the certificates: `pandas.DataFrame(history.table())`."""
        return {name: [getattr(decision, name) for decision in self] for name in COLUMNS}

    def verify(self, X: Any = None, y: Any = None, *, first: int | None = None) -> Audit:
        """Check the whole run in NumPy: the seals, every stake and every win, and each fit whose rows are given.

        Args:
            X: Rows in the order of learning, as `rows_seen()` gives them.
            y: Their targets.
            first: The position of the first of them in the stream, if it is not that of the first row still kept.

        Returns:
            What was checked, and what could not be.

        Raises:
            CertificateError: If a decision does not follow from its records.
        """
        first = self.first if first is None else first
        try:
            notes = self._check_chain() + self._check_verdicts()
            fits = [decision for decision in self if decision.fit_certificate is not None]
            checked = sum(_check_fit(decision, X, y, first) for decision in fits if y is not None)
        except (TypeError, AttributeError, LookupError, ArithmeticError) as error:
            raise CertificateError(f"The history is malformed: {error}") from error
        if checked < len(fits):
            notes.append(
                f"{len(fits) - checked} fit(s) had no rows given, or were on rows that a pipeline transformed."
            )
        for step in self.unproved:
            what = "rollback" if step.verdict == "rolled back" else "forced promotion"
            notes.append(f"The {what} at row {step.rows:,} is unproved. Its reason: {step.note}")
        return Audit(len(self), len(self.promotions), checked, tuple(notes), unproved=self._unproved_steps)

    def to_json(self) -> str:
        """The audit record: the decisions and the duels as versioned JSON, with no model, row or fit certificate."""
        return history_file.dumps(self)

    @classmethod
    def from_json(cls, text: str | bytes) -> "History":
        """Read what `to_json` wrote, running no code from it. Only `verify` shows that its claims are true."""
        return cls(history_file.loads(text))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write `to_json` to a file. An earlier file there is replaced only once the new one is complete."""
        files.save(path, (self.to_json() + "\n").encode())

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "History":
        """Read a file that `save` wrote."""
        return cls.from_json(Path(path).read_bytes())

    def _trimmed(self, length: int) -> "History":
        head = next(index for index, each in enumerate(self) if each.verdict == "started") + 1
        dropped, last = self[head:-length], self[-length - 1]
        closed, spent = totals(dropped, self[head - 1].rule.refund)
        note = f"earlier decisions were dropped, of which {closed:,} closed a duel"
        gap = Decision(
            closed,
            "trimmed",
            note=note,
            value=spent,
            change=History(dropped)._unproved_steps,
            rows=last.rows,
            trained_on=0,
            seal=last.seal,
        )
        return History([*self[:head], gap, *self[-length:]])

    @property
    def _unproved_steps(self) -> int:
        """Those that have been dropped included."""
        return len(self.unproved) + sum(gap.change or 0 for gap in self._with("trimmed"))

    def _with(self, *verdicts: str) -> "History":
        return History(decision for decision in self if decision.verdict in verdicts)

    def _check_verdicts(self) -> list[str]:
        """By the audit of the run's own rule."""
        rule = next((decision.rule for decision in self if decision.verdict == "started"), None)
        if rule is not None and not isinstance(rule, str):
            return list(rule.audit(self))
        if any(decision.receipt or isinstance(decision.certificate, BettingCertificate) for decision in self):
            raise CertificateError("The history has duels, but not the settings of their rule.")
        if not self:
            return []
        return [f"The record lacks the code of {rule or 'its rule'}, so its verdicts are taken as stated."]

    def _check_chain(self) -> list[str]:
        """The order of the decisions, and their seals."""
        verdicts = [decision.verdict for decision in self if decision.verdict != "failed"]
        if self and (verdicts[:1] != ["started"] or verdicts.count("started") > 1):
            raise CertificateError("A history must start once, at its beginning. Verify the whole of it, not a part.")
        before = None
        rows = 0
        notes = []
        for decision in self:
            where = f"The decision at {decision.rows} rows"
            if decision.verdict == "trimmed":  # it bears the seal of the last decision that it stands for
                notes.append(f"The decisions before row {decision.rows:,} were dropped to bound the memory.")
            elif (before or decision.seal) is not None and decision.seal != seal_of(decision, before):
                raise CertificateError(f"{where} was edited, or one before it was removed: its seal does not match.")
            elif not (0 <= decision.trained_on <= decision.opened <= decision.rows and rows <= decision.rows):
                raise CertificateError(f"{where} is out of order.")
            _check_fields(decision, where)
            before, rows = decision.seal, decision.rows
        if unsealed := sum(decision.seal is None for decision in self):
            notes.append(f"{unsealed} decision(s) were stored without a seal, so an edit of their text would not show.")
        return notes

    def _tables(self) -> list[Table]:
        listed = list(range(len(self)))
        if len(self) > _SHOWN:
            events = [index for index in listed if self[index].verdict in _EVENTS]
            listed = sorted({*listed[:3], *events[-_SHOWN:], *listed[-3:]})
        names = [name for name in COLUMNS if any(filled(getattr(self[index], name)) for index in listed)]
        if "gain" in names:  # the radius of a duel says less than its interval
            names = [name for name in names if name != "radius"]

        lines: list[list[Any]] = []
        for before, index in zip([-1, *listed], listed, strict=False):
            if index > before + 1:
                lines.append(["..."] + [None] * (len(names) - 1))
            lines.append([shown(getattr(self[index], name)) for name in names])
        verdicts = Counter(decision.verdict for decision in self)
        summary = ", ".join(f"{count:,} {verdict}" for verdict, count in verdicts.items())
        return [Table(lines, names, f"History: {summary or 'empty'}")]


def _unproved_before(decision: Decision, first: int) -> Decision:
    if decision.fit_certificate is None or decision.training_rows[0] >= first:
        return decision
    return replace(decision, fit_certificate=None)


def _check_fields(decision: Decision, where: str) -> None:
    """That they suit its verdict."""
    if (decision.rule is not None) != (decision.verdict == "started") and decision.seal is not None:
        raise CertificateError(f"{where} must name the rule if it starts the run, and only then.")
    has_proof = decision.certificate is not None or decision.receipt is not None
    if has_proof and decision.verdict not in ("promoted", "rejected"):
        raise CertificateError(f"{where} judged no challenger, but has a certificate.")
    evidence, threshold = decision.evidence, decision.threshold
    reached = evidence is None or threshold is None or evidence >= threshold
    if decision.verdict == "promoted" and not reached:
        raise CertificateError(f"{where} is a promotion, but its evidence is short of its threshold.")


def _check_fit(decision: Decision, X: Any, y: Any, first: int) -> bool:
    start, stop = decision.training_rows
    rows = slice(start - first, stop - first)
    if decision.transformed or not 0 <= rows.start < rows.stop <= len(y):
        return False
    X, certificate = containers.take(X, rows), decision.fit_certificate
    if len(certificate.coef) == np.shape(X)[1] + 1:  # within declared bounds, the intercept is a column of ones
        X = with_constant(X, True)
    certificate.verify(X, np.asarray(y)[rows])
    return True
