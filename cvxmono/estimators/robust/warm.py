"""Start a fit from an earlier model. Whoever refits puts that model in the new one's `_start`, which `fit` removes."""

from typing import Any

import numpy as np

from ...problem import Problem
from ...proof import Solution

SMALLEST = 50_000  # scores times columns, or stored entries; a smaller program gains nothing from a start


def start_from(earlier: Any, problem: Problem) -> Solution | None:
    """The earlier model's point, if it has this program's columns and classes. It changes only the time taken."""
    certificate, objective = getattr(earlier, "certificate_", None), problem.objective
    if certificate is None or certificate.coef.shape != objective.penalty.scale.shape:
        return None
    if not np.array_equal(certificate.objective.classes, objective.classes):
        return None
    if problem.rows.table.entries * (certificate.coef.size // len(certificate.coef)) < SMALLEST:
        return None
    return Solution(certificate, "native", 0)
