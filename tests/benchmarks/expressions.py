"""Certify losses and balls that are written only in cvxpy.

    python -m tests.benchmarks.expressions [--count N] [--only NAME ...] [--write]

Each bracket is compared with the objective at known points, which an independent cvxpy program works out. The time is
that of the certified solve, over that of the same program written by hand and given to Clarabel.
"""

import argparse
import time
import warnings
from contextlib import suppress

import cvxpy as cp
import numpy as np
from cvxpy.transforms.suppfunc import SuppFunc
from scipy.spatial.distance import cdist

import cvxmono as cm
from tests.benchmarks.publish import publish
from tests.oracle import solve_quietly


def mmd(q, p, X):
    """The squared maximum mean discrepancy under a Gaussian kernel."""
    sizes, directions = np.linalg.eigh(np.exp(-cdist(X, X, "sqeuclidean") / (2 * X.shape[1])))
    kept = sizes > 1e-9 * sizes.max()
    return cp.sum_squares((directions[:, kept] * np.sqrt(sizes[kept])).T @ (q - p))


LOSSES = {
    "insensitive": lambda z, y: cp.pos(cp.abs(z - y) - 0.5),
    "ramp of three slopes": lambda z, y: cp.maximum(0, 1 - cp.multiply(y, z), -3 * cp.multiply(y, z)),
    "expectile": lambda z, y: 0.8 * cp.neg(z - y) ** 2 + 0.2 * cp.pos(z - y) ** 2,
    "exponential": lambda z, y: cp.exp(-cp.multiply(y, z)),
    "log cosh": lambda z, y: cp.logistic(2 * (z - y)) - (z - y) - np.log(2),
    "power 1.5": lambda z, y: cp.abs(z - y) ** 1.5,
    "barrier": lambda z, y: -cp.log(1 - cp.square((z - y) / 6)),
    "only above": lambda z, y: cp.power(z - y, 1.5) + (z - y),
}
BALLS = {
    "Hellinger": lambda q, p: 2 - 2 * np.sqrt(p) @ cp.sqrt(q),
    "MMD": mmd,
    "reverse KL": lambda q, p: cp.sum(cp.rel_entr(p, q)),
    "total variation": lambda q, p: cp.norm1(q - p) / 2,
    "largest ratio": lambda q, p: cp.max(q / p) - 1,
}
BUILT_IN = ["squared", "absolute", "huber", "hinge", "logistic"]


def program(name, seed):
    """X, y and the other arguments of a `Problem` that has the named loss or ball."""
    rng = np.random.default_rng(seed)

    def pick(options):
        return options[rng.integers(len(options))]

    rows, columns, radius = pick([40, 120, 300]), pick([2, 5, 10]), 10 ** rng.uniform(-3, -1)
    if name in LOSSES:
        loss = cm.Loss.from_cvxpy(LOSSES[name])
        ball = pick([cm.TV(0), cm.TV(radius), cm.CVaR(radius), cm.ChiSquare(radius), cm.KL(radius)])
        if seed % 5 == 0:
            ball = cm.Ball.from_cvxpy(BALLS["Hellinger"], radius / 4)
    else:
        loss = cm.Loss.from_cvxpy(LOSSES["insensitive"]) if seed % 5 == 0 else cm.Loss.named(pick(BUILT_IN))()
        ball = cm.Ball.from_cvxpy(BALLS[name], radius / (30 if name == "MMD" else 2))
    X = rng.normal(size=(rows, columns))
    y = X @ rng.normal(size=columns) * 1.5 / np.sqrt(columns) + rng.normal(size=rows)
    settings = pick([{"l2": 0.01}, {"l2": 1e-4}, {"l1": 0.01}, {"l2": 0.01, "l1": 0.01}, {"norm_bound": 2.0}])
    if loss.task == "regression" and rng.random() < 0.15:
        settings = {}
    if rng.random() < 0.25:
        settings["sample_weight"] = rng.integers(1, 5, rows)
    return X, np.sign(y) if loss.task == "binary" else y, {"loss": loss, "ball": ball, **settings}


def reached(X, y, coef, intercept, loss, ball, l2=0, l1=0, norm_bound=np.inf, sample_weight=None):
    """The objective at a point, from cvxpy's own values and its maximum over the ball. NaN if it finds none."""
    shares = np.full(len(y), 1 / len(y)) if sample_weight is None else sample_weight / sample_weight.sum()
    scores = cp.Constant(X @ coef + intercept)
    losses = loss.formula.function(scores, y).value if loss.through_cvxpy else loss.value(scores.value, y)
    penalty = l2 / 2 * coef @ coef + l1 * np.abs(coef).sum()
    if not np.isfinite(losses).all() or np.linalg.norm(coef) > norm_bound * (1 + 1e-12):
        return np.inf
    if not ball.through_cvxpy:
        return ball.worst_case(losses, shares).value + penalty
    weights, inside = weights_in(ball, X, shares)
    worst = cp.Problem(cp.Maximize(losses @ weights), inside)
    solved = solve_quietly(worst, "CLARABEL", tol_gap_rel=1e-10, tol_gap_abs=1e-10, tol_feas=1e-10)
    return worst.value + penalty if solved and worst.status == "optimal" else np.nan


