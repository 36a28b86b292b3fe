import math
import pickle
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.linear_model import LogisticRegression

import cvxmono as cm
from tests.primal import decide

NAMES = ["ipm", "tv", "tv-published", "pac-bayes", "bernstein", "betting"]
TABLE = np.array([[1.0, 1, 0], [0, 1, 1], [0, 0, 1]])
ROWS = np.random.default_rng(0).choice(3, 1500, p=[0.6, 0.35, 0.05])

pytestmark = pytest.mark.filterwarnings("ignore:.*could not have accepted")


def graded(seed):
    """Hypotheses of falling risk: one a near copy of the start, one repeated."""
    rng = np.random.default_rng(seed)
    table = (rng.random((4, 7)) < np.array([[0.95], [0.5], [0.2], [0.2]])) * rng.uniform(
        0.7 + 0.3 * (seed % 2), 1, (4, 7)
    )
    return np.vstack([table, 0.9 * table[0], table[2]]), rng.integers(7, size=120)


@pytest.mark.parametrize("seed", range(4))
def test_algorithm_2_decides_as_the_paper_does_with_and_without_screening(seed):
    table, rows = graded(seed)
    fast, plain = cm.learn_finite(table, rows), cm.learn_finite(table, rows, screen=False)
    fast.verify()
    plain.verify()
    assert fast.history.promotions and np.array_equal(fast.hypotheses, plain.hypotheses)
    for quick, exact in zip(fast.history[1:], plain.history[1:], strict=True):
        assert quick.label in (None, exact.label) and quick.value <= exact.value + 1e-9
    for k in {*range(1, 120, 15), *(decision.rows - back for decision in fast.history.promotions for back in (0, 1))}:
        challenger, value, accepted = decide(table, rows[:k], plain.hypotheses[k - 1])
        found = plain.history[k]
        assert (found.label, found.value, found.verdict == "promoted") == (challenger, pytest.approx(value), accepted)


def test_bounds_settle_most_rows_without_a_program(monkeypatch):
    rng, solves, solve = np.random.default_rng(0), [], cm.LossIPM._solve
    monkeypatch.setattr(cm.LossIPM, "_solve", lambda *arguments: solves.append(1) or solve(*arguments))
    table = rng.random((20, 40)) < np.linspace(0.7, 0.2, 20)[:, None]
    run = cm.learn_finite(table, rng.integers(40, size=3000))
    assert len(run.history) == 3001 and run.history.promotions and 0 < len(solves) < 100


@pytest.mark.parametrize("ball", [cm.Spread, cm.TV])
@given(seed=st.integers(0, 1000))
def test_line_2_picks_the_least_worst_case_over_the_whole_space(ball, seed):
    table, rows = graded(seed)
    rule = cm.TemplateRule(ball, lambda k: 2 / math.sqrt(k), 0.01)
    for decision in cm.learn_finite(table, rows, rule, schedule=2).history[1:]:
        seen, radius = table[:, rows[: decision.rows]], min(decision.radius, ball.largest_radius)
        values = seen.mean(axis=1) + radius * np.ptp(table, axis=1)
        if ball is cm.TV:
            # The mass comes off the smallest losses seen, and goes to the largest of the whole space.
            kept = np.clip(np.arange(1, decision.rows + 1) - radius * decision.rows, 0, 1) / decision.rows
            values = np.sort(seen) @ kept + radius * table.max(axis=1)
        assert values[decision.label] == pytest.approx(min(values))


@pytest.mark.parametrize("rule", NAMES)
def test_functions_on_any_rows_decide_as_their_table_does(rule):
    functions = [dict(zip("abc", losses, strict=True)).get for losses in TABLE]
    settings = {"levels": 2} if rule.startswith("tv") else {}
    scored = cm.learn_finite(functions, ("abc"[z] for z in ROWS), rule, schedule=1.1, **settings)
    known = cm.learn_finite(TABLE, ROWS, cm.IPMRule(cm.Massart(3)) if rule == "ipm" else rule, schedule=1.1)
    scored.verify()
    assert scored.hypotheses.shape == (1501,) and scored.hypotheses[-1] == 2
    assert np.array_equal(scored.hypotheses, known.hypotheses)


