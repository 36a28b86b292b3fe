"""Writes drifting-0.2.0.pickle.gz. Run it with release 0.2.0 on the path: the file must never be written again."""

import gzip
import pickle
from pathlib import Path

import numpy as np

import cvxmono as cm

FILE = Path(__file__).with_name("drifting-0.2.0.pickle.gz")
STORED = 850  # rows: an alarm has rung, and a duel is live


def rows():
    """The coefficients change their sign at rows 600 and 1,500."""
    rng, position = np.random.default_rng(0), np.arange(2500)
    X = rng.normal(size=(2500, 2)).round(3)
    return X, (X @ [1, 2] * np.where((position >= 600) & (position < 1500), -1, 1) + rng.normal(size=2500)).round(3)


if __name__ == "__main__":
    X, y = (each[:STORED] for each in rows())
    first, second = (cm.RobustRegressor().fit(X[part], y[part]) for part in (slice(100), slice(600, 700)))
    models = {
        "estimator": cm.MonotoneRegressor(start=100).partial_fit(X, y).retrain(),
        "gate": cm.Gate(first).observe(X[100:], y[100:]).challenge(second, "second"),
        "solution": cm.Problem(X[:20], y[:20], "squared", cm.TV(0.1)).solve(),
    }
    facts = models["estimator"].predict(X[:30]), models["estimator"].history_.table(), models["gate"].history.table()
    FILE.write_bytes(gzip.compress(pickle.dumps((pickle.dumps(models), facts))))
