"""A model's outputs are checked against what the risk takes, and its own objective is the one that is guarded."""

import pickle
import threading
import warnings
from decimal import Decimal

import cvxpy as cp
import lightgbm
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import sklearn
import statsmodels.api as sm
import xgboost
from imblearn.pipeline import make_pipeline as make_sampling_pipeline
from imblearn.under_sampling import RandomUnderSampler
from sklearn import ensemble, linear_model, svm
from sklearn.base import clone
from sklearn.compose import TransformedTargetRegressor
from sklearn.dummy import DummyClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline

import cvxmono as cm
from tests.streams import feed, turning

X, Y = turning(np.zeros(9000), 0, columns=5)
POOR, GOOD = (LogisticRegression().fit(X[-rows:], Y[-rows:]) for rows in (12, 3000))
AMOUNTS = np.exp(X[:, 0] / 2 + np.random.default_rng(0).normal(size=len(X)) / 2)
QUIET = {"verbose": -1, "n_jobs": 1, "n_estimators": 5}


class Says:
    """A wrapper whose `predict` gives whatever a function makes of the rows."""

    def __init__(self, function):
        self.function = function

    def predict(self, X):
        return self.function(X)


def native(library, y, **settings):
    if library == "lightgbm":
        return lightgbm.train({"verbose": -1, "num_threads": 1, **settings}, lightgbm.Dataset(X[-3000:], y[-3000:]), 20)
    return xgboost.train({"nthread": 1, **settings}, xgboost.DMatrix(X[-3000:], y[-3000:]), 10)


SAYS_PROBABILITIES = {
    "LightGBM": lambda: native("lightgbm", Y, objective="binary"),
    "XGBoost": lambda: native("xgboost", Y, objective="binary:logistic"),
    "one column": lambda: Says(lambda X: GOOD.predict_proba(X)[:, 1]),
    "a table": lambda: Says(lambda X: pd.DataFrame(GOOD.predict_proba(X))),
    "single precision": lambda: Says(lambda X: GOOD.predict_proba(X).astype(np.float32)),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "options", [{"risk": "error"}, {"classes": [0, 1]}, {"risk": "log_loss"}, {"risk": "auc"}], ids=str
)
@pytest.mark.parametrize("kind", SAYS_PROBABILITIES)
def test_probabilities_from_predict_are_read_as_such(kind, options):
    good, constant = SAYS_PROBABILITIES[kind](), DummyClassifier().fit(X, Y)
    assert cm.Gate(good, name="good", **options).challenge(constant).observe(X[:3000], Y[:3000]).name == "good"
    gate = cm.Gate(constant, **options).challenge(good, "good").observe(X[:3000], Y[:3000])
    assert gate.name == "good" and np.mean(gate.predict(X) == Y) > 0.8


@pytest.mark.parametrize(("library", "objective"), [("lightgbm", "multiclass"), ("xgboost", "multi:softprob")])
def test_a_native_booster_brings_its_classes_and_survives_a_pickle(library, objective):
    y = np.digitize(X[:, 0], [-0.5, 0.5])
    good = native(library, y, objective=objective, num_class=3)
    gate = pickle.loads(pickle.dumps(cm.Gate(good, name="good").challenge(DummyClassifier().fit(X, y))))
    assert gate.observe(X[:2000], y[:2000]).name == "good" and type(gate.risk) is cm.ProperScore
    assert gate.predict_proba(X[:5]).shape == (5, 3)


@pytest.mark.parametrize(
    ("output", "risk", "message"),
    [
        (lambda X: 5 * X[:, 0], "error", "neither one of the classes"),
        (lambda X: 5 * X[:, 0], "log_loss", "not probabilities"),
        (lambda X: np.full((len(X), 2), 0.9), "brier", "not probabilities"),
        (lambda X: np.full((len(X), 3), 1 / 3), "brier", "2 classes"),
        (lambda X: np.zeros(len(X), int), "log_loss", "gives labels"),
        (lambda X: np.full(len(X), "yes"), "error", "neither one of the classes"),
        (lambda X: np.zeros(3), "error", "3 outputs for 200 rows"),
        (lambda X: np.zeros((len(X), 2)), cm.SquaredError(1.0), "one number for each row"),
    ],
)
def test_an_output_that_the_risk_cannot_take_is_named(output, risk, message):
    with pytest.raises(cm.InputError, match=message):
        cm.Gate(Says(output), risk).observe(X[:200], Y[:200])


