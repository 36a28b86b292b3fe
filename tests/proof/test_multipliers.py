"""The multipliers of the bounds and of the norm bound, and offsets in a certificate."""

from dataclasses import replace

import cvxpy as cp
import numpy as np
import pytest
from scipy.optimize import LinearConstraint

import cvxmono as cm
from tests.oracle import by_hand, gaussian, solve_quietly

LOWER, UPPER = np.array([0.05, -0.1, -np.inf, 0.2, -9]), np.array([0.3, 0.1, -0.05, 0.2, 9])
PENALTIES = {
    "none": {},
    "ridge": {"l2": 0.05},
    "lasso": {"l1": 0.02, "penalty_scale": np.array([1, 2, 1, 1, 0])},
    "group lasso": {"l1": 0.02, "column_groups": [0, 0, 1, 1, 2]},
    "linear": {"l2": 0.01, "constraints": LinearConstraint([[1, 0, 0, 0, 1]], 0.1, 0.1)},
}


@pytest.mark.parametrize("radius", [None, 0.4, 50])
@pytest.mark.parametrize("penalty", PENALTIES)
@pytest.mark.parametrize(
    ("loss", "ball"),
    [("squared", cm.TV(0)), ("logistic", cm.ChiSquare(0.02)), ("huber", cm.Wasserstein(0.02))],
    ids=str,
)
def test_they_are_cvxpys_duals(loss, ball, penalty, radius):
    (X, y), settings = gaussian(loss, 80, 5), PENALTIES[penalty]
    stated, coef, _ = by_hand(X, y, loss, ball, **settings)
    below, above = coef >= np.maximum(LOWER, -99), coef <= UPPER
    sphere = cp.norm(cp.multiply(settings.get("penalty_scale", 1), coef)) <= (radius or 99)
    assert solve_quietly(cp.Problem(stated.objective, [*stated.constraints, below, above, sphere]), "CLARABEL")
    expected = above.dual_value - below.dual_value

    problem = cm.Problem(X, y, loss, ball, bounds=(LOWER, UPPER), norm_bound=radius, **settings)
    certificate = cm.Certificate.from_json(problem.solve(tol=1e-9).certificate.to_json())
    certificate.verify(X, y)
    assert certificate.bound_multipliers == pytest.approx(expected, abs=3e-4)
    assert certificate.norm_multiplier == pytest.approx(sphere.dual_value, abs=3e-4)
    loose = problem.solve().certificate
    assert np.array_equal(loose.bound_multipliers != 0, np.abs(expected) > 1e-5)
    assert (loose.norm_multiplier > 0) == (sphere.dual_value > 1e-5)


def test_they_are_slopes_of_the_optimum_in_the_callers_units():
    X, y = gaussian("multinomial", 100, 2)

    def solved(upper, radius):
        return cm.Problem(X * [1e3, 1], y, "multinomial", bounds=(None, [upper, 9]), norm_bound=radius).solve(tol=1e-10)

    certificate = solved(1e-5, 0.1).certificate
    assert certificate.bound_multipliers.shape == (2, 3)
    assert not cm.Problem(X, y, "multinomial").solve().certificate.bound_multipliers.any()
    by_radius = (solved(1e-5, 0.101).value - solved(1e-5, 0.099).value) / 0.002
    assert certificate.norm_multiplier == pytest.approx(-by_radius, rel=1e-3)
    X, y = gaussian("absolute", 100, 2)
    fits = [cm.Problem(X * [1e3, 1], y * 50, "absolute", bounds=(end, None)).solve(tol=1e-10) for end in (9, 9 + 1e-5)]
    assert fits[0].certificate.bound_multipliers.sum() == pytest.approx(
        (fits[0].value - fits[1].value) / 1e-5, rel=1e-3
    )


@pytest.mark.parametrize("field", ["bound_multipliers", "norm_multiplier"])
def test_edited_ones_are_refused(field):
    X, y = gaussian("squared", 80, 5)
    certificate = cm.Problem(X, y, bounds=(LOWER, UPPER), norm_bound=0.4).solve().certificate
    with pytest.raises(cm.CertificateError, match="multiplier"):
        replace(certificate, **{field: getattr(certificate, field) * 1.001}).verify(X, y)


@pytest.mark.parametrize("loss", ["squared", "absolute", "huber"])
def test_an_offset_that_shares_most_digits_with_the_targets_loses_none(loss):
    X, y = gaussian(loss, 100, 3)
    y, offset = np.round(y * 64) / 64, 1.7e12 + 1e9 * np.arange(100)
    certificate = cm.Problem(X, y + offset, loss, cm.TV(0.02), offset=offset).solve("native").certificate
    certificate.verify(X, y + offset, offset=offset)
    assert certificate.upper == pytest.approx(cm.Problem(X, y, loss, cm.TV(0.02)).solve().value, rel=2e-6)


def test_other_offsets_do_not_verify():
    (X, y), offset = gaussian("poisson", 50, 2), np.linspace(-1, 1, 50)
    certificate = cm.Problem(X, y, "poisson", offset=offset).solve().certificate
    with pytest.raises(cm.CertificateError, match="not the certified offsets"):
        certificate.verify(X, y, offset=offset[::-1])
    for other in None, offset[::-1], offset[1:]:
        with pytest.raises(cm.CertificateError, match=r"bound is stated|offset"):
            replace(certificate, offset=other).verify(X, y)
