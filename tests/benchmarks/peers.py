"""The plain solvers that can take a case, each as a function from a tolerance to `(coef, intercept)`.

scikit-learn is always there. celer, glum and ReHLine join if they are installed.
"""

from importlib import import_module
from importlib.util import find_spec

import numpy as np
from scipy import sparse
from sklearn import linear_model, svm

MANY = 10**6  # iterations, so that only the tolerance stops a peer
LARGEST_HESSIAN = 3000  # coefficients, for the peers that factorise one


def peers_for(case):
    """Name -> function. liblinear and ReHLine penalise the intercept, so `HELD` ones are scored on that program."""
    X, y, loss, count = case.X, case.y, case.loss, len(case.y)
    l2, l1 = case.penalty["l2"], case.penalty.get("l1", 0.0)
    size = X.shape[1] * (y.max() + 1 if loss == "multinomial" else 1)
    C, ratio, found = 1 / (count * (l1 + l2)), l1 / (l1 + l2), {}

    def add(name, module, kind, *arguments, tolerance="tol", by_column=False, ones=False, **settings):
        if isinstance(module, str) and not find_spec(module):
            return
        make = getattr(import_module(module) if isinstance(module, str) else module, kind)
        table = sparse.csc_matrix(X) if by_column and sparse.issparse(X) else X
        found[name] = lambda tol: _point(
            make(*arguments, **settings, **{tolerance: tol}).fit(table, 1.0 * (y > 0) if ones else y)
        )

    if loss in ("logistic", "multinomial"):
        solvers = ["saga"] if l1 else ["lbfgs", "newton-cg", *["newton-cholesky"] * int(size <= LARGEST_HESSIAN)]
        for solver in solvers:
            add(solver, linear_model, "LogisticRegression", C=C, l1_ratio=ratio, solver=solver, max_iter=MANY)
    if loss == "logistic" and not l2:
        add("liblinear", linear_model, "LogisticRegression", C=C, l1_ratio=1, solver="liblinear", max_iter=MANY)
    if loss == "squared" and l1:
        net = {"alpha": (l1 + l2) / 2, "l1_ratio": ratio, "by_column": True}
        add("ElasticNet", linear_model, "ElasticNet", max_iter=MANY, **net)
        add("celer", "celer", "ElasticNet", max_iter=1000, **net)
    if loss == "squared" and not l1:
        for solver in "lsqr", "sparse_cg", *["cholesky"] * (not sparse.issparse(X)):
            add(f"Ridge {solver}", linear_model, "Ridge", count * l2 / 2, solver=solver)
    if loss == "poisson" and not l1:
        for solver in "lbfgs", *["newton-cholesky"] * int(size <= LARGEST_HESSIAN):
            add(solver, linear_model, "PoissonRegressor", alpha=l2 / 2, solver=solver, max_iter=MANY)
    if loss in GLUM and size <= LARGEST_HESSIAN:
        family, factor = GLUM[loss]
        glm = {"family": family, "alpha": factor * (l1 + l2), "l1_ratio": ratio, "by_column": True}
        add("glum", "glum", "GeneralizedLinearRegressor", tolerance="gradient_tol", ones=loss == "logistic", **glm)
    if (loss == "hinge" and not l1) or (loss == "squared_hinge" and not (l1 and l2)):
        add("LinearSVC", svm, "LinearSVC", penalty="l1" if l1 else "l2", loss=loss, C=C, max_iter=MANY)
    if loss == "quantile" and not l1:
        add("LinearSVR", svm, "LinearSVR", C=C / 2, max_iter=MANY)
    if loss in REHLINE and l2:
        kind = "plq_" + ("ElasticNet" if l1 else "Ridge") + ("_Classifier" if "hinge" in loss else "_Regressor")
        add("ReHLine", "rehline", kind, REHLINE[loss], C=C, max_iter=MANY, **({"l1_ratio": ratio} if l1 else {}))
    return found


HELD = "liblinear", "LinearSVC", "LinearSVR", "ReHLine"
GLUM = {"squared": ("normal", 0.5), "logistic": ("binomial", 1.0), "poisson": ("poisson", 0.5)}
REHLINE = {
    "hinge": {"name": "hinge"},
    "squared_hinge": {"name": "squared hinge"},
    "quantile": {"name": "QR", "qt": 0.5},
    "huber": {"name": "huber", "tau": 1.35},
}


def _point(model):
    return np.squeeze(model.coef_.T), np.squeeze(model.intercept_)
