"""The second paper's rules on linear models that are rounded to a code."""

import itertools
import math
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.optimize import LinearConstraint
from scipy.special import expit
from sklearn.base import clone
from sklearn.datasets import load_iris

import cvxmono as cm
from cvxmono.estimators.declared import coded
from cvxmono.papers.code import code_length
from tests.papers.test_saved import saved_again

pytestmark = pytest.mark.filterwarnings("ignore:.*could not have accepted")


def stream(rows, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, 4))
    return X, rng.random(rows) < expit(X @ [4, -3, 2, 0])


def test_the_prior_sums_to_almost_one_and_no_more():
    numbers = [m * 2.0 ** (e - m.bit_length()) for m in range(1, 2**6, 2) for e in range(-40, 41)]
    mass = 2 * sum(math.exp(-code_length([number])) for number in numbers)
    # Half of the mass is on 0. The rest has the chances that an exponent and a count of digits lie in these ranges.
    assert code_length([0.0]) == pytest.approx(math.log(2)) and mass == pytest.approx((1 - 8 / 89) * (1 - 2 / 8) / 2)
    few = [0.0, 1.0, -1.0, 0.5, 3.0]
    single = 2 * sum(math.exp(-code_length([number])) for number in few[1:])
    total = sum(math.exp(-code_length(vector)) for vector in itertools.product(few, repeat=3))
    assert total == pytest.approx(sum(single**count for count in range(4)) / 4)


@given(st.floats(allow_nan=False, allow_infinity=False))
def test_every_float_has_a_code(number):
    assert 0.69 < code_length([number]) == code_length([-number]) < 60


@pytest.mark.parametrize(("rule", "rows"), [("pac-bayes", 15_000), ("bernstein", 150_000)])
@pytest.mark.parametrize(("scale", "offset"), [(1, 0), ([1e-9, 1, 1e7, 3], [0, 1e6, -5e9, 2024])])
def test_it_promotes_whatever_the_columns_scales_and_offsets(rule, rows, scale, offset):
    X, y = stream(rows)
    X[:10] = np.random.default_rng(1).normal(size=(10, 4))  # so that the first model knows nothing
    X = X * scale + offset
    model = cm.MonotoneClassifier(rule=rule, start=10, growth=1.5).partial_fit(X, y)
    promotion = model.history_.promotions[-1]
    assert model.score(X, y) > 0.88 and promotion.value <= 0
    # The certificate is about the rounded model, and says how far that lies above the optimum.
    certificate, seen = model.certificate_, slice(promotion.rows)
    certificate.verify(X[seen], y[seen])
    assert np.array_equal(certificate.coef, model.coef_[0]) and 1e-6 < certificate.gap / certificate.upper < 0.1
    best = cm.RobustClassifier().fit(X[seen], y[seen]).certificate_
    assert certificate.lower == pytest.approx(best.upper, rel=2e-6)


def test_a_decision_pays_for_both_models():
    X, y = stream(9000)
    y[:10] = ~y[:10]
    model = cm.MonotoneClassifier(rule="pac-bayes", start=10, growth=2)
    models = [model.partial_fit(X[:10], y[:10]).estimator_]
    decision = model.partial_fit(X[10:], y[10:]).history_.promotions[0]
    fit, k = decision.fit_certificate, decision.rows
    thetas = np.append(fit.coef, fit.intercept), np.append(models[0].coef_, models[0].intercept_)
    new, old = (
        np.log(np.maximum(expit((2 * y[:k] - 1) * (X[:k] @ t[:4] + t[4])), 0.01)) / np.log(0.01) for t in thetas
    )
    nats = sum(code_length(theta) + math.log(2) for theta in thetas)
    assert decision.value == pytest.approx(np.mean(new - old) + cm.PacBayesRule().gap(k, np.var(new - old), nats))


def false_promotions():
    """The labels are coin flips, so every model errs on exactly half. The learner fits them all the same."""
    model, found = cm.MonotoneClassifier(cm.RobustClassifier(l2=1e-3), "error", "pac-bayes", start=10, growth=50), 0
    for rng in np.random.default_rng(0).spawn(5):
        found += len(model.fit(rng.normal(size=(500, 300)), rng.random(500) < 0.5).history_.promotions)
    return found


def test_a_challenger_that_only_fits_its_rows_is_not_promoted(monkeypatch):
    assert false_promotions() == 0
    monkeypatch.setattr(coded, "_divergence", lambda nats, model: 0.0)
    assert false_promotions() == 5


