import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import brentq

import cvxmono as cm
from cvxmono.papers import betting_sequence


def test_it_is_useful_on_a_hundred_losses():
    losses = 1.0 * (np.arange(100) % 10 == 4)
    band, papers = cm.betting_confidence_sequence(losses), cm.confidence_sequence(losses)
    assert 0.02 < band.lower[-1] < 0.1 < band.upper[-1] < 0.25 and papers.upper[-1] > 0.7


def misses(draw, risk, delta):
    rng = np.random.default_rng(0)
    bands = [cm.betting_confidence_sequence(draw(rng), delta) for _ in range(150)]
    return np.mean([band.lower.max() > risk or band.upper.min() < risk for band in bands])


@pytest.mark.parametrize(
    ("draw", "risk"),
    [
        (lambda rng: 1.0 * (rng.random(64) < 0.5), 0.5),
        (lambda rng: np.where(rng.random(64) < 0.03, 1, 0.1), 0.127),
    ],
)
def test_all_intervals_hold_at_once(draw, risk):
    assert misses(draw, risk, 0.2) <= 0.2


def test_the_simulation_catches_bets_that_each_take_more_than_their_share(monkeypatch):
    monkeypatch.setattr(betting_sequence, "_root", lambda *terms, root=betting_sequence._root: root(*terms[:-1], 1.0))
    assert misses(lambda rng: 1.0 * (rng.random(64) < 0.5), 0.5, 0.2) > 0.2


@given(seed=st.integers(0, 999), rows=st.sampled_from([30, 700, 40_000]), shape=st.sampled_from([0.1, 2, 50]))
def test_the_lower_end_is_just_below_the_exact_root_of_the_best_bet(seed, rows, shape):
    losses = np.random.default_rng(seed).beta(shape, 2 * shape, rows)
    roots = []
    for j in range(12):
        bet, target = 0.9 / 2**j, np.log((j + 6) * (j + 7) / 6 / 0.025)
        roots.append(
            brentq(lambda m, bet=bet, target=target: np.log1p(bet * (losses / m - 1)).sum() - target, 1e-300, 1)
        )
    found = betting_sequence._lower(losses, 0.025)[-1]
    assert found >= max(roots) - 0.03 * (losses.mean() - max(roots))
    # It was reached at some row, so some bet has won against it by then.
    wealths = [
        np.log1p(0.9 / 2**j * (losses / found - 1)).cumsum().max() - np.log((j + 6) * (j + 7) / 6 / 0.025)
        for j in range(20)
    ]
    assert max(wealths) >= -1e-6


def test_later_rows_move_no_earlier_interval():
    losses = np.r_[np.ones(300), np.zeros(3000), np.random.default_rng(0).random(700)]
    whole = cm.betting_confidence_sequence(losses)
    assert np.all((whole.lower >= 0) & (whole.lower <= whole.mean) & (whole.mean <= whole.upper) & (whole.upper <= 1))
    for rows in 1, 9, 290, 1500:
        part = cm.betting_confidence_sequence(losses[:rows])
        assert np.allclose([part.lower, part.upper], [whole.lower[:rows], whole.upper[:rows]], rtol=0, atol=1e-12)


@pytest.mark.parametrize(("losses", "delta"), [([1.5], 0.05), ([np.nan], 0.05), ([], 0.05), ([0.5], 0)])
def test_bad_input_is_refused(losses, delta):
    with pytest.raises(cm.InputError):
        cm.betting_confidence_sequence(losses, delta)
