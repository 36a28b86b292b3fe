"""What a reviewer signs: the referee, guardrails, tolerance, intervals, steps by hand, and the report."""

import pickle
from dataclasses import replace
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import log_loss, roc_auc_score

import cvxmono as cm
from tests.deceptions import RISK, Column
from tests.forgery import forged
from tests.streams import feed, linear, turning

X, Y = turning(np.zeros(20_000), 0)
POOR, FAIR, GOOD = (LogisticRegression().fit(X[-rows:], Y[-rows:]) for rows in (20, 60, 5000))
SEGMENTS = np.array(["north", "south", "east"])[np.random.default_rng(0).integers(3, size=20_000)]


@pytest.mark.parametrize("task", ["classes", "targets"])
@pytest.mark.parametrize("extra", ["nothing", "weights", "groups", "guardrails"])
def test_a_referee_that_is_fed_a_gates_predictions_takes_the_same_decisions(task, extra):
    rows, y = (X[:6000], Y[:6000].copy()) if task == "classes" else linear(6000, 0.5, 0, columns=10)
    kind, risk = (LogisticRegression, "proper") if task == "classes" else (Ridge, "squared")
    models = {f"v{number}": kind().fit(rows[-size:], y[-size:]) for number, size in enumerate([15, 40, 900, 20])}
    y[4000:] = 1 - y[4000:]
    terms = {"tolerance": 0.02, "guardrails": [cm.Guardrail(0.2, per_segment=True)]} if extra == "guardrails" else {}
    gate, referee = cm.Gate(models["v0"], name="v0", **terms), cm.Referee("v0", risk, **terms)
    columns = {"weights": {"sample_weight": 1 + X[:, 0] ** 2}, "groups": {"groups": np.arange(6000) // 2}}.get(
        extra, {}
    )
    for turn, start in enumerate(range(0, 4800, 400)):
        if (name := f"v{turn + 1}") in models:
            gate.challenge(models[name], name)
            referee.challenge(name)
        batch = slice(max(start - 50, 0), start + 400)
        given = {key: each[batch] for key, each in (columns | {"ids": np.arange(6000), "segments": SEGMENTS}).items()}
        ask = "predict_proba" if task == "classes" else "predict"
        gate.observe(rows[batch], y[batch], **given)
        referee.observe({name: getattr(each, ask)(rows[batch]) for name, each in models.items()}, y[batch], **given)
        referee = pickle.loads(pickle.dumps(referee))
    assert gate.history.to_json() == referee.history.to_json() and gate.name == referee.name
    assert referee.verify().promotions and referee.history.alarms


@pytest.mark.parametrize("table", [dict, pd.DataFrame, pl.DataFrame])
def test_a_promotion_gives_both_losses_and_the_gain_in_the_usual_units(table):
    old, new = (np.clip(each.predict_proba(X[:2000])[:, 1], 0.02, 0.98) for each in (POOR, GOOD))
    referee = cm.Referee("v1", risk="log_loss", classes=[0, 1]).challenge("v2")
    (won,) = referee.observe(table({"v1": old, "v2": new}), Y[:2000]).history.promotions
    losses = log_loss(Y[:2000], old), log_loss(Y[:2000], new)
    assert (won.served_loss, won.challenger_loss) == pytest.approx(losses) == won.plain_losses
    assert 0 < won.interval[0] < won.gain == pytest.approx(losses[0] - losses[1]) and won.gain < won.interval[1]
    assert list(referee.history.table())[3:7] == ["served_loss", "challenger_loss", "gain", "interval"]


def test_the_auc_is_learnt_from_a_batch_that_is_sorted_by_label():
    order = np.argsort(Y[:4000])
    (won,) = cm.Gate(POOR, "auc").challenge(GOOD).observe(X[order], Y[order]).history.promotions
    plain = [1 - roc_auc_score(Y[:4000], each.decision_function(X[:4000])) for each in (POOR, GOOD)]
    assert won.plain_losses == pytest.approx(plain) and won.interval[0] < plain[0] - plain[1] < won.interval[1]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda referee: referee.observe({"v1": [0.5]}, [1]), r"lacks \['v2'\].*withdraw"),
        (lambda referee: referee.observe({"v1": [0.5], "v2": [0.5, 0.5]}, [1]), "same rows"),
        (lambda referee: referee.observe({"v1": [0.5], "v2": [0.5]}, [1, 0]), "inconsistent"),
        (lambda referee: referee.observe({"v1": [0.5], "v2": [0.5]}, [7]), "unknown label 7"),
        (lambda referee: referee.observe({"v1": [np.nan], "v2": [0.5]}, [1]), "NaN"),
        (lambda referee: referee.observe([0.5], [1]), "must map"),
        (lambda referee: referee.promote("v9", reason="typo"), r"'v9' is not held.*\['v2'\]"),
        (lambda referee: referee.promote("v2", reason=" "), "needs a reason"),
        (lambda referee: referee.rollback(reason="too soon"), "no earlier model"),
        (lambda referee: cm.Referee("v1"), "risk="),
        (lambda referee: cm.Referee("v1", "brier", tolerance=-1), "tolerance"),
        (lambda referee: cm.Referee("v1", "brier", guardrails=[cm.Guardrail(0.1, "squared")]), "regressor"),
        (lambda referee: cm.Guardrail(0.1), "risk= of its own"),
    ],
)
def test_bad_input_is_named_and_changes_nothing(call, message):
    referee = cm.Referee("v1", "log_loss").challenge("v2")
    before = pickle.dumps(referee)
    with pytest.raises(cm.InputError, match=message):
        call(referee)
    assert pickle.dumps(referee) == before


