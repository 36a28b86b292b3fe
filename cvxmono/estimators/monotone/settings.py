"""Turns a monotone estimator's settings into the plan of its run, and refuses those that do not fit together."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import get_tags

from ...errors import InputError
from ...gate.referee.betting import Betting
from ...gate.referee.terms import Terms
from ...gate.rules.driver import Geometric
from ...gate.rules.rule import Rule
from ...gate.scoring.objectives import is_auto, risk_for
from ...gate.scoring.risks import Risk
from ...gate.scoring.scorer import check_fitted
from .. import intake
from ..declared.setup import declared_plan
from ..plan import Pacing, Plan, Unhurried
from .fitting import fit_copy

FIRST_ROWS = 50  # behind the first model, or at least so many for start="auto"
SHORTEST_STEP = 100  # between the first checkpoints


def plan_of(model: Any, base: Any, task: str, classes: NDArray[Any] | None, features: int, risk: Risk | None) -> Plan:
    """The plan for an estimator's present settings. `risk` is the one that a running stream was asked for."""
    start = _checked_start(model.start)
    window = _checked_window(model.window)
    rule = Betting(model.delta, model.refund) if model.rule == "betting" else model.rule
    if model.bounds is not None or not isinstance(rule, Rule) or rule.needs_class:
        plan = declared_plan(
            rule=rule,
            delta=model.delta,
            estimator=base,
            risk=model.risk,
            bounds=model.bounds,
            start=start,
            growth=model.growth,
            classes=classes,
            features=features,
        )
    else:
        _check_estimators(model, base, task, classes)
        plan = Plan(
            rule=rule,
            schedule=Unhurried(step=min(2 * start, SHORTEST_STEP)) if model.growth is None else Geometric(model.growth),
            risk=risk_for(base, task, risk or model.risk),
            start=start,
            train=partial(fit_copy, base),
            window=window,
            incumbent=model.incumbent,
            free=True,
        )
    plan = replace(plan, base=base, by_schedule=model.growth is not None, pacing=Pacing.IN_ORDER)
    return _with_terms(plan, model, task)


def _with_terms(plan: Plan, model: Any, task: str) -> Plan:
    """With what the referee asks of a promotion. Other rules have no referee, and refuse its settings."""
    asked = {"tolerance": model.tolerance, "guardrails": model.guardrails, "max_weight": model.max_weight}
    if isinstance(plan.rule, Betting):
        terms = Terms.checked(plan.rule, plan.risk, plan.base, task, **asked)
        plan = replace(plan, terms=terms, pacing=Pacing.BY_BATCH if model.shuffle else Pacing.IN_ORDER)
    asked['risk="auc"'] = plan.risk.paired
    used = {name: value for name, value in asked.items() if value}
    refuse_unless_open(plan, window=model.window, incumbent=model.incumbent, **used)
    return plan


def _checked_start(start: Any) -> int:
    if is_auto(start):
        return FIRST_ROWS
    if not (isinstance(start, int | np.integer) and start >= 1):
        raise InputError(f'start must be "auto" or a whole number of rows, at least 1, but is {start!r}.')
    return int(start)


def _checked_window(window: Any) -> int | None:
    if window is None:
        return None
    if not (isinstance(window, int | np.integer) and window >= FIRST_ROWS):
        raise InputError(f"window must be None or a whole number of rows, at least {FIRST_ROWS}, not {window!r}.")
    return int(window)


def refuse_unless_open(plan: Plan, **given: Any) -> None:
    """Refuse what only the betting rule's proof allows."""
    if not (plan.free and plan.terms) and (used := [name for name in given if given[name] is not None]):
        raise InputError(
            f"{', '.join(used)} needs the betting rule with no bounds. The proof of {type(plan.rule).__name__} here "
            "counts on unweighted, independent rows that are all kept, and on challengers that are trained on them."
        )


def _check_estimators(model: Any, base: Any, task: str, classes: NDArray[Any] | None) -> None:
    if isinstance(base, type) or not hasattr(base, "fit"):
        raise InputError(f"estimator must be an instance of a scikit-learn {task}, not {base!r}.")
    if model.estimator is not None and get_tags(base).estimator_type not in (None, task):
        raise InputError(f"{type(model).__name__} needs a {task}, which {base} is not.")
    if model.estimator is not None and classes is not None and len(classes) > 2:
        intake.check_multiclass(base)
    if model.incumbent is not None:
        check_fitted(model.incumbent)
