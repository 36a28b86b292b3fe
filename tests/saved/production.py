"""Writes production-0.2.1.pickle.gz. Run it with release 0.2.1 on the path: the file must never be written again."""

import gzip
import pickle
from pathlib import Path

import numpy as np
from sklearn.linear_model import LogisticRegression

import cvxmono as cm

FILE = Path(__file__).with_name("production-0.2.1.pickle.gz")
STORED = 700  # rows, after which each object has a live duel, rows that wait for a look, or both
MOMENTS = np.datetime64("2024-01-01") + np.arange(4000) * np.timedelta64(1, "h")


def rows():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(4000, 6)).round(3)
    return X, 1 * (X @ [2, -2, 1, 1, 0.5, 0] + rng.logistic(size=4000) > 0), rng.choice([1.0, 3.0], 4000)


def columns(name):
    """The keyword arguments, besides X and y, that each stored object was given."""
    return {
        "weighted gate": {"sample_weight": rows()[2], "groups": np.arange(4000) // 2},
        "weighted estimator": {"sample_weight": rows()[2], "groups": np.arange(4000) // 2},
        "ids in us": {"ids": MOMENTS.astype("M8[us]")},
        "ids in ns": {"ids": MOMENTS.astype("M8[ns]")},
    }.get(name, {})


def feed(name, subject, start, stop, size=100):
    X, y, _ = rows()
    learn = subject.observe if isinstance(subject, cm.Gate) else subject.partial_fit
    for first in range(start, stop, size):
        part = slice(first, min(first + size, stop))
        learn(X[part], y[part], **{key: values[part] for key, values in columns(name).items()})
    return subject


if __name__ == "__main__":
    X, y, _ = rows()
    poor, good = (LogisticRegression().fit(X[-count:], y[-count:]) for count in (12, 500))
    subjects = {
        "unsettled gate": feed("", cm.Gate(poor, name="v1").challenge(good, "v2"), 0, 40),
        "gate": feed("", cm.Gate(poor, name="v1"), 0, 685).challenge(good, "v2").observe(X[685:700], y[685:700]),
        "auc gate": feed("", cm.Gate(poor, "auc", name="v1"), 0, 675).challenge(good, "v2"),
        "weighted gate": feed("weighted gate", cm.Gate(poor, name="v1"), 0, 680).challenge(good, "v2"),
        "weighted estimator": feed("weighted estimator", cm.MonotoneClassifier(start=50), 0, STORED),
        "ids in us": feed("ids in us", cm.MonotoneClassifier(start=50), 0, STORED),
        "ids in ns": feed("ids in ns", cm.MonotoneClassifier(start=50, window=400), 0, STORED),
        "one at a time": feed("", cm.MonotoneClassifier(), 0, STORED, 1),
        "incumbent": feed("", cm.MonotoneClassifier(incumbent=poor), 0, 30).challenge(good, "v2"),
        "pac-bayes": feed("", cm.MonotoneClassifier(rule="pac-bayes"), 0, STORED),
    }
    feed("", subjects["auc gate"], 675, STORED)
    feed("weighted gate", subjects["weighted gate"], 680, STORED)
    subjects["export"] = subjects["one at a time"].export()
    facts = {}
    for name, each in subjects.items():
        history = each.history if isinstance(each, cm.Gate) else getattr(each, "history_", cm.History())
        duels = 0 if name == "export" else len(each.status().duels)
        model = each.model if isinstance(each, cm.Gate) else each
        facts[name] = model.predict_proba(X[:10]), history.table(), history.to_json(), duels
    FILE.write_bytes(gzip.compress(pickle.dumps({name: (pickle.dumps(subjects[name]), facts[name]) for name in facts})))
    print({name: found[-1] for name, found in facts.items()})
