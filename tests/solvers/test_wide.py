"""Programs with more columns than rows, which are solved through fewer columns, against cvxpy."""

import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import LinearConstraint

import cvxmono as cm
from cvxmono.solvers.linear.direct import Direct
from cvxmono.solvers.multipliers.method import MultipliersMethod
from tests.benchmarks.cases import drawn
from tests.oracle import by_hand, gaussian, solve_quietly

ROWS, COLUMNS = 60, 2500


def optimum(X, y, loss, ball, **settings):
    stated = by_hand(X, y, loss, ball, **settings)[0]
    assert solve_quietly(stated, "CLARABEL")
    return stated.value


def two_constraints(columns):
    """An equality, and an inequality that binds."""
    matrix = np.random.default_rng(1).normal(size=(2, columns))
    return LinearConstraint(matrix, [0.5, -np.inf], [0.5, -2])


@pytest.mark.parametrize(
    ("loss", "settings"),
    [
        ("multinomial", {"ball": cm.TV(0.02), "constraints": two_constraints(COLUMNS)}),
        ("multinomial", {"ball": cm.KL(0.05), "penalty_scale": 1.0 * (np.arange(COLUMNS) > 0)}),
        ("hinge", {"ball": cm.TV(1), "groups": np.arange(ROWS) % 4, "constraints": two_constraints(COLUMNS)}),
        ("hinge", {"ball": cm.Wasserstein(0.05, label_cost=1)}),
        ("absolute", {"ball": cm.CVaR(0.2), "offset": np.sin(np.arange(ROWS))}),
    ],
)
def test_the_optimum_lies_in_the_span_of_the_rows(loss, settings, monkeypatch):
    monkeypatch.setattr("cvxmono.solvers.reduce.span.SpanMethod.handicap", -np.inf)  # which puts it first
    X, y = gaussian(loss, ROWS, COLUMNS)
    X = X * (np.random.default_rng(2).random(X.shape) < 0.03)
    X[-1] = X[0]  # so that the rows' kernel is singular
    expected = optimum(sparse.csr_array(X), y, loss, l2=0.5, **settings)
    for table in X, sparse.csr_array(X):
        solution = cm.Problem(table, y, loss, l2=0.5, **settings).solve("native")
        assert solution.methods[0] == ("span of the rows", "certified")
        assert solution.value == pytest.approx(expected, rel=3e-6)
        solution.certificate.verify(table, y)


@pytest.mark.parametrize("constraints", [None, two_constraints(5000)], ids=["alone", "constrained"])
def test_sparse_rows_that_are_nearly_separable_go_to_the_interior_point(constraints):
    case = drawn("one-hot", 700, 5000, "hinge", np.random.default_rng(0))
    settings = {"ball": cm.TV(0.002), "l2": 1e-4, "constraints": constraints}
    solution = cm.Problem(case.X, case.y, "hinge", **settings).solve("native")
    solution.certificate.verify(case.X, case.y)
    assert solution.methods[-1] == ("interior point", "certified")
    assert solution.value == pytest.approx(optimum(case.X, case.y, "hinge", **settings), rel=1e-5)


