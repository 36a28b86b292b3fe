import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.stats import multivariate_normal
from sklearn import datasets
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

import cvxmono as cm
from cvxmono.data.matrices.matrix import Design
from cvxmono.data.matrices.table import Table
from cvxmono.estimators.robust.columns import Columns
from cvxmono.estimators.robust.default_penalty import default_penalty
from cvxmono.estimators.robust.pilot import Pilot, exact_prior, matrix_free_prior
from cvxmono.program.objective import Rows
from tests.benchmarks.default_penalty import excess
from tests.samples import LOSSES, peak_bytes, sample

SHAPES = {"exact": (60, 5), "matrix-free": (40, 320), "fixed": (2000, 3)}


def measured(X, y, loss, weights=None):
    return Columns.measured(Rows.checked(X, y, weights, loss, copy=False), True)


def penalty(X, y, name, weights=None):
    """The factor on each squared coefficient."""
    loss = cm.Loss.named(name)()
    repeats = len(y) if weights is None else weights.sum()
    l2, scale = default_penalty(measured(X, y, loss, weights), loss, repeats, per_column=True)
    return l2 * scale**2


@pytest.mark.parametrize("shape", SHAPES.values(), ids=SHAPES)
@given(loss=st.sampled_from(LOSSES), seed=st.integers(0, 1000))
def test_order_units_layout_and_repeats_do_not_matter(shape, loss, seed):
    X, y = sample(loss, *shape, seed=seed)
    X[:, 0] = X[:, 0] > 1
    random = np.random.default_rng(seed)
    weights = random.integers(4, size=len(y))
    expected = penalty(X, y, loss, weights)

    repeated = random.permutation(np.repeat(np.arange(len(y)), weights))
    assert_allclose(penalty(X[repeated], y[repeated], loss), expected, rtol=1e-7)
    assert_allclose(penalty(sparse.csr_array(X), y, loss, weights), expected, rtol=1e-5)
    units = 10 ** random.uniform(-6, 6, X.shape[1])
    varies = np.ptp(X[repeated], axis=0) > 0
    assert_allclose((penalty((X + 50) * units, y, loss, weights) / units**2)[varies], expected[varies], rtol=1e-6)


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
def test_column_sizes(layout):
    rare, normal = np.arange(100) < 2, np.random.default_rng(0).normal(size=100)
    rounding = np.where(rare, 0.1 + 0.2, 0.3)
    X = np.column_stack([3.0 * rare, 1e9 + 5 * rare, normal, np.zeros(100), np.full(100, -7.0), rounding])
    columns = measured(layout(X), normal, cm.Squared())
    assert_allclose(columns.standard_scale(), [*X[:, :3].std(axis=0), 1, 7, 0.3], rtol=1e-6)
    assert_allclose(columns.effect_scale(), [3, 5, normal.std(), 1, 7, 0.3])
    assert_allclose(columns.entry_scale()[:2], [1.5, 2.5], rtol=1e-4)


def regression_pilot(rows, columns):
    random = np.random.default_rng(0)
    X = random.normal(size=(rows, columns))
    y = X @ random.normal(scale=0.1, size=columns) + random.normal(scale=0.6, size=rows)
    return X, y, Pilot(Design(Table(X)), y, np.ones(rows), cm.Squared(), columns)


def test_the_prior_maximises_the_marginal_likelihood():
    X, y, pilot = regression_pilot(200, 60)
    prior = exact_prior(pilot, 0.01, per_column=False)

    def evidence(variance, noise):
        return multivariate_normal(cov=variance * X @ X.T + noise * np.eye(200)).logpdf(y)

    variance = prior.variance / pilot.correction()
    for one, other in (1.15, 1), (0.87, 1), (1, 1.1), (1, 0.9):
        assert evidence(variance, prior.noise) > evidence(variance * one, prior.noise * other)


