"""Inference against simulation and refits, and the searches' times: `python -m tests.benchmarks.inference`."""

import argparse
import warnings
from functools import partial

import numpy as np
from sklearn.linear_model import LassoCV, LogisticRegressionCV, Ridge

import cvxmono as cm
from tests.estimators.test_robust_terms import default_ball_shift
from tests.inference.samples import against_refits, coverage, draw, inferred
from tests.samples import LOSSES

from .publish import publish
from .timing import measure

SEED = 10_000  # The method was developed on seeds from 0.
BALLS = [
    cm.TV(0),
    *map(cm.TV, (0.001, 0.1)),
    *map(cm.CVaR, (0.05, 0.5)),
    *map(cm.ChiSquare, (0.01, 0.5)),
    *map(cm.KL, (0.005, 0.2)),
    *map(cm.Wasserstein, (0.01, 0.1)),
]


def label(part):
    if isinstance(part, cm.Ball):
        return f"`{type(part).__name__}({part.radius:g})`" if part.radius else "None"
    return f"`Quantile({part.level:g})`" if isinstance(part, cm.Quantile) else part


def takes(loss, ball):
    return not (isinstance(ball, cm.Wasserstein) and loss in ("poisson", "multinomial"))


def covered(loss, ball, runs=200):
    results = [inferred(*draw(loss, 2000, SEED + run), loss, ball) for run in range(runs)]
    if isinstance(ball, cm.TV) and ball.radius:
        return coverage(results)
    large = cm.Problem(*draw(loss, 200_000, SEED - 1), loss, ball).solve()
    return coverage(results, np.append(large.coef, large.intercept))


def intervals():
    losses = "squared", "logistic", "poisson", "absolute", cm.Quantile(0.9), "hinge"
    lines = [
        [label(ball), *(f"{covered(loss, ball):.1%}" if takes(loss, ball) else "" for loss in losses)] for ball in BALLS
    ]
    publish("coverage", ["Ball", *map(label, losses)], lines)


def refits():
    def cell(loss, ball):
        correlation, removed = against_refits(*draw(loss, 500, SEED), loss, ball, l2=1e-3)
        return f"{correlation:.3f}, {removed:.0%}"

    losses = "squared", "logistic", "poisson", "multinomial", "absolute"
    balls = cm.TV(0), cm.TV(0.002), cm.TV(0.05), cm.CVaR(0.5), cm.ChiSquare(0.5), cm.KL(0.1), cm.Wasserstein(0.1)
    lines = [[label(ball), *(cell(loss, ball) if takes(loss, ball) else "" for loss in losses)] for ball in balls]
    publish("refits", ["Ball", *losses], lines)


def default_ball():
    lines = []
    for loss in LOSSES:
        shifts = np.array([default_ball_shift(loss, SEED + run) for run in range(100)])
        lines.append([loss, np.count_nonzero(shifts < 0.5), f"{shifts.max():.2g}"])
    publish("default ball", ["Loss", "Within half a standard error", "Largest shift"], lines, write=False)


def ratio(ours, theirs):
    return ours, theirs, f"{ours.seconds / theirs.seconds:.1f}"


def timed(work):
    return measure(lambda: work() and None)


def inference_times():
    def everything(problem, solution):
        found = problem.inference(solution)
        return found.influence, found.held_out

    lines = []
    for loss, ball, rows, columns in [
        ("squared", cm.TV(0), 1_000_000, 20),
        ("logistic", cm.TV(1e-6), 1_000_000, 20),
        ("poisson", cm.KL(0.05), 200_000, 100),
        ("absolute", cm.CVaR(0.5), 300_000, 30),
        ("multinomial", cm.TV(0), 100_000, 30),
    ]:
        make = partial(cm.Problem, *draw(loss, rows, SEED, columns), loss, ball, copy=False)
        problem = make()
        solution, solve = problem.solve(), timed(lambda make=make: make().solve())
        parts = [timed(partial(work, problem, solution)) for work in (cm.Problem.inference, everything)]
        shares = [f"{part.seconds / solve.seconds:.1f}" for part in parts]
        lines.append([loss, label(ball), f"{rows:,} x {columns}", solve, *shares, f"{parts[1].megabytes:,.0f} MB"])
    header = "Loss", "Ball", "Shape", "A solve", "Intervals, in solves", "With each row's results", "Memory"
    publish("inference time", header, lines)


def search_times():
    lines = []
    for rows, columns in (1000, 20), (10_000, 50), (100_000, 30), (3000, 500):
        X, y = draw("logistic", rows, SEED, columns)
        strengths = np.logspace(-4, 4, 10)
        ours = cm.RobustClassifierCV(l2s=1 / (0.8 * rows * strengths), progress=False)
        peer = LogisticRegressionCV(Cs=strengths, scoring="neg_log_loss")
        times = (timed(partial(model.fit, X, y)) for model in (ours, peer))
        lines.append(["`LogisticRegressionCV`, 10 ridges", f"{rows:,} x {columns:,}", *ratio(*times)])
    for rows, columns in (1000, 20), (10_000, 50), (30_000, 200), (500, 3000):
        X, y = draw("squared", rows, SEED, 10)
        X = np.hstack([X, np.random.default_rng(0).normal(size=(rows, columns - 10))])
        alphas = np.abs(X.T @ y).max() / rows * np.geomspace(1, 0.01, 50)
        models = cm.RobustRegressorCV(l1s=2 * alphas, progress=False), LassoCV(alphas=alphas)
        times = (timed(partial(model.fit, X, y)) for model in models)
        lines.append(["`LassoCV`, 50 lassos", f"{rows:,} x {columns:,}", *ratio(*times)])
    publish("search time", ["Peer and grid", "Shape", "cvxmono", "Peer", "Ratio"], lines)


def ridge_times():
    lines = []
    for rows, columns in (100_000, 10), (100_000, 50), (100_000, 300), (1_000_000, 20), (1_000_000, 100):
        X, y = draw("squared", rows, SEED, columns)
        times = (timed(partial(model.fit, X, y)) for model in (cm.RobustRegressor(), Ridge()))
        lines.append([f"{rows:,} x {columns}", *ratio(*times)])
    publish("ridge time", ["Shape", "`RobustRegressor()`", "`Ridge()`", "Ratio"], lines)


SECTIONS = {
    each.__name__: each for each in (intervals, refits, default_ball, inference_times, search_times, ridge_times)
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=SECTIONS, default=list(SECTIONS))
    warnings.filterwarnings("ignore", module="sklearn")
    for section in parser.parse_args().only:
        SECTIONS[section]()
