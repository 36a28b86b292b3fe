"""Time tall, narrow programs beside their peers: `python -m tests.benchmarks.speed DATA_FOLDER [SECTION ...]`.

It writes its tables into the manual. The `dro` section needs `pip install --no-deps dro==0.4.3`. Linux or macOS.
"""

import argparse
import time
from functools import partial
from itertools import product

import numpy as np
from sklearn.linear_model import SGDClassifier

import cvxmono as cm
from tests.benchmarks import contenders
from tests.benchmarks.cases import real
from tests.benchmarks.contenders import ours, plain_logistic, through_cvxpy
from tests.benchmarks.publish import publish
from tests.benchmarks.timing import Timing, in_turn, measure
from tests.oracle import CONIC, gaussian, objective

FOUR = "hinge", "logistic", "squared", "absolute"
USUAL = {"ball": cm.TV(0.02), "l2": 1e-3}
PLAIN = "scikit-learn, plain logistic"
SEED = 2027  # not one that the solver was tuned on


def race(name, X, y, settings, peers, turns=1):
    """One row: each peer's time and how far its answer is above ours, then our lead over the quickest."""
    own, *others = in_turn([partial(solve, X, y, **settings) for solve in (ours, *peers.values())], turns)
    optimum = objective(X, y, *own.result, **settings)
    cells = [
        f"{each} ({objective(X, y, *each.result, **settings) / optimum - 1:+.0e})" if each.result else each
        for each in others
    ]
    quickest = min(others, key=lambda each: each.seconds)
    lead = "-" if quickest.note == "failed" else f"{'> ' * bool(quickest.note)}{quickest.seconds / own.seconds:,.0f}"
    return name, own, *cells, lead, f"{own.megabytes:.0f} / " + ("-" if quickest.note else f"{quickest.megabytes:.0f}")


def cvxpy(arguments):
    peers = {name: partial(through_cvxpy, name) for name in CONIC}
    programs = [(rows, columns, loss, USUAL["ball"]) for rows, columns in [(200, 10), (10_000, 50)] for loss in FOUR]
    programs += [(10_000, 50, "squared", cm.ChiSquare(0.02))]
    rows = [
        race(f"{n:,} x {d}, {loss}, {ball}", *gaussian(loss, n, d, SEED), {**USUAL, "loss": loss, "ball": ball}, peers)
        for n, d, loss, ball in programs
    ]
    for table, loss in ("california_housing", "squared"), ("bike_sharing", "absolute"):
        case = real(arguments.folder, table, loss)
        rows.append(race(f"{case.name}, {USUAL['ball']}", case.X, case.y, {"loss": loss, **USUAL}, peers))
    publish("cvxpy", ["Program", "cvxmono", *peers, "Times faster", "MB, ours / peer"], rows)


def dro(arguments):
    peers = {"dro": partial(contenders.through_dro, contenders.load_dro())}
    rows = [race(loss, *gaussian(loss, 10_000, 50, SEED), {"loss": loss, "ball": cm.TV(0.02)}, peers) for loss in FOUR]
    publish("dro", ["10,000 x 50, no penalty", "cvxmono", "dro", "Times faster", "MB, ours / peer"], rows)


def tall(arguments):
    sizes, timings, lean = [1000, 3000, 10_000, 100_000, 1_000_000], {}, {}
    programs = {loss: (loss, USUAL["ball"]) for loss in FOUR}
    programs |= {f"{loss}, {ball}": (loss, ball) for ball in (cm.ChiSquare(0.02), cm.KL(0.02)) for loss in FOUR[:2]}
    for rows in sizes:
        data = {task: gaussian(loss, rows, 50, SEED) for task, loss in [("binary", "hinge"), ("regression", "squared")]}
        timings[PLAIN, rows] = measure(partial(plain_logistic, *data["binary"]))
        for name, (loss, ball) in programs.items():
            if name in FOUR or rows >= sizes[-2]:
                work = partial(ours, *data[cm.Loss.named(loss).task], loss=loss, **{**USUAL, "ball": ball})
                timings[name, rows] = measure(work)
            if rows == sizes[-1]:
                lean[name] = measure(partial(work, copy=False), once=True).megabytes
        if rows <= 3000:
            work = partial(through_cvxpy, "CLARABEL", *data["binary"], loss="hinge", **USUAL)
            timings["Clarabel, hinge", rows] = measure(work, once=True)

    plain, table = timings[PLAIN, sizes[-1]], []
    for name in (*programs, PLAIN):
        less, more = timings[name, sizes[-2]], timings[name, sizes[-1]]
        memory = f"{more.megabytes:.0f}", f"{lean[name]:.0f}" if name in lean else "-"
        growth = f"{more.seconds / less.seconds:.1f}", f"{more.megabytes / less.megabytes:.1f}"
        table.append([name, less, more, f"{more.seconds / plain.seconds:.2f}", *memory, *growth])
    header = "Loss", "100,000", "1,000,000", "Over scikit-learn", "MB", "MB, copy=False", "Time growth", "Memory growth"
    publish("tall", header, table)
    _plot({key: each for key, each in timings.items() if key[0] in FOUR or key[0] not in programs}, arguments.plot)


