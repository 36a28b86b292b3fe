import io
import xml.etree.ElementTree as ET

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot as plt
from matplotlib.figure import Figure
from sklearn.datasets import load_diabetes
from sklearn.linear_model import Ridge

import cvxmono as cm
from cvxmono import curves, plots

pytestmark = pytest.mark.filterwarnings("error::UserWarning", "error::RuntimeWarning")

NAMES = ["_first", "$5 to $10", r"$\nonsense$", "a < b & <i>c</i>", r"\$ 50%"]
X, y = load_diabetes(return_X_y=True)
TABLE = np.array([[1, 0.5, 0], [0, 0.25, 0.6]])


@pytest.fixture
def ax():
    return Figure(layout="constrained").subplots()


def drawn_text(ax):
    """Each piece of text as a reader gets it. Formulas come out in fragments."""
    picture = io.StringIO()
    with plt.rc_context({"svg.fonttype": "none"}):
        ax.figure.savefig(picture, format="svg")
    return [element.text for element in ET.fromstring(picture.getvalue()).findall(".//{*}text")]


def legend(ax):
    return [text.get_text() for text in ax.get_legend().texts]


def points(ax, marker, color=None):
    lines = [line for line in ax.lines if line.get_marker() == marker and color in (None, line.get_color())]
    return np.vstack([line.get_xydata() for line in lines])


@pytest.fixture(scope="module")
def sampled():
    return curves.risk_curve(Ridge(1e-4), curves.Population(X, y), [20, 25, 30, 35], runs=8)


@pytest.fixture(scope="module")
def path():
    frame = pd.DataFrame(X[:60, :5], columns=NAMES)
    return cm.Problem(frame, y[:60], ball=cm.TV(0), l2=1e-3).path([0.2, 0.0, 0.1])


def test_a_sampled_curve_has_a_band_and_marks_the_rises_of_its_runs(ax, sampled):
    display = plots.RiskCurveDisplay.from_curve(sampled, ax=ax, runs=8)
    assert display.ax_ is ax and display.figure_ is ax.figure
    np.testing.assert_array_equal(display.line_.get_ydata(), sampled.mean)
    band = ax.collections[0].get_paths()[0].vertices
    np.testing.assert_allclose(np.ptp(band[band[:, 0] == 20, 1]), 2 * 2.3646 * sampled.error[0], rtol=1e-4)
    np.testing.assert_array_equal(points(ax, "^")[:, 1], sampled.runs[:, 1:][np.diff(sampled.runs) > 0])
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("Rows seen", "Squared error")


def test_an_exact_curve_marks_where_its_mean_rises(ax):
    curve = curves.exact_risk_curve(curves.LeastAbsoluteSlope(), curves.loog_absolute(), range(9, 14), ordered=False)
    plots.RiskCurveDisplay(curve).plot(ax)
    assert points(ax, "^").tolist() == [[12, curve.mean[3]]]
    assert not ax.collections


def test_curves_share_a_legend_with_the_callers_lines(ax, sampled):
    ax.axhline(3000, label="$best$")
    for name in [*NAMES, NAMES[1]]:
        plots.RiskCurveDisplay.from_curve(sampled, ax=ax, name=name, runs=8)
    assert legend(ax) == ["$best$", *NAMES, NAMES[1], "A single run rises"]
    assert set(NAMES) <= set(drawn_text(ax)) and "$best$" not in drawn_text(ax)


def test_a_display_makes_its_own_figure():
    plt.switch_backend("agg")
    display = plots.RiskCurveDisplay.from_estimator(Ridge(), curves.Population(X, y), [10, 1000], runs=2)
    assert legend(display.ax_) == ["Ridge"] and display.ax_.get_xscale() == "log"
    plt.close(display.figure_)


def streamed():
    rows, targets = curves.Population(X, y).draw(3000, np.random.default_rng(0))
    model = cm.MonotoneRegressor(Ridge(0.3))
    for start in range(0, 3000, 100):
        model.partial_fit(rows[start : start + 100], targets[start : start + 100])
    return model


