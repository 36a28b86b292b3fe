import io
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import cvxmono as cm
from tests.writings import guarded

ROWS = 900


@pytest.fixture(scope="module")
def csv():
    """A table in which every column changes its dtype from one chunk to another."""
    rng = np.random.default_rng(0)
    shop = rng.integers(30, size=ROWS)
    frame = pd.DataFrame(
        {
            "shop": [f"shop {number}" for number in shop],
            "visits": pd.array(rng.integers(9, size=ROWS), dtype="Int64"),
            "member": pd.array(rng.random(ROWS) < 0.5, dtype="boolean"),
            "coupon": rng.choice(["spring", "autumn"], ROWS),
            "door": rng.choice(["12", "7", "12b"], ROWS),
            "score": rng.normal(size=ROWS),
        }
    )
    chance = 0.05 + 0.9 * (shop % 2)
    frame["bought"] = np.where(rng.random(ROWS) < chance, "yes", "no")
    frame.loc[:139, ["coupon", "score"]] = None
    frame.loc[[75, 400], ["visits", "member"]] = None
    frame.loc[210:279, "shop"] = None
    frame.loc[280:419, "door"] = rng.choice(["12", "7"], 140)
    frame.loc[300, "door"] = None
    return frame.to_csv(index=False)


def read(csv, **options):
    frame = pd.read_csv(io.StringIO(csv), **options)
    return frame.drop(columns="bought"), frame["bought"]


def stream(model, csv, size, **options):
    for chunk in pd.read_csv(io.StringIO(csv), chunksize=size, **options):
        model.partial_fit(chunk.drop(columns="bought"), chunk["bought"])
    return model


@pytest.mark.parametrize(("size", "options"), [(70, {}), (35, {}), (70, {"dtype_backend": "numpy_nullable"})])
def test_chunks_whose_dtypes_differ_give_the_model_of_the_whole_table(csv, size, options):
    X, y = read(csv)
    whole, chunked = guarded().partial_fit(X, y), stream(guarded(), csv, size, **options)
    assert whole.history_.promotions
    assert [d.evidence for d in chunked.history_[1:]] == pytest.approx([d.evidence for d in whole.history_[1:]])
    chunks = pd.read_csv(io.StringIO(csv), chunksize=size, **options)
    pieces = [chunked.predict_proba(chunk.drop(columns="bought")) for chunk in chunks]
    np.testing.assert_allclose(np.concatenate(pieces), whole.predict_proba(X))


def test_a_scikit_learn_pipeline_takes_those_chunks_too(csv):
    columns = make_column_transformer(
        (SimpleImputer(keep_empty_features=True), make_column_selector(dtype_include="number")),
        remainder=OneHotEncoder(handle_unknown="ignore"),
    )
    model = stream(cm.MonotoneClassifier(make_pipeline(columns, LogisticRegression())), csv, 70)
    assert model.history_.promotions and model.score(*read(csv)) > 0.85


def test_categorical_columns_stay_categorical(csv):
    boosting = HistGradientBoostingClassifier(max_iter=5, learning_rate=0.5, min_samples_leaf=5)
    options = {"usecols": ["shop", "visits", "bought"], "dtype": {"shop": "category"}}
    model = stream(cm.MonotoneClassifier(boosting), csv, 70, **options)
    assert model.estimator_.is_categorical_.tolist() == [True, False]
    assert model.history_.promotions and model.score(*read(csv, **options)) > 0.85


def test_a_saved_model_goes_on_learning_in_a_new_process(csv, tmp_path):
    X, y = read(csv)
    (tmp_path / "run.pickle").write_bytes(pickle.dumps((guarded().partial_fit(X[:90], y[:90]), X[90:], y[90:])))
    script = (
        "import pathlib, pickle, sys; path = pathlib.Path(sys.argv[1]); model, X, y = pickle.loads(path.read_bytes());"
        "path.write_bytes(pickle.dumps(model.partial_fit(X, y)))"
    )
    subprocess.run([sys.executable, "-W", "error", "-c", script, tmp_path / "run.pickle"], check=True)
    model = pickle.loads((tmp_path / "run.pickle").read_bytes())
    np.testing.assert_allclose(model.predict_proba(X), guarded().partial_fit(X, y).predict_proba(X))
    with pytest.warns(cm.CvxmonoWarning, match="repeat"):
        model.partial_fit(X[:90][::-1], y[:90][::-1])


def test_awkward_tables_get_a_message_with_the_remedy(csv):
    X, y = read(csv)
    for columns in ["shop"], ["score"]:
        with pytest.raises(cm.InputError, match="TableEncoder"):
            cm.MonotoneClassifier().fit(X[columns], y)
    strict = cm.MonotoneClassifier(make_pipeline(OneHotEncoder(), LogisticRegression())).fit(X[["shop"]], y)
    with pytest.raises(ValueError, match="set handle_unknown"):
        strict.partial_fit(pd.DataFrame({"shop": ["new"]}), ["yes"])

    model = guarded().partial_fit(X[:60], y[:60])
    with pytest.raises(cm.InputError, match=r"'visits' held numbers.*na_values"):
        model.partial_fit(X[60:61].assign(visits="lots"), y[60:61])
    with pytest.raises(ValueError, match="feature names"):
        model.partial_fit(X[60:61].rename(columns={"shop": "store"}), y[60:61])
    with pytest.raises(cm.InputError, match="missing value"):
        model.partial_fit(X[60:62], pd.Series(["yes", None]))
    assert model.n_samples_seen_ == 60


def test_the_encoder_fills_gaps_and_keeps_the_commonest_categories():
    frame = pd.DataFrame({"city": ["b", "b", None, None, "a"], "age": [1, None, 3, 10, 4], "empty": None})
    encoder = cm.TableEncoder(max_categories=2).fit(frame)
    assert encoder.get_feature_names_out().tolist() == ["age", "empty", "city=", "city=b"]
    later = pd.DataFrame({"city": ["b", "a", None], "age": [None, 2, 5], "empty": "text"})
    assert encoder.transform(later).tolist() == [[3.5, 0, 0, 1], [2, 0, 0, 0], [5, 0, 1, 0]]
    assert later["age"].isna().any()
    with pytest.raises(cm.InputError, match="DataFrame"):
        encoder.transform(later["age"])
