from dataclasses import dataclass, replace

import cvxpy as cp
import numpy as np
import pytest
from sklearn.linear_model import Lasso, QuantileRegressor

import cvxmono as cm
from cvxmono.solvers.interior import loop as interior
from tests.awkward import awkward
from tests.benchmarks.sweep import outcome
from tests.oracle import gaussian

X, y = gaussian("squared", 100, 6)


def test_the_lasso_matches_scikit_learn_and_its_zeros_are_exact():
    solution, peer = cm.Problem(X, y, l1=0.6).solve(), Lasso(0.3, tol=1e-12).fit(X, y)
    assert solution.coef == pytest.approx(peer.coef_, abs=1e-5)
    assert 0 < np.count_nonzero(solution.coef) == np.count_nonzero(peer.coef_) < 6


def test_quantile_regression_matches_scikit_learn():
    peer = QuantileRegressor(quantile=0.83, alpha=0).fit(X, y)
    assert cm.Problem(X, y, cm.Quantile(0.83)).solve(tol=1e-9).coef == pytest.approx(peer.coef_, abs=1e-5)


def test_a_constraint_added_through_cvxpy_binds():
    problem = cm.Problem(X, y, "absolute", cm.TV(0.1), l2=0.01)
    program, free = problem.to_cvxpy(), problem.solve()
    assert program.constrain(cp.sum(program.coef) == 5).solve(solver="CLARABEL") > 1.1 * free.value
    assert program.coef.value.sum() == pytest.approx(5)
    assert program.problem.solve(solver="CLARABEL") == pytest.approx(free.value, rel=1e-6)
    assert program.losses.dual_value == pytest.approx(free.certificate.weights, abs=1e-4)


@pytest.mark.parametrize("kind", [cm.TV, cm.KL])
def test_a_path_is_the_separate_solves_in_the_order_given(kind):
    X, y = gaussian("absolute", 3000, 4)
    radii = [0.1, 0, 0.02, 0.1, 0.05, 0.021]
    path = cm.Problem(X, y, "absolute", kind(0), l2=0.01).path(radii)
    alone = [cm.Problem(X, y, "absolute", kind(radius), l2=0.01).solve() for radius in radii]
    assert path.values == pytest.approx([solution.value for solution in alone], rel=2e-6)
    assert path.coefs == pytest.approx(np.array([solution.coef for solution in alone]), abs=5e-3)
    for radius, solution in zip(radii, path.solutions, strict=True):
        assert solution.certificate.objective.ball == kind(radius)
        solution.certificate.verify(X, y)


@pytest.mark.parametrize("kind", [cm.TV, cm.CVaR, cm.ChiSquare, cm.KL])
@pytest.mark.parametrize("loss", ["hinge", "logistic", "squared", "multinomial"])
def test_a_small_path_takes_fewer_steps_than_the_separate_solves(loss, kind):
    data, radii, weights = gaussian(loss, 300, 6), np.linspace(0.01, 0.05, 9), np.arange(300) % 4
    path = cm.Problem(*data, loss, kind(0), l2=0.01, sample_weight=weights).path(radii, "native")
    alone = [cm.Problem(*data, loss, kind(radius), l2=0.01, sample_weight=weights).solve() for radius in radii]
    assert path.values == pytest.approx([solution.value for solution in alone], rel=2e-6)
    assert sum(each.iterations for each in path.solutions) < 0.9 * sum(each.iterations for each in alone)


@pytest.mark.parametrize(("rows", "ball"), [(300, cm.TV(0.02)), (300, cm.KL(0.02)), (5000, cm.TV(0.02))], ids=repr)
def test_starting_from_a_solution_saves_steps(rows, ball):
    problem = cm.Problem(*gaussian("logistic", rows, 5), "logistic", ball, l2=0.01)
    cold = problem.solve()
    warm = problem.solve(start=cold)
    assert warm.iterations < cold.iterations and warm.value == pytest.approx(cold.value, rel=2e-6)


@pytest.mark.parametrize("ball", [cm.TV(0.02), cm.KL(0.02), cm.ChiSquare(0.02)], ids=repr)
@pytest.mark.parametrize("rows", [300, 6000])
@pytest.mark.parametrize("loss", ["logistic", "squared"])
def test_a_bad_start_changes_no_answer(loss, rows, ball):
    problem = cm.Problem(*gaussian(loss, rows, 5), loss, ball, l2=0.01)
    cold = problem.solve()
    for size in 1e6, 1e140, 1e154, 1e200:  # squares of the losses overflow, then some losses, then all
        far = replace(cold, certificate=replace(cold.certificate, coef=-size * cold.coef))
        assert problem.solve("native", start=far).value == pytest.approx(cold.value, rel=2e-6)


