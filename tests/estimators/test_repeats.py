"""Rows that come again are no evidence: overlapping exports, IDs and groups."""

import io
import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.linear_model import Ridge

import cvxmono as cm
from cvxmono.data.identity.marks import Marks
from tests.streams import feed, jumping, linear

X, Y = linear(6000, 1.0, 0, columns=6)
IDS = np.arange(6000) + 1000


def same_rows(model, y):
    return np.array_equal(np.sort(model.rows_seen()[1]), np.sort(y))


@pytest.mark.parametrize("convert", [np.array, sparse.csr_array, pd.DataFrame])
@pytest.mark.parametrize("overlap", [40, 1000, 2000])
def test_files_that_repeat_earlier_rows_in_any_order_give_the_model_of_the_new_rows(convert, overlap):
    model, clean = (
        cm.MonotoneRegressor().partial_fit(convert(X[:2000]), Y[:2000]),
        cm.MonotoneRegressor().partial_fit(X[:2000], Y[:2000]),
    )
    for start in range(2000, 6000, 1000):
        rows = np.random.default_rng(start).permutation(np.arange(start - overlap, start + 1000))
        with pytest.warns(cm.CvxmonoWarning, match=f"Skipped {overlap:,} rows"):
            model.partial_fit(convert(X[rows]), Y[rows])
        clean.partial_fit(X[rows[rows >= start]], Y[rows[rows >= start]])
    assert same_rows(model, Y) and model.history_.table()["rows"] == clean.history_.table()["rows"]


@pytest.mark.parametrize("table", [5, 100, 3000, 6000])
@pytest.mark.parametrize("size", [10, 300, 4000])
def test_draws_with_replacement_pass_untouched(table, size):
    picks = np.random.default_rng(table + size).integers(table, size=min(40 * size, 12_000))
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert feed(cm.MonotoneRegressor(), X[picks], Y[picks], size).n_samples_seen_ == len(picks)


def test_an_overlap_among_rows_with_many_twins_takes_only_the_repeats():
    picks = np.random.default_rng(0).zipf(1.3, 6000) % 6000
    model = feed(cm.MonotoneRegressor(), X[picks[:4000]], Y[picks[:4000]], 2000)
    with pytest.warns(cm.CvxmonoWarning, match="Skipped"):
        model.partial_fit(X[picks[2000:]], Y[picks[2000:]])
    assert model.n_samples_seen_ == pytest.approx(6000, abs=60)
    assert np.mean(model.rows_seen(4000)[1] == Y[1]) == pytest.approx(np.mean(picks == 1), abs=0.03)


def test_an_export_is_recognised_after_its_rows_have_left_the_window():
    model = feed(cm.MonotoneRegressor(window=500), X[:4000], Y[:4000], 1000)
    with pytest.warns(cm.CvxmonoWarning, match="Skipped 2,000 rows"):
        assert model.partial_fit(X[2000:], Y[2000:]).n_samples_seen_ == 6000


@pytest.mark.parametrize(
    "spell", [np.array, lambda ids: ids.astype(float), lambda ids: pd.Series(ids).astype(str), list]
)
def test_a_repeated_id_corrects_its_row_and_is_no_evidence(spell):
    model = feed(cm.MonotoneRegressor(start=50, shuffle=False), X[:3000], Y[:3000], 700, ids=IDS)
    history, mended = model.retrain().history_.table(), Y[:3000].copy()
    evidence = [duel.evidence for duel in model.status().duels]
    mended[[5, 2500]] += 1
    model.partial_fit(X[:3000][::-1], mended[::-1], ids=spell(IDS[:3000][::-1]))
    assert np.array_equal(model.rows_seen()[1], mended) and model.n_samples_seen_ == 3000
    assert model.history_.table() == history and [duel.evidence for duel in model.status().duels] == evidence
    model.partial_fit(X[2000:], Y[2000:], ids=spell(IDS[2000:])).verify()
    assert model.rows_seen()[1][2500] == Y[2500]


def test_equal_rows_with_their_own_ids_all_count_and_the_last_of_one_id_wins():
    model = (
        cm.MonotoneRegressor()
        .partial_fit(X[:100], Y[:100], ids=IDS[:100])
        .partial_fit(X[:100], Y[:100], ids=IDS[100:200])
    )
    assert model.partial_fit(X[:2], [1.0, 2.0], ids=["a", "a"]).rows_seen(200)[1].tolist() == [2.0]


@pytest.mark.parametrize("base", [None, Ridge()])
def test_a_forgotten_row_leaves_no_trace_and_comes_back_only_if_corrected(base):
    rows, y = X.copy(), Y.copy()
    rows[77, 0], y[77] = 1.2345678901234, -2.3456789012345
    model = feed(cm.MonotoneRegressor(base, start=50), rows[:3000], y[:3000], 1000, ids=IDS)
    before = model.predict(X)
    saved = pickle.dumps(model.forget([IDS[77], IDS[2999], "unknown"]))
    assert rows[77, 0].tobytes() not in saved and y[77].tobytes() not in saved and model.certificate_ is None
    assert same_rows(model, np.delete(y[:3000], [77, 2999])) and np.array_equal(model.predict(X), before)
    assert [each.opened for each in model.history_ if each.fit_certificate] in ([50], [])

    model.partial_fit(rows, y, ids=IDS).verify()
    assert same_rows(model, np.delete(y, [77, 2999]))
    assert model.partial_fit(X[77:78], Y[77:78], ids=IDS[77:78]).rows_seen(-1)[1] == Y[77]


