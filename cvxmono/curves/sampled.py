"""Risk curves by Monte Carlo."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_scalar

from ..data.tables.arrays import Floats, Indices
from .distributions import Distribution, LossTable
from .parallel import run_all
from .result import RiskCurve, rises
from .trials import Trial, prepare


def risk_curve(
    learner: Any,
    distribution: Distribution | LossTable,
    sizes: ArrayLike,
    *,
    risk: Any = "auto",
    runs: int = 100,
    stream: bool | None = None,
    random_state: Any = 0,
    n_jobs: int | None = None,
    progress: bool = False,
) -> RiskCurve:
    """Estimate a learner's true risk as rows arrive, from independent runs.

    Each run draws one stream, and the learner meets ever longer beginnings of it. With the same `random_state`
    and largest size, every learner meets the same streams, on any number of workers.

    Args:
        learner: A scikit-learn estimator, which is cloned. On a `LossTable`, a function from the rows to the result
            of `learn_finite`, or to the hypotheses served after 0, 1, ..., n rows.
        distribution: A `Population`, a `Sampler`, a `LossTable` or one of the hard cases.
        sizes: The row counts at which to measure, in rising order.
        risk: A name, a `Risk` or a function of `(y, prediction)`. "auto" is the distribution's own risk, or else
            the one that a monotone estimator would guard. An open cap or floor is set from the distribution's
            targets, and that estimator then guards it too.
        runs: How many streams to draw.
        stream: Whether to feed new rows to `partial_fit` or to refit on all rows. By default only the monotone
            estimators and the hold-out baselines are fed.
        random_state: Seeds the streams, and each `random_state` of the learner that is None.
        n_jobs: The number of joblib workers. Inside `joblib.parallel_config("dask")` the runs go to the cluster.
        progress: Whether to show a progress bar.
    """
    trial, sizes = prepare(learner, distribution, sizes, risk, stream)
    check_scalar(runs, "runs", (int, np.integer), min_val=2)
    seeds = np.random.default_rng(random_state).integers(2**63, size=(runs, 2)).tolist()
    risks = np.array(run_all(_run, ((trial, distribution, sizes, *pair) for pair in seeds), runs, n_jobs, progress))

    mean, steps = risks.mean(axis=0), np.diff(risks)
    rising = rises(steps, mean)
    return RiskCurve(
        sizes=sizes,
        mean=mean,
        error=risks.std(axis=0, ddof=1) / np.sqrt(runs),
        runs=risks,
        rising_share=float(rising.any(axis=1).mean()),
        largest_rise=float(steps[rising].max(initial=0)),
        label=trial.label,
        exact=False,
    )


def _run(trial: Trial, distribution: Distribution | LossTable, sizes: Indices, row_seed: int, seed: int) -> Floats:
    return trial(distribution.draw(int(sizes[-1]), np.random.default_rng(row_seed)), sizes, seed)
