"""Under default settings the guarded model keeps learning: drift, rare classes, accurate or skewed targets."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.figure import Figure
from sklearn import metrics
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.dummy import DummyRegressor
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression, PoissonRegressor, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeRegressor

import cvxmono as cm
from tests.streams import counts, feed, jumping, linear, rare, skewed, turning


def excess(model, refit, X, y):
    return metrics.mean_squared_error(y, model.predict(X)) / metrics.mean_squared_error(y, refit.predict(X)) - 1


@pytest.mark.parametrize("way", ["fit", "one batch", "batches"])
def test_a_change_after_a_long_calm_rings_and_the_model_recovers_within_hundreds_of_rows(way):
    X, y = turning(2.2 * (np.arange(23_000) >= 20_000), 0)
    model = cm.MonotoneClassifier()
    model.fit(X[:20_000], y[:20_000]) if way == "fit" else feed(
        model, X[:20_000], y[:20_000], 500 if way == "batches" else 20_000
    )
    assert not model.history_.alarms
    feed(model, X[:20_500], y[:20_500], 50, start=20_000)
    (alarm,), status = model.history_.alarms, model.status()
    assert (
        alarm.rows < 20_200 and abs(alarm.change - 20_000) <= 40 and (status.alarms, status.change) == (1, alarm.change)
    )
    told = LogisticRegression().fit(X[20_000:20_100], y[20_000:20_100])  # a refit that knows where the change is
    assert model.score(X[21_000:], y[21_000:]) > told.score(X[21_000:], y[21_000:]) - 0.04 and model.verify().fits


def test_the_model_follows_a_steady_turn_and_the_plot_shows_alarms_and_real_paths():
    X, y = turning(np.pi * np.arange(16_000) / 16_000, 1)
    model = feed(cm.MonotoneClassifier(), X[:15_000], y[:15_000], 500)
    refit = LogisticRegression().fit(X[14_000:15_000], y[14_000:15_000])
    assert model.score(X[15_000:], y[15_000:]) > refit.score(X[15_000:], y[15_000:]) - 0.04
    ax = cm.plots.DecisionDisplay.from_estimator(model, ax=Figure().subplots()).ax_
    assert [line[0, 0] for line in ax.collections[0].get_segments()] == [each.rows for each in model.history_.alarms]
    longest = max(model.history_.promotions, key=lambda each: len(each.path))
    assert len(longest.path) > 3 and [[longest.opened, 1], *map(list, longest.path)] in [
        each.get_xydata().tolist() for each in ax.lines
    ]


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("length", [900, 3000])
def test_each_of_many_changes_rings_and_is_soon_learnt(length, seed):
    (X, y), model = jumping(np.arange(7 * length) // length, seed), cm.MonotoneRegressor()
    model.partial_fit(X[:length], y[:length])
    for change in range(length, len(y), length):
        learnt, rest = slice(change, change + 600), slice(change + 600, change + length)
        feed(model, X[learnt], y[learnt], 50)
        assert change < model.history_.alarms[-1].rows
        assert metrics.mean_squared_error(y[rest], model.predict(X[rest])) < 3  # the noise is 1, a stale model 17
        feed(model, X[rest], y[rest], 100)


def test_a_slow_turn_is_followed_all_the_way_round():
    X, y = turning(2 * np.pi * np.arange(21_000) / 20_000, 0)
    model, refit = feed(cm.MonotoneClassifier(), X[:20_000], y[:20_000], 1000), LogisticRegression()
    assert (
        model.score(X[20_000:], y[20_000:])
        > refit.fit(X[18_000:20_000], y[18_000:20_000]).score(X[20_000:], y[20_000:]) - 0.04
    )


def test_a_series_whose_level_and_noise_grow_is_followed():
    X, y = linear(9000, 0.3, 0, columns=4)
    y = (y + 3) * np.exp(np.arange(9000) / 2500)
    model = feed(cm.MonotoneRegressor(), X[:8800], y[:8800], 200)
    assert excess(model, Ridge().fit(X[8000:8800], y[8000:8800]), X[8800:], y[8800:]) < 0.5
    assert model.risk_.cap > 5 * model.history_[0].risk.cap and model.history_.rescalings


@settings(max_examples=4)
@given(cuts=st.sets(st.integers(1, 2999), max_size=10))
def test_any_chunking_of_a_drifting_stream_gives_the_same_decisions(cuts):
    X, y = linear(3000, 0.3, 0, columns=4)
    y[1200:] *= -5
    whole, model = (cm.MonotoneRegressor(start=50, shuffle=False) for _ in range(2))
    whole.partial_fit(X, y)
    for rows in np.split(np.arange(3000), sorted(cuts)):
        model = pickle.loads(pickle.dumps(model.partial_fit(X[rows], y[rows])))
    assert whole.history_.alarms and model.history_.table()["rows"] == whole.history_.table()["rows"]


def test_without_refunds_an_alarm_does_not_refill_the_budget():
    X, y = turning(np.pi * (np.arange(8000) // 1000), 0, columns=3)
    histories = [feed(cm.MonotoneClassifier(refund=each), X, y, 100).history_ for each in (False, True)]
    staked = [sum(1 / each.threshold for each in history if each.path) for history in histories]
    assert len(histories[0].alarms) > 4 and staked[0] <= 0.05 < staked[1] and histories[0].verify().promotions > 4


@pytest.mark.parametrize("seed", range(3))
def test_a_rare_class_ends_near_the_refit(seed):
    (X, y), (fresh, labels) = rare(60_000, 0.006, seed), rare(100_000, 0.006, 99)
    models = cm.MonotoneClassifier().fit(X, y), cm.RobustClassifier().fit(X, y)
    served, refit = (metrics.log_loss(labels, each.predict_proba(fresh)) for each in models)
    assert served < 1.04 * refit and not models[0].history_.rescalings


@pytest.mark.parametrize(
    "base", [LogisticRegression(class_weight="balanced"), LinearSVC(class_weight={1: 60})], ids=repr
)
def test_the_risk_follows_the_estimators_class_weights(base):
    (X, y), (fresh, labels) = rare(24_000, 0.016, 0), rare(50_000, 0.016, 99)
    model = cm.MonotoneClassifier(base).fit(X, y)
    served, refit = (metrics.balanced_accuracy_score(labels, each.predict(fresh)) for each in (model, base.fit(X, y)))
    assert served > refit - 0.03 and model.history_.promotions


@pytest.mark.parametrize("noise", [0.01, 1e-4])
def test_an_accurate_regression_ends_near_the_refit(noise):
    X, y = linear(8000, noise, 0)
    model = cm.MonotoneRegressor().fit(X, y)
    assert excess(model, cm.RobustRegressor().fit(X, y), *linear(20_000, noise, 1)) < 0.04
    assert model.history_.rescalings[-1].risk == model.risk_


def test_a_skewed_target_ends_near_the_refit():
    fresh, samples = skewed(200_000, 99), [skewed(20_000, seed) for seed in range(5)]
    assert (
        np.median([excess(cm.MonotoneRegressor().fit(*s), cm.RobustRegressor().fit(*s), *fresh) for s in samples])
        < 0.02
    )


def test_hopeless_early_challengers_leave_a_budget_for_later_ones():
    X, y = counts(15_000, 0)
    model = cm.MonotoneRegressor(DummyRegressor()).partial_fit(X[:50], y[:50])
    model.set_params(estimator=DecisionTreeRegressor(random_state=0)).partial_fit(X[50:3000], y[50:3000])
    assert "worse than the served model" in model.status().reason
    model.set_params(estimator=Ridge()).partial_fit(X[3000:], y[3000:])
    assert model.history_.promotions[0].threshold < 5000  # over 12,000 if each had staked in full


def test_the_first_batch_is_trained_on_whole():
    X, y = linear(10_000, 1.0, 0, columns=3)
    assert cm.MonotoneRegressor().partial_fit(X, y).coef_ == pytest.approx(cm.RobustRegressor().fit(X, y).coef_)
    assert cm.MonotoneRegressor().fit(X, y).history_[0].trained_on == 50


def test_a_pipeline_that_needs_many_rows_starts_when_it_has_them():
    rng = np.random.default_rng(0)
    towns = np.minimum(rng.geometric(0.15, 3000), 25)
    y = 1 * (rng.random(3000) < 0.15 + 0.7 * (towns % 2))
    model = cm.MonotoneClassifier(make_pipeline(OneHotEncoder(), LogisticRegression())).fit(towns[:, None], y)
    assert model.history_[0].rows > 50 and model.score(towns[:, None], y) > 0.8

    texts = [f"w{2 * rng.integers(10) + label} x{rng.integers(30)}" for label in y]
    for size in 10, 3000:
        model = feed(
            cm.MonotoneClassifier(make_pipeline(TfidfVectorizer(min_df=20), LogisticRegression())),
            texts[:1500],
            y[:1500],
            size,
        )
        assert model.score(texts, y) > 0.95
    assert model.fit(texts, y).score(texts, y) > 0.95


def test_the_alarm_goes_on_when_an_older_model_refuses_a_category_that_the_served_one_knows():
    X, y = linear(6000, 0.1, 0, columns=1)
    towns = np.where(np.arange(6000) % 50 == 49, 2, np.arange(6000) % 2) * (np.arange(6000) >= 3000)
    rows, y = np.column_stack([X, towns]), y * np.where(np.arange(6000) < 5000, 1, -1)
    base = make_pipeline(make_column_transformer((OneHotEncoder(), [1]), remainder="passthrough"), Ridge(1e3))
    model = cm.MonotoneRegressor(base).partial_fit(rows[:1000], y[:1000])
    lenient = make_pipeline(make_column_transformer(("passthrough", [0])), Ridge()).fit(rows[:1000], y[:1000])
    model.set_params(estimator=clone(lenient)).challenge(lenient).partial_fit(rows[1000:3000], y[1000:3000])
    assert model.history_.promotions and not model.partial_fit(rows[3000:5000], y[3000:5000]).history_.alarms
    assert feed(model, rows, y, 50, start=5000).history_.alarms[0].rows <= 5100


def test_a_row_that_only_fit_refuses_is_named_left_out_and_can_be_dropped():
    X, y = counts(6000, 0)
    y[[170, 900]] = -1
    model = cm.MonotoneRegressor(PoissonRegressor(alpha=1e-3), "squared", start=50, shuffle=False)
    with pytest.warns(cm.CvxmonoWarning, match=r"position (170|900), so challengers leave them out"):
        feed(model, X, y, 1000)
    assert model.history_.promotions[-1].trained_on > 200 and "failed" not in model.history_.table()["verdict"]
    assert model.forget(rows=[170, 900]).rows_seen()[1].min() == 0


def test_a_fitted_estimator_gets_a_pointer_to_incumbent():
    X, y = linear(200, 1.0, 0)
    with pytest.warns(cm.CvxmonoWarning, match="incumbent="):
        cm.MonotoneRegressor(make_pipeline(StandardScaler(), Ridge()).fit(X, y)).fit(X, y)


def test_another_estimator_in_mid_stream_works_or_is_refused_before_anything_changes():
    X, y = turning(np.zeros(4000), 0)
    frame = pd.DataFrame(X).add_prefix("x")
    model = cm.MonotoneClassifier(risk="proper").partial_fit(frame[:50], y[:50])
    with pytest.raises(cm.InputError, match="predict_proba"):
        model.set_params(estimator=cm.RobustClassifier("hinge")).partial_fit(frame[50:51], y[50:51])
    assert model.predict_proba(frame[:2]).shape == (2, 2) and model.n_samples_seen_ == 50
    by_name = make_pipeline(make_column_transformer((StandardScaler(), list(frame.columns))), LogisticRegression())
    model.set_params(estimator=by_name).partial_fit(frame[50:], y[50:])
    assert model.estimator_[-1].coef_.shape == (1, 10) and model.score(frame, y) > 0.8


def test_an_estimator_without_probabilities_in_mid_stream_is_judged_by_its_errors():
    X, y = turning(np.zeros(200), 0)
    model = cm.MonotoneClassifier().partial_fit(X[:50], y[:50])
    model.set_params(estimator=cm.RobustClassifier("hinge")).partial_fit(X[50:], y[50:])
    assert model.risk_ == cm.ErrorRate() and "ErrorRate" in model.history_[1].note


def test_no_row_is_lost_between_threads():
    (X, y), model = linear(6000, 1.0, 0, columns=3), cm.MonotoneRegressor()
    with ThreadPoolExecutor(4) as pool:
        list(
            pool.map(lambda start: model.partial_fit(X[start : start + 20], y[start : start + 20]), range(0, 6000, 20))
        )
    assert np.array_equal(np.sort(model.rows_seen()[1]), np.sort(y))
