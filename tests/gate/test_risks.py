import numpy as np
import pytest
from sklearn import metrics
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.linear_model import LogisticRegression, Ridge

import cvxmono as cm

RNG = np.random.default_rng(0)
X = RNG.normal(size=(200, 3))
TARGETS = X[:, 0] + RNG.normal(size=200)


@pytest.mark.parametrize("edges", [[0], [-1, 1]])
def test_classification_risks_agree_with_scikit_learn(edges):
    y = np.array(["low", "mid", "top"])[np.digitize(TARGETS, edges)]
    model = LogisticRegression().fit(X, y)
    log_loss, chances = cm.LogLoss(1e-9), model.predict_proba(X)
    assert log_loss.scale * log_loss(model, X, y) == pytest.approx(metrics.log_loss(y, chances))
    assert cm.ErrorRate()(model, X, y) == pytest.approx(1 - metrics.accuracy_score(y, model.predict(X)))
    squares = [metrics.brier_score_loss(y == label, chances[:, code]) for code, label in enumerate(model.classes_)]
    assert cm.BrierScore()(model, X, y) == pytest.approx(sum(squares) / 2)


@pytest.mark.parametrize(
    ("risk", "metric"),
    [
        (cm.SquaredError(100.0), metrics.mean_squared_error),
        (cm.AbsoluteError(100.0), metrics.mean_absolute_error),
        (cm.PinballError(100.0, 0.9), lambda y, guess: metrics.mean_pinball_loss(y, guess, alpha=0.9)),
    ],
)
def test_regression_risks_agree_with_scikit_learn_below_the_cap(risk, metric):
    model = Ridge().fit(X, TARGETS)
    assert risk.scale * risk(model, X, TARGETS + 1) == pytest.approx(metric(TARGETS + 1, model.predict(X)))
    assert risk(model, X, TARGETS + 1e200) == 1


def test_a_label_that_the_model_rules_out_costs_exactly_one():
    model = DummyClassifier().fit(X, ["a"] * 200)
    for risk in cm.LogLoss(0.01), cm.BrierScore(), cm.ErrorRate():
        assert risk.losses(model, X[:2], ["a", "b"]).tolist() == [0, 1]


def test_automatic_caps_are_the_loss_of_a_miss_by_three_deviations():
    deviation = TARGETS.std()
    assert cm.SquaredError().settled(TARGETS).cap == pytest.approx(9 * deviation**2)
    assert cm.AbsoluteError().settled(TARGETS).cap == pytest.approx(3 * deviation)
    assert cm.PinballError(level=0.1).settled(TARGETS).cap == pytest.approx(2.7 * deviation)
    assert cm.SquaredError().settled(np.append(np.zeros(1000), TARGETS[:19])) is None


def test_a_custom_risk_can_score_probabilities():
    y = (TARGETS > 0).astype(int)
    model = LogisticRegression().fit(X, y)
    risk = cm.CustomRisk(lambda y, chances: (chances[:, 1] - y) ** 2, "predict_proba")
    assert risk(model, X, y) == pytest.approx(cm.BrierScore()(model, X, y))


def test_bad_or_open_settings_are_named():
    for kind, setting, value in (cm.LogLoss, "floor", 1), (cm.SquaredError, "cap", 0), (cm.PinballError, "level", 2):
        with pytest.raises(cm.InputError, match=setting):
            kind(**{setting: value})
    with pytest.raises(cm.InputError, match="no cap yet"):
        cm.SquaredError()(DummyRegressor().fit(X, TARGETS), X, TARGETS)
