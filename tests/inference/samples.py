"""Seeded samples for the tests and the benchmark of inference."""

import numpy as np
from scipy.special import expit

import cvxmono as cm


def draw(loss, rows, seed, columns=10):
    """Gaussian columns, and targets from the loss's own family or with normal errors."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, columns))
    score = X @ np.linspace(1, -0.7, columns) * np.sqrt(10 / columns)
    name = getattr(loss, "name", loss)
    if name == "multinomial":
        return X, (np.column_stack([score, -score, X[:, 0]]) + rng.gumbel(size=(rows, 3))).argmax(axis=1)
    if cm.Loss.named(name).task == "binary":
        return X, 1 * (rng.random(rows) < expit(2 * score))
    mean = np.exp(0.3 * score + 0.5)
    if name in ("poisson", "tweedie"):
        return X, 1.0 * rng.poisson(mean)
    if name == "gamma":
        return X, rng.gamma(3, mean / 3)
    if name == "binomial":
        return X, rng.binomial(10, expit(score / 2)) / 10
    return X, score + rng.normal(size=rows)


def inferred(X, y, loss, ball=None, *, options=None, **settings):
    problem = cm.Problem(X, y, loss, ball or cm.TV(0), **settings)
    return problem.inference(problem.solve(), **(options or {}))


def coverage(results, truth=None):
    """The share of the intervals that hold the truth, which is by default the mean of the estimates."""
    truth = np.mean([found.estimates for found in results], axis=0) if truth is None else truth
    intervals = np.array([found.intervals for found in results])
    return np.mean((intervals[..., 0] <= truth) & (truth <= intervals[..., 1]))


def against_refits(X, y, loss, ball, groups=None, rows=None, **settings):
    """The correlation of the influence with true refits, and the share of the optimism that `held_out` removes."""
    problem = cm.Problem(X, y, loss, ball, groups=groups, **settings)
    solution = problem.solve()
    found, rows = problem.inference(solution, clusters=False), np.arange(len(y)) if rows is None else rows
    changes, losses = [], []
    for row in rows:
        kept = np.arange(len(y)) != row
        refit = cm.Problem(X[kept], y[kept], loss, ball, groups=groups if groups is None else groups[kept], **settings)
        refit = refit.solve()
        intercept = refit.intercept - np.mean(refit.intercept) * (refit.coef.ndim == 2)
        changes.append(found.estimates - np.concatenate([refit.coef, [intercept]]))
        losses.append(problem.evaluate(refit.coef, intercept).losses[row])
    training = problem.evaluate(solution.coef, solution.intercept).losses[rows].mean()
    removed = (found.held_out[rows].mean() - training) / (np.mean(losses) - training)
    return np.corrcoef(np.ravel(changes), found.influence[rows].ravel())[0, 1], removed
