"""Standard errors against statsmodels, and intervals against simulation."""

import pickle
from dataclasses import dataclass

import cvxpy as cp
import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.optimize import LinearConstraint
from sklearn.pipeline import make_pipeline

import cvxmono as cm
from tests.inference.samples import coverage, draw, inferred

LOG = sm.families.links.Log()
FAMILIES = {
    "squared": sm.families.Gaussian(),
    "logistic": sm.families.Binomial(),
    "binomial": sm.families.Binomial(),
    "poisson": sm.families.Poisson(),
    "gamma": sm.families.Gamma(LOG),
    "tweedie": sm.families.Tweedie(LOG, 1.5),
}


@pytest.mark.filterwarnings("ignore:cov_type not fully supported")
@pytest.mark.parametrize("clustered", [False, True])
@pytest.mark.parametrize("extras", [False, True])
@pytest.mark.parametrize("loss", FAMILIES)
def test_each_glm_matches_statsmodels(loss, extras, clustered):
    (X, y), rng = draw(loss, 600, 0, columns=4), np.random.default_rng(1)
    X = X * [1, 100, 0.01, 1] + [0, 5000, 0, 2]
    weights, offset = (rng.uniform(0.2, 5, 600), rng.normal(size=600) / 3) if extras else (None, None)
    groups = rng.integers(30, size=600) if clustered else None
    found = inferred(X, y, loss, sample_weight=weights, offset=offset, groups=groups)

    peer = sm.GLM(y, sm.add_constant(X, prepend=False), FAMILIES[loss], offset=offset, var_weights=weights)
    form = {"cov_type": "cluster", "cov_kwds": {"groups": groups}} if clustered else {"cov_type": "HC0"}
    peer = peer.fit(tol=1e-12, **form)
    assert_allclose(found.std_errors, peer.bse, rtol=5e-4)
    assert np.all(np.abs(found.estimates - peer.params) < 5e-4 * np.maximum(np.abs(peer.params), 10 * peer.bse))


def test_many_classes_match_statsmodels_in_their_contrasts():
    X, y = draw("multinomial", 800, 0, columns=3)
    found, peer = inferred(X, y, "multinomial"), sm.MNLogit(y, sm.add_constant(X, prepend=False))
    peer = peer.fit(cov_type="HC0", disp=False)
    contrasts = np.kron(np.eye(4), [[-1, 1, 0], [-1, 0, 1]])
    assert_allclose(contrasts @ found.estimates.ravel(), peer.params.ravel(), atol=2e-3)
    assert_allclose(np.sqrt(np.diag(contrasts @ found.covariance @ contrasts.T)), peer.bse.ravel(), rtol=1e-3)
    assert_allclose(found.estimates.sum(axis=1), 0, atol=1e-12)


@pytest.mark.parametrize("ball", [cm.TV(0), cm.ChiSquare(0.05), cm.Wasserstein(0.05)], ids=str)
def test_weights_as_repeats_are_repeated_rows(ball):
    X, y = draw("logistic", 500, 0, columns=3)
    counts = np.random.default_rng(0).integers(4, size=500)
    weighted = inferred(X, y, "logistic", ball, sample_weight=counts, options={"repeats": True})
    repeated = inferred(X.repeat(counts, axis=0), y.repeat(counts), "logistic", ball)
    assert_allclose(weighted.std_errors, repeated.std_errors, rtol=5e-3)


@settings(max_examples=15, deadline=None, derandomize=True)
@given(
    st.sampled_from(["squared", "logistic", "absolute"]),
    st.sampled_from([cm.TV(0), cm.TV(0.02), cm.CVaR(0.3), cm.KL(0.05)]),
    st.integers(-6, 6),
    st.booleans(),
)
def test_units_order_containers_and_absent_rows_change_nothing(loss, ball, power, held_sparse):
    X, y = draw(loss, 400, 3, columns=3)
    expected, units = inferred(X, y, loss, ball).std_errors, np.array([10.0**power, 1, 3])
    other = np.vstack([X[::-1], X[:5]]) * units
    weights = np.append(np.full(400, 7.0), np.zeros(5))
    other = sparse.csr_array(other) if held_sparse else other
    found = inferred(other, np.append(y[::-1], y[:5]), loss, ball, sample_weight=weights)
    assert_allclose(found.std_errors * np.append(units, 1), expected, rtol=0.03)
    assert not found.influence[400:].any() and np.isnan(found.held_out[400:]).all()


@dataclass(frozen=True)
class Formless(cm.ChiSquare):
    """As a ball of one's own, which does not tell its divergence."""

    def form(self, shares):
        return None


def test_a_ball_without_a_form_is_read_off_its_weights():
    X, y = draw("squared", 500, 0, columns=3)
    own, known = (inferred(X, y, "squared", kind(0.5)) for kind in (Formless, cm.ChiSquare))
    assert_allclose(own.std_errors, known.std_errors, rtol=0.01)
    assert np.corrcoef(own.influence.ravel(), known.influence.ravel())[0, 1] > 0.999


