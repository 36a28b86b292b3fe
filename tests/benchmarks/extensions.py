"""Time constraints, groups, Wasserstein balls and count losses beside their peers.

pip install glum rehline && pip install --no-deps dro==0.4.3
python -m tests.benchmarks.extensions [--write] [conic] [dro] [glum] [rehline]
"""

import argparse
import importlib
import multiprocessing
import time
import warnings
from functools import partial

import numpy as np
from scipy import sparse
from scipy.optimize import LinearConstraint

import cvxmono as cm
from tests.benchmarks.contenders import load_dro
from tests.benchmarks.publish import publish
from tests.oracle import by_hand, gaussian

SEED = 11
PATIENCE = 7  # seconds for a peer


def best_time(work, seconds=0.5):
    """The quickest of at least three calls, and the result."""
    times = []
    while len(times) < 3 or sum(times) < seconds:
        start, result = time.perf_counter(), work()
        times.append(time.perf_counter() - start)
    return min(times), result


def once(work, patience):
    """The time of one call in a child process and its result, or None if it fails or takes too long."""

    def run(sender):
        try:
            start, result = time.perf_counter(), work()
            sender.send((time.perf_counter() - start, result))
        except Exception:  # each peer fails in its own way
            sender.send(None)

    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    child = context.Process(target=run, args=(sender,))
    child.start()
    found = receiver.recv() if receiver.poll(patience) else None
    child.kill()
    child.join()
    return found


def shown(seconds):
    return f"{seconds:.3g} s" if seconds >= 1 else f"{seconds * 1000:.3g} ms"


def limits(count, columns):
    """Random constraints, a tenth of them equalities, around a point that is not the optimum."""
    rng = np.random.default_rng(SEED)
    A = rng.normal(size=(count, columns))
    centre, equal = A @ rng.normal(size=columns) / columns**0.5, np.arange(count) % 10 == 0
    return LinearConstraint(A, np.where(equal, centre, -np.inf), centre + 2 * rng.random(count) * ~equal)


def programs():
    groups, ball = np.random.default_rng(SEED).integers(1000, size=10_000), cm.TV(0.02)
    yield "100 constraints", "hinge", {"ball": ball, "constraints": limits(100, 50)}
    yield "10 constraints", "logistic", {"ball": ball, "constraints": limits(10, 50)}
    yield "100 constraints", "squared", {"ball": ball, "constraints": limits(100, 50)}
    yield "Worst of 1,000 groups", "hinge", {"ball": cm.TV(1), "groups": groups}
    yield "Worst of 10 groups", "logistic", {"ball": cm.TV(1), "groups": groups % 10}
    yield "Chi-square, 1,000 groups", "squared", {"ball": cm.ChiSquare(0.5), "groups": groups}
    yield "Wasserstein, norm 2", "hinge", {"ball": cm.Wasserstein(0.01)}
    yield "Wasserstein, norm 1", "absolute", {"ball": cm.Wasserstein(0.01, 1)}
    yield "Wasserstein, norm 2", "squared", {"ball": cm.Wasserstein(0.01)}
    yield "Wasserstein, labels change", "hinge", {"ball": cm.Wasserstein(0.01, 2, 1)}
    yield "Wasserstein, norm inf, labels change", "logistic", {"ball": cm.Wasserstein(0.01, np.inf, 1)}
    yield "TV(0.02)", "poisson", {"ball": ball}
    yield "TV(0.02)", "tweedie", {"ball": ball}


def solved(X, y, loss, **settings):
    return cm.Problem(X, y, loss, **settings).solve()


def through_cvxpy(solver, X, y, loss, settings):
    stated = by_hand(X, y, loss, l2=1e-3, **settings)[0]
    stated.solve(solver=solver)
    assert stated.status == "optimal"
    return stated.value


def conic():
    for name, loss, settings in programs():
        X, y = gaussian(loss, 10_000, 50, SEED)
        seconds, solution = best_time(partial(solved, X, y, loss, l2=1e-3, **settings))
        quickest, peer = PATIENCE, f"neither within {PATIENCE} s"
        for solver in "ECOS", "CLARABEL":
            if found := once(partial(through_cvxpy, solver, X, y, loss, settings), quickest):
                quickest, peer = found[0], f"{shown(found[0])}, {solver} ({found[1] / solution.value - 1:+.0e})"
        ratio = f"{'> ' * (quickest == PATIENCE)}{quickest / seconds:.0f}"
        yield f"{name}, {loss}", shown(seconds), peer, ratio


