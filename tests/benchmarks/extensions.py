"""Compare the optima of Wasserstein and worst-group programs with those of dro, and time both.

pip install --no-deps dro==0.4.3
python -m tests.benchmarks.extensions [--write]
"""

import argparse
import importlib
import time
import warnings
from functools import partial

import numpy as np

import cvxmono as cm
from tests.benchmarks.contenders import load_dro
from tests.benchmarks.publish import publish
from tests.oracle import gaussian

SEED = 11


def best_time(work, seconds=0.5):
    """The quickest of at least three calls, and the result."""
    times = []
    while len(times) < 3 or sum(times) < seconds:
        start, result = time.perf_counter(), work()
        times.append(time.perf_counter() - start)
    return min(times), result


def shown(seconds):
    return f"{seconds:.3g} s" if seconds >= 1 else f"{seconds * 1000:.3g} ms"


def solved(X, y, loss, **settings):
    return cm.Problem(X, y, loss, **settings).solve()


def dro():
    """dro has no penalty. Its radius for the squared loss is the square of ours."""
    load_dro()
    moving = importlib.import_module("dro.linear_model.wasserstein_dro").WassersteinDRO
    grouped = importlib.import_module("dro.linear_model.group_dro").GroupDRO
    for loss, kind in {"hinge": "svm", "logistic": "logistic", "absolute": "lad", "squared": "ols"}.items():
        X, y = gaussian(loss, 500, 10, SEED)
        X[:, 0] = np.digitize(X[:, 0], [-1, 0, 1])
        races = {"Wasserstein": [], "Worst group": [(grouped(10, 0, kind), {"ball": cm.TV(1), "groups": X[:, 0]})]}
        for norm in 1, 2, np.inf:
            for cost in (np.inf, 1.0)[: 1 + (loss != "squared")]:
                peer = moving(10, kind)
                peer.update({"eps": 0.02 ** (1 + (loss == "squared")), "p": norm, "kappa": cost})
                races["Wasserstein"].append((peer, {"ball": cm.Wasserstein(0.02, norm, cost)}))
        for name, pairs in races.items():
            errors, ours, theirs = [], 0.0, 0.0
            for peer, settings in pairs:
                start, _ = time.perf_counter(), peer.fit(X, y)
                theirs += time.perf_counter() - start
                seconds, solution = best_time(partial(solved, X, y, loss, **settings), 0)
                value = peer.robust_obj ** (1 + (loss == "squared")) if name == "Wasserstein" else peer.robust_loss_
                ours, errors = ours + seconds, [*errors, abs(value / solution.value - 1)]
            yield (
                f"{name}, {loss}",
                len(pairs),
                f"{max(errors):.0e}",
                shown(ours / len(pairs)),
                shown(theirs / len(pairs)),
            )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--write", action="store_true", help="put the table in the manual")
    warnings.simplefilter("ignore")
    header = "500 x 10", "Programs", "Largest relative difference of optima", "cvxmono", "dro"
    publish("extensions-dro", header, list(dro()), parser.parse_args().write)


if __name__ == "__main__":
    main()
