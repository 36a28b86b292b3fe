"""Each rule checks what its proof assumes: the sample space, the class, and the ball of its challengers."""

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linprog
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeClassifier

import cvxmono as cm

CONSTANTS = [[0, 1], [1, 0]]
TABLE = np.random.default_rng(0).integers(3, size=(12, 9)) / 2
ROWS = np.random.default_rng(1).integers(9, size=300)
X = np.random.default_rng(2).uniform(-0.7, 0.7, (200, 2))
BOUNDS = cm.Bounds(1, 1)

pytestmark = pytest.mark.filterwarnings("ignore:.*could not have accepted")


def functions(table):
    return [losses.item for losses in np.asarray(table, dtype=float)]


@pytest.mark.parametrize("table", [CONSTANTS, functions(CONSTANTS)])
@pytest.mark.parametrize("propose", ["best", "mixture"])
def test_a_point_that_never_arrived_counts(table, propose):
    run = cm.learn_finite(table, [1, 1, 1], cm.TemplateRule(cm.TV, 1.0, lambda k: 1 / k), propose=propose)
    assert run.verify().unchecked == () and not run.history.promotions
    assert all(d.value == 1 if propose == "best" else d.value >= 0.49 for d in run.history[1:])


@given(seed=st.integers(0, 1000), radius=st.floats(0.01, 1), rows=st.integers(1, 12))
def test_the_tv_value_is_that_of_the_primal_program_on_the_whole_space(seed, radius, rows):
    rng = np.random.default_rng(seed)
    table, sample = rng.random((3, 6)), rng.integers(6, size=rows)
    decision = cm.learn_finite(table, sample, cm.TemplateRule(cm.TV, radius, 0), start=rows).history[1]
    g, p = table[decision.label] - table[0], np.bincount(sample, minlength=6) / rows
    # q = p + added - removed
    limits = [(0, 1)] * 6 + [(0, share) for share in p]
    primal = linprog(np.r_[-g, g], [[1] * 6 + [0] * 6], [radius], [[1] * 6 + [-1] * 6], [0], limits)
    assert decision.value == pytest.approx(p @ g - primal.fun, abs=1e-7)
    assert decision.certificate.ball.worst_case(g, p).weights @ g == pytest.approx(decision.value)


@pytest.mark.parametrize("ball", [cm.KL, cm.ChiSquare, cm.CVaR])
def test_a_ball_that_only_reweights_waits_for_every_point_or_is_refused(ball):
    rule = cm.TemplateRule(ball, 0.05, 0.01)
    run = cm.learn_finite(CONSTANTS, [1] * 30 + [0] + [1] * 5, rule)
    assert run.verify().unchecked == () and [d.rows for d in run.history.promotions] == [31]
    assert run.history[30].value == 1 and "has not arrived" in run.history[30].note
    with pytest.raises(cm.InputError, match="only reweights"):
        cm.learn_finite(functions(CONSTANTS), [1, 1], rule)
    with pytest.raises(cm.InputError, match="only reweights"):
        cm.MonotoneClassifier(rule=rule, bounds=BOUNDS).fit(X, X[:, 0] > 0)


@dataclass(frozen=True)
class Contamination:
    """A ball from outside the package, which like the package's own leaves out a point of weight 0."""

    radius: float

    def worst_case(self, values, weights):
        values, shares = np.asarray(values), np.divide(weights, np.sum(weights))
        moved = (1 - self.radius) * shares + self.radius * (
            np.arange(len(values)) == np.where(shares > 0, values, -9).argmax()
        )
        return cm.WorstCase(moved @ values, moved, 0.0)


@pytest.mark.parametrize("table", [CONSTANTS, functions(CONSTANTS)])
def test_a_ball_of_your_own_covers_unseen_points_too(table):
    run = cm.learn_finite(table, [1] * 5, cm.TemplateRule(Contamination, 0.25, 0.01), start=5)
    assert run.history[1].value == pytest.approx(-0.75 + 0.25) and not run.verify().unchecked


def test_for_linear_models_the_ball_covers_the_declared_bounds():
    hinge, bounds = cm.RobustClassifier("hinge", fit_intercept=False), cm.Bounds(1, 1, initial=[-1])
    model = cm.MonotoneClassifier(hinge, rule=cm.TemplateRule(cm.TV, 0.6, 0.01), bounds=bounds, start=4)
    model.partial_fit([[1.0], [-1.0]] * 10, [1, -1] * 10)
    # The challenger w = 1 gains 1 on every row, and would lose 1 on the row (1, -1), which the bounds allow.
    assert [d.value for d in model.history_[1:]] == pytest.approx([0.2] * (len(model.history_) - 1), abs=1e-4)
    assert len(model.history_) > 3 and not model.history_.promotions


@pytest.mark.parametrize("table", [TABLE, functions(TABLE)])
@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"rule": cm.PacBayesRule(11)}, "counts 11 hypotheses, but the class has 12"),
        ({"rule": cm.BernsteinRule(11)}, "the class has 12"),
        ({"rule": cm.BernsteinRule(lambda k: 3)}, "the class has 12"),
        ({"rule": cm.IPMRule(cm.Massart(11))}, "Massart counts 11"),
        ({"rule": "tv", "levels": 3, "rademacher": cm.Massart(2)}, "Massart counts 2"),
        ({"rule": cm.PublishedTVRule(cm.Massart(2), 3)}, "Massart counts 2"),
        ({"rule": cm.TVRule(cm.Massart(12), levels=2)}, "take 3 values"),
        ({"rule": cm.TVRule(cm.PseudoDimension(0))}, "too small"),
        ({"rademacher": lambda k: 0.1 / math.sqrt(k)}, "too small"),
        ({"rademacher": cm.LinearNorm(0.1, 1, 1)}, "too small"),
        ({"rademacher": cm.EmpiricalRademacher(TABLE[:2], ROWS)}, "same hypotheses and rows"),
        ({"rademacher": cm.EmpiricalRademacher(TABLE, ROWS[::-1])}, "same hypotheses and rows"),
        ({"rule": cm.TemplateRule(partial(cm.LossIPM, TABLE[:, :8]), 0.1, 0), "propose": "gibbs"}, "LossIPM"),
    ],
)
def test_a_bound_that_misses_part_of_a_finite_class_is_refused(table, settings, cause):
    with pytest.raises(cm.InputError, match=cause):
        cm.learn_finite(table, ROWS, **settings)


