"""`NoMinimiserError` is raised only with a direction that proves it."""

import pickle

import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import LinearConstraint

import cvxmono as cm
from tests.oracle import gaussian, row_losses


def separable(loss, kind, seed):
    """Noisy rows, and a column by which some of them, or all, can be told apart."""
    X, y = gaussian(loss, 250, 3, seed)
    top = y == y.max()
    some = top & (np.arange(250) % 5 == 0)
    if kind == "all":
        y = top * 1.0
    column = {
        "all": top + X[:, 0] / 100,
        "level": some,
        "common level": ~some,
        "two columns": np.round(X[:, 0] * 64) / 64 + some,
        "offset": some * 1e-3 + 1024,
    }[kind]
    X[:, 0] = np.round(X[:, 0] * 64) / 64
    return np.c_[X * [1, 1e5, 1e-5], column], y


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("kind", ["all", "level", "common level", "two columns", "offset"])
@pytest.mark.parametrize("loss", ["logistic", "multinomial", "binomial"])
def test_the_direction_lowers_some_losses_and_raises_none(loss, kind, seed):
    X, y = separable(loss, kind, seed)
    with pytest.raises(cm.NoMinimiserError) as caught:
        cm.Problem(sparse.csr_array(X) if seed == 1 else X, y, loss, cm.KL(0.01 * seed)).solve()
    error, part = pickle.loads(pickle.dumps(caught.value)), cm.Loss.named(loss)()
    error.verify(X, y)
    scores = X @ error.direction[:-1] + error.direction[-1]
    labels = y.astype(int) if loss == "multinomial" else y
    change = row_losses(part, scores / np.abs(scores).max(), labels) - row_losses(part, 0 * scores, labels)
    assert change.max() < 1e-8 and change.min() < -0.1
    with pytest.raises(cm.CertificateError, match="does not separate"):
        error.verify(X, y[::-1])


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("difference", [1e-6, 1e-7, 1e-8])
@pytest.mark.parametrize("loss", ["logistic", "multinomial"])
def test_columns_that_nearly_repeat_do_not_separate(loss, difference, seed):
    X, y = gaussian(loss, 250, 2, seed)
    noise = np.random.default_rng(seed + 99).normal(size=250)
    X[0] *= 9
    expected = cm.Problem(np.c_[X, noise], y, loss).solve().value
    found = cm.Problem(np.c_[X, X[:, 0] + difference * noise], y, loss).solve()
    assert found.value == pytest.approx(expected, rel=2e-6)


def test_a_direction_keeps_to_the_constraints_and_ignores_absent_rows():
    X, y = separable("logistic", "level", 0)
    X, weights = np.c_[X, np.zeros(250)], np.arange(250) > 0
    X[0, 3], y[0] = 1, -1
    with pytest.raises(cm.NoMinimiserError) as caught:
        cm.Problem(
            X, y, "logistic", sample_weight=weights, constraints=LinearConstraint([0, 0, 0, 3, -7], 1, 1)
        ).solve()
    caught.value.verify(X, y)
    assert caught.value.direction[3] / caught.value.direction[4] == pytest.approx(7 / 3, rel=1e-13)


@pytest.mark.parametrize("loss", ["logistic", "multinomial"])
def test_one_unpenalised_column_among_thousands_is_found_to_separate(loss):
    X, y = separable(loss, "level", 0)
    X = sparse.hstack([X[:, 3:], sparse.random_array((250, 3000), density=0.01, random_state=0)], format="csr")
    with pytest.raises(cm.NoMinimiserError) as caught:
        cm.Problem(X, y, loss, l2=0.01, penalty_scale=np.arange(3001) > 0).solve()
    assert caught.value.direction[0].any() and not caught.value.direction[1:-1].any()