@pytest.mark.parametrize("loss", ["squared", "logistic", "hinge"])
@pytest.mark.parametrize("groups", [None, np.arange(COLUMNS) // 5], ids=["lasso", "group lasso"])
@pytest.mark.parametrize("total", [0, 1])
def test_a_sparse_lasso_chooses_its_columns_beside_constraints(loss, groups, total):
    rng = np.random.default_rng(0)
    case = drawn("text", 200, COLUMNS, loss, rng, l1=0.1, l2=0)
    limits = LinearConstraint(rng.normal(size=(4, COLUMNS)), [total, 0, -np.inf, -np.inf], [total, 0, 0, 0])
    settings = {"ball": cm.TV(0.01), "constraints": limits, "column_groups": groups, **case.penalty}
    problem = cm.Problem(case.X, case.y, loss, **settings)
    solution = problem.solve("native")
    solution.certificate.verify(case.X, case.y)
    assert solution.methods[0] == ("chosen columns", "certified")
    assert solution.value == pytest.approx(problem.solve("CLARABEL", tol=1e-5).value, rel=2e-5)


def test_the_columns_of_short_constraints_that_zero_misses_are_chosen():
    case = drawn("text", 200, COLUMNS, "squared", np.random.default_rng(0), l1=0.1, l2=0)
    steps = sparse.eye_array(30, COLUMNS, k=2000) - sparse.eye_array(30, COLUMNS, k=2001)
    problem = cm.Problem(case.X, case.y, "squared", constraints=LinearConstraint(steps, 0.01), **case.penalty)
    solution = problem.solve("native")
    assert solution.methods[0] == ("chosen columns", "certified")
    assert solution.value == pytest.approx(problem.solve("CLARABEL", tol=1e-5).value, rel=2e-5)


@pytest.mark.parametrize("part", [{}, {"norm_bound": 0.3}, {"l1": 1e-3}], ids=" ".join)
def test_a_nearly_square_table_is_solved_over_its_rows(part, monkeypatch):
    X, y = gaussian("hinge", 500, 700)
    problem = cm.Problem(X, y, "hinge", cm.TV(0.01), l2=0.01, **part)
    monkeypatch.setattr(MultipliersMethod, "accepts", lambda *_: False)
    with monkeypatch.context() as patch:
        patch.delattr(Direct, "solve")
        solution = problem.solve("native")
    assert solution.methods == (("interior point", "certified"),)
    monkeypatch.setattr("cvxmono.solvers.interior.method.LARGEST_KERNEL", 0)
    assert solution.value == pytest.approx(problem.solve("native").value, rel=2e-6)


def test_equalities_that_repeat_one_another_do_not_stop_the_iterations_over_sparse_rows(monkeypatch):
    monkeypatch.setattr(MultipliersMethod, "accepts", lambda *_: False)
    case = drawn("text", 1500, 5000, "hinge", np.random.default_rng(0))

    def solved(copies):
        limits = LinearConstraint(np.ones((copies, 5000)), 0, 0)
        return cm.Problem(case.X, case.y, "hinge", cm.TV(0.002), l2=1e-4, constraints=limits).solve()

    thrice = solved(3)
    assert thrice.methods == (("interior point", "certified"),)
    assert thrice.value == pytest.approx(solved(1).value, rel=2e-6)


def test_an_exact_fit_under_a_wasserstein_ball_is_soon_handed_on():
    X, y = gaussian("squared", 300, 900)
    solution = cm.Problem(X, y, "squared", cm.Wasserstein(0.01)).solve("native")
    X, y = X - X.mean(axis=0), y - y.mean()
    assert solution.value == pytest.approx((0.01 * np.linalg.norm(np.linalg.lstsq(X, y)[0])) ** 2, rel=1e-5)
    assert solution.iterations < 40


def test_the_span_is_chosen_for_many_classes_under_constraints():
    case = drawn("dense", 150, 3000, "multinomial", np.random.default_rng(0), classes=6)
    problem = cm.Problem(case.X, case.y, case.loss, case.ball(), constraints=two_constraints(3000), **case.penalty)
    assert problem.solve().methods == (("span of the rows", "certified"), ("multipliers", "certified"))


@pytest.mark.parametrize("settings", [{"ball": cm.TV(0.002), "l1": 0.002}, {"ball": cm.Wasserstein(0.002, np.inf)}])
def test_a_wide_linear_program_is_solved_through_some_columns(settings):
    case = drawn("text", 300, 1500, "hinge", np.random.default_rng(0))
    solution = cm.Problem(case.X, case.y, "hinge", **settings).solve("native")
    solution.certificate.verify(case.X, case.y)
    assert solution.methods[0][0] == "chosen columns"
    assert solution.value == pytest.approx(optimum(case.X, case.y, "hinge", **settings), rel=3e-6)
    assert 0 < np.count_nonzero(solution.coef) <= 300
