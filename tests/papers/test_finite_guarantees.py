"""Each rule keeps its promise where that is hardest, and each check fails for an unsound rule."""

from bisect import bisect_left

import numpy as np
import pytest
from scipy.stats import binom

import cvxmono as cm

CONSTANTS = np.array([[0.0, 1], [1, 0]])
CHECKPOINTS = [2, 3, 5, 8, *np.unique(np.geomspace(10, 4000, 22).astype(int)).tolist()]
MASSART = cm.Massart(2)

pytestmark = pytest.mark.filterwarnings("ignore:.*could not have accepted")


def wrong_switches(rule, **settings):
    """Exactly, with the start better by a hair: the chance of a switch at each checkpoint, and at any of them."""
    chances, alive, seen = [], np.ones(1), 0
    for k in CHECKPOINTS:

        def switches(ones, k=k):
            return bool(cm.learn_finite(CONSTANTS, np.arange(k) < ones, rule, start=k, **settings).history.promotions)

        fewest = bisect_left(range(k + 1), True, lo=k // 2, key=switches)
        chances.append(binom.sf(fewest - 1, k, 0.4999))
        alive, seen = np.convolve(alive, binom.pmf(np.arange(k - seen + 1), k - seen, 0.4999)), k
        alive[fewest:] = 0
    assert fewest <= k, "the rule never accepts, which would prove nothing"
    return np.array(chances), 1 - alive.sum()


@pytest.mark.parametrize(
    ("rule", "settings", "bound"),
    [
        ("ipm", {}, lambda k: 2 / k),
        (cm.IPMRule(MASSART), {}, lambda k: 2 / k),
        ("tv", {}, lambda k: 2 / k),
        ("tv", {"rademacher": "empirical"}, lambda k: 2 / k),
        ("bernstein", {}, lambda k: 1 / k),
        ("pac-bayes", {"exponent": 2}, lambda k: k**-2.0),
    ],
)
def test_a_switch_at_k_rows_is_as_rarely_wrong_as_stated(rule, settings, bound):
    assert np.all(wrong_switches(rule, **settings)[0] <= bound(np.array(CHECKPOINTS)))


@pytest.mark.parametrize(
    ("rule", "settings"),
    [("ipm", {}), ("tv", {}), ("bernstein", {}), ("pac-bayes", {}), ("pac-bayes", {"propose": "gibbs"})],
)
def test_a_whole_run_is_wrong_with_probability_at_most_delta(rule, settings):
    assert wrong_switches(rule, delta=0.05, **settings)[1] <= 0.05


def test_both_checks_fail_for_unsound_rules():
    assert wrong_switches("tv-published", delta=0.05)[1] > 0.24
    narrow = cm.TemplateRule(cm.TV, lambda k: 0.5 / np.sqrt(k), lambda k: 2 / k)
    assert np.any(wrong_switches(narrow)[0] > 2 / np.array(CHECKPOINTS))


def rising_share(rule, **settings):
    """Among 60 hypotheses that are all a little worse than the start."""
    rng = np.random.default_rng(0)
    table = rng.permuted(np.tile(np.arange(100) < 50, (60, 1)), axis=1).astype(float)
    table[0] *= 0.99
    runs = [cm.learn_finite(table, rng.integers(100, size=2000), rule, schedule=1.5, **settings) for _ in range(40)]
    return np.mean([np.any(np.diff(table.mean(axis=1)[run.hypotheses]) > 1e-12) for run in runs])


@pytest.mark.parametrize("rule", ["ipm", "tv", "pac-bayes", "bernstein", "betting"])
def test_many_rivals_do_not_win_by_chance(rule):
    assert rising_share(rule, delta=0.05) <= 0.05


def test_many_rivals_beat_a_radius_that_ignores_their_number():
    assert rising_share(cm.TemplateRule(cm.TV, lambda k: 0.8 / np.sqrt(k), 0)) > 0.3


@pytest.mark.parametrize(
    ("rule", "settings"),
    [
        *[(name, {}) for name in ("ipm", "tv", "tv-published", "pac-bayes", "bernstein", "betting")],
        *[(name, {"rademacher": "empirical", "delta": 0.05}) for name in ("ipm", "tv")],
        *[(name, {"propose": "mixture"}) for name in ("ipm", "tv", "tv-published")],
        ("tv", {"ball": cm.TV}),
        ("tv", {"levels": None}),
        ("pac-bayes", {"propose": "gibbs"}),
        ("pac-bayes", {"exponent": 2}),
    ],
)
def test_each_rule_learns_and_stays_within_its_excess_risk(rule, settings):
    table = (np.arange(20) < np.array([[18], [10], [1], [14]])).astype(float)
    rows = np.random.default_rng(0).integers(20, size=60_000)
    run = cm.learn_finite(table, rows, rule, schedule=1.5, **settings)
    run.verify()
    served, risks = run.hypotheses, table.mean(axis=1)
    excess = (risks[served] if served.ndim == 1 else served @ risks) - risks.min()
    assert excess[0] == pytest.approx(0.85) and not run.note
    assert excess[-1] < 0.1 or rule == "tv-published"
    if hasattr(run.rule, "excess_risk"):
        assert all(excess[decision.rows] <= run.rule.excess_risk(decision.rows) for decision in run.history[1:])
        assert run.rule.excess_risk(run.history[-1].rows) < 0.85


@pytest.mark.parametrize("rule", [cm.PacBayesRule(10), cm.BernsteinRule(10, 0.05)])
@pytest.mark.parametrize("beta", [0, 0.5, 1])
def test_the_second_papers_excess_risk_falls_at_its_rate(rule, beta):
    first, second = (rule.excess_risk(rows, beta=beta, constant=2) for rows in (10**9, 10**12))
    assert np.log(second / first) / np.log(1000) == pytest.approx(-1 / (2 - beta), abs=0.05)
    assert rule.excess_risk(5) == 1 and rule.excess_risk(10**9, base=0.01) > 0.01


@pytest.mark.parametrize("rule", ["pac-bayes", "bernstein"])
def test_the_fast_rate_holds_for_starts_of_every_quality(rule):
    """Thresholds with a tenth of the labels flipped: `E x^2 = E x / 0.8` exactly."""
    points, cuts = np.arange(200), np.array([0, 1, 2, 4, 8, 16, 32, 64, 128])
    table = np.hstack([points < cuts[:, None], points >= cuts[:, None]]) * 1.0
    chances = np.repeat([0.9, 0.1], 200) / 200
    rows, excess, closest = np.random.default_rng(0).choice(400, 300_000, p=chances), 0.8 * cuts / 200, 0.0
    for initial in range(1, len(cuts)):
        run = cm.learn_finite(table, rows, rule, initial, schedule=1.5, delta=0.05)
        bounds = [run.rule.excess_risk(d.rows, beta=1, constant=1.25) for d in run.history[1:]]
        closest = max(closest, *(excess[run.hypotheses[[d.rows for d in run.history[1:]]]] / bounds))
    assert 0.02 < closest <= 1 and bounds[-1] < run.rule.excess_risk(run.history[-1].rows)
