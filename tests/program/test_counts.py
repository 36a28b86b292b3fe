"""The Poisson, Gamma and Tweedie losses, and links."""

from dataclasses import dataclass

import numpy as np
import pytest
from scipy.optimize import minimize_scalar
from scipy.special import xlogy
from sklearn.linear_model import TweedieRegressor
from sklearn.metrics import mean_tweedie_deviance

import cvxmono as cm
from tests.oracle import gaussian

DEVIANCES = [cm.Poisson(), cm.Gamma(), *map(cm.Tweedie, (1, 1.01, 1.5, 1.99, 2))]


def data(loss, rows=200):
    return gaussian("gamma" if loss.power == 2 else "poisson", rows, 4)


@pytest.mark.parametrize("loss", DEVIANCES, ids=repr)
def test_radius_zero_is_scikit_learns_fit_and_deviance(loss):
    X, y = data(loss)
    X /= X.std(axis=0)
    peer = TweedieRegressor(power=loss.power, link="log", alpha=0.05, tol=1e-12, solver="newton-cholesky").fit(X, y)
    model = cm.RobustRegressor(loss, cm.TV(0), l2=0.1, tol=1e-10).fit(X, y)
    assert model.predict(X) == pytest.approx(peer.predict(X), rel=1e-4)
    deviance = mean_tweedie_deviance(y, peer.predict(X), power=loss.power)
    assert cm.Problem(X, y, loss).evaluate(peer.coef_, peer.intercept_).value == pytest.approx(deviance, rel=1e-10)


@pytest.mark.parametrize("slope", [-300, -1.5, -1e-9, 0, 0.3, 1.9, 300])
@pytest.mark.parametrize("loss", DEVIANCES, ids=repr)
def test_the_conjugate_is_the_supremum(loss, slope):
    for y in np.array([[0.0], [0.01], [7.0]])[int(loss.power == 2) :]:
        if loss.clip(np.array([slope]), y) == slope:
            with np.errstate(all="ignore"):
                found = minimize_scalar(lambda z, y=y: loss.value(np.array([z]), y)[0] - slope * z, bounds=(-690, 690))
            conjugate = loss.conjugate(np.array([float(slope)]), y)[0]
            assert conjugate >= -found.fun - 1e-9 * (1 + abs(found.fun))
            assert abs(found.x) > 680 or conjugate == pytest.approx(-found.fun, rel=1e-6, abs=1e-7)


@pytest.mark.parametrize("unit", [1e-6, 1e9])
@pytest.mark.parametrize("loss", DEVIANCES[:2] + DEVIANCES[4:5], ids=repr)
def test_the_default_fit_does_not_depend_on_the_unit_of_the_target(loss, unit):
    X, y = data(loss)
    expected = cm.RobustRegressor(loss).fit(X, y).predict(X)
    assert cm.RobustRegressor(loss).fit(X, unit * y).predict(X) / unit == pytest.approx(expected, rel=1e-4)
    assert cm.RobustRegressor(loss).fit(X, np.full(200, unit)).predict(X) == pytest.approx(unit, rel=1e-4)


@pytest.mark.parametrize(
    ("loss", "y"), [("poisson", [1, -1, 2]), ("poisson", [0, 0, 0]), ("gamma", [1, 0, 2]), ("tweedie", [-1, 0, 2])]
)
def test_targets_outside_the_domain_are_named(loss, y):
    for fit in cm.RobustRegressor(loss).fit, lambda X, y: cm.Problem(X, y, loss):
        with pytest.raises(cm.InputError, match=f"{loss} loss needs targets"):
            fit(np.eye(3), y)


@dataclass(frozen=True)
class OwnPoisson(cm.Loss):
    task = "regression"

    def pieces(self, scores, y):
        mean = np.exp(scores)[None]
        return cm.Pieces(2 * (xlogy(y, y) - y * scores - y + mean), 2 * (mean - y), 2 * mean)

    def domain(self, y):
        return -2 * y, np.inf

    def conjugate(self, slopes, y):
        mean = np.maximum(y + slopes / 2, 0)
        return 2 * (xlogy(mean, mean) - xlogy(y, y)) - slopes

    def to_cvxpy(self, scores, y):
        raise NotImplementedError


def test_a_loss_of_ones_own_predicts_through_its_link():
    class Doubled(OwnPoisson):
        link = cm.Link(np.log, lambda scores: 2 * np.exp(scores))

    class Unknown(OwnPoisson):
        def value(self, scores, y):
            return super().value(scores, y) + 9 * (len(y) == 2) * scores

    X, y = data(cm.Poisson())
    expected = cm.RobustRegressor("poisson").fit(X, y).predict(X)
    assert cm.RobustRegressor(OwnPoisson(), solver="native").fit(X, y).predict(X) == pytest.approx(expected, rel=1e-2)
    assert cm.RobustRegressor(Doubled()).fit(X, y).predict(X) == pytest.approx(2 * expected, rel=1e-2)
    with pytest.warns(cm.CvxmonoWarning, match="link"):
        cm.RobustRegressor(Unknown()).fit(X, y)


@pytest.mark.parametrize(("rows", "size", "offset"), [(200, 0.1, -2.3), (300, 0.35, 1.0)], ids=["rare", "strong"])
@pytest.mark.parametrize("loss", ["poisson", "tweedie"])
def test_the_default_penalty_is_near_the_best_ridge(loss, rows, size, offset):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(5000, 20))
    y = rng.poisson(np.exp(X @ rng.normal(0, size, 20) + offset))

    def deviance(l2):
        model = cm.RobustRegressor(loss, l2=l2).fit(X[:rows], y[:rows])
        return mean_tweedie_deviance(y[rows:], model.predict(X[rows:]), power=model.loss_.power)

    assert deviance("auto") < 1.2 * min(map(deviance, 10.0 ** np.arange(-3, 3)))
