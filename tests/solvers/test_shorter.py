"""Methods that solve a shorter program in place of a tall one, against the interior point on all its rows."""

import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import LinearConstraint
from sklearn.isotonic import IsotonicRegression

import cvxmono as cm
from cvxmono.solvers.interior.method import InteriorMethod
from tests.cluster import in_blocks
from tests.oracle import gaussian

ROWS = 12_000
GROUPS = np.arange(ROWS) % 5
WEIGHTS = 1 + np.arange(ROWS) % 3


def agrees(problem, method, monkeypatch):
    solution = problem.solve("native")
    assert solution.methods == ((method, "certified"),)
    monkeypatch.setattr(InteriorMethod, "cost", lambda *_: -1.0)
    whole = problem.solve("native")
    assert whole.methods == (("interior point", "certified"),)
    assert solution.value == pytest.approx(whole.value, rel=2e-6)
    return solution


@pytest.mark.parametrize(
    "settings",
    [
        {"ball": cm.TV(1 / ROWS)},
        {"ball": cm.CVaR(1 / ROWS), "l1": 0.1, "sample_weight": WEIGHTS},
        {"ball": cm.TV(1 / ROWS), "norm_bound": 0.2, "constraints": LinearConstraint(np.ones((1, 6)), 0.1, 0.1)},
        {"ball": cm.TV(1), "groups": GROUPS, "l2": 1e-3},
        {"ball": cm.KL(0.1), "groups": GROUPS, "sample_weight": WEIGHTS, "offset": GROUPS / 3},
        {"ball": cm.Wasserstein(0.05, np.inf)},
    ],
    ids=lambda settings: "-".join(settings) + repr(settings["ball"]),
)
@pytest.mark.parametrize("hold", [np.asarray, sparse.csr_array])
def test_least_squares_needs_only_its_moments(settings, hold, monkeypatch):
    X, y = gaussian("squared", ROWS, 6)
    X[:, 0] += 1000
    agrees(cm.Problem(hold(X), y, **settings), "moments", monkeypatch).certificate.verify(X, y)


@pytest.mark.parametrize(
    ("loss", "settings"),
    [
        ("hinge", {"ball": cm.TV(1), "l2": 1e-3, "offset": np.tile(GROUPS, 4) / 5}),
        ("quantile", {"ball": cm.ChiSquare(0.3), "l1": 0.01, "sample_weight": np.tile(WEIGHTS, 4)}),
    ],
)
def test_rows_of_a_group_that_are_far_from_a_kink_are_merged(loss, settings, monkeypatch):
    X, y = gaussian(loss, 4 * ROWS, 3)
    problem = cm.Problem(X, y, loss, groups=np.tile(GROUPS, 4), **settings)
    agrees(problem, "merged rows", monkeypatch).certificate.verify(X, y)


@pytest.mark.parametrize(
    ("loss", "settings"),
    [
        ("logistic", {"ball": cm.TV(1), "l2": 1e-5}),
        ("logistic", {"ball": cm.CVaR(0.5), "l1": 0.01, "bounds": (None, 0.3)}),
        ("poisson", {"ball": cm.KL(0.1), "offset": np.tile(GROUPS, 4) / 5, "sample_weight": np.tile(WEIGHTS, 4)}),
        ("squared_hinge", {"ball": cm.TV(1), "norm_bound": 0.3}),
        ("huber", {"ball": cm.TV(0.3), "constraints": LinearConstraint(np.ones((1, 8)), 0.1, 0.1)}),
    ],
)
def test_a_smooth_loss_over_groups_is_a_row_of_least_squares_programs(loss, settings, monkeypatch):
    X, y = gaussian(loss, 4 * ROWS, 8)
    groups = np.tile(GROUPS, 4)
    X[groups == 1, :2] *= -2  # so that the groups disagree
    problem = cm.Problem(X, y, loss, groups=groups, **settings)
    agrees(problem, "reweighted moments", monkeypatch).certificate.verify(X, y)


@pytest.mark.parametrize("loss", ["squared", "logistic"])
def test_a_group_lasso_path_with_an_offset_is_the_same_on_dask(loss):
    X, y = gaussian(loss, 3000, 6)
    settings = {"column_groups": np.arange(6) // 2}
    offset = np.sin(np.arange(3000))
    here = cm.Problem(X, y, loss, offset=offset, **settings).path(l1=3)
    there = cm.Problem(in_blocks(X), y, loss, offset=in_blocks(offset), **settings).path(l1=3)
    np.testing.assert_allclose(there.values, here.values, rtol=2e-6)


def test_thousands_of_ordered_coefficients_are_an_isotonic_regression():
    rng, count = np.random.default_rng(0), 2500
    bins = np.arange(4 * count) % count
    y = bins / count + rng.normal(size=len(bins)) / 3
    X = sparse.csr_array((np.ones(len(bins)), (np.arange(len(bins)), bins)))
    ordered = LinearConstraint(sparse.eye_array(count - 1, count) - sparse.eye_array(count - 1, count, k=1), ub=0)
    solution = cm.Problem(X, y, constraints=ordered, l2=1e-9, fit_intercept=False).solve("native")
    assert solution.methods == (("multipliers", "certified"),)
    assert solution.value == pytest.approx(np.mean((IsotonicRegression().fit_transform(bins, y) - y) ** 2), rel=1e-5)
