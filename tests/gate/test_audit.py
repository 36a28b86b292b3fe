"""A history proves its promotions, and no forgery of one field passes."""

import json
import subprocess
import sys
from dataclasses import fields, replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.dummy import DummyRegressor

import cvxmono as cm
from cvxmono.gate.record.certificate import condense, growth
from cvxmono.gate.record.decision import SEALED
from cvxmono.gate.referee.bets import Bets
from cvxmono.gate.referee.ledger import Duel, Place
from cvxmono.storage import files
from tests.duels import BROKEN, SCENARIOS, Simulation
from tests.forgery import forged
from tests.streams import feed, linear, turning


@pytest.fixture(scope="module")
def model():
    X, y = linear(6000, 0.3, 0, columns=8)
    y[2000:] *= -1
    model = feed(cm.MonotoneRegressor(start=50), X[:1000], y[:1000], 500).challenge(DummyRegressor().fit(X, y), "mean")
    model = feed(model, X, y, 500, start=1000)
    assert {"started", "promoted", "rejected", "alarm", "rescaled"} == {each.verdict for each in model.history_}
    return model


def others(value):
    """Other values of the same kind."""
    if isinstance(value, bool):
        return [not value]
    if isinstance(value, int | float):
        return [value + 1, value / 2 - 0.01] if np.isfinite(value) else [20.0]
    if isinstance(value, np.ndarray):
        return [value * 0.9, value[: len(value) // 2], value + np.eye(len(value))[0] / 200] if len(value) else []
    if isinstance(value, str):
        return ["promoted" if value == "rejected" else "rejected", None]
    return [1] if value is None else [((1, 2.0),) if isinstance(value, tuple) else None]


def refused(history, *rows):
    try:
        history.verify(*rows)
    except cm.CertificateError:
        return True
    return False


def test_a_whole_run_verifies_with_its_fits(model):
    audit = model.history_.verify(*model.rows_seen())
    assert audit == model.verify() and audit.promotions == len(model.history_.promotions) > 1
    assert 0 < audit.fits <= sum(each.fit_certificate is not None for each in model.history_)
    assert model.history_.verify().fits == 0 and "no rows given" in repr(model.history_.verify())
    X, y = model.rows_seen()
    assert refused(model.history_, X, y + 1e-3)


def test_an_edit_of_any_field_of_any_decision_is_caught(model):
    history, tried = model.history_, 0
    for index, decision in enumerate(history):
        for name in {field.name for field in fields(decision)} - {"fit_certificate"}:
            for value in others(getattr(decision, name)):
                edited = cm.History([*history[:index], replace(decision, **{name: value}), *history[index + 1 :]])
                assert refused(edited), (index, name, value)
                tried += 1
        assert index == len(history) - 1 or refused(cm.History(history[:index] + history[index + 1 :]))
    assert tried > 20 * len(history) and {"rows", "note", "label"} <= set(SEALED)


def test_an_edit_of_any_field_of_a_duels_record_is_caught(model):
    history = model.history_
    for index, decision in enumerate(history):
        name = "certificate" if decision.verdict == "promoted" else "receipt"
        for field in fields(record) if (record := getattr(decision, name)) and record.rows > 30 else ():
            for value in others(getattr(record, field.name)):
                # Only the seal shows these two: they may be about a duel that is still live, or about a tie.
                sealed = field.name in ("held", "settled")
                edited = replace(decision, **{name: replace(record, **{field.name: value})})
                plain = cm.History([*history[:index], edited, *history[index + 1 :]])
                assert refused(plain if sealed else forged(history, index, edited)), (index, field.name, value)


def test_a_forger_who_mends_the_seals_cannot_promote_a_loser_or_hide_a_loss(model):
    history = model.history_
    lost = [index for index, each in enumerate(history) if each.receipt and each.evidence < 0.9]
    for index in lost:
        loser = history[index]
        won = {"verdict": "promoted", "receipt": None, "threshold": 1 / 0.999, "radius": 1e-3 / loser.receipt.rows}
        assert refused(forged(history, index, replace(loser, **won, certificate=replace(loser.receipt, stake=0.999))))
    assert lost and refused(forged(history, lost[0]))
    promotion = history.promotions[-1]
    wrong = replace(promotion, fit_certificate=history[0].fit_certificate)
    assert refused(forged(history, history.index(promotion), wrong), *model.rows_seen())


def test_the_record_of_a_duel_that_did_not_win_proves_nothing():
    runs = (list(Simulation(SCENARIOS["near-ties"], seed).drivers(cm.Betting(), 10**4))[-1] for seed in range(10))
    receipts = [each.receipt for run in runs for each in run.history if each.receipt and each.evidence < each.threshold]
    timid = Bets.placed(np.array([0.01]), np.ones(1)).after(np.full(50, 0.2))
    lucky = Duel(1, 0, 0, 0.04, (), Place(0, 0, 0)).certificate(timid, 0.05)
    assert lucky.divergence > lucky.radius  # the best bet in hindsight would have won, but it was not placed
    for receipt in lucky, *receipts:
        receipt.check()
        with pytest.raises(cm.CertificateError, match="short of the threshold"):
            receipt.verify()


@pytest.mark.parametrize("fault", ["whole refund", "uncapped refund"])
def test_a_rule_that_overspends_fails_the_audit(fault):
    def history(rule):
        return list(Simulation(SCENARIOS["a real gain, then near-ties"], 0).drivers(rule, 10**4))[-1].history

    assert refused(history(BROKEN[fault])) and not refused(history(cm.Betting()))


@given(st.integers(0, 1000), st.sampled_from([1e-14, 1e-4, 0.1, 1.0]))
def test_condensed_gains_keep_their_mean_and_never_raise_the_evidence(seed, size):
    gains = np.clip(size * np.random.default_rng(seed).standard_cauchy(500), -1, 1)
    bets, (points, counts) = np.array([0.995, 0.3, 1e-3]), condense(gains, None)
    exact = np.log1p(np.outer(bets, gains)).sum(axis=1)
    assert counts.sum() == pytest.approx(500) and points @ counts == pytest.approx(gains.sum(), abs=1e-12)
    assert growth(bets, gains, None) == pytest.approx(exact, abs=1e-11)
    assert np.all(growth(bets, points, counts) <= exact + 1e-11)


def test_another_process_verifies_the_file_with_no_model(model, tmp_path):
    model.history_.save(path := tmp_path / "audit.json")
    code = "import sys, cvxmono as cm; print(cm.History.load(sys.argv[1]).verify().promotions)"
    found = subprocess.run([sys.executable, "-c", code, path], capture_output=True, text=True, check=True)
    assert int(found.stdout) == len(model.history_.promotions)
    again = cm.History.load(path)
    assert again.table() == model.history_.table() and again.to_json() == model.history_.to_json()
    assert "slopes" not in path.read_text()


def test_a_file_that_is_edited_is_refused_whether_or_not_its_digest_is_mended(model):
    text, rng = model.history_.to_json(), np.random.default_rng(0)
    for damaged in text[:-9], text.replace("promoted", "rejected", 1), text.replace('"version": 2', '"version": 9'):
        with pytest.raises(cm.CertificateError):
            cm.History.from_json(damaged)
    for _ in range(120):
        content = json.loads(text)["history"]
        part = content[rng.integers(len(content))]
        part = part.get("certificate", part) if rng.random() < 0.5 else part
        key, value = rng.choice(list(part)), [None, "x", -1, 10**400, [], {}, [[1]]][rng.integers(7)]
        if part[key] != value and key not in ("condensed", "legacy", "settled"):
            part[key] = value
            with pytest.raises(cm.CertificateError):
                cm.History.from_json(files.dumps("history", 2, content)).verify()


def test_a_history_under_another_rule_says_what_its_file_cannot_show():
    run = cm.learn_finite([[1, 1], [0, 0.5]], [0, 1] * 200, rule="pac-bayes", schedule=1.5)
    audit = cm.History.from_json(run.history.to_json()).verify()
    assert audit.promotions == 1 and "PacBayesRule" in audit.unchecked[0]


@pytest.mark.parametrize("period", [1000, 10**6])
def test_a_window_bounds_the_history_and_what_is_left_verifies(monkeypatch, period):
    monkeypatch.setattr("cvxmono.estimators.monotone.stream.LONGEST_HISTORY", 30)
    X, y = turning(np.pi * (np.arange(16_000) // period), 0, columns=3)
    model = cm.MonotoneClassifier(window=500)
    for start in range(0, 16_000, 250):
        model.partial_fit(X[start : start + 250], y[start : start + 250]).retrain().history_.verify()
    assert len(model.history_) <= 33 and model.history_[1].verdict == "trimmed"
    assert "dropped" in repr(model.history_.verify(*model.rows_seen()))
    cm.History.from_json(model.history_.to_json()).verify()