@pytest.mark.parametrize("tolerance", [0, 0.05])
@pytest.mark.parametrize("true_gain", [-0.02, 0.0, 0.05])
def test_intervals_hold_the_true_gain_at_every_look_and_exclude_zero_for_a_strict_promotion(true_gain, tolerance):
    missed = 0
    for seed in range(25):
        rng, intervals = np.random.default_rng(seed), []
        gate = cm.Gate(Column(0), cm.AbsoluteError(2.0), delta=0.3, tolerance=tolerance).challenge(Column(1))
        while (duels := gate.status().duels) and len(intervals) < 12:
            intervals.append(duels[0].interval or (-1, 1))
            gate.observe(rng.beta(1, 3, (80, 2)) + np.array([0.1, 0.1 - true_gain]), np.zeros(80))
        intervals += [each.interval for each in gate.history[1:] if each.interval]
        missed += not all(low <= true_gain <= high for low, high in intervals)
        assert tolerance or all(each.interval[0] > 0 for each in gate.history.promotions)
    assert missed <= 25 * 2 * 0.092  # twice the stake


@pytest.mark.parametrize(("gain", "deviation"), [(0.1, 0.3), (0.01, 0.05), (0.01, 0.15), (0.001, 0.02), (0.001, 0.001)])
def test_the_planner_is_near_the_median_duel(gain, deviation):
    planned, lengths = cm.rows_needed(cm.Betting(), gain, variance=deviation**2), []
    for seed in range(15):
        rng, gate, step = np.random.default_rng(seed), cm.Gate(Column(0), RISK).challenge(Column(1)), planned // 8
        while gate.status().rows < 4 * planned and not gate.history.promotions:
            losses = np.column_stack([np.full(step, 0.5), 0.5 - gain + rng.choice([-deviation, deviation], step)])
            gate.observe(np.column_stack([losses, rng.random(step)]), np.zeros(step))
        lengths.append(gate.status().rows)
    assert 1 / 1.5 < np.median(lengths) / planned < 1.5


def harmful(rows, seed, harm, share=0.1):
    """The served model loses about 0.4 a row. The challenger loses 0.3, but `harm` times 0.4 in one segment."""
    rng = np.random.default_rng(seed)
    segments = np.where(rng.random(rows) < share, "<b>rare</b> & $x$", "others")
    noise = rng.uniform(0.9, 1.1, rows)
    return (
        np.column_stack([0.4 * noise, np.where(segments == "others", 0.3, 0.4 * harm) * noise]),
        np.zeros(rows),
        segments,
    )


def guarded_gate(harm, rows, **options):
    losses, y, segments = harmful(rows, 0, harm, **options)
    gate = cm.Gate(Column(0), RISK, guardrails=[cm.Guardrail(0.05, per_segment=True)], name="v1")
    return gate.challenge(Column(1), "v2").observe(losses, y, segments=segments)


