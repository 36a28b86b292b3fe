"""The method that needs only products with X, against the interior-point method and its own equations."""

import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import LinearConstraint

import cvxmono as cm
from cvxmono.solvers.adversaries import bind
from cvxmono.solvers.interior.method import InteriorMethod
from cvxmono.solvers.log import Log
from cvxmono.solvers.multipliers import upkeep
from cvxmono.solvers.multipliers.hessian import Hessian
from cvxmono.solvers.multipliers.method import MultipliersMethod
from cvxmono.solvers.multipliers.smoothing import Smoothing
from cvxmono.solvers.task import Task
from tests.awkward import awkward
from tests.benchmarks.cases import drawn
from tests.benchmarks.sweep import outcome
from tests.oracle import LOSSES, gaussian
from tests.samples import peak_bytes

pytestmark = pytest.mark.filterwarnings("ignore::cvxmono.CvxmonoWarning")

KINDS = [kind for kind in cm.Ball.registry.values() if kind.__module__ == "cvxmono"]
RESPONDING = [kind for kind in KINDS if bind(kind(0.05), np.full(50, 0.02)).responds]
ALONE = (("multipliers", "certified"),)
PENALTIES = [{"l2": 0.01}, {"l1": 0.01}, {"l2": 0.01, "l1": 0.01, "bounds": (-0.1, 0.4), "fit_intercept": False}, {}]


@pytest.fixture
def first(monkeypatch):
    """Put the method first, and let it run for as long as it makes progress."""
    monkeypatch.setattr(MultipliersMethod, "cost", lambda *_: -1.0)
    monkeypatch.setattr(InteriorMethod, "cost", lambda *_: np.inf)