def _plot(timings, path):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7, 4.2), layout="constrained")
    ax = figure.subplots()
    for name in dict.fromkeys(name for name, _ in timings):
        points = [(rows, each.seconds) for (other, rows), each in timings.items() if other == name and not each.note]
        ax.loglog(
            *zip(*points, strict=True),
            "o-" if name in FOUR else "s--",
            label=f"cvxmono, {name}" if name in FOUR else name,
        )
    ax.set(xlabel="Rows (50 columns)", ylabel="Seconds", title="A certified fit at TV radius 0.02")
    ax.legend(loc="lower right", fontsize="small")
    figure.savefig(path, dpi=110)


def estimators(arguments):
    table = []
    for rows, kinds in (100_000, (cm.MonotoneClassifier, cm.MonotoneRegressor)), (1_000_000, ()):
        labelled = gaussian("hinge", rows, 50, SEED)
        plain = measure(partial(plain_logistic, *labelled))
        for kind in (cm.RobustClassifier, cm.RobustRegressor, *kinds):
            X, y = labelled if "Classifier" in kind.__name__ else gaussian("squared", rows, 50, SEED)
            own = measure(lambda kind=kind, X=X, y=y: kind().fit(X, y).n_features_in_)
            ratio = f"{own.seconds / plain.seconds:.2f}"
            table.append([f"`{kind.__name__}`, {rows:,} x 50", own, f"{own.megabytes:.0f}", ratio])
    publish("tall estimators", ["Fit", "Time", "MB", "Over scikit-learn's plain logistic fit"], table)


def streaming(arguments):
    table = []
    for seen in 5000, 200_000:
        X, y = gaussian("hinge", seen + 500, 50, SEED)
        models = [
            kind().partial_fit(X[:seen], y[:seen], classes=[-1, 1]) for kind in (cm.MonotoneClassifier, SGDClassifier)
        ]
        calls = {
            "`partial_fit`, 1 row": lambda model, at, X=X, y=y: model.partial_fit(X[at : at + 1], y[at : at + 1]),
            "`predict`, 1 row": lambda model, at, X=X: model.predict(X[at : at + 1]),
            "`predict`, 5,000 rows": lambda model, at, X=X: model.predict(X[:5000]),
        }
        for name, call in calls.items():
            times = (_mean_time(partial(call, model), range(seen, seen + 500)) for model in models)
            table.append([name, f"{seen:,}", *times])
    publish("calls", ["Mean of 500 calls", "Rows seen", "`MonotoneClassifier`", "`SGDClassifier`"], table)


def _mean_time(call, places):
    start = time.perf_counter()
    for place in places:
        call(place)
    return Timing((time.perf_counter() - start) / len(places))


def path(arguments):
    shapes, radii, table = [(200, 10), (10_000, 50), (100_000, 50)], np.linspace(0.001, 0.05, 20), []
    for ball, losses in (cm.TV(0.02), FOUR[:3]), (cm.KL(0.02), FOUR[1:2]):
        for (rows, columns), loss in product(shapes, losses):
            make = partial(cm.Problem, *gaussian(loss, rows, columns, SEED), loss, **{**USUAL, "ball": ball})
            one = measure(lambda make=make: make().solve().value)
            many = measure(lambda make=make: make().path(radii).values)
            ratio = f"{many.seconds / one.seconds:.1f}"
            table.append([f"{rows:,} x {columns}, {loss}, {type(ball).__name__}", one, many, ratio])
    publish("paths", ["20 radii from 0.001 to 0.05", "One solve", "Path", "Ratio"], table)


def main():
    sections = {each.__name__: each for each in (cvxpy, dro, tall, estimators, streaming, path)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", help="where the real tables are")
    parser.add_argument("sections", nargs="*", help=f"of {', '.join(sections)}; by default all")
    parser.add_argument("--plot", default="docs/img/speed.png", help="where to save time against rows")
    arguments = parser.parse_args()
    for name in arguments.sections or sections:
        sections[name](arguments)


if __name__ == "__main__":
    main()
