"""The default penalty against a standardised scikit-learn fit, on real, bundled and synthetic tables.

    python -m tests.benchmarks.default_penalty FOLDER

Each table is the population and rows are drawn from it with replacement. The figure is the true risk of the
`Robust*` estimator over that of `StandardScaler` + `LogisticRegression()` or `Ridge()`, minus one.
The median over seeds is shown.
"""

import argparse
import warnings

import numpy as np
from sklearn import datasets
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import cvxmono as cm
from tests.benchmarks.publish import publish
from tests.benchmarks.tables import BINARY, MULTICLASS, REGRESSION, load


def populations(folder):
    """Yield a name, X, y and whether y holds labels."""
    for name in BINARY + REGRESSION + MULTICLASS:
        yield name, *load(folder, name), name not in REGRESSION
    yield "breast_cancer", *datasets.load_breast_cancer(return_X_y=True), True
    yield "digits", *datasets.load_digits(return_X_y=True), True
    yield "wine", *datasets.load_wine(return_X_y=True), True
    yield "diabetes", *datasets.load_diabetes(return_X_y=True, scaled=False), False
    yield "make_classification", *datasets.make_classification(10_000, 30, n_informative=6, random_state=0), True
    yield "make_friedman1", *datasets.make_friedman1(10_000, 25, noise=1, random_state=0), False
    yield "make_regression", *datasets.make_regression(10_000, 40, n_informative=40, noise=200, random_state=0), False


def true_risk(model, X, y, labelled):
    """The log loss with probabilities floored at 0.01, or the squared error capped at 9 variances."""
    if not labelled:
        return np.minimum((model.predict(X) - y) ** 2, 9 * y.var()).mean()
    chances = (model.predict_proba(X) * (y[:, None] == model.classes_)).sum(axis=1)
    return -np.log(np.maximum(chances, 0.01)).mean()


def excess(X, y, labelled, rows, seed):
    drawn = np.random.default_rng([seed, rows]).integers(len(y), size=rows)
    ours = cm.RobustClassifier() if labelled else cm.RobustRegressor()
    reference = make_pipeline(StandardScaler(), LogisticRegression() if labelled else Ridge())
    risks = [true_risk(model.fit(X[drawn], y[drawn]), X, y, labelled) for model in (ours, reference)]
    return risks[0] / risks[1] - 1


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("--rows", type=int, nargs="+", default=[30, 100, 300, 1000, 4000])
    parser.add_argument("--seeds", type=int, default=15)
    options = parser.parse_args()
    warnings.filterwarnings("ignore", module="sklearn")
    # The seeds differ from those on which the method's constants were chosen.
    seeds, lines = range(100, 100 + options.seeds), []
    for name, *table in populations(options.folder):
        medians = [np.median([excess(*table, rows, seed) for seed in seeds]) for rows in options.rows]
        lines.append([name, *(f"{median:+.1%}" for median in medians)])
    publish("default penalty", ["Table", *(f"{rows:,} rows" for rows in options.rows)], lines)


if __name__ == "__main__":
    main()
