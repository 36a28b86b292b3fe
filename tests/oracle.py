"""The programs written out again from their formulas, sharing no code with the solvers or the judge."""

import warnings

import cvxpy as cp
import numpy as np
from scipy import sparse
from scipy.special import expit, xlogy

import cvxmono as cm

CONIC = [name for name in ("CLARABEL", "ECOS") if name in cp.installed_solvers()]


def own(family):
    """The names of the package's losses or balls. The suites take them from here, so a new one is tested at once."""
    return sorted(name for name, part in family.registry.items() if part.__module__ == "cvxmono")


LOSSES = own(cm.Loss)
# The kinds of ball that reweight rows and make convex programs.
REWEIGHTING = [kind for kind in map(cm.Ball.named, own(cm.Ball)) if kind(0.1).form(np.full(50, 0.02))]


def amounts(loss, scores):
    """Regression targets that suit a loss's link: whole numbers with zeros among them, if it takes zeros."""
    if loss.name == "binomial":  # shares of four trials, of which the first two rows keep the fit finite
        return np.where(np.arange(len(scores)) < 2, 0.5, np.round(4 * expit(scores)) / 4)
    if loss.link is not cm.Poisson.link:
        return scores
    y = np.exp(np.clip(scores / 2, -5, 5))
    return y if getattr(loss, "power", 1) == 2 else np.floor(y) + (np.arange(len(y)) == 0)


def targets(loss, signal, rng):
    """Targets of the kind that a loss takes, from three noisy scores per row. Every class appears."""
    if loss.task == "regression":
        return amounts(loss, signal[:, 0])
    y = signal[:, : 2 if loss.task == "binary" else 3].argmax(axis=1)
    y[:3] = 0, 1, 1 + (loss.task == "multiclass")
    return y


def gaussian(loss, rows, columns, seed=0):
    """Gaussian rows, and noisy targets of the kind that the loss takes."""
    rng = np.random.default_rng(seed)
    X, task = rng.normal(size=(rows, columns)), cm.Loss.named(loss).task
    if task == "multiclass":
        return X, (X @ rng.normal(size=(columns, 3)) * 2 / np.sqrt(columns) + rng.gumbel(size=(rows, 3))).argmax(axis=1)
    y = X @ rng.normal(size=columns) * 2 / np.sqrt(columns) + rng.normal(size=rows)
    return X, np.sign(y) if task == "binary" else amounts(cm.Loss.named(loss)(), y)


def deviances(power, scores, y):
    scores, y = np.asarray(scores, np.longdouble), np.asarray(y, np.longdouble)
    u, a, b = scores - np.log(y + (y == 0)), 2 - np.longdouble(power), 1 - np.longdouble(power)
    rise, fall = (np.expm1(rate * u) / rate if rate else u for rate in (a, b))
    return 2 * np.where(y > 0, y**a * (rise - fall), np.exp(a * scores) / (a or 1))


def row_losses(loss, scores, y):
    if loss.name == "multinomial":
        return np.logaddexp.reduce(scores - scores[np.arange(len(y)), y, None], axis=1)
    if hasattr(loss, "power"):
        return deviances(loss.power, scores, y)
    if loss.name == "binomial":
        scores, y = np.asarray(scores, np.longdouble), np.asarray(y, np.longdouble)
        sides = (y, -scores), (1 - y, scores)
        return 2 * sum(share * (np.logaddexp(0, side) + np.log(share + (share == 0))) for share, side in sides)
    errors, margins = scores - y, scores * np.where(y > 0, 1, -1)
    if loss.name == "huber":
        inner = np.minimum(np.abs(errors), loss.threshold)
        return inner**2 / 2 + loss.threshold * (np.abs(errors) - inner)
    if loss.name == "quantile":
        return np.where(errors < 0, -loss.level, 1 - loss.level) * errors
    return {
        "absolute": lambda: np.abs(errors),
        "squared": lambda: errors**2,
        "hinge": lambda: np.maximum(1 - margins, 0),
        "squared_hinge": lambda: np.maximum(1 - margins, 0) ** 2,
        "logistic": lambda: np.logaddexp(0, -margins),
    }[loss.name]()