def test_an_equation_is_a_smaller_model():
    X, y = draw("poisson", 400, 0, columns=3)
    same = LinearConstraint([[1, -1, 0]], 0, 0)
    found = inferred(X, y, "poisson", constraints=same, bounds=([-9, -9, 0.1], [9, 9, 0.1]))
    smaller = inferred(X[:, :2].sum(axis=1, keepdims=True), y, "poisson", offset=0.1 * X[:, 2])
    assert_allclose(found.std_errors, smaller.std_errors[[0, 0, 0, 1]] * [1, 1, 0, 1], rtol=1e-3, atol=1e-9)


@pytest.mark.parametrize(
    ("loss", "ball"),
    [
        ("squared", cm.TV(0.1)),
        ("squared", cm.CVaR(0.7)),
        ("squared", cm.Wasserstein(0.5)),
        ("logistic", cm.KL(0.1)),
        ("logistic", cm.Wasserstein(0.03, label_cost=0.5)),
        ("absolute", cm.CVaR(0.5)),
        ("absolute", cm.ChiSquare(0.5)),
        (cm.Quantile(0.8), cm.TV(0)),
        ("hinge", cm.Wasserstein(0.05, norm=1)),
    ],
    ids=str,
)
def test_intervals_cover_and_errors_are_the_spread_of_the_estimates(loss, ball):
    results = [inferred(*draw(loss, 1000, seed, columns=5), loss, ball) for seed in range(70)]
    assert 0.91 <= coverage(results) <= 0.99
    spread = np.std([found.estimates for found in results], axis=0)
    assert np.mean([found.std_errors / spread for found in results]) == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize("ball", [cm.TV(0), cm.TV(0.05), cm.CVaR(0.5), cm.KL(0.1)], ids=str)
def test_groups_that_share_their_noise(ball):
    groups, results = np.arange(1000) % 250, []
    for seed in range(60):
        (X, y), (common, shared) = draw("squared", 1000, seed, 4), draw("squared", 250, 1000 + seed, 4)
        results.append(inferred(X + 2 * common[groups], y + 2 * shared[groups], "squared", ball, groups=groups))
    assert 0.9 <= coverage(results) <= 0.99


@pytest.mark.parametrize("ball", [cm.TV(1), cm.KL(0.1)], ids=str)
def test_a_few_fixed_groups_whose_rows_are_independent(ball):
    groups, results = np.arange(1200) % 3, []
    for seed in range(80):
        X, y = draw("squared", 1200, seed, columns=3)
        y += X[:, 0] * np.array([-1, 1, 0])[groups]
        results.append(inferred(X, y, "squared", ball, groups=groups, options={"clusters": False}))
    assert 0.91 <= coverage(results) <= 0.99


@pytest.mark.parametrize(
    ("loss", "expression"),
    [("absolute", lambda z, y: cp.abs(z - y)), (cm.Huber(1.0), lambda z, y: cp.huber(z - y) / 2)],
    ids=["kinked", "smooth"],
)
def test_a_loss_from_cvxpy_has_the_errors_of_the_built_in_one(loss, expression):
    X, y = draw(loss, 400, 0, columns=3)
    found, expected = inferred(X, y, cm.Loss.from_cvxpy(expression)), inferred(X, y, loss)
    assert_allclose(found.std_errors, expected.std_errors, rtol=0.03)
    assert_allclose(found.held_out, expected.held_out, atol=0.02)


@pytest.mark.parametrize(
    ("known", "expression"),
    [(cm.KL(0.05), lambda q, p: cp.sum(cp.rel_entr(q, p))), (cm.TV(0.05), lambda q, p: cp.norm1(q - p) / 2)],
    ids=["smooth", "jumping"],
)
def test_a_ball_from_cvxpy_has_the_errors_of_the_built_in_one(known, expression):
    X, y = draw("logistic", 300, 0, columns=3)
    ball = cm.Ball.from_cvxpy(expression, 0.05)
    found, expected = (inferred(X, y, "logistic", each) for each in (ball, known))
    assert_allclose(found.std_errors, expected.std_errors, rtol=0.05)


def test_a_ball_that_looks_at_more_than_the_losses_is_refused():
    X, y = draw("squared", 100, 0, columns=2)
    ball = cm.Ball.from_cvxpy(lambda q, p: cp.sum_squares(cp.multiply(np.linspace(1, 30, len(p)), q - p)), 0.01)
    with pytest.raises(cm.InputError, match="by its loss alone"):
        inferred(X, y, "squared", ball)


@pytest.mark.parametrize("loss", ["poisson", "tweedie"])
@pytest.mark.parametrize("reference", [False, True])
def test_a_category_with_no_events_gets_no_interval(loss, reference):
    X, y = draw(loss, 400, 0, columns=2)
    empty = (y == 0) & (np.arange(400) % 4 == 0)
    X = np.column_stack([X, empty != reference])
    with pytest.raises(cm.InputError, match=r"column 2.* no finite optimum"):
        inferred(X, y, loss)
    assert np.isfinite(inferred(X, y, loss, l2=0.01).std_errors).all()


