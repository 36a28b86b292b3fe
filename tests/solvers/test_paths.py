"""Paths over penalties, against single solves and scikit-learn."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.linear_model import Ridge, lasso_path

import cvxmono as cm
from cvxmono.data.matrices.table import Table


def sample(loss, rows, columns, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, columns)) + rng.normal(size=(rows, 1)) / 2
    noisy = X[:, :4] @ rng.normal(size=(4, 3)) / 2 + rng.gumbel(size=(rows, 3))
    targets = {"multinomial": noisy.argmax(axis=1), "poisson": rng.poisson(np.exp(X[:, 0] / 2))}
    return X, targets.get(loss, noisy[:, 0] > 0.5 if loss in ("logistic", "hinge") else noisy[:, 0])


@pytest.mark.parametrize("shape", [(400, 20), (60, 600), (6000, 20)])
def test_a_lasso_path_is_that_of_scikit_learn(shape):
    X, y = sample("squared", *shape)
    path = cm.Problem(X, y, fit_intercept=False).path(l1=12, tol=1e-10)
    assert path.over == "l1"
    assert path.grid[0] == pytest.approx(2 * np.abs(X.T @ y).max() / len(y), rel=2e-3)
    theirs = lasso_path(X, y, alphas=path.l1s / 2, tol=1e-12, max_iter=100_000)[1].T
    np.testing.assert_allclose(path.coefs, theirs, atol=1e-5)
    np.testing.assert_array_equal(path.coefs == 0, theirs == 0)


def test_a_ridge_path_keeps_the_order_and_the_repeats_that_it_was_given():
    X, y = sample("squared", 200, 10)
    values = [0.1, 10.0, 0.0, 0.1, 1.0]
    path = cm.Problem(X, y).path(l2=values, tol=1e-10)
    assert path.grid.tolist() == path.l2s.tolist() == values
    np.testing.assert_allclose(path.coefs, [Ridge(100 * l2).fit(X, y).coef_ for l2 in values], atol=1e-4)


@pytest.mark.parametrize("loss", ["squared", "logistic", "poisson", "hinge", "multinomial"])
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"column_groups": np.arange(30) // 4},
        {"ball": cm.TV(0.01), "l2": 0.01},
        {"penalty_scale": np.arange(30) > 1, "sample_weight": np.arange(300) % 3},
        {"bounds": (0, 0.3)},
    ],
    ids=lambda settings: "-".join(settings),
)
def test_each_point_is_certified_and_is_the_single_solve(loss, settings):
    X, y = sample(loss, 300, 30)
    table = sparse.csr_array(X) if "bounds" in settings else X
    path = cm.Problem(table, y, loss, **settings).path(l1=6)
    penalised = settings.get("penalty_scale", slice(None))
    assert not path.coefs[0][penalised].any()
    assert path.coefs[-1][penalised].any()
    for l1, solution in zip(path.l1s[1::2], path.solutions[1::2], strict=True):
        solution.certificate.verify(X, y)
        assert solution.value == pytest.approx(cm.Problem(X, y, loss, l1=l1, **settings).solve().value, rel=2e-6)


def test_the_default_grid_starts_where_the_first_column_enters():
    X, y = sample("squared", 300, 30)
    problem = cm.Problem(X, y, "squared", cm.ChiSquare(0.05), column_groups=np.arange(30) // 3)
    largest = problem.grid("l1")[0]
    assert problem.path(l1=[largest, 0.99 * largest]).coefs.any(axis=1).tolist() == [False, True]


@pytest.mark.parametrize("loss", ["squared", "logistic"])
def test_a_path_through_a_few_of_many_columns_may_end_with_no_lasso(loss):
    X, y = sample(loss, 200, 400)
    path = cm.Problem(X, y, loss, l2=0.1).path(l1=[0.2, 0.0])
    assert np.count_nonzero(path.coefs, axis=1)[0] < 100 < np.count_nonzero(path.coefs, axis=1)[1]
    assert path.values[1] == pytest.approx(cm.Problem(X, y, loss, l2=0.1).solve().value, rel=2e-6)


def test_products_that_were_made_ahead_serve_only_the_same_numbers():
    X, coef = sample("squared", 30, 5)[0], np.arange(5.0)
    table = Table(X)
    with table.remembering() as memory:
        memory.times([coef, 2 * coef])
        for each in coef, coef[::-1]:  # the second has the first one's mark
            np.testing.assert_allclose(table.times(each), X @ each)


def test_paired_penalties_make_an_elastic_net():
    X, y = sample("squared", 100, 8)
    path = cm.Problem(X, y).path(l1=[0.5, 0.1], l2=[1.0, 0.2])
    assert path.values[1] == pytest.approx(cm.Problem(X, y, l1=0.1, l2=0.2).solve().value, rel=2e-6)


def test_a_bare_path_goes_over_the_penalty_that_the_problem_has():
    X, y = sample("squared", 50, 4)
    assert [cm.Problem(X, y, l1=l1).path().over for l1 in (0.1, 0.0)] == ["l1", "l2"]


@pytest.mark.parametrize(
    "settings", [{"radii": [0.1], "l1": [0.1]}, {"l1": [-1.0]}, {"l1": 0.1}, {"l2": []}, {"l1": [1, 2], "l2": [1]}]
)
def test_bad_grids_are_refused(settings):
    with pytest.raises(cm.InputError):
        cm.Problem(*sample("squared", 50, 4)).path(**settings)
