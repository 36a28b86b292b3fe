"""The methods for tall and wide programs, each against the plain interior-point method or cvxpy."""

import tracemalloc

import numpy as np
import pytest
from scipy import sparse

import cvxmono as cm
from cvxmono.data.arrays import smallest
from cvxmono.data.matrix import LastProduct, Standardised
from cvxmono.solvers import choice, repair
from cvxmono.solvers.linear import iterative
from cvxmono.solvers.linear.curvature import Separate
from cvxmono.solvers.reduce.products import Products
from cvxmono.solvers.reduce.settled import Exact
from cvxmono.solvers.reduce.survey import Survey
from tests.awkward import LOSSES
from tests.oracle import by_hand, gaussian, objective, solve_quietly


def forbid(monkeypatch, name):
    monkeypatch.setattr(choice, name, lambda *_, **__: pytest.fail(f"{name} was needed"))


@pytest.mark.parametrize("ball", [cm.TV(0), cm.TV(0.02), cm.CVaR(0.2), cm.KL(0.05), cm.ChiSquare(0.1)], ids=repr)
@pytest.mark.parametrize("settings", [{"l2": 1e-3}, {"l1": 0.01}, {}], ids=str)
@pytest.mark.parametrize("loss", LOSSES)
def test_screening_alone_reaches_the_optimum(loss, settings, ball, monkeypatch):
    problem = cm.Problem(*gaussian(loss, 6500, 5), loss, ball, **settings)
    plain = problem.solve("native", max_iter=100)
    forbid(monkeypatch, "_attempt")
    assert problem.solve("native").value == pytest.approx(plain.value, rel=2e-6)


@pytest.mark.parametrize("ball", [cm.TV(0.02), cm.KL(0.02)], ids=repr)
@pytest.mark.parametrize("loss", ["hinge", "logistic", "squared", "absolute"])
def test_a_tall_sorted_weighted_table_with_a_rare_column_needs_less_memory_than_x(loss, ball):
    X, y = gaussian(loss, 60_000, 50)
    X[:, 0], X[:, 1] = np.arange(len(y)) % 9000 == 0, X[:, 1] + 1e4
    X, y = X[np.argsort(y)], np.sort(y)
    tracemalloc.start()
    solution = cm.Problem(X, y, loss, ball, l2=1e-3, sample_weight=1 + (y > 0), copy=False).solve("native")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    solution.certificate.verify(X, y)
    assert peak < X.nbytes


def test_a_tall_program_in_which_every_row_ties_still_certifies():
    X, y = gaussian("hinge", 4000, 5)
    with pytest.warns(cm.CvxmonoWarning, match="constant model"):
        assert cm.Problem(X, y, "hinge", cm.TV(0.6), l2=1e-3).solve("native").value == pytest.approx(1)


def words(loss, rows, columns):
    """Sparse rows in which a few columns are common and most are rare."""
    rng = np.random.default_rng(0)
    where = np.arange(rows).repeat(12), (columns ** rng.random(rows * 12)).astype(int) - 1
    X = sparse.csr_array((rng.random(rows * 12), where), (rows, columns))
    y = X @ rng.normal(size=columns) + rng.normal(size=rows) / 2
    return X, {"squared": y, "multinomial": np.digitize(y, [-1, 1])}.get(loss, np.sign(y - np.median(y) + 1e-9))


@pytest.mark.parametrize("settings", [{"l2": 1e-2}, {"l2": 1e-2, "l1": 1e-3}, {"l1": 3e-3}], ids=str)
@pytest.mark.parametrize("kernel", [0, 3000])
@pytest.mark.parametrize("loss", ["hinge", "logistic", "squared", "multinomial"])
def test_wide_sparse_programs_agree_with_cvxpy(loss, kernel, settings, monkeypatch):
    monkeypatch.setattr(iterative, "LARGEST_KERNEL", kernel)
    monkeypatch.setattr(choice, "LARGEST_DIRECT", 0)
    X, y = words(loss, 150, 2100)
    solution = cm.Problem(X, y, loss, cm.TV(0.02), **settings).solve("native")
    stated, coef, intercept = by_hand(X, y, loss, cm.TV(0.02), **settings)
    assert solve_quietly(stated, "CLARABEL")
    optimum = objective(X, y, coef.value, intercept.value, loss, cm.TV(0.02), **settings)
    assert solution.certificate.lower <= optimum <= solution.value * (1 + 1e-5)


@pytest.mark.parametrize("ball", [cm.KL(0.05), cm.ChiSquare(0.1)], ids=repr)
def test_conjugate_gradients_do_not_stall_on_a_divergence(ball):
    X, y = words("squared", 3500, 9000)
    solution = cm.Problem(X, y, "squared", ball, l2=1e-3).solve("native")
    solution.certificate.verify(X, y)
    assert solution.iterations < 25


@pytest.mark.parametrize("loss", ["hinge", "multinomial"])
def test_a_wide_lasso_path_keeps_its_columns(loss):
    X, y = words(loss, 150, 2100)
    path = cm.Problem(X, y, loss, cm.TV(0), l1=3e-3).path([0.01, 0.015, 0.02], "native")
    alone = cm.Problem(X, y, loss, cm.TV(0.01), l1=3e-3).solve("native")
    assert path.values[0] == pytest.approx(alone.value, rel=2e-6)
    assert path.solutions[0].iterations < alone.iterations / 2