def test_a_bound_must_hold_at_the_row_of_each_promotion():
    with pytest.raises(cm.InputError, match="too small"):
        cm.learn_finite(CONSTANTS, [1] * 100, rademacher=lambda k: 1.0 * (k > 50))


class Proved(cm.Rademacher):
    def of_signs(self, rows, level):
        return 0.01 / math.sqrt(rows)


@pytest.mark.parametrize(
    "bound",
    [
        cm.Massart(12),
        cm.Massart(99),
        cm.PseudoDimension(1),
        cm.EmpiricalRademacher(TABLE, ROWS),
        Proved(),
        lambda k: 0.5,
    ],
)
def test_a_bound_that_covers_the_class_or_brings_its_own_proof_is_taken(bound):
    assert cm.learn_finite(TABLE, ROWS[:200], rademacher=bound, schedule=2).verify().unchecked == ()


def test_copies_of_a_hypothesis_count_once():
    assert cm.learn_finite(CONSTANTS * 3, [1] * 400, cm.BernsteinRule(2), schedule=2).verify().unchecked == ()


@pytest.mark.parametrize("bounds", [None, BOUNDS])
@pytest.mark.parametrize("estimator", [DecisionTreeClassifier(), LogisticRegression()])
@pytest.mark.parametrize(
    "rule",
    [
        *("ipm", "tv", "pac-bayes", "bernstein"),
        *(cm.PacBayesRule(10), cm.PacBayesRule(), cm.BernsteinRule(10)),
        *(cm.IPMRule(cm.Massart(10)), cm.TVRule(cm.PseudoDimension(9)), cm.TemplateRule(cm.TV, 0.1, 0)),
    ],
)
def test_an_estimator_outside_the_class_is_refused(rule, estimator, bounds):
    with pytest.raises(cm.InputError, match="linear models only"):
        cm.MonotoneClassifier(estimator, rule=rule, bounds=bounds).fit(X, X[:, 0] > 0)


@pytest.mark.parametrize(
    ("rule", "cause"),
    [
        (cm.PacBayesRule(10), "infinitely many"),
        (cm.BernsteinRule(10), "infinitely many"),
        (cm.BernsteinRule(lambda k: k**2), "covering number is too small"),
        (cm.IPMRule(cm.Massart(10)), "infinitely many"),
        (cm.IPMRule(cm.LinearNorm(0.1, 1, 1)), "too small"),
        (cm.IPMRule(lambda k: 0.0), "too small"),
        (cm.IPMRule(lambda k: 1.0 * (k > 1000)), "too small"),
        (cm.IPMRule(cm.EmpiricalRademacher(TABLE, ROWS)), "finite class"),
        (cm.TVRule(cm.PseudoDimension(2)), "too small"),
        (cm.TVRule(cm.PseudoDimension(3), levels=2), "infinitely many values"),
        (cm.TableIPMRule(cm.Massart(12), TABLE), "finite sample space"),
        (cm.TemplateRule(partial(cm.LossIPM, TABLE), 0.1, 0), "finite sample space"),
    ],
)
def test_a_bound_that_misses_part_of_the_declared_class_is_refused(rule, cause):
    with pytest.raises(cm.InputError, match=cause):
        cm.MonotoneClassifier(rule=rule, bounds=BOUNDS).fit(X, X[:, 0] > 0)


@pytest.mark.parametrize("rule", [cm.IPMRule(cm.LinearNorm(0.5, 1, 1)), cm.TVRule(cm.PseudoDimension(2), ball=cm.TV)])
def test_a_bound_that_covers_the_declared_class_is_taken(rule):
    hinge = cm.RobustClassifier("hinge", fit_intercept=False)
    history = cm.MonotoneClassifier(hinge, rule=rule, bounds=BOUNDS, growth=2).fit(X, X[:, 0] > 0).history_
    assert len(history) == 3 and "sum up the rows" in rule.audit(history)[0]
    other = replace(history[1].fit_certificate.objective, ball=cm.TV(0.123))
    with pytest.raises(cm.CertificateError, match="not the rule's ball"):
        rule.audit([replace(history[1], fit_certificate=replace(history[1].fit_certificate, objective=other))])


def test_a_true_covering_number_serves_the_declared_class():
    model = cm.MonotoneClassifier(rule=cm.BernsteinRule(lambda k: (1 + 2 * k) ** 3), bounds=BOUNDS, growth=2)
    assert len(model.fit(X, X[:, 0] > 0).history_) == 3


@dataclass(frozen=True)
class OwnProof(cm.FormulaRule):
    def margin(self, rows):
        return 0.0

    def bound(self, rows, comparison):
        return 0.0, comparison.mean + 0.5


def test_a_rule_with_its_own_proof_takes_any_estimator():
    model = cm.MonotoneClassifier(DecisionTreeClassifier(), rule=OwnProof()).fit(X, X[:, 0] > 0)
    assert model.history_[-1].value == pytest.approx(0.5, abs=0.1)
