"""How many rows a rule needs before it can accept an improvement."""

import math
from bisect import bisect_left
from typing import Any

from ...data.tables.arrays import as_number
from ...errors import InputError
from .rule import Prospect, Rule

MOST_ROWS = 2**62


def rows_needed(rule: Rule[Any], improvement: float, *, variance: float = 0.0, setback: float | None = None) -> float:
    """The rows that a rule takes to promote a challenger whose mean loss is lower by `improvement`.

    The defaults are the best case, a challenger that gains the same on every row, so no run can do with fewer. Given
    a variance, the betting rule answers with the median for the first challenger of a gate or a referee. The rule's
    sequences must not grow with the rows.

    Args:
        rule: The rule, such as `IPMRule(Massart(10))`.
        improvement: The fall in mean loss, on the rule's scale of [0, 1]: a gain over `risk.scale`.
        variance: The variance of the difference in losses, on that scale.
        setback: The most by which the challenger loses at any point, for Algorithm 2 on a known sample space.

    Returns:
        A whole number, or `math.inf` if no count up to 2^62 is enough.
    """
    if not isinstance(rule, Rule):
        raise InputError(f"rule must be a Rule with its bounds, such as IPMRule(Massart(10)), not {rule!r}.")
    gain = as_number(improvement, "improvement", high=1)
    worst = -gain if setback is None else as_number(setback, "setback", low=-gain, high=1)
    prospect = Prospect(gain, as_number(variance, "variance", high=1), worst)
    if rule.could_accept(1, prospect) is None:
        raise InputError(f"This {type(rule).__name__} cannot say how many rows it needs: see Rule.could_accept.")

    high = 1
    while not rule.could_accept(high, prospect):
        if high == MOST_ROWS:
            return math.inf
        high *= 2
    return bisect_left(range(high), True, lo=high // 2 + 1, key=lambda rows: bool(rule.could_accept(rows, prospect)))


def futility(rule: Rule[Any], rows: int, improvement: float = 1.0, setback: float | None = None) -> str:
    """Say why a run whose last decision fell at `rows` rows could not have promoted anything, or return "".

    `improvement` and `setback` describe the best challenger that the run could have met.
    """
    best = Prospect(improvement, 0.0, -improvement if setback is None else setback)
    if rule.could_accept(max(rows, 1), best) in (True, None):
        return ""
    needed = rows_needed(rule, improvement, setback=setback)
    return (
        f"{type(rule).__name__} could not have accepted anything by row {rows:,}: even the largest possible "
        f"improvement, {improvement:.3g}, "
        + (f"needs at least {needed:,} rows." if needed < math.inf else "is never enough.")
    )