def test_the_timeline_of_a_betting_run(ax):
    model = streamed().retrain().partial_fit(X[:30], y[:30])
    plots.DecisionDisplay.from_estimator(model, ax=ax)
    promotions = [[decision.rows, decision.evidence] for decision in model.history_.promotions]
    assert promotions and points(ax, "o", plots.base.GREEN).tolist() == promotions
    thresholds = [line.get_xydata().tolist() for line in ax.lines if line.get_color() == "black"]
    for each in model.history_.promotions:
        assert [[each.opened, each.threshold], [each.rows, each.threshold]] in thresholds
    assert legend(ax)[:4] == ["Threshold", "Rejected", "Promoted", "Still live"] and ax.get_yscale() == "log"


def test_steps_with_no_proof_are_marked_and_are_no_promotions(ax):
    model = streamed().retrain().promote(reason="a test").partial_fit(X[:30], y[:30]).rollback(reason="a test")
    plots.DecisionDisplay.from_estimator(model, ax=ax)
    assert legend(ax)[-2:] == ["Forced, with no proof", "Rolled back"]
    assert [lines.get_segments()[0][0, 0] for lines in ax.collections[-2:]] == [3000, 3030]
    assert len(points(ax, "o", plots.base.GREEN)) == len(model.history_.promotions)


@pytest.mark.parametrize("rule", ["ipm", "bernstein", "pac-bayes", "betting"])
def test_the_timeline_of_a_finite_run(ax, rule):
    history = cm.learn_finite(TABLE, np.zeros(1500, dtype=int), rule=rule).history
    plots.DecisionDisplay.from_history(history, ax=ax)
    assert points(ax, "o")[:, 0].tolist() == [decision.rows for decision in history.promotions]
    rejected = [each.rows for each in history if each.verdict == "rejected" and each.threshold < np.inf]
    assert points(ax, ".")[:, 0].tolist() == rejected
    assert "Promoted" in drawn_text(ax) and np.isfinite(ax.get_ylim()).all()


def test_failures_and_extreme_evidence_can_be_drawn(ax):
    started = cm.MonotoneRegressor(Ridge()).fit(X[:50], y[:50]).history_[0]
    history = [
        started,
        type(started)(-1, "failed", rows=60, trained_on=60),
        type(started)(1, "rejected", 0.0, 50.0, rows=900, trained_on=70),
        type(started)(2, "promoted", 1e304, 50.0, rows=9000, trained_on=80),
    ]
    plots.DecisionDisplay.from_history(history, ax=ax)
    assert {"Fit failed", "Rejected", "Promoted"} <= set(drawn_text(ax))
    assert 50 < points(ax, "o")[0, 1] < ax.get_ylim()[1] < 1e10
    plots.DecisionDisplay.from_history([started], ax=Figure().subplots())
    with pytest.raises(cm.InputError, match="not started"):
        plots.DecisionDisplay.from_estimator(cm.MonotoneRegressor(Ridge()).fit(X[:9], y[:9]), ax=ax)


def test_a_certificates_weights_are_placed_by_loss_and_named_by_the_index(ax):
    frame = pd.DataFrame(X[:100], index=[f"${row}$" for row in range(100)])
    certificate = (
        cm.Problem(frame, y[:100], "absolute", cm.TV(0.1), sample_weight=np.arange(100) % 3).solve().certificate
    )
    plots.WeightsDisplay.from_certificate(certificate, frame, y[:100], ax=ax)
    rows = pd.DataFrame(certificate.table(frame, y[:100])).query("status == 'raised'")
    ratios = rows.weight / rows.share
    np.testing.assert_allclose(points(ax, ".", plots.base.RED), np.column_stack([rows.loss, ratios]))
    assert len(points(ax, ".")) == 66
    assert f"{len(rows)} raised; top rows: {', '.join(frame.index[ratios.nlargest(3).index])}" in drawn_text(ax)