def test_a_path_offers_no_weights_outside_a_ball_that_barely_matters(monkeypatch):
    monkeypatch.setattr(repair, "_project", lambda *_: pytest.fail("an answer was offered too early"))
    X, y = words("hinge", 300, 3000)
    path = cm.Problem(X, y, "hinge", cm.KL(0), l2=1e-3).path(np.linspace(0.001, 0.05, 8), "native")
    path.solutions[0].certificate.verify(X, y)


def test_cvxpy_refuses_a_program_past_its_limits():
    X = sparse.eye_array(30_000, format="csr")
    with pytest.raises(cm.SolverError, match="20,000"):
        cm.Problem(X, np.ones(30_000), l2=1).solve("CLARABEL")


@pytest.mark.parametrize("kind", [cm.TV, cm.CVaR, cm.KL, cm.ChiSquare])
@pytest.mark.parametrize("loss", LOSSES)
def test_a_tall_path_by_screening_alone_is_the_separate_plain_solves(loss, kind, monkeypatch):
    X, y = gaussian(loss, 6500, 5)
    radii = [0, 0.001, 0.02, 0.021, 0.022, 0.023, 0.023 + 1e-12, 0.06]
    alone = [cm.Problem(X, y, loss, kind(radius), l2=1e-3).solve("native", max_iter=100).value for radius in radii]
    forbid(monkeypatch, "_attempt")
    assert cm.Problem(X, y, loss, kind(0), l2=1e-3).path(radii, "native").values == pytest.approx(alone, rel=2e-6)


@pytest.mark.parametrize("ball", [cm.KL(0.1), cm.ChiSquare(1.5)], ids=repr)
@pytest.mark.parametrize("loss", ["logistic", "squared", "multinomial"])
def test_settled_rows_follow_a_divergence_to_second_order(loss, ball):
    program = cm.Problem(*gaussian(loss, 500, 4), loss, ball)._scaling.program
    rng = np.random.default_rng(0)
    theta, step = rng.normal(0, 0.5, program.shape), rng.normal(0, 1e-5, program.shape)
    survey = Survey(program, ball.form(program.shares), theta, program.design.scores(theta))
    settled, scores = Exact(survey, np.empty(0, int), Products(program.design), 0), program.design.scores(theta + step)
    _, weights, duals = settled.at(theta + step, scores)
    reply = ball.worst_case(program.loss.value(scores, program.y))
    assert np.abs(weights - reply.weights).sum() < 1e-3 * np.abs(survey.kept - reply.weights).sum()
    turn = program.design.gradient(duals).ravel() - settled.gradient
    assert turn == pytest.approx(settled.hessian @ step.ravel(), abs=1e-5 * np.abs(turn).max())
    bend = reply.value - survey.risk - settled.gradient @ step.ravel()
    assert bend == pytest.approx(turn @ step.ravel() / 2, rel=1e-2)


@pytest.mark.parametrize("hold", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("curved", [False, True])
@pytest.mark.parametrize("changed", [0, 1, 40, 2000])
def test_corrected_products_are_the_products(changed, curved, hold):
    rng = np.random.default_rng(changed)
    X, values = rng.normal(size=(2000, 6)), rng.random(2000)
    products = Products(Standardised(hold(X + 100), np.full(6, 100.0), np.ones(6), False))
    for theta in rng.normal(size=(4, 6)):
        values = values * rng.uniform(0.99, 1.01) ** (changed == 2000)
        values[:changed] = rng.random(changed) * rng.integers(2, size=changed)
        duals = values * (X @ theta - 1) if curved else values
        assert products.gradient(duals, theta, X @ theta) == pytest.approx(duals @ X)
        if curved:
            used, gram = products.gram(Separate(values.copy()), 0.1)
            assert used.diagonal == pytest.approx(values, rel=0.1)
            assert gram == pytest.approx(X.T * used.diagonal @ X)


def test_the_kept_product_cannot_be_changed_and_is_never_stale():
    X, coef = np.arange(12.0).reshape(4, 3), np.ones(3)
    times = LastProduct(X)
    with pytest.raises(ValueError, match="read-only"):
        times(coef)[0] = 0
    assert times(coef.copy()) is times(coef)
    coef[0] = np.nextafter(1, 2)
    assert times(coef) is not times(np.ones(3))
    coef[0] = 2
    assert np.array_equal(times(coef), X @ coef)


@pytest.mark.parametrize("count", [1, 100, 2600, 5000])
@pytest.mark.parametrize("shape", [np.asarray, np.sort, np.round, np.zeros_like, lambda z: np.maximum(z, 0)])
@pytest.mark.parametrize("sampled", [None, -9, 9])
def test_the_smallest_values_are_found_whatever_the_sample_shows(sampled, shape, count):
    values = shape(np.random.default_rng(count).normal(size=5000))
    if sampled:
        values[::10] = sampled + values[::10] / 10
    rows = smallest(values, count)
    assert len(set(rows)) == count
    assert np.array_equal(np.sort(values[rows]), np.sort(values)[:count])
    assert values[rows[-1]] == values[rows].max()
