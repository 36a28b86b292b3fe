"""The price of the guarantee: the served model's true risk over that of plain refitting, minus one."""

from functools import partial

import numpy as np
from joblib import Parallel, delayed
from sklearn import datasets
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import cvxmono as cm
from tests.benchmarks.tables import BINARY, REGRESSION, load

SIZES = (1_000, 4_000, 25_000)


def shared_tables(folder):
    """The seven binary and regression tables, by name."""
    return {name: load(folder, name) for name in BINARY + REGRESSION}


def other_tables():
    """Tables that come with scikit-learn, on which no setting was chosen."""
    return {
        "breast_cancer": datasets.load_breast_cancer(return_X_y=True),
        "wine (3 classes)": datasets.load_wine(return_X_y=True),
        "make_classification": datasets.make_classification(20_000, 30, n_informative=8, random_state=0),
        "make_friedman3": datasets.make_friedman3(20_000, noise=0.1, random_state=0),
    }


def drawn(X, y, rows, seed):
    """Rows drawn with replacement, so that the table is the population."""
    picks = np.random.default_rng(seed).integers(len(y), size=rows)
    return X[picks], y[picks]


def refit(X, y):
    """The plain model that the price is measured against."""
    return make_pipeline(StandardScaler(), Ridge() if y.dtype.kind == "f" else LogisticRegression()).fit(X, y)


def prices(X, y, seed, **options):
    """One run's price at each size: through `partial_fit`, and then through `fit`."""
    stream, targets = drawn(X, y, SIZES[-1], seed)
    if y.dtype.kind == "f":
        risk, model = cm.SquaredError().settled(y), cm.MonotoneRegressor(start=50, **options)
    else:
        risk, model = cm.LogLoss().settled(y), cm.MonotoneClassifier(start=50, **options)
    streamed, fitted = [], []
    for start, stop in zip((0, *SIZES), SIZES, strict=False):
        plain = risk(refit(stream[:stop], targets[:stop]), X, y)
        streamed.append(risk(model.partial_fit(stream[start:stop], targets[start:stop]), X, y) / plain - 1)
        fitted.append(risk(clone(model).fit(stream[:stop], targets[:stop]), X, y) / plain - 1)
    return streamed + fitted


def report(tables, seeds, n_jobs, **options):
    """The prices as a table. The options go to the monotone estimator."""
    columns = [f"`{method}`, {size:,} rows" for method in ("partial_fit", "fit") for size in SIZES]
    return medians(partial(prices, **options), tables, columns, seeds, n_jobs)


def medians(measure, tables, columns, seeds, n_jobs):
    """A table of the median of `measure(X, y, seed)` over the seeds, and its mean over the tables."""
    found = {
        name: np.median(Parallel(n_jobs)(delayed(measure)(X, y, seed) for seed in range(seeds)), axis=0)
        for name, (X, y) in tables.items()
    }
    found["**Mean**"] = np.mean(list(found.values()), axis=0)
    return ["Table", *columns], [[name, *(f"{share:.2%}" for share in row)] for name, row in found.items()]
