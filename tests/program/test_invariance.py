"""Changes to the data that must not change the optimum."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import cvxmono as cm
from tests.oracle import LOSSES, REWEIGHTING, gaussian

pytestmark = pytest.mark.filterwarnings("ignore::cvxmono.CvxmonoWarning")
balls = st.builds(lambda kind, r: kind(r), st.sampled_from(REWEIGHTING), st.floats(0, 0.3))
programs = given(loss=st.sampled_from(LOSSES), ball=balls, seed=st.integers(0, 10**6))
many = settings(max_examples=60)


def value(X, y, loss, ball, l2=0.01, **settings):
    solution = cm.Problem(X, y, loss, ball, l2=l2, **settings).solve("native")
    solution.certificate.verify(X, y)
    return solution.value


@many
@programs
def test_scaling_and_shifting_columns(loss, ball, seed):
    (X, y), rng = gaussian(loss, 40, 3, seed), np.random.default_rng(seed)
    scale, shift = 10 ** rng.uniform(-8, 8, 3), 10 ** rng.uniform(0, 6, 3)
    moved = value((X + shift) * scale, y, loss, ball, l1=0.01, penalty_scale=scale)
    assert moved == pytest.approx(value(X, y, loss, ball, l1=0.01), rel=2e-6)


@many
@given(degree=st.sampled_from([1, 2]), ball=balls, power=st.floats(-8, 8), shift=st.floats(-1e5, 1e5))
def test_scaling_and_shifting_targets(degree, ball, power, shift):
    loss, unit = ["absolute", "squared"][degree - 1], 10**power
    X, y = gaussian(loss, 40, 3)
    moved = value(X, unit * (y + shift), loss, ball, l2=0.01 * unit ** (degree - 2))
    assert moved / unit**degree == pytest.approx(value(X, y, loss, ball), rel=2e-6)


@many
@programs
def test_row_order(loss, ball, seed):
    (X, y), order = gaussian(loss, 40, 3, seed), np.random.default_rng(seed).permutation(40)
    assert value(X[order], y[order], loss, ball) == pytest.approx(value(X, y, loss, ball), rel=2e-6)


@many
@programs
def test_weights_against_repeated_rows(loss, ball, seed):
    (X, y), counts = gaussian(loss, 40, 3, seed), np.random.default_rng(seed).integers(0, 4, 40)
    repeated = value(X.repeat(counts, axis=0), y.repeat(counts), loss, ball)
    assert value(X, y, loss, ball, sample_weight=counts) == pytest.approx(repeated, rel=2e-6)
