"""The one way that results show themselves: aligned text in a terminal, escaped HTML in a notebook."""

import html
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np


@dataclass(frozen=True)
class Table:
    """Rows of cells under an optional header and title. Floats show six digits, and None shows as a blank."""

    rows: Sequence[Sequence[object]]
    header: Sequence[str] = ()
    title: str = ""

    def text(self) -> str:
        """The table as lines of aligned columns."""
        lines = [[_cell(value) for value in row] for row in (self.header, *self.rows) if len(row)]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        body = ["  ".join(map(str.ljust, line, widths)).rstrip() for line in lines]
        return "\n".join([self.title, *body] if self.title else body)

    def html(self) -> str:
        """The table as HTML in which every cell stays text."""
        title = f"<p><strong>{_escape(self.title)}</strong></p>" if self.title else ""
        head = f"<thead>{_html_row('th', self.header)}</thead>" if self.header else ""
        body = "".join(_html_row("td", row) for row in self.rows)
        # These classes keep MathJax 2 and 3 from reading the text between two dollar signs as a formula.
        return f'<div class="tex2jax_ignore mathjax_ignore">{title}<table>{head}<tbody>{body}</tbody></table></div>'


class Displayed:
    """Gives a result its text and notebook displays. A dataclass that uses it needs `repr=False`."""

    def _tables(self) -> Sequence[Table]:
        raise NotImplementedError

    def __repr__(self) -> str:
        return "\n\n".join(table.text() for table in self._tables())

    def _repr_html_(self) -> str:
        return "".join(table.html() for table in self._tables())


def listed(items: Collection[object], most: int) -> str:
    """The first few, for a sentence."""
    shown = ", ".join(map(str, islice(items, most)))
    return shown if len(items) <= most else f"{shown} and others"


def _cell(value: object) -> str:
    if value is None:
        return ""
    return f"{value:.6g}" if isinstance(value, float | np.floating) else str(value)


def _escape(value: object) -> str:
    # MathJax pairs dollar signs only within one element, and some front ends ignore the classes above.
    return html.escape(_cell(value)).replace("$", "<span>$</span>")


def _html_row(tag: str, cells: Sequence[object]) -> str:
    return "<tr>" + "".join(f'<{tag} style="text-align:left">{_escape(cell)}</{tag}>' for cell in cells) + "</tr>"
