import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.stats import binomtest
from sklearn.linear_model import LinearRegression, LogisticRegression, QuantileRegressor

from cvxmono.curves import MTHT, LeastAbsoluteSlope, LeastSquaresClassifier, MTSimple


def stream(rows=600, features=12, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, features))
    return X, np.where(X.sum(axis=1) + rng.normal(size=rows) > 0, "yes", "no")


def no_worse(wins, losses):
    return wins >= losses


def significant(wins, losses):
    return wins > 0 and binomtest(wins, wins + losses, alternative="greater").pvalue <= 0.05


@pytest.mark.parametrize(("wrapper", "swaps"), [(MTSimple, no_worse), (MTHT, significant)])
def test_wrappers_follow_the_published_rounds(wrapper, swaps):
    X, y = stream()
    served, count = LogisticRegression().fit(X[:10], y[:10]), 0
    for start in range(50, 600, 50):
        challenger = LogisticRegression().fit(X[: start + 10], y[: start + 10])
        held_out = slice(start + 10, start + 50)
        new, old = (model.predict(X[held_out]) == y[held_out] for model in (challenger, served))
        if swaps(sum(new & ~old), sum(old & ~new)):
            served, count = challenger, count + 1
    model = wrapper(LogisticRegression()).fit(X, y)
    assert 0 < model.n_swaps_ == count < 11
    np.testing.assert_array_equal(model.predict_proba(X), served.predict_proba(X))


@given(st.sets(st.integers(1, 299), max_size=6), st.sampled_from([np.asarray, pd.DataFrame, sparse.csr_array, list]))
def test_any_chunking_and_container_gives_the_same_model(cuts, container):
    X, y = stream(300)
    model = MTSimple(LogisticRegression(), growth=1.5)
    whole = MTSimple(LogisticRegression(), growth=1.5).fit(X, y)
    for rows in np.split(np.arange(300), sorted(cuts)):
        model = pickle.loads(pickle.dumps(model.partial_fit(container(X[rows]), y[rows])))
    np.testing.assert_allclose(model.estimator_.coef_, whole.estimator_.coef_)


def test_a_first_round_of_one_class_predicts_that_class():
    X, y = stream()
    y[:10] = "no"
    model = MTHT(LogisticRegression()).fit(X[:50], y[:50])
    assert set(model.predict(X)) == {"no"}
    assert model.partial_fit(X[50:], y[50:]).score(X, y) > 0.8


@pytest.mark.parametrize("setting", [{"round_rows": 1}, {"validation": 1}, {"growth": 0.5}, {"alpha": 0}])
def test_bad_settings_are_named(setting):
    with pytest.raises(ValueError, match=next(iter(setting))):
        MTHT(LogisticRegression(), **setting).fit(*stream())


@pytest.mark.parametrize("rows", [8, 13, 100])
def test_least_squares_classifier_is_balanced_least_squares(rows):
    X, y = stream(rows)
    second = y == "yes"
    weights = np.where(second, 1 / second.sum(), 1 / (~second).sum())
    truth = LinearRegression().fit(X, np.where(second, 1, -1), weights)
    fresh, _ = stream(seed=1)
    np.testing.assert_allclose(LeastSquaresClassifier().fit(X, y).decision_function(fresh), truth.predict(fresh))


@given(st.integers(0, 1000))
def test_least_absolute_slope_solves_the_linear_program(seed):
    x, y = np.random.default_rng(seed).normal(size=(2, 15))
    x[0] = 0
    truth = QuantileRegressor(alpha=0, fit_intercept=False).fit(x[:, None], y)
    np.testing.assert_allclose(LeastAbsoluteSlope().fit(x[:, None], y).coef_, truth.coef_)


def test_a_batch_of_the_wrong_width_is_refused_and_learning_goes_on():
    X, y = stream()
    model = MTSimple(LogisticRegression()).fit(X[:100], y[:100])
    with pytest.raises(ValueError, match="features"):
        model.partial_fit(X[100:103, :5], y[100:103])
    assert model.partial_fit(X[100:], y[100:]).n_swaps_ == MTSimple(LogisticRegression()).fit(X, y).n_swaps_
