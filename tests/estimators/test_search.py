"""The searches against scikit-learn's own, and against loops of single fits."""

import pickle

import cvxpy as cp
import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.linear_model import LassoCV
from sklearn.metrics import mean_poisson_deviance
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, check_estimator

import cvxmono as cm
from tests.inference.samples import draw


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("search", [cm.RobustClassifierCV(l2s=3, cv=3), cm.RobustRegressorCV(l2s=3, cv=3)], ids=str)
def test_scikit_learn_checks(search):
    check_estimator(search)
    check_dataframe_column_names_consistency(type(search).__name__, search)


@pytest.mark.parametrize(
    ("loss", "scoring", "peer_scoring"),
    [
        ("logistic", None, "neg_log_loss"),
        ("multinomial", None, "neg_log_loss"),
        ("logistic", "roc_auc", "roc_auc"),
        ("squared", None, "neg_mean_squared_error"),
        ("absolute", "r2", "r2"),
    ],
)
def test_each_score_is_that_of_a_grid_search(loss, scoring, peer_scoring):
    X, y = draw(loss, 150, 0, columns=4)
    classifies = loss in ("logistic", "multinomial")
    X, y = X * [1, 100, 0.01, 1], np.array(["b", "a", "c"])[y] if classifies else y
    kind, single = [(cm.RobustRegressorCV, cm.RobustRegressor), (cm.RobustClassifierCV, cm.RobustClassifier)][
        classifies
    ]
    search = kind(loss, cm.KL(0), l1s=[0, 0.02], l2s=[0.1, 0.001], radii=[0, 0.05], cv=3, scoring=scoring, tol=1e-9)
    results = pd.DataFrame(search.fit(X, y).cv_results_)
    grid = [{"l1": [row.l1], "l2": [row.l2], "ball__radius": [row.radius]} for row in results.itertuples()]
    peer = GridSearchCV(single(loss, cm.KL(0), tol=1e-9), grid, cv=3, scoring=peer_scoring).fit(X, y)
    assert len(results) == 8
    assert_allclose(results["mean_test_score"], peer.cv_results_["mean_test_score"], rtol=1e-3)
    assert {"l1": search.l1_, "l2": search.l2_, "ball__radius": search.radius_} == peer.best_params_
    assert_allclose(search.coef_, peer.best_estimator_.coef_, rtol=1e-3, atol=1e-6)
    search.certificate_.verify(X, y)


def test_the_default_lasso_grid_chooses_as_lasso_cv_does():
    X, y = draw("squared", 2000, 0, columns=5)
    X = np.hstack([X, np.random.default_rng(1).normal(size=(2000, 30))])
    X /= X.std(axis=0)
    search = cm.RobustRegressorCV(l1s=20).fit(X, y)
    peer = LassoCV(alphas=search.cv_results_["l1"] / 2, tol=1e-8).fit(X, y)
    assert (search.l1_, search.l2_) == (2 * peer.alpha_, 0)
    assert_allclose(search.coef_, peer.coef_, atol=1e-3)


@pytest.mark.parametrize("scoring", [None, "neg_mean_poisson_deviance"])
@pytest.mark.parametrize("hold", [sparse.csr_matrix, pl.DataFrame])
def test_weights_and_offsets_reach_the_folds_and_their_scores(hold, scoring):
    (X, y), rng = draw("poisson", 120, 0, columns=3), np.random.default_rng(1)
    weights, offset = rng.integers(3, size=120), rng.normal(size=120) / 2
    search = cm.RobustRegressorCV("poisson", l2s=[0.3], cv=2, scoring=scoring)
    search.fit(hold(X), pd.Series(y), sample_weight=list(weights), offset=pd.Series(offset, np.arange(120)[::-1]))
    for fold, (train, test) in enumerate(KFold(2).split(X)):
        model = cm.RobustRegressor("poisson", cm.TV(0), l2=0.3)
        guesses = model.fit(X[train], y[train], weights[train], offset=offset[train]).predict(X[test], offset[test])
        deviance = mean_poisson_deviance(y[test], guesses, sample_weight=weights[test])
        assert search.cv_results_[f"split{fold}_test_score"] == pytest.approx([-deviance], rel=1e-3)


@pytest.mark.parametrize("settings", [{"l1s": 4}, {"l2s": 4}], ids=str)
def test_default_grids_take_weights_as_repeats(settings):
    (X, y), counts = draw("squared", 20, 0, columns=25), np.arange(20) % 3 + 1
    weighted = cm.RobustRegressorCV(cv=2, **settings).fit(X, y, counts).cv_results_
    repeated = cm.RobustRegressorCV(cv=2, **settings).fit(X.repeat(counts, axis=0), y.repeat(counts)).cv_results_
    assert_allclose([weighted["l1"], weighted["l2"]], [repeated["l1"], repeated["l2"]], rtol=1e-4)


def minority():
    X, y = draw("squared", 900, 0, columns=3)
    groups = np.where(np.arange(900) < 800, "many", "few")
    return X, y - 3 * X[:, 0] * (groups == "few"), groups


def test_the_worst_group_asks_for_a_radius_that_the_mean_does_not():
    X, y, groups = minority()
    mean, worst = (
        cm.RobustRegressorCV(radii=[0, 0.1, 1], scoring=scoring).fit(X, y, groups=groups)
        for scoring in (None, "worst_group")
    )
    assert (mean.radius_, worst.radius_) == (0, 1)
    assert worst.certificate_.group_losses.max() < 0.6 * mean.certificate_.group_losses.max()
    assert -worst.best_score_ == pytest.approx(worst.certificate_.group_losses.max(), rel=0.3)


