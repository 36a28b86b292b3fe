"""How often a run's true risk ever rises where more data hurts: the monotone estimators beside plain refitting."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import is_classifier
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline

import cvxmono as cm
from cvxmono import curves

START = 50
HEADER = (
    "Case",
    "Rows",
    "Runs",
    "Refitting: runs that rise",
    "Monotone: runs that rise (95% limit)",
    "Promotions",
    "Risk at the start",
    "Final risk, refitting",
    "Final risk, monotone",
)


class OnePromotionPerBatch:
    """Fails if two promotions fall between two sizes of a curve, where the second could hide a wrong first."""

    def partial_fit(self, X, y, **classes):
        before = len(self.history_.promotions) if hasattr(self, "history_") else 0
        super().partial_fit(X, y, **classes)
        if len(self.history_.promotions) > before + 1:
            raise RuntimeError("The curve's sizes are too far apart to see every promotion.")
        return self


class WatchedClassifier(OnePromotionPerBatch, cm.MonotoneClassifier):
    pass


class WatchedRegressor(OnePromotionPerBatch, cm.MonotoneRegressor):
    pass


@dataclass(frozen=True)
class Case:
    name: str
    learner: Any
    distribution: curves.Distribution
    rows: int
    runs: int

    def monotone(self, runs, n_jobs=None, **settings):
        """The guarded learner's curve, which shows the effect of each promotion."""
        wrapper = WatchedClassifier if is_classifier(self.learner) else WatchedRegressor
        learner = wrapper(self.learner, risk=self.distribution.risk, start=START, **settings)
        return curves.risk_curve(learner, self.distribution, self._sizes(1.04), runs=runs, n_jobs=n_jobs)

    def refitted(self, runs, n_jobs=None):
        """Plain refitting on the same streams. It is measured at few sizes, which can only hide its rises."""
        return curves.risk_curve(self.learner, self.distribution, self._sizes(1.5), runs=runs, n_jobs=n_jobs)

    def _sizes(self, growth):
        steps = int(np.ceil(np.log(self.rows / START) / np.log(growth)))
        return np.unique(np.geomspace(START, self.rows, steps + 1).round())


def boosting(X, y, name, rows, runs, trees=30):
    """Gradient boosting behind an encoder, on a table with text columns and missing cells."""
    booster = HistGradientBoostingClassifier(max_iter=trees, learning_rate=0.2, min_samples_leaf=5, max_leaf_nodes=8)
    population = curves.Population(X, y, risk=cm.LogLoss(floor=0.01))
    return Case(name, make_pipeline(cm.TableEncoder(), booster), population, rows, runs)


def cases(folder):
    slope, fisher = LinearRegression(fit_intercept=False), curves.LeastSquaresClassifier()
    adult = pd.read_csv(Path(folder) / "adult.csv.gz").sample(5000, random_state=0)
    return [
        Case("Loog, squared, chance 1e-5", slope, curves.loog_squared(), 50_000, 100),
        Case("Loog, squared, chance 0.01", slope, curves.loog_squared(0.01), 50_000, 100),
        Case("Loog, absolute", curves.LeastAbsoluteSlope(), curves.loog_absolute(), 50_000, 100),
        Case("Peaking", fisher, curves.peaking(), 4000, 50),
        Case("Dipping", fisher, curves.dipping(), 4000, 100),
        boosting(adult.drop(columns="target"), adult["target"], "Boosting on 5,000 rows of adult", 2000, 50),
    ]


def promotions(curve):
    """How many times, over all runs, the served model's risk changed."""
    return np.count_nonzero(np.diff(curve.runs))


def report(folder, runs=None, n_jobs=None):
    """The figures as a table. `runs` overrides each case's own number."""
    lines = []
    for case in cases(folder):
        count = runs or case.runs
        refitted, monotone = case.refitted(count, n_jobs), case.monotone(count, n_jobs)
        shares = f"{refitted.rising_share:.1%}", f"{monotone.rising_share:.1%} ({monotone.rising_interval[1]:.1%})"
        risks = (f"{risk:.4g}" for risk in (monotone.mean[0], refitted.mean[-1], monotone.mean[-1]))
        lines.append([case.name, f"{case.rows:,}", str(count), *shares, str(promotions(monotone)), *risks])
    return HEADER, lines
