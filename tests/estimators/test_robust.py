import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import ElasticNet, LinearRegression
from sklearn.model_selection import GridSearchCV, learning_curve
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures
from sklearn.utils import get_tags
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, check_estimator

import cvxmono as cm
from tests.samples import BALLS, LOSSES, estimator, peak_bytes, sample, scores


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("loss", ["logistic", "hinge", "squared", "huber"])
def test_scikit_learn_checks(loss):
    model = estimator(loss)
    tags = get_tags(model)
    assert not (tags.classifier_tags or tags.regressor_tags).poor_score
    check_estimator(model)
    check_dataframe_column_names_consistency(type(model).__name__, model)


@pytest.mark.parametrize("ball", [None, *BALLS], ids=str)
@pytest.mark.parametrize("loss", LOSSES)
def test_the_certificate_is_about_the_model_and_the_callers_data(loss, ball):
    X, y = sample(loss)
    X = X * [1, 1e3, 1e-3, 5] + [0, 1e4, 0, -7]
    model = estimator(loss, ball=ball).fit(X, y)
    certificate = model.certificate_
    certificate.verify(X, y)
    assert model.ball_ == (ball or cm.TV(1 / 80))
    losses = model.loss_.value(scores(model, X), y)
    value = model.ball_.worst_case(losses).value + model.l2_ / 2 * np.sum((model.coef_ * model.penalty_scale_) ** 2)
    assert value == pytest.approx(certificate.upper, rel=1e-9)
    assert certificate.gap <= 1e-6 * value


def test_own_penalties_act_on_standardised_columns():
    X, y = sample("squared")
    X = X * [1, 100, 0.01, 3] + 5
    model = cm.RobustRegressor(ball=cm.TV(0), l2=0.2, l1=1.0, tol=1e-10).fit(X, y)
    peer = ElasticNet(alpha=0.6, l1_ratio=0.5 / 0.6, tol=1e-12).fit(X / X.std(axis=0), y)
    assert (peer.coef_ == 0).any()
    assert_allclose(model.coef_ * X.std(axis=0), peer.coef_, atol=1e-5)


def test_bounds_are_in_the_callers_units():
    X, y = sample("squared")
    X *= [10, 1, 1, 0.1]
    positive = cm.RobustRegressor(ball=cm.TV(0), l2=0, bounds=(0, None), tol=1e-10).fit(X, y)
    assert_allclose(positive.coef_, LinearRegression(positive=True).fit(X, y).coef_, atol=1e-4)
    capped = cm.RobustRegressor(bounds=(None, [0.05, 9, 9, 9])).fit(X, y)
    assert capped.coef_[0] == pytest.approx(0.05, rel=1e-3)


@pytest.mark.parametrize("loss", ["logistic", "multinomial", "absolute"])
def test_the_norm_bound_refers_to_standardised_columns_under_the_default_penalty(loss):
    X, y = sample(loss)
    X *= [10, 1, 1, 0.1]
    model = estimator(loss, norm_bound=0.3).fit(X, y)
    assert np.linalg.norm(model.coef_ * X.std(axis=0)) == pytest.approx(0.3, rel=1e-3)


@pytest.mark.parametrize("loss", ["hinge", "squared"])
def test_a_named_solver_is_used_and_agrees(loss):
    X, y = sample(loss)
    native, conic = (estimator(loss, solver=solver).fit(X, y) for solver in ("auto", "CLARABEL"))
    assert (native.solver_, conic.solver_) == ("native", "CLARABEL")
    assert conic.certificate_.upper == pytest.approx(native.certificate_.upper, rel=2e-6)


@pytest.mark.parametrize("loss", LOSSES)
def test_no_intercept(loss):
    X, y = sample(loss)
    X = np.column_stack([X, np.full(80, 3.0)])
    model = estimator(loss, fit_intercept=False).fit(X, y)
    model.certificate_.verify(X, y)
    assert not np.any(model.intercept_)


