"""The methods for tall and wide programs, each against the plain interior-point method or cvxpy."""

import tracemalloc
from itertools import pairwise

import numpy as np
import pytest
from scipy import sparse

import cvxmono as cm
from cvxmono.data.matrices.matrix import Standardised
from cvxmono.data.matrices.table import Table
from cvxmono.data.tables.arrays import smallest
from cvxmono.solvers import repair
from cvxmono.solvers.active.method import ActiveSetMethod
from cvxmono.solvers.adversaries import bind
from cvxmono.solvers.interior import method
from cvxmono.solvers.linear import iterative
from cvxmono.solvers.linear.curvature import Separate
from cvxmono.solvers.multipliers.method import MultipliersMethod
from cvxmono.solvers.reduce import screening
from cvxmono.solvers.reduce.gram import KeptGram
from cvxmono.solvers.reduce.moments import MomentsMethod
from cvxmono.solvers.reduce.settled import Exact
from cvxmono.solvers.reduce.survey import Survey
from tests.oracle import by_hand, gaussian, objective, solve_quietly

LOSSES = sorted(name for name, loss in cm.Loss.registry.items() if loss.__module__ == "cvxmono")
KINDS = [kind for kind in cm.Ball.registry.values() if kind.__module__ == "cvxmono"]
SCREENED = [kind for kind in KINDS if bind(kind(0.05), np.full(50, 0.02)).screening_cost < np.inf]


@pytest.fixture(autouse=True)
def no_multipliers(monkeypatch):
    """These tests are about the other methods."""
    for other in MultipliersMethod, ActiveSetMethod, MomentsMethod:
        monkeypatch.setattr(other, "accepts", lambda *_: False)


