"""One path by adelie, which needs an environment of its own: `python adelie_path.py CASE.npz RESULT.npz`.

It takes the loosest tolerance at which every point is within `near` of the optima that the case holds.
"""

import sys
import time

import numpy as np


def excess(case, coefs, intercepts):
    """The largest relative distance of a path's objectives from the optima."""
    scores, y, labels = case["X"] @ coefs.T + intercepts, case["y"][:, None], case["labels"]
    losses = np.logaddexp(0, -y * scores) if case["loss"] == "logistic" else (scores - y) ** 2
    norms = np.sqrt([np.bincount(labels, coef**2) for coef in coefs])
    values = losses.mean(axis=0) + case["l1s"] * (norms @ np.sqrt(np.bincount(labels)))
    return (values / case["optima"] - 1).max()


def main(source, target):
    import adelie

    case = dict(np.load(source))
    X, y, logistic = np.asfortranarray(case["X"]), case["y"], case["loss"] == "logistic"
    settings = {"groups": np.flatnonzero(np.diff(case["labels"], prepend=-1)), "early_exit": False}
    settings |= {"lmda_path": case["l1s"] / (1 if logistic else 2), "progress_bar": False}
    for tol in 10.0 ** -np.arange(5, 14):
        times = []
        for _ in range(3):
            start = time.perf_counter()
            family = adelie.glm.binomial(1.0 * (y > 0)) if logistic else adelie.glm.gaussian(y)
            found = adelie.grpnet(X, family, tol=tol, irls_tol=tol, **settings)
            times.append(time.perf_counter() - start)
            if not (near := excess(case, found.betas.toarray(), found.intercepts) <= case["near"]):
                break
        if near:
            return np.savez(target, seconds=min(times))
    raise SystemExit("adelie did not come near enough")


if __name__ == "__main__":
    main(*sys.argv[1:])
