"""One table, and the many ways in which people hold it."""

import io
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
from pyarrow import csv as arrow_csv
from sklearn.pipeline import make_pipeline

import cvxmono as cm


def customers(rows=500, seed=0):
    """Every kind of column, with gaps, and labels that depend on each."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "spend": rng.gamma(2, 900, rows).round(2),
            "visits": rng.integers(30, size=rows),
            "town": rng.choice(["Oslo", "Tromsø", "San José"], rows),
            "member": rng.random(rows) < 0.5,
            "joined": pd.Timestamp("2021-01-01") + pd.to_timedelta(rng.integers(900, size=rows), "D"),
            "seen": pd.Timestamp("2023-01-01") + pd.to_timedelta(rng.integers(10**7, size=rows), "s"),
        }
    )
    score = X.spend / 900 + X.visits / 10 + (X.town == "Oslo") + X.member + X.joined.dt.year + X.seen.dt.month / 2
    y = np.where(score + rng.logistic(size=rows) / 2 > score.median(), "yes", "no")
    for name in "spend", "town", "joined":
        X[name] = X[name].mask(rng.random(rows) < 0.05)
    return X, y


def guarded():
    """With a fixed start and order, the size of the batches does not matter."""
    return cm.MonotoneClassifier(make_pipeline(cm.TableEncoder(), cm.RobustClassifier()), start=50, shuffle=False)


def _file(X, **options):
    return io.BytesIO(X.to_csv(index=False, **options).encode())


def _each(column, write):
    return column.astype(object).map(write, na_action="ignore").astype(object)


def _decimals(X):
    return X.assign(spend=_each(X.spend, lambda value: Decimal(f"{value:.2f}")))


def _dressed(X):
    return X.assign(
        spend=_each(X.spend, "${:,.2f}".format).fillna("?"),
        town=_each(X.town, lambda name: f" {name.upper()} "),
        member=X.member.map({True: "Yes", False: "No"}),
        joined=X.joined.dt.strftime("%d %B %Y").fillna("-"),
    )


WRITINGS = {
    "pandas": lambda X: X,
    "objects": lambda X: X.astype(object),
    "nullable": lambda X: X.convert_dtypes(),
    "pandas on Arrow": lambda X: X.convert_dtypes(dtype_backend="pyarrow"),
    "categorical": lambda X: X.astype({"town": "category"}),
    "decimals": _decimals,
    "dates": lambda X: X.assign(joined=_each(X.joined, pd.Timestamp.date), member=X.member.astype(int)),
    "zoned": lambda X: X.assign(seen=X.seen.dt.tz_localize("UTC").dt.tz_convert("Europe/Oslo")),
    "dressed": _dressed,
    "read_csv": lambda X: pd.read_csv(_file(X)),
    "read_csv as text": lambda X: pd.read_csv(_file(X, na_rep="N/A"), dtype=str, keep_default_na=False),
    "read_csv on Arrow": lambda X: pd.read_csv(_file(X), engine="pyarrow", dtype_backend="pyarrow"),
    "German": lambda X: pd.read_csv(_file(X, sep=";", decimal=",", date_format="%d.%m.%Y %H:%M:%S"), sep=";"),
    "polars": pl.from_pandas,
    "polars typed": lambda X: pl.from_pandas(_decimals(X)).cast(
        {"town": pl.Categorical, "joined": pl.Date, "visits": pl.UInt8}
    ),
    "polars csv": lambda X: pl.read_csv(_file(X)),
    "Arrow": lambda X: pa.Table.from_pandas(X, preserve_index=False),
    "Arrow typed": lambda X: pa.Table.from_pandas(_decimals(X).astype({"town": "category"}), preserve_index=False),
    "Arrow csv": lambda X: arrow_csv.read_csv(_file(X)),
    "Arrow batch": lambda X: pa.RecordBatch.from_pandas(X, preserve_index=False),
}
