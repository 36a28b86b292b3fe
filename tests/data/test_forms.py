import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from cvxmono.data.identity.hashing import hash_rows
from cvxmono.data.tables import containers, frames


def secret_tables():
    names = ["oslo", "bergen", "secret", "oslo", None, "zurich"] * 50
    numbers = [1, 2, 777_777, 1, 2, 3] * 50
    frame = pd.DataFrame({"city": pd.Categorical(names), "code": pd.Categorical(numbers), "x": np.arange(300.0)})
    yield frame
    yield frame.assign(city=frame["city"].cat.as_ordered())
    yield pa.Table.from_pandas(frame).replace_schema_metadata()
    yield pl.DataFrame({"city": pl.Series(names, dtype=pl.Enum(["zurich", "secret", "bergen", "oslo"]))})
    yield pl.DataFrame({"city": pl.Series(names, dtype=pl.Categorical)})


@pytest.mark.parametrize("table", list(secret_tables()))
def test_a_form_and_its_rows_can_drop_the_categories_of_rows_that_have_gone(table):
    form, left = frames.form_of(table), containers.take(table, np.flatnonzero(np.arange(300) % 6 != 2))
    rows, of_stream = frames.without_unused_levels(left), form.among(left, keep_codes=False)
    of_model = form.among(left, keep_codes=True)
    kept = pickle.dumps((rows, of_stream, of_model))
    assert b"secret" not in kept and (777_777).to_bytes(3, "little") not in kept
    np.testing.assert_array_equal(hash_rows(rows), hash_rows(left))
    np.testing.assert_array_equal(hash_rows(frames.admit(table, of_stream)), hash_rows(table))
    if isinstance(table, pd.DataFrame):
        for name in "city", "code":
            np.testing.assert_array_equal(frames.conform(rows, of_model)[name].cat.codes, left[name].cat.codes)
