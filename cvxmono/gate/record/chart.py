"""The report's plot, as SVG that needs no plotting library: each duel's gain and its interval."""

import html
from collections.abc import Sequence
from typing import NamedTuple

WIDTH, LABELS, LINE, MARGIN = 760, 300, 26, 24
LONGEST_LABEL = 46
COLOURS = {"promoted": "#1b7837", "rejected": "#777777", "live": "#2166ac", "forced": "#b35806"}


class Estimate(NamedTuple):
    """One line of the plot. `state` is a key of `COLOURS`."""

    label: str
    state: str
    gain: float
    interval: tuple[float, float]


def gain_chart(estimates: Sequence[Estimate], risk: str) -> str:
    """Oldest first. An interval that runs off the axis ends in an arrow, so that a young duel cannot hide the rest."""
    widths = sorted(each.interval[1] - each.interval[0] for each in estimates)
    reach = 1.2 * widths[(len(widths) - 1) // 2]
    low = min(0.0, *(max(each.interval[0], each.gain - reach) for each in estimates))
    high = max(0.0, *(min(each.interval[1], each.gain + reach) for each in estimates))
    pad = 0.05 * (high - low) or 1.0
    low, high = low - pad, high + pad
    bottom = LINE * len(estimates) + 10

    def place(value: float) -> float:
        return round(LABELS + (WIDTH - LABELS - MARGIN) * (min(max(value, low), high) - low) / (high - low), 1)

    parts = [_line(place(0), 0, place(0), bottom, "#000", 1), _line(LABELS, bottom, WIDTH - MARGIN, bottom, "#000", 1)]
    for index, each in enumerate(estimates):
        height, colour = LINE * index + 16, COLOURS[each.state]
        label = each.label if len(each.label) <= LONGEST_LABEL else "\u2026" + each.label[1 - LONGEST_LABEL :]
        parts.append(_text(LABELS - 10, height + 4, label, "end", colour))
        parts.append(_line(place(each.interval[0]), height, place(each.interval[1]), height, colour, 2))
        parts.append(f'<circle cx="{place(each.gain)}" cy="{height}" r="4" fill="{colour}"/>')
        for end, way in zip(each.interval, (-1, 1), strict=True):
            if not low <= end <= high:
                parts.append(f'<path d="M{place(end)} {height - 4}v8l{6 * way} -4z" fill="{colour}"/>')
    step = float(f"{(high - low) / 5:.0e}")
    for tick in range(int(low / step), int(high / step) + 1):
        parts.append(_line(place(tick * step), bottom, place(tick * step), bottom + 4, "#000", 1))
        parts.append(_text(place(tick * step), bottom + 18, f"{tick * step:.3g}", "middle"))
    parts.append(
        _text((LABELS + WIDTH) / 2, bottom + 38, f"Gain in {risk}: right of 0, the challenger is better", "middle")
    )
    return (
        f'<svg viewBox="0 0 {WIDTH} {bottom + 48}" width="{WIDTH}" role="img" aria-label="The gain of each challenger" '
        f'style="max-width:100%;background:#fff;font:12px sans-serif">{"".join(parts)}</svg>'
    )


def _line(x1: float, y1: float, x2: float, y2: float, colour: str, width: int) -> str:
    return f'<line x1="{x1}" y1="{y1}" x2="{x2}" y2="{y2}" stroke="{colour}" stroke-width="{width}"/>'


def _text(x: float, y: float, text: str, anchor: str, colour: str = "#000") -> str:
    return f'<text x="{x}" y="{y}" text-anchor="{anchor}" fill="{colour}">{html.escape(text)}</text>'
