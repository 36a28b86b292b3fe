"""Weights, offsets, class weights and groups of columns in the robust estimators."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import cvxmono as cm
from tests.inference.samples import draw
from tests.samples import LOSSES, estimator


def parameters(model):
    intercept = model.intercept_ - np.mean(model.intercept_) * (np.size(model.intercept_) > 1)
    return np.vstack([np.atleast_2d(model.coef_).T, intercept])


@pytest.mark.parametrize("loss", LOSSES)
def test_the_default_ball_is_mild_on_weights_of_six_orders_of_magnitude(loss):
    """The benchmark of inference runs this on 100 programs."""
    assert max(default_ball_shift(loss, seed) for seed in range(5)) < 0.5


def default_ball_shift(loss, seed):
    """The furthest that the default ball moves a parameter, in standard errors."""
    X, y = draw(loss, 2000, seed, columns=5)
    weights = 10 ** np.random.default_rng([seed, 1]).uniform(-3, 3, 2000)
    default = estimator(loss).fit(X, y, weights)
    plain = type(default)(default.loss_, cm.TV(0)).fit(X, y, weights)
    assert np.max(default.certificate_.weights / default.certificate_.shares) <= 2 + 1e-6
    return np.max(np.abs(parameters(default) - parameters(plain)).ravel() / plain.inference(X, y).std_errors.ravel())


def rates(rows=20_000):
    rng = np.random.default_rng(0)
    X, years = rng.normal(size=(rows, 3)), np.geomspace(1 / 365, 10, rows)
    counts = rng.poisson(years * np.exp(X @ [0.4, -0.2, 0] - 2))
    counts[0] = 1
    return X, years, counts


def test_rates_by_weight_or_by_offset_are_the_textbook_fit():
    X, years, counts = rates()
    peer = sm.GLM(counts, sm.add_constant(X, prepend=False), sm.families.Poisson(), exposure=years).fit()
    weighted = cm.RobustRegressor("poisson").fit(X, counts / years, sample_weight=years)
    assert weighted.predict(X) @ years == pytest.approx(counts.sum(), rel=1e-3)
    offset = cm.RobustRegressor("poisson").fit(X, counts, offset=np.log(years))
    assert offset.predict(X, offset=np.log(years)).sum() == pytest.approx(counts.sum(), rel=5e-3)
    for model in weighted, offset:
        assert np.all(np.abs(parameters(model).ravel() - peer.params) < 0.25 * peer.bse)


@pytest.mark.parametrize("loss", ["squared", "huber", "absolute", "poisson", "gamma", "binomial"])
def test_a_constant_offset_moves_only_the_intercept(loss):
    X, y = draw(loss, 150, 0, columns=4)
    plain, moved = (cm.RobustRegressor(loss, tol=1e-9).fit(X, y, offset=each) for each in (None, np.full(150, 7.0)))
    assert moved.l2_ == pytest.approx(plain.l2_, rel=0.05)
    assert_allclose(moved.predict(X, offset=np.full(150, 7.0)), plain.predict(X), rtol=0.01, atol=0.01)


@pytest.mark.parametrize("loss", ["squared", "poisson", "logistic", "multinomial"])
def test_the_default_penalty_sees_that_the_offset_explains_everything(loss):
    X, y = draw(loss, 300, 0, columns=4)
    first = estimator(loss).fit(X, y)
    known = (X @ first.coef_.T).squeeze()
    second = estimator(loss).fit(X, y, offset=known)
    assert second.l2_ > 3 * first.l2_
    assert second.score(X, y, offset=known) == pytest.approx(first.score(X, y), abs=0.02)
    second.certificate_.verify(X, y)
    with pytest.raises(cm.InputError, match="offset needs"):
        second.predict(X, offset=known[:1])


def test_shares_of_trials_are_the_trials_one_by_one():
    rng = np.random.default_rng(0)
    X, trials = rng.normal(size=(60, 2)), rng.integers(1, 20, 60)
    wins = rng.binomial(trials, expit(X @ [1, -1]))
    shares = cm.RobustRegressor("binomial", cm.TV(0), l2=0).fit(X, wins / trials, sample_weight=trials)
    single = LogisticRegression(C=np.inf, tol=1e-9).fit(
        np.vstack([X, X]), np.repeat([1, 0], 60), [*wins, *trials - wins]
    )
    assert_allclose(shares.predict(X), single.predict_proba(X)[:, 1], atol=1e-4)


@pytest.mark.parametrize("class_weight", ["balanced", {"rare": 5}, {"rare": 2, "usual": 0.5, "unseen": 3}], ids=str)
def test_class_weights_are_scikit_learns(class_weight):
    X, y = draw("squared", 300, 0, columns=3)
    labels, weights = np.where(y > 2.5, "rare", "usual"), np.arange(300) % 3
    model = cm.RobustClassifier(ball=cm.TV(0), l2=0, class_weight=class_weight, tol=1e-10).fit(X, labels, weights)
    peer = LogisticRegression(C=np.inf, tol=1e-10, class_weight=class_weight).fit(X, labels, weights)
    assert_allclose(model.predict_proba(X), peer.predict_proba(X), atol=1e-4)
    model.certificate_.verify(X, labels)


@pytest.mark.parametrize("class_weight", ["even", {"typo": 2}, {1: -1}], ids=str)
def test_bad_class_weights_are_named(class_weight):
    with pytest.raises(cm.InputError, match="class_weight"):
        cm.RobustClassifier(class_weight=class_weight).fit(*draw("logistic", 30, 0, columns=2))


def test_a_category_enters_or_leaves_whole():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({name: rng.choice(list("abcde"), 400) for name in ("used", "idle")} | {"x": rng.random(400)})
    y = 2 * (table["used"] == "a") + 3 * table["x"] + rng.normal(size=400)
    encoder = cm.TableEncoder().set_output(transform="pandas")
    by_name = make_pipeline(encoder, cm.RobustRegressor(l1=0.2, l2=0, column_groups="names")).fit(table, y)[-1]
    assert set(encoder.column_groups_[np.abs(by_name.coef_) < 1e-6]) == {"idle"}
    assert np.abs(by_name.coef_[encoder.column_groups_ == "idle"]).max() < 1e-6
    by_label = cm.RobustRegressor(l1=0.2, l2=0, column_groups=encoder.column_groups_)
    assert_allclose(by_label.fit(encoder.transform(table).to_numpy(), y).coef_, by_name.coef_, atol=1e-6)
    with pytest.raises(cm.InputError, match="set_output"):
        cm.RobustRegressor(column_groups="names").fit(np.eye(3), [1, 2, 3])


@pytest.mark.parametrize("kind", [cm.RobustRegressor, cm.RobustRegressorCV])
def test_two_columns_of_groups_are_their_crossings(kind):
    X, y = draw("squared", 120, 0, columns=2)
    groups = pd.DataFrame({"town": np.arange(120) % 2, "year": np.array(["a", "b", "c"]).repeat(40)})
    crossed, joined = (
        kind(ball=cm.TV(1)).fit(X, y, groups=each) for each in (groups, groups["year"] + groups["town"].astype(str))
    )
    assert len(crossed.certificate_.group_weights) == 6
    assert_allclose(crossed.coef_, joined.coef_, rtol=0.02)


@pytest.mark.parametrize("kind", [cm.RobustClassifier, cm.RobustClassifierCV])
@pytest.mark.parametrize("labels", [[0.0, 1.0], ["no", "yes"]], ids=str)
def test_a_missing_label_of_weight_zero_is_absent(kind, labels):
    X, y = draw("logistic", 100, 0, columns=2)
    y, weights = pd.Series(np.array(labels)[y]).mask(np.arange(100) >= 95), np.arange(100) < 95
    settings = {"l2s": [0.1]} if kind is cm.RobustClassifierCV else {}
    model = kind(class_weight="balanced", **settings).fit(X, y, sample_weight=weights)
    assert_allclose(model.coef_, kind(class_weight="balanced", **settings).fit(X[:95], y[:95]).coef_, rtol=1e-4)
    assert np.isnan(model.inference(X, y).held_out).sum() == 5


def test_rows_with_no_exposure_are_named_left_out_and_predicted_to_have_no_events():
    rng = np.random.default_rng(0)
    X, y, offset = rng.normal(size=(200, 2)), rng.poisson(3, 200), rng.normal(size=200) / 3
    offset[7], y[7] = -np.inf, 0
    with pytest.raises(cm.InputError, match="-inf in row 7"):
        cm.RobustRegressor("poisson").fit(X, y, offset=offset)
    exposed = np.isfinite(offset)
    model = cm.RobustRegressor("poisson").fit(X, y, sample_weight=exposed, offset=offset)
    assert model.predict(X, offset=offset)[7] == 0
    expected = model.score(X[exposed], y[exposed], offset=offset[exposed])
    assert model.score(X, y, exposed, offset=offset) == pytest.approx(expected)
    assert model.predict(X, offset=np.log(12)) == pytest.approx(12 * model.predict(X))


@pytest.mark.filterwarnings("error")
def test_large_counts_with_no_intercept_raise_no_warning():
    rng = np.random.default_rng(0)
    X = rng.uniform(1, 2, size=(150, 3))
    y = np.round(2e5 * rng.lognormal(size=150))
    cm.RobustRegressor("poisson", fit_intercept=False).fit(X, y).certificate_.verify(X, y)


def test_a_category_of_one_class_is_named_when_there_is_no_minimiser():
    rng = np.random.default_rng(0)
    y = rng.random(300) < 0.5
    X = pd.DataFrame({"age": rng.normal(size=300), "town=Alta": y & (rng.random(300) < 0.05)})
    with pytest.raises(cm.NoMinimiserError, match="along 'town=Alta', and"):
        cm.RobustClassifier(l2=0).fit(X, y)


@pytest.mark.parametrize("loss", ["poisson", "gamma", "tweedie"])
def test_exposures_that_lack_their_logarithm_are_refused(loss):
    X, y = draw(loss, 200, 0, columns=2)
    days = np.linspace(1, 3650, 200)
    for fit in cm.RobustRegressor(loss).fit, cm.RobustRegressorCV(loss).fit, partial(cm.Problem, loss=loss):
        with pytest.raises(cm.InputError, match="pass their logarithms"):
            fit(X, y, offset=days)
