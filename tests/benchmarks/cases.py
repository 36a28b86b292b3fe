"""Plain programs of many shapes: named ones, the real tables, and draws from a grid."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.feature_extraction.text import TfidfTransformer, TfidfVectorizer

import cvxmono as cm
from tests.benchmarks.tables import load

LARGEST = 2e7  # stored entries of X
LARGEST_WORK = 1e8  # stored entries times classes, so that a grid takes minutes
LARGEST_SCORES = 2e6  # rows or columns, times classes


@dataclass
class Case:
    name: str
    X: Any
    y: Any
    loss: str
    penalty: dict = field(default_factory=dict)
    kind: type = cm.TV

    def ball(self, radius=None):
        """By default, the radius 1/n."""
        return self.kind(radius or 1 / len(self.y))


def columns_of(kind, rows, columns, rng):
    """Dense, correlated, one-hot (ten variables with Zipf levels) or text (50 Zipf words, in rows of length 1)."""
    if kind == "dense":
        return rng.standard_normal((rows, columns))
    if kind == "correlated":  # half of the variance lies in a few factors of falling size
        factors = min(columns // 2, 30)
        loadings = rng.standard_normal((factors, columns)) / np.arange(1, factors + 1)[:, None] ** 0.5
        X = rng.standard_normal((rows, factors)) @ (loadings / np.linalg.norm(loadings, axis=0))
        return (X + rng.standard_normal((rows, columns))) / 2**0.5
    each = 10 if kind == "one-hot" else 50
    levels = columns // each if kind == "one-hot" else columns
    where = ((levels + 1) ** rng.random((rows, each))).astype(np.int32) - 1
    where += np.arange(each, dtype=np.int32) * levels * (kind == "one-hot")
    X = sparse.csr_array((np.ones(where.size), (np.arange(rows, dtype=np.int32).repeat(each), where.ravel())))
    X.resize(rows, columns)
    X.sum_duplicates()
    return X if kind == "one-hot" else sparse.csr_array(TfidfTransformer().fit_transform(X))


def drawn(kind, rows, columns, loss, rng, classes=2, l1=0.0, l2=1.0, ball=cm.TV):
    """Noisy linear targets. `l2` is in units of 1/n, and `l1` a share of the least one that leaves no coefficient."""
    X = columns_of(kind, rows, columns, rng)
    truth = rng.standard_normal((columns, classes))
    if l1:
        truth *= rng.random((columns, 1)) < max(min(rows / 8 / columns, 0.3), 3 / columns)
        truth[0] += 1
    signal = X @ truth
    signal = 2 * (signal - signal.mean(axis=0)) / signal.std(axis=0)
    task = cm.Loss.named(loss).task
    if task == "multiclass":
        y = np.unique((signal + rng.gumbel(size=signal.shape)).argmax(axis=1), return_inverse=True)[1]
    elif loss == "poisson":
        y = rng.poisson(np.exp(signal[:, 0] / 3)).astype(float)
    else:
        y = signal[:, 0] + rng.standard_normal(rows)
        y = np.sign(y) if task == "binary" else y
    penalty = {"l2": l2 / rows}
    if l1:
        pull = {"squared": 2 * y, "poisson": 2 * y, "multinomial": 1.0 * (y == 0), "logistic": y / 2}.get(
            loss, np.sign(y)
        )
        penalty["l1"] = l1 * np.abs((pull - pull.mean()) @ X).max() / rows
    what = f"{y.max() + 1} classes" if task == "multiclass" else loss
    what += ("" if not l1 else ", elastic net" if l2 else ", lasso") + ("" if ball is cm.TV else f", {ball.__name__}")
    return Case(f"{kind} {rows:,} x {columns:,}, {what}", X, y, loss, penalty, ball)


TALL = [("dense", 1_000_000, 50, "logistic", {}), ("dense", 1_000_000, 50, "squared", {})]
SMOOTH = [
    ("dense", 10_000, 200, "multinomial", {"classes": 10}),
    ("dense", 8000, 40, "multinomial", {"classes": 40}),
    ("dense", 5000, 2000, "logistic", {}),
    ("one-hot", 100_000, 3000, "squared", {}),
    ("text", 20_000, 30_000, "multinomial", {"classes": 6}),
]
LASSO = [
    ("dense", 2000, 4000, "squared", {"l1": 0.05, "l2": 0}),
    ("text", 10_000, 20_000, "squared", {"l1": 0.004, "l2": 0}),
]
KINKED = [
    ("dense", 20_000, 500, "hinge", {}),
    ("dense", 20_000, 500, "quantile", {}),
    ("text", 20_000, 30_000, "hinge", {}),
    ("text", 20_000, 30_000, "quantile", {}),
]


def named(shape, seed):
    *arguments, settings = shape
    return drawn(*arguments, np.random.default_rng(seed), **settings)


def from_grid(seed, kinds):
    """Draw a shape, a loss, a ball and a penalty, again and again until the program is not too large."""
    rng = np.random.default_rng([seed, len(kinds[0])])

    def pick(*options):
        return options[rng.integers(len(options))]

    kind = pick(*kinds)
    loss = pick(
        *["multinomial"] * 3, *["logistic", "squared"] * 2, "poisson", "hinge", "quantile", "squared_hinge", "huber"
    )
    widths = {"one-hot": (50, 200, 1000, 5000, 20_000), "text": (1000, 5000, 20_000, 100_000)}
    while True:
        rows = pick(300, 1000, 3000, 10_000, 30_000, 100_000, 300_000, 1_000_000)
        columns = pick(*widths.get(kind, (5, 20, 50, 200, 500, 2000, 5000)))
        classes = pick(3, 5, 10, 30, 100) if loss == "multinomial" else 1
        entries = rows * {"one-hot": 10, "text": 50}.get(kind, columns)
        small = entries <= LARGEST and entries * classes <= LARGEST_WORK
        if small and max(rows, columns) * classes <= LARGEST_SCORES and rows >= 20 * classes:
            break
    l1 = pick(0, 0, 0, 0.1, 0.02)
    l2 = pick(0, 1) if l1 else pick(0.1, 1, 1, 10)
    return drawn(kind, rows, columns, loss, rng, classes, l1, l2, pick(cm.TV, cm.TV, cm.CVaR, cm.ChiSquare, cm.KL))


REAL = [
    ("letter", "multinomial"),
    ("dblp_titles", "multinomial"),
    ("dblp_titles", "hinge"),
    ("adult", "logistic"),
    ("adult", "hinge"),
    ("credit_default", "logistic"),
    ("credit_default", "hinge"),
    ("spambase", "logistic"),
    ("bike_sharing", "quantile"),
    ("california_housing", "squared"),
    ("wine_quality_white", "quantile"),
]


def real(folder, table, loss):
    """A table with standardised columns and targets, or titles as TF-IDF. A binary loss takes class 0 against all."""
    if table == "dblp_titles":
        frame = pd.read_csv(Path(folder) / f"{table}.csv.gz")
        X, y = sparse.csr_array(TfidfVectorizer().fit_transform(frame["title"].fillna(""))), frame["target"].to_numpy()
    else:
        X, y = load(folder, table)
        X = (X - X.mean(axis=0)) / X.std(axis=0)
    task = cm.Loss.named(loss).task
    y = {"binary": 1 - 2.0 * (y == 0), "regression": (y - y.mean()) / y.std()}.get(task, y)
    return Case(f"{table} {len(y):,} x {X.shape[1]:,}, {loss}", X, y, loss, {"l2": 1 / len(y)})
