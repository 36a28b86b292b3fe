"""A model that is already in service: incumbents, outside challengers, weights, windows and exports."""

import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.base import clone, is_classifier
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, cross_validate
from sklearn.multiclass import OneVsRestClassifier
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import cvxmono as cm
from tests.streams import counts, feed, linear, turning

X, Y = turning(np.zeros(20_000), 0)
FRAME = pd.DataFrame(X).add_prefix("x")
POOR, GOOD = (make_pipeline(StandardScaler(), LogisticRegression()).fit(FRAME[-n:], Y[-n:]) for n in (20, 8000))


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_an_incumbent_is_served_until_it_is_beaten_and_survives_clone(method):
    for rows in 10, 3000:
        model = getattr(clone(cm.MonotoneClassifier(incumbent=GOOD)), method)(FRAME[:rows], Y[:rows])
        assert np.array_equal(model.predict_proba(FRAME), GOOD.predict_proba(FRAME))
    model = getattr(cm.MonotoneClassifier(incumbent=POOR), method)(FRAME[:1000], Y[:1000])
    assert (
        model.partial_fit(FRAME[1000:1500], Y[1000:1500]).verify().promotions and model.history_[0].label == "incumbent"
    )
    with pytest.raises(ValueError, match="not fitted"):
        cm.MonotoneClassifier(incumbent=LogisticRegression()).fit(X, Y)


@pytest.mark.parametrize("seen", [10, 60])
def test_an_outside_challenger_wins_on_later_rows_and_outlives_checkpoints(seen):
    model = cm.MonotoneClassifier().partial_fit(FRAME[:seen], Y[:seen]).challenge(GOOD, name="v7")
    feed(model, FRAME[:5000], Y[:5000], 50 if seen == 10 else 150, start=seen)
    assert model.history_.promotions[-1].label == "v7" and model.verify().promotions
    assert np.array_equal(model.export().predict_proba(FRAME), GOOD.predict_proba(FRAME))
    with pytest.warns(cm.CvxmonoWarning, match="has come before"):
        model.challenge(POOR, name="v7")
    with pytest.raises(ValueError, match="feature"), pytest.warns(UserWarning, match="without feature names"):
        model.challenge(LogisticRegression().fit(X[:99, :3], Y[:99]))


def test_retraining_by_the_calendar_enters_a_challenger_once():
    model = cm.MonotoneClassifier(growth=1000).partial_fit(X[:50], Y[:50]).partial_fit(X[50:1000], Y[50:1000])
    assert not model.status().duels and model.retrain().status().duels[0].trained_on == 1000
    assert pickle.dumps(model) == pickle.dumps(model.retrain())
    assert model.partial_fit(X[1000:3000], Y[1000:3000]).history_.promotions[0].trained_on == 1000


def mixed(rows, seed):
    """Two kinds of rows with opposite slopes, of which the rarer weighs more in all."""
    rng = np.random.default_rng(seed)
    x, heavy = rng.normal(size=(rows, 8)), rng.random(rows) < 0.3
    return x, np.where(heavy, 1, -1) * x[:, 0] + rng.normal(size=rows) / 3, np.where(heavy, 9.0, 1.0)


@pytest.mark.parametrize(
    "base",
    [
        cm.RobustRegressor(ball=cm.TV(0)),
        make_pipeline(StandardScaler(), Ridge()),
        GridSearchCV(Ridge(), {"alpha": [1]}, cv=2),
    ],
)
def test_weights_reach_the_estimator_and_their_scale_is_no_evidence(base):
    x, y, weights = mixed(6000, 0)
    model = cm.MonotoneRegressor(base).fit(x, y, sample_weight=weights)
    assert model.predict(np.eye(8)[:1]) == pytest.approx(0.59, abs=0.2) and model.history_.promotions
    assert all(np.abs(each.certificate.gains).max() <= 1 for each in model.history_.promotions)


def test_scaled_weights_give_the_same_decisions_and_a_weight_of_zero_is_absence():
    x, y, weights = mixed(3000, 0)
    runs = [cm.MonotoneRegressor(Ridge(0)).fit(x, y, factor * weights).history_.table() for factor in (1e-4, 1e4)]
    assert runs[0]["rows"] == runs[1]["rows"] and runs[0]["evidence"] == pytest.approx(runs[1]["evidence"])
    assert cm.MonotoneRegressor().fit(x, y, weights - 1).n_samples_seen_ == np.count_nonzero(weights > 1)
    with pytest.warns(cm.CvxmonoWarning, match="takes no sample_weight"):
        cm.MonotoneRegressor(KNeighborsRegressor()).fit(x[:200], y[:200], weights[:200])


