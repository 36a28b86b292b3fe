from fractions import Fraction

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cvxmono as cm
from tests.oracle import solve_quietly

CONSTRAINTS = {
    cm.TV: lambda q, p, r: cp.norm1(q - p) / 2 <= r,
    cm.CVaR: lambda q, p, r: (1 - r) * q <= p,
    cm.ChiSquare: lambda q, p, r: cp.norm((q - p) / np.sqrt(p)) <= np.sqrt(r),
    cm.KL: lambda q, p, r: cp.sum(cp.rel_entr(q, p)) <= r,
}
rows = st.lists(st.tuples(st.integers(-4, 4), st.integers(1, 5)), min_size=1, max_size=9)


@pytest.mark.parametrize("kind", CONSTRAINTS)
@given(rows=rows, radius=st.sampled_from([0.01, 0.1, 0.25, 0.5, 0.9, 1]))
def test_the_worst_case_is_the_primal_optimum_and_its_weights_attain_it(kind, rows, radius):
    values, weights = np.array(rows, dtype=float).T
    q = cp.Variable(len(rows), nonneg=True)
    inside = CONSTRAINTS[kind](q, weights / weights.sum(), radius)
    primal = cp.Problem(cp.Maximize(values @ q), [cp.sum(q) == 1, inside])
    assert solve_quietly(primal, "CLARABEL")

    worst = kind(radius).worst_case(values, weights)
    assert worst.value == pytest.approx(primal.value, abs=2e-6)
    assert worst.weights @ values == pytest.approx(worst.value, abs=1e-12)
    q.value = worst.weights
    assert max(np.max(constraint.violation()) for constraint in primal.constraints) <= 1e-12


@pytest.mark.parametrize("kind", CONSTRAINTS)
def test_radius_zero_is_the_mean_and_the_multiplier_is_the_slope(kind):
    values = np.random.default_rng(0).lognormal(size=31)
    assert kind(0).worst_case(values).value == pytest.approx(values.mean())
    rise = kind(0.3 + 1e-6).worst_case(values).value - kind(0.3 - 1e-6).worst_case(values).value
    assert kind(0.3).worst_case(values).multiplier == pytest.approx(rise / 2e-6, rel=1e-5)


@pytest.mark.parametrize("unit", [1e-180, 1e180])
@pytest.mark.parametrize("kind", CONSTRAINTS)
def test_the_worst_case_follows_the_units_of_the_values(kind, unit):
    values = np.random.default_rng(0).lognormal(size=31)
    usual, scaled = kind(0.3).worst_case(values), kind(0.3).worst_case(unit * values)
    assert (scaled.value / unit, scaled.multiplier / unit) == pytest.approx((usual.value, usual.multiplier))


@pytest.mark.parametrize("kind", CONSTRAINTS)
def test_a_row_of_weight_zero_is_absent(kind):
    worst = kind(0.4).worst_case([1, 1e9, 2, 4], [2, 0, 1, 1])
    assert worst.value == pytest.approx(kind(0.4).worst_case([1, 1, 2, 4]).value)
    assert worst.weights[1] == 0


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: cm.TV(1.5), r"radius of TV must be a number in \[0, 1\]"),
        (lambda: cm.KL(np.nan), "radius of KL"),
        (lambda: cm.CVaR("0.1"), "radius of CVaR"),
        (lambda: cm.TV(0.1).worst_case([1, np.nan]), "values"),
        (lambda: cm.TV(0.1).worst_case([]), "values"),
        (lambda: cm.TV(0.1).worst_case([1, 2], [1]), "1 entries for 2 rows"),
        (lambda: cm.TV(0.1).worst_case([1, 2], [1, -1]), "negative"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(cm.InputError, match=message):
        call()


@pytest.mark.parametrize("heavy", [1e12, 1e20, 1e37])
def test_the_chi_square_worst_case_is_exact_when_one_row_has_nearly_all_the_weight(heavy):
    values, weights = np.random.default_rng(0).random(12), np.append(heavy, np.ones(11))
    values[0] = values.min() / 3
    exact, shares = [Fraction(each) for each in values], [Fraction(each) / (Fraction(heavy) + 11) for each in weights]
    mean = np.dot(shares, exact)
    truth = float(mean) + float(np.dot(shares, (np.array(exact) - mean) ** 2) / 10) ** 0.5
    worst = cm.ChiSquare(0.1).worst_case(values, weights)
    assert worst.value == pytest.approx(truth, rel=1e-13) and worst.weights.sum() == pytest.approx(1, abs=1e-14)
