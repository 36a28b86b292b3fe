import pickle
from itertools import product

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse
from sklearn.base import BaseEstimator

import cvxmono as cm
from cvxmono.data.identity.hashing import hash_rows
from cvxmono.data.tables import containers, frames
from cvxmono.estimators import intake
from cvxmono.migration.tables import form_of
from tests.writings import WRITINGS, customers

LIBRARIES = {"pandas": lambda X: X, "polars": pl.from_pandas, "Arrow": WRITINGS["Arrow"]}


@pytest.mark.parametrize("writing", WRITINGS)
def test_a_row_has_one_hash_however_it_is_held(writing):
    X, _ = customers(300)
    expected, written = hash_rows(X), frames.unwrapped(WRITINGS[writing](X))
    assert len(set(expected)) == 300
    np.testing.assert_array_equal(hash_rows(written), expected)
    for rows in slice(7, 20), np.array([5, 2, 5]), slice(0, 0):
        np.testing.assert_array_equal(hash_rows(containers.take(written, rows)), expected[rows])


def test_arrays_hash_as_tables_do_and_close_rows_differ():
    X = np.random.default_rng(0).normal(size=(5000, 8)).clip(0)
    X[:, 0] = 1_700_000_000 + np.arange(5000)
    expected = hash_rows(X)
    for same in sparse.csr_array(X), np.asfortranarray(X), X.astype(object), pd.DataFrame(X), X * (1 + 2e-16):
        np.testing.assert_array_equal(hash_rows(same), expected)
    assert len(set(hash_rows(X[:, 0]))) == 5000
    assert not np.isin(hash_rows(X[:, ::-1]), expected).any()


def test_hashes_are_those_that_streams_have_stored():
    X = pd.DataFrame({"a": [0.1, 1e6 + 0.25, None], "b": ["Oslo", "F", "N"], "c": ["2024-01-31", "1,5", "yes"]})
    assert hash_rows(X).tolist() == [9278407025306280661, 17166674595931225040, 2904301332436537909]


@pytest.mark.parametrize("first", WRITINGS)
def test_any_later_batch_joins_the_first_with_its_cells_intact(first):
    X, _ = customers(12 * len(WRITINGS) + 12)
    owner = BaseEstimator()
    batches = [intake.cells(owner, WRITINGS[first](X[:12]), True, None)]
    like = pickle.loads(pickle.dumps(intake.form(batches[0])))
    for number, write in enumerate(WRITINGS.values(), 1):
        batches.append(intake.cells(owner, write(X[12 * number : 12 * number + 12]), False, like))
        like = intake.form(batches[-1], like)
    stacked = containers.stack(batches)
    assert type(stacked) is type(batches[0])
    assert [form.holds for form in containers.form_of(stacked).forms.values()] == [f.holds for f in like.forms.values()]
    np.testing.assert_array_equal(hash_rows(stacked), hash_rows(X))


@pytest.mark.parametrize(("library", "size"), list(product(LIBRARIES, [1, 3])))
def test_columns_that_begin_blank_take_the_type_of_their_first_values(library, size):
    X, _ = customers(9)
    X = X.assign(code=["12"] * 6 + ["12b"] * 3).astype(object)
    X[:3] = None
    chunks = [LIBRARIES[library](X[start : start + size].infer_objects()) for start in range(0, 9, size)]
    stacked = containers.stack(chunks)
    holds = [form.holds for form in containers.form_of(stacked).forms.values()]
    assert holds == ["number", "number", "text", "boolean", "date", "date", "text"]
    np.testing.assert_array_equal(hash_rows(stacked), hash_rows(X))


@pytest.mark.parametrize("library", LIBRARIES)
def test_a_form_holds_no_cell(library):
    ids = [f"secret{number:03}" for number in range(60)]
    X = pd.DataFrame({"text": ids, "category": pd.Categorical(ids), "amount": 123456.789}, index=ids)
    saved = pickle.dumps(containers.form_of(LIBRARIES[library](X)))
    assert b"secret" not in saved and all(np.array(123456.789, order).tobytes() not in saved for order in ("<d", ">d"))


@pytest.mark.parametrize(("trained", "later", "ordered"), list(product(LIBRARIES, LIBRARIES, [True, False])))
def test_categories_keep_their_codes(trained, later, ordered):
    X = pd.DataFrame({"size": pd.Categorical(["small", "large", "medium"], ["small", "medium", "large"], ordered)})
    table = LIBRARIES[trained](X)
    if trained == "polars" and ordered:
        table = table.cast(pl.String).cast(pl.Enum(["small", "medium", "large"]))
    like = containers.form_of(table)
    for cells in ["large", "LARGE ", None, "medium"], pd.Categorical(["large", "large", None, "medium"]):
        conformed = containers.conform(LIBRARIES[later](pd.DataFrame({"size": cells})), like)
        column = (conformed if trained == "pandas" else conformed.to_pandas())["size"]
        assert column.dropna().tolist() == ["large", "large", "medium"]
        if trained != "polars":
            assert column.cat.codes.tolist() == [2, 2, -1, 1]
        elif ordered:  # only an Enum has codes of its own there
            assert conformed["size"].to_physical().to_list() == [2, 2, None, 1]


def test_a_level_outside_a_models_order_is_a_gap_in_any_batch():
    like = containers.form_of(pd.DataFrame({"size": pd.Categorical(["s", "m"], ["s", "m"], ordered=True)}))
    conformed = containers.conform(pd.DataFrame({"size": ["xl", "m", "l"]}), like)
    assert conformed["size"].cat.codes.tolist() == [-1, 1, -1]


def test_a_moment_is_not_cut_to_the_day_of_earlier_rows():
    days = pa.table({"when": pa.array([19_000], pa.date32())})
    later = frames.admit(pd.DataFrame({"when": ["2022-01-08 06:00"]}), containers.form_of(days))
    assert containers.stack([days, later])["when"].to_pandas().dt.hour.tolist() == [0, 6]


def test_documents_are_not_padded():
    documents = ["short"] * 2000 + ["long " * 20_000]
    for held in documents, tuple(documents), pd.Series(documents), pl.Series(documents), pa.chunked_array([documents]):
        X = intake.cells(BaseEstimator(), held, True, None)
        assert X.dtype == object and X.tolist() == documents
    with pytest.raises(cm.InputError, match="one document per row"):
        intake.cells(BaseEstimator(), np.eye(2), False, intake.form(X))


def test_a_form_of_the_first_release_leaves_columns_of_objects_alone():
    later = pd.DataFrame({"code": [1, "2A"], "town": [7, 8], "empty": ["a", "b"]})
    old = pd.DataFrame({"code": pd.Series([1], dtype=object), "town": ["Oslo"], "empty": [np.nan]})
    conformed = containers.conform(later, form_of(old))
    assert conformed[["code", "town"]].to_dict("list") == {"code": [1, "2A"], "town": ["7", "8"]}
    assert conformed["empty"].isna().all() and form_of(None) is None
