import cvxpy as cp
import numpy as np
import pytest
from scipy import sparse

import cvxmono as cm
from tests.oracle import LOSSES, amounts


def data(loss, rows=40, columns=2, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, columns))
    signal = 2 * X[:, 0] + rng.normal(size=rows)
    task = cm.Loss.named(loss).task
    signal = amounts(cm.Loss.named(loss)(), signal)
    return X, {"regression": signal, "binary": np.sign(signal), "multiclass": np.digitize(signal, [-1, 1])}[task]


def printed(losses, radius):
    return losses.mean(axis=-1) + radius * np.ptp(losses, axis=-1)


@pytest.mark.parametrize(
    ("values", "radius", "proposition", "supremum"),
    [([0, 1], 0.25, 0.75, 0.75), ([0, 1], 0.75, 1.25, 1), ([0, 0.5, 1], 0.5, 1, 11 / 12)],
)
def test_proposition_4_is_exact_only_up_to_the_mass_on_the_smallest_value(values, radius, proposition, supremum):
    assert cm.Spread(radius).worst_case(values).value == pytest.approx(proposition)
    assert cm.TV(radius).worst_case(values).value == pytest.approx(supremum)


def test_line_7_is_not_convex():
    assert [cm.Spread(1).worst_case([1, h**2]).value for h in (-1, 0, 1)] == [1, 1.5, 1]


@pytest.mark.parametrize("solver", ["native", "CLARABEL"])
def test_a_radius_up_to_the_smallest_weight_is_the_tv_program(solver):
    X, y = data("squared")
    problem = cm.Problem(X, y, "squared", cm.Spread(1 / 40), l2=0.01)
    solution, stated = problem.solve(solver), problem.to_cvxpy().problem
    assert not solution.local and solution.certificate.gap <= 1e-6 * solution.value
    assert solution.value == pytest.approx(stated.solve(solver="CLARABEL"), rel=1e-6)
    assert solution.value == pytest.approx(cm.Problem(X, y, "squared", cm.TV(1 / 40), l2=0.01).solve().value, rel=1e-6)


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("radius", [0.1, 2.0])
@pytest.mark.filterwarnings("ignore::cvxmono.CvxmonoWarning")
def test_a_larger_radius_descends_from_the_tv_optimum_and_is_marked_local(loss, radius):
    X, y = data(loss)
    solution = cm.Problem(X, y, loss, cm.Spread(radius), l2=0.01).solve()
    relaxed = cm.Problem(X, y, loss, cm.TV(min(radius, 1)), l2=0.01).solve()
    targets = y.astype(float)

    def objective(point):
        losses = cm.Loss.named(loss)().value(X @ point.coef + point.intercept, targets)
        return printed(losses, radius) + 0.005 * np.sum(point.coef**2)

    assert solution.local
    assert solution.value == pytest.approx(objective(solution), rel=1e-12)
    assert solution.value <= objective(relaxed) * (1 + 1e-12)
    assert solution.certificate.lower == pytest.approx(relaxed.value, rel=2e-6)
    solution.certificate.verify(X, y)


@pytest.mark.parametrize("solver", [name for name in ("CLARABEL", "ECOS") if name in cp.installed_solvers()])
@pytest.mark.parametrize("seed", range(3))
def test_the_point_is_a_local_minimum_and_the_bound_is_global(solver, seed):
    X, y = data("squared", rows=6, columns=1, seed=seed)
    solution = cm.Problem(X, y, "squared", cm.Spread(1.5), fit_intercept=False).solve(solver, tol=1e-7)
    grid = solution.coef + np.linspace(-5, 5, 20_001)
    values = printed((grid[:, None] * X[:, 0] - y) ** 2, 1.5)
    assert solution.certificate.lower <= values.min()
    assert solution.value <= values[9_990:10_011].min() * (1 + 1e-5)


def test_the_procedure_improves_on_its_start_in_any_units_and_layout():
    X, y = data("squared", rows=20, seed=1)
    plain = cm.Problem(X, y, "squared", cm.Spread(1.0)).solve()
    start = cm.Problem(X, y, "squared", cm.TV(1.0)).solve()
    assert plain.value < 0.999 * printed((X @ start.coef + start.intercept - y) ** 2, 1.0)
    scaled = cm.Problem(sparse.csr_array(X * [1e-5, 1e5]), 1e6 * y, "squared", cm.Spread(1.0)).solve()
    assert scaled.value == pytest.approx(1e12 * plain.value, rel=1e-4)


def test_a_row_of_weight_zero_is_absent():
    X, y = data("absolute")
    weighted = cm.Problem(X, np.r_[1e3, y[1:]], "absolute", cm.Spread(0.3), sample_weight=np.r_[0, np.ones(39)])
    assert weighted.solve().value == pytest.approx(cm.Problem(X[1:], y[1:], "absolute", cm.Spread(0.3)).solve().value)


def test_what_needs_convexity_says_so():
    problem = cm.Problem(*data("squared"), "squared", cm.Spread(0.5))
    with pytest.raises(cm.InputError, match="not convex"):
        problem.to_cvxpy()
    with pytest.raises(cm.InputError, match="not convex"):
        problem.solve("native")


@pytest.mark.filterwarnings("ignore:.*could not have accepted")
def test_the_printed_algorithm_3_minimises_the_spread_and_says_that_it_is_unsound():
    model = cm.MonotoneClassifier(rule="tv-published", bounds=cm.Bounds(5, 1), start=20)
    last = model.partial_fit(*data("logistic", rows=25)).history_[-1]
    assert last.fit_certificate.objective.ball == cm.Spread(last.radius) and "unsound" in last.note
