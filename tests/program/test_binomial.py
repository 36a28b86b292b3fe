"""The binomial loss on proportions."""

from decimal import Decimal, localcontext

import numpy as np
import pytest
import statsmodels.api as sm
from scipy.special import expit, logit

import cvxmono as cm


def proportions(trials, level=0.0, rows=300):
    rng = np.random.default_rng(0)
    X, counts = rng.normal(size=(rows, 3)), rng.integers(1, trials + 1, rows)
    return X, rng.binomial(counts, expit(X @ [0.8, -0.5, 0] + level)) / counts, counts


@pytest.mark.parametrize(("trials", "level"), [(1, 0), (20, 0), (20, 4), (10**6, -12), (10**9, 0), (10**9, 15)])
def test_it_matches_statsmodels(trials, level):
    X, shares, counts = proportions(trials, level)
    peer = sm.GLM(shares, sm.add_constant(X, prepend=False), sm.families.Binomial(), var_weights=counts).fit(tol=1e-12)
    solution = cm.Problem(X, shares, "binomial", sample_weight=counts).solve("native")
    solution.certificate.verify(X, shares)
    assert np.abs((np.append(solution.coef, solution.intercept) - peer.params) / peer.bse).max() < 0.02
    assert solution.value == pytest.approx(peer.deviance / counts.sum(), rel=1e-5)


def test_shares_of_trials_give_the_logistic_fit_of_the_single_trials():
    X, shares, counts = proportions(6)
    labels = np.concatenate(
        [np.arange(count) < round(share * count) for share, count in zip(shares, counts, strict=True)]
    )
    single = cm.Problem(X.repeat(counts, axis=0), labels, "logistic", l2=0.01).solve(tol=1e-10)
    model = cm.Problem(X, shares, "binomial", l2=0.02, sample_weight=counts).solve(tol=1e-10)
    assert model.coef == pytest.approx(single.coef, abs=1e-4)


def test_the_estimator_predicts_shares():
    X, shares, counts = proportions(50)
    model = cm.RobustRegressor("binomial").fit(X, shares, sample_weight=counts)
    assert model.predict(X) == pytest.approx(expit(X @ [0.8, -0.5, 0]), abs=0.05)


@pytest.mark.parametrize("share", [1e-9, 0.3, 1 - 1e-6])
def test_a_close_fit_keeps_its_digits(share):
    y, scores = np.full(4, share), logit(share) + np.array([-1e-4, 1e-4, 0.1, -30])
    with localcontext(prec=60):
        p = Decimal(share)
        exact = [(1 + z.exp()).ln() - p * z + p * p.ln() + (1 - p) * (1 - p).ln() for z in map(Decimal, scores)]
    assert cm.Binomial().value(scores, y) == pytest.approx(2 * np.array(exact, float), rel=1e-8, abs=0)


@pytest.mark.parametrize(
    ("y", "message"), [([0, 3], "Divide"), ([-0.1, 1], "-0.1"), ([1, 1], "both"), ([0, 0], "both")]
)
def test_other_targets_are_refused(y, message):
    with pytest.raises(cm.InputError, match=message):
        cm.Problem(np.eye(2), y, "binomial")
