"""However a table is held, each interface gives the result of the clean one."""

import pickle
from functools import cache
from itertools import pairwise

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

import cvxmono as cm
from tests.writings import WRITINGS, customers, guarded

ROWS = 400
writings = st.sampled_from(list(WRITINGS))
NUMERIC = [
    "objects",
    "nullable",
    "pandas on Arrow",
    "decimals",
    "polars",
    "polars typed",
    "Arrow",
    "Arrow typed",
    "Arrow batch",
]


def learner():
    """A first model so poor that a few rows see it replaced."""
    return guarded().set_params(start=15)


@cache
def clean(seed):
    X, y = customers(ROWS, seed)
    model = learner().partial_fit(X, y, classes=["no", "yes"])
    assert model.history_.promotions
    return X, y, model.predict_proba(X)


@settings(max_examples=15)
@given(
    seed=st.integers(0, 1),
    cuts=st.sets(st.integers(1, ROWS - 2), max_size=3),
    ways=st.lists(writings, min_size=8, max_size=8),
)
def test_chunks_and_single_rows_in_any_writings_give_the_same_predictions(seed, cuts, ways):
    X, y, expected = clean(seed)
    model = learner()
    for way, (start, stop) in zip(ways, pairwise(sorted({0, ROWS, *cuts, *(cut + 1 for cut in cuts)})), strict=False):
        model.partial_fit(WRITINGS[way](X[start:stop]), y[start:stop], classes=["no", "yes"])
    model = pickle.loads(pickle.dumps(model))
    np.testing.assert_allclose(model.predict_proba(WRITINGS[ways[-1]](X)), expected, atol=1e-6)
    np.testing.assert_allclose(model.predict_proba(WRITINGS[ways[-2]](X[7:8])), expected[7:8], atol=1e-6)


@pytest.mark.parametrize("row", [0, 60])
def test_one_row_of_objects_does_not_retype_the_stream(row):
    X, y, expected = clean(0)
    model = learner()
    for rows, labels in (X[:row], y[:row]), (X.iloc[row].to_frame().T, y[[row]]), (X[row + 1 :], y[row + 1 :]):
        if len(labels):
            model.partial_fit(rows, labels, classes=["no", "yes"])
    assert model.rows_seen()[0].dtypes.equals(X.dtypes)
    np.testing.assert_allclose(model.predict_proba(X), expected)
    np.testing.assert_allclose(model.predict_proba(X.iloc[3].to_frame().T), expected[[3]])


def test_codes_that_a_later_file_reads_as_numbers_stay_the_same_codes():
    rng = np.random.default_rng(0)
    codes = np.concatenate([rng.choice(["01", "02", "2A"], 100), rng.choice(["01", "02"], 500)])
    X, y = pd.DataFrame({"dept": codes}), (codes == "01") ^ (rng.random(600) < 0.1)
    digits = X[100:].astype(int)
    model = guarded().partial_fit(X[:100], y[:100]).partial_fit(digits, y[100:])
    np.testing.assert_allclose(model.predict_proba(digits), guarded().partial_fit(X, y).predict_proba(X[100:]))
    assert model.score(digits, y[100:]) > 0.85


def test_a_step_that_uses_codes_is_the_same_function_on_any_batch():
    rng = np.random.default_rng(0)
    levels = ["low", "mid", "high"]
    X = pd.DataFrame({"level": pd.Categorical(rng.choice(levels, 600), levels, ordered=True)})
    y = X.level.cat.codes + rng.normal(size=600) / 10
    codes = FunctionTransformer(lambda table: table.level.cat.codes.to_frame())
    model = cm.MonotoneRegressor(make_pipeline(codes, cm.RobustRegressor())).partial_fit(X[:100], y[:100])
    model.partial_fit(X[100:].astype(str).astype("category"), y[100:])
    kept, targets = model.rows_seen()
    assert kept.level.dtype == X.level.dtype
    assert dict(zip(targets, kept.level, strict=True)) == dict(zip(y, X.level, strict=True))
    for code, level in enumerate(levels):
        for cells in [level], pd.Categorical([level]):
            assert model.predict(pd.DataFrame({"level": cells})) == pytest.approx(code, abs=0.1)


