"""Rows in Dask blocks give what rows in memory give. These use Dask's own scheduler in this thread, which is quick."""

import pickle
from functools import partial

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.optimize import LinearConstraint
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from tqdm import tqdm

import cvxmono as cm
from cvxmono.data.matrices import sharded, sharding, workers
from cvxmono.data.matrices.sharding import admitted
from tests.cluster import in_blocks
from tests.samples import estimator, sample


@pytest.fixture(autouse=True)
def arrivals(monkeypatch):
    """The largest message of each kind. Blocks are left unjoined, and turning a collection into an array fails."""
    largest, gather, packed = {"result": 0, "function": 0}, workers.Workers.gather, sharded.packed

    def gathered(self, handles):
        results = gather(self, handles)
        largest["result"] = max(largest["result"], workers.size_of(results))
        return results

    def measured(function):
        largest["function"] = max(largest["function"], len(package := packed(function)))
        return package

    monkeypatch.setattr(workers.Workers, "gather", gathered)
    monkeypatch.setattr(sharded, "packed", measured)
    monkeypatch.setattr(sharding, "SMALL_BLOCK", 0)
    for kind in da.Array, dd.DataFrame:
        monkeypatch.setattr(kind, "__array__", lambda *_, **__: pytest.fail("X was gathered"))
    with dask.config.set(scheduler="synchronous"):
        yield largest


def frame_of(X, y=None, parts=3):
    frame = pd.DataFrame(X, columns=[f"c{at}" for at in range(X.shape[1])])
    return dd.from_pandas(frame if y is None else frame.assign(y=y), npartitions=parts)


@given(st.lists(st.floats(0, 1), max_size=5), st.sampled_from([np.asarray, sparse.csr_matrix]), st.randoms())
def test_the_table_is_the_same_however_it_is_cut(cuts, hold, random):
    X = np.arange(90.0).reshape(30, 3) % 7
    (table,) = admitted(in_blocks(X, [0, *sorted(cuts), 1], hold))
    dense, duals = sharded.as_dense, np.arange(30.0)
    assert np.array_equal(table.times(np.ones(3)), X.sum(axis=1))
    assert np.array_equal(table.total(lambda block, part: part @ block, duals), duals @ X)
    assert np.allclose(table.norms, np.linalg.norm(X, axis=0))
    few, many = np.array(random.choices(range(30), k=9)), np.sort(random.choices(range(30), k=20))
    assert np.array_equal(dense(table.take(few)), X[few])
    assert np.array_equal(table.part(many).part(slice(1, None, 2)).stack(dense), X[many][1::2])
    assert np.array_equal(table.copied(many, abs).stack(dense), X[many])
    with pytest.raises(cm.InputError, match="20 of the 30 rows in one place"):
        table.take(many)


def test_many_blocks_are_summed_in_a_tree(monkeypatch, arrivals):
    monkeypatch.setattr(sharded, "SMALL_SUM", 0)
    X = sample("squared", 120, 30)[0]
    (table,) = admitted(da.from_array(X, chunks=(3, 30)))
    arrivals["result"] = 0
    assert np.allclose(table.total(lambda block: block.T @ block), X.T @ X)
    assert arrivals["result"] == 8 * 30 * 30


PROGRAMS = {
    "screening": ("hinge", (3000, 20), {"ball": cm.TV(0.02)}),
    "a sample first": ("logistic", (25_000, 20), {"ball": cm.TV(0.01)}),
    "few rows": ("absolute", (60, 30), {"ball": cm.KL(0.1)}),
    "no penalty": ("logistic", (3000, 20), {"l2": 0}),
    "groups": ("logistic", (600, 30), {"ball": cm.TV(1), "groups": np.arange(600) % 5}),
    "weights": ("squared", (4000, 30), {"ball": cm.CVaR(0.3), "sample_weight": np.arange(4000) % 4}),
    "constraints": ("squared", (600, 30), {"constraints": LinearConstraint(np.ones(30), 1, 1), "l1": 0.01}),
    "moved rows": ("squared", (600, 30), {"ball": cm.Wasserstein(0.05)}),
    "changed labels": ("hinge", (600, 30), {"ball": cm.Wasserstein(0.05, label_cost=1.0)}),
    "wide": ("logistic", (90, 2100), {"ball": cm.TV(0.02), "l2": 1.0}),
    "lasso": ("squared", (120, 600), {"l2": 0, "l1": 0.3}),
}


