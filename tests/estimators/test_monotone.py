import copy
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.decomposition import PCA
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, learning_curve
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC
from sklearn.utils import get_tags
from sklearn.utils.estimator_checks import parametrize_with_checks

import cvxmono as cm
from cvxmono.estimators.monotone import guarded
from cvxmono.estimators.monotone.store import LOOSE_ROWS

KINDS = [cm.MonotoneClassifier, cm.MonotoneRegressor]


def draw(kind, rows=600, seed=0, classes=2):
    """Rows on which 50 are far too few, so that promotions come early."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, 30 if kind is cm.MonotoneClassifier else 60))
    scores = X @ np.random.default_rng(1).normal(size=(X.shape[1], classes)) + rng.normal(size=(rows, classes))
    return X, scores.argmax(axis=1) if kind is cm.MonotoneClassifier else scores[:, 0]


def feed(model, X, y, cuts, **options):
    for start, stop in zip([0, *cuts], [*cuts, len(y)], strict=True):
        model.partial_fit(X[start:stop], y[start:stop], **options)
    return model


def record(model):
    return [(decision.rows, decision.verdict, decision.trained_on) for decision in model.history_]


def assert_same(one, other):
    assert record(one) == record(other)
    assert [d.evidence or 0 for d in one.history_] == pytest.approx([d.evidence or 0 for d in other.history_], rel=1e-4)
    np.testing.assert_allclose(one.coef_, other.coef_, rtol=1e-4, atol=1e-6)


@parametrize_with_checks([cm.MonotoneClassifier(), cm.MonotoneRegressor(), cm.MonotoneRegressor(Ridge())])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_no_excuse_for_a_poor_score():
    assert not get_tags(cm.MonotoneClassifier()).classifier_tags.poor_score
    assert not get_tags(cm.MonotoneRegressor()).regressor_tags.poor_score


@pytest.mark.parametrize(("kind", "classes"), [(KINDS[0], 2), (KINDS[0], 4), (KINDS[1], 2)])
def test_each_promotion_lowers_the_risk_and_its_certificates_verify(kind, classes):
    X, y = draw(kind, 2000, classes=classes)
    population = draw(kind, 20_000, seed=5, classes=classes)
    risk = cm.SquaredError(cap=600.0) if kind is cm.MonotoneRegressor else "auto"
    model = kind(risk=risk).partial_fit(X[:50], y[:50])
    served = [model.estimator_]
    for start in range(50, len(y), 10):
        model.partial_fit(X[start : start + 10], y[start : start + 10])
        if len(model.history_.promotions) == len(served):
            served.append(model.estimator_)

    assert len(served) >= 2
    assert np.all(np.diff([model.risk_(each, *population) for each in served]) < 0)
    assert model.guarded_risk(*population) == model.risk_(served[-1], *population)
    for promotion, old, new in zip(model.history_.promotions, served[:-1], served[1:], strict=True):
        assert promotion.evidence >= promotion.threshold >= 1 / model.delta
        promotion.fit_certificate.verify(*model.rows_seen(*promotion.training))
        fresh = model.rows_seen(promotion.opened, promotion.rows)
        promotion.certificate.verify(model.risk_.losses(old, *fresh) - model.risk_.losses(new, *fresh))


@pytest.mark.parametrize("kind", KINDS)
@settings(max_examples=6)
@given(cuts=st.sets(st.integers(1, 599), max_size=8))
def test_any_chunking_with_pickling_gives_the_same_model(kind, cuts):
    X, y = draw(kind)
    whole, model, cuts = kind(start=50, shuffle=False).partial_fit(X, y), kind(start=50, shuffle=False), sorted(cuts)
    for start, stop in zip([0, *cuts], [*cuts, len(y)], strict=True):
        model = pickle.loads(pickle.dumps(model.partial_fit(X[start:stop], y[start:stop])))
    assert whole.history_.promotions
    assert_same(model, whole)


def test_one_row_at_a_time_gives_the_same_model_and_few_blocks():
    X, y = draw(cm.MonotoneClassifier)
    model = feed(cm.MonotoneClassifier(shuffle=False), X, y, range(1, len(y)))
    assert_same(model, cm.MonotoneClassifier(shuffle=False).fit(X, y))
    uneven = feed(cm.MonotoneClassifier(), X, y, [k for k in range(1, len(y)) if k % 16 in (0, 14, 15)])
    for each in model, uneven:
        assert len(each._stream.rows.blocks) <= np.log2(len(y) / LOOSE_ROWS) + 1 + len(y) % LOOSE_ROWS


def test_copies_go_their_own_ways():
    X, y = draw(cm.MonotoneRegressor)
    model = cm.MonotoneRegressor(start=50, shuffle=False).partial_fit(X[:100], y[:100])
    copy.copy(model).partial_fit(X[300:], -y[300:])
    assert_same(model.partial_fit(X[100:], y[100:]), cm.MonotoneRegressor(start=50, shuffle=False).partial_fit(X, y))


@pytest.mark.parametrize(
    "convert",
    [np.ndarray.tolist, pd.DataFrame, np.float32, np.int32, np.asfortranarray, sparse.csr_matrix, sparse.coo_array],
)
def test_any_container_gives_the_same_model(convert):
    X, y = draw(cm.MonotoneClassifier)
    X = np.round(3 * X)
    model = (
        cm.MonotoneClassifier(start=50, shuffle=False)
        .partial_fit(convert(X[:70]), y[:70])
        .partial_fit(convert(X[70:]), y[70:])
    )
    assert_same(model, cm.MonotoneClassifier(start=50, shuffle=False).partial_fit(X, y))
    assert sparse.issparse(model.rows_seen()[0]) == sparse.issparse(convert(X))


@pytest.mark.parametrize("names", [["no", "yes"], [False, True], [-1, 1], [2.0, 7.0]], ids=str)
@pytest.mark.parametrize("convert", [np.array, list, pd.Series, pd.Categorical, lambda y: np.array(y, dtype=object)])
def test_labels_come_back_as_they_came(names, convert):
    X, y = draw(cm.MonotoneClassifier, 80)
    plain = cm.MonotoneClassifier().fit(X, y)
    model = cm.MonotoneClassifier().fit(X, convert([names[label] for label in y]))
    assert_same(model, plain)
    predictions = model.predict(X).tolist()
    assert predictions == [names[label] for label in plain.predict(X)]
    assert type(predictions[0]) is type(names[0])


@pytest.mark.parametrize("factor", [1e-6, 1e6])
def test_rescaled_targets_give_the_same_decisions(factor):
    X, y = draw(cm.MonotoneRegressor)
    plain, scaled = cm.MonotoneRegressor().fit(X, y), cm.MonotoneRegressor().fit(X, factor * y)
    assert record(plain) == record(scaled)
    np.testing.assert_allclose(scaled.coef_ / factor, plain.coef_, atol=1e-3)


def test_fit_learns_from_a_table_sorted_by_label():
    X, y = draw(cm.MonotoneClassifier, 2000)
    order = np.argsort(y)
    assert cm.MonotoneClassifier().fit(X[order], y[order]).score(*draw(cm.MonotoneClassifier, seed=3)) > 0.88


@pytest.mark.parametrize("estimator", [None, LogisticRegression()])
@pytest.mark.parametrize("cuts", [[], [1, 49, 50, 51, 120, 121], [130]])
def test_the_start_waits_for_a_second_class(estimator, cuts):
    X, y = draw(cm.MonotoneClassifier)
    y[:120], y[120] = 0, 1
    waiting = cm.MonotoneClassifier(estimator).partial_fit(X[:100], y[:100], classes=[0, 1])
    assert not waiting.history_ and "second class" in waiting.status().reason
    assert np.all(waiting.predict(X) == 0) and np.all(waiting.predict_proba(X) == [1, 0])
    assert np.all(waiting.decision_function(X) < 0)
    assert record(feed(cm.MonotoneClassifier(estimator, start=50, shuffle=False), X, y, cuts))[0] == (
        121,
        "started",
        121,
    )


@pytest.mark.parametrize("cuts", [[], [1, 60, 100, 105, 119, 120]])
def test_an_automatic_cap_waits_for_twenty_other_targets(cuts):
    X, y = draw(cm.MonotoneRegressor)
    y[:100] = 3.0
    waiting = cm.MonotoneRegressor().partial_fit(X[:100], y[:100])
    assert waiting.risk_ is None and waiting.predict(X) == pytest.approx(3.0)
    with pytest.raises(cm.InputError, match="20 targets"):
        waiting.guarded_risk(X, y)
    model = feed(cm.MonotoneRegressor(start=50, shuffle=False), X, y, cuts)
    assert model.history_[0].rows == 120
    assert model.history_[0].risk.cap == pytest.approx(9 * y[:120].var())
    assert (
        cm.MonotoneRegressor(risk=cm.SquaredError(cap=4.0), start=50, shuffle=False).partial_fit(X, y).history_[0].rows
        == 50
    )


@pytest.mark.parametrize("estimator", [None, LogisticRegression()])
def test_a_class_that_comes_late_is_learnt(estimator):
    X, y = draw(cm.MonotoneClassifier, 1500, classes=3)
    y[:50] = 2 * (y[:50] > 0)
    model = cm.MonotoneClassifier(estimator).partial_fit(X[:50], y[:50], classes=[2, 1, 0])
    assert np.all(model.predict_proba(X)[:, 1] == 0)
    assert np.array_equal(model.decision_function(X).argmax(axis=1), model.predict(X))
    assert model.coef_.shape == (3, 30)
    assert np.array_equal((X @ model.coef_.T + model.intercept_).argmax(axis=1), model.predict(X))
    if estimator is None:
        assert model.estimator_.predict_proba(X) == pytest.approx(model.predict_proba(X))
    assert np.mean(model.partial_fit(X[50:], y[50:]).predict(X)[y == 1] == 1) > 0.7


def spoil(X, y, fault):
    X, y = X.copy(), y.astype(object)
    if fault in ("NaN", "infinity"):
        X[-1, 0] = float(fault)
    if fault in ("unknown label", "None"):
        y[-1] = 7 if fault == "unknown label" else None
    return X[:, 1:] if fault == "features" else X, y[1:] if fault == "inconsistent" else y


@pytest.mark.filterwarnings("ignore::RuntimeWarning:sklearn")
@pytest.mark.parametrize("estimator", [None, make_pipeline(StandardScaler(), LogisticRegression())])
@pytest.mark.parametrize("fault", ["NaN", "infinity", "unknown label", "None", "features", "inconsistent"])
@pytest.mark.parametrize(("seen", "more"), [(1, 1), (10, 5), (101, 1), (101, 200)])
def test_a_bad_batch_names_its_fault_and_changes_nothing(estimator, fault, seen, more):
    X, y = draw(cm.MonotoneClassifier)
    y[:2] = 0
    model = cm.MonotoneClassifier(estimator).partial_fit(X[:seen], y[:seen], classes=[0, 1])
    before = pickle.dumps(model)
    with pytest.raises(ValueError, match=fault if (fault, more) != ("inconsistent", 1) else None):
        model.partial_fit(*spoil(X[seen : seen + more], y[seen : seen + more], fault))
    assert pickle.dumps(model) == before


def test_rows_that_would_stop_a_later_refit_are_refused_at_once():
    X, y = draw(cm.MonotoneRegressor, 60)
    model = cm.MonotoneRegressor().fit(X, y)
    for batch in (-1e200 * abs(X[:1]), y[:1]), (sparse.csr_array(1e200 * X[:1]), y[:1]), (X[:1], [1e200]):
        with pytest.raises(cm.InputError, match="Rescale"):
            model.partial_fit(*batch)
    with pytest.raises(cm.InputError, match="OneVsRestClassifier"):
        cm.MonotoneClassifier(cm.RobustClassifier("hinge")).partial_fit(X[:2], [0, 1], classes=[0, 1, 2])
    with pytest.raises(cm.InputError, match="missing value"):
        cm.MonotoneClassifier().fit(X[:3], ["a", np.nan, "b"])


@pytest.mark.parametrize("estimator", [None, Ridge()])
def test_masked_entries_are_not_read(estimator):
    X, y = draw(cm.MonotoneRegressor, 60)
    for batch in (np.ma.masked_greater(X, 2), y), (X, np.ma.masked_greater(y, 2)):
        with pytest.raises(cm.InputError, match="masked"):
            cm.MonotoneRegressor(estimator).fit(*batch)


def test_a_failed_fit_keeps_the_old_model_and_a_failed_first_call_leaves_none():
    X, y = draw(cm.MonotoneRegressor, 100)
    model = cm.MonotoneRegressor()
    with pytest.raises(ValueError, match="NaN"):
        model.partial_fit(X, y * np.nan)
    assert not hasattr(model, "n_features_in_")
    with pytest.raises(NotFittedError):
        model.predict(X)
    before = pickle.dumps(model.fit(pd.DataFrame(X).add_prefix("x"), y))
    with pytest.raises(ValueError, match="NaN"):
        model.fit(X[:, :3], y * np.nan)
    assert pickle.dumps(model) == before
    assert not hasattr(model.fit(X[:, :3], y), "feature_names_in_")


class Fragile(ClassifierMixin, BaseEstimator):
    """Naive Bayes, except that a fit on more than `limit` rows raises `error`."""

    def __init__(self, limit=np.inf, error=KeyboardInterrupt):
        self.limit = limit
        self.error = error

    def fit(self, X, y):
        if len(y) > self.limit:
            raise self.error("stopped")
        self.inner_ = GaussianNB().fit(X, y)
        self.classes_, self.coef_ = self.inner_.classes_, self.inner_.theta_
        return self

    def predict(self, X):
        return self.inner_.predict(X)


@pytest.mark.parametrize("error", [KeyboardInterrupt, MemoryError])
def test_ctrl_c_during_a_refit_changes_nothing_and_the_batch_can_come_again(error, capsys):
    X, y = draw(cm.MonotoneClassifier, 1000)
    model = cm.MonotoneClassifier(Fragile(300, error), start=50, shuffle=False, progress=True).partial_fit(
        X[:100], y[:100]
    )
    before = pickle.dumps(model)
    with pytest.raises(error):
        model.partial_fit(X[100:], y[100:])
    assert pickle.dumps(model) == before
    model.set_params(estimator__limit=np.inf).partial_fit(X[100:], y[100:])
    assert "1000/1000" in capsys.readouterr().err
    assert_same(model, cm.MonotoneClassifier(Fragile(), start=50, shuffle=False).partial_fit(X, y))
    assert not capsys.readouterr().err


def test_a_solver_failure_keeps_the_incumbent_and_is_no_rejection():
    X, y = draw(cm.MonotoneClassifier)
    model = cm.MonotoneClassifier().partial_fit(X[:50], y[:50])
    first = model.coef_
    with pytest.warns(cm.CvxmonoWarning, match="failed"):
        model.set_params(estimator=cm.RobustClassifier(solver="native", max_iter=2)).partial_fit(X[50:], y[50:])
    assert np.array_equal(model.coef_, first)
    assert {decision.verdict for decision in model.history_[1:]} == {"failed"}
    assert "gap" in model.status().reason


def test_a_failed_first_solve_serves_a_constant_until_one_succeeds():
    X, y = draw(cm.MonotoneClassifier)
    with pytest.warns(cm.CvxmonoWarning, match="failed"):
        model = cm.MonotoneClassifier(cm.RobustClassifier(solver="native", max_iter=2)).partial_fit(X[:50], y[:50])
    assert [decision.verdict for decision in model.history_] == ["failed", "started"]
    assert len(set(model.predict(X))) == 1 and model.certificate_ is None
    assert model.set_params(estimator=None).partial_fit(X[50:], y[50:]).score(X, y) > 0.8


def test_a_class_too_rare_to_cross_validate_on_does_not_block_the_stream():
    X, y = draw(cm.MonotoneClassifier)
    y[:150], y[:2] = 0, 1
    model = cm.MonotoneClassifier(CalibratedClassifierCV(GaussianNB(), cv=5), start=50, shuffle=False)
    assert not model.partial_fit(X[:150], y[:150]).history_ and "5-fold" in model.status().reason
    assert model.partial_fit(X[150:200], y[150:200]).history_[0].rows == 200
    with pytest.raises(ValueError, match="NaN"):
        model.partial_fit(np.nan * X[200:201], y[200:201])
    assert model.partial_fit(X[200:], y[200:]).n_samples_seen_ == 600


def test_a_start_too_early_for_the_estimator_can_be_put_off():
    X, y = draw(cm.MonotoneRegressor, 100)
    model = cm.MonotoneRegressor(make_pipeline(PCA(55), Ridge()))
    assert "n_components" in model.partial_fit(X[:52], y[:52]).status().reason
    assert model.set_params(start=70).partial_fit(X[52:], y[52:]).history_[0].rows == 70


@pytest.mark.parametrize("convert", [np.array, sparse.csr_array, pd.DataFrame])
@pytest.mark.parametrize("estimator", [None, Ridge()])
def test_a_batch_that_comes_again_in_any_order_is_skipped(convert, estimator):
    X, y = draw(cm.MonotoneRegressor, 200)
    model = cm.MonotoneRegressor(estimator).fit(convert(X[:100]), y[:100])
    model = pickle.loads(pickle.dumps(model.partial_fit(convert(X[100:120]), y[100:120])))
    model.partial_fit(convert(X[120:]), y[120:])
    for again in np.arange(100)[::-1], np.arange(100, 120)[::-1]:
        with pytest.warns(cm.CvxmonoWarning, match="repeat"):
            model.partial_fit(convert(X[again]), y[again])
    assert model.n_samples_seen_ == 200
    # The same features with their targets dealt out differently are other rows.
    assert model.partial_fit(convert(X[:100]), y[:100][::-1]).n_samples_seen_ == 300


def test_a_batch_of_few_distinct_rows_may_come_again():
    X, y = draw(cm.MonotoneRegressor, 19)
    model = cm.MonotoneRegressor()
    for _ in range(3):
        model.partial_fit(np.tile(X, (2, 1)), np.tile(y, 2))
    assert model.n_samples_seen_ == 114


@pytest.mark.parametrize("estimator", [None, Ridge(copy_X=False)])
def test_neither_the_caller_nor_the_estimator_can_change_the_stored_rows(estimator):
    X, y = draw(cm.MonotoneRegressor)
    model = cm.MonotoneRegressor(estimator, shuffle=False)
    for span in slice(300), slice(300, None):
        mine = X[span].copy(), y[span].copy()
        model.partial_fit(*mine)
        assert np.array_equal(mine[0], X[span]) and np.array_equal(mine[1], y[span])
        for array in (*mine, *model.rows_seen()):
            array[:] = 0
    assert np.array_equal(model.rows_seen()[0], X) and np.array_equal(model.rows_seen()[1], y)


def test_a_pipeline_sees_only_its_challengers_rows():
    X, y = draw(cm.MonotoneRegressor)
    model = cm.MonotoneRegressor(
        make_pipeline(StandardScaler(), cm.RobustRegressor()), start=50, shuffle=False
    ).partial_fit(X, y)
    trained_on = model.history_.promotions[-1].trained_on
    np.testing.assert_allclose(model.estimator_[0].mean_, X[:trained_on].mean(axis=0))
    assert model.certificate_ is model.estimator_[-1].certificate_


def test_a_text_pipeline_takes_a_list_of_documents():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=1500)
    documents = [" ".join(f"w{2 * word + label}" for word in rng.integers(200, size=2)) for label in y]
    model = feed(
        cm.MonotoneClassifier(make_pipeline(CountVectorizer(), MultinomialNB()), start=50, shuffle=False),
        documents,
        y,
        [1, 30, 700],
    )
    assert model.history_.promotions and model.score(pd.Series(documents), y) > 0.9


def test_an_estimator_that_refuses_very_few_rows_still_streams():
    X, y = draw(cm.MonotoneClassifier, 60)
    model = feed(cm.MonotoneClassifier(KNeighborsClassifier(9)), X, y, range(1, 60))
    assert isinstance(model.estimator_, KNeighborsClassifier)
    with pytest.warns(cm.CvxmonoWarning, match="n_neighbors"):
        assert len(set(model.fit(X[:6], [0, 1] * 3).predict(X))) == 1


def test_the_automatic_risk_and_base_learner_follow_each_other():
    X, y = draw(cm.MonotoneClassifier, 60)
    assert type(cm.MonotoneClassifier().fit(X, y).risk_) is cm.ProperScore
    assert cm.MonotoneClassifier(risk="log_loss").fit(X, y).risk_ == cm.LogLoss(0.01)
    hinge = cm.MonotoneClassifier(LinearSVC()).fit(X, y)
    assert hinge.risk_ == cm.ErrorRate() and not hasattr(hinge, "predict_proba")
    X, y = draw(cm.MonotoneRegressor, 60)
    assert cm.MonotoneRegressor(risk="absolute").fit(X, y).estimator_.loss_ == cm.Absolute()
    assert cm.MonotoneRegressor(risk=cm.PinballError(level=0.9)).fit(X, y).estimator_.loss_ == cm.Quantile(0.9)


@pytest.mark.parametrize(
    ("kind", "risk"),
    [
        *((cm.MonotoneClassifier, risk) for risk in ("brier", "error", lambda y, guess: (y != guess) * (1 + y) / 2)),
        *((cm.MonotoneRegressor, risk) for risk in ("absolute", "pinball", lambda y, guess: np.tanh(abs(y - guess)))),
    ],
)
def test_every_risk_learns(kind, risk):
    X, y = draw(kind, 1500)
    fresh = draw(kind, 3000, seed=2)
    model = kind(risk=risk).partial_fit(X[:50], y[:50])
    first = model.guarded_risk(*fresh)
    assert model.partial_fit(X[50:], y[50:]).guarded_risk(*fresh) < 0.9 * first


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"risk": "squared"}, "regressor"),
        ({"risk": "f1"}, "log_loss"),
        ({"risk": "brier", "estimator": LinearSVC()}, "predict_proba"),
        ({"risk": lambda y, guess: 2.0 * (y != guess)}, r"\[0, 1\]"),
        ({"risk": lambda y, guess: np.nan * y}, r"\[0, 1\]"),
        ({"risk": lambda y, guess: np.mean(y != guess)}, "one loss per row"),
        ({"delta": 1}, "delta"),
        ({"delta": None}, "delta"),
        ({"start": 0}, "start"),
        ({"growth": 0.5}, "growth"),
        ({"rule": "beting"}, "betting"),
        ({"estimator": Ridge()}, "classifier"),
        ({"estimator": LogisticRegression}, "instance"),
    ],
)
def test_bad_settings_are_named(options, message):
    with pytest.raises(cm.InputError, match=message):
        cm.MonotoneClassifier(**options).fit(*draw(cm.MonotoneClassifier))


def test_the_terms_of_the_guarantee_cannot_change_in_mid_stream():
    X, y = draw(cm.MonotoneClassifier, 200)
    model = cm.MonotoneClassifier().partial_fit(X[:100], y[:100])
    with pytest.raises(cm.InputError, match="classes"):
        model.partial_fit(X[100:], y[100:], classes=[1, 2])
    with pytest.raises(cm.InputError, match="delta cannot change"):
        model.set_params(delta=0.5).partial_fit(X[100:], y[100:])


@pytest.mark.parametrize("kind", KINDS)
def test_model_selection_tools(kind):
    X, y = draw(kind)
    pipeline = make_pipeline(StandardScaler(), kind())
    search = GridSearchCV(pipeline, {f"{kind.__name__.lower()}__delta": [1e-300, 0.05]}, cv=2, error_score="raise")
    assert search.fit(X, y).best_estimator_[-1].delta == 0.05
    for incremental in False, True:
        options = {"train_sizes": [50, 300], "cv": 2, "exploit_incremental_learning": incremental}
        _, _, scores = learning_curve(clone(kind()), X, y, error_score="raise", **options)
        assert scores[1].mean() > scores[0].mean()


def test_a_pickle_of_an_unknown_format_is_refused(monkeypatch):
    model = cm.MonotoneRegressor().fit(*draw(cm.MonotoneRegressor, 60))
    with monkeypatch.context() as patch:
        patch.setattr(guarded.GuardedEstimator, "_version", 99)
        saved = pickle.dumps(model)
    with pytest.raises(cm.InputError, match="format 99"):
        pickle.loads(saved)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
def test_a_model_saved_in_format_1_goes_on_learning():
    # The file holds MonotoneRegressor().partial_fit on the first 260 rows of this stream.
    X = np.random.RandomState(0).normal(size=(2000, 3))
    y = np.where(np.arange(2000) < 50, -1, 1) * X[:, 0] + np.where(np.arange(2000) < 260, 0, 3) * X[:, 1]
    model = pickle.loads((Path(__file__).parents[1] / "saved" / "monotone-1.pickle").read_bytes())
    (promotion,) = model.history_.promotions
    promotion.certificate.verify()
    model.certificate_.verify(X[:150], y[:150])
    assert model.status().duels
    assert model.partial_fit(X[260:], y[260:]).coef_[1] > 1


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("rows", [100, 2000])
def test_labels_in_single_precision_give_the_same_model_and_no_warning(rows):
    X = np.random.default_rng(0).normal(size=(rows, 3))
    single, whole = (cm.MonotoneClassifier().partial_fit(X, (X[:, 0] > 0).astype(kind)) for kind in (np.float32, int))
    assert np.array_equal(single.coef_, whole.coef_)
