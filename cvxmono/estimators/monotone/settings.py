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
    start = FIRST_ROWS if is_auto(model.start) else model.start
    if not (isinstance(start, int | np.integer) and start >= 1):
        raise InputError(f'start must be "auto" or a whole number of rows, at least 1, but is {model.start!r}.')
    if model.window is not None and not (isinstance(model.window, int | np.integer) and model.window >= FIRST_ROWS):
        raise InputError(f"window must be None or a whole number of rows, at least {FIRST_ROWS}, not {model.window!r}.")
    rule = Betting(model.delta, model.refund) if model.rule == "betting" else model.rule
    if model.bounds is not None or not isinstance(rule, Rule) or rule.needs_class:
        settings = {name: getattr(model, name) for name in ("delta", "risk", "bounds", "growth")} | {"estimator": base}
        plan = declared_plan(rule=rule, start=int(start), classes=classes, features=features, **settings)
    else:
        _check_estimators(model, base, task, classes)
        step = min(2 * int(start), SHORTEST_STEP)
        plan = Plan(
            rule=rule,
            schedule=Unhurried(step=step) if model.growth is None else Geometric(model.growth),
            risk=risk_for(base, task, risk or model.risk),
            start=int(start),
            train=partial(fit_copy, base),
            window=None if model.window is None else int(model.window),
            incumbent=model.incumbent,
            free=True,
        )
    asked = {"tolerance": model.tolerance, "guardrails": model.guardrails, "max_weight": model.max_weight}
    terms = Terms.checked(plan.rule, plan.risk, base, task, **asked) if isinstance(plan.rule, Betting) else None
    pacing = Pacing.BY_BATCH if terms is not None and model.shuffle else Pacing.IN_ORDER
    plan = replace(plan, base=base, terms=terms, pacing=pacing, by_schedule=model.growth is not None)
    used = {name: value or None for name, value in asked.items()} | {'risk="auc"': plan.risk.paired or None}
    refuse_unless_open(plan, window=model.window, incumbent=model.incumbent, **used)
    return plan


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
