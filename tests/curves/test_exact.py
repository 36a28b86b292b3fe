from fractions import Fraction
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression

import cvxmono as cm
from cvxmono import curves
from tests.credulous import Credulous

SLOPE = LinearRegression(fit_intercept=False)
POINTS = curves.Population([[0.0], [1.0], [2.0]], [0.0, 1.0, 3.0], [0.2, 0.5, 0.3], risk=cm.SquaredError(9.0))


class LastTarget(RegressorMixin, BaseEstimator):
    def fit(self, X, y):
        self.last_ = y[-1]
        return self

    def predict(self, X):
        return np.full(len(X), self.last_)


class BatchMeans(LastTarget):
    """Depends on how the stream is cut, as well as on its order."""

    def partial_fit(self, X, y):
        self.last_ = (getattr(self, "last_", 0.0) + np.mean(y)) / 2
        return self


def brute_force(predictions, sizes):
    """The mean, the chance of a rise and the largest rise on POINTS, from every sequence in turn."""
    mean, share, largest = 0, 0, 0
    for rows in map(list, product(range(3), repeat=sizes[-1])):
        chance = POINTS.probabilities[rows].prod()
        curve = np.array([POINTS.probabilities @ (POINTS.y - each) ** 2 for each in predictions(POINTS.y[rows])])
        rise = np.diff(curve).max(initial=0)
        mean, share, largest = mean + chance * curve, share + chance * (rise > 1e-9), max(largest, rise)
    return mean, share, largest


def assert_matches(curve, truth):
    for figure, expected in zip((curve.mean, curve.rising_share, curve.largest_rise), truth, strict=True):
        np.testing.assert_allclose(figure, expected, atol=1e-12)


def test_least_squares_rises_at_every_row_of_the_squared_case():
    curve = curves.exact_risk_curve(SLOPE, curves.loog_squared(), range(1, 41), ordered=False)
    np.testing.assert_allclose(curve.mean[:3], [8.1809182e-4, 8.2586436e-4, 8.3333165e-4], rtol=1e-8)
    assert curve.mean_rises.tolist() == list(range(2, 41))
    # A run rises when the rare point first comes after a common one.
    assert curve.rising_share == pytest.approx((1 - 1e-5) - (1 - 1e-5) ** 40, rel=1e-4)
    assert curve.exact and not curve.error.any()


def test_least_absolute_error_rises_every_eleven_rows_of_the_absolute_case():
    curve = curves.exact_risk_curve(curves.LeastAbsoluteSlope(), curves.loog_absolute(), range(1, 41), ordered=False)
    np.testing.assert_allclose(curve.mean[[0, 10, 11]], [0.891, 0.83824295, 0.8693102], rtol=1e-7)
    assert curve.mean_rises.tolist() == [12, 23, 34]
    assert curve.largest_rise == pytest.approx(0.09)
    assert set(curve.runs.round(9).ravel()) == {0.81, 0.9}


@given(st.sets(st.integers(1, 4), min_size=1).map(sorted), st.booleans())
def test_both_enumerations_match_brute_force(sizes, ordered):
    curve = curves.exact_risk_curve(DummyRegressor(), POINTS, sizes, ordered=ordered)
    assert_matches(curve, brute_force(lambda y: [y[:size].mean() for size in sizes], sizes))


def test_order_dependent_learners_match_brute_force():
    curve = curves.exact_risk_curve(LastTarget(), POINTS, [1, 2, 4])
    assert_matches(curve, brute_force(lambda y: y[[0, 1, 3]], [1, 2, 4]))
    curve = curves.exact_risk_curve(BatchMeans(), POINTS, [2, 4], stream=True)
    assert_matches(curve, brute_force(lambda y: [y[:2].mean() / 2, y[:2].mean() / 4 + y[2:].mean() / 2], [2, 4]))


