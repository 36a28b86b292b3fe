"""Trains and scores the models of a finite class for the driver. A model is an index or a `Mixture`."""

import math
from collections.abc import Callable, Sequence
from numbers import Integral
from typing import Any, TypeAlias

import numpy as np
from scipy.special import rel_entr

from ...data.tables.arrays import Floats, as_floats
from ...errors import InputError
from ...gate.rules.driver import Learner, Proposal
from ...gate.rules.losses import Comparison, Losses
from ...program.balls import TV, Ball, Spread
from ..brackets import TIE, Brackets, preferred
from ..classes import HypothesisClass
from ..loss_ball import LossIPM
from ..space import WholeSpace, on_rows
from .mixtures import Mixture, best_mixture
from .sample import Sample
from .sums import Sums

Model: TypeAlias = int | Mixture
Base: TypeAlias = Callable[[Floats, int, Floats], Any]


def as_model(model: Any, hypotheses: int, name: str) -> Model:
    """Check an index, or a distribution over the hypotheses."""
    if isinstance(model, Integral) and 0 <= int(model) < hypotheses:
        return int(model)
    if np.ndim(model) == 0:
        raise InputError(f"{name} must be an index from 0 to {hypotheses - 1} or a distribution, not {model!r}.")
    return Mixture(as_distribution(model, hypotheses, name))


def as_distribution(weights: Any, hypotheses: int, name: str) -> Floats:
    """Check a distribution over the hypotheses."""
    checked = as_floats(weights, name)
    if len(checked) != hypotheses or checked.min() < 0 or abs(checked.sum() - 1) > 1e-6:
        raise InputError(f"{name} must hold {hypotheses} non-negative weights that sum to 1.")
    return checked / checked.sum()