def by_interior_point(problem, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(MultipliersMethod, "accepts", lambda *_: False)
        return problem.solve("native")


def test_the_balls_that_respond_are_found():
    assert {cm.TV, cm.CVaR, cm.KL, cm.ChiSquare} <= set(RESPONDING)


@pytest.mark.parametrize("settings", PENALTIES, ids=str)
@pytest.mark.parametrize("kind", RESPONDING)
@pytest.mark.parametrize("loss", LOSSES)
def test_it_reaches_the_optimum_by_itself(loss, kind, settings, first, monkeypatch):
    X, y = gaussian(loss, 200, 6)
    problem = cm.Problem(X, y, loss, kind(0.02), sample_weight=np.arange(200) % 4, **settings)
    solution = problem.solve("native")
    solution.certificate.verify(X, y)
    # With kinks and no penalty the duals must meet their equalities exactly, which can take the interior point.
    assert solution.methods == ALONE or (not settings and loss in ("hinge", "absolute", "quantile"))
    assert solution.value == pytest.approx(by_interior_point(problem, monkeypatch).value, rel=2e-6)


@pytest.mark.parametrize("seed", range(60))
def test_no_awkward_program_is_lost_when_it_goes_first(seed, first):
    assert outcome(*awkward(seed), peers=["CLARABEL"])["cvxmono"] == "right"


@pytest.mark.parametrize(
    ("kind", "rows", "columns", "loss", "settings"),
    [
        ("dense", 1500, 60, "multinomial", {"classes": 10}),
        ("correlated", 600, 900, "logistic", {}),
        ("one-hot", 4000, 2500, "squared", {}),
        ("text", 1000, 20_000, "multinomial", {"classes": 4}),
        ("text", 6000, 2100, "hinge", {}),
        ("dense", 400, 900, "squared", {"l1": 0.03, "l2": 0}),
        ("text", 1500, 4000, "logistic", {"l1": 0.02}),
        ("text", 300, 1000, "multinomial", {"classes": 4, "l1": 0.1, "l2": 0}),
    ],
)
def test_it_is_chosen_off_the_tall_narrow_shape_and_a_start_helps(kind, rows, columns, loss, settings):
    case = drawn(kind, rows, columns, loss, np.random.default_rng(0), **settings)
    problem = cm.Problem(case.X, case.y, loss, case.ball(), **case.penalty)
    cold = problem.solve()
    cold.certificate.verify(case.X, case.y)
    warm = problem.solve(start=cold)
    assert cold.methods == warm.methods == ALONE
    assert warm.iterations < cold.iterations
    assert "l1" not in settings or 0 < np.count_nonzero(cold.coef) < cold.coef.size / 2


@pytest.mark.parametrize("kind", ["dense", "text"])
def test_it_needs_no_more_memory_than_twice_x_and_twenty_arrays_of_scores(kind):
    case = drawn(kind, 6000, 600 if kind == "dense" else 3000, "multinomial", np.random.default_rng(0), classes=5)
    size = case.X.nbytes if kind == "dense" else case.X.data.nbytes + case.X.indices.nbytes
    peak = peak_bytes(cm.Problem(case.X, case.y, case.loss, case.ball(), copy=False, **case.penalty).solve)
    assert peak < 2 * size + 20 * 8 * 6000 * 5


def test_a_fit_starts_from_an_earlier_model_if_it_has_the_same_classes():
    case = drawn("dense", 1500, 60, "multinomial", np.random.default_rng(0), classes=10)
    X, y = case.X, case.y
    cold = cm.RobustClassifier().fit(X, y)
    earlier = {True: cold, False: cm.RobustClassifier().fit(X, y + 1)}
    for helps, start in earlier.items():
        model = cm.RobustClassifier()
        model._start = start
        model.fit(X, y).certificate_.verify(X, y)
        assert model.certificate_.upper == pytest.approx(cold.certificate_.upper, rel=2e-6)
        assert (model.n_iter_ < cold.n_iter_) == helps and not hasattr(model, "_start")


def test_poor_progress_hands_the_program_on(first, monkeypatch):
    monkeypatch.setattr(InteriorMethod, "cost", lambda *_: 0.0101)
    monkeypatch.setattr(upkeep.costs, "CALL", 1.0)
    (name, why), last = cm.Problem(*gaussian("hinge", 200, 6), "hinge", cm.TV(0.02), l2=0.01).solve().methods
    assert name == "multipliers" and "poor" in why and last == ("interior point", "certified")


ORDERED = sparse.eye_array(11, 12) - sparse.eye_array(11, 12, k=1)
PARTS = {
    "norm bound": {"norm_bound": 0.3},
    "norm bound alone": {"norm_bound": 0.3, "l2": 0},
    "worst group": {"ball": cm.TV(1), "groups": np.arange(200) % 7},
    "tilted groups": {"ball": cm.KL(0.2), "groups": np.arange(200) % 40},
    "constraints": {"constraints": LinearConstraint(np.arange(24).reshape(2, 12) % 5 - 1, [0.1, -np.inf], [0.1, -1])},
    "ordered": {"constraints": LinearConstraint(ORDERED, ub=0)},
    "simplex": {"constraints": LinearConstraint(np.ones((1, 12)), 1, 1), "bounds": (0, None)},
    "lasso that sums to zero": {"constraints": LinearConstraint(np.ones((1, 12)), 0, 0), "l1": 0.02, "l2": 0},
    "unpenalised": {"penalty_scale": np.arange(12) > 1},
    "unpenalised lasso": {"penalty_scale": np.arange(12) > 1, "l1": 0.02, "l2": 0},
    "group lasso": {"column_groups": np.arange(12) // 3, "l1": 0.04, "l2": 0},
    "bounded group lasso": {"column_groups": np.arange(12) // 3, "l1": 0.02, "bounds": (0, 0.2)},
}
TRANSPORTS = {
    f"Wasserstein {norm} {cost} {l2}": {"ball": cm.Wasserstein(0.02, norm, cost), "l2": l2}
    for norm in (1, 2, np.inf)
    for cost, l2 in [(np.inf, 0), (np.inf, 0.01), (1, 0.01)]
}


@pytest.mark.parametrize(
    ("loss", "part"),
    [(loss, part) for loss in ("logistic", "squared", "hinge", "poisson", "multinomial") for part in PARTS]
    + [(loss, part) for loss in ("logistic", "hinge", "huber") for part in TRANSPORTS]
    + [("squared", part) for part, each in TRANSPORTS.items() if each["ball"].label_cost == np.inf],
)
def test_it_takes_every_part(loss, part, first, monkeypatch):
    X, y = gaussian(loss, 200, 12)
    problem = cm.Problem(X, y, loss, **{"ball": cm.TV(0.01), "l2": 0.01} | (PARTS | TRANSPORTS)[part])
    solution = problem.solve("native")
    solution.certificate.verify(X, y)
    assert solution.methods == ALONE
    assert solution.value == pytest.approx(by_interior_point(problem, monkeypatch).value, rel=2e-6)


@pytest.mark.parametrize("walls", [{"l1": 0.08}, {"bounds": (0, None)}, {"l1": 0.08, "bounds": (-0.1, 0.2)}], ids=str)
@pytest.mark.parametrize("loss", ["squared", "logistic", "hinge", "multinomial"])
def test_a_lasso_and_bounds_along_a_long_chain_of_constraints(loss, walls, first, monkeypatch):
    X, y = gaussian(loss, 400, 60)
    order = np.argsort((y - y.mean()) @ X)  # so that the chain leaves a model with both signs
    chain = LinearConstraint(sparse.eye_array(59, 60) - sparse.eye_array(59, 60, k=1), ub=0)
    problem = cm.Problem(X[:, order], y, loss, cm.TV(0.01), l2=0.01, constraints=chain, **walls)
    solution = problem.solve("native")
    solution.certificate.verify(X[:, order], y)
    assert solution.methods == ALONE
    assert solution.value == pytest.approx(by_interior_point(problem, monkeypatch).value, rel=2e-6)
    assert 0 < np.count_nonzero(solution.coef) < solution.coef.size


@pytest.mark.parametrize("loss", ["squared", "multinomial"])
def test_a_few_constraints_on_one_hot_columns_take_few_products(loss, first, monkeypatch):
    rng = np.random.default_rng(0)
    case = drawn("one-hot", 30_000, 50, loss, rng, classes=5, l2=0.1)
    limits = LinearConstraint(rng.normal(size=(6, 50)), [0, 0, *[-np.inf] * 4], 0)
    problem = cm.Problem(case.X, case.y, loss, case.ball(), constraints=limits, **case.penalty)
    products, times = [], Hessian.times
    monkeypatch.setattr(Hessian, "times", lambda self, vector: products.append(1) or times(self, vector))
    solution = problem.solve("native")
    assert solution.methods == ALONE and len(products) < 120
    assert solution.value == pytest.approx(by_interior_point(problem, monkeypatch).value, rel=2e-6)


def test_separable_classes_are_still_refused(first):
    X = np.random.default_rng(0).normal(size=(100, 4))
    with pytest.raises(cm.NoMinimiserError):
        cm.Problem(X, X[:, 0] > 0, "logistic", cm.TV(0.01)).solve("native")


@pytest.mark.parametrize("ball", [cm.TV(0), cm.Wasserstein(0.01), cm.Wasserstein(0.01, np.inf)], ids=repr)
def test_empty_columns_change_nothing(ball, first):
    X, y = gaussian("logistic", 100, 3)
    solution = cm.Problem(sparse.hstack([X, sparse.csr_array((100, 20))]), y, "logistic", ball, l2=0.1).solve("native")
    assert solution.methods == ALONE
    assert solution.value == pytest.approx(cm.Problem(X, y, "logistic", ball, l2=0.1).solve().value, rel=2e-6)


def test_empty_columns_rest_on_their_bounds(first):
    X, y = gaussian("squared", 100, 3)
    wide = sparse.hstack([X, sparse.csr_array((100, 20))])
    solution = cm.Problem(wide, y, l2=0.1, bounds=(0.01, None)).solve("native")
    assert solution.methods == ALONE and np.all(solution.coef[3:] == 0.01)


@pytest.mark.parametrize("groups", [None, np.arange(300) % 20], ids=["rows", "groups"])
@pytest.mark.parametrize("ball", [cm.TV(0.1), cm.CVaR(0.3), cm.KL(0.1), cm.ChiSquare(1.5)], ids=repr)
@pytest.mark.parametrize("loss", ["hinge", "squared", "multinomial"])
def test_the_smooth_objective_has_the_stated_derivatives(loss, ball, groups):
    program = cm.Problem(*gaussian(loss, 300, 4), loss, ball, groups=groups)._scaling.program
    design, rng = program.design, np.random.default_rng(0)
    theta, step = rng.normal(0, 0.5, program.shape), rng.normal(size=program.shape)
    smoothing = Smoothing(Task(program, bind(program.ball, program.shares), 1e-6, None, Log()), design.scores(theta))
    smoothing.adopt(smoothing.at(design.scores(0.9 * theta), theta), 0.0, 1.0, tries=2)
    here, ahead, behind = (smoothing.at(design.scores(theta + size * step), theta) for size in (0, 1e-6, -1e-6))
    assert program.ball.distance(here.response.weights, program.shares) <= ball.radius + 1e-9
    rise = (ahead.response.value - behind.response.value) / 2e-6
    assert rise == pytest.approx(np.vdot(design.gradient(here.duals), step), rel=1e-4)
    turn = design.gradient(ahead.duals - behind.duals) / 2e-6
    product = Hessian(design.single, here).times(step.astype(np.float32))
    assert product == pytest.approx(turn, abs=1e-3 * np.abs(turn).max())


@pytest.mark.parametrize(("rows", "columns", "classes"), [(2000, 30, 1), (40, 200, 1), (1000, 12, 4)])
def test_a_factor_is_built_when_iterating_costs_more(rows, columns, classes, first, monkeypatch):
    loss = "multinomial" if classes > 1 else "logistic"
    case = drawn("dense", rows, columns, loss, np.random.default_rng(0), classes)
    X = case.X @ np.random.default_rng(1).normal(size=(columns, columns)).cumsum(axis=1)
    products, times = [], Hessian.times
    monkeypatch.setattr(Hessian, "times", lambda *arguments: products.append(1) or times(*arguments))
    problem = cm.Problem(X, case.y, loss, case.ball(), **case.penalty)
    assert problem.solve().methods == ALONE
    with_factors = len(products)
    monkeypatch.setattr(upkeep, "FACTOR_BYTES", np.inf)
    problem.solve()
    assert with_factors < (len(products) - with_factors) / 1.5
