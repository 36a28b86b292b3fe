"""Programs on which a solver may fail or mislead, through `Problem` and the estimators."""

import gc
import tracemalloc
import warnings
from dataclasses import replace

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.optimize import linprog
from sklearn.linear_model import LogisticRegression, QuantileRegressor, Ridge
from sklearn.svm import SVC, LinearSVC

import cvxmono as cm
from tests.samples import BALLS, LOSSES, estimator, peak_bytes, sample, scores

CONIC = [name for name in ("CLARABEL", "ECOS") if name in cp.installed_solvers()]


def objective(X, y, loss, ball, l2, coef, intercept):
    losses = cm.Loss.named(loss)().value(X @ coef + intercept, y)
    return ball.worst_case(losses).value + l2 / 2 * np.sum(coef**2)


@pytest.mark.parametrize("seed", range(3))
def test_the_logistic_program_on_which_conic_solvers_stall(seed):
    X, y = sample("logistic", 500, 10, seed)
    problem = cm.Problem(X, y, "logistic", cm.TV(0.02), l2=1e-3)
    best = problem.solve()
    best.certificate.verify(X, y)
    cm.RobustClassifier(ball=cm.TV(0.02)).fit(X, y).certificate_.verify(X, y)
    for solver in CONIC:
        try:
            found = problem.solve(solver)
        except cm.SolverError as error:
            assert 'solver="auto"' in str(error)
        else:
            assert (found.solver, found.value) == (solver, pytest.approx(best.value, rel=2e-6))


@pytest.mark.parametrize("solver", ["auto", *CONIC])
@pytest.mark.parametrize("ball", [cm.TV(0), *BALLS], ids=str)
@pytest.mark.parametrize("loss", ["logistic", "multinomial"])
def test_separable_classes_with_no_penalty(loss, ball, solver):
    X, _ = sample(loss, rows=30)
    y = np.digitize(X[:, 0], [0] if loss == "logistic" else [-0.5, 0.5])
    with pytest.raises(cm.NoMinimiserError, match="l2"):
        cm.Problem(X, y, loss, ball).solve(solver)
    with pytest.raises(cm.NoMinimiserError, match="l2"):
        cm.RobustClassifier(ball=ball, l2=0, solver=solver).fit(X, y)


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
def test_a_column_that_separates_some_rows_has_no_minimiser_either(layout):
    X, y = sample("logistic")
    X[:, 3] = (y > 0) & (np.arange(80) < 10)
    with pytest.raises(cm.NoMinimiserError, match="l2"):
        cm.Problem(layout(X), y, "logistic").solve()


@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
def test_margin_losses_do_have_a_minimiser_on_separable_classes(loss):
    X, _ = sample(loss)
    assert cm.Problem(X, np.sign(X[:, 0]), loss, BALLS[0]).solve().value < 1e-9


