import itertools
import math
from dataclasses import replace

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cvxmono as cm
from cvxmono.gate.record.certificate import best_bet
from cvxmono.gate.referee.bets import Bets
from tests.duels import BROKEN, EVEN, SCENARIOS, Scenario, Simulation, ever_rises, overfitted


def rising_share(rule, scenario, runs, rows=10**5):
    return np.mean([ever_rises(rule, SCENARIOS[scenario], seed, rows) for seed in range(runs)])


def last(drivers):
    *_, driver = drivers
    return driver


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_wrong_promotions_happen_in_at_most_delta_of_the_runs(scenario):
    assert rising_share(cm.Betting(0.05), scenario, 150) <= 0.05


@pytest.mark.parametrize("fault", BROKEN)
def test_the_same_simulation_catches_a_broken_rule(fault):
    assert rising_share(BROKEN[fault], "a real gain, then near-ties", 60, 10**12) > 0.1


@pytest.mark.parametrize("scenario", ["near-ties", "rare large losses", "heavy tails"])
def test_every_simulated_challenger_is_slightly_worse(scenario):
    scenario, rng = SCENARIOS[scenario], np.random.default_rng(0)
    for rows in 80, 10**4, 10**6:
        challenger = scenario.challenger(rng.multinomial(rows, scenario.chances), rng)
        assert 0 < scenario.chances @ (challenger - scenario.first) < 1e-4


@given(st.floats(0.01, 1), st.floats(0.01, 1))
def test_evidence_has_mean_one_under_a_tie(win, loss):
    scenario = SCENARIOS["near-ties"]
    (duel,) = next(Simulation(scenario, 0).drivers(cm.Betting(), 80)).state.duels
    chance = {win: loss / (win + loss), -loss: win / (win + loss)}
    mean = sum(
        math.prod(map(chance.get, gains)) * duel.bets.after(np.array(gains)).evidence
        for gains in itertools.product(chance, repeat=5)
    )
    assert mean == pytest.approx(1.0)


@given(st.integers(0, 10**6), st.sampled_from(list(SCENARIOS)), st.booleans())
def test_the_ledger_never_grows(seed, scenario, refund):
    total, staked = 0.05, {}
    for driver in Simulation(SCENARIOS[scenario], seed).drivers(cm.Betting(refund=refund), 10**4):
        ledger = driver.state
        before, total = total, ledger.free + ledger.reserve + sum(duel.stake for duel in ledger.duels)
        assert ledger.free >= 0 and ledger.reserve > 0 and total <= before * (1 + 1e-12)
        staked |= {duel.challenger: duel.stake for duel in ledger.duels}
    assert refund or sum(staked.values()) <= 0.05


@pytest.mark.parametrize("refund", [True, False])
def test_a_tiny_gain_is_found_after_ties_have_drained_the_budget(refund):
    def challenger(counts, rng):
        return overfitted(counts, rng) * (1 if counts.sum() < 10**8 else 1 - 1e-5)

    scenario = Scenario(EVEN, np.arange(64.0) % 2, challenger)
    drivers = list(Simulation(scenario, 1).drivers(cm.Betting(refund=refund), 10**14))
    assert min(driver.state.free + sum(duel.stake for duel in driver.state.duels) for driver in drivers) < 0.005
    assert EVEN @ drivers[-1].served.model < 0.5


def test_a_challenger_with_the_incumbents_losses_costs_nothing():
    scenario = Scenario(EVEN, np.arange(64.0) % 2, lambda counts, rng: np.arange(64.0) % 2)
    driver = last(Simulation(scenario, 0).drivers(cm.Betting(), 1000))
    assert driver.state == cm.Betting().start()
    assert all("same loss" in decision.note for decision in driver.history[1:])


def test_the_estimate_of_the_rows_needed_is_right_for_a_steady_gain():
    bets = Bets.placed(np.array([0.5]), np.ones(1)).after(np.full(100, 0.01))
    assert bets.after(np.full(bets.rows_needed(0.02, 100), 0.01)).evidence == pytest.approx(50, rel=0.01)
    assert bets.after(np.full(101, -0.01)).rows_needed(0.02, 201) is None


@pytest.mark.parametrize("low", [-1.0, -0.6, -0.1])
def test_the_best_bet_gives_the_least_divergence_to_a_tie(low):
    gains = np.random.default_rng(0).uniform(low, 1, 30) + 0.2 * (np.arange(30) < 10)
    gains = np.minimum(gains, 1)
    # A tie may also put mass on -1, where the sample has none.
    tie, support = cp.Variable(31, nonneg=True), np.append(gains, -1)
    divergence = cp.sum(cp.rel_entr(np.full(30, 1 / 30), tie[:30]))
    truth = cp.Problem(cp.Minimize(divergence), [cp.sum(tie) == 1, tie @ support <= 0]).solve("CLARABEL")
    assert np.log1p(best_bet(gains, None) * gains).mean() == pytest.approx(truth, abs=1e-6)


def test_a_promotions_certificate_verifies_and_an_altered_one_does_not():
    driver = last(Simulation(SCENARIOS["a real gain, then near-ties"], 0).drivers(cm.Betting(), 300))
    (promotion,) = driver.history.promotions
    certificate = promotion.certificate
    certificate.verify(0.8 - driver.served.model)
    assert certificate.rows == promotion.rows - promotion.opened
    assert promotion.radius == pytest.approx(math.log(promotion.threshold) / certificate.rows)
    assert "KL radius" in repr(certificate)

    with pytest.raises(cm.CertificateError, match="not the ones"):
        certificate.verify(driver.served.model - 0.8)
    changes = [{"stake": 1e-30}, {"stake": 1.0}, {"bet": 1e-3}, {"bet": 1.5}, {"counts": -certificate.counts}]
    changes += [{"gains": factor * certificate.gains} for factor in (-1, 2, np.nan)]
    for change in changes:
        with pytest.raises(cm.CertificateError):
            replace(certificate, **change).verify()