def objective(
    X, y, coef, intercept, loss, ball, l2=0.0, l1=0.0, sample_weight=None, precise=False, scores=None, **more
):
    """The objective at a point. `precise` works out the scores in extended precision."""
    loss = cm.Loss.named(loss)() if isinstance(loss, str) else loss
    if precise:
        X = (X.toarray() if sparse.issparse(X) else X).astype(np.longdouble)
    scores = X @ coef + intercept + more.get("offset", 0) if scores is None else scores
    shares = np.ones(len(y)) if sample_weight is None else np.asarray(sample_weight, float)
    scores = np.where(shares > 0, scores.T, 0).T  # nothing holds an absent row's score, so its loss could overflow
    losses = row_losses(loss, scores, y).astype(float)
    shares, scaled = shares / shares.sum(), coef.T * more.get("penalty_scale", 1)
    penalty = l2 / 2 * np.sum(scaled**2) + l1 * lasso(scaled, more.get("column_groups"))
    if isinstance(ball, cm.Wasserstein):
        flipped = row_losses(loss, -scores, y).astype(float)
        return transported(loss, ball, losses, flipped, shares, coef, y[shares > 0]) + penalty
    if (groups := more.get("groups")) is not None:
        codes = np.unique(groups[shares > 0], return_inverse=True)[1]
        totals = np.bincount(codes, shares[shares > 0])
        losses, shares = np.bincount(codes, (shares * losses)[shares > 0]) / totals, totals
    return ball.worst_case(losses, shares).value + penalty


def lasso(scaled, column_groups):
    """The sum of the sizes of the coefficients, or of each group's norm times the root of its number of columns."""
    if column_groups is None:
        return np.abs(scaled).sum()
    codes = np.unique(column_groups, return_inverse=True)[1]
    return np.sqrt(np.bincount(codes) * np.bincount(codes, np.atleast_2d(scaled**2).sum(axis=0))).sum()


def steepness(loss, y):
    if loss.name == "binomial":
        return 2 * max(y.max(), 1 - y.min())
    return {"huber": lambda: loss.threshold, "quantile": lambda: max(loss.level, 1 - loss.level)}.get(
        loss.name, lambda: 1
    )()


def transported(loss, ball, losses, flipped, shares, coef, y):
    """The worst case over a Wasserstein ball. Where labels change, the best breakpoint of the dual is found."""
    size = np.linalg.norm(coef * (ball.scale or 1), {1: np.inf, 2: 2, np.inf: 1}[ball.norm])
    if loss.name == "squared":
        return (np.sqrt(shares @ losses) + ball.radius * size) ** 2
    if loss.task == "regression" or ball.label_cost == np.inf:
        return shares @ losses + ball.radius * steepness(loss, y) * max(size, 1 / ball.label_cost)
    prices = np.sort(np.maximum(np.append((flipped - losses) / ball.label_cost, size), size))

    def value(price):
        return ball.radius * price + np.maximum(losses, flipped - ball.label_cost * price) @ shares

    while len(prices) > 20:  # the value is convex in the price, so its least lies where its slope turns
        places = np.linspace(0, len(prices) - 1, 9).astype(int)
        slopes = [
            ball.radius - ball.label_cost * shares @ (flipped - losses > ball.label_cost * prices[at]) for at in places
        ]
        after = min(np.searchsorted(slopes, 0), 8)
        prices = prices[places[max(after - 1, 0)] : places[min(after + 1, 8)] + 1]
    return min(map(value, prices))