def test_a_column_that_moves_zero_counts_both_ways_gets_an_interval():
    X, y = draw("poisson", 400, 0, columns=3)
    X[y > 0, 2] = 0
    assert np.isfinite(inferred(X, y, "poisson").std_errors).all()


def test_estimates_are_nearer_the_optimum_than_a_solver_that_stopped_early():
    X, y = draw("gamma", 50_000, 0, columns=3)
    X[:, 2] = np.arange(50_000) < 20
    y[:20] *= 6
    problem = cm.Problem(X, y, "gamma")
    rough, exact = problem.solve(tol=3e-4), problem.inference(problem.solve(tol=1e-11))
    stopped = np.abs(np.append(rough.coef, rough.intercept) - exact.estimates) / exact.std_errors
    left = np.abs(problem.inference(rough).estimates - exact.estimates) / exact.std_errors
    assert left.max() < max(stopped.max() / 3, 0.03)


def test_a_loss_whose_rows_have_scales_of_their_own_is_a_weighted_one():
    X, y = draw("squared", 600, 0, columns=2)
    y = np.exp(y / 2)
    relative = cm.Loss.from_cvxpy(lambda z, y: cp.abs(z - y) / y)
    expected = inferred(X, y, "absolute", sample_weight=1 / y).std_errors
    assert_allclose(inferred(X, y, relative).std_errors, expected, rtol=0.3)


@pytest.mark.parametrize("other", ["sample_weight", "offset"])
def test_a_solution_of_other_weights_or_offsets_is_refused(other):
    X, y = draw("squared", 100, 0, columns=2)
    solution = cm.Problem(X, y, **{other: np.linspace(1, 2, 100)}).solve()
    with pytest.raises(cm.InputError, match="other weights or offsets"):
        cm.Problem(X, y).inference(solution)


@pytest.mark.parametrize("ball", [cm.TV(0), cm.TV(1e-4)], ids=str)
def test_trials_as_repeats_are_a_row_for_each_trial(ball):
    rng = np.random.default_rng(0)
    X, trials = rng.normal(size=(12, 2)), rng.integers(100, 300, 12)
    wins = rng.binomial(trials, 1 / (1 + np.exp(-X[:, 0])))
    found = inferred(X, wins / trials, "binomial", ball, sample_weight=trials, options={"repeats": True})
    outcomes = np.concatenate([np.arange(count) < won for count, won in zip(trials, wins, strict=True)])
    expected = inferred(X.repeat(trials, axis=0), 1.0 * outcomes, "binomial", ball)
    assert_allclose(found.std_errors, expected.std_errors, rtol=0.01)
    with pytest.raises(cm.InputError, match="whole rows of trials"):
        inferred(X, wins / trials, "binomial", cm.KL(0.1), sample_weight=trials, options={"repeats": True})


def test_a_certificate_from_a_file_gives_the_same_errors():
    X, y = draw("poisson", 300, 0, columns=3)
    settings = {"loss": "poisson", "ball": cm.KL(0.01), "offset": X[:, 0] / 3}
    problem = cm.Problem(X, y, **settings)
    solution = problem.solve()
    reopened = cm.Certificate.from_json(solution.certificate.to_json())
    found = cm.Problem(sparse.csr_array(X), y, **settings).inference(reopened)
    assert_allclose(found.std_errors, problem.inference(solution).std_errors, rtol=1e-6)
    with pytest.raises(cm.InputError, match="other data"):
        cm.Problem(X[:, :2], y, **settings).inference(reopened)


@pytest.mark.parametrize("library", [pd, pl])
def test_reference_categories_give_the_textbook_table(library):
    rng = np.random.default_rng(0)
    towns = rng.choice(["Alta", "Bergen", "Oslo", " oslo"], 400, p=[0.2, 0.35, 0.25, 0.2])
    size, y = rng.normal(size=(2, 400))
    table = library.DataFrame({"town": towns, "size": size})
    encoder = cm.TableEncoder(reference=True).set_output(transform="pandas")
    pipeline = make_pipeline(encoder, cm.RobustRegressor(ball=cm.TV(0), l2=0)).fit(table, y)
    pipeline = pickle.loads(pickle.dumps(pipeline))
    assert pipeline[0].references_ == {0: "Oslo"}
    with pytest.raises(cm.CertificateError, match=r"pipeline\[:-1\]"):
        pipeline[-1].inference(table, y)

    found = pipeline[-1].inference(pipeline[:-1].transform(table), y)
    peer = sm.OLS(y, np.column_stack([size, towns == "Alta", towns == "Bergen", np.ones(400)])).fit(cov_type="HC0")
    assert found.names == ("size", "town=Alta", "town=Bergen", "intercept")
    assert_allclose(found.std_errors, peer.bse, rtol=5e-4)
