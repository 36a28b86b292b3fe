"""The front door for finite classes: turns names into a rule and a learner, and runs the driver."""

import warnings
from collections.abc import Callable
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ...errors import CvxmonoWarning, InputError
from ...gate.rules.driver import Geometric
from ...gate.rules.rule import Rule
from ...solvers.cvxpy_call import as_solver
from .learner import Base, as_distribution, as_model
from .mixtures import Gibbs
from .run import FiniteRun
from .sample import Sample
from .setup import Setup


def learn_finite(
    table: Any,
    rows: Any,
    rule: str | Rule[Any] = "ipm",
    initial: int | ArrayLike = 0,
    *,
    start: int = 1,
    schedule: float | Callable[[int], int] = 1.0,
    propose: str | Base = "best",
    prior: ArrayLike | None = None,
    risk: Any = None,
    solver: str | None = None,
    **settings: Any,
) -> FiniteRun:
    """Run Algorithm 1 on a finite class: serve `initial`, and replace it only when the rule accepts a challenger.

    Args:
        table: `table[h, z]` is the loss in [0, 1] of hypothesis h at point z, over the whole sample space. For an
            unknown space, a list of functions that each give a row's loss, or a list of fitted models.
        rows: The rows in arrival order: indices z for a table, anything for functions, a tuple (X, y) for models.
        rule: "ipm", "tv", "tv-published", "pac-bayes", "bernstein", "betting", or a `Rule`.
        initial: The start hypothesis: an index, or a distribution over the hypotheses.
        start: s, the row count of the first decision.
        schedule: The factor by which the row count grows between decisions, or a function that gives the next count.
            The default decides at every row.
        propose: The challenger. "best" minimises the worst case over the rule's ball, or the empirical risk if it has
            none; "mixture" does so over mixtures; "gibbs" is `Gibbs()`. A base learner of your own is a function of
            `(empirical risks, k, prior)` that returns an index or a distribution.
        prior: The prior of "pac-bayes" and of Gibbs posteriors; uniform by default.
        risk: The loss of fitted models; the error rate by default.
        solver: The cvxpy solver for the linear programs.
        **settings: Settings of a named rule. All take `delta`, the probability of any wrong promotion in the run:
            0.05 for "pac-bayes" and "betting", and for the others by default None, the papers' level 1/k.
            "ipm" and the two "tv" rules take `rademacher`: Massart's bound by default, "empirical" for (5) or (11),
            or your own. "ipm" takes `screen=False` to solve line 6 at every decision. The "tv" rules take `ball` for
            line 7, and `levels`: M, by default the table's count of values, or None for the general variant.
            "pac-bayes" takes `exponent` and `rho`, and "betting" takes `refund`.

    Warns:
        CvxmonoWarning: If the rule could not have accepted anything in so few rows.
    """
    sample = Sample.checked(table, rows, risk)
    count = len(sample.table)
    first = as_model(initial, count, "initial")
    weights = np.full(count, 1 / count) if prior is None else as_distribution(prior, count, "prior")
    if not (isinstance(start, Integral) and start >= 1):
        raise InputError(f"start must be a whole number of at least 1, not {start!r}.")
    if not (callable(propose) or propose in ("best", "mixture", "gibbs")):
        raise InputError(f'propose must be "best", "mixture", "gibbs" or a function, not {propose!r}.')
    solver = solver and as_solver(solver)
    checkpoints = schedule if callable(schedule) else Geometric(schedule)
    base = Gibbs() if propose == "gibbs" else propose

    setup = Setup(
        rule=rule,
        settings=settings,
        first=first,
        start=int(start),
        schedule=checkpoints,
        propose=base,
        prior=weights,
        solver=solver,
    )
    run = FiniteRun.of(setup, sample)
    if run.note:
        warnings.warn(run.note, CvxmonoWarning, stacklevel=2)
    return run
