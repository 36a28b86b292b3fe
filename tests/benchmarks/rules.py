"""The rows that each rule needs to promote a logistic model on one real table, and whether any promotion is wrong.

python -m tests.benchmarks.rules FOLDER
"""

import argparse
import warnings

import matplotlib.pyplot as plt
import numpy as np
from sklearn.preprocessing import normalize, scale

import cvxmono as cm
from tests.benchmarks.publish import DOCS, publish
from tests.benchmarks.tables import load

START = 10
BOUNDS = cm.Bounds(feature_norm=1, coef_norm=3)
# Each rule's runs. Those that need most rows get fewest, since every fit is on all rows so far.
RUNS = {"betting": 30, "pac-bayes": 30, "bernstein": 10, "ipm": 10, "tv": 3}


def follow(rule, X, y, seed, most):
    """The row of the first promotion, or infinity, and whether the risk on the whole table ever rose."""
    bounds = BOUNDS if rule in ("ipm", "tv") else None
    model, rng = cm.MonotoneClassifier(rule=rule, start=START, bounds=bounds), np.random.default_rng(seed)
    rows, seen, risks, first = rng.integers(len(y), size=most), 0, [], np.inf
    # A run goes on to four times the row of its first promotion. No two promotions fall within a step of a tenth.
    while seen < min(most, 4 * first):
        batch = rows[seen : max(int(1.1 * seen), seen + START)]
        seen += len(batch)
        if model.partial_fit(X[batch], y[batch], [0, 1]).risk_ is not None:
            promotions = model.history_.promotions
            first = promotions[0].rows if promotions else np.inf
            risks += [model.guarded_risk(X, y)] * (len(risks) <= len(promotions))
    return first, bool(np.any(np.diff(risks) > 0))


def draw(firsts, most):
    figure, ax = plt.subplots(figsize=(7.5, 3.2), layout="constrained")
    for place, found in enumerate(firsts.values()):
        heights, promoted = place + np.linspace(-0.22, 0.22, len(found)), np.isfinite(found)
        (dots,) = ax.plot(found[promoted], heights[promoted], "o", color="#0072b2", markersize=4, alpha=0.7)
        (never,) = ax.plot(np.full(np.sum(~promoted), most), heights[~promoted], ">", color="#d55e00", markersize=5)
        (middle,) = ax.plot([np.median(found)] * 2, [place - 0.35, place + 0.35], color="black")
    ax.set(xscale="log", xlabel="Rows seen at the first promotion", ylim=(len(firsts) - 0.5, -0.5))
    ax.set_title("A logistic model on the magic table, from a 10-row start")
    ax.set_yticks(range(len(firsts)), firsts)
    ax.xaxis.set_major_formatter("{x:,.0f}")
    ax.legend([dots, middle, never], ["One run", "Median", f"No promotion in {most:,} rows"], loc="lower left")
    figure.savefig(DOCS / "img" / "rules.png", dpi=110)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("--rows", type=int, default=500_000, help="the longest run")
    options = parser.parse_args()
    warnings.simplefilter("ignore", cm.CvxmonoWarning)
    raw, y = load(options.folder, "magic")

    def count(rows):
        return f"{rows:,.0f}" if rows < np.inf else f"over {options.rows:,}"

    firsts, lines = {}, []
    for rule, runs in RUNS.items():
        X = normalize(scale(raw)) if rule in ("ipm", "tv") else raw
        firsts[rule], rose = np.transpose([follow(rule, X, y, seed, options.rows) for seed in range(runs)])
        found = firsts[rule]
        early = [f"{np.sum(found <= rows)}" for rows in (20_000, 60_000)]
        lines.append((f'`"{rule}"`', runs, count(np.median(found)), count(found.max()), *early, int(rose.sum())))
        print(*lines[-1], flush=True)
    header = "Rule", "Runs", "First promotion, median", "Latest", "By 20,000 rows", "By 60,000", "Runs that rose"
    publish("rules", header, lines)
    draw(firsts, options.rows)


if __name__ == "__main__":
    main()
