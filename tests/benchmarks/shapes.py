"""Time every shape beside its quickest plain peer: `python -m tests.benchmarks.shapes DATA_FOLDER [SECTION ...]`.

It writes its tables into the manual, unless it is given other seeds. Linux or macOS.
"""

import argparse
from statistics import geometric_mean

import numpy as np
from scipy import sparse
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import cvxmono as cm
from tests.benchmarks.cases import KINKED, LASSO, REAL, SMOOTH, TALL, named, real
from tests.benchmarks.peers import HELD, peers_for
from tests.benchmarks.publish import publish
from tests.benchmarks.timing import Timing, measure
from tests.oracle import objective

SEED = 12_000  # the solver was tuned on seeds below 10,000
PEER_PATIENCE = 3  # seconds
COUNTED = 0.05  # seconds that a peer must take for its case to count in a mean
NEAR = 1e-5
TOLERANCES = 10.0 ** -np.arange(0.5, 9, 0.5)


def ours(case, radius=None, patience=12):
    """The time of `Problem(...).solve()`, and the method that certified it."""

    def work():
        return cm.Problem(case.X, case.y, case.loss, case.ball(radius), **case.penalty).solve().methods[-1][0]

    return measure(work, patience)


def quickest_peer(case, patience=PEER_PATIENCE):
    """The name and time of the quickest peer, each at the loosest tolerance that is near enough.

    A peer is cut off once it takes `patience` seconds, or longer than another that was near enough.
    """
    plain = {"loss": case.loss, "ball": cm.TV(0), **case.penalty}
    optima, best = {}, ("none", Timing(np.inf, note="-"))
    for name, solve in peers_for(case).items():
        held, X = name in HELD, case.X
        if held:
            ones = np.ones((len(case.y), 1))
            X = sparse.hstack([X, ones], format="csr") if sparse.issparse(X) else np.hstack([X, ones])
        if held not in optima:
            optima[held] = cm.Problem(X, case.y, fit_intercept=not held, **plain).solve(tol=NEAR / 10).value
        step = 0
        while step < len(TOLERANCES):
            limit = min(patience, 1.3 * best[1].seconds + 0.03)
            timing = measure(lambda solve=solve, step=step: solve(TOLERANCES[step]), limit, once=True)
            if timing.note:
                if timing.note == "cut off" and best[1].note:
                    best = name, timing
                break
            point = (np.append(*timing.result), 0.0) if held else timing.result
            excess = objective(X, case.y, *point, **plain) / optima[held] - 1
            if excess <= NEAR:
                if timing.seconds < 1:
                    again = measure(lambda solve=solve, step=step: solve(TOLERANCES[step]), patience)
                    timing = min(timing, again, key=lambda each: each.seconds)
                if best[1].note or timing.seconds < best[1].seconds:
                    best = name, timing
                break
            step += 1 + int(np.log10(excess / NEAR) / 1.5)
    return best


def ratio(own, peer):
    """A peer that was cut off gives only an upper limit."""
    if own.note or peer.seconds == np.inf:
        return "-"
    return f"{'< ' * bool(peer.note)}{own.seconds / peer.seconds:.2f}"


def raced(name, cases, arguments, radii=(None,)):
    """One row for each case, and the geometric mean of those that count."""
    table, ratios = [], []
    for case in cases:
        (peer, theirs), owns = quickest_peer(case), [ours(case, radius) for radius in radii]
        cells = [cell for own in owns for cell in (own, ratio(own, theirs))]
        table.append([case.name, peer, theirs, *cells, owns[0].result or "-"])
        ratios += [owns[0].seconds / theirs.seconds] * (theirs.seconds > COUNTED and not theirs.note)
        print(*table[-1], sep=" | ", flush=True)
    blank = [""] * (2 * len(radii) - 1)
    table.append([f"Geometric mean of {len(ratios)}", "", "", "", f"{geometric_mean(ratios):.2f}", *blank])
    columns = [cell for radius in radii for cell in (f"Radius {radius or '1/n'}", "Ratio")]
    publish(name, ["Program", "Peer", "Its time", *columns, "Method"], table, arguments.seed == SEED)


def chosen(arguments):
    cases = (named(shape, arguments.seed) for shape in (*TALL, *SMOOTH, *LASSO, *KINKED))
    raced("shapes", cases, arguments, (None, 0.002))


def tables(arguments):
    raced("real tables", (real(arguments.folder, *each) for each in REAL), arguments)


def fits(arguments):
    shapes = [*SMOOTH, ("correlated", 10_000, 784, "multinomial", {"classes": 10})]
    cases = [named(shape, arguments.seed) for shape in shapes] + [real(arguments.folder, *each) for each in REAL[:2]]
    table, ratios = [], []
    for case in cases:
        labelled = case.loss != "squared"
        scaler = StandardScaler(with_mean=not sparse.issparse(case.X))
        models = [
            make_pipeline(scaler, LogisticRegression() if labelled else Ridge()),
            cm.RobustClassifier() if labelled else cm.RobustRegressor(),
            cm.MonotoneClassifier() if labelled else cm.MonotoneRegressor(),
        ]
        plain, robust, monotone = (
            measure(lambda model=model, case=case: model.fit(case.X, case.y).n_features_in_) for model in models
        )
        table.append([case.name, plain, robust, ratio(robust, plain), monotone, ratio(monotone, robust)])
        ratios.append((robust.seconds / plain.seconds, monotone.seconds / robust.seconds))
    first, second = (f"{geometric_mean(each):.2f}" for each in zip(*ratios, strict=True))
    table.append(["Geometric mean", "", "", first, "", second])
    header = "Table", "scikit-learn", "`Robust*`", "Over scikit-learn", "`Monotone*`", "Over `Robust*`"
    publish("default fits", header, table, arguments.seed == SEED)


def growth(arguments):
    table = []
    for kind, rows, *rest in SMOOTH[0], *SMOOTH[3:], LASSO[1], ("dense", 100_000, 50, "logistic", {}):
        less, more = (named((kind, size, *rest), arguments.seed) for size in (rows, 10 * rows))
        X, (small, large) = more.X, (ours(case) for case in (less, more))
        size = X.data.nbytes + X.indices.nbytes if sparse.issparse(X) else X.nbytes
        scores = 8 * len(more.y) * rest[-1].get("classes", 1)
        memory = (f"{each:,.0f}" for each in (size / 1e6, scores / 1e6, large.megabytes - size / 1e6))
        table.append([more.name, large, ratio(large, small), *memory])
    header = "Program", "Time", "Over a tenth of the rows", "MB of X", "MB of scores", "MB beyond the copy of X"
    publish("growth", header, table, arguments.seed == SEED)


def main():
    sections = {each.__name__: each for each in (chosen, tables, fits, growth)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", help="where the real tables are")
    parser.add_argument("sections", nargs="*", help=f"of {', '.join(sections)}; by default all")
    parser.add_argument("--seed", type=int, default=SEED)
    arguments = parser.parse_args()
    for name in arguments.sections or sections:
        sections[name](arguments)


if __name__ == "__main__":
    main()