def test_a_much_heavier_weight_moves_the_bound_before_any_promotion():
    x, y = linear(400, 1.0, 0)
    model = cm.MonotoneRegressor(risk=cm.SquaredError(20.0), start=50, shuffle=False)
    feed(model, x, y, 155, sample_weight=np.where(np.arange(400) == 300, 50, 1))
    assert "weights up to 50" in model.history_.rescalings[0].note and model.history_.rescalings[0].rows == 301


def test_metadata_is_routed_in_and_on():
    x, y, weights = mixed(3000, 0)
    with sklearn.config_context(enable_metadata_routing=True):
        inner = make_pipeline(
            StandardScaler().set_fit_request(sample_weight=False), Ridge().set_fit_request(sample_weight=True)
        )
        for base in None, inner:
            model = cm.MonotoneRegressor(base, start=1000).set_fit_request(sample_weight=True, ids=True, groups=True)
            given = {"sample_weight": weights, "ids": np.arange(3000), "groups": np.arange(3000) // 2}
            found = cross_validate(model.set_score_request(sample_weight=True), x, y, cv=2, params=given)
            assert found["test_score"].mean() > 0.05


@pytest.mark.parametrize("risk", ["auc", cm.CostMatrix([[0, 1], [1, 0]])], ids=["auc", "costs"])
def test_a_business_metric_is_guarded(risk):
    model = cm.MonotoneClassifier(risk=risk).partial_fit(X[:50], Y[:50])
    first = model.guarded_risk(X[10_000:], Y[10_000:])
    assert model.partial_fit(X[50:10_000], Y[50:10_000]).guarded_risk(X[10_000:], Y[10_000:]) < 0.95 * first


@pytest.mark.parametrize("risk", ["poisson", "gamma", cm.TweedieDeviance(1.5)], ids=str)
def test_a_deviance_is_guarded_and_trained_on(risk):
    x, y = counts(6000, 0)
    model = cm.MonotoneRegressor(risk=risk).fit(x, y + 0.5)
    assert model.history_.promotions and model.estimator_.loss_.power == model.risk_.power
    with pytest.raises(cm.InputError, match="needs targets"):
        model.partial_fit(x[:1], [-1.0])


@pytest.mark.parametrize("convert", [np.array, pd.DataFrame])
def test_a_window_bounds_the_rows_the_fits_and_the_pickle(convert):
    model, sizes = cm.MonotoneRegressor(Ridge() if convert is pd.DataFrame else None, window=500), []
    for seed in range(120):
        x, y = linear(500, 1.0, seed, columns=20)
        sizes.append(len(pickle.dumps(model.partial_fit(convert(x), y, ids=500 * seed + np.arange(500)))))
    assert max(sizes[60:]) < 1.25 * max(sizes[20:40]) and max(each.trained_on for each in model.history_) == 500
    assert np.array_equal(np.sort(model.rows_seen()[1]), np.sort(y)) and model.n_samples_seen_ == 60_000
    model.retrain().verify()


@pytest.mark.parametrize("given", [{"window": 100}, {"incumbent": GOOD}, {"risk": "auc"}])
def test_another_rule_refuses_what_its_proof_does_not_cover(given):
    from tests.credulous import Credulous

    with pytest.raises(cm.InputError, match="needs the betting rule"):
        cm.MonotoneClassifier(rule=Credulous(), **given).fit(FRAME, Y)
    with pytest.raises(cm.InputError, match="groups needs the betting rule"):
        cm.MonotoneClassifier(rule=Credulous()).fit(X, Y, groups=Y)


@pytest.mark.parametrize(
    "base", [None, make_pipeline(cm.TableEncoder(), cm.RobustClassifier()), OneVsRestClassifier(cm.RobustClassifier())]
)
def test_an_export_is_small_checks_its_columns_and_knows_every_class(base):
    labels = np.array(["a", "c"])[Y]
    model = cm.MonotoneClassifier(base).partial_fit(FRAME, labels, classes=["a", "b", "c"])
    served = pickle.loads(saved := pickle.dumps(model.export()))
    assert len(saved) < 8000 and is_classifier(served) and served.classes_.tolist() == ["a", "b", "c"]
    for method in "predict", "predict_proba", "decision_function":
        assert np.array_equal(getattr(served, method)(FRAME[:99]), getattr(model, method)(FRAME[:99]))
    assert served.score(FRAME, labels) == model.score(FRAME, labels)
    for predictor in served, *[model.estimator_] * (base is None):
        with pytest.raises(ValueError, match="order"):
            predictor.predict(FRAME[FRAME.columns[::-1]])
    assert len(pickle.dumps(model.estimator_)) > 100_000  # the estimator keeps its certificate


def test_the_fits_within_declared_bounds_are_verified_too():
    x = np.random.default_rng(0).uniform(-0.5, 0.5, (200, 2))
    model = cm.MonotoneClassifier(rule="ipm", bounds=cm.Bounds(1, 2))
    assert model.partial_fit(x, x[:, 0] > 0).verify().fits == len(model.history_) > 3
