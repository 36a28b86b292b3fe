"""Runs through the public interfaces against challengers that are no better but look it, each with a broken twin.

A run returns whether it promoted wrongly. The twins void an assumption, or break the code for their length.
"""

import warnings
from contextlib import nullcontext
from dataclasses import replace
from unittest.mock import patch

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin

import cvxmono as cm
from cvxmono.estimators.monotone.trainer import Trainer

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
    """15 tied candidates, each chosen as the best of 10 on the rows so far. The twin stakes more than it has."""
    rng = np.random.default_rng(seed)
    X = 1.0 * (rng.random((1600, 151)) < 0.5)
    with patch("cvxmono.gate.gate.Betting", _Spendthrift) if broken else nullcontext():
        gate = cm.Gate(Column(0), RISK)
    for turn in range(15):
        seen, pool = X[: 100 * (turn + 1)], 1 + 10 * turn + np.arange(10)
        gate.challenge(Column(pool[seen[:, pool].mean(axis=0).argmin()]))
        gate.observe(X[len(seen) : len(seen) + 100], np.zeros(100))
    return bool(gate.history.promotions)


class _Spendthrift(cm.Betting):
    def start(self):
        return replace(super().start(), free=40 * self.delta)


class Memoriser(RegressorMixin, BaseEstimator):
    """Has no loss on the rows that it was trained on. On others all its fits tie."""

    def fit(self, X, y):
        self.known_, self.salt_ = X[:, 0].copy(), 1000 * X[-1, 0] + 100
        return self

    def predict(self, X):
        return np.where(np.isin(X[:, 0], self.known_), 0.0, np.sin(self.salt_ * 1e3 * X[:, 0]) > 0)


def windows(seed, broken=False):
    """A window of 200 rows and a retraining at every 200. The twin's window reaches into the duel's rows."""
    X = np.random.default_rng(seed).random((2000, 1))
    model, usable = cm.MonotoneRegressor(Memoriser(), RISK, window=200, start=50), Trainer._usable
    ahead = patch.object(Trainer, "_usable", lambda self, start, rows: usable(self, start + 40, rows + 40))
    with ahead if broken else nullcontext(), warnings.catch_warnings():
        warnings.simplefilter("ignore", cm.CvxmonoWarning)
        for start in range(0, 2000, 200):
            model.partial_fit(X[start : start + 200], np.zeros(200)).retrain()
    return bool(model.history_.promotions)


DECEPTIONS = {"Weights": weights, "Groups": groups, "AUC": auc, "Outside challengers": outsiders, "Windows": windows}
