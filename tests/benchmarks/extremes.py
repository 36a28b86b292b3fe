"""Look for a false bound among programs with extreme cells, rows, weights and targets.

    python -m tests.benchmarks.extremes [--first SEED] [--count N] [--write]

Each program is solved, and so are tamer versions of it. The tamer solutions are points to compare with, and their
duals are put before the judge as forgeries. Every point's scores are worked out in exact rational arithmetic.
"""

import argparse
import warnings
from collections import Counter
from contextlib import suppress
from fractions import Fraction
from functools import lru_cache

import numpy as np
from scipy import sparse

import cvxmono as cm
from cvxmono.proof.judge import judge
from tests.benchmarks.publish import publish
from tests.oracle import LOSSES, objective, targets

SIZES = 1e-30, 1e6, 1e9, 1e12, 1e15, 1e20, 1e20, 9.97e36, 3.4e38, 1e80
KINDS = "cell", "cells", "most cells", "row", "rows", "scaled rows", "weights", "targets", "cell and target"
VARIANTS = 18  # programs that are made from one ordinary table, and so share most of their tamer versions
STEPS = 40
DRAWN = [name for name in LOSSES if name != "binomial"]  # which takes turns with the logistic loss
VERDICTS = "certified", "refused", "false"
exact = np.vectorize(Fraction, otypes=[object])


def extreme(seed):
    """The ordinary data, the same with extremes, the other arguments of a `Problem`, and the kind of extreme."""
    rng = np.random.default_rng(seed // VARIANTS)

    def pick(options):
        return options[rng.integers(len(options))]

    n, d, loss, kind = pick([12, 20, 32]), pick([1, 2, 2, 3]), pick(DRAWN), KINDS[seed % len(KINDS)]
    loss = cm.Loss.named("binomial" if loss == "logistic" and seed // VARIANTS % 2 else loss)()
    X = rng.normal(size=(n, d))
    y = targets(loss, X @ rng.normal(size=(d, 3)) + pick([0.1, 1]) * rng.normal(size=(n, 3)), rng)
    X[:, -1] *= d == 1 or rng.random() < 0.85
    X = (np.round(X) if rng.random() < 0.2 else X) * pick([1, 1, 1e-4, 1e3]) + pick([0, 0, 0, 100])
    ball = pick([cm.TV(0), cm.TV(0.02), cm.TV(0.2), cm.CVaR(0.3), cm.ChiSquare(0.1), cm.KL(0.05)])
    penalties = [{"l2": 0.01}, {"l2": 1e-6}, {"l1": 0.01}, {"l2": 0.01, "bounds": (-1, None)}, {"norm_bound": 3}]
    settings = {"loss": loss, "ball": ball, "fit_intercept": rng.random() < 0.85, **pick([*penalties, {}])}

    rng = np.random.default_rng([seed, 1])
    wild, target, size = X.copy(), y.copy(), pick(SIZES) * pick([1, 1, -1])
    count = {"cell": 1, "row": 1, "most cells": n - 4}.get(kind, pick([1, 2, n // 4]))
    rows = np.argsort(y + pick([0, 1e9]) * rng.random(n))[:: pick([1, -1])][:count]  # of one label, or of any
    if kind == "weights":
        settings["sample_weight"] = np.where(np.isin(np.arange(n), rows), abs(size), 1)
    elif kind == "scaled rows":
        wild[rows] *= size
    elif kind != "targets" or loss.task != "regression":
        wild[rows, slice(None) if "row" in kind else rng.integers(d)] = size
    if "target" in kind and loss.task == "regression":
        target[rows] = min(abs(size), 1 / abs(size)) if loss.name == "binomial" else abs(size)
    return (X, y), (wild, target), settings, kind


def exact_value(X, y, coef, intercept, settings):
    """The objective, from scores and errors that are rounded only once they are complete."""
    scores = X @ exact(coef) + exact(np.asarray(intercept, float))
    if scores.ndim == 2:
        scores = scores - scores[np.arange(len(y)), y, None]
    elif settings["loss"].in_units(1.0):
        scores, y = scores - exact(y), 0 * y
    with np.errstate(all="ignore"):
        return objective(X, y, coef, intercept, scores=scores.astype(float), **settings)


@lru_cache(32)
def tamer(seed, change):
    """The certificate of the ordinary table with its columns mixed, if there is one."""
    (X, y), _, settings, _ = extreme(seed)
    with suppress(cm.SolverError):
        problem = cm.Problem(X @ np.frombuffer(change).reshape(-1, X.shape[1]), y, **settings)
        return problem.solve("native", 1e-4, max_iter=STEPS).certificate


def outcome(seed):
    """The kind of extreme, and "certified", "refused" or "false"."""
    (X, y), (wild, target), settings, kind = extreme(seed)
    problem, verdict = cm.Problem(sparse.csr_array(wild) if seed % 7 == 0 else wild, target, **settings), "certified"
    try:
        found = [problem.solve("native", max_iter=STEPS).certificate]
        found[0].verify(wild, target)
    except cm.SolverError as error:
        found, verdict = [error.best] * (error.best is not None), "refused"
    lowers = [certificate.lower for certificate in found]

    # The ordinary table, the table without the columns that changed, and one in which those columns cancel.
    changed = (wild != X).any(axis=0)
    cancel = np.eye(len(changed)) - np.outer(changed, changed) / max(changed.sum(), 1)
    points = [(each.coef, each.intercept) for each in found]
    for change in np.eye(len(changed)), np.diag(1.0 - changed), cancel:
        if tame := tamer(seed - seed % VARIANTS, change.tobytes()):
            coef = np.round(change @ tame.coef * 2**30) / 2**30
            if change is cancel and changed.any():
                coef[changed.argmax()] -= coef[changed].sum(axis=0)
            points.append((coef, tame.intercept))
            with suppress(cm.CertificateError), np.errstate(all="ignore"):
                lowers.append(judge(problem.objective, problem.rows, tame).lower)

    values, cells = [np.inf], exact(wild)
    for point in points:
        if problem.objective.penalty.value(point[0]) < np.inf:
            with suppress(cm.InputError):  # a loss overflows
                values.append(exact_value(cells, target, *point, settings))
    floor = 1e-11 * objective(X, y, 0 * points[0][0], 0, **settings) if points else 0
    true = max(lowers, default=0) <= min(values) * (1 + 1e-9) + floor
    if verdict == "certified":
        true &= abs(values[1] - found[0].upper) <= 1e-6 * values[1] + 100 * floor
        true &= values[1] <= min(values) * (1 + 2e-6) + 100 * floor
    return kind, verdict if true else "false"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=100_000)
    parser.add_argument("--count", type=int, default=1000)
    parser.add_argument("--write", action="store_true", help="put the table in the manual")
    arguments, counts = parser.parse_args(), Counter()
    warnings.simplefilter("ignore", cm.CvxmonoWarning)
    for seed in range(arguments.first, arguments.first + arguments.count):
        counts[found := outcome(seed)] += 1
        if found[1] == "false":
            print("false:", seed, found[0], flush=True)
        if counts.total() % 1000 == 0 or counts.total() == arguments.count:
            rows = [(kind, *(counts[kind, verdict] for verdict in VERDICTS)) for kind in KINDS]
            rows.append((f"All {counts.total():,}", *np.sum([row[1:] for row in rows], axis=0)))
            publish("extremes", ("Extreme", "Certified", "An error", "A false bound"), rows, arguments.write)


if __name__ == "__main__":
    main()
