"""Monotone estimators that earlier releases stored, and what a new pickle may name."""

import gzip
import io
import pickle

import numpy as np
import pytest

import cvxmono as cm
from tests.saved import drifting, production
from tests.saved.streams import FILE, cases, rows
from tests.streams import feed

SAVED = pickle.loads(gzip.decompress(FILE.read_bytes()))
pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")


def needs(library, release):
    """The files also hold objects of other libraries, which their earlier releases cannot open."""
    pytest.importorskip(library, minversion=release)


def names_in(data):
    """The names from this package that a pickle needs."""
    found = set()

    class Reader(pickle.Unpickler):
        def find_class(self, module, name):
            found.add(f"{module}.{name}")
            return super().find_class(module, name)

    Reader(io.BytesIO(data)).load()
    return {name for name in found if name.startswith("cvxmono")}


PUBLIC = {"cvxmono.storage.blank", *(f"cvxmono.{name}" for name in cm.__all__)}


@pytest.mark.parametrize("name", SAVED)
def test_a_stored_model_opens_whole_and_goes_on_learning(name):
    if name == "table":
        needs("pandas", "2.3")
    (data, facts), (_, kind, task, count) = SAVED[name], cases()[name]
    model, (X, y) = pickle.loads(data), rows(kind, task)
    risk = model.risk_ if count else None
    if count:
        predictions, table, duels = facts
        assert model.predict(X[:30]).tolist() == pytest.approx(predictions.tolist())
        assert table.items() <= model.history_.table().items() and len(model.status().duels) == duels
        assert np.array_equal(model.rows_seen()[1], y[:count]) and model.rows_seen()[0].shape == X[:count].shape
        audit = model.verify()
        assert ("without a seal" in repr(audit)) == bool(model.history_)
        with pytest.warns(cm.CvxmonoWarning, match=f"Skipped {count} rows"):
            model.partial_fit(X[: count + 5], y[: count + 5])
    promotions, seen = (len(model.history_.promotions), count + 5) if count else (0, 0)

    model = pickle.loads(data := pickle.dumps(model.set_params(shuffle=False).partial_fit(X[seen:], y[seen:])))
    assert names_in(data) <= PUBLIC
    assert model.n_samples_seen_ == 2500 and model.score(X[-500:], y[-500:]) > 0.8
    assert len(model.history_.promotions) > promotions and risk in (None, model.risk_)
    assert model.verify().promotions == cm.History.from_json(model.history_.to_json()).verify().promotions


def test_a_duel_that_was_live_in_the_file_ends_with_a_whole_proof():
    model, (X, y) = pickle.loads(SAVED["live duel"][0]), rows("dense", "targets")
    (duel,), first = model.status().duels, model.estimator_
    promotion = model.partial_fit(X[170:249], y[170:249]).history_.promotions[0]
    assert duel.rows and promotion.trained_on == duel.trained_on and not promotion.certificate.legacy
    fresh = model.rows_seen(promotion.trained_on, promotion.rows)
    promotion.certificate.verify(model.risk_.losses(first, *fresh) - model.risk_.losses(model.estimator_, *fresh))


def test_models_that_were_stored_in_mid_drift_open_whole_and_follow_the_next_change():
    data, (predictions, table, gate_table) = pickle.loads(gzip.decompress(drifting.FILE.read_bytes()))
    (model, gate, solution), (X, y), stored = pickle.loads(data).values(), drifting.rows(), drifting.STORED
    assert model.predict(X[:30]) == pytest.approx(predictions) and np.array_equal(model.rows_seen()[1], y[:stored])
    assert table.items() <= model.history_.table().items() and gate_table.items() <= gate.history.table().items()
    assert model.status().duels and model.history_.alarms and solution.value == solution.certificate.upper

    feed(model, X, y, 100, start=stored).verify()
    assert model.history_.alarms[-1].rows > 1500 and model.score(X[-500:], y[-500:]) > 0.8
    assert gate.observe(X[stored:1500], y[stored:1500]).name == "second" and gate.verify().promotions == 1


PRODUCTION = pickle.loads(gzip.decompress(production.FILE.read_bytes()))


@pytest.mark.parametrize("name", PRODUCTION)
def test_what_release_0_2_1_stored_opens_whole_and_goes_on(name):
    if name.endswith(("gate", "incumbent")):
        needs("sklearn", "1.8")
    data, (chances, table, audit_file, duels) = PRODUCTION[name]
    subject, (X, _, _) = pickle.loads(data), production.rows()
    assert subject.predict_proba(X[:10]) == pytest.approx(chances)
    if name == "export":
        return
    history = subject.history if isinstance(subject, cm.Gate) else subject.history_
    assert table.items() <= history.table().items() and len(subject.status().duels) == duels
    assert cm.History.from_json(audit_file).verify().promotions == len(history.promotions)

    subject = pickle.loads(data := pickle.dumps(production.feed(name, subject, subject.status().rows, 4000)))
    assert names_in(data) <= PUBLIC and subject.status().rows == 4000
    audit = subject.verify()
    assert name in ("pac-bayes", "ids in ns") or audit.promotions > len(history.promotions)
    later = subject.history if isinstance(subject, cm.Gate) else subject.history_
    assert cm.History.from_json(later.to_json()).verify().promotions == audit.promotions


def test_a_duel_that_was_stored_between_two_looks_keeps_every_gain():
    needs("sklearn", "1.8")
    gate, (X, y, _) = pickle.loads(PRODUCTION["gate"][0]), production.rows()
    first = gate.model
    (won,) = production.feed("gate", gate, production.STORED, 1500).history.promotions
    rows = X[won.opened : won.rows], y[won.opened : won.rows]
    won.certificate.verify(gate.risk.losses(first, *rows) - gate.risk.losses(gate.model, *rows))
    assert won.opened == 685 and won.interval[0] > 0


def test_a_stored_gate_still_knows_its_last_batch():
    gate = pickle.loads(PRODUCTION["gate"][0])
    with pytest.warns(cm.CvxmonoWarning, match="Skipped 100 rows"):
        production.feed("gate", gate, 500, 600)


@pytest.mark.parametrize("name", ["ids in us", "ids in ns"])
@pytest.mark.parametrize("unit", ["s", "us", "ns"])
def test_stored_timestamps_are_the_same_ids_in_any_unit(name, unit):
    model, (X, y, _) = pickle.loads(PRODUCTION[name][0]), production.rows()
    ids = production.MOMENTS.astype(f"M8[{unit}]")
    kept = len(model.partial_fit(X[500:750], y[500:750], ids=ids[500:750]).rows_seen()[1])
    assert model.n_samples_seen_ == 750 and len(model.forget(ids[600:610]).rows_seen()[1]) == kept - 10


def test_a_stored_default_model_checks_the_names_of_its_columns():
    model, (X, _) = pickle.loads(SAVED["frame"][0]), rows("frame", "classes")
    with pytest.raises(ValueError, match="order"):
        model.estimator_.predict(X[X.columns[::-1]])


def test_a_gate_and_an_exported_model_name_nothing_internal():
    X, y = rows("table", "classes")
    model = cases()["table"][0].fit(X, y, np.ones(2500), groups=np.arange(2500) // 2, ids=np.arange(2500))
    gate = cm.Gate(model.export()).challenge(model.estimator_, "next").observe(X, y)
    for each in model, model.export(), gate, model.status(), model.history_:
        assert names_in(pickle.dumps(each)) <= PUBLIC
