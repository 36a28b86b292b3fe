"""The parts that a program can have besides its loss and its ridge, each as settings for `Problem`."""

import numpy as np
from scipy.optimize import LinearConstraint

import cvxmono as cm

SHAPES = {
    "Text, 25,000 x 20,000": ("text", 25_000, 20_000),
    "Dense, 4,000 x 1,500": ("dense", 4000, 1500),
    "Tall, 400,000 x 40": ("dense", 400_000, 40),
}
MANY_CLASSES = "8 classes, 15,000 x 150", ("dense", 15_000, 150, "multinomial")
PARTS = "Worst of 12 groups", "6 constraints", "2 unpenalised columns", "Norm bound", "Wasserstein", "Labels change"


def settings_of(part, case, size, rng):
    """The settings, or None if the loss cannot have the part. `size` is the norm of the plain optimum."""
    rows, columns = case.X.shape
    ball = {"ball": case.ball()}
    if part == "Worst of 12 groups":
        return {"ball": cm.TV(1), "groups": rng.integers(12, size=rows)}
    if part == "6 constraints":  # two equalities, and four inequalities of which about half bind
        matrix = rng.standard_normal((6, columns))
        return ball | {"constraints": LinearConstraint(matrix, [0, 0, *[-np.inf] * 4], 0)}
    if part == "2 unpenalised columns":
        return ball | {"penalty_scale": 1.0 * (np.arange(columns) >= 2)}
    if part == "Norm bound":
        return ball | {"norm_bound": size / 2}
    task = cm.Loss.named(case.loss).task
    if task == "multiclass" or case.loss in ("poisson", "squared_hinge"):
        return None
    radius = 0.02 / size  # which adds about 0.02 to the loss of the plain optimum
    if part == "Wasserstein":
        return {"ball": cm.Wasserstein(radius)}
    return {"ball": cm.Wasserstein(radius, label_cost=1)} if task == "binary" else None
