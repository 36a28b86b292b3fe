"""X with its intercept as a column."""

from typing import Any

import numpy as np
from scipy import sparse

from ..tables.arrays import Matrix, as_floats


def with_constant(X: Any, fit_intercept: bool) -> Matrix:
    """X with the intercept as a last column of ones, so that the norm bound covers it."""
    X = as_floats(X, "X", table=True)
    if not fit_intercept:
        return X
    ones = np.ones((X.shape[0], 1))
    return sparse.hstack([X, sparse.csr_array(ones)], format="csr") if sparse.issparse(X) else np.hstack([X, ones])
