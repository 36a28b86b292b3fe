import joblib
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.datasets import load_diabetes
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import LogisticRegression, Ridge, SGDRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler

import cvxmono as cm
from cvxmono import curves

X, y = load_diabetes(return_X_y=True)
TABLE = curves.Population(X, y)


def normal_targets(rows, rng):
    return np.zeros((rows, 1)), rng.normal(size=rows)


def randomised_curve(**options):
    learner = make_pipeline(StandardScaler(), SGDRegressor(max_iter=3, tol=None))
    return curves.risk_curve(learner, TABLE, [20, 40, 80], runs=6, **options)


def test_the_sample_mean_has_its_known_curve():
    sizes = np.array([1, 2, 5, 20])
    sampler = curves.Sampler(normal_targets, test_rows=500)
    curve = curves.risk_curve(DummyRegressor(), sampler, sizes, risk=lambda y, guess: (y - guess) ** 2, runs=300)
    assert np.all(np.abs(curve.mean - (1 + 1 / sizes)) < 3 * curve.error)
    assert curve.rising_share == np.mean(np.diff(curve.runs).max(axis=1) > 0) > 0.5
    assert curve.largest_rise == np.diff(curve.runs).max()
    assert not len(curve.mean_rises)


def test_noise_in_a_flat_mean_is_not_called_a_rise():
    runs = np.random.default_rng(0).normal(10, size=(30, 200))
    runs[:, 100:] += 3
    curve = curves.RiskCurve(np.arange(200), runs.mean(axis=0), np.ones(200), runs, 1.0, 1.0, "Risk", exact=False)
    assert curve.mean_rises.tolist() == [100]


def test_numbers_do_not_depend_on_the_workers():
    alone = randomised_curve()
    np.testing.assert_array_equal(randomised_curve(n_jobs=2).runs, alone.runs)
    with joblib.parallel_config("threading"):
        np.testing.assert_array_equal(randomised_curve(n_jobs=3).runs, alone.runs)
    assert not np.any(randomised_curve(random_state=1).runs == alone.runs)


def test_the_same_calls_run_on_a_dask_cluster(tmp_path):
    distributed = pytest.importorskip("distributed")

    def both():
        exact = curves.exact_risk_curve(curves.LeastAbsoluteSlope(), curves.loog_absolute(), [1, 2, 3])
        return randomised_curve().runs, exact.mean

    loopback = {"host": "127.0.0.1", "dashboard_address": None}
    scheduler = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    cluster = distributed.LocalCluster(
        n_workers=2, threads_per_worker=1, local_directory=str(tmp_path), scheduler_kwargs=scheduler, **loopback
    )
    with cluster, distributed.Client(cluster) as client, joblib.parallel_config("dask"):
        addresses = [cluster.scheduler_address, *client.run(lambda dask_worker: dask_worker.address).values()]
        assert all(address.startswith("tcp://127.0.0.1:") for address in addresses)
        remote = both()
        assert sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values()) > 0
    for there, here in zip(remote, both(), strict=True):
        np.testing.assert_array_equal(there, here)


def test_the_progress_bar_counts_runs(capsys):
    randomised_curve()
    assert not capsys.readouterr().err
    randomised_curve(progress=True)
    assert "6/6" in capsys.readouterr().err


@pytest.mark.parametrize("container", [np.ndarray.tolist, pd.DataFrame, sparse.coo_array])
def test_containers_give_the_same_curve(container):
    learner = Ridge(0.1, solver="lsqr", tol=1e-12)
    expected = curves.risk_curve(learner, TABLE, [30, 60], runs=2)
    curve = curves.risk_curve(learner, curves.Population(container(X), pd.Series(y)), [30.0, 60.0], runs=2)
    np.testing.assert_allclose(curve.runs, expected.runs)


@pytest.mark.parametrize("container", [np.asarray, lambda cells: pd.DataFrame(cells, copy=False)])
def test_neither_the_caller_nor_the_learner_can_change_a_population(container):
    mine = X.copy()
    population = curves.Population(container(mine), y)
    mine[:] = 0
    in_place, careful = (make_pipeline(StandardScaler(copy=copy), Ridge()) for copy in (False, True))
    curve = curves.risk_curve(in_place, population, [30, 60], runs=3)
    np.testing.assert_allclose(curve.runs, curves.risk_curve(careful, TABLE, [30, 60], runs=3).runs)


def test_a_monotone_learner_is_streamed_and_measured_on_the_risk_it_guards():
    risk = cm.AbsoluteError(cap=200.0)
    learner = cm.MonotoneRegressor(Ridge(), risk=risk, start=5)
    streams = []

    def recorded(rows, rng):
        streams.append(TABLE.draw(rows, rng))
        return streams[-1]

    curve = curves.risk_curve(learner, curves.Sampler(recorded, test_rows=50), [5, 700, 1500], runs=2)
    (rows, targets), test = streams[1:3]
    by_hand = [
        learner.partial_fit(rows[span], targets[span]).guarded_risk(*test)
        for span in np.split(np.arange(1500), [5, 700])
    ]
    assert by_hand[0] != by_hand[-1]
    np.testing.assert_allclose(curve.runs[0], 200 * np.array(by_hand))
    assert curve.label == "Absolute error"


