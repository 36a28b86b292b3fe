"""Time every interface beside its peers: `python -m tests.benchmarks.speed DATA_FOLDER [SECTION ...]`.

It prints Markdown tables. The `dro` section needs `pip install --no-deps dro==0.4.3`. Linux or macOS.
"""

import argparse
import time
from functools import partial
from itertools import product

import numpy as np
from scipy import sparse
from sklearn.linear_model import SGDClassifier

import cvxmono as cm
from tests.benchmarks import contenders
from tests.benchmarks.contenders import fitted, ours, plain_logistic, through_cvxpy
from tests.benchmarks.tables import load
from tests.benchmarks.timing import Timing, in_turn, measure
from tests.oracle import CONIC, gaussian, objective

FOUR = "hinge", "logistic", "squared", "absolute"
USUAL = {"ball": cm.TV(0.02), "l2": 1e-3}
SEED = 2027  # not one that the solver was tuned on


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def header(*cells):
    print()
    row(*cells)
    row(*["---"] * len(cells))


def race(name, X, y, settings, peers, turns=1):
    """One row: each peer's time and how far its answer is above ours, then our lead over the quickest."""
    own, *others = in_turn([partial(solve, X, y, **settings) for solve in (ours, *peers.values())], turns)
    optimum = objective(X, y, *own.result, **settings)
    timings = dict(zip(peers, others, strict=True))
    cells = [
        f"{each} ({objective(X, y, *each.result, **settings) / optimum - 1:+.0e})" if each.result else each
        for each in timings.values()
    ]
    rivals = [each for peer, each in timings.items() if peer != "SCS"]  # its answers are far less exact
    quickest = min(rivals, key=lambda each: each.seconds)
    lead = "-" if quickest.note == "failed" else f"{'> ' * bool(quickest.note)}{quickest.seconds / own.seconds:.3g}"
    row(name, own, *cells, lead, f"{own.megabytes:.0f} / " + ("-" if quickest.note else f"{quickest.megabytes:.0f}"))


def conic(*extra):
    peers = {name: partial(through_cvxpy, name) for name in (*CONIC, *extra)}
    header("Program", "cvxmono", *peers, "Times faster", "MB, ours / peer")
    return peers


def small(arguments):
    peers = conic("SCS")
    for loss in FOUR:
        race(f"200 x 10, {loss}", *gaussian(loss, 200, 10, SEED), {"loss": loss, **USUAL}, peers, turns=4)


def medium(arguments):
    peers = conic("SCS")
    for loss in FOUR:
        race(f"10,000 x 50, {loss}", *gaussian(loss, 10_000, 50, SEED), {"loss": loss, **USUAL}, peers)


def others(arguments):
    peers = conic()
    cases = [(loss, {}) for loss in ("huber", "quantile", "squared_hinge", "multinomial")]
    for change in {"ball": cm.CVaR(0.1)}, {"ball": cm.ChiSquare(0.02)}, {"ball": cm.KL(0.02)}, {"l2": 0, "l1": 1e-3}:
        cases += [("hinge", change), ("squared", change)]
    for loss, change in [*cases, ("hinge", {"ball": cm.TV(0.3)}), ("squared", {"ball": cm.TV(0.3)})]:
        name = ", ".join([loss, *(str(value) if key == "ball" else f"{key}={value}" for key, value in change.items())])
        race(name, *gaussian(loss, 10_000, 50, SEED), {"loss": loss, **USUAL, **change}, peers)


def tables(arguments):
    peers = conic()
    cases = (
        ("magic", "logistic"),
        ("spambase", "hinge"),
        ("california_housing", "squared"),
        ("bike_sharing", "absolute"),
    )
    for table, loss in cases:
        X, y = load(arguments.folder, table)
        # Standardised, because the peers often fail on the raw columns.
        X, y = (X - X.mean(axis=0)) / X.std(axis=0), 2.0 * y - 1 if loss in FOUR[:2] else (y - y.mean()) / y.std()
        for radius in 0.001, 0.1:
            race(f"{table}, {loss}, radius {radius}", X, y, {"loss": loss, **USUAL, "ball": cm.TV(radius)}, peers)


def dro(arguments):
    peers = {"dro": partial(contenders.through_dro, contenders.load_dro())}
    header("10,000 x 50, no penalty", "cvxmono", "dro", "Times faster", "MB, ours / peer")
    for loss in FOUR:
        race(loss, *gaussian(loss, 10_000, 50, SEED), {"loss": loss, "ball": cm.TV(0.02)}, peers)


