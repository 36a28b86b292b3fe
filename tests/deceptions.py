"""Runs through the public interfaces against challengers that are no better but look it, each with a broken twin.

A run returns whether it promoted wrongly. The twins void an assumption, or break the code for their length.
"""

from contextlib import nullcontext
from dataclasses import replace
from unittest.mock import patch

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin

import cvxmono as cm

RISK = cm.AbsoluteError(cap=1.0)


class Column:
    """Predicts a column of X. With targets of 0 that column is its loss."""

    def __init__(self, column):
        self.column = column

    def predict(self, X):
        return X[:, self.column]


def promoted(X, y=None, risk=RISK, **given):
    gate = cm.Gate(Column(0), risk).challenge(Column(1))
    y = np.zeros(len(X)) if y is None else y
    for rows in np.split(np.arange(len(y)), 20):
        gate.observe(
            X[rows], y[rows], ids=rows, **{name: each[rows] for name, each in given.items() if each is not None}
        )
    return bool(gate.history.promotions)


def weights(seed, broken=False):
    """Better on the light rows, and as much worse in all on the rare heavy ones. The twin ignores the weights."""
    heavy = np.random.default_rng(seed).random(3000) < 0.05
    X = np.column_stack([np.full(3000, 0.5), np.where(heavy, 0.5 + 0.4, 0.5 - 0.4)])
    return promoted(X, sample_weight=None if broken else np.where(heavy, 19.0, 1.0))


def groups(seed, broken=False):
    """Each subject's 20 rows favour one model or the other, at random. The twin counts rows."""
    rng = np.random.default_rng(seed)
    subjects = np.arange(2000) // 20
    X = np.column_stack([np.full(2000, 0.5), rng.choice([0.1, 0.9], 100)[subjects]])
    return promoted(X, groups=None if broken else subjects)


class AllPairs(cm.AUC):
    """Broken: every row is compared with one and the same positive row, as if each pair were fresh."""

    def units(self, outputs, weights):
        scores, positive = outputs.T
        return 1.0 * (scores[positive == 0] > scores[positive.argmax()])


def auc(seed, broken=False):
    """Two scores of equal AUC with independent noise, and 10% positives."""
    rng = np.random.default_rng(seed)
    y = 1 * (rng.random(3000) < 0.1)
    return promoted(y[:, None] + rng.normal(size=(3000, 2)), y, AllPairs("decision_function") if broken else "auc")


def outsiders(seed, broken=False):
    """15 tied candidates, each chosen as the best of 10 on the rows so far. The twin stakes far more than delta."""
    rng = np.random.default_rng(seed)
    X = 0.45 + 0.1 * (rng.random((1600, 151)) < 0.5) + 1e-6 * rng.random((1600, 151))
    with patch("cvxmono.gate.gate.Betting", _Spendthrift) if broken else nullcontext():
        gate = cm.Gate(Column(0), RISK)
    for turn in range(15):
        seen, pool = X[: 100 * (turn + 1)], 1 + 10 * turn + np.arange(10)
        gate.challenge(Column(pool[seen[:, pool].mean(axis=0).argmin()]))
        gate.observe(X[len(seen) : len(seen) + 100], np.zeros(100))
    return bool(gate.history.promotions)


class _Spendthrift(cm.Betting):
    def _refund(self, duel):
        return duel.stake

    def start(self):
        return replace(super().start(), free=2.7)


def _judged(seed, served, challenger, segments=None, **terms):
    """Whether a gate promotes, given two models' chances of a loss of 1 on each of 4,000 rows, in 20 batches."""
    rng = np.random.default_rng([seed, 1])
    X = 1.0 * (rng.random((4000, 2)) < np.column_stack(np.broadcast_arrays(served, challenger)))
    gate = cm.Gate(Column(0), RISK, **terms).challenge(Column(1))
    for rows in np.split(np.arange(4000), 20):
        gate.observe(X[rows], np.zeros(200), ids=rows, segments=None if segments is None else segments[rows])
    return bool(gate.history.promotions)


def segment(seed, broken=False):
    """Far better overall, and a hair more than 20% worse on a fifth of the rows. The twin has no guardrail."""
    small = np.random.default_rng(seed).random(4000) < 0.2
    guardrails = [] if broken else [cm.Guardrail(0.2, per_segment=True)]
    return _judged(seed, 0.4, np.where(small, 0.4801, 0.2), small, guardrails=guardrails)


def second_risk(seed, broken=False):
    """A lower absolute error, and a squared error that is a hair more than 10% higher. The twin has no guardrail."""
    rng = np.random.default_rng(seed)
    X = np.column_stack([np.full(4000, 0.5), rng.random(4000) < 0.2751])
    gate = cm.Gate(Column(0), RISK, guardrails=[] if broken else [cm.Guardrail(0.1, cm.SquaredError(1.0))])
    gate.challenge(Column(1))
    for rows in np.split(np.arange(4000), 20):
        gate.observe(X[rows], np.zeros(200), ids=rows)
    return bool(gate.history.promotions)


def tolerance(seed, broken=False):
    """A hair more than 1% worse, under a tolerance of 1%. The twin's is so large that only the veto is left."""
    return _judged(seed, 0.4, np.full(4000, 0.40401), tolerance=100 if broken else 0.01)


class Memoriser(RegressorMixin, BaseEstimator):
    """Has no loss on rows whose first column it was trained on. On others all its fits tie."""

    def fit(self, X, y):
        self.known_, self.salt_ = X[:, 0].copy(), 1000 * X[-1, 0] + 100
        return self

    def predict(self, X):
        return np.where(np.isin(X[:, 0], self.known_), 0.0, np.sin(self.salt_ * 1e3 * X[:, 0]) > 0)


def windows(seed, broken=False):
    """A window of 200 rows and a retraining at every 200. The twin sends near copies of its rows under new IDs."""
    X = np.random.default_rng(seed).random((2000, 1))
    model = cm.MonotoneRegressor(Memoriser(), RISK, window=200, start=50)
    for start in range(0, 1800, 200):
        ids = start + np.arange(200)
        rows = np.column_stack([X[ids // 2 if broken else ids], ids])
        model.partial_fit(rows, np.zeros(200), ids=ids).retrain()
    return bool(model.history_.promotions)


class Lookup(RegressorMixin, BaseEstimator):
    """Every fit has the loss 1 on a random half of the rows, so all tie under any batch's own distribution."""

    def fit(self, X, y):
        self.salt_ = 1000 * X[-1, 0] + 100
        return self

    def predict(self, X):
        return 1.0 * (np.sin(self.salt_ * 1e3 * X[:, 0]) > 0)


def dependent_batches(seed, broken=False):
    """Each batch has a state of its own, given which its rows are independent. The twin's rows come in runs of 25."""
    rng, model = np.random.default_rng(seed), cm.MonotoneRegressor(Lookup(), RISK)
    for start in range(0, 3000, 500):
        state, rows = rng.uniform(0, 10), rng.random(500)
        rows = rows[np.arange(500) // 25] if broken else rows
        model.partial_fit(state + rows[:, None], np.zeros(500), ids=start + np.arange(500))
    return bool(model.history_.promotions)


DECEPTIONS = {
    "Weights": weights,
    "Groups": groups,
    "AUC": auc,
    "Outside challengers": outsiders,
    "Windows": windows,
    "A guardrail for each segment": segment,
    "A guardrail on a second risk": second_risk,
    "A tolerance": tolerance,
    "Rows that share their batch's state": dependent_batches,
}