def test_few_points_show_as_bars(ax):
    worst = cm.TV(0.1).worst_case(np.arange(5.0), [2, 2, 2, 2, 2])
    plots.WeightsDisplay.from_worst_case(worst, [2, 2, 2, 2, 2], names=NAMES, ax=ax)
    np.testing.assert_allclose([bar.get_width() for bar in ax.patches], [0.2] * 5 + [0.1, 0.2, 0.2, 0.2, 0.3])
    assert set(NAMES) <= set(drawn_text(ax))


def test_mass_on_an_unobserved_point_is_shown(ax):
    counts = np.arange(50) < 49
    worst = cm.LossIPM(np.eye(2, 50), 1.0).worst_case(np.arange(50.0), counts)
    plots.WeightsDisplay.from_worst_case(worst, counts, ax=ax)
    assert ax.patches[-1].get_width() == 1 and ax.get_yticklabels()[-1].get_text() == "49"


def test_the_mixture_stacks_its_signs(ax):
    mixture = np.array([[0.1, 0.2], [0, 0], [0.3, 0], [0, 0.35], [0.05, 0]])
    plots.MixtureDisplay(mixture, NAMES, top=4).plot(ax)
    np.testing.assert_allclose([bar.get_width() for bar in ax.patches], mixture[[0, 2, 3, 4]].T.ravel())
    assert set(NAMES) - set(drawn_text(ax)) == {NAMES[1]}
    with pytest.raises(cm.InputError, match="5 names for 2"):
        plots.MixtureDisplay.from_worst_case(cm.LossIPM(TABLE, 0.25).worst_case(TABLE[1]), names=NAMES, ax=ax)


def test_the_path_is_drawn_in_order_of_radius(ax, path):
    plots.PathDisplay.from_path(path, ax=ax)
    assert ax.lines[0].get_xydata().tolist() == sorted(map(list, zip(path.radii, path.values, strict=True)))
    with pytest.raises(cm.InputError, match="kind"):
        plots.PathDisplay.from_path(path, "weights", ax=ax)


def test_coefficients_keep_their_column_names(ax, path):
    plots.PathDisplay.from_path(path, "coef", ax=ax)
    assert set(NAMES) <= set(drawn_text(ax))
    for line, name in zip(ax.lines, legend(ax), strict=True):
        np.testing.assert_array_equal(line.get_ydata(), path.coefs[np.argsort(path.radii), NAMES.index(name)])


def test_multiclass_coefficients_name_their_class(ax):
    labels = np.array(["low", "middle", "high"])[np.digitize(y[:60], [100, 200])]
    path = cm.Problem(X[:60, :2], labels, "multinomial", cm.TV(0), l2=1e-3).path([0, 0.01])
    plots.PathDisplay.from_path(path, "coef", top=1, ax=ax)
    _, column, position = np.unravel_index(np.abs(path.coefs).argmax(), path.coefs.shape)
    assert legend(ax) == [f"x{column} (class {np.unique(labels)[position]})"]
    assert len(ax.collections[0].get_segments()) == 5


def test_a_band_is_named_once_and_stays_within_the_runs():
    runs = np.array([[0.5, 0.1]] * 9 + [[0.5, 0.5]])
    curve = curves.RiskCurve(
        np.array([1, 2]), runs.mean(0), runs.std(0, ddof=1) / 10**0.5, runs, 0.0, 0.0, "Risk", False
    )
    ax = plots.RiskCurveDisplay.from_curve(curve).ax_
    plots.RiskCurveDisplay.from_curve(curve, runs=2, ax=ax)
    assert ax.collections[0].get_paths()[0].vertices[:, 1].min() == 0.1 > curve.mean[1] - 2 * curve.error[1]
    assert ax.get_legend().get_title().get_text() == "Band: 95% interval of the mean\nThin lines: single runs"