def test_the_status_names_the_guardrail_that_holds_a_challenger_and_the_rows_that_it_needs():
    status = guarded_gate(1.07, 5000).status()
    assert "segment <b>rare</b>" in status.duels[0].held_by and "No number of such rows" in status.reason

    gate = guarded_gate(1.0, 1000)
    needed = gate.status().rows_needed
    assert f"segment <b>rare</b> & $x$, which needs about {needed:,} more rows" in gate.status().reason
    for rows, name in (0.7 * needed, "v1"), (0.6 * needed, "v2"):
        losses, y, segments = harmful(int(rows), int(rows), 1.0)
        assert gate.observe(losses, y, segments=segments).name == name
    with pytest.raises(cm.InputError, match="needs segments="):
        gate.observe(losses + 0.001, y)


def test_the_status_tells_apart_guardrails_of_one_kind():
    def misses(y, said):
        return (y == 1) & (said == 0)

    def yeses(y, said):
        return np.where(said == 1, 1.0, 0.5)

    logged = {"good": GOOD.predict_proba(X[:4000]), "never": np.full(4000, 0.4)}
    guardrails = [cm.Guardrail(0.1, risk=misses), cm.Guardrail(0.1, risk=yeses)]
    referee = cm.Referee("never", classes=[0, 1], guardrails=guardrails).challenge("good")
    status = referee.observe(logged, Y[:4000]).status()
    assert status.duels[0].held_by == "custom risk (2)" and "against 0.5," in status.reason


def test_a_segment_too_rare_to_prove_anything_is_pooled_and_holds_only_a_plainly_worse_challenger():
    gate = guarded_gate(1.0, 8000, share=0.002)
    assert gate.name == "v2" and gate.status().pooled == ("<b>rare</b> & $x$",)
    assert "pooled" in guarded_gate(2.0, 8000, share=0.002).status().duels[0].held_by


def test_a_segment_that_comes_late_gets_a_test_of_its_own_before_any_promotion():
    losses, y, segments = harmful(3000, 0, 1.06, share=0.2)
    gate = cm.Gate(Column(0), RISK, guardrails=[cm.Guardrail(0.05, per_segment=True)]).challenge(Column(1))
    gate.observe(losses[:10] * [1, 0.99], y[:10], segments=["others"] * 10)
    assert not gate.observe(losses[10:], y[10:], segments=segments[10:]).history.promotions


@pytest.mark.parametrize("column", [np.array, pd.Series, pl.Series, lambda cells: pd.DataFrame({"a": cells, "b": 1})])
@pytest.mark.parametrize("labels", [["north", None], [1.0, np.nan]], ids=str)
def test_rows_with_no_segment_are_one_of_their_own(column, labels):
    gate = cm.Gate(POOR, guardrails=[cm.Guardrail(0.1, per_segment=True)]).challenge(GOOD)
    (promotion,) = gate.observe(X[:4000], Y[:4000], segments=column(labels * 2000)).history.promotions
    assert [each.required for each in promotion.guardrails if "(missing)" in each.name] == [True]


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_segments_that_the_first_rows_lack_do_not_cost_a_large_batch_its_promotion(method):
    model = cm.MonotoneClassifier(guardrails=[cm.Guardrail(0.2, per_segment=True)], start=20)
    getattr(model, method)(X, Y, segments=np.random.default_rng(0).integers(15, size=len(Y)))
    assert sum(each.required for each in model.history_.promotions[-1].guardrails) == 15


def test_a_history_proves_each_guardrail_and_a_forger_cannot_drop_one():
    history = cm.History.from_json(guarded_gate(1.0, 5000).history.to_json())
    won = history[-1]
    assert (
        history.verify().promotions == 1
        and min(each.evidence for each in won.guardrails if each.required) > won.threshold
    )
    lax = tuple(replace(each, tolerance=0.5) for each in won.guardrails)
    for guardrails in won.guardrails[1:], lax, (replace(won.guardrails[0], record=None), *won.guardrails[1:]):
        with pytest.raises(cm.CertificateError):
            forged(history, len(history) - 1, replace(won, guardrails=guardrails)).verify()


