import pickle

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy.stats import binomtest
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC

import cvxmono as cm
from tests.deceptions import DECEPTIONS, RISK, Column
from tests.streams import linear, turning

X, Y = turning(np.zeros(30_000), 0)
POOR, FAIR, GOOD = (LogisticRegression().fit(X[-rows:], Y[-rows:]) for rows in (20, 60, 5000))


def shown(gate, X=X[:8000], y=Y[:8000], size=500):
    for start in range(0, len(y), size):
        gate.observe(X[start : start + size], y[start : start + size])
    return gate


@pytest.mark.parametrize("name", DECEPTIONS)
def test_deceptive_challengers_win_in_at_most_delta_of_the_runs_and_a_broken_twin_fails(name):
    def chance(runs, broken):
        """Of so many wrong promotions, if their rate were delta."""
        return binomtest(sum(DECEPTIONS[name](seed, broken) for seed in range(runs)), runs, 0.05, "greater").pvalue

    assert chance(30, False) > 0.01 > chance(30, True)


@pytest.mark.parametrize(
    "risk", ["auto", "auc", "error", "brier", "log_loss", cm.CostMatrix([[0, 1], [2, 0]])], ids=str
)
def test_the_best_of_several_candidates_ends_up_served(risk):
    gate = shown(cm.Gate(POOR, risk, name="v1").challenge(GOOD, "v2").challenge(FAIR, "v3").challenge(POOR, "v4"))
    assert gate.name == "v2" and np.array_equal(gate.model.coef_, GOOD.coef_)
    served = [{"v1": POOR, "v2": GOOD, "v3": FAIR}[each.label] for each in (gate.history[0], *gate.history.promotions)]
    assert np.all(np.diff([gate.risk(each, X[10_000:20_000], Y[10_000:20_000]) for each in served]) < 0)
    assert gate.verify().promotions == len(served) - 1
    assert "Promoted" in [
        t.get_text()
        for t in cm.plots.DecisionDisplay.from_estimator(gate, ax=Figure().subplots()).ax_.get_legend().texts
    ]


def test_a_good_model_stays_and_a_plainly_worse_challenger_is_sent_away():
    gate = shown(cm.Gate(GOOD).challenge(POOR, "worse"))
    assert not gate.history.promotions and "plainly worse" in gate.history[-1].note and not gate.status().duels
    assert "challenge()" in cm.Gate(GOOD, "error").status().reason


def test_a_promotions_gains_are_those_of_the_two_models_on_the_later_rows():
    gate = shown(cm.Gate(POOR, "brier"), X[:700], Y[:700]).challenge(GOOD)
    (won,) = shown(gate, X[700:4000], Y[700:4000]).history.promotions
    rows = X[700 : won.rows], Y[700 : won.rows]
    won.certificate.verify(gate.risk.losses(POOR, *rows) - gate.risk.losses(GOOD, *rows))


@pytest.mark.parametrize("risk", ["auto", "auc"])
@pytest.mark.parametrize("size", [1, 37])
def test_any_chunking_and_pickling_gives_the_same_evidence(size, risk):
    gate = cm.Gate(GOOD, risk).challenge(LogisticRegression().fit(X[-2000:], Y[-2000:]))
    (whole,) = pickle.loads(pickle.dumps(gate)).observe(X[:400], Y[:400]).status().duels
    gate = pickle.loads(pickle.dumps(shown(gate, X[:150], Y[:150], size)))
    (parts,) = shown(gate, X[150:400], Y[150:400], size).status().duels
    assert (parts.evidence, parts.gain) == pytest.approx((whole.evidence, whole.gain)) and whole.evidence != 1


def test_it_keeps_no_rows_and_stops_growing(monkeypatch):
    monkeypatch.setattr("cvxmono.gate.referee.run.ROWS_REMEMBERED", 50_000)
    rng, gate, sizes = np.random.default_rng(0), cm.Gate(Column(0), RISK).challenge(Column(1)), []
    for _ in range(60):
        rows = rng.random((10_000, 1)) * [1, 1, 777] + rng.normal(size=(10_000, 1)) * [0, 1e-6, 0]
        sizes.append(len(saved := pickle.dumps(gate.observe(rows, np.zeros(10_000)))))
    assert max(sizes[30:]) < 1.3 * max(sizes[:15]) and rows[-1, 2].tobytes() not in saved and gate.status().duels


