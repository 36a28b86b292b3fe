"""The runs in `streams-0.1.0.pickle.gz`, which release 0.1.0 wrote by running this file without pyarrow installed."""

import gzip
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.pipeline import make_pipeline

import cvxmono as cm

FILE = Path(__file__).with_name("streams-0.1.0.pickle.gz")
NAMES = list("abcd")


def rows(kind, task):
    """2,500 rows, of which the first 50 mislead, so that a promotion comes soon. From row 400 on `b` matters."""
    rng, position = np.random.RandomState(0), np.arange(2500)
    X = rng.normal(size=(2500, 4)).round(2)
    y = np.where(position < 50, -2, 2) * X[:, 0] + 4 * (position >= 400) * X[:, 1] + rng.normal(size=2500).round(1)
    y = np.where(y > 0, "yes", "no") if task == "classes" else y
    frame = pd.DataFrame(X, columns=NAMES)
    table = frame.assign(d=np.where(X[:, 3] > 0, "up", "down")).mask(X > 2.2)
    return {"dense": X, "sparse": sparse.csr_array(X), "frame": frame, "table": table}[kind], y


def cases():
    """Each run's unfitted estimator, its kind of rows, and how many of them it was saved after."""
    classifier, regressor = cm.MonotoneClassifier, cm.MonotoneRegressor
    return {
        "dense": (classifier(), "dense", "classes", 400),
        "sparse": (regressor(), "sparse", "targets", 400),
        "frame": (classifier(), "frame", "classes", 400),
        "table": (classifier(make_pipeline(cm.TableEncoder(), cm.RobustClassifier())), "table", "classes", 400),
        "live duel": (regressor(), "dense", "targets", 170),
        "not started": (classifier(), "frame", "classes", 30),
        "unfitted": (regressor(risk="absolute"), "dense", "targets", 0),
        "no refunds": (regressor(refund=False), "dense", "targets", 300),
        "brier": (classifier(risk="brier"), "dense", "classes", 260),
        "error": (classifier(risk="error"), "dense", "classes", 260),
        "absolute": (regressor(risk="absolute"), "dense", "targets", 260),
        "pinball": (regressor(risk=cm.PinballError(9.0, 0.7)), "dense", "targets", 260),
    }


if __name__ == "__main__":
    saved = {}
    for name, (model, kind, task, count) in cases().items():
        X, y = rows(kind, task)
        for part in (slice(count * 2 // 3), slice(count * 2 // 3, count)) if count else ():
            model.partial_fit(X[part], y[part])
        facts = (model.predict(X[:30]), model.history_.table(), len(model.status().duels)) if count else None
        saved[name] = pickle.dumps(model), facts
    FILE.write_bytes(gzip.compress(pickle.dumps(saved), mtime=0))
