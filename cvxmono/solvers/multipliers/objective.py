"""The smooth objective: the rows and the terms with their last multipliers, beside an orthant that takes the rest."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ...data.tables.arrays import Floats
from ...program.shrinkage import Lasso
from ..orthant import Orthant, orthant_of
from ..scaling import Candidate, Scaled
from .smoothing import Smoothed, Smoothing
from .terms import AugmentedLinear, AugmentedWalls, Smooth, augmented

MANY_CONSTRAINTS = 20  # a class; with fewer, the orthant's exact zeros save more steps than the constraints cost it


class Place(NamedTuple):
    """The smooth parts of the objective at one point: the rows, and the terms that couple coefficients."""

    theta: Floats
    rows: Smoothed
    terms: list[Smooth]

    @property
    def value(self) -> float:
        return self.rows.response.value + sum(term.value for term in self.terms)

    @property
    def cost(self) -> float:
        """What the move of all multipliers was charged."""
        return self.rows.bound - self.rows.response.value + sum(term.cost for term in self.terms)


class Standing(NamedTuple):
    """A place as an answer: its point in an orthant of the whole penalty, and the terms beside that."""

    orthant: Orthant
    terms: list[Smooth]


class SmoothObjective:
    """The orthant takes the ridge, the shrinkage and the bounds."""

    def __init__(self, program: Scaled, smoothing: Smoothing) -> None:
        self.program = program
        self.smoothing = smoothing
        self.orthant = orthant_of(program, smoothing.kinks)
        self.augmented = augmented(program.penalty, smoothing.level)

    def at(self, theta: Floats, scores: Floats) -> Place:
        coef = theta[: self.program.width]
        terms = [each.at(coef.ravel()) for each in self.augmented]
        return Place(theta, self.smoothing.at(scores, coef), terms)

    def terms_at(self, place: Place) -> list[Smooth]:
        """The smooth terms in the coefficients, with a Wasserstein ball's norm as the last."""
        rows = place.rows
        if rows.norm is None or self.smoothing.kinks is not None:
            return place.terms
        return [*place.terms, rows.norm.priced(rows.price)]

    def stand_at(self, place: Place, pull: Floats) -> Standing:
        """Move the orthant to a place where the rows' gradient is `pull`, to which the terms' are added."""
        program = self.program
        for term in self.terms_at(place):
            pull[: program.width] += term.gradient.reshape(program.penalty.shape)
        self.orthant.place(place.theta, pull, place.rows.price)
        return Standing(self.orthant, place.terms)

    def candidate(self, place: Place, standing: Standing) -> Candidate:
        candidate = self.smoothing.candidate(place.rows, standing.orthant)
        for each, term in zip(self.augmented, place.terms, strict=True):
            if isinstance(each, AugmentedLinear):
                return candidate._replace(multipliers=term.multipliers)
        return candidate


class SmoothWalls(SmoothObjective):
    """A lasso and bounds get multipliers too, as the last term, and the orthant takes only the ridge.

    Constraints tie coefficients together, and an orthant would let those leave a wall only one by one.
    """

    def __init__(self, program: Scaled, smoothing: Smoothing) -> None:
        endless = np.full(program.penalty.shape, np.inf)
        without_walls = replace(program.penalty, l1=0.0, lower=-endless, upper=endless)
        super().__init__(replace(program, penalty=without_walls), smoothing)
        self.walled = orthant_of(program)
        self.walls = AugmentedWalls(program.penalty, smoothing.level)
        self.augmented.append(self.walls)

    def stand_at(self, place: Place, pull: Floats) -> Standing:
        """The answer is the nearby point whose zeros are exact."""
        super().stand_at(place, pull)
        width, shape = self.program.width, self.program.penalty.shape
        *others, walls = place.terms
        theta = place.theta.copy()
        theta[:width] = self.walls.nearest(theta[:width].ravel()).reshape(shape)
        self.walled.place(theta, pull - self.walled.padded(walls.gradient.reshape(shape)))
        return Standing(self.walled, others)


def is_chained(program: Scaled) -> bool:
    """Whether there are so many constraints that one coefficient can hardly move alone."""
    linear, classes = program.penalty.constraints, program.classes
    return linear is not None and len(linear.lower) >= MANY_CONSTRAINTS * classes


def objective_of(program: Scaled, smoothing: Smoothing) -> SmoothObjective:
    """The kind that suits the penalty."""
    penalty = program.penalty
    has_walls = isinstance(penalty.shrinkage, Lasso) or (penalty.boxed and not penalty.shrinkage)
    if is_chained(program) and has_walls and smoothing.kinks is None:
        return SmoothWalls(program, smoothing)
    return SmoothObjective(program, smoothing)
