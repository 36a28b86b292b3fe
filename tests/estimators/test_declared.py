import math
import pickle
from dataclasses import replace

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression

import cvxmono as cm
from cvxmono.program.losses.links import IDENTITY

SOLVERS = ["native", *(name for name in ("CLARABEL", "ECOS") if name in cp.installed_solvers())]
POOR = cm.Bounds(feature_norm=1, coef_norm=1, initial=[-1, 0])

pytestmark = pytest.mark.filterwarnings("ignore:.*could not have accepted")


def stream(rows, seed=0):
    """Unit rows near (y, 0), with 2% of the labels flipped."""
    rng = np.random.default_rng(seed)
    y = rng.choice([-1, 1], rows)
    X = np.column_stack([y, 0.2 * rng.normal(size=rows)])
    return X / np.linalg.norm(X, axis=1, keepdims=True), np.where(rng.random(rows) < 0.02, -y, y)


def hinge(solver="auto"):
    return cm.RobustClassifier("hinge", fit_intercept=False, solver=solver)


def radii(rows):
    return 2 / math.sqrt(rows)


def margins(rows):
    return 1 / rows


def test_algorithm_2_promotes_a_linear_model_under_every_solver():
    X, y = stream(400)
    runs = [cm.MonotoneClassifier(hinge(name), rule="ipm", delta=None, bounds=POOR, start=5) for name in SOLVERS]
    for model, solver in zip(runs, SOLVERS, strict=True):
        model.partial_fit(X, y)
        (promotion,) = model.history_.promotions
        assert promotion.rows == runs[0].history_.promotions[0].rows
        assert model.estimator_.solver_ == solver and model.guarded_risk(*stream(2000, seed=1)) < 0.05
        for decision in model.history_[1:]:
            k = decision.rows
            # L = 1/2 and B = X = 1.
            assert decision.radius == pytest.approx(1 / math.sqrt(k) + math.sqrt(math.log(2 * k) / (2 * k)), rel=1e-5)
            assert decision.margin == 2 / k
            decision.fit_certificate.verify(X[:k], y[:k])
        k = promotion.rows
        new, old = (np.maximum(1 - y[:k] * (X[:k] @ w), 0).mean() / 2 for w in (model.coef_[0], [-1, 0]))
        assert promotion.value == pytest.approx(new - old + 2 * promotion.radius, abs=1e-5)


@pytest.mark.parametrize("solver", SOLVERS)
def test_algorithm_1_solves_line_7_over_the_users_own_radii(solver):
    X, y = stream(300)
    rule = cm.TemplateRule(cm.TV, radii, margins)
    model = cm.MonotoneClassifier(hinge(solver), rule=rule, bounds=POOR, start=2, growth=1.5).partial_fit(X, y)
    assert model.history_.promotions and model.guarded_risk(*stream(2000, seed=1)) < 0.5
    assert model.estimator_.solver_ == solver
    for decision in model.history_[1:]:
        assert (decision.radius, decision.margin) == (radii(decision.rows), margins(decision.rows))
        assert decision.fit_certificate.objective.ball == cm.TV(min(decision.radius, 1))
        decision.fit_certificate.verify(X[: decision.rows], y[: decision.rows])


def test_algorithm_3_promotes_on_a_sparse_schedule():
    rng = np.random.default_rng(0)
    y = rng.choice([-1, 1], 40_000)
    X = (y * rng.uniform(0.95, 1, len(y)))[:, None]
    bounds = cm.Bounds(1, 1, initial=[-1])
    model = cm.MonotoneClassifier(hinge("native"), rule="tv", delta=None, bounds=bounds, start=2_500, growth=4)
    early, late = model.partial_fit(X, y).history_[1:]
    assert (early.verdict, late.verdict) == ("rejected", "promoted")
    paper = cm.TVRule(cm.PseudoDimension(1))
    assert (late.radius, late.margin) == (paper.radius(40_000), 2 / 40_000 + 2 / paper.rounded_levels(40_000))
    assert late.fit_certificate.objective.ball == cm.TV(late.radius) and model.coef_[0, 0] == pytest.approx(1, abs=1e-4)


def test_a_regressor_with_an_intercept_stays_within_the_norm_bound():
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (6000, 1))
    y = 0.5 * X[:, 0] + 1
    bounds = cm.Bounds(feature_norm=1, coef_norm=1, target=1.5, initial=[0, -1])
    model = cm.MonotoneRegressor(rule="ipm", bounds=bounds).fit(X, y)
    assert model.risk_.scale == pytest.approx((math.sqrt(2) + 1.5) ** 2, rel=1e-5)
    assert model.history_.promotions and math.hypot(*model.coef_, model.intercept_) == pytest.approx(1, abs=1e-5)
    seen, targets = model.rows_seen(0, model.history_.promotions[-1].rows)
    model.certificate_.verify(model.estimator_.design(seen), targets)