@pytest.mark.parametrize("rows", range(1100, 2000, 150))
def test_in_mid_drift_no_watched_or_rival_model_keeps_the_proof_of_a_forgotten_row(rows):
    X, y = jumping(np.arange(2600) // 1000, 0)
    model = feed(cm.MonotoneRegressor().partial_fit(X[:900], y[:900]), X[:rows], y[:rows], 50, start=900)
    assert model.history_.alarms and _fit_proofs(model)
    assert not _fit_proofs(model.forget(rows=range(0, rows, 10)))
    assert feed(model, X, y, 50, start=rows).score(X[-300:], y[-300:]) > 0.7


def _fit_proofs(model):
    """How many certificates of a fit its pickle holds."""
    found = []

    class Writer(pickle.Pickler):
        def persistent_id(self, part):
            found.append(isinstance(part, cm.Certificate))

    Writer(io.BytesIO()).dump(model)
    return sum(found)


def test_subjects_with_similar_rows_never_raise_the_risk_once_they_are_named():
    fresh, rises = linear(20_000, 0.5, 99, columns=20), []
    for seed in range(10):
        (centres, targets), rng = linear(300, 0.5, seed, columns=20), np.random.default_rng(seed)
        subjects = np.arange(3000) // 10
        rows, y = centres[subjects] + rng.normal(size=(3000, 20)) / 20, targets[subjects]
        model = cm.MonotoneRegressor(Ridge(), cm.SquaredError(4.0)).fit(rows, y, groups=subjects)
        served = [
            Ridge().fit(*model.rows_seen(0, each.trained_on))
            for each in (model.history_[0], *model.history_.promotions)
        ]
        rises += list(np.diff([model.risk_(each, *fresh) for each in served]) > 0)
        assert all(
            each.rows % 10 == 0 and (each.certificate or each.receipt).rows == (each.rows - each.opened) // 10
            for each in model.history_
            if each.path
        )
    assert len(rises) > 5 and not any(rises)


def test_later_rows_of_known_groups_are_only_trained_on_and_the_status_says_so():
    model = feed(cm.MonotoneRegressor(start=50), X, Y, 1000, groups=np.arange(6000) % 300)
    assert model.n_samples_seen_ == 6000 and "Only new groups" in model.status().reason
    assert all(
        (each.certificate or each.receipt).rows == 0 for each in model.history_ if each.path and each.opened >= 1000
    )
    with pytest.raises(cm.InputError, match="every batch"):
        model.partial_fit(X[:1], Y[:1])


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"ids": [1, 2]}, "one value for each row"),
        ({"ids": [1, None, 3]}, "missing"),
        ({"ids": np.array([1, 2, 1e18])}, "too large"),
        ({"groups": np.array([1, np.nan, 3])}, "NaN"),
        ({"sample_weight": [1, -1, 1]}, "at least 0"),
        ({"sample_weight": [0, 0, 0]}, "all zero"),
    ],
)
def test_bad_columns_are_named(given, message):
    with pytest.raises(cm.InputError, match=message):
        cm.MonotoneRegressor().fit(X[:3], Y[:3], **given)


@given(st.lists(st.lists(st.integers(0, 30), min_size=1, max_size=20), min_size=1, max_size=12))
def test_marks_agree_with_a_list(batches):
    marks, held, asked = Marks(), [], np.arange(32, dtype=np.uint64)
    for batch in batches:
        marks, held = marks.plus(len(held), np.array(batch, np.uint64)), held + batch
    assert marks.counts(asked).tolist() == [held.count(key) for key in range(32)]
    assert marks.find(asked).tolist() == [
        max((i for i, k in enumerate(held) if k == key), default=-1) for key in range(32)
    ]
    assert marks.at(np.arange(len(held))).tolist() == held


def test_rows_that_came_one_at_a_time_are_recognised_too():
    model = feed(cm.MonotoneRegressor(), X[:210], Y[:210], 1).forget(rows=[205])
    with pytest.warns(cm.CvxmonoWarning, match="Skipped 213 rows"):
        feed(model, X[:213], Y[:213], 1, start=210).partial_fit(X[:300], Y[:300])


@pytest.mark.parametrize("window", [None, 50])
def test_rows_that_came_one_at_a_time_are_recognised_in_a_later_export(window):
    model = feed(cm.MonotoneRegressor(window=window).partial_fit(X[:100], Y[:100]), X[100:400], Y[100:400], 1)
    with pytest.warns(cm.CvxmonoWarning, match="Skipped 300 rows"):
        assert model.partial_fit(X[100:500], Y[100:500]).n_samples_seen_ == 500
