"""An encoder among other steps: later tables, empty blocks, and frozen encoders."""

import inspect
import io
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import make_pipeline

import cvxmono as cm
from tests.writings import customers

LIBRARIES = [pd.DataFrame, pl.from_pandas, pa.Table.from_pandas]


@pytest.mark.parametrize("hold", LIBRARIES)
def test_a_later_table_is_taken_by_name(hold):
    X, _ = customers(60)
    encoder = cm.TableEncoder().fit(hold(X))
    np.testing.assert_array_equal(encoder.transform(hold(X.iloc[:, ::-1].assign(more="a"))), encoder.transform(hold(X)))
    with pytest.raises(cm.InputError, match=X.columns[0]):
        encoder.transform(hold(X.iloc[:, 1:].assign(more="a")))


@pytest.mark.parametrize("hold", LIBRARIES)
@pytest.mark.parametrize("sparse_output", [False, True])
def test_an_empty_block_gets_an_empty_result(hold, sparse_output):
    X, y = customers(100)
    encoder, empty = cm.TableEncoder(sparse_output=sparse_output), hold(X.iloc[:0])
    classifier = make_pipeline(encoder, cm.RobustClassifier()).fit(hold(X), y)
    assert classifier.predict(empty).shape == (0,)
    assert classifier.predict_proba(empty).shape == (0, 2)
    assert make_pipeline(encoder, cm.RobustRegressor()).fit(hold(X), np.arange(100)).predict(empty).shape == (0,)


@pytest.mark.parametrize("nested", [False, True])
def test_a_frozen_encoder_keeps_its_settings(nested):
    X, y = customers(300)
    encoder = cm.TableEncoder().fit(X)
    before, step = pickle.dumps(encoder), FrozenEstimator(encoder)
    step = make_column_transformer((step, list(X.columns))) if nested else step
    cm.MonotoneClassifier(make_pipeline(step, cm.RobustClassifier())).fit(X, y)
    assert pickle.dumps(encoder) == before


def test_the_container_survives_a_clone_and_a_pickle():
    encoder = cm.TableEncoder(sparse_output=True).set_output(transform="pandas")
    for copy in clone(encoder), pickle.loads(pickle.dumps(encoder)):
        assert isinstance(copy.fit_transform(customers(30)[0]), pd.DataFrame)


def test_the_manuals_reader_takes_spare_commas_and_a_class_named_none():
    text = "x,plan\n" + "1,None,\n2,None,\n,Gold,\n8,Gold,\n" * 5
    rows = pd.read_csv(io.StringIO(text), dtype=str, keep_default_na=False, na_values=[""], index_col=False)
    model = make_pipeline(cm.TableEncoder(), cm.RobustClassifier()).fit(rows[["x"]], rows["plan"])
    assert model.predict(pd.DataFrame({"x": [1, 8]})).tolist() == ["None", "Gold"]


@pytest.mark.parametrize("kind", [cm.TableEncoder, cm.RobustClassifier, cm.MonotoneRegressor, cm.Gate])
def test_the_source_can_be_inspected(kind):
    assert inspect.getsource(kind).startswith(f"class {kind.__name__}(")


def test_a_pickle_names_no_inner_module():
    assert b"cvxmono.estimators" not in pickle.dumps([cm.RobustClassifier(), cm.TableEncoder()])


@pytest.mark.parametrize("hold", LIBRARIES)
def test_a_model_without_an_encoder_refuses_swapped_columns(hold):
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 2)), columns=["a", "b"])
    model = cm.RobustRegressor().fit(hold(X), X["a"])
    with pytest.raises(cm.InputError, match="same order"):
        model.predict(hold(X[["b", "a"]]))
