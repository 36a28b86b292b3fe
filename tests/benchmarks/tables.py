"""The real tables that the benchmarks share: gzipped CSV files whose last column is `target`."""

from pathlib import Path

import pandas as pd

BINARY = ("adult", "credit_default", "magic", "spambase")
MULTICLASS = ("letter",)
REGRESSION = ("bike_sharing", "california_housing", "wine_quality_white")


def load(folder, name):
    """A table as unscaled float arrays `(X, y)`, with text one-hot encoded and gaps filled with medians.

    Class labels come back as the integers 0, 1, ...
    """
    frame = pd.read_csv(Path(folder) / f"{name}.csv.gz")
    target = frame.pop("target")
    features = pd.get_dummies(frame.fillna(frame.median(numeric_only=True)))
    y = target.to_numpy(float) if name in REGRESSION else pd.factorize(target, sort=True)[0]
    return features.to_numpy(float).copy(order="C"), y
