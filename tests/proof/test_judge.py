"""Nothing that is false gets a certificate."""

import subprocess
import sys
from dataclasses import dataclass, replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import cvxmono as cm
from cvxmono.proof.judge import Answer, judge
from cvxmono.solvers import choice
from tests.awkward import awkward
from tests.oracle import LOSSES, gaussian, objective


def solved(loss, **settings):
    X, y = gaussian(loss, 80, 4)
    problem = cm.Problem(X, y, loss, cm.TV(0.05), **settings)
    return X, y, problem, problem.solve().certificate


def moved(weights):
    weights = weights.copy()
    weights[np.argsort(weights)[[-1, 0]]] += -1e-3, 1e-3
    return weights


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize(
    "alter",
    [
        lambda c: {"coef": c.coef * 1.001},
        lambda c: {"intercept": c.intercept + 0.01 * np.arange(1, np.size(c.intercept) + 1).squeeze()},
        lambda c: {"weights": moved(c.weights)},
        lambda c: {"weights": np.eye(80)[0]},
        lambda c: {"weights": c.weights * 1.0001},
        lambda c: {"slopes": c.slopes * 0.999},
        lambda c: {"slopes": c.slopes * np.nan},
        lambda c: {"lower": c.upper + 1e-8},
        lambda c: {"upper": c.lower - 1e-8},
        lambda c: {"objective": replace(c.objective, ball=cm.TV(0.06))},
        lambda c: {"objective": replace(c.objective, fit_intercept=False)},
    ],
)
def test_an_altered_certificate_is_rejected(loss, alter):
    X, y, _, certificate = solved(loss, l2=0.01)
    certificate.verify(X, y)
    with pytest.raises(cm.CertificateError):
        replace(certificate, **alter(certificate)).verify(X, y)


@pytest.mark.parametrize("loss", LOSSES)
def test_altered_data_is_rejected_even_in_a_row_that_the_adversary_drops(loss):
    X, y, _, certificate = solved(loss, l2=0.01)
    nudged = X.copy()
    nudged[certificate.weights.argmin(), 2] += 1e-6
    for data in (nudged, y), (X, np.roll(y, 1)), (X[:-1], y[:-1]), (X[:, :-1], y):
        with pytest.raises(cm.CertificateError):
            certificate.verify(*data)


@pytest.mark.parametrize("settings", [{}, {"l2": 0.01}, {"l1": 0.05}, {"bounds": (0, 1), "norm_bound": 0.3}], ids=str)
@given(loss=st.sampled_from(LOSSES), seed=st.integers(0, 1000), size=st.sampled_from([1e-12, 1e-7, 1e-3, 1]))
def test_no_dual_proves_more_than_the_optimum(settings, loss, seed, size):
    """The point is far from optimal here, so the bound cannot lean on it."""
    X, y, problem, best = solved(loss, fit_intercept=bool(seed % 2), **settings)
    noise = size * np.random.default_rng(seed).normal(size=best.slopes.shape)
    slopes = best.objective.loss.clip(best.slopes + noise, problem.rows.y)
    bracket = judge(best.objective, problem.rows, Answer(0 * best.coef, 0 * best.intercept, best.weights, slopes))
    assert bracket.lower <= objective(X, y, best.coef, best.intercept, loss, cm.TV(0.05), **settings) * (1 + 1e-12)


@pytest.mark.parametrize(
    ("loss", "ball", "message"),
    [("absolute", cm.TV(0.01), "outside the ball"), ("quantile", cm.TV(0.05), "outside the domain")],
)
def test_the_duals_of_a_harder_program_prove_nothing(loss, ball, message):
    X, y, _, harder = solved("absolute", l2=0.01)
    easier = cm.Problem(X, y, loss, ball, l2=0.01)
    with pytest.raises(cm.CertificateError, match=message):
        judge(easier.objective, easier.rows, harder)


