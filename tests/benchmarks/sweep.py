"""Count right answers on awkward programs: `python -m tests.benchmarks.sweep [--extended] [--alone] [--write]`."""

import argparse
import warnings
from collections import Counter
from contextlib import suppress

import numpy as np
from joblib import Parallel, delayed

import cvxmono as cm
from tests.awkward import awkward, extended
from tests.benchmarks.publish import publish
from tests.oracle import CONIC, objective, solve_quietly

VERDICTS = "right", "loose", "wrong", "failed"


def outcome(X, y, settings, peers=CONIC):
    """Each contender's verdict. All points are scored by one function, in extended precision."""
    problem = cm.Problem(X, y, **settings)

    # A class whose rows all have weight 0 has no score.
    labels = (
        np.searchsorted(problem.rows.classes, y).clip(max=len(problem.rows.classes) - 1)
        if settings["loss"].task == "multiclass"
        else y
    )

    def score(coef, intercept):
        return objective(X, labels, coef, intercept, **settings, precise=True)

    values, claims = {}, {}
    for peer in peers:
        stated = problem.to_cvxpy()
        if solve_quietly(stated.problem, peer) and np.isfinite(stated.coef.value).all():
            # A peer may miss the limits by its tolerance, which would flatter its value.
            coef = problem.objective.penalty.pull_in(stated.coef.value)
            if problem.objective.penalty.value(coef) == np.inf:
                continue
            with np.errstate(all="ignore"), suppress(cm.InputError):  # a loss can overflow
                values[peer] = score(coef, 0 if stated.intercept is None else stated.intercept.value)
            claims[peer] = stated.problem.status == "optimal"

    # Gaps are relative to the optimum, down to a floor at the scale of the data and of its last digits.
    zeros = np.zeros(problem.objective.penalty.scale.shape)
    loss = settings["loss"]
    floor = 1e-11 * score(zeros, loss.baseline(y, np.full(len(y), 1 / len(y))) if loss.task == "regression" else 0)
    verdicts, best = {"cvxmono": "failed"}, min(values.values(), default=np.inf)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", cm.CvxmonoWarning)
            solution = problem.solve()
    except cm.SolverError:
        pass
    else:
        solution.certificate.verify(X, y)
        value = score(solution.coef, solution.intercept)
        floor += 10 * abs(score(solution.coef * (1 + 1e-15), solution.intercept * (1 - 1e-15)) - value)
        best = min(best, value)
        right = value <= best * (1 + 1.1e-6) + floor and solution.certificate.lower <= best * (1 + 1e-7) + floor
        verdicts["cvxmono"] = "right" if right and abs(solution.value - value) <= 1e-7 * value + floor else "wrong"
        verdicts["backend"] = solution.solver

    for peer in peers:
        error = values.get(peer, np.inf) - best - floor
        loose = "loose" if error <= 1e-3 * best else "wrong" if claims.get(peer) else "failed"
        verdicts[peer] = "failed" if peer not in values else "right" if error <= 1.1e-6 * best else loose
    return verdicts


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=700_000)
    parser.add_argument("--count", type=int, default=2000)
    parser.add_argument("--alone", action="store_true", help="skip the peers")
    parser.add_argument(
        "--extended", action="store_true", help="with constraints, groups, Wasserstein and count losses"
    )
    parser.add_argument("--write", action="store_true", help="put the table in the manual")
    parser.add_argument("--jobs", type=int, default=1)
    arguments = parser.parse_args()
    seeds = range(arguments.first, arguments.first + arguments.count)
    draw = extended if arguments.extended else awkward
    peers = [] if arguments.alone else CONIC
    outcomes = Parallel(arguments.jobs)(delayed(outcome)(*draw(seed), peers) for seed in seeds)
    counts = {name: Counter(verdicts.get(name) for verdicts in outcomes) for name in ("cvxmono", "backend", *peers)}
    print("backends:", dict(counts.pop("backend")))
    header = "", "Within 1e-6", "Within 1e-3", "Further off, and reported as optimal", "An error, or no such claim"
    lines = [(name, *(f"{each[verdict]:,}" for verdict in VERDICTS)) for name, each in counts.items()]
    publish(f"sweep{'-extended' * arguments.extended}", header, lines, arguments.write)
    for verdict in "wrong", "failed":
        print(
            verdict, "seeds:", [seed for seed, each in zip(seeds, outcomes, strict=True) if each["cvxmono"] == verdict]
        )


if __name__ == "__main__":
    main()
