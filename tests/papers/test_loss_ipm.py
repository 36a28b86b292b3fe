from dataclasses import replace

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cvxmono as cm
from tests.primal import primal

TABLE = np.array([[1, 0.5, 0], [0, 0.25, 0.6]])
GAIN, SEEN = TABLE[1] - TABLE[0], [1, 1, 0]
SOLVERS = [name for name in ("SCIPY", "HIGHS", "CLARABEL", "ECOS") if name in cp.installed_solvers()]


def instance(seed):
    rng = np.random.default_rng(seed)
    table = rng.random(rng.integers(1, 12, 2) + np.array([0, 1]))
    counts = rng.multinomial(6, np.ones(table.shape[1]) / table.shape[1])
    return table.round() if seed % 3 == 0 else table, rng.normal(size=table.shape[1]), counts / 6


@pytest.mark.parametrize("solver", SOLVERS)
def test_the_worked_example(solver):
    ball = cm.LossIPM(TABLE, 0.25, solver)
    worst = ball.worst_case(GAIN, SEEN)
    assert [ball.worst_case(losses, SEEN).value for losses in TABLE] == pytest.approx([1, 0.3])
    assert (worst.value, worst.multiplier) == pytest.approx((-0.2, 1.6))
    assert np.allclose(worst.weights, [0.5, 0, 0.5], atol=1e-6)
    assert np.allclose(worst.mixture, [[0, 1], [0, 0]], atol=1e-6)


def test_the_worked_example_on_an_unknown_space_and_on_the_observed_points():
    any_losses = np.hstack([TABLE[:, :2], [[0, 0, 1, 1], [0, 1, 0, 1]]])
    for table, expected in (any_losses, [1, 0.375, -0.125]), (TABLE[:, :2], [1, 0.25, -0.25]):
        ball, seen = cm.LossIPM(table, 0.25), np.arange(table.shape[1]) < 2
        found = [ball.worst_case(values, seen).value for values in (*table, table[1] - table[0])]
        assert found == pytest.approx(expected)
    rule = cm.IPMRule(lambda k: (0.25 - np.sqrt(np.log(2 * k) / (2 * k))) / 2)
    assert rule.bound(1000, cm.Comparison(0.125, 0.75, 0, 0)) == pytest.approx((0.25, -0.125))


@pytest.mark.parametrize("solver", SOLVERS)
@given(seed=st.integers(0, 10**6), radius=st.sampled_from([0, 1e-5, 0.01, 0.1, 0.3, 2]))
def test_the_dual_equals_the_primal_and_proposition_1(solver, seed, radius):
    table, values, shares = instance(seed)
    worst = cm.LossIPM(table, radius, solver).worst_case(values, shares)
    assert worst.value == pytest.approx(primal(table, radius, values, shares), abs=1e-6)
    worst.certificate.verify(table, values, shares)

    assert worst.mixture.shape == (len(table), 2) and worst.mixture.min() >= 0
    assert worst.mixture.sum() == pytest.approx(1)
    centred = table - (table @ shares)[:, None]
    penalty = worst.mixture[:, 0] @ (radius - centred) + worst.mixture[:, 1] @ (radius + centred)
    assert np.max(values + worst.multiplier * penalty) == pytest.approx(worst.value, abs=1e-9)


@given(seed=st.integers(0, 10**6), scale=st.sampled_from([1e-9, 1e9]))
def test_the_value_follows_a_change_of_units(seed, scale):
    table, values, shares = instance(seed)
    ball = cm.LossIPM(table, 0.1)
    assert ball.worst_case(scale * (values + 5), shares).value / scale - 5 == pytest.approx(
        ball.worst_case(values, shares).value, abs=1e-9
    )


def test_lambda_is_the_slope_in_the_radius():
    low, high = (cm.LossIPM(TABLE, 0.2 + step).worst_case(GAIN, SEEN) for step in (0, 1e-4))
    assert (high.value - low.value) / 1e-4 == pytest.approx(low.multiplier)


@pytest.mark.parametrize(
    "change",
    [
        {"upper": -0.21},
        {"lower": -0.19},
        {"radius": 0.3},
        {"multipliers": np.array([-1.5, 0])},
        {"weights": np.array([0.4, 0, 0.6]), "lower": -0.04},
        {"weights": np.array([0.6, -0.2, 0.6]), "lower": -0.19},
        {"weights": np.ones(2) / 2},
    ],
)
def test_an_altered_certificate_is_rejected(change):
    certificate = cm.LossIPM(TABLE, 0.25).worst_case(GAIN, SEEN).certificate
    with pytest.raises(cm.CertificateError):
        replace(certificate, **change).verify(TABLE, GAIN, SEEN)


def test_a_certificate_is_rejected_on_other_data():
    certificate = cm.LossIPM(TABLE, 0.25).worst_case(GAIN, SEEN).certificate
    for data in (0.9 * TABLE, GAIN, SEEN), (TABLE, GAIN + 0.01, SEEN), (TABLE, GAIN, [2, 1, 0]):
        with pytest.raises(cm.CertificateError):
            certificate.verify(*data)


@pytest.mark.parametrize(
    ("table", "radius", "solver", "values", "cause"),
    [
        (2 * TABLE, 0.25, "SCIPY", GAIN, r"table\[0, 0\] is 2"),
        (TABLE, -1, "SCIPY", GAIN, "radius"),
        (TABLE, 0.25, "native", GAIN, "solver must be"),
        (TABLE, 0.25, "SCIPY", GAIN[:2], "3 points"),
    ],
)
def test_bad_input_is_named(table, radius, solver, values, cause):
    with pytest.raises(cm.InputError, match=cause):
        cm.LossIPM(table, radius, solver).worst_case(values, SEEN)


@pytest.mark.parametrize("name", ["spread", "tv", "kl", "ipm"])
def test_the_best_mixture_is_no_worse_than_any_on_a_grid(name):
    table, counts = np.array([[1, 0, 0.4, 0.9], [0, 0.8, 0.5, 0.1]]), [3, 2, 1, 0]
    ball = cm.LossIPM(table, 0.2) if name == "ipm" else cm.Ball.named(name)(1.5 if name == "spread" else 0.4)
    found = cm.best_mixture(table, ball, counts)
    grid = [ball.worst_case(np.array([share, 1 - share]) @ table, counts).value for share in np.linspace(0, 1, 41)]
    assert found.upper - 1e-6 <= found.lower <= min(grid) + 1e-12 and min(grid) < found.upper + 0.04
    found.verify(table, counts)
    with pytest.raises(cm.CertificateError):
        replace(found, mixture=np.array([1.0, 0])).verify(table, counts)