@pytest.mark.parametrize("known", [True, False])
@pytest.mark.parametrize("settings", [{}, {"rademacher": "empirical"}, {"rule": "betting"}, {"rule": "pac-bayes"}])
def test_rows_that_come_in_batches_give_the_same_run(known, settings):
    table = TABLE if known else [losses.item for losses in TABLE]
    whole, first = cm.learn_finite(table, ROWS[:700], **settings), cm.learn_finite(table, [], **settings)
    run = first
    for batch in np.split(ROWS[:700], [1, 2, 2, 30, 400]):
        run = pickle.loads(pickle.dumps(run.extend(batch)))
    run.verify()
    assert len(first.history) == 1 and first.note and not run.note
    assert np.array_equal(run.hypotheses, whole.hypotheses) and run.hypotheses[-1] == 2
    assert [d.evidence for d in run.history[1:]] == pytest.approx([d.evidence for d in whole.history[1:]], abs=1e-9)


def test_fitted_models_are_scored_on_new_rows():
    X = pd.DataFrame({"x": np.random.default_rng(0).normal(size=1000)})
    y = np.where(X["x"] > 0, "up", "down")
    models = [model.fit(X[:100], y[:100]) for model in (DummyClassifier(), LogisticRegression())]
    for settings in {"rule": "tv"}, {"risk": "brier", "rule": "pac-bayes"}, {"risk": "log_loss", "rule": "betting"}:
        assert cm.learn_finite(models, (X[100:], y[100:]), **settings).hypotheses[-1] == 1
    with pytest.raises(cm.InputError, match="none of the models knows"):
        cm.learn_finite(models, (X, X["x"] > 0))
    run = cm.learn_finite(models, (X[100:110], y[100:110]))
    models[1].fit(-X, y)
    assert run.extend((X[110:], y[110:])).hypotheses[-1] == 1
    regressors = [DummyRegressor(strategy="constant", constant=value).fit(X, X["x"]) for value in (5, 0)]
    assert cm.learn_finite(regressors, (X, X["x"]), risk=cm.SquaredError(cap=9)).hypotheses[-1] == 1
    with pytest.raises(cm.InputError, match="bounded risk"):
        cm.learn_finite(regressors, (X, X["x"]))
    assert cm.learn_finite([lambda row: 1.0, lambda row: float(row["x"] > 2)], X).hypotheses[-1] == 1


def test_a_posterior_is_judged_over_pairs_of_draws():
    prior, k = np.array([0.5, 0.3, 0.2]), 900
    run = cm.learn_finite(TABLE, ROWS[:k], "pac-bayes", prior, start=k, prior=prior, propose=cm.Gibbs(0.005))
    losses = TABLE[:, ROWS[:k]]
    posterior = prior * np.exp(-0.005 * losses.sum(axis=1))
    posterior /= posterior.sum()
    pairs, g = np.outer(posterior, prior), losses[:, None] - losses[None]
    mean, square = (np.sum(pairs * np.mean(g**power, axis=2)) for power in (1, 2))
    gap = run.rule.gap(k, square - mean**2, posterior @ np.log(posterior / prior), random=True)
    assert (run.history[1].radius, run.history[1].value) == pytest.approx((gap, mean + gap))
    assert np.allclose(run.hypotheses[[0, -1]], [prior, posterior])


def test_any_base_learner_can_be_wrapped():
    def second_best(risks, rows, prior):
        return np.argsort(risks)[1]

    assert cm.learn_finite(TABLE, ROWS, "pac-bayes", propose=second_best).hypotheses[-1] == 1


def test_the_template_takes_sequences_a_start_size_and_a_schedule():
    radii, margins = 1 / np.sqrt(np.arange(1, 101)), [0.05] * 100
    rule = cm.TemplateRule(partial(cm.LossIPM, TABLE), radii, margins)
    run = cm.learn_finite(TABLE, ROWS[:100], rule, initial=1, start=20, schedule=lambda k: k + 40)
    run.verify()
    assert [(d.rows, d.radius, d.margin) for d in run.history[1:]] == [(k, radii[k - 1], 0.05) for k in (20, 60, 100)]
    assert np.all(run.hypotheses[:20] == 1) and run.hypotheses[-1] == 2
    with pytest.raises(cm.InputError, match="100 terms"):
        cm.learn_finite(TABLE, ROWS, rule, schedule=2)


@pytest.mark.parametrize("rule", NAMES)
def test_a_record_is_rejected_on_other_rows(rule):
    run, other = (cm.learn_finite(TABLE, rows, rule, schedule=1.5) for rows in (ROWS, 2 - ROWS))
    with pytest.raises(cm.CertificateError):
        replace(other, history=run.history).verify()


def test_a_refusal_cannot_claim_too_much():
    refusal = cm.learn_finite(TABLE, ROWS[:5]).history[-1].certificate
    counts = np.bincount(ROWS[:5], minlength=3)
    refusal.verify(TABLE, TABLE[0], counts)
    with pytest.raises(cm.CertificateError):
        replace(refusal, lower=refusal.lower + 0.01).verify(TABLE, TABLE[0], counts)


