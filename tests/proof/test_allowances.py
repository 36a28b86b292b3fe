"""What the judge lets through as rounding suits the number of rows, and buys a forger nothing."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
from scipy.optimize import LinearConstraint

import cvxmono as cm
from cvxmono.proof.audit import checksum
from tests.benchmarks import forgeries
from tests.oracle import gaussian


@pytest.mark.parametrize("ball", [cm.TV(1), cm.TV(1e-7), cm.CVaR(0.5), cm.ChiSquare(0.1), cm.KL(0.1)], ids=str)
def test_a_few_groups_of_many_rows_are_certified(ball):
    X, y = gaussian("logistic", 400_000, 2)
    groups = np.random.default_rng(0).integers(12 if ball == cm.TV(1) else 2, size=len(y))
    solution = cm.Problem(X, y, "logistic", ball, l2=1e-4, groups=groups).solve("native")
    solution.certificate.verify(X, y, groups)


@pytest.mark.parametrize("idle", [0, 1e-16])
@pytest.mark.parametrize("size", [1e13, 1e14, 1e16, 1e30])
@pytest.mark.parametrize(
    "constraints",
    [
        LinearConstraint([[1, 1, -1, 0], [0, 1, -1, 0]], 0, 0),
        LinearConstraint([[1, 1, -1, 0], [0, -1, 1, 0]], ub=0),
        LinearConstraint([[1, 0, 0, -1], [0, 1, -1, 1], [0, 1, -1, 0]], 0, 0),
    ],
    ids=["equalities", "inequalities", "chain"],
)
def test_huge_coefficients_on_idle_columns_do_not_loosen_a_constraint(constraints, size, idle):
    """The constraints hold the first coefficient at 0, where it would like to be 1."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=50)
    X, y = np.c_[x, idle * rng.normal(size=(50, 3))], x + 0.1 * rng.normal(size=50)
    honest = cm.Problem(X * [1, 0, 0, 0], y, constraints=constraints).solve().certificate
    coef = np.array([1, size, size, 1])
    value = np.mean((X @ coef + honest.intercept - y) ** 2)
    forged = replace(honest, coef=coef, lower=0.0, upper=value, slopes=0 * honest.slopes)
    forged = replace(forged, checksum=checksum(cm.Problem(X, y).rows))
    with pytest.raises(cm.CertificateError, match=r"constraints|limits"):
        forged.verify(X, y)


@pytest.mark.parametrize("size", [1e13, 1e16, 1e30])
@pytest.mark.parametrize("chained", [False, True])
def test_huge_multipliers_that_cancel_do_not_excuse_a_pull(size, chained):
    """The duals are those of the fit with no columns, and the only true constraint is that two coefficients agree."""
    x, y = gaussian("squared", 50, 1)
    X, rows = np.c_[x, x if not chained else 0 * x, 0 * x], [[1, -1, 0], [0, 1, -1], [0, 1, -1]]
    constraints = LinearConstraint(rows if chained else [[1, -1, 0]] * 3, 0, 0)
    honest = cm.Problem(X, y, constraints=constraints).solve().certificate
    slopes = 2 * (y.mean() - y)
    point = {"coef": np.zeros(3), "intercept": y.mean(), "lower": y.var() * 0.999, "upper": y.var() * 1.001}
    multipliers = np.array([-np.mean(slopes * x[:, 0]) * chained, size, -size])
    assert point["lower"] > 1.01 * honest.upper
    with pytest.raises(cm.CertificateError, match="lower bound"):
        replace(honest, slopes=slopes, multipliers=multipliers, **point).verify(X, y)


@pytest.mark.parametrize(("loss", "unit"), [("poisson", 1e-14), ("poisson", 1e-16), ("binomial", 1e-15)])
def test_slopes_just_outside_the_domain_of_tiny_targets_are_refused(loss, unit):
    X, y = gaussian(loss, 50, 2)
    honest = cm.Problem(X, y * unit, loss, l2=unit).solve().certificate
    slopes = np.where(y == 0, -9e-15, honest.slopes)
    with pytest.raises(cm.CertificateError, match="outside the domain"):
        replace(honest, slopes=slopes).verify(X, y * unit)


@pytest.mark.parametrize("ball", [cm.TV(0), cm.TV(1e-16), cm.KL(0), cm.CVaR(0)], ids=str)
def test_a_last_digit_of_weight_on_a_row_of_no_share_proves_nothing(ball):
    X, y = gaussian("absolute", 40, 1)
    y[0], weights = 1e14, np.append(1e-30, np.ones(39))
    honest = (
        cm.Problem(X, y, "absolute", cm.TV(0), l2=1, sample_weight=weights, fit_intercept=False).solve().certificate
    )
    forged = replace(honest, objective=replace(honest.objective, ball=ball), coef=honest.coef + 3, upper=np.inf)
    forged = replace(forged, weights=np.append(1e-14, honest.weights[1:]), slopes=np.append(-1, honest.slopes[1:]))
    with pytest.raises(cm.CertificateError, match=r"lower bound|outside the ball"):
        replace(forged, lower=honest.lower + 0.9).verify(X, y)


def inexact(error=0.0, multiplier=None):
    @dataclass(frozen=True)
    class Own(cm.ChiSquare):
        def reply(self, values, shares):
            worst = super().reply(values, shares)
            return cm.WorstCase(worst.value * (1 + error), worst.weights, multiplier or worst.multiplier)

    return cm.Problem(*gaussian("logistic", 100, 3), "logistic", Own(0.1), l2=0.01)


@pytest.mark.parametrize("solver", ["native", "CLARABEL"])
@pytest.mark.parametrize("error", [1e-8, -1e-8, -1e-7, -1e-5])
def test_a_ball_whose_reply_is_inexact_is_certified_with_true_bounds(error, solver):
    certificate, optimum = inexact(error).solve(solver).certificate, inexact().solve(tol=1e-10).value
    certificate.verify(*gaussian("logistic", 100, 3))
    assert certificate.lower <= optimum * (1 + 1e-10) and certificate.upper >= optimum * (1 - 1e-6)


def test_a_ball_whose_reply_is_wrong_is_named():
    with pytest.raises(cm.SolverError, match="defined wrongly"):
        inexact(-0.01).solve("native")
    with pytest.raises(cm.InputError, match="multiplier nan"):
        inexact(multiplier=np.nan).solve()


@pytest.mark.filterwarnings("ignore::cvxmono.CvxmonoWarning")
def test_a_slice_of_the_search_for_forgeries_finds_none():
    """Release 0.2.1 accepts a false bound for each of these."""
    with np.errstate(all="ignore"):
        found = [forgeries.outcome(100_000 + seed) for seed in (1, 8, 10, 15, 27, 39, 46, 55, 56, 66, 86)]
    assert all(verdict == "none" and answers > 100 for verdict, answers in found)