def by_hand(
    X, y, loss, ball, l2=0.0, l1=0.0, groups=None, constraints=None, penalty_scale=1, offset=0, column_groups=None
):
    """The program as a cvxpy user would write it, with its coefficients and intercept."""
    (n, d), r, part = X.shape, ball.radius, cm.Loss.named(loss)()
    classes = (y.max() + 1,) if loss == "multinomial" else ()
    w, b, eta, t = cp.Variable((d, *classes)), cp.Variable(classes), cp.Variable(), cp.Variable()
    z = X @ w + (cp.outer(np.ones(n), b) if classes else b) + offset

    def losses_for(y):
        return {
            "absolute": lambda: cp.abs(z - y),
            "squared": lambda: cp.square(z - y),
            "huber": lambda: cp.huber(z - y, 1.35) / 2,
            "quantile": lambda: cp.abs(z - y) / 2,
            "hinge": lambda: cp.pos(1 - cp.multiply(y, z)),
            "squared_hinge": lambda: cp.square(cp.pos(1 - cp.multiply(y, z))),
            "logistic": lambda: cp.logistic(-cp.multiply(y, z)),
            "multinomial": lambda: cp.log_sum_exp(z, axis=1) - z[np.arange(n), y],
            "poisson": lambda: 2 * (xlogy(y, y) - cp.multiply(y, z) - y + cp.exp(z)),
            "binomial": lambda: 2 * (cp.logistic(z) - cp.multiply(y, z) + xlogy(y, y) + xlogy(1 - y, 1 - y)),
            "gamma": lambda: 2 * (z - np.log(y) + cp.multiply(y, cp.exp(-z)) - 1),
            "tweedie": lambda: 4 * (cp.multiply(y, cp.exp(-z / 2)) + cp.exp(z / 2) - 2 * np.sqrt(y)),
        }[loss]()

    losses, p = losses_for(y), np.full(n, 1 / n)
    if groups is not None:
        _, codes, counts = np.unique(groups, return_inverse=True, return_counts=True)
        losses, p = sparse.csr_array((1 / counts[codes], (codes, np.arange(n)))) @ losses, counts / n
    u = cp.Variable(len(p))
    limits = [losses <= eta + u, u >= 0]
    if isinstance(ball, cm.TV):
        risk, limits = r * t + (1 - r) * eta + p @ u, [*limits, eta + u <= t]
    elif isinstance(ball, cm.CVaR):
        risk = eta + p @ u / (1 - r)
    elif isinstance(ball, cm.ChiSquare):
        risk = eta + np.sqrt(1 + r) * cp.norm(cp.multiply(np.sqrt(p), u))
    elif isinstance(ball, cm.KL):
        terms = cp.Variable(len(p))
        risk, limits = eta + r * t, [limits[0], cp.ExpCone(u, t * np.ones(len(p)), terms), p @ terms <= t]
    else:
        limits = [steepness(part, y) * cp.norm(w, {1: np.inf, 2: 2, np.inf: 1}[ball.norm]) <= t]
        if ball.label_cost < np.inf and part.task == "binary":
            losses = cp.maximum(losses, losses_for(-y) - ball.label_cost * t)
        elif ball.label_cost < np.inf:
            limits.append(steepness(part, y) / ball.label_cost <= t)
        risk = cp.square(cp.norm(z - y) / np.sqrt(n) + r * cp.pos(t)) if loss == "squared" else p @ losses + r * t
    if constraints is not None:
        A, low, high = constraints.A, constraints.lb, constraints.ub
        for sign, ends, rows in (0, low, low == high), (-1, low, low < high), (1, high, low < high):
            if (rows := rows & np.isfinite(ends)).any():
                excess = A[rows] @ w - (ends[rows, None] if classes else ends[rows])
                limits.append(sign * excess <= 0 if sign else excess == 0)
    scaled = np.diag(penalty_scale * np.ones(d)) @ w
    sizes = cp.sum(cp.abs(scaled))
    if column_groups is not None:
        members = [np.flatnonzero(np.asarray(column_groups) == label) for label in np.unique(column_groups)]
        sizes = sum(np.sqrt(len(each)) * cp.norm(cp.vec(scaled[each], order="C")) for each in members)
    penalty = (l2 and l2 / 2 * cp.sum_squares(scaled)) + (l1 and l1 * sizes)
    return cp.Problem(cp.Minimize(risk + penalty), limits), w, b


def solve_quietly(problem, solver, **options):
    """Whether cvxpy produced a point."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            problem.solve(solver=solver, **options)
    except cp.SolverError:
        return False
    return problem.status in cp.settings.SOLUTION_PRESENT