def test_a_backend_that_lies_is_not_believed(monkeypatch):
    honest = choice.candidates
    monkeypatch.setattr(choice, "candidates", lambda *args: (c._replace(theta=1.1 * c.theta) for c in honest(*args)))
    problem = cm.Problem(*gaussian("hinge", 80, 4), "hinge", cm.TV(0.05), l2=0.01)
    with pytest.raises(cm.SolverError, match="smallest gap") as caught:
        problem.solve("native")
    assert caught.value.best.gap > 1e-4
    assert problem.solve("auto").solver == "CLARABEL"


def test_huge_coefficients_do_not_excuse_a_wide_gap(monkeypatch):
    def inflated(*args):
        return (each._replace(theta=each.theta + np.array([1e12, -1e12, 0])) for each in honest(*args))

    honest, (X, y) = choice.candidates, gaussian("absolute", 80, 1)
    monkeypatch.setattr(choice, "candidates", inflated)
    with pytest.raises(cm.SolverError):
        cm.Problem(np.hstack([X, X]), y, "absolute", cm.TV(0.05)).solve("native")


def test_huge_coefficients_do_not_let_false_bounds_verify():
    X, y = gaussian("absolute", 80, 1)
    X = np.hstack([X, X])
    honest = cm.Problem(X, y, "absolute", cm.TV(0.05)).solve().certificate
    for size in 10.0 ** np.arange(6, 16):
        claim = honest.upper * (1 + 1e-5)
        with pytest.raises(cm.CertificateError):
            replace(honest, coef=honest.coef + np.array([size, -size]), lower=claim, upper=claim).verify(X, y)


@pytest.mark.parametrize("l2", [0, 1e-3])
def test_a_signal_in_the_last_digits_of_two_timestamps_is_not_certified_away(l2):
    rng = np.random.default_rng(0)
    start, duration = 1.7e15 + rng.integers(0, 3e13, 3000), rng.integers(0, 30, 3000)
    y = duration / 3 + rng.normal(size=3000) / 10
    reachable = np.mean((duration / 3 - y) ** 2) + l2 / 9
    problem = cm.Problem(np.column_stack([start, start + duration]), y, l2=l2)
    # The duals of the fit that sees only one timestamp balance the other up to its last digits.
    blind = cm.Problem(start[:, None], y, l2=l2).solve().certificate
    assert blind.lower > 100 * reachable
    assert judge(problem.objective, problem.rows, replace(blind, coef=np.append(blind.coef, 0))).lower <= reachable


@pytest.mark.parametrize("loss", ["squared", "squared_hinge"])
def test_a_solver_whose_dropped_weights_are_exactly_zero_is_certified(loss):
    problem = cm.Problem(*gaussian(loss, 100, 4), loss, cm.TV(0.05), l2=1e-3)
    assert problem.solve("SCS").value == pytest.approx(problem.solve().value, rel=2e-6)


def test_a_wrong_conjugate_is_noticed():
    @dataclass(frozen=True)
    class Boastful(cm.Squared):
        def conjugate(self, slopes, y):
            return slopes * y

    with pytest.raises(cm.SolverError, match="defined wrongly"):
        cm.Problem(*gaussian("squared", 30, 2), Boastful(), l2=0.1).solve()


def test_solving_natively_and_verifying_load_no_solver():
    code = """
import sys, numpy as np, cvxmono as cm
X = np.random.default_rng(0).normal(size=(30, 2))
cm.Problem(X, X[:, 0] ** 2, "absolute", cm.TV(0.1)).solve().certificate.verify(X, X[:, 0] ** 2)
sys.exit("cvxpy" in sys.modules)
"""
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.filterwarnings("ignore::cvxmono.CvxmonoWarning")
@pytest.mark.parametrize("seed", [83, 148, 256, 300, 333, 462, 876, 1305, 2268])
def test_a_certificate_verifies_whatever_holds_the_data(seed):
    X, y, settings = awkward(seed)
    certificate, X = cm.Problem(X, y, **settings).solve().certificate, sparse.csr_array(X)
    for container in X, X.toarray("C"), X.toarray("F"):
        assert certificate.verify(container, y) is None