def tall(arguments):
    sizes, timings, lean = [1000, 3000, 10_000, 100_000, 1_000_000], {}, {}
    programs = {loss: (loss, USUAL["ball"]) for loss in FOUR}
    programs |= {f"{loss}, {ball}": (loss, ball) for ball in (cm.ChiSquare(0.02), cm.KL(0.02)) for loss in FOUR[:2]}
    for rows in sizes:
        timings["scikit-learn, plain logistic", rows] = measure(
            partial(plain_logistic, *gaussian("hinge", rows, 50, SEED))
        )
        for name, (loss, ball) in programs.items():
            if name in FOUR or rows >= sizes[-2]:
                work = partial(ours, *gaussian(loss, rows, 50, SEED), loss=loss, **{**USUAL, "ball": ball})
                timings[name, rows] = measure(work)
            if rows == sizes[-1]:
                lean[name] = measure(partial(work, copy=False)).megabytes
        if rows <= 10_000:
            work = partial(through_cvxpy, "CLARABEL", *gaussian("hinge", rows, 50, SEED), loss="hinge", **USUAL)
            timings["Clarabel, hinge", rows] = measure(work)

    plain = timings["scikit-learn, plain logistic", sizes[-1]]
    header("Loss", "100,000", "1,000,000", "Over scikit-learn", "MB", "MB, copy=False", "Time growth", "Memory growth")
    for name in (*programs, "scikit-learn, plain logistic"):
        less, more = timings[name, sizes[-2]], timings[name, sizes[-1]]
        memory = f"{more.megabytes:.0f}", f"{lean[name]:.0f}" if name in lean else "-"
        growth = f"{more.seconds / less.seconds:.1f}", f"{more.megabytes / less.megabytes:.1f}"
        row(name, less, more, f"{more.seconds / plain.seconds:.2f}", *memory, *growth)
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


def _sparse_rows(kind, rows=100_000, columns=50_000):
    rng, count = np.random.default_rng(SEED), rows * 50
    if kind == "uniform":
        entries, where = rng.normal(size=count), rng.integers(columns, size=count)
    else:
        entries, where = rng.random(count), columns ** rng.random(count) - 1
    X = sparse.csr_array(
        (entries, (np.arange(rows, dtype=np.int32).repeat(50), where.astype(np.int32))), (rows, columns)
    )
    signal = X @ rng.normal(size=columns)
    return X, np.sign(2 * (signal - signal.mean()) / signal.std() + rng.normal(size=rows))


def wide(arguments):
    header("Sparse 100,000 x 50,000", "cvxmono", "MB", "Quickest plain fit within 1e-6", "Over scikit-learn")
    for kind in "uniform", "Zipf":
        X, y = _sparse_rows(kind)
        for loss in "logistic", "hinge":
            own = measure(partial(ours, X, y, loss=loss, **USUAL))
            plain, found = {"loss": loss, "ball": cm.TV(0), "l2": USUAL["l2"], "fit_intercept": loss != "hinge"}, {}
            optimum = objective(X, y, *measure(partial(ours, X, y, **plain)).result, **plain)
            for name, ladder in contenders.sparse_peers(loss, 1 / (len(y) * USUAL["l2"])).items():
                for estimator in ladder:
                    each = measure(partial(fitted, estimator, X, y))
                    if each.note or objective(X, y, *each.result, **plain) <= optimum * (1 + 1e-6):
                        found[name] = each
                        break
            name, best = min(
                found.items(), key=lambda item: item[1].seconds, default=("none", Timing(np.nan, note="-"))
            )
            row(
                f"{kind} columns, {loss}",
                own,
                f"{own.megabytes:.0f}",
                f"{best} ({name})",
                f"{own.seconds / best.seconds:.1f}",
            )


def estimators(arguments):
    header("Fit", "Time", "MB", "Over scikit-learn's plain logistic fit")
    for rows, kinds in (100_000, (cm.MonotoneClassifier, cm.MonotoneRegressor)), (1_000_000, ()):
        plain = measure(partial(plain_logistic, *gaussian("hinge", rows, 50, SEED)))
        for kind in (cm.RobustClassifier, cm.RobustRegressor, *kinds):
            X, y = gaussian("hinge" if "Classifier" in kind.__name__ else "squared", rows, 50, SEED)
            own = measure(lambda kind=kind, X=X, y=y: kind().fit(X, y).n_features_in_)
            row(f"`{kind.__name__}`, {rows:,} x 50", own, f"{own.megabytes:.0f}", f"{own.seconds / plain.seconds:.2f}")


def streaming(arguments):
    header("Mean of 500 calls", "Rows seen", "`MonotoneClassifier`", "`SGDClassifier`")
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
            row(name, f"{seen:,}", *(_mean_time(partial(call, model), range(seen, seen + 500)) for model in models))


def _mean_time(call, places):
    start = time.perf_counter()
    for place in places:
        call(place)
    return Timing((time.perf_counter() - start) / len(places))


def path(arguments):
    header("20 radii from 0.001 to 0.05", "One solve", "Path", "Ratio")
    shapes, radii = [(200, 10), (10_000, 50), (100_000, 50)], np.linspace(0.001, 0.05, 20)
    for ball, losses in (cm.TV(0.02), FOUR), (cm.KL(0.02), FOUR[:2]):
        for (rows, columns), loss in product(shapes, losses):
            make = partial(cm.Problem, *gaussian(loss, rows, columns, SEED), loss, **{**USUAL, "ball": ball})
            one, many = in_turn(
                [lambda make=make: make().solve().value, lambda make=make: make().path(radii).values], 3
            )
            row(f"{rows:,} x {columns}, {loss}, {type(ball).__name__}", one, many, f"{many.seconds / one.seconds:.1f}")


def main():
    sections = {
        each.__name__: each for each in (small, medium, others, tables, dro, tall, wide, estimators, streaming, path)
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", help="where the real tables are")
    parser.add_argument("sections", nargs="*", help=f"of {', '.join(sections)}; by default all")
    parser.add_argument("--plot", default="docs/img/speed.png", help="where to save time against rows")
    arguments = parser.parse_args()
    for name in arguments.sections or sections:
        sections[name](arguments)


if __name__ == "__main__":
    main()