@pytest.mark.parametrize("convert", [np.array, sparse.csr_array, pl.DataFrame])
@pytest.mark.parametrize("given", [{}, {"sample_weight": 1.0 + Y}, {"groups": np.arange(20_000) // 2}], ids=list)
def test_an_estimator_learns_under_guardrails(convert, given):
    guardrails = [cm.Guardrail(0.3, per_segment=True), cm.Guardrail(0.3, "error" if "groups" in given else "auc")]
    model = cm.MonotoneClassifier(guardrails=guardrails, start=20)
    for rows in slice(4000), slice(4000, 6000):
        columns = {name: each[rows] for name, each in given.items()}
        model = pickle.loads(
            pickle.dumps(model.partial_fit(convert(X[rows]), Y[rows], segments=SEGMENTS[rows], **columns))
        )
    assert len(model.history_.promotions[0].guardrails) == 5 and model.verify().promotions
    assert "in segment north" in repr(model.report())


def test_guardrails_can_be_added_in_mid_stream():
    model = feed(cm.MonotoneClassifier(), X[:60], Y[:60], 30).set_params(
        guardrails=[cm.Guardrail(0.3, per_segment=True)]
    )
    feed(model, X[:5000], Y[:5000], 1000, start=60, segments=SEGMENTS)
    assert model.verify().promotions and len(model.history_.promotions[0].guardrails) == 4


def test_a_tolerance_promotes_a_small_gain_that_no_strict_proof_shows_but_never_a_higher_loss():
    losses = np.random.default_rng(0).uniform(0.3, 0.5, (3000, 2))
    losses[:, 1] += (losses[:, 0] - losses[:, 1]).mean()
    for shift, tolerance, promoted in (-1e-4, 0, False), (-1e-4, 0.05, True), (1e-4, 0.05, False):
        gate = cm.Gate(Column(0), RISK, tolerance=tolerance).challenge(Column(1))
        assert gate.observe(losses + np.array([0, shift]), np.zeros(3000)).verify().promotions == promoted


@pytest.mark.parametrize("rows", [0, 3000])
def test_steps_by_hand_are_sealed_and_reported_as_unproved(rows, tmp_path):
    gate = cm.Gate(GOOD, name="v1").challenge(POOR, "v2").challenge(FAIR, "v3")
    if rows:
        gate.observe(X[:rows], Y[:rows])
    gate.promote("v2", reason="a legal order").save(tmp_path / "gate.pickle")
    gate = cm.Gate.load(tmp_path / "gate.pickle")
    assert np.array_equal(gate.predict(X), POOR.predict(X)) and not gate.history.promotions
    assert gate.rollback(reason="it was lifted").observe(X[3000:4000], Y[3000:4000]).name == "v1"

    history = cm.History.from_json(gate.history.to_json())
    audit = history.verify()
    assert audit.unproved == 2 and "unproved. Its reason: a legal order" in " ".join(audit.unchecked)
    place = history.index(history.unproved[0])
    with pytest.raises(cm.CertificateError, match="seal"):
        cm.History([*history[:place], replace(history[place], note="routine"), *history[place + 1 :]]).verify()


def test_only_a_few_earlier_models_are_kept_and_an_estimator_learns_on_after_a_rollback():
    referee = cm.Referee(0, "brier")
    for name in range(1, 9):
        referee.challenge(name).promote(name, reason="a test")
    assert [referee.rollback(reason="a test").name for _ in range(5)] == [7, 6, 5, 4, 3]
    with pytest.raises(cm.InputError, match="no earlier model"):
        referee.rollback(reason="a test")
    assert referee.promote(8, reason="a rollback can be undone").name == 8

    model = cm.MonotoneClassifier().partial_fit(X[:50], Y[:50])
    first = model.coef_
    assert np.array_equal(model.partial_fit(X[50:2000], Y[50:2000]).rollback(reason="complaints").coef_, first)
    assert model.partial_fit(X[2000:5000], Y[2000:5000]).verify().promotions == 2
    model.certificate_.verify(*model.training_rows())


def test_an_alarm_rings_once_for_a_batch_and_says_what_moved():
    rows, y = linear(9000, 1.0, 0, columns=3)
    model = feed(cm.MonotoneRegressor(), rows, y + 3 * (np.arange(9000) >= 6000), 3000)
    (alarm,) = model.history_.alarms
    assert alarm.change == 6000 and alarm.plain_losses == pytest.approx((1, 10), rel=0.1)
    assert "the squared error went from" in alarm.note and "truth less prediction" in alarm.note


def test_a_batch_of_shuffled_labels_does_not_put_a_model_of_itself_in_service():
    y = Y[:12_000].copy()
    y[10_000:] = np.random.default_rng(0).permutation(y[10_000:])
    model, refit = feed(cm.MonotoneClassifier(), X[:12_000], y, 2000), cm.RobustClassifier().fit(X[:12_000], y)
    ours, theirs = (log_loss(Y[-5000:], each.predict_proba(X[-5000:])) for each in (model, refit))
    assert ours < 1.1 * theirs


def test_names_reasons_and_segments_stay_text_in_the_report(tmp_path):
    attack = "</td></text><script>alert(1)</script>"
    gate = guarded_gate(1.0, 5000).challenge(Column(0), attack)
    losses, y, segments = harmful(50, 1, 1.0)
    gate.observe(losses, y, segments=segments).promote(attack, reason=attack + " {0}").report().save(
        tmp_path / "r.html"
    )
    tags, texts = set(), []

    class Reader(HTMLParser):
        def handle_starttag(self, tag, attributes):
            tags.add(tag)

        def handle_data(self, data):
            texts.append(data)

    Reader().feed((tmp_path / "r.html").read_text(encoding="utf-8"))
    assert "svg" in tags and not tags & {"script", "b"}
    assert all(part in "".join(texts) for part in (attack + " {0}", "Assumptions", "Not checked", "unproved"))
    assert "first model" in repr(cm.Gate(POOR).report())


def missing_by(errors, y):
    return {name: y + each for name, each in errors.items()}


@pytest.mark.parametrize(("factor", "winner"), [(2.0, "old"), (0.7, "new")])
def test_a_segment_with_large_errors_is_not_hidden_by_the_cap_of_all_rows(factor, winner):
    rng = np.random.default_rng(0)
    referee = cm.Referee("old", "squared", guardrails=[cm.Guardrail(0.5, per_segment=True)]).challenge("new")
    for _ in range(10):
        large, y, noise = rng.random(2000) < 0.02, 10 * rng.normal(size=2000), rng.normal(size=(2, 2000))
        errors = {"old": np.where(large, 12, 2) * noise[0], "new": np.where(large, 12 * factor**0.5, 0.5) * noise[1]}
        referee.observe(missing_by(errors, y), y, segments=np.where(large, "large", "small"))
    assert referee.name == winner and "a higher cap on the squared error in segment large" in str(referee.report())
    result = (referee.status().duels or referee.history.promotions)[-1].guardrails[0]
    assert result.served_loss == pytest.approx(144, rel=0.35)
    assert result.challenger_loss == pytest.approx(144 * factor, rel=0.35)


def test_a_guardrail_holds_a_challenger_whose_harm_lies_beyond_the_cap():
    rng = np.random.default_rng(0)
    y, noise = rng.normal(size=(2, 20_000))
    errors = {"old": noise, "new": np.where(rng.random(20_000) < 0.005, 40, noise / 2)}
    referee = cm.Referee("old", "absolute", guardrails=[cm.Guardrail(0.02, risk="squared")]).challenge("new")
    (duel,) = referee.observe(missing_by(errors, y), y).status().duels
    assert duel.evidence > duel.threshold and duel.held_by == "squared error"
    assert duel.guardrails[0].plain_losses == pytest.approx([np.mean(each[100:] ** 2) for each in errors.values()])


def test_a_segment_gets_a_test_once_its_share_passes_the_limit():
    referee = cm.Referee("a", cm.AbsoluteError(3), guardrails=[cm.Guardrail(0.05, per_segment=True, min_share=0.05)])
    rng = np.random.default_rng(0)
    for rare_rows in [1] + [6] * 20:
        y = rng.normal(size=100)
        referee.observe({"a": y / 2}, y, segments=np.arange(100) < rare_rows)
    assert referee.status().pooled == ()


def test_the_report_gives_the_terms_under_which_the_served_model_won():
    rows, y = linear(3000, 1.0, 0)
    model = feed(cm.MonotoneRegressor(tolerance=0.05), rows[:2000], y[:2000], 100)
    assert "that it is less than 5% worse" in str(model.report())
    model.set_params(risk="absolute", tolerance=0.0).partial_fit(rows[2000:2030], y[2000:2030])
    served = str(model.report()).partition("\n\n")[0]
    assert "absolute" not in served and "an earlier risk" in served and "less than 5% worse" in served


def test_a_step_by_hand_is_not_lost_when_the_history_is_trimmed():
    model = cm.MonotoneClassifier(window=200).partial_fit(X[:200], Y[:200]).challenge(GOOD, "good")
    model.promote("good", reason="by hand")
    for number in range(1100):
        model.challenge(POOR, number).withdraw(number)
    model.partial_fit(X[200:230], Y[200:230])
    assert not model.history_.unproved and model.verify().unproved == 1
    assert str(model.report()).split()[2:4] == ["model", "good"]
