"""What inference shows, and what it refuses."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import LinearConstraint
from scipy.stats import norm

import cvxmono as cm
from tests.inference.samples import draw, inferred

X, Y = draw("squared", 300, 0, columns=3)


@pytest.mark.parametrize("library", [pd, pl])
def test_the_table_of_a_saved_estimator(library):
    frame = library.DataFrame(dict(zip(["<b>", "$a$", "c"], X.T, strict=True)))
    targets = [f"{value:.6f}".replace(".", ",") for value in Y]
    model = pickle.loads(pickle.dumps(cm.RobustRegressor().fit(frame, targets)))
    found = model.inference(frame, targets, level=0.9)
    table = pd.DataFrame(found.table())
    assert table["name"].tolist() == ["<b>", "$a$", "c", "intercept"]
    assert_allclose(table["estimate"], [*model.coef_, model.intercept_])
    assert_allclose(table["high"] - table["estimate"], norm.ppf(0.95) * found.std_errors)
    assert_allclose(table["p_value"], 2 * norm.sf(np.abs(found.estimates / found.std_errors)), rtol=1e-3)
    assert repr(found).startswith("90% intervals from 300 rows, for the penalised optimum\nname ")
    assert "<b>" not in found._repr_html_()


def test_many_classes_have_a_line_each():
    rows, labels = draw("multinomial", 300, 0, columns=2)
    labels = np.array(["a", "b", "c"])[labels]
    found = cm.RobustClassifier(fit_intercept=False).fit(rows, labels).inference(rows, labels)
    assert found.influence.shape == (300, 2, 3) and found.intervals.shape == (2, 3, 2)
    assert found.table()["class"].tolist() == ["a", "b", "c"] * 2


def test_a_solution_of_a_path_is_taken_at_its_own_radius():
    problem = cm.Problem(X, Y, "squared", cm.KL(0))
    found = problem.inference(problem.path([0, 0.1]).solutions[1])
    assert_allclose(found.std_errors, inferred(X, Y, "squared", cm.KL(0.1)).std_errors, rtol=1e-3)


@pytest.mark.filterwarnings("ignore::cvxmono.CvxmonoWarning")
@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"l1": 0.01}, "lasso chooses"),
        ({"ball": cm.Wasserstein(0.4, np.inf), "X": np.column_stack([X, X[::-1, 0]])}, "acts as a lasso"),
        ({"bounds": (0, None)}, "column 2 is at its bound"),
        ({"norm_bound": 0.5}, "norm_bound"),
        ({"constraints": LinearConstraint([[1, 1, 0]], ub=0)}, "Constraint 0 binds"),
        ({"X": np.column_stack([X, X[:, 0] + X[:, 2]])}, "column 0, column 2, column 3: some combination"),
        ({"ball": cm.TV(1)}, "few worst rows"),
        ({"ball": cm.Spread(0.1)}, "not convex"),
        ({"ball": cm.TV(0.6), "loss": "logistic", "y": Y + 3 * X[::-1, 0] > 0}, "constant model"),
        ({"ball": cm.KL(0.125), "loss": "logistic", "y": Y + 3 * X[::-1, 0] > 0}, "little but a constant"),
        ({"ball": cm.TV(1), "groups": np.arange(300) % 12}, "clusters=False"),
        ({"groups": np.arange(300) % 3}, "3 clusters are too few"),
        ({"loss": cm.Quantile(0.99)}, "rows lie beyond the kink"),
        ({"loss": "absolute", "y": 1.0 * (Y > 2.5)}, "exactly on the kink"),
        ({"X": X[:6], "y": Y[:6]}, "too few for standard errors"),
        ({"X": np.eye(2, 6000), "y": [0, 1], "l2": 1}, "up to 5,000"),
        ({"options": {"level": 95}}, "level"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_would_mislead_is_refused(changes, reason):
    with pytest.raises(cm.InputError, match=reason):
        inferred(**{"X": X, "y": Y, "loss": "squared"} | changes)


def test_limits_that_do_not_bind_change_nothing():
    found = inferred(X, Y, "squared", bounds=(-9, 9), norm_bound=20, constraints=LinearConstraint([[1, 1, 0]], ub=9))
    assert_allclose(found.std_errors, inferred(X, Y, "squared").std_errors, rtol=1e-4)


def test_other_data_is_refused():
    model = cm.RobustRegressor().fit(X, Y)
    with pytest.raises(cm.CertificateError):
        model.inference(X, Y[::-1])
    with pytest.raises(cm.InputError, match="exported"):
        model.export().inference(X, Y)
    with pytest.raises(cm.InputError, match="other data"):
        cm.Problem(X, Y + 1).inference(cm.Problem(X, Y).solve())