def test_refitting_a_model_after_it_was_entered_changes_nothing():
    mine = LogisticRegression().fit(X[-20:], Y[-20:])
    gate = cm.Gate(FAIR).challenge(mine)
    mine.fit(X[:8000], Y[:8000])
    assert not shown(gate).history.promotions


def test_tables_text_labels_pipelines_and_models_with_no_probabilities():
    frame, labels = pd.DataFrame(X).add_prefix("x"), pd.Series(np.array(["no", "yes"])[Y])
    poor, good = (
        make_pipeline(StandardScaler(copy=False), LinearSVC()).fit(frame[-n:].copy(), labels[-n:]) for n in (20, 3000)
    )
    for risk in "auto", "auc":
        assert shown(cm.Gate(poor, risk).challenge(good), frame[:5000], labels[:5000]).history.promotions
    assert np.array_equal(frame, X)


def test_an_automatic_cap_suits_an_accurate_regressor():
    rows, y = linear(3000, 1e-4, 0)
    poor, good = (Ridge(1e-9).fit(rows[-n:], y[-n:]) for n in (45, 1000))
    gate = shown(cm.Gate(poor).challenge(good), rows[:1000], y[:1000], 30)
    assert gate.history.promotions and gate.risk.cap < 1e-5


def test_an_alarm_rings_and_a_challenger_for_the_new_rows_wins():
    gate = shown(cm.Gate(GOOD), X[:3000], Y[:3000])
    assert not gate.history.alarms and shown(gate, X[3000:3500], 1 - Y[3000:3500]).status().change == pytest.approx(
        3000, abs=30
    )
    gate.challenge(LogisticRegression().fit(X[3000:3500], 1 - Y[3000:3500]))
    assert shown(gate, X[3500:3600], 1 - Y[3500:3600]).verify().promotions == 1


def test_a_job_that_runs_twice_changes_nothing():
    gate = cm.Gate(POOR).challenge(FAIR, "v2").observe(X[:300], Y[:300])
    before = pickle.dumps(gate)
    with pytest.warns(cm.CvxmonoWarning, match="has come before"):
        gate.challenge(FAIR, "v2")
    with pytest.warns(cm.CvxmonoWarning, match="repeat"):
        gate.observe(X[:300], Y[:300])
    assert pickle.dumps(gate) == before


def test_a_challenger_that_cannot_score_is_rejected_and_the_others_go_on():
    narrow = LogisticRegression().fit(X[:100, :3], Y[:100])
    with pytest.warns(cm.CvxmonoWarning, match="could not score.*features"):
        gate = shown(cm.Gate(POOR).challenge(narrow, "narrow").challenge(GOOD, "good"))
    assert gate.name == "good" and gate.verify().promotions == 1


@pytest.mark.parametrize("seen", [0, 500])
@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda gate: gate.observe(X[:200], Y[:200] + 1), "unknown label"),
        (lambda gate: gate.observe(X[:200], Y[:199]), "same rows"),
        (lambda gate: gate.observe(X[600:800] * np.nan, Y[:200]), "NaN"),
        (lambda gate: gate.observe(X[600:620, :2], Y[:20]), "features"),
        (lambda gate: gate.observe(X[:9], Y[:9], sample_weight=-np.ones(9)), "sample_weight"),
        (lambda gate: gate.observe(X[:9], Y[:9], groups=[1, 2]), "groups"),
        (lambda gate: gate.challenge(LogisticRegression()), "not fitted"),
        (lambda gate: gate.challenge(Ridge().fit(X[:9], Y[:9])), "predict_proba"),
        (lambda gate: gate.challenge(LogisticRegression().fit(X[:99], Y[:99] + 1)), "label 2"),
    ],
)
def test_bad_input_is_named_and_changes_nothing(call, message, seen):
    gate = shown(cm.Gate(POOR).challenge(FAIR), X[1000 : 1000 + seen], Y[1000 : 1000 + seen])
    before = pickle.dumps(gate)
    with pytest.raises(ValueError, match=message):
        call(gate)
    assert pickle.dumps(gate) == before
