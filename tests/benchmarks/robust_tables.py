"""Fit and certify every real table, unscaled, under default settings, and time the default penalty's part.

python -m tests.benchmarks.robust_tables FOLDER
"""

import argparse
import time

import numpy as np
from sklearn.linear_model import LogisticRegression

import cvxmono as cm
from cvxmono.estimators.robust.columns import Columns
from cvxmono.estimators.robust.default_penalty import default_penalty
from cvxmono.program.objective import Rows
from tests.benchmarks.tables import BINARY, MULTICLASS, REGRESSION, load
from tests.samples import sample


def timed(work, *arguments):
    start = time.process_time()
    return work(*arguments), time.process_time() - start


def choose_penalty(X, y, loss):
    default_penalty(Columns.measured(Rows.checked(X, y, None, loss, copy=False), True), loss, len(y), per_column=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    folder = parser.parse_args().folder
    print("| Table | Shape | Solver | Relative gap | Fit (CPU s) | Of which the penalty |\n" + "|---" * 6 + "|")
    for name in BINARY + MULTICLASS + REGRESSION:
        X, y = load(folder, name)
        model, seconds = timed((cm.RobustRegressor() if name in REGRESSION else cm.RobustClassifier()).fit, X, y)
        proof = model.certificate_
        proof.verify(X, y)
        share = timed(choose_penalty, X, y, model.loss_)[1] / seconds
        cells = name, f"{len(X):,} x {X.shape[1]}", model.solver_, f"{proof.gap / proof.upper:.0e}"
        print("|", " | ".join(cells), f"| {seconds:.2f} | {share:.0%} |", flush=True)

    for rows in 100_000, 1_000_000:
        X, y = sample("logistic", rows, 50)
        plain = timed(LogisticRegression(solver="newton-cholesky", tol=1e-8).fit, X, y)[1]
        share = np.median([timed(choose_penalty, X, y, cm.Logistic())[1] for _ in range(3)]) / plain
        print(
            f"\nAt {rows:,} x 50, checking the data and choosing the penalty cost {share:.0%} of a plain logistic fit."
        )


if __name__ == "__main__":
    main()
