"""Algorithm 2 written straight from the paper, on the primal program, as an independent check."""

import math

import numpy as np
from scipy.optimize import linprog


def primal(table, radius, values, shares):
    """The greatest mean of `values` over distributions that move no risk by more than `radius`."""
    risks = table @ shares
    limits = np.r_[radius + risks, radius - risks]
    return -linprog(-values, np.vstack([table, -table]), limits, np.ones((1, len(values))), [1]).fun


def decide(table, rows, incumbent):
    """Lines 2 to 9 at the last of `rows`, with Massart's bound: the challenger, its robust value and the verdict."""
    k = len(rows)
    radius = 2 * math.sqrt(math.log(len(table)) / (2 * k)) + math.sqrt(math.log(2 * k) / (2 * k))
    shares = np.bincount(rows, minlength=table.shape[1]) / k
    worst = np.array([primal(table, radius, losses, shares) for losses in table])
    challenger = min(np.flatnonzero(worst <= worst.min() + 1e-9), key=lambda h: round(table[h] @ shares, 9))
    value = primal(table, radius, table[challenger] - table[incumbent], shares)
    return challenger, value, value <= -2 / k
