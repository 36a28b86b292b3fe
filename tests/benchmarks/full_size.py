"""Certify ordinary programs at full size, in which every part meets every other.

    python -m tests.benchmarks.full_size [--seed N] [--only POSITION ...] [--shrink FACTOR] [--write]

Each answer is verified from its data, and its value is worked out again by the oracle.
"""

import argparse
import time
import warnings
from collections import Counter
from itertools import combinations, product

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
from scipy import sparse
from scipy.optimize import LinearConstraint

import cvxmono as cm
from tests.benchmarks.publish import publish
from tests.oracle import LOSSES, objective, targets

SHAPES = {"tall": (1_000_000, 10), "medium": (100_000, 50), "square": (3000, 600), "text": (10_000, 50_000)}
BALLS = {
    "none": cm.TV(0),
    "tv": cm.TV(0.001),
    "worst": cm.TV(1),
    "cvar": cm.CVaR(0.2),
    "chi_square": cm.ChiSquare(0.05),
    "kl": cm.KL(0.02),
    "moves": cm.Wasserstein(0.002),
    "labels": cm.Wasserstein(0.002, np.inf, 1),
}
PARTS = {
    "shape": list(SHAPES),
    "loss": LOSSES,
    "ball": list(BALLS),
    "weights": ["none", "counts", "wide"],
    "groups": ["none", "few", "many"],
    "constraints": ["none", "linear", "bounds"],
    "penalty": ["none", "ridge", "lasso", "elastic", "group lasso", "unpenalised", "norm"],
    "container": ["array", "single", "pandas", "polars", "sparse", "dask"],
    "offset": ["none", "given"],
}
BOUNDED_SLOPE = {"absolute", "hinge", "huber", "logistic", "quantile"}


def allowed(choice):
    """Whether the parts that are chosen so far go together."""
    loss, ball, shape = (choice.get(name) for name in ("loss", "ball", "shape"))
    if ball in ("moves", "labels"):
        takes = BOUNDED_SLOPE | ({"squared", "binomial"} if ball == "moves" else set())
        if loss not in (None, *takes) or choice.get("groups", "none") != "none":
            return False
    if ball == "worst" and choice.get("groups") == "none":  # the worst single row is no ordinary objective
        return False
    if shape == "text" and choice.get("container", "sparse") not in ("sparse", "dask"):
        return False
    if choice.get("container") == "dask" and choice.get("groups") == "many":  # past the limit for sharded rows
        return False
    return not (shape in ("text", "square") and choice.get("penalty") == "none")


def pairs_of(choice):
    return set(combinations(sorted(choice.items()), 2))


def plan(seed=0):
    """Choices of one value for each part, among which every allowed pair of values occurs."""
    rng, choices = np.random.default_rng(seed), []
    values = sorted((name, value) for name in PARTS for value in PARTS[name])
    missing = {(one, other) for one, other in product(values, values) if one[0] < other[0]}
    missing = {pair for pair in missing if allowed(dict(pair))}
    while missing:
        first = sorted(missing)[rng.integers(len(missing))]
        choice = dict(first)
        for name in rng.permutation([name for name in PARTS if name not in choice]).tolist():
            options = [choice | {name: value} for value in rng.permutation(PARTS[name]).tolist()]
            options = [option for option in options if allowed(option)]
            if not options:
                break
            choice = max(options, key=lambda option: len(pairs_of(option) & missing))
        else:
            choices.append(choice)
            missing -= pairs_of(choice)
    return choices


def columns_of(shape, rows, columns, rng):
    """Word counts scaled to unit length, or correlated columns of several kinds and sizes."""
    if shape == "text":
        places = np.repeat(np.arange(rows), 40), (columns ** rng.random(40 * rows)).astype(int) - 1
        X = sparse.csr_array((np.full(40 * rows, 40**-0.5), places), (rows, columns))
        return X, 2 * rng.normal(size=(columns, 3)) * (rng.random((columns, 1)) < 0.3)
    X = rng.normal(size=(rows, columns)) + 0.5 * rng.normal(size=(rows, 1))
    X[:, ::4] = X[:, ::4] > 0.8
    X[:, 1::4] = np.exp(X[:, 1::4] / 2)
    sizes = 2.0 ** rng.integers(-2, 3, columns)
    return (X * sizes).astype(np.float32).astype(float), rng.normal(size=(columns, 3)) / sizes[:, None] / columns**0.5


