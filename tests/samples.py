"""Small seeded problems for the tests of the estimators, certificates and pitfalls."""

import tracemalloc

import numpy as np

import cvxmono as cm
from tests.oracle import LOSSES, REWEIGHTING, amounts

REGRESSION = tuple(name for name in LOSSES if cm.Loss.named(name).task == "regression")
CLASSIFICATION = tuple(name for name in LOSSES if name not in REGRESSION)
RADII = {cm.TV: 0.03, cm.CVaR: 0.2, cm.ChiSquare: 0.1}
BALLS = tuple(kind(RADII.get(kind, 0.05)) for kind in dict.fromkeys([*RADII, *REWEIGHTING]))


def sample(loss, rows=80, columns=4, seed=0):
    """Gaussian columns and a noisy linear target of the kind that the loss takes."""
    random = np.random.default_rng(seed)
    X = random.normal(size=(rows, columns))
    score = X @ np.linspace(1.5, -1, columns) * np.sqrt(4 / columns) + random.normal(size=rows)
    if loss == "multinomial":
        return X, np.digitize(score, [-1, 1])
    return X, np.sign(score) if loss in CLASSIFICATION else amounts(cm.Loss.named(loss)(), score)


def estimator(loss, **settings):
    return (cm.RobustClassifier if loss in CLASSIFICATION else cm.RobustRegressor)(loss, **settings)


def scores(model, X):
    return model.decision_function(X) if hasattr(model, "classes_") else model.loss_.link.forward(model.predict(X))


def peak_bytes(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
