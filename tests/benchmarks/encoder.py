"""`TableEncoder` beside scikit-learn's sparse encoder, on ten text columns: `python -m tests.benchmarks.encoder`."""

from functools import partial

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.preprocessing import OneHotEncoder

import cvxmono as cm

from .publish import publish
from .timing import measure

# Rows, and values that each column can take.
SHAPES = (20, 5), (100_000, 5), (100_000, 100), (100_000, 50_000), (1_000_000, 1000)


def table(rows, values):
    rng = np.random.default_rng(0)
    names = pd.Series([f"Name {number}" for number in range(values)])
    return pd.DataFrame({f"c{column}": names.array.take(rng.integers(values, size=rows)) for column in range(10)})


def encoders(X):
    peer = OneHotEncoder(handle_unknown="ignore", max_categories=100)
    return cm.TableEncoder(), make_column_transformer((peer, list(X.columns)), sparse_threshold=1)


def line(rows, values, call, works):
    ours, theirs = (measure(lambda work=work: work().shape) for work in works)
    memory = [f"{each.megabytes:,.0f} MB" if rows > 1000 else "" for each in (ours, theirs)]
    return f"{rows:,}", f"{values:,}", f"`{call}`", ours, theirs, *memory


def main():
    lines = []
    for rows, values in SHAPES:
        X = table(rows, values)
        if rows < 1000:
            lines.append(line(rows, values, "transform", [partial(each.fit(X).transform, X) for each in encoders(X)]))
        lines.append(line(rows, values, "fit_transform", [partial(each.fit_transform, X) for each in encoders(X)]))
    header = "Rows", "Values a column", "Call", "`TableEncoder`", "scikit-learn", "Memory", "scikit-learn's memory"
    publish("encoder", header, lines)


if __name__ == "__main__":
    main()
