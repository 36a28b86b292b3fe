import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import ensemble, linear_model, metrics
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import cvxmono as cm
from cvxmono.gate.scoring.objectives import risk_for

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


class Forecast:
    def __init__(self, chances):
        self.chances, self.classes_ = np.asarray(chances), np.arange(np.shape(chances)[-1])

    def predict_proba(self, X):
        return np.broadcast_to(self.chances, (len(X), len(self.classes_)))

    def predict(self, X):
        return self.predict_proba(X).argmax(axis=1)


def expected(risk, forecast, truth):
    labels = np.arange(len(truth))
    return truth @ risk.losses(Forecast(forecast), labels, labels)


@given(st.integers(0, 10**6), st.integers(2, 5), st.sampled_from([1e-3, 0.05, 0.4]))
def test_only_the_true_probabilities_minimise_the_proper_score(seed, classes, floor):
    truth, other = np.random.default_rng(seed).dirichlet(np.full(classes, 0.3), 2)
    risk = cm.ProperScore(floor)
    for step in 1, 0.01:
        assert expected(risk, truth, truth) < expected(risk, truth + step * (other - truth), truth)
    assert risk.losses(Forecast(np.eye(classes)[0]), [0, 0], [0, 1]) == pytest.approx([0, 1])


def test_the_proper_score_is_the_log_loss_above_its_floor_and_does_not_reward_ruling_a_rare_class_out():
    risk, truth = cm.ProperScore(0.01), np.array([0.98, 0.02])
    for forecast in [0.5, 0.5], [0.97, 0.03]:
        assert risk.scale * expected(risk, forecast, truth) + truth @ np.log(forecast) == pytest.approx(-0.005)
    assert expected(cm.LogLoss(0.01), [1, 0], truth) < expected(cm.LogLoss(0.01), truth, truth)
    assert expected(risk, [1, 0], truth) > expected(risk, truth, truth)


def test_class_weights_and_costs_agree_with_scikit_learn():
    y = (TARGETS > 1).astype(int)
    model = LogisticRegression().fit(X, y)
    table = metrics.confusion_matrix(y, model.predict(X))
    assert cm.ErrorRate(class_weight={1: 4})(model, X, y) == pytest.approx((table[0, 1] / 4 + table[1, 0]) / 200)
    risk = cm.CostMatrix([[0, 2], [5, -1]])
    assert risk.scale * risk(model, X, y) == pytest.approx((np.sum(table * [[0, 2], [5, -1]]) + y.sum()) / 200)
    assert cm.CostMatrix([[-1, 5], [2, 0]], labels=[1, 0])(model, X, y) == risk(model, X, y)
    for costs, message in ([[0, 1]], "square"), ([[1, 1], [2, 2]], "matter"), (np.eye(3), "classes are"):
        with pytest.raises(cm.InputError, match=message):
            cm.CostMatrix(costs)(model, X, y)


@pytest.mark.parametrize("share", [0.05, 0.5, 0.9])
def test_the_units_of_the_auc_average_to_scikit_learns(share):
    rng = np.random.default_rng(0)
    y = 1 * (rng.random(200_000) < share)
    chances, weights = np.clip(np.round(0.4 + 0.2 * y + rng.normal(0, 0.2, len(y)), 1), 0, 1), rng.random(len(y))
    weights *= 0.2 + 0.8 * (chances > 0.5)
    model, risk = Forecast(np.column_stack([1 - chances, chances])), cm.AUC()
    assert risk(model, y, y) == 1 - metrics.roc_auc_score(y, chances)
    assert risk.losses(model, y, y).mean() == pytest.approx(risk(model, y, y), abs=0.006)
    weighted = risk.units(risk.outputs(model, y, y), weights).mean() / weights[y == 0].mean() / weights[y == 1].mean()
    assert weighted == pytest.approx(1 - metrics.roc_auc_score(y, chances, sample_weight=weights), abs=0.01)


@pytest.mark.parametrize("power", [1, 1.5, 2, 3])
def test_the_deviances_agree_with_scikit_learn(power):
    y = np.exp(TARGETS / 2) * (power >= 2 or TARGETS > -1)
    model, risk = linear_model.PoissonRegressor().fit(X, y), cm.TweedieDeviance(power, cap=1e3)
    assert 1e3 * risk(model, X, y) == pytest.approx(metrics.mean_tweedie_deviance(y, model.predict(X), power=power))
    assert risk(DummyRegressor(strategy="constant", constant=-1).fit(X, y), X, y) == 1
    with pytest.raises(cm.InputError, match="needs targets"):
        risk(model, X, -y)


@pytest.mark.parametrize(
    ("estimator", "risk"),
    [
        (Ridge(), cm.SquaredError()),
        (linear_model.PoissonRegressor(), cm.TweedieDeviance(1)),
        (make_pipeline(StandardScaler(), linear_model.GammaRegressor()), cm.TweedieDeviance(2)),
        (GridSearchCV(linear_model.TweedieRegressor(power=1.3), {}), cm.TweedieDeviance(1.3)),
        (linear_model.TweedieRegressor(), cm.SquaredError()),
        (linear_model.QuantileRegressor(quantile=0.9), cm.PinballError(level=0.9)),
        (ensemble.HistGradientBoostingRegressor(loss="poisson"), cm.TweedieDeviance(1)),
        (ensemble.HistGradientBoostingRegressor(loss="quantile", quantile=0.2), cm.PinballError(level=0.2)),
        (ensemble.GradientBoostingRegressor(loss="quantile", alpha=0.8), cm.PinballError(level=0.8)),
        (ensemble.RandomForestRegressor(criterion="absolute_error"), cm.AbsoluteError()),
        (cm.RobustRegressor(cm.Quantile(0.3)), cm.PinballError(level=0.3)),
        (cm.RobustRegressor("tweedie"), cm.TweedieDeviance(1.5)),
        (cm.RobustRegressor("gamma"), cm.TweedieDeviance(2)),
    ],
)
def test_the_automatic_risk_is_the_regressors_own_loss(estimator, risk):
    assert risk_for(estimator, "regressor", "auto") == risk


def test_an_automatic_cap_follows_the_errors_both_ways_and_a_given_one_never_moves():
    errors, now = np.random.default_rng(0).normal(size=2000) ** 2, cm.SquaredError(15.0)
    assert cm.SquaredError().followed(now, errors) is now
    assert cm.SquaredError().followed(now, np.append(errors, 1e40)) is now
    for factor in 1e-6, 100:
        assert cm.SquaredError().followed(now, factor * errors).cap == pytest.approx(15 * factor, rel=0.1)
        assert now.followed(now, factor * errors) is now