def test_many_groups_are_held_out_whole():
    rng, groups = np.random.default_rng(0), np.arange(600) % 60
    X, y = rng.normal(size=(60, 50))[groups], rng.normal(size=60)[groups]
    assert cm.RobustRegressorCV(l2s=[1e-4, 100]).fit(X, y).l2_ == 1e-4
    assert cm.RobustRegressorCV(l2s=[1e-4, 100]).fit(X, y, groups=groups).l2_ == 100


def test_a_grid_search_fits_the_group_ball_once_the_groups_are_routed():
    X, y, _ = minority()
    groups = np.arange(900) // 50
    with sklearn.config_context(enable_metadata_routing=True):
        model = cm.RobustRegressor().set_fit_request(groups=True)
        search = GridSearchCV(model, {"ball__radius": [0.01, 1]}, cv=GroupKFold(3)).fit(X, y, groups=groups)
    assert len(search.best_estimator_.certificate_.group_weights) == 18


def test_a_class_of_one_row_does_not_stop_a_search():
    X, y = draw("logistic", 100, 0, columns=3)
    y[0] = 2
    search = cm.RobustClassifierCV(l2s=3, cv=KFold(3)).fit(X, y)
    assert np.isfinite(search.cv_results_["mean_test_score"]).all() and search.predict_proba(X).shape == (100, 3)


def test_workers_a_bar_and_a_pickle_change_nothing(capsys):
    X, y = draw("logistic", 100, 0, columns=3)
    quiet = cm.RobustClassifierCV(radii=[0, 0.01], cv=KFold(3).split(X)).fit(X, y)
    assert not capsys.readouterr().err
    with joblib.parallel_config("threading"):
        shown = cm.RobustClassifierCV(radii=[0, 0.01], cv=KFold(3), n_jobs=2, progress=True).fit(X, y)
    assert "7/7" in capsys.readouterr().err
    assert_allclose(shown.cv_results_["mean_test_score"], quiet.cv_results_["mean_test_score"])
    served = pickle.loads(pickle.dumps(shown.export()))
    assert_allclose(served.predict_proba(X), quiet.predict_proba(X))
    assert not hasattr(served, "certificate_")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"l1s": 0.1}, "l1s must be a list"),
        ({"l2s": [-1]}, "l2s must be"),
        ({"radii": []}, "radii must be"),
        ({"radii": [2]}, "radius of TV"),
        ({"scoring": "worst_group"}, "needs groups"),
        ({"scoring": "best"}, "scoring must be"),
        ({"cv": 500}, "cv cannot split"),
        ({"ball": 0.1}, "ball must be"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(cm.InputError, match=message):
        cm.RobustRegressorCV(**settings).fit(*draw("squared", 50, 0, columns=2))


@pytest.mark.parametrize("hold", [pd.DataFrame, pl.DataFrame])
def test_a_scorer_gets_the_rows_of_the_callers_table(hold):
    X, y = draw("squared", 90, 0, columns=2)
    table = hold({"age": X[:, 0], "size": X[:, 1]})

    def among_the_old(model, X, y):
        return -np.mean((model.predict(X) - y) ** 2, where=X["age"].to_numpy() > 0)

    search = cm.RobustRegressorCV(l2s=[0.1], cv=3, scoring=among_the_old).fit(table, y)
    peer = GridSearchCV(cm.RobustRegressor(ball=cm.TV(0)), {"l2": [0.1]}, cv=3, scoring=among_the_old).fit(table, y)
    assert search.best_score_ == pytest.approx(peer.best_score_, rel=1e-4)
    with pytest.raises(cm.InputError, match=r"sample_weight=\.\.\.\) failed"):
        search.fit(table, y, sample_weight=np.ones(90))


def test_a_ball_of_the_features_scores_each_fold_on_its_own_rows():
    X, y = draw("squared", 60, 0, columns=2)
    ball = cm.Ball.from_cvxpy(lambda q, p, X: cp.sum_squares(X.T @ (q - p)) + cp.sum_squares(q - p), 0.01)
    search = cm.RobustRegressorCV(l2s=[0.1], cv=2, scoring=ball).fit(X, y)
    model = cm.RobustRegressor(ball=cm.TV(0), l2=0.1).fit(X[30:], y[30:])
    worst = cm.Problem(X[:30], y[:30], "squared", ball).evaluate(model.coef_, model.intercept_).risk
    assert search.cv_results_["split0_test_score"] == pytest.approx([-worst], rel=1e-3)


def test_a_model_of_an_offset_is_not_scored_without_it():
    X, y = draw("poisson", 90, 0, columns=2)
    offset = np.linspace(-1, 1, 90)
    model = cm.RobustRegressor("poisson").fit(X, y, offset=offset)
    with pytest.raises(cm.InputError, match="score needs one too"):
        pickle.loads(pickle.dumps(model.export())).score(X, y)
    assert model.score(X, y, offset=0 * offset) > model.score(X, y, offset=offset)
    assert model.fit(X, y).score(X, y) > 0


def test_folds_from_a_generator_leave_a_model_that_can_be_served():
    X, y = draw("squared", 90, 0, columns=2)
    search = cm.RobustRegressorCV(l2s=2, cv=KFold(3).split(X)).fit(X, y)
    served = pickle.loads(pickle.dumps(search.export()))
    assert served.cv == 3 and np.array_equal(served.predict(X), search.predict(X))