def dro():
    """dro has no penalty. Its radius for the squared loss is the square of ours."""
    load_dro()
    moving = importlib.import_module("dro.linear_model.wasserstein_dro").WassersteinDRO
    grouped = importlib.import_module("dro.linear_model.group_dro").GroupDRO
    for loss, kind in {"hinge": "svm", "logistic": "logistic", "absolute": "lad", "squared": "ols"}.items():
        X, y = gaussian(loss, 500, 10, SEED)
        X[:, 0] = np.digitize(X[:, 0], [-1, 0, 1])
        races = {"Wasserstein": [], "Worst group": [(grouped(10, 0, kind), {"ball": cm.TV(1), "groups": X[:, 0]})]}
        for norm in 1, 2, np.inf:
            for cost in (np.inf, 1.0)[: 1 + (loss != "squared")]:
                peer = moving(10, kind)
                peer.update({"eps": 0.02 ** (1 + (loss == "squared")), "p": norm, "kappa": cost})
                races["Wasserstein"].append((peer, {"ball": cm.Wasserstein(0.02, norm, cost)}))
        for name, pairs in races.items():
            errors, ours, theirs = [], 0.0, 0.0
            for peer, settings in pairs:
                start, _ = time.perf_counter(), peer.fit(X, y)
                theirs += time.perf_counter() - start
                seconds, solution = best_time(partial(solved, X, y, loss, **settings), 0)
                value = peer.robust_obj ** (1 + (loss == "squared")) if name == "Wasserstein" else peer.robust_loss_
                ours, errors = ours + seconds, [*errors, abs(value / solution.value - 1)]
            yield (
                f"{name}, {loss}",
                len(pairs),
                f"{max(errors):.0e}",
                shown(ours / len(pairs)),
                shown(theirs / len(pairs)),
            )


def one_hot(rows, levels):
    """Ten columns with Zipf levels, and Poisson counts."""
    rng, chances = np.random.default_rng(SEED), 1 / np.arange(1, levels + 1)
    codes = rng.choice(levels, (rows, 10), p=chances / chances.sum()) + levels * np.arange(10)
    X = sparse.csr_array((np.ones(codes.size), codes.ravel(), np.arange(0, codes.size + 1, 10)), (rows, 10 * levels))
    return X, rng.poisson(np.exp(X @ rng.normal(0, 0.25, 10 * levels) - 0.5)).astype(float)


def glum():
    from glum import GeneralizedLinearRegressor

    for rows, levels in (10_000, 5), (100_000, 20), (50_000, 300):
        X, y = one_hot(rows, levels)
        seconds, solution = best_time(partial(solved, X, y, "poisson", ball=cm.TV(1 / rows), l2=2e-3))
        peer = GeneralizedLinearRegressor(family="poisson", alpha=1e-3, l1_ratio=0)
        theirs, _ = best_time(partial(peer.fit, sparse.csc_matrix(X), y))
        plain = cm.Problem(X, y, "poisson", l2=2e-3).evaluate(peer.coef_, peer.intercept_)
        peer_time = f"{shown(theirs)} ({plain.gap / plain.value:+.0e})"
        yield f"{rows:,} x {X.shape[1]:,}", shown(seconds), peer_time, f"{seconds / theirs:.2f}"
        assert solution.solver == "native"


def rehline():
    """ReHLine has no intercept, no ball and only inequalities. It gets the loosest tolerance that is within 1e-5."""
    from rehline import plqERM_Ridge

    for rows, count in (10_000, 10), (10_000, 100), (100_000, 10):
        given = limits(count, 50)
        constraints = LinearConstraint(given.A, ub=np.random.default_rng(SEED).random(count))
        for loss, spelt in ("hinge", {"name": "svm"}), (cm.Quantile(0.8), {"name": "QR", "qt": 0.8}):
            X, y = gaussian(getattr(loss, "name", loss), rows, 50, SEED)
            settings = {"l2": 1e-3, "fit_intercept": False}
            seconds, solution = best_time(partial(solved, X, y, loss, constraints=constraints, **settings))
            for tol in 1e-2, 1e-3, 1e-4, 1e-5:
                custom = [{"name": "custom", "A": -given.A, "b": constraints.ub}]
                peer = plqERM_Ridge(spelt, custom, C=1e3 / rows, tol=tol, max_iter=100_000)
                theirs, coef = once(lambda peer=peer, X=X, y=y: peer.fit(X, y).coef_, PATIENCE) or (PATIENCE, None)
                if coef is None:
                    break
                error = cm.Problem(X, y, loss, **settings).evaluate(coef).value / solution.value - 1
                if abs(error) < 1e-5 and np.all(given.A @ coef <= constraints.ub + 1e-4):
                    break
            peer_time = f"> {PATIENCE} s" if coef is None else f"{shown(theirs)} ({error:+.0e})"
            name = f"{rows:,} x 50, {count} constraints, {getattr(loss, 'name', loss)}"
            yield name, shown(seconds), peer_time, f"{'> ' * (coef is None)}{theirs / seconds:.1f}"


HEADERS = {
    conic: ("10,000 x 50", "cvxmono", "The quicker of ECOS and Clarabel", "Times faster"),
    dro: ("500 x 10", "Programs", "Largest relative difference of optima", "cvxmono", "dro"),
    glum: ("Poisson, one-hot", "cvxmono, radius 1/n", "glum, no ball", "Time over glum's"),
    rehline: ("No ball", "cvxmono", "ReHLine", "Times faster"),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*")
    parser.add_argument("--write", action="store_true", help="put the tables in the manual")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    for section, header in HEADERS.items():
        if section.__name__ in (arguments.sections or [section.__name__]):
            publish(f"extensions-{section.__name__}", header, list(section()), arguments.write)


if __name__ == "__main__":
    main()
