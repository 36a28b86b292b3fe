"""The papers' constants and bounds, and the counterexamples of docs/errata.md."""

import itertools
import math

import numpy as np
import pytest
from scipy.stats import binom

import cvxmono as cm
from cvxmono.papers.freegrad import NORMALISER, mixing_cost

CONSTANTS = np.array([[0.0, 1], [1, 0]])

pytestmark = pytest.mark.filterwarnings("ignore:.*could not have accepted")


def expected_risks(served):
    """At n = 0, 1, 2 for the two constant classifiers, with P(y = 1) = 1/3."""
    shares = np.array([2, 1]) / 3
    return sum(
        shares[list(rows)].prod() * (CONSTANTS @ shares)[served(rows)] for rows in itertools.product(range(2), repeat=2)
    )


@pytest.mark.parametrize(("rule", "last"), [("tv-published", 10 / 27), ("tv", 1 / 3), ("ipm", 1 / 3)])
def test_the_printed_test_raises_the_expected_risk(rule, last):
    risks = expected_risks(lambda rows: cm.learn_finite(CONSTANTS, rows, rule).hypotheses)
    assert risks == pytest.approx([1 / 3, 1 / 3, last])


def test_algorithm_2_on_the_observed_points_alone_raises_it_too():
    def served(rows):
        seen, indices = np.unique(rows, return_inverse=True)
        return cm.learn_finite(CONSTANTS[:, seen], indices, "ipm").hypotheses

    assert expected_risks(served) == pytest.approx([1 / 3, 1 / 3, 10 / 27])


def test_the_sequences_of_algorithm_3():
    general, discrete, k = cm.TVRule(cm.PseudoDimension(10)), cm.TVRule(cm.PseudoDimension(10), levels=3), 10**6
    bound = 2 * math.sqrt(10 * math.log(math.e * k) / k)
    assert (general.rounded_levels(k), general.margin(k), discrete.margin(k)) == (4, pytest.approx(0.500002), 2 / k)
    for rule, levels in (general, 4), (discrete, 3):
        assert rule.radius(k) == pytest.approx(
            2 * levels * bound + levels * math.sqrt(math.log(2 * k * levels) / (2 * k))
        )


@pytest.mark.parametrize(
    ("rule", "rows"),
    [
        (cm.PublishedTVRule(cm.PseudoDimension(10)), [3_033_754, 2_706_089_645, 38_461_672_658_953]),
        (cm.TVRule(cm.PseudoDimension(2), levels=2), [6_359, 215_910, 29_556_551]),
        (cm.IPMRule(cm.Massart(10, centred=False)), [619, 17_350, 1_987_564]),
    ],
)
def test_rows_needed(rule, rows):
    assert [cm.rows_needed(rule, improvement) for improvement in (0.5, 0.1, 0.01)] == pytest.approx(rows, rel=1e-12)


def test_the_constants_of_the_second_paper():
    terms = np.arange(1, 10**6 + 1)
    total = np.sum(1 / (terms * np.log(terms + 1) ** 2)) + 1 / math.log(10**6 + 1.5)
    assert total == pytest.approx(3.3877355, abs=5e-8) and total <= NORMALISER < total + 1e-7
    assert mixing_cost(1000, 2) == pytest.approx(396.39788, abs=1e-5)
    assert cm.freegrad_wealth(2, 3) == pytest.approx(0.6978062, abs=1e-7)
    assert cm.PacBayesRule(10).gap(1000, 0.25) == pytest.approx(0.209280, abs=1e-6)
    assert cm.PacBayesRule(10).gap(1000, 0.25, random=True) == pytest.approx(0.361211, abs=1e-6)
    assert cm.PacBayesRule(10, exponent=2).gap(1000, 0.25) == pytest.approx(cm.PacBayesRule(10, 1e-6).gap(1000, 0.25))
    assert cm.BernsteinRule(10).gap(1000, 0.25) == pytest.approx(0.664219, abs=1e-6)
    assert cm.BernsteinRule(10).gap(15, 0) == math.inf


def test_the_printed_gap_turns_negative_where_the_repaired_one_is_infinite():
    def printed(k):
        eps = 6 * (2 * math.log(10) + math.log(mixing_cost(k, 2) / 0.05)) / k
        return (math.sqrt(eps * 0.25) + 2 * eps / 3) / (1 - eps)

    assert printed(1000) == pytest.approx(0.214561, abs=1e-6)
    assert printed(10) == pytest.approx(-0.99, abs=0.005) and cm.PacBayesRule(10).gap(10, 0.25) == math.inf


@pytest.mark.parametrize("gamma", [0.5, 1, 4])
def test_freegrad_wealth_never_grows_in_expectation(gamma):
    # Every centred distribution is a mixture of centred two-point ones.
    steps = np.geomspace(0.01, 1, 15)
    total, squares, up, down = np.meshgrid(np.linspace(-20, 20, 41), np.geomspace(0.01, 100, 15), steps, steps)
    after = down * cm.freegrad_wealth(total + up, squares + up**2, gamma)
    after += up * cm.freegrad_wealth(total - down, squares + down**2, gamma)
    assert np.all(after / (up + down) <= cm.freegrad_wealth(total, squares, gamma) * (1 + 1e-12))