def test_the_matrix_free_prior_is_near_the_exact_one():
    exact = exact_prior(regression_pilot(600, 200)[2], 0.1, per_column=False)
    rough = matrix_free_prior(regression_pilot(600, 200)[2], 0.1, np.ones(200), np.arange(200))
    assert rough.variance == pytest.approx(exact.variance, rel=0.25)
    assert rough.noise == pytest.approx(exact.noise, rel=0.25)


def test_the_multinomial_hessian_matches_finite_differences():
    X, y = sample("multinomial")
    pilot, none = Pilot(Design(Table(X)), y, np.arange(80.0) % 3, cm.Multinomial(), 4), np.zeros(12)
    pilot.descend(pilot.gradient(none), none)
    direction, hessian, before = pilot.gradient(none), pilot.hessian(), pilot.gradient(none)
    assert_allclose(pilot.hessian_times(direction), hessian @ direction, rtol=1e-4)
    pilot.descend(1e-8 * direction, none)
    assert_allclose((before - pilot.gradient(none)) / 1e-8, hessian @ direction, rtol=1e-4)


@pytest.mark.parametrize("loss", ["squared", "multinomial"])
def test_leaving_out_empty_columns_changes_no_prior(loss):
    X, y = sample(loss, 60, 400)
    X[:, np.arange(400) % 4 > 0] = 0
    assert_allclose(penalty(sparse.csr_array(X), y, loss), penalty(X, y, loss), rtol=1e-5)


def test_outliers_do_not_remove_the_penalty_of_a_robust_loss():
    X, y = sample("absolute")
    clean = penalty(X, y, "absolute")
    y[0] = 1e8
    assert_allclose(np.log(penalty(X, y, "absolute") / clean), 0, atol=1)


@pytest.mark.parametrize(("shape", "most"), [((10_000, 150), 0.3), ((4000, 400), 0.7)], ids=["exact", "matrix-free"])
def test_the_pilot_copies_a_large_table_at_most_in_single_precision(shape, most):
    X, y = sample("logistic", *shape)
    assert peak_bytes(lambda: penalty(X, y, "logistic")) < most * X.nbytes


def test_noise_is_penalised_more_than_signal():
    X, _ = sample("squared", 200, 10)
    found = penalty(X, X[:, 0] + np.random.default_rng(1).normal(size=200), "squared")
    assert found[1:].min() > 10 * found[0]


@pytest.mark.parametrize("rows", [30, 3000])
def test_an_exact_line_is_recovered(rows):
    X, _ = sample("squared", rows)
    assert_allclose(cm.RobustRegressor().fit(X, X @ [1, 2, 3, 4] + 5).coef_, [1, 2, 3, 4], rtol=2e-3)


@pytest.mark.parametrize(
    ("table", "labelled", "rows", "most"),
    [
        (datasets.load_diabetes(return_X_y=True, scaled=False), False, 30, 0),
        (datasets.make_friedman1(2000, 25, noise=1, random_state=0), False, 30, -0.1),
        (datasets.make_classification(2000, 30, n_informative=6, random_state=0), True, 30, -0.1),
        (datasets.load_wine(return_X_y=True), True, 100, 0),
        (datasets.load_breast_cancer(return_X_y=True), True, 300, 0.05),
    ],
)
def test_it_holds_its_own_against_a_standardised_fit(table, labelled, rows, most):
    assert np.median([excess(*table, labelled, rows, seed) for seed in range(9)]) < most


def test_word_counts_do_as_well_as_a_tuned_fit():
    random = np.random.default_rng(0)
    y, tilt = random.integers(2, size=2000), random.normal(size=500) * (random.random(500) < 0.2)
    X = sparse.csr_array(random.poisson(5 / np.arange(10, 510) * np.exp(0.5 * np.outer(2 * y - 1, tilt))))

    def risk(model):
        return log_loss(y[300:], model.fit(X[:300], y[:300]).predict_proba(X[300:]))

    assert risk(cm.RobustClassifier()) < 1.1 * min(risk(LogisticRegression(C=C)) for C in (0.01, 0.1, 1, 10))
