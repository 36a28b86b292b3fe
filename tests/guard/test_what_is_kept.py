"""No byte of a forgotten row stays in a pickle, and an export holds no row or certificate at any depth."""

import io
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule
from sklearn.calibration import CalibratedClassifierCV
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import cvxmono as cm
from tests.streams import turning

X, Y = turning(np.zeros(2000), 0, columns=3)
pytestmark = pytest.mark.filterwarnings("ignore::cvxmono.CvxmonoWarning")

TABLES = {
    "pandas": pd.DataFrame,
    "pandas category": lambda columns: pd.DataFrame(columns).astype({"town": "category"}),
    "polars": pl.DataFrame,
    "polars category": lambda columns: pl.DataFrame(columns).cast({"town": pl.Categorical}),
    "Arrow": pa.table,
    "Arrow dictionary": lambda columns: pa.table(columns | {"town": pa.array(columns["town"]).dictionary_encode()}),
}


def pipeline():
    return make_pipeline(cm.TableEncoder(), Ridge())


@pytest.mark.parametrize("way", ["forget", "window", "correction"])
@pytest.mark.parametrize("kind", TABLES)
def test_no_text_stays_of_rows_that_are_gone_or_were_never_passed(kind, way):
    towns = [f"a town with a long name {number % 4}" for number in range(1000)]
    towns[20], towns[990] = "the secret of a forgotten row", "the secret of a row that was never passed"
    table = TABLES[kind]({"x": X[:1000, 0], "town": towns})
    model = cm.MonotoneRegressor(pipeline(), window=500 if way == "window" else None)
    for start in range(0, 600, 100):
        model.partial_fit(table[start : start + 100], X[start : start + 100, 1], ids=np.arange(start, start + 100))
        assert start or (b"forgotten row" in pickle.dumps(model) and b"never passed" not in pickle.dumps(model))
    before = model.predict(table[100:900])
    if way == "forget":
        model.forget([20])
    elif way == "correction":
        model.partial_fit(table[24:25], [0.0], ids=[20])
    saved = pickle.dumps(model)
    assert b"secret" not in saved and b"secret" not in pickle.dumps(model.export())
    assert np.array_equal(pickle.loads(saved).predict(table[100:900]), before)


def parts_of(subject):
    """The types of the objects in its pickle."""
    found = set()

    class Writer(pickle.Pickler):
        def persistent_id(self, part):
            found.add(type(part))

    Writer(io.BytesIO()).dump(subject)
    return found


def test_an_export_holds_no_row_and_no_certificate_at_any_depth():
    inner = cm.MonotoneClassifier().fit(X[:1000], Y[:1000])
    models = [
        cm.MonotoneClassifier(incumbent=inner).partial_fit(X[1000:1100], Y[1000:1100]),
        cm.MonotoneClassifier(CalibratedClassifierCV(cm.RobustClassifier(), cv=2)).partial_fit(X, Y),
        cm.MonotoneClassifier(incumbent=make_pipeline(inner)).partial_fit(X[1000:1100], Y[1000:1100]),
    ]
    for model in models:
        exported = model.export()
        assert cm.Certificate in parts_of(model) and cm.Certificate not in parts_of(exported)
        assert X[5].tobytes() not in pickle.dumps(exported)
        assert np.array_equal(exported.predict_proba(X), model.predict_proba(X))


def test_forget_drops_the_certificate_of_a_challenger_from_outside():
    model = cm.MonotoneClassifier().partial_fit(X[:500], Y[:500], ids=np.arange(500))
    model.challenge(cm.RobustClassifier(l2=1.0).fit(X[:500], Y[:500]), "outside")
    assert cm.Certificate not in parts_of(model.forget([3]))


