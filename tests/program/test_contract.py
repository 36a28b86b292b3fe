"""What every loss, ball and penalty must do. New losses and balls are found in their registries."""

import inspect

import cvxpy as cp
import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import LinearConstraint

import cvxmono as cm
from tests.oracle import CONIC, LOSSES, REWEIGHTING, by_hand, gaussian, objective, solve_quietly

pytestmark = pytest.mark.filterwarnings("ignore::cvxmono.CvxmonoWarning")

BALLS = [kind.name for kind in REWEIGHTING]
PENALTIES = {
    "none": {},
    "l2": {"l2": 0.01},
    "l1": {"l1": 0.02},
    "elastic": {"l2": 0.01, "l1": 0.02, "penalty_scale": [1, 2, 0.5, 3]},
    "groups": {"l1": 0.02, "column_groups": [0, 1, 0, 1]},
    "bounds": {"bounds": ([-0.2, 0, 0.1, -np.inf], 0.3)},
    "norm": {"norm_bound": 0.4},
    "linear": {"constraints": LinearConstraint([[1, 1, 0, 0], [0, 1, -1, 2]], [0.2, -np.inf], [0.2, -0.5])},
    "all": {"l2": 0.01, "l1": 0.01, "bounds": (-0.1, None), "norm_bound": 0.4, "fit_intercept": False},
}


def test_every_penalty_setting_is_covered():
    others = {"X", "y", "loss", "ball", "sample_weight", "groups", "copy", "offset"}
    assert set().union(*PENALTIES.values()) == set(inspect.signature(cm.Problem).parameters) - others


def scores_for(loss, y, seed=1):
    return 2 * np.random.default_rng(seed).normal(size=(len(y), 3) if loss.task == "multiclass" else len(y))


@pytest.mark.parametrize("name", LOSSES)
def test_a_loss_agrees_with_its_derivatives_conjugate_and_cvxpy_form(name):
    loss, y = cm.Loss.named(name)(), gaussian(name, 200, 2)[1].astype(float)
    scores, along = scores_for(loss, y), scores_for(loss, y, seed=2)
    here, ahead, behind = (loss.pieces(scores + step * along, y) for step in (0, 1e-6, -1e-6))
    rise, turn = (ahead.values - behind.values) / 2e-6, (ahead.slopes - behind.slopes) / 2e-6
    if scores.ndim == 2:
        slopes, chances = here.slopes, here.curvatures
        assert rise[0] == pytest.approx((slopes * along).sum(axis=1), abs=1e-7)
        assert turn == pytest.approx(chances * (along - (chances * along).sum(axis=1, keepdims=True)), abs=1e-7)
    else:
        slopes = here.slopes[here.values.argmax(axis=0), np.arange(len(y))]
        assert rise == pytest.approx(here.slopes * along, rel=1e-7, abs=1e-7)
        assert turn == pytest.approx(0 if here.curvatures is None else here.curvatures * along, rel=1e-7, abs=1e-7)

    def fenchel_gap(at):
        return loss.value(at, y) + loss.conjugate(slopes, y) - (slopes * at).reshape(len(y), -1).sum(axis=1)

    assert loss.clip(slopes, y) == pytest.approx(slopes, abs=1e-15)
    assert fenchel_gap(scores) == pytest.approx(0, abs=1e-12)
    assert fenchel_gap(along).min() >= -1e-12
    assert loss.value(scores, y).min() >= 0
    assert np.array_equal(loss.value(scores, y), here.values.max(axis=0))
    assert loss.to_cvxpy(cp.Constant(scores), y).value == pytest.approx(loss.value(scores, y))
    if rescaled := loss.in_units(7.0):
        assert loss.value(7 * scores + 3, 7 * y + 3) == pytest.approx(rescaled[1] * rescaled[0].value(scores, y))


@pytest.mark.parametrize("penalty", PENALTIES)
@pytest.mark.parametrize("ball", BALLS)
@pytest.mark.parametrize("loss", LOSSES)
def test_the_native_solver_agrees_with_cvxpy(loss, ball, penalty):
    X, y = gaussian(loss, 60, 4)
    weights = np.random.default_rng(0).integers(0, 4, len(y))
    problem = cm.Problem(X, y, loss, cm.Ball.named(ball)(0.05), sample_weight=weights, **PENALTIES[penalty])
    solution = problem.solve("native")
    solution.certificate.verify(sparse.csr_array(X), y)

    stated = problem.to_cvxpy().problem
    assert stated.is_dcp() and solve_quietly(stated, "CLARABEL")
    assert solution.value == pytest.approx(stated.value, rel=2e-6)
    assert solution.certificate.lower <= stated.value * (1 + 2e-7)


@pytest.mark.parametrize("solver", ["native", *CONIC])
@pytest.mark.parametrize(
    "ball", [*map(cm.TV, (0, 0.02, 0.4, 1)), cm.CVaR(0.3), cm.ChiSquare(0.2), cm.KL(0.1)], ids=repr
)
@pytest.mark.parametrize("loss", LOSSES)
def test_each_backend_brackets_the_optimum_of_the_program_written_by_hand(loss, ball, solver):
    X, y = gaussian(loss, 50, 3, seed=1)
    stated, coef, intercept = by_hand(X, y, loss, ball, l2=0.01)
    assert solve_quietly(stated, "CLARABEL")
    optimum = objective(X, y, coef.value, intercept.value, loss, ball, l2=0.01)
    assert optimum == pytest.approx(stated.value, rel=1e-6)

    solution = cm.Problem(X, y, loss, ball, l2=0.01).solve(solver)
    assert solution.solver == solver
    assert solution.value == pytest.approx(objective(X, y, solution.coef, solution.intercept, loss, ball, l2=0.01))
    assert solution.value == pytest.approx(optimum, rel=1e-6)
    assert solution.certificate.lower <= optimum * (1 + 1e-12)


@pytest.mark.parametrize("name", [name for name in LOSSES if cm.Loss.named(name).task == "binary"])
def test_a_binary_loss_takes_labels_0_and_1_and_refuses_others(name):
    loss, scores, signs = cm.Loss.named(name)(), np.array([-2.0, 0.5, 3.0]), np.array([-1.0, 1.0, -1.0])
    for labels in signs > 0, [0, 1, 0], np.array([0.0, 1.0, 0.0]), signs.astype(int):
        assert np.array_equal(loss.value(scores, labels), loss.value(scores, signs))
    for labels in [1, 2, 1], [-1, 0, 1], ["a", "b", "a"]:
        with pytest.raises(cm.InputError, match="labels"):
            loss.value(scores, labels)