@pytest.mark.parametrize(
    "name, hold",
    [*((name, np.asarray) for name in PROGRAMS), ("screening", sparse.csr_array), ("wide", sparse.coo_matrix)],
)
def test_each_method_finds_the_optimum_and_gathers_nothing(name, hold, arrivals):
    loss, shape, settings = PROGRAMS[name]
    X, y = sample(loss, *shape)
    X[:, 0] += 1e4
    settings = {"l2": 0.01} | settings
    expected = cm.Problem(X, y, loss, **settings).solve()
    found = cm.Problem(in_blocks(X, hold=hold), y, loss, **settings).solve()
    assert found.value == pytest.approx(expected.value, rel=1e-6)
    found.certificate.verify(X, y)
    if name != "wide":  # where one gradient from each block is as large as a few rows
        assert arrivals["result"] < (0.55 if hold is not np.asarray else 0.4) * X.nbytes or shape[0] < 100
    assert arrivals["function"] < 4000 + 40 * shape[1]


def test_a_certificate_verifies_in_any_blocks_and_only_on_its_rows():
    X, y = sample("logistic", 200)
    certificate = cm.Problem(X, y, "logistic", cm.TV(0.05), l2=0.1).solve().certificate
    columns = da.from_array(X, chunks=(70, 3))
    for blocks in in_blocks(X), columns, columns.map_blocks(sparse.csc_matrix), frame_of(X):
        certificate.verify(blocks, in_blocks(y, [0, 0.5, 1]))
    assert np.allclose(certificate.table(columns, y)["loss"], certificate.table(X, y)["loss"])
    X[150, 2] += 1e-3
    with pytest.raises(cm.CertificateError, match="not the certified data"):
        certificate.verify(in_blocks(X), y)


@pytest.mark.parametrize("form", [np.asarray, pd.DataFrame, sparse.csr_array])
@pytest.mark.parametrize("cell", [np.nan, np.inf, 1e200])
def test_a_bad_cell_gives_the_usual_error(cell, form):
    X, y = sample("squared")
    X[61, 2] = cell
    messages = []
    for table in form(X), dd.from_pandas(form(X), npartitions=4) if form is pd.DataFrame else in_blocks(X, hold=form):
        with pytest.raises(cm.InputError) as caught:
            cm.Problem(table, y)
        messages.append(str(caught.value))
    assert messages[0] == messages[1]


def test_other_faults_are_named():
    X, y = sample("squared")
    frame = frame_of(X, y)
    faults = {
        "'c1'.*'one'": (frame.assign(c1="one"), y),
        "80 rows but y has 79": (in_blocks(X), in_blocks(y[1:])),
        "all its blocks are empty": (frame[frame.y > 100], y),
        "1 dimensions": (frame.y, y),
        "y must hold one value for each row": (frame, frame),
        "y contains NaN": (frame, frame.y.where(frame.y > 0)),
        "masked": (da.ma.masked_greater(da.from_array(X, chunks=30), 1), y),
    }
    for message, data in faults.items():
        with pytest.raises(cm.InputError, match=message):
            cm.Problem(*data)


def test_blocks_that_change_between_passes_are_refused():
    X, y = sample("squared")
    problem = cm.Problem(in_blocks(X, hold=np.random.default_rng(0).permutation), y)
    with pytest.raises(cm.InputError, match="came out differently"):
        problem.solve()