@pytest.mark.parametrize("rule", ["ipm", "tv", "pac-bayes", "bernstein"])
def test_a_futile_run_names_the_rows_that_the_best_stream_needs(rule):
    table = [[0, 1], [1, 0]]
    needed = cm.learn_finite(table, np.ones(500), rule).history.promotions[0].rows
    with pytest.warns(cm.CvxmonoWarning, match="could not have accepted anything"):
        short = cm.learn_finite(table, np.ones(needed - 1), rule)
    assert f"needs at least {needed} rows" in short.note and short.note in repr(short)
    assert not cm.learn_finite(table, np.zeros(needed), rule).note


def test_the_planner_says_never_and_refuses_what_it_cannot_plan():
    assert cm.rows_needed(cm.IPMRule(cm.Massart(2)), 0) == math.inf
    assert cm.rows_needed(cm.BernsteinRule(2), 0.1, variance=0.5) > 3 * cm.rows_needed(cm.BernsteinRule(2), 0.1)
    for rule in "ipm", cm.TemplateRule(cm.TV, 0.1, [0.1]):
        with pytest.raises(cm.InputError):
            cm.rows_needed(rule, 0.1)


def test_data_as_users_hold_it_gives_the_same_run():
    table, rows = TABLE.copy(), ROWS[:200].copy()
    run = cm.learn_finite(table, rows)
    tables = TABLE.tolist(), TABLE.astype(bool), TABLE.astype(np.float32), pd.DataFrame(TABLE), sparse.csr_array(TABLE)
    streams = rows.tolist(), iter(rows), rows.astype(float), pd.Series(rows), rows.astype(np.uint8)
    for other in zip(tables, streams, strict=True):
        assert np.array_equal(cm.learn_finite(*other, initial=np.int64(0)).hypotheses, run.hypotheses)
    table[:], rows[:] = 0, 0
    pickle.loads(pickle.dumps(run)).verify()


@pytest.mark.parametrize("rule", NAMES)
def test_the_smallest_inputs(rule):
    assert cm.learn_finite(TABLE, [], rule, 1).hypotheses.tolist() == [1]
    assert cm.learn_finite([[0.5]], [0] * 30, rule).hypotheses.tolist() == [0] * 31


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"table": TABLE - 0.5}, r"\[0, 1\]"),
        ({"table": [[0, np.nan]]}, "NaN"),
        ({"table": [[0, 1], [0]]}, "loss table"),
        ({"table": [0, 1]}, "loss table"),
        ({"table": [["a"]]}, "loss table"),
        ({"table": []}, "loss table"),
        ({"table": [lambda z: 2.0]}, r"\[0, 1\]"),
        ({"table": [lambda z: np.nan]}, "NaN"),
        ({"table": [lambda z: 0.5], "rule": "tv"}, "levels=M"),
        ({"rows": [0, 3]}, r"rows\[1\] is 3"),
        ({"rows": [-1]}, "from 0 to 2"),
        ({"rows": [0.5]}, "indices"),
        ({"initial": 3}, "initial"),
        ({"initial": -1}, "initial"),
        ({"initial": [0.5, 0.6, 0]}, "sum to 1"),
        ({"rule": "best"}, "rule must be"),
        ({"rule": "tv", "levels": 1}, "take 2 values"),
        ({"rule": "tv", "rademacher": cm.LinearNorm(1, 1, 1)}, "signs"),
        ({"rule": "bernstein", "propose": "gibbs"}, "single hypotheses"),
        ({"rule": "betting", "rademacher": "empirical"}, "not rademacher"),
        ({"rule": "betting", "delta": None}, "delta"),
        ({"rule": cm.BernsteinRule(3), "delta": 0.1}, "own settings"),
        ({"rule": cm.TableIPMRule(cm.Massart(3), 1 - TABLE)}, "same table"),
        ({"rademacher": lambda k: -1.0}, "Rademacher bound"),
        ({"rademacher": "massart?"}, "rademacher must be"),
        ({"delta": 1}, "delta"),
        ({"start": 0}, "start"),
        ({"schedule": 0.5}, "growth"),
        ({"schedule": [1, 2]}, "growth"),
        ({"schedule": lambda k: k}, "schedule"),
        ({"propose": lambda *_: 7}, "proposal"),
        ({"solver": "native"}, "solver"),
    ],
)
def test_bad_input_is_named(arguments, cause):
    with pytest.raises(cm.InputError, match=cause):
        cm.learn_finite(**{"table": TABLE, "rows": [0, 1, 2]} | arguments)