@pytest.mark.parametrize("ball", [replace(ball, radius=0) for ball in BALLS], ids=str)
@pytest.mark.parametrize(
    ("loss", "l2", "l1", "peer"),
    [
        ("logistic", 1 / 80, 0, LogisticRegression(tol=1e-10)),
        ("multinomial", 1 / 80, 0, LogisticRegression(tol=1e-10)),
        ("hinge", 1 / 80, 0, SVC(kernel="linear", tol=1e-9)),
        ("squared_hinge", 1 / 80, 0, LinearSVC(tol=1e-12, intercept_scaling=1e3)),
        ("squared", 2 / 80, 0, Ridge()),
        ("quantile", 0, 0.02, QuantileRegressor(alpha=0.02)),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_radius_zero_is_scikit_learns_fit(loss, l2, l1, peer, ball):
    X, y = sample(loss)
    X /= X.std(axis=0)
    expected = peer.fit(X, y).coef_.ravel()
    assert_allclose(cm.Problem(X, y, loss, ball, l2=l2, l1=l1).solve(tol=1e-10).coef.T.ravel(), expected, atol=1e-4)
    assert_allclose(estimator(loss, ball=ball, l2=l2, l1=l1, tol=1e-10).fit(X, y).coef_.ravel(), expected, atol=1e-4)


@pytest.mark.parametrize("solver", ["auto", "native", *CONIC])
@pytest.mark.parametrize("loss", ["logistic", "hinge", "absolute"])
def test_an_iteration_limit_raises_with_the_gap(loss, solver):
    X, y = sample(loss)
    with pytest.raises(cm.SolverError, match="max_iter") as caught:
        cm.Problem(X, y, loss, BALLS[0], l2=0.01).solve(solver, max_iter=2)
    with pytest.raises(cm.SolverError, match="max_iter"):
        estimator(loss, solver=solver, max_iter=2).fit(X, y)
    if solver not in CONIC:
        assert f"{caught.value.best.gap:.3g}" in str(caught.value)
        caught.value.best.verify(X, y)


@pytest.mark.parametrize("loss", LOSSES)
def test_every_solver_reports_its_points_value_and_the_same_duals(loss):
    X, y = sample(loss, rows=30)
    problem = cm.Problem(X, y, loss, cm.TV(0.05), l2=0.1)
    first, *others = (problem.solve(solver) for solver in ("native", *CONIC))
    for found in first, *others:
        value = objective(X, y, loss, cm.TV(0.05), 0.1, found.coef, found.intercept)
        assert found.value == pytest.approx(value, rel=1e-13)
        certificate = found.certificate
        duals = (certificate.weights * certificate.slopes.T).T
        assert_allclose(-X.T @ duals / 0.1, first.coef, atol=1e-2)
        assert certificate.slope == pytest.approx(first.certificate.slope, rel=1e-2)


@pytest.mark.parametrize("ball", BALLS, ids=str)
@pytest.mark.parametrize("loss", ["logistic", "hinge", "squared", "absolute"])
def test_the_slope_in_the_radius_matches_finite_differences(loss, ball):
    X, y = sample(loss, rows=77)

    def solve(step):
        return cm.Problem(X, y, loss, replace(ball, radius=ball.radius + step), l2=0.01).solve(tol=1e-10)

    assert solve(0).certificate.slope == pytest.approx((solve(1e-5).value - solve(-1e-5).value) / 2e-5, rel=2e-3)


@pytest.mark.parametrize("radius", [0.05, 0.25, 0.5, 0.9])
@pytest.mark.parametrize("values", [[1, 1, 1, 1], [0, 0, 2, 2], [0, 1, 1, 1], [0, 0, 0, 1], [0, 1, 1, 2]], ids=str)
def test_tied_losses(values, radius):
    shares = np.array([0.1, 0.2, 0.3, 0.4])
    for ball in BALLS:
        found = replace(ball, radius=radius).worst_case(values, shares)
        assert found.weights @ values == pytest.approx(found.value)
        assert found.weights.min() >= 0
        assert found.weights.sum() == pytest.approx(1)
        assert ball.distance(found.weights, shares) <= radius + 1e-12

    gain = np.concatenate([values, np.negative(values)])
    limits = [(0, None)] * 4 + [(0, share) for share in shares]
    primal = linprog(-gain, [[1] * 8], [2 * radius], [[1] * 4 + [-1] * 4], [0], limits)
    assert cm.TV(radius).worst_case(values, shares).value == pytest.approx(shares @ values - primal.fun)


@pytest.mark.parametrize("ball", BALLS, ids=str)
def test_the_certificates_weights_attain_the_value_when_rows_tie(ball):
    X, y = sample("hinge", rows=20)
    X, y = np.tile(np.round(X), (4, 1)), np.tile(y, 4)
    found = cm.Problem(X, y, "hinge", ball, l2=0.01).solve()
    losses = np.maximum(1 - y * (X @ found.coef + found.intercept), 0)
    assert found.certificate.weights @ losses + 0.005 * found.coef @ found.coef == pytest.approx(found.value, rel=1e-6)


@pytest.mark.parametrize("ball", [cm.TV(0.3), cm.CVaR(0.9), cm.ChiSquare(10), cm.KL(2)], ids=str)
@pytest.mark.parametrize("loss", ["logistic", "hinge", "squared_hinge", "multinomial"])
def test_a_radius_that_leaves_only_a_constant_model_warns(loss, ball):
    X, _ = sample(loss, rows=300)
    y = np.sign(X[:, 0]) * np.where(np.arange(300) % 10, 1, -1)
    with pytest.warns(cm.CvxmonoWarning, match="constant"):
        assert np.abs(cm.Problem(X, y, loss, ball, l2=1e-3).solve().coef).max() < 1e-3
    with pytest.warns(cm.CvxmonoWarning, match="constant"):
        assert np.ptp(scores(estimator(loss, ball=ball).fit(X, y), X)) < 1e-2
    with warnings.catch_warnings(action="error"):
        assert estimator(loss).fit(X, y).score(X, y) > 0.8


@pytest.mark.parametrize("solver", ["auto", "CLARABEL"])
def test_solving_again_as_rows_arrive_keeps_no_memory(solver):
    X, y = sample("hinge", rows=240)
    model = cm.RobustClassifier("hinge", solver=solver).fit(X, y)
    tracemalloc.start()
    held = []
    for rows in range(232, 240):
        model.fit(X[:rows], y[:rows])
        if rows in (233, 239):
            gc.collect()
            held.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert held[1] - held[0] < 10 * X.nbytes


@pytest.mark.parametrize("loss", ["logistic", "squared"])
def test_very_many_sparse_columns_need_no_gram_matrix(loss):
    random = np.random.default_rng(0)
    X = sparse.random_array((200, 200_000), density=1e-4, format="csr", random_state=random)
    y = np.sign(random.normal(size=200))
    problem = cm.Problem(X, y, loss, cm.TV(0.02), l2=0.01)
    assert peak_bytes(lambda: problem.solve().certificate.verify(X, y)) < 200e6
    assert peak_bytes(lambda: estimator(loss).fit(X, y).certificate_.verify(X, y)) < 200e6