def test_a_ball_with_no_native_form_goes_through_cvxpy_and_says_so():
    @dataclass(frozen=True)
    class Mixture(cm.Ball):
        def reply(self, values, shares):
            weights = (1 - self.radius) * shares + self.radius * np.eye(len(values))[values.argmax()]
            return cm.WorstCase(weights @ values, weights, values.max() - shares @ values)

        def distance(self, weights, shares):
            return np.max(1 - weights / shares)

        def to_cvxpy(self, losses, shares):
            return (1 - self.radius) * shares @ losses + self.radius * cp.max(losses), []

    problem = cm.Problem(X, y, ball=Mixture(0.1))
    assert problem.solve().solver == "CLARABEL"
    with pytest.raises(cm.SolverError, match="no native form"):
        problem.solve("native")


def test_progress_is_shown_and_ctrl_c_leaves_the_problem_usable(capsys, monkeypatch):
    def interrupt(*args):
        raise KeyboardInterrupt

    problem = cm.Problem(X, y, ball=cm.TV(0.1))
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(interior, "_move", interrupt)
        problem.solve(progress=True)
    solution = problem.solve(progress=True)
    assert f"{solution.iterations} steps" in capsys.readouterr().err
    assert solution.value == cm.Problem(X, y, ball=cm.TV(0.1)).solve().value


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"loss": "l2"}, "Unknown loss 'l2'. Choose from absolute"),
        ({"loss": "hinge"}, "two classes, but y has 100"),
        ({"loss": "multinomial"}, "continuous"),
        ({"ball": 0.1}, "ball must be"),
        ({"l2": -1}, "l2"),
        ({"l1": np.inf}, "l1"),
        ({"norm_bound": 0}, "norm_bound"),
        ({"norm_bound": np.ones(6)}, "norm_bound"),
        ({"bounds": (1, 0)}, "at most its upper"),
        ({"bounds": 3}, "pair"),
        ({"bounds": ([0, 0], 1)}, "6 columns"),
        ({"bounds": (1, 2), "norm_bound": 1}, "norm below"),
        ({"penalty_scale": 0}, "positive"),
        ({"sample_weight": np.zeros(100)}, "all zero"),
        ({"X": X[:, 0]}, "X is not a table"),
        ({"X": X * 1e200}, "Rescale"),
        ({"y": y * 1e-200}, "Rescale"),
        ({"X": np.ma.masked_greater(X, 1)}, "masked"),
        ({"X": np.ones((8000, 1)), "y": np.arange(8000), "loss": "multinomial"}, "limit of 50,000,000"),
        ({"y": y[1:]}, "100 rows but y has 99"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(cm.InputError, match=message):
        cm.Problem(**{"X": X, "y": y} | settings)


@pytest.mark.parametrize(
    "options", [{"solver": "GUROBBI"}, {"tol": 0}, {"max_iter": 0}, {"start": np.zeros(6)}], ids=str
)
def test_bad_options_are_named(options):
    with pytest.raises(cm.InputError, match=next(iter(options))):
        cm.Problem(X, y).solve(**options)


@pytest.mark.parametrize("loss", [cm.Huber(0.01), cm.Squared()], ids=repr)
def test_targets_far_from_zero_do_not_loosen_the_tolerance(loss):
    ones = np.column_stack([X, np.ones(len(y))])
    solution = cm.Problem(ones, y + 1e5, loss, cm.TV(0.02), fit_intercept=False).solve()
    assert solution.certificate.gap <= 1e-6 * solution.value


def test_one_separable_class_among_three_has_no_minimiser_until_a_bound_stops_it():
    X, y = gaussian("multinomial", 300, 3)
    assert np.abs(cm.Problem(X, y, "multinomial").solve().certificate.slopes).min() < 1e-3  # large, but none runs away
    flagged = np.column_stack([X, (y == 2) & (X[:, 0] > 0)])
    with pytest.raises(cm.NoMinimiserError, match="l2"):
        cm.Problem(flagged, y, "multinomial").solve()
    assert np.ptp(cm.Problem(flagged, y, "multinomial", bounds=(-3, 3)).solve().coef[3]) == pytest.approx(6, abs=0.01)


def test_a_slice_of_the_awkward_programs_is_certified_and_none_is_wrong():
    verdicts = [outcome(*awkward(seed), peers=["CLARABEL"])["cvxmono"] for seed in range(200)]
    assert "wrong" not in verdicts and verdicts.count("failed") <= 1


def test_the_value_is_the_objective_at_the_point_when_the_upper_bound_pays_for_rounding():
    X, y, settings = awkward(101_630)
    solution = (problem := cm.Problem(X, y, **settings)).solve()
    assert solution.value == pytest.approx(problem.evaluate(solution.coef, solution.intercept).value, rel=1e-12)
    assert solution.certificate.upper > solution.value * (1 + 1e-8)
