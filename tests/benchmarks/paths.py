"""Time paths beside adelie and celer: `python -m tests.benchmarks.paths [SECTION ...] --adelie PYTHON`.

adelie needs NumPy below 2, so PYTHON is that of an environment with `pip install adelie`. It writes its tables into the
manual, unless it is given another seed. Linux or macOS.
"""

import argparse
import subprocess
from functools import partial
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import cvxmono as cm
from tests.benchmarks import adelie_path
from tests.benchmarks.cases import drawn
from tests.benchmarks.publish import publish
from tests.benchmarks.shapes import NEAR, SEED, ratio
from tests.benchmarks.timing import Timing, measure

SHAPES = (800, 4000, "squared"), (30_000, 150, "squared"), (6000, 400, "logistic")
GROUP = 5  # columns


def by_adelie(python, facts):
    with TemporaryDirectory() as folder:
        source, target = Path(folder, "case.npz"), Path(folder, "result.npz")
        np.savez(source, **facts)
        subprocess.run([python, "-W", "ignore", adelie_path.__file__, source, target], check=True)
        return Timing(float(np.load(target)["seconds"]))


def by_celer(facts, patience=4):
    """At the loosest tolerance that is near enough. It has no intercept, so for least squares it gets centred data."""
    from celer import celer_path

    if facts["loss"] != "squared":
        return Timing(np.inf, note="-")
    X, y = facts["X"], facts["y"]
    means, is_grouped = X.mean(axis=0), facts["labels"][1] == 0
    centred = np.asfortranarray(X - means)
    alphas = facts["l1s"] / 2 * (GROUP**0.5 if is_grouped else 1)
    settings = {"pb": "grouplasso", "groups": GROUP} if is_grouped else {"pb": "lasso"}
    for tol in 10.0 ** -np.arange(3, 12):
        work = partial(celer_path, centred, y - y.mean(), alphas=alphas, tol=tol, max_iter=1000, **settings)
        if (timing := measure(work, patience, once=True)).note:
            break
        coefs = timing.result[1].T
        if adelie_path.excess(facts, coefs, y.mean() - coefs @ means) <= NEAR:
            break
    return timing


def penalties(arguments):
    lines = []
    for size, (rows, columns, loss) in product((1, GROUP), SHAPES):
        case, labels = (
            drawn("dense", rows, columns, loss, np.random.default_rng(arguments.seed), l1=0.1),
            np.arange(columns) // size,
        )
        make = partial(cm.Problem, case.X, case.y, loss, column_groups=labels if size > 1 else None)
        l1s = make().grid("l1", 1)[0] * np.geomspace(1, 0.01, 50)
        own = measure(lambda make=make, l1s=l1s: make().path(l1=l1s).values)
        facts = {
            "X": case.X,
            "y": case.y,
            "loss": loss,
            "labels": labels,
            "l1s": l1s,
            "optima": own.result,
            "near": NEAR,
        }
        peers = by_adelie(arguments.adelie, facts), by_celer(facts)
        name = f"{rows:,} x {columns:,}, {loss}, {'lasso' if size == 1 else 'group lasso'}"
        lines.append([name, own, *(cell for peer in peers for cell in (peer, ratio(own, peer)))])
        print(*lines[-1], sep=" | ", flush=True)
    header = "50 penalties", "cvxmono", "adelie", "Ratio", "celer", "Ratio"
    publish("penalty paths", header, lines, arguments.seed == SEED)


def radii(arguments):
    values, lines = np.linspace(0.001, 0.05, 20), []
    for (rows, columns), (loss, kind) in product([(200, 10), (100_000, 50)], [("hinge", cm.TV), ("logistic", cm.KL)]):
        case = drawn("dense", rows, columns, loss, np.random.default_rng(arguments.seed))
        make = partial(cm.Problem, case.X, case.y, loss, kind(0.02), l2=1e-3)
        one = measure(lambda make=make: make().solve().value)
        many = measure(lambda make=make: make().path(values).values)
        lines.append([f"{rows:,} x {columns}, {loss}, {kind.__name__}", one, many, ratio(many, one)])
    publish("paths", ["20 radii from 0.001 to 0.05", "One solve", "Path", "Ratio"], lines, arguments.seed == SEED)


def main():
    sections = {each.__name__: each for each in (penalties, radii)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", help=f"of {', '.join(sections)}; by default all")
    parser.add_argument("--adelie", default="python", help="a Python that has adelie")
    parser.add_argument("--seed", type=int, default=SEED)
    arguments = parser.parse_args()
    for name in arguments.sections or sections:
        sections[name](arguments)


if __name__ == "__main__":
    main()
