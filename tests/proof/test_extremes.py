"""Huge cells, rows, weights and targets give the true optimum or an error that names them, and never a false bound."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import cvxmono as cm
from cvxmono.proof import rounding
from cvxmono.proof.judge import judge
from tests.benchmarks.extremes import outcome
from tests.oracle import objective

FILLS = [1e12, 1e20, -9.97e36]
PENALTIES = [{"l2": 0.01}, {"l1": 0.01}, {}]


def table(noise=0.5):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 2))
    return X, np.sign(X[:, 0] - X[:, 1] / 2 + noise * rng.normal(size=200))


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("penalty", PENALTIES, ids=str)
@pytest.mark.parametrize("fill", FILLS)
@pytest.mark.parametrize("loss", ["hinge", "logistic", "squared_hinge"])
def test_a_fill_value_on_the_flat_side_of_the_loss_costs_nothing(loss, fill, penalty, layout):
    X, y = table()
    row = np.flatnonzero(y == np.sign(fill))[0]
    X[row, 0] = np.sign(fill) * 300
    tame = cm.Problem(X, y, loss, cm.TV(0.01), **penalty).solve()
    X[row, 0] = fill
    solution = cm.Problem(layout(X), y, loss, cm.TV(0.01), **penalty).solve("native")
    solution.certificate.verify(X, y)
    assert solution.value == pytest.approx(tame.value, rel=2e-6)


@pytest.mark.parametrize("count", [1, 20])
@pytest.mark.parametrize("fill", FILLS)
@pytest.mark.parametrize("loss", ["hinge", "logistic", "squared", "absolute"])
def test_a_fill_value_that_pulls_turns_its_column_into_an_indicator(loss, fill, count):
    X, y = table()
    filled = np.isin(np.arange(200), np.flatnonzero(y != np.sign(fill))[0] if count == 1 else np.arange(count))
    flagged = cm.Problem(np.c_[filled, X[:, 1]], y, loss, l2=0.01, penalty_scale=[1e-4, 1]).solve()
    X[filled, 0] = fill
    solution = cm.Problem(X, y, loss, l2=0.01).solve("native")
    solution.certificate.verify(X, y)
    assert solution.value == pytest.approx(flagged.value, rel=3e-6)


@pytest.mark.parametrize("penalty", PENALTIES, ids=str)
@pytest.mark.parametrize("fill", FILLS[1:])
def test_fill_values_that_cancel_are_not_excused(fill, penalty, monkeypatch):
    """Rows that are filled in both columns allow w = (c, -c), which the rounding of their sums would hide."""
    X, y = table()
    X[:10] = fill
    flagged = cm.Problem(np.c_[X[:, :1] == fill, 0 * y], y, "hinge").solve()
    problem, known = cm.Problem(X, y, "hinge", **penalty), np.array([1.0, -1.0])
    value = objective(X * (fill != X), y, known, 0.0, "hinge", cm.TV(0), **penalty)
    forged = replace(flagged.certificate, coef=np.zeros(2))
    assert judge(problem.objective, problem.rows, forged).lower <= value
    with pytest.raises(cm.SolverError, match=r"row 0, column 0, is .*, like 19 more"):
        problem.solve()
    monkeypatch.setattr(rounding, "UNEVEN", np.inf)
    assert judge(problem.objective, problem.rows, forged).lower > value


@pytest.mark.parametrize("fill", FILLS)
def test_an_estimator_names_the_cell_and_measures_its_column_without_it(fill):
    X, y = table(noise=0)
    row = np.flatnonzero(y == np.sign(fill))[3]
    frame = pd.DataFrame(X, columns=["depth", "age"], copy=True)
    frame.iloc[row, 0] = fill
    with pytest.warns(cm.CvxmonoWarning, match=f"row {row}, column 'depth'"):
        model = cm.RobustClassifier().fit(frame, y)
    model.certificate_.verify(frame, y)
    assert model.score(frame, y) > 0.97


def test_errors_name_the_place_in_the_callers_table():
    X, y = table()
    weights = np.arange(200) > 1
    X[7] = 1e20
    with pytest.raises(cm.SolverError, match="row 7, column"):
        cm.Problem(X, y, "squared", l2=0.01, sample_weight=weights).solve()
    X[7, 1] = 1e200
    with pytest.raises(cm.InputError, match="row 7, column 1"):
        cm.Problem(X, y, sample_weight=weights)


def test_a_huge_target_does_not_make_every_gap_negligible():
    X, y = table()
    X[3, 0] = y[3] = 1e20
    with pytest.raises(cm.SolverError, match="row 3"):
        cm.Problem(X, y, "squared", l2=0.01).solve()


@pytest.mark.filterwarnings("ignore::cvxmono.CvxmonoWarning")
def test_a_slice_of_the_search_finds_no_false_bound():
    verdicts = [outcome(seed)[1] for seed in range(150)]
    assert "false" not in verdicts
    assert verdicts.count("certified") > 100


@pytest.mark.filterwarnings("ignore::cvxmono.CvxmonoWarning")
@pytest.mark.parametrize("seed", [108161, 114803, 118106])
def test_a_huge_cell_that_cancels_a_huge_target_gives_no_false_bound(seed):
    assert outcome(seed)[1] != "false"


@pytest.mark.parametrize("shift", [0.2, 5, 1e4])
@pytest.mark.parametrize("base", [cm.Squared, cm.Logistic, cm.Hinge])
def test_a_negative_loss_works_or_is_named(base, shift):
    @dataclass(frozen=True)
    class Lowered(base):
        value, in_units = cm.Loss.value, cm.Loss.in_units

        def pieces(self, scores, y):
            pieces = base().pieces(scores, y)
            return pieces._replace(values=pieces.values - shift)

        def conjugate(self, slopes, y):
            return base().conjugate(slopes, y) + shift

        def to_cvxpy(self, scores, y):
            return base().to_cvxpy(scores, y) - shift

    X, y = table()
    expected = cm.Problem(X, y, base(), cm.TV(0.01), l2=0.01).solve().value - shift
    try:
        found = cm.Problem(X, y, Lowered(), cm.TV(0.01), l2=0.01).solve("native").value
    except cm.InputError as error:
        assert "can be negative" in str(error)
    else:
        assert found == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("loss", ["squared", "absolute", "hinge"])
def test_levels_that_appear_once_need_no_penalty(loss, layout):
    """Their rows' duals should be zero, and are only near it."""
    rng = np.random.default_rng(0)
    X = np.hstack([*np.eye(40)[rng.zipf(1.6, (3, 200)) % 40], rng.normal(size=(200, 2))])
    y = np.sign(X @ rng.normal(size=122) + 3 * rng.normal(size=200))
    assert cm.Problem(layout(X), y, loss, cm.TV(0.01)).solve("native").certificate.verify(X, y) is None


def test_a_column_of_zeros_and_a_fill_value_can_cancel_one_too():
    X, y = table()
    row, X[:, 1] = np.flatnonzero(y < 0)[0], 0
    X[row, 0] = 1e20
    pinned = cm.Problem(X, y, "hinge", l2=0.01).solve().certificate
    X[row, 1] = 1e20
    problem, X[row] = cm.Problem(X, y, "hinge", l2=0.01), 0
    value = objective(X, y, np.array([1.0, -1.0]), 0.0, "hinge", cm.TV(0), l2=0.01)
    assert judge(problem.objective, problem.rows, pinned).lower < value < pinned.lower
