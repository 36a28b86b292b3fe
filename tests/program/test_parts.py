"""Constraints, unpenalised columns, groups and Wasserstein balls with every loss, against programs written by hand."""

import pickle

import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import LinearConstraint

import cvxmono as cm
from tests.awkward import extended
from tests.benchmarks import full_size
from tests.benchmarks.sweep import outcome
from tests.oracle import LOSSES, REWEIGHTING, by_hand, gaussian, objective, solve_quietly
from tests.samples import peak_bytes

pytestmark = pytest.mark.filterwarnings("ignore::cvxmono.CvxmonoWarning")
GROUPS = np.arange(40) ** 2 % 7
LINEAR = LinearConstraint([[1, 1, 1], [1, -2, 0], [0, 1, -1], [1, 0, 0]], [0.4, -np.inf, 0.3, -9], [0.4, -0.5, 0.6, 9])
PARTS = {
    "constraints": {"ball": cm.TV(0.05), "constraints": LINEAR},
    "unpenalised": {"ball": cm.KL(0.05), "l1": 0.05, "penalty_scale": np.array([0, 1, 2])},
    "group lasso": {
        "ball": cm.CVaR(0.21),
        "l1": 0.05,
        "column_groups": ["a", "b", "a"],
        "penalty_scale": np.array([1, 1, 2]),
    },
    "worst group": {"ball": cm.TV(1), "groups": GROUPS},
    **{f"groups {kind.name}": {"ball": kind(0.15), "groups": GROUPS} for kind in REWEIGHTING},
    "groups and constraints": {"ball": cm.ChiSquare(0.5), "groups": GROUPS, "constraints": LINEAR},
    **{f"moves {norm}": {"ball": cm.Wasserstein(0.08, norm)} for norm in (1, 2, np.inf)},
    **{f"labels {norm}": {"ball": cm.Wasserstein(0.03, norm, 0.4)} for norm in (1, 2, np.inf)},
    "moves and constraints": {"ball": cm.Wasserstein(0.08), "constraints": LINEAR, "l1": 0.01},
}
PAIRED = full_size.plan()
BOUNDED_SLOPE = {"absolute", "hinge", "huber", "logistic", "quantile"}


@pytest.mark.parametrize("part", PARTS)
@pytest.mark.parametrize("loss", LOSSES)
def test_every_part_with_every_loss(loss, part):
    (X, y), settings = gaussian(loss, 40, 3, seed=2), {"l2": 0.02, **PARTS[part]}
    if (LOSSES.index(loss) + list(PARTS).index(part)) % 2:
        settings["offset"] = 0.3 + np.random.default_rng(0).normal(size=(40, 3) if loss == "multinomial" else 40)
    exact = BOUNDED_SLOPE | {"squared"} if "moves" in part else BOUNDED_SLOPE if "labels" in part else LOSSES
    if loss not in exact and not (loss == "binomial" and "moves" in part):
        with pytest.raises(cm.InputError, match="Wasserstein"):
            cm.Problem(X, y, loss, **settings)
        return
    stated = by_hand(X, y, loss, **settings)[0]
    assert solve_quietly(stated, "CLARABEL") or solve_quietly(stated, "SCS", eps=1e-9)
    problem = cm.Problem(X, y, loss, **settings)
    assert problem.to_cvxpy().problem.is_dcp()
    for solver in "native", "CLARABEL":
        solution = problem.solve(solver)
        assert solution.value == pytest.approx(stated.value, rel=3e-6)
        assert solution.value == pytest.approx(objective(X, y, solution.coef, solution.intercept, loss, **settings))
        assert problem.evaluate(solution.coef, solution.intercept).value == pytest.approx(solution.value, rel=1e-12)
        text = solution.certificate.to_json()
        for copy in cm.Certificate.from_json(text), pickle.loads(pickle.dumps(solution.certificate)):
            copy.verify(sparse.csr_array(X), y)
            assert (copy.to_json(), repr(copy)) == (text, repr(solution.certificate))


@pytest.mark.parametrize("part", PARTS)
@pytest.mark.parametrize("loss", ["hinge", "absolute", "squared"])
def test_weights_are_repeats_and_the_cvxpy_form_is_in_the_callers_units(loss, part):
    if "labels" in part and loss == "squared":
        loss = "huber"
    (X, y), counts = gaussian(loss, 40, 3), np.arange(40) % 4 * (GROUPS != 2)
    X, y, settings = X * [1, 30, 0.1] + 5, y * (1 if loss == "hinge" else 20), PARTS[part]
    weighted = cm.Problem(sparse.csr_array(X), y, loss, sample_weight=counts, **settings)
    repeated = settings | ({"groups": GROUPS.repeat(counts)} if "groups" in settings else {})
    solution = weighted.solve("native")
    solution.certificate.verify(X, y)
    expected = cm.Problem(X.repeat(counts, axis=0), y.repeat(counts), loss, **repeated).solve("native").value
    assert solution.value == pytest.approx(expected, rel=3e-6)
    assert solve_quietly(stated := weighted.to_cvxpy().problem, "CLARABEL")
    assert stated.value == pytest.approx(expected, rel=2e-5)


