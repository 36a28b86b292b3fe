"""What every rule must do. A new rule is found by itself, and built from the names of its required arguments."""

import inspect
import pickle
from dataclasses import dataclass, replace

import numpy as np
import pytest
from sklearn.tree import DecisionTreeClassifier

import cvxmono as cm
from cvxmono.gate.rules.driver import Driver, Geometric, Proposal
from cvxmono.papers.finite.learner import FiniteLearner
from cvxmono.papers.finite.sample import Sample
from cvxmono.papers.margin import MarginRule
from tests.forgery import forged

TABLE = np.array([[1.0, 1, 0], [0, 0, 1]])
ROWS = np.random.default_rng(0).choice(3, 20_000, p=[0.5, 0.48, 0.02])
ARGUMENTS = {"rademacher": cm.Massart(2), "table": TABLE, "hypotheses": 2, "ball": cm.TV, "radii": 0.2, "margins": 0.1}

pytestmark = pytest.mark.filterwarnings("ignore:.*could not have accepted")


@dataclass(frozen=True)
class Hoeffding(cm.FormulaRule):
    """A rule from outside the package."""

    hypotheses: int

    def margin(self, rows):
        return 0.0

    def bound(self, rows, comparison):
        radius = np.sqrt(2 * np.log(self.hypotheses**2 * rows * (rows + 1) / 0.05) / rows)
        return radius, comparison.mean + radius


def family(parent):
    return {parent}.union(*map(family, parent.__subclasses__()))


RULES = [
    kind
    for kind in sorted(family(cm.Rule), key=lambda kind: kind.__name__)
    if kind is Hoeffding or (kind.__module__.startswith("cvxmono") and not inspect.isabstract(kind))
]


@pytest.fixture(params=RULES, ids=lambda kind: kind.__name__)
def rule(request):
    parameters = inspect.signature(request.param).parameters.values()
    return request.param(
        **{p.name: ARGUMENTS[p.name] for p in parameters if p.name in ARGUMENTS and p.default in (p.empty, None)}
    )


def record(history):
    return [(d.rows, d.verdict, d.label, pytest.approx(d.evidence)) for d in history]


def test_every_rule_is_found_and_exported():
    assert len(RULES) >= 9
    assert all(getattr(cm, kind.__name__) is kind for kind in RULES if kind is not Hoeffding)


def test_it_promotes_a_far_better_model_with_a_certificate(rule):
    run = cm.learn_finite(TABLE, ROWS, rule, schedule=1.5)
    run.verify()
    (promotion,) = run.history.promotions
    assert run.hypotheses[-1] == 1 and promotion.evidence >= promotion.threshold and promotion.radius is not None
    assert promotion.rows >= cm.rows_needed(rule, 1.0)
    assert all(d.evidence < d.threshold or d.note for d in run.history if d.verdict == "rejected")


@pytest.mark.parametrize("challenger", [0, 1])
def test_it_keeps_an_incumbent_that_is_no_worse(rule, challenger):
    if isinstance(rule, cm.TableIPMRule):
        rule = cm.TableIPMRule(rule.rademacher, TABLE, screened=False)
    run = cm.learn_finite(TABLE, ROWS, rule, initial=1, start=10, schedule=1.5, propose=lambda *_: challenger)
    assert len(run.history) > 10 and not run.history.promotions


def test_chunks_and_pickles_change_nothing_and_old_states_stay_as_they_were(rule):
    def learner():
        return FiniteLearner(Sample.checked(TABLE, ROWS), np.ones(2) / 2)

    driver = first = Driver.begin(rule, Proposal(0, 0), 1, Geometric(1.5))
    for rows in 1, 7, 8, 100, 3000:
        before = pickle.dumps(driver.state)
        advanced = driver.advance(learner(), rows)
        assert pickle.dumps(driver.state) == before
        driver = advanced if isinstance(rule, Hoeffding) else pickle.loads(pickle.dumps(advanced))
    assert record(first.advance(learner(), 3000).history) == record(driver.history)


def test_a_decision_never_depends_on_later_rows(rule):
    flipped = np.r_[ROWS[:50], np.full(500, 2)]
    first, second = (cm.learn_finite(TABLE, rows, rule, schedule=1.2).history for rows in (ROWS[:550], flipped))
    assert record(d for d in first if d.rows <= 50) == record(d for d in second if d.rows <= 50)


def test_its_record_verifies_and_a_changed_verdict_does_not(rule):
    run = cm.learn_finite(TABLE, ROWS, rule, schedule=3)
    assert run.history.verify().promotions == 1
    for index, decision in enumerate(run.history[1:], 1):
        other = replace(decision, verdict="rejected" if decision.verdict == "promoted" else "promoted")
        with pytest.raises(cm.CertificateError):
            forged(run.history, index, other).verify()


def test_a_rule_of_the_package_takes_a_tree_only_if_it_judges_on_fresh_rows(rule):
    X = np.random.default_rng(0).normal(size=(600, 3))
    try:
        history = cm.MonotoneClassifier(DecisionTreeClassifier(), rule=rule).fit(X, X[:, 0] * X[:, 1] > 0).history_
    except cm.InputError:
        assert rule.needs_class
    else:
        assert len(history) > 1 and not rule.needs_class
        assert isinstance(rule, Hoeffding) or all(d.rows > d.trained_on for d in history.promotions)
        assert isinstance(rule, Hoeffding) or not isinstance(rule, MarginRule)
