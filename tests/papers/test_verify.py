"""`FiniteRun.verify` takes every honest run, and catches a change to any one field of its history."""

from dataclasses import fields, is_dataclass, replace
from functools import partial

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import cvxmono as cm
from cvxmono.gate.record.decision import GuardrailResult
from tests.forgery import forged

TABLE = np.array([[1.0, 1, 0, 1], [0, 1, 1, 0.5], [0, 0, 1, 0.5], [0.5, 0.5, 0.5, 0]])
ROWS = np.random.default_rng(0).choice(4, 9000, p=[0.6, 0.34, 0.05, 0.01])
RUNS = {
    **{name: {"rule": name} for name in ("ipm", "tv", "tv-published", "pac-bayes", "bernstein", "betting")},
    "unscreened": {"screen": False},
    "unknown space": {"table": [losses.item for losses in TABLE]},
    "mixtures": {"rule": "tv", "propose": "mixture"},
    "gibbs": {"rule": "pac-bayes", "propose": "gibbs"},
    "template": {"rule": cm.TemplateRule(cm.TV, lambda k: 2 / np.sqrt(k), 0.01)},
    "template of mixtures": {"rule": cm.TemplateRule(cm.Spread, lambda k: 2 / np.sqrt(k), 0.01), "propose": "mixture"},
    "template over losses": {"rule": cm.TemplateRule(partial(cm.LossIPM, TABLE), lambda k: 2 / np.sqrt(k), 0.01)},
}
# The seal has a test of its own, and an empty tuple does not show what it could hold.
OTHER_VALUES = {"seal": [], "guardrails": [(GuardrailResult("auc", 0.1),)]}

pytestmark = pytest.mark.filterwarnings("ignore:.*could not have accepted")


def learn(name, rows=ROWS, schedule=4):
    return cm.learn_finite(**{"table": TABLE, "rows": rows, "schedule": schedule} | RUNS[name])


def changes(value):
    """Other values of the same kind, and for a certificate each change to one of its own fields."""
    if value is None:
        return [0.5, 1]
    if isinstance(value, str):
        return sorted({"promoted", "rejected", "failed", "started"} - {value})
    if isinstance(value, bool):
        return [not value]
    if isinstance(value, int):
        return [value + 1, value - 1, None]
    if isinstance(value, float):
        return [value + 0.01, value - 0.01, None, np.nan] if np.isfinite(value) else [1.0]
    if isinstance(value, np.ndarray):
        return [value + 0.01 * (np.arange(value.size).reshape(value.shape) + 1)] * bool(value.size)
    if isinstance(value, cm.Rule):
        return [None, cm.Betting(0.5), cm.PacBayesRule(99)]
    if isinstance(value, tuple):
        return [(*value, (1, 1.0))]
    if not is_dataclass(value) or isinstance(value, cm.Ball):
        return []
    names = [field.name for field in fields(value) if field.name != "solver"]
    inner = [(name, other) for name in names for other in changes(getattr(value, name))]
    return [None, "a proof"] + [replace(value, **{name: other}) for name, other in inner if other is not None]


@pytest.mark.parametrize("name", RUNS)
def test_a_change_to_any_one_field_is_caught(name):
    run = learn(name)
    assert len(run.verify().unchecked) == (name == "tv-published") and run.history.promotions
    promoted = next(index for index, decision in enumerate(run.history) if decision.verdict == "promoted")
    for index in {0, 1, promoted, len(run.history) - 1}:
        decision = run.history[index]
        for field in fields(decision):
            for other in OTHER_VALUES.get(field.name, changes(getattr(decision, field.name))):
                with pytest.raises(cm.CertificateError):
                    replace(run, history=forged(run.history, index, replace(decision, **{field.name: other}))).verify()
                    pytest.fail(f"Decision {index} passed with {field.name} = {other!r}.")
        with pytest.raises(cm.CertificateError, match="seal"):
            replace(run, history=cm.History(replace(d, seal="0") if d is decision else d for d in run.history)).verify()
        for copies in [], [decision, decision]:
            with pytest.raises(cm.CertificateError):
                replace(run, history=forged(run.history, index, *copies)).verify()


@pytest.mark.parametrize("name", [name for name in RUNS if name != "betting"])
def test_the_certificates_alone_show_a_changed_verdict_or_number(name):
    run = learn(name)
    assert run.rule.audit(run.history)
    for decision in run.history[1:]:
        for field in "verdict", "evidence", "threshold", "radius", "margin", "value", "note", "trained_on":
            for other in changes(getattr(decision, field)):
                with pytest.raises(cm.CertificateError):
                    run.rule.audit([replace(decision, **{field: other})])


def test_a_lower_bound_cannot_promote():
    run = learn("ipm")
    refused = run.history[1]
    lie = replace(refused.certificate, lower=-3.0)
    with pytest.raises(cm.CertificateError, match="too weak"):
        run.rule.audit([replace(refused, certificate=lie, value=-3.0, evidence=3.0, verdict="promoted")])


@pytest.mark.parametrize("name", RUNS)
def test_verify_calls_no_solver(name, monkeypatch):
    run = learn(name, ROWS[:700], 2)
    monkeypatch.delattr(cp.Problem, "solve")
    assert run.verify().decisions == len(run.history)


@settings(max_examples=25)
@given(seed=st.integers(0, 10_000), levels=st.sampled_from([2, 3, 1000]), solver=st.sampled_from(["SCIPY", "CLARABEL"]))
def test_line_4_is_proved_on_tables_full_of_ties(seed, levels, solver):
    rng = np.random.default_rng(seed)
    table = rng.integers(levels, size=(6, 5)) / (levels - 1)
    run = cm.learn_finite(table, rng.integers(5, size=150), screen=False, schedule=1.7, solver=solver)
    assert run.extend(rng.integers(5, size=150)).verify().unchecked == ()


def test_a_learner_of_your_own_is_not_run_again():
    rng = np.random.default_rng(0)
    for rule in "pac-bayes", "betting":
        run = cm.learn_finite(TABLE, ROWS[:900], rule, schedule=1.5, propose=lambda *_: int(rng.integers(4)))
        assert "a function of your own" in run.verify().unchecked[0]