def unscreened(problem, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(screening, "ROWS", (np.inf, 0))
        return problem.solve("native")


def test_the_balls_that_screen_are_found():
    assert {cm.TV, cm.CVaR, cm.KL, cm.ChiSquare} <= set(SCREENED)


@pytest.mark.parametrize("ball", [cm.TV(0), cm.CVaR(0.2), *(kind(0.03) for kind in SCREENED)], ids=repr)
@pytest.mark.parametrize("settings", [{"l2": 1e-3}, {"l1": 0.01}, {}], ids=str)
@pytest.mark.parametrize("loss", LOSSES)
def test_screening_alone_reaches_the_optimum(loss, settings, ball, monkeypatch):
    problem = cm.Problem(*gaussian(loss, 6500, 5), loss, ball, **settings)
    solution = problem.solve("native")
    assert solution.methods == (("screening", "certified"),)
    assert solution.value == pytest.approx(unscreened(problem, monkeypatch).value, rel=2e-6)


@pytest.mark.parametrize("shape", [(6500, 5), (80, 5), (100, 600)])
def test_an_iteration_limit_keeps_the_method_and_the_start(shape):
    problem = cm.Problem(*gaussian("logistic", *shape), "logistic", cm.TV(0.02), l1=0.01)
    free = problem.solve()
    for start in None, free:
        plain, limited = problem.solve(start=start), problem.solve(start=start, max_iter=1000)
        assert (limited.methods, limited.iterations, limited.value) == (plain.methods, plain.iterations, plain.value)
    assert limited.iterations < free.iterations
    for limit in 1, 2, free.iterations // 2:
        with pytest.raises(cm.SolverError, match=f"stopped after {limit} steps") as caught:
            problem.solve("native", max_iter=limit)
        assert caught.value.best.lower <= free.value <= caught.value.best.upper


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
        solution = cm.Problem(X, y, "hinge", cm.TV(0.6), l2=1e-3).solve("native")
    assert solution.value == pytest.approx(1)


def test_a_solution_says_which_methods_were_left_and_why(monkeypatch):
    monkeypatch.setattr(screening.Screen, "approach", lambda _: False)
    monkeypatch.setattr(method, "STEPS", 1)
    methods = cm.Problem(*gaussian("hinge", 4000, 5), "hinge", cm.TV(0.02), l2=1e-3).solve().methods
    assert [name.split()[0] for name, _ in methods] == ["screening", "interior", "interior", "careful", "CLARABEL"]
    assert (
        "did not settle" in methods[0][1] and "none of its answers" in methods[1][1] and methods[-1][1] == "certified"
    )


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
    for module in iterative, method:
        monkeypatch.setattr(module, "LARGEST_KERNEL", kernel)
    monkeypatch.setattr(method, "LARGEST_DIRECT", 0)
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
    whole, *left, last = (why for _, why in alone.methods)
    assert whole == last == "certified" and left and all("more columns" in why for why in left)


def test_a_path_offers_no_weights_outside_a_ball_that_barely_matters(monkeypatch):
    monkeypatch.setattr(repair, "_project", lambda *_: pytest.fail("an answer was offered too early"))
    X, y = words("hinge", 300, 3000)
    path = cm.Problem(X, y, "hinge", cm.KL(0), l2=1e-3).path(np.linspace(0.001, 0.05, 8), "native")
    path.solutions[0].certificate.verify(X, y)


def test_cvxpy_refuses_a_program_past_its_limits():
    X = sparse.eye_array(30_000, format="csr")
    with pytest.raises(cm.SolverError, match="20,000"):
        cm.Problem(X, np.ones(30_000), l2=1).solve("CLARABEL")


@pytest.mark.parametrize("kind", SCREENED)
@pytest.mark.parametrize("loss", LOSSES)
def test_a_tall_path_by_screening_alone_is_the_separate_plain_solves(loss, kind, monkeypatch):
    X, y = gaussian(loss, 6500, 5)
    radii = [0, 0.001, 0.02, 0.021, 0.022, 0.023, 0.023 + 1e-12, 0.06]
    alone = [unscreened(cm.Problem(X, y, loss, kind(radius), l2=1e-3), monkeypatch).value for radius in radii]
    path = cm.Problem(X, y, loss, kind(0), l2=1e-3).path(radii, "native")
    assert {solution.methods for solution in path.solutions} == {(("screening", "certified"),)}
    assert path.values == pytest.approx(alone, rel=2e-6)


@pytest.mark.parametrize("ball", [cm.KL(0.1), cm.ChiSquare(1.5)], ids=repr)
@pytest.mark.parametrize("loss", ["logistic", "squared", "multinomial"])
def test_settled_rows_follow_a_divergence_to_second_order(loss, ball):
    program = cm.Problem(*gaussian(loss, 500, 4), loss, ball)._scaling.program
    rng = np.random.default_rng(0)
    theta, step = rng.normal(0, 0.5, program.shape), rng.normal(0, 1e-5, program.shape)
    survey = Survey(program, bind(ball, program.shares), theta, program.design.scores(theta))
    settled, scores = Exact(survey, np.empty(0, int), KeptGram(program.design), 0), program.design.scores(theta + step)
    _, weights, duals, *_ = settled.at(theta + step, scores)
    reply = ball.worst_case(program.loss.value(scores, program.y))
    assert np.abs(weights - reply.weights).sum() < 1e-3 * np.abs(survey.weighing.kept - reply.weights).sum()
    turn = program.design.gradient(duals).ravel() - settled.gradient
    assert turn == pytest.approx(settled.hessian @ step.ravel(), abs=1e-5 * np.abs(turn).max())
    bend = reply.value - survey.weighing.value - settled.gradient @ step.ravel()
    assert bend == pytest.approx(turn @ step.ravel() / 2, rel=1e-2)


@pytest.mark.parametrize("hold", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("changed", [0, 1, 40, 2000])
def test_a_corrected_gram_matrix_is_the_gram_matrix(changed, hold):
    rng = np.random.default_rng(changed)
    X, values = rng.normal(size=(2000, 6)), rng.random(2000)
    kept = KeptGram(Standardised(Table(hold(X + 100)), np.full(6, 100.0), np.ones(6), False))
    for _ in range(4):
        values = values * rng.uniform(0.99, 1.01) ** (changed == 2000)
        values[:changed] = rng.random(changed) * rng.integers(2, size=changed)
        used, gram = kept.gram(Separate(values.copy()), 0.1)
        assert used.diagonal == pytest.approx(values, rel=0.1)
        assert gram == pytest.approx(X.T * used.diagonal @ X)


class Blocks(Table):
    """Uneven blocks of rows, which may be summed and stacked but never put together."""

    def parts(self, function, per_row):
        ends = [0, 1, 700, self.shape[0]]
        return [function(self._X[a:b], *(each[a:b] for each in per_row)) for a, b in pairwise(ends)]

    def total(self, function, *per_row):
        return sum(self.parts(function, per_row))

    def stack(self, function, *per_row):
        return np.concatenate(self.parts(function, per_row))

    def whole(self):
        pytest.fail("all rows were gathered")


@pytest.mark.parametrize("hold", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("ball", [cm.TV(0.02), cm.KL(0.26)], ids=repr)
@pytest.mark.parametrize("loss", ["hinge", "squared", "multinomial"])
def test_the_solver_and_the_judge_need_only_sums_over_blocks_of_rows(loss, ball, hold, monkeypatch):
    X, y = gaussian(loss, 6000, 17)
    X[:, 0] += 1e6
    expected = cm.Problem(hold(X), y, loss, ball, l2=1e-3).solve("native").value
    monkeypatch.setattr("cvxmono.program.objective.Table", Blocks)
    problem = cm.Problem(hold(X), y, loss, ball, l2=1e-3)
    assert type(problem.rows.table) is Blocks
    assert problem.solve("native").value == pytest.approx(expected, rel=2e-6)


def test_the_kept_product_cannot_be_changed_and_is_never_stale():
    X, coef = np.arange(12.0).reshape(4, 3), np.ones(3)
    times = Table(X).times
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
