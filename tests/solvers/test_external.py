"""ECOS certifies the programs on whose exponential cones it stalls."""

import cvxpy as cp
import numpy as np
import pytest
from sklearn.datasets import load_breast_cancer, load_wine

import cvxmono as cm
from tests.awkward import extended
from tests.benchmarks.sweep import outcome

pytestmark = [
    pytest.mark.skipif("ECOS" not in cp.installed_solvers(), reason="needs ECOS"),
    pytest.mark.filterwarnings("ignore:.*only a constant model"),
]
PENALTIES = [{"l2": 0.01}, {"l2": 0.001}, {"norm_bound": 3.0}, {"l1": 0.01}, {"l2": 0.1, "bounds": (0.1, None)}]


def logistic_tv(seed):
    rng = np.random.default_rng(seed)
    rows, columns = rng.integers(200, 501), rng.choice([2, 5, 10, 20])
    X = rng.normal(size=(rows, columns))
    y = X @ rng.normal(size=columns) > rng.logistic(size=rows)
    ball = cm.TV(rng.choice([1 / rows, 0.01, 0.05, 0.2]))
    return cm.Problem(X * 10 ** rng.uniform(-1, 1, columns), y, "logistic", ball, **PENALTIES[seed % 5])


@pytest.fixture
def solvers(monkeypatch):
    """The solver of each cvxpy problem that is compiled."""
    called, compile_for = [], cp.Problem.get_problem_data
    monkeypatch.setattr(
        cp.Problem,
        "get_problem_data",
        lambda self, solver, *rest, **named: called.append(solver) or compile_for(self, solver, *rest, **named),
    )
    return called


def test_ecos_alone_certifies_logistic_tv_programs(solvers):
    for seed in range(100):
        problem = logistic_tv(seed)
        solution = problem.solve("ECOS")
        assert solution.solver == "ECOS" and solution.value == pytest.approx(problem.solve("native").value, rel=2e-6)
    assert set(solvers) == {"ECOS"} and len(solvers) > 110  # Some took a sequence of programs.


@pytest.mark.parametrize(("load", "loss"), [(load_breast_cancer, "logistic"), (load_wine, "multinomial")])
@pytest.mark.parametrize("ball", [cm.TV(0.02), cm.CVaR(0.5), cm.ChiSquare(0.1)])
def test_the_sequence_of_programs_alone_reaches_the_optimum(load, loss, ball, monkeypatch):
    from cvxmono.solvers import external

    run_solver = external.run_solver

    def without_exponential_cones(problem, *rest, **options):
        if {cp.logistic, cp.log_sum_exp} & set(problem.atoms()):
            raise cm.SolverError("stalled")
        run_solver(problem, *rest, **options)

    monkeypatch.setattr(external, "run_solver", without_exponential_cones)
    X, y = load(return_X_y=True)
    problem = cm.Problem(X, y, loss, ball, l2=0.01)
    solution = problem.solve("ECOS")
    solution.certificate.verify(X, y)
    assert solution.iterations > 2 and solution.value == pytest.approx(problem.solve("native").value, rel=2e-6)


@pytest.mark.parametrize("seed", [700052, 700897, 701293])
def test_an_optimum_that_is_far_from_1_is_certified(seed):
    """Hard constraints raise the first two far above a typical loss, and the last is nearly an exact fit."""
    X, y, settings = extended(seed)
    assert outcome(X, y, settings, peers=[])["cvxmono"] == "right"