class FiniteLearner(Learner[Model]):
    """Serves one run. Its sums move forward only, as the driver does.

    Args:
        sample: The losses.
        prior: A distribution over the hypotheses.
        propose: "best" or "mixture" to minimise the worst case over the rule's ball, or a base learner.
        solver: The cvxpy solver for mixtures.
    """

    def __init__(self, sample: Sample, prior: Floats, propose: str | Base = "best", solver: str | None = None) -> None:
        self._sample = sample
        self._prior = prior
        self._propose = propose
        self._solver = solver
        self._counted, self._counts = 0, np.zeros(sample.table.shape[1])
        self._own = Sums(len(prior))
        self._incumbent: Model | None = None
        self._against = Sums(len(prior))
        self._brackets: Brackets | None = None

    def propose(self, rows: int, ball: Any) -> Sequence[Proposal[Model]]:
        if self._propose == "mixture" and ball is not None:
            table, counts = self._seen(rows, ball)
            found = best_mixture(table, ball, counts, self._solver)
            mixture = Mixture(found.mixture)
            return [Proposal(mixture, rows, found, mixture)]
        if self._propose == "best" and isinstance(ball, LossIPM):
            if self._brackets is None or ball.table is not self._brackets.table:
                HypothesisClass(self._sample).check_table("LossIPM", ball.table, "Elsewhere use IPMRule.")
            brackets = self._brackets or Brackets.over(ball.table, np.zeros(ball.table.shape[1]))
            self._brackets, choice = brackets.least(ball, self.losses(0, 0, rows).weights)
            return [Proposal(choice.hypothesis, rows, choice, choice.hypothesis)]

        for block in self._sample.blocks(self._own.rows, rows):
            self._own.add(block)
        risks = self._own.totals / rows
        if callable(self._propose):
            model = as_model(self._propose(risks, rows, self._prior.copy()), len(risks), "The proposal")
        else:
            objectives = self._worst_cases(ball, risks, rows)
            model = preferred(objectives <= objectives.min() + TIE, risks)
        return [Proposal(model, rows, None, model)]

    def losses(self, model: Model, start: int, stop: int) -> Losses:
        table = self._sample.table if self._sample.known else self._sample.table[:, start:stop]
        values, variances = _moments(model, table)
        return Losses(values, self._count(start, stop), variances, self._divergence(model))

    def compare(self, challenger: Model, incumbent: Model, rows: int) -> Comparison:
        if self._propose == "mixture":  # The printed test needs a mixture's range, which the sums do not hold.
            return super().compare(challenger, incumbent, rows)
        if incumbent != self._incumbent:
            self._incumbent, self._against = incumbent, Sums(len(self._prior))
        sums = self._against
        for block in self._sample.blocks(sums.rows, rows):
            sums.add(block, *_moments(incumbent, block))

        if isinstance(challenger, Mixture):
            total = challenger.weights @ sums.totals
            square = challenger.weights @ sums.squares
            spread = None
        else:
            total, square = sums.totals[challenger], sums.squares[challenger]
            spread = float(sums.highest[challenger] - sums.lowest[challenger])
        return Comparison(
            challenger_risk=float(sums.base_total + total) / rows,
            incumbent_risk=sums.base_total / rows,
            variance=max(float(square / rows - (total / rows) ** 2), 0.0),
            spread=spread,
            divergence=self._divergence(challenger) + self._divergence(incumbent),
            random=isinstance(challenger, Mixture) or isinstance(incumbent, Mixture),
        )

    def _worst_cases(self, ball: Any, risks: Floats, rows: int) -> Floats:
        """Line 2 of Algorithm 1, or line 7 of Algorithm 3. A sure loser may get infinity."""
        if ball is None or (isinstance(ball, Ball) and ball.radius == 0):
            return risks
        if isinstance(ball, Spread):
            return risks + ball.radius * (self._own.highest - self._own.lowest)
        (table, counts), objectives = self._seen(rows, ball), np.full(len(risks), np.inf)
        # No worst case is below the mean, and TV's adversary can always put its radius on the largest loss.
        floors = risks + (ball.radius * (self._own.highest - risks) if isinstance(on_rows(ball), TV) else 0)
        for h in np.argsort(floors):
            if floors[h] > objectives.min() + TIE:
                break
            objectives[h] = ball.worst_case(table[h], counts).value
        return objectives

    def _seen(self, rows: int, ball: Any) -> tuple[Floats, Floats | None]:
        """The losses at the points that a ball ranges over, and how often each has arrived."""
        table = self._sample.table
        if self._sample.known:
            return table, self._count(0, rows)
        if isinstance(ball, WholeSpace):
            return np.column_stack([table[:, :rows], np.ones(len(table))]), np.append(np.ones(rows), 0.0)
        return table[:, :rows], None

    def _count(self, start: int, stop: int) -> Floats | None:
        if not self._sample.known:
            return None
        if start or stop < self._counted:
            return np.bincount(self._sample.rows[start:stop], minlength=len(self._counts)).astype(float)
        if stop == self._counted + 1:  # A decision at every row spends much of its time here.
            self._counts = self._counts.copy()
            self._counts[self._sample.rows[self._counted]] += 1
        elif stop > self._counted:
            fresh = np.bincount(self._sample.rows[self._counted : stop], minlength=len(self._counts))
            self._counts = self._counts + fresh
        self._counted = stop
        return self._counts

    def _divergence(self, model: Model) -> float:
        if isinstance(model, Mixture):
            return max(float(rel_entr(model.weights, self._prior).sum()), 0.0)
        return -math.log(self._prior[model]) if self._prior[model] else math.inf


def _moments(model: Model, table: Floats) -> tuple[Floats, Floats | None]:
    """A model's loss at each column, and for a mixture the variance over its draw."""
    if not isinstance(model, Mixture):
        return table[model], None
    # The weights sum to 1 only up to rounding.
    means = np.minimum(model.weights @ table, 1.0)
    return means, np.maximum(model.weights @ table**2 - means**2, 0.0)
