"""The driver's record of its decisions."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

from ..display import Displayed, Table
from .rule import Ruling

_COLUMNS = ("rows", "verdict", "label", "trained_on", "evidence", "threshold", "radius", "margin", "value", "note")
_SHOWN = 20


@dataclass(frozen=True, kw_only=True, repr=False)
class Decision(Displayed, Ruling):
    """A ruling, with when it fell and where the challenger came from.

    Attributes:
        rows: How many rows had arrived.
        trained_on: How many rows the challenger was trained on.
        fit_certificate: The proof that the challenger solves its own program, if it has one.
        label: The challenger's name, if it has one: in a finite class, its index.
    """

    rows: int
    trained_on: int
    fit_certificate: Any = None
    label: Any = None

    def _tables(self) -> list[Table]:
        cells = [(name, getattr(self, name)) for name in _COLUMNS]
        return [Table([(name, cell) for name, cell in cells if _filled(cell)], title="Decision")]


class History(Displayed, tuple[Decision, ...]):
    """Every decision so far, oldest first. A long history shows its ends and its promotions."""

    @property
    def promotions(self) -> "History":
        """The decisions that replaced the served model."""
        return History(decision for decision in self if decision.verdict == "promoted")

    def table(self) -> dict[str, list[Any]]:
        """One column per field, without the certificates: `pandas.DataFrame(history.table())`."""
        return {name: [getattr(decision, name) for decision in self] for name in _COLUMNS}

    def _tables(self) -> list[Table]:
        shown = list(range(len(self)))
        if len(self) > _SHOWN:
            promoted = [index for index in shown if self[index].verdict == "promoted"]
            shown = sorted({*shown[:3], *promoted[-_SHOWN:], *shown[-3:]})
        names = [name for name in _COLUMNS if any(_filled(getattr(self[index], name)) for index in shown)]

        lines: list[list[Any]] = []
        for before, index in zip([-1, *shown], shown, strict=False):
            if index > before + 1:
                lines.append(["..."] + [None] * (len(names) - 1))
            lines.append([getattr(self[index], name) for name in names])
        verdicts = Counter(decision.verdict for decision in self)
        summary = ", ".join(f"{count:,} {verdict}" for verdict, count in verdicts.items())
        return [Table(lines, names, f"History: {summary or 'empty'}")]


def _filled(cell: object) -> bool:
    return cell is not None and str(cell) != ""
