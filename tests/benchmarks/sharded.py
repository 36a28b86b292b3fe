"""Solves on a Dask cluster of two processes: `python -m tests.benchmarks.sharded [SECTION ...]`.

Each section starts a cluster of its own, and writes its table into docs/sharded.md.
"""

import sys
import threading
import time
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace
from unittest.mock import patch

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import psutil
from distributed import wait

import cvxmono as cm
from cvxmono.data.matrices.workers import Workers
from tests.benchmarks.publish import publish
from tests.cluster import in_blocks, two_workers
from tests.oracle import LOSSES
from tests.samples import peak_bytes, sample

WIDTH = 100
COEF = np.random.default_rng(1).normal(size=WIDTH) / WIDTH**0.5
LIMIT = 600_000_000  # bytes for each worker, in the section on Parquet


def data(rows, blocks):
    """Gaussian columns, and a linear target with noise."""
    X = da.random.default_rng(0).normal(size=(rows, WIDTH), chunks=(rows // blocks, WIDTH)).persist()
    wait(X)
    return X, (X @ COEF).compute() + np.random.default_rng(2).normal(size=rows)


def solve(loss, ball):
    def work(X, y):
        y = y if loss == "squared" else y > 0
        return cm.Problem(X, y, loss, ball, l2=1e-4).solve(progress=False).certificate

    return work


@contextmanager
def watched():
    """The seconds, the client's largest resident size, and the traffic of the tables that are made meanwhile."""
    process, done, made, in_use = psutil.Process(), threading.Event(), [], Workers.in_use
    seen = SimpleNamespace(resident=0)

    def sample_memory():
        while not done.wait(0.004):
            seen.resident = max(seen.resident, process.memory_info().rss)

    (sampler := threading.Thread(target=sample_memory)).start()
    start = time.perf_counter()
    try:
        with patch.object(Workers, "in_use", lambda: made.append(in_use()) or made[-1]):
            yield seen
    finally:
        seen.seconds = time.perf_counter() - start
        done.set()
        sampler.join()
    vars(seen).update({name: sum(getattr(each, name) for each in made) for name in ("passes", "sent", "received")})


def measured(work, *arguments):
    with watched() as seen:
        seen.value = work(*arguments).upper
    return seen


def megabytes(size):
    return f"{size / 1e6:,.0f}"


def speed():
    cases = {
        "Logistic, `TV(0.01)`": solve("logistic", cm.TV(0.01)),
        "Hinge, `CVaR(0.1)`": solve("hinge", cm.CVaR(0.1)),
        "Squared, `KL(0.05)`": solve("squared", cm.KL(0.05)),
        "`RobustClassifier().fit`": lambda X, y: cm.RobustClassifier(progress=False).fit(X, y > 0).certificate_,
    }
    with two_workers(memory_limit="3GB"):
        X, y = data(2_000_000, 20)
        before = psutil.Process().memory_info().rss
        there = [measured(work, X, y) for work in cases.values()]
        X = np.concatenate([block.compute() for block in X.blocks])
    lines = []
    for (name, work), far in zip(cases.items(), there, strict=True):
        near, held = measured(work, X, y), far.resident - before
        assert abs(far.value / near.value - 1) < 1e-6
        times = f"{near.seconds:.2f}", f"{far.seconds:.2f}", f"{far.seconds / near.seconds:.1f}"
        lines.append([name, *times, far.passes, f"{megabytes(held)} ({held / X.nbytes:.0%})"])
    publish("sharded speed", ["Program", "In memory, s", "On Dask, s", "Ratio", "Passes", "Client, MB (of X)"], lines)


def growth():
    lines, work = [], solve("logistic", cm.TV(0.01))
    with two_workers(memory_limit="3GB"):
        for rows, blocks in (200_000, 10), (2_000_000, 10), (2_000_000, 100):
            X, y = data(rows, blocks)
            with watched() as seen:
                held = peak_bytes(lambda X=X, y=y: work(X, y))
            sizes = X.nbytes, seen.sent, seen.received, held
            lines.append([f"{rows:,}", blocks, seen.passes, *map(megabytes, sizes)])
            del X
    scaled = (f"{float(f'{size * 1e9 / rows / 1e6:.2g}'):,.0f}" for size in sizes)
    lines.append(["1,000,000,000 (an estimate)", "", f"about {seen.passes}", *scaled])
    header = ["Rows", "Blocks", "Passes", "X, MB", "Sent, MB", "Received, MB", "Client, MB"]
    publish("sharded growth", header, lines)


def write_part(folder, part):
    random = np.random.default_rng(part)
    X = random.normal(size=(25_000, WIDTH))
    table = pd.DataFrame(X).add_prefix("x").assign(y=X @ COEF + random.normal(size=len(X)) > 0)
    table.to_parquet(Path(folder) / f"part.{part}.parquet", use_dictionary=False)


def parquet():
    with TemporaryDirectory() as folder:
        for part in range(122):
            write_part(folder, part)
        size = sum(path.stat().st_size for path in Path(folder).iterdir())
        with two_workers(memory_limit=LIMIT) as client:
            frame, started = dd.read_parquet(folder), set(client.nthreads())
            X, y, before = frame.drop(columns="y"), frame.y, psutil.Process().memory_info().rss
            with watched() as fit:
                certificate = cm.Problem(X, y, "logistic", cm.TV(0.01), l2=1e-4).solve(progress=False).certificate
            with watched() as check:
                certificate.verify(X, y)
            lost = len(started - set(client.nthreads()))
    sizes = f"{len(certificate.weights):,}", megabytes(size), megabytes(2 * LIMIT), megabytes(fit.resident - before)
    passes = (each.passes for each in (fit, check))
    header = ["Rows", "Parquet, MB", "Workers' limit, MB", "Client, MB", "Passes to solve", "To verify", "Workers lost"]
    publish("sharded parquet", header, [[*sizes, *passes, lost]])


def agreement():
    balls, lines = (cm.TV(0.02), cm.CVaR(0.2), cm.ChiSquare(0.05), cm.KL(0.02)), []
    with two_workers():
        for ball in balls:
            misses = []
            for loss in LOSSES:
                X, y = sample(loss, 6000, 3)
                X, y = X[order := np.argsort(y, kind="stable")], y[order]
                far, near = (
                    cm.Problem(each, y, loss, ball, l2=0.01).solve(progress=False) for each in (in_blocks(X), X)
                )
                far.certificate.verify(X, y)
                misses.append(abs(far.value / near.value - 1))
            lines.append(f"{max(misses):.0e}")
    publish("sharded agreement", ["Ball", *(f"`{ball}`" for ball in balls)], [["Largest relative difference", *lines]])


if __name__ == "__main__":
    sections = {each.__name__: each for each in (speed, growth, parquet, agreement)}
    for name in sys.argv[1:] or sections:
        sections[name]()
