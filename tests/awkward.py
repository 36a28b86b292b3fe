"""Seeded programs of the kinds that break solvers."""

import numpy as np
from scipy import sparse

import cvxmono as cm

RADII = {
    cm.TV: [0, 1e-12, 1e-6, 1e-3, 0.02, 0.1, 0.3, 0.9, 1 - 1e-9, 1],
    cm.CVaR: [1e-12, 1e-3, 0.1, 0.5, 0.9, 0.999, 1],
    cm.ChiSquare: [1e-12, 1e-4, 0.05, 1, 20, 1e6],
    cm.KL: [1e-12, 1e-4, 0.05, 0.5, 3, 100],
}
LOSSES = ["absolute", "hinge", "huber", "logistic", "multinomial", "quantile", "squared", "squared_hinge"]


def awkward(seed):
    """`X, y` and the other arguments of a `Problem` that has a minimiser."""
    rng = np.random.default_rng(seed)

    def pick(options):
        return options[rng.integers(len(options))]

    n, d = pick([8, 30, 100, 300]), pick([1, 3, 10, 25])
    X = pick([rng.normal, rng.normal, rng.standard_cauchy, rng.lognormal])(size=(n, d))
    if rng.random() < 0.25:
        X = np.round(X)
    if d > 2 and rng.random() < 0.35:
        X[:, 0] = pick([X[:, 1], X[:, 1] - 2 * X[:, 2], np.ones(n), np.zeros(n)])
    if rng.random() < 0.15:
        X[n // 2 :] = X[: n - n // 2]

    loss, unit = cm.Loss.named(pick(LOSSES))(), 1.0
    signal = X @ rng.normal(size=(d, 3)) / np.sqrt(d)
    noise = pick([0.01, 1, 1, 5]) * pick([rng.normal, rng.normal, rng.standard_cauchy])(size=(n, 3))
    if loss.task == "regression":
        unit = 10 ** rng.uniform(-8, 8) if rng.random() < 0.5 else 1.0
        y = signal[:, 0] + noise[:, 0]
        y = unit * ((np.round(y) if rng.random() < 0.25 else y) + pick([0, 0, 1e4]))
        loss = {"huber": cm.Huber(unit * pick([0.01, 1.35])), "quantile": cm.Quantile(pick([0.01, 0.5, 0.9]))}.get(
            loss.name, loss
        )
    else:
        y = (signal + noise)[:, : 2 if loss.task == "binary" else 3].argmax(axis=1)
        if rng.random() < 0.25:
            y[y == 1] = 0  # the next line leaves one row in this class
        y[:2] = 0, 1

    columns = pick([np.ones(d), 10 ** rng.uniform(-8, 8, d), np.full(d, 10 ** rng.uniform(-8, 8))])
    X = (X + pick([0, 0, 0, 1e3, 1e6]) * (rng.random(d) < 0.5)) * columns
    ball = pick([cm.TV, cm.TV, cm.TV, cm.CVaR, cm.ChiSquare, cm.KL])
    settings = {"loss": loss, "ball": ball(pick(RADII[ball])), "fit_intercept": rng.random() < 0.9}

    strength = 10 ** rng.uniform(-7, 1)
    penalties = [{"l2": strength}] * 4 + [{"l1": strength}, {"l1": strength, "l2": strength}]
    penalties += [{"l2": strength, "bounds": (0, None)}, {"norm_bound": unit * pick([0.1, 10])}]
    settings |= pick(penalties if loss.vanishes else [*penalties, {}, {}])
    if rng.random() < 0.2:
        settings["sample_weight"] = pick([rng.integers(0, 4, n), 10 ** rng.uniform(-4, 4, n)]) + (np.arange(n) < 2)
    return (sparse.csr_array(X) if rng.random() < 0.1 else X), y, settings
