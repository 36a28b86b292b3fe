"""Influence and held-out losses against true refits."""

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import LeaveOneOut, cross_val_predict

import cvxmono as cm
from tests.inference.samples import against_refits, draw, inferred
from tests.samples import peak_bytes


def test_least_squares_is_exact():
    X, y = draw("squared", 40, 0, columns=3)
    weights = np.linspace(0.5, 2, 40)
    guesses = cross_val_predict(LinearRegression(), X + 50, y, cv=LeaveOneOut(), params={"sample_weight": weights})
    assert_allclose(inferred(X + 50, y, "squared", sample_weight=weights).held_out, (y - guesses) ** 2, rtol=1e-4)


@pytest.mark.parametrize(
    ("loss", "ball", "groups"),
    [
        ("logistic", cm.TV(1 / 120), None),
        ("multinomial", cm.TV(0), None),
        ("poisson", cm.ChiSquare(0.2), None),
        ("squared", cm.TV(0.05), None),
        ("squared", cm.Wasserstein(0.3), None),
        (cm.Huber(1.0), cm.KL(0.1), None),
        ("poisson", cm.KL(0.05), np.arange(120) % 4),
    ],
    ids=lambda value: "groups" if isinstance(value, np.ndarray) else str(value),
)
def test_one_step_is_nearly_a_refit(loss, ball, groups):
    correlation, removed = against_refits(*draw(loss, 120, 1, columns=3), loss, ball, groups, l2=0.01)
    assert correlation > 0.97
    assert 0.85 < removed < 1.15


def test_a_wrong_target_is_the_most_influential_row():
    X, y = draw("squared", 300, 0, columns=3)
    X[17, 1], y[17] = 5, 30
    table = inferred(X, y, "squared").row_table(top=3)
    assert (table["row"][0], table["name"][0]) == (17, "x1")
    assert table["shift"][0] > 0.9 and table["held_out"][0] > table["loss"][0]


def test_a_row_that_alone_settles_a_coefficient_has_no_held_out_loss_and_gives_no_error():
    X, y = draw("squared", 100, 0, columns=2)
    found = inferred(np.column_stack([X, np.arange(100) == 7]), y, "squared")
    assert np.flatnonzero(np.isnan(found.held_out)).tolist() == [7]
    assert np.flatnonzero(np.isnan(found.std_errors)).tolist() == [2] and "no noise" in repr(found)


def test_memory_is_linear_in_the_rows():
    X, y = draw("logistic", 100_000, 0, columns=20)
    problem = cm.Problem(X, y, "logistic", cm.TV(1e-5))
    solution = problem.solve()
    assert peak_bytes(lambda: problem.inference(solution).held_out) < 2.5 * X.nbytes


@pytest.mark.parametrize("ball", [None, cm.KL(0.05)], ids=str)
def test_dask_gives_the_result_in_memory(ball):
    X, y = draw("poisson", 600, 0, columns=3)
    sharded, offset = da.from_array(X, (200, 3)), np.linspace(-1, 1, 600)
    model = cm.RobustRegressor("poisson", ball).fit(sharded, y, offset=da.from_array(offset, 100))
    found, expected = model.inference(sharded, y), model.inference(X, y)
    assert_allclose(found.std_errors, expected.std_errors, rtol=1e-6)
    assert_allclose(found.held_out, expected.held_out, rtol=1e-6)
    assert_allclose(model.predict(sharded, offset=offset).compute(), model.predict(X, offset=offset))
    assert model.score(sharded, y, offset=offset) == pytest.approx(model.score(X, y, offset=offset))


@pytest.mark.parametrize(
    ("loss", "ball"),
    [
        ("squared", cm.CVaR(0.5)),
        ("multinomial", cm.CVaR(0.3)),
        ("absolute", cm.CVaR(0.5)),
        ("absolute", cm.Wasserstein(0.05)),
        (cm.Quantile(0.7), cm.KL(0.05)),
        ("hinge", cm.TV(0)),
    ],
    ids=str,
)
def test_influence_follows_the_kinks_that_a_refit_crosses(loss, ball):
    X, y = draw(loss, 400, 2, columns=5)
    assert against_refits(X, y, loss, ball, rows=np.arange(60), l2=0.003)[0] > 0.95


def test_the_heaviest_rows_of_a_large_kl_ball_are_not_understated():
    X, y = draw("squared", 2000, 0)
    problem = cm.Problem(X, y, "squared", cm.KL(1))
    solution = problem.solve()
    found, row = problem.inference(solution), solution.certificate.weights.argmax()
    refit = cm.Problem(np.delete(X, row, axis=0), np.delete(y, row), "squared", cm.KL(1)).solve()
    change = found.estimates - np.append(refit.coef, refit.intercept)
    assert 0.8 < np.linalg.norm(found.influence[row]) / np.linalg.norm(change) < 1.4


def test_balanced_classes_are_balanced_again_without_a_row():
    X, y = draw("logistic", 300, 0, columns=2)
    y = y * (np.arange(300) % 3 == 0)

    def estimates(rows):
        model = cm.RobustClassifier(ball=cm.TV(0), l2=0, class_weight="balanced", tol=1e-10).fit(X[rows], y[rows])
        return model.inference(X[rows], y[rows])

    found = estimates(slice(None))
    changes = np.array([found.estimates - estimates(np.arange(300) != row).estimates for row in range(300)])
    assert np.corrcoef(changes[:, -1], found.influence[:, -1])[0, 1] > 0.99
    assert_allclose(found.std_errors, np.sqrt((changes**2).sum(axis=0)), rtol=0.1)