def weights_in(ball, X, shares):
    weights = cp.Variable(len(shares))
    distance = ball.formula.function(weights, shares, *[X] * ball.takes_features)
    return weights, [weights >= 0, cp.sum(weights) == 1, distance <= ball.radius]


def by_hand(X, y, loss, ball, l2=0, l1=0, norm_bound=None, sample_weight=None):
    """The point that a cvxpy user finds, or None."""
    shares = np.full(len(y), 1 / len(y)) if sample_weight is None else sample_weight / sample_weight.sum()
    coef, intercept, levels = cp.Variable(X.shape[1]), cp.Variable(), cp.Variable(len(y))
    risk, limits = (
        (SuppFunc(*weights_in(ball, X, shares))(levels), []) if ball.through_cvxpy else ball.to_cvxpy(levels, shares)
    )
    limits += [loss.to_cvxpy(X @ coef + intercept, y) <= levels]
    limits += [cp.norm(coef) <= norm_bound * (1 - 1e-8)] if norm_bound else []
    problem = cp.Problem(cp.Minimize(risk + l2 / 2 * cp.sum_squares(coef) + l1 * cp.norm1(coef)), limits)
    return (coef.value, intercept.value) if solve_quietly(problem, "CLARABEL") else None


def outcome(name, seed, check=True):
    """ "certified", "failed" or "wrong", the seconds of the solve, and those of the same program in cvxpy alone."""
    X, y, settings = program(name, seed)
    began, certificate = time.perf_counter(), None
    with warnings.catch_warnings(action="ignore", category=cm.CvxmonoWarning), suppress(cm.SolverError):
        certificate = cm.Problem(X, y, **settings).solve().certificate
    solved = time.perf_counter()
    point = by_hand(X, y, **settings)
    seconds = solved - began, time.perf_counter() - solved
    if certificate is None or not check:
        return "failed" if certificate is None else "certified", *seconds
    certificate.verify(X, y)
    with np.errstate(all="ignore"):
        own = reached(X, y, certificate.coef, certificate.intercept, **settings)
        other = np.inf if point is None else reached(X, y, *point, **settings)
    wrong = own > certificate.upper * (1 + 1e-7) or np.fmin(own, other) < certificate.lower * (1 - 1e-7)
    return "wrong" if wrong else "certified", *seconds


def counted(kind, verdicts):
    """A line of the table, from each part's list of verdicts."""
    totals = [sum(each.count(verdict) for each in verdicts) for verdict in ("certified", "failed", "wrong")]
    return f"{len(verdicts)} {kind}", *totals, min(each.count("certified") for each in verdicts)


def timed(kind, medians, totals):
    """A line of the table, from each part's ratios."""
    slowest = max(medians, key=medians.get)
    spans = (f"{min(each.values()):.2f} to {max(each.values()):.2f}" for each in (medians, totals))
    return f"{len(medians)} {kind}", *spans, slowest


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=100)
    parser.add_argument("--first", type=int, default=1000)
    parser.add_argument("--only", nargs="+", default=[*LOSSES, *BALLS])
    parser.add_argument("--times", action="store_true", help="time the solves, and skip the comparison")
    parser.add_argument("--write", action="store_true", help="put the table in the manual")
    arguments, lines = parser.parse_args(), []
    seeds = range(arguments.first, arguments.first + arguments.count)
    outcome("Hellinger", 0)  # the first call loads cvxpy's solvers
    for kind, parts in ("losses", LOSSES), ("balls", BALLS):
        verdicts, medians, totals = {}, {}, {}
        for name in filter(parts.__contains__, arguments.only):
            verdicts[name], own, peer = zip(*(outcome(name, seed, not arguments.times) for seed in seeds), strict=True)
            medians[name], totals[name] = np.median(np.divide(own, peer)), sum(own) / sum(peer)
            others = [(seed, each) for seed, each in zip(seeds, verdicts[name], strict=True) if each != "certified"]
            print(f"{name}: {medians[name]:.2f} {totals[name]:.2f}", others, flush=True)
        if verdicts:
            lines.append(timed(kind, medians, totals) if arguments.times else counted(kind, verdicts.values()))
    if arguments.times:
        header = "Parts", "Each one's median", "Each one's total", "Slowest"
    else:
        header = "Parts", "Certified", "An error", "Wrong", "Fewest certified of one part"
    publish("expression-times" if arguments.times else "expressions", header, lines, arguments.write)


if __name__ == "__main__":
    main()