def program(choice, seed, shrink=1):
    """X, y and the other arguments of a `Problem`."""
    rng, loss = np.random.default_rng(seed), cm.Loss.named(choice["loss"])()
    rows, columns = SHAPES[choice["shape"]]
    rows, columns = max(rows // shrink, 300), min(columns, max(columns // shrink, 60))
    X, truth = columns_of(choice["shape"], rows, columns, rng)
    signal = X @ truth
    signal -= signal.mean(axis=0)
    settings = {"loss": loss, "ball": BALLS[choice["ball"]]}
    if choice["offset"] == "given":
        offset = rng.normal(size=(rows, 3)) / 2
        signal += offset
        settings["offset"] = offset if loss.task == "multiclass" else offset[:, 0]
    y = targets(loss, signal + rng.normal(size=(rows, 3)), rng)

    if choice["weights"] != "none":
        counts = rng.poisson(2, rows) + (np.arange(rows) < 3)
        settings["sample_weight"] = counts if choice["weights"] == "counts" else 10 ** rng.uniform(-1.5, 1.5, rows)
    if choice["groups"] != "none":
        count = 12 if choice["groups"] == "few" else rows // 20
        settings["groups"] = (count * rng.random(rows) ** 1.5).astype(int)
    if choice["constraints"] == "linear":
        matrix = np.zeros((4, columns))
        matrix[0, :8], matrix[1:, :4] = 1, np.diff(np.eye(4), axis=0)
        settings["constraints"] = LinearConstraint(matrix, 0, [0, np.inf, np.inf, np.inf])
    if choice["constraints"] == "bounds":
        settings["bounds"] = np.where(np.arange(columns) % 3, -np.inf, 0), 1.0
    ridge, lasso = {"l2": min(10 / rows, 1e-3)}, {"l1": 3e-4 if choice["shape"] == "text" else 3e-3}
    settings |= {
        "none": {},
        "ridge": ridge,
        "lasso": lasso,
        "elastic": ridge | lasso,
        "group lasso": lasso | {"column_groups": np.arange(columns) // 4},
        "unpenalised": ridge | {"penalty_scale": 1.0 * (np.arange(columns) > 1)},
        "norm": {"norm_bound": 10.0 if choice["shape"] == "text" else 1.0},
    }[choice["penalty"]]
    return X, y, settings


def held_in(container, X):
    return {
        "array": lambda: X,
        "single": lambda: np.asfortranarray(X, np.float32),
        "pandas": lambda: pd.DataFrame(X).add_prefix("x"),
        "polars": lambda: pl.DataFrame(X, orient="row"),
        "sparse": lambda: sparse.csr_array(X),
        "dask": lambda: da.from_array(sparse.csr_matrix(X) if sparse.issparse(X) else X, (X.shape[0] // 3 + 1, -1)),
    }[container]()


def outcome(choice, seed, shrink=1):
    """ "certified", "wrong", or the error."""
    X, y, settings = program(choice, seed, shrink)
    try:
        with warnings.catch_warnings(action="ignore", category=cm.CvxmonoWarning):
            solution = cm.Problem(held_in(choice["container"], X), y, **settings).solve(progress=False)
        solution.certificate.verify(X, y)
    except cm.CvxmonoError as error:
        return f"{type(error).__name__}: {error}"
    value = objective(X, y, solution.coef, solution.intercept, **settings)
    return "certified" if abs(value - solution.value) <= 1e-9 * value else "wrong"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", type=int, nargs="+", help="positions in the plan")
    parser.add_argument("--shrink", type=int, default=1, help="divide the sizes by this")
    parser.add_argument("--write", action="store_true", help="put the table in the manual")
    arguments, counts = parser.parse_args(), Counter()
    for position, choice in enumerate(plan(arguments.seed)):
        if arguments.only is None or position in arguments.only:
            began = time.process_time()
            verdict = outcome(choice, [arguments.seed, position], arguments.shrink)
            counts[choice["shape"], verdict if verdict in ("certified", "wrong") else "error"] += 1
            parts = ", ".join(f"{name}={choice[name]}" for name in PARTS if choice[name] != "none")
            print(f"{position} ({time.process_time() - began:.0f} s) {parts}: {verdict}", flush=True)
    lines = [
        (f"{rows:,} x {columns:,}", *(counts[shape, verdict] for verdict in ("certified", "error", "wrong")))
        for shape, (rows, columns) in SHAPES.items()
    ]
    publish("full-size", ("Rows and columns", "Certified", "An error", "Wrong"), lines, arguments.write)


if __name__ == "__main__":
    main()