def test_a_false_claim_that_order_does_not_matter_is_caught():
    with pytest.raises(cm.InputError, match="ordered=True"):
        curves.exact_risk_curve(LastTarget(), POINTS, [1, 2, 4], ordered=False)
    with pytest.raises(cm.InputError, match="ordered=True"):
        curves.exact_risk_curve(cm.MonotoneRegressor(), POINTS, [50], ordered=False)


def test_a_monotone_estimator_is_enumerated_over_every_order():
    learner = cm.MonotoneRegressor(LastTarget(), POINTS.risk, Credulous(), start=1, growth=2.0)

    curve = curves.exact_risk_curve(learner, POINTS, [1, 2, 3, 4])
    assert_matches(curve, brute_force(lambda y: y[[0, 1, 1, 3]], [1, 2, 3, 4]))


def test_a_function_of_the_rows_is_a_learner_on_a_loss_table():
    def switch_on_a_unanimous_pair(rows):
        return [0, 0, int(all(rows == 1))]

    constants = curves.LossTable([[0, 1], [1, 0]], [2, 1])
    curve = curves.exact_risk_curve(switch_on_a_unanimous_pair, constants, [0, 1, 2])
    assert [Fraction(each).limit_denominator(99) for each in curve.mean] == [Fraction(n, 27) for n in (9, 9, 10)]
    assert curve.rising_share == pytest.approx(1 / 9)
    with pytest.raises(cm.InputError, match="index of a hypothesis"):
        curves.exact_risk_curve(lambda rows: [0, 0, -1], constants, [0, 1, 2])


def test_samples_of_one_class_and_points_of_no_weight():
    table = curves.Population([[-1.0], [1.0], [np.nan]], ["a", "b", "a"], [3, 1, 0])
    clean = curves.Population([[-1.0], [1.0]], ["a", "b"], [3, 1])
    for population in (table, clean):
        curve = curves.exact_risk_curve(LogisticRegression(), population, [1, 2], risk="error")
        np.testing.assert_allclose(curve.mean, [2 * 3 / 16, 9 / 16 / 4 + 1 / 16 * 3 / 4])


def test_sampling_agrees_with_enumeration():
    exact = curves.exact_risk_curve(DummyRegressor(), POINTS, [1, 3, 6], ordered=False, runs=4000)
    sampled = curves.risk_curve(DummyRegressor(), POINTS, [1, 3, 6], runs=600)
    assert np.all(np.abs(sampled.mean - exact.mean) < 3 * sampled.error)
    assert sampled.rising_interval[0] < exact.rising_share < sampled.rising_interval[1]
    np.testing.assert_allclose(sampled.error, exact.runs.std(axis=0) / np.sqrt(600), rtol=0.2)
    assert exact.run_rises.any(axis=1).mean() == pytest.approx(exact.rising_share, abs=0.03)


class NeverFitted(LastTarget):
    def fit(self, X, y):
        raise AssertionError("The refusal must come before any fit.")


@pytest.mark.parametrize(
    ("points", "sizes", "ordered"),
    [
        (2, range(1, 41), True),
        (2, [10**12], True),
        (2, [90_000], False),
        (1, [10**12], True),
        (30_000, [1], False),
        (30_000, [10, 1000], False),
        (3, [150, 300], False),
    ],
)
def test_large_jobs_are_refused_before_they_start(points, sizes, ordered):
    population = curves.Population(np.ones((points, 1)), np.arange(points), risk=cm.SquaredError(1.0))
    with pytest.raises(cm.InputError, match="limit=100,000"):
        curves.exact_risk_curve(NeverFitted(), population, sizes, ordered=ordered)


def test_the_limit_counts_fits():
    curves.exact_risk_curve(LastTarget(), POINTS, [1, 2], limit=12)
    with pytest.raises(cm.InputError, match="12 fits, above limit=11"):
        curves.exact_risk_curve(LastTarget(), POINTS, [1, 2], limit=11)


def test_a_sampler_cannot_be_enumerated():
    with pytest.raises(cm.InputError, match="risk_curve"):
        curves.exact_risk_curve(LogisticRegression(), curves.dipping(), [1, 2])
