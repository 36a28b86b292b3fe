"""Time a certified robust fit beside the quickest plain peer that comes within 1e-5 of its own optimum."""

import numpy as np
from scipy import sparse

import cvxmono as cm
from tests.benchmarks.peers import HELD, peers_for
from tests.benchmarks.timing import Timing, measure
from tests.oracle import objective

NEAR = 1e-5
TOLERANCES = 10.0 ** -np.arange(0.5, 9, 0.5)


def ours(case, radius=None, patience=20):
    """The time of `Problem(...).solve()`, and the method that certified it."""

    def work():
        return cm.Problem(case.X, case.y, case.loss, case.ball(radius), **case.penalty).solve().methods[-1][0]

    return measure(work, patience)


def quickest_peer(case, patience):
    """The name and time of the quickest peer, each at the loosest tolerance that is near enough.

    A peer is cut off once it takes `patience` seconds, or longer than another that was near enough.
    """
    plain = {"loss": case.loss, "ball": cm.TV(0), **case.penalty}
    optima, best = {}, ("none", Timing(np.inf, note="-"))
    for name, solve in peers_for(case).items():
        held, X = name in HELD, case.X
        if held:
            ones = np.ones((len(case.y), 1))
            X = sparse.hstack([X, ones], format="csr") if sparse.issparse(X) else np.hstack([X, ones])
        if held not in optima:
            optima[held] = cm.Problem(X, case.y, fit_intercept=not held, **plain).solve(tol=NEAR / 10).value
        step = 0
        while step < len(TOLERANCES):
            limit = min(patience, 1.2 * best[1].seconds)
            timing = measure(lambda solve=solve, step=step: solve(TOLERANCES[step]), limit, once=True)
            if timing.note:
                if timing.note == "cut off" and best[1].note:
                    best = name, timing
                break
            point = (np.append(*timing.result), 0.0) if held else timing.result
            excess = objective(X, case.y, *point, **plain) / optima[held] - 1
            if excess <= NEAR:
                again = measure(lambda solve=solve, step=step: solve(TOLERANCES[step]), patience)
                timing = min(timing, again, key=lambda each: each.seconds)
                if best[1].note or timing.seconds < best[1].seconds:
                    best = name, timing
                break
            step += 1 + (excess > 300 * NEAR)
    return best
