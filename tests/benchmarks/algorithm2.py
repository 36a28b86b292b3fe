"""Algorithm 2 at every row of a long stream, against solving lines 4 and 6 afresh at a sample of its rows.

python -m tests.benchmarks.algorithm2
"""

import argparse
import time
import warnings

import numpy as np

import cvxmono as cm
from tests.benchmarks.publish import publish

HYPOTHESES, POINTS = 100, 200


def tables(rng):
    """Classes in which the start, hypothesis 0, is far from the best, near it, or beaten pointwise by a near copy."""
    points, cuts = np.arange(POINTS), 2 * np.arange(HYPOTHESES)[:, None]
    errors = 1.0 * (rng.random((HYPOTHESES, POINTS)) < np.linspace(0.6, 0.2, HYPOTHESES)[:, None])
    uniform = rng.random((HYPOTHESES, POINTS))
    return {
        "uniform losses": uniform,
        "0-1 losses": errors,
        "noisy thresholds": 1.0 * ((points >= cuts) != ((points >= 150) ^ (rng.random(POINTS) < 0.1))),
        "a near copy": np.vstack([uniform[0], 0.99 * uniform[0], uniform[2:]]),
    }


def afresh(run, table, rows, k):
    """The hypothesis served after row k, from one program per hypothesis and one for the test."""
    ball, counts = cm.LossIPM(table, run.rule.radius(k)), np.bincount(rows[:k], minlength=POINTS)
    worst, incumbent = np.array([ball.worst_case(losses, counts).value for losses in table]), run.hypotheses[k - 1]
    challenger = min(np.flatnonzero(worst <= worst.min() + 1e-9), key=lambda h: round(table[h] @ counts / k, 9))
    return challenger if ball.worst_case(table[challenger] - table[incumbent], counts).value <= -2 / k else incumbent


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("--sample", type=int, default=2, help="random rows to solve afresh, beside the promotions")
    options = parser.parse_args()
    warnings.simplefilter("ignore", cm.CvxmonoWarning)
    cm.LossIPM([[0, 1]], 0.1).worst_case([0, 1])  # loads cvxpy

    rng, lines = np.random.default_rng(0), []
    for name, table in tables(rng).items():
        rows = rng.integers(POINTS, size=options.rows)
        began = time.perf_counter()
        run = cm.learn_finite(table, rows, rule="ipm")
        elapsed = time.perf_counter() - began

        sampled = rng.integers(1, options.rows + 1, options.sample).tolist()
        began = time.perf_counter()
        served = {k: afresh(run, table, rows, k) for k in sampled}
        per_row = (time.perf_counter() - began) / len(sampled)
        # The closest calls are each promotion and the row before it.
        close = [decision.rows - back for decision in run.history.promotions for back in (0, 1)]
        served |= {k: afresh(run, table, rows, k) for k in close}
        if differing := [k for k, hypothesis in served.items() if hypothesis != run.hypotheses[k]]:
            raise SystemExit(f"{name}: the decisions differ at rows {differing}")

        screened = np.mean([decision.label is None for decision in run.history[1:]])
        times = f"{elapsed:.1f} s", f"{per_row:.2f} s", f"{per_row * options.rows / elapsed:,.0f}"
        lines.append((name, len(run.history.promotions), f"{screened:.1%}", *times))
    header = "Table", "Promotions", "Rows with no challenger", "Run", "Afresh, per row", "Ratio"
    publish("algorithm2", header, lines, write=options.rows == parser.get_default("rows"))


if __name__ == "__main__":
    main()
