"""Solves on a real cluster of two processes."""

import copy
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import futures_of, wait

import cvxmono as cm
from cvxmono.data.matrices.workers import Cluster
from tests.cluster import in_blocks, two_workers
from tests.oracle import LOSSES, gaussian
from tests.samples import peak_bytes, sample

BALLS = cm.TV(0.02), cm.CVaR(0.2), cm.ChiSquare(0.05), cm.KL(0.02)


@pytest.fixture(scope="module")
def client():
    with two_workers() as client:
        yield client


@pytest.mark.parametrize("loss, ball", list(zip(LOSSES, cycle(BALLS))), ids=str)
def test_each_loss_gives_the_optimum_in_memory(client, loss, ball):
    """The benchmark tries each with every ball."""
    X, y = sample(loss, 6000, 3)
    X, y = X[order := np.argsort(y, kind="stable")], y[order]
    found = cm.Problem(in_blocks(X), y, loss, ball, l2=0.01).solve()
    assert found.value == pytest.approx(cm.Problem(X, y, loss, ball, l2=0.01).solve().value, rel=1e-6)
    found.certificate.verify(X, y)


def test_parquet_files_are_shuffled_fitted_and_verified(client, tmp_path):
    X, y = sample("squared", 4000)
    table = pd.DataFrame(X, columns=list("abcd")).assign(y=y, key=np.arange(4000) % 13)
    dd.from_pandas(table, npartitions=4).to_parquet(tmp_path)
    frame, expected = dd.read_parquet(tmp_path), cm.RobustRegressor().fit(X, y)
    mixed = frame.shuffle("key")
    assert np.allclose(cm.RobustRegressor().fit(mixed[list("abcd")], mixed.y).coef_, expected.coef_, atol=1e-3)
    expected.certificate_.verify(frame[list("abcd")], frame.y)
    with pytest.raises(cm.InputError, match="column 'b' at row 3001"):
        cm.Problem(frame.assign(b=frame.b.where(frame.y != y[3001])), y)


def test_the_client_holds_a_few_vectors_and_not_the_rows(client):
    X = da.random.default_rng(0).normal(size=(200_000, 200), chunks=(50_000, 200))
    y = X[:, 0] + X[:, 1] + X[:, 2] ** 2 > 1
    assert peak_bytes(lambda: cm.Problem(X, y, "logistic", cm.TV(0.01), l2=1e-3).solve()) < X.nbytes / 4


def after_passes(monkeypatch, count, action):
    results, passes = Cluster._results, iter(range(1, 10_000))

    def disturbed(self, handles):
        if next(passes) == count:
            action()
        return results(self, handles)

    monkeypatch.setattr(Cluster, "_results", disturbed)


def test_ctrl_c_leaves_no_work_and_the_problem_usable(client, monkeypatch):
    def interrupt():
        raise KeyboardInterrupt

    X, y = sample("hinge", 4000)
    blocks = da.from_array(X, chunks=(2000, 4)).persist()
    problem = cm.Problem(blocks, y, "hinge", cm.TV(0.02), l2=0.01)
    expected, tasks = problem.solve(), client.cluster.scheduler.tasks
    kept = set(tasks.copy())
    after_passes(monkeypatch, 4, interrupt)
    with pytest.raises(KeyboardInterrupt) as caught:  # which keeps the frames alive, as a terminal does
        problem.solve()
    for _ in range(100):
        time.sleep(0.05)
        if not (left := set(tasks.copy()) - kept):
            break
    assert caught.traceback and not left
    assert all(future.status == "finished" for future in futures_of(blocks))
    assert problem.solve().value == expected.value


def test_losing_a_worker_changes_nothing(client, monkeypatch):
    X, y = sample("logistic", 6000)
    problem = cm.Problem(in_blocks(X, [0, 0.5, 1]), y, "logistic", cm.TV(0.02), l2=0.01)
    expected, handles = problem.solve(), [block.handle for block in problem.rows.table.blocks]
    wait(handles)
    (address, *_) = client.who_has(handles)[handles[0].key]
    (nanny,) = (each for each in client.cluster.workers.values() if each.worker_address == address)
    after_passes(monkeypatch, 5, nanny.process.process._process.kill)
    found = problem.solve()
    assert address not in client.nthreads()
    assert np.array_equal(found.coef, expected.coef)
    assert (found.value, found.iterations) == (expected.value, expected.iterations)


@pytest.mark.parametrize("kept", ["X", "y"])
def test_a_persisted_table_goes_with_a_lazy_one_from_the_same_files(kept, client, tmp_path):
    X, y = gaussian("squared", 2400, 3)
    frame = pd.DataFrame(X, columns=list("abc")).assign(y=y, **{f"other{at}": 0.0 for at in range(12)})
    for part in range(6):
        frame[400 * part : 400 * (part + 1)].to_parquet(tmp_path / f"{part}.parquet")
    files = dd.read_parquet(tmp_path)
    frames = {"X": files, "y": files} | {kept: files.persist()}
    lazy = {"X": frames["X"][list("abc")], "y": frames["y"]["y"]}
    assert cm.Problem(**lazy).solve().value == pytest.approx(cm.Problem(X, y).solve().value, rel=2e-6)


def test_solves_in_threads_never_touch_dasks_settings(client):
    (X, y), before, seen = gaussian("squared", 1000, 2), copy.deepcopy(dask.config.config), []
    with ThreadPoolExecutor(2) as pool:
        solves = [pool.submit(lambda l2=l2: cm.Problem(in_blocks(X), y, l2=l2).solve().value) for l2 in (0.1, 0.2)]
        while not all(solve.done() for solve in solves):
            seen.append(dask.config.get("distributed.admin") == before["distributed"]["admin"])
            time.sleep(0.001)
    assert all(seen) and dask.config.config == before
    assert solves[0].result() == pytest.approx(cm.Problem(X, y, l2=0.1).solve().value)


@pytest.mark.filterwarnings("error")
def test_a_long_vector_reaches_the_workers_with_no_warning_of_a_large_graph(client):
    workers, values = Cluster(client=client), np.arange(1_500_000.0)
    assert workers.gather(workers.map(np.sum, [values, values[:3]])) == [values.sum(), 3]
