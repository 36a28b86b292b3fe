"""Time programs beside cvxpy and dro: `python -m tests.benchmarks.speed DATA_FOLDER [SECTION ...]`.

It writes its tables into the manual. The `dro` section needs `pip install --no-deps dro==0.4.3`. Linux or macOS.
"""

import argparse
import time
from functools import partial

from sklearn.linear_model import SGDClassifier

import cvxmono as cm
from tests.benchmarks import contenders
from tests.benchmarks.cases import real
from tests.benchmarks.contenders import ours, through_cvxpy
from tests.benchmarks.publish import publish
from tests.benchmarks.timing import Timing, in_turn
from tests.oracle import CONIC, gaussian, objective

FOUR = "hinge", "logistic", "squared", "absolute"
USUAL = {"ball": cm.TV(0.02), "l2": 1e-3}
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
    programs = [(200, 10, loss, USUAL["ball"]) for loss in FOUR[:3]]
    programs += [(10_000, 50, "logistic", USUAL["ball"]), (10_000, 50, "squared", cm.ChiSquare(0.02))]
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
    rows = [
        race(loss, *gaussian(loss, 10_000, 50, SEED), {"loss": loss, "ball": cm.TV(0.02)}, peers) for loss in FOUR[:2]
    ]
    publish("dro", ["10,000 x 50, no penalty", "cvxmono", "dro", "Times faster", "MB, ours / peer"], rows)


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


def main():
    sections = {each.__name__: each for each in (cvxpy, dro, streaming)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", help="where the real tables are")
    parser.add_argument("sections", nargs="*", help=f"of {', '.join(sections)}; by default all")
    arguments = parser.parse_args()
    for name in arguments.sections or sections:
        sections[name](arguments)


if __name__ == "__main__":
    main()