@pytest.mark.parametrize("case", [curves.peaking(6), curves.dipping()])
def test_exact_errors_of_the_gaussian_cases_match_a_large_test_set(case):
    rng = np.random.default_rng(0)
    score, test = case.scorer(cm.ErrorRate(), rng), case.draw(400_000, rng)
    model = curves.LeastSquaresClassifier().fit(*case.draw(10, rng))
    assert score(model) == pytest.approx(cm.ErrorRate()(model, *test), abs=2e-3)
    assert score(model) == pytest.approx(case.scorer(cm.ErrorRate(), rng)(model), rel=1e-12)
    curved = make_pipeline(PolynomialFeatures(), LogisticRegression(max_iter=1000)).fit(*case.draw(200, rng))
    assert score(curved) == pytest.approx(cm.ErrorRate()(curved, *test), abs=0.01)


@pytest.mark.parametrize("wrapper", [cm.MonotoneClassifier, curves.MTHT])
def test_a_wrapped_linear_model_keeps_its_exact_error(wrapper):
    case, rng = curves.peaking(6), np.random.default_rng(0)
    model = wrapper(curves.LeastSquaresClassifier()).fit(*case.draw(200, rng))
    errors = [case.scorer(cm.ErrorRate(), rng)(each) for each in (model, model.estimator_)]
    assert errors[0] == pytest.approx(errors[1], rel=1e-12)


def test_least_squares_peaks_and_dips():
    peak = curves.risk_curve(curves.LeastSquaresClassifier(), curves.peaking(40), [15, 41, 200], runs=20)
    assert peak.mean_rises.tolist() == [41] and peak.mean[2] < peak.mean[0]
    dip = curves.risk_curve(curves.LeastSquaresClassifier(), curves.dipping(), [6, 2000], runs=40)
    assert dip.mean[0] < 0.42 and dip.mean[1] > 0.48


def test_displays_hold_the_figures():
    curve = randomised_curve()
    assert "Squared error, 6 runs" in repr(curve) and "95% interval" in curve._repr_html_()
    assert pd.DataFrame(curve.table())["mean"].tolist() == curve.mean.tolist()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"sizes": [20, 10]}, "rising sequence"),
        ({"sizes": [0, 10]}, "from 1 up"),
        ({"sizes": [0.1, 0.5]}, "whole row counts"),
        ({"sizes": 100}, "sequence"),
        ({"sizes": []}, "sequence"),
        ({"runs": 1}, "runs"),
        ({"risk": "error"}, "a risk for a classifier"),
        ({"risk": lambda y, guess: y * np.nan}, "NaN"),
        ({"stream": True}, "partial_fit"),
        ({"distribution": (X, y)}, r"Population\(X, y\)"),
        ({"distribution": curves.Population(X, np.ones(len(y)))}, "cap="),
        ({"distribution": curves.Sampler(lambda rows, rng: (X, y))}, "returned 442"),
        ({"distribution": curves.Sampler(lambda rows, rng: (X, y * np.nan))}, "y contains NaN"),
        ({"distribution": curves.LossTable([[0, 1]])}, "function of the rows"),
    ],
)
def test_bad_arguments_are_named(change, cause):
    with pytest.raises(ValueError, match=cause):
        curves.risk_curve(**{"learner": Ridge(), "distribution": TABLE, "sizes": [10, 20], "runs": 2, **change})


@pytest.mark.parametrize("weights", [[1, -1], [0, 0], [1], [1, np.nan]])
def test_bad_weights_are_refused(weights):
    with pytest.raises(ValueError, match=r"[wW]eights"):
        curves.Population([[0], [1]], [0, 1], weights)


def test_a_learners_own_error_says_where_it_fell():
    with pytest.raises(ValueError, match="alpha") as caught:
        curves.risk_curve(Ridge(alpha=-1), TABLE, [10, 20], runs=2)
    assert caught.value.__notes__ == ["The risk curve had reached 10 rows."]


@pytest.mark.parametrize(
    ("learner", "cause"),
    [
        (make_pipeline(StandardScaler(), cm.MonotoneRegressor(Ridge(), start=10)), "afresh"),
        (cm.MonotoneRegressor(Ridge()), "starts at 50 rows"),
    ],
)
def test_a_curve_that_the_guarantee_does_not_cover_says_so(learner, cause):
    with pytest.warns(cm.CvxmonoWarning, match=cause):
        curves.risk_curve(learner, TABLE, [30, 60], runs=2)


def test_a_monotone_estimator_guards_the_one_risk_that_the_curve_measures():
    X = np.random.default_rng(0).normal(size=(300, 3))
    y = X.sum(axis=1) + 0.01 * X[:, 0] ** 3
    population, sizes = curves.Population(X, y), [50, 400, 1500]
    named = cm.MonotoneRegressor(risk=cm.SquaredError().settled(population.targets()))
    automatic, explicit = (
        curves.risk_curve(each, population, sizes, runs=3) for each in (cm.MonotoneRegressor(), named)
    )
    moving = curves.risk_curve(cm.MonotoneRegressor(), population, sizes, risk="squared", runs=3)
    assert np.array_equal(automatic.runs, explicit.runs) and not np.array_equal(moving.runs, explicit.runs)
