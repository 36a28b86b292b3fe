"""The papers' own loop for the monotone estimators: a convex loss, declared bounds, and the rule's ball."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...data.matrices.design import with_constant
from ...errors import InputError
from ...gate.rules.driver import Geometric
from ...gate.rules.rule import Rule
from ...papers.algorithm2 import IPMRule
from ...papers.algorithm3 import PublishedTVRule, TVRule
from ...papers.bernstein import BernsteinRule
from ...papers.classes import HypothesisClass
from ...papers.pac_bayes import PacBayesRule
from ...papers.space import on_rows
from ...problem import Problem
from ...program.balls import TV, Ball, Spread
from ...program.losses.base import IDENTITY, Loss, as_loss
from ...solvers.search import expecting_constants
from ..plan import Plan
from ..robust.models import RobustClassifier, RobustRegressor
from .bounds import BoundedLoss, Bounds, signs
from .coded import coded_plan
from .model import BoundedModel

_NAMES = ("ipm", "tv", "tv-published", "pac-bayes", "bernstein")
# The rule sets the ball and the bounds set the class, so these are all that an estimator has left to choose.
_CHOICES = ("loss", "fit_intercept", "solver", "tol", "max_iter")
# A rule's bound is checked here at once, where no bound is trivial, and again at each checkpoint.
MANY_ROWS = 10**6


def declared_plan(
    *,
    rule: Any,
    delta: float | None,
    estimator: Any,
    risk: Any,
    bounds: Bounds | None,
    start: int,
    growth: float | None,
    classes: NDArray[Any] | None,
    features: int,
) -> Plan:
    """Turn a monotone estimator's settings into a run on linear models, within bounds or rounded to a code."""
    if not isinstance(rule, Rule) and rule not in _NAMES:
        raise InputError(f"rule must be 'betting', {', '.join(map(repr, _NAMES))} or a Rule, not {rule!r}.")
    base = _linear_model(estimator, RobustRegressor if classes is None else RobustClassifier)
    schedule = Geometric() if growth is None else Geometric(growth)
    rule = _rule_with_a_prior(rule, delta)
    if hasattr(rule, "price") and bounds is None:
        rule.check_class(HypothesisClass(prior=True), MANY_ROWS)
        return coded_plan(rule, base, risk, start, schedule, classes)

    choices = _choices(base)
    feature_norm, coef_norm, target = _declared(bounds, rule, regression=classes is None)
    if risk != "auto":
        raise InputError('With bounds the guarded risk is the estimator\'s own loss, so risk must stay "auto".')
    loss = _suitable_loss(choices["loss"], classes)
    guarded = BoundedLoss(loss, feature_norm, coef_norm, target, bool(choices["fit_intercept"]))
    initial = _initial(bounds, guarded, features)
    rule = _rule(rule, delta, guarded, features)
    proved = guarded.norm_bound(), guarded.dimension_bound(features)
    covers = partial(rule.check_class, HypothesisClass(bounds=proved, cover=partial(guarded.log_cover, features)))
    covers(MANY_ROWS)
    fitter = _Fitter(
        covers=covers,
        risk=guarded,
        classes=classes,
        initial=initial,
        solver=choices["solver"],
        tol=choices["tol"],
        max_iter=choices["max_iter"],
    )
    first = None if initial is None or (classes is not None and len(classes) < 2) else fitter.first
    return Plan(
        rule=rule, schedule=schedule, risk=guarded, start=start, train=fitter.train, first=first, check=guarded.check
    )


@dataclass(frozen=True, eq=False)
class _Fitter:
    covers: Callable[[int], None]
    risk: BoundedLoss
    classes: Any
    initial: Any
    solver: str
    tol: float
    max_iter: int | None

    def first(self, X: Any, y: NDArray[Any]) -> BoundedModel:
        return BoundedModel(self.initial, self.risk.loss, self.risk.fit_intercept, self.classes)

    def train(self, X: Any, y: NDArray[Any], ball: Ball | None) -> BoundedModel:
        """Line 2 of Algorithm 1, line 4 of Algorithm 2 or line 7 of Algorithm 3."""
        risk = self.risk
        if len(y) > 1:
            self.covers(len(y))
        # Problem can tell which label is +1 only if it sees both.
        targets = signs(y, self.classes) if self.classes is not None and np.all(y == y[0]) else y
        design, ball = with_constant(X, risk.fit_intercept), on_rows(ball) or TV(0.0)
        problem = Problem(design, targets, risk.loss, ball, norm_bound=risk.coef_norm, fit_intercept=False, copy=False)
        # The first radii leave only a constant model. That is the algorithm, and no slip of the user's.
        found = expecting_constants(problem.solve, self.solver, self.tol, max_iter=self.max_iter)
        return BoundedModel(
            theta=found.coef,
            loss_=risk.loss,
            fit_intercept=risk.fit_intercept,
            classes_=self.classes,
            certificate_=found.certificate,
            solver_=found.solver,
        )


