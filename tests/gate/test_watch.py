"""The drift alarm, on errors alone."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cvxmono.gate.referee import alarm as watch
from cvxmono.gate.referee.alarm import BETS, RankBets
from cvxmono.gate.referee.watch import Watch

DRAWS = {
    "normal": lambda rng, n: rng.normal(size=n),
    "heavy tails": lambda rng, n: rng.standard_cauchy(n),
    "rare mistakes": lambda rng, n: 1.0 * (rng.random(n) < 0.02),
    "all tied": lambda rng, n: np.full(n, 3.0),
}


def alarm(errors, level=0.0025, cuts=()):
    state, both = RankBets(2 / level), np.stack([errors, np.abs(errors)])
    for rows in np.split(np.arange(len(errors)), cuts):
        state, rang = state.noting(both[:, rows], rows).settled()
        if rang:
            return rang
    return None


def false_share(draw, level, runs=150):
    return np.mean([alarm(DRAWS[draw](np.random.default_rng(seed), 3000), level) is not None for seed in range(runs)])


@pytest.mark.parametrize("draw", DRAWS)
def test_independent_errors_ring_less_often_than_the_level(draw):
    assert false_share(draw, 0.2) <= 0.1  # these bets have half of the level


def test_an_alarm_that_does_not_pay_for_its_bets_rings_falsely(monkeypatch):
    monkeypatch.setattr(watch, "_COSTS", watch._COSTS / 3)
    assert false_share("normal", 0.2, 40) > 0.2


def test_each_bets_wealth_has_a_mean_of_at_most_one_over_all_orders(monkeypatch):
    for name, value in {"CELLS": 3, "BLOCK": 2, "_AHEAD": watch._AHEAD[:3, :3], "_COSTS": watch._COSTS / 10}.items():
        monkeypatch.setattr(watch, name, value)
    # With no stake after the first, the wealth is that one bet's.
    monkeypatch.setattr(watch, "_log_prior", lambda blocks: np.where(blocks == 0, 0.0, -np.inf))
    orders = np.array(list(itertools.permutations(range(1, 7))), float)
    wealth = [RankBets(1e9).noting(np.stack([each, each]), np.arange(6)).settled()[0].wealth[0] for each in orders]
    means = np.exp(wealth).mean(axis=0)
    assert len(means) == len(BETS) and np.all(means <= 1) and means.max() > 0.99


def test_the_stakes_of_all_blocks_and_of_all_watches_sum_to_at_most_the_level():
    assert 0.999 < 2 * len(BETS) * np.exp(watch._log_prior(np.arange(10**6))).sum() <= 1
    assert 0.0099 < sum(1 / Watch.numbered(number, 0.01).bets.threshold for number in range(1000)) <= 0.01


@pytest.mark.parametrize(("shift", "scale", "delay"), [(2, 1, 80), (0, 3, 200), (0, 0.3, 200), (-0.3, 1, 1500)])
def test_a_change_rings_soon_and_is_placed(shift, scale, delay):
    errors = np.random.default_rng(0).normal(size=25_000)
    errors[20_000:] = shift + scale * errors[20_000:]
    rang = alarm(errors)
    assert 20_000 < rang.rows <= 20_000 + delay and abs(rang.change - 20_000) <= delay / 3


@given(st.sets(st.integers(1, 1499), max_size=12))
def test_chunks_change_nothing(cuts):
    errors = np.round(np.random.default_rng(1).normal(size=1500)) + (np.arange(1500) > 1000)
    assert alarm(errors, cuts=sorted(cuts)) == pytest.approx(alarm(errors))
