"""A quick slice of tests/benchmarks/hard_cases.py."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression

import cvxmono as cm
from cvxmono import curves
from tests.benchmarks.hard_cases import Case, WatchedRegressor, boosting, promotions
from tests.credulous import Credulous


def messy_table(rows=600):
    rng = np.random.default_rng(0)
    size, colour = rng.normal(size=rows), rng.choice(["red", "green", "blue"], rows)
    y = np.where(size + (colour == "red") + rng.normal(size=rows) > 0, "buy", "pass")
    X = pd.DataFrame({"size": size, "colour": colour, "noise": rng.normal(size=rows)})
    return X.mask(rng.random(X.shape) < 0.1), y


DIPPING = Case("dipping", curves.LeastSquaresClassifier(), curves.dipping(), 1000, 20)
CASES = [
    Case("squared", LinearRegression(fit_intercept=False), curves.loog_squared(0.01), 10_000, 6),
    Case("absolute", curves.LeastAbsoluteSlope(), curves.loog_absolute(), 40_000, 6),
    Case("peaking", curves.LeastSquaresClassifier(), curves.peaking(80), 1500, 6),
    DIPPING,
    boosting(*messy_table(), "boosting", 500, 2, trees=20),
]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_refitting_rises_where_the_monotone_learner_only_improves(case):
    monotone = case.monotone(case.runs)
    assert monotone.rising_share <= 0.05 < case.refitted(case.runs).rising_share
    assert promotions(monotone) > 0
    assert monotone.mean[-1] < monotone.mean[0]


def test_a_rule_that_promotes_everything_is_exposed():
    assert DIPPING.monotone(4, rule=Credulous()).rising_share == 1


def test_promotions_cannot_hide_between_sizes():
    learner = WatchedRegressor(curves.LeastAbsoluteSlope(), cm.AbsoluteError(9.0), Credulous())
    with pytest.raises(RuntimeError, match="too far apart"):
        curves.risk_curve(learner, curves.loog_absolute(), [50, 500], runs=2)
