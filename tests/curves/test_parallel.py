"""Curves leave the process as it was, and carry scikit-learn's settings to their workers."""

import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pytest
import sklearn
from sklearn.compose import make_column_transformer
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_info, threadpool_limits

from cvxmono import curves

X = np.random.default_rng(0).normal(size=(60, 2))
POPULATION = curves.Population(X, X.sum(axis=1) ** 3)


def blas_threads():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


@pytest.fixture
def two_blas_threads():
    """Set by a thread that then ends, since threadpoolctl lets no other change a limit while its setter lives."""
    with ThreadPoolExecutor(1) as pool:
        limit = pool.submit(threadpool_limits, 2, "blas").result()
    yield
    with ThreadPoolExecutor(1) as pool:
        pool.submit(limit.restore_original_limits).result()


def test_two_curves_that_end_out_of_turn_restore_blas_and_the_warning_filters(two_blas_threads):
    inside, done, seen = [threading.Event(), threading.Event()], threading.Event(), []

    def curve(turn):
        class Waiting(DummyRegressor):
            def fit(self, X, y):
                with warnings.catch_warnings(action="ignore"):
                    inside[turn].set()
                    assert (done if turn else inside[1]).wait(60)
                seen.append(blas_threads())
                return super().fit(X, y)

        assert not turn or inside[0].wait(60)
        curves.risk_curve(Waiting(), POPULATION, [5], runs=2)
        done.set()

    with ThreadPoolExecutor(1) as pool:
        before = blas_threads(), list(warnings.filters)
        second = pool.submit(curve, 1)
        curve(0)
        second.result()
        assert (blas_threads(), warnings.filters) == before
    assert seen == [{1}] * 4


@pytest.mark.parametrize("backend", ["threading", "loky"])
def test_the_workers_get_the_settings_of_scikit_learn(backend):
    by_name = make_pipeline(StandardScaler(), make_column_transformer(("passthrough", ["x1"])), Ridge())
    with sklearn.config_context(transform_output="pandas"), joblib.parallel_config(backend):
        alone, shared = (curves.risk_curve(by_name, POPULATION, [9, 20], runs=3, n_jobs=jobs) for jobs in (1, 2))
    assert np.array_equal(alone.runs, shared.runs)