class Stream(RuleBasedStateMachine):
    """Every call on an estimator, beside a plain list of the rows that should be kept and should be evidence."""

    @initialize(
        kind=st.sampled_from(list(TABLES)),
        window=st.sampled_from([None, 150]),
        grouped=st.booleans(),
        shuffle=st.booleans(),
    )
    def start(self, kind, window, grouped, shuffle):
        self.table, self.grouped = TABLES[kind], grouped
        # A window over shuffled rows would keep a random part of a batch, so its batches stay below the size for that.
        self.largest = 40 if window and shuffle else 260
        self.model = cm.MonotoneRegressor(pipeline(), cm.SquaredError(20.0), window=window, shuffle=shuffle)
        self.rng = np.random.default_rng(0)
        self.targets, self.weights = {}, {}  # by ID, as last given
        self.positions, self.gone = [], set()  # the ID at each position, or None once that row is dropped
        self.opens_unit = []
        self.names = 0
        self.learn(size=60, weighted=False, overlap=0)

    def rows(self, ids):
        x = np.sin(np.array(ids) * 12.9898)
        return self.table({"x": x, "town": [f"town {n % 3}" if n % 5 else f"secret of row {n} alone" for n in ids]})

    def give(self, ids):
        given = {"groups": np.array(ids) // 3} if self.grouped else {}
        y, weights = ([values[n] for n in ids] for values in (self.targets, self.weights))
        self.model.partial_fit(self.rows(ids), y, sample_weight=weights, ids=ids, **given)

    @property
    def kept(self):
        latest = self.positions[-(self.model.window or len(self.positions)) :]
        return [n for n in latest if n is not None]

    @rule(size=st.sampled_from([1, 4, 30, 260]), weighted=st.booleans(), overlap=st.sampled_from([0, 20]))
    def learn(self, size, weighted, overlap):
        first = len(self.targets)
        new = list(range(first, first + (min(size, self.largest) if first else size)))
        for n in new:
            self.targets[n] = 2 * np.sin(n * 12.9898) + n % 3 + self.rng.normal()
            self.weights[n] = 1.0 + weighted * (n % 2)
        self.give(list(range(max(first - overlap, 0), first)) + new)
        # The order of learning is the estimator's choice, but not which rows are added or how many units they make.
        order = {target: n for n, target in self.targets.items()}
        added = [order[target] for target in self.model.rows_seen(len(self.positions))[1]]
        assert set(added) <= set(new) and (len(added) == len(new) or len(new) > self.model.window)
        added = [n for n in new if n not in added] + added
        groups = {n // 3 for n in range(first)}
        for n in added:
            self.opens_unit.append(not self.grouped or n // 3 not in groups)
            groups.add(n // 3)
        self.positions += added

    @precondition(lambda self: self.kept)
    @rule(data=st.data())
    def correct(self, data):
        n = data.draw(st.sampled_from(self.kept))
        self.targets[n] += 0.37
        self.give([n])

    @precondition(lambda self: len(self.kept) > 60)
    @rule(data=st.data())
    def forget(self, data):
        ids = data.draw(st.sets(st.sampled_from([n for n in self.kept if n % 5 == 0]), min_size=1, max_size=4))
        self.model.forget(ids)
        self.gone |= ids
        self.positions = [None if n in ids else n for n in self.positions]

    @rule()
    def challenge(self):
        self.names += 1
        ids = list(range(-300, 0, 1))
        model = pipeline().fit(self.rows(ids), 2 * np.sin(np.array(ids) * 12.9898) + np.array(ids) % 3)
        self.model.challenge(model, f"v{self.names}")

    @rule()
    def retrain(self):
        self.model.retrain()

    @rule(alpha=st.sampled_from([0.1, 100.0]), tolerance=st.sampled_from([0.0, 0.05]))
    def set_params(self, alpha, tolerance):
        self.model.set_params(estimator__ridge__alpha=alpha, tolerance=tolerance)

    @rule()
    def save_and_open(self):
        self.model = pickle.loads(pickle.dumps(self.model))

    @rule()
    def export(self):
        rows = self.rows([1, 2, 3])
        exported = pickle.dumps(self.model.export())
        assert all(f"secret of row {n} alone".encode() not in exported for n in self.gone)
        assert np.array_equal(pickle.loads(exported).predict(rows), self.model.predict(rows))

    @invariant()
    def the_right_rows_are_kept_and_nothing_of_the_others(self):
        assert self.model.n_samples_seen_ == len(self.positions)
        assert self.model.rows_seen()[1].tolist() == [self.targets[n] for n in self.kept]
        saved = pickle.dumps(self.model)
        for n in {n for n in self.targets if n % 5 == 0} - set(self.kept):
            assert f"secret of row {n} alone".encode() not in saved
        assert all(np.float64(self.targets[n]).tobytes() not in saved for n in self.gone)

    @invariant()
    def each_duel_counts_the_units_that_came_after_it_opened_and_no_others(self):
        self.model.verify()
        for decision in self.model.history_:
            if record := decision.certificate or decision.receipt:
                assert record.rows == sum(self.opens_unit[decision.opened : decision.rows])
                assert decision.training is None or decision.training[1] <= decision.opened


TestStream = Stream.TestCase
TestStream.settings = settings(max_examples=30, stateful_step_count=16)


def test_the_record_of_a_challengers_fault_quotes_no_cell():
    table = pd.DataFrame({"town": np.where(X[:, 0] > 0, "north", "south")})
    strict = make_pipeline(OneHotEncoder(), LogisticRegression()).fit(table, Y)
    table.loc[550, "town"] = "Atlantis"
    model = cm.MonotoneClassifier(make_pipeline(OneHotEncoder(handle_unknown="ignore"), LogisticRegression()))
    model.partial_fit(table[:500], Y[:500], ids=range(500)).challenge(strict)
    model.partial_fit(table[500:600], Y[500:600], ids=range(500, 600)).forget(550)
    assert "unknown categories" in model.history_[-1].note
    assert b"Atlantis" not in pickle.dumps(model)


def test_a_tolerance_can_be_set_once_every_row_is_forgotten():
    model = cm.MonotoneClassifier().partial_fit(X[:500], Y[:500]).forget(rows=range(500))
    assert model.set_params(tolerance=0.02).partial_fit(X[500:900], Y[500:900]).history_.rescalings[0].tolerance == 0.02
