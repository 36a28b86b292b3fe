"""The price where a fixed risk stalls, and how often the guard errs on independent rows."""

import warnings
from functools import partial

import numpy as np
from scipy.stats import binomtest
from sklearn import metrics
from sklearn.base import clone, is_classifier
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

import cvxmono as cm
from tests.benchmarks import price
from tests.benchmarks.tables import load
from tests.deceptions import DECEPTIONS
from tests.streams import counts, feed, linear, rare, skewed

SIZES, RARE_SIZES = (1000, 4000, 25_000), (4000, 25_000, 50_000)
BATCH = 500  # rows, where alarms and wrong promotions are counted
FIRST_SEED = 100  # the constants were chosen on seeds below this


def prices():
    """Against the same learner refitted on all rows, in the plain squared error or log loss."""
    regressor, classifier = cm.RobustRegressor(), cm.RobustClassifier()
    cases = [
        *((f"Linear, 30 columns, noise {z:g}", partial(_linear, z), regressor, SIZES, 25) for z in (0.1, 0.01, 1e-4)),
        ("Lognormal target, sigma 1.5", skewed, regressor, SIZES, 25),
        ("Boosting on noisy counts", counts, HistGradientBoostingRegressor(random_state=0), SIZES, 5),
        *(
            (f"{share:.1%} positives", partial(_rare, share), classifier, RARE_SIZES, 100)
            for share in (0.003, 0.006, 0.02)
        ),
    ]
    lines = []
    for name, draw, learner, sizes, runs in cases:
        fresh = draw(200_000 if runs > 5 else 30_000, 99)
        found = np.array([_price(*draw(sizes[-1], FIRST_SEED + seed), fresh, learner, sizes) for seed in range(runs)])
        cells = {size: f"{median:.2%}" for size, median in zip(sizes, np.median(found, axis=0), strict=True)}
        lines.append([name, runs, *(cells.get(size, "") for size in (*SIZES, 50_000)), f"{found[:, -1].max():.1%}"])
    return ["Data", "Runs", *(f"{size:,} rows" for size in (*SIZES, 50_000)), "Worst run, at the end"], lines


def _linear(noise, rows, seed):
    return linear(rows, noise, seed)


def _rare(share, rows, seed):
    return rare(rows, share, seed)


def _price(X, y, fresh, learner, sizes):
    def loss(model):
        if is_classifier(learner):
            return -np.log(model.predict_proba(fresh[0])[np.arange(len(fresh[1])), fresh[1]]).mean()
        return np.mean((fresh[1] - model.predict(fresh[0])) ** 2)

    model = (cm.MonotoneClassifier if is_classifier(learner) else cm.MonotoneRegressor)(learner, start=50)
    spans = zip((0, *sizes), sizes, strict=False)
    return [loss(model.partial_fit(X[a:b], y[a:b])) / loss(clone(learner).fit(X[:b], y[:b])) - 1 for a, b in spans]


def rare_boosting(folder, runs=12):
    """The mean AUC, after each of 12 batches of 2,000 rows, on rows that no batch holds."""
    (X, y), found = load(folder, "adult"), []
    learner = HistGradientBoostingClassifier(random_state=0)
    for seed in range(FIRST_SEED, FIRST_SEED + runs):
        rng = np.random.default_rng(seed)
        negatives, positives = (rng.permutation(np.flatnonzero(y == label)) for label in (0, 1))
        stream, held = (
            rng.permutation(np.r_[negatives[:23_616], positives[:384]]),
            np.r_[negatives[-4000:], positives[-2000:]],
        )

        def auc(model, rows):
            return metrics.roc_auc_score(y[rows], model.predict_proba(X[rows])[:, 1])

        guarded = [cm.MonotoneClassifier(learner, risk) for risk in ("auto", "auc")]
        checked = latest = None
        for stop in range(2000, 24_001, 2000):
            batch = stream[stop - 2000 : stop]
            if checked is None or (checked is not latest and auc(latest, batch) > auc(checked, batch)):
                checked = latest
            latest = clone(learner).fit(X[stream[:stop]], y[stream[:stop]])
            checked = checked or latest
            served = [model.partial_fit(X[batch], y[batch]) for model in guarded]
            found.append([auc(model, held) for model in (*served, checked, latest)])
    names = "Guarded, default risk", 'Guarded, `risk="auc"`', "Refitting, with a check on the next batch", "Refitting"
    return ["Policy", "Mean AUC"], [[name, f"{mean:.3f}"] for name, mean in zip(names, np.mean(found, 0), strict=True)]


def rises(folder, runs=12, rows=12_000):
    """Every served model is scored on the whole table, under the risk of its duel and under the run's widest cap."""
    lines = []
    for name, (X, y) in price.shared_tables(folder).items():
        found = np.sum([_rises(X, y, *price.drawn(X, y, rows, FIRST_SEED + seed)) for seed in range(runs)], axis=0)
        lines.append([name, runs, *found])
    lines.append(["**All**", *np.sum([line[1:] for line in lines], axis=0)])
    return [
        "Table",
        "Runs",
        "Promotions",
        "Runs with an alarm",
        "With a wrong promotion",
        "With a rise under the widest cap",
    ], lines


def _rises(X, y, stream, targets):
    model = (cm.MonotoneRegressor if y.dtype.kind == "f" else cm.MonotoneClassifier)(start=50)
    history = feed(model, stream, targets, BATCH).history_
    risks, served, wrong = [], [], False
    for decision in history:
        risks += [decision.risk] if decision.risk else []
        if decision.verdict in ("started", "promoted"):
            rows = model.rows_seen(*decision.training)
            served.append((cm.RobustRegressor if y.dtype.kind == "f" else cm.RobustClassifier)().fit(*rows))
            wrong |= len(served) > 1 and risks[-1](served[-1], X, y) >= risks[-1](served[-2], X, y)
    widest = max(risks, key=lambda risk: risk.scale)
    return len(served) - 1, bool(history.alarms), wrong, np.any(np.diff([widest(each, X, y) for each in served]) > 0)


def deceptions(runs=100, broken_runs=20):
    def share(run, broken, count):
        with warnings.catch_warnings(action="ignore", category=cm.CvxmonoWarning):
            wrong = sum(run(FIRST_SEED + seed, broken) for seed in range(count))
        return f"{wrong / count:.1%} ({binomtest(wrong, count).proportion_ci().high:.1%})"

    lines = [[name, share(run, False, runs), share(run, True, broken_runs)] for name, run in DECEPTIONS.items()]
    return ["Feature", f"As shipped, {runs} runs", f"Broken twin, {broken_runs} runs"], lines