def test_the_confidence_sequence_covers_at_all_times_and_adapts_to_the_variance():
    rng = np.random.default_rng(0)
    bands = [cm.confidence_sequence(rng.random(3000) < 0.3, delta=0.1) for _ in range(200)]
    assert np.mean([np.any((band.lower > 0.3) | (band.upper < 0.3)) for band in bands]) <= 0.1
    steady, drawn = (cm.confidence_sequence(np.full(3000, 0.3), 0.1, variances=v) for v in (None, np.full(3000, 0.21)))
    widths = [band.upper[-1] - band.lower[-1] for band in (steady, bands[0], drawn)]
    assert 0 < 5 * widths[0] < widths[1] < min(widths[2], 0.15) and (steady.lower[0], steady.upper[0]) == (0, 1)
    assert widths[1] == pytest.approx(
        cm.PacBayesRule(1, 0.1).gap(3000, 4 * bands[0].mean[-1] * (1 - bands[0].mean[-1]))
    )
    with pytest.raises(cm.InputError, match=r"\[0, 1\]"):
        cm.confidence_sequence([0.5, 2])


def test_the_printed_equation_5_fails_too_often():
    k, heads = 1000, np.arange(1001)
    means, chances = 2 * heads / k - 1, binom.pmf(heads, k, 0.5)
    suprema = np.maximum(means, 0.99 * means)  # two hypotheses with the constant losses 1 and 0.99
    failures = [chances[suprema + math.sqrt(c * math.log(2 * k) / k) < chances @ suprema].sum() for c in (1, 2)]
    assert failures == pytest.approx([0.00296, 0.0000378], rel=0.01) and failures[0] > 1 / k > failures[1]


def test_the_data_driven_bounds_take_their_suprema_exactly():
    rng = np.random.default_rng(0)
    table, rows = rng.random((5, 7)).round(1), rng.integers(7, size=60)
    bound = cm.EmpiricalRademacher(table, rows)
    for k in 1, 2, 30, 60, 17:
        losses, signs, slack = table[:, rows[:k]], bound.signs[:k], math.sqrt(2 * math.log(2 * k) / k)
        cuts = [np.max(np.where(losses >= y, 1, -1) @ signs) for y in np.arange(-0.05, 1.1, 0.1)]
        assert bound.of_losses(k, 1 / k) == pytest.approx(max(np.max(losses @ signs) / k + slack, 0))
        assert bound.of_signs(k, 1 / k) == pytest.approx(max(cuts) / k + slack)


def test_the_signs_do_not_repeat_rows_drawn_with_the_same_seed():
    rows = np.random.default_rng(0).integers(2, size=1000)
    assert abs(np.corrcoef(rows, cm.EmpiricalRademacher(CONSTANTS, rows).signs)[0, 1]) < 0.15


def test_the_fixed_bounds_exceed_the_exact_complexity():
    k, rng = 10, np.random.default_rng(0)
    signs = np.array(list(itertools.product([-1, 1], repeat=k)))

    def exact(values):
        return (signs @ values.T).max(axis=1).mean() / k

    table = rng.integers(2, size=(30, k))
    assert 0.6 * cm.Massart(30).of_losses(k, 1) < exact(table) <= cm.Massart(30).of_losses(k, 1)
    assert exact(2 * table - 1) <= cm.Massart(30).of_signs(k, 1)
    thresholds = np.tril(np.ones((k + 1, k)), -1)
    assert exact(2 * thresholds - 1) <= cm.PseudoDimension(1).of_signs(k, 1)
    hinges = (1 - np.outer([-1, 1], np.ones(k))) / 2
    assert 0.6 * (linear := cm.LinearNorm(0.5, 1, 1).of_losses(k, 1)) < exact(hinges) <= linear


@pytest.mark.parametrize("k", [10**7, 10**9, 10**12])
def test_the_excess_risks_are_within_theorems_3_and_6(k):
    bound = cm.PseudoDimension(10)
    signs, losses = bound.of_signs(k, 1), bound.of_losses(k, 1)
    assert cm.IPMRule(bound).excess_risk(k) == pytest.approx(
        8 * losses + 4 * math.sqrt(math.log(2 * k) / (2 * k)) + 2 / k
    )
    assert cm.PublishedTVRule(bound, 2).excess_risk(k) <= 16 * signs + 4 * math.sqrt(2 * math.log(4 * k) / k) + 2 / k

    rule, rate = cm.PublishedTVRule(bound), 2 * signs + math.sqrt(math.log(2 * k) / k)
    printed = 4 * rate + 4 * math.sqrt(2 * rate) + 2 / k
    proved_in_print = 4 * rule.radius(k) + 2 / rule.rounded_levels(k) + rule.margin(k)
    assert cm.TVRule(bound).excess_risk(k) < rule.excess_risk(k) <= printed < proved_in_print
    if k == 10**9:
        assert (printed, proved_in_print, cm.TVRule(bound).excess_risk(k)) == pytest.approx(
            (0.262, 0.376, 0.19), abs=5e-4
        )


def test_a_random_bound_takes_half_of_a_whole_run_delta():
    random = cm.EmpiricalRademacher(CONSTANTS, [0, 1])
    assert cm.IPMRule(random, delta=0.1).level(3) == cm.IPMRule(cm.Massart(2), delta=0.1).level(3) / 2 == 0.05 / 12