@pytest.mark.parametrize("name", [name for name, loss in cm.Loss.registry.items() if loss.task != "multiclass"])
def test_the_scaled_loss_fills_the_unit_interval_and_is_no_steeper_than_claimed(name):
    loss = cm.Loss.named(name)()
    kind, base = (cm.MonotoneClassifier, cm.RobustClassifier)
    if loss.task == "regression":
        kind, base = cm.MonotoneRegressor, cm.RobustRegressor
    model = kind(base(loss), rule="ipm", bounds=cm.Bounds(2, 3, 4, [0, 0]), start=1)
    if loss.link is not IDENTITY:
        with pytest.raises(cm.InputError, match="has a link"):
            model.fit([[1], [-1]], [1, 2])
        return
    model.fit([[1], [-1]], [1, -1])
    scores = np.linspace(-1, 1, 2001) * 3 * math.sqrt(5)
    targets = np.linspace(-4, 4, 9) if loss.task == "regression" else [-1, 1]
    values = np.array([loss.value(scores, np.full(2001, y)) for y in targets]) / model.risk_.scale
    steepest = np.abs(np.diff(values)).max() / (scores[1] - scores[0])
    assert values.min() >= 0 and 0.999 < values.max() <= 1
    assert 0.99 < steepest / model.risk_.norm_bound().lipschitz <= 1 + 1e-9
    # Two half-planes per row give at most 79 patterns on 6 rows, and 106 on 7.
    assert model.risk_.dimension_bound(1).dimension == (6 if loss.task == "regression" else 2)


def test_chunks_pickles_labels_and_layouts_give_the_same_run():
    X, y = stream(300)
    template = cm.MonotoneClassifier(rule="ipm", delta=None, bounds=replace(POOR, initial=[-1, 0, 0]), start=1)
    whole, chunked = clone(template).partial_fit(X, y), clone(template)
    labels = np.where(y > 0, "yes", "no")
    for part in np.split(np.arange(300), [1, 2, 40, 41]):
        chunked = pickle.loads(pickle.dumps(chunked.partial_fit(pd.DataFrame(X[part]), labels[part])))
        assert set(chunked.predict(pd.DataFrame(X))) <= set(labels[: part[-1] + 1])
    for other in chunked, clone(template).partial_fit(sparse.csr_array(X), y):
        assert [d.value for d in other.history_[1:]] == pytest.approx([d.value for d in whole.history_[1:]], abs=1e-5)
    assert np.allclose(chunked.predict_proba(pd.DataFrame(X)), whole.predict_proba(X), atol=1e-4)


def test_rows_normalised_in_single_precision_pass():
    X, y = stream(100)
    assert cm.MonotoneClassifier(hinge(), rule="ipm", bounds=POOR).fit(X.astype(np.float32), y).n_samples_seen_ == 100


@pytest.mark.parametrize(("x", "y", "cause"), [(1.01, 0, "feature_norm is 1"), (0, -2.5, "target is 2")])
def test_a_row_outside_the_bounds_is_refused_and_changes_nothing(x, y, cause):
    X = np.linspace(-1, 1, 80)[:, None]
    model = cm.MonotoneRegressor(rule="ipm", bounds=cm.Bounds(1, 1, 2)).partial_fit(X, X[:, 0])
    history = model.history_
    with pytest.raises(cm.InputError, match=cause):
        model.partial_fit([[0.5], [x]], [0.5, y])
    assert model.n_samples_seen_ == 80 and model.history_ is history


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (cm.MonotoneClassifier(rule="tv"), "Missing: feature_norm .*, coef_norm"),
        (cm.MonotoneClassifier(rule="ipm", bounds=cm.Bounds(feature_norm=1)), "Missing: coef_norm"),
        (cm.MonotoneRegressor(rule="ipm", bounds=cm.Bounds(1, 1)), "Missing: target"),
        (cm.MonotoneClassifier(rule="ipm", bounds=(1, 1)), "must be a cvxmono.Bounds"),
        (cm.MonotoneClassifier(rule="pac-bayes", bounds=cm.Bounds(1, 1)), "Leave out the bounds"),
        (cm.MonotoneClassifier(LogisticRegression(), rule="ipm", bounds=POOR), "RobustClassifier"),
        (cm.MonotoneClassifier(cm.RobustClassifier(l2=1), rule="ipm", bounds=POOR), "leave out l2"),
        (cm.MonotoneClassifier(risk="error", rule="ipm", bounds=POOR), "own loss"),
        (cm.MonotoneClassifier(rule="ipm", bounds=POOR), "then the intercept"),
        (cm.MonotoneClassifier(rule="ipm", bounds=cm.Bounds(1, 1, initial=[1, 1, 1])), "initial has norm"),
    ],
)
def test_what_is_missing_or_wrong_is_named(model, cause):
    with pytest.raises(cm.InputError, match=cause):
        model.fit(*stream(60))


def test_a_run_that_is_too_short_names_the_rows_needed():
    needed = cm.rows_needed(cm.TVRule(cm.PseudoDimension(2), delta=0.05), 1)
    with pytest.warns(cm.CvxmonoWarning, match=f"needs at least {needed:,} rows"):
        cm.MonotoneClassifier(hinge(), rule="tv", bounds=POOR).fit(*stream(70))
