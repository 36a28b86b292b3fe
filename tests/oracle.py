"""The programs written out again from their formulas, sharing no code with the solvers or the judge."""

import warnings

import cvxpy as cp
import numpy as np
from scipy import sparse

import cvxmono as cm

CONIC = [name for name in ("CLARABEL", "ECOS") if name in cp.installed_solvers()]


def own(family):
    """The names of the package's losses or balls. The suites take them from here, so a new one is tested at once."""
    return sorted(name for name, part in family.registry.items() if part.__module__ == "cvxmono")


LOSSES = own(cm.Loss)


def targets(loss, signal, rng):
    """Targets of the kind that a loss takes, from three noisy scores per row. Every class appears."""
    if loss.task == "regression":
        return signal[:, 0]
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
    return X, np.sign(y) if task == "binary" else y


def row_losses(loss, scores, y):
    if loss.name == "multinomial":
        return np.logaddexp.reduce(scores - scores[np.arange(len(y)), y, None], axis=1)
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


def objective(X, y, coef, intercept, loss, ball, l2=0.0, l1=0.0, sample_weight=None, precise=False, scores=None, **_):
    """The objective at a point. `precise` works out the scores in extended precision."""
    loss = cm.Loss.named(loss)() if isinstance(loss, str) else loss
    if precise:
        X = (X.toarray() if sparse.issparse(X) else X).astype(np.longdouble)
    losses = row_losses(loss, X @ coef + intercept if scores is None else scores, y).astype(float)
    return ball.worst_case(losses, sample_weight).value + l2 / 2 * np.sum(coef**2) + l1 * np.abs(coef).sum()


def by_hand(X, y, loss, ball, l2=0.0, l1=0.0):
    """The program as a cvxpy user would write it, with its coefficients and intercept."""
    (n, d), r = X.shape, ball.radius
    classes = (y.max() + 1,) if loss == "multinomial" else ()
    w, b, eta, t, u = cp.Variable((d, *classes)), cp.Variable(classes), cp.Variable(), cp.Variable(), cp.Variable(n)
    z = X @ w + (cp.outer(np.ones(n), b) if classes else b)
    losses = {
        "absolute": lambda: cp.abs(z - y),
        "squared": lambda: cp.square(z - y),
        "huber": lambda: cp.huber(z - y, 1.35) / 2,
        "quantile": lambda: cp.abs(z - y) / 2,
        "hinge": lambda: cp.pos(1 - cp.multiply(y, z)),
        "squared_hinge": lambda: cp.square(cp.pos(1 - cp.multiply(y, z))),
        "logistic": lambda: cp.logistic(-cp.multiply(y, z)),
        "multinomial": lambda: cp.log_sum_exp(z, axis=1) - z[np.arange(n), y],
    }[loss]()
    constraints = [losses <= eta + u, u >= 0]
    if isinstance(ball, cm.TV):
        risk, constraints = r * t + (1 - r) * eta + cp.sum(u) / n, [*constraints, eta + u <= t]
    elif isinstance(ball, cm.CVaR):
        risk = eta + cp.sum(u) / (n * (1 - r))
    elif isinstance(ball, cm.ChiSquare):
        risk = eta + np.sqrt((1 + r) / n) * cp.norm(u)
    else:
        terms = cp.Variable(n)
        risk, constraints = eta + r * t, [constraints[0], cp.ExpCone(u, t * np.ones(n), terms), cp.sum(terms) / n <= t]
    penalty = (l2 and l2 / 2 * cp.sum_squares(w)) + (l1 and l1 * cp.sum(cp.abs(w)))
    return cp.Problem(cp.Minimize(risk + penalty), constraints), w, b


def solve_quietly(problem, solver, **options):
    """Whether cvxpy produced a point."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            problem.solve(solver=solver, **options)
    except cp.SolverError:
        return False
    return problem.status in cp.settings.SOLUTION_PRESENT
