"""Offsets and the group lasso, against programs that are written out for cvxpy here."""

import cvxpy as cp
import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import LinearConstraint
from sklearn.linear_model import PoissonRegressor

import cvxmono as cm

ROWS, COLUMNS = 90, 12
LABELS = np.array(list("aabbbcdddeff"))


def sample(loss, seed=0, rows=ROWS):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, COLUMNS)) * rng.uniform(0.3, 3, COLUMNS) + rng.normal(size=COLUMNS)
    offset = rng.normal(size=(rows, 3) if loss == "multinomial" else rows) / 2
    scores = X[:, :5] @ rng.normal(size=(5, *offset.shape[1:])) / 4 + offset
    noisy = scores + rng.gumbel(size=offset.shape) - 0.5
    if loss == "multinomial":
        return X, noisy.argmax(axis=1), offset
    targets = {"hinge": np.sign(noisy), "logistic": np.sign(noisy), "poisson": rng.poisson(np.exp(scores))}
    return X, targets.get(loss, noisy), offset


def by_cvxpy(X, y, loss, offset, l1=0.0, l2=0.0, scale=1.0, lower=None, norm_bound=None, total=None):
    classes = offset.shape[1:]
    w, b = cp.Variable((COLUMNS, *classes)), cp.Variable((1, *classes))
    v = np.diag(scale * np.ones(COLUMNS)) @ w
    scores = X @ w + np.ones((len(y), 1)) @ b + offset
    cost = cp.sum(cm.Loss.named(loss)().to_cvxpy(scores, 1.0 * y)) / len(y) + l2 / 2 * cp.sum_squares(v)
    for label in set(LABELS):
        cost += l1 * np.sqrt(np.sum(label == LABELS)) * cp.norm(cp.vec(v[label == LABELS], order="C"))
    limits = [] if lower is None else [w >= lower]
    limits += [] if norm_bound is None else [cp.norm(cp.vec(v, order="C")) <= norm_bound]
    limits += [] if total is None else [cp.sum(w, axis=0) == total]
    return cp.Problem(cp.Minimize(cost), limits).solve("CLARABEL")


@pytest.mark.parametrize("loss", ["squared", "huber", "absolute", "logistic", "hinge", "poisson", "multinomial"])
@pytest.mark.parametrize(
    "parts",
    [
        {},
        {"l2": 0.05},
        {"lower": 0.0},
        {"lower": -0.03, "l2": 0.01, "norm_bound": 0.15},
        {"scale": np.array([0, 1, 2, 0.5, 1, 0, 1, 1, 3, 1, 1, 1])},
        {"total": 0.3},
    ],
    ids=lambda parts: "-".join(parts),
)
def test_the_group_lasso_with_an_offset_has_the_optimum_of_cvxpy(loss, parts):
    X, y, offset = sample(loss)
    settings = {"l2": parts.get("l2", 0.0), "norm_bound": parts.get("norm_bound"), "penalty_scale": parts.get("scale")}
    settings["bounds"] = parts.get("lower"), None
    if "total" in parts:
        settings["constraints"] = LinearConstraint(np.ones((1, COLUMNS)), parts["total"], parts["total"])
    solution = cm.Problem(X, y, loss, l1=0.06, column_groups=LABELS, offset=offset, **settings).solve("native")
    assert solution.value == pytest.approx(by_cvxpy(X, y, loss, offset, 0.06, **parts), rel=3e-6)
    solution.certificate.verify(X, y)


@pytest.mark.parametrize(
    "ball",
    [cm.TV(0.05), cm.KL(0.1), cm.CVaR(0.5), cm.Wasserstein(0.02), cm.Wasserstein(0.02, 1, label_cost=1)],
    ids=repr,
)
@pytest.mark.parametrize("loss", ["logistic", "absolute"])
def test_both_backends_agree_under_every_ball(loss, ball):
    X, y, offset = sample(loss, 1)
    weights = np.arange(ROWS) % 3
    settings = {"l1": 0.03, "column_groups": LABELS, "offset": offset + 5, "sample_weight": weights}
    problem = cm.Problem(sparse.csr_array(X), y, loss, ball, **settings)
    assert problem.solve("native").value == pytest.approx(problem.to_cvxpy().problem.solve("CLARABEL"), rel=3e-6)


def test_a_group_enters_or_leaves_whole():
    X, y, _ = sample("squared")
    coef = cm.Problem(X, y, l1=0.3, column_groups=LABELS).solve().coef
    kept = [set(coef[label == LABELS] != 0) for label in set(LABELS)]
    assert all(len(each) == 1 for each in kept)
    assert set.union(*kept) == {True, False}


@pytest.mark.parametrize("rows", [ROWS, 30_000])
def test_the_log_of_exposure_as_offset_is_the_rate_weighted_by_exposure(rows):
    X, counts, offset = sample("poisson", rows=rows)
    exposure = np.exp(offset + 9)
    theirs = PoissonRegressor(alpha=0, solver="newton-cholesky", tol=1e-12).fit(X, counts / exposure, exposure)
    ours = cm.Problem(X, counts, "poisson", offset=np.log(exposure)).solve(tol=1e-10)
    np.testing.assert_allclose(np.append(ours.coef, ours.intercept), [*theirs.coef_, theirs.intercept_], atol=1e-4)


def test_a_row_of_no_weight_may_have_no_exposure():
    X, y, offset = sample("poisson")
    weights, offset[0] = np.arange(ROWS) > 0, -np.inf
    whole = cm.Problem(X, y, "poisson", offset=offset, sample_weight=weights).solve()
    assert whole.value == pytest.approx(cm.Problem(X[1:], y[1:], "poisson", offset=offset[1:]).solve().value)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"offset": np.zeros(3)}, "one number for each row"),
        ({"offset": np.full(ROWS, np.nan)}, "offset"),
        ({"column_groups": [0, 1]}, "each of the 12 columns"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(cm.InputError, match=message):
        cm.Problem(*sample("squared")[:2], **settings)
