"""The combinations that a search tries, as paths along the longest of its three lists."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from ...data.tables.arrays import as_floats
from ...errors import InputError
from ...problem import Problem
from ...program.balls import TV, Ball
from ...program.balls.base import as_ball
from ...program.losses.base import highest
from ...solvers.grid import lasso_span
from .setup import Setup

_PENALTIES = "a list of numbers, or how many to take from the default grid"
_RIDGES = 10  # penalties of a search that was given nothing else to try
_RIDGE_ENDS = 10, 1e-5  # of the default grid, over the curvature of the loss
_PATH_SCORES = 20_000_000  # rows times points on one path, whose certificates all stay in memory until it ends


class Choice(NamedTuple):
    l1: float
    l2: float | str  # "auto" is the learnt one
    radius: float


@dataclass(frozen=True)
class Leg:
    """Choices that differ only in the field that they go `over`, which falls."""

    over: str
    choices: tuple[Choice, ...]

    @property
    def arguments(self) -> dict[str, Any]:
        """For `Problem.path`."""
        return {"radii" if self.over == "radius" else self.over: [getattr(each, self.over) for each in self.choices]}


@dataclass(frozen=True)
class Grid:
    """Each list falls, so that of two equal scores the first has the firmer penalty."""

    ball: Ball
    l1: list[float]
    l2: Sequence[float | str]
    radius: list[float]

    @classmethod
    def checked(cls, setup: Setup, ball: Any, l1s: Any, l2s: Any, radii: Any) -> "Grid":
        """From a search's settings. Default grids come from all the rows, and take weights as repeats."""
        ball = TV(0.0) if ball is None else as_ball(ball)
        radius = [ball.radius] if radii is None else _listed(radii, "radii", "a list of numbers")
        if l2s is None:
            l2s = [0.0] if l1s is not None else "auto" if len(radius) > 1 else _RIDGES
        mildest = replace(ball, radius=radius[-1])
        return cls(ball=ball, l1=_lassos(setup, mildest, l1s), l2=_ridges(setup, l2s), radius=radius)

    def legs(self, scores: int) -> list[Leg]:
        """Paths that cover every combination once, for a sample with so many scores."""
        lists: dict[str, Sequence[Any]] = {"l1": self.l1, "l2": self.l2, "radius": self.radius}
        over = max(("radius", "l2", "l1"), key=lambda name: len(lists[name]))
        values, step = lists.pop(over), max(_PATH_SCORES // scores, 2)
        legs = []
        for fixed, start in product(product(*lists.values()), range(0, len(values), step)):
            others = dict(zip(lists, fixed, strict=True))
            legs.append(Leg(over, tuple(Choice(**others, **{over: value}) for value in values[start : start + step])))
        return legs

    def problem(self, setup: Setup, choice: Choice) -> Problem:
        return setup.problem(replace(self.ball, radius=choice.radius), choice.l1, choice.l2)


def _lassos(setup: Setup, ball: Ball, given: Any) -> list[float]:
    """The default grid starts where the fit under this ball has no coefficient."""
    if given is None:
        return [0.0]
    if not _is_count(given):
        return _listed(given, "l1s", _PENALTIES)
    largest = setup.problem(ball, 0.0, 0.0).grid("l1", 1)[0]
    span = lasso_span(setup.sample.repeats, setup.rows.table.shape[1])
    return np.geomspace(largest, span * largest, int(given)).tolist()


def _ridges(setup: Setup, given: Any) -> Sequence[float | str]:
    if isinstance(given, str) and given == "auto":
        return [given]
    if not _is_count(given):
        return _listed(given, "l2s", _PENALTIES)
    return (_curvature(setup) * np.geomspace(*_RIDGE_ENDS, int(given))).tolist()


def _is_count(given: object) -> bool:
    return isinstance(given, Integral) and not isinstance(given, bool) and int(given) >= 1


def _curvature(setup: Setup) -> float:
    """That of the mean loss in a standardised column, roughly."""
    rows, loss = setup.columns.rows, setup.loss
    if loss.task != "regression":
        return 1.0
    scores = rows.scores(np.zeros(rows.table.shape[1]), rows.baseline(loss))
    values, slopes, _ = highest(loss.pieces(scores, rows.y), scores)
    mean = float(rows.shares @ values)
    return float(rows.shares @ slopes**2) / mean if mean > 0 else 1.0


def _listed(values: Any, name: str, wanted: str) -> list[float]:
    if np.ndim(values) != 1 or not len(values) or (checked := as_floats(values, name)).min() < 0:
        raise InputError(f"{name} must be {wanted}, with none below 0, not {values!r}.")
    return np.unique(checked)[::-1].tolist()
