"""Judging other models, and choosing a radius."""

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

import cvxmono as cm
from tests.oracle import gaussian, objective


@pytest.mark.parametrize("loss", ["logistic", "multinomial"])
def test_evaluate_takes_scikit_learns_coefficients_and_says_how_far_they_are_from_the_optimum(loss):
    (X, y), weights = gaussian(loss, 100, 4), np.arange(100) % 3
    peer, settings = LogisticRegression().fit(X, y), {"ball": cm.TV(0.05), "l2": 0.01, "sample_weight": weights}
    problem = cm.Problem(X, y, loss, **settings)
    found = problem.evaluate(peer.coef_, peer.intercept_)
    assert found.value == pytest.approx(objective(X, y, peer.coef_.T.squeeze(), peer.intercept_, loss, **settings))
    assert np.nansum(found.weights * found.losses) == pytest.approx(found.risk) and found.risk > found.mean
    assert np.array_equal(np.isnan(found.losses), weights == 0)
    assert found.gap == pytest.approx(found.value - problem.solve().value, abs=1e-6) and found.gap > 1e-3


def test_evaluate_outside_the_limits_is_infinite_and_a_wrong_shape_is_named():
    problem = cm.Problem(*gaussian("squared", 30, 2), bounds=(0, 1), fit_intercept=False)
    outside = problem.evaluate([2, 0])
    assert outside.value == outside.gap == np.inf > outside.risk
    for point in ([1, 1, 1], 0), ([1, 1], [0, 0]), ([1, np.nan], 0), ([1, 1], 3):
        with pytest.raises(cm.InputError, match=r"coef|intercept"):
            problem.evaluate(*point)


@pytest.mark.parametrize("ball", [None, cm.KL(0.1), cm.Wasserstein(0.1, 1, 2)], ids=repr)
def test_a_grid_search_varies_the_radius(ball):
    pipeline = make_pipeline(cm.RobustClassifier(ball=ball))
    search = GridSearchCV(pipeline, {"robustclassifier__ball__radius": [0.001, 0.05]}, cv=2, scoring="neg_log_loss")
    search.fit(*gaussian("logistic", 100, 3))
    assert len(set(search.cv_results_["mean_test_score"])) == 2
    chosen = search.best_estimator_[0]
    assert type(chosen.ball_) is type(ball or cm.TV(0))
    assert chosen.ball_.radius == chosen.get_params()["ball__radius"] == next(iter(search.best_params_.values()))
    assert pipeline[0].ball is ball


def test_nested_settings_apply_to_the_part_that_is_set_with_them():
    model = cm.RobustRegressor("quantile").set_params(ball__radius=0.3, ball=cm.CVaR(0.1), loss__level=0.9)
    assert (clone(model).ball, clone(model).loss) == (cm.CVaR(0.3), cm.Quantile(0.9))
    for bad in {"ball__size": 1}, {"ball__radius": 2}:
        with pytest.raises(ValueError, match=r"size|radius"):
            model.set_params(**bad)


@pytest.mark.parametrize("kind", [cm.ChiSquare, cm.KL])
def test_for_confidence_covers_the_true_risk_and_not_always(kind):
    samples = np.random.default_rng(0).exponential(size=(600, 400))
    covered = np.mean([kind.for_confidence(400, 0.9).worst_case(losses).value >= 1 for losses in samples])
    assert 0.9 <= covered <= 0.97
    assert cm.ChiSquare.for_confidence(1000).radius == pytest.approx(1.959964**2 / 1000)
    for bad in (0, 0.9), (100, 95):
        with pytest.raises(cm.InputError):
            kind.for_confidence(*bad)


def test_for_confidence_covers_a_fit_only_with_its_parameters():
    """Least squares with 50 Gaussian columns, whose true risk is 1 plus the squared error of the coefficients."""
    rng, covered = np.random.default_rng(0), {1: [], 51: []}
    for _ in range(60):
        X, noise = rng.normal(size=(1000, 50)), rng.normal(size=1000)
        for parameters, runs in covered.items():
            ball = cm.ChiSquare.for_confidence(1000, parameters=parameters)
            solution = cm.Problem(X, X.sum(axis=1) + noise, ball=ball, fit_intercept=False).solve()
            runs.append(solution.value >= 1 + np.sum((solution.coef - 1) ** 2))
    assert np.mean(covered[51]) >= 0.95 and np.mean(covered[1]) < 0.7
