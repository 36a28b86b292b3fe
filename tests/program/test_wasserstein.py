from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import linprog
from sklearn.preprocessing import StandardScaler

import cvxmono as cm
from tests.oracle import gaussian, row_losses


@pytest.mark.parametrize("cost", [np.inf, 0.3, 3])
@pytest.mark.parametrize("norm", [1, 2, np.inf])
@pytest.mark.parametrize("loss", [cm.Hinge(), cm.Logistic(), cm.Quantile(0.8), cm.Huber(0.5)], ids=repr)
def test_the_worst_case_is_that_of_the_transport_plan_itself(loss, norm, cost):
    """A linear program over where each row's mass goes, on a grid of moves that reaches far out."""
    (X, y), coef = gaussian(loss.name, 6, 2, seed=1), np.array([0.7, -0.4])
    angles = np.append(np.arange(8) * np.pi / 4, np.arctan2(coef[1], coef[0]) + np.array([0, np.pi]))
    moves = np.vstack([size * np.c_[np.cos(angles), np.sin(angles)] for size in (0, 0.3, 2, 1e5)])
    changes = [0] if cost == np.inf else [0, 1] if loss.task == "binary" else [0, -1, 1, -1e5, 1e5]
    gains, prices = [], []
    for change in changes:
        targets = y * (1 - 2 * change) if loss.task == "binary" else y + change
        gains += [row_losses(loss, (X + move) @ coef + 0.1, targets) for move in moves]
        prices += [np.linalg.norm(move, norm) + (change and cost * abs(change)) for move in moves]
    plan = linprog(-np.ravel(gains), [np.repeat(prices, 6)], [0.2], np.tile(np.eye(6), len(gains)), np.full(6, 1 / 6))
    found = cm.Problem(X, y, loss, cm.Wasserstein(0.2, norm, cost)).evaluate(coef, 0.1)
    assert found.value == pytest.approx(-plan.fun, rel=1e-4)


def test_the_squared_worst_case_is_attained_by_moving_each_row_with_its_error():
    (X, y), coef = gaussian("squared", 30, 2), np.array([0.6, -0.8])
    errors = X @ coef - y
    moved = X + 0.2 * np.outer(errors / np.sqrt(np.mean(errors**2)), coef)
    assert cm.Problem(X, y, ball=cm.Wasserstein(0.2)).evaluate(coef).value == pytest.approx(
        np.mean((moved @ coef - y) ** 2)
    )


@pytest.mark.parametrize("ball", [cm.Wasserstein(0.1), cm.Wasserstein(0.05, 1, 0.5)], ids=repr)
def test_an_estimator_measures_distance_on_standardised_columns(ball):
    X, y = gaussian("logistic", 100, 3)
    X = X * [1e-3, 1, 1e4] + 50
    model = cm.RobustClassifier(ball=ball, l2=0).fit(X, y)
    cm.Certificate.from_json(model.certificate_.to_json()).verify(X, y)
    expected = cm.Problem(StandardScaler().fit_transform(X), y, "logistic", ball).solve()
    assert model.certificate_.upper == pytest.approx(expected.value, rel=2e-6)
    assert model.ball_.scale == pytest.approx(X.std(axis=0))


def test_the_infinity_norm_gives_exact_zeros_and_a_large_radius_a_constant():
    X, y = gaussian("absolute", 100, 8)
    assert 0 < np.count_nonzero(cm.Problem(X, y, "absolute", cm.Wasserstein(0.2, np.inf)).solve().coef) < 8
    assert not cm.Problem(X, y, "absolute", cm.Wasserstein(5)).solve().coef.any()


@pytest.mark.parametrize("cost", [np.inf, 0.5])
def test_moves_beyond_the_radius_prove_nothing(cost):
    X, y = gaussian("hinge", 60, 3)
    wide, narrow = (cm.Problem(X, y, "hinge", cm.Wasserstein(r, 2, cost)).solve().certificate for r in (0.06, 0.05))
    with pytest.raises(cm.CertificateError, match="more than the radius"):
        replace(narrow, moves=wide.moves, slopes=wide.slopes).verify(X, y)
    with pytest.raises(cm.CertificateError, match="does not allow"):
        replace(wide, objective=replace(wide.objective, ball=cm.TV(0.05))).verify(X, y)


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda: cm.Wasserstein(0.1, norm=3), "1, 2 or"),
        (lambda: cm.Wasserstein(0.1, label_cost=0), "label_cost"),
        (lambda: cm.Wasserstein(0.1, scale=[1, 0]), "positive"),
        (lambda: cm.Wasserstein(0.1).worst_case([1, 2]), "evaluate"),
        (lambda: cm.Problem(np.eye(3), [1, 2, 3], ball=cm.Wasserstein(0.1, scale=[1, 2])), "2 entries"),
        (lambda: cm.RobustClassifier(ball=cm.Wasserstein(0.1)).fit(np.eye(3), [1, 2, 3]), "OneVsRest"),
    ],
)
def test_bad_settings_are_named(use, message):
    with pytest.raises(cm.InputError, match=message):
        use()


@pytest.mark.parametrize("norm", [1, 2, np.inf])
@pytest.mark.parametrize("seed", [168, 213, 228])
def test_nearly_separable_rows_with_a_few_changed_labels_are_certified(seed, norm):
    rng = np.random.default_rng(seed)
    X, y = rng.normal(size=(10, 10)), np.append([1, -1], np.sign(rng.normal(size=10))[2:])
    solution = cm.Problem(X, y, "logistic", cm.Wasserstein(1e-4, norm, 1), fit_intercept=False).solve("native")
    solution.certificate.verify(X, y)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("loss", ["hinge", "logistic"])
def test_an_adversary_that_spends_all_on_labels_is_certified(loss, seed):
    """Each row's two parts then cancel, and its dual is only their rounding."""
    X, y = np.random.default_rng(seed).normal(size=(10, 10)), np.arange(10) % 2
    solution = cm.Problem(X, y, loss, cm.Wasserstein(1e-3, 2, 0.1), fit_intercept=bool(seed % 2)).solve("native")
    solution.certificate.verify(X, y)
