"""The front door for finite classes: turns names into a rule and a learner, and runs the driver."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ...data.arrays import Floats
from ...errors import CvxmonoWarning, InputError
from ...gate.betting import Betting
from ...gate.driver import Driver, Geometric, Proposal
from ...gate.history import History
from ...gate.planner import futility
from ...gate.rule import Rule
from ...solvers.cvxpy_call import as_solver
from ..algorithm2 import IPMRule, TableIPMRule
from ..algorithm3 import PublishedTVRule, TVRule
from ..bernstein import BernsteinRule
from ..margin import MarginRule
from ..pac_bayes import PacBayesRule
from ..rademacher import Massart
from .empirical import EmpiricalRademacher
from .learner import Base, FiniteLearner, Model, as_distribution, as_model
from .mixtures import Gibbs
from .run import FiniteRun
from .sample import Sample

# The settings that each rule takes.
RULES = {
    "ipm": {"delta", "rademacher", "screen"},
    "tv": {"delta", "rademacher", "levels", "ball"},
    "tv-published": {"delta", "rademacher", "levels", "ball"},
    "pac-bayes": {"delta", "exponent", "rho"},
    "bernstein": {"delta"},
    "betting": {"delta", "refund"},
}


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

    run = _Setup(rule, settings, first, int(start), checkpoints, base, weights, solver).run(sample, None)
    if run.note:
        warnings.warn(run.note, CvxmonoWarning, stacklevel=2)
    return run


@dataclass(frozen=True, eq=False)
class _Setup:
    rule: Any
    settings: dict[str, Any]
    first: Model
    start: int
    schedule: Callable[[int], int]
    propose: str | Base
    prior: Floats
    solver: str | None

    def run(self, sample: Sample, driver: Driver[Model] | None) -> FiniteRun:
        """Take the decisions that `driver` has not taken yet."""
        # A data-driven bound belongs to its sample, so the rule is made afresh.
        rule = _as_rule(self.rule, sample, dict(self.settings), self.solver, screen=self.propose == "best")
        driver = driver or Driver.begin(rule, Proposal(self.first, 0, None, self.first), self.start, self.schedule)
        learner = FiniteLearner(sample, self.prior, self.propose, self.solver)
        driver = replace(driver, rule=rule).advance(learner, len(sample.rows))
        note = "" if driver.incumbent else self._futility(rule, sample, learner, driver.history)
        resume = partial(self.run, driver=driver)
        return FiniteRun(driver.history, rule, note, _sample=sample, _prior=self.prior, _resume=resume)

    def _futility(self, rule: Rule[Any], sample: Sample, learner: FiniteLearner, history: History) -> str:
        rows = history[-1].rows if isinstance(rule, MarginRule) and len(history) > 1 else len(sample.rows)
        points = self.propose == "best" and isinstance(self.first, int)
        if isinstance(rule, PacBayesRule) and (not points or np.ptp(self.prior)):
            rule = replace(rule, hypotheses=1)  # The divergences could be as low as 0.
        if not sample.known:
            return futility(rule, rows)
        differences = sample.table - learner.losses(self.first, 0, 0).values
        gaining = differences[differences.min(axis=1) < 0]
        if not len(gaining):  # The run lacked a better hypothesis, not rows.
            return ""
        return futility(rule, rows, -gaining.min(), gaining.max(axis=1).min() if points else None)


def _as_rule(rule: Any, sample: Sample, settings: dict[str, Any], solver: str | None, *, screen: bool) -> Rule[Any]:
    if isinstance(rule, Rule):
        if settings:
            raise InputError(f"A Rule holds its own settings, so {', '.join(settings)} cannot be given beside it.")
        if isinstance(rule, TableIPMRule) and not np.array_equal(rule.table, sample.table):
            raise InputError("TableIPMRule must be built on the same table as the run.")
        if isinstance(rule, TableIPMRule) and rule.screened and not screen:
            raise InputError('Screening covers only propose="best". Give the rule screened=False.')
        return rule
    if not (isinstance(rule, str) and rule in RULES):
        raise InputError(f"rule must be one of {', '.join(map(repr, RULES))} or a Rule, not {rule!r}.")
    if unknown := settings.keys() - RULES[rule]:
        raise InputError(f"Rule {rule!r} takes {', '.join(sorted(RULES[rule]))}, but not {', '.join(sorted(unknown))}.")

    count = len(sample.table)
    if rule == "betting":
        return Betting(**settings)
    if rule == "pac-bayes":
        return PacBayesRule(count, **settings)
    if rule == "bernstein":
        return BernsteinRule(count, **settings)
    bound = settings.pop("rademacher", Massart(count))
    bound = EmpiricalRademacher(sample) if bound == "empirical" else bound
    if rule == "ipm":
        screened = settings.pop("screen", True) and screen
        if not sample.known:
            return IPMRule(bound, **settings)
        return TableIPMRule(bound, sample.table, solver or "SCIPY", screened, **settings)
    return (TVRule if rule == "tv" else PublishedTVRule)(bound, _levels(sample, settings), **settings)


def _levels(sample: Sample, settings: dict[str, Any]) -> int | None:
    if "levels" not in settings and sample.levels is None:
        raise InputError(
            "The rows cannot show how many values the loss can take. Give levels=M, such as 2 for the 0-1 loss, "
            "or levels=None for Algorithm 3's general variant."
        )
    levels = settings.pop("levels", sample.levels)
    if isinstance(levels, Integral) and levels < (found := len(np.unique(sample.table))):
        raise InputError(f"levels is {levels}, but the losses take {found} values.")
    return levels