@pytest.mark.parametrize("writing", ["pandas", "polars", "Arrow"])
def test_a_wrapped_pipeline_gets_the_users_kind_of_table_and_selects_by_name(writing):
    if writing == "polars":
        pytest.importorskip("sklearn", "1.9", reason="Its own ColumnTransformer cannot read a new polars table.")
    X, y, _ = clean(0)
    table, seen = WRITINGS[writing](X), set()
    spy = FunctionTransformer(lambda rows: seen.add(type(rows)) or rows)
    pipeline = make_pipeline(spy, make_column_transformer((StandardScaler(), ["visits"])), LogisticRegression())
    expected = cm.MonotoneClassifier(pipeline[1:]).fit(X, y).predict_proba(X)
    model = cm.MonotoneClassifier(pipeline).fit(table, pl.Series(y) if writing == "polars" else pa.array(y))
    np.testing.assert_allclose(model.predict_proba(X), expected)
    assert seen == {type(table)} == {type(model.rows_seen()[0])}


@pytest.mark.parametrize("writing", NUMERIC)
def test_a_table_of_numbers_needs_no_encoder(writing):
    X, y, _ = clean(0)
    X, names = X.fillna({"spend": 1.5}), ["spend", "visits", "member"]
    table = WRITINGS[writing](X)
    table = table[names] if isinstance(table, pd.DataFrame) else table.select(names)
    X = X[names].to_numpy(float)
    solution = cm.Problem(table, y, "logistic", l2=0.1).solve()
    assert solution.value == pytest.approx(cm.Problem(X, y, "logistic", l2=0.1).solve().value)
    assert solution.certificate.feature_names == tuple(names)
    solution.certificate.verify(table, y)
    for make in cm.RobustClassifier, cm.MonotoneClassifier:
        model = make().fit(table, y)
        assert model.feature_names_in_.tolist() == names
        np.testing.assert_allclose(model.predict_proba(table), make().fit(X, y).predict_proba(X), atol=1e-6)


@pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame, pa.table])
@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ([1.0, np.inf], "infinity, in column 'b'"),
        ([1.0, None], "column 'b' at row 1.*TableEncoder"),
        (["1", "?"], r"'b' of X holds '\?'.*TableEncoder"),
        (np.array(["2024-01-01", "2024-01-02"], "M8[ms]"), "'b' of X holds .*2024.*TableEncoder"),
    ],
)
def test_without_an_encoder_a_bad_cell_is_named(library, cells, message):
    X, y = library({"a": [1.0, 2.0], "b": cells}), [0, 1]
    fitted = cm.RobustRegressor().fit(library({"a": [1.0, 2.0], "b": [3.0, 1.0]}), y)
    for call in (
        cm.RobustClassifier().fit,
        cm.MonotoneRegressor().fit,
        fitted.score,
        lambda *data: cm.Problem(*data, "squared"),
    ):
        with pytest.raises(cm.InputError, match=message):
            call(X, y)


def test_an_infinite_cell_is_named_in_a_guarded_pipeline_and_in_an_array():
    X, y, _ = clean(0)
    with pytest.raises(cm.InputError, match="'spend' holds infinity"):
        guarded().fit(X.assign(spend=X.spend.mask(X.index == 300, np.inf)), y)
    with pytest.raises(cm.InputError, match="infinity, in column 1 at row 0"):
        cm.RobustClassifier().fit(np.array([[0, np.inf], [1, 2]]), [0, 1])