def test_the_risk_never_rises_in_runs_that_do_promote():
    population = cm.curves.Population(*stream(3000))
    model = cm.MonotoneClassifier(risk="log_loss", rule="pac-bayes", start=4, growth=2)
    curve = cm.curves.risk_curve(model, population, 20 * 2 ** np.arange(11), runs=20)
    assert curve.rising_share == 0 and np.mean(curve.runs[:, -1] < curve.runs[:, 0]) > 0.7


def test_a_regressor_guards_a_cap_that_is_a_power_of_two():
    X, _ = stream(40_000)
    y = 1e6 + 300 * X[:, 0] + 30 * X[:, 3] ** 2
    X[:30] = X[30:60]
    model = cm.MonotoneRegressor(rule="pac-bayes", start=30, growth=2).partial_fit(X, y)
    assert math.log2(model.risk_.cap) % 1 == 0 and model.history_.promotions and model.score(X, y) > 0.9
    assert saved_again(model).risk_ == model.risk_
    fixed = clone(model).set_params(risk=model.risk_).partial_fit(X[:100], y[:100])
    paid = model.history_[1].certificate.divergence - fixed.history_[1].certificate.divergence
    assert paid == pytest.approx(math.log(2098))


def test_many_classes_sparse_rows_chunks_and_pickles():
    X, y = cm.curves.Population(*load_iris(return_X_y=True)).draw(25_000, np.random.default_rng(0))
    template = cm.MonotoneClassifier(rule="pac-bayes", start=3, growth=2)
    whole, chunked = clone(template).partial_fit(X, y), clone(template)
    for part in np.split(np.arange(25_000), [1, 5, 700]):
        chunked = pickle.loads(pickle.dumps(chunked.partial_fit(sparse.csr_array(X[part]), y[part], [0, 1, 2])))
    assert whole.history_.promotions and whole.score(X, y) > 0.9
    assert np.array_equal(whole.coef_, chunked.coef_) and np.array_equal(whole.intercept_, chunked.intercept_)


@pytest.mark.parametrize(
    "settings",
    [
        {"bounds": (0.3, 0.31)},
        {"norm_bound": 0.7},
        {"loss": "hinge", "l1": 0.01},
        {"fit_intercept": False},
        {"ball": cm.Wasserstein(0.02, label_cost=2)},
        {"constraints": LinearConstraint([[1, 1, 0, 0]], 0.3, 0.3)},
    ],
)
def test_rounding_keeps_to_the_estimators_own_program(settings):
    X, y = stream(400)
    X[:, 3] = 7
    model = cm.MonotoneClassifier(cm.RobustClassifier(**settings), rule="bernstein", start=50, growth=2).fit(X, y)
    X, y = model.rows_seen()
    assert model.history_.verify(X, y).fits == 4
    for decision in model.history_:
        decision.fit_certificate.verify(X[: decision.rows], y[: decision.rows])
        assert decision.fit_certificate.gap < 0.1 * decision.fit_certificate.upper


@pytest.mark.filterwarnings("ignore:.*failed")
def test_a_constant_that_stands_in_for_a_failed_fit_has_a_code_too():
    X, y = stream(25_000)
    y[:10] = X[:10, 0] > 0
    model = cm.MonotoneClassifier(cm.RobustClassifier(l2=0), rule="pac-bayes", start=10, growth=2).partial_fit(X, y)
    assert model.history_[0].verdict == "failed" and model.history_.promotions


def test_a_count_cannot_cover_linear_models():
    for rule in cm.PacBayesRule(10), cm.BernsteinRule(10**9):
        with pytest.raises(cm.InputError, match="infinitely many"):
            cm.MonotoneClassifier(rule=rule).fit(*stream(60))


def test_counts_are_guarded_by_their_deviance():
    X, _ = stream(60_000)
    y = np.random.default_rng(0).poisson(np.exp(2 + X[:, 0] / 2))
    X[:40] = X[40:80]
    model = cm.MonotoneRegressor(cm.RobustRegressor("poisson"), rule="pac-bayes", start=40, growth=2).partial_fit(X, y)
    assert isinstance(model.risk_, cm.TweedieDeviance) and model.coef_ == pytest.approx([0.5, 0, 0, 0], abs=0.07)


@pytest.mark.parametrize("risk", [cm.ProperScore(), cm.ErrorRate(class_weight="balanced")])
def test_a_risk_that_the_rows_would_shape_is_refused(risk):
    with pytest.raises(cm.InputError, match="fixed before the rows"):
        cm.MonotoneClassifier(risk=risk, rule="pac-bayes").fit(*stream(60))