def _linear_model(estimator: Any, kind: type[RobustRegressor | RobustClassifier]) -> Any:
    if estimator is None:
        return kind()
    if type(estimator) is not kind:  # a subclass could predict by more than its coefficients
        raise InputError(
            f"Bounds and the papers' rules cover linear models only, so estimator must be None or a {kind.__name__}, "
            f'not {estimator}. The default rule, "betting", takes any estimator and no bounds.'
        )
    return estimator


def _rule_with_a_prior(rule: Any, delta: float | None) -> Any:
    """These need no bounds. Any other rule is left as it is."""
    if rule == "pac-bayes":
        return PacBayesRule(exponent=1) if delta is None else PacBayesRule(delta=delta)
    return BernsteinRule(delta=delta) if rule == "bernstein" else rule


def _suitable_loss(name: Any, classes: NDArray[Any] | None) -> Loss:
    loss = as_loss(name)
    if classes is not None and len(classes) > 2:
        raise InputError(f"Only binary classification is supported with bounds, but y has {len(classes)} classes.")
    if loss.task != ("regression" if classes is None else "binary"):
        raise InputError(f"The {loss.name} loss does not suit {'regression' if classes is None else 'two classes'}.")
    if loss.link is not IDENTITY:
        raise InputError(
            f'With bounds the score must be the prediction, but the {loss.name} loss has a link. Try rule="pac-bayes".'
        )
    return loss


def _declared(bounds: Any, rule: Any, regression: bool) -> tuple[float, float, float]:
    """The largest norm of a row and of the coefficients, and the largest size of a target."""
    if not isinstance(bounds, Bounds | None):
        raise InputError(f"bounds must be a cvxmono.Bounds, not {bounds!r}.")
    meanings = {"feature_norm": "the largest norm of a row", "coef_norm": "the largest norm of the coefficients"}
    if regression:
        meanings["target"] = "the largest size of a target"
    if missing := [name for name in meanings if getattr(bounds, name, None) is None]:
        raise InputError(
            f"Rule {rule if isinstance(rule, str) else type(rule).__name__} needs declared bounds. Missing: "
            f"{', '.join(f'{name} ({meanings[name]})' for name in missing)}. "
            f"Pass bounds=Bounds({', '.join(f'{name}=...' for name in meanings)})."
        )
    declared: Any = bounds
    return declared.feature_norm, declared.coef_norm, declared.target if regression else 1.0


def _choices(estimator: Any) -> dict[str, Any]:
    defaults, given = type(estimator)().get_params(), estimator.get_params()
    del defaults["progress"]  # it has no bearing on the program
    if fixed := [name for name in defaults if name not in _CHOICES and repr(given[name]) != repr(defaults[name])]:
        raise InputError(
            f"With bounds the rule sets the ball and there is no penalty, so leave out {', '.join(fixed)}. "
            f"The estimator can choose {', '.join(_CHOICES)}."
        )
    return given


def _initial(bounds: Any, risk: BoundedLoss, features: int) -> Any:
    if bounds.initial is None:
        return None
    if len(bounds.initial) != features + risk.fit_intercept:
        wanted = "coefficients and then the intercept" if risk.fit_intercept else "coefficients"
        raise InputError(f"initial must hold {features} {wanted}, but has {len(bounds.initial)} numbers.")
    if (norm := math.hypot(*bounds.initial)) > risk.coef_norm * (1 + 1e-12):
        raise InputError(f"initial has norm {norm:.7g}, but the declared coef_norm is {risk.coef_norm:.7g}.")
    return np.array(bounds.initial)


def _rule(rule: Any, delta: float | None, risk: BoundedLoss, features: int) -> Rule[Any]:
    if rule == "ipm":
        return IPMRule(risk.norm_bound(), delta=delta)
    if rule == "tv":
        return TVRule(risk.dimension_bound(features), ball=TV, delta=delta)
    if rule == "tv-published":
        return PublishedTVRule(risk.dimension_bound(features), ball=Spread, delta=delta)
    return rule
