"""Seeded programs of the kinds that break solvers."""

import numpy as np
from scipy import sparse
from scipy.optimize import LinearConstraint

import cvxmono as cm
from tests.oracle import LOSSES, amounts

RADII = {
    cm.TV: [0, 1e-12, 1e-6, 1e-3, 0.02, 0.1, 0.3, 0.9, 1 - 1e-9, 1],
    cm.CVaR: [1e-12, 1e-3, 0.1, 0.5, 0.9, 0.999, 1],
    cm.ChiSquare: [1e-12, 1e-4, 0.05, 1, 20, 1e6],
    cm.KL: [1e-12, 1e-4, 0.05, 0.5, 3, 100],
}
# Each seed keeps its program, so this list is fixed. `extended` brings in the other losses.
DRAWN = ["absolute", "hinge", "huber", "logistic", "multinomial", "quantile", "squared", "squared_hinge"]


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

    loss, unit = cm.Loss.named(pick(DRAWN))(), 1.0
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


def extended(seed):
    """An awkward program with one or more of: another loss, constraints, unpenalised columns, groups, moving rows.

    Some also have an offset, or a lasso on groups of columns.
    """
    (X, y, settings), rng = awkward(seed), np.random.default_rng([seed, 1])

    def pick(options):
        return options[rng.integers(len(options))]

    (n, d), loss = X.shape, settings["loss"]
    table = X.toarray() if sparse.issparse(X) else X
    spread = table.std(axis=0) if settings["fit_intercept"] else np.sqrt((table**2).mean(axis=0))
    spread = np.where(
        spread > 1e-12 * np.abs(table).max(axis=0), spread, np.abs(table).max(axis=0) + ~table.any(axis=0)
    )
    parts = {pick(["loss", "constraints", "groups", "moves", "moves", "unpenalised"]) for _ in range(pick([1, 1, 2]))}
    unit = (np.abs(y - np.median(y)).mean() or 1.0) if loss.task == "regression" else 1.0

    if "loss" in parts and loss.task == "regression":
        loss = cm.Loss.named(pick([name for name in LOSSES if name not in DRAWN]))()
        loss = settings["loss"] = cm.Tweedie(pick([1.01, 1.5, 1.9])) if loss.name == "tweedie" else loss
        y, size = amounts(loss, (y - np.median(y)) / unit * pick([1, 3])), pick([1, 1, 1e-4, 1e6])
        y, unit = y * (min(size, 1) if loss.name == "binomial" else size), 1.0
        if loss.vanishes and not {"l1", "l2", "norm_bound"} & set(settings):
            settings["l2"] = 1e-3
    if "constraints" in parts:
        count = pick([1, 2, d, 3 * d])
        A = pick([rng.normal(size=(count, d)), rng.integers(-1, 2, (count, d)), np.eye(count, d) - np.eye(count, d, 1)])
        A = (A * spread)[pick([np.arange(count), rng.integers(count, size=count)])] * 10 ** rng.uniform(
            -3, 3, (count, 1)
        )
        inside = np.abs(rng.normal(size=d)) * unit / spread * pick([0, 0.3]) * ("norm_bound" not in settings)
        room = (np.abs(A) @ (unit / spread) + 1e-300) * rng.choice([0, 0.01, 0.3, np.inf], (2, count))
        A = sparse.csr_array(A) if rng.random() < 0.3 else A
        settings["constraints"] = LinearConstraint(A, A @ inside - room[0], A @ inside + room[1])
    if "unpenalised" in parts and not loss.vanishes:
        settings["penalty_scale"] = 1.0 * (rng.random(d) < 0.7)
    if "moves" in parts and loss.name in ("absolute", "hinge", "huber", "logistic", "quantile", "squared"):
        cost = np.inf if loss.name == "squared" else pick([np.inf, np.inf, 0.1 / unit, 1 / unit, 10 / unit])
        radius, scale = pick([0, 1e-9, 1e-3, 0.01, 0.1, 1, 30]), pick([None, spread, spread])
        settings["ball"] = cm.Wasserstein(radius, pick([1, 2, 2, np.inf]), cost, scale)
    elif parts & {"groups", "moves"} or len(settings) <= 4:
        settings["groups"] = pick([rng.integers(pick([1, 2, 5, n]), size=n), rng.geometric(0.4, n), y > np.median(y)])
    if rng.random() < 0.2:
        shape = (
            (n, len(np.unique(y[settings.get("sample_weight", np.ones(n)) > 0]))) if loss.task == "multiclass" else n
        )
        settings["offset"] = unit * (pick([0.1, 1]) * rng.normal(size=shape) + pick([0, 0, 5]))
    if "l1" in settings and rng.random() < 0.5:
        settings["column_groups"] = rng.integers(pick([1, 3, d]), size=d)
    return X, y, settings