@pytest.mark.parametrize("loss, rows", [("logistic", 2500), ("multinomial", 300), ("huber", 2500)])
def test_an_estimator_fits_a_frame_and_predicts_lazily(loss, rows, arrivals):
    X, y = sample(loss, rows)
    y = y if loss == "huber" else np.array(["a", "b", "c"])[y.astype(int)]
    frame = frame_of(X, y).assign(w=lambda each: (each.c0 > -1) * 2)
    columns, here = list(frame.columns[:4]), frame.compute()
    expected = estimator(loss).fit(here[columns], here.y, here.w)
    model = pickle.loads(pickle.dumps(estimator(loss).fit(frame[columns], frame.y, frame.w)))
    assert model.l2_ == pytest.approx(expected.l2_, rel=1e-3)
    assert np.allclose(model.coef_, expected.coef_, atol=2e-3)
    assert list(model.feature_names_in_) == columns
    model.certificate_.verify(here[columns], here.y)
    assert model.score(frame[columns], frame.y, frame.w) == pytest.approx(model.score(here[columns], here.y, here.w))

    for name in "predict", "predict_proba", "predict_log_proba", "decision_function":
        if method := getattr(model, name, None):
            with dask.config.set(scheduler=lambda *_, **__: pytest.fail("it was not lazy")):
                lazy = method(frame[columns])
            found, wanted = lazy.compute(), method(here[columns])
            assert np.array_equal(found, wanted) if wanted.dtype == object else np.allclose(found, wanted)
    with pytest.raises(cm.InputError, match="feature names"):
        model.predict(frame[columns[::-1]])


def test_predictions_keep_the_blocks_of_an_array():
    X, y = sample("squared")
    model = cm.RobustRegressor().fit(X, y)
    assert model.predict(da.from_array(X, chunks=(30, 3))).chunks == ((30, 30, 20),)
    assert np.allclose(model.predict(in_blocks(X, hold=sparse.csr_array)).compute(), model.predict(X))
    with pytest.raises(cm.InputError, match="3 features"):
        model.predict(in_blocks(X[:, :3]))


def test_a_fill_value_is_found_and_fitted():
    X, y = sample("logistic", 200)
    X[150, 1] = 1e20
    with pytest.warns(cm.CvxmonoWarning, match="row 150, column 1"):
        models = [cm.RobustClassifier().fit(table, y) for table in (X, in_blocks(X))]
    assert models[1].certificate_.upper == pytest.approx(models[0].certificate_.upper, rel=2e-6)


def test_what_needs_all_rows_is_refused_before_any_pass(monkeypatch):
    X, y = sample("squared", 400)
    blocks, frame = da.from_array(X, chunks=(100, 4)), frame_of(X, y)
    problem, spread = cm.Problem(blocks, y), cm.Problem(blocks, y, ball=cm.Spread(0.1))
    monotone, encoder = cm.MonotoneRegressor().fit(X, y), cm.TableEncoder().fit(frame.compute())
    attempts = [
        lambda: problem.solve("CLARABEL"),
        lambda: problem.path([0.1], "ECOS"),
        problem.to_cvxpy,
        spread.solve,
        lambda: cm.RobustRegressor(solver="SCS").fit(blocks, y),
        lambda: cm.MonotoneRegressor().fit(blocks, y),
        lambda: cm.MonotoneRegressor(Ridge()).partial_fit(frame, frame.y),
        lambda: cm.MonotoneClassifier(rule="bernstein").fit(blocks, y > 0),
        lambda: monotone.partial_fit(blocks, y),
        lambda: monotone.predict(blocks),
        lambda: cm.Gate(Ridge().fit(X, y)).observe(blocks, y),
        lambda: cm.Gate(Ridge().fit(X, y)).observe(frame, y),
        lambda: make_pipeline(cm.TableEncoder(), cm.RobustRegressor()).fit(frame, y),
        lambda: encoder.transform(frame),
        lambda: cm.curves.Population(blocks, y),
    ]
    with dask.config.set(scheduler=lambda *_, **__: pytest.fail("a block was computed")):
        for attempt in attempts:
            with pytest.raises(cm.InputError, match="in one place"):
                attempt()
    monkeypatch.setattr(sharded, "FEW_ENTRIES", (0, 0.1))
    with pytest.raises(cm.InputError, match="each of the 200 groups"):
        cm.Problem(blocks, y, groups=np.arange(400) // 2)


def test_a_long_solve_shows_its_progress_unless_told_not_to(capsys, monkeypatch):
    X, y = sample("squared", 2000)
    problem = cm.Problem(in_blocks(X), y)
    monkeypatch.setattr("cvxmono.problem.LONG", 1e-9)
    monkeypatch.setattr("cvxmono.problem.tqdm", partial(tqdm, mininterval=0))
    problem.solve(progress=False)
    assert not capsys.readouterr().err
    problem.solve()
    assert "passes=" in capsys.readouterr().err
