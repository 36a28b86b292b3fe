"""Constraints, groups, Wasserstein balls and count losses inside the monotone estimators."""

import pickle

import numpy as np
import pytest
from scipy.optimize import LinearConstraint
from sklearn.metrics import d2_tweedie_score

import cvxmono as cm
from tests.oracle import gaussian


def served(model):
    """The fit in service, whose certificate is checked against the rows that it was trained on."""
    model = pickle.loads(pickle.dumps(model))
    certificate = model.estimator_.certificate_
    certificate.verify(*model.rows_seen(0, len(certificate.weights)))
    assert model.history_.promotions
    return model.estimator_


@pytest.mark.parametrize("ball", [cm.Wasserstein(0.01), cm.Wasserstein(0.005, 1, 2)], ids=repr)
def test_a_constrained_wasserstein_classifier(ball):
    X, y = gaussian("logistic", 4000, 20)
    base = cm.RobustClassifier(ball=ball, constraints=LinearConstraint(np.ones(20), 0, 0), unpenalised=[0])
    assert served(cm.MonotoneClassifier(base).fit(X, y)).coef_.sum() == pytest.approx(0, abs=1e-12)


@pytest.mark.parametrize("loss", ["poisson", "gamma", "tweedie"])
def test_a_count_regressor(loss):
    X, y = gaussian(loss, 4000, 20)
    model = cm.MonotoneRegressor(cm.RobustRegressor(loss)).fit(X, y)
    assert d2_tweedie_score(y, model.predict(X), power=served(model).loss_.power) > 0.5


def test_groups_reach_the_ball():
    X, y = gaussian("squared", 4000, 20)
    model = cm.MonotoneRegressor(cm.RobustRegressor(ball=cm.CVaR(0.5))).fit(X, y, groups=np.arange(4000) // 4)
    certificate = served(model).certificate_
    assert len(certificate.weights) / 4 <= len(certificate.group_weights) < len(certificate.weights)
