"""The pictures of a penalty path, a search and a coefficient table show the numbers that they were given."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import cvxmono as cm
from cvxmono import plots
from tests.inference.samples import draw

X, Y = draw("squared", 200, 0, columns=3)


@pytest.fixture
def ax():
    figure = Figure()
    yield figure.subplots()
    figure.draw_without_rendering()


@pytest.mark.parametrize("over", ["l1", "l2"])
def test_a_penalty_path(ax, over):
    path = cm.Problem(X, Y).path(**{over: 6})
    plots.PathDisplay.from_path(path, "coef", ax=ax, top=1)
    assert ax.get_xscale() == "log" and ax.get_xlabel().endswith(over)
    assert_allclose(ax.lines[0].get_xydata(), np.column_stack([path.grid, path.coefs[:, 0]])[::-1])


def test_coefficients(ax):
    table = pd.DataFrame(X * [100, 1, 1], columns=["$\\big$", "weak", "_c"])
    found = cm.RobustRegressor().fit(table, Y).inference(table, Y)
    plots.CoefficientDisplay.from_inference(found, ax=ax, top=2)
    assert [label.get_text() for label in ax.get_yticklabels()] == ["$\\big$", "_c"]
    ends = np.array(ax.collections[0].get_segments())[:, :, 0]
    assert_allclose(ends, (found.intervals[:3] * table.std(ddof=0).to_numpy()[:, None])[[0, 2]])


def test_coefficients_of_many_classes(ax):
    rows, labels = draw("multinomial", 200, 0, columns=2)
    found = cm.RobustClassifier().fit(rows, labels).inference(rows, labels)
    plots.CoefficientDisplay.from_inference(found, ax=ax, standardised=False)
    assert_allclose(ax.collections[1].get_offsets()[:, 0], np.sort(found.estimates[:2].ravel())[::-1])


def test_a_search(ax):
    search = cm.RobustRegressorCV(l2s=[0.01, 1], radii=[0, 0.001, 0.1]).fit(X, Y)
    plots.SearchDisplay.from_estimator(search, ax=ax)
    assert_allclose(ax.lines[0].get_xdata(), [0, 0.001, 0.1])
    assert ax.lines[0].get_ydata().max() == search.best_score_
    with pytest.raises(cm.InputError, match="fitted"):
        plots.SearchDisplay.from_estimator(cm.RobustRegressorCV())