@pytest.mark.filterwarnings("ignore::cvxmono.CvxmonoWarning")
def test_several_classes():
    X, y = sample("multinomial")
    labels = np.array(["low", "middle", "high"])[y]
    model = cm.RobustClassifier().fit(X, labels)
    assert model.loss_ == cm.Multinomial()
    assert model.coef_.shape == (3, 4)
    assert_allclose(model.predict_proba(X).sum(axis=1), 1)
    assert model.score(X, labels) > 0.65
    model.certificate_.verify(X, labels)

    with pytest.raises(cm.InputError, match="OneVsRestClassifier"):
        cm.RobustClassifier("hinge").fit(X, labels)
    assert OneVsRestClassifier(cm.RobustClassifier("hinge")).fit(X, labels).score(X, labels) > 0.6


def test_the_multinomial_loss_on_two_classes_is_the_logistic_one():
    X, y = sample("logistic")
    both = cm.RobustClassifier("multinomial", l2=0.02, tol=1e-10).fit(X, y)
    assert_allclose(both.predict_proba(X), cm.RobustClassifier(l2=0.01, tol=1e-10).fit(X, y).predict_proba(X), 1e-3)


def test_margin_losses_give_no_probabilities():
    assert not hasattr(cm.RobustClassifier("hinge"), "predict_proba")
    assert hasattr(cm.RobustClassifier(cm.Logistic()), "predict_proba")


def test_a_quantile_is_covered():
    X, y = sample("squared", rows=500)
    model = cm.RobustRegressor(cm.Quantile(0.9)).fit(X, y)
    assert np.mean(y <= model.predict(X)) == pytest.approx(0.9, abs=0.02)


def test_the_huber_threshold_follows_the_noise_and_not_the_outliers():
    X, y = sample("huber", rows=400)
    clean = cm.RobustRegressor("huber").fit(X, y)
    y[::20] += 1e5
    spoilt = cm.RobustRegressor("huber").fit(X, y)
    assert spoilt.loss_.threshold == pytest.approx(1.35, rel=0.25)
    assert_allclose(spoilt.coef_, clean.coef_, atol=0.1)
    assert cm.RobustRegressor(cm.Huber(7.0)).fit(X, y).loss_.threshold == 7


@pytest.mark.parametrize("total", [1.0, 1e-9, 3.0])
def test_weights_that_were_scaled_down_keep_a_small_radius(total):
    X, y = sample("logistic")
    model = cm.RobustClassifier().fit(X, y, sample_weight=np.full(80, total / 80))
    assert model.ball_.radius == pytest.approx(1 / 80)
    assert_allclose(model.coef_, cm.RobustClassifier().fit(X, y).coef_, rtol=1e-5)


def test_the_radius_counts_repeats():
    assert cm.RobustRegressor().fit(*sample("squared"), sample_weight=np.full(80, 5)).ball_ == cm.TV(1 / 400)


@pytest.mark.parametrize("layout", [sparse.csr_matrix, sparse.csc_array, sparse.coo_array])
@pytest.mark.parametrize("loss", ["logistic", "multinomial", "absolute"])
def test_sparse_gives_the_dense_model(loss, layout):
    X, y = sample(loss, columns=6)
    X[X < 0.3] = 0
    X[:, 1] = X[:, 1] > 0
    X[:, 2] += 1e6
    dense, held = estimator(loss, tol=1e-9).fit(X, y), estimator(loss, tol=1e-9).fit(layout(X), y)
    assert_allclose(held.l2_ * held.penalty_scale_**2, dense.l2_ * dense.penalty_scale_**2, rtol=1e-6)
    assert_allclose(scores(held, layout(X)), scores(dense, X), atol=1e-3)
    held.certificate_.verify(X, y)


def test_sparse_is_never_made_dense():
    X = sparse.random_array((10_000, 250), density=0.01, format="csr", random_state=0)
    y = X @ np.linspace(-1, 1, 250) + np.random.default_rng(0).normal(size=10_000)
    assert peak_bytes(lambda: cm.RobustRegressor().fit(X, y).predict(X)) < 0.6 * 8 * 10_000 * 250


def test_a_large_table_is_not_copied():
    X, y = sample("squared", rows=100_000, columns=50)
    assert peak_bytes(lambda: cm.RobustRegressor().fit(X, y)) < 0.9 * X.nbytes


