"""cvxmono and its peers behind one signature: each takes a program and returns `(coef, intercept)`."""

import importlib
import importlib.util
import sys
import types

import numpy as np

import cvxmono as cm
from tests.oracle import by_hand


def ours(X, y, **settings):
    solution = cm.Problem(X, y, **settings).solve()
    return solution.coef, solution.intercept


def through_cvxpy(solver, X, y, **settings):
    problem, coef, intercept = by_hand(X, y, **settings)
    problem.solve(solver=solver)
    return coef.value + 0, intercept.value  # no point is an error


def load_dro():
    """dro's TV model, reached without running its `__init__` files, which import torch."""
    folder = importlib.util.find_spec("dro").submodule_search_locations[0]
    for name, path in ("dro", folder), ("dro.linear_model", f"{folder}/linear_model"):
        sys.modules[name] = types.ModuleType(name)
        sys.modules[name].__path__ = [path]
    return importlib.import_module("dro.linear_model.tv_dro").TVDRO


def through_dro(model, X, y, loss, ball):
    kind = {"hinge": "svm", "logistic": "logistic", "squared": "ols", "absolute": "lad"}[loss]
    fitted = model(X.shape[1], kind, eps=ball.radius)
    fitted.fit(X, y)
    return fitted.theta, fitted.b


def fitted(estimator, X, y):
    estimator.fit(X, y)
    return estimator.coef_[0], np.ravel(estimator.intercept_)[0]