@pytest.mark.parametrize("part", PARTS)
def test_a_path_is_the_separate_solves_and_the_slope_matches_its_differences(part):
    (X, y), radius = gaussian("logistic", 40, 3), min(PARTS[part]["ball"].radius, 0.3)
    problem = cm.Problem(X, y, "logistic", l2=0.02, **PARTS[part])
    path = problem.path([radius - 1e-4, radius, radius + 1e-4, 0], "native", 1e-9)
    slope = path.solutions[1].certificate.slope
    assert slope == pytest.approx((path.values[2] - path.values[0]) / 2e-4, rel=0.02, abs=1e-4)
    for solution in path.solutions:
        solution.certificate.verify(X, y)
    plain = {name: value for name, value in PARTS[part].items() if name not in ("ball", "groups")}
    assert path.values[3] == pytest.approx(cm.Problem(X, y, "logistic", l2=0.02, **plain).solve().value, rel=2e-6)


@pytest.mark.parametrize("part", ["constraints", "unpenalised", "groups tv", "moves 2", "moves inf"])
def test_wide_sparse_programs_stay_with_the_native_solver(part):
    rng = np.random.default_rng(0)
    X = sparse.random_array((300, 9000), density=0.003, format="csr", random_state=rng)
    y, settings = np.sign(X @ rng.normal(size=9000) + 0.1), {"l2": 0.01, "ball": PARTS[part]["ball"]}
    if part == "constraints":
        settings["constraints"] = LinearConstraint(rng.normal(size=(3, 9000)), [1, 2, -np.inf], [1, np.inf, -3])
    settings |= {
        "unpenalised": {"penalty_scale": np.arange(9000) > 0},
        "groups tv": {"groups": np.arange(300) % 9},
    }.get(part, {})
    X = sparse.hstack([rng.normal(size=(300, 1)), X[:, 1:]], format="csr")
    certificate = cm.Problem(X, y, "logistic", **settings).solve("native").certificate
    certificate.verify(X, y)
    assert certificate.gap <= 1e-6 * certificate.upper


@pytest.mark.parametrize("part", ["constraints", "groups kl", "moves 2", "moves inf", "labels 2"])
@pytest.mark.parametrize("loss", ["hinge", "squared"])
def test_few_rows_of_many_columns_need_no_gram_matrix(loss, part):
    (X, y), settings = gaussian(loss, 40, 4000), PARTS[part if loss == "hinge" else part.replace("labels", "moves")]
    if part == "constraints":
        settings = {"constraints": LinearConstraint(np.ones(4000), 1, 1)}
    problem = cm.Problem(X, y, loss, l2=0.1, **settings)
    assert peak_bytes(lambda: problem.solve("native").certificate.verify(X, y)) < 30e6


@pytest.mark.parametrize("noise", [1, 1e-4])
def test_a_tall_squared_program_has_the_wasserstein_optimum_of_the_sample_that_it_repeats(noise):
    X, errors = gaussian("squared", 50, 3)
    X, y = np.c_[X, X[:, 0]], X @ [1, 2, 3] + noise * errors
    tall = cm.Problem(np.tile(X, (40, 1)), np.tile(y, 40), ball=cm.Wasserstein(0.05)).solve("native")
    assert tall.value == pytest.approx(cm.Problem(X, y, ball=cm.Wasserstein(0.05)).solve().value, rel=2e-6)


def test_a_slice_of_the_awkward_programs_is_certified_and_none_is_wrong():
    verdicts = [outcome(*extended(seed), peers=["CLARABEL"])["cvxmono"] for seed in range(200, 320)]
    assert "wrong" not in verdicts and verdicts.count("failed") <= 1


@pytest.mark.parametrize("part", ["constraints", "moves 1", "moves 2", "moves inf", "moves and constraints"])
@pytest.mark.parametrize("loss", ["hinge", "logistic", "quantile"])
def test_a_tall_program_is_certified_by_screening(loss, part):
    X, y = gaussian(loss, 6000, 3)
    solution = cm.Problem(X, y, loss, l2=0.02, **PARTS[part]).solve("native")
    solution.certificate.verify(X, y)
    assert solution.methods == (("screening", "certified"),)


@pytest.mark.parametrize("position", range(0, 90, 6))
def test_a_slice_of_the_sweep_that_pairs_every_part_is_certified(position):
    assert full_size.outcome(PAIRED[position], position, shrink=100) == "certified"


def test_that_sweep_leaves_out_only_pairs_that_cannot_go_together():
    met = {(choice["loss"], choice["ball"]) for choice in PAIRED}
    assert len(met) == len(LOSSES) * 6 + 7 + 5
    assert len({(choice["penalty"], choice["container"]) for choice in PAIRED}) == 7 * 6