def test_feature_names_reach_the_certificate():
    X, y = sample("squared")
    frame = pd.DataFrame(X, columns=["a", "b", "c", "d"])
    model = cm.RobustRegressor().fit(frame, y)
    assert model.certificate_.feature_names == tuple(model.feature_names_in_) == ("a", "b", "c", "d")
    model.certificate_.verify(frame, pd.Series(y))


@pytest.mark.parametrize("loss", ["logistic", "squared"])
def test_model_selection_and_pickle(loss):
    X, y = sample(loss, rows=150)
    pipeline = make_pipeline(PolynomialFeatures(1), estimator(loss))
    name = pipeline.steps[-1][0]
    grid = {f"{name}__ball": [None, cm.KL(0.01)], f"{name}__l2": ["auto", 1e3]}
    search = GridSearchCV(pipeline, grid, cv=2, error_score="raise").fit(X, y)
    assert search.best_params_[f"{name}__l2"] == "auto"
    assert learning_curve(clone(pipeline), X, y, train_sizes=[0.5, 1.0], cv=2, error_score="raise")[2].min() > 0.6

    loaded = pickle.loads(pickle.dumps(search.best_estimator_))
    assert_array_equal(loaded.predict(X), search.predict(X))
    loaded[-1].certificate_.verify(loaded[0].transform(X), y)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (cm.RobustClassifier("squared"), "RobustRegressor"),
        (cm.RobustRegressor("hinge"), "RobustClassifier"),
        (cm.RobustRegressor("cubic"), "Choose from"),
        (cm.RobustRegressor(abs), "loss must be"),
        (cm.RobustRegressor(ball=0.1), "ball must be"),
        (cm.RobustRegressor(l2="best"), "l2 must be"),
        (cm.RobustRegressor(l2=-1), "l2 must be"),
        (cm.RobustRegressor(l1=np.nan), "l1 must be"),
        (cm.RobustRegressor(bounds=(0, [1, 2])), "upper bound"),
    ],
    ids=str,
)
def test_bad_settings_are_named(model, message):
    with pytest.raises(cm.InputError, match=message):
        model.fit(*sample("logistic"))


def test_a_local_optimum_is_not_passed_off_as_certified():
    X, y = sample("logistic")
    with pytest.warns(cm.CvxmonoWarning, match="not convex"):
        cm.RobustClassifier(ball=cm.Spread(0.05)).fit(X, y).certificate_.verify(X, y)


def test_a_text_column_names_the_remedy():
    with pytest.raises(cm.InputError, match="TableEncoder"):
        cm.RobustRegressor().fit(pd.DataFrame({"town": ["a", "b"]}), [1, 2])


def test_a_failed_fit_leaves_the_estimator_as_it_was():
    X, y = sample("logistic")
    model = cm.RobustClassifier(max_iter=1, solver="native")
    with pytest.raises(cm.SolverError):
        model.fit(X, y)
    with pytest.raises(NotFittedError):
        model.predict(X)
    before = model.set_params(max_iter=None).fit(X, y).predict_proba(X)
    with pytest.raises(cm.SolverError):
        model.set_params(max_iter=1).fit(X[:, :2], np.where(y > 0, "a", "b"))
    assert_array_equal(model.predict_proba(X), before)
    assert_array_equal(model.classes_, [-1, 1])


def test_masked_entries_are_not_read():
    X = np.random.default_rng(0).normal(size=(30, 2))
    y, masked = X.sum(axis=1), np.ma.masked_greater(X, 1)
    model = cm.RobustRegressor().fit(np.ma.array(X), y)
    for call in lambda: model.fit(masked, y), lambda: model.fit(X, masked[:, 0]), lambda: model.predict(masked):
        with pytest.raises(cm.InputError, match="masked"):
            call()


@pytest.mark.parametrize("loss", [cm.Huber, ["huber"]])
def test_a_loss_that_is_neither_a_name_nor_a_loss_is_refused(loss):
    for make in cm.RobustRegressor(loss).fit, lambda X, y: cm.Problem(X, y, loss):
        with pytest.raises(cm.InputError, match="loss must be a name"):
            make([[0.0], [1.0]], [0.0, 1.0])
