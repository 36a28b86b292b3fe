"""One intake tells fresh rows from repeats and corrections, for a referee, a gate and an estimator alike."""

import datetime
import pickle
import uuid
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.tree import DecisionTreeClassifier

import cvxmono as cm
from tests.streams import feed, turning

X, Y = turning(np.zeros(8000), 0, columns=5, strength=1.5)
IDS = np.arange(8000)
FIRST = LogisticRegression().fit(X[-2000:], Y[-2000:])


class Subject:
    """A gate, a referee or an estimator behind one interface."""

    def __init__(self, kind):
        self.kind = kind
        self.inner = {
            "gate": lambda: cm.Gate(FIRST),
            "referee": lambda: cm.Referee("first", classes=[0, 1]),
            "estimator": lambda: cm.MonotoneClassifier(incumbent=FIRST),
        }[kind]()

    def take(self, X, y, **given):
        """How many rows were taken as fresh."""
        before = self.rows
        with warnings.catch_warnings(action="ignore", category=cm.CvxmonoWarning):
            if self.kind == "estimator":
                self.inner.partial_fit(X, y, **given)
            else:
                self.inner.observe({"first": FIRST.predict_proba(X)} if self.kind == "referee" else X, y, **given)
        self.inner = pickle.loads(pickle.dumps(self.inner))
        return self.rows - before

    @property
    def rows(self):
        return getattr(self.inner, "n_samples_seen_", 0) if self.kind == "estimator" else self.inner.status().rows


@pytest.fixture(params=["gate", "referee", "estimator"])
def subject(request):
    return Subject(request.param)


@pytest.mark.parametrize("named", [(False, False), (False, True), (True, False), (True, True)], ids=str)
def test_repeats_are_seen_whichever_batches_have_ids(subject, named):
    for rows, has_ids in zip((slice(2000), slice(1000, 3000)), named, strict=True):
        subject.take(X[rows], Y[rows], ids=IDS[rows] if has_ids else None)
    assert subject.rows == 3000 and subject.take(X[:3000], Y[:3000], ids=IDS[:3000]) == 0


def test_training_rows_that_come_again_with_ids_prove_nothing():
    tree = DecisionTreeClassifier(random_state=0).fit(X[:2000], Y[:2000])
    model = cm.MonotoneClassifier(risk="error").partial_fit(X[:2000], Y[:2000]).challenge(tree, "tree")
    with pytest.warns(cm.CvxmonoWarning, match="Skipped 2,000"):
        model.partial_fit(X[:2200], Y[:2200], ids=IDS[:2200])
    assert "tree" not in model.history_.promotions.table()["label"]
    assert len(model.forget(IDS[:10]).rows_seen()[1]) == 2190  # the earlier rows have taken the IDs


@pytest.mark.parametrize("order", ["oldest first", "newest first", "shuffled"])
@pytest.mark.parametrize("kind", ["gate", "estimator", "ordered"])
def test_overlapping_exports_with_one_common_row_ring_no_alarm(order, kind):
    rng = np.random.default_rng(1)
    common = rng.random(8000) < 0.6
    rows, y = np.where(common[:, None], X[0], X), np.where(common, Y[0], Y)
    subject = cm.Gate(FIRST) if kind == "gate" else cm.MonotoneClassifier(shuffle=kind != "ordered")
    for start in range(0, 6001, 1000):
        export = start + {"oldest first": IDS[:2000], "newest first": IDS[1999::-1]}.get(order, rng.permutation(2000))
        with warnings.catch_warnings(action="ignore", category=cm.CvxmonoWarning):
            (subject.observe if kind == "gate" else subject.partial_fit)(rows[export], y[export])
    assert not subject.status().alarms and subject.status().rows == pytest.approx(8000, rel=0.03)


@pytest.mark.parametrize("sites", [200, 2000])
def test_the_same_sites_with_fresh_labels_all_count_and_a_batch_in_another_order_does_not(subject, sites):
    rng, chances = np.random.default_rng(0), FIRST.predict_proba(X[:sites])[:, 1]
    for _ in range(6):
        assert subject.take(X[:sites], y := 1 * (rng.random(sites) < chances)) == sites
    assert subject.take(X[:sites][::-1], y[::-1]) == 0


