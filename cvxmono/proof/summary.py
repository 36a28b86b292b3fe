"""A certificate as tables, for a terminal or a notebook."""

from typing import Any

import numpy as np

from ..data.tables.arrays import Floats
from ..display import Table

_SHOWN = 5  # rows raised, and rows dropped, in a display
_SHOWN_COLUMNS = 12


def tables(certificate: Any) -> list[Table]:
    """The program and its bounds, the rows that the adversary moves most, and the coefficients."""
    objective = certificate.objective
    penalty = certificate.objective.penalty
    shares = certificate.shares
    raised, dropped = certificate.raised, certificate.dropped
    summary = [
        ("loss", f"{objective.loss}, with an offset" if certificate.offset is not None else objective.loss),
        ("ball", objective.ball),
        ("penalty", _penalty(certificate)),
        ("lower", f"{certificate.lower:.10g}"),
        ("upper", f"{certificate.upper:.10g}"),
        ("gap", f"{certificate.gap:.2g}"),
        ("slope in the radius", certificate.slope),
        ("rows", f"{len(shares):,}, of which {len(raised):,} raised and {len(dropped):,} dropped"),
    ]
    moved: list[tuple[object, ...]] = []
    for status, rows in ("raised", raised), ("dropped", dropped):
        moved += [(row, status, shares[row], certificate.weights[row]) for row in rows[:_SHOWN]]
        if len(rows) > _SHOWN:
            moved.append(("...", f"{len(rows) - _SHOWN:,} more", None, None))
    adversary = [Table(moved, ("row", "status", "share", "weight"), "Adversary")] if moved else []
    if objective.groups:
        groups = certificate.group_table()
        adversary = [_largest(groups, groups["loss"], "Groups, by loss")]
    if penalty.constraints:
        columns = {"constraint": range(len(certificate.multipliers))} | certificate.constraint_table()
        title = f"Constraints, of which {len(certificate.binding):,} bind"
        adversary.append(_largest(columns, np.abs(certificate.multipliers), title))
    return [Table(summary, title="Certificate: lower <= optimum <= upper"), *adversary, _coefficients(certificate)]


def _penalty(certificate: Any) -> str:
    penalty, parts = certificate.objective.penalty, []
    if penalty.l2:
        parts.append(f"l2={penalty.l2:.6g}")
    if penalty.l1:
        grouped = "" if penalty.column_groups is None else f" on {penalty.column_groups.max() + 1:,} groups of columns"
        parts.append(f"l1={penalty.l1:.6g}{grouped}")
    if penalty.sphere:
        binding = f" (multiplier {certificate.norm_multiplier:.6g})" if certificate.norm_multiplier else ""
        parts.append(f"norm_bound={penalty.norm_bound:.6g}{binding}")
    if penalty.boxed:
        known = certificate.bound_multipliers is not None
        parts.append(f"bounds ({np.count_nonzero(certificate.bound_multipliers):,} bind)" if known else "bounds")
    if penalty.constraints:
        parts.append("constraints")
    return ", ".join(parts) or "none"


def _largest(columns: dict[str, Any], sizes: Floats, title: str) -> Table:
    order = np.argsort(-sizes, kind="stable")[:_SHOWN_COLUMNS]
    lines = [tuple(values[at] for values in columns.values()) for at in order]
    if len(sizes) > len(order):
        lines.append((f"... {len(sizes) - len(order):,} more", *[None] * (len(columns) - 1)))
    return Table(lines, tuple(columns), title)


def _coefficients(certificate: Any) -> Table:
    width = len(certificate.coef)
    names = certificate.feature_names or [f"x{column}" for column in range(min(width, _SHOWN_COLUMNS))]
    shown = certificate.coef.reshape(width, -1)[:_SHOWN_COLUMNS, :_SHOWN]
    header = (
        ["coef"] if certificate.coef.ndim == 1 else [str(label) for label in certificate.objective.classes[:_SHOWN]]
    )
    lines = [(name, *values) for name, values in zip(names, shown, strict=False)]
    if width > _SHOWN_COLUMNS:
        lines.append((f"... {width - _SHOWN_COLUMNS:,} more", *[None] * len(header)))
    if certificate.objective.fit_intercept:
        lines.append(("(intercept)", *np.ravel(certificate.intercept)[:_SHOWN]))
    classes = np.size(certificate.intercept)
    title = f"Coefficients of the first {_SHOWN} of {classes} classes" if classes > _SHOWN else "Coefficients"
    return Table(lines, ("column", *header), title)
