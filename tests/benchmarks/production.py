"""A gate beside the usual checks, and the cost of windows and gates.

python -m tests.benchmarks.production DATA_FOLDER [--only SECTION ...]
"""

import pickle
import time
import timeit
from functools import partial

import numpy as np
from scipy.stats import t as student
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression, SGDClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import cvxmono as cm
from tests.benchmarks.publish import publish, section_parser
from tests.benchmarks.tables import load
from tests.streams import feed, turning

TURN, LOOK, RUNS = 2000, 200, 20


def candidates(folder):
    X, y = load(folder, "magic")
    X = StandardScaler().fit_transform(X)
    runs = [_contest(X, y, np.random.default_rng(seed)) for seed in range(RUNS)]
    lines = []
    for name in runs[0]:
        wrong, right, excess = np.transpose([run[name] for run in runs])
        found = f"{np.mean(wrong > 0):.0%}", f"{wrong.mean():.2f}", f"{right.mean():.1f}"
        lines.append([name, *found, f"{50 * TURN / right.mean():,.0f}", f"{excess.mean():.2%}"])
    header = (
        f"Of {RUNS} runs, with a wrong promotion",
        "Wrong promotions a run",
        "Right ones",
        "Rows for each right one",
    )
    return ["Gate", *header, "Mean risk above the best so far"], lines


def _contest(X, y, rng):
    sizes = [int(60 * 3 ** (turn // 10) * (1 if turn % 10 == 0 else rng.uniform(0.5, 1))) for turn in range(51)]
    models = [LogisticRegression().fit(X[rows], y[rows]) for rows in (rng.integers(len(y), size=n) for n in sizes)]
    losses = np.array([-np.log(model.predict_proba(X)[np.arange(len(y)), y]) for model in models])
    gate, served = cm.Gate(models[0], name=0), {"Point estimate": [0], "Repeated paired t-test": [0], "cvxmono": [0]}
    for turn in range(1, 51):
        rows = rng.integers(len(y), size=TURN)
        gate.challenge(models[turn], turn).observe(X[rows], y[rows])
        gains = {name: losses[each[-1], rows] - losses[turn, rows] for name, each in served.items()}
        looks = [gains["Repeated paired t-test"][:count] for count in range(LOOK, TURN + 1, LOOK)]
        tested = any(g.mean() > student.ppf(0.95, len(g) - 1) * g.std(ddof=1) / len(g) ** 0.5 for g in looks)
        for name, wins in ("Point estimate", gains["Point estimate"].mean() > 0), ("Repeated paired t-test", tested):
            served[name].append(turn if wins else served[name][-1])
        served["cvxmono"].append(gate.name)
    steps = {name: list(dict.fromkeys(each)) for name, each in served.items()}
    steps["cvxmono"] = [0, *(decision.label for decision in gate.history.promotions)]
    risks = losses.mean(axis=1)
    changes = {name: np.diff(risks[each]) for name, each in steps.items()}
    excess = {name: np.mean(risks[each] / np.minimum.accumulate(risks) - 1) for name, each in served.items()}
    return {name: (np.sum(changes[name] >= 0), np.sum(changes[name] < 0), excess[name]) for name in served}


def window(folder):
    lines = []
    for name, period in ("Stable", 10**9), ("Turning", 20_000):
        model = cm.MonotoneClassifier(window=10_000)
        plane, rng = np.linalg.qr(np.random.default_rng(0).normal(size=(20, 2)))[0], np.random.default_rng(1)
        for stop in range(100_000, 2_000_001, 100_000):
            X, angles = rng.normal(size=(100_000, 20)), np.pi / 2 * (np.arange(stop - 100_000, stop) // period)
            y = 3 * np.sum(X @ plane * np.column_stack([np.cos(angles), np.sin(angles)]), 1) > rng.logistic(size=len(X))
            began = time.perf_counter()
            for start in range(0, len(y), 1000):
                model.partial_fit(X[start : start + 1000], y[start : start + 1000])
            if stop in (100_000, 1_000_000, 2_000_000):
                seconds, size = time.perf_counter() - began, len(pickle.dumps(model))
                lines.append([name, f"{stop:,}", f"{10 * seconds:.1f} µs", f"{size / 1e6:.1f} MB", len(model.history_)])
    return ["Stream", "Rows", "Time a row", "Pickle", "Decisions kept"], lines


def gate_time(folder):
    X, y = turning(np.zeros(104_000), 0, columns=20)
    segments = np.random.default_rng(0).integers(20, size=len(y))
    guardrails = [cm.Guardrail(0.0, per_segment=True), cm.Guardrail(0.0, risk="auc")]
    kinds = {
        "`LogisticRegression`": LogisticRegression,
        "The same behind a scaler": lambda: make_pipeline(StandardScaler(), LogisticRegression()),
        "Histogram gradient boosting": HistGradientBoostingClassifier,
    }
    batches, lines = [slice(start, start + 10_000) for start in range(4000, len(y), 10_000)], []
    for name, kind in kinds.items():
        model = kind().fit(X[:4000], y[:4000])  # as its own challenger, so that the duel lasts

        def gated(guardrails=(), model=model):
            gate = cm.Gate(model, guardrails=guardrails).challenge(model)
            began = time.perf_counter()
            for rows in batches:
                gate.observe(X[rows], y[rows], segments=segments[rows] if guardrails else None)
            return time.perf_counter() - began

        def plain(model=model):
            return timeit.timeit(lambda: [model.predict_proba(X[rows]) for rows in batches * 2], number=1)

        jobs = plain, gated, partial(gated, guardrails)
        theirs, ours, railed = np.min([[each() for each in jobs] for _ in range(3)], axis=0)
        times = [f"{1e3 * each / len(batches):.1f} ms" for each in (theirs, ours)]
        lines.append([name, *times, f"{ours / theirs:.2f}", f"{railed / ours:.2f}"])
    return ["Models", "Predictions", "Gate", "Ratio", "With guardrails, over the gate"], lines


def one_row(folder):
    X, y = turning(np.zeros(4000), 0, columns=20)

    def seconds(model):
        model.partial_fit(X[:1000], y[:1000], classes=[0, 1])
        return timeit.timeit(lambda: feed(model, X, y, 1, start=1000), number=1) / 3000

    models = cm.MonotoneClassifier, partial(SGDClassifier, "log_loss")
    return ["`MonotoneClassifier`", "`SGDClassifier`"], [[f"{1e6 * seconds(each()):.0f} µs" for each in models]]


SECTIONS = {"candidates": candidates, "window": window, "gate-time": gate_time, "one-row": one_row}

if __name__ == "__main__":
    arguments = section_parser(__doc__, SECTIONS).parse_args()
    for section in arguments.only:
        publish(section, *SECTIONS[section](arguments.folder))