@pytest.mark.parametrize(
    ("estimator", "risk"),
    [
        (lightgbm.LGBMRegressor(objective="quantile", alpha=0.8, **QUIET), cm.PinballError(level=0.8)),
        (lightgbm.LGBMRegressor(objective="mae", **QUIET), cm.AbsoluteError()),
        (lightgbm.LGBMRegressor(objective="poisson", **QUIET), cm.TweedieDeviance(1.0)),
        (lightgbm.LGBMRegressor(objective="tweedie", tweedie_variance_power=1.2, **QUIET), cm.TweedieDeviance(1.2)),
        (lightgbm.LGBMRegressor(objective="huber", alpha=2.0, **QUIET), cm.HuberError(threshold=2.0)),
        (lightgbm.LGBMRegressor(**QUIET), cm.SquaredError()),
        (xgboost.XGBRegressor(objective="reg:quantileerror", quantile_alpha=0.75), cm.PinballError(level=0.75)),
        (xgboost.XGBRegressor(objective="reg:absoluteerror"), cm.AbsoluteError()),
        (xgboost.XGBRegressor(objective="count:poisson"), cm.TweedieDeviance(1.0)),
        (xgboost.XGBRegressor(objective="reg:gamma"), cm.TweedieDeviance(2.0)),
        (xgboost.XGBRegressor(objective="reg:tweedie", tweedie_variance_power=1.25), cm.TweedieDeviance(1.25)),
        (svm.LinearSVR(), cm.AbsoluteError()),
        (svm.SVR(), cm.AbsoluteError()),
        (linear_model.HuberRegressor(), cm.AbsoluteError()),
        (ensemble.AdaBoostRegressor(linear_model.PoissonRegressor(), n_estimators=2), cm.TweedieDeviance(1.0)),
        (ensemble.BaggingRegressor(linear_model.PoissonRegressor(), 2), cm.TweedieDeviance(1.0)),
        (TransformedTargetRegressor(linear_model.QuantileRegressor(quantile=0.3)), cm.PinballError(level=0.3)),
    ],
    ids=lambda each: type(each).__name__,
)
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_the_automatic_risk_is_the_models_own_loss(estimator, risk):
    model = clone(estimator).fit(X[-200:], AMOUNTS[-200:])
    natives = [model.get_booster()] if hasattr(model, "get_booster") else []
    natives += [model.booster_] if hasattr(model, "booster_") else []
    wrapped = [
        make_pipeline(FrozenEstimator(model)),
        cm.MonotoneRegressor(estimator).fit(X[:60], AMOUNTS[:60]).export(),
    ]
    for each in model, *natives, *wrapped:
        found = cm.Gate(each).observe(X[:200], AMOUNTS[:200]).risk
        assert type(found) is type(risk) and vars(found) | {"cap": None} == vars(risk)


@pytest.mark.parametrize(
    "estimator",
    [
        lightgbm.LGBMRegressor(objective="mape"),
        lightgbm.LGBMRegressor(objective=lambda y, guess: (guess - y, np.ones(len(y)))),
        xgboost.XGBRegressor(objective="reg:squaredlogerror"),
        xgboost.XGBRegressor(objective="reg:quantileerror", quantile_alpha=[0.1, 0.9]),
        ensemble.VotingRegressor([("mean", Ridge()), ("top", linear_model.QuantileRegressor(quantile=0.9))]),
    ],
)
def test_an_objective_that_is_not_understood_asks_for_a_risk(estimator):
    with pytest.raises(cm.InputError, match="risk="):
        cm.MonotoneRegressor(estimator).fit(X[:100], AMOUNTS[:100])


def test_the_objective_of_another_library_is_read_or_asked_for():
    rows = sm.add_constant(X[:500])
    counts = sm.GLM(AMOUNTS[:500], rows, sm.families.Poisson()).fit()
    assert cm.Gate(counts).observe(rows, AMOUNTS[:500]).risk.power == 1
    assert type(cm.Gate(sm.OLS(AMOUNTS[:500], rows).fit()).observe(rows, AMOUNTS[:500]).risk) is cm.SquaredError
    exotic = Says(np.sum)
    exotic.objective = "expectile"
    for model in sm.QuantReg(AMOUNTS[:500], rows).fit(0.9), exotic:
        with pytest.raises(cm.InputError, match="risk="):
            cm.Gate(model)


