"""A job that learns one batch a period and serves the result until the next, beside plain refitting.

python -m tests.benchmarks.monthly DATA_FOLDER [--only SECTION ...]

A figure is the plain loss on the next period, from the third on, in percent over that of a refit on all rows.
"""

import time
from functools import cache, partial

import numpy as np
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn.base import clone
from sklearn.metrics import log_loss, mean_squared_error

import cvxmono as cm
from tests.benchmarks import untuned
from tests.benchmarks.publish import publish, section_parser
from tests.benchmarks.tables import load

PERIODS = {"adult": 2000, "bike_sharing": 1450, "california_housing": 1720, "electricity": 3000, "rain": 1460}
LEARNERS = "boosting", "linear"
SEEDS = 0, 1, 2


@cache
def stream(folder, name):
    """`(X, y, period)`."""
    if name in untuned.STREAMS:
        return untuned.STREAMS[name]()
    X, y = load(folder, name)
    return X[:48_000], y[:48_000], PERIODS[name]


def learner(kind, y):
    regression = y.dtype.kind == "f"
    if kind == "linear":
        return cm.RobustRegressor() if regression else cm.RobustClassifier()
    booster = LGBMRegressor if regression else LGBMClassifier
    return booster(n_estimators=60, num_leaves=15, learning_rate=0.08, verbose=-1, n_jobs=1)


def loss(model, X, y):
    if y.dtype.kind == "f":
        return mean_squared_error(y, model.predict(X))
    return log_loss(y, model.predict_proba(X), labels=[0, 1])


def refitting(base, X, y, ends):
    for end in ends:
        yield clone(base).fit(X[:end], y[:end])


def hold_out_check(base, X, y, ends):
    """Serves last period's refit if it wins on this period."""
    served = waiting = None
    for start, end, refit in zip([0, *ends], ends, refitting(base, X, y, ends), strict=False):
        rows = X[start:end], y[start:end]
        if served is None or (waiting is not served and loss(waiting, *rows) < loss(served, *rows)):
            served = waiting or refit
        waiting = refit
        yield served


def split(base, X, y, ends, seed=0):
    """Trains on all but a random fifth of the period, and serves that model if it wins on the fifth."""
    rng, served = np.random.default_rng(seed), None
    for start, end in zip([0, *ends], ends, strict=False):
        held = start + rng.permutation(end - start)[: (end - start) // 5]
        trained = np.delete(np.arange(end), held)
        model = clone(base).fit(X[trained], y[trained])
        if served is None or loss(model, X[held], y[held]) < loss(served, X[held], y[held]):
            served = model
        yield served


def guarded(base, X, y, ends, seed=0, **options):
    model = (cm.MonotoneRegressor if y.dtype.kind == "f" else cm.MonotoneClassifier)(base, random_state=seed, **options)
    for start, end in zip([0, *ends], ends, strict=False):
        yield model.partial_fit(X[start:end], y[start:end])


def run(job, base, X, y, period, late=0, **options):
    """The mean loss, and the seconds of learning. With labels `late`, a model serves that many periods later."""
    ends = list(range(period, len(y) - late * period, period))
    total = rows = seconds = 0
    models = job(base, X, y, ends, **options)
    for end in ends:
        began = time.process_time()
        model = next(models)
        seconds += time.process_time() - began
        served = slice(end + late * period, end + (late + 1) * period)
        if end >= 2 * period:
            total += loss(model, X[served], y[served]) * len(y[served])
            rows += len(y[served])
    return total / rows, seconds


@cache
def refitted_loss(folder, name, kind, period, late):
    X, y, _ = stream(folder, name)
    return run(refitting, learner(kind, y), X, y, period, late)[0]


def excess(folder, name, kind, job, stretch=1.0, late=0, seeds=SEEDS, **options):
    X, y, period = stream(folder, name)
    period = round(stretch * period)
    given = learner(kind, y), X, y, period, late
    runs = [run(job, *given, seed=seed, **options) for seed in seeds] if seeds else [run(job, *given)]
    return 100 * (np.mean([found for found, _ in runs]) / refitted_loss(folder, name, kind, period, late) - 1)


def cells(folder, columns, names=PERIODS):
    """A line for each table and learner, and their mean. A column is the keyword arguments of `excess`."""
    keys = [(name, kind) for name in names for kind in LEARNERS]
    found = np.array([[excess(folder, *key, **options) for options in columns.values()] for key in keys])
    lines = [
        [f"`{name}`, {kind}", *(f"{each:.1f}" for each in line)] for (name, kind), line in zip(keys, found, strict=True)
    ]
    return ["Table, learner", *columns], [*lines, ["**Mean**", *(f"{each:.1f}" for each in found.mean(axis=0))]]


def monthly(folder, names=PERIODS):
    columns = {
        "Guarded": {"job": guarded},
        "With `tolerance=0.02`": {"job": guarded, "tolerance": 0.02, "seeds": SEEDS[:1]},
        "Hold-out check": {"job": hold_out_check, "seeds": ()},
        "80/20 split": {"job": split, "seeds": SEEDS[:1]},
    }
    return cells(folder, columns, names)


def other_periods(folder):
    columns = {
        "Labels a period late": {"job": guarded, "late": 1},
        "Periods half as long": {"job": guarded, "stretch": 0.5},
        "Twice as long": {"job": guarded, "stretch": 2},
    }
    return cells(folder, columns)


def after_a_bad_batch(folder, name, kind, seed):
    """The loss on the clean next period, over that of a refit on all rows, the bad batch included."""
    X, y, period = stream(folder, name)
    rng = np.random.default_rng(seed)
    ends, spoilt = [period * count for count in range(1, 7)], y.copy()
    spoilt[ends[-2] : ends[-1]] = rng.permutation(y[ends[-2] : ends[-1]])
    *_, model = guarded(learner(kind, y), X, spoilt, ends, seed)
    (refit,) = refitting(learner(kind, y), X, spoilt, ends[-1:])
    clean = X[ends[-1] : ends[-1] + period], y[ends[-1] : ends[-1] + period]
    return 100 * (loss(model, *clean) / loss(refit, *clean) - 1)


def bad_batch(folder):
    def worst(name, kind):
        return f"{max(after_a_bad_batch(folder, name, kind, seed) for seed in SEEDS):.1f}"

    return ["Table", "Boosting", "Linear"], [
        [f"`{name}`", *(worst(name, kind) for kind in LEARNERS)] for name in PERIODS
    ]


def times(folder):
    def ratio(name, kind):
        X, y, period = stream(folder, name)
        ours, theirs = (
            min(run(job, learner(kind, y), X, y, period)[1] for _ in range(3)) for job in (guarded, refitting)
        )
        return f"{ours / theirs:.1f}"

    return ["Table", "Boosting", "Linear"], [
        [f"`{name}`", *(ratio(name, kind) for kind in LEARNERS)] for name in PERIODS
    ]


SECTIONS = {
    "monthly": monthly,
    "monthly-untuned": partial(monthly, names=untuned.STREAMS),
    "monthly-other": other_periods,
    "bad-batch": bad_batch,
    "monthly-time": times,
}

if __name__ == "__main__":
    arguments = section_parser(__doc__, SECTIONS).parse_args()
    for section in arguments.only:
        publish(section, *SECTIONS[section](arguments.folder))