def test_labels_in_several_spellings_are_named():
    X, y = np.arange(60.0)[:, None], np.array(["no", "yes", "no", "Yes", "no", " yes"] * 10)
    for call in cm.RobustClassifier().fit, guarded().fit, lambda *data: cm.Problem(*data, "multinomial"):
        with pytest.raises(cm.InputError, match="' yes', 'Yes', 'yes'"):
            call(X, y)
    with pytest.raises(cm.InputError, match="'Yes', 'yes'"):
        cm.MonotoneClassifier().partial_fit(X[:2], y[:2]).partial_fit(X[2:4], y[2:4])
    with pytest.raises(cm.InputError, match="blank labels"):
        cm.RobustClassifier().fit(X, ["no", "yes", " "] * 20)
    retyped = cm.MonotoneClassifier().partial_fit(X[:2], [False, True]).partial_fit(X[2:4], ["TRUE", "0"])
    assert retyped.rows_seen()[1].tolist() == [False, True, True, False]
    assert len(cm.RobustClassifier().fit(X, list("abcdefABCDEF") * 5).classes_) == 12


@pytest.mark.parametrize("series", [pd.Series, pl.Series, lambda cells: pa.chunked_array([cells]), pa.array])
@pytest.mark.parametrize("label", ["yes", 1, True])
def test_a_missing_label_is_refused_in_any_series(series, label):
    for call in cm.RobustClassifier().fit, cm.MonotoneClassifier().fit, lambda *data: cm.Problem(*data, "logistic"):
        with pytest.raises(cm.InputError, match="missing"):
            call(np.eye(3), series([label, None, label]))


@pytest.mark.parametrize(("rows", "classes", "message"), [(20_000, 5000, "exceed the limit"), (300, 300, "an ID")])
def test_too_many_classes_are_refused_before_any_fit(rows, classes, message):
    never = make_pipeline(FunctionTransformer(lambda X: pytest.fail("fitted")), cm.RobustClassifier())
    with pytest.raises(cm.InputError, match=message):
        cm.MonotoneClassifier(never).fit(np.zeros((rows, 1)), np.arange(rows) % classes)


def test_documents_may_come_in_any_container():
    words = np.random.default_rng(0).choice(["good", "bad"], 300)
    documents = [f"{word} film {number}" for number, word in enumerate(words)]
    model = cm.MonotoneClassifier(make_pipeline(CountVectorizer(), LogisticRegression()))
    for start, hold in zip((0, 100, 200), (list, pl.Series, np.array), strict=True):
        model.partial_fit(hold(documents[start : start + 100]), words[start : start + 100])
    assert model.rows_seen()[0].dtype == object and model.score(pd.Series(documents), words) == 1


def test_the_encoders_settings_hold_for_batches_that_follow_a_typed_one():
    first = pd.DataFrame({"dept": [1, 2], "rate": [1.5, 2.5], "day": pd.to_datetime(["2024-01-05"] * 2), "n": [1, 2]})
    later = pd.DataFrame({"dept": ["2A"], "rate": ["1,234"], "day": ["01/02/2024"], "n": ["pending"]})
    encoder = cm.TableEncoder(kinds={"dept": "category", "n": "number"}, decimal=",", day_first=True)
    model = cm.MonotoneRegressor(make_pipeline(encoder, cm.RobustRegressor()))
    row = model.partial_fit(first, [0, 1]).partial_fit(later, [1]).rows_seen()[0].iloc[-1]
    assert row[:3].tolist() == ["2A", 1.234, pd.Timestamp("2024-02-01")] and np.isnan(row["n"])


def test_a_window_of_recent_rows_keeps_the_order_of_day_and_month():
    rng = np.random.default_rng(0)
    days = pd.date_range("2024-01-20", periods=24 * 22, freq="h")
    X, y = pd.DataFrame({"day": days, "x": rng.normal(size=len(days))}), rng.normal(size=len(days))
    models = [
        cm.MonotoneRegressor(make_pipeline(cm.TableEncoder(), cm.RobustRegressor()), start=50, window=100) for _ in "ab"
    ]
    for model, rows in zip(models, (X, X.assign(day=days.strftime("%d/%m/%Y %H:%M"))), strict=True):
        model.partial_fit(rows[:300], (y + 3 * X.x)[:300]).partial_fit(rows[300:], (y - 3 * X.x)[300:])
    assert [decision.verdict for decision in models[1].history_] == [each.verdict for each in models[0].history_]
    np.testing.assert_allclose(models[1].predict(X), models[0].predict(X))