@pytest.mark.parametrize("table", [pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize("classes", [["no", "yes"], [0, 1]], ids=str)
def test_probabilities_in_columns_that_are_named_after_the_classes_are_taken_by_name(table, classes):
    def backwards(X):
        return table({str(classes[code]): GOOD.predict_proba(X)[:, code] for code in (1, 0)})

    rows, labels = X[:2000], np.array(classes)[Y[:2000]]
    gate = cm.Gate(Says(backwards), "log_loss", classes=classes).challenge(Says(POOR.predict_proba))
    referee = cm.Referee("good", "log_loss", classes=classes).challenge("poor")
    referee.observe({"good": backwards(rows), "poor": POOR.predict_proba(rows)}, labels)
    for each in gate.observe(rows, labels), referee:
        assert [decision.verdict for decision in each.history] == ["started", "rejected"]


@pytest.mark.parametrize("kind", [str, lambda chance: Decimal(str(chance))], ids=["text", "decimal"])
@pytest.mark.parametrize("risk", ["log_loss", "error"])
def test_logged_probabilities_may_be_text_or_decimals(kind, risk):
    chances = {name: model.predict_proba(X[:2000])[:, 1].round(4) for name, model in {"a": POOR, "b": GOOD}.items()}
    spelt = {name: [kind(chance) for chance in each] for name, each in chances.items()}
    clean, found = (cm.Referee("a", risk).challenge("b").observe(each, Y[:2000]) for each in (chances, spelt))
    assert found.name == "b" and found.history[-1].gain == clean.history[-1].gain


@pytest.mark.parametrize("table", [dict, pd.DataFrame, pl.DataFrame, pa.table])
@pytest.mark.parametrize("cell", [list, lambda pair: {"yes": pair[1], "no": pair[0]}], ids=["lists", "records"])
def test_a_logged_cell_may_hold_all_of_a_rows_probabilities(table, cell):
    chances = {1: POOR.predict_proba(X[:2000]), 2: GOOD.predict_proba(X[:2000])}
    logged = table({str(name): [cell(pair) for pair in each.tolist()] for name, each in chances.items()})
    labels = np.where(Y[:2000], "yes", "no")
    clean, found = (
        cm.Referee(1, classes=["no", "yes"]).challenge(2).observe(each, labels) for each in (chances, logged)
    )
    assert found.name == 2 and found.history[-1].gain == clean.history[-1].gain


@pytest.mark.parametrize(
    ("cells", "message"),
    [([[0.5, 0.5], [1.0]], "one length"), ([[0.5, 0.5], None], "one length"), ([{0: 0.5, 1: 0.5}, {0: 1.0}], "keys")],
)
def test_uneven_cells_are_named(cells, message):
    with pytest.raises(cm.InputError, match=message):
        cm.Referee("a", classes=[0, 1]).observe({"a": cells}, [0, 1])


def test_rounded_probabilities_are_read_and_a_sum_above_one_wins_nothing():
    rng = np.random.default_rng(0)
    chances = rng.dirichlet(np.full(6, 5.0), 5000)
    labels = (rng.random((5000, 1)) > chances.cumsum(axis=1)).sum(axis=1)
    referee = cm.Referee("flat", "log_loss", classes=range(6)).challenge("inflated")
    referee.observe(
        {"flat": np.full((5000, 6), 1 / 6), "inflated": np.full((5000, 6), 1.009 / 6)}, labels, ids=range(5000)
    )
    assert referee.name == "flat" and referee.status().duels[0].gain == pytest.approx(0, abs=1e-12)

    referee = cm.Referee("flat", "log_loss", classes=range(6)).challenge("rounded")
    assert referee.observe({"flat": np.full((5000, 6), 0.17), "rounded": chances.round(2)}, labels).name == "rounded"


@pytest.mark.parametrize("rows", [{"a": X[:50, 0]}, xgboost.DMatrix(X[:50])], ids=["dictionary", "DMatrix"])
def test_rows_that_a_gate_cannot_tell_apart_point_to_the_referee(rows):
    with pytest.raises(cm.InputError, match="Referee"):
        cm.Gate(GOOD).observe(rows, Y[:50])


def test_a_loss_that_is_written_in_cvxpy_is_guarded_as_it_is():
    tube = cm.Loss.from_cvxpy(lambda z, y: cp.pos(cp.abs(z - y) - 0.5))
    model = pickle.loads(pickle.dumps(cm.MonotoneRegressor(cm.RobustRegressor(tube)).partial_fit(X[:80], AMOUNTS[:80])))
    own = np.maximum(np.abs(model.predict(X[:50]) - AMOUNTS[:50]) - 0.5, 0).clip(max=model.risk_.scale)
    assert model.risk_.scale * model.guarded_risk(X[:50], AMOUNTS[:50]) == pytest.approx(own.mean())


def test_a_mean_model_does_not_replace_a_quantile_model():
    top, mean = native("lightgbm", AMOUNTS, objective="quantile", alpha=0.9), Ridge().fit(X[-3000:], AMOUNTS[-3000:])
    assert cm.Gate(top, name="top").challenge(mean).observe(X[:5000], AMOUNTS[:5000]).name == "top"


def test_the_served_model_cannot_be_changed_from_outside():
    gate, model = cm.Gate(GOOD), cm.MonotoneClassifier().fit(X[:500], Y[:500])
    exported = model.export()
    before = [each.predict_proba(X) for each in (gate, model, exported)]
    gate.challenge(gate.model.fit(X, 1 - Y))
    for each in model, exported:
        each.estimator_.fit(X, 1 - Y)
        each.coef_[:] = 0
    assert all(
        np.array_equal(old, each.predict_proba(X)) for old, each in zip(before, (gate, model, exported), strict=True)
    )
    assert np.array_equal(gate.model.coef_, GOOD.coef_)


def test_xgboost_follows_a_stream_whose_middle_class_stops_coming():
    position, sign = np.arange(6000), X[:6000, 0] > 0
    y = np.where(position < 1000, np.digitize(X[:6000, 0], [-0.5, 0.5]), np.where(sign == (position < 3500), 2, 0))
    model = feed(cm.MonotoneClassifier(xgboost.XGBClassifier(n_estimators=5, n_jobs=1)), X[:5500], y[:5500], 250)
    assert model.score(X[5500:6000], y[5500:]) > 0.95 and model.export().score(X[5500:6000], y[5500:]) > 0.95


@pytest.mark.parametrize("fault", ["NaN", "lacks the feature"])
def test_a_challenger_that_failed_once_is_told_why_and_can_be_entered_again(fault):
    frame = pd.DataFrame(X).add_prefix("x")
    first = LogisticRegression().fit(frame.iloc[-12:, :3], Y[-12:])
    good = LogisticRegression().fit(frame[-3000:], Y[-3000:])
    broken = Says(lambda X: np.where(np.arange(len(X)) == 7, np.nan, good.predict_proba(X)[:, 1]))
    gate = cm.Gate(first).challenge(broken if fault == "NaN" else good, "v2")
    with pytest.warns(cm.CvxmonoWarning, match=fault):
        gate.observe(frame[:500] if fault == "NaN" else frame.iloc[:500, :4], Y[:500])
    assert gate.challenge(good, "v2").observe(frame[500:3000], Y[500:3000]).name == "v2" and gate.verify().promotions


@pytest.mark.parametrize("table", [pd.DataFrame, pl.DataFrame])
def test_each_model_takes_its_own_columns_by_name(table):
    def frame(rows, names):
        return table({name: X[rows, "abcde".index(name)] for name in names})

    old = LogisticRegression().fit(frame(slice(-3000, None), "ab"), Y[-3000:])
    if not hasattr(old, "feature_names_in_"):
        pytest.skip("this scikit-learn does not read the names of this kind of table")
    new = LogisticRegression().fit(frame(slice(-3000, None), "edcb"), Y[-3000:])
    gate = cm.Gate(old).observe(frame(slice(500), "ab"), Y[:500]).challenge(new, "new")
    with pytest.warns(cm.CvxmonoWarning, match="Skipped 500 rows"):
        gate.observe(frame(slice(3000), "cadeb"), Y[:3000])
    assert gate.name == "new" and gate.observe(frame(slice(3000, 3500), "bcde"), Y[3000:3500]).status().rows == 3500

    model = cm.MonotoneClassifier().partial_fit(frame(slice(500), "ab"), Y[:500]).challenge(new, "new")
    for start in range(500, 3000, 500):
        model.partial_fit(frame(slice(start, start + 500), "edcba"), Y[start : start + 500])
    everything = frame(slice(None), "abcde")
    for each in model, pickle.loads(pickle.dumps(model.export())):
        assert each.predict_proba(everything) == pytest.approx(new.predict_proba(frame(slice(None), "edcb")))
    assert model.verify().promotions and model.rows_seen()[0].shape == (3000, 2)


def test_a_class_that_first_comes_late_is_accepted():
    y = np.array(["no", "yes", "maybe"])[np.where((X[:, 1] > 1) & (np.arange(len(Y)) >= 1000), 2, Y)]
    model = feed(cm.MonotoneClassifier(), X[:5000], y[:5000], 500)
    assert (
        model.classes_.tolist() == ["maybe", "no", "yes"] and np.mean(model.predict(X)[y == "maybe"] == "maybe") > 0.6
    )

    old, new = LogisticRegression().fit(X[:1000], y[:1000]), LogisticRegression().fit(X[-3000:], y[-3000:])
    gate = cm.Gate(old).observe(X[1000:2000], y[1000:2000])
    assert np.all(gate.predict_proba(X)[:, 0] == 0)
    assert gate.challenge(new, "new").observe(X[2000:3000], y[2000:3000]).name == "new"

    referee = cm.Referee("old", classes=["yes", "no"])
    logged = {"old": old.predict_proba(X[2000:3000])[:, ::-1], "new": new.predict_proba(X[2000:3000])}
    with pytest.raises(cm.InputError, match="unknown label 'maybe'"):
        referee.observe(logged, y[2000:3000])
    assert referee.challenge("new", classes=new.classes_).observe(logged, y[2000:3000]).name == "new"


def test_a_model_that_cannot_be_copied_or_saved_points_to_the_referee(tmp_path):
    with pytest.raises(cm.InputError, match="Referee"):
        cm.Gate(Says(threading.Lock()), "error")
    with pytest.raises(cm.InputError, match="Referee"):
        cm.Gate(Says(lambda X: X[:, 0]), "squared").save(tmp_path / "gate.pickle")


def test_a_default_stack_is_fitted():
    stack = ensemble.StackingClassifier([("linear", LogisticRegression()), ("bayes", GaussianNB())])
    assert cm.MonotoneClassifier(stack).fit(X[:300], Y[:300]).predict_proba(X).shape == (len(X), 2)


@pytest.mark.parametrize("given", [{"groups": np.arange(2000) // 2}, {"sample_weight": 1 + Y[:2000]}], ids=list)
def test_a_sampler_before_the_classifier_is_fitted(given):
    base = make_sampling_pipeline(RandomUnderSampler(random_state=0), cm.RobustClassifier())
    with warnings.catch_warnings(action="ignore", category=cm.CvxmonoWarning):
        model = cm.MonotoneClassifier(base).fit(X[:2000], Y[:2000], **given)
    assert model.score(X, Y) > 0.8 and "failed" not in model.history_.table()["verdict"]


def test_weights_reach_the_estimator_as_in_scikit_learn():
    rows, weights = (X[:500], Y[:500]), 1.0 + 9 * Y[:500]
    voting = ensemble.VotingClassifier([("a", LogisticRegression()), ("b", GaussianNB())], voting="soft")
    model = cm.MonotoneClassifier(voting).partial_fit(*rows, sample_weight=weights)
    assert model.predict_proba(X) == pytest.approx(clone(voting).fit(*rows, sample_weight=weights).predict_proba(X))
    with sklearn.config_context(enable_metadata_routing=True):
        declining = LogisticRegression().set_fit_request(sample_weight=False)
        model = cm.MonotoneClassifier(declining).partial_fit(*rows, sample_weight=weights)
    assert model.coef_ == pytest.approx(LogisticRegression().fit(*rows).coef_)


def test_another_incumbent_in_mid_stream_is_refused():
    model = cm.MonotoneClassifier(incumbent=POOR).partial_fit(X[:200], Y[:200])
    with pytest.raises(cm.InputError, match=r"incumbent cannot change.*challenge\(\)"):
        model.set_params(incumbent=GOOD).partial_fit(X[200:300], Y[200:300])


@pytest.mark.parametrize("estimator", [None, linear_model.PoissonRegressor()])
@pytest.mark.parametrize("risk", ["poisson", cm.TweedieDeviance(1, cap=10.0)], ids=str)
@pytest.mark.parametrize("zeros", [10, 200])
def test_a_count_model_waits_while_every_count_is_zero(estimator, risk, zeros):
    counts = np.random.default_rng(0).poisson(AMOUNTS) * (np.arange(len(X)) >= zeros)
    model = cm.MonotoneRegressor(estimator, risk).partial_fit(X[:zeros], counts[:zeros])
    assert not model.history_ and model.predict(X[:3]).tolist() == [0, 0, 0]
    assert model.partial_fit(X[zeros:2000], counts[zeros:2000]).score(X, AMOUNTS) > 0.1


def test_a_table_with_no_rows_gets_an_empty_answer():
    frame = pd.DataFrame(X).add_prefix("x")
    model = cm.MonotoneClassifier(make_pipeline(cm.TableEncoder(), cm.RobustClassifier())).fit(frame[:100], Y[:100])
    assert model.predict(frame[:0]).shape == (0,) and model.export().predict_proba(frame[:0]).shape == (0, 2)


@pytest.mark.parametrize("labels", [["no", "yes"], [1, 2]], ids=str)
@pytest.mark.parametrize("kind", [lightgbm.LGBMClassifier, xgboost.XGBClassifier])
def test_the_weight_of_the_positive_class_goes_to_the_second_whatever_its_label(kind, labels):
    settings = QUIET if kind is lightgbm.LGBMClassifier else {"n_estimators": 5, "n_jobs": 1}
    model = cm.MonotoneClassifier(kind(scale_pos_weight=4, **settings)).partial_fit(X[:500], np.array(labels)[Y[:500]])
    assert dict(model.risk_.class_weight) == {labels[0]: 0.25, labels[1]: 1.0}


def test_a_booster_that_was_loaded_from_a_file_keeps_its_objective(tmp_path):
    fitted = xgboost.XGBRegressor(objective="reg:quantileerror", quantile_alpha=0.9, n_estimators=3).fit(X, AMOUNTS)
    fitted.save_model(tmp_path / "model.json")
    loaded = xgboost.XGBRegressor()
    loaded.load_model(tmp_path / "model.json")
    assert cm.Gate(loaded).observe(X[:200], AMOUNTS[:200]).risk.level == pytest.approx(0.9)


@pytest.mark.filterwarnings("ignore::cvxmono.CvxmonoWarning")
def test_lightgbms_own_error_is_a_refusal_like_any_other():
    counts = np.random.default_rng(0).poisson(np.exp(1 + X[:3000, 0])).astype(float)
    counts[1000:2500] = 0
    model = feed(cm.MonotoneRegressor(lightgbm.LGBMRegressor(objective="poisson", **QUIET)), X[:3000], counts, 100)
    assert model.n_samples_seen_ == 3000

    narrow = lightgbm.train({"objective": "binary", "verbose": -1}, lightgbm.Dataset(X[:500, :3], Y[:500]), 2)
    assert cm.Gate(GOOD).challenge(narrow).observe(X[:300], Y[:300]).history[-1].fault


def test_the_automatic_risk_follows_an_estimator_with_another_objective():
    model = feed(cm.MonotoneRegressor(), X[:1000], AMOUNTS[:1000], 500)
    model.set_params(estimator=cm.RobustRegressor(cm.Quantile(0.9)))
    feed(model, X[:6000], AMOUNTS[:6000], 500, start=1000)
    assert np.mean(model.predict(X[6000:]) > AMOUNTS[6000:]) == pytest.approx(0.9, abs=0.03)


def test_another_estimator_can_be_trained_on_the_rows_of_the_last_fit():
    model = cm.MonotoneClassifier().partial_fit(X[:1000], Y[:1000])
    assert not model.retrain().status().duels
    assert model.set_params(estimator=GaussianNB()).retrain().status().duels[0].trained_on == 1000


def test_an_incumbent_that_cannot_score_the_first_batch_is_an_error():
    table = pd.DataFrame(X, columns=list("abcde"))
    model = cm.MonotoneClassifier(incumbent=LogisticRegression().fit(table, Y))
    with pytest.raises(cm.InputError, match=r"lacks the feature\(s\) \['e'\]"):
        model.partial_fit(table[:1000].rename(columns={"e": "f"}), Y[:1000])


def test_the_export_of_a_wider_model_names_its_own_columns():
    table = pd.DataFrame(X, columns=list("abcde"))
    wide = LogisticRegression().fit(table[-3000:], Y[-3000:])
    model = cm.MonotoneClassifier().partial_fit(table[["e"]][:500], Y[:500]).challenge(wide, "wide")
    exported = model.partial_fit(table[500:2500], Y[500:2500]).export()
    assert list(exported.feature_names_in_) == list("abcde")
    assert np.array_equal(cm.Gate(exported).predict_proba(table), wide.predict_proba(table))


@pytest.mark.filterwarnings("ignore:The number of unique classes")
def test_small_batches_of_many_classes_may_bring_new_ones():
    labels = np.random.default_rng(0).integers(26, size=300)
    assert len(feed(cm.MonotoneClassifier(), X[:300], labels, 20).classes_) == 26