MOMENTS = np.datetime64("2024-01-01T00:00:00") + np.arange(300) * np.timedelta64(90, "m")
SPELLINGS = {
    "us": lambda moments: moments.astype("M8[us]"),
    "polars": lambda moments: pl.Series(moments.astype("M8[ms]")),
    "Arrow": lambda moments: pa.array(moments),
    "another zone": lambda moments: pd.Series(moments).dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo"),
    "objects": lambda moments: moments.astype(datetime.datetime).tolist(),
    "text": lambda moments: moments.astype(str),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_moment_is_one_id_in_any_spelling(subject, spelling):
    subject.take(X[:200], Y[:200], ids=MOMENTS[:200].astype("M8[ns]"))
    assert subject.take(X[100:300], Y[100:300], ids=SPELLINGS[spelling](MOMENTS[100:])) == 100
    if subject.kind == "estimator":
        assert len(subject.inner.forget(SPELLINGS[spelling](MOMENTS[:7])).rows_seen()[1]) == 293


@pytest.mark.parametrize("table", [pl.DataFrame, pa.table, lambda columns: pd.DataFrame(columns, copy=False)])
@pytest.mark.parametrize("size", [1, 100, 300])
def test_the_store_has_its_own_copy_of_a_buffer_that_is_filled_again(table, size):
    buffer, model, count = np.empty(size), cm.MonotoneRegressor(Ridge()), max(3 * size, 60)
    for start in range(0, count, size):
        buffer[:] = X[start : start + size, 0]
        model.partial_fit(table({"x": buffer}), buffer)
    rows, y = model.rows_seen()
    assert np.array_equal(np.asarray(rows["x"]), y) and np.array_equal(np.sort(y), np.sort(X[:count, 0]))


def kept(model):
    return sorted(model.rows_seen()[1].tolist())


def test_a_row_corrected_to_weight_zero_and_back_is_kept():
    rows, y, weights = X[:300], X[:300, 0], np.ones(300)
    model = cm.MonotoneRegressor().partial_fit(rows, y, weights, ids=IDS[:300])
    assert kept(model.partial_fit(rows[5:6], y[5:6], [0], ids=[5])) == sorted(np.delete(y, 5))
    assert kept(model.partial_fit(rows, y, weights, ids=IDS[:300])) == sorted(y)


def test_a_corrected_and_forgotten_row_stays_gone_in_each_of_its_versions():
    rows, y = X[:300], X[:300, 0]
    model = (
        cm.MonotoneRegressor().partial_fit(rows, y, ids=IDS[:300]).partial_fit(rows[5:6], [9.0], ids=[5]).forget([5])
    )
    model.partial_fit(rows, y, ids=IDS[:300]).partial_fit(rows[5:6], [9.0], ids=[5])
    assert kept(model) == sorted(np.delete(y, 5))


def test_a_correction_of_the_group_alone_is_applied():
    class Remembers(Ridge):
        def fit(self, X, y, groups=None):
            self.groups_ = set(groups.tolist())
            return super().fit(X, y)

    model = cm.MonotoneRegressor(Remembers()).partial_fit(X[:300], X[:300, 0], groups=IDS[:300] // 3, ids=IDS[:300])
    model.partial_fit(X[5:6], X[5:6, 0], groups=[777], ids=[5])
    model.set_params(estimator__alpha=5).retrain().promote(reason="to see its groups")
    assert 777 in model.estimator_.groups_


def test_batches_with_and_without_ids_in_turn_leave_few_runs_of_marks():
    model = cm.MonotoneClassifier()
    for start in range(0, 3000, 10):
        model.partial_fit(
            X[start : start + 10], Y[start : start + 10], ids=IDS[start : start + 10] if start % 20 else None
        )
    assert len(model._stream.intake.ids.runs) < 12  # a look-up takes one search for each
    assert len(model.forget(IDS[:40]).rows_seen()[1]) == 2980


def test_the_id_minus_one_is_no_row_that_came_without_an_id():
    model = cm.MonotoneRegressor().partial_fit(X[:10], X[:10, 0], ids=IDS[:10]).partial_fit(X[10:20], X[10:20, 0])
    model.partial_fit(X[20:30], X[20:30, 0], ids=IDS[20:30]).partial_fit(X[30:31], X[30:31, 0], ids=[-1])
    assert kept(model) == sorted(X[:31, 0]) and kept(model.forget(-1)) == sorted(X[:30, 0])


def test_forget_takes_the_rows_that_were_meant_or_says_why_not():
    names = [uuid.UUID(int=number + 1) for number in range(100)]
    model = cm.MonotoneRegressor(shuffle=False).partial_fit(X[:100], IDS[:100] * 1.0, ids=names)
    model.forget(names[0]).forget({names[1], names[2]}).forget(iter(names[3:4])).forget(rows=IDS[:100] == 4)
    assert kept(model) == list(range(5, 100))
    for mask in IDS[:100] < 50, pd.Series(IDS[:100] < 50), [True, False]:
        with pytest.raises(cm.InputError, match="booleans"):
            model.forget(mask)

    index = pd.MultiIndex.from_product([["a", "b"], range(50)])
    model = cm.MonotoneRegressor(shuffle=False).partial_fit(X[:100], IDS[:100] * 1.0, ids=index)
    assert kept(model.forget([("a", 0)]).forget(index[1:3]).forget(index[3:4].to_frame())) == list(range(4, 100))


def test_groups_in_two_columns_are_their_crossings():
    columns = pd.DataFrame({"site": IDS[:600] % 20, "day": IDS[:600] // 60})
    gate = cm.Gate(FIRST, "brier").challenge(FIRST, "same").observe(X[:600], Y[:600], groups=columns).withdraw("same")
    assert gate.history[-1].receipt.rows == 200


def test_a_missing_label_of_weight_zero_is_absent(subject):
    y, weights = Y[:300].astype(float), np.ones(300)
    y[7], weights[7] = np.nan, 0
    assert subject.take(X[:300], y, sample_weight=weights) == 299


def test_the_risk_can_change_after_the_latest_rows_are_forgotten():
    model = feed(cm.MonotoneRegressor(), X[:3000], X[:3000, 0] + Y[:3000], 500).forget(rows=range(1000, 3000))
    model.set_params(risk="absolute").partial_fit(X[3000:4000], X[3000:4000, 0] + Y[3000:4000]).verify()
    assert type(model.risk_) is cm.AbsoluteError


def test_row_numbers_that_start_again_are_refused_and_overwrite_nothing(subject):
    subject.take(X[:500], Y[:500], ids=IDS[:500])
    with pytest.raises(cm.InputError, match="second column of ids="):
        subject.take(X[500:1100], Y[500:1100], ids=IDS[:600])
    assert subject.take(X[:500], Y[:500], ids=IDS[:500]) == 0
    assert subject.take(X[500:1100], Y[500:1100], ids=pd.DataFrame({"file": 2, "row": IDS[:600]})) == 600


def test_a_subject_with_many_rows_is_no_id(subject):
    with pytest.raises(cm.InputError, match="use groups="):
        subject.take(X[:1000], Y[:1000], ids=IDS[:1000] // 10)


@pytest.mark.parametrize("grouped", [False, True])
@pytest.mark.parametrize("change", ["labels", "features", "weights", "features and a few labels"])
def test_a_whole_export_can_be_corrected(subject, change, grouped):
    rng = np.random.default_rng(0)
    given = {"ids": IDS[:500], "groups": IDS[:500] // 2 if grouped else None}
    subject.take(X[:500], Y[:500], **given)
    features = X[:500] + ("features" in change)
    labels = rng.permutation(Y[:500]) if change == "labels" else Y[:500] ^ (("few" in change) & (IDS[:500] < 25))
    weights = rng.random(500) if change == "weights" else None
    assert subject.take(features, labels, sample_weight=weights, **given) == 0


def test_ids_that_float32_has_merged_are_refused(subject):
    with pytest.raises(cm.InputError, match="too large to be told apart"):
        subject.take(X[:500], Y[:500], ids=(IDS[:500] + 1e8).astype(np.float32))


@pytest.mark.parametrize("shuffle", [True, False])
@pytest.mark.parametrize("method", ["fit", "partial_fit"])
@pytest.mark.parametrize("copies", [[2], [10], [1, 4]], ids=str)
def test_copies_within_a_batch_prove_nothing(copies, method, shuffle):
    rows = np.random.default_rng(0).permutation(np.repeat(np.arange(600), np.resize(copies, 600)))
    model = cm.MonotoneClassifier(DecisionTreeClassifier(random_state=0), incumbent=FIRST, start=50, shuffle=shuffle)
    with pytest.warns(cm.CvxmonoWarning, match=f"{len(rows) - 600:,} rows repeat others of their batch"):
        getattr(model, method)(X[rows], Y[rows])
    assert not model.history_.promotions and model.n_samples_seen_ == len(rows)


def test_a_stacked_table_is_as_much_evidence_as_one():
    poor = LogisticRegression().fit(X[-10:], Y[-10:])
    once, stacked = (cm.Gate(poor, "error").challenge(FIRST) for _ in range(2))
    once.observe(X[:100], Y[:100])
    with pytest.warns(cm.CvxmonoWarning, match="first copy"):
        stacked.observe(np.tile(X[:100], (30, 1)), np.tile(Y[:100], 30))
    assert stacked.status().duels[0].evidence == pytest.approx(once.status().duels[0].evidence)


@pytest.mark.parametrize("seed", range(3))
def test_draws_with_replacement_and_sites_with_fresh_labels_are_no_copies(seed):
    rng = np.random.default_rng(seed)
    for population, size in (30, 100), (300, 600), (300, 30_000), (5000, 5000):
        for skew in 0, 1:
            shares = np.arange(1.0, population + 1) ** -skew
            rows = rng.choice(population, size, p=shares / shares.sum())
            assert cm.Gate(FIRST).observe(X[rows], Y[rows]).status().rows == size  # a warning is an error here
    for days, rate in (2, 0.5), (2, 0.03), (30, 0.3):
        cm.Gate(FIRST).observe(np.tile(X[:1000], (days, 1)), (rng.random(1000 * days) < rate).astype(int))


TABLE = pd.DataFrame(X, columns=list("abcde"))
NARROW = TABLE.drop(columns="e")


def test_an_export_that_has_lost_a_column_cannot_promote_a_model_of_its_own_rows():
    gate = cm.Gate(LogisticRegression().fit(NARROW[-2000:], Y[-2000:]), "error", name="first")
    gate.observe(TABLE[:2000], Y[:2000]).challenge(DecisionTreeClassifier().fit(NARROW[:2000], Y[:2000]), "tree")
    with pytest.warns(cm.CvxmonoWarning, match="lacks a column"):
        gate.observe(NARROW[500:2500], Y[500:2500])
    assert gate.observe(NARROW[2500:4500], Y[2500:4500]).name == "first"


def test_rows_that_come_again_without_a_retired_column_are_no_corrections():
    gate = cm.Gate(LogisticRegression(C=1e-3).fit(TABLE[-50:], Y[-50:]))
    gate.challenge(LogisticRegression().fit(NARROW[-2000:], Y[-2000:]), "narrow")
    gate.observe(TABLE[:2000], Y[:2000], ids=IDS[:2000]).observe(NARROW[:4000], Y[:4000], ids=IDS[:4000])
    assert gate.name == "narrow" and gate.status().rows == 4000


class Logs:
    """A referee that is given just the predictions that it asks for, and has promoted "good" on 2,000 rows."""

    def __init__(self, **given):
        tree = DecisionTreeClassifier(random_state=0).fit(X[:2000], Y[:2000])
        self.models = {"poor": LogisticRegression(C=1e-3).fit(X[-50:], Y[-50:]), "good": FIRST, "tree": tree}
        self.referee = cm.Referee("poor", "brier").challenge("good")
        assert self.show(slice(2000), Y, **given).name == "good"

    def show(self, rows, y, **given):
        logged = {name: self.models[name].predict_proba(X[rows]) for name in self.referee.names}
        return self.referee.observe(logged, y[rows], **{name: each[rows] for name, each in given.items()})


def test_a_referee_still_knows_the_latest_rows_once_the_replaced_model_is_not_logged():
    logs = Logs()
    logs.referee.challenge("tree")
    with pytest.warns(cm.CvxmonoWarning, match="Skipped 1,(499|500)"):
        assert logs.show(slice(500, 2500), Y).name == "good"


def test_only_new_labels_overturn_a_promotion_without_the_replaced_models_predictions():
    logs = Logs(ids=IDS)
    assert logs.show(slice(3000), Y, ids=IDS, sample_weight=np.full(8000, 0.9)).name == "good"
    with pytest.raises(cm.InputError, match="'poor' returns"):
        logs.show(slice(4000), 1 - Y, ids=IDS)


@pytest.mark.parametrize("spell", [lambda days: days.astype(str), lambda days: days.date], ids=["text", "date"])
def test_a_day_is_one_part_of_an_id_in_any_type(spell):
    days = pd.date_range("2024-01-01", periods=300)
    gate = cm.Gate(FIRST).observe(X[:300], Y[:300], ids=pd.DataFrame({"who": 17, "day": days}))
    assert gate.observe(X[:300], Y[:300], ids=pd.DataFrame({"who": 17, "day": spell(days)})).status().rows == 300
